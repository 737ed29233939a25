"""Aids to labelling a scene: where to label next, and regions grown from a pixel."""

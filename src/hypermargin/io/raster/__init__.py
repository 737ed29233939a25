"""Scenes: band selection, masks and stacks of rasters."""

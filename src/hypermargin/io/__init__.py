"""Scenes, labels, tables, maps and model files."""

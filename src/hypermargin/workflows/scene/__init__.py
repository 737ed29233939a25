"""Workflows on scenes."""

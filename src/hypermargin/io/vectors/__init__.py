"""Polygons, lines and points: reading, projection, rasterization, and maps as polygons."""

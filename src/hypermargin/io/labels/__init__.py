"""Labels from rasters, painted images and vector files."""

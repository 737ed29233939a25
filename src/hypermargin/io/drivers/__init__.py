"""One reader for each raster and vector file format."""

"""SpatialBoost, the default scene classifier."""

"""SpatialBoost as published by Avidan (2006) and Kyriakidis (2015)."""

"""Scene classifiers, their neighbourhoods and tiled prediction."""

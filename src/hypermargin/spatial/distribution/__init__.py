"""The distribution of the training spectra: novel pixels, shifted scenes, and training pixels."""

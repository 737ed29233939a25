"""A subsampled copy of a scene, collected from the windows that are read."""

import math

import numpy as np

from hypermargin.core.windows import Window


class PreviewRecorder:
    """Every `step`-th row and column of the `bands` of a scene, with at most `size` a side."""

    def __init__(self, shape: tuple[int, ...], size: int, bands: list[int]) -> None:
        self.step, self.bands = math.ceil(max(shape[:2]) / size), bands
        rows, cols = (-(-side // self.step) for side in shape[:2])
        self.pixels = np.empty((rows, cols, len(bands)), np.float32)
        self.is_recorded = np.zeros((rows, cols), bool)

    def add_block(self, window: Window, block: np.ndarray, bands: list[int] | np.ndarray) -> None:
        """Record `block`, the pixels of `window`. `bands` are the indices of this preview's."""
        source, target = window.subsample(self.step)
        self.pixels[target], self.is_recorded[target] = block[source][:, :, bands], True

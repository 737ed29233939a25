"""A scene at every zoom level, in square tiles of three bands."""

import threading
from functools import cached_property

import numpy as np
from cachetools import LRUCache, cached

from hypermargin.core.sampling import SAMPLE_PIXELS
from hypermargin.core.windows import Window
from hypermargin.io.raster.scenes import Scene
from hypermargin.report.scene.false_colour import choose_display_bands, stretch_to_rgba
from hypermargin.spatial.blocks import read_sample, sample_pixels

TILE_SIZE = 256

_MAX_DIRECT_LEVEL = 2  # coarser tiles are subsampled from the four tiles below them
_CACHED_TILE_COUNT = 400  # of 0.8 MB each
_STRETCH_PIXELS = 8192


class ScenePyramid:
    """At `level`, a tile has every ``2**level``-th row and column of `scene`. It is thread-safe."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.default_bands = choose_display_bands(scene.shape[2], scene.wavelengths).tolist()
        self.max_level = ((max(scene.shape[:2]) - 1) // TILE_SIZE).bit_length()
        cache: LRUCache = LRUCache(_CACHED_TILE_COUNT)
        self._get_tile = cached(cache, condition=threading.Condition())(self._read_tile)

    def describe_bands(self) -> list[str]:
        """Return each band's name or number, with its wavelength if that is known."""
        scene = self.scene
        names = scene.band_names or [f"Band {number}" for number in scene.band_numbers]
        if scene.wavelengths is None:
            return list(names)
        return [f"{name}, {x:.0f} nm" for name, x in zip(names, scene.wavelengths, strict=True)]

    def render_tile(
        self, bands: tuple[int, ...], clip_percent: float, level: int, row: int, col: int
    ) -> np.ndarray:
        """Return the RGBA bytes of a tile, with the band indices `bands` as red, green and blue."""
        sample = self._sample[:, bands]
        sample = sample[np.isfinite(sample).all(axis=1)]
        return stretch_to_rgba(self._get_tile(bands, level, row, col), clip_percent, sample)

    def read_spectrum(self, row: int, col: int) -> np.ndarray:
        return self.scene.read(Window(row, col, row + 1, col + 1))[0, 0]

    @cached_property
    def _sample(self) -> np.ndarray:
        blocks, bands = read_sample([self.scene], SAMPLE_PIXELS)
        pixels = sample_pixels(blocks, _STRETCH_PIXELS) if blocks else np.empty((0, len(bands)))
        sample = np.full((len(pixels), self.scene.shape[2]), np.nan, np.float32)
        sample[:, bands] = pixels
        return sample

    def _read_tile(self, bands: tuple[int, ...], level: int, row: int, col: int) -> np.ndarray:
        size, step = TILE_SIZE << level, 1 << level
        window = Window(row * size, col * size, (row + 1) * size, (col + 1) * size)
        window = window.expand(0, self.scene.shape)
        tile = np.full((TILE_SIZE, TILE_SIZE, len(bands)), np.nan, np.float32)
        if min(window.shape) <= 0:
            return tile
        if level > _MAX_DIRECT_LEVEL:
            parts = [
                [self._get_tile(bands, level - 1, 2 * row + i, 2 * col + j) for j in (0, 1)]
                for i in (0, 1)
            ]
            return np.vstack([np.hstack([part[::2, ::2] for part in pair]) for pair in parts])
        numbers, order = np.unique(np.take(self.scene.band_numbers, bands), return_inverse=True)
        block = self.scene.stack.select_bands(numbers.tolist()).read(window)[::step, ::step]
        tile[: block.shape[0], : block.shape[1]] = block[:, :, order]
        return tile

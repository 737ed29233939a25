"""Windows that sample a scene. They depend on its shape alone, and not on its file's layout."""

import math

import numpy as np

from hypermargin.core.windows import Window

SAMPLE_PIXELS = 2**16
"""The size of the sample of a scene that training reads."""

MAX_SITE_PIXELS = 2**11
"""The size of a window of `list_sample_sites`."""

_LARGE_SCENE_VALUES = 60_000_000
_MAX_GRID_WINDOW_SIZE = 32
_INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def is_large_scene(shape: tuple[int, ...]) -> bool:
    return math.prod(shape) > _LARGE_SCENE_VALUES


def list_sample_sites(shape: tuple[int, ...]) -> list[Window]:
    """Return the few windows that every sample of a large scene uses, since each costs a decode."""
    side = math.isqrt(MAX_SITE_PIXELS)
    return list_lattice_windows(shape, SAMPLE_PIXELS // MAX_SITE_PIXELS, side, side)


def list_lattice_windows(
    shape: tuple[int, ...], count: int, height: int, width: int
) -> list[Window]:
    """Return `count` windows that are spread evenly over both the rows and the columns."""
    corners = (
        (
            int((i + 0.5) / count * shape[0] - height / 2),
            int((i + 0.5) * _INVERSE_GOLDEN_RATIO % 1 * shape[1] - width / 2),
        )
        for i in range(count)
    )
    # Windows are clipped at the edges, not shifted, so that borders are sampled proportionally.
    return [Window(top, left, top + height, left + width).expand(0, shape) for top, left in corners]


def sample_windows(shape: tuple[int, ...], max_pixels: int) -> list[Window]:
    """Return small windows of about `max_pixels` in all, or the whole scene if it fits."""
    rows, cols = shape[:2]
    if rows * cols <= max_pixels:
        return [Window.from_shape(shape)]
    if is_large_scene(shape) and max_pixels <= SAMPLE_PIXELS:
        return list_sample_sites(shape)[:: SAMPLE_PIXELS // max(max_pixels, SAMPLE_PIXELS // 8)]
    side = min(_MAX_GRID_WINDOW_SIZE, max(8, math.isqrt(max_pixels) // 8))
    height, width = min(side, rows), min(side, cols)
    window_count = max(4, max_pixels // (height * width))
    grid_rows = int(
        np.clip(round((window_count * rows / cols) ** 0.5), 1, min(window_count, rows // height))
    )
    grid_cols = int(np.clip(window_count // grid_rows, 1, cols // width))
    tops = ((np.arange(grid_rows) + 0.5) * rows / grid_rows - height / 2).astype(int).tolist()
    lefts = ((np.arange(grid_cols) + 0.5) * cols / grid_cols - width / 2).astype(int).tolist()
    return [Window(top, left, top + height, left + width) for top in tops for left in lefts]

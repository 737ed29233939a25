"""The division of a scene into tiles, for a memory budget and a number of threads."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.windows import CacheLimits, Window
from hypermargin.spatial.covers import WINDOW_OVERHEAD_PIXELS

_DEFAULT_BYTES_PER_WORKER, _MIN_DEFAULT_BYTES = 200 * 10**6, 10**9
_CACHE_OVERHEAD = 1.5  # with the decoder's own buffers
_MIN_TILE_SIZE = 32
_WIDTH_OVERHEAD = 32  # the fixed cost of a tile's row, in pixels


class TilePlan(NamedTuple):
    """The tiles in their order of processing, and how many are processed at once."""

    windows: list[Window]
    worker_count: int


def plan_tiles(
    shape: tuple[int, ...],
    halo: int,
    bytes_per_pixel: int,
    memory: int | None,
    max_workers: int = 1,
    max_side: int | None = None,
    limits: CacheLimits | None = None,
) -> TilePlan:
    """Return the regular grid that is finished soonest by workers that share `memory`.

    A tile with its halo has at most the area of a square of `max_side`, or of eight halos a side.
    """
    rows, cols = shape[:2]
    limits = limits or CacheLimits(rows, cols)
    min_side = _MIN_TILE_SIZE + 2 * halo
    min_pixels = min(rows, min_side) * min(cols, min_side)
    if memory is not None and memory < min_pixels * bytes_per_pixel:
        raise InputError(
            f"A memory budget of {memory / 10**6:.3g} MB is too small for one tile of this scene. "
            f"The minimum is {-(-min_pixels * bytes_per_pixel // 10**6)} MB: give at least that."
        )
    if memory is None:
        memory = _MIN_DEFAULT_BYTES - int(_CACHE_OVERHEAD * limits.cache_bytes)
        memory = max(memory, max_workers * _DEFAULT_BYTES_PER_WORKER)
    total_pixels = max(min_pixels, int(memory) // bytes_per_pixel)
    max_height = max(limits.tile_rows, min_side + 2 * halo)
    max_pixels = total_pixels if max_side is None else max(max_side, 8 * halo) ** 2
    candidates = [
        (*candidate, worker_count)
        for worker_count in range(1, min(max_workers, total_pixels // min_pixels) + 1)
        for candidate in _iter_grids(
            shape, halo, min(total_pixels // worker_count, max_pixels), max_height, worker_count
        )
    ]
    _, grid_cols, grid_rows, worker_count = min(candidates)
    windows = _list_grid_windows(shape, grid_rows, grid_cols)
    panel_count = -(-cols // limits.panel_cols)
    windows.sort(key=lambda window: window.left * panel_count // cols)
    return TilePlan(windows, worker_count)


def split_evenly(shape: tuple[int, ...], max_side: int) -> list[Window]:
    """Return a regular grid of windows with at most `max_side` rows and columns."""
    return _list_grid_windows(shape, -(-shape[0] // max_side), -(-shape[1] // max_side))


def select_spread_windows(windows: list[Window], count: int) -> list[Window]:
    """Return at most `count` of the row-major `windows`, one at random from each equal run."""
    if len(windows) <= count:
        return windows
    bounds = np.arange(count + 1) * len(windows) // count
    return [windows[i] for i in np.random.default_rng(0).integers(bounds[:-1], bounds[1:])]


def _list_grid_windows(shape: tuple[int, ...], grid_rows: int, grid_cols: int) -> list[Window]:
    row_ranges, col_ranges = (
        list(pairwise(i * size // count for i in range(count + 1)))
        for size, count in ((shape[0], grid_rows), (shape[1], grid_cols))
    )
    return [Window(a, left, b, right) for a, b in row_ranges for left, right in col_ranges]


def _iter_grids(
    shape: tuple[int, ...], halo: int, max_pixels: int, max_height: int, worker_count: int
) -> Iterator[tuple[int, int, int]]:
    """Yield the cost, the column count and the row count of each candidate grid."""
    rows, cols = shape[:2]

    def get_outer_size(size: int, count: int) -> int:
        return min(size, -(-size // count) + halo * min(count - 1, 2))

    heights = {get_outer_size(rows, n): n for n in range(-(-rows // _MIN_TILE_SIZE), 0, -1)}
    for height, grid_rows in heights.items():
        max_width = max_pixels // height
        if height > max_height or max_width < min(cols, 2 * halo + 1):
            continue
        min_cols = 1 if max_width >= cols else -(-cols // (max_width - 2 * halo))
        # More columns can fill the last round of the workers.
        filled_count = -(-grid_rows * min_cols // worker_count) * worker_count
        for grid_cols in {min_cols, max(min_cols, min(filled_count // grid_rows, cols))}:
            area = height * (get_outer_size(cols, grid_cols) + _WIDTH_OVERHEAD)
            round_count = -(-grid_rows * grid_cols // worker_count)
            yield round_count * (area + WINDOW_OVERHEAD_PIXELS), grid_cols, grid_rows

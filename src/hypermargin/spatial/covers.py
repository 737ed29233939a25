"""Windows that cover a sparse set of pixels at a low cost."""

import numpy as np

from hypermargin.core.windows import Window

WINDOW_OVERHEAD_PIXELS = 2048
"""The fixed cost of reading and processing a window, in pixels."""

_CELL_SIZE = 16


def cover_points(
    points: np.ndarray, halo: int, shape: tuple[int, ...], max_area: float, cell_size: int = 1
) -> list[tuple[Window, np.ndarray]]:
    """Partition the (row, col) `points`; return each part's bounding window and its indices.

    A part costs the area of its window with `halo`, which `max_area` limits. Each point stands for
    a square of `cell_size` pixels a side.
    """

    def cover_part(index: np.ndarray) -> tuple[int, list[tuple[Window, np.ndarray]]]:
        """Return the cost and windows of the cheaper cover: one window, or those of both halves."""
        rows, cols = points[index, 0], points[index, 1]
        corners = rows.min(), cols.min(), rows.max() + cell_size, cols.max() + cell_size
        window = Window(*map(int, corners)).expand(0, shape)
        height, width = window.expand(halo, shape).shape
        single_cover = height * width + WINDOW_OVERHEAD_PIXELS, [(window, index)]
        is_full = len(index) * cell_size**2 >= 0.8 * window.shape[0] * window.shape[1]
        is_small = max(window.shape) <= max(2 * halo + 1, cell_size)
        if is_small or height * width <= (max_area if is_full else 2 * WINDOW_OVERHEAD_PIXELS):
            return single_cover
        axis = rows if window.shape[0] >= window.shape[1] else cols
        in_first_half = axis <= (axis.min() + axis.max()) // 2
        first_cost, first_windows = cover_part(index[in_first_half])
        second_cost, second_windows = cover_part(index[~in_first_half])
        if height * width <= max_area and single_cover[0] <= first_cost + second_cost:
            return single_cover
        return first_cost + second_cost, first_windows + second_windows

    return cover_part(np.arange(len(points)))[1] if len(points) else []


def cover_mask(mask: np.ndarray, window: Window, halo: int) -> list[Window]:
    """Return disjoint windows within `window` that contain all its pixels where `mask` is True."""
    cells = mask[window.slices]
    if cells.all():
        return [window]
    for axis in (0, 1):
        cells = np.logical_or.reduceat(cells, range(0, cells.shape[axis], _CELL_SIZE), axis)
    corners = np.argwhere(cells) * _CELL_SIZE + (window.top, window.left)
    cover = cover_points(corners, halo, (window.bottom, window.right), np.inf, _CELL_SIZE)
    return [part for part, _ in cover]

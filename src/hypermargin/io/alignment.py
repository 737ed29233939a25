"""Nearest-neighbour resampling of a raster onto a scene's grid, by pixel centre.

A pixel's source depends on its position alone, not on the window that is read, so tiles agree.
"""

import math
from collections.abc import Callable

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.windows import Window
from hypermargin.io.grids import Grid

type WindowReader = Callable[[Window], np.ndarray]

_SAMPLE_POINTS_PER_AXIS = 21
_LATTICE_STEP = 16
_MAX_LATTICE_CURVATURE = 0.1  # source pixels; linear interpolation errs by an eighth of this
_MAX_SOURCE_VALUES = 4_000_000
_EDGE_TOLERANCE = 1e-6  # a centre on the edge between two source pixels takes the second


def check_alignable(name: str, source: Grid, target: Grid) -> None:
    """Raise `InputError` unless both grids are georeferenced or have the same shape."""
    if (source.is_georeferenced and target.is_georeferenced) or source.shape == target.shape:
        return
    hint = ""
    if source.shape[::-1] == target.shape:
        hint = " One of them seems to be transposed."
    elif source.shape[0] == target.shape[1] and not target.is_georeferenced:
        hint = f" If the scene's bands come first, add {format_option('band_axis', 0)}."
    raise InputError(
        f"{name} has {source.shape[0]} × {source.shape[1]} pixels, but the scene has "
        f"{target.shape[0]} × {target.shape[1]}.{hint} "
        "Give files of the same size, or georeference both."
    )


def check_overlap(name: str, source: Grid, target: Grid) -> None:
    """Raise `InputError` unless `source` can be aligned to `target` and covers part of it."""
    check_alignable(name, source, target)
    if find_source_window(source, target, Window.from_shape(target.shape)) is None:
        raise InputError(
            f"{name} covers {source.format_extent()}, but the scene covers "
            f"{target.format_extent()}. Give files of the same area, or correct the CRS."
        )


def find_source_window(source: Grid, target: Grid, window: Window) -> Window | None:
    """Return the window of `source` that covers `window` of `target`; None if disjoint."""
    if (offset := target.find_offset(source)) is not None:
        top, left = window.top + offset[0], window.left + offset[1]
        source_window = Window(top, left, top + window.shape[0], left + window.shape[1])
    else:
        positions = _transform_positions(
            source,
            target,
            np.linspace(window.top, window.bottom, _SAMPLE_POINTS_PER_AXIS),
            np.linspace(window.left, window.right, _SAMPLE_POINTS_PER_AXIS),
        )
        rows, cols = positions[:, np.isfinite(positions).all(axis=0)]
        if not len(rows):
            return None
        source_window = Window(
            int(rows.min()) - 2, int(cols.min()) - 2, int(rows.max()) + 3, int(cols.max()) + 3
        )
    source_window = source_window.expand(0, source.shape)
    return source_window if min(source_window.shape) > 0 else None


def align_window(
    read_window: WindowReader, dtype: type, source: Grid, target: Grid, window: Window
) -> np.ndarray:
    """Return `window` of `target` for a one-band `source`, with 0 outside `source`."""
    aligned: np.ndarray = np.zeros(window.shape, dtype)
    resample_window(read_window, source, target, window, aligned)
    return aligned


def resample_window(
    read_window: WindowReader, source: Grid, target: Grid, window: Window, out: np.ndarray
) -> None:
    """Fill `out` with `window` of `target`, except at pixels outside `source`.

    `read_window` returns the values of a window of `source`.
    """
    if (offset := target.find_offset(source)) is None:
        rows, cols = _locate_pixels(source, target, window)
        gather_pixels(read_window, source.shape, rows, cols, out)
    elif source_window := find_source_window(source, target, window):
        origin = Window(window.top + offset[0], window.left + offset[1], 0, 0)
        out[source_window.relative_to(origin).slices] = read_window(source_window)


def gather_pixels(
    read_window: WindowReader,
    source_shape: tuple[int, ...],
    rows: np.ndarray,
    cols: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with the source's pixels at `rows` and `cols`, except where those are outside it.

    The indices are 2-D, and broadcast to the first two axes of `out`.
    """
    is_inside = ((rows >= 0) & (rows < source_shape[0])) & ((cols >= 0) & (cols < source_shape[1]))
    if not is_inside.any():
        return
    is_complete = is_inside.all()
    inside_rows, inside_cols = (
        indices if is_complete else np.broadcast_to(indices, is_inside.shape)[is_inside]
        for indices in (rows, cols)
    )
    top, left = int(inside_rows.min()), int(inside_cols.min())
    box = Window(top, left, int(inside_rows.max()) + 1, int(inside_cols.max()) + 1)
    if math.prod(box.shape) * out[0, 0].size > max(_MAX_SOURCE_VALUES, out.size):
        axis = int(out.shape[1] > out.shape[0])
        halves = (np.array_split(a, 2, axis) for a in (*np.broadcast_arrays(rows, cols), out))
        for half_rows, half_cols, half_out in zip(*halves, strict=True):
            gather_pixels(read_window, source_shape, half_rows, half_cols, half_out)
        return
    block = read_window(box)
    if not is_complete:
        out[is_inside] = block[inside_rows - top, inside_cols - left]
    elif rows.shape[1] == cols.shape[0] == 1:
        out[...] = block.take(cols[0] - left, axis=1).take(rows[:, 0] - top, axis=0)
    else:
        out[...] = block[rows - top, cols - left]


def _locate_pixels(source: Grid, target: Grid, window: Window) -> list[np.ndarray]:
    """Return the row and the column of `source` under each pixel centre in `window` of `target`."""
    rows, cols = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
    if _are_parallel(source, target):
        positions = [
            _transform_positions(source, target, rows + 0.5, np.array([0.5]))[0],
            _transform_positions(source, target, np.array([0.5]), cols + 0.5)[1],
        ]
    else:
        positions = list(_interpolate_positions(source, target, rows, cols))
    return [
        np.floor(np.nan_to_num(values, nan=-1).clip(-1, 2**40) + _EDGE_TOLERANCE).astype(np.intp)
        for values in positions
    ]


def _are_parallel(source: Grid, target: Grid) -> bool:
    """Return whether a source row depends only on the target row, and likewise for columns."""
    return not source.needs_reprojection(target.crs) and all(
        grid.transform is not None and grid.transform.b == grid.transform.d == 0
        for grid in (source, target)
    )


def _interpolate_positions(
    source: Grid, target: Grid, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """Transform the centres of a lattice of pixels, and interpolate between them if accurate."""
    nodes = [
        np.arange(indices[0] // _LATTICE_STEP, indices[-1] // _LATTICE_STEP + 3) * _LATTICE_STEP
        for indices in (rows, cols)
    ]
    positions = _transform_positions(source, target, nodes[0] + 0.5, nodes[1] + 0.5)
    if not np.isfinite(positions).all() or any(
        np.abs(np.diff(positions, 2, axis)).max() > _MAX_LATTICE_CURVATURE for axis in (1, 2)
    ):
        return _transform_positions(source, target, rows + 0.5, cols + 0.5)
    for axis, indices in ((2, cols), (1, rows)):
        cells, remainders = np.divmod(indices - nodes[axis - 1][0], _LATTICE_STEP)
        weights = (remainders / _LATTICE_STEP).reshape((-1, 1) if axis == 1 else -1)
        slopes = np.diff(positions, axis=axis)
        positions = positions.take(cells, axis) + weights * slopes.take(cells, axis)
    return positions


def _transform_positions(
    source: Grid, target: Grid, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """Return the ``(2, rows, cols)`` fractional source rows and columns of a mesh on `target`."""
    col_mesh, row_mesh = np.meshgrid(cols, rows)
    xs, ys = source.project_points(
        *target.to_coordinates(col_mesh.ravel(), row_mesh.ravel()), target.crs
    )
    with np.errstate(invalid="ignore"):
        source_cols, source_rows = source.to_pixels(xs + source.compute_wrap_shifts(xs), ys)
    return np.reshape([source_rows, source_cols], (2, len(rows), len(cols)))

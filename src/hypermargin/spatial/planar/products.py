"""Matrix products of each pixel's channels: projections, and kernel expansions.

A vector of pixels passes through all the products of an expansion in the first-level cache. With
BLAS, the kernel values would make several round trips through memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hypermargin.core.compilation.jit import (
    get_thread_index,
    get_thread_strides,
    inlined,
    vectorised,
)
from hypermargin.core.compilation.simd import (
    LANE_COUNT,
    Vector,
    broadcast,
    exp2,
    has_positive_lane,
    load,
    maximum,
    minimum,
    prefetch,
    sqrt,
    store,
)
from hypermargin.core.devices import get_namespace
from hypermargin.spatial.planar.layout import PADDING, run_kernel
from hypermargin.spatial.planar.pixelwise import LOG2_E, MAX_MAGNITUDE

_GROUP_SIZE = 4  # outputs that are summed together, in registers
_INPUTS, _POINTS = 0, 1  # the planes of the scratch array


class Expansion(NamedTuple):
    """``kernel((x − origin) @ axes, centres) @ coefficients + intercepts``."""

    origin: np.ndarray
    axes: np.ndarray
    centres: np.ndarray
    gamma: float
    is_exponential: bool
    """Whether the kernel is ``exp(−gamma * distance)``, not ``exp(−gamma * distance²)``."""
    coefficients: np.ndarray
    intercepts: np.ndarray


def make_projection(
    origin: np.ndarray, axes: np.ndarray, xp: Any
) -> Callable[[np.ndarray, np.ndarray], None]:
    """Return a function that writes ``(x − origin) @ axes`` of an image of `xp` to another."""
    arrays = list(map(xp.asarray, _pack_projection(origin, axes)))
    return lambda image, out: run_kernel(
        _project_pixels, image, *arrays, out, scratch_shape=(1, len(origin))
    )


def add_expansion(
    expansion: Expansion, image: np.ndarray, mask: np.ndarray, cols: slice, out: np.ndarray
) -> None:
    """Add `expansion` to `out`, at least at the pixels in `cols` where `mask` is 1."""
    centres = expansion.centres.astype(float)
    # The product with the centres yields −distance², once the pixel's own squared norm is added.
    arrays = (
        *_pack_projection(expansion.origin, expansion.axes),
        _pack_matrix(2 * centres.T, -np.square(centres).sum(axis=1)),
        _pack_matrix(expansion.coefficients, expansion.intercepts),
    )
    max_count = max(image.shape[1], *centres.shape) + _GROUP_SIZE
    run_kernel(
        _add_expansion,
        image,
        mask,
        *map(get_namespace(image).asarray, arrays),
        np.float32(expansion.gamma * LOG2_E),
        expansion.is_exponential,
        PADDING + cols.start // LANE_COUNT * LANE_COUNT,
        PADDING + cols.stop,
        out,
        scratch_shape=(2, max_count),
    )


def _pack_projection(origin: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return `origin`, the packed `axes`, and the range of each group's nonzero inputs."""
    packed = _pack_matrix(axes)
    is_nonzero = packed[:, 1:].any(axis=2)
    starts, stops = is_nonzero.argmax(axis=1), len(axes) - is_nonzero[:, ::-1].argmax(axis=1)
    return origin.astype(np.float32), packed, np.stack([starts, stops], axis=1)


def _pack_matrix(matrix: np.ndarray, intercepts: np.ndarray | float = 0) -> np.ndarray:
    """Arrange an (inputs, outputs) matrix as (groups, 1 + inputs, outputs in a group)."""
    input_count, output_count = matrix.shape
    padded = np.zeros((1 + input_count, output_count + -output_count % _GROUP_SIZE), np.float32)
    padded[0, :output_count], padded[1:, :output_count] = intercepts, matrix
    return np.ascontiguousarray(padded.reshape(len(padded), -1, _GROUP_SIZE).transpose(1, 0, 2))


@inlined
def _multiply_group(
    matrix: np.ndarray,
    group: int,
    scratch: np.ndarray,
    plane: int,
    lane: int,
    start: int,
    stop: int,
) -> tuple[Vector, Vector, Vector, Vector]:
    a, b = broadcast(matrix[group, 0, 0]), broadcast(matrix[group, 0, 1])
    c, d = broadcast(matrix[group, 0, 2]), broadcast(matrix[group, 0, 3])
    for j in range(start + 1, stop + 1):
        value = load(scratch, plane, j - 1, lane)
        a += value * matrix[group, j, 0]
        b += value * matrix[group, j, 1]
        c += value * matrix[group, j, 2]
        d += value * matrix[group, j, 3]
    return a, b, c, d


@inlined
def _store_group(
    out: np.ndarray, row: int, group: int, col: int, a: Vector, b: Vector, c: Vector, d: Vector
) -> None:
    """Store the outputs of `group`, but not those beyond the last channel of `out`."""
    first, count = _GROUP_SIZE * group, out.shape[1]
    store(out, row, first, col, a)
    if first + 1 < count:
        store(out, row, first + 1, col, b)
    if first + 2 < count:
        store(out, row, first + 2, col, c)
    if first + 3 < count:
        store(out, row, first + 3, col, d)


@inlined
def _clip_magnitude(value: Vector) -> Vector:
    return minimum(maximum(value, -MAX_MAGNITUDE), MAX_MAGNITUDE)


@inlined
def _project_vector(
    image: np.ndarray,
    row: int,
    col: int,
    origin: np.ndarray,
    axes: np.ndarray,
    spans: np.ndarray,
    scratch: np.ndarray,
    lane: int,
    out: np.ndarray,
    out_row: int,
    out_col: int,
) -> None:
    for j in range(len(origin)):
        prefetch(image, row, j, col)
        store(scratch, _INPUTS, j, lane, load(image, row, j, col) - origin[j])
    for group in range(len(axes)):
        a, b, c, d = _multiply_group(
            axes, group, scratch, _INPUTS, lane, spans[group, 0], spans[group, 1]
        )
        _store_group(
            out,
            out_row,
            group,
            out_col,
            _clip_magnitude(a),
            _clip_magnitude(b),
            _clip_magnitude(c),
            _clip_magnitude(d),
        )


@vectorised
def _project_pixels(
    image: np.ndarray,
    origin: np.ndarray,
    axes: np.ndarray,
    spans: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
            _project_vector(
                image, r, c, origin, axes, spans, scratch, row * col_stride + col, out, r, c
            )


@vectorised
def _add_expansion(
    image: np.ndarray,
    mask: np.ndarray,
    origin: np.ndarray,
    axes: np.ndarray,
    spans: np.ndarray,
    centres: np.ndarray,
    coefficients: np.ndarray,
    rate: float,
    is_exponential: bool,
    left: int,
    right: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    lane, last = row * col_stride + col, out.shape[1] - 1
    axis_count, centre_count = centres.shape[1] - 1, coefficients.shape[1] - 1
    for r in range(row, len(out), row_stride):
        for x in range(left + col, right, col_stride * LANE_COUNT):
            if not has_positive_lane(load(mask, r, 0, x)):
                continue
            _project_vector(image, r, x, origin, axes, spans, scratch, lane, scratch, _POINTS, lane)
            squared_norm = broadcast(0.0)
            for j in range(axis_count):
                value = load(scratch, _POINTS, j, lane)
                squared_norm += value * value
            for group in range(len(centres)):
                a, b, c, d = _multiply_group(centres, group, scratch, _POINTS, lane, 0, axis_count)
                _store_group(scratch, _INPUTS, group, lane, a, b, c, d)
            for j in range(centre_count):
                distance = maximum(squared_norm - load(scratch, _INPUTS, j, lane), 0.0)
                if is_exponential:
                    distance = sqrt(distance)
                store(scratch, _INPUTS, j, lane, exp2(distance * -rate))
            for group in range(len(coefficients)):
                a, b, c, d = _multiply_group(
                    coefficients, group, scratch, _INPUTS, lane, 0, centre_count
                )
                first = _GROUP_SIZE * group
                a += load(out, r, first, x)
                b += load(out, r, min(first + 1, last), x)
                c += load(out, r, min(first + 2, last), x)
                d += load(out, r, min(first + 3, last), x)
                _store_group(out, r, group, x, a, b, c, d)

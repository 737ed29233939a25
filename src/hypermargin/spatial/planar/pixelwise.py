"""Kernels that transform each pixel's channels one by one. The last argument is the output."""

import math

import numpy as np

from hypermargin.core.compilation.jit import get_thread_index, get_thread_strides, vectorised
from hypermargin.core.compilation.simd import (
    LANE_COUNT,
    broadcast,
    cos,
    exp2,
    load,
    log,
    maximum,
    minimum,
    sin,
    sqrt,
    store,
)
from hypermargin.spatial.planar.layout import PADDING

MAX_MAGNITUDE = 1e5
"""Affine maps clip to this, which keeps the squares of outliers finite in float32."""

LOG2_E = math.log2(math.e)
_ZERO = np.float32(0)


@vectorised
def transpose_block(block: np.ndarray, out: np.ndarray) -> None:
    """Copy a (rows, cols, bands) `block` to the pixels of the image `out`, with 0 for NaN."""
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(block), row_stride):
        for c in range(col, block.shape[1], col_stride):
            for j in range(block.shape[2]):
                value = block[r, np.uint64(c), np.uint64(j)]
                out[r, np.uint64(j), np.uint64(PADDING + c)] = value if value == value else _ZERO


@vectorised
def rescale_channels(
    image: np.ndarray, origin: np.ndarray, gain: np.ndarray, out: np.ndarray
) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for j in range(out.shape[1]):
            for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
                value = (load(image, r, j, c) - origin[j]) * gain[j]
                store(out, r, j, c, minimum(maximum(value, -MAX_MAGNITUDE), MAX_MAGNITUDE))


@vectorised
def compute_logarithms(image: np.ndarray, offset: float, out: np.ndarray) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for j in range(out.shape[1]):
            for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
                store(out, r, j, c, log(maximum(load(image, r, j, c), 0.0) + offset))


@vectorised
def normalise_pixels(image: np.ndarray, min_squared_norm: float, out: np.ndarray) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
            squared_norm = broadcast(min_squared_norm)
            for j in range(out.shape[1]):
                value = load(image, r, j, c)
                squared_norm += value * value
            gain = 1.0 / sqrt(squared_norm)
            for j in range(out.shape[1]):
                store(out, r, j, c, load(image, r, j, c) * gain)


@vectorised
def compute_cosines_and_sines(phases: np.ndarray, out: np.ndarray) -> None:
    """Write the cosines of all channels, then their sines."""
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for j in range(phases.shape[1]):
            for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
                phase = load(phases, r, j, c)
                store(out, r, j, c, cos(phase))
                store(out, r, phases.shape[1] + j, c, sin(phase))


@vectorised
def compute_softmax(margins: np.ndarray, inverse_temperature: float, out: np.ndarray) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
            top, total = load(margins, r, 0, c), broadcast(0.0)
            for j in range(1, out.shape[1]):
                top = maximum(load(margins, r, j, c), top)
            for j in range(out.shape[1]):
                odds = exp2((load(margins, r, j, c) - top) * (inverse_temperature * LOG2_E))
                store(out, r, j, c, odds)
                total += odds
            gain = 1.0 / total
            for j in range(out.shape[1]):
                store(out, r, j, c, load(out, r, j, c) * gain)

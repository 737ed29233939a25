"""Grey-scale openings by squares. Nodata, and pixels beyond the image, are ignored."""

import numpy as np

from hypermargin.core.compilation.jit import get_thread_index, get_thread_strides, vectorised
from hypermargin.core.compilation.simd import LANE_COUNT, load, minimum, select_less, store
from hypermargin.spatial.planar.layout import allocate_image, run_kernel

_IGNORED = np.float32(3e38)


def compute_profile(image: np.ndarray, mask: np.ndarray, opening_count: int) -> np.ndarray:
    """Return `image`, then its opening and that of its negation by squares of side 3, 7, 15, …"""
    count = image.shape[1]
    out = allocate_image(image, count * (1 + 2 * opening_count))
    out[:, :count] = image
    # One channel at a time, so that these planes stay in the cache.
    eroded, negated, scratch = (allocate_image(image, 1) for _ in range(3))
    plus, minus, zero = map(np.float32, (1, -1, 0))
    for index in range(2 * count):
        sign = plus if index < count else minus
        run_kernel(_copy_masked, image, index % count, sign, mask, _IGNORED, 0, eroded)
        for level in range(opening_count):
            run_kernel(_erode_plane, eroded, 2**level, scratch)
            eroded, scratch = scratch, eroded
            # A dilation is the erosion of the negated image.
            run_kernel(_copy_masked, eroded, 0, minus, mask, _IGNORED, 0, negated)
            for step in range(level + 1):
                run_kernel(_erode_plane, negated, 2**step, scratch)
                negated, scratch = scratch, negated
            channel = (2 * level + 1) * count + index
            run_kernel(_copy_masked, negated, 0, minus, mask, zero, channel, out)
    return out


@vectorised
def _copy_masked(
    image: np.ndarray,
    channel: int,
    sign: float,
    mask: np.ndarray,
    nodata_value: float,
    out_channel: int,
    out: np.ndarray,
) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for c in range(col, out.shape[2], col_stride * LANE_COUNT):
            value = load(image, r, channel, c) * sign
            value = select_less(load(mask, r, 0, c), 0.5, nodata_value, value)
            store(out, r, out_channel, c, value)


@vectorised
def _erode_plane(plane: np.ndarray, spacing: int, out: np.ndarray) -> None:
    """Take the minimum of 3×3 neighbours that are `spacing` pixels apart."""
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        up, down = max(r - spacing, 0), min(r + spacing, len(out) - 1)
        for c in range(col, out.shape[2], col_stride * LANE_COUNT):
            # A clamped neighbour is nearer, so it lies in the same square.
            a, b = max(c - spacing, 0), min(c + spacing, out.shape[2] - LANE_COUNT)
            left = minimum(load(plane, up, 0, a), load(plane, down, 0, a))
            middle = minimum(load(plane, up, 0, c), load(plane, down, 0, c))
            right = minimum(load(plane, up, 0, b), load(plane, down, 0, b))
            left, right = minimum(left, load(plane, r, 0, a)), minimum(right, load(plane, r, 0, b))
            middle = minimum(middle, load(plane, r, 0, c))
            store(out, r, 0, c, minimum(minimum(left, right), middle))

"""Edge-aware averaging, after the à-trous filter of Dammertz and others (2010).

One step averages the 3×3 neighbours at some spacing, so the halo of a sequence of steps is the sum
of its spacings. Nodata, and pixels beyond the image, have weight 0.
"""

from collections.abc import Sequence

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
    load,
    maximum,
    minimum,
    prefetch,
    select_less,
    sqrt,
    store,
)
from hypermargin.core.devices import is_on_gpu
from hypermargin.spatial.planar.layout import PADDING, allocate_image, copy_image, run_kernel
from hypermargin.spatial.planar.pixelwise import LOG2_E

# A pixel stores the edges to these neighbours. The other four neighbours store theirs.
_RIGHT, _BELOW_LEFT, _BELOW, _BELOW_RIGHT = range(4)
_DIRECTION_COUNT = 4
_DISCONNECTED = np.float32(3e38)
_MAX_COST = 30.0  # from this cost on, a neighbour's weight is 0


class EdgeMap:
    """For each pixel and direction, the strongest edge on the straight path to that neighbour.

    An edge's strength is the distance between adjacent pixels of the image `guide`.
    """

    def __init__(self, guide: np.ndarray, mask: np.ndarray) -> None:
        # The channels hold each direction for spacing 1, then for 2, 4, and so on.
        self._strengths = allocate_image(guide, _DIRECTION_COUNT, _DISCONNECTED)
        run_kernel(_compute_distances, guide, mask, self._strengths)

    def get_side_strengths(self) -> np.ndarray:
        """Return the strength between each pair of valid pixels that share a side."""
        strengths = self._strengths[:, [_RIGHT, _BELOW]]
        return strengths[strengths < _DISCONNECTED]

    def pool(
        self, image: np.ndarray, spacings: Sequence[int], edge_scale: float, power: int
    ) -> np.ndarray:
        """Average `image` over each spacing in turn. The spacings are powers of two.

        A neighbour's weight is proportional to ``exp(−(edge / edge_scale) ** power)``.
        """
        if not spacings:
            return copy_image(image)
        levels = [spacing.bit_length() - 1 for spacing in spacings]
        self._add_levels(max(levels) + 1)
        weighting, channel_count = (
            (self._strengths, np.float32(1 / edge_scale), power),
            image.shape[1],
        )
        if is_on_gpu(image):
            for level in levels:
                image, source = allocate_image(image, channel_count), image
                run_kernel(_average_neighbours, source, *weighting, level, 0, len(image), image)
            return image
        ring_sizes = [min(2 * spacing + 1, len(image)) for spacing in spacings[1:]]
        rings = allocate_image(image, channel_count, row_count=sum(ring_sizes))
        out = allocate_image(image, channel_count)
        schedule = np.array(levels), np.cumsum([0, *spacings[1:]]), np.cumsum([0, *ring_sizes])
        _run_wavefront(image, *weighting, *schedule, rings, out)
        return out

    def _add_levels(self, level_count: int) -> None:
        previous = self._strengths
        if previous.shape[1] < _DIRECTION_COUNT * level_count:
            self._strengths = allocate_image(
                previous, _DIRECTION_COUNT * level_count, _DISCONNECTED
            )
            self._strengths[:, : previous.shape[1]] = previous
            for level in range(previous.shape[1] // _DIRECTION_COUNT, level_count):
                run_kernel(_double_paths, level, self._strengths)


@vectorised
def _compute_distances(guide: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    for r in range(row, len(out), row_stride):
        for direction in range(_DIRECTION_COUNT):
            down, across = _get_step(direction)
            other = min(r + down, len(out) - 1)
            is_inside = np.float32(other == r + down)
            for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
                total = broadcast(0.0)
                for j in range(guide.shape[1]):
                    difference = load(guide, r, j, c) - load(guide, other, j, c + across)
                    total += difference * difference
                is_valid = load(mask, r, 0, c) * load(mask, other, 0, c + across) * is_inside
                store(out, r, direction, c, select_less(is_valid, 0.5, _DISCONNECTED, sqrt(total)))


@inlined
def _get_step(direction: int) -> tuple[int, int]:
    """Return the row and column offsets of `direction`."""
    down = min(direction, 1)
    return down, direction - _BELOW + 3 * (1 - down)


@inlined
def _clamp_column(col: int, image: np.ndarray) -> int:
    """Replace a vector beyond the image with one in its padding."""
    return min(max(col, 0), image.shape[2] - LANE_COUNT)


@vectorised
def _double_paths(level: int, strengths: np.ndarray) -> None:
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    half = 1 << (level - 1)
    for r in range(row, len(strengths), row_stride):
        for direction in range(_DIRECTION_COUNT):
            down, across = _get_step(direction)
            # A path that leaves the image is disconnected in its first half.
            middle = min(r + down * half, len(strengths) - 1)
            j = _DIRECTION_COUNT * (level - 1) + direction
            for c in range(PADDING + col, strengths.shape[2] - PADDING, col_stride * LANE_COUNT):
                second = load(strengths, middle, j, _clamp_column(c + across * half, strengths))
                strength = maximum(load(strengths, r, j, c), second)
                store(strengths, r, j + _DIRECTION_COUNT, c, strength)


@inlined
def _compute_affinity(strength: Vector, gain: float, power: int) -> Vector:
    ratio = minimum(strength * gain, _MAX_COST)
    cost = ratio
    for _ in range(1, power):
        cost *= ratio
    return select_less(cost, _MAX_COST, exp2(cost * -LOG2_E), 0.0)


@vectorised
def _average_neighbours(
    image: np.ndarray,
    strengths: np.ndarray,
    gain: float,
    power: int,
    level: int,
    top: int,
    bottom: int,
    out: np.ndarray,
) -> None:
    """Run one step on rows ``top:bottom``. `image` and `out` may be ring buffers of rows."""
    (row, _, col), (row_stride, _, col_stride) = get_thread_index(), get_thread_strides()
    spacing, first = 1 << level, _DIRECTION_COUNT * level
    for r in range(top + row, bottom, row_stride):
        # A neighbour beyond the image has weight 0, so its index can be clamped.
        up, has_up = max(r - spacing, 0), np.float32(r >= spacing)
        above, centre = up % len(image), r % len(image)
        below, target = min(r + spacing, len(strengths) - 1) % len(image), r % len(out)
        for c in range(PADDING + col, out.shape[2] - PADDING, col_stride * LANE_COUNT):
            a, b = _clamp_column(c - spacing, out), _clamp_column(c + spacing, out)
            w0 = _compute_affinity(load(strengths, up, first + _BELOW_RIGHT, a), gain, power)
            w1 = _compute_affinity(load(strengths, up, first + _BELOW, c), gain, power)
            w2 = _compute_affinity(load(strengths, up, first + _BELOW_LEFT, b), gain, power)
            w3 = _compute_affinity(load(strengths, r, first + _RIGHT, a), gain, power)
            w5 = _compute_affinity(load(strengths, r, first + _RIGHT, c), gain, power)
            w6 = _compute_affinity(load(strengths, r, first + _BELOW_LEFT, c), gain, power)
            w7 = _compute_affinity(load(strengths, r, first + _BELOW, c), gain, power)
            w8 = _compute_affinity(load(strengths, r, first + _BELOW_RIGHT, c), gain, power)
            w0, w1, w2 = w0 * has_up, w1 * has_up, w2 * has_up
            normaliser = 1.0 / (w0 + w1 + w2 + w3 + w5 + w6 + w7 + w8 + 1.0)
            for j in range(out.shape[1]):
                prefetch(image, above, j, c)
                prefetch(image, centre, j, c)
                prefetch(image, below, j, c)
                prefetch(out, target, j, c)
                upper = w0 * load(image, above, j, a) + w1 * load(image, above, j, c)
                upper += w2 * load(image, above, j, b)
                lower = w6 * load(image, below, j, a) + w7 * load(image, below, j, c)
                lower += w8 * load(image, below, j, b)
                middle = w3 * load(image, centre, j, a) + load(image, centre, j, c)
                middle += w5 * load(image, centre, j, b)
                store(out, target, j, c, (upper + lower + middle) * normaliser)


@vectorised
def _run_wavefront(
    image: np.ndarray,
    strengths: np.ndarray,
    gain: float,
    power: int,
    levels: np.ndarray,
    lags: np.ndarray,
    ring_offsets: np.ndarray,
    rings: np.ndarray,
    out: np.ndarray,
) -> None:
    """Advance all steps together row by row, so that their ring buffers stay in the cache."""
    last = len(levels) - 1
    for front in range(len(image) + lags[last]):
        source = image
        for step in range(last + 1):
            r = front - lags[step]
            target = out if step == last else rings[ring_offsets[step] : ring_offsets[step + 1]]
            if 0 <= r < len(image):
                _average_neighbours(source, strengths, gain, power, levels[step], r, r + 1, target)
            source = target

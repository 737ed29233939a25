"""Sequential minimal optimisation (SMO) on a working set, and working set selection.

Every SVM here has a dual of the form

    maximise  p·β − ½ βᵀKβ   subject to  Σβ = constant,  lower ≤ β ≤ upper.

For the soft-margin classifier, β = yα and p = y. The gradient is p − Kβ. I_up is the set of rows
with β < upper, and I_low those with β > lower. The gap is the maximum gradient over I_up minus the
minimum over I_low, and the problem is solved once it is below `tol`. Pairs are selected by
second-order gain (Fan, Chen and Lin, 2005).

A ν-SVM is *two-sided*: it fixes Σβ separately on the side whose β is positive and on the side whose
β is negative, so both rows of a pair come from one side (Chang and Lin, 2001).
"""

from typing import NamedTuple

import numpy as np

from hypermargin.core.compilation.jit import compiled
from hypermargin.core.compilation.numba_internals import borrow_arrays
from hypermargin.svm.solver.newton import compute_newton_step

MAX_WORKING_SET = 512
_MIN_NEW_ROWS = 16

# A value's low bits are replaced by its index, so that argmax is an integer max and vectorises.
_INDEX_MASK = 1023
_BOUND_PENALTY = np.float32(1e30)
_MIN_CURVATURE = np.float32(1e-12)
SIMD_LANES = 16

# SMO steps between checks of the free set; then two costs, in units of one row of one step.
_BATCH_STEPS, _STEP_COST, _NEWTON_COST = 16, 250, 30


class Dual(NamedTuple):
    """The variables of one dual problem, all float64."""

    lower: np.ndarray
    upper: np.ndarray
    beta: np.ndarray
    gradient: np.ndarray


@compiled
def find_gradient_extremes(dual: Dual) -> tuple[float, float]:
    """Return the maximum gradient over I_up and the minimum over I_low."""
    lower, upper, beta, gradient = dual
    high = low = _to_ordered(np.float64(-np.inf).view(np.int64))
    for i in range(len(beta)):
        value = gradient[i]
        up_value = value if beta[i] < upper[i] else -np.inf
        down_value = -value if beta[i] > lower[i] else -np.inf
        high = max(high, _to_ordered(np.float64(up_value).view(np.int64)))
        low = max(low, _to_ordered(np.float64(down_value).view(np.int64)))
    high_bits, low_bits = _to_ordered(high), _to_ordered(low)
    return np.int64(high_bits).view(np.float64), -np.int64(low_bits).view(np.float64)


@compiled
def _to_ordered(bits: int) -> int:
    """Map float64 bits to an integer of the same order, whose max vectorises. Self-inverse."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@compiled
def compute_bias(dual: Dual) -> float:
    """Return the mean gradient of the free rows or, if none, the optimal interval's midpoint."""
    total, count = 0.0, 0
    for i in range(len(dual.beta)):
        is_free = (dual.lower[i] < dual.beta[i]) & (dual.beta[i] < dual.upper[i])
        total, count = total + is_free * dual.gradient[i], count + is_free
    return total / count if count else _compute_midpoint(dual)


@compiled
def _compute_midpoint(dual: Dual) -> float:
    high, low = find_gradient_extremes(dual)
    if high == -np.inf:
        return 0.0 if low == np.inf else low
    return high if low == np.inf else (high + low) / 2


@compiled
def _restrict_to_side(dual: Dual, side: float) -> Dual:
    """Return `dual` with the rows fixed whose bounds are not of the sign `side`."""
    lower, upper = dual.beta.copy(), dual.beta.copy()
    for i in range(len(lower)):
        if side * (dual.lower[i] + dual.upper[i]) > 0:
            lower[i], upper[i] = dual.lower[i], dual.upper[i]
    return Dual(lower, upper, dual.beta, dual.gradient)


@compiled
def align_sides(dual: Dual, is_two_sided: bool) -> Dual:
    """Return `dual` with each side's gradient centred, so that its gap is the sides' larger one.

    A constant added to one side does not change a two-sided problem. β is shared with `dual`.
    """
    if not is_two_sided:
        return dual
    positive = _compute_midpoint(_restrict_to_side(dual, 1.0))
    negative = _compute_midpoint(_restrict_to_side(dual, -1.0))
    gradient = np.empty(len(dual.beta))
    for i in range(len(gradient)):
        gradient[i] = dual.gradient[i] - (positive if dual.upper[i] > 0 else negative)
    return Dual(dual.lower, dual.upper, dual.beta, gradient)


@compiled
def compute_multipliers(dual: Dual, is_two_sided: bool) -> tuple[float, float]:
    """Return the bias and, if `is_two_sided`, the margin: ρ of ν-SVC, or −ε of ν-SVR."""
    if not is_two_sided:
        return compute_bias(dual), 0.0
    positive = compute_bias(_restrict_to_side(dual, 1.0))
    negative = compute_bias(_restrict_to_side(dual, -1.0))
    return (positive + negative) / 2, (negative - positive) / 2


@compiled
def _append_top_indices(
    scores: np.ndarray, sign: float, count: int, selected: np.ndarray, size: int
) -> int:
    """Append the indices of the `count` largest `scores` of that `sign` to ``selected[:size]``."""
    heap, heap_indices = np.zeros(count), np.full(count, -1)
    for i in range(len(scores)):
        score = sign * scores[i]
        if score > heap[0]:
            parent, child = 0, 1
            while child < count:
                child += child + 1 < count and heap[child + 1] < heap[child]
                if heap[child] >= score:
                    break
                heap[parent], heap_indices[parent] = heap[child], heap_indices[child]
                parent, child = child, 2 * child + 1
            heap[parent], heap_indices[parent] = score, i
    for index in heap_indices:
        if index >= 0:
            selected[size] = index
            size += 1
    return size


@compiled
def select_working_set(
    dual: Dual, previous: np.ndarray, high: float, low: float, is_two_sided: bool
) -> np.ndarray:
    """Return the next working set: the maximal violators, then the free rows of `previous`.

    Its size grows with the number of support vectors, so easy problems need few kernel rows.
    """
    lower, upper, beta, gradient = dual
    up_violation, down_violation = np.empty(len(beta)), np.empty(len(beta))
    n_support = 0
    for i in range(len(beta)):
        up_violation[i] = gradient[i] - low if beta[i] < upper[i] else 0.0
        down_violation[i] = high - gradient[i] if beta[i] > lower[i] else 0.0
        n_support += beta[i] != 0
    n_per_direction = min(max(n_support // 4, _MIN_NEW_ROWS), MAX_WORKING_SET // 4)

    selected, size = np.empty(MAX_WORKING_SET, np.int64), np.int64(0)
    for i in previous:
        if lower[i] < beta[i] < upper[i] and size < MAX_WORKING_SET - 2 * n_per_direction:
            selected[size], up_violation[i], down_violation[i] = i, 0.0, 0.0
            size += 1
    n_retained = size
    for violation in (up_violation, down_violation):
        for index in range(n_retained, size):
            violation[selected[index]] = 0.0
        if is_two_sided:  # pairs need violators of both directions from one side
            for i in range(len(beta)):
                violation[i] = max(violation[i], 0.0) * (1.0 if upper[i] > 0 else -1.0)
            size = _append_top_indices(violation, -1.0, n_per_direction // 2, selected, size)
        size = _append_top_indices(violation, 1.0, n_per_direction >> is_two_sided, selected, size)
    # New rows come first, so that the oldest rows are evicted first.
    working = np.empty(size, np.int64)
    for index in range(size):
        working[index] = selected[(index + n_retained) % size]
    return working


@compiled
def _pack_key(value: np.float32, index: int) -> np.int32:
    """Return an int32 that is ordered like `value` and holds `index` in its low bits."""
    bits = np.float32(value).view(np.int32)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return np.int32((ordered & ~_INDEX_MASK) | index)


@compiled
def solve_working_set(
    block: np.ndarray,
    dual: Dual,
    working: np.ndarray,
    offset: float,
    target_gap: float,
    max_steps: int,
    is_two_sided: bool,
) -> int:
    """Optimise ``dual.beta[working]`` until their gap is below `target_gap`; return the step count.

    `block` is their float32 kernel matrix, padded to a multiple of `SIMD_LANES` columns. This uses
    a float32 copy of the gradient minus `offset`; the caller updates ``dual.gradient``. A Newton
    step is taken whenever the accumulated SMO cost exceeds the cost of that step.
    """
    size, width = len(working), block.shape[1]
    lower, upper, beta, _ = dual
    state = np.zeros((4, width), np.float32)
    gradient, diagonal = state[0], state[1]
    for t in range(size):
        gradient[t], diagonal[t] = dual.gradient[working[t]] - offset, block[t, t]
    steps, smo_cost, batch_steps = 0, 0.0, _BATCH_STEPS + size // 2
    while True:
        # The sides take turns, until neither has a step left to take.
        n_taken, limit = 0, min(batch_steps, max_steps - steps)
        side, idle_count = np.float64(is_two_sided), 0
        while n_taken < limit and idle_count <= is_two_sided:
            turn_steps = min(limit - n_taken, _BATCH_STEPS if is_two_sided else limit)
            count = _run_smo(block, dual, working, state, target_gap, turn_steps, side)
            idle_count = (0 if count else idle_count) + (count < turn_steps)
            n_taken, side = n_taken + count, -side
        steps += n_taken
        if n_taken < batch_steps or steps == max_steps:
            return steps
        free, limits, m = np.empty(size, np.int64), np.empty((2, size)), 0
        sides = np.empty(size, np.int64)
        for t in range(size):
            row = working[t]
            free[m], limits[0, m], limits[1, m] = t, lower[row] - beta[row], upper[row] - beta[row]
            sides[m] = is_two_sided and upper[row] > 0
            m += (lower[row] < beta[row]) & (beta[row] < upper[row])
        smo_cost += batch_steps * (_STEP_COST + width)
        if m > 2 and smo_cost > m * m * (_NEWTON_COST + m / 4):
            smo_cost, delta = 0.0, compute_newton_step(block, gradient, free[:m], limits, sides)
            change = np.zeros(width)
            for a in range(m):
                row, source = working[free[a]], block[free[a]]
                bound = lower[row] if delta[a] <= limits[0, a] else upper[row]
                beta[row] = (
                    beta[row] + delta[a] if limits[0, a] < delta[a] < limits[1, a] else bound
                )
                for t in range(width):
                    change[t] += delta[a] * source[t]
            for t in range(width):
                gradient[t] -= change[t]


@compiled
def _run_smo(
    block: np.ndarray,
    dual: Dual,
    working: np.ndarray,
    state: np.ndarray,
    target_gap: float,
    max_steps: int,
    side: float,
) -> int:
    """Take up to `max_steps` SMO steps on `side`, or on all rows if it is 0; return their count."""
    width = block.shape[1]
    lower, upper, beta, _ = dual
    state = borrow_arrays(state)
    gradient, diagonal, up_penalty, down_penalty = state[0], state[1], state[2], state[3]
    zero, best_key = np.float32(0), np.int32(-(2**31))
    for t in range(len(working)):
        row = np.uint64(working[t])
        is_on_side = side * (lower[row] + upper[row]) >= 0
        up_penalty[t] = zero if is_on_side & (beta[row] < upper[row]) else _BOUND_PENALTY
        down_penalty[t] = zero if is_on_side & (beta[row] > lower[row]) else _BOUND_PENALTY
    for t in range(len(working), width):
        up_penalty[t] = down_penalty[t] = _BOUND_PENALTY
    for t in range(width):
        best_key = max(best_key, _pack_key(gradient[t] - up_penalty[t], t))

    for step in range(max_steps):
        i = best_key & _INDEX_MASK
        gradient_i, diagonal_i = gradient[i] - up_penalty[i], diagonal[i]
        best_key, max_slope = np.int32(0), np.int32(0)
        for t in range(width):
            slope = max(gradient_i - gradient[t] - down_penalty[t], zero)
            curvature = max(diagonal_i + diagonal[t] - block[i, t] - block[i, t], _MIN_CURVATURE)
            gain = np.float32(slope * slope / curvature).view(np.int32)
            best_key = max(best_key, np.int32((gain & ~_INDEX_MASK) | t))
            max_slope = max(max_slope, np.float32(slope).view(np.int32))
        j = best_key & _INDEX_MASK
        # Padding is selected only if the gradient overflowed or every gain underflowed.
        if not np.int32(max_slope).view(np.float32) >= target_gap or max(i, j) >= len(working):
            return step

        up, down = working[i], working[j]
        curvature = max(diagonal_i + diagonal[j] - block[i, j] - block[i, j], _MIN_CURVATURE)
        upper_slack, lower_slack = upper[up] - beta[up], beta[down] - lower[down]
        delta = min(np.float64(gradient_i - gradient[j]) / curvature, min(upper_slack, lower_slack))
        beta[up] = upper[up] if delta == upper_slack else beta[up] + delta
        beta[down] = lower[down] if delta == lower_slack else beta[down] - delta
        up_penalty[i], down_penalty[i] = zero if beta[up] < upper[up] else _BOUND_PENALTY, zero
        up_penalty[j], down_penalty[j] = zero, zero if beta[down] > lower[down] else _BOUND_PENALTY

        best_key, delta32 = np.int32(-(2**31)), np.float32(delta)
        for t in range(width):
            value = gradient[t] - delta32 * (block[i, t] - block[j, t])
            gradient[t] = value
            best_key = max(best_key, _pack_key(value - up_penalty[t], t))
    return max_steps

"""The compiled steps of the decomposition method, and the loop that solves many small problems.

Each pass selects a working set, computes its uncached kernel rows in one batch, runs SMO on the
set, and updates the float64 gradient of all rows. `fetch_rows` and `update_gradient` take a range
of columns, so that several threads can share one large problem.
"""

from typing import NamedTuple

import numpy as np

from hypermargin.core.compilation.jit import compiled
from hypermargin.core.compilation.numba_internals import borrow_arrays, keep_alive
from hypermargin.svm.kernels.blocks import (
    PRECOMPUTED,
    TILE_COLUMNS,
    KernelParameters,
    KernelRows,
    add_kernel_expansion,
    add_weighted_rows,
    compute_kernel_block,
    gather_values,
    slice_rows,
    take_rows,
    take_values,
)
from hypermargin.svm.solver.smo import (
    MAX_WORKING_SET,
    SIMD_LANES,
    Dual,
    align_sides,
    compute_multipliers,
    find_gradient_extremes,
    select_working_set,
    solve_working_set,
)

ZERO_SUM, FIXED_SUM, TWO_SIDED = range(3)
"""Σβ is 0, or it keeps its initial value, or it keeps its initial value on each side."""

# A working set is solved until its gap is this fraction of the full problem's gap.
_INNER_GAP_RATIO = 0.1
# A precomputed problem up to this size is one working set, solved to float32 precision.
_MAX_SINGLE_SET_ROWS, _FLOAT32_GAP_RATIO = 192, 4e-4
_MAX_INNER_STEPS = 200_000


class RowCache(NamedTuple):
    """Full float32 kernel rows, with round-robin eviction. With no slots, rows are recomputed."""

    values: np.ndarray
    row_slots: np.ndarray  # the slot of each row, or −1
    slot_rows: np.ndarray  # the row in each slot, or −1
    next_slot: np.ndarray  # of shape (1,), so that compiled code can update it


class Problems(NamedTuple):
    """Problems on shared rows. Problem p has the entries ``indptr[p]:indptr[p + 1]``.

    An entry's β has its sign in `signs`, and its coefficient in the objective in `linear`. With
    `has_twins`, the second half of the entries repeats the first half's rows, with negative signs.
    """

    indptr: np.ndarray
    indices: np.ndarray
    signs: np.ndarray
    linear: np.ndarray
    constraint: int = ZERO_SUM
    has_twins: bool = False

    @property
    def sizes(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]


class Solutions(NamedTuple):
    """Results of shape (n_weightings, n_Cs, n_entries) or (n_weightings, n_Cs, n_problems)."""

    beta: np.ndarray
    gradient: np.ndarray
    bias: np.ndarray
    margin: np.ndarray
    steps: np.ndarray
    gap: np.ndarray


@compiled
def make_cache(buffer: np.ndarray, n: int) -> RowCache:
    """Create an empty cache in `buffer` for `n` rows, with no slots if a working set cannot fit."""
    n_slots = min(n, len(buffer) // max(n, 1))
    if n_slots < min(n, MAX_WORKING_SET):
        n_slots = 0
    values = buffer[: n_slots * n].reshape((n_slots, n))
    return RowCache(values, np.full(n, -1), np.full(n_slots, -1), np.arange(1))


@compiled
def reserve_slots(cache: RowCache, requested: np.ndarray) -> np.ndarray:
    """Assign slots to the uncached `requested` rows, if all fit, and return those rows."""
    missing, count = np.empty(len(requested), np.int64), 0
    n_slots = len(cache.slot_rows)
    if len(requested) <= n_slots:
        is_pinned = np.zeros(n_slots)
        for row in requested:
            if cache.row_slots[row] >= 0:
                is_pinned[cache.row_slots[row]] = 1
        for row in requested:
            if cache.row_slots[row] < 0:
                slot = cache.next_slot[0]
                while is_pinned[slot]:
                    slot = (slot + 1) % n_slots
                if cache.slot_rows[slot] >= 0:
                    cache.row_slots[cache.slot_rows[slot]] = -1
                cache.slot_rows[slot], cache.row_slots[row], is_pinned[slot] = row, slot, 1
                cache.next_slot[0], missing[count] = (slot + 1) % n_slots, row
                count += 1
    return missing[:count]


@compiled
def fetch_rows(
    parameters: KernelParameters,
    rows: KernelRows,
    cache: RowCache,
    missing: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Compute columns ``start:stop`` of the `missing` kernel rows into `cache`."""
    for batch_start in range(0, len(missing), MAX_WORKING_SET // 2):
        batch = missing[batch_start : batch_start + MAX_WORKING_SET // 2]
        vectors = take_rows(rows, batch)
        for column_start in range(start, stop, TILE_COLUMNS):
            column_stop = min(column_start + TILE_COLUMNS, stop)
            tile = compute_kernel_block(
                parameters, vectors, slice_rows(rows, column_start, column_stop)
            )
            for i in range(len(batch)):
                source = tile[i]
                target = cache.values[cache.row_slots[batch[i]], column_start:column_stop]
                for j in range(len(source)):
                    target[j] = source[j]


@compiled
def allocate_block(size: int) -> np.ndarray:
    """Allocate the kernel matrix of a working set, padded to a multiple of `SIMD_LANES` columns."""
    return np.empty((size, -(-size // SIMD_LANES) * SIMD_LANES), np.float32)


@compiled
def fill_block(
    parameters: KernelParameters,
    rows: KernelRows,
    cache: RowCache,
    working: np.ndarray,
    block: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Compute the rows ``start:stop`` of the kernel matrix `block` of `working`."""
    columns = np.empty(block.shape[1], np.int64)
    for j in range(len(columns)):
        columns[j] = working[min(j, len(working) - 1)]
    out, values = borrow_arrays((block, cache.values))
    if len(cache.slot_rows):
        for i in range(start, stop):
            gather_values(values[cache.row_slots[working[i]]], columns, out[i])
        return
    vectors = take_rows(rows, columns)
    tile = compute_kernel_block(parameters, slice_rows(vectors, start, stop), vectors)
    for i in range(len(tile)):
        for j in range(len(columns)):
            out[start + i, j] = tile[i, j]


@compiled
def optimise_working_set(
    block: np.ndarray,
    dual: Dual,
    working: np.ndarray,
    high: float,
    low: float,
    tol: float,
    max_steps: int,
    is_two_sided: bool,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Solve the working set. Return the changed rows, their changes in β and the step count."""
    size, deltas = len(working), take_values(dual.beta, working)
    ratio = _INNER_GAP_RATIO if size < len(dual.beta) else _FLOAT32_GAP_RATIO
    target_gap = max(ratio * (high - low), 0.9 * tol)
    steps = solve_working_set(
        block,
        dual,
        working,
        (high + low) / 2,
        target_gap,
        min(max_steps, _MAX_INNER_STEPS),
        is_two_sided,
    )
    changed, count = np.empty(size, np.int64), 0
    for i in range(size):
        delta = dual.beta[working[i]] - deltas[i]
        changed[count], deltas[count] = working[i], delta
        count += delta != 0
    return changed[:count], deltas[:count], steps


@compiled
def update_gradient(
    parameters: KernelParameters,
    rows: KernelRows,
    cache: RowCache,
    gradient: np.ndarray,
    changed: np.ndarray,
    deltas: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Update ``gradient[start:stop]`` after ``beta[changed]`` changed by `deltas`."""
    weights = np.empty(len(changed))
    for i in range(len(changed)):
        weights[i] = -deltas[i]
    chunk = gradient[start:stop]
    if len(changed) <= len(cache.slot_rows):
        add_weighted_rows(
            chunk, cache.values, start, take_values(cache.row_slots, changed), weights, np.int64(0)
        )
    else:
        indptr = np.arange(2)
        indptr[1] = len(changed)
        vectors, columns = take_rows(rows, changed), slice_rows(rows, start, stop)
        indices = np.arange(len(changed))
        add_kernel_expansion(
            parameters, vectors, indptr, indices, weights, columns, chunk.reshape((1, len(chunk)))
        )


@compiled
def initialise_dual(
    dual: Dual, problems: Problems, p: int, weights: np.ndarray, C: float
) -> np.ndarray:
    """Set problem `p`'s bounds, make ``dual.beta`` feasible, and return its nonzero indices.

    The gradient is set to its value at β = 0.
    """
    lower, upper, beta, gradient = dual
    positive, negative = 0.0, 0.0
    for i in range(len(beta)):
        entry = problems.indptr[p] + i
        bound = problems.signs[entry] * C * weights[problems.indices[entry]]
        lower[i], upper[i] = min(bound, 0.0), max(bound, 0.0)
        beta[i], gradient[i] = min(max(beta[i], lower[i]), upper[i]), problems.linear[entry]
        positive, negative = positive + max(beta[i], 0.0), negative - min(beta[i], 0.0)
    # Restore Σβ = 0 by zeroing entire coefficients, so that the other rows stay at their bounds.
    is_infeasible = problems.constraint == ZERO_SUM and abs(positive - negative) > 1e-13 * positive
    excess = positive - negative if is_infeasible else 0.0
    support, count = np.empty(len(beta), np.int64), 0
    for i in range(len(beta)):
        if excess and beta[i] * excess > 0:
            reduction = beta[i] if abs(beta[i]) <= abs(excess) * (1 + 1e-12) else excess
            beta[i] -= reduction
            excess = excess - reduction if abs(reduction) < abs(excess) else 0.0
        support[count] = i
        count += beta[i] != 0
    return support[:count]


@compiled
def scale_bounds(dual: Dual, linear: np.ndarray, ratio: float) -> None:
    """Multiply C by `ratio`, and β too if that increases the objective."""
    lower, upper, beta, gradient = dual
    linear_part, quadratic = 0.0, 0.0
    for i in range(len(beta)):
        linear_part += linear[i] * beta[i]
        quadratic += (linear[i] - gradient[i]) * beta[i]
    scale = ratio if 2 * linear_part > (ratio + 1) * quadratic else 1.0
    for i in range(len(beta)):
        lower[i], upper[i], beta[i] = ratio * lower[i], ratio * upper[i], scale * beta[i]
        gradient[i] = linear[i] - scale * (linear[i] - gradient[i])


@compiled
def solve_small_problems(
    parameters: KernelParameters,
    all_rows: KernelRows,
    problems: Problems,
    batch: np.ndarray,
    weights: np.ndarray,
    Cs: np.ndarray,
    tol: float,
    max_steps: int,
    buffer: np.ndarray,
    out: Solutions,
) -> None:
    """Solve each problem of `batch` for all `weights` and ascending `Cs`, reusing kernel rows.

    ``out.beta[:, 0]`` holds the initial values. A fit stops early after `max_steps` steps.
    """
    problems, weights, out = borrow_arrays((problems, weights, out))
    is_two_sided = problems.constraint == TWO_SIDED
    for p in batch:
        start, stop = problems.indptr[p], problems.indptr[p + 1]
        indices, linear = problems.indices[start:stop], problems.linear[start:stop]
        n, zero = stop - start, np.int64(0)
        is_single_set = n <= _MAX_SINGLE_SET_ROWS and parameters.kernel_type == PRECOMPUTED
        rows, working = take_rows(all_rows, indices), np.arange(n)
        cache = make_cache(buffer[: 0 if is_single_set else len(buffer)], n)
        if is_single_set:
            block = allocate_block(n)
            fill_block(parameters, rows, cache, working, block, zero, n)
            cache = RowCache(block, working, working, cache.next_slot)
        allocations = rows, cache, Dual(np.empty(n), np.empty(n), np.empty(n), np.empty(n))
        rows, cache, dual = borrow_arrays(allocations)
        block = cache.values
        for w in range(len(weights)):
            for i in range(n):
                dual.beta[i] = out.beta[w, 0, start + i]
            changed = initialise_dual(dual, problems, p, weights[w], Cs[0])
            if not is_single_set:
                working = changed
                fetch_rows(parameters, rows, cache, reserve_slots(cache, working), zero, n)
            deltas = take_values(dual.beta, changed)
            update_gradient(parameters, rows, cache, dual.gradient, changed, deltas, zero, n)
            for c in range(len(Cs)):
                if c:
                    scale_bounds(dual, linear, Cs[c] / Cs[c - 1])
                steps, n_taken = np.int64(0), 1
                aligned = align_sides(dual, is_two_sided)
                high, low = find_gradient_extremes(aligned)
                while high - low >= tol and steps < max_steps and n_taken:
                    if not is_single_set:
                        working = select_working_set(aligned, working, high, low, is_two_sided)
                        fetch_rows(parameters, rows, cache, reserve_slots(cache, working), zero, n)
                        block = allocate_block(len(working))
                        fill_block(parameters, rows, cache, working, block, zero, len(working))
                    changed, deltas, n_taken = optimise_working_set(
                        block, aligned, working, high, low, tol, max_steps - steps, is_two_sided
                    )
                    update_gradient(
                        parameters, rows, cache, dual.gradient, changed, deltas, zero, n
                    )
                    steps += n_taken
                    aligned = align_sides(dual, is_two_sided)
                    high, low = find_gradient_extremes(aligned)
                for i in range(n):
                    out.beta[w, c, start + i] = dual.beta[i]
                    out.gradient[w, c, start + i] = dual.gradient[i]
                out.bias[w, c, p], out.margin[w, c, p] = compute_multipliers(dual, is_two_sided)
                out.steps[w, c, p], out.gap[w, c, p] = steps, high - low
        keep_alive(allocations)

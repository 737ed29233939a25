"""The multithreaded decomposition loop for one large problem.

Shrinking restricts the problem to the rows whose coefficients can still change (Joachims, 1999).
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hypermargin.core.threads import get_thread_count, thread_map
from hypermargin.svm.kernels.blocks import (
    LINEAR,
    DenseRows,
    KernelParameters,
    KernelRows,
    add_kernel_expansion,
    slice_rows,
    take_rows,
)
from hypermargin.svm.solver import decomposition
from hypermargin.svm.solver.decomposition import RowCache
from hypermargin.svm.solver.smo import Dual, align_sides, find_gradient_extremes, select_working_set

MAX_SMALL_ROWS = 2_000
"""Up to this many rows, a problem gains nothing from threads or shrinking."""

# The minimum work, in kernel values times features, that justifies another thread.
_MIN_COST_PER_THREAD = 3_000_000
_STALL_STEP_LIMIT = 1_000_000  # steps
_EMPTY_CACHE = RowCache(np.empty((0, 0), np.float32), *np.empty((3, 0), np.int64))


class LargeProblem:
    """The decomposition loop in Python, which adds threads, shrinking and Ctrl-C handling."""

    def __init__(
        self,
        parameters: KernelParameters,
        rows: KernelRows,
        buffer: np.ndarray,
        shrinking: bool,
        is_two_sided: bool,
    ) -> None:
        self.is_two_sided = is_two_sided
        self.parameters, self.rows, self.shrinking = parameters, rows, shrinking
        self.n_rows = len(rows.norms)
        self.buffer = buffer
        self.cache: RowCache = decomposition.make_cache(self.buffer, self.n_rows)

    def fetch_rows(self, requested: np.ndarray) -> None:
        missing = decomposition.reserve_slots(self.cache, requested)
        if len(missing):
            arguments = self.parameters, self.rows, self.cache, missing
            _map_column_ranges(
                lambda *bounds: decomposition.fetch_rows(*arguments, *bounds),
                self.n_rows,
                len(missing) * _estimate_cost(self.rows),
            )

    def update_gradient(
        self, gradient: np.ndarray, changed: np.ndarray, deltas: np.ndarray
    ) -> None:
        if len(changed) > len(self.cache.slot_rows):
            _add_kernel_sums(
                self.parameters, take_rows(self.rows, changed), -deltas, self.rows, gradient
            )
        else:
            self.fetch_rows(changed)
            arguments = self.parameters, self.rows, self.cache, gradient, changed, deltas
            _map_column_ranges(
                lambda *bounds: decomposition.update_gradient(*arguments, *bounds),
                self.n_rows,
                8 * len(changed),
            )

    def subtract_kernel_sums(self, dual: Dual) -> None:
        """Subtract Kβ from the gradient of `dual`, which may have twins."""
        beta, change = dual.beta.reshape(-1, self.n_rows).sum(axis=0), np.zeros(self.n_rows)
        self.update_gradient(change, support := np.flatnonzero(beta), beta[support])
        dual.gradient.reshape(-1, self.n_rows)[:] += change

    def optimise_dual(self, dual: Dual, tol: float, max_steps: int) -> int:
        """Optimise `dual` until its gap is below `tol`, and return the step count."""
        working, steps, n_taken = np.flatnonzero(dual.beta), 0, 1
        detector = _StallDetector(dual)
        high, low = find_gradient_extremes(aligned := align_sides(dual, self.is_two_sided))
        while (
            high - low >= tol and steps < max_steps and n_taken and not detector.is_stalled(steps)
        ):
            active = self._select_shrunk_rows(aligned, high - low)
            if active is not None:
                n_taken = self.optimise_subset(
                    active, dual, max(tol, 0.03 * (high - low)), max_steps - steps
                )
            else:
                working = select_working_set(aligned, working, high, low, self.is_two_sided)
                block = self._compute_block(working)
                changed, deltas, n_taken = decomposition.optimise_working_set(
                    block, aligned, working, high, low, tol, max_steps - steps, self.is_two_sided
                )
                self.update_gradient(dual.gradient, changed, deltas)
            steps += n_taken
            high, low = find_gradient_extremes(aligned := align_sides(dual, self.is_two_sided))
        return steps

    def _compute_block(self, working: np.ndarray) -> np.ndarray:
        """Return the kernel matrix of `working`, from the cache unless that lacks many of them."""
        cache, missing_count = self.cache, np.count_nonzero(self.cache.row_slots[working] < 0)
        if missing_count * self.n_rows > len(working) ** 2:
            cache = _EMPTY_CACHE  # then only the rows whose β changes are fetched
        else:
            self.fetch_rows(working)
        block = decomposition.allocate_block(len(working))
        arguments = self.parameters, self.rows, cache, working, block
        _map_column_ranges(
            lambda *bounds: decomposition.fill_block(*arguments, *bounds),
            len(working),
            len(working) * _estimate_cost(self.rows),
        )
        return block

    def select_rows(self, indices: np.ndarray) -> LargeProblem:
        """Return the problem on the rows `indices`. It takes over the cache's buffer."""
        self.cache = decomposition.make_cache(self.buffer, self.n_rows)
        rows = take_rows(self.rows, indices)
        return LargeProblem(self.parameters, rows, self.buffer, self.shrinking, self.is_two_sided)

    def optimise_subset(self, active: np.ndarray, dual: Dual, tol: float, max_steps: int) -> int:
        """Optimise only the `active` rows, then update the gradient of the other rows."""
        active_dual = Dual(*(values[active] for values in dual))
        steps = self.select_rows(active).optimise_dual(active_dual, tol, max_steps)
        if steps:
            deltas, is_inactive = np.zeros(self.n_rows), np.ones(self.n_rows, bool)
            deltas[active], is_inactive[active] = active_dual.beta - dual.beta[active], False
            inactive = np.flatnonzero(is_inactive)
            dual.gradient[inactive] -= compute_kernel_sums(
                self.parameters, self.rows, deltas, inactive
            )
            dual.beta[active], dual.gradient[active] = active_dual.beta, active_dual.gradient
        return steps

    def _select_shrunk_rows(self, dual: Dual, gap: float) -> np.ndarray | None:
        """Return the rows to shrink the problem to, or None if shrinking would not save time."""
        # Shrinking discards the cache, so it is faster only while the cache is empty or full.
        slots = self.cache.slot_rows
        is_filling = len(slots) and slots[0] >= 0 and (slots[-1] < 0 or len(slots) == self.n_rows)
        if not self.shrinking or is_filling or self.n_rows <= MAX_SMALL_ROWS:
            return None
        active = np.flatnonzero(find_active_rows(dual, 0.1 * gap))
        return active if len(active) < 0.5 * self.n_rows else None


class _StallDetector:
    """Detects cycling, which occurs where rounding errors dominate the kernel values."""

    def __init__(self, dual: Dual) -> None:
        self.dual, self.next_check_step = dual, _STALL_STEP_LIMIT
        self.beta, self.gradient = dual.beta.copy(), dual.gradient.copy()

    def is_stalled(self, steps: int) -> bool:
        """Return whether the objective has not increased in the last `_STALL_STEP_LIMIT` steps."""
        if steps < self.next_check_step:
            return False
        _, _, beta, gradient = self.dual
        gain = (beta - self.beta) @ (gradient + self.gradient) / 2
        self.beta = beta.copy()
        self.gradient = gradient.copy()
        self.next_check_step = steps + _STALL_STEP_LIMIT
        return not gain > 0


def find_active_rows(dual: Dual, slack: float = 0.0) -> np.ndarray:
    """Return the mask of rows that are in a violating pair, or within `slack` of one."""
    high, low = find_gradient_extremes(dual)
    high, low = max(high, low), min(high, low)
    is_up_candidate = (dual.beta < dual.upper) & (dual.gradient >= low - slack)
    return is_up_candidate | (dual.beta > dual.lower) & (dual.gradient <= high + slack)


def compute_kernel_sums(
    parameters: KernelParameters, rows: KernelRows, beta: np.ndarray, row_indices: np.ndarray
) -> np.ndarray:
    """Compute ``K[row_indices] @ beta``."""
    support, sums = np.flatnonzero(beta), np.zeros(len(row_indices))
    _add_kernel_sums(
        parameters, take_rows(rows, support), beta[support], take_rows(rows, row_indices), sums
    )
    return sums


def _add_kernel_sums(
    parameters: KernelParameters,
    vectors: KernelRows,
    weights: np.ndarray,
    rows: KernelRows,
    out: np.ndarray,
) -> None:
    if (
        parameters.kernel_type == LINEAR
        and isinstance(vectors, DenseRows)
        and isinstance(rows, DenseRows)
    ):
        out += rows.points @ (weights @ vectors.points)
        return
    indptr, indices = np.array([0, len(weights)]), np.arange(len(weights))

    def add_range(start: int, stop: int) -> None:
        columns = slice_rows(rows, start, stop)
        add_kernel_expansion(
            parameters, vectors, indptr, indices, weights, columns, out[None, start:stop]
        )

    _map_column_ranges(add_range, len(out), len(weights) * _estimate_cost(rows))


def _estimate_cost(rows: KernelRows) -> int:
    """Estimate the cost of one kernel value, in units of one feature."""
    return 20 + (rows.points.shape[1] if isinstance(rows, DenseRows) else 30)


def _map_column_ranges(function: Callable[[int, int], None], n: int, cost_per_column: int) -> None:
    """Call ``function(start, stop)`` in parallel on ranges that cover `n` columns."""
    n_chunks = max(1, min(get_thread_count(), n * cost_per_column // _MIN_COST_PER_THREAD))
    bounds = [n * index // n_chunks for index in range(n_chunks + 1)]
    thread_map(lambda pair: function(*pair), pairwise(bounds))

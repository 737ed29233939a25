"""Scheduling of binary problems: small ones concurrently, and each large one on all threads.

Where float32 kernel values could hide a violation, the rows near the margin are verified and
refined in float64.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import get_thread_count, limit_blas_threads, thread_map
from hypermargin.svm.kernels.blocks import LINEAR, DenseRows, KernelRows, take_rows
from hypermargin.svm.kernels.source import KernelSource
from hypermargin.svm.solver import decomposition
from hypermargin.svm.solver.decomposition import TWO_SIDED, ZERO_SUM, Problems, Solutions
from hypermargin.svm.solver.large import (
    MAX_SMALL_ROWS,
    LargeProblem,
    compute_kernel_sums,
    find_active_rows,
)
from hypermargin.svm.solver.smo import (
    Dual,
    align_sides,
    compute_multipliers,
    find_gradient_extremes,
)
from hypermargin.svm.solver.subsample import start_from_subsample
from hypermargin.svm.solver.twins import optimise_any_dual

DEFAULT_STEP_LIMIT = 100_000_000
# Compiled code ignores Ctrl-C, so a fit that needs more steps continues in `LargeProblem`.
_MAX_COMPILED_STEPS = 1_000_000
_MIN_SHRINKING_ROWS = 6_000  # a larger problem uses shrinking even on one thread
# Up to this many features, computing a long kernel row is as fast as reading it from memory.
_MAX_UNCACHED_FEATURES = 24
# The fraction of `tol` reserved for rounding errors.
_ROUNDING_FRACTION = 0.1
_ERROR_BOUND_FACTOR = 6  # times the typical error


@dataclass
class Solver:
    """The solver's parameters, named as in `SVC`."""

    tol: float = 1e-3
    max_iter: int = -1
    cache_size: float = 200
    shrinking: bool = True

    @property
    def step_limit(self) -> int:
        return DEFAULT_STEP_LIMIT if self.max_iter < 0 else self.max_iter

    def solve_problems(
        self,
        source: KernelSource,
        problems: Problems,
        weights: np.ndarray,
        Cs: np.ndarray,
        start: np.ndarray | None = None,
        progress: Progress = ignore_progress,
    ) -> Solutions:
        """Solve every problem for each row of `weights` and each of the ascending `Cs`.

        A sample's bound is C times its weight. `start` is the initial β, either shared by all
        weightings or one for each.
        """
        sizes = problems.sizes
        entry_shape = (len(weights), len(Cs), len(problems.indices))
        problem_shape = (len(weights), len(Cs), len(sizes))
        out = Solutions(
            np.zeros(entry_shape),
            np.empty(entry_shape),
            np.empty(problem_shape),
            np.empty(problem_shape),
            np.zeros(problem_shape, np.int64),
            np.empty(problem_shape),
        )
        if start is not None:
            out.beta[:, 0] = start
        job = _SolverJob(self, source, problems, weights, Cs, out, progress, get_thread_count())
        order = (-sizes).argsort(kind="stable")
        with limit_blas_threads():
            if sizes[order[0]] > MAX_SMALL_ROWS:
                cost = sizes[order].astype(float) ** 2
                is_dominant = (cost > MAX_SMALL_ROWS**2) & (
                    cost > cost.sum() / max(get_thread_count(), 2)
                )
                for p in order[is_dominant]:
                    job.solve_large_problem(p)
                thread_map(
                    job.solve_large_problem, order[~is_dominant & (cost > _MIN_SHRINKING_ROWS**2)]
                )
                order = order[~is_dominant & (cost <= _MIN_SHRINKING_ROWS**2)]
            job.solve_small_problems(order)
            needs_refinement = job.find_unverified_fits()
            if needs_refinement.any():
                thread_map(job.refine_fit, np.argwhere(needs_refinement))
        return out

    def warn_unless_converged(self, gap: float, steps: int) -> bool:
        """Warn if `gap` is not below `tol`, and return whether the fit converged."""
        if not gap < self.tol:
            warnings.warn(
                f"The SVM did not converge: after {steps:,} steps its optimality gap is {gap:.2g}, "
                f"and tol is {self.tol:g}. The usual causes are unscaled features and a very "
                "large C: scale them (StandardScaler), lower C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return gap < self.tol


@dataclass
class _SolverJob:
    """The state of one call of `Solver.solve_problems`."""

    solver: Solver
    source: KernelSource
    problems: Problems
    weights: np.ndarray
    Cs: np.ndarray
    out: Solutions
    progress: Progress
    n_threads: int
    n_solved: int = 0

    @property
    def tol(self) -> float:
        return self.solver.tol * (
            1 if self.source.rounding_errors is None else 1 - _ROUNDING_FRACTION
        )

    @property
    def is_two_sided(self) -> bool:
        return self.problems.constraint == TWO_SIDED

    def solve_small_problems(self, order: np.ndarray) -> None:
        if not len(order):
            return
        sizes = self.problems.sizes[order]
        cost = float(sizes.astype(float) @ (sizes + 200)) * self.out.bias[..., 0].size
        is_parallel = get_thread_count() > 1 and cost > 5e5
        n_batches = int(min(len(order), max(4 * get_thread_count() * is_parallel, cost // 1e9, 1)))
        max_steps = min(self.solver.step_limit, _MAX_COMPILED_STEPS)

        def solve_batch(batch: np.ndarray) -> None:
            buffer = self._allocate_cache_buffer(self.source.rows, int(sizes[0]))
            decomposition.solve_small_problems(
                *(self.source.parameters, self.source.rows, self.problems, batch),
                *(self.weights, self.Cs, self.tol, max_steps, buffer, self.out),
            )
            self._report_progress(len(batch))

        if n_batches == 1:
            solve_batch(order)
        else:
            thread_map(solve_batch, [order[i::n_batches].copy() for i in range(n_batches)])

    def solve_large_problem(self, p: int) -> None:
        entries, indices, linear = self._get_problem(p)
        copies = 1 + self.problems.has_twins
        rows = take_rows(self.source.rows, indices[: len(indices) // copies])
        problem = self._make_large_problem(rows)
        for w, weights in enumerate(self.weights):
            dual = Dual(*np.tile(self.out.beta[w, 0, entries], (4, 1)))
            decomposition.initialise_dual(dual, self.problems, p, weights, self.Cs[0])
            is_cold = self.problems.constraint != ZERO_SUM or not dual.beta.any()
            first_steps = (
                start_from_subsample(problem, dual) if is_cold and self.solver.max_iter < 0 else 0
            )
            if not first_steps:
                problem.subtract_kernel_sums(dual)
            for c in range(len(self.Cs)):
                if c:
                    decomposition.scale_bounds(dual, linear, self.Cs[c] / self.Cs[c - 1])
                steps = optimise_any_dual(problem, dual, self.tol, self.solver.step_limit)
                self._store_solution((w, c, p), dual, steps + first_steps * (c == 0))
        self._report_progress(1)

    def find_unverified_fits(self) -> np.ndarray:
        """Return the mask of fits that have not converged, or whose rounding errors may matter."""
        needs_refinement = ~(self.out.gap < self.tol)
        if self.source.rounding_errors is not None:
            errors = (self.out.beta * self.source.rounding_errors[self.problems.indices]) ** 2
            typical_error = np.sqrt(_sum_by_problem(errors, self.problems))
            needs_refinement |= typical_error > _ROUNDING_FRACTION * self.solver.tol
        return needs_refinement

    def refine_fit(self, fit_index: np.ndarray) -> None:
        """Continue the fit at `fit_index` (weighting, C, problem) with exact kernel values."""
        w, c, p = fit_index
        entries, indices, linear = self._get_problem(p)
        bounds = self.problems.signs[entries] * self.Cs[c] * self.weights[w, indices]
        beta, gradient = self.out.beta[w, c, entries], self.out.gradient[w, c, entries]
        dual = Dual(np.minimum(bounds, 0), np.maximum(bounds, 0), beta, gradient)
        max_steps = self.solver.step_limit - int(self.out.steps[w, c, p])
        if self.source.rounding_errors is None:
            problem = self._make_large_problem(take_rows(self.source.rows, indices))
            steps = problem.optimise_dual(dual, self.solver.tol, max_steps)
        else:
            steps = self._refine_in_float64(
                dual, indices, linear, self.source.rounding_errors[indices], max_steps
            )
        self._store_solution((w, c, p), dual, steps)

    def _refine_in_float64(
        self,
        dual: Dual,
        indices: np.ndarray,
        linear: np.ndarray,
        rounding_errors: np.ndarray,
        max_steps: int,
    ) -> int:
        """Recompute the gradient of the rows near the margin in float64, and resume the fit."""
        parameters, rows = self.source.parameters, take_rows(self.source.float64_rows, indices)
        error_bound = _ERROR_BOUND_FACTOR * np.linalg.norm(dual.beta * rounding_errors)
        problem, is_exact, steps = self._make_large_problem(rows), np.zeros(len(indices), bool), 0
        while True:
            aligned = align_sides(dual, self.is_two_sided)
            is_active = find_active_rows(aligned, error_bound)
            stale = np.flatnonzero(is_active & ~is_exact)
            high, low = find_gradient_extremes(aligned)
            if steps >= max_steps or (not len(stale) and not high - low >= self.solver.tol):
                return steps
            dual.gradient[stale] = linear[stale] - compute_kernel_sums(
                parameters, rows, dual.beta, stale
            )
            is_exact[stale] = True
            n_taken = problem.optimise_subset(
                np.flatnonzero(is_active), dual, self.solver.tol, max_steps - steps
            )
            if not n_taken and not len(stale):
                return steps
            steps += n_taken

    def _get_problem(self, p: int) -> tuple[slice, np.ndarray, np.ndarray]:
        entries = slice(self.problems.indptr[p], self.problems.indptr[p + 1])
        return entries, self.problems.indices[entries], self.problems.linear[entries]

    def _make_large_problem(self, rows: KernelRows) -> LargeProblem:
        buffer = self._allocate_cache_buffer(rows, len(rows.norms))
        return LargeProblem(
            self.source.parameters, rows, buffer, self.solver.shrinking, self.is_two_sided
        )

    def _allocate_cache_buffer(self, rows: KernelRows, n: int) -> np.ndarray:
        """Allocate the kernel row cache of a problem with `n` rows."""
        n_values = int(
            self.solver.cache_size * 2**20 / 4 / min(self.out.bias.shape[2], self.n_threads)
        )
        if isinstance(rows, DenseRows) and n > MAX_SMALL_ROWS:
            is_cheap = (
                rows.points.shape[1] <= _MAX_UNCACHED_FEATURES and rows.points.dtype == np.float32
            )
            n_values *= not (is_cheap or self.source.parameters.kernel_type == LINEAR)
        return np.empty(min(n_values, n * n), np.float32)

    def _store_solution(self, fit_index: tuple[int, int, int], dual: Dual, steps: int) -> None:
        w, c, p = fit_index
        entries = self._get_problem(p)[0]
        self.out.beta[w, c, entries], self.out.gradient[w, c, entries] = dual.beta, dual.gradient
        high, low = find_gradient_extremes(align_sides(dual, self.is_two_sided))
        multipliers = compute_multipliers(dual, self.is_two_sided)
        self.out.bias[fit_index], self.out.margin[fit_index] = multipliers
        self.out.gap[fit_index] = high - low
        self.out.steps[fit_index] += steps

    def _report_progress(self, count: int) -> None:
        self.n_solved += count
        self.progress("Fitting SVMs", self.n_solved, self.out.bias.shape[2])


def _sum_by_problem(values: np.ndarray, problems: Problems) -> np.ndarray:
    """Sum the last axis of `values`, which indexes entries, within each problem."""
    padded = np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)
    return np.add.reduceat(padded, problems.indptr[:-1], axis=-1) * (problems.sizes > 0)

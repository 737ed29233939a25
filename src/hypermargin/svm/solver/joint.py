"""The single-problem multiclass SVMs of Weston and Watkins, and of Crammer and Singer.

With f_m = Σ_i β_im K(x_i, ·), both duals are

    maximise  margin · Σ_i β_i,y_i − ½ Σ_m β_mᵀKβ_m   subject to  Σ_m β_im = 0 for each row.

Crammer–Singer has margin 1, true-class coefficients in [0, C] and the others at most 0.
Weston–Watkins has margin 2 and the others in [−C, 0]; its biases add Σ_i β_im = 0 for each class,
which the method of multipliers enforces. A step updates two class coefficients of one row.
"""

from typing import NamedTuple

import numpy as np

from hypermargin.core.compilation.jit import compiled
from hypermargin.core.threads import make_slices, thread_map
from hypermargin.svm.kernels.blocks import (
    add_kernel_expansion,
    compute_kernel_block,
    slice_rows,
    take_rows,
)
from hypermargin.svm.kernels.source import KernelSource
from hypermargin.svm.solver.scheduler import Solver
from hypermargin.svm.solver.smo import MAX_WORKING_SET

_MAX_INNER_STEPS = 200_000


class JointSolution(NamedTuple):
    beta: np.ndarray  # (n_classes, n_samples)
    biases: np.ndarray
    scores: np.ndarray  # (n_classes, n_samples), including zero-weight rows
    steps: int
    gap: float


def solve_joint_problem(
    solver: Solver,
    source: KernelSource,
    name: str,
    codes: np.ndarray,
    bounds: np.ndarray,
    class_mask: np.ndarray,
) -> JointSolution:
    """Solve the joint problem `name`, in which the C of row i is ``bounds[i]``."""
    n, k = len(codes), len(class_mask)
    is_true_class = np.arange(k)[:, None] == codes
    unbounded = np.where(bounds > 0, np.inf, 0.0)
    has_bias = name == "weston_watkins"
    lower = np.where(
        is_true_class | ~class_mask[:, None], 0.0, -(bounds if has_bias else unbounded)
    )
    upper = np.where(is_true_class, unbounded if has_bias else bounds, 0.0)
    margins = is_true_class * (2.0 if has_bias else 1.0)

    # Adding a constant to the kernel penalises the sum of each class's coefficients.
    sample = take_rows(source.rows, np.arange(0, n, -(-n // 64)))
    diagonal = np.abs(compute_kernel_block(source.parameters, sample, sample).diagonal()).mean()
    penalty = has_bias * max(0.3 * float(diagonal), 0.1 / bounds.max())
    beta, scores = np.zeros((k, n)), np.zeros((k, n))
    multipliers, steps, working = np.zeros(k), 0, np.empty(0, np.int64)
    while True:
        biases = multipliers + penalty * beta.sum(axis=1)
        gradient = margins - scores - biases[:, None]
        max_gradient = np.where(beta < upper, gradient, -np.inf).max(axis=0)
        violations = max_gradient - np.where(beta > lower, gradient, np.inf).min(axis=0)
        gap, imbalance = max(violations.max(), 0.0), np.abs(biases - multipliers).max()
        if max(gap, imbalance) < solver.tol or steps >= solver.step_limit:
            return JointSolution(beta, biases, scores + biases[:, None], steps, max(gap, imbalance))
        if gap < imbalance:
            multipliers, steps = biases, steps + 1
            continue

        working = _select_working_set(violations, working, beta)
        vectors = take_rows(source.rows, working)
        block = (
            compute_kernel_block(source.parameters, vectors, vectors).astype(np.float64) + penalty
        )
        subproblem = [
            np.ascontiguousarray(values[:, working]) for values in (beta, gradient, lower, upper)
        ]
        max_steps = min(_MAX_INNER_STEPS, solver.step_limit - steps)
        steps += (
            _sweep_rows(block, *subproblem, gap, max(0.1 * gap, 0.5 * solver.tol), max_steps)
            or max_steps
        )
        _add_scores(source, vectors, subproblem[0] - beta[:, working], scores)
        beta[:, working] = subproblem[0]


def _select_working_set(
    violations: np.ndarray, previous: np.ndarray, beta: np.ndarray
) -> np.ndarray:
    """Return the maximal violators, then the most recent support vectors of `previous`."""
    violators = np.argsort(-violations, kind="stable")[: MAX_WORKING_SET // 2]
    retained = previous[beta[:, previous].any(axis=0) & ~np.isin(previous, violators)]
    return np.r_[violators, retained][:MAX_WORKING_SET]


def _add_scores(
    source: KernelSource, vectors: tuple, deltas: np.ndarray, scores: np.ndarray
) -> None:
    """Add the effect of the coefficient changes `deltas` of `vectors` to `scores`."""
    changed = np.flatnonzero(deltas.any(axis=0))
    vectors, deltas = take_rows(vectors, changed), deltas[:, changed]
    classes, indices = (index.copy() for index in np.nonzero(deltas))
    indptr = np.searchsorted(classes, np.arange(len(deltas) + 1))

    def add_chunk(chunk: slice) -> None:
        sums = np.zeros((len(deltas), chunk.stop - chunk.start))
        rows = slice_rows(source.rows, chunk.start, chunk.stop)
        add_kernel_expansion(
            source.parameters, vectors, indptr, indices, deltas[classes, indices], rows, sums
        )
        scores[:, chunk] += sums

    thread_map(add_chunk, make_slices(scores.shape[1], 1024))


@compiled
def _sweep_rows(
    block: np.ndarray,
    beta: np.ndarray,
    gradient: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    gap: float,
    target_gap: float,
    max_steps: int,
) -> int:
    """Update rows whose violation is at least half the gap, until it is below `target_gap`."""
    k, size = beta.shape
    steps = 0
    while gap >= target_gap and steps < max_steps:
        threshold, gap = max(gap / 2, target_gap), 0.0
        for i in range(size):
            high, low, up, down = -np.inf, np.inf, 0, 0
            for m in range(k):
                if beta[m, i] < upper[m, i] and gradient[m, i] > high:
                    high, up = gradient[m, i], m
                if beta[m, i] > lower[m, i] and gradient[m, i] < low:
                    low, down = gradient[m, i], m
            gap = max(gap, high - low)
            if high - low >= threshold and steps < max_steps:
                upper_slack = upper[up, i] - beta[up, i]
                lower_slack = beta[down, i] - lower[down, i]
                delta = min(
                    (high - low) / max(2 * block[i, i], 1e-12), min(upper_slack, lower_slack)
                )
                beta[up, i] = upper[up, i] if delta == upper_slack else beta[up, i] + delta
                beta[down, i] = lower[down, i] if delta == lower_slack else beta[down, i] - delta
                row, up_gradient, down_gradient = block[i], gradient[up], gradient[down]
                for j in range(size):
                    up_gradient[j] -= delta * row[j]
                    down_gradient[j] += delta * row[j]
                steps += 1
    return steps

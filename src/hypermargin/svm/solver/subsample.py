"""A start for a large problem, from the solution on a subsample of its rows.

Where classes overlap, most support vectors end at a bound, and the subsample shows which. They are
set there at once, and the band of rows near the margin is optimised first, with short kernel rows.
Only the time depends on how good that guess is.
"""

import numpy as np

from hypermargin.svm.solver.large import LargeProblem, compute_kernel_sums
from hypermargin.svm.solver.smo import Dual
from hypermargin.svm.solver.starts import fill_in_order
from hypermargin.svm.solver.twins import optimise_any_dual

_MIN_ROWS, _STRIDE = 5000, 6
_BOUND_FACTOR = 2  # less than the stride, since the subsample then overfits less
_MIN_BOUNDED_FRACTION = 0.05
_BAND_ROWS_PER_VECTOR = 0.9
_SAMPLE_TOL, _BAND_TOL, _MAX_STEPS = 0.1, 0.3, 1_000_000
_MAX_BOUND = 1e5  # beyond it, a start at the bounds loses the gradient's precision


def start_from_subsample(problem: LargeProblem, dual: Dual) -> int:
    """Move `dual` near its optimum and return the step count, or leave it as it is and return 0.

    Its β must be feasible, and its gradient must be the one at β = 0.
    """
    n = problem.n_rows
    if n < _MIN_ROWS or not (dual.upper - dual.lower).max() < _MAX_BOUND:
        return 0
    variables = np.arange(len(dual.beta)).reshape(-1, n)  # a row for each twin
    sample = variables[:, ::_STRIDE].ravel()
    lower, upper, beta = (_BOUND_FACTOR * values[sample] for values in dual[:3])
    coarse = Dual(lower, upper, beta, dual.gradient[sample])
    subproblem = problem.select_rows(sample[: len(sample) // len(variables)])
    subproblem.subtract_kernel_sums(coarse)
    steps = optimise_any_dual(subproblem, coarse, _SAMPLE_TOL, _MAX_STEPS)
    is_bounded = (np.abs(coarse.beta) == coarse.upper - coarse.lower) & (coarse.beta != 0)
    if np.count_nonzero(is_bounded) < _MIN_BOUNDED_FRACTION * subproblem.n_rows:
        return 0

    def sum_kernel_rows(indices: np.ndarray, beta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        row_beta = np.bincount(indices.ravel() % n, beta, n)
        return compute_kernel_sums(problem.parameters, problem.rows, row_beta, rows)

    gradient = dual.gradient.reshape(-1, n)
    estimate = gradient - sum_kernel_rows(sample, coarse.beta, variables[0])
    distances = _fill_by_gradient(dual, estimate.ravel(), problem.is_two_sided)
    count = int(_BAND_ROWS_PER_VECTOR * _STRIDE * np.count_nonzero(coarse.beta))
    order = np.argsort(distances.reshape(-1, n).min(axis=0))
    band_rows, other_rows = np.sort(order[:count]), np.sort(order[count:])

    gradient[:, band_rows] -= sum_kernel_rows(variables, dual.beta, band_rows)
    band = variables[:, band_rows].ravel()
    band_dual = Dual(*(values[band] for values in dual))
    steps += optimise_any_dual(problem.select_rows(band_rows), band_dual, _BAND_TOL, _MAX_STEPS)
    dual.beta[band], dual.gradient[band] = band_dual.beta, band_dual.gradient
    gradient[:, other_rows] -= sum_kernel_rows(variables, dual.beta, other_rows)
    return max(steps, 1)


def _fill_by_gradient(dual: Dual, gradient: np.ndarray, is_two_sided: bool) -> np.ndarray:
    """Set β to its upper bound where `gradient` is highest, and elsewhere to its lower one.

    The constrained sums stay the same. Return each gradient's distance from the threshold.
    """
    distances = np.full(len(gradient), np.inf)
    for side in (1, -1) if is_two_sided else (0,):
        mask = (side * (dual.lower + dual.upper) >= 0) & (dual.upper > dual.lower)
        lower, upper, values = dual.lower[mask], dual.upper[mask], gradient[mask]
        order = np.argsort(-values, kind="stable")
        filled = fill_in_order(upper - lower, order, (dual.beta[mask] - lower).sum())
        dual.beta[mask] = np.where(filled == upper - lower, upper, lower + filled)
        threshold = values[filled > 0].min(initial=values.max(initial=-np.inf))
        distances[mask] = np.abs(values - threshold)
    return distances

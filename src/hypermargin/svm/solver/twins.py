"""Large regression problems, in which each row has twin variables: α, and −α* (Vapnik, 1995).

At most one twin of a row is usually nonzero. So each pass solves for one twin a row, which halves
the kernel values, and derives the other's gradient, which differs by a constant.
"""

import numpy as np

from hypermargin.svm.solver.large import LargeProblem
from hypermargin.svm.solver.smo import Dual, align_sides, find_gradient_extremes

_PASS_GAP_RATIO = 0.25  # twins are chosen again once the gap has fallen to this fraction


def optimise_any_dual(problem: LargeProblem, dual: Dual, tol: float, max_steps: int) -> int:
    """Optimise `dual`, which may have twins for the rows of `problem`; return the step count."""
    if len(dual.beta) == problem.n_rows:
        return problem.optimise_dual(dual, tol, max_steps)
    n, steps, n_taken = problem.n_rows, 0, 1
    while steps < max_steps and n_taken:
        aligned = align_sides(dual, problem.is_two_sided)
        high, low = find_gradient_extremes(aligned)
        if not high - low >= tol:
            break
        active = _select_twins(aligned, (high + low) / 2)
        subproblem = problem if len(active) == n else problem.select_rows(active % n)
        active_dual = Dual(*(values[active] for values in dual))
        target_gap = max(tol, _PASS_GAP_RATIO * (high - low))
        n_taken = subproblem.optimise_dual(active_dual, target_gap, max_steps - steps)
        dual.gradient[:] += np.tile(active_dual.gradient[:n] - dual.gradient[active[:n]], 2)
        dual.beta[active] = active_dual.beta
        steps += n_taken
    return steps


def _select_twins(dual: Dual, bias: float) -> np.ndarray:
    """Return one variable for each row in order, followed by the other twins that must move."""
    (positive, negative), n = dual.beta.reshape(2, -1), len(dual.beta) // 2
    up, down = dual.gradient.reshape(2, -1) - bias
    is_negative = (positive == 0) & ((negative != 0) | (up + down < 0))
    chosen = np.arange(n) + n * is_negative
    # While ν-SVR's ε is negative, the other twin can be the stronger violator.
    needs_twin = (up > down) & np.where(is_negative, up > 0, down < 0)
    needs_twin |= (positive != 0) & (negative != 0)
    return np.r_[chosen, (chosen[needs_twin] + n) % (2 * n)]

"""A Newton step on the free variables, for ill-conditioned problems where SMO converges slowly."""

import numpy as np

from hypermargin.core.compilation.jit import compiled

# Relative diagonal damping: more than float32 rounding can subtract from an eigenvalue.
_DAMPING = 2e-6


@compiled
def compute_newton_step(
    block: np.ndarray, gradient: np.ndarray, free: np.ndarray, limits: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Compute a change of the `free` variables that increases the objective.

    It sums to 0 over the variables whose `sides` is 0, and over those where it is 1.
    ``limits[0]`` (negative) and ``limits[1]`` bound the change of each variable. A variable that
    reaches its bound is fixed there, and the others continue towards the optimum. With K = LLᵀ,
    each such constraint is one more direction to project out of L⁻¹·gradient.
    """
    m = len(free)
    delta, factor = np.zeros(m), np.empty((m, m))
    if not _factorise_cholesky(block, free, factor):
        return delta
    residual, direction = np.empty(m), np.empty(m)
    constraints, is_fixed = np.empty((m, m)), np.zeros(m)
    free_counts, sums = np.zeros(2), np.empty(2)
    for a in range(m):
        residual[a] = gradient[free[a]]
        constraints[0, a], constraints[1, a] = sides[a] == sides[0], sides[a] != sides[0]
        free_counts[sides[a]] += 1
    _solve_lower_triangular(factor, residual)
    for index in range(m - 1):
        constraint = constraints[index]
        _solve_lower_triangular(factor, constraint)
        for previous in range(index):
            _remove_projection(constraint, constraints[previous])
        _remove_projection(residual, constraint)
        if index == 0 and free_counts[0] and free_counts[1]:
            continue  # the other side's constraint is next

        for a in range(m):
            direction[a] = residual[a]
        for a in range(m - 1, -1, -1):
            value = direction[a] / factor[a, a]
            for b in range(a):
                direction[b] -= value * factor[a, b]
            direction[a] = 0.0 if is_fixed[a] else value
        # Rounding must not break the equality constraints.
        sums[0] = sums[1] = 0.0
        for a in range(m):
            sums[sides[a]] += direction[a]
        step_length, blocking = 1.0, -1
        for a in range(m):
            direction[a] -= sums[sides[a]] / free_counts[sides[a]] * (1 - is_fixed[a])
            slack = (limits[1, a] if direction[a] > 0 else limits[0, a]) - delta[a]
            if abs(slack) < step_length * abs(direction[a]):
                step_length, blocking = abs(slack / direction[a]), a
        for a in range(m):
            delta[a] += step_length * direction[a]
            residual[a] *= 1 - step_length
            constraints[index + 1, a] = a == blocking
        if blocking < 0:
            break
        delta[blocking] = limits[1, blocking] if direction[blocking] > 0 else limits[0, blocking]
        is_fixed[blocking] = 1.0
        free_counts[sides[blocking]] -= 1
    return delta


@compiled
def _factorise_cholesky(block: np.ndarray, free: np.ndarray, factor: np.ndarray) -> bool:
    """Write the Cholesky factor of the damped kernel of `free`; return False if indefinite."""
    for a in range(len(free)):
        source, row = block[free[a]], factor[a]
        for b in range(a):
            row[b] = source[free[b]]
        _solve_lower_triangular(factor, row[:a])
        pivot = source[free[a]] * (1 + _DAMPING) - _compute_dot(row, row, a)
        if not pivot > 0:
            return False
        row[a] = np.sqrt(pivot)
    return True


@compiled
def _solve_lower_triangular(factor: np.ndarray, values: np.ndarray) -> None:
    """Solve ``factor @ x = values`` in place, by forward substitution."""
    for a in range(len(values)):
        total = 0.0
        for b in range(a):
            total += factor[a, b] * values[b]
        values[a] = (values[a] - total) * (1 / factor[a, a])


@compiled
def _remove_projection(values: np.ndarray, direction: np.ndarray) -> None:
    size = len(values)
    coefficient = _compute_dot(values, direction, size) / _compute_dot(direction, direction, size)
    for a in range(size):
        values[a] -= coefficient * direction[a]


@compiled
def _compute_dot(left: np.ndarray, right: np.ndarray, size: int) -> float:
    total = 0.0
    for a in range(size):
        total += left[a] * right[a]
    return total

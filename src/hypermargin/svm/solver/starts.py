"""Feasible starting points for problems whose Σβ is not 0."""

import numpy as np

from hypermargin.core.compilation.jit import compiled


@compiled
def fill_bounds(bounds: np.ndarray, indptr: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Fill each segment of `bounds` in order, until it sums to its item of `totals`."""
    values = np.zeros(len(bounds))
    for segment in range(len(totals)):
        remainder = totals[segment]
        for i in range(indptr[segment], indptr[segment + 1]):
            values[i] = min(bounds[i], remainder)
            remainder -= values[i]
    return values


def fill_in_order(bounds: np.ndarray, order: np.ndarray, total: float) -> np.ndarray:
    """Return values within `bounds` that sum to `total`, filled in `order`."""
    values = np.empty(len(bounds))
    values[order] = fill_bounds(bounds[order], np.array([0, len(order)]), np.array([total]))
    return values

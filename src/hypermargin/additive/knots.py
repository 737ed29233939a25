"""Knot placement and basis functions for numeric variables."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

HIGH_FREQUENCY_START = 3  # earlier basis functions are the two trends and the first cosine
_DISTINCT_RANK_WEIGHT = 0.5  # of the rank among distinct values, versus the rank among rows
_LINEAR_WEIGHT = 0.3  # of the value, versus its rank, in the coordinate of the cosines
_TAIL_QUANTILE = 0.01  # the linear trend is clipped here, for robustness to outliers
_TAIL_VALUES, _MIN_TAIL_OFFSET = 150, 5e-4
_FULL_TAIL_LENGTH = 0.25  # of the range between the tail quantiles
_BINARY_SCALE = 1.2  # a trend over the whole range has scale 2
_MIN_SPLINE_POINTS = 5  # required by make_smoothing_spline
_PADDING_WEIGHT = 1e-16


class EmpiricalDistribution(NamedTuple):
    """A variable's sorted distinct training values, and the total row weight at each."""

    values: np.ndarray
    masses: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray, weights: np.ndarray | None) -> EmpiricalDistribution:
        """Count `values`, ignoring NaN. `weights=None` means all 1, and avoids an argsort."""
        if weights is None:
            sorted_values = np.sort(values)
        else:
            order = np.argsort(values)
            sorted_values, weights = values[order], weights[order]
        n_valid = int(sorted_values.searchsorted(np.inf))  # NaN sorts last
        if not n_valid:
            return cls(np.zeros(1), np.zeros(1))
        last_indices = np.append(
            np.flatnonzero(sorted_values[1:n_valid] != sorted_values[: n_valid - 1]), n_valid - 1
        )
        masses = last_indices + 1.0 if weights is None else weights.cumsum()[last_indices]
        masses[1:] = masses[1:] - masses[:-1]
        return cls(sorted_values[last_indices], masses)

    def compute_quantiles(self, q: np.ndarray) -> np.ndarray:
        """Return the `q` quantiles of the distinct values, ignoring their masses."""
        return np.interp(q * (len(self.values) - 1), np.arange(len(self.values)), self.values)


def make_smooth_basis(
    distribution: EmpiricalDistribution, n_knots: int, basis_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return knots at training values, and a basis on which a ridge penalty is smoothing.

    The basis functions are a trend in rank, a linear trend in the variable's units, and cosines
    divided by their frequency: in the limit, a penalty on the squared slope.
    """
    values, masses = distribution
    if len(values) == 1:
        return values, np.zeros((1, 0))
    if len(values) == 2:
        return values, make_binary_basis(masses)
    # Ranks among rows underweight the tails; ranks among distinct values underweight point masses.
    ranks = (1 - _DISTINCT_RANK_WEIGHT) * (masses.cumsum() - masses / 2) / masses.sum()
    ranks += _DISTINCT_RANK_WEIGHT / len(values) * (np.arange(len(values)) + 0.5)
    # The cosines run over the logit of the rank, which stretches the tails: the more so the more
    # values there are to resolve them, and not at all where the values end without a tail.
    offset = max((_TAIL_VALUES / len(values)) ** 1.5, _MIN_TAIL_OFFSET)
    logits = np.log((ranks + offset) / (1 + offset - ranks))
    ranks, logits = ((x - x[0]) / (x[-1] - x[0]) for x in (ranks, logits))
    low, high = np.interp([_TAIL_QUANTILE, 1 - _TAIL_QUANTILE], ranks, values)
    linear = np.minimum(np.maximum((values - low) / (high - low), 0), 1)
    stretch = min(((values[-1] - values[0]) / (high - low) - 1) / _FULL_TAIL_LENGTH, 1)
    trend = (1 - _LINEAR_WEIGHT) * ranks + _LINEAR_WEIGHT * linear
    coordinate = trend + (1 - _LINEAR_WEIGHT) * stretch * (logits - ranks)
    if len(values) > n_knots:
        grid = np.interp(np.arange(n_knots) / (n_knots - 1), coordinate, np.arange(len(values)))
        indices = np.unique(grid.round().astype(np.intp))
        values, trend, coordinate, linear = (
            x[indices] for x in (values, trend, coordinate, linear)
        )
    frequencies = np.arange(2, min(basis_size, len(values)))
    basis = np.empty((len(values), len(frequencies) + 2))
    basis[:, 0], basis[:, 1] = 2 * trend, 2 * linear
    basis[:, 2:] = np.cos(np.pi * coordinate[:, None] * frequencies) / frequencies
    return values, basis[:, :basis_size]


def make_binary_basis(masses: np.ndarray) -> np.ndarray:
    """Return the (2, 1) basis of a variable whose two values have the given `masses`."""
    return np.array([[0], [_BINARY_SCALE * compute_indicator_scale(masses[0] / masses.sum())]])


def compute_indicator_scale(fraction: float) -> float:
    """Return the basis scale of an indicator that is 1 in `fraction` of the rows.

    A rare indicator is weakly determined, so it gets a larger scale, which is a weaker penalty.
    """
    return max(4 * fraction * (1 - fraction), 0.04) ** -0.375


def make_shifted_quantiles(n_knots: int, n_rounds: int) -> np.ndarray:
    """Return Golfinopoulou's (n_rounds, n_knots) quantile levels; inner ones shift each round."""
    shifts = np.arange(1, n_rounds + 1)[:, None] / (n_rounds + 1)
    return _add_endpoints((np.arange(n_knots - 2) + shifts) / max(n_knots - 2, 1))


def draw_random_quantiles(n_knots: int, n_rounds: int, rng: np.random.Generator) -> np.ndarray:
    """Return sorted (n_rounds, n_knots) quantile levels; interior ones are drawn uniformly."""
    return _add_endpoints(np.sort(rng.random((n_rounds, n_knots - 2))))


def _add_endpoints(interior: np.ndarray) -> np.ndarray:
    return np.column_stack([np.zeros(len(interior)), interior, np.ones(len(interior))])


def make_hat_bases(
    distribution: EmpiricalDistribution, quantiles: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the union of all rounds' knots, and each round's hat functions evaluated there."""
    if len(distribution.values) <= 2:
        return distribution.values, [np.eye(len(distribution.values))] * len(quantiles)
    round_knots = [np.unique(distribution.compute_quantiles(q)) for q in quantiles]
    all_knots = np.unique(np.concatenate(round_knots))
    return all_knots, [
        np.column_stack([np.interp(all_knots, knots, one_hot) for one_hot in np.eye(len(knots))])
        for knots in round_knots
    ]


def make_spline_smoother(x: np.ndarray, penalty: float) -> np.ndarray:
    """Return the matrix that maps values at `x` to their cubic smoothing spline's (Reinsch)."""
    # Most variables have their knots at the same quantiles, apart from rounding errors.
    return _solve_spline_smoother(tuple(x.round(12)), penalty).copy()


@lru_cache(maxsize=8)
def _solve_spline_smoother(x: tuple[float, ...], penalty: float) -> np.ndarray:
    from scipy.interpolate import make_smoothing_spline

    point_count = len(x)
    if point_count < 3:
        return np.eye(point_count)
    # Points of negligible weight beyond the last one leave a natural spline unchanged.
    padding_count = max(0, _MIN_SPLINE_POINTS - point_count)
    padded_x = np.r_[x, x[-1] + 1 + np.arange(padding_count)]
    weights = np.r_[np.ones(point_count), np.full(padding_count, _PADDING_WEIGHT)]
    return make_smoothing_spline(padded_x, np.eye(len(padded_x), point_count), weights, penalty)(x)

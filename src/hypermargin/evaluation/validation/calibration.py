"""Calibration of risks at the levels of Van Calster and others (2016): mean, slope and curve."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from hypermargin.evaluation.metrics import NORMAL_QUANTILE, compute_accuracy_interval
from hypermargin.evaluation.risk import Estimate
from hypermargin.evaluation.validation.logistic import LogisticFit, fit_logistic

# Harrell's quantiles of a restricted cubic spline's knots, by the minimum number of events.
_KNOT_QUANTILES = {
    200: [0.05, 0.275, 0.5, 0.725, 0.95],
    50: [0.05, 0.35, 0.65, 0.95],
    0: [0.1, 0.5, 0.9],
}


class CalibrationCurve(NamedTuple):
    """The `observed` proportion and its 95% band at each `predicted` risk, in ascending order."""

    predicted: np.ndarray
    observed: np.ndarray
    low: np.ndarray
    high: np.ndarray


def compute_log_odds(risks: np.ndarray) -> np.ndarray:
    return logit(risks.clip(1e-12, 1 - 1e-12))


def fit_calibration_line(
    risks: np.ndarray, is_event: np.ndarray, groups: np.ndarray | None = None
) -> LogisticFit:
    """Fit Cox's (1958) intercept and slope of the outcome on the log-odds of `risks`."""
    return fit_logistic(np.c_[np.ones(len(risks)), compute_log_odds(risks)], is_event, 0.0, groups)


def estimate_calibration(
    risks: np.ndarray, is_event: np.ndarray, groups: np.ndarray | None = None
) -> dict[str, Estimate]:
    """Estimate the intercept at a slope of 1, the slope, and the observed/expected ratio."""
    intercept = fit_logistic(np.ones((len(risks), 1)), is_event, compute_log_odds(risks), groups)
    rates = [is_event.mean(), *compute_accuracy_interval(is_event, groups)]
    estimates = {"calibration_intercept": _estimate_last_coefficient(intercept)}
    # The slope is infinite if the risks separate the outcomes, and undefined if they are constant.
    events, others = risks[is_event], risks[~is_event]
    if events.min() < others.max() and others.min() < events.max():
        line = fit_calibration_line(risks, is_event, groups)
        estimates["calibration_slope"] = _estimate_last_coefficient(line)
    ratios = (float(rate / max(risks.mean(), 1e-12)) for rate in rates)
    return estimates | {"observed_to_expected": Estimate(*ratios)}


def fit_calibration_curve(
    risks: np.ndarray, is_event: np.ndarray, groups: np.ndarray | None = None
) -> CalibrationCurve:
    """Fit the outcome to a restricted cubic spline of the log-odds of `risks`."""
    log_odds, n_events = compute_log_odds(risks), min(is_event.sum(), (~is_event).sum())
    quantiles = next(levels for count, levels in _KNOT_QUANTILES.items() if n_events >= count)
    knots = np.unique(np.quantile(log_odds, quantiles))
    fit = fit_logistic(_make_spline_basis(log_odds, knots), is_event, 0.0, groups)
    predicted = np.linspace(risks.min(), risks.max(), 101)
    basis = _make_spline_basis(compute_log_odds(predicted), knots)
    variances = np.einsum("ij,jk,ik->i", basis, fit.covariance, basis)
    centre, margin = basis @ fit.coefficients, NORMAL_QUANTILE * np.sqrt(variances.clip(0))
    return CalibrationCurve(
        predicted, expit(centre), expit(centre - margin), expit(centre + margin)
    )


def _make_spline_basis(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return a basis of the cubic splines that are linear beyond the outer `knots`."""
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    quotients = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.c_[np.ones(len(x)), x, quotients[:, :-1] - quotients[:, -1:]]


def _estimate_last_coefficient(fit: LogisticFit) -> Estimate:
    value = float(fit.coefficients[-1])
    margin = float(NORMAL_QUANTILE * np.sqrt(max(fit.covariance[-1, -1], 0)))
    return Estimate(value, value - margin, value + margin)

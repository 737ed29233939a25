"""Paired comparison of a model's risks with another predictor's, and their net benefit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from hypermargin.evaluation.metrics import compute_t_quantile
from hypermargin.evaluation.risk import (
    Estimate,
    compute_auc_influence,
    compute_standard_error,
    estimate_auc,
)
from hypermargin.evaluation.validation.logistic import fit_logistic

THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class RiskComparison:
    """Another predictor beside the model, on the rows for which it has a value.

    Attributes
    ----------
    name : str
        The predictor's name.
    scores : ndarray of shape (n_samples,)
        Its values, rising with the risk; NaN where it has none.
    auc, model_auc : Estimate
        Its AUC, and the model's on the same rows.
    difference : Estimate
        The model's AUC minus the predictor's.
    p_value : float
        DeLong's two-sided test of that difference.
    net_benefit : ndarray of shape (99,)
        At thresholds from 1% to 99%, on all rows. A score that is not a probability becomes one by
        logistic regression on these rows, and rows without a value get their own event rate.
    """

    name: str
    scores: np.ndarray
    auc: Estimate
    model_auc: Estimate
    difference: Estimate
    p_value: float
    net_benefit: np.ndarray

    @property
    def row_count(self) -> int:
        """The number of rows for which the predictor has a value."""
        return int(np.isfinite(self.scores).sum())

    def summary(self) -> dict[str, Any]:
        """Return the comparison as JSON values."""
        estimates = {"auc": self.auc, "model_auc": self.model_auc, "difference": self.difference}
        return {
            "name": self.name,
            "rows": self.row_count,
            **summarize_estimates(estimates),
            "p_value": self.p_value,
        }


def summarize_estimates(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Return each estimate's value by its name, and all their intervals under ``intervals``."""
    values = {name: estimate.value for name, estimate in estimates.items()}
    return values | {"intervals": {name: list(e[1:]) for name, e in estimates.items()}}


def compare_predictors(
    name: str,
    scores: np.ndarray,
    risks: np.ndarray,
    is_event: np.ndarray,
    groups: np.ndarray | None,
) -> RiskComparison:
    """Compare `risks` with `scores`, whose finite values must include both outcomes."""
    net_benefit = compute_net_benefit(_convert_to_risks(scores, is_event), is_event)
    rows = np.isfinite(scores)
    groups = None if groups is None else groups[rows]
    other, model = (compute_auc_influence(x[rows], is_event[rows]) for x in (scores, risks))
    difference = model[0] - other[0]
    error, n_groups = compute_standard_error(model[1] - other[1], groups)
    margin = error * compute_t_quantile(n_groups)
    t = abs(difference) / max(error, 1e-300)
    n_rarer = int(np.bincount(is_event[rows]).min())
    return RiskComparison(
        name,
        scores,
        estimate_auc(*other, groups, n_rarer),
        estimate_auc(*model, groups, n_rarer),
        Estimate(difference, difference - margin, difference + margin),
        float(2 * special.stdtr(max(n_groups - 1, 1), -t)),
        net_benefit,
    )


def compute_net_benefit(risks: np.ndarray, is_event: np.ndarray) -> np.ndarray:
    """Compute Vickers and Elkin's net benefit of treating from each of `THRESHOLDS` upwards."""
    true_positives, false_positives = (
        mask.sum() - np.sort(risks[mask]).searchsorted(THRESHOLDS) for mask in (is_event, ~is_event)
    )
    return (true_positives - false_positives * THRESHOLDS / (1 - THRESHOLDS)) / len(risks)


def _convert_to_risks(scores: np.ndarray, is_event: np.ndarray) -> np.ndarray:
    rows, risks = np.isfinite(scores), scores.copy()
    values = scores[rows]
    if values.min() < 0 or values.max() > 1 or not (values % 1).any():
        X = np.c_[np.ones(len(values)), (values - values.mean()) / (values.std() or 1)]
        risks[rows] = special.expit(X @ fit_logistic(X, is_event[rows]).coefficients)
    if not rows.all():
        risks[~rows] = is_event[~rows].mean()
    return risks

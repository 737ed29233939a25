"""The validation of held-out risks: calibration, net benefit, comparisons and subgroups."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hypermargin.evaluation.risk import (
    Estimate,
    HeldOutPredictions,
    compute_auc_influence,
    estimate_auc,
)
from hypermargin.evaluation.validation.calibration import (
    CalibrationCurve,
    estimate_calibration,
    fit_calibration_curve,
)
from hypermargin.evaluation.validation.comparison import (
    THRESHOLDS,
    RiskComparison,
    compare_predictors,
    compute_net_benefit,
    summarize_estimates,
)

MIN_EVENTS = 100  # Vergouwe and others (2005); Collins, Ogundimu and Altman (2016)
MIN_SUBGROUP_EVENTS = 5


class Subgroup(NamedTuple):
    """The rows with one `level` of a `column`; `estimates` is empty if they have few events."""

    column: str
    level: str
    row_count: int
    event_count: int
    estimates: dict[str, Estimate]


@dataclass(frozen=True)
class RiskValidation:
    """How well risks of one event hold on rows that the model was not fitted on.

    Attributes
    ----------
    risks, is_event : ndarray of shape (n_samples,)
        The predicted risk, and whether the event occurred.
    calibration : dict of str to Estimate
        ``calibration_intercept``, ``calibration_slope`` and ``observed_to_expected``.
    curve : CalibrationCurve
        The smooth calibration curve.
    comparisons : list of RiskComparison
        The other predictors.
    subgroups : list of Subgroup
        The AUC and the calibration within each subgroup.
    """

    risks: np.ndarray
    is_event: np.ndarray
    calibration: dict[str, Estimate]
    curve: CalibrationCurve
    comparisons: list[RiskComparison]
    subgroups: list[Subgroup]

    @property
    def decision_curve(self) -> dict[str, np.ndarray]:
        """Each ``threshold``, and the net benefit of the ``model`` and of ``treat_all``."""
        return {
            "threshold": THRESHOLDS,
            "model": compute_net_benefit(self.risks, self.is_event),
            "treat_all": compute_net_benefit(np.ones(len(self.risks)), self.is_event),
        }

    @property
    def warnings(self) -> list[str]:
        """A message if there are too few events, or too few other rows."""
        n_others, n_events = np.bincount(self.is_event)
        if min(n_events, n_others) >= MIN_EVENTS:
            return []
        return [
            f"Too few events: {n_events:,} tested rows have the event and {n_others:,} do not, "
            f"where {MIN_EVENTS} of each are advised. The AUC and the calibration are imprecise, "
            "so quote their intervals."
        ]

    def summary(self) -> dict[str, Any]:
        """Return the curves, the comparisons and the subgroups as JSON values."""
        curve = {name: values.tolist() for name, values in self.decision_curve.items()}
        return {
            "events": int(self.is_event.sum()),
            "mean_risk": float(self.risks.mean()),
            "calibration_curve": {name: x.tolist() for name, x in self.curve._asdict().items()},
            "decision_curve": curve
            | {"others": {other.name: other.net_benefit.tolist() for other in self.comparisons}},
            "comparisons": [comparison.summary() for comparison in self.comparisons],
            "subgroups": [
                {"column": column, "level": level, "rows": n_rows, "events": n_events}
                | summarize_estimates(estimates)
                for column, level, n_rows, n_events, estimates in self.subgroups
            ],
        }


def validate_risks(
    held_out: HeldOutPredictions,
    predictors: Mapping[str, np.ndarray],
    subgroup_masks: Mapping[tuple[str, str], np.ndarray],
) -> RiskValidation:
    """Validate the risks of `held_out.event`, which must have rows with and without it.

    `predictors` holds other predictors' scores, and `subgroup_masks` is keyed by (column, level).
    """
    risks, is_event = held_out.probabilities[:, held_out.event], held_out.truth == held_out.event
    groups, subgroups = held_out.groups, []
    for (column, level), mask in subgroup_masks.items():
        n_others, n_events = np.bincount(is_event[mask], minlength=2).tolist()
        estimates, n_rarer = {}, min(n_events, n_others)
        if n_rarer >= MIN_SUBGROUP_EVENTS:
            rows, group_ids = (
                (risks[mask], is_event[mask]),
                None if groups is None else groups[mask],
            )
            estimates = {"auc": estimate_auc(*compute_auc_influence(*rows), group_ids, n_rarer)}
            estimates |= estimate_calibration(*rows, group_ids)
        subgroups.append(Subgroup(column, level, n_events + n_others, n_events, estimates))
    return RiskValidation(
        risks,
        is_event,
        estimate_calibration(risks, is_event, groups),
        fit_calibration_curve(risks, is_event, groups),
        [compare_predictors(*item, risks, is_event, groups) for item in predictors.items()],
        subgroups,
    )

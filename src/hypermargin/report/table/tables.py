"""The text tables of a table model's results, for its report and for the terminal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hypermargin.evaluation.metrics import compute_confusion
from hypermargin.evaluation.risk import Estimate
from hypermargin.report.formatting import format_number, format_percent
from hypermargin.tabular.result import TableResult

type TextTable = tuple[list[str], list[list[str]]]

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_MAX_LEVELS = 6


def format_estimate(estimate: Estimate | None, spec: str) -> str:
    return "–" if estimate is None else "{0:{3}} ({1:{3}} to {2:{3}})".format(*estimate, spec)


def make_comparison_table(result: TableResult) -> TextTable:
    others = result.risk_validation.comparisons if result.risk_validation else []
    rows = [
        [
            other.name,
            f"{other.row_count:,}",
            format_estimate(other.auc, ".3f"),
            f"{other.model_auc.value:.3f}",
            format_estimate(other.difference, "+z.3f"),
            "<0.001" if other.p_value < 0.001 else f"{other.p_value:.3f}",
        ]
        for other in filter(None, [*others, result.rounding])
    ]
    return ["Compared with", "Rows", "Its AUC", "Model's AUC", "Model's lead", "p"], rows


def make_subgroup_table(result: TableResult) -> TextTable:
    subgroups = result.risk_validation.subgroups if result.risk_validation else []
    specs = {"auc": ".3f", "calibration_intercept": "z.2f", "calibration_slope": "z.2f"}
    rows = [
        [f"{column}: {level}", f"{n_rows:,}", f"{n_events:,}"]
        + [format_estimate(estimates.get(key), spec) for key, spec in specs.items()]
        for column, level, n_rows, n_events, estimates in subgroups
    ]
    return ["Subgroup", "Rows", "Events", "AUC", "Calibration intercept", "Calibration slope"], rows


def make_threshold_table(risks: np.ndarray, is_event: np.ndarray, in_use: float) -> TextTable:
    rows = []
    for threshold in sorted({*(t for t in _THRESHOLDS if abs(t - in_use) > 1e-3), in_use}):
        matrix = compute_confusion(is_event, risks > threshold, [False, True])
        rates = [*matrix.producers_accuracy[::-1], *matrix.users_accuracy[::-1]]
        name = f"{100 * threshold:.3g}%" + " (in use)" * (threshold == in_use)
        rows.append([name, *map(format_percent, [float(np.mean(risks > threshold)), *rates])])
    header = ["Risk above", "Rows flagged", "Sensitivity", "Specificity"]
    return [*header, "Positive predictive value", "Negative predictive value"], rows


def make_cohort_table(
    cohort: Sequence[dict[str, Any]], target_name: str, target: np.ndarray
) -> TextTable:
    """Format the output of `describe_by_outcome`."""
    labels, counts = np.unique(target, return_counts=True)
    header = [
        f"{target_name} = {label} (n = {n:,})" for label, n in zip(labels, counts, strict=True)
    ]
    rows = [
        row
        for item in cohort
        for row in _format_distributions(
            item["variable"], [item["all"], *item["by_outcome"].values()]
        )
    ]
    return ["Variable", f"All (n = {len(target):,})", *header], rows


def make_difference_table(differences: Sequence[dict[str, Any]]) -> TextTable:
    """Format the output of `compare_cohorts`."""
    rows = []
    for item in differences:
        first, *others = _format_distributions(
            item["variable"], [item["training"], item["reference"]]
        )
        rows += [[*first, format_number(item["standardised_difference"], "+z.2f")]]
        rows += [[*row, ""] for row in others]
    return ["Variable", "Training", "This cohort", "Standardised difference"], rows


def _format_distributions(name: str, descriptions: list[dict[str, Any]]) -> list[list[str]]:
    """Return a variable's row, and rows for its most frequent levels and its missing values."""
    indent, rows = "\N{EM SPACE}", [[name, *[""] * len(descriptions)]]
    if "levels" in descriptions[0]:
        largest = {
            k: max(d["levels"].get(k, 0) for d in descriptions) for k in descriptions[-1]["levels"]
        }
        frequent = sorted(largest, key=lambda level: -largest[level])[:_MAX_LEVELS]
        rows += [
            [indent + level, *(format_percent(d["levels"].get(level, 0)) for d in descriptions)]
            for level in sorted(frequent)
        ]
        if len(largest) > len(frequent):
            rows[0][0] += f" ({len(frequent)} of {len(largest):,} categories)"
    elif all(d["missing"] == 1 or _is_indicator(d) for d in descriptions):
        rows = [[f"{name} = 1", *(format_percent(d["mean"]) for d in descriptions)]]
    else:
        quartiles = (map(_format_value, d["quartiles"]) for d in descriptions)
        rows = [[name, *("{1} ({0} to {2})".format(*values) for values in quartiles)]]
    if any(d["missing"] for d in descriptions):
        rows.append([f"{indent}(missing)", *(format_percent(d["missing"]) for d in descriptions)])
    return rows


def _is_indicator(description: dict[str, Any]) -> bool:
    """Return whether all values are 0 or 1: only they have this variance within that range."""
    (low, high), mean = description["range"], description["mean"]
    return 0 <= low <= high <= 1 and abs(description["std"] ** 2 - mean * (1 - mean)) < 1e-9


def _format_value(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else format_number(value, ".3g")

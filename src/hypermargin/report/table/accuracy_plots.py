"""Plots of a risk model's accuracy: the ROC, calibration and decision curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import roc_curve

from hypermargin.evaluation.risk import HeldOutPredictions, compute_calibration_bins
from hypermargin.evaluation.validation.result import RiskValidation
from hypermargin.report.page import (
    ACCENT_COLOUR,
    CONTRAST_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_figure,
    truncate_text,
)
from hypermargin.report.table.figures import HISTOGRAM_COLOUR, FigureFiles

_LINE_STYLES = ["--", "-.", ":"] * 4  # distinct in print, without colour
_MAX_ROC_POINTS = 2000


def plot_roc(
    files: FigureFiles,
    held_out: HeldOutPredictions,
    validation: RiskValidation | None,
    class_names: Sequence[str],
) -> str:
    """Plot the ROC curves of the event's predictors, or one curve per class."""
    with create_figure(4.4, 4.1) as figure:
        axes = _configure_probability_axes(figure.subplots(), 1, "1 − specificity", "Sensitivity")
        if validation:
            is_event, is_flagged = validation.is_event, held_out.predicted == held_out.event
            _draw_roc(axes, is_event, validation.risks, linewidth=1.8)
            for other, style in zip(validation.comparisons, _LINE_STYLES, strict=False):
                _draw_roc(axes, is_event, other.scores, linewidth=1.2, linestyle=style)
            names = ["Model", *(other.name for other in validation.comparisons)]
            point = is_flagged[~is_event].mean(), is_flagged[is_event].mean()
            axes.scatter(*point, 22, TEXT_COLOUR, clip_on=False, zorder=3)
        else:
            axes.set_prop_cycle(color=list(TABLEAU_COLORS))
            for code in held_out.events:
                _draw_roc(
                    axes, held_out.truth == code, held_out.probabilities[:, code], linewidth=1.6
                )
            names = [class_names[code] for code in held_out.events]
        if len(names) <= 10:
            _add_legend(axes, axes.lines[1:], names, "lower right")
        return files.add_figure("roc", figure)


def plot_calibration(
    files: FigureFiles, held_out: HeldOutPredictions, validation: RiskValidation | None
) -> str:
    """Plot the event's calibration or, without a `validation`, the most probable class's."""
    if validation:
        risks, is_event = validation.risks, validation.is_event
    else:
        risks = held_out.probabilities.max(axis=1)
        is_event = held_out.truth == held_out.probabilities.argmax(axis=1)
    bins = compute_calibration_bins(risks, is_event)
    predicted = [calibration_bin.predicted for calibration_bin in bins]
    observed, low, high = np.transpose([calibration_bin.observed for calibration_bin in bins])
    axis_max = min(
        1.0, 1.1 * max(risks.max(), *high, *(validation.curve.observed if validation else []))
    )
    with create_figure(4.4, 4.1) as figure:
        axes = _configure_probability_axes(
            figure.subplots(), axis_max, "Predicted probability", "Observed proportion"
        )
        counts, edges = np.histogram(risks, 50, (0, axis_max))
        heights = 0.12 * axis_max * np.sqrt(counts / counts.max(initial=1))
        axes.stairs(heights, edges, fill=True, color=HISTOGRAM_COLOUR)
        if validation:
            x, centre, *band = validation.curve
            axes.fill_between(x, band[0], band[1], color=ACCENT_COLOUR, alpha=0.17, linewidth=0)
            axes.plot(x, centre, color=ACCENT_COLOUR, linewidth=1.8)
        axes.vlines(predicted, low, high, color=CONTRAST_COLOUR, linewidth=0.9)
        axes.plot(predicted, observed, "o", color=CONTRAST_COLOUR, markersize=3.5, clip_on=False)
        return files.add_figure("calibration", figure)


def plot_decision_curve(files: FigureFiles, validation: RiskValidation) -> str:
    curve, prevalence = validation.decision_curve, validation.is_event.mean()
    thresholds = curve["threshold"]
    with create_figure(4.4, 4.1) as figure:
        axes = figure.subplots()
        axes.plot(thresholds, curve["model"], linewidth=1.8, zorder=3)
        for other, style in zip(validation.comparisons, _LINE_STYLES, strict=False):
            axes.plot(thresholds, other.net_benefit, linewidth=1.2, linestyle=style)
        axes.plot(thresholds, curve["treat_all"], color=MUTED_COLOUR, linewidth=0.8)
        axes.axhline(0, color=TEXT_COLOUR, linewidth=0.8)
        axes.set(xlabel="Risk threshold", xlim=(0, min(1, validation.risks.max() + 0.05)))
        axes.set(ylabel="Net benefit", ylim=(-0.15 * prevalence, 1.1 * prevalence))
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.grid()
        names = [other.name for other in validation.comparisons[: len(_LINE_STYLES)]]
        _add_legend(axes, axes.lines, ["Model", *names, "Treat all", "Treat none"], "best")
        return files.add_figure("decision_curve", figure)


def _draw_roc(axes: Axes, is_event: np.ndarray, scores: np.ndarray, **style: Any) -> None:
    rows = np.isfinite(scores)
    x, y, _ = roc_curve(is_event[rows], scores[rows])
    indices = np.unique(np.linspace(0, len(x) - 1, _MAX_ROC_POINTS).round().astype(int))
    axes.plot(x[indices], y[indices], clip_on=False, **style)


def _add_legend(axes: Axes, lines: Any, names: list[str], location: Any) -> None:
    labels = [truncate_text(name, 30) for name in names]
    axes.legend(list(lines), labels[: len(lines)], loc=location, fontsize=8)


def _configure_probability_axes(axes: Axes, axis_max: float, xlabel: str, ylabel: str) -> Axes:
    axes.plot([0, axis_max], [0, axis_max], color=MUTED_COLOUR, linewidth=0.7, linestyle="--")
    axes.set(xlim=(0, axis_max), ylim=(0, axis_max), xlabel=xlabel, ylabel=ylabel, aspect="equal")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid()
    return axes

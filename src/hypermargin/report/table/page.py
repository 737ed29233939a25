"""The HTML report of a table model, from ``hypermargin fit`` or ``hypermargin assess``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from hypermargin.additive.curves import Curve
from hypermargin.core.progress import Progress
from hypermargin.evaluation.risk import HeldOutPredictions, format_metric_rows
from hypermargin.report.formatting import format_percent
from hypermargin.report.page import render_template
from hypermargin.report.table import accuracy_plots, effect_plots, nomogram, tables
from hypermargin.report.table.figures import FigureFiles
from hypermargin.tabular.cohort import compare_cohorts, describe_by_outcome
from hypermargin.tabular.methods import METHODS
from hypermargin.tabular.result import CohortAssessment, TableFit, TableResult

_MAX_PLOTTED_CLASSES, _MAX_CURVES, _MAX_TOTALS = 6, 60, 56


def render_report(
    result: TableFit | CohortAssessment, formats: Sequence[str], command: str, progress: Progress
) -> tuple[str, dict[str, bytes]]:
    """Return the page of `result`, and its figures in `formats` by file name."""
    model, files = result.model, FigureFiles(formats)
    subject = model.target if model.positive is None else f"{model.target} = {model.positive}"
    context: dict[str, Any]
    if isinstance(result, TableFit):
        inputs, target, source = result.data.inputs, result.data.target, result.data.table.source
        template, title = "table_fit.html", f"A model of {subject}"
        context = {
            "excluded_columns": result.data.excluded_columns,
            "effect_sections": [],
            "paper": None,
        }
        if model.method == "additive":
            context |= _build_effect_sections(result, files, progress)
    else:
        inputs, target, source = result.inputs, result.target, result.source
        template, title = "table_assessment.html", f"Validation of a model of {subject}"
        context = {
            "differences": tables.make_difference_table(compare_cohorts(model.variables, inputs)),
            "recalibrated": result.recalibrated,
        }
    page = render_template(
        template,
        title=title,
        subtitle=f"{METHODS[model.method]} on {len(target):,} rows and {inputs.shape[1]:,} "
        f"variables of {Path(source).name}",
        model=model,
        class_names=[str(label) for label in model.classes_],
        n_rows=len(target),
        n_events=int(np.sum(target == model.positive)),
        validation=result.validation,
        accuracy=result.held_out and _build_accuracy_section(result, result.held_out, files),
        cohort=tables.make_cohort_table(describe_by_outcome(inputs, target), model.target, target),
        warnings=result.warnings,
        notes=result.notes,
        command=command,
        **context,
    )
    return page, files.contents


def _build_accuracy_section(
    result: TableResult, held_out: HeldOutPredictions, files: FigureFiles
) -> dict[str, Any]:
    validation, matrix, threshold = (
        result.risk_validation,
        held_out.confusion,
        result.model.threshold,
    )
    names = [str(label) for label in result.model.classes_]
    priors = matrix.support / matrix.support.sum()
    variances = priors * (1 - priors)
    classes = zip(
        names, matrix.support, matrix.producers_accuracy, matrix.users_accuracy, strict=True
    )
    return {
        "metrics": dict(zip(result.estimates, format_metric_rows(result.estimates), strict=True)),
        "event": validation,
        "is_grouped": held_out.groups is not None,
        "roc": accuracy_plots.plot_roc(files, held_out, validation, names),
        "calibration": accuracy_plots.plot_calibration(files, held_out, validation),
        "decision_curve": validation and accuracy_plots.plot_decision_curve(files, validation),
        "baseline_brier": float(variances[held_out.event] if validation else variances.sum()),
        "thresholds": validation
        and threshold
        and tables.make_threshold_table(validation.risks, validation.is_event, threshold),
        "comparisons": tables.make_comparison_table(result),
        "subgroups": tables.make_subgroup_table(result),
        "confusion": matrix.counts.tolist(),
        "classes": [(name, f"{n:,}", *map(format_percent, rates)) for name, n, *rates in classes],
    }


def _build_effect_sections(fit: TableFit, files: FigureFiles, progress: Progress) -> dict[str, Any]:
    data, estimator, sections = fit.data, fit.model.estimator, []
    frequent_classes = pd.Series(data.target).value_counts().index[:_MAX_PLOTTED_CLASSES]
    events = sorted(frequent_classes.tolist()) if data.positive is None else [data.positive]
    max_curves = _MAX_CURVES if len(events) == 1 else 6
    for number, event in enumerate(events, 1):
        curves = estimator.curves(
            data.inputs, data.target, groups=data.groups, event=event, progress=progress
        )
        progress("Drawing", number - 1, len(events))
        ranked = sorted(curves, key=lambda curve: -curve.importance)[:max_curves]
        importances, suffix = (
            estimator.importances(event=event),
            f"_class{number}" * (len(events) > 1),
        )
        sections.append(
            {
                "event": str(event),
                "n_terms": len(importances),
                "importances": list(importances[:max_curves].items()),
                "curves": effect_plots.plot_curves(files, f"curves{suffix}", ranked),
                "pairs": effect_plots.plot_pairs(
                    files, f"pairs{suffix}", estimator.pairs(event=event)
                ),
            }
        )
    return {"effect_sections": sections, "paper": _build_paper_section(fit, curves, files)}


def _build_paper_section(
    fit: TableFit, curves: list[Curve], files: FigureFiles
) -> dict[str, Any] | None:
    """Return the nomogram, if the model can be drawn as one, and the rounded score."""
    model, data = fit.model, fit.data
    if not (score := fit.rounded_score):
        return None
    risk_label, image = f"Risk of {model.target} = {model.positive}", None
    if len(curves) <= nomogram.MAX_NOMOGRAM_VARIABLES and not model.estimator.pair_terms_:
        intercept = model.estimator.intercept_[0] * (1 if model.event else -1)
        image = nomogram.plot_nomogram(files, curves, model.variables, intercept, risk_label)
    intercept, slope = score.fit_log_odds(data.inputs, data.target == model.positive)
    low, high = score.compute_total_range()
    totals = range(low, high + 1, (high - low) // _MAX_TOTALS + 1)
    risks = {total: float(expit(intercept + slope * total)) for total in totals}
    has_missing = {curve.name for curve in curves if curve.missing_share}
    return {
        "nomogram": image,
        "max_variables": nomogram.MAX_NOMOGRAM_VARIABLES,
        "score": nomogram.plot_score_card(files, score, has_missing, risks, risk_label),
        "line": (intercept, slope),
        "omitted_count": score.omitted_count,
        "rounding": fit.rounding,
        "cost": fit.rounding and tables.format_estimate(fit.rounding.difference, "z.3f"),
    }

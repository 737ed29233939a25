"""Terminal output of a table model's accuracy, for ``fit`` and ``assess``."""

import textwrap
from typing import TYPE_CHECKING, Any

from hypermargin.cli import console

if TYPE_CHECKING:
    from hypermargin.tabular.result import CohortAssessment, TableFit


def print_table_fit(result: TableFit, as_json: bool) -> None:
    console.print_notes(result.notes)
    if as_json:
        output_types = ("model", "points", "report", "predictions", "figures")
        console.print_json(result.summary() | dict.fromkeys(output_types) | result.outputs)
    else:
        model = result.model
        print(f"{model.method} model of {model.target}, from {len(result.data.target):,} rows")
        _print_event(result, result.data.target)
        description = model.describe()
        for title, key in (("Columns used", "columns"), ("Pairs", "pairs")):
            if names := description[key]:
                line = f"{title} ({len(names)}): {', '.join(names)}"
                print(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))
        print("Use --drop to exclude any column that is known only after the outcome.\n")
        _print_accuracy(result)
        console.print_outputs(result.outputs)
    console.print_warnings(result.warnings)


def print_cohort_assessment(result: CohortAssessment, as_json: bool) -> None:
    console.print_notes(result.notes)
    if as_json:
        console.print_json(result.summary())
    else:
        model = result.model
        print(
            f"{model.method} model of {model.target}, "
            f"on {len(result.target):,} rows of {result.source}"
        )
        _print_event(result, result.target)
        print()
        _print_accuracy(result)
        if result.recalibrated and (line := result.recalibrated.recalibration):
            print(f"Recalibrated log-odds: {line[0]:.3f} + {line[1]:.3f} × the fitted log-odds.")
        console.print_outputs(result.outputs)
    console.print_warnings(result.warnings)


def _print_event(result: TableFit | CohortAssessment, target: Any) -> None:
    if len((model := result.model).classes_) > 2:
        counts = (f"{label} ({(target == label).sum():,})" for label in model.classes_)
        console.print_text(f"Classes: {', '.join(counts)}")
    if model.positive is not None:
        is_event = target == model.positive
        count = f"{is_event.sum():,} rows ({is_event.mean():.1%})"
        print(f"Event: {model.target} = {model.positive}, {count}")


def _print_accuracy(result: TableFit | CohortAssessment) -> None:
    from hypermargin.evaluation.risk import format_metric_rows
    from hypermargin.report.table.tables import make_comparison_table, make_subgroup_table

    if not result.estimates:
        return
    header = [result.validation, "value", "95% interval"]
    console.print_table(header, format_metric_rows(result.estimates))
    if (threshold := result.model.threshold) is not None:
        print(f"The event is predicted above a risk of {threshold:.1%}; fit --costs changes that.")
    print()
    for header, rows in (make_comparison_table(result), make_subgroup_table(result)):
        if rows:
            console.print_table(header, rows)
            print()

"""``hypermargin fit``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hypermargin.cli import console, options
from hypermargin.cli.options import make_option
from hypermargin.cli.table_summary import print_table_fit

Table = Annotated[
    str, typer.Argument(metavar="TABLE", help="A CSV, Excel, Parquet, SPSS, Stata or SAS file.")
]
Target = Annotated[str, make_option("--target", "COLUMN", "The column that holds the class.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")
]
Method = Annotated[
    str, make_option("--method", "NAME", "additive, svm, linear, proximal, reduced or adaboost.")
]
Costs = Annotated[
    list[str] | None,
    make_option(
        "--costs",
        "[CLASS=]COST",
        'What a missed event, or a missed row of a class, costs in other errors; or "balanced".',
    ),
]
Increasing = Annotated[
    list[str] | None,
    make_option("--increasing", "NAMES", "The risk may only rise with these columns."),
]
Decreasing = Annotated[
    list[str] | None,
    make_option("--decreasing", "NAMES", "The risk may only fall with these columns."),
]
Folds = Annotated[int, make_option("--folds", "N", "Folds of the cross-validation.")]
Interactions = Annotated[
    bool,
    typer.Option("--interactions", help="Add the pairs of columns that help on held-out rows."),
]


def run_command(
    *,
    table: Table,
    target: Target,
    output: Output = None,
    method: Method = "additive",
    table_flags: options.TableFlags,
    encoding: options.Encoding = None,
    dialect_flags: options.DialectFlags,
    costs: Costs = None,
    increasing: Increasing = None,
    decreasing: Decreasing = None,
    interactions: Interactions = False,
    folds: Folds = 5,
    validation_flags: options.ValidationFlags,
    points: options.Points = None,
    report: options.Report = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a risk model to a table, and cross-validate it.

    Numbers, categories and empty cells need no preprocessing.
    """
    from hypermargin.workflows.table.fit import fit_table

    with console.show_progress() as progress:
        result = fit_table(
            table,
            target,
            output,
            method=method,
            costs=costs,
            increasing=increasing,
            decreasing=decreasing,
            interactions=interactions,
            encoding=encoding,
            folds=folds,
            points=points,
            report=report,
            seed=seed,
            overwrite=overwrite,
            command=console.get_command_line(),
            progress=progress,
            **asdict(table_flags),
            **asdict(dialect_flags),
            **asdict(validation_flags),
        )
    print_table_fit(result, as_json)

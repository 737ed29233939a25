"""``hypermargin score``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hypermargin.cli import console, options
from hypermargin.core.errors import InputError

Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="CSV, Excel or Parquet.")
]
Use = Annotated[
    list[str] | None,
    options.make_option("--use", "ITEM=COLUMN", "Read an item from another column."),
]


def run_command(
    *,
    name: Annotated[str, typer.Argument(metavar="SCORE", help="apache2, apache3, saps2 or mpm2.")],
    table: Annotated[
        str | None, typer.Argument(metavar="TABLE", help="One row per patient.")
    ] = None,
    output: Output = None,
    use: Use = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    dialect_flags: options.DialectFlags,
    items: Annotated[bool, typer.Option("--items", help="Write each item's points too.")] = False,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Add an ICU severity score to each row of a table.

    Without a table, list the columns that the score needs, with their units.
    For research, not for decisions about a patient.
    """
    from hypermargin.workflows.table.score import get_score_items, score_table

    if table is None:
        columns = {column: str(item) for column, item in get_score_items(name).items()}
        if as_json:
            return console.print_json(columns)
        return print("\n".join(f"{column:<28}{values}" for column, values in columns.items()))
    if output is None:
        raise InputError(f"Give an output file for the scores of {table}, as in -o scored.csv.")
    result = score_table(
        name,
        table,
        output,
        use=use,
        missing=missing,
        items=items,
        overwrite=overwrite,
        encoding=encoding,
        **asdict(dialect_flags),
    )
    console.print_notes(result.notes)
    if as_json:
        return console.print_json({**result.summary(), "output": output})
    statistics = result.totals.agg(["mean", "min", "max"]).T
    console.print_table(
        [f"{name} of {len(result.totals):,} rows", "mean", "min", "max"],
        [[row[0], *(f"{value:.3g}" for value in row[1:])] for row in statistics.itertuples()],
    )
    if result.unmeasured:
        print()
        console.print_table(["not measured, so scored 0", "rows"], result.unmeasured.items())
    return console.print_outputs({"scores": output})

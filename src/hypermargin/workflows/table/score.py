"""The workflow of ``hypermargin score``: append a severity score to each row of a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hypermargin import clinical
from hypermargin.clinical.items import Item, Measurement
from hypermargin.clinical.scoring import format_missing_columns
from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option, pluralize
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.table.cells import make_column_key
from hypermargin.io.table.reader import (
    ColumnNames,
    MissingValues,
    Table,
    TableSource,
    as_categorical,
)
from hypermargin.io.table.writer import write_rows


@dataclass(frozen=True)
class ScoreResult:
    """`totals` and `items` have a row for each patient; `items` is NaN where unmeasured."""

    name: str
    totals: pd.DataFrame
    items: pd.DataFrame
    notes: list[str]

    @property
    def unmeasured(self) -> dict[str, int]:
        """The number of rows in which each item is missing."""
        return {str(item): int(count) for item, count in self.items.isna().sum().items() if count}

    def summary(self) -> dict[str, Any]:
        means = {f"mean_{name}": column.mean() for name, column in self.totals.items()}
        return {
            "score": self.name,
            "rows": len(self.totals),
            **means,
            "unmeasured": self.unmeasured,
        }


def get_score_items(name: str) -> dict[str, Item]:
    if name not in clinical.COLUMNS:
        raise InputError(
            f"There is no score {name!r}. Name one of {format_list(clinical.COLUMNS)}."
        )
    return clinical.COLUMNS[name]


def score_table(
    name: str,
    source: TableSource,
    output: str | Path | None = None,
    *,
    use: ColumnNames = None,
    missing: MissingValues = None,
    items: bool = False,
    overwrite: bool = False,
    **dialect: Any,
) -> ScoreResult:
    """Compute the score `name` for each row, and write the rows with the results appended.

    `use` holds ``ITEM=COLUMN`` pairs for columns whose names differ from the score's items.
    If `items` is true, the output includes each item's points.
    """
    score_items = get_score_items(name)
    plan = plan_outputs({"scores": output}, [source], overwrite=overwrite)
    table = Table(source, **dialect)
    patients = _read_patients(
        table, score_items, _match_item_columns(table, score_items, use), missing
    )
    try:
        results = clinical.SCORES[name](patients)
    except InputError as error:
        raise InputError(f"{table.source}: {error}") from error
    totals = results.loc[:, :"unmeasured"]
    is_child = patients["age"] < clinical.MIN_AGES[name]
    is_empty = patients.isna().all(axis=1)
    reasons = {
        f"No score for {{}}: it is undefined below age {clinical.MIN_AGES[name]}.": is_child,
        "No score for {} without any value.": is_empty,
    }
    if "probability" in totals:
        requirement = "an age" if name == "mpm2" else "an admission and a diagnosis"
        is_undefined = totals["probability"].isna() & ~is_child & ~is_empty
        reasons[f"No probability for {{}}: it needs {requirement}."] = is_undefined
    for message, mask in reasons.items():
        if mask.any():
            table.notes.append(message.format(pluralize(mask.sum(), "row")))
    if output is not None:
        added_columns = (results if items else totals).add_prefix(f"{name}_")
        with stage_outputs(plan) as files:
            write_rows(table, added_columns, files["scores"])
    return ScoreResult(name, totals, results.drop(columns=totals.columns), table.notes)


def _match_item_columns(
    table: Table, score_items: dict[str, Item], use: ColumnNames
) -> dict[str, str]:
    items_by_key, columns = {make_column_key(item): item for item in score_items}, {}
    for pair in (pair for argument in as_list(use) for pair in argument.split(",")):
        item, _, column = pair.partition("=")
        if make_column_key(item) not in items_by_key or not column:
            raise InputError(
                f"{format_option('use', pair)} must be ITEM=COLUMN, "
                f"with one of {format_list(score_items, 30)}."
            )
        columns[items_by_key[make_column_key(item)]] = table.find_column(column)
    for item in score_items.keys() - columns.keys():
        if match := table.match_column(item) or table.match_column(item.replace("ae", "e")):
            columns[item] = match
    if missing_items := [item for item in score_items if item not in columns]:
        raise InputError(
            f"{table.source}: {format_missing_columns(missing_items, score_items)} "
            "Add them, empty if not measured, or map an item to its column, "
            f"as in {format_option('use', f'{missing_items[0]}=COLUMN')}."
        )
    return columns


def _read_patients(
    table: Table, score_items: dict[str, Item], columns: dict[str, str], missing: MissingValues
) -> pd.DataFrame:
    missing_by_column, values = table.parse_missing_values(missing), {}
    for item, name in columns.items():
        column = table.get_column(name, missing_by_column[name])
        if isinstance(score_items[item], Measurement):
            values[item] = column.read_numbers(require_numeric=True, unit="")
        else:
            values[item] = as_categorical(*column.read_levels())
    return pd.DataFrame(values, index=table.row_numbers)

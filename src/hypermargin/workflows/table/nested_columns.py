"""Cross-validation folds that repeat a column selection without the rows that they hold out."""

from functools import partial
from typing import Any, NamedTuple

from hypermargin.core.progress import Progress
from hypermargin.evaluation.folds import Folds, make_group_folds
from hypermargin.io.table.reader import TableSource
from hypermargin.tabular.inputs import TableInputs, prepare_table
from hypermargin.workflows.select.provenance import SelectionRecord
from hypermargin.workflows.table.options import TableOptions


class FoldPlan(NamedTuple):
    """The `folds` of `data`, and the names of the columns that each fold's model uses."""

    data: TableInputs
    folds: Folds
    columns: list[list[str]]
    is_nested: bool = False


def plan_nested_folds(
    record: SelectionRecord,
    source: TableSource,
    data: TableInputs,
    job_options: TableOptions,
    progress: Progress,
) -> FoldPlan | None:
    """Return the folds of `record`'s selection, or None if it was made on other rows than `data`.

    Columns that the user added to the subset, or dropped from it, are so in every fold.
    """
    dropped = set(record.selected) - set(data.inputs)
    added = [name for name in data.inputs if name not in record.selected]

    def make_options(names: list[str]) -> Any:
        """Return options that read `names`, which have passed the checks of `select`."""
        return {**job_options, "columns": names, "keep": names, "drop": None}

    def read_columns(names: list[str]) -> TableInputs:
        options = make_options(names) | {"group": data.group_name}
        return prepare_table(source, data.target_name, **options)

    def repeat_selection(**settings: Any) -> Any:
        from hypermargin.workflows.select.run import select

        options = make_options(record.candidates) | {"group": data.group_name}
        return select(source, target=data.target_name, progress=progress, **settings, **options)

    selected = read_columns(record.selected) if dropped else data
    if not record.fingerprint.shares_rows(values := selected.encode_rows(record.selected)):
        return None
    make_folds = partial(make_group_folds, data.target, data.groups)
    folds, subsets = record.find_fold_subsets(values, make_folds, repeat_selection)
    columns = [
        list(dict.fromkeys([*added, *(name for name in subset if name not in dropped)])) or subset
        for subset in subsets
    ]
    return FoldPlan(
        read_columns(list({name for names in columns for name in names})), folds, columns, True
    )

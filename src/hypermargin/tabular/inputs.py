"""Build validated inputs, target and groups from a table and the user's options."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.io.table.reader import (
    ColumnNames,
    MissingValues,
    Table,
    TableSource,
    as_categorical,
)
from hypermargin.tabular.checks import check_leaks, compute_univariate_aucs, describe_sentinels
from hypermargin.tabular.cohort import StudyColumns, read_study_columns
from hypermargin.tabular.groups import find_group_column, read_groups
from hypermargin.tabular.roles import Role, infer_role
from hypermargin.tabular.target import read_target, resolve_positive_class


@dataclass(frozen=True)
class TableInputs:
    """A table prepared for training.

    Attributes
    ----------
    inputs : DataFrame of shape (n_rows, n_features)
        float64 and categorical columns, with NaN for missing values.
    target : ndarray of shape (n_rows,)
        The class labels, as integers or strings.
    groups : ndarray of shape (n_rows,) or None
        The integer group IDs, or None if rows are independent.
    target_name : str
        The name of the target column.
    group_name : str or None
        The name of the column that defines `groups`.
    positive : int, str or None
        The positive class (the event). None for three or more classes, unless one was specified.
    is_positive_guessed : bool
        Whether `positive` is the event only because it is the rarer class.
    missing : dict of str to list of str
        The declared missing-value markers, by input column.
    units : dict of str to str
        The unit in the cells of each numeric column, or "".
    excluded_columns : dict of str to str
        The reason for each column's exclusion from `inputs`.
    notes : list of str
        Messages for the user.
    study_columns : StudyColumns
        The subgroups and the existing scores of the validation.
    row_numbers : ndarray of shape (n_rows,)
        Each row's number in the source.
    table : Table
        The source table without its rows, for its dialect and for column lookup.
    """

    inputs: pd.DataFrame
    target: np.ndarray
    groups: np.ndarray | None
    target_name: str
    group_name: str | None
    positive: Any
    is_positive_guessed: bool
    missing: dict[str, list[str]]
    units: dict[str, str]
    excluded_columns: dict[str, str]
    notes: list[str]
    study_columns: StudyColumns
    row_numbers: np.ndarray
    table: Table

    def encode_rows(self, names: list[str]) -> np.ndarray:
        """Return the rows as numbers, by which other jobs recognise them.

        Parameters
        ----------
        names : list of str
            The input columns, in any order. The target is added.

        Returns
        -------
        ndarray of shape (n_rows, len(names) + 1)
        """
        return encode_rows(self.inputs[names], self.target)


def encode_rows(inputs: pd.DataFrame, target: np.ndarray) -> np.ndarray:
    """Return `inputs`, in the order of their names, and `target` as one float32 matrix."""
    columns = [*(inputs[name] for name in sorted(inputs)), pd.Series(target)]
    rows = np.empty((len(target), len(columns)), np.float32)
    for index, column in enumerate(columns):
        rows[:, index] = _convert_to_numbers(column)
    return rows


def _convert_to_numbers(column: pd.Series) -> np.ndarray:
    """Return numbers as they are, even as categories, and a checksum of any other category."""
    if not pd.api.types.is_numeric_dtype(column):
        codes, levels = pd.factorize(column)
        texts = pd.Series(list(map(str, levels)), dtype=object)
        numbers = pd.to_numeric(texts, errors="coerce").astype(float)
        checksums = texts.map(lambda text: zlib.crc32(text.encode()))
        column = pd.Series(np.r_[numbers.fillna(checksums), np.nan][codes])
    return np.nan_to_num(column.to_numpy(float).clip(-1e38, 1e38), nan=-np.pi)


def prepare_table(
    source: TableSource,
    target: str,
    *,
    columns: ColumnNames = None,
    drop: ColumnNames = None,
    keep: ColumnNames = None,
    group: str | None = None,
    categorical: ColumnNames = None,
    missing: MissingValues = None,
    positive: Any = None,
    subgroup: ColumnNames = None,
    compare: ColumnNames = None,
    max_columns: float = np.inf,
    **dialect: Any,
) -> TableInputs:
    """Read a table, excluding the rows and columns that must not be used for training.

    The options are described in `TableOptions`. A column that leaks the target raises `InputError`
    unless it is listed in `drop` or `keep`, and so do more candidate inputs than `max_columns`.
    """
    table = Table(source, **dialect)
    target = table.find_column(target)
    group = table.find_column(group) if group else None
    options = _ColumnOptions(
        columns=set(table.find_columns(_expand_subset_files(columns, table.notes))),
        drop=set(table.find_columns(drop)),
        keep=set(table.find_columns(keep)),
        categorical={*table.find_columns(categorical), *table.categorical_names},
        missing=table.parse_missing_values(missing),
    )
    if (
        n_columns := len(options.columns or set(table.names) - options.drop - {target})
    ) > max_columns:
        raise InputError(
            f"{table.source} has {n_columns:,} columns to predict from, which exceeds the "
            f"method's limit of {max_columns:,}. Run hypermargin select, and give its result as "
            f"{format_option('columns')}."
        )
    labels = read_target(table, target, missing, target in options.categorical)
    study_columns = read_study_columns(table, subgroup, compare, options.missing)
    options.compared.update(study_columns.scores.keys() - options.columns - options.keep)
    roles = {
        name: infer_role(table.get_column(name))
        for name in table.names
        if name not in (target, group)
    }
    inputs, excluded_columns = _read_inputs(table, roles, options)
    if inputs.empty:
        raise InputError(
            f"{table.source} has no column to predict {target!r} from. "
            f"Add one, or include an excluded one with {format_option('keep')}."
        )

    candidates = pd.concat([inputs, _read_unselected_columns(table, roles, options)], axis=1)
    aucs = compute_univariate_aucs(
        candidates.drop(columns=list(options.keep), errors="ignore"), labels
    )
    table.notes += check_leaks(aucs, inputs.columns, table.source, target)
    identifiers = [
        name for name, role in roles.items() if role is Role.IDENTIFIER and name not in inputs
    ]
    group = group or find_group_column(table, identifiers)
    groups = read_groups(table, group) if group else None
    row_numbers = table.row_numbers
    table.filter_rows(np.zeros(len(table), bool))  # the raw text dominates memory use
    positive, is_guessed = resolve_positive_class(labels, positive, table, target)
    return TableInputs(
        inputs=inputs,
        target=labels,
        groups=groups,
        target_name=target,
        group_name=group,
        positive=positive,
        is_positive_guessed=is_guessed,
        missing={name: options.missing[name] for name in inputs if options.missing[name]},
        units=options.units,
        excluded_columns=excluded_columns,
        notes=table.notes
        + describe_sentinels(inputs)
        + describe_sentinels(pd.DataFrame(study_columns.scores)),
        study_columns=study_columns,
        row_numbers=row_numbers,
        table=table,
    )


@dataclass(frozen=True)
class _ColumnOptions:
    """The column options resolved to column names, and the units found by `read_column`."""

    columns: set[str]
    drop: set[str]
    keep: set[str]
    categorical: set[str]
    missing: dict[str, list[str]]
    compared: set[str] = field(default_factory=set)
    units: dict[str, str] = field(default_factory=dict)

    def is_unselected(self, name: str) -> bool:
        return bool(self.columns) and name not in self.columns and name not in self.keep

    def read_column(self, table: Table, name: str, role: Role) -> pd.Series:
        column = table.get_column(name, self.missing[name])
        is_text = role is Role.CODE or (role is Role.DATE and column.plain_numbers is None)
        if name not in self.categorical and not is_text and column.is_numeric():
            numbers = pd.Series(column.read_numbers(), copy=False)
            self.units[name] = column.unit
            return numbers
        return pd.Series(as_categorical(*column.read_levels()))


def _read_inputs(
    table: Table, roles: dict[str, Role], options: _ColumnOptions
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the input columns, and the reason for each other column's exclusion."""
    inputs, excluded_columns = {}, {}
    for name, role in roles.items():
        if name in options.drop:
            excluded_columns[name] = f"named by {format_option('drop')}"
        elif options.is_unselected(name):
            continue
        elif name in options.compared:
            excluded_columns[name] = "a score to compare with"
        elif (
            role not in (Role.VALUE, Role.CODE) and name not in options.keep and not options.columns
        ):
            excluded_columns[name] = role.value
        elif len(pd.unique((values := options.read_column(table, name, role)).array)) == 1:
            excluded_columns[name] = "the same in every row" if values.count() else "empty"
        else:
            inputs[name] = values
            table.release_column(name)
    for reason in dict.fromkeys(
        reason for name, reason in excluded_columns.items() if name not in options.drop
    ):
        names = format_list(
            (name for name in excluded_columns if excluded_columns[name] == reason), 10
        )
        remedy = (
            f" To use it, give {format_option('keep')}."
            if reason in [role.value for role in Role]
            else ""
        )
        table.notes.append(f"Left out as {reason}: {names}.{remedy}")
    return pd.DataFrame(inputs, copy=False), excluded_columns


def _read_unselected_columns(
    table: Table, roles: dict[str, Role], options: _ColumnOptions
) -> pd.DataFrame:
    """Return the inputs not listed in `options.columns`, as a baseline for the leakage check."""
    columns, n_notes = {}, len(table.notes)
    for name, role in roles.items():
        if role is Role.VALUE and options.is_unselected(name) and name not in options.drop:
            with suppress(InputError):
                columns[name] = options.read_column(table, name, role)
    del table.notes[n_notes:]
    return pd.DataFrame(columns, copy=False)


def _expand_subset_files(columns: ColumnNames, notes: list[str]) -> list[str]:
    """Replace each JSON file written by `select` with the column names in it."""
    names = []
    for item in map(str, as_list(columns)):
        if not item.lower().endswith(".json"):
            names.append(item)
            continue
        try:
            content = json.loads(Path(item).read_bytes())
            names += list(content["columns"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{item} cannot be read as a list of columns ({error}). "
                "Give the file that hypermargin select wrote for a table."
            ) from error
        if "provenance" not in content:
            notes.append(
                f"{Path(item).name} does not record its data. If it was selected on these rows, "
                "the accuracy is optimistically biased; run select again."
            )
    return names

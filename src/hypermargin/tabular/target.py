"""Read and validate the target column, and determine the positive class."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option, pluralize
from hypermargin.core.text import index_unique_keys
from hypermargin.io.table.cells import MISSING_MARKERS, make_category_key, make_loose_key
from hypermargin.io.table.columns import Column
from hypermargin.io.table.reader import MissingValues, Table, as_integers_if_whole

MAX_CLASSES = 200
_BOOLEAN_KEYS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_EVENT_PAIRS = {("1", "0"), ("1", "-1"), ("y", "n"), ("t", "f")}


def read_target(
    table: Table, name: str, missing: MissingValues, is_categorical: bool
) -> np.ndarray:
    """Return the class labels as integers or strings, removing unlabelled rows from `table`."""
    column = get_target_column(table, name, missing)
    if not is_categorical and column.is_numeric():
        codes, values = pd.factorize(column.read_numbers())
        levels = as_integers_if_whole(values)
    else:
        codes, names = column.read_levels()
        levels = np.array(names, dtype=str)
    is_labelled = codes >= 0
    _check_classes(levels, np.bincount(codes[is_labelled]), f"{table.source}, column {name!r}")
    if not is_labelled.all():
        unlabelled_rows = pluralize(np.count_nonzero(~is_labelled), "row")
        table.notes.append(f"Left out: {unlabelled_rows} without a value of {name!r}.")
        table.filter_rows(is_labelled)
    # scikit-learn treats non-integer labels as continuous, so grades such as 0.5 become strings.
    return (levels.astype(str) if levels.dtype.kind == "f" else levels)[codes[is_labelled]]


def get_target_column(table: Table, name: str, missing: MissingValues) -> Column:
    """Return the target column, ignoring general missing-value markers that would remove a class.

    A marker for all columns, such as 0 or -1, is usually meant for the inputs.
    """
    assignments = table.parse_assignments(missing)
    markers = [value for names, value in assignments if name in names]
    markers += MISSING_MARKERS - {"-", "--"}
    general = [value for names, value in assignments if not names and make_loose_key(value) != "0"]
    levels = dataclasses.replace(table.get_column(name, markers), notes=[]).read_levels()[1]
    general += [] if "+" in levels else ["-", "--"]
    if len(set(map(make_loose_key, levels)) - set(map(make_loose_key, general))) >= 2:
        markers += general
    # The type of a target says nothing: "1" and "1.0" are one class even as text.
    return dataclasses.replace(table.get_column(name, markers), is_typed=False)


def _check_classes(levels: np.ndarray, class_counts: np.ndarray, location: str) -> None:
    if len(levels) < 2:
        contents = f"only {format_list(levels)}" if len(levels) else "no values"
        raise InputError(
            f"{location} holds {contents}. A target needs rows of at least two classes."
        )
    description = f"{location} has {len(levels):,} different values in {class_counts.sum():,} rows"
    remedy = (
        f"Choose another column with {format_option('target')}, "
        'or bin the values into a few classes such as "low" and "high"'
    )
    if len(levels) > min(MAX_CLASSES, max(class_counts.sum() / 2, 5)):
        raise InputError(
            f"{description}: it is continuous or an identifier, not classes. {remedy}."
        )
    max_levels = {"f": 5, "i": 30 if class_counts.min() >= 5 else 10}.get(
        levels.dtype.kind, MAX_CLASSES
    )
    if len(levels) > max_levels:
        raise InputError(
            f"{description}: it looks continuous. {remedy}; if these are classes, name the column "
            f"with {format_option('categorical')}."
        )


def resolve_positive_class(
    target: np.ndarray, positive: Any, table: Table, name: str
) -> tuple[Any, bool]:
    """Return the event, and whether it is only a guess: the rarer of two classes.

    Without `positive`, it is 1, true or yes. Three classes or more then have no event.
    """
    labels, counts = np.unique(target, return_counts=True)
    classes = labels.tolist()
    codes = {label: code for code, label in table.value_labels.get(name, {}).items()}
    if positive is not None:
        by_code = {make_loose_key(code): label for label, code in codes.items()}
        positive = by_code.get(make_loose_key(str(positive)), positive)
        return find_class(classes, positive, table.source), False
    if len(classes) > 2:
        return None, False
    for spellings in (classes, [codes.get(label, label) for label in classes]):
        keys = [make_loose_key(str(spelling)) for spelling in spellings]
        for index in (0, 1):
            # Beside 2, the code 1 means the event in some conventions and its absence in others.
            if keys[index] in ("true", "yes") or (keys[index], keys[1 - index]) in _EVENT_PAIRS:
                return classes[index], False
    return classes[int(counts[1] <= counts[0])], True


def find_class(classes: Iterable[Any], name: Any, source: str) -> Any:
    """Return the item of `classes` that matches `name`, ignoring case; 1, true and yes match."""
    classes = list(classes)
    for make_key in (make_category_key, _make_class_key):
        indices = index_unique_keys(make_key(str(label)) for label in classes)
        if (index := indices.get(make_key(str(name)))) is not None:
            return classes[index]
    raise InputError(f"{source} has no class {name!r}. Name one of {format_list(classes, 12)}.")


def _make_class_key(text: str) -> str:
    return _BOOLEAN_KEYS.get(key := make_loose_key(text), key)

"""Resolution of feature groups and forced columns."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.selection.criteria.base import Columns


class Features(NamedTuple):
    """The `free` (searchable) and `forced` features, each a tuple of column indices."""

    free: list[Columns]
    forced: list[Columns]


def resolve_features(n_columns: int, names: Sequence[str], groups: Any, forced: Any) -> Features:
    """Resolve `groups` and `forced`, given as column indices or names.

    An ungrouped column is one feature. Forcing any column of a group forces the whole group.
    """
    groups = groups.values() if isinstance(groups, Mapping) else as_list(groups)
    features = [_resolve_columns(group, n_columns, names) for group in groups]
    grouped_columns = list(chain(*features))
    if not all(features) or len(grouped_columns) > len(set(grouped_columns)):
        raise InputError(
            "feature_groups has an empty group, or a column in two groups. "
            "Give lists of columns that do not overlap, such as [[0, 1], [2, 3, 4]]."
        )
    features = sorted(
        [*features, *((column,) for column in set(range(n_columns)) - {*grouped_columns})]
    )
    forced_columns = set(_resolve_columns(forced, n_columns, names))
    return Features(
        [feature for feature in features if forced_columns.isdisjoint(feature)],
        [feature for feature in features if not forced_columns.isdisjoint(feature)],
    )


def _resolve_columns(columns: Any, n_columns: int, names: Sequence[str]) -> Columns:
    return tuple(sorted({_resolve_column(column, n_columns, names) for column in as_list(columns)}))


def _resolve_column(column: Any, n_columns: int, names: Sequence[str]) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    is_index = isinstance(column, int | np.integer) and not isinstance(column, bool)
    if is_index and 0 <= column < n_columns:
        return int(column)
    raise InputError(
        f"X has no column {column!r}. Give an index from 0 to {n_columns - 1}, "
        "or the name of a DataFrame's column."
    )

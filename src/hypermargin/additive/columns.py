"""Conversion of the columns of a table or array to numbers or categorical levels."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.text import are_codes, format_value

# Text is numeric, with invalid cells, if its numeric levels exceed this count and are a majority.
_MAX_NUMERIC_LEVELS = 10


def as_frame(X: Any) -> pd.DataFrame:
    """Return two-dimensional `X` as a DataFrame, without copying it."""
    if not isinstance(X, pd.DataFrame):
        names = getattr(X, "columns", None)
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # a string dtype would convert NaN to "nan"
        X = check_array(X, dtype=None, ensure_all_finite=False)
        return pd.DataFrame(X, columns=names, copy=False)
    if X.columns.has_duplicates:
        name = X.columns[X.columns.duplicated()][0]
        raise InputError(f"Two columns are named {name!r}. Rename or drop one.")
    return X


def get_column_indices(frame: pd.DataFrame, keys: Any, parameter_name: str) -> list[int]:
    """Return the column indices for `keys`, which are labels or indices; labels take precedence."""
    keys = as_list(keys)
    index_by_key: dict[Any, int] = {index: index for index in range(frame.shape[1])}
    index_by_key |= {label: index for index, label in enumerate(frame.columns)}
    for key in keys:
        if key not in index_by_key:
            raise InputError(
                f"{parameter_name} names {key!r}, which is not a column. Check its spelling."
            )
    return [index_by_key[key] for key in keys]


def is_categorical(column: pd.Series) -> bool:
    """Return whether `column` is categorical rather than numeric."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return True
    if column.dtype.kind in "mMc":
        raise InputError(
            f"Column {column.name!r} holds {column.dtype} values. "
            "Convert it to real numbers, such as days since admission, or drop it."
        )
    if column.dtype.kind in "iuf":
        return False
    _, levels = read_levels(column)
    if are_codes(levels):
        return True
    n_numeric = int(pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").notna().sum())
    return n_numeric < len(levels) and n_numeric <= max(_MAX_NUMERIC_LEVELS, len(levels) / 2)


def read_numbers(column: pd.Series) -> np.ndarray:
    """Return `column` as float64, with NaN for missing values."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        codes, levels = read_levels(column)
        numbers = np.array([_parse_number(level, column.name) for level in levels] + [np.nan])
        values = numbers[codes]
    if np.isinf(values).any():
        raise InputError(f"Column {column.name!r} holds infinity. Correct or empty those cells.")
    return values


def read_levels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's index into the sorted levels (−1 if missing), and those levels."""
    try:
        codes, unique_values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Column {column.name!r}: each cell of the argument must be a string or a number."
        ) from error
    texts = [format_value(value) for value in unique_values]
    levels = sorted(set(texts) - {""})
    index_by_level = {level: index for index, level in enumerate(levels)}
    return np.array([index_by_level.get(text, -1) for text in texts] + [-1])[codes], levels


def _parse_number(text: str, column_name: Any) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"Column {column_name!r} holds numbers, but also {text!r}. Correct or empty such "
            "cells, or fit the model with this column named as categorical."
        ) from None

"""Encode numeric, categorical and missing values as a standardised matrix for an SVM."""

from typing import Self

import numpy as np
import pandas as pd

from hypermargin.core.scaling import ColumnMoments, compute_moments, standardise_columns
from hypermargin.core.threads import make_slices

MAX_LEVELS = 100
_MAX_BATCH_CELLS = 4_000_000


class TableEncoder:
    """Standardise numeric columns, one-hot encode categories, and add missing-value indicators.

    Missing numbers are imputed with the median. Numbers are clipped to their training range, so
    that a typo cannot dominate. Unseen levels, and those beyond the `MAX_LEVELS` most frequent,
    are encoded as all zeros.

    Attributes
    ----------
    columns_ : list of dict
        The fitted encoding parameters of each input column.
    source_column_indices_ : ndarray of shape (n_output_columns,)
        The index of the input column of each output column.
    """

    def fit(self, frame: pd.DataFrame) -> Self:
        is_numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
        indices, columns = np.flatnonzero(is_numeric), dict[np.intp, dict]()
        for batch in make_slices(len(indices), _MAX_BATCH_CELLS // len(frame) + 1):
            parameters = _fit_numbers(frame.iloc[:, indices[batch]].to_numpy(float))
            columns |= dict(zip(indices[batch], parameters, strict=True))
        columns |= {j: _fit_levels(frame.iloc[:, j]) for j in np.flatnonzero(~is_numeric)}
        self.columns_ = [columns[j] for j in sorted(columns)]
        self.source_column_indices_ = np.repeat(np.arange(frame.shape[1]), self.count_outputs())
        return self

    def count_outputs(self) -> np.ndarray:
        """Return the number of output columns of each input column."""
        return np.array([len(p.get("levels", [0])) + p["has_missing"] for p in self.columns_], int)

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        widths = self.count_outputs()
        encoded, starts = np.zeros((len(frame), widths.sum())), widths.cumsum() - widths
        if indices := [j for j, p in enumerate(self.columns_) if "levels" not in p]:
            numeric = [self.columns_[j] for j in indices]
            median, mean, std, limits = (
                np.array([p[key] for p in numeric]) for key in ("median", "mean", "std", "range")
            )
            values = frame.iloc[:, indices].to_numpy(float)
            values = np.where(np.isnan(values), median, values).clip(*limits.T)
            encoded[:, starts[indices]] = standardise_columns(values, ColumnMoments(mean, std))
        for j, parameters in enumerate(self.columns_):
            if "levels" in parameters:
                codes = pd.Index(parameters["levels"], dtype=object).get_indexer(frame.iloc[:, j])
                encoded[np.flatnonzero(codes >= 0), starts[j] + codes[codes >= 0]] = 1
        indices = [j for j, p in enumerate(self.columns_) if p["has_missing"]]
        encoded[:, (starts + widths - 1)[indices]] = frame.iloc[:, indices].isna()
        return encoded


def _fit_levels(column: pd.Series) -> dict:
    counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    levels = counts.index[counts > 0][:MAX_LEVELS].tolist()
    return {"has_missing": bool(column.hasnans), "levels": levels}


def _fit_numbers(values: np.ndarray) -> list[dict]:
    """Return the parameters of each column of `values`."""
    is_missing = np.isnan(values)
    medians = np.nanmedian(np.where(is_missing.all(axis=0), 0, values), axis=0)
    values = np.where(is_missing, medians, values)
    moments = compute_moments(values)
    fields = {
        "has_missing": is_missing.any(axis=0),
        "median": medians,
        "range": np.c_[values.min(axis=0), values.max(axis=0)],
        "mean": moments.mean,
        "std": moments.divisor,
    }
    rows = zip(*(array.tolist() for array in fields.values()), strict=True)
    return [dict(zip(fields, row, strict=True)) for row in rows]

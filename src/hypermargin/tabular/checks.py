"""Detection of target leakage and of undeclared missing-value sentinels."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.evaluation.auc import compute_aucs

_SENTINELS = (-9999, -999, -99, -9, -1, 0, 99, 999, 9999, 99999)

LEAK_ERROR_AUC, LEAK_NOTE_AUC = 0.95, 0.9
_MAX_LEAKS = 4  # more strong predictors than this indicate an easy problem
_MAX_SAMPLE_ROWS, _N_BINS = 20_000, 20


def check_leaks(
    aucs: pd.Series, input_names: Collection[str], source: str, target_name: str
) -> list[str]:
    """Raise `InputError` if a few inputs each predict the target far better than all the others.

    `aucs` comes from `compute_univariate_aucs`. If their AUCs are from `LEAK_NOTE_AUC` to below
    `LEAK_ERROR_AUC`, or they are many, return a note instead.
    """
    aucs = aucs.sort_values(ascending=False, kind="stable")
    errors = 1 - aucs.to_numpy()
    has_gap = errors[1:] >= np.maximum(2 * errors[:-1], errors[:-1] + 0.03)
    counts = np.flatnonzero(has_gap & (errors[:-1] <= 1 - LEAK_NOTE_AUC)) + 1
    n_top = counts[counts <= _MAX_LEAKS].max(initial=0) or counts.max(initial=0)
    if not (suspects := [column for column in aucs.index[:n_top] if column in input_names]):
        return []
    names, top_auc = ",".join(suspects), aucs[suspects[0]]
    values = " and ".join(f"{auc:.3f}" for auc in aucs[suspects[:5]])
    message = (
        f"{format_list(suspects)} {'each ' * (len(suspects) > 1)}alone predicts {target_name!r} "
        f"with an AUC of {values}, and the next best "
        f"column with {aucs.iloc[n_top]:.3f}. If it was recorded after the outcome, "
        f"give {format_option('drop', names)}"
    )
    if top_auc < LEAK_ERROR_AUC or n_top > _MAX_LEAKS:
        return [f"{message}."]
    raise InputError(
        f"{source}: {message}; if it is known beforehand, give {format_option('keep', names)}."
    )


def compute_univariate_aucs(inputs: pd.DataFrame, target: np.ndarray) -> pd.Series:
    """Return the held-out AUC of each column of `inputs` as the only predictor of `target`."""
    rows = np.random.default_rng(0).permutation(len(target))[:_MAX_SAMPLE_ROWS]
    _, class_indices, class_counts = np.unique(
        target[rows], return_inverse=True, return_counts=True
    )
    evaluated_classes = np.flatnonzero(class_counts >= 10)
    if len(evaluated_classes) < 2:
        return pd.Series(dtype=float)
    aucs = {
        name: _compute_held_out_auc(
            _discretize_column(column, rows, class_indices), class_indices, evaluated_classes
        )
        for name, column in inputs.items()
    }
    return pd.Series(aucs)


def _discretize_column(
    column: pd.Series, rows: np.ndarray, class_indices: np.ndarray
) -> np.ndarray:
    """Return the bin of each of `rows`; 0 for a missing value."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(int)[rows] + 1
    values = column.to_numpy()[rows]
    present = np.sort(values[is_present := ~np.isnan(values)])
    if len(edges := np.unique(present)) > _N_BINS:
        # An edge at each class's minimum captures a perfectly separating threshold exactly.
        np.fmin.at(minima := np.full(class_indices.max() + 1, np.inf), class_indices, values)
        edges = np.union1d(present[np.arange(_N_BINS) * len(present) // _N_BINS], minima)
    return np.where(is_present, np.searchsorted(edges, values, side="right"), 0)


def _compute_held_out_auc(
    bins: np.ndarray, class_indices: np.ndarray, evaluated_classes: np.ndarray
) -> float:
    """Compute the two-fold AUC, scoring rows by their bin's class fractions in the other fold."""
    cells, class_count = 2 * bins + np.arange(len(class_indices)) % 2, class_indices.max() + 1
    cell_count = 2 * (bins.max() + 1)
    flat_counts = np.bincount(
        cells * class_count + class_indices, minlength=cell_count * class_count
    )
    counts = flat_counts.reshape(cell_count, class_count)
    pseudocounts = 0.01 * counts.sum(axis=0) / len(class_indices)
    fractions = (counts + pseudocounts) / (counts.sum(axis=1, keepdims=True) + 0.01)
    opposite_cells, aucs = cells ^ 1, []
    for class_index in evaluated_classes:
        # `compute_aucs` would tie close fractions, but not their ranks.
        scores = fractions[:, class_index]
        ranks = np.sort(scores).searchsorted(scores).astype(np.float32)
        aucs.append(compute_aucs(ranks[opposite_cells][None], class_indices == class_index))
    return float(np.mean(aucs))


def describe_sentinels(inputs: pd.DataFrame) -> list[str]:
    """Return notes on values such as 999, −1 or 0 that are isolated extremes of their column."""
    columns_by_sentinel: dict[int, list[str]] = {}
    for name, column in inputs.select_dtypes("number").items():
        values = column.to_numpy()
        for extreme in {np.fmin.reduce(values), np.fmax.reduce(values)}.intersection(_SENTINELS):
            if _is_isolated_extreme(extreme, values[~np.isnan(values)]):
                columns_by_sentinel.setdefault(int(extreme), []).append(str(name))
    return [
        f"The value {value} is far from the other values in {format_list(names, 10)}. "
        "If it means missing there, "
        f"give {format_option('missing', ','.join(names[:10]) + f'={value}')}."
        for value, names in columns_by_sentinel.items()
    ]


def _is_isolated_extreme(extreme: float, values: np.ndarray) -> bool:
    """Return whether `extreme`, the minimum or maximum of `values`, is far from all others."""
    others = values[values != extreme]
    distances = np.unique(np.abs(others - extreme))
    if len(distances) < (2 if extreme else 10):
        return False
    if extreme < 0 and others.min() >= 0:
        return len(distances) >= 10 or extreme < -1
    is_isolated = distances[0] > 5 * np.median(np.diff(distances[:20]))
    if extreme:
        return bool(is_isolated and distances[0] > 0.4 * abs(extreme))
    # If most values are 0, it is a true zero count rather than a sentinel.
    is_rare = len(values) / 2 < len(others) < len(values) - 1
    return bool(is_isolated and is_rare and distances[0] > 0.08 * np.median(np.abs(others)))

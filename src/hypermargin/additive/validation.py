"""Validation of the X, y, sample_weight and groups of an additive model."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from hypermargin.additive.columns import as_frame
from hypermargin.core.errors import InputError
from hypermargin.core.validation import check_sample_weight


class TrainingRows(NamedTuple):
    """The validated training rows that have a positive weight."""

    frame: pd.DataFrame
    classes: np.ndarray
    class_indices: np.ndarray
    weights: np.ndarray  # sample_weight / weight_scale
    weight_scale: float  # the sample_weight that counts as one row
    group_ids: np.ndarray | None  # from 0; None if no group has more than one row

    def draw_bootstrap_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Return the row weights of a bootstrap sample of the groups, or else of the rows.

        Without groups, a row of frequency weight k is resampled as k separate rows.
        """
        if self.group_ids is None and self.weight_scale == 1:
            total_weight = self.weights.sum()
            return rng.multinomial(round(total_weight), self.weights / total_weight).astype(float)
        group_ids = np.arange(len(self.class_indices)) if self.group_ids is None else self.group_ids
        n_groups = int(group_ids.max()) + 1
        draw_counts = np.bincount(rng.integers(n_groups, size=n_groups), None, n_groups)
        return self.weights * draw_counts[group_ids]


def check_training_rows(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> TrainingRows:
    """Validate the arguments of `fit`, and drop the rows of zero weight."""
    if y is None:
        raise InputError("AdditiveSVC requires y to be passed, but the target y is None.")
    frame, y = as_frame(X), column_or_1d(y, warn=True)
    if not frame.size:
        raise InputError(f"X has shape {frame.shape}. It needs at least one row and one column.")
    if len(y) != len(frame):
        raise InputError(f"X has {len(frame):,} rows, but y has {len(y):,}.")
    if pd.isna(y).any():
        raise InputError("y contains NaN or empty cells. Remove the rows without a target.")
    if groups is not None and np.shape(groups) != y.shape:
        raise InputError(f"groups has shape {np.shape(groups)}, but there are {len(y):,} rows.")
    weights = check_sample_weight(sample_weight, len(y))
    has_weight = weights > 0
    if not has_weight.all():
        frame, y, weights = frame[has_weight], y[has_weight], weights[has_weight]
    classes, class_indices = _encode_classes(y)
    scale = _compute_weight_scale(weights)
    group_ids = None if groups is None else _encode_groups(np.asarray(groups)[has_weight])
    return TrainingRows(frame, classes, class_indices, weights / scale, scale, group_ids)


def _encode_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    class_indices, classes = pd.factorize(y, sort=True)
    # The distinct values suffice to detect a continuous target.
    with np.errstate(invalid="ignore"):
        check_classification_targets(np.tile(classes, 2))
    if len(classes) < 2:
        raise InputError(f"y holds only one class, {classes[0]}. An SVM needs at least two.")
    return np.asarray(classes, y.dtype), class_indices


def _compute_weight_scale(weights: np.ndarray) -> float:
    """Return 1 for frequency weights, which are integers with a minimum of 1.

    Other `weights` are relative: divided by the result, they sum to Kish's effective sample size.
    """
    if weights.min() == 1 and (weights == weights.round()).all():
        return 1.0
    return float(weights @ (weights / weights.sum()))


def _encode_groups(groups: np.ndarray) -> np.ndarray | None:
    """Return ids from 0, with a new id per missing label, or None if all ids are distinct."""
    group_ids, labels = pd.factorize(groups)
    is_missing = group_ids < 0
    group_ids[is_missing] = len(labels) + np.arange(is_missing.sum())
    return group_ids if group_ids.max() + 1 < len(group_ids) else None

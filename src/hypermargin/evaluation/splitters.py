"""Folds from a scikit-learn `cv` argument."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from hypermargin.evaluation.folds import Folds


def resolve_cv(cv: Any, X: Any, y: np.ndarray, groups: Any, *, stratify: bool = True) -> Folds:
    """Convert `cv`, a fold count, a splitter or an iterable of splits, to index arrays.

    None means 5 folds. A fold count keeps `groups` whole. It is reduced to the number of groups
    and, with `stratify`, to the size of the largest class; below 2, the result is empty.
    """
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv  # slow import

    cv = 5 if cv is None else cv
    if isinstance(cv, Integral) and int(cv) > 1:
        cv = int(cv)
        if stratify:
            cv = min(cv, int(np.unique(y, return_counts=True)[1].max()))
        if groups is not None:
            cv = min(cv, len(np.unique(groups)))
        if cv < 2:
            return []
        if groups is not None:
            cv = StratifiedGroupKFold(cv) if stratify else GroupKFold(cv)
    indices = np.arange(len(y))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = check_cv(cv, y, classifier=stratify).split(X, y, groups)
        return [(indices[train], indices[test]) for train, test in splits]

"""The cross-validation folds on which a wrapper evaluates every subset."""

from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.evaluation.folds import Folds, make_group_folds
from hypermargin.evaluation.splitters import resolve_cv


def make_wrapper_folds(
    cv: Any, X: Any, y: np.ndarray, groups: Any, stratify: bool, seed: int
) -> Folds:
    """Return scikit-learn's folds for `cv`, except that a fold count never splits `groups`."""
    cv = 5 if cv is None else cv
    is_fold_count = isinstance(cv, int | np.integer)
    if is_fold_count and cv < 2:
        raise InputError(f"cv is {cv}. Give at least 2 folds.")
    if is_fold_count and stratify and (groups is not None or _is_too_small_to_stratify(y, cv)):
        folds = make_group_folds(y, groups, int(cv), seed)
    else:
        folds = resolve_cv(cv, X, y, groups, stratify=stratify)
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InputError(
            "No rows can be held out to evaluate a subset. Give more rows or groups of each "
            'class, or use a filter such as "scatter" as the criterion.'
        )
    return folds


def _is_too_small_to_stratify(y: np.ndarray, n_folds: Any) -> bool:
    class_sizes = np.sort(np.unique(y, return_counts=True)[1])
    return class_sizes[-1] < n_folds or class_sizes[-2] < 2

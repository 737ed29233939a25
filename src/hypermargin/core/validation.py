"""Validation of hyperparameters, sample weights and groups, and their routing."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import UNUSED

from hypermargin.core.errors import InputError

FIT_REQUESTS = {"progress": UNUSED}
"""The defaults of scikit-learn's metadata routing for the parameters that our `fit` methods add."""
GROUPED_FIT_REQUESTS = FIT_REQUESTS | {"groups": False}
"""Without this, the `groups` of a search's splitter would be an error until they were declined."""


def check_sample_weight(sample_weight: Any, n_samples: int) -> np.ndarray:
    """Return float64 sample weights, checked to be finite, non-negative and not all zero."""
    if sample_weight is None:
        return np.ones(n_samples)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    if not isinstance(sample_weight, np.ndarray):
        sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (n_samples,):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but there are {n_samples} rows."
        )
    if not (weights.min() >= 0 and weights.max() < np.inf):
        raise InputError(
            "Weights in sample_weight and class_weight must be finite and non-negative."
        )
    if not weights.any():
        raise InputError("Every weight is zero. Give at least one row a positive weight.")
    return weights


def check_groups(groups: Any, n_samples: int) -> np.ndarray | None:
    if groups is not None and np.shape(groups) != (n_samples,):
        raise InputError(f"groups has shape {np.shape(groups)}, but there are {n_samples} rows.")
    return None if groups is None else np.asarray(groups)


def is_positive(value: Any) -> bool:
    return isinstance(value, (float, int, Real)) and 0 < float(value) < np.inf


def check_positive(name: str, value: Any, finite: bool = False) -> None:
    if not (is_positive(value) or (not finite and isinstance(value, Real) and value == np.inf)):
        raise InputError(f"{name} is {value!r}. It must be a positive number.")


def check_fraction(name: str, value: Any) -> None:
    if not (is_positive(value) and value <= 1):
        raise InputError(f"{name} is {value!r}. It must be above 0 and at most 1.")


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    if not isinstance(value, (int, Integral)) or int(value) < minimum:
        raise InputError(f"{name} is {value!r}. It must be an integer of at least {minimum}.")

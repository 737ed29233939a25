"""Validation of the features, labels and weights that the SVM estimators take."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from hypermargin.core.devices import get_namespace, is_on_gpu
from hypermargin.core.errors import InputError
from hypermargin.core.validation import check_sample_weight

_FLOAT_DTYPES = (np.float64, np.float32)


class TrainingData(NamedTuple):
    X: Any
    classes: np.ndarray
    codes: np.ndarray
    class_weights: np.ndarray
    weights: np.ndarray  # sample weight times class weight


def validate_training_data(
    estimator: Any, X: Any, y: Any, sample_weight: Any, balance_by_count: bool = False
) -> TrainingData:
    """Validate the arguments of `fit`, and set the feature count and names on `estimator`.

    ``class_weight="balanced"`` equalises the classes' total weights or, with `balance_by_count`,
    their row counts, as scikit-learn's SVC does.
    """
    is_valid = type(y) is np.ndarray and y.dtype.kind in "biuU"
    X, y = validate_features(estimator, X, y, is_valid)
    if not is_valid:
        check_classification_targets(y)
    classes = np.unique(y)
    codes = classes.searchsorted(y)
    if len(classes) < 2:
        raise InputError(f"y holds only one class, {classes[0]}. An SVM needs at least two.")
    weights = check_sample_weight(sample_weight, len(y))
    class_weights = np.ones(len(classes))
    if estimator.class_weight == "balanced":
        totals = np.bincount(codes, weights > 0 if balance_by_count else weights)
        np.divide(totals.sum() / np.count_nonzero(totals), totals, class_weights, where=totals > 0)
    elif estimator.class_weight is not None:
        class_weights = compute_class_weight(estimator.class_weight, classes=classes, y=y)
    if estimator.class_weight is not None:
        weights = check_sample_weight(weights * class_weights[codes], len(y))
    return TrainingData(X, classes, codes, class_weights, weights)


def validate_features(estimator: Any, X: Any, y: Any, has_valid_values: bool) -> tuple[Any, Any]:
    """Return `X` and the 1-D `y`, and set the feature count and names on `estimator`.

    A callable kernel gets `X` as it is, since its rows may be any objects.
    """
    if _takes_objects(estimator):
        validate_data(estimator, X, y, skip_check_array=True)
        check_consistent_length(X, y)
        return X, column_or_1d(y, warn=True)
    if has_valid_values and _is_valid_array(X) and y.shape == X.shape[:1]:
        return _record_array(estimator, X), y
    return validate_data(estimator, X, y, accept_sparse="csr", dtype=_FLOAT_DTYPES)


def validate_unlabelled_features(estimator: Any, X: Any) -> Any:
    """Do as `validate_features` does, for an estimator without a target."""
    if _is_valid_array(X):
        return _record_array(estimator, X)
    options = {"accept_sparse": "csr", "dtype": _FLOAT_DTYPES}
    return validate_data(estimator, X, skip_check_array=_takes_objects(estimator), **options)


def _record_array(estimator: Any, X: np.ndarray) -> np.ndarray:
    vars(estimator).pop("feature_names_in_", None)
    estimator.n_features_in_ = X.shape[1]
    return X


def validate_prediction_data(estimator: Any, X: Any, fitted_attribute: str = "classes_") -> Any:
    if not hasattr(estimator, fitted_attribute):
        check_is_fitted(estimator, fitted_attribute)
    # A scene classifier has already validated what is on a GPU.
    if is_on_gpu(X) or _takes_objects(estimator):
        return X
    if _is_valid_array(X) and X.shape[1] == estimator.n_features_in_:
        if not hasattr(estimator, "feature_names_in_"):
            return X
        return validate_data(estimator, X, reset=False, skip_check_array=True)
    return validate_data(estimator, X, reset=False, accept_sparse="csr", dtype=_FLOAT_DTYPES)


def to_dense(matrix: Any) -> np.ndarray:
    return (
        matrix.toarray() if scipy.sparse.issparse(matrix) else get_namespace(matrix).asarray(matrix)
    )


def _is_valid_array(X: Any) -> bool:
    """Return whether `X` needs no conversion. `check_array` dominates the time of small calls."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in _FLOAT_DTYPES or not X.size:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.isfinite(X.sum()))


def _takes_objects(estimator: Any) -> bool:
    """Return whether `estimator` passes its rows to a callable kernel."""
    return callable(estimator.kernel) and hasattr(estimator, "_call_kernel")

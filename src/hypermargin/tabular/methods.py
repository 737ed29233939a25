"""The methods of ``hypermargin fit``, as probabilistic classifiers of unencoded DataFrames."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from hypermargin.core.errors import InputError
from hypermargin.evaluation.folds import make_group_folds
from hypermargin.evaluation.validation.calibration import compute_log_odds
from hypermargin.tabular.encoding import TableEncoder

METHODS = {
    "additive": "Additive SVM",
    "svm": "RBF SVM",
    "linear": "Linear SVM",
    "proximal": "Proximal SVM",
    "reduced": "Reduced SVM",
    "adaboost": "AdaBoost over SVMs",
}


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Name one of {', '.join(METHODS)}.")


def make_learner(
    method: str, n_rows: int, seed: int, monotone: dict[str, int], interactions: bool = False
) -> Any:
    """Return an unfitted learner with ``fit(frame, y, groups=)`` and ``predict_proba(frame)``."""
    import hypermargin as hm

    make_svccv = partial(hm.SVCCV, probability=True, random_state=seed)
    match method:
        case "additive":
            return hm.AdditiveSVC(
                monotone=monotone or None,
                interactions="auto" if interactions else None,
                random_state=seed,
            )
        case "svm":
            estimator: Any = make_svccv()
        case "linear":
            estimator = make_svccv([0.001, 0.01, 0.1, 1.0], kernel="linear")
        case "proximal":
            estimator = hm.ProximalSVC()
        case "reduced":
            estimator = hm.ReducedSVC(
                subset=int(np.clip(n_rows // 10, 50, 1000)), random_state=seed
            )
        case _:
            estimator = hm.AdaBoostSVC(random_state=seed)
    return EncodedClassifier(estimator, seed)


class EncodedClassifier:
    """A pipeline of a `TableEncoder` and an estimator that requires numeric input.

    Unless the estimator calibrates itself, its scores or votes are converted to probabilities by a
    softmax fitted on held-out training rows.
    """

    def __init__(self, estimator: Any, seed: int) -> None:
        self.estimator, self.seed = estimator, seed
        self.recalibration_: tuple[float, float] | None = None  # of the second class's log-odds

    def fit(self, frame: pd.DataFrame, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        self.encoder_ = TableEncoder().fit(frame)
        X = self.encoder_.transform(frame)
        is_calibrated = getattr(self.estimator, "probability", False)
        class_counts = np.unique(y, return_counts=True)[1]
        self.priors_ = np.ones(len(class_counts))
        if is_calibrated and len(class_counts) == 2:
            # Unweighted, an SVM predicts only the majority class, and then ranks rows poorly.
            self.estimator.set_params(class_weight="balanced")
            self.priors_ = class_counts / len(y)
        fit_params = {"groups": groups} if has_fit_parameter(self.estimator, "groups") else {}
        self.estimator.fit(X, y, **fit_params)
        self.softmax_ = None if is_calibrated else self._calibrate(X, y, groups)
        return self

    def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
        probabilities = self._compute_probabilities(self.encoder_.transform(frame))
        if self.recalibration_ is None:
            return probabilities
        intercept, slope = self.recalibration_
        log_odds = intercept + slope * compute_log_odds(probabilities[:, 1])
        return expit(np.c_[-log_odds, log_odds])

    def _compute_probabilities(self, X: np.ndarray) -> np.ndarray:
        if self.softmax_ is None:
            weighted = self.estimator.predict_proba(X) * self.priors_
            return weighted / weighted.sum(axis=1, keepdims=True)
        scale, offsets = self.softmax_
        return softmax(scale * _compute_class_scores(self.estimator, X) + offsets, axis=1)

    def _calibrate(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> tuple:
        from hypermargin.svm.calibration import fit_softmax

        # Rows that are in no test fold keep their in-sample scores.
        scores = _compute_class_scores(self.estimator, X)
        for train, test in make_group_folds(y, groups, 3, self.seed):
            scores[test] = _compute_class_scores(
                clone(self.estimator).fit(X[train], y[train]), X[test]
            )
        return fit_softmax(scores, np.unique(y, return_inverse=True)[1])


def _compute_class_scores(estimator: Any, X: np.ndarray) -> np.ndarray:
    """Return scores of shape (n_samples, n_classes)."""
    if not hasattr(estimator, "decision_function"):
        return estimator.predict_proba(X)
    scores = estimator.decision_function(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

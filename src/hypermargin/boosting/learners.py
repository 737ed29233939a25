"""Weak learners on class indices: `SVC` by default, or any scikit-learn classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from hypermargin.svm.calibration import PairCalibration
from hypermargin.svm.kernels.gram import Gram
from hypermargin.svm.svc import SVC

_MIN_CERTAIN_DECISION = 0.02  # well above the rounding error of the solver's gradient
_MARGIN_TOLERANCE = 0.01  # on decision values that only feed the next learner; allows float32


class OneClass:
    """A constant classifier, for a sample that contains a single class."""

    def __init__(self, code: int) -> None:
        self.classes_ = np.array([code])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.repeat(self.classes_, len(X))


@dataclass
class VotingSVM:
    """A calibrated SVM that still predicts by pairwise vote, as when its error was measured."""

    svm: SVC
    calibration: PairCalibration

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.svm.predict(X)

    def predict_with_probabilities(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the voted classes and the probabilities, from one kernel evaluation."""
        strategy, decision_functions = self.svm.strategy_, self.svm.decision_functions_

        def convert_decisions(decisions: np.ndarray) -> np.ndarray:
            outputs = np.empty((decisions.shape[1], 1 + len(strategy.class_mask)), dtype=np.float32)
            outputs[:, 0], _ = strategy.predict_by_vote(decisions, decision_functions.biases)
            outputs[:, 1:] = self.calibration.compute_probabilities(decisions, strategy.class_mask)
            return outputs

        outputs = decision_functions.map_decisions(
            X, convert_decisions, self.svm.n_jobs, _MARGIN_TOLERANCE
        )
        return self.svm.classes_[outputs[:, 0].astype(np.intp)], outputs[:, 1:]


class WeakLearnerTrainer:
    """Fits weak learners on fixed rows with changing sample weights.

    `SVC` learners share a `Gram` unless `skip_gram` is set. One or two fits need only the kernel
    rows near the margin, which are cheaper to compute than the full matrix.
    """

    def __init__(
        self,
        estimator: Any,
        X: np.ndarray,
        codes: np.ndarray,
        rng: np.random.RandomState,
        skip_gram: bool = False,
    ) -> None:
        self.estimator, self.X, self.codes, self.rng = estimator, X, codes, rng
        self.gram = Gram(X) if type(estimator) is SVC and not skip_gram else None
        self._start: np.ndarray | None = None
        self._last_fit: tuple[Any, np.ndarray] = None, np.empty(0)

    def fit(self, weights: np.ndarray, gamma: float | None, resample: bool = False) -> Any:
        """Return a learner fitted with `weights`, directly or by weighted resampling."""
        learner = clone_seeded(self.estimator, self.rng)
        if gamma is not None:
            learner.set_params(gamma=gamma)
        return self._fit_weighted(learner, weights, resample)

    def predict_rows(self, learner: Any) -> np.ndarray:
        """Return ``learner.predict(X)``, from the solver's decision values where they suffice."""
        last_learner, decisions = self._last_fit
        if learner is not last_learner:
            return learner.predict(self.X)
        predicted = (decisions <= 0).astype(self.codes.dtype)
        if (is_uncertain := np.abs(decisions) < _MIN_CERTAIN_DECISION).any():
            predicted[is_uncertain] = learner.predict(self.X[is_uncertain])
        return predicted

    def add_probabilities(self, learner: Any, weights: np.ndarray) -> Any:
        """Return `learner`, wrapped with a calibration if it is a plain one-vs-one `SVC`."""
        if not is_voting_svm(learner) or callable(learner.kernel):
            return learner
        calibrated = self._fit_weighted(clone(learner).set_params(probability=True), weights, False)
        return VotingSVM(learner, calibrated.calibration_)

    def _fit_weighted(self, learner: Any, weights: np.ndarray, resample: bool) -> Any:
        supports_weights = has_fit_parameter(learner, "sample_weight")
        row_count = np.count_nonzero(weights)
        if resample or not supports_weights:
            weights = self.rng.multinomial(row_count, weights / weights.sum())
        else:
            # Weights multiply C, so weights that sum to 1 would divide it by the number of rows.
            weights = weights * (row_count / weights.sum())
        selected = weights > 0
        if np.ptp(self.codes[selected]) == 0:
            return OneClass(self.codes[selected][0])
        if self.gram is not None and selected.all() and np.max(self.codes) == 1:
            return self._resume_binary_fit(learner, weights)
        if self.gram is not None:
            return learner.fit(self.X, self.codes, weights, gram=self.gram)
        if supports_weights:
            return learner.fit(
                self.X[selected], self.codes[selected], sample_weight=weights[selected]
            )
        return learner.fit(self.X.repeat(weights, axis=0), self.codes.repeat(weights))

    def _resume_binary_fit(self, learner: SVC, weights: np.ndarray) -> SVC:
        """Start from the last fit: on noisy rows, most coefficients stay at their bounds."""
        trainer, result = learner._fit_from(
            self._start, self.X, self.codes, weights, gram=self.gram
        )
        if learner.strategy_.name == "ovo":
            self._start = result.beta / np.maximum(trainer.bounds, np.finfo(float).tiny)
            decisions = np.zeros(len(self.X))
            decisions[trainer.problems.indices] = result.decisions
            self._last_fit = learner, decisions
        return learner


def clone_seeded(estimator: Any, rng: np.random.RandomState) -> Any:
    """Clone `estimator`, drawing each ``random_state`` that is None from `rng`."""
    seeded = clone(estimator)
    for name, value in seeded.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            seeded.set_params(**{name: int(rng.randint(2**31))})
    return seeded


def is_voting_svm(learner: Any) -> bool:
    """Return whether the fitted `learner` is an `SVC` that predicts by one-against-one vote."""
    return (
        type(learner) is SVC
        and learner.calibration_ is None
        and learner.strategy_.name == "ovo"
        and not learner.break_ties
    )


def has_gamma(estimator: Any) -> bool:
    """Return whether `estimator` has a kernel with a γ parameter."""
    parameters = estimator.get_params()
    return "gamma" in parameters and parameters.get("kernel") in ("rbf", "poly", "sigmoid")


def predict_with_probabilities(
    learner: Any, X: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return class indices and ``(n, n_classes)`` probabilities, one-hot if unavailable."""
    probabilities = np.zeros((len(X), n_classes), dtype=np.float32)
    if isinstance(learner, VotingSVM):
        predicted, probabilities[:, learner.svm.classes_] = learner.predict_with_probabilities(X)
        return predicted, probabilities
    predicted = learner.predict(X)
    if hasattr(learner, "predict_proba"):
        probabilities[:, learner.classes_] = learner.predict_proba(X)
    else:
        probabilities[np.arange(len(X)), predicted] = 1
    return predicted, probabilities

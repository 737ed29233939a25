"""AdaBoost.M1 over SVMs whose kernel width decreases when boosting stalls."""

from collections import Counter, deque
from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hypermargin.boosting.gamma_schedules import (
    is_auto,
    make_automatic_schedule,
    make_gamma_schedule,
)
from hypermargin.boosting.learners import WeakLearnerTrainer, has_gamma
from hypermargin.boosting.m1 import M1Booster
from hypermargin.boosting.predictions import generate_predictions
from hypermargin.boosting.rounds import Candidate
from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.validation import (
    FIT_REQUESTS,
    check_count,
    check_positive,
    check_sample_weight,
)
from hypermargin.svm.svc import SVC


class AdaBoostSVC(ClassifierMixin, BaseEstimator):
    """AdaBoost.M1 classifier over RBF SVMs, or over any other weak learner.

    Parameters
    ----------
    estimator : classifier, default=None
        The weak learner. None means `SVC` with `C`. A classifier that does not accept sample
        weights is fitted on a weighted bootstrap sample.
    n_estimators : int, default=50
        The maximum number of rounds. Boosting also stops when the γ schedule is exhausted.
    C : float, default=100.0
        The regularisation parameter of the default SVM. Ignored if `estimator` is given.
    gamma : "auto", float or (first, step, maximum), default="auto"
        The γ schedule, which advances one step whenever a learner's error is 0 or at least ½.
        A single number gives plain M1. "auto" uses γ = 1/σ², with σ decreasing from 12 times to
        1 times the mean nearest-neighbour distance. Ignored by learners without a kernel width.
    resample : bool, default=False
        Whether to fit each learner on a weighted bootstrap sample instead of passing weights.
    subset : float in [0, 1), default=0.0
        μ: fit each learner on the fewest samples that sum to a fraction 1 − μ of the weight.
    n_jobs : int, default=None
        The number of threads of the default SVM. None means one per core.
    random_state : int, default=None
        Seeds the weak learners and any resampling.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    estimators_ : list of classifiers
        The fitted weak learners, which predict indices in `classes_`.
    estimator_weights_ : ndarray of shape (n_rounds,)
        Each learner's vote weight, log((1 − ε)/ε).
    estimator_errors_ : ndarray of shape (n_rounds,)
        Each learner's weighted training error ε.
    rounds_ : list of dict
        Each round's ``learner``, ``error``, ``weight`` and ``gamma``, and the ensemble's
        ``training_error`` after it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names, if `X` had string column names.

    Examples
    --------
    >>> import hypermargin as hm
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]
    >>> hm.AdaBoostSVC().fit(X, y).predict([[0.2], [2.8]]).tolist()
    [0, 1]
    """

    __metadata_request__fit = FIT_REQUESTS

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        C: float = 100.0,
        gamma: Any = "auto",
        resample: bool = False,
        subset: float = 0.0,
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.C = C
        self.gamma = gamma
        self.resample = resample
        self.subset = subset
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress = ignore_progress
    ) -> Self:
        """Fit the boosted ensemble.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The initial weights; None means uniform. Samples with weight 0 are excluded.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = check_sample_weight(sample_weight, len(y))
        if len(self.classes_) < 2:
            raise InputError("The target has one class only. Give rows of at least two classes.")
        X, codes, weights = X[weights > 0], codes[weights > 0], weights[weights > 0]
        estimator = SVC(C=self.C, n_jobs=self.n_jobs) if self.estimator is None else self.estimator
        trainer = WeakLearnerTrainer(estimator, X, codes, check_random_state(self.random_state))
        booster = _AdaBoostBooster(self, trainer, weights, self._make_gammas(estimator, X))
        self.rounds_ = booster.fit_rounds(self.n_estimators, progress)
        self.estimators_ = booster.learners
        self.estimator_weights_ = np.array([entry["weight"] for entry in self.rounds_])
        self.estimator_errors_ = np.array([entry["error"] for entry in self.rounds_])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The class with the largest weighted vote.
        """
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute each class's fraction of the weighted vote.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Weighted vote fractions in the order of `classes_`. They are not calibrated.
        """
        return deque(self.staged_predict_proba(X), maxlen=1)[0]

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the result of `predict` after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The input samples.

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The class with the largest weighted vote.
        """
        for probabilities in self.staged_predict_proba(X):
            yield self.classes_[probabilities.argmax(axis=1)]

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the result of `predict_proba` after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The input samples.

        Yields
        ------
        probabilities : ndarray of shape (n_samples, n_classes)
            Weighted vote fractions in the order of `classes_`. They are not calibrated.
        """
        check_is_fitted(self, "estimators_")
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        votes = np.zeros((len(X), len(self.classes_)))
        predictions = generate_predictions(self.estimators_, X)
        for codes, weight in zip(predictions, self.estimator_weights_, strict=True):
            votes[np.arange(len(X)), codes] += weight
            yield votes / votes.sum(axis=1, keepdims=True)

    def _check_parameters(self) -> None:
        check_count("n_estimators", self.n_estimators)
        check_positive("C", self.C, finite=True)
        if not (isinstance(self.subset, Real) and 0 <= self.subset < 1):
            raise InputError(f"subset is {self.subset!r}. Give a fraction in [0, 1).")

    def _make_gammas(self, estimator: Any, X: np.ndarray) -> list[Any]:
        if not has_gamma(estimator):
            return [None]
        return (
            make_automatic_schedule(X)
            if is_auto(self.gamma)
            else make_gamma_schedule(self.gamma, "gamma")
        )


class _AdaBoostBooster(M1Booster):
    """The training state of `AdaBoostSVC`, with one candidate per round."""

    def __init__(
        self,
        model: AdaBoostSVC,
        trainer: WeakLearnerTrainer,
        weights: np.ndarray,
        gammas: list[Any],
    ) -> None:
        super().__init__(trainer.codes, weights, len(model.classes_))
        self.model, self.trainer, self.gammas = model, trainer, deque(gammas)
        self.learners: list[Any] = []

    def propose_candidates(self, win_counts: Counter[str]) -> list[Candidate]:
        if not self.gammas:
            return []
        gamma = self.gammas[0]
        learner = self.trainer.fit(
            _trim_weights(self.weights, 1 - self.model.subset), gamma, self.model.resample
        )
        return [
            self.evaluate_candidate(
                "data", learner, self.trainer.predict_rows(learner), gamma=gamma
            )
        ]

    def store_learner(self, winner: Candidate, weight: float) -> None:
        self.learners.append(winner.learner)
        # Zero error leaves the weights unchanged, so the same γ would refit the same learner.
        if self.gammas and np.all(winner.outputs == self.codes):
            self.gammas.popleft()

    def prepare_retry(self, winner: Candidate) -> bool:
        self.gammas.popleft()
        return bool(self.gammas)


def _trim_weights(weights: np.ndarray, fraction: float) -> np.ndarray:
    """Return `weights` with all but the fewest rows that sum to `fraction` set to 0."""
    if fraction == 1:
        return weights
    # Rows are often sorted by class, so ties between equal weights are broken randomly.
    shuffled = np.random.default_rng(0).permutation(len(weights))
    order = shuffled[np.argsort(-weights[shuffled], kind="stable")]
    row_count = np.searchsorted(np.cumsum(weights[order]), fraction - 1e-12) + 1
    trimmed = weights.copy()
    trimmed[order[row_count:]] = 0
    return trimmed

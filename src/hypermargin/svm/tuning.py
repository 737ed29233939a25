"""Selection of C and gamma by cross-validation."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import limit_threads
from hypermargin.core.validation import GROUPED_FIT_REQUESTS, check_groups, check_positive
from hypermargin.evaluation.sampling import subsample_systematic
from hypermargin.evaluation.splitters import resolve_cv
from hypermargin.svm.cross_validation import CrossValidationSVM
from hypermargin.svm.kernels.functions import Kernel
from hypermargin.svm.kernels.gram import Gram
from hypermargin.svm.kernels.source import KernelSource
from hypermargin.svm.svc import SVC, check_probability_enabled, has_probabilities
from hypermargin.svm.validation import (
    TrainingData,
    validate_prediction_data,
    validate_training_data,
)

type Scorer = Callable[[float, np.ndarray], np.ndarray]  # (gamma, ascending Cs) -> score of each C

DEFAULT_CS = (1.0, 10.0, 100.0, 1000.0)
DEFAULT_RELATIVE_GAMMAS = (1 / 64, 1 / 16, 1 / 4, 1.0, 4.0)  # γ times the total variance
_MAX_TUNING_ROWS = 10_000  # the largest kernel matrix that a default `Gram` caches
# Candidates that overfit are also the slowest to fit, and a quarter of the rows identifies them.
_COARSE_FRACTION, _N_TOP_CANDIDATES = 0.25, 6


class SVCCV(ClassifierMixin, BaseEstimator):
    """`SVC` with `C` and `gamma` selected by cross-validated accuracy.

    Distances are reused for every `gamma`, and kernel rows for every fold and `C`. Each `C` is
    warm-started from the previous one. Ties are broken by the lowest `C`, then the lowest `gamma`.

    Parameters
    ----------
    Cs : list of float, default=None
        Candidate values of `C`. None is 1, 10, 100 and 1000.
    gammas : list of float, default=None
        Candidate values of `gamma`. None is 1/64, 1/16, 1/4, 1 and 4, divided by the total
        variance of `X`.
    cv : int, splitter or iterable of splits, default=5
        Cross-validation splits. An integer gives stratified folds that do not split `groups`.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, default="rbf"
        Kernel function.
    degree : int, default=3
        Degree of the "poly" kernel.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    probability : bool, default=False
        Whether the final fit calibrates probabilities.
    tol : float, default=1e-3
        Maximum violation of the optimality conditions at convergence.
    class_weight : dict or "balanced", default=None
        Weight of each class, in both the fits and the accuracy.
    random_state : int or RandomState, default=None
        Seed of the calibration folds. None is a fixed seed.
    n_jobs : int, default=None
        Number of threads. None and −1 use all cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    C_, gamma_ : float
        Selected values.
    best_score_ : float
        Their mean weighted accuracy over the folds; NaN if no sample could be held out.
    Cs_, gammas_ : ndarray
        Candidate values, in ascending order.
    scores_ : ndarray of shape (len(Cs_), len(gammas_))
        Score of each candidate; NaN if it was skipped.
    best_estimator_ : SVC
        Estimator fitted on all samples with `C_` and `gamma_`.

    Notes
    -----
    While the best value of a default list is at its edge, the list is extended, at most twice.
    With both default lists, an integer `cv` and over 5,000 samples, the grid is scored on 2,500
    samples and its six best candidates on up to 10,000. The final fit uses all samples.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = hm.SVCCV(Cs=[0.01, 1], gammas=[0.1]).fit(X, y)
    >>> model.C_, model.scores_.shape
    (1.0, (2, 1))
    """

    __metadata_request__fit = GROUPED_FIT_REQUESTS

    def __init__(
        self,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = 5,
        *,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-3,
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.probability = probability
        self.tol = tol
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Score the grid, then fit the best candidate on all samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training data, or the square kernel matrix if `kernel` is "precomputed".
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample, in both the fits and the accuracy.
        groups : array-like of shape (n_samples,), default=None
            Group labels for `cv` and for the calibration folds.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : SVCCV
            The fitted estimator.
        """
        check_positive("tol", self.tol)
        data = validate_training_data(self, X, y, sample_weight, balance_by_count=True)
        groups = check_groups(groups, len(data.codes))
        if self.kernel == "precomputed" and data.X.shape[0] != data.X.shape[1]:
            raise InputError(f"A kernel matrix must be square, but its shape is {data.X.shape}.")
        gram = Gram(data.X)
        with limit_threads(self.n_jobs):
            self._tune_parameters(data, groups, gram, progress)
            c, g = self._find_best_index()
            self.C_, self.gamma_ = float(self.Cs_[c]), float(self.gammas_[g])
            self.best_score_ = float(self.scores_[c, g])
            svc_parameters = {
                k: v for k, v in self.get_params(False).items() if k in SVC().get_params()
            }
            self.best_estimator_ = SVC(C=self.C_, gamma=self.gamma_, **svc_parameters).fit(
                data.X, data.classes[data.codes], sample_weight, groups=groups, gram=gram
            )
        self.classes_ = data.classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict class labels with `best_estimator_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, as in `SVC.predict`.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            Predicted classes.
        """
        X = validate_prediction_data(self, X)
        return self.best_estimator_.predict(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute decision scores with `best_estimator_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, as in `SVC.predict`.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes there is one score per sample, positive for ``classes_[1]``.
        """
        X = validate_prediction_data(self, X)
        return self.best_estimator_.decision_function(X)

    @available_if(check_probability_enabled)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute class probabilities with `best_estimator_`. Requires ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, as in `SVC.predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        X = validate_prediction_data(self, X)
        if not has_probabilities(self.best_estimator_):
            raise InputError("This SVCCV was fitted with probability=False. Fit it again.")
        return self.best_estimator_.predict_proba(X)

    def __sklearn_tags__(self) -> Any:
        return SVC(kernel=self.kernel).__sklearn_tags__()

    def _tune_parameters(
        self, data: TrainingData, groups: Any, gram: Gram, progress: Progress
    ) -> None:
        is_default = self.Cs is None and self.gammas is None and isinstance(self.cv, Integral)
        n_weighted = np.count_nonzero(data.weights)
        if not is_default or n_weighted <= _MAX_TUNING_ROWS // 2 or self.kernel == "precomputed":
            self._search_grid(data, self._make_scorer(data, groups, gram), progress)
            return
        coarse_sample = _subsample_data(data, groups, int(_COARSE_FRACTION * _MAX_TUNING_ROWS))
        self._search_grid(data, self._make_scorer(*coarse_sample), progress)
        fine_sample = (
            _subsample_data(data, groups, _MAX_TUNING_ROWS)
            if n_weighted > _MAX_TUNING_ROWS
            else (data, groups, gram)
        )
        self._rescore_top_candidates(self._make_scorer(*fine_sample), progress)

    def _make_scorer(self, data: TrainingData, groups: Any, gram: Gram) -> Scorer:
        splits = [
            (train, test)
            for train, test in resolve_cv(self.cv, data.X, data.codes, groups)
            if data.weights[train].any() and data.weights[test].any()
        ]
        if not splits:
            return lambda gamma, Cs: np.full(len(Cs), np.nan)
        validator = CrossValidationSVM(data.codes, splits, tol=self.tol, weights=data.weights)

        def score_path(gamma: float, Cs: np.ndarray) -> np.ndarray:
            kernel = Kernel.from_parameters(data.X, self.kernel, gamma, self.degree, self.coef0)
            predictions = validator.predict_path(KernelSource(data.X, kernel, gram), Cs)
            accuracies = [
                np.average(codes == data.codes[test], axis=1, weights=data.weights[test])
                for codes, test in zip(predictions, validator.test_indices, strict=True)
            ]
            return np.mean(accuracies, axis=0)

        return score_path

    def _search_grid(self, data: TrainingData, scorer: Scorer, progress: Progress) -> None:
        has_gamma = self.kernel not in ("linear", "precomputed")
        self.Cs_ = _check_grid("Cs", DEFAULT_CS if self.Cs is None else self.Cs)
        self.gammas_ = self._make_initial_gammas(data) if has_gamma else np.ones(1)
        self.scores_ = np.full((len(self.Cs_), len(self.gammas_)), np.nan)
        for g, gamma in enumerate(self.gammas_):
            progress("Tuning C and gamma", g, len(self.gammas_))
            self.scores_[:, g] = scorer(gamma, self.Cs_)
        for _ in range(0 if np.isnan(self.scores_).all() else 2):
            c, g = self._find_best_index()
            if self.gammas is None and has_gamma and self._is_peak_at_edge(self.scores_[c], g):
                index, gamma = (g + 1, self.gammas_[g] * 4) if g else (0, self.gammas_[0] / 4)
                self.scores_ = np.insert(self.scores_, index, scorer(gamma, self.Cs_), axis=1)
                self.gammas_ = np.insert(self.gammas_, index, gamma)
            elif self.Cs is None and self._is_peak_at_edge(self.scores_[:, g], c):
                index, C = (c + 1, self.Cs_[c] * 10) if c else (0, self.Cs_[0] / 10)
                # A large C is slow to fit, so a new C is scored at the best gamma only.
                row = np.full(len(self.gammas_), np.nan)
                row[g] = scorer(self.gammas_[g], np.array([C]))[0]
                self.scores_ = np.insert(self.scores_, index, row, axis=0)
                self.Cs_ = np.insert(self.Cs_, index, C)
        progress("Tuning C and gamma", len(self.gammas_), len(self.gammas_))

    def _rescore_top_candidates(self, scorer: Scorer, progress: Progress) -> None:
        ranks = np.argsort(-self.scores_, axis=None, kind="stable").argsort()
        is_top = ranks.reshape(self.scores_.shape) < _N_TOP_CANDIDATES
        self.scores_[:] = np.nan
        for g, gamma in enumerate(self.gammas_):
            progress("Scoring the best on more rows", g, len(self.gammas_))
            if is_top[:, g].any():
                self.scores_[is_top[:, g], g] = scorer(gamma, self.Cs_[is_top[:, g]])
        progress("Scoring the best on more rows", len(self.gammas_), len(self.gammas_))

    def _make_initial_gammas(self, data: TrainingData) -> np.ndarray:
        if self.gammas is not None:
            requested = np.atleast_1d(np.array(self.gammas, dtype=object))
            return _check_grid(
                "gammas",
                [Kernel.from_parameters(data.X, "rbf", value).gamma for value in requested],
            )
        X, weights = data.X, data.weights / data.weights.sum()
        if scipy.sparse.issparse(X):
            variance = (weights @ X.multiply(X) - (weights @ X) ** 2).sum()
        else:
            variance = (weights @ (X - weights @ X) ** 2).sum()
        return np.array(DEFAULT_RELATIVE_GAMMAS) / (variance if variance > 0 else 1.0)

    def _find_best_index(self) -> tuple[int, int]:
        if np.isnan(self.scores_).all():
            return len(self.Cs_) // 2, len(self.gammas_) // 2
        c, g = np.unravel_index(np.nanargmax(self.scores_.round(12)), self.scores_.shape)
        return int(c), int(g)

    @staticmethod
    def _is_peak_at_edge(scores: np.ndarray, best_index: int) -> bool:
        neighbour = {0: 1, len(scores) - 1: -2}.get(best_index)
        return neighbour is not None and not scores[neighbour] >= scores[best_index] - 1e-3


def _subsample_data(data: TrainingData, groups: Any, n_rows: int) -> tuple[TrainingData, Any, Gram]:
    """Return a systematic sample of each class, its groups, and a `Gram` of it."""
    weighted_rows = np.flatnonzero(data.weights)
    systematic = weighted_rows[
        subsample_systematic(data.codes[weighted_rows], max(1, n_rows - len(data.classes)))
    ]
    selected = np.union1d(systematic, np.unique(data.codes, return_index=True)[1])
    sample = data._replace(
        X=data.X[selected], codes=data.codes[selected], weights=data.weights[selected]
    )
    return sample, None if groups is None else np.asarray(groups)[selected], Gram(sample.X)


def _check_grid(name: str, values: Any) -> np.ndarray:
    grid = np.unique(np.array(values, dtype=float))
    if not grid.size or not (grid > 0).all() or not np.isfinite(grid).all():
        raise InputError(f"{name} is {values!r}. Give a list of positive numbers.")
    return grid

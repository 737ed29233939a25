"""The support vector classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import limit_blas_threads, limit_threads
from hypermargin.core.validation import (
    GROUPED_FIT_REQUESTS,
    check_groups,
    check_positive,
    check_sample_weight,
)
from hypermargin.svm.base import KernelEstimator
from hypermargin.svm.calibration import (
    PairCalibration,
    assign_calibration_folds,
    count_observations,
)
from hypermargin.svm.kernels.gram import Gram
from hypermargin.svm.multiclass import PAIRWISE, MulticlassStrategy
from hypermargin.svm.training import FitResult, SVMTrainer
from hypermargin.svm.validation import TrainingData, validate_training_data


class _UncalibratedError(InputError, NotFittedError):
    """Raised for the probabilities of a model that was fitted without them."""


def has_probabilities(estimator: Any) -> bool:
    """Return whether ``probability`` is on. scikit-learn's default, "deprecated", means off."""
    return bool(estimator.probability) and estimator.probability != "deprecated"


def check_probability_enabled(estimator: Any) -> bool:
    """Return True, or raise `AttributeError` as `available_if` requires."""
    if not has_probabilities(estimator):
        raise AttributeError("Probabilities need probability=True.")
    return True


class BaseSVC(ClassifierMixin, KernelEstimator):
    """The fitting, prediction and attributes that `SVC` and `NuSVC` share."""

    __metadata_request__fit = GROUPED_FIT_REQUESTS | {"gram": UNUSED}

    probability: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        gram: Gram | None = None,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Fit the SVM.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training data, or the square kernel matrix if `kernel` is "precomputed".
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplier of `C` for each sample. Samples with zero weight are ignored.
        groups : array-like of shape (n_samples,), default=None
            Group labels. A group is never split between calibration folds.
        gram : Gram, default=None
            Kernel cache created from the same `X`, shared with other fits.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit_from(None, X, y, sample_weight, groups, gram, progress)
        return self

    def _fit_from(
        self,
        start: np.ndarray | None,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any = None,
        gram: Gram | None = None,
        progress: Progress = ignore_progress,
    ) -> tuple[SVMTrainer, FitResult]:
        """Run `fit`. `start` has the initial coefficients, as fractions of their bounds."""
        solver = self._make_solver()
        if self.decision_function_shape not in ("ovr", "ovo"):
            shape = self.decision_function_shape
            raise InputError(f"decision_function_shape is {shape!r}. Choose 'ovr' or 'ovo'.")
        X, classes, codes, self.class_weight_, weights = self._validate_training_data(
            X, y, sample_weight
        )
        groups = check_groups(groups, len(codes))
        self.strategy_, rng = self._make_strategy(np.bincount(codes, weights) > 0)

        with limit_threads(self.n_jobs), limit_blas_threads():
            is_reused = len(classes) > 2 or has_probabilities(self)
            source = self._make_kernel_source(X, gram, self.strategy_.name, is_reused=is_reused)
            trainer = self._make_trainer(
                solver=solver,
                source=source,
                strategy=self.strategy_,
                codes=codes,
                weights=weights,
                progress=progress,
            )
            (result,) = trainer.fit(
                weights[None], None if start is None else start * trainer.bounds
            )
            self.calibration_ = None
            if has_probabilities(self):
                folds = assign_calibration_folds(codes, weights > 0, groups, rng)
                counts = count_observations(check_sample_weight(sample_weight, len(codes)))
                self.calibration_ = trainer.fit_calibration(result, folds, counts)

        self.decision_functions_, support = trainer.make_decision_functions(result)
        self.classes_, self.n_iter_ = classes, result.steps.astype(np.int32)
        self.n_support_ = np.bincount(codes[support], minlength=len(classes)).astype(np.int32)
        self._record_fit(X, support, solver, result.gap, result.steps)
        return trainer, result

    def predict(self, X: Any) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples or, if `kernel` is "precomputed", their kernel with the training samples.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            Predicted classes. With ``probability=True``, the most probable ones.
        """
        X = self._prepare_input(X)
        if self.calibration_ is not None:
            codes = self._map_decisions(
                X, lambda values: self._compute_probabilities(values).argmax(axis=1)
            )
        elif self.break_ties and len(self.classes_) > 2:
            codes = self._map_decisions(
                X, lambda values: self.strategy_.compute_scores(values).argmax(axis=1)
            )
        elif self.strategy_.name == "ovo":
            codes = self.decision_functions_.map_labels(
                X, self.strategy_.predict_by_vote, self.n_jobs
            )
        else:
            codes = self._map_decisions(X, self.strategy_.predict_codes)
        return self.classes_[codes]

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute decision scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, as in `predict`.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes), (n_samples, n_functions) or (n_samples,)
            The columns follow `decision_function_shape`. With two classes there is one score per
            sample, positive for ``classes_[1]``.
        """
        X = self._prepare_input(X)
        if self._is_sign_flipped:
            return self._map_decisions(X, lambda values: -values[0])
        if len(self.classes_) == 2:
            return self._map_decisions(
                X, lambda values: self.strategy_.compute_scores(values) @ [-1.0, 1.0]
            )
        is_raw = self.decision_function_shape == "ovo"
        return self._map_decisions(X, np.transpose if is_raw else self.strategy_.compute_scores)

    @available_if(check_probability_enabled)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute class probabilities. Requires ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, as in `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        X = self._prepare_input(X)
        if self.calibration_ is None:
            raise _UncalibratedError(
                "predict_proba is not available when fitted with probability=False. Fit it again."
            )
        return self._map_decisions(X, self._compute_probabilities)

    @available_if(check_probability_enabled)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Compute the logarithm of `predict_proba`. Requires ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, as in `predict`.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def dual_coef_(self) -> Any:
        if self.strategy_.name not in PAIRWISE:
            return super().dual_coef_
        # LIBSVM's layout: each support vector has one row for every other class.
        k, entries = len(self.classes_), self.decision_functions_.coefficients.tocoo()
        first, second = (pair_classes[entries.row] for pair_classes in np.triu_indices(k, 1))
        layout = np.zeros((k - 1, len(self.support_)))
        layout[np.where(entries.data > 0, second - 1, first), entries.col] = entries.data
        return self._to_sklearn_format(layout)

    @property
    def probA_(self) -> np.ndarray:
        calibration = self.calibration_
        return -calibration.slopes if isinstance(calibration, PairCalibration) else np.empty(0)

    @property
    def probB_(self) -> np.ndarray:
        calibration = self.calibration_
        return -calibration.offsets if isinstance(calibration, PairCalibration) else np.empty(0)

    @property
    def _is_sign_flipped(self) -> bool:
        """Whether to negate outputs: scikit-learn's binary SVC is positive for the higher class."""
        return len(self.classes_) == 2 and self.strategy_.name in PAIRWISE

    def _make_strategy(self, class_mask: np.ndarray) -> tuple[MulticlassStrategy, Any]:
        """Return the strategy, and the random generator of the calibration folds."""
        return MulticlassStrategy("ovo", class_mask), self._make_rng(False)

    def _validate_training_data(self, X: Any, y: Any, sample_weight: Any) -> TrainingData:
        return validate_training_data(self, X, y, sample_weight, balance_by_count=True)

    def _make_rng(self, is_required: bool) -> Any:
        needs_seed = is_required or has_probabilities(self)  # seeding takes as long as a small fit
        return check_random_state(self.random_state or 0) if needs_seed else None

    def _make_trainer(self, **fields: Any) -> SVMTrainer:
        """Return the trainer, given all fields of `SVMTrainer` but `C`."""
        raise NotImplementedError

    def _compute_probabilities(self, decisions: np.ndarray) -> np.ndarray:
        assert self.calibration_ is not None
        values = (
            decisions
            if self.strategy_.name in PAIRWISE
            else self.strategy_.compute_scores(decisions)
        )
        return self.calibration_.compute_probabilities(values, self.strategy_.class_mask)


class SVC(BaseSVC):
    """Soft-margin support vector classifier, a drop-in replacement for scikit-learn's.

    Parameters
    ----------
    C : float, default=1.0
        Penalty on margin violations. A sample's dual coefficient is at most `C` times its weight.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        Kernel function. A callable takes two sample matrices and returns their kernel matrix.
    degree : int, default=3
        Degree of the "poly" kernel.
    gamma : float or {"scale", "auto"}, default="scale"
        Coefficient of the "rbf", "poly" and "sigmoid" kernels. "scale" is
        ``1 / (n_features * X.var())``, and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    shrinking : bool, default=True
        Whether to use the shrinking heuristic on large problems.
    probability : bool, default=False
        Whether to calibrate probabilities by five-fold cross-validation. `predict` then returns
        the most probable class.
    tol : float, default=1e-3
        Maximum violation of the optimality conditions at convergence.
    cache_size : float, default=200
        Size of the kernel row cache, in megabytes.
    class_weight : dict or "balanced", default=None
        Multiplier of `C` for each class. "balanced" is inversely proportional to class frequency.
    verbose : bool, default=False
        Whether to print the numbers of steps and support vectors.
    max_iter : int, default=-1
        Maximum number of solver steps per problem; −1 means 100 million.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        "ovr" gives one score per class. "ovo" gives the raw value of each decision function, for
        any `multiclass`.
    break_ties : bool, default=False
        Whether to break tied votes by decision value instead of choosing the lower class.
    random_state : int or RandomState, default=None
        Seed of the calibration folds and of a generated `code`. None is a fixed seed.
    n_jobs : int, default=None
        Number of threads. None and −1 use all cores.
    multiclass : {"ovo", "ovr", "dag", "ecoc", "weston_watkins", "crammer_singer"}, default="ovo"
        Multiclass strategy.
    code : array-like of shape (n_classes, n_functions), default=None
        Code matrix of ±1 for "ecoc". None generates one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    class_weight_ : ndarray of shape (n_classes,)
        Multiplier of `C` for each class.
    support_ : ndarray of shape (n_SV,)
        Indices of the support vectors, sorted by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
        Support vectors. Empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,)
        Number of support vectors of each class.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_classes - 1, n_SV) or (n_functions, n_SV)
        Dual coefficients: in scikit-learn's layout for "ovo" and "dag", and otherwise with one row
        per decision function.
    coef_ : {ndarray, sparse matrix} of shape (n_functions, n_features)
        Feature weights. Only for the linear kernel.
    intercept_ : ndarray of shape (n_functions,)
        Bias of each decision function.
    probA_, probB_ : ndarray of shape (n_functions,)
        Platt scaling parameters. Empty unless `probability` is True and the strategy is pairwise.
    n_iter_ : ndarray of shape (n_problems,)
        Number of solver steps for each optimisation problem.
    fit_status_ : int
        0 if the solver converged, and 1 otherwise.
    shape_fit_ : tuple of int
        Shape of the training data.
    n_features_in_ : int
        Number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Feature names seen in `fit`, if `X` had string column names.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> hm.SVC(C=10).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        multiclass: str = "ovo",
        code: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.multiclass = multiclass
        self.code = code

    def _make_strategy(self, class_mask: np.ndarray) -> tuple[MulticlassStrategy, Any]:
        rng = self._make_rng(self.multiclass == "ecoc")
        return MulticlassStrategy.from_parameters(self.multiclass, class_mask, self.code, rng), rng

    def _make_trainer(self, **fields: Any) -> SVMTrainer:
        check_positive("C", self.C)
        return SVMTrainer(**fields, C=min(float(self.C), 1e300))

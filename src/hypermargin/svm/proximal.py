"""Least-squares SVMs: Fung and Mangasarian's proximal SVM, and Lee and Mangasarian's reduced one.

Minimising ½(‖w‖² + b²) + ½C Σ weight · (y − w·x − b)² is one linear system. One eigendecomposition
solves it for every C, and gives each row's leave-one-out value in closed form.
"""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import make_slices
from hypermargin.core.validation import FIT_REQUESTS, check_positive
from hypermargin.evaluation.sampling import subsample_stratified
from hypermargin.svm.decision_functions import DecisionFunctions
from hypermargin.svm.kernels.blocks import compute_kernel_block, slice_rows, take_rows
from hypermargin.svm.kernels.functions import Kernel
from hypermargin.svm.kernels.source import KernelSource
from hypermargin.svm.validation import to_dense, validate_prediction_data, validate_training_data

DEFAULT_CS = np.logspace(-4, 6, 21)
MAX_UNKNOWNS = 12_000
_MAX_SCALE_RATIO = 1e4  # features this large cause rounding errors that dominate the others
_CHUNK_VALUES = 4_000_000  # feature values in memory at once


class ProximalSolution(NamedTuple):
    coef: np.ndarray  # (n_features, n_functions)
    intercept: np.ndarray
    C: float
    held_out: np.ndarray  # (n_samples, n_functions) leave-one-out decision values


def solve_proximal(
    features: np.ndarray | Callable[[slice], np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray | None = None,
    Cs: Any = DEFAULT_CS,
) -> ProximalSolution:
    """Fit ±1 `targets` with the C in `Cs` that minimises the leave-one-out squared error.

    `targets` has shape (n_samples, n_functions). `features` is an (n_samples, n_features) array, or
    a function that returns a slice of its rows.
    """
    n, Cs = len(targets), np.atleast_1d(np.asarray(Cs, dtype=float))
    weights = np.ones(n) if weights is None else weights
    read_features = features if callable(features) else features.__getitem__

    def make_design(rows: slice) -> np.ndarray:
        return np.column_stack([to_dense(read_features(rows)), np.ones(rows.stop - rows.start)])

    n_unknowns = make_design(slice(0, 1)).shape[1]
    chunks = make_slices(n, max(256, _CHUNK_VALUES // n_unknowns))
    eigenvalues, eigenvectors, moments = _decompose_design(
        make_design, chunks, n_unknowns, targets, weights
    )
    shrinkage = 1 / (eigenvalues[:, None] + 1 / Cs)  # (rank, n_Cs)
    solutions = shrinkage[:, :, None] * moments[:, None, :]  # (rank, n_Cs, n_functions)

    def predict_leave_one_out(rows: slice, C_slice: slice) -> np.ndarray:
        scores = make_design(rows) @ eigenvectors
        fitted = np.tensordot(scores, solutions[:, C_slice], 1)
        leverage = (weights[rows, None] * (scores**2 @ shrinkage[:, C_slice]))[:, :, None]
        return (fitted - leverage * targets[rows, None]) / np.maximum(1 - leverage, 1e-12)

    # A second pass costs as much as the first, so cache the predictions for all Cs if they fit.
    should_cache = n * len(Cs) * targets.shape[1] <= _CHUNK_VALUES
    errors, cached = np.zeros(len(Cs)), []
    if len(Cs) > 1:
        for rows in chunks:
            predictions = predict_leave_one_out(rows, slice(None))
            errors += weights[rows] @ ((predictions - targets[rows, None]) ** 2).sum(axis=2)
            if should_cache:
                cached.append(predictions)
    best_index = int(errors.argmin())
    if cached:
        held_out = np.concatenate([chunk[:, best_index] for chunk in cached])
    else:
        held_out = np.concatenate(
            [
                predict_leave_one_out(rows, slice(best_index, best_index + 1))[:, 0]
                for rows in chunks
            ]
        )
    coefficients = eigenvectors @ solutions[:, best_index]
    return ProximalSolution(coefficients[:-1], coefficients[-1], float(Cs[best_index]), held_out)


def _decompose_design(
    make_design: Callable[[slice], np.ndarray],
    chunks: list[slice],
    n_unknowns: int,
    targets: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of AᵀWA, and AᵀWy in that basis."""
    n, sqrt_weights = len(targets), np.sqrt(weights)[:, None]
    if min(n_unknowns, n) > MAX_UNKNOWNS or (n < n_unknowns and n * n_unknowns > MAX_UNKNOWNS**2):
        raise InputError(
            f"{n:,} rows of {n_unknowns - 1:,} features or kernel columns exceed the limit of "
            f"{MAX_UNKNOWNS:,} unknowns. Use ReducedSVC with a smaller subset, or SVC."
        )
    if 2 * n < n_unknowns:
        left, singular, right = np.linalg.svd(
            sqrt_weights * make_design(slice(0, n)), full_matrices=False
        )
        return singular**2, right.T, singular[:, None] * (left.T @ (sqrt_weights * targets))
    scatter, moments = np.zeros((n_unknowns, n_unknowns)), np.zeros((n_unknowns, targets.shape[1]))
    for rows in chunks:
        block = sqrt_weights[rows] * make_design(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            scatter += block.T @ block
        moments += block.T @ (sqrt_weights[rows] * targets[rows])
    eigenvalues, eigenvectors = _decompose_scatter(scatter)
    return eigenvalues, eigenvectors, eigenvectors.T @ moments


def _decompose_scatter(scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return eigenvalues and eigenvectors, accurate even if feature scales differ widely."""
    scales = np.sqrt(scatter.diagonal())
    if not np.isfinite(scales).all():
        raise InputError("The features overflow. Scale them, for example with StandardScaler.")
    # The last column is the constant 1 of the bias.
    if scales.max() < _MAX_SCALE_RATIO * scales[-1]:
        eigenvalues, eigenvectors = np.linalg.eigh(scatter)
        return np.maximum(eigenvalues, 0), eigenvectors
    # A square root of the equilibrated matrix spans half as many orders of magnitude.
    divisors = np.where(scales > 0, scales, 1.0)
    eigenvalues, eigenvectors = np.linalg.eigh(scatter / np.outer(divisors, divisors))
    _, singular, right = np.linalg.svd(
        np.sqrt(np.maximum(eigenvalues, 0))[:, None] * eigenvectors.T * scales
    )
    return singular**2, right.T


class ProximalSVC(ClassifierMixin, BaseEstimator):
    """Proximal SVM: a least-squares classifier with one one-against-all function per class.

    Parameters
    ----------
    C : float, list of float or "auto", default="auto"
        Penalty on squared errors. From a list, the value with the lowest leave-one-out squared
        error is used. "auto" is 21 values from 1e-4 to 1e6.
    kernel : {"linear", "rbf", "poly", "sigmoid"}, default="linear"
        Kernel function. Unless it is "linear", the columns of the kernel matrix are the features.
    gamma : float or {"scale", "auto"}, default="scale"
        Kernel coefficient, as in `SVC`.
    degree : int, default=3
        Degree of the "poly" kernel.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    class_weight : dict or "balanced", default=None
        Weight of each class. "balanced" gives every class the same total weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Class labels.
    C_ : float
        Selected value of `C`.
    coef_ : ndarray of shape (n_functions, n_features) or (n_functions, n_kernel_columns)
        Weights. `n_functions` is 1 for two classes, and `n_classes` otherwise.
    intercept_ : ndarray of shape (n_functions,)
        Bias of each decision function.
    support_ : ndarray of shape (n_kernel_columns,)
        Indices of the samples that define the kernel columns. Not set for the linear kernel.
    loo_score_ : float
        Weighted leave-one-out accuracy at `C_`, with the kernel columns fixed.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> hm.ProximalSVC(kernel="rbf").fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    __metadata_request__fit = FIT_REQUESTS

    def __init__(
        self,
        *,
        C: Any = "auto",
        kernel: str = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress = ignore_progress
    ) -> Self:
        """Select `C` and fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training data.
        y : array-like of shape (n_samples,)
            Class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each sample's squared error.
        progress : callable, optional
            Unused; accepted for consistency with `SVC.fit`.

        Returns
        -------
        self : ProximalSVC
            The fitted estimator.
        """
        Cs = DEFAULT_CS if isinstance(self.C, str) and self.C == "auto" else np.ravel(self.C)
        for C in Cs.tolist() or [self.C]:
            check_positive("C", C)
        if self.kernel == "precomputed":
            raise InputError(
                "kernel='precomputed' is not supported. "
                "Pass the kernel matrix as X, with kernel='linear'."
            )
        X, classes, codes, _, weights = validate_training_data(self, X, y, sample_weight)
        kernel = Kernel.from_parameters(X, self.kernel, self.gamma, self.degree, self.coef0)
        positive_classes = np.arange(len(classes)) if len(classes) > 2 else np.array([1])
        targets = np.where(codes[:, None] == positive_classes, 1.0, -1.0)

        basis_indices = self._select_basis(codes, weights)
        self.decision_functions_ = None
        if basis_indices is None:
            solution = solve_proximal(X, targets, weights, Cs)
        else:
            source = KernelSource(X, kernel, force_float64=True, has_bias=False)
            basis = take_rows(source.float64_rows, basis_indices)

            def compute_features(rows: slice) -> np.ndarray:
                chunk = slice_rows(source.float64_rows, rows.start, rows.stop)
                return compute_kernel_block(kernel.parameters, chunk, basis)

            solution = solve_proximal(compute_features, targets, weights, Cs)
            indptr = np.arange(len(positive_classes) + 1) * len(basis_indices)
            indices = np.tile(np.arange(len(basis_indices)), len(positive_classes))
            self.support_ = basis_indices
            self.decision_functions_ = DecisionFunctions(
                *(kernel, source.origin, X[basis_indices].astype(np.float64), indptr, indices),
                *(solution.coef.T.ravel(), solution.intercept),
            )
        self.classes_, self.C_ = classes, solution.C
        self.coef_, self.intercept_ = solution.coef.T, solution.intercept
        self.class_mask_ = np.bincount(codes, weights) > 0
        is_correct = self._to_class_codes(solution.held_out) == codes
        self.loo_score_ = float(np.average(is_correct, weights=weights))
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute decision scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes there is one score per sample, positive for ``classes_[1]``.
        """
        scores = self._compute_scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Predict class labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The class with the highest score.
        """
        codes = self._to_class_codes(self._compute_scores(X))
        return self.classes_[codes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _select_basis(self, codes: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        """Return the rows whose kernel columns are the features, or None to use `X` directly."""
        return None if self.kernel == "linear" else np.flatnonzero(weights)

    def _compute_scores(self, X: Any) -> np.ndarray:
        X = validate_prediction_data(self, X)
        if self.decision_functions_ is None:
            return X @ self.coef_.T + self.intercept_
        return self.decision_functions_.map_decisions(X, np.transpose)

    def _to_class_codes(self, scores: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2:
            scores = np.column_stack([-scores, scores])
        return np.where(self.class_mask_, scores, -np.inf).argmax(axis=1)


class ReducedSVC(ProximalSVC):
    """Reduced SVM: the proximal SVM on the kernel columns of a random subset of the samples.

    Parameters
    ----------
    C : float, list of float or "auto", default="auto"
        Penalty on squared errors, as in `ProximalSVC`.
    kernel : {"rbf", "linear", "poly", "sigmoid"}, default="rbf"
        Kernel function.
    gamma : float or {"scale", "auto"}, default="scale"
        Kernel coefficient, as in `SVC`.
    degree : int, default=3
        Degree of the "poly" kernel.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    class_weight : dict or "balanced", default=None
        Weight of each class. "balanced" gives every class the same total weight.
    subset : float or int, default=0.1
        Fraction (float) or number (int) of samples. The subset is stratified, with at least one
        sample per class. 1.0 is equivalent to the kernel `ProximalSVC`.
    random_state : int or RandomState, default=None
        Seed of the subset. None is a fixed seed.

    Attributes
    ----------
    support_ : ndarray of shape (n_kernel_columns,)
        Indices of the samples in the subset.
    classes_, C_, coef_, intercept_, loo_score_
        As in `ProximalSVC`.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> hm.ReducedSVC(subset=0.2).fit(X, y).coef_.shape
    (3, 30)
    """

    def __init__(
        self,
        *,
        C: Any = "auto",
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        subset: float = 0.1,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            C=C, kernel=kernel, gamma=gamma, degree=degree, coef0=coef0, class_weight=class_weight
        )
        self.subset = subset
        self.random_state = random_state

    def _select_basis(self, codes: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
        check_positive("subset", self.subset)
        rows, rng = np.flatnonzero(weights), check_random_state(self.random_state or 0)
        is_count = isinstance(self.subset, Integral)
        if not is_count and isinstance(self.subset, Real) and self.subset > 1:
            raise InputError(
                f"subset is {self.subset}. Use a fraction up to 1.0, or an integer count."
            )
        count = int(self.subset) if is_count else round(self.subset * len(rows))
        class_count = len(np.unique(codes[rows]))
        return rows[subsample_stratified(codes[rows], max(count, class_count), rng)]

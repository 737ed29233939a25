"""Support vector regression.

With twin variables 0 ≤ α, α* ≤ Cw for each row, and β = α − α*, ε-SVR (Vapnik, 1995) solves

    maximise  y·β − ε Σ(α + α*) − ½ βᵀKβ   subject to  Σβ = 0.

ν-SVR (Schölkopf, Smola, Williamson and Bartlett, 2000) has no ε, and fixes Σα = Σα* = ν ΣCw / 2.
"""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import limit_blas_threads, limit_threads
from hypermargin.core.validation import (
    FIT_REQUESTS,
    check_fraction,
    check_positive,
    check_sample_weight,
)
from hypermargin.svm.base import KernelEstimator
from hypermargin.svm.solver.decomposition import TWO_SIDED, Problems
from hypermargin.svm.solver.starts import fill_in_order
from hypermargin.svm.validation import validate_features


class BaseSVR(RegressorMixin, KernelEstimator):
    """The fitting and prediction that `SVR` and `NuSVR` share."""

    __metadata_request__fit = FIT_REQUESTS

    C: float

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress = ignore_progress
    ) -> Self:
        """Fit the SVM.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training data, or the square kernel matrix if `kernel` is "precomputed".
        y : array-like of shape (n_samples,)
            Target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplier of each sample's bound. Samples with zero weight are ignored.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_positive("C", self.C)
        is_valid = type(y) is np.ndarray and y.dtype == float and bool(np.isfinite(y).all())
        X, y = validate_features(self, X, y, is_valid)
        y = y if is_valid else check_array(y, dtype=float, ensure_2d=False, input_name="y")
        bounds = min(float(self.C), 1e300) * check_sample_weight(sample_weight, len(y))
        rows = np.flatnonzero(bounds)
        indices, signs = np.tile(rows, 2), np.repeat([1.0, -1.0], len(rows))
        twins = Problems(np.array([0, len(indices)]), indices, signs, y[indices], has_twins=True)
        problems, start = self._complete_problem(twins, bounds[rows])
        with limit_threads(self.n_jobs), limit_blas_threads():
            self._fit_function(X, self._make_kernel_source(X), problems, bounds, start, progress)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict target values.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples or, if `kernel` is "precomputed", their kernel with the training samples.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
        """
        return self._compute_function(X)

    def _complete_problem(self, twins: Problems, bounds: np.ndarray) -> tuple[Problems, Any]:
        """Return the problem and its start, given `twins` whose linear term is y."""
        raise NotImplementedError


class SVR(BaseSVR):
    """ε-support vector regression, a drop-in replacement for scikit-learn's.

    Parameters
    ----------
    C : float, default=1.0
        Penalty on errors beyond `epsilon`.
    epsilon : float, default=0.1
        Errors up to this size, in the target's unit, cost nothing.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.

    Attributes
    ----------
    support_, support_vectors_, dual_coef_, coef_, intercept_, n_support_, fit_status_, shape_fit_
        As in `SVC`, for one decision function.
    n_iter_ : int
        Number of solver steps.

    Examples
    --------
    >>> import hypermargin as hm
    >>> hm.SVR(kernel="linear", epsilon=0).fit([[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2)
    array([5.])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _complete_problem(self, twins: Problems, bounds: np.ndarray) -> tuple[Problems, Any]:
        if not (isinstance(self.epsilon, Real) and 0 <= self.epsilon < np.inf):
            raise InputError(f"epsilon is {self.epsilon!r}. It must be a finite number >= 0.")
        return twins._replace(linear=twins.linear - self.epsilon * twins.signs), None


class NuSVR(BaseSVR):
    """ν-support vector regression, a drop-in replacement for scikit-learn's.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]: an upper bound on the fraction of errors beyond the fitted ε, and a lower bound
        on the fraction of support vectors.
    C : float, default=1.0
        Penalty on those errors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.

    Attributes
    ----------
    support_, support_vectors_, dual_coef_, coef_, intercept_, n_support_, fit_status_, shape_fit_
        As in `SVC`, for one decision function.
    n_iter_ : int
        Number of solver steps.

    Examples
    --------
    >>> import hypermargin as hm
    >>> hm.NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 2, 3]).predict([[4]]).round(2)
    array([5.])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _complete_problem(self, twins: Problems, bounds: np.ndarray) -> tuple[Problems, Any]:
        check_fraction("nu", self.nu)
        check_positive("C", self.C, finite=True)
        # The largest and the smallest targets are the likeliest to lie outside the tube.
        order, total = np.argsort(twins.linear[: len(bounds)]), self.nu * bounds.sum() / 2
        start = np.r_[
            fill_in_order(bounds, order[::-1], total), -fill_in_order(bounds, order, total)
        ]
        return twins._replace(constraint=TWO_SIDED), start

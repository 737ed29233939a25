"""The one-class SVM of Schölkopf, Platt, Shawe-Taylor, Smola and Williamson (2001).

With w the rows' weights, it solves

    minimise  ½ βᵀKβ   subject to  0 ≤ β ≤ w,  Σβ = ν Σw.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import limit_blas_threads, limit_threads
from hypermargin.core.validation import FIT_REQUESTS, check_fraction, check_sample_weight
from hypermargin.svm.base import KernelEstimator
from hypermargin.svm.solver.decomposition import FIXED_SUM, Problems
from hypermargin.svm.solver.starts import fill_in_order
from hypermargin.svm.validation import validate_unlabelled_features


class OneClassSVM(OutlierMixin, KernelEstimator):
    """Outlier detector that bounds the data's support, a drop-in replacement for scikit-learn's.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]: an upper bound on the fraction of training rows outside the boundary, and a
        lower bound on the fraction of support vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` minus `decision_function`.
    support_, support_vectors_, dual_coef_, coef_, intercept_, n_support_, fit_status_, shape_fit_
        As in `SVC`, for one decision function.
    n_iter_ : int
        Number of solver steps.

    Examples
    --------
    >>> import hypermargin as hm
    >>> hm.OneClassSVM(nu=0.5).fit([[0.0], [0.4], [0.5], [0.6], [1.0]]).predict([[0.45], [9]])
    array([ 1, -1])
    """

    __metadata_request__fit = FIT_REQUESTS

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        progress: Progress = ignore_progress,
    ) -> Self:
        """Fit the SVM.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training data, or the square kernel matrix if `kernel` is "precomputed".
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplier of each sample's bound. Samples with zero weight are ignored.
        progress : callable, optional
            Called as ``progress(stage, done, total)``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_fraction("nu", self.nu)
        X = validate_unlabelled_features(self, X)
        with limit_threads(self.n_jobs), limit_blas_threads():
            source = self._make_kernel_source(X, has_zero_sum=False)
            weights = check_sample_weight(sample_weight, source.X.shape[0])
            rows = np.flatnonzero(weights)
            signs, linear = np.ones(len(rows)), np.zeros(len(rows))
            problems = Problems(np.array([0, len(rows)]), rows, signs, linear, FIXED_SUM)
            start = fill_in_order(weights[rows], np.arange(len(rows)), self.nu * weights.sum())
            self._fit_function(X, source, problems, weights, start, progress)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute scores that are positive inside the boundary, and negative outside.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples or, if `kernel` is "precomputed", their kernel with the training samples.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
        """
        return self._compute_function(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Compute `decision_function` without its offset.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples or, if `kernel` is "precomputed", their kernel with the training samples.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Predict 1 for an inlier, and −1 for an outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples or, if `kernel` is "precomputed", their kernel with the training samples.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) > 0, 1, -1)

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_

"""Kernel functions, and conversion of features to the row representations of `blocks`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from hypermargin.core.devices import get_namespace
from hypermargin.core.errors import InputError
from hypermargin.svm.kernels.blocks import (
    DenseRows,
    KernelParameters,
    KernelRows,
    PrecomputedRows,
    SparseRows,
)
from hypermargin.svm.validation import to_dense

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")

# Sparse input with few features or a high density is faster as a dense array, and hardly larger.
_MAX_DENSE_FEATURES, _MIN_DENSE_DENSITY = 256, 0.1


@dataclass
class Kernel:
    """A kernel function with numeric parameters."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @classmethod
    def from_parameters(
        cls, X: Any, name: str, gamma: float | str, degree: int = 3, coef0: float = 0.0
    ) -> Kernel:
        """Create a kernel from scikit-learn's parameters; `gamma` may be "scale" or "auto"."""
        if name not in KERNELS:
            raise InputError(f"kernel is {name!r}. Choose one of {', '.join(KERNELS)}.")
        if gamma not in ("scale", "auto") and (isinstance(gamma, str) or not 0 <= gamma < np.inf):
            raise InputError(f"gamma is {gamma!r}. Use 'scale', 'auto' or a finite number >= 0.")
        if name in ("linear", "precomputed"):
            return cls(name)
        if gamma == "scale":
            variance = _compute_variance(X)
            gamma = 1 / (X.shape[1] * variance) if variance > 0 else 1.0
        elif gamma == "auto":
            gamma = 1 / X.shape[1]
        return cls(name, float(gamma), int(degree), float(coef0))

    @property
    def parameters(self) -> KernelParameters:
        return KernelParameters(KERNELS.index(self.name), self.gamma, self.coef0, self.degree)

    @property
    def supports_float32(self) -> bool:
        """Whether `gamma`, and so the relevant squared norms, are well within float32's range."""
        return self.name in ("rbf", "poly", "sigmoid") and 1e-25 < self.gamma < 1e25

    def estimate_rounding_errors(self, norms: np.ndarray) -> np.ndarray:
        """Estimate the typical float32 error of the kernel values of rows with squared `norms`."""
        epsilon = float(np.finfo(np.float32).eps)
        magnitudes = self.gamma * (
            norms.astype(np.float64) + norms.sum(dtype=float) / max(len(norms), 1)
        )
        if self.name == "poly":
            return epsilon * self.degree * (magnitudes / 2 + abs(self.coef0)) ** self.degree
        return epsilon * (0.5 + magnitudes)


def _compute_variance(X: Any) -> float:
    if scipy.sparse.issparse(X):
        return float(X.multiply(X).mean() - X.mean() ** 2)
    deviations = (X - X.sum(dtype=np.float64) / X.size).ravel("K")  # a third of the time of X.var
    with np.errstate(over="ignore"):
        return float(deviations @ deviations / X.size)


def should_stay_sparse(X: Any) -> bool:
    return (
        scipy.sparse.issparse(X)
        and X.shape[1] > _MAX_DENSE_FEATURES
        and X.nnz < _MIN_DENSE_DENSITY * X.shape[0] * X.shape[1]
    )


def compute_centre(X: Any) -> np.ndarray:
    """Compute an origin that limits cancellation in squared distances; 0 if `X` stays sparse."""
    if should_stay_sparse(X) or not X.shape[0]:
        return np.zeros(X.shape[1])
    mean = np.asarray(X.sum(axis=0, dtype=np.float64)).ravel() / X.shape[0]
    # Clip the mean to a trimmed range, so that one outlier cannot move it far from the other rows.
    sample = np.sort(to_dense(X[:: -(-X.shape[0] // 24)]), axis=0)
    n_trimmed = len(sample) // 8
    return np.minimum(np.maximum(mean, sample[n_trimmed]), sample[-1 - n_trimmed])


def make_dense_rows(X: Any, origin: np.ndarray | float, dtype: type = np.float64) -> DenseRows:
    xp = get_namespace(X)
    points = xp.empty(X.shape, dtype)
    xp.subtract(to_dense(X), origin, out=points)
    return DenseRows(points, xp.einsum("ij,ij->i", points, points))


def make_sparse_rows(X: Any) -> SparseRows:
    X = scipy.sparse.csr_array(X, dtype=np.float64)
    norms = np.asarray(X.multiply(X).sum(axis=1)).ravel()
    indices, indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return SparseRows(X.data.copy(), indices, indptr, X.shape[1], np.arange(X.shape[0]), norms)


def make_precomputed_rows(matrix: np.ndarray) -> PrecomputedRows:
    values = np.array(matrix, np.float32, order="C", copy=None if matrix.flags.writeable else True)
    return PrecomputedRows(values, np.arange(len(values)), np.zeros(len(values), np.float32))


def make_float64_rows(X: Any, origin: np.ndarray | float) -> KernelRows:
    """Convert `X` to float64 rows, sparse if `should_stay_sparse` and otherwise dense."""
    return make_sparse_rows(X) if should_stay_sparse(X) else make_dense_rows(X, origin)

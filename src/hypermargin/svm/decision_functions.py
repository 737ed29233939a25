"""Trained decision functions, which share one set of support vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from hypermargin.core.devices import get_namespace, is_on_gpu, map_chunks
from hypermargin.core.threads import get_thread_count, make_slices, thread_map
from hypermargin.svm.kernels.blocks import (
    TILE_COLUMNS,
    KernelRows,
    add_kernel_expansion,
    compute_kernel_values,
)
from hypermargin.svm.kernels.functions import (
    Kernel,
    make_dense_rows,
    make_sparse_rows,
    should_stay_sparse,
)
from hypermargin.svm.kernels.source import KernelSource

DECISION_TOLERANCE = 1e-3
"""Decision values are within this of their float64 values, whatever the batch or thread count."""

_ERROR_BOUND_FACTOR = 6  # times the typical error
# Below this cost, in kernel values times features, float32 and threads save no time.
_MAX_SMALL_COST = 5_000_000
_MAX_NORM_RATIO = 2  # relative to the largest support vector norm
_MAX_TILE_DECISIONS = 2_000_000


@dataclass
class DecisionFunctions:
    """Decision functions ``Σ weight · kernel(vector, x) + bias``.

    Function m uses the vectors ``indices[indptr[m]:indptr[m + 1]]``, which are sorted. `origin` is
    subtracted from both vectors and inputs.
    """

    kernel: Kernel
    origin: np.ndarray
    vectors: Any
    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    # A slot keeps the cache of derived values out of the saved state.
    __slots__ = ("__dict__", "_derived")

    @classmethod
    def from_source(cls, source: KernelSource, support: np.ndarray, *arrays: np.ndarray) -> Self:
        """Use the rows `support` of `source` as the vectors. `arrays` are the remaining fields."""
        if source.kernel.name == "precomputed":
            return cls(source.kernel, np.empty(0), np.empty((len(support), 0)), *arrays)
        vectors = source.X[support].astype(np.float64, copy=False)
        return cls(source.kernel, source.origin, vectors, *arrays)

    @classmethod
    def merge(cls, parts: Sequence[Self], supports: Sequence[np.ndarray]) -> Self:
        """Concatenate `parts`, which have one kernel and origin, and store shared vectors once.

        Each of `supports` has the training row of each of its part's dense vectors.
        """
        rows = np.unique(np.concatenate(supports))
        vectors, blocks = np.empty((len(rows), parts[0].vectors.shape[1])), []
        for part, support in zip(parts, supports, strict=True):
            positions = np.searchsorted(rows, support)
            vectors[positions] = part.vectors
            arrays = part.weights, positions[part.indices], part.indptr
            blocks.append(scipy.sparse.csr_array(arrays, (len(part.biases), len(rows))))
        matrix = scipy.sparse.vstack(blocks, "csr").sorted_indices()
        biases = np.concatenate([part.biases for part in parts])
        arrays = matrix.indptr, matrix.indices, matrix.data
        return cls(parts[0].kernel, parts[0].origin, vectors, *arrays, biases)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    @property
    def coefficients(self) -> scipy.sparse.csr_array:
        """The weights, as a matrix of shape (n_functions, n_vectors)."""
        shape = len(self.biases), self.vectors.shape[0]
        return scipy.sparse.csr_array((self.weights, self.indices, self.indptr), shape)

    @property
    def normal_vectors(self) -> np.ndarray:
        """The normal vector of each function's hyperplane, for the linear kernel."""

        def compute_normals() -> np.ndarray:
            if self._is_sparse:
                return (self.coefficients @ self.vectors).toarray()
            return self.coefficients @ make_dense_rows(self.vectors, self.origin).points

        return self._get_cached("normal_vectors", compute_normals)

    def map_decisions(
        self,
        X: Any,
        transform: Callable[[np.ndarray], np.ndarray],
        n_jobs: int | None = None,
        tolerance: float = DECISION_TOLERANCE,
    ) -> np.ndarray:
        """Concatenate `transform` of the (n_functions, n_rows) decisions of each tile of `X`."""

        def transform_tile(tile: Any, allow_float32: bool) -> np.ndarray:
            allow_float32 = allow_float32 and self._error_bounds.max() < tolerance
            return transform(
                self.compute_decisions(tile, np.float32 if allow_float32 else np.float64)
            )

        return self._map_tiles(X, transform_tile, n_jobs)

    def map_labels(
        self,
        X: Any,
        vote: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Predict class codes with `vote`, repeating uncertain float32 votes in float64.

        ``vote(decisions, errors)`` returns the codes, and whether `errors` could change each.
        """

        def predict_tile(tile: Any, allow_float32: bool) -> np.ndarray:
            if allow_float32 and self._error_bounds.max() < 0.2:
                labels, is_uncertain = vote(
                    self.compute_decisions(tile, np.float32), self._error_bounds
                )
                if is_uncertain.any():
                    labels[is_uncertain] = vote(
                        self.compute_decisions(tile[is_uncertain]), self._error_bounds
                    )[0]
                return labels
            return vote(self.compute_decisions(tile), self.biases)[0]

        return self._map_tiles(X, predict_tile, n_jobs)

    def compute_decisions(self, X: Any, dtype: type = np.float64) -> np.ndarray:
        """Compute the (n_functions, n_samples) decision values from `dtype` kernel values."""
        xp = get_namespace(X)
        out = xp.empty((len(self.biases), X.shape[0]))
        out[:] = xp.asarray(self.biases[:, None])
        if self.kernel.name == "precomputed":
            out += self.coefficients @ X.T
        elif self.kernel.name == "linear":
            out += (
                self.normal_vectors
                @ (X if self._is_sparse else make_dense_rows(X, self.origin).points).T
            )
        else:
            vectors = self._get_cached(dtype, lambda: self._make_rows(self.vectors, dtype))
            max_norm = vectors.norms.max(initial=0)
            arrays = self._get_cached("arrays", self._copy_coefficient_arrays)
            with np.errstate(over="ignore"):
                rows = self._make_rows(X, dtype)
            if is_on_gpu(X):  # on a GPU, a dense product is faster than a sparse one
                vectors = vectors._make(map(xp.asarray, vectors))
                weights = xp.asarray(self._get_cached("weights", self.coefficients.toarray))
                out += weights @ compute_kernel_values(self.kernel.parameters, vectors, rows)
            else:
                add_kernel_expansion(self.kernel.parameters, vectors, *arrays, rows, out)
            if dtype is np.float32:
                # The error bound holds only near the vectors, and outliers may overflow.
                is_outlier = rows.norms > _MAX_NORM_RATIO**2 * max_norm
                if is_outlier.any():
                    out[:, is_outlier] = self.compute_decisions(X[is_outlier])
        return out

    def _map_tiles(
        self, X: Any, function: Callable[[Any, bool], np.ndarray], n_jobs: int | None
    ) -> np.ndarray:
        n = X.shape[0]
        is_small = n * self.vectors.shape[0] * (X.shape[1] + 20) < _MAX_SMALL_COST
        allow_float32 = not is_small and not self._is_sparse and self.kernel.supports_float32
        max_rows = max(16, min(2 * TILE_COLUMNS, _MAX_TILE_DECISIONS // len(self.biases)))
        if self.kernel.name == "linear":
            max_rows *= 4
        if is_small and n <= max_rows:
            return function(X, allow_float32)
        if is_on_gpu(X):
            width = 3 * self.vectors.shape[0] + 12 * len(self.biases)
            return np.concatenate(
                map_chunks(lambda chunk: function(X[chunk], allow_float32), X, max_rows, width)
            )
        n_threads = get_thread_count(n_jobs)
        size = -(-n // (n_threads * -(-n // (n_threads * max_rows))))
        size += -size % 16
        return np.concatenate(
            thread_map(
                lambda chunk: function(X[chunk], allow_float32), make_slices(n, size), n_jobs
            )
        )

    @property
    def _is_sparse(self) -> bool:
        return should_stay_sparse(self.vectors) and not self.origin.any()

    @property
    def _error_bounds(self) -> np.ndarray:
        """A bound on each function's error with float32 kernel values."""

        def compute_bounds() -> np.ndarray:
            with np.errstate(over="ignore", invalid="ignore"):
                vectors = self._get_cached(
                    np.float32, lambda: self._make_rows(self.vectors, np.float32)
                )
                squares = (
                    self.weights * self.kernel.estimate_rounding_errors(vectors.norms)[self.indices]
                ) ** 2
            function_indices = np.repeat(np.arange(len(self.biases)), np.diff(self.indptr))
            return _ERROR_BOUND_FACTOR * np.sqrt(
                np.bincount(function_indices, squares, len(self.biases))
            )

        return self._get_cached("errors", compute_bounds)

    def _make_rows(self, X: Any, dtype: type) -> KernelRows:
        origin = get_namespace(X).asarray(self.origin)
        return make_sparse_rows(X) if self._is_sparse else make_dense_rows(X, origin, dtype)

    def _copy_coefficient_arrays(self) -> tuple[np.ndarray, ...]:
        # A loaded model's arrays may be read-only, which would compile a separate signature.
        return self.indptr.astype(np.int64), self.indices.astype(np.int64), self.weights.copy()

    def _get_cached(self, key: Any, compute_value: Callable[[], Any]) -> Any:
        if not hasattr(self, "_derived"):
            self._derived: dict[Any, Any] = {}
        if key not in self._derived:
            self._derived[key] = compute_value()
        return self._derived[key]

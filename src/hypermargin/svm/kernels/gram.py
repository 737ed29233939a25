"""A cache of inner products and kernel matrices, shared by fits on the same rows."""

import threading
from operator import attrgetter
from typing import Any

import numpy as np
import scipy.sparse
from cachetools import LRUCache

from hypermargin.core.errors import InputError
from hypermargin.core.threads import limit_blas_threads, make_slices, thread_map
from hypermargin.svm.kernels.blocks import (
    KernelParameters,
    KernelRows,
    apply_kernel,
    compute_kernel_block,
    slice_rows,
)
from hypermargin.svm.kernels.functions import Kernel, compute_centre, make_float64_rows

_CHUNK_ROWS = 128


class Gram:
    """A cache of the inner products and kernel matrices of the rows of `X`.

    Pass it as ``SVC.fit(X, y, gram=gram)``. Fits with any labels, weights, `C` and `gamma` reuse
    it. If one kernel matrix exceeds `memory`, nothing is cached and fits run as without a `Gram`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The training data of every fit that uses this cache.
    memory : float, default=400
        Maximum size of the cache, in megabytes. The least recently used matrix is evicted first.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> gram = hm.Gram(X)
    >>> [round(hm.SVC(C=C).fit(X, y, gram=gram).score(X, y), 2) for C in (1, 10)]
    [0.97, 0.99]
    """

    def __init__(self, X: Any, memory: float = 400) -> None:
        self.X = X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)
        self.memory = memory
        self._cache: LRUCache[Any, np.ndarray] = LRUCache(memory * 1e6, attrgetter("nbytes"))
        self._lock = threading.Lock()

    def check_rows(self, X: Any) -> None:
        """Check that `X` equals the data that this cache was created from.

        Parameters
        ----------
        X : {ndarray, sparse matrix} of shape (n_samples, n_features)

        Raises
        ------
        InputError
            If the shape or any value differs.
        """
        if X is not self.X and (X.shape != self.X.shape or (X != self.X).sum()):
            raise InputError("gram was made from other rows than X. Pass gram=Gram(X).")

    def get_matrix(self, kernel: Kernel, centred: bool) -> np.ndarray | None:
        """Return the kernel matrix, computing it in float64 if it is not cached.

        Parameters
        ----------
        kernel : Kernel
            The kernel function.
        centred : bool
            Whether to centre the rows first.

        Returns
        -------
        matrix : float32 ndarray of shape (n_samples, n_samples) or None
            None if the matrix would exceed `memory`.
        """
        n = self.X.shape[0]
        if 4 * n * n > self.memory * 1e6:
            return None
        with self._lock:
            key = (kernel.parameters, centred)
            if key not in self._cache:
                self._cache[key] = self._compute_matrix(kernel.parameters, centred)
            return self._cache[key]

    def _compute_matrix(self, parameters: KernelParameters, centred: bool) -> np.ndarray:
        rows = make_float64_rows(self.X, compute_centre(self.X) if centred else 0.0)
        n = len(rows.norms)
        if 12 * n * n > self.memory * 1e6:
            return compute_kernel_matrix(parameters, rows)
        if centred not in self._cache:
            linear = Kernel("linear").parameters
            self._cache[centred] = _compute_symmetric_matrix(linear, rows, np.float64)
        products = self._cache[centred]
        matrix = np.empty((n, n), np.float32)

        def fill_chunk(chunk: slice) -> None:
            block = products[chunk].copy()
            apply_kernel(parameters, block, rows.norms[chunk], rows.norms)
            matrix[chunk] = block

        thread_map(fill_chunk, make_slices(n, _CHUNK_ROWS // 2))
        return matrix


def compute_kernel_matrix(parameters: KernelParameters, rows: KernelRows) -> np.ndarray:
    """Compute the full kernel matrix of `rows`, in float32."""
    return _compute_symmetric_matrix(parameters, rows, np.float32)


def _compute_symmetric_matrix(
    parameters: KernelParameters, rows: KernelRows, dtype: type
) -> np.ndarray:
    n = len(rows.norms)
    if n <= _CHUNK_ROWS:
        with limit_blas_threads(), np.errstate(over="ignore"):
            return compute_kernel_block(parameters, rows, rows).astype(dtype, copy=False)
    matrix: np.ndarray = np.empty((n, n), dtype)

    def fill_chunk(chunk: slice) -> None:
        block = compute_kernel_block(
            parameters, slice_rows(rows, chunk.start, n), slice_rows(rows, chunk.start, chunk.stop)
        )
        with np.errstate(over="ignore"):  # `KernelSource` rejects a matrix that overflows
            matrix[chunk.start :, chunk] = block
            matrix[chunk, chunk.start :] = block.T

    thread_map(fill_chunk, make_slices(n, _CHUNK_ROWS))
    return matrix

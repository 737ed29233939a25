"""The source and precision of the kernel values that a fit uses."""

from functools import cached_property
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.svm.kernels.blocks import KernelParameters, KernelRows
from hypermargin.svm.kernels.functions import (
    Kernel,
    compute_centre,
    make_dense_rows,
    make_float64_rows,
    make_precomputed_rows,
    should_stay_sparse,
)
from hypermargin.svm.kernels.gram import Gram, compute_kernel_matrix

# Up to this many rows, the full kernel matrix is cheaper than computing rows on demand: for one
# problem, and for several.
_MAX_SINGLE_USE_ROWS, _MAX_FULL_MATRIX_ROWS = 192, 700
# With a larger rounding error, float32 kernel values are unusable even as an approximation.
_MAX_FLOAT32_ERROR = 1e-3


class KernelSource:
    """The training rows under one kernel.

    Parameters
    ----------
    X : the training rows, or their kernel matrix if `kernel` is "precomputed"
    gram : a cache shared with other fits, if any
    force_float64 : never use float32 inner products; cheap where each kernel row is reused often
    has_bias : whether the decision functions have a bias, which lets a linear kernel be centred
    is_reused : whether several problems will be solved on these rows

    Attributes
    ----------
    parameters, rows : the inputs of the solver
    rounding_errors : the typical error of each row's kernel values, or None if they are exact
    origin : the point subtracted from the rows
    """

    def __init__(
        self,
        X: Any,
        kernel: Kernel,
        gram: Gram | None = None,
        force_float64: bool = False,
        has_bias: bool = True,
        is_reused: bool = True,
    ) -> None:
        self.X, self.kernel = X, kernel
        centred = kernel.name == "rbf" or (kernel.name == "linear" and has_bias)
        self.origin = compute_centre(X) if centred else np.zeros(X.shape[1])
        self.parameters: KernelParameters = kernel.parameters
        self.rounding_errors: np.ndarray | None = None
        self.rows: KernelRows

        matrix = X if kernel.name == "precomputed" else None
        if matrix is None and gram is not None:
            matrix = gram.get_matrix(kernel, centred)
        max_rows = _MAX_FULL_MATRIX_ROWS if is_reused else _MAX_SINGLE_USE_ROWS
        if matrix is None and X.shape[0] <= max_rows:
            matrix = compute_kernel_matrix(self.parameters, self.float64_rows)
        if matrix is not None:
            self.parameters = Kernel("precomputed").parameters
            self.rows = make_precomputed_rows(matrix)
            self._check_overflow(self.rows.matrix.diagonal())
        elif (
            force_float64
            or not kernel.supports_float32
            or should_stay_sparse(X)
            or not self._try_float32_rows()
        ):
            self.rows = self.float64_rows
            self._check_overflow(
                kernel.estimate_rounding_errors(self.rows.norms) / np.finfo(np.float32).eps
            )

    @cached_property
    def float64_rows(self) -> KernelRows:
        return make_float64_rows(self.X, self.origin)

    def _try_float32_rows(self) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            self.rows = make_dense_rows(self.X, self.origin, np.float32)
            errors = self.kernel.estimate_rounding_errors(self.rows.norms)
        if errors.max() < _MAX_FLOAT32_ERROR:
            self.rounding_errors = errors
        return self.rounding_errors is not None

    def _check_overflow(self, magnitudes: np.ndarray) -> None:
        if not np.abs(magnitudes).max() < 1e30:
            raise InputError(
                f"The {self.kernel.name} kernel overflows on this data. "
                "Scale the features, for example with StandardScaler."
            )

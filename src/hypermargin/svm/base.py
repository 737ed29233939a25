"""What the estimators of the LIBSVM family share: kernels, the solver, and fitted attributes."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress
from hypermargin.core.validation import check_count, check_positive
from hypermargin.svm.decision_functions import DecisionFunctions
from hypermargin.svm.kernels.functions import Kernel
from hypermargin.svm.kernels.gram import Gram
from hypermargin.svm.kernels.source import KernelSource
from hypermargin.svm.multiclass import JOINT, PAIRWISE
from hypermargin.svm.solver.decomposition import Problems
from hypermargin.svm.solver.scheduler import Solver
from hypermargin.svm.validation import to_dense, validate_prediction_data


class KernelEstimator(BaseEstimator):
    """The base class of `SVC`, `NuSVC`, `SVR`, `NuSVR` and `OneClassSVM`."""

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool
    max_iter: int
    n_jobs: int | None
    decision_functions_: DecisionFunctions

    @property
    def support_vectors_(self) -> Any:
        precomputed = self.decision_functions_.kernel.name == "precomputed"
        return np.empty((0, 0)) if precomputed else self.decision_functions_.vectors

    @property
    def dual_coef_(self) -> Any:
        return self._to_sklearn_format(self.decision_functions_.coefficients.toarray())

    @property
    def intercept_(self) -> np.ndarray:
        functions = self.decision_functions_
        biases = functions.biases
        if functions.kernel.name == "linear":
            biases = biases - functions.normal_vectors @ functions.origin
        return -biases if self._is_sign_flipped else biases

    @property
    def coef_(self) -> Any:
        if self.decision_functions_.kernel.name != "linear":
            raise AttributeError("coef_ exists only for the linear kernel.")
        coefficients = self._to_sklearn_format(self.decision_functions_.normal_vectors)
        # It is a copy, so a write would silently have no effect.
        is_sparse = scipy.sparse.issparse(coefficients)
        (coefficients.data if is_sparse else coefficients).flags.writeable = False
        return coefficients

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @property
    def _is_sign_flipped(self) -> bool:
        return False

    def _to_sklearn_format(self, matrix: np.ndarray) -> Any:
        matrix = -matrix if self._is_sign_flipped else matrix.copy()
        sparse = scipy.sparse.issparse(self.decision_functions_.vectors)
        return scipy.sparse.csr_matrix(matrix) if sparse else matrix

    def _make_solver(self) -> Solver:
        for name in "tol", "cache_size":
            check_positive(name, getattr(self, name))
        check_count("degree", self.degree, 0)
        check_count("max_iter", self.max_iter, -1)
        return Solver(float(self.tol), int(self.max_iter), self.cache_size, bool(self.shrinking))

    def _make_kernel_source(
        self,
        X: Any,
        gram: Gram | None = None,
        strategy: str = "ovo",
        has_zero_sum: bool = True,
        is_reused: bool = False,
    ) -> KernelSource:
        if callable(self.kernel) or self.kernel == "precomputed":
            if scipy.sparse.issparse(X) and not callable(self.kernel):
                raise InputError("A precomputed kernel cannot be sparse. Pass X.toarray().")
            matrix = self._call_kernel(X, X) if callable(self.kernel) else X
            if matrix.shape[0] != matrix.shape[1]:
                raise InputError(
                    f"A kernel matrix must be square, but its shape is {matrix.shape}."
                )
            return KernelSource(matrix, Kernel("precomputed"))
        kernel = Kernel.from_parameters(X, self.kernel, self.gamma, self.degree, self.coef0)
        if gram is not None:
            gram.check_rows(X)
        elif strategy not in PAIRWISE:  # every problem uses every row
            gram = Gram(X, self.cache_size)
        is_joint = strategy in JOINT
        return KernelSource(
            X, kernel, gram, is_joint, has_zero_sum and not is_joint, is_reused or is_joint
        )

    def _call_kernel(self, X: Any, training_rows: Any) -> np.ndarray:
        matrix = to_dense(self.kernel(X, training_rows)).astype(float, copy=False)
        if matrix.shape != (expected := (_get_shape(X)[0], _get_shape(training_rows)[0])):
            raise InputError(f"kernel returned shape {matrix.shape}, but it must be {expected}.")
        return matrix

    def _fit_function(
        self,
        X: Any,
        source: KernelSource,
        problems: Problems,
        bounds: np.ndarray,
        start: np.ndarray | None,
        progress: Progress,
    ) -> None:
        """Solve the one problem of `problems`, whose `bounds` are given by row."""
        solver = self._make_solver()
        out = solver.solve_problems(source, problems, bounds[None], np.ones(1), start, progress)
        beta = np.bincount(problems.indices, out.beta[0, 0], len(bounds))
        support = np.flatnonzero(beta)
        arrays = np.array([0, len(support)]), np.arange(len(support)), beta[support], out.bias[0, 0]
        self.decision_functions_ = DecisionFunctions.from_source(source, support, *arrays)
        self.n_support_: np.ndarray = np.array([len(support)], np.int32)
        self.n_iter_: Any = out.steps.item()
        self._record_fit(X, support, solver, out.gap.item(), out.steps)

    def _record_fit(
        self, X: Any, support: np.ndarray, solver: Solver, gap: float, steps: np.ndarray
    ) -> None:
        self.__dict__.pop("_training_rows", None)
        if callable(self.kernel):
            self._training_rows = X
        self.support_, self.shape_fit_ = support.astype(np.int32), _get_shape(X)
        self.fit_status_ = int(not solver.warn_unless_converged(gap, int(steps.max())))
        if self.verbose:
            print(f"{steps.sum():,} steps, {len(support):,} support vectors")

    def _prepare_input(self, X: Any) -> Any:
        X = validate_prediction_data(self, X, "fit_status_")
        if callable(self.kernel):
            X = self._call_kernel(X, self._training_rows)
        is_precomputed = self.decision_functions_.kernel.name == "precomputed"
        return to_dense(X[:, self.support_]) if is_precomputed else X

    def _map_decisions(self, X: Any, transform: Any) -> np.ndarray:
        return self.decision_functions_.map_decisions(X, transform, self.n_jobs)

    def _compute_function(self, X: Any) -> np.ndarray:
        """Return the values of the only decision function."""
        return self._map_decisions(self._prepare_input(X), lambda values: values[0])


def _get_shape(X: Any) -> tuple[int, ...]:
    return tuple(X.shape) if hasattr(X, "shape") else (len(X),)

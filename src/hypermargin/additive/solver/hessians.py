"""The Hessian Zᵀ diag(weights) Z + diag(penalties), factorised by its columns or by its rows."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from hypermargin.additive.solver.design import DesignMatrix

_RELATIVE_JITTER = 2e-6  # keeps a single-precision Gram matrix positive definite
_MAX_INVERSE_PENALTY = 1e4  # bounds the rounding error that the free intercept causes


class ColumnHessian:
    """The Cholesky factor of the Hessian; the cost is cubic in the columns."""

    def __init__(self, design: DesignMatrix, gram: np.ndarray, penalties: np.ndarray) -> None:
        self.design = design
        for jitter in _RELATIVE_JITTER * 100.0 ** np.arange(4):
            hessian = gram.copy()
            hessian.flat[:: len(hessian) + 1] += penalties + jitter * gram.diagonal()
            self.cholesky, error_code = lapack.dpotrf(hessian.T, lower=True, overwrite_a=True)
            if not error_code:
                return
        raise np.linalg.LinAlgError("The additive SVM's Hessian is not positive definite.")

    def solve(self, vector: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(self.cholesky, vector, lower=True)[0]

    def compute_inverse_diagonal(self) -> np.ndarray:
        inverse = lapack.dtrtri(self.cholesky, lower=True)[0]
        return np.einsum("ij,ij->j", inverse, inverse)

    def compute_leverages(self) -> np.ndarray:
        """Return zᵀ H⁻¹ z for every row z of Z."""
        return self.design.compute_squared_norms(lapack.dtrtri(self.cholesky, lower=True)[0])


class RowHessian:
    """The inverse as diag(C) − BᵀB, by Woodbury's identity; the cost is linear in the columns."""

    def __init__(self, rows: np.ndarray, weights: np.ndarray, penalties: np.ndarray) -> None:
        self.rows, self.C = rows, np.minimum(1 / penalties, _MAX_INVERSE_PENALTY)
        scaled = rows * np.sqrt(weights)[:, None] * np.sqrt(self.C)
        factor = np.linalg.cholesky(scaled @ scaled.T + np.eye(len(rows)))
        self.B = solve_triangular(factor, scaled, lower=True, check_finite=False) * np.sqrt(self.C)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        return self.C * vector - self.B @ vector @ self.B

    def compute_inverse_diagonal(self) -> np.ndarray:
        return self.C - np.einsum("ij,ij->j", self.B, self.B)

    def compute_leverages(self) -> np.ndarray:
        """Return zᵀ H⁻¹ z for every row z of Z."""
        return self.rows**2 @ self.C - ((self.rows @ self.B.T) ** 2).sum(axis=1)

"""A linear SVM on a `DesignMatrix`, solved in the primal by Newton's method.

    minimise  Σᵢ weightᵢ · L(yᵢ · zᵢ·w)  +  ½ Σⱼ wⱼ² / Cⱼ     subject to  constraints @ w ≥ 0

Each coefficient has a separate inverse penalty Cⱼ. The Gram matrix dominates the cost, so it is
recomputed only when convergence slows.
"""

from copy import copy
from typing import Any

import numpy as np
from scipy.linalg import lapack

from hypermargin.additive.solver.design import DesignMatrix
from hypermargin.additive.solver.hessians import ColumnHessian, RowHessian
from hypermargin.additive.solver.losses import Loss

_INTERCEPT_PENALTY = 1e-8
_MIN_WIDE_COLUMNS = 500
_MAX_ITERATIONS = 200


class PrimalSVM:
    """A binary problem and the state of its Newton solver."""

    def __init__(
        self,
        design: DesignMatrix,
        is_positive: np.ndarray,
        weights: np.ndarray,
        loss: Loss,
        constraints: np.ndarray | None = None,
    ) -> None:
        self.design, self.weights, self.loss, self.constraints = design, weights, loss, constraints
        self.signs = np.where(is_positive, 1.0, -1.0)
        self.coefficients = np.zeros(design.n_columns)
        self.penalties = np.ones(design.n_columns)
        self._set_scores(np.zeros(len(weights)))
        self._fit_intercept()
        self._rows, n_rows = None, len(weights)
        if constraints is None and design.n_columns > max(2 * n_rows, _MIN_WIDE_COLUMNS):
            self._rows = design.build_rows(np.arange(n_rows), np.ones(n_rows)).astype(float)
        self._gram = self._compute_gram()

    @property
    def inverse_penalties(self) -> np.ndarray:
        """The C of each coefficient except the intercept."""
        return 1 / self.penalties[:-1]

    def set_inverse_penalties(self, inverse_penalties: np.ndarray) -> None:
        """Set the C of each coefficient except the intercept, and refactorise the Hessian."""
        self.penalties = np.append(1 / inverse_penalties, _INTERCEPT_PENALTY)
        self._factorise_hessian()

    def copy_with_weights(self, weights: np.ndarray) -> PrimalSVM:
        """Return a shallow copy with other row `weights`, warm-started from this solution."""
        other = copy(self)
        other.weights = weights
        return other

    def update_hessian(self) -> None:
        """Recompute the Gram matrix at the current scores, and refactorise the Hessian."""
        self._gram = self._compute_gram()
        self._factorise_hessian()

    def compute_negative_gradient(self) -> np.ndarray:
        """Return the negative gradient of the loss term, without the penalty."""
        return self.design.compute_moments(self.weights * self.signs * self._residuals)

    def compute_row_derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative gradient and the curvature of each row's weighted loss."""
        return self.weights * self.signs * self._residuals, self.weights * self._curvatures

    def minimise_objective(self, tolerance: float) -> None:
        """Iterate until the predicted decrease of the objective is below `tolerance`."""
        previous_decrease = np.inf
        for _ in range(_MAX_ITERATIONS):
            decrease = self.take_step()
            if decrease < tolerance:
                return
            if decrease > previous_decrease / 3:
                self.update_hessian()
            previous_decrease = decrease

    def take_step(self) -> float:
        """Take one Newton step, and return the predicted decrease of the objective."""
        negative_gradient = self.compute_negative_gradient() - self.penalties * self.coefficients
        direction = self._hessian.solve(negative_gradient)
        if self.constraints is not None:
            direction += self._compute_projection_step(
                self.constraints, self.coefficients + direction
            )
        slope = float(negative_gradient @ direction)
        if slope > 0:
            self._run_line_search(direction, slope)
        return slope / 2

    def compute_degrees_of_freedom(self) -> np.ndarray:
        """Return the effective degrees of freedom, 0 to 1, of each penalised coefficient."""
        return np.maximum(1 - self.penalties * self._hessian.compute_inverse_diagonal(), 0)[:-1]

    def compute_loo_scores(self) -> np.ndarray:
        """Return leave-one-out scores from one Newton step; exact for the proximal loss."""
        leverages = self._hessian.compute_leverages()
        leverages *= np.minimum(self.weights, 1)
        denominators = np.maximum(1 - leverages * self._curvatures, 1e-3)
        return self.scores - self.signs * self._residuals * leverages / denominators

    def compute_gram_diagonal(self) -> np.ndarray:
        """Return the diagonal of the loss term's Hessian, as of the last `update_hessian`."""
        return self._gram.diagonal() if self._rows is None else self._gram @ self._rows**2

    def _compute_gram(self) -> np.ndarray:
        """Return the Gram matrix or, for a wide design, the row weights that define it."""
        weights = self.weights * self._curvatures
        return self.design.compute_gram(weights) if self._rows is None else weights

    def _factorise_hessian(self) -> None:
        self._hessian: Any = (
            ColumnHessian(self.design, self._gram, self.penalties)
            if self._rows is None
            else RowHessian(self._rows, self._gram, self.penalties)
        )

    def _set_scores(self, scores: np.ndarray) -> None:
        self.scores = scores
        self._residuals, self._curvatures = self.loss.compute_derivatives(self.signs * scores)

    def _fit_intercept(self) -> None:
        signs = np.array([-1.0, 1.0])
        class_weights, intercept = np.bincount(self.signs > 0, self.weights, 2), 0.0
        for _ in range(8):
            residuals, curvatures = self.loss.compute_derivatives(signs * intercept)
            hessian = class_weights @ curvatures + _INTERCEPT_PENALTY
            intercept += class_weights @ (signs * residuals) / hessian
        self.coefficients[-1] = intercept
        self._set_scores(self.scores + intercept)

    def _run_line_search(self, direction: np.ndarray, slope: float) -> None:
        """Backtrack until the descent slope at the end of the step exceeds -`slope` / 4."""
        initial_scores, score_changes = self.scores, self.design.compute_scores(direction)
        step_size = 1.0
        weighted_changes = self.weights * self.signs * score_changes
        for _ in range(30):
            coefficients = self.coefficients + step_size * direction
            self._set_scores(initial_scores + step_size * score_changes)
            end_slope = (
                weighted_changes @ self._residuals - (self.penalties * coefficients) @ direction
            )
            if end_slope > -slope / 4:
                break
            step_size *= max(slope / (slope - end_slope), 0.2)
        self.coefficients = coefficients

    def _compute_projection_step(
        self, constraints: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Return the smallest step, in the Hessian norm, that makes `coefficients` feasible."""
        from scipy.optimize import nnls

        cholesky = self._hessian.cholesky
        normals = lapack.dtrtrs(cholesky, constraints.T, lower=True)[0]
        multipliers, _ = nnls(normals, -cholesky.T @ coefficients, maxiter=100 * len(constraints))
        return lapack.dtrtrs(cholesky, normals @ multipliers, lower=True, trans=True)[0]

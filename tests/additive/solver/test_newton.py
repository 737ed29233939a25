import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from hypermargin import AdditiveSVC
from hypermargin.additive.solver import newton
from hypermargin.additive.solver.hessians import ColumnHessian, RowHessian
from hypermargin.additive.solver.losses import LOSSES
from hypermargin.additive.solver.newton import PrimalSVM


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("C", [0.01, 100])
@pytest.mark.parametrize("constrained", [False, True])
def test_optimum_matches_slsqp(design_problem, loss, C, constrained):
    design, matrix, is_positive, weights = design_problem
    constraint_matrix = np.diff(np.eye(9)[:8], axis=0) if constrained else None

    def compute_objective(w):
        margins = np.where(is_positive, 1, -1) * (matrix @ w)
        return weights @ LOSSES[loss].compute_values(margins) + w[:-1] @ w[:-1] / (2 * C)

    constraints = [LinearConstraint(constraint_matrix, 0)] if constrained else []
    reference = minimize(
        compute_objective, np.zeros(9), method="SLSQP", constraints=constraints, tol=1e-12
    )
    svm = PrimalSVM(design, is_positive, weights, LOSSES[loss], constraint_matrix)
    svm.set_inverse_penalties(np.full(8, C))
    svm.minimise_objective(1e-9)
    assert compute_objective(svm.coefficients) == pytest.approx(reference.fun, rel=1e-6)


@pytest.mark.parametrize(("loss", "tolerance"), [("proximal", 1e-4), ("smooth_hinge", 0.05)])
def test_loo_scores_match_refits(design_problem, loss, tolerance):
    design, _, is_positive, weights = design_problem
    svm = PrimalSVM(design, is_positive, weights, LOSSES[loss])
    svm.set_inverse_penalties(np.ones(8))
    svm.minimise_objective(1e-9)
    svm.update_hessian()
    for row, score in enumerate(svm.compute_loo_scores()[:20]):
        refit = svm.copy_with_weights(weights * (np.arange(150) != row))
        refit.minimise_objective(1e-12)
        assert score == pytest.approx(refit.scores[row], abs=tolerance)


def test_row_factorisation_matches_dense_inverse(design_problem):
    design, matrix, _, weights = design_problem
    penalties, vector = np.linspace(0.01, 3, 9), np.arange(9.0)
    inverse = np.linalg.inv(matrix.T * weights @ matrix + np.diag(penalties))
    for hessian in (
        RowHessian(matrix, weights, penalties),
        ColumnHessian(design, design.compute_gram(weights), penalties),
    ):
        np.testing.assert_allclose(hessian.solve(vector), inverse @ vector, rtol=1e-2)
        np.testing.assert_allclose(
            hessian.compute_inverse_diagonal(), inverse.diagonal(), rtol=1e-2
        )
        np.testing.assert_allclose(
            hessian.compute_leverages(), (matrix @ inverse * matrix).sum(1), rtol=1e-2
        )


def test_wide_fit_matches_column_factorisation(monkeypatch):
    X = np.random.default_rng(0).normal(size=(60, 300))
    y = X[:, :3].sum(axis=1) > 0
    by_rows = AdditiveSVC().fit(X, y).log_odds(X)
    monkeypatch.setattr(newton, "_MIN_WIDE_COLUMNS", np.inf)
    by_columns = AdditiveSVC().fit(X, y).log_odds(X)
    assert not np.array_equal(by_rows, by_columns)
    np.testing.assert_allclose(by_rows, by_columns, atol=0.02)

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_smoothing_spline
from sklearn.linear_model import Ridge

from hypermargin import AdditiveSVC
from hypermargin.additive.knots import make_shifted_quantiles, make_spline_smoother
from tests.additive.reference import evaluate_hat_basis


def test_quantiles_shift_each_round():
    expected = [[0, 1 / 8, 5 / 8, 1], [0, 2 / 8, 6 / 8, 1], [0, 3 / 8, 7 / 8, 1]]
    np.testing.assert_allclose(make_shifted_quantiles(4, 3), expected)


@pytest.mark.parametrize("point_count", [3, 4, 5])
def test_smoother_matches_reinsch_formula_for_few_points(point_count):
    x = np.sort(np.random.default_rng(0).random(point_count))
    steps, identity = np.diff(x), np.eye(point_count)
    Q = np.diff(np.diff(identity, axis=0) / steps[:, None], axis=0)
    off_diagonal = np.diag(steps[1:-1] / 6, 1)
    R = np.diag((steps[:-1] + steps[1:]) / 3) + off_diagonal + off_diagonal.T
    expected = np.linalg.inv(identity + 1e-4 * Q.T @ np.linalg.solve(R, Q))
    np.testing.assert_allclose(make_spline_smoother(x, 1e-4), expected, atol=1e-10)


def test_smoother_matches_scipy_spline():
    rng = np.random.default_rng(0)
    x, values = np.sort(rng.random(12)), rng.normal(size=12)
    spline = make_smoothing_spline(x, values, lam=1e-3)
    np.testing.assert_allclose(make_spline_smoother(x, 1e-3) @ values, spline(x), atol=1e-7)


def test_integer_n_knots_matches_thesis_algorithm():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(300, 2)).round(1), columns=["a", "b"])
    y = np.abs(np.log(X["a"] + 0.1)) + X["b"] / 3 + rng.normal(size=300) > 1.2
    curves = AdditiveSVC(n_knots=4, n_rounds=3, loss="proximal", C=2.0).fit(X, y).curves()

    round_effects = []
    for quantiles in make_shifted_quantiles(4, 3):
        knots = [np.quantile(X[name].unique(), quantiles) for name in X]
        encoded = np.hstack(
            [
                evaluate_hat_basis(X[name], column_knots)
                for name, column_knots in zip(X, knots, strict=True)
            ]
        )
        knot_effects = Ridge(alpha=1 / 2.0).fit(encoded, 2 * y - 1).coef_.reshape(2, 4)
        round_effects.append(
            [np.interp(curves[j].values, knots[j], knot_effects[j]) for j in range(2)]
        )
    x = np.unique(make_shifted_quantiles(4, 3))
    splines = [
        make_smoothing_spline(x, effects, lam=1e-4) for effects in np.mean(round_effects, axis=0)
    ]
    expected = np.concatenate([np.diff(spline(x)) for spline in splines])
    actual = np.concatenate([np.diff(curve.effects) for curve in curves])
    calibration = actual @ expected / (expected @ expected)
    assert calibration > 1
    np.testing.assert_allclose(actual, calibration * expected, atol=2e-3)


def test_two_knots_span_training_range(make_patients):
    X, y, _ = make_patients(300)
    age = AdditiveSVC(n_knots=2).fit(X, y).curves()[0]
    assert age.values.tolist() == [X["age"].min(), X["age"].max()]

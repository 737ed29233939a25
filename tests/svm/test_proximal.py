import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

import hypermargin as hm
from hypermargin.svm.proximal import solve_proximal


def fit_ridge(features, targets, weights, C):
    """Fit the equivalent of the proximal SVM: ridge regression with a penalised bias."""
    model = Ridge(alpha=1 / C, fit_intercept=False)
    model.fit(np.c_[features, np.ones(len(features))], targets, weights)
    return lambda rows: model.predict(np.c_[rows, np.ones(len(rows))])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_proximal_matches_ridge_regression(wine, kernel):
    X, y = wine
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = hm.ProximalSVC(C=3, kernel=kernel, gamma=0.1).fit(X, y, weights)
    features = X if kernel == "linear" else rbf_kernel(X, gamma=0.1)
    expected = fit_ridge(features, 2 * np.eye(3)[y] - 1, weights, 3)(features)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-7)


@pytest.mark.parametrize("width", [5, 100])
@pytest.mark.parametrize("chunk_values", [10, 1000])
def test_leave_one_out_equals_refitting(width, chunk_values, monkeypatch):
    monkeypatch.setattr("hypermargin.svm.proximal._CHUNK_VALUES", chunk_values)
    rng = np.random.default_rng(0)
    X, weights, Cs = rng.normal(size=(30, width)), rng.uniform(0.5, 2, 30), [0.001, 0.1, 10]
    targets = np.sign(X[:, :1] + rng.normal(size=(30, 1)) / 2)
    train_masks = ~np.eye(30, dtype=bool)
    refits = np.array(
        [
            [
                fit_ridge(X[mask], targets[mask, 0], weights[mask], C)(X[~mask])[0]
                for mask in train_masks
            ]
            for C in Cs
        ]
    )
    best_index = ((refits - targets[:, 0]) ** 2 @ weights).argmin()
    solution = solve_proximal(X, targets, weights, Cs)
    assert Cs[best_index] == solution.C
    np.testing.assert_allclose(solution.held_out[:, 0], refits[best_index], atol=1e-8)


def test_reduced_full_subset_matches_kernel_proximal(cancer):
    X, y = cancer
    expected = hm.ProximalSVC(kernel="rbf").fit(X, y).decision_function(X)
    np.testing.assert_allclose(hm.ReducedSVC(subset=1.0).fit(X, y).decision_function(X), expected)


def test_reduced_default_subset_includes_every_class(digits):
    X, y = digits[0][:1000], np.r_[10, digits[1][1:1000]]
    model = hm.ReducedSVC().fit(X, y)
    assert len(model.support_) == 100 and 0 in model.support_
    assert model.score(digits[0][1000:], digits[1][1000:]) > 0.92


def test_too_many_kernel_columns_raises():
    with pytest.raises(hm.InputError, match="ReducedSVC"):
        hm.ProximalSVC(kernel="rbf").fit(np.arange(13_000.0)[:, None], np.arange(13_000) % 2)


@pytest.mark.parametrize("max_scale", [1e5, 1e10])
def test_badly_scaled_features_match_qr_solution(cancer, max_scale):
    X, y = cancer[0] * np.geomspace(0.01, max_scale, 30), cancer[1]
    design = np.column_stack([X, np.ones(len(X))])
    q, r = np.linalg.qr(np.r_[design, np.eye(31)])
    expected = design @ np.linalg.solve(r, q[: len(X)].T @ (2.0 * y - 1))
    actual = hm.ProximalSVC(C=1).fit(X, y).decision_function(X)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_feature_overflow_raises(cancer):
    with pytest.raises(ValueError, match="overflow"):
        hm.ProximalSVC().fit(cancer[0] * 1e160, cancer[1])

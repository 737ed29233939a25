"""`NuSVC`, `SVR`, `NuSVR` and `OneClassSVM` against LIBSVM."""

import numpy as np
import pytest
import scipy.sparse
from sklearn import datasets, svm
from sklearn.metrics.pairwise import pairwise_kernels

import hypermargin as hm
from hypermargin.svm.kernels.repeats import has_repeated_values, multiply_differences
from hypermargin.svm.solver import subsample

SETTINGS = [
    ("NuSVC", {"nu": 0.6, "decision_function_shape": "ovo"}),
    ("SVR", {"C": 2}),
    ("SVR", {"epsilon": 0}),
    ("NuSVR", {"nu": 0.3}),
    ("NuSVR", {"nu": 1}),
    ("OneClassSVM", {"nu": 0.2}),
]


def make_data(name, n, feature_count=6, class_count=3):
    X, y = datasets.make_classification(
        n,
        feature_count,
        n_informative=4,
        n_classes=class_count,
        n_clusters_per_class=1,
        random_state=0,
    )
    rng = np.random.default_rng(0)
    target = np.sin(X[:, 0]) + X[:, 1] / 3 + rng.normal(0, 0.2, n)
    return X + 1, target if "SVR" in name else y, rng.uniform(0.2, 2, n)


def compute_outputs(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


def assert_same_fit(name, parameters, X, y, weights):
    model, expected = (
        getattr(library, name)(**parameters, tol=1e-5).fit(X, y, weights) for library in (hm, svm)
    )
    outputs = compute_outputs(expected, X)
    tolerance = 2e-3 * max(1, np.abs(outputs).max())
    np.testing.assert_allclose(compute_outputs(model, X), outputs, atol=tolerance)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=tolerance)
    assert model.fit_status_ == 0
    return model, expected


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "precomputed", "callable"])
@pytest.mark.parametrize(("name", "parameters"), SETTINGS)
def test_every_kernel_matches_libsvm(name, parameters, kernel):
    X, y, weights = make_data(name, 150)
    parameters = parameters | {"kernel": kernel, "gamma": 0.003 if kernel == "sigmoid" else 0.1}
    if kernel == "precomputed":
        X = pairwise_kernels(X, metric="laplacian")
    elif kernel == "callable":
        parameters["kernel"] = lambda a, b: pairwise_kernels(a, b, metric="laplacian")
    model, expected = assert_same_fit(name, parameters, X, y, weights)
    if kernel in ("rbf", "precomputed"):  # the dual solution is unique
        np.testing.assert_array_equal(model.support_, expected.support_)
        np.testing.assert_array_equal(model.n_support_, expected.n_support_)
        np.testing.assert_allclose(model.dual_coef_, expected.dual_coef_, atol=0.05)
    if kernel == "linear":
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=2e-3)


@pytest.mark.parametrize("feature_count", [6, 30])
@pytest.mark.parametrize(("name", "parameters"), SETTINGS)
def test_large_problem_matches_libsvm(name, parameters, feature_count):
    X, y, weights = make_data(name, 2300, feature_count, 2)
    model, expected = assert_same_fit(name, parameters | {"cache_size": 6}, X, y, weights)

    def compute_objective(fit):
        beta, vectors = fit.dual_coef_[0], fit.support_vectors_
        gram = pairwise_kernels(vectors, metric="rbf", gamma=1 / (feature_count * X.var()))
        linear = beta @ y[fit.support_] if "SVR" in name else 0
        return beta @ gram @ beta / 2 - linear + getattr(fit, "epsilon", 0) * np.abs(beta).sum()

    assert compute_objective(model) == pytest.approx(compute_objective(expected), rel=1e-4)


@pytest.mark.parametrize(("name", "parameters"), [("SVC", {}), *SETTINGS[:2], *SETTINGS[3::2]])
def test_start_from_a_subsample_reaches_the_same_optimum(name, parameters, monkeypatch):
    monkeypatch.setattr(subsample, "_MIN_ROWS", 0)
    fills, fill_by_gradient = [], subsample._fill_by_gradient
    monkeypatch.setattr(
        subsample, "_fill_by_gradient", lambda *a: fills.append(a) or fill_by_gradient(*a)
    )
    X, y, weights = make_data(name, 2400, class_count=2)
    weights[::7] = 0
    model, _ = assert_same_fit(name, parameters, X, y, weights)
    assert len(fills) == 1
    assert model.dual_coef_.sum() == pytest.approx(
        0.2 * weights.sum() * (name == "OneClassSVM"), abs=1e-7
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_one_hot_columns_match_libsvm(kernel):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 12, (900, 4))
    X = np.c_[np.eye(12)[codes].reshape(900, -1), rng.normal(size=(900, 2))]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    assert has_repeated_values(X, X)
    assert_same_fit("SVC", {"kernel": kernel}, X, codes[:, 0] + 3 * X[:, -1] > 6, None)
    out = np.empty((33, 50))
    multiply_differences(X[:33], X[100:150], out)
    np.testing.assert_allclose(out, X[:33] @ X[100:150].T, atol=1e-12)


@pytest.mark.parametrize(("name", "parameters"), SETTINGS)
def test_sparse_rows_match_libsvm(name, parameters):
    X, y, weights = make_data(name, 120)
    wide = scipy.sparse.hstack([X, scipy.sparse.random(120, 400, 0.01, rng=0)], "csr")
    model, _ = assert_same_fit(name, parameters, wide, y, weights)
    assert scipy.sparse.issparse(model.support_vectors_)


@pytest.mark.parametrize(("name", "parameters"), SETTINGS)
def test_integer_weights_are_repeated_rows(name, parameters):
    X, y, _ = make_data(name, 90)
    counts = np.arange(90) % 3
    weighted, repeated = (getattr(hm, name)(**parameters, gamma=0.2, tol=1e-6) for _ in range(2))
    weighted.fit(X, y, counts)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(
        compute_outputs(weighted, X), compute_outputs(repeated, X), atol=1e-4
    )
    assert counts[weighted.support_].all()


def test_nu_svc_probabilities_keep_a_class_without_weight():
    X, y, _ = make_data("NuSVC", 240)
    model = hm.NuSVC(nu=0.3, probability=True).fit(X, y, y != 1)
    probabilities = model.predict_proba(X)
    assert not probabilities[:, 1].any()
    assert np.mean(probabilities[np.arange(240), y][y != 1]) > 0.8
    assert 1 not in hm.NuSVC(nu=0.3).fit(X, y, y != 1).predict(X)


def test_nu_svc_names_the_largest_feasible_nu():
    with pytest.raises(hm.InputError, match=r"at most 0\.2\b"):
        hm.NuSVC(nu=0.21).fit(np.arange(100.0)[:, None], np.arange(100) < 10)


def test_nu_svc_class_weight_is_not_silently_ignored():
    X, y, _ = make_data("NuSVC", 90)
    with pytest.warns(hm.InputWarning, match="class_weight has no effect"):
        assert_same_fit("NuSVC", {"class_weight": {0: 9}}, X, y, None)


def test_one_class_svm_with_nu_1_has_a_finite_boundary():
    X, *_ = make_data("OneClassSVM", 40)
    assert hm.OneClassSVM(nu=1).fit(X).decision_function(X).max() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    "model",
    [hm.NuSVC(nu=0), hm.NuSVR(nu=1.5), hm.OneClassSVM(nu="a"), hm.SVR(epsilon=-1), hm.SVR(C=0)],
    ids=repr,
)
def test_invalid_parameter_is_named(model):
    with pytest.raises(hm.InputError, match=r"^(nu|epsilon|C) is"):
        model.fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("name", ["SVR", "NuSVR", "OneClassSVM", "NuSVC"])
def test_saved_model_is_described(name, cli_runner):
    X, y, _ = make_data(name, 60)
    hm.save(model := getattr(hm, name)().fit(X, y), "model.hm")
    assert name in cli_runner.run("info model.hm").stdout
    np.testing.assert_array_equal(hm.load("model.hm").predict(X), model.predict(X))

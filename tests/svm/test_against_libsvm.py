"""Parity with scikit-learn's SVC, which wraps LIBSVM."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import hypermargin as hm


def compute_dual_objective(model, gamma):
    """Sum the dual objectives of the pairwise problems, using only public attributes."""
    parameters = {"gamma": gamma, "degree": model.degree, "coef0": model.coef0}
    vectors = model.support_vectors_
    if model.kernel in ("rbf", "linear"):
        vectors = vectors - vectors.mean(axis=0)
    K = pairwise_kernels(vectors, metric=model.kernel, filter_params=True, **parameters)
    vector_classes = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    total = 0.0
    for a, b in zip(*np.triu_indices(len(model.classes_), 1), strict=True):
        beta = (vector_classes == a) * model.dual_coef_[b - 1] + (
            vector_classes == b
        ) * model.dual_coef_[a]
        total += np.abs(beta).sum() - beta @ K @ beta / 2
    return total


def assert_matches_libsvm(X, y, weights=None, **parameters):
    parameters = {"gamma": 1 / X.shape[1], **parameters}
    train = slice(0, 3 * len(y) // 4)
    weights = None if weights is None else weights[train]
    model = hm.SVC(**parameters).fit(X[train], y[train], weights)
    reference = svm.SVC(**parameters).fit(X[train], y[train], weights)
    objective = compute_dual_objective(reference, parameters["gamma"])
    assert compute_dual_objective(model, parameters["gamma"]) == pytest.approx(objective, rel=1e-3)
    assert np.mean(model.predict(X) == reference.predict(X)) >= 0.999


@pytest.mark.parametrize("C", [0.01, 1, 100, 100_000])
@pytest.mark.parametrize("data", ["cancer", "digits"])
@pytest.mark.parametrize("offset", [0, 10_000])
def test_rbf_with_weights(request, data, C, offset):
    X, y = request.getfixturevalue(data)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    assert_matches_libsvm(X + offset, y, weights, C=C, class_weight={0: 2.0})


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 2, "coef0": 1.0},
        {"kernel": "poly", "C": 100},
        {"kernel": "sigmoid", "gamma": 0.002},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
@pytest.mark.parametrize("data", ["cancer", "digits"])
def test_kernels(request, data, parameters):
    assert_matches_libsvm(*request.getfixturevalue(data), **parameters)


@pytest.mark.parametrize(
    "parameters",
    [{"C": 10}, {"C": 1000}, {"shrinking": False}, {"kernel": "linear"}, {"cache_size": 9}],
    ids=str,
)
def test_large_problem(overlapping, parameters):
    assert_matches_libsvm(*overlapping, **parameters)


def test_kernel_rows_exceed_cache(overlapping):
    X, y = overlapping
    X_wide = X @ np.random.default_rng(0).normal(size=(X.shape[1], 40)) / 2
    assert_matches_libsvm(X_wide, y, C=10, cache_size=9)


@pytest.mark.parametrize("C", [0.01, 10, 100_000])
@pytest.mark.parametrize("table", ["pima", "german", "satimage"])
def test_real_tables(shared_data, table, C):
    frame = pd.read_csv(next((shared_data / "tables").glob(f"{table}.csv*"))).sample(
        frac=1, random_state=0
    )
    X = pd.get_dummies(frame.drop(columns="target")).to_numpy(float)[:2500]
    assert_matches_libsvm(
        (X - X.mean(0)) / X.std(0) + 10_000, frame["target"].to_numpy()[:2500], C=C
    )


@pytest.mark.parametrize("data", ["cancer", "wine"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_fitted_attributes(request, data, kernel):
    X, y = request.getfixturevalue(data)
    model, reference = (SVC(kernel=kernel, tol=1e-7).fit(X + 3, y) for SVC in (hm.SVC, svm.SVC))
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_"]
    for name in [*names, "class_weight_", "shape_fit_", *["coef_"] * (kernel == "linear")]:
        np.testing.assert_allclose(getattr(model, name), getattr(reference, name), atol=5e-3)
    for shape in ("ovr", "ovo"):
        a, b = (m.set_params(decision_function_shape=shape) for m in (model, reference))
        np.testing.assert_allclose(a.decision_function(X), b.decision_function(X), atol=1e-2)


def test_precomputed_and_callable_kernels(wine):
    X, y = wine
    expected = svm.SVC(gamma=1 / 13).fit(X[:120], y[:120]).predict(X)
    K = rbf_kernel(X, X[:120])
    assert (hm.SVC(kernel="precomputed").fit(K[:120], y[:120]).predict(K) == expected).all()
    assert (hm.SVC(kernel=rbf_kernel).fit(X[:120], y[:120]).predict(X) == expected).all()


@pytest.mark.parametrize("width", [20, 3000])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows(width, kernel):
    X = scipy.sparse.random_array((900, width), density=0.05, format="csr", rng=0)
    y = np.digitize(X @ np.random.default_rng(0).normal(size=width), [-0.2, 0.2])
    model, reference = (
        SVC(kernel=kernel, decision_function_shape="ovo").fit(X[:800], y[:800])
        for SVC in (hm.SVC, svm.SVC)
    )
    for rows in (X, X.toarray()):
        np.testing.assert_allclose(
            model.decision_function(rows), reference.decision_function(X), atol=5e-3
        )
    assert scipy.sparse.issparse(model.support_vectors_)


@given(
    seed=st.integers(0, 10_000),
    n=st.integers(6, 120),
    classes=st.integers(2, 5),
    log_C=st.floats(-2, 3),
    repeats=st.booleans(),
)
def test_random_problems_match_dual_objective(seed, n, classes, log_C, repeats):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)).round(0 if repeats else 9)
    y, weights = np.arange(n) % classes, rng.uniform(0.1, 2, n)
    model, reference = (SVC(C=10**log_C, gamma=0.5).fit(X, y, weights) for SVC in (hm.SVC, svm.SVC))
    assert compute_dual_objective(model, 0.5) == pytest.approx(
        compute_dual_objective(reference, 0.5), rel=1e-3
    )


def test_balanced_class_weight_ignores_sample_weight(wine):
    X, y = wine
    model, reference = (
        estimator_class(class_weight="balanced").fit(X, y, 1 + 5.0 * (y == 0))
        for estimator_class in (hm.SVC, svm.SVC)
    )
    np.testing.assert_allclose(model.class_weight_, reference.class_weight_)

import tracemalloc

import numpy as np
import pytest
from cvxopt import matrix, solvers
from sklearn import svm
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.multiclass import OneVsRestClassifier

import hypermargin as hm
from hypermargin.svm.multiclass import STRATEGIES, count_votes


def test_one_against_all(digits):
    X, y = digits
    model = hm.SVC(multiclass="ovr", gamma=0.02).fit(X[:600], y[:600])
    reference = OneVsRestClassifier(svm.SVC(gamma=0.02)).fit(X[:600], y[:600])
    np.testing.assert_allclose(
        model.decision_function(X), reference.decision_function(X), atol=5e-3
    )


def test_dag_matches_sequential_elimination(digits):
    X, y = digits[0][:, :6], digits[1]
    model = hm.SVC(multiclass="dag", decision_function_shape="ovo").fit(X[:300], y[:300])
    pairs = list(zip(*np.triu_indices(10, 1), strict=True))
    expected = []
    for values in model.decision_function(X):
        remaining = list(range(10))
        while len(remaining) > 1:
            remaining.pop(-1 if values[pairs.index((remaining[0], remaining[-1]))] > 0 else 0)
        expected += remaining
    assert model.predict(X).tolist() == expected
    assert (hm.SVC().fit(X[:300], y[:300]).predict(X) != expected).any()


def test_ecoc_decodes_by_hamming_distance(digits):
    X, y = digits
    code = np.random.default_rng(0).choice([-1, 1], (10, 15))
    labels = hm.SVC(multiclass="ecoc", code=code, tol=1e-6).fit(X[:400], y[:400]).predict(X)
    bits = [svm.SVC(tol=1e-6).fit(X[:400], column[y[:400]]).predict(X) for column in code.T]
    distances = (np.transpose(bits)[:, None] != code).sum(axis=2)
    assert (distances[np.arange(len(X)), labels] == distances.min(axis=1)).all()


@pytest.mark.parametrize("code", [np.ones((3, 2)), np.eye(3), [[1, -1], [-1, 1]]])
def test_invalid_code_raises(wine, code):
    with pytest.raises(hm.InputError, match="code"):
        hm.SVC(multiclass="ecoc", code=code).fit(*wine)


def solve_primal(name, K, y, bounds):
    """Solve the primal problem, on features whose inner products are K, with a generic solver."""
    values, eigenvectors = np.linalg.eigh(K)
    features = eigenvectors[:, values > 1e-9] * np.sqrt(values[values > 1e-9])
    (n, d), k, has_bias = features.shape, y.max() + 1, name == "weston_watkins"
    design = np.c_[features, np.full(n, float(has_bias))]
    constraints = [(i, m) for i in range(n) for m in range(k) if m != y[i]]
    slack_indices = list(range(len(constraints))) if has_bias else [i for i, _ in constraints]
    n_coefficients, n_slacks = k * (d + 1), max(slack_indices) + 1
    costs, rows = (
        np.zeros(n_coefficients + n_slacks),
        np.zeros((len(constraints), n_coefficients + n_slacks)),
    )
    for row, (i, m), slack in zip(rows, constraints, slack_indices, strict=True):
        row[:n_coefficients] = np.outer(np.eye(k)[m] - np.eye(k)[y[i]], design[i]).ravel()
        row[n_coefficients + slack], costs[n_coefficients + slack] = -1, bounds[i]
    P = np.diag(np.r_[np.tile(np.r_[np.ones(d), 1e-9], k), np.zeros(n_slacks)])
    G = np.r_[rows, -np.eye(n_coefficients + n_slacks)[n_coefficients:]]
    h = np.r_[np.full(len(constraints), -2.0 if has_bias else -1.0), np.zeros(n_slacks)]
    options = {"show_progress": False, "abstol": 1e-8, "reltol": 1e-8}
    solution = solvers.qp(*map(matrix, (P, costs, G, h)), kktsolver="ldl", options=options)
    assert solution["status"] == "optimal"
    optimum = np.ravel(solution["x"])
    return design @ optimum[:n_coefficients].reshape(k, -1).T


@pytest.mark.parametrize("name", ["weston_watkins", "crammer_singer"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("C", [0.3, 20])
def test_joint_strategy_matches_primal_solution(wine, name, kernel, C):
    X, y = wine[0][:45, :3] + 0.5, wine[1][:45]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = hm.SVC(multiclass=name, kernel=kernel, C=C, gamma=0.4, coef0=1, tol=1e-5)
    actual = model.fit(X, y, weights).decision_function(X)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.4, coef0=1)
    expected = solve_primal(name, K, y, C * weights)
    np.testing.assert_allclose(actual - actual[:, :1], expected - expected[:, :1], atol=5e-3)


@pytest.mark.parametrize("name", STRATEGIES)
def test_integer_weights_match_repeated_rows(wine, name):
    X, y = wine
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    model = hm.SVC(multiclass=name, gamma=0.1, tol=1e-7, decision_function_shape="ovo")
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-4)


@pytest.mark.parametrize("name", STRATEGIES)
def test_probabilities_are_calibrated_and_match_predict(digits, name):
    X, y = digits
    model = hm.SVC(multiclass=name, probability=True).fit(X[:800], y[:800])
    probabilities = model.predict_proba(X[800:])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (model.predict(X[800:]) == probabilities.argmax(axis=1)).all()
    assert log_loss(y[800:], probabilities) < 0.3


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("dropped", [[0], [0, 2]])
def test_zero_weight_class_retains_column(wine, name, probability, dropped):
    X, y = wine
    model = hm.SVC(multiclass=name, probability=probability).fit(X, y, ~np.isin(y, dropped))
    assert model.classes_.tolist() == [0, 1, 2]
    assert not np.isin(model.predict(X), dropped).any()
    if probability:
        assert not model.predict_proba(X)[:, dropped].any()


@pytest.mark.parametrize("seed", range(5))
def test_certain_votes_are_invariant_within_error_bound(seed):
    rng = np.random.default_rng(seed)
    decisions, errors = rng.normal(size=(10, 2000)), rng.uniform(0, 0.3, 10)
    labels, is_uncertain = count_votes(decisions, errors, 5)
    perturbed = decisions + errors[:, None] * rng.choice([-0.99, 0.99], decisions.shape)
    changed = count_votes(perturbed, errors, 5)[0] != labels
    assert changed.any() and not is_uncertain.all()
    assert not (changed & ~is_uncertain).any()


@pytest.mark.parametrize("name", ["weston_watkins", "crammer_singer"])
@pytest.mark.parametrize("C", [1e-4, 1, 100])
def test_joint_strategy_converges_within_max_iter(digits, name, C):
    X, y = digits[0][:1000, :20], digits[1][:1000]
    assert hm.SVC(multiclass=name, C=C, max_iter=1_000_000).fit(X, y).fit_status_ == 0


def test_hundreds_of_classes_need_little_memory():
    rng = np.random.default_rng(0)
    y = np.arange(900) % 300
    X = rng.normal(size=(300, 10))[y] + 0.05 * rng.normal(size=(900, 10))
    model, expected = hm.SVC().fit(X, y), svm.SVC().fit(X, y).decision_function(X[:5])
    tracemalloc.start()
    scores = model.decision_function(X[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(scores.argmax(axis=1), expected.argmax(axis=1))
    assert np.mean(np.abs(scores - expected) < 0.01) > 0.8  # a decision near 0 can move a vote
    assert peak < 40 * 10**6  # a dense (classes, pairs) matrix takes 108 MB

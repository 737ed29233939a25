from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import multivariate_normal
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import scale

from hypermargin.selection import Bhattacharyya, JeffriesMatusita, Problem, ProximalWrapper
from hypermargin.selection.registry import CRITERIA, make_criterion

CLOSED_FORM_CRITERIA = [
    *(name for name in CRITERIA if name != "svm"),
    ProximalWrapper(scoring="accuracy"),
]
SUBSET = [1, 2, 5]


def make_folds(y):
    return list(StratifiedKFold(3).split(y, y))


def prepare_criterion(criterion, X, y):
    return make_criterion(criterion).prepare(Problem(X, y, make_folds(y)))


def score_subset(criterion, X, y):
    return prepare_criterion(criterion, X, y).score([tuple(SUBSET)])[0]


@given(st.sets(st.integers(0, 7), max_size=7))
@pytest.mark.parametrize("criterion", CLOSED_FORM_CRITERIA, ids=str)
def test_incremental_scores_match_direct_scores(three_classes, criterion, parent):
    criterion = prepare_criterion(criterion, *three_classes)
    inside, outside = sorted(parent), sorted(set(range(8)) - parent)
    larger = criterion.score([tuple(sorted(parent | {column})) for column in outside])
    assert criterion.score_additions(tuple(inside), outside) == pytest.approx(larger, abs=1e-6)
    if len(parent) > 1:
        smaller = criterion.score([tuple(sorted(parent - {column})) for column in inside])
        assert criterion.score_removals(tuple(inside), inside) == pytest.approx(smaller, abs=1e-6)


@pytest.mark.parametrize("criterion", CLOSED_FORM_CRITERIA, ids=str)
def test_singular_data_scores_are_finite_and_monotone(criterion):
    X, y = np.random.default_rng(0).normal(size=(9, 14)), np.arange(9) % 3
    X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 7, y
    criterion = prepare_criterion(criterion, X, y)
    nested_scores = criterion.score([tuple(range(size)) for size in range(1, 15)]).mean(axis=1)
    assert np.isfinite(nested_scores).all()
    assert np.isfinite(criterion.score_additions((0, 1, 2), list(range(3, 14)))).all()
    assert np.isfinite(criterion.score_removals(tuple(range(14)), list(range(14)))).all()
    if criterion.monotone:
        assert (np.diff(nested_scores) >= -1e-6 * nested_scores[1:]).all()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_named_criteria_are_scale_invariant(three_classes, criterion):
    X, y = three_classes
    X_rescaled = X * np.logspace(-4, 4, 8) + 1000
    assert score_subset(criterion, X_rescaled, y) == pytest.approx(score_subset(criterion, X, y))


def test_scatter_matches_trace_formula(three_classes):
    X, y = three_classes[0][:, SUBSET], three_classes[1]
    within = sum(np.cov(X[y == c].T, bias=True) * (y == c).mean() for c in range(3))
    expected = np.trace(np.linalg.solve(within, np.cov(X.T, bias=True) - within))
    assert score_subset("scatter", *three_classes) == pytest.approx(expected)


def test_distances_match_reference_formulas():
    X, y = np.random.default_rng(0).normal(size=(90, 8)), np.arange(90) % 3
    classes = [scale(X)[y == c][:, SUBSET] for c in range(3)]
    distances = []
    for a, b in combinations(classes, 2):
        A, B, difference = np.cov(a.T, bias=True), np.cov(b.T, bias=True), a.mean(0) - b.mean(0)
        ratio = np.linalg.det((A + B) / 2) / np.sqrt(np.linalg.det(A) * np.linalg.det(B))
        distances.append(
            difference @ np.linalg.solve((A + B) / 2, difference) / 8 + np.log(ratio) / 2
        )
    assert score_subset(Bhattacharyya(0), X, y) == pytest.approx(np.mean(distances))
    assert score_subset(JeffriesMatusita(0), X, y) == pytest.approx(
        2 - 2 * np.exp(-np.array(distances)).mean()
    )
    assert score_subset("euclidean", X, y) == pytest.approx(
        pdist([c.mean(0) for c in classes]).mean()
    )


def test_correlation_matches_hall_merit(wdbc):
    r = np.abs(np.corrcoef(np.c_[wdbc[0][:, SUBSET], wdbc[1]].T))
    assert score_subset("correlation", *wdbc) == pytest.approx(
        r[3, :3].sum() / np.sqrt(r[:3, :3].sum())
    )


def test_information_criteria_match_sklearn():
    X = np.random.default_rng(0).integers(3, size=(200, 8)).astype(float)
    y = (X[:, 1] + X[:, 2] > 2).astype(int)

    def compute_information_bits(a, b):
        return mutual_info_score(a, b) / np.log(2)

    pairs = list(combinations(X.T[SUBSET], 2))
    relevance = sum(compute_information_bits(x, y) for x in X.T[SUBSET])
    assert score_subset("mutual_information", X, y) == pytest.approx(relevance)
    assert score_subset("mrmr", X, y) == pytest.approx(
        relevance - sum(compute_information_bits(a, b) for a, b in pairs) / 2
    )
    joint = sum(compute_information_bits(3 * a + b, y) for a, b in pairs) / 2
    assert score_subset("joint_information", X, y) == pytest.approx(joint)


@pytest.mark.parametrize("fixture_name", ["wdbc", "three_classes"])
def test_proximal_accuracy_matches_refitting(request, fixture_name):
    X, y = request.getfixturevalue(fixture_name)
    inputs, ridge = (
        np.c_[scale(X)[:, SUBSET], np.ones(len(y))],
        RidgeClassifier(2, fit_intercept=False),
    )
    accuracy = cross_val_score(ridge, inputs, y, cv=make_folds(y))
    assert score_subset(ProximalWrapper(0.5, "accuracy"), X, y) == pytest.approx(accuracy)


@pytest.mark.parametrize("fixture_name", ["wdbc", "three_classes"])
def test_proximal_probability_matches_discriminant_analysis(request, fixture_name):
    X, y = request.getfixturevalue(fixture_name)
    inputs, k, expected = X[:, SUBSET], y.max() + 1, []
    for train, test in make_folds(y):
        decisions = RidgeClassifier(1e-9).fit(inputs[train], y[train]).decision_function(inputs)
        decisions = decisions.reshape(len(y), -1)[:, : k - 1]
        means = np.array([decisions[train][y[train] == c].mean(axis=0) for c in range(k)])
        within = np.cov((decisions - means[y])[train].T, bias=True)
        density = np.transpose([multivariate_normal(m, within).pdf(decisions[test]) for m in means])
        true_class_probability = density[np.arange(len(test)), y[test]] / density.sum(axis=1)
        expected.append(np.average(true_class_probability, weights=1 / np.bincount(y)[y[test]]))
    assert score_subset(ProximalWrapper(1e9), X, y) == pytest.approx(expected)


def test_proximal_accuracy_constant_features_does_not_exceed_chance():
    X, y = np.zeros((90, 8)), np.arange(90) % 3
    assert score_subset(ProximalWrapper(scoring="accuracy"), X, y).max() <= 1 / 3

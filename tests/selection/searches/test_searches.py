import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

from hypermargin import InputError, SubsetSelector
from hypermargin.selection import (
    ApproximateBranchAndBound,
    Beam,
    FunctionCriterion,
    PlusMinus,
    ProximalWrapper,
)
from hypermargin.selection.registry import CRITERIA, SEARCHES, make_criterion


def select_columns(X, y, *args, **options):
    return tuple(SubsetSelector(*args, **options).fit(X, y).get_support(indices=True).tolist())


def fit_subset_function(score, n, search, size, monotone=False, **options):
    """Maximise ``score(subset)`` over `n` features; return the selector and the scored subsets."""
    scored_subsets = []

    def score_columns(X, y):
        scored_subsets.append(tuple(X[0].astype(int).tolist()))
        return score(scored_subsets[-1])

    selector = SubsetSelector(FunctionCriterion(score_columns, monotone), search, size, **options)
    return selector.fit(np.tile(np.arange(n), (2, 1)), [0, 1]), scored_subsets


def make_monotone_score(seed, n):
    """Return a random monotone score with no other structure that greedy steps could exploit."""
    rng = np.random.default_rng(seed)
    interactions = [set(rng.choice(n, rng.integers(1, 4)).tolist()) for _ in range(3 * n)]
    weights = rng.random(len(interactions))
    return lambda subset: sum(
        weight
        for interaction, weight in zip(interactions, weights, strict=True)
        if interaction <= {*subset}
    )


@given(st.integers(0, 999), st.integers(2, 9), st.data())
@pytest.mark.parametrize(
    "search", ["branch_and_bound", "approximate_branch_and_bound", "exhaustive"]
)
def test_optimal_searches_match_brute_force(search, seed, n, data):
    size, score = data.draw(st.integers(1, n)), make_monotone_score(seed, n)
    selector, _ = fit_subset_function(score, n, search, size, monotone=True)
    assert selector.score_ == max(map(score, combinations(range(n), size)))


@given(st.integers(0, 999), st.integers(1, 7), st.sampled_from(list(SEARCHES)), st.data())
def test_searches_score_subsets_once_and_return_best(seed, n, search, data):
    size, score = data.draw(st.integers(1, n)), make_monotone_score(seed, n)
    selector, scored_subsets = fit_subset_function(score, n, search, size, monotone=True)
    assert len(scored_subsets) == len(set(scored_subsets)) == selector.n_subsets_
    assert selector.support_.sum() == size
    assert selector.score_ == max(score(subset) for subset in scored_subsets if len(subset) == size)


def test_branch_and_bound_prunes_wdbc(wdbc):
    selector = SubsetSelector("scatter", "branch_and_bound", 10).fit(*wdbc)
    assert selector.complete_
    assert selector.n_subsets_ < 0.01 * math.comb(30, 10)
    assert selector.score_ > SubsetSelector("scatter", "forward", 10).fit(*wdbc).score_


@pytest.mark.parametrize("criterion", ["scatter", "jeffries_matusita", "euclidean"])
def test_branch_and_bound_matches_exhaustive_on_wdbc(wdbc, criterion):
    X, y = wdbc[0][:, :14], wdbc[1]
    assert select_columns(X, y, criterion, "branch_and_bound", 5) == select_columns(
        X, y, criterion, "exhaustive", 5
    )


def test_branch_and_bound_non_monotone_criterion_raises(three_classes):
    with pytest.raises(InputError, match="approximate_branch_and_bound"):
        select_columns(*three_classes, "proximal", "branch_and_bound", 3)


@given(st.integers(0, 999), st.floats(0.05, 0.9))
def test_approximate_search_returns_smallest_feasible_subset(seed, threshold):
    score, search = make_monotone_score(seed, 7), ApproximateBranchAndBound(threshold)
    selector, _ = fit_subset_function(score, 7, search, "auto")
    min_score = (1 - threshold) * score(range(7))
    sizes = (k for k in range(1, 8) if max(map(score, combinations(range(7), k))) >= min_score)
    assert selector.n_features_ == next(sizes)
    assert selector.score_ >= min_score


@pytest.mark.parametrize(("tolerance", "size"), [(0.0, 5), (0.6, 2)])
def test_approximate_search_tolerance_expands_infeasible_nodes(tolerance, size):
    def score_subset(subset):
        if len(subset) == 1:
            return 0.1 * (subset == (0,))  # misleads greedy steps
        return 1.0 if subset == (3, 4) or len(subset) == 5 else 0.85 * (len(subset) > 2)

    selector, _ = fit_subset_function(
        score_subset, 5, ApproximateBranchAndBound(0.1, tolerance), "auto"
    )
    assert selector.n_features_ == size


def test_approximate_search_infeasible_threshold_raises(three_classes):
    with pytest.raises(InputError, match="Raise the threshold"):
        select_columns(*three_classes, "scatter", ApproximateBranchAndBound(0.001), 1)


@pytest.mark.parametrize(("search", "size", "seed"), [("forward", 6, 5), ("backward", 3, 2)])
def test_sequential_searches_match_mlxtend(search, size, seed, monkeypatch):
    # mlxtend compares versions as strings, so it treats scikit-learn 1.10 as older than 1.4.
    monkeypatch.setattr("mlxtend.feature_selection.utilities.sklearn_version", "1.4")
    X, y = make_classification(80, 9, n_informative=5, flip_y=0.15, random_state=seed)
    actual = [
        select_columns(X, y, GaussianNB(), name, size, 3) for name in (search, f"floating_{search}")
    ]
    references = [
        SequentialFeatureSelector(GaussianNB(), size, search == "forward", floating, cv=3)
        for floating in (False, True)
    ]
    assert actual == [reference.fit(X, y).k_feature_idx_ for reference in references]
    assert actual[0] != actual[1]


def test_floating_search_escapes_local_optimum():
    def score_subset(subset):
        return (
            len(subset)
            + 0.5 * (0 in subset)
            + 2 * ({1, 2} <= {*subset})
            + 2 * ({1, 2, 3} <= {*subset})
        )

    def get_best_columns(search):
        return fit_subset_function(score_subset, 5, search, 4, monotone=True)[0].path_[2]["columns"]

    assert get_best_columns("forward") == [0, 1, 2]
    assert get_best_columns("floating_forward") == get_best_columns(PlusMinus(2, 1)) == [1, 2, 3]


@pytest.mark.parametrize("criterion", ["proximal", "svm", "jeffries_matusita", "joint_information"])
def test_forward_selects_complementary_feature_unlike_ranking(five_classes, criterion):
    assert select_columns(*five_classes, criterion, "forward", 2) == (0, 3)
    if criterion != "svm":
        assert 3 not in select_columns(*five_classes, criterion, "ranking", 2)


def test_default_selector_finds_best_pair(five_classes):
    assert select_columns(*five_classes, n_features=2) == (0, 3)


def test_degenerate_beam_and_plus_minus_match_sequential(wdbc):
    forward = select_columns(*wdbc, "scatter", "forward", 8)
    assert select_columns(*wdbc, "scatter", Beam(1), 8) == forward
    assert select_columns(*wdbc, "scatter", PlusMinus(1, 0), 8) == forward
    assert select_columns(*wdbc, "scatter", PlusMinus(0, 1), 8) == select_columns(
        *wdbc, "scatter", "backward", 8
    )


@given(st.integers(1, 7), st.integers(0, 4), st.integers(0, 4), st.data())
def test_plus_minus_reaches_size_or_rejects_equal_steps(n, plus, minus, data):
    size = data.draw(st.integers(1, n))
    if plus == minus:
        with pytest.raises(InputError, match="never advance"):
            fit_subset_function(sum, n, PlusMinus(plus, minus), size)
    else:
        assert fit_subset_function(sum, n, PlusMinus(plus, minus), size)[0].n_features_ == size


def test_bidirectional_path_is_nested():
    selector, _ = fit_subset_function(make_monotone_score(3, 9), 9, "bidirectional", "auto")
    nested = [set(step["columns"]) for step in selector.path_]
    assert [len(columns) for columns in nested] == list(range(1, 10))
    assert all(map(set.issubset, nested, nested[1:], strict=False))


@pytest.mark.parametrize("search", ["genetic", "random_sequential"])
def test_stochastic_searches_are_near_optimal_and_reproducible(wdbc, search):
    selector = SubsetSelector("scatter", search, 4).fit(*wdbc)
    assert (
        selector.score_ > 0.98 * SubsetSelector("scatter", "branch_and_bound", 4).fit(*wdbc).score_
    )
    assert select_columns(*wdbc, "scatter", search, 4) == tuple(selector.get_support(indices=True))


@pytest.mark.parametrize("criterion", [*CRITERIA, ProximalWrapper(scoring="accuracy")], ids=str)
def test_all_search_criterion_pairs_fit(three_classes, criterion):
    X, y = three_classes[0][:, :5], three_classes[1]
    optimum = SubsetSelector(criterion, "exhaustive", 3).fit(X, y).score_
    for search in SEARCHES:
        if search != "branch_and_bound" or make_criterion(criterion).monotone:
            selector = SubsetSelector(criterion, search, 3).fit(X, y)
            assert selector.transform(X).shape == (90, 3)
            assert selector.score_ <= optimum + 1e-6
            assert SubsetSelector(criterion, search).fit(X, y).support_.any()


@pytest.mark.parametrize("search", ["exhaustive", "branch_and_bound"])
def test_search_over_subset_limit_reports_count(search):
    with pytest.raises(InputError, match=f"{math.comb(200, 10):,} subsets"):
        fit_subset_function(pytest.fail, 200, search, 10, monotone=True)


@pytest.mark.parametrize("search", ["genetic", "random_sequential"])
def test_stochastic_searches_auto_size_selects_informative_features(search):
    X = np.random.default_rng(0).normal(size=(600, 40))
    assert select_columns(X, X[:, [3, 17, 31]].sum(axis=1) > 0, "scatter", search) == (3, 17, 31)

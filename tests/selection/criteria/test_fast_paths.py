import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import StratifiedKFold

from hypermargin import SVC, ProximalSVC, SubsetSelector
from hypermargin.selection import Problem, Wrapper
from hypermargin.selection.criteria import rbf
from hypermargin.selection.registry import make_criterion


def score_candidates(criterion, X, y, n_jobs=None):
    criterion.prepare(Problem(X, y, list(StratifiedKFold(3).split(X, y)), n_jobs))
    return np.vstack(
        [
            criterion.score_additions((), [0, 3]),
            criterion.score_additions((1, 4), [0, 2, 3, 7]),
            criterion.score_removals((1, 3, 4, 6), [1, 3, 4, 6]),
            criterion.score([(5,), (0, 2, 6)]),
        ]
    )


@pytest.mark.parametrize(
    ("parameters", "scoring"),
    [
        ({}, None),
        ({"C": 30, "gamma": "auto"}, None),
        ({"gamma": 0.4, "class_weight": "balanced"}, "balanced_accuracy"),
        ({"class_weight": {0: 3, 1: 1}}, None),
    ],
)
@pytest.mark.parametrize("fixture_name", ["three_classes", "wdbc"])
def test_rbf_fast_path_matches_libsvm(request, fixture_name, parameters, scoring):
    X, y = (array[:200] for array in request.getfixturevalue(fixture_name))
    if 2 in y and isinstance(parameters.get("class_weight"), dict):
        parameters = {"class_weight": {0: 3, 1: 1, 2: 1}}
    fast = make_criterion(SVC(tol=1e-6, **parameters), scoring)
    assert not isinstance(fast, Wrapper)
    expected = score_candidates(Wrapper(svm.SVC(tol=1e-6, **parameters), scoring), X, y)
    assert score_candidates(fast, X, y) == pytest.approx(expected)


def test_rbf_warm_start_chains_match_libsvm(three_classes):
    X, y = three_classes
    X = X + 5 * X[:, :1]
    expected = score_candidates(Wrapper(svm.SVC(tol=1e-6)), X, y)
    assert score_candidates(make_criterion(SVC(tol=1e-6)), X, y) == pytest.approx(expected)


def test_rbf_scores_are_independent_of_n_jobs_and_row_limit(three_classes, monkeypatch):
    expected = score_candidates(make_criterion("svm"), *three_classes, n_jobs=1)
    assert np.array_equal(
        score_candidates(make_criterion("svm"), *three_classes, n_jobs=3), expected
    )
    monkeypatch.setattr(rbf, "_MAX_PRECOMPUTED_ROWS", 10)
    assert score_candidates(make_criterion("svm"), *three_classes) == pytest.approx(expected)


@pytest.mark.parametrize("estimator", [SVC(), ProximalSVC(C=2)], ids=str)
def test_fast_path_single_row_class_matches_refitting(three_classes, estimator):
    X, y = three_classes[0], np.r_[7, three_classes[1][1:]]
    fast = SubsetSelector(estimator, "forward", 2).fit(X, y)
    slow = SubsetSelector(Wrapper(estimator), "forward", 2).fit(X, y)
    assert fast.path_ == slow.path_


@pytest.mark.parametrize("fixture_name", ["three_classes", "wdbc"])
def test_proximal_fast_path_matches_refitting(request, fixture_name):
    X, y = request.getfixturevalue(fixture_name)
    fast = make_criterion(ProximalSVC(C=5))
    assert not isinstance(fast, Wrapper)
    assert score_candidates(fast, X, y) == pytest.approx(
        score_candidates(Wrapper(ProximalSVC(C=5)), X, y)
    )


@pytest.mark.parametrize(
    "estimator",
    [SVC(kernel="linear"), SVC(multiclass="ovr"), SVC(probability=True), ProximalSVC(kernel="rbf")],
)
def test_unsupported_parameters_use_generic_wrapper(estimator):
    assert isinstance(make_criterion(estimator), Wrapper)

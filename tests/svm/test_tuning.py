import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import GridSearchCV, GroupKFold

import hypermargin as hm


@pytest.mark.parametrize("data", ["cancer", "digits"])
@pytest.mark.parametrize("grouped", [False, True])
def test_scores_match_grid_search(request, data, grouped):
    X, y = (values[:500] for values in request.getfixturevalue(data))
    grid = {"C": [0.1, 3, 100], "gamma": [0.003, 0.05]}
    cv, groups = (GroupKFold(3), np.arange(500) // 20) if grouped else (3, None)
    model = hm.SVCCV(grid["C"], grid["gamma"], cv).fit(X, y, groups=groups)
    reference = GridSearchCV(svm.SVC(), grid, cv=cv).fit(X, y, groups=groups)
    np.testing.assert_allclose(
        model.scores_.ravel(), reference.cv_results_["mean_test_score"], atol=2.1e-3
    )
    assert model.best_score_ == pytest.approx(reference.best_score_, abs=2e-3)


def test_scores_match_without_gram_cache(overlapping, monkeypatch):
    with_gram = hm.SVCCV([1, 30], [0.1], 3).fit(*overlapping).scores_
    monkeypatch.setattr(hm.Gram, "get_matrix", lambda *_: None)
    np.testing.assert_allclose(
        hm.SVCCV([1, 30], [0.1], 3).fit(*overlapping).scores_, with_gram, atol=1e-3
    )


def test_default_grid_scales_with_variance(wine):
    X, y = wine
    small, large = hm.SVCCV().fit(X, y), hm.SVCCV().fit(1000 * X + 5000, y)
    assert large.gamma_ == pytest.approx(small.gamma_ / 1e6)
    assert large.best_score_ == small.best_score_ > 0.96


def test_default_grid_extends_to_larger_gamma():
    X = np.random.default_rng(0).uniform(0, 6, (1000, 2))
    model = hm.SVCCV().fit(X, X.astype(int).sum(axis=1) % 2)
    assert len(model.gammas_) > 5 and model.best_score_ > 0.85


def test_groups_prevent_leakage():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(40).repeat(5))
    X, y = rng.normal(size=(40, 8))[groups], groups % 2
    assert hm.SVCCV().fit(X, y).best_score_ > 0.95
    assert hm.SVCCV().fit(X, y, groups=groups).best_score_ < 0.8


def test_singleton_classes_fit_with_nan_score():
    model = hm.SVCCV().fit(np.eye(3), ["a", "b", "c"])
    assert np.isnan(model.best_score_)
    assert model.predict(np.eye(3)).tolist() == ["a", "b", "c"]


def test_default_grid_scores_subsample_and_refits_all_rows(digits, monkeypatch):
    X, y = digits[0], np.r_[digits[1][:-1], -1]
    monkeypatch.setattr("hypermargin.svm.tuning._MAX_TUNING_ROWS", 300)
    model = hm.SVCCV().fit(X, y, groups=np.arange(len(y)) // 3)
    assert model.best_estimator_.shape_fit_ == X.shape
    assert 0.88 < model.best_score_ < hm.SVCCV([10], [model.gamma_]).fit(X, y).best_score_


def test_top_candidates_are_rescored_on_all_rows(digits, monkeypatch):
    X, y = digits[0][:1000], digits[1][:1000]
    monkeypatch.setattr("hypermargin.svm.tuning._MAX_TUNING_ROWS", 1200)
    model = hm.SVCCV().fit(X, y)
    reference = hm.SVCCV(model.Cs_, model.gammas_).fit(X, y)
    is_top = ~np.isnan(model.scores_)
    assert is_top.sum() == 6
    np.testing.assert_allclose(model.scores_[is_top], reference.scores_[is_top], atol=0.002)
    assert model.best_score_ > reference.best_score_ - 0.005


def test_default_cv_does_not_split_groups():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(200) % 40)
    X, y = rng.normal(size=(40, 5))[groups], (np.arange(40) % 2)[groups]
    assert hm.SVCCV(cv=None).fit(X, y, groups=groups).best_score_ < 0.8  # 1.0 if groups are split

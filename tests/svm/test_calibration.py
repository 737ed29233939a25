import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

import hypermargin as hm
from hypermargin.svm.calibration import (
    assign_calibration_folds,
    couple_probabilities,
    fit_sigmoid,
    fit_softmax,
)


def test_sigmoid_minimises_smoothed_cross_entropy():
    rng = np.random.default_rng(0)
    positive, weights = rng.random(200) < 0.3, rng.uniform(0.2, 2, 200)
    values = positive + rng.normal(size=200)
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def compute_loss(ab):
        p = expit(ab[0] * values + ab[1])
        return -weights @ (targets * np.log(p) + (1 - targets) * np.log1p(-p))

    assert fit_sigmoid(values, positive, weights) == pytest.approx(
        minimize(compute_loss, [0, 0]).x, abs=1e-3
    )


def test_coupling_recovers_consistent_probabilities():
    expected = np.random.default_rng(0).dirichlet(np.ones(6), 150)
    first, second = np.triu_indices(6, 1)
    pair_odds = np.ascontiguousarray((expected[:, second] / expected[:, first]).T)
    np.testing.assert_allclose(couple_probabilities(pair_odds, 6), expected, atol=1e-8)


def test_softmax_recovers_scale():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 3))
    codes = (softmax(2 * scores, axis=1).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    assert fit_softmax(scores, codes)[0] == pytest.approx(2, abs=0.08)


def test_log_loss_does_not_exceed_calibrated_libsvm(digits):
    X, y = digits
    model = hm.SVC(probability=True).fit(X[:1200], y[:1200])
    reference = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(X[:1200], y[:1200])
    losses = [log_loss(y[1200:], fitted.predict_proba(X[1200:])) for fitted in (model, reference)]
    assert losses[0] <= losses[1]


@pytest.mark.parametrize("per_class", [1, 2, 3])
def test_small_classes_are_predicted(per_class):
    y = np.arange(4).repeat(per_class)
    X = 5 * np.eye(4)[y] + np.random.default_rng(0).normal(size=(len(y), 4)) / 10
    assert (hm.SVC(probability=True, C=10).fit(X, y).predict(X) == y).all()


def test_groups_stay_in_one_calibration_fold():
    groups = np.arange(120) // 6
    folds = assign_calibration_folds(
        groups % 2, np.ones(120, bool), groups, np.random.RandomState(0)
    )
    assert all(np.ptp(folds[groups == group]) == 0 for group in groups)
    assert len(set(folds)) == 5


def test_mixed_class_groups_do_not_leak_into_probabilities():
    # Each group has one row of each class. If a group is split, a held-out row's nearest neighbour
    # has the opposite class, which inverts its decision value and flattens the sigmoid.
    rng = np.random.default_rng(0)
    groups, y = np.arange(200) // 2, np.arange(200) % 2
    X = np.c_[rng.normal(size=(100, 30))[groups], 0.3 * y]
    model = hm.SVC(probability=True, gamma=0.05, C=10).fit(X, y, groups=groups)
    X_test = np.c_[rng.normal(size=(200, 30)), 0.3 * y]
    assert log_loss(y, model.predict_proba(X_test)) < 0.1


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
@pytest.mark.parametrize("layout", ["rare class in one group", "one group per class", "one group"])
def test_class_in_single_group_keeps_calibrated_probabilities(strategy, layout):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 2300, p=[0.45, 0.45, 0.1])
    X = rng.normal(size=(len(y), 3)) + 2 * np.eye(3)[y]
    groups = {
        "rare class in one group": np.where(y == 2, 0, rng.integers(20, size=len(y))),
        "one group per class": y,
        "one group": np.zeros(len(y)),
    }[layout][:300]
    model = hm.SVC(probability=True, multiclass=strategy)
    ungrouped = model.fit(X[:300], y[:300]).predict_proba(X[300:])
    grouped = model.fit(X[:300], y[:300], groups=groups).predict_proba(X[300:])
    assert log_loss(y[300:], grouped) < 1.1 * log_loss(y[300:], ungrouped)
    assert grouped[y[300:] == 2, 2].mean() > 0.5


def test_ungrouped_calibration_folds_unchanged():
    codes, row_mask = np.array([0] * 6 + [1] + [2] * 4), np.arange(11) != 3
    folds = assign_calibration_folds(codes, row_mask, None, np.random.RandomState(0))
    assert folds.tolist() == [2, 0, 1, -1, 3, 4, -1, 0, 2, 1, 3]


@pytest.mark.parametrize("strategy", ["ovo", "ovr"])
def test_integer_weights_match_repeated_row_probabilities(strategy):
    y = np.arange(15) % 3
    X, model = np.eye(3)[y], hm.SVC(probability=True, multiclass=strategy)
    repeated = model.fit(X.repeat(40, axis=0), y.repeat(40)).predict_proba(X)
    weighted = model.fit(X, y, np.full(15, 40)).predict_proba(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-3)

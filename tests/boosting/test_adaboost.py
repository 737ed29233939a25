import numpy as np
import pytest
import sklearn.svm
from sklearn.datasets import load_digits, make_circles, make_classification
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import hypermargin as hm
from hypermargin.boosting.adaboost import AdaBoostSVC

NOISY_DATASET = make_classification(
    150, 5, n_informative=4, n_redundant=0, flip_y=0.1, random_state=0
)


@parametrize_with_checks(
    [AdaBoostSVC(n_estimators=5)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "weights are scaled to a mean of 1"
    },
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_digits_accuracy_matches_tuned_svm():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    grid = {"C": [1, 10], "gamma": [5e-4, 1e-3]}
    tuned_accuracy = GridSearchCV(sklearn.svm.SVC(), grid, cv=3).fit(X, y).score(X_test, y_test)
    assert AdaBoostSVC().fit(X, y).score(X_test, y_test) >= tuned_accuracy - 0.01


def test_boosted_svc_matches_boosted_libsvm():
    parameters = {"gamma": 0.1, "n_estimators": 5}
    model = AdaBoostSVC(hm.SVC(tol=1e-6), **parameters).fit(*NOISY_DATASET)
    reference = AdaBoostSVC(sklearn.svm.SVC(tol=1e-6), **parameters).fit(*NOISY_DATASET)
    np.testing.assert_allclose(model.estimator_errors_, reference.estimator_errors_)
    assert len(model.estimators_) == 5


def test_gamma_increases_when_boosting_stalls():
    X, y = make_circles(200, noise=0.1, factor=0.5, random_state=0)
    model = AdaBoostSVC(C=0.1, gamma=(1e-4, 1, 4)).fit(X, y)
    gammas = [entry["gamma"] for entry in model.rounds_]
    assert gammas == sorted(gammas) and gammas[-1] > 1
    assert model.score(X, y) > 0.95 > AdaBoostSVC(C=0.1, gamma=1e-4).fit(X, y).score(X, y) + 0.2


class RecordingSVC(sklearn.svm.SVC):
    def fit(self, X, y, sample_weight):
        self.rows_, self.weights_ = X, sample_weight
        return super().fit(X, y, sample_weight)


def test_subset_selects_highest_weight_rows():
    X, y = NOISY_DATASET
    weights = np.r_[np.full(20, 13.0), np.ones(130)]  # 260 of 390 in the first 20 rows
    model = AdaBoostSVC(RecordingSVC(), n_estimators=1, subset=1 / 3).fit(X, y, weights)
    assert np.array_equal(model.estimators_[0].rows_, X[:20])
    misclassified = model.estimators_[0].predict(X) != y
    assert model.estimator_errors_[0] == pytest.approx(weights[misclassified].sum() / 390)


def test_resampling_is_proportional_to_weights():
    X, y = NOISY_DATASET
    weights = np.r_[np.full(20, 100.0), np.ones(130)]
    model = AdaBoostSVC(RecordingSVC(), n_estimators=1, resample=True, random_state=0).fit(
        X, y, weights
    )
    counts = model.estimators_[0].weights_
    assert counts.sum() == 150 and counts[:20].sum() > 125


def test_learner_without_sample_weight_uses_resampling():
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    model = AdaBoostSVC(KNeighborsClassifier(80), random_state=0).fit(X, y)
    assert model.score(X, y) > KNeighborsClassifier(80).fit(X, y).score(X, y) + 0.1


def test_zero_weight_rows_are_ignored():
    X, y = NOISY_DATASET
    weighted = AdaBoostSVC(n_estimators=4).fit(X, y, np.arange(150) < 100)
    assert weighted.rounds_ == AdaBoostSVC(n_estimators=4).fit(X[:100], y[:100]).rounds_


X_LINE = np.arange(12.0)[:, None]
EDGE_CASES = {
    "zero error": (X_LINE, [0] * 6 + [1] * 6, {"gamma": 0.1}, [1 / 24], 1.0),
    "zero error at every gamma": (X_LINE, [0] * 6 + [1] * 6, {}, [1 / 24] * 12, 1.0),
    "error of 0.5": (X_LINE * 0, [0, 1] * 6, {}, [1 / 2], 1 / 2),
    "no accepted round": (X_LINE * 0, [0, 1, 2] * 4, {}, [2 / 3], 1 / 3),
    "single-class subset": (X_LINE, [0, 1] * 6, {"subset": 0.99}, [1 / 2], 1 / 2),
}


@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_cases_fit_and_round_trip(case, tmp_path):
    X, y, options, errors, accuracy = EDGE_CASES[case]
    model = AdaBoostSVC(**options).fit(X, y)
    assert model.estimator_errors_ == pytest.approx(errors)
    assert model.score(X, y) == pytest.approx(accuracy)
    hm.save(model, tmp_path / "model.zip")
    assert np.array_equal(hm.load(tmp_path / "model.zip").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "parameters",
    [{"n_estimators": 0}, {"C": -1}, {"subset": 1}, {"gamma": "wide"}, {"gamma": (1, 0, 2)}],
)
def test_invalid_parameter_is_named_in_error(parameters):
    with pytest.raises(hm.InputError, match=next(iter(parameters))):
        AdaBoostSVC(**parameters).fit(*NOISY_DATASET)

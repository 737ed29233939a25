import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from hypermargin.boosting.adaboost import AdaBoostSVC


class ThresholdStump(ClassifierMixin, BaseEstimator):
    """A decision stump on the first feature, fitted by exhaustive search."""

    def fit(self, X, y, sample_weight):
        self.weights_ = sample_weight
        rules = [(threshold, below) for threshold in np.arange(0.5, 9) for below in (0, 1)]
        errors = [
            sample_weight[((X[:, 0] < threshold) == below) != y].sum() for threshold, below in rules
        ]
        self.threshold_, self.below_ = rules[np.argmin(np.round(errors, 9))]
        return self

    def predict(self, X):
        return ((X[:, 0] < self.threshold_) == self.below_).astype(int)


def test_weights_and_votes_match_worked_example():
    X, y = np.arange(10.0)[:, None], np.array([1, 1, 1, 0, 0, 0, 1, 1, 1, 0])
    model = AdaBoostSVC(ThresholdStump(), n_estimators=3).fit(X, y)
    # x < 2.5 misclassifies 6, 7 and 8: ε = 3/10, and their weights then sum to ½.
    # x < 8.5 misclassifies 3, 4 and 5: ε = 3/14. x > 5.5 misclassifies 0, 1, 2 and 9: ε = 4/22.
    assert [learner.threshold_ for learner in model.estimators_] == [2.5, 8.5, 5.5]
    np.testing.assert_allclose(model.estimator_errors_, [3 / 10, 3 / 14, 2 / 11])
    np.testing.assert_allclose(model.estimator_weights_, np.log([7 / 3, 11 / 3, 9 / 2]))
    expected_weights = [
        [1 / 10] * 10,
        [1 / 14] * 6 + [1 / 6] * 3 + [1 / 14],
        [1 / 22] * 3 + [1 / 6] * 3 + [7 / 66] * 3 + [1 / 22],
    ]
    actual_weights = [learner.weights_ for learner in model.estimators_]
    np.testing.assert_allclose(
        actual_weights, 10 * np.array(expected_weights)
    )  # learners get weights of mean 1
    assert [entry["training_error"] for entry in model.rounds_] == pytest.approx([0.3, 0.3, 0])
    assert model.predict_proba(X)[0, 1] == pytest.approx(np.log(77 / 9) / np.log(77 / 2))


def test_binary_predictions_match_sklearn_adaboost():
    X, y = make_classification(200, 6, flip_y=0.1, random_state=0)
    stump = DecisionTreeClassifier(max_depth=1, random_state=0)
    model = AdaBoostSVC(stump, n_estimators=15).fit(X, y)
    reference = AdaBoostClassifier(stump, n_estimators=15).fit(X, y)
    np.testing.assert_allclose(model.estimator_weights_, reference.estimator_weights_)
    assert np.array_equal(list(model.staged_predict(X)), list(reference.staged_predict(X)))


@given(
    st.integers(0, 1000),
    st.integers(2, 4),
    st.sampled_from([{}, {"resample": True}, {"subset": 0.2}]),
)
def test_training_error_satisfies_freund_schapire_bound(seed, n_classes, options):
    X, y = make_classification(
        120, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=seed
    )
    model = AdaBoostSVC(C=1, n_estimators=10, random_state=0, **options).fit(X, y)
    errors = model.estimator_errors_
    bounds = np.cumprod(2 * np.sqrt(errors * (1 - errors)))
    training_errors = [np.mean(predicted != y) for predicted in model.staged_predict(X)]
    assert np.all(training_errors <= bounds)
    np.testing.assert_allclose(
        [entry["training_error"] for entry in model.rounds_], training_errors
    )

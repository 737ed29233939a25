import numpy as np
import pytest
from sklearn import svm

import hypermargin as hm
from hypermargin.boosting.learners import WeakLearnerTrainer


@pytest.mark.parametrize("class_weight", [None, {0: 3, 1: 1}])
def test_resumed_fits_match_libsvm(class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    codes = (X[:, 0] * X[:, 1] + rng.normal(0, 0.7, 400) > 0).astype(int)
    estimator = hm.SVC(C=5, class_weight=class_weight)
    trainer = WeakLearnerTrainer(estimator, X, codes, np.random.RandomState(0))
    for gamma in (0.05, 0.05, 0.5):
        weights = rng.uniform(0.2, 3, 400)
        learner = trainer.fit(weights, gamma)
        oracle = svm.SVC(C=5, gamma=gamma, class_weight=class_weight, tol=1e-5)
        oracle.fit(X, codes, weights / weights.mean())
        expected = oracle.decision_function(X)
        np.testing.assert_allclose(learner.decision_function(X), expected, atol=0.01)
        np.testing.assert_array_equal(trainer.predict_rows(learner), learner.predict(X))

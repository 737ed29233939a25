import numpy as np
import pytest
from sklearn.datasets import make_classification

import hypermargin as hm
from hypermargin.boosting.predictions import generate_predictions


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("query_count", [1, 300, 3000])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"resample": True},
        {"subset": 0.3},
        {"estimator": hm.SVC(kernel="poly", coef0=1), "gamma": 0.1},
        {"estimator": hm.SVC(multiclass="ovr")},
        {"estimator": hm.SVC(probability=True)},
        {"estimator": hm.SVC(kernel=lambda a, b: a @ b.T)},
    ],
)
def test_shared_kernel_values_give_each_learners_labels(class_count, query_count, parameters):
    X, y = make_classification(
        3400, 6, n_informative=4, n_classes=class_count, flip_y=0.1, random_state=0
    )
    weights = np.arange(400) % 7  # some rows are excluded
    model = hm.AdaBoostSVC(n_estimators=8, **parameters).fit(X[:400], y[:400], weights)
    queries = X[-query_count:]
    expected = [learner.predict(queries) for learner in model.estimators_]
    assert len(expected) > 1
    np.testing.assert_array_equal(list(generate_predictions(model.estimators_, queries)), expected)

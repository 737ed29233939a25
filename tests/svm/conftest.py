import numpy as np
import pytest
from sklearn import datasets


def _load_standardised(load):
    X, y = load(return_X_y=True)
    X = X[:, X.std(axis=0) > 0]
    order = np.random.default_rng(0).permutation(len(y))
    return ((X - X.mean(axis=0)) / X.std(axis=0))[order], y[order]


@pytest.fixture(scope="session")
def cancer():
    return _load_standardised(datasets.load_breast_cancer)


@pytest.fixture(scope="session")
def digits():
    return _load_standardised(datasets.load_digits)


@pytest.fixture(scope="session")
def wine():
    return _load_standardised(datasets.load_wine)


@pytest.fixture(scope="session")
def overlapping():
    """Two noisy classes, with enough rows to use `LargeProblem`."""
    return datasets.make_classification(
        5000, 6, n_informative=4, flip_y=0.08, class_sep=0.9, random_state=0
    )

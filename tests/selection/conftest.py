import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, make_classification


@pytest.fixture(scope="session")
def three_classes():
    return make_classification(
        90, 8, n_informative=4, n_redundant=0, n_classes=3, flip_y=0.1, random_state=1
    )


@pytest.fixture(scope="session")
def wdbc():
    return load_breast_cancer(return_X_y=True)


@pytest.fixture(scope="session")
def five_classes():
    """Return data in which feature 0 separates all classes except 3 and 4, which need feature 3.

    Features 1 and 2 are coarser copies of feature 0.
    """
    y = np.repeat(np.arange(5), 60)
    means = np.array([[0, 1, 2, 3, 3], [0, 0, 1.5, 3, 3], [0, 1.5, 1.5, 3, 3], [1, 1, 1, 0, 2]])
    noise = np.random.default_rng(0).normal(size=(300, 4))
    noise[:, 1:3] = noise[:, :1] + 0.5 * noise[:, 1:3]
    return means.T[y] + noise * [0.15, 0.2, 0.2, 0.4], y

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import make_classification

from hypermargin.boosting.gamma_schedules import make_automatic_schedule, make_gamma_schedule


def test_schedule_includes_maximum():
    assert make_gamma_schedule((0.1, 0.2, 0.5), "gamma") == [0.1, 0.3, 0.5]
    assert make_gamma_schedule((0.1, 1, 2), "gamma") == [0.1, 1.1]


def test_automatic_schedule_uses_unique_row_spacing():
    X = make_classification(150, 5, n_informative=4, n_redundant=0, flip_y=0.1, random_state=0)[0]
    spacing = np.sort(squareform(pdist(X)), axis=1)[:, 1].mean()
    gammas = make_automatic_schedule(np.r_[X, X] + 1e4)
    np.testing.assert_allclose([gammas[0], gammas[-1]], [(12 * spacing) ** -2, spacing**-2])

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from hypermargin.core.scaling import compute_gain, compute_moments, standardise_columns

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_standardisation_matches_scikit_learn(dtype):
    X = np.random.default_rng(0).normal(500, 100, (60, 4)).astype(dtype)
    X[:30, 0] = 7  # constant in the training rows only
    expected = StandardScaler().fit(X[:30]).transform(X)
    actual = standardise_columns(X, compute_moments(X[:30]))
    np.testing.assert_allclose(actual, expected, atol=1e-6, strict=True)


@pytest.mark.parametrize("value", [0.0, 0.1, -1e308, 5e-324])
def test_constant_column_becomes_exactly_zero(value):
    X = np.full((7, 1), value)
    mean, std = compute_moments(X)
    assert (mean.item(), std.item()) == (value, 0)
    assert not standardise_columns(X).any()


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_extreme_magnitudes_do_not_overflow_or_underflow(factor):
    X = np.random.default_rng(0).normal(size=(50, 3))
    np.testing.assert_allclose(standardise_columns(factor * X), standardise_columns(X))


def test_gain_is_zero_for_constant_or_subnormal_scale():
    gain = compute_gain(np.float32([4, 0, 1e-44]))
    np.testing.assert_array_equal(gain, np.float32([0.25, 0, 0]), strict=True)


def test_gain_is_zero_up_to_min_scale():
    assert compute_gain(np.array([0.25, 0.5]), min_scale=0.25).tolist() == [0, 2]

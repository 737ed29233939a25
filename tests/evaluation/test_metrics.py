import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from sklearn import metrics

from hypermargin.evaluation.metrics import (
    compute_accuracy_interval,
    compute_confusion,
    compute_estimate_interval,
    compute_thin_accuracy,
    compute_wilson_interval,
    find_thin_pixels,
)


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 1000))
def test_accuracies_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.choice([1, 10, 300], 40), rng.choice([1, 7, 10, 300], 40)
    result = compute_confusion(truth, predicted)
    np.testing.assert_array_equal(result.counts, metrics.confusion_matrix(truth, predicted))
    assert result.summary() == pytest.approx(
        {
            "overall_accuracy": metrics.accuracy_score(truth, predicted),
            "average_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "kappa": metrics.cohen_kappa_score(truth, predicted),
        }
    )
    precision = metrics.precision_score(truth, predicted, average=None, zero_division=np.nan)
    np.testing.assert_allclose(result.users_accuracy, precision)


def test_empty_class_is_nan_and_excluded_from_average():
    result = compute_confusion(["a", "a", "b"], ["a", "b", "b"], classes=["a", "b", "c"])
    np.testing.assert_array_equal(result.producers_accuracy, [0.5, 1, np.nan])
    assert result.average_accuracy == 0.75


@given(st.integers(0, 1000))
def test_thin_pixels_match_binary_opening_of_each_class(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(np.array([0, 1, 7, 300], np.uint16), (8, 9))
    for axis in (0, 1):
        truth = truth.repeat(rng.integers(1, 5, truth.shape[axis]), axis)
    opened = [ndimage.binary_opening(truth == label, np.ones((3, 3))) for label in (1, 7, 300)]
    np.testing.assert_array_equal(find_thin_pixels(truth), (truth != 0) & ~np.any(opened, axis=0))


def test_thin_accuracy_needs_50_pixels():
    correct = np.arange(100) < 10
    assert compute_thin_accuracy(correct, np.arange(100) < 50) == 0.2
    assert np.isnan(compute_thin_accuracy(correct, np.arange(100) < 49))


@pytest.mark.parametrize(("success_count", "n"), [(0, 5), (7, 10), (950, 1000), (30, 30)])
def test_wilson_interval_matches_scipy(success_count, n):
    expected = stats.binomtest(success_count, n).proportion_ci(method="wilson")
    assert compute_wilson_interval(success_count / n, n) == pytest.approx(
        tuple(expected), abs=1e-12
    )


def test_accuracy_interval_coverage_with_correlated_groups():
    rng = np.random.default_rng(0)
    by_field, by_pixel = [], []
    for _ in range(300):
        fields = np.repeat(np.arange(20), rng.integers(10, 100, 20))
        correct = rng.random(len(fields)) < rng.beta(0.8, 0.2, 20)[fields]
        for is_covered, groups in (by_field, fields), (by_pixel, None):
            low, high = compute_accuracy_interval(correct, groups)
            is_covered.append(low <= 0.8 <= high)
    assert np.mean(by_field) > 0.92
    assert np.mean(by_pixel) < 0.5


@pytest.mark.parametrize("is_calibrated", [False, True])
@pytest.mark.parametrize("field_count", [6, 40])
@pytest.mark.parametrize("accuracy", [0.5, 0.8, 0.97])
def test_estimate_interval_holds_the_accuracy_of_other_fields(accuracy, field_count, is_calibrated):
    rng, groups, hit_count = np.random.default_rng(0), np.repeat(np.arange(field_count), 20), 0
    for _ in range(200):
        field_accuracies = rng.beta(2 * accuracy, 2 * (1 - accuracy), field_count)
        correct = rng.random(len(groups)) < field_accuracies[groups]
        confidence = accuracy - rng.uniform(0, 0.1) if is_calibrated else None
        low, high = compute_estimate_interval(correct, groups, confidence)
        assert low <= correct.mean() <= high
        hit_count += low <= accuracy <= high
    assert hit_count >= 180
    assert high - low < (2 if is_calibrated else 3) / field_count**0.5


def test_class_interval_is_no_narrower_than_for_independent_pixels():
    low, high = compute_estimate_interval(np.ones(30, bool), np.arange(30), 0.99, is_one_class=True)
    assert (low, high) == pytest.approx((0.8865, 1), abs=1e-4)

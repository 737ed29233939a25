from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from hypermargin.evaluation.significance import compute_mcnemar_test, find_test_fields


@given(st.integers(0, 1000))
def test_p_value_matches_enumeration_of_sign_flips(seed):
    rng = np.random.default_rng(seed)
    field_ids = np.repeat(np.arange(10), rng.integers(1, 60, 10))
    first, second = (rng.random(len(field_ids)) < rng.random(10)[field_ids] for _ in range(2))
    differences = [first[field_ids == i].sum() - second[field_ids == i].sum() for i in range(10)]
    sums = np.array(list(product([-1, 1], repeat=10))) @ differences
    expected = np.mean(np.abs(sums) >= abs(sum(differences)))
    assert compute_mcnemar_test(first, second, field_ids).p_value == pytest.approx(expected)


@pytest.mark.parametrize(("only_first", "only_second"), [(3, 12), (4000, 3800), (0, 1)])
def test_single_pixel_fields_match_exact_binomial_test(only_first, only_second):
    first = np.repeat([True, False, True, False], [only_first, only_second, 50, 9])
    second = np.repeat([False, True, True, False], [only_first, only_second, 50, 9])
    expected = stats.binomtest(only_first, only_first + only_second).pvalue
    assert compute_mcnemar_test(first, second, np.arange(len(first))) == pytest.approx(
        (only_first, only_second, expected)
    )


def test_p_value_is_one_for_identical_methods():
    correct = np.array([True, False])
    assert compute_mcnemar_test(correct, correct, np.arange(2)) == (0, 0, 1.0)


def make_polygon_truth():
    return np.kron(1 + np.arange(25).reshape(5, 5) % 3, np.pad(np.ones((12, 12), int), 2))


def make_background_truth():
    truth = np.ones((80, 80), int)
    truth[10:14, 10:14] = truth[50:54, 30:34] = 2
    return truth


def make_mosaic_truth():
    return np.kron(np.random.default_rng(0).integers(1, 9, (40, 40)), np.ones((2, 2), int))


@pytest.mark.parametrize(
    "make_truth", [make_polygon_truth, make_background_truth, make_mosaic_truth]
)
def test_false_positive_rate_and_power_with_correlated_errors(make_truth):
    rng, truth = np.random.default_rng(0), make_truth()
    positions = np.argwhere(truth)
    field_ids = find_test_fields(truth, positions)

    def simulate_correct(accuracy):
        noise = ndimage.gaussian_filter(rng.normal(size=truth.shape), 2, mode="wrap")
        return (noise / noise.std() < stats.norm.ppf(accuracy))[truth != 0]

    def compute_rejection_rate(second_accuracy, ids, trial_count):
        pairs = (map(simulate_correct, (0.75, second_accuracy)) for _ in range(trial_count))
        return np.mean([compute_mcnemar_test(*pair, ids).p_value < 0.05 for pair in pairs])

    assert 0.02 < compute_rejection_rate(0.75, field_ids, 500) < 0.085
    assert compute_rejection_rate(0.75, np.arange(len(positions)), 50) > 0.5
    assert compute_rejection_rate(0.95, field_ids, 50) > 0.9


def test_fields_are_those_of_whole_truth():
    truth = make_polygon_truth()
    is_tested = (truth != 0) & (np.arange(80) % 16 != 8)  # a training column bisects each field
    field_ids = find_test_fields(truth, np.argwhere(is_tested))
    expected = ndimage.label(truth)[0][is_tested]
    assert len(set(zip(field_ids, expected, strict=True))) == len(set(field_ids)) == 25


def test_background_is_cut_into_cells_and_objects_stay_whole():
    truth = make_background_truth()
    truth[15:25, 35:45] = 3  # crosses two grid lines
    field_ids = find_test_fields(truth, np.argwhere(truth)).reshape(truth.shape)
    cell_ids = np.kron(np.arange(16).reshape(4, 4), np.ones((20, 20), int))
    np.testing.assert_array_equal(field_ids, np.where(truth == 3, 1, cell_ids))


def test_adjacent_polygons_are_one_field():
    truth = np.zeros((40, 40), int)
    truth[0:2, 8:10], truth[0:2, 10:12], truth[5, 8:10] = 1, 2, 1
    truth[20:30, 5:15] = truth[32:36, 5:15] = 2
    assert np.bincount(find_test_fields(truth, np.argwhere(truth))).tolist() == [8, 2, 100, 40]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.evaluation.stratified import SampleDesign, allocate_points, assess_sample


@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=12), st.data())
def test_allocation_is_exact_and_keeps_rare_strata(sizes, data):
    sizes = np.array(sizes)
    count = data.draw(st.integers(np.minimum(sizes, 2).sum(), min(sizes.sum(), 5000)))
    counts = allocate_points(sizes, count)
    floors = np.minimum(sizes, min(50, max(2, count // (2 * len(sizes)))))
    assert counts.sum() == count
    assert (floors <= counts).all() and (counts <= sizes).all()
    is_free = counts > floors + 1
    if is_free.any():
        fraction = counts[is_free].sum() / sizes[is_free].sum()
        np.testing.assert_allclose(counts[is_free], fraction * sizes[is_free], atol=is_free.sum())


def test_intervals_hold_when_strata_are_not_the_map_classes():
    rng = np.random.default_rng(0)
    truth = rng.choice([1, 2, 3], 30_000, p=[0.7, 0.2, 0.1])
    predicted, strata = (
        np.where(rng.random(len(truth)) < 0.3, rng.integers(1, 4, len(truth)), truth) for _ in "ab"
    )
    members = [np.flatnonzero(strata == value) for value in (1, 2, 3)]
    design = SampleDesign(
        np.repeat([0, 1, 2], 200), np.repeat([len(m) / 200 for m in members], 200)
    )
    is_correct = truth == predicted
    expected = [
        is_correct.mean(),
        is_correct[truth == 2].mean(),
        is_correct[predicted == 2].mean(),
        np.sum(truth == 2),
    ]
    intervals = []
    for _ in range(400):
        drawn = np.concatenate([rng.choice(indices, 200, replace=False) for indices in members])
        result = assess_sample(truth[drawn], predicted[drawn], design, np.arange(1, 4), "")
        by_class = result.producers_intervals, result.users_intervals, result.area_intervals
        intervals.append([result.interval, *(item[1] for item in by_class)])
    low, high = np.transpose(intervals, (2, 0, 1))
    np.testing.assert_allclose(np.mean((low <= expected) & (expected <= high), 0), 0.95, atol=0.035)
    np.testing.assert_allclose(np.mean(low + high, axis=0) / 2, expected, rtol=0.015)


def test_sample_without_errors_has_an_interval_of_positive_width():
    ids = np.repeat([1, 2], 20)
    result = assess_sample(ids, ids, SampleDesign(ids - 1, np.ones(40)), np.array([1, 2]), "")
    assert result.interval == pytest.approx((0.9124, 1), abs=1e-4)  # Wilson's, for 40 of 40

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.naive_bayes import GaussianNB

from hypermargin.core.errors import InputError
from hypermargin.spatial.majority import MajorityFilter, majority_filter
from hypermargin.spatial.pixel import PixelClassifier

CLASS_MAPS = arrays(
    np.uint16,
    array_shapes(min_dims=2, max_dims=2, max_side=9),
    elements=st.sampled_from([0, 1, 7, 300]),
    fill=st.nothing(),
)


@given(CLASS_MAPS, st.sampled_from([1, 3, 5]))
def test_filter_matches_brute_force(class_map, size):
    filtered, radius = majority_filter(class_map, size), size // 2
    assert filtered.dtype == class_map.dtype
    for (row, col), centre_class in np.ndenumerate(class_map):
        window = class_map[
            max(row - radius, 0) : row + radius + 1, max(col - radius, 0) : col + radius + 1
        ]
        counts = Counter(window[window > 0].tolist())
        expected = centre_class and max(
            counts, key=lambda class_id: (counts[class_id], class_id == centre_class, -class_id)
        )
        assert filtered[row, col] == expected


def test_classifier_equals_filtered_estimator_map(make_scene):
    cube, truth, labels = make_scene()
    cube[20:24, 10:30] = np.nan
    unfiltered = PixelClassifier(GaussianNB()).fit_predict(cube, labels)
    filtered = MajorityFilter(PixelClassifier(GaussianNB())).fit_predict(cube, labels)
    assert np.array_equal(filtered, majority_filter(unfiltered))
    assert np.mean(filtered == truth) > np.mean(unfiltered == truth) + 0.1


@pytest.mark.parametrize("size", [0, 4, 2.5, "3"])
def test_invalid_window_size_raises(size):
    with pytest.raises(InputError, match="odd"):
        majority_filter(np.ones((3, 3), int), size)


def test_unwrapped_tabular_estimator_raises(make_scene):
    cube, _, labels = make_scene()
    with pytest.raises(InputError, match="PixelClassifier"):
        MajorityFilter(GaussianNB()).fit(cube, labels)

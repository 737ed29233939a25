import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from hypermargin.evaluation.folds import (
    find_fields,
    make_group_folds,
    make_spatial_folds,
    make_splits,
)

seeds = st.integers(0, 1000)


@given(seeds)
def test_find_fields_matches_connected_components(seed):
    labels = np.random.default_rng(seed).choice(3, (2, 9, 7), p=[0.5, 0.25, 0.25])
    structure = np.pad(np.ones((1, 3, 3)), [(1, 1), (0, 0), (0, 0)])
    expected = sum(ndimage.label(labels == c, structure)[0] * 1000**c for c in (1, 2))[labels > 0]
    fields = find_fields(np.argwhere(labels), labels[labels > 0])
    np.testing.assert_array_equal(fields[:, None] == fields, expected[:, None] == expected)


@given(seeds, st.integers(2, 6))
def test_group_folds_keep_groups_whole_and_all_classes(seed, n_folds):
    rng = np.random.default_rng(seed)
    y, groups = rng.choice(4, 30, p=[0.6, 0.3, 0.06, 0.04]), rng.integers(9, size=30)
    folds = make_group_folds(y, groups, n_folds, seed)
    test_indices = np.concatenate([test for _, test in folds])
    assert len(set(test_indices)) == len(test_indices)
    for train, test in folds:
        assert set(y[train]) == set(y)
        assert not set(groups[train]) & set(groups[test])
        assert len(train) + len(test) == len(y)


def test_make_splits_keeps_negative_indices_in_training():
    splits = [(train.tolist(), test.tolist()) for train, test in make_splits(np.array([2, -1, 0]))]
    assert splits == [([0, 1], [2]), ([1, 2], [0])]


def test_make_splits_omits_empty_training_set():
    assert make_splits(np.zeros(3, int)) == []


def test_ungrouped_folds_test_all_rows_except_singleton_class():
    y = np.repeat(["common", "rare", "lone"], [50, 10, 1])
    folds = make_group_folds(y, None)
    assert [sorted(y[test]) for _, test in folds] == [["common"] * 10 + ["rare"] * 2] * 5


def test_spatial_folds_split_only_dominant_fields():
    labels = np.zeros((20, 30), int)
    labels[:3, :3] = labels[:3, 10:13] = labels[:3, 20:23] = 1
    labels[10:14] = 2
    positions, codes = np.argwhere(labels), labels[labels > 0]
    folds = make_spatial_folds(positions, codes, 3)
    assert len(folds) == 3
    for _, test in folds:
        assert np.ptp(positions[test][codes[test] == 1], axis=0).tolist() == [2, 2]
        assert np.ptp(positions[test][codes[test] == 2], axis=0).tolist() == [3, 9]

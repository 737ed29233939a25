import numpy as np

from hypermargin.evaluation.folds import find_fields
from hypermargin.evaluation.holdout import (
    Holdout,
    assign_tuning_folds,
    hold_out_fields,
    select_test_pixels,
)


def test_clustered_points_are_held_out_by_cluster():
    labels = np.zeros((200, 200), int)
    for index, (row, col) in enumerate(np.ndindex(3, 2)):
        labels[70 * row : 70 * row + 10 : 3, 120 * col : 120 * col + 10 : 3] = 1 + index % 2
    positions, map_sample = np.argwhere(labels), np.argwhere(labels >= 0)[::7]
    holdout = hold_out_fields(positions, labels[labels > 0], map_sample, 3, 0)
    assert np.bincount(holdout.group_ids).tolist() == [16] * 6
    assert np.bincount(holdout.fold_indices).tolist() == [32] * 3


def test_dispersed_points_are_held_out_individually():
    labels = np.zeros((60, 60), int)
    labels[2::5, 2:30:5], labels[2::5, 32::5] = 1, 2
    holdout = hold_out_fields(
        np.argwhere(labels), labels[labels > 0], np.argwhere(labels >= 0), 4, 0
    )
    assert len(set(holdout.group_ids)) == np.count_nonzero(labels)


def test_dense_labels_are_held_out_in_blocks():
    labels = np.random.default_rng(0).integers(1, 4, (32, 32))
    positions = np.argwhere(labels)
    folds = hold_out_fields(positions, labels.ravel() - 1, positions, 4, 0).fold_indices.reshape(
        32, 32
    )
    np.testing.assert_array_equal(folds, np.kron(folds[::8, ::8], np.ones((8, 8))))
    assert np.bincount(folds.ravel()).tolist() == [256] * 4


def test_large_group_is_subsampled_to_median_size():
    group_ids = np.random.default_rng(0).permutation(np.repeat(range(4), [5, 80, 9000, 700]))
    selected = select_test_pixels(Holdout(group_ids, np.where(group_ids == 3, -1, group_ids)))
    assert np.bincount(group_ids[selected]).tolist() == [5, 80, 80]


def test_interspersed_classes_are_not_merged_for_distant_map():
    rng = np.random.default_rng(0)
    positions = np.argwhere(rng.random((80, 80)) < 0.03)
    codes = rng.integers(6, size=len(positions))
    holdout = hold_out_fields(positions, codes, np.array([[500, 500]]), 4, 0)
    np.testing.assert_array_equal(holdout.group_ids, find_fields(positions, codes))


def assign_label_folds(labels):
    """Return the tuning fold of each pixel of (scenes, rows, cols) `labels`; −2 if unlabelled."""
    folds, rng = np.full(labels.shape, -2), np.random.default_rng(0)
    folds[labels > 0] = assign_tuning_folds(
        np.argwhere(labels), labels[labels > 0], labels.shape[1:], 5, rng
    )
    return folds


def test_tuning_folds_keep_fields_whole_and_slice_only_field():
    labels = np.zeros((1, 100, 100), int)
    labels[0, :4, :4] = labels[0, 40:44, :4] = labels[0, 80:84, :4] = 1
    labels[0, 50:52, 60:66], labels[0, 99, 99] = 2, 3
    folds = assign_label_folds(labels)[0]
    assert sorted(folds[labels[0] == 1].reshape(3, 16).tolist()) == [[0] * 16, [1] * 16, [2] * 16]
    assert folds[50:52, 60:66].tolist() == [[0, 0, 1, 1, 2, 2]] * 2
    assert folds[99, 99] == -1


def test_tuning_folds_keep_scenes_whole_if_each_class_is_in_two():
    labels = np.zeros((3, 60, 60), int)
    labels[:, ::10, 5], labels[:, ::10, 50] = 1, 2
    folds = assign_label_folds(labels)[labels > 0].reshape(3, 12)
    assert sorted(folds.tolist()) == [[0] * 12, [1] * 12, [2] * 12]
    labels[0, ::10, 30] = 3
    assert len(np.unique(assign_label_folds(labels)[labels == 3])) > 1


def test_tuning_folds_of_dense_labels_are_blocks():
    labels = np.random.default_rng(0).integers(1, 4, (1, 32, 32))
    blocks = assign_label_folds(labels).reshape(4, 8, 4, 8)
    assert not np.ptp(blocks, axis=(1, 3)).any()
    assert np.unique(blocks).tolist() == [0, 1, 2, 3, 4]

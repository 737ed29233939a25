import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.core.errors import InputError, MissingClassWarning
from hypermargin.core.windows import Window
from hypermargin.spatial.training import read_training


class LargeVirtualScene:
    """A source that is too large to read in full, and counts the pixels read."""

    shape = (20_000, 20_000, 3)
    pixels_read = 0

    def read(self, window):
        self.pixels_read += window.shape[0] * window.shape[1]
        rows, cols = np.mgrid[window.slices]
        return np.dstack([rows, cols, rows + cols]).astype(np.float32)


@given(st.integers(0, 1000), st.integers(0, 40), st.integers(2, 300))
def test_patches_contain_each_label_once_with_halo(seed, halo, label_count):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(20, 400, 2))
    cube = np.dstack(np.indices(shape))  # a pixel's spectrum is its own position
    labels = np.zeros(shape, np.uint8)
    labels.flat[rng.choice(labels.size, label_count, replace=False)] = (
        np.arange(label_count) % 2 + 1
    )
    training = read_training(cube, labels)
    expected_index_map = np.full(shape, -1)
    expected_index_map[labels > 0] = np.arange(label_count)
    assigned_indices = []
    for patch in training.patches(halo):
        top, left = patch.block[0, 0].astype(int)
        bottom, right = patch.block[-1, -1].astype(int) + 1
        assert np.array_equal(patch.index_map, expected_index_map[top:bottom, left:right])
        assert np.array_equal(patch.block[patch.rows, patch.cols], training.spectra[patch.index])
        for row, col in training.positions[patch.index, 1:]:
            halo_window = Window(row, col, row + 1, col + 1).expand(halo, shape)
            assert top <= halo_window.top and left <= halo_window.left
            assert bottom >= halo_window.bottom and right >= halo_window.right
        assigned_indices += patch.index.tolist()
    assert sorted(assigned_indices) == list(range(label_count))
    assert np.array_equal(training.spectra, np.argwhere(labels))


def test_large_scene_is_read_sparsely():
    scene, labels = LargeVirtualScene(), np.zeros((20_000, 20_000), np.uint8)
    labels[100:110, 100:110], labels[15_000, 19_000:19_010] = 1, 2
    training = read_training(scene, labels)
    assert sum(len(patch.index) for patch in training.patches(64)) == 110
    assert scene.pixels_read < 150_000
    corners = np.array([block[0, 0, :2] for block in training.sample()])
    assert corners.min() < 2000 and corners.max() > 18_000


def test_dense_label_patches_are_bounded():
    labels = np.ones((1500, 1500), np.uint8)
    labels[1::2] = 0
    labels[:, np.arange(1500) % 10 > 0] = 0
    labels[0, 0] = 2
    training = read_training(np.ones((1500, 1500, 1), np.uint8), labels)
    assert max(patch.index_map.size for patch in training.patches(8)) <= 512**2


def test_multiple_scenes_concatenate_labels(make_scene):
    (first, _, first_labels), (second, _, second_labels) = make_scene(), make_scene((30, 50))
    training = read_training([first, second], [first_labels, second_labels])
    assert np.array_equal(
        training.spectra[training.positions[:, 0] == 1], second[second_labels > 0]
    )
    assert training.classes.tolist() == [2, 10, 300]
    assert sum(len(patch.index) for patch in training.patches(2)) == 150


@pytest.mark.parametrize(
    "convert",
    [
        lambda labels: labels.astype(np.uint16),
        lambda labels: np.where(labels, labels, np.nan),
        lambda labels: np.ma.masked_equal(np.where(labels, labels, -9999), -9999),
        lambda labels: labels.tolist(),
    ],
)
def test_label_types_are_equivalent(make_scene, convert):
    cube, _, labels = make_scene()
    training = read_training(cube, convert(labels))
    assert np.array_equal(training.classes[training.codes], labels[labels > 0])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda labels: labels.T, r"\(40, 48\).*48 rows and 40 columns"),
        (lambda labels: labels * 0, "No pixel is labelled"),
        (lambda labels: labels.clip(0, 1), "one class only"),
        (lambda labels: labels - 1, "value -1"),
        (lambda labels: labels / 4, "value .*5"),
        (lambda labels: labels.astype(str), "whole numbers"),
    ],
)
def test_invalid_labels_raise(make_scene, corrupt, message):
    cube, _, labels = make_scene()
    with pytest.raises(InputError, match=message):
        read_training(cube, corrupt(labels))


def test_all_nodata_class_warns(make_scene):
    cube, truth, labels = make_scene()
    cube[truth == 10, 2] = np.nan
    with pytest.warns(MissingClassWarning, match="class 10"):
        assert read_training(cube, labels).classes.tolist() == [2, 300]


def test_narrow_swath_is_sampled():
    cube = np.full((2000, 2000, 1), np.nan, np.float32)
    cube[:3] = 1
    labels = np.zeros((2000, 2000), np.uint8)
    labels[1, 5:7] = 1, 2
    assert sum(np.isfinite(block).sum() for block in read_training(cube, labels).sample()) > 50

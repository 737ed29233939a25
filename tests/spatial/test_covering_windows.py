import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.spatial.covering_windows import find_covering_windows
from hypermargin.spatial.training import read_training


def test_disjoint_patch_centres_are_recovered(make_scene, patch_labels):
    training = read_training(make_scene()[0], patch_labels)
    centres = training.positions[find_covering_windows(training, 3)[:, 0], 1:]
    assert len(centres) == 30 and (centres % 6 == 1).all()


@given(st.integers(0, 1000), st.sampled_from([1, 3, 5]))
def test_windows_cover_all_labels_within_class_and_scene(seed, size):
    labels = list(np.random.default_rng(seed).integers(0, 3, (2, 9, 7)))
    training = read_training([np.ones((9, 7, 1))] * 2, labels)
    windows = find_covering_windows(training, size)
    assert set(windows[windows >= 0]) == set(range(len(training.codes)))
    for centre, *neighbours in windows:
        pixel_indices = [index for index in neighbours if index >= 0]
        assert (training.codes[pixel_indices] == training.codes[centre]).all()
        distances = np.abs(training.positions[pixel_indices] - training.positions[centre])
        assert (distances <= (0, size // 2, size // 2)).all()

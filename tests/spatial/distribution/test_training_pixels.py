import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hypermargin.spatial.distribution.training_pixels import TrainingPixels
from hypermargin.spatial.training import read_training


@given(st.integers(0, 20), st.integers(0, 20), st.sampled_from([12, 2**16]))
def test_only_training_pixels_are_matched_in_a_crop(top, left, level_count):
    """With 12 levels in 3 bands, many other pixels have a training pixel's spectrum."""
    rng = np.random.default_rng(top)
    cubes = [rng.integers(level_count, size=(50, 50, 3)).astype(np.float32) for _ in range(3)]
    labels = [rng.integers(1, 3, (50, 50)) * (rng.random((50, 50)) < 0.2) for _ in range(2)]
    record = TrainingPixels.from_training(read_training(cubes[:2], labels))
    for cube, expected in zip(cubes, [*labels, np.zeros((50, 50))], strict=True):
        crop = cube[top:, left:]
        is_training = record.find_pixels(np.argwhere(crop[..., 0] >= 0), crop.reshape(-1, 3))
        np.testing.assert_array_equal(is_training, expected[top:, left:].ravel() > 0)


def test_rescaled_and_rounded_training_pixels_are_matched():
    rng = np.random.default_rng(0)
    cube, labels = rng.uniform(0.1, 0.5, (20, 20, 6)), rng.integers(0, 3, (20, 20))
    record = TrainingPixels.from_training(read_training(cube, labels))
    spectra = np.float32(np.round(cube * 1e4) * 1e-4).reshape(-1, 6)
    is_training = record.find_pixels(np.argwhere(labels >= 0), spectra)
    np.testing.assert_array_equal(is_training, labels.ravel() > 0)

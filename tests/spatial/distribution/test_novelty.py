import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.spatial.distribution import novelty
from hypermargin.spatial.training import read_training


def average_with_scipy(image):
    """Return the 3×3 means over the first two axes, ignoring NaN and the outside."""
    size = (3, 3, 1)[: image.ndim]
    return ndimage.generic_filter(image, np.nanmean, size, mode="constant", cval=np.nan)


@pytest.mark.parametrize("halo", [0, 1, 2])
def test_scores_match_brute_force(halo, make_scene, monkeypatch):
    monkeypatch.setattr(novelty, "_CHUNK_VALUES", 1)  # chunks of 8 rows
    cube, _, labels = make_scene()
    cube = cube.astype(np.float32)
    cube[::5, ::7], cube[9, 9] = np.nan, 50 * cube[9, 9]
    detector = novelty.fit_novelty_detector(read_training(cube, labels), halo)
    confidence = np.random.default_rng(0).uniform(0.3, 1, cube.shape[:2]).astype(np.float32)
    is_valid = np.isfinite(cube[..., 0])

    def measure_distances(image):
        points = (image.reshape(-1, image.shape[2]) - detector.origin) @ detector.axes
        distances = cdist(points, detector.prototypes).min(axis=1).reshape(is_valid.shape)
        return np.where(is_valid, distances.clip(min=detector.threshold / 20), np.nan)

    own = expected = measure_distances(cube)
    if halo:
        expected = np.minimum(own, measure_distances(average_with_scipy(cube)))
        if halo == 2:
            expected = np.exp(average_with_scipy(np.log(expected)))
        expected = np.maximum(expected, 0.4 * own)
    expected = expected / detector.threshold * (2 * (1 - confidence).clip(min=1e-4)) ** 0.1
    for core in Window.from_shape(cube.shape), Window(3, 11, 21, 30):
        scores = detector.score_block(cube, core, confidence[core.slices])
        mask = is_valid[core.slices]
        np.testing.assert_allclose(scores[mask], expected[core.slices][mask], rtol=5e-3)
    assert expected[9, 9] > 1


@pytest.mark.parametrize("pixel_count", [1, 2, 5])
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("band_count", [1, 40])
def test_few_or_noiseless_labels_flag_few_inliers(pixel_count, noise, band_count):
    rng, truth = np.random.default_rng(0), np.kron([[1, 2]], np.ones((20, 20), int))
    cube = 3 * truth[..., None] + rng.normal(0, noise, (*truth.shape, band_count))
    labels = np.zeros_like(truth)
    labels[: 4 * pixel_count : 4, [5, 30]] = 1, 2
    cube[-1, -1] = 60
    scores = hm.classify(cube, labels, estimate=False).statistics.preview_novelty
    assert np.mean(scores > 1) < 0.1
    assert scores[-1, -1] > 1


def test_village_without_labels_is_novel(shared_data):
    directory = shared_data / "scenes" / "amazon_sentinel2"
    truth = np.asarray(hm.read_labels(directory / "truth.tif"))
    result = hm.classify(directory / "cube.tif", truth * (truth != 3), estimate=False)
    assert np.mean(result.statistics.preview_novelty[truth == 3] > 1) > 0.9
    assert result.statistics.preview_confidence[truth == 3].mean() < 0.5

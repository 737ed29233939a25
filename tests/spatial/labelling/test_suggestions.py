import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist

import hypermargin as hm


def make_scene(seed=0, noise=0.6, shape=(4, 4), side=16):
    """Return square fields of four classes, with mixed pixels along their edges."""
    rng = np.random.default_rng(seed)
    truth = np.kron(
        rng.permutation(np.prod(shape)).reshape(shape) % 4 + 1, np.ones((side, side), int)
    )
    cube = ndimage.uniform_filter(rng.normal(0, 2, (5, 6))[truth], (3, 3, 1))
    labels = np.zeros_like(truth)
    for class_id in range(1, 5):
        interior = np.argwhere(ndimage.binary_erosion(truth == class_id, iterations=3))
        labels[tuple(rng.permutation(interior)[:4].T)] = class_id
    return cube + rng.normal(0, noise, cube.shape), truth, labels


@pytest.fixture(scope="module")
def fitted():
    cube, truth, labels = make_scene()
    return hm.SpatialBoost().fit(cube, labels), cube, truth, labels


def test_suggestions_are_new_spread_and_repeatable(fitted):
    model, cube, _, labels = fitted
    positions = hm.suggest_labels(model, cube, labels, 25)
    assert positions.shape == (25, 2)
    assert not labels[tuple(positions.T)].any()
    assert pdist(positions).min() >= 3
    np.testing.assert_array_equal(positions, hm.suggest_labels(model, cube, labels, 25))


def test_small_mask_gives_all_of_its_eligible_pixels(fitted):
    model, cube, _, labels = fitted
    cube, mask = cube.copy(), np.zeros(labels.shape, bool)
    row, col = np.argwhere(labels)[0]
    mask[row : row + 2, col : col + 3], cube[row + 1, col] = True, np.nan
    positions = hm.suggest_labels(model, cube, labels, 10, mask)
    expected = np.argwhere(mask & (labels == 0) & np.isfinite(cube[..., 0]))
    assert sorted(positions.tolist()) == expected.tolist()
    assert hm.suggest_labels(model, cube, labels, 3, mask & False).shape == (0, 2)


def test_unlabelled_class_is_suggested_first():
    cube, truth, labels = make_scene()
    labels[labels == 4] = 0
    positions = hm.suggest_labels(hm.SpatialBoost().fit(cube, labels), cube, labels, 3)
    assert 4 in truth[tuple(positions.T)]


def test_mixed_pixels_are_avoided():
    cube, truth, labels = make_scene(noise=0.2)
    model = hm.SpatialBoost().fit(cube, labels)
    is_mixed = ndimage.maximum_filter(truth, 3) != ndimage.minimum_filter(truth, 3)
    lowest_confidence_indices = np.argsort(model.predict_proba(cube).max(axis=2), axis=None)[:20]
    assert is_mixed.flat[lowest_confidence_indices].mean() > 0.9
    assert is_mixed[tuple(hm.suggest_labels(model, cube, labels, 20).T)].mean() < 0.5


def test_suggestions_beat_random_labels():
    errors = np.zeros(2)
    for seed in range(8):
        cube, truth, labels = make_scene(seed, noise=0.3, shape=(6, 6))
        offsets = np.random.default_rng(seed).normal(0, 2, (6, 6, 6))  # each field is a variety
        cube += np.kron(offsets, np.ones((16, 16, 1)))
        suggested = hm.suggest_labels(hm.SpatialBoost().fit(cube, labels), cube, labels, 12)
        drawn = np.random.default_rng(seed).permutation(np.argwhere(labels == 0))[:12]
        for index, positions in enumerate([suggested, drawn]):
            extended = labels.copy()
            extended[tuple(positions.T)] = truth[tuple(positions.T)]
            errors[index] += np.mean(hm.SpatialBoost().fit_predict(cube, extended) != truth)
    assert errors[0] < 0.9 * errors[1]


def test_data_is_detected_in_one_window_of_a_large_scene(fitted):
    _, cube, _, labels = fitted
    large = np.full((1600, 1600, 2), np.nan, np.float32)
    large[700:764, 1000:1064] = cube[..., :2]
    model = hm.PixelClassifier().fit(cube[..., :2], labels)
    positions = hm.suggest_labels(model, large, None, 5)
    assert len(positions) == 5
    assert np.isfinite(large[tuple(positions.T)]).all()


@pytest.mark.parametrize(
    ("count", "mask", "message"),
    [(0, None, "count=0"), (2.5, None, "whole number"), (1001, None, "1,000"), (3, [1], "shape")],
)
def test_invalid_arguments(fitted, count, mask, message):
    model, cube, _, labels = fitted
    with pytest.raises(hm.InputError, match=message):
        hm.suggest_labels(model, cube, labels, count, mask)


@pytest.mark.parametrize("name", ["next.gpkg", "next.geojson", "next.csv"])
def test_command_writes_the_same_points(synthetic_scene, cli_runner, name):
    from hypermargin.io.vectors.reader import read_features

    cli_runner.run(f"classify cube.tif --labels train.tif --suggest {name} --suggest-count 6")
    scene = hm.read_scene("cube.tif")
    model = hm.classify(scene, "train.tif").model
    points = read_features(name).project_to_grid(scene.grid)[0]
    expected = hm.suggest_labels(model, scene, synthetic_scene.train, 6) + 0.5
    np.testing.assert_allclose([[point.y, point.x] for point in points], expected)

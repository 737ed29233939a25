from collections import Counter

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import hypermargin as hm
from hypermargin.spatial.classic import rounds
from hypermargin.spatial.classic.classifier import ClassicSpatialBoost
from hypermargin.spatial.offsets import make_rings
from hypermargin.spatial.tiles import predict_tiles


def run_reference_spatialboost(cube, labels, learner, neighbourhoods, n_rounds, avidan=False):
    """Run the published pseudocode on the whole image; return the rounds and vote fractions."""
    valid_mask = ~np.isnan(cube[..., 0])
    low, high = np.nanmin(cube, axis=(0, 1)), np.nanmax(cube, axis=(0, 1))
    spectra = np.nan_to_num((cube - low) / (high - low))
    train_mask = (labels > 0) & valid_mask
    classes, y = np.unique(labels[train_mask], return_inverse=True)
    n, k, (height, width) = len(y), len(classes), labels.shape
    weights = np.full(n, 1 / n)
    margins, votes = np.zeros((height, width, 1 if avidan else k)), np.zeros((height, width, k))
    records, win_counts, total_weight = [], Counter(), 0
    for _ in range(n_rounds):
        feature_sets = {"data": spectra}
        for name, offsets in neighbourhoods.items() if records else ():
            padded = np.pad(
                margins / (1 if avidan else total_weight), [(2, 2), (2, 2), (0, 0)], "reflect"
            )
            feature_sets[name] = np.dstack(
                [padded[2 + r :, 2 + c :][:height, :width] for r, c in offsets]
            )
        learners = {
            name: clone(learner).fit(x[train_mask], y, n * weights)
            for name, x in feature_sets.items()
        }
        misclassified = {
            name: learners[name].predict(x[train_mask]) != y for name, x in feature_sets.items()
        }
        errors = {
            name: max(weights[misclassified[name]].sum(), 1 / (2 * n)) for name in feature_sets
        }
        name = min(feature_sets, key=lambda name: (round(errors[name], 10), win_counts[name]))
        if errors[name] >= 0.499:
            break
        beta = errors[name] / (1 - errors[name])
        alpha = np.log(1 / beta) / (2 if avidan else 1)
        weights = np.where(misclassified[name], weights, beta * weights)
        weights /= weights.sum()
        features = feature_sets[name][valid_mask]
        one_hot = np.eye(k)[learners[name].predict(features)]
        signs = 2 * one_hot - 1
        increment = signs[:, 1:] if avidan else signs * learners[name].predict_proba(features)
        margins[valid_mask] += alpha * increment
        votes[valid_mask] += alpha * one_hot
        records.append((name, errors[name], alpha))
        win_counts[name] += 1
        total_weight += alpha
    return records, votes / total_weight


def assert_matches_reference(model, cube, reference):
    records, expected_probabilities = reference
    assert [entry["learner"] for entry in model.rounds_] == [name for name, _, _ in records]
    actual = [(entry["error"], entry["weight"]) for entry in model.rounds_]
    np.testing.assert_allclose(actual, [entry[1:] for entry in records], rtol=1e-6)
    valid_mask = ~np.isnan(cube[..., 0])
    mismatch_mask = np.abs(model.predict_proba(cube) - expected_probabilities).max(axis=2) > 1e-4
    assert mismatch_mask[valid_mask].mean() < 0.002


@pytest.mark.parametrize("radius", [2**0.5, 8**0.5])
@pytest.mark.parametrize("cache_bytes", [0, 2**28])
def test_thesis_variant_matches_pseudocode(make_scene, monkeypatch, radius, cache_bytes):
    monkeypatch.setattr(rounds, "_PATCH_CACHE_BYTES", cache_bytes)
    cube, _, labels = make_scene((60, 300), per_class=500)
    labels[20:] = labels[:, 25:270] = 0  # two patches, far apart, at the scene's corners
    cube[8:11, 5:20] = np.nan
    model = ClassicSpatialBoost(GaussianNB(), radius=radius, n_rounds=8).fit(cube, labels)
    assert sum(entry["learner"] != "data" for entry in model.rounds_) >= 4
    assert_matches_reference(
        model, cube, run_reference_spatialboost(cube, labels, GaussianNB(), make_rings(radius), 8)
    )


@pytest.mark.parametrize("size", [3, 5])
def test_avidan_variant_matches_pseudocode(make_scene, size):
    cube, truth, labels = make_scene(ids=(3, 8), per_class=100)
    offset_range = range(-(size // 2), size // 2 + 1)
    window = {
        f"window {size}×{size}": [(r, c) for r in offset_range for c in offset_range if r or c]
    }
    model = ClassicSpatialBoost(GaussianNB(), variant="avidan", window=size, n_rounds=10)
    model.fit(cube, labels)
    assert_matches_reference(
        model, cube, run_reference_spatialboost(cube, labels, GaussianNB(), window, 10, True)
    )
    first, *_, last = (np.mean(staged == truth) for staged in model.staged_predict(cube))
    assert last > first + 0.03


@pytest.fixture(scope="module")
def fitted_scene(make_scene):
    cube, truth, labels = make_scene((90, 90), per_class=150)
    cube[40:44, 30:60] = np.nan
    return ClassicSpatialBoost(n_rounds=8).fit(cube, labels), cube, truth


def test_spatial_rounds_improve_accuracy(fitted_scene):
    model, cube, truth = fitted_scene
    maps = list(model.staged_predict(cube))
    assert len(maps) == len(model.rounds_) and np.array_equal(maps[-1], model.predict(cube))
    assert np.mean(maps[-1] == truth) > np.mean(maps[0] == truth) + 0.08


def test_crop_with_halo_matches_full_prediction(fitted_scene):
    model, cube, _ = fitted_scene
    expected, halo_radius = model.predict_proba(cube), model.reach_
    assert halo_radius >= 3
    crop = model.predict_proba(cube[30 - halo_radius : 50 + halo_radius, : 45 + halo_radius])
    np.testing.assert_allclose(
        crop[halo_radius:-halo_radius, :-halo_radius], expected[30:50, :45], atol=1e-6
    )
    tiles = list(predict_tiles(model, cube, memory=600_000))
    assert len(tiles) > 3
    for window, tile in tiles:
        np.testing.assert_allclose(tile.probabilities, expected[window.slices], atol=1e-6)


def test_predictions_are_invariant_to_scale_and_duplicate_bands(make_scene):
    cube, _, labels = make_scene(per_class=60)
    expected = ClassicSpatialBoost(n_rounds=3).fit_predict(cube, labels)
    actual = ClassicSpatialBoost(n_rounds=3).fit_predict(cube.repeat(4, axis=2) / 1024, labels)
    assert np.mean(expected == actual) > 0.99


def test_gamma_schedules_advance_on_failure_until_exhausted(make_scene):
    cube, _, labels = make_scene(per_class=60)
    parameters = {"C": 1, "gamma_data": (0.1, 0.2, 0.5), "gamma_spatial": (0.001, 0.002, 0.005)}
    records = ClassicSpatialBoost(**parameters).fit(cube, labels).rounds_
    data = [entry["gamma"] for entry in records if entry["learner"] == "data"]
    spatial = [entry["gamma"] for entry in records if entry["learner"] != "data"]
    assert data == sorted(data) and data[0] == 0.1 and data[-1] in (0.3, 0.5)
    assert spatial == sorted(spatial) and spatial[-1] == 0.005  # the maximum is inclusive
    assert len(records) < 35 and all(entry["error"] < 0.499 for entry in records)


@pytest.mark.parametrize(
    ("noise", "ids", "errors", "accuracy"),
    [
        (1, (1, 2), [0.01] * 4, 1.0),
        (None, (1, 2), [1 / 2], 1 / 2),
        (None, (1, 2, 3), [2 / 3], 1 / 3),
    ],
    ids=["zero error", "error of 0.5", "no accepted round"],
)
@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier()], ids=["svm", "tree"])
def test_edge_cases_fit_and_round_trip(make_scene, tmp_path, learner, noise, ids, errors, accuracy):
    cube, _, labels = make_scene(ids=ids, noise=noise or 0)
    cube = cube if noise else np.ones_like(cube)
    model = ClassicSpatialBoost(learner, n_rounds=4).fit(cube, labels)
    assert [entry["error"] for entry in model.rounds_] == pytest.approx(errors)
    assert np.mean(model.predict(cube)[labels > 0] == labels[labels > 0]) == pytest.approx(accuracy)
    if learner is None:
        hm.save(model, tmp_path / "model.zip")
        loaded = hm.load(tmp_path / "model.zip")
        assert np.array_equal(loaded.predict_proba(cube), model.predict_proba(cube))


def test_repeated_zero_error_learner_is_stored_once():
    cube = np.random.default_rng(0).normal(size=(20, 20, 30))
    labels = np.zeros((20, 20), int)
    labels[::4, ::4] = np.arange(25).reshape(5, 5) % 2 + 1
    model = ClassicSpatialBoost(C=10, gamma_data=1, gamma_spatial=1e-6, n_rounds=9)
    model.fit(cube, labels)
    assert len(model.stages_) == 1
    assert len(list(model.staged_predict(cube))) == len(model.rounds_) == 9
    np.testing.assert_allclose(model.predict_proba(cube).max(axis=2), 1, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 30), (2, 2), (30, 1)])
def test_thin_scene_with_one_label_per_class(shape):
    cube = np.linspace(0, 1, np.prod(shape)).reshape(*shape, 1)
    labels = np.zeros(shape, int)
    labels.flat[[0, -1]] = 1, 2
    classes = ClassicSpatialBoost(radius=3, n_rounds=6).fit_predict(cube, labels)
    assert classes.flat[[0, -1]].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"variant": "avidan"}, "two classes"),
        ({"variant": "other"}, "variant"),
        ({"radius": 0.5}, "radius"),
        ({"n_rounds": 0}, "n_rounds"),
        ({"gamma_spatial": (1, 2)}, "gamma_spatial"),
    ],
)
def test_invalid_parameter_is_named_in_error(make_scene, parameters, message):
    cube, _, labels = make_scene()
    with pytest.raises(hm.InputError, match=message):
        ClassicSpatialBoost(**parameters).fit(cube, labels)

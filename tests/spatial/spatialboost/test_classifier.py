import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.ndimage

import hypermargin as hm
from hypermargin.core.threads import limit_threads
from hypermargin.evaluation.protocols import split_labels
from hypermargin.spatial.base import make_planning_stub
from hypermargin.spatial.held_out import predict_held_out
from hypermargin.spatial.spatialboost import combination, feature_table
from hypermargin.spatial.spatialboost.recipe import LEARNERS, MAX_HALO
from hypermargin.spatial.training import read_training


def make_field_scene(side=60, field=12, bands=8, noise=1.5, per_class=10, seed=0):
    """A noisy scene of square fields in four classes, some labels, and the truth."""
    rng = np.random.default_rng(seed)
    layout = rng.permutation(np.arange((side // field) ** 2) % 4 + 1).reshape(side // field, -1)
    truth = np.kron(layout, np.ones((field, field), int))
    cube = rng.normal(size=(5, bands))[truth] + noise * rng.normal(size=(*truth.shape, bands))
    labels = np.zeros_like(truth)
    for code in range(1, 5):
        labels.flat[rng.choice(np.flatnonzero(truth == code), per_class, replace=False)] = code
    return (1000 + 50 * cube).astype(np.float32), labels, truth


def compute_accuracy(model, cube, labels, truth):
    return np.mean((model.fit_predict(cube, labels) == truth)[labels == 0])


@pytest.mark.parametrize(("bands", "noise"), [(3, 1), (8, 1.5), (500, 6)])
def test_outperforms_pixel_svm_on_fields(bands, noise):
    scene = make_field_scene(bands=bands, noise=noise, side=72 if bands < 500 else 96)
    assert (
        compute_accuracy(hm.SpatialBoost(), *scene)
        > compute_accuracy(hm.PixelClassifier(), *scene) + 0.1
    )


def test_uninformative_neighbours_select_no_pooling():
    scene = make_field_scene(field=1, noise=0.8, per_class=60)
    model = hm.SpatialBoost()
    assert compute_accuracy(model, *scene) > compute_accuracy(hm.PixelClassifier(), *scene) - 0.015
    assert model.shares_["no pooling"] > 0.8


def test_matches_pixel_svm_on_mixed_cover_patches():
    differences = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth = scipy.ndimage.gaussian_filter(rng.normal(size=(4, 60, 60)), (0, 2, 2)).argmax(0) + 1
        drift = scipy.ndimage.gaussian_filter(rng.normal(size=(60, 60, 8)), (3, 3, 0))
        cube = rng.normal(size=(5, 8))[truth] + 2 * drift / drift.std()
        scene = (
            cube + 0.3 * rng.normal(size=cube.shape),
            split_labels(truth, "fields", seed)[0],
            truth,
        )
        differences.append(
            compute_accuracy(hm.SpatialBoost(), *scene)
            - compute_accuracy(hm.PixelClassifier(), *scene)
        )
    assert np.mean(differences) > -0.05


def test_held_out_error_on_noise_is_near_chance():
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        labels = np.zeros((60, 60), int)
        labels.flat[rng.choice(labels.size, 36, replace=False)] = np.arange(36) % 12 + 1
        model = hm.SpatialBoost().fit(rng.normal(size=(60, 60, 30)), labels)
        errors.append(model.rounds_[-1]["error"])
    assert np.mean(errors) > 0.75  # chance is 11 in 12


def test_peak_memory_with_all_learners_is_within_budget(monkeypatch):
    monkeypatch.setattr(combination, "_MIN_LEARNER_WEIGHT", 0)
    model = hm.SpatialBoost(smoothing=0.5).fit(*make_field_scene(bands=70, noise=4)[:2])
    assert sum(len(ensemble.machines) for ensemble in model.ensembles_) == len(LEARNERS)
    assert model.reach_ == MAX_HALO
    cube = make_field_scene(side=300, bands=70, noise=4)[0]
    model.predict(cube[:40, :40])  # compiles
    tracemalloc.start()
    with limit_threads(1):
        model.predict(cube)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 < peak / 300**2 / model._bytes_per_pixel() < 0.95
    stub = make_planning_stub(hm.SpatialBoost(), model.classes_, 70)
    assert stub._bytes_per_pixel() == model._bytes_per_pixel()


@pytest.mark.parametrize("max_rows", [12_000, 100])
def test_refit_from_cached_features_predicts_as_its_map_does(max_rows, monkeypatch):
    monkeypatch.setattr(feature_table, "_MAX_ROWS", max_rows)
    cube, labels, _ = make_field_scene(noise=3, per_class=200)
    cube[::7, ::5] = np.nan
    training = replace(read_training(cube, labels), cache={})
    model = hm.SpatialBoost(smoothing=0.9).fit_training(training)
    expected = hm.SpatialBoost(smoothing=0.9).fit(cube, labels).predict_proba(cube)
    np.testing.assert_array_equal(model.predict_proba(cube), expected)

    train_mask = np.arange(len(training.codes)) % 4 > 0
    monkeypatch.setattr(feature_table, "fit_recipe", None)  # a refit must not call it
    model.fit_training(replace(training, needs_statistics=False).reweight_pixels(train_mask))
    rows, cols = training.positions[~train_mask, 1:].T
    labels[rows, cols] = 0
    expected = model.predict_proba(cube, labels)[rows, cols]
    if max_rows > len(train_mask):
        monkeypatch.setattr(hm.SpatialBoost, "_predict_block", None)
    probabilities, _ = predict_held_out(model, training, train_mask, np.flatnonzero(~train_mask))
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_cached_features_do_not_leak_held_out_classes():
    cube, labels, _ = make_field_scene(noise=3, per_class=40)
    is_held_out = (labels > 0) & (np.arange(60) < 20)
    maps = []
    for all_labels in labels, np.where(is_held_out, labels % 4 + 1, labels):
        training = replace(read_training(cube, all_labels), cache={})
        model = hm.SpatialBoost().fit_training(training)
        model.fit_training(training.reweight_pixels(training.positions[:, 2] >= 20))
        maps.append(model.predict_proba(cube))
    np.testing.assert_array_equal(*maps)


def make_road_scene(seed):
    """Return noisy fields of classes 1 to 3, polygon labels, and a distinct class 4.

    Class 4 is one labelled field, unlabelled roads one pixel wide, and unlabelled 2×2 objects.
    """
    rng = np.random.default_rng(seed)
    layout = np.array([[1, 2, 3, 1], [3, 1, 2, 4], [2, 3, 1, 2], [4, 1, 3, 2]])
    truth = np.kron(layout, np.ones((24, 24), int))
    is_thin = np.eye(96, dtype=bool)
    is_thin[50], is_thin[20:22, 40:42], is_thin[75:77, 55:57] = True, True, True
    labels = np.where(np.outer(*[np.abs(np.arange(96) % 24 - 12) < 4] * 2) & ~is_thin, truth, 0)
    truth[is_thin] = 4
    means = np.r_[0.45 * rng.normal(size=(4, 8)), 3 * rng.choice([-1, 1], (1, 8))]
    return 100 + means[truth] + rng.normal(size=(96, 96, 8)), labels, truth, is_thin


@pytest.mark.parametrize("seed", range(3))
def test_unlabelled_roads_and_objects_survive_smoothing(seed):
    cube, labels, truth, is_thin = make_road_scene(seed)
    model = hm.SpatialBoost()
    is_correct = model.fit_predict(cube, labels) == truth
    pixel_accuracy = np.mean(hm.PixelClassifier().fit_predict(cube, labels) == truth)
    assert model.smoothing_ > 0.9
    assert is_correct.mean() > pixel_accuracy + 0.15
    assert is_correct[is_thin].mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_line_label_does_not_spread(seed):
    cube, labels, truth, _ = make_road_scene(seed)
    labels[labels == 4], labels[50, 10:80] = 0, 4
    class_map = hm.SpatialBoost().fit_predict(cube, labels)
    is_beside_line = (np.abs(np.arange(96) - 50)[:, None] <= 4) & (truth != 4)
    assert np.mean(class_map[50] == 4) > 0.95
    assert np.mean(class_map[is_beside_line] == 4) < 0.01


def test_higher_smoothing_gives_fewer_class_boundaries():
    cube, labels, _ = make_field_scene(noise=2)
    maps = [hm.SpatialBoost(smoothing=value).fit_predict(cube, labels) for value in (0, 0.6, 1)]
    boundary_counts = [np.count_nonzero(np.diff(class_map)) for class_map in maps]
    assert boundary_counts[0] > 1.3 * boundary_counts[1] > 1.3**2 * boundary_counts[2]


def test_zero_smoothing_ignores_neighbours():
    cube, labels, _ = make_field_scene()
    model = hm.SpatialBoost(smoothing=0).fit(cube, labels)
    order = np.random.default_rng(0).permutation(60)
    assert model.reach_ == 0
    np.testing.assert_allclose(
        model.predict_proba(cube[order]), model.predict_proba(cube)[order], atol=1e-4
    )


@pytest.mark.parametrize("smoothing", [-0.1, 2, "much", "nan", None, [0.5]])
def test_invalid_smoothing_raises(smoothing):
    with pytest.raises(hm.InputError, match=r"smoothing=.* is invalid.* from 0"):
        hm.SpatialBoost(smoothing=smoothing).fit(*make_field_scene()[:2])


@pytest.mark.parametrize("offset", [-1000, -5000])
def test_signed_values_are_classified_as_accurately(offset):
    cube, labels, truth = make_field_scene()
    expected = compute_accuracy(hm.SpatialBoost(), cube, labels, truth)
    assert compute_accuracy(hm.SpatialBoost(), cube + offset, labels, truth) > expected - 0.03


def test_hot_pixel_among_labels_does_not_reduce_accuracy():
    cube, labels, truth = make_field_scene()
    expected = compute_accuracy(hm.SpatialBoost(), cube, labels, truth)
    cube[*np.argwhere(labels)[0]] = 1e8
    assert compute_accuracy(hm.SpatialBoost(), cube, labels, truth) > expected - 0.02


def test_resampled_coarse_bands_have_less_weight():
    rng = np.random.default_rng(0)
    cube, labels, _ = make_field_scene(bands=4)
    coarse = np.kron(1000 + 75 * rng.normal(size=(10, 10, 1)), np.ones((6, 6, 1)))
    model = hm.SpatialBoost(smoothing=0).fit(np.dstack([cube, coarse]), labels)
    for name in ("principal components", "MNF components"):
        band_gains = np.linalg.norm(model.pipelines_[name].operators[-1].axes, axis=1)
        assert band_gains[-1] < 0.8 * band_gains[:-1].min()


def test_labels_beyond_the_centre_limit_improve_accuracy():
    cube, labels, truth = make_field_scene(side=120, field=1, bands=20, noise=2.5, per_class=2000)
    subset = np.where(np.arange(120)[:, None] < 15, labels, 0)  # about 1,000 labels
    maps = [hm.SpatialBoost().fit(cube, train).predict(cube) for train in (labels, subset)]
    accuracies = [np.mean((class_map == truth)[labels == 0]) for class_map in maps]
    assert accuracies[0] > accuracies[1] + 0.005


@pytest.mark.parametrize("per_class", [1, 2])
def test_accuracy_with_very_few_labels(per_class):
    assert (
        compute_accuracy(hm.SpatialBoost(), *make_field_scene(noise=0.5, per_class=per_class)) > 0.9
    )


def test_accuracy_with_one_polygon_per_class():
    cube, _, truth = make_field_scene(side=48, field=24, noise=1)
    labels = np.where(np.outer(*[np.arange(48) % 24 // 8 == 1] * 2), truth, 0)
    assert compute_accuracy(hm.SpatialBoost(), cube, labels, truth) > 0.95


def test_confidence_matches_accuracy():
    differences = []
    for seed in range(5):
        cube, labels, truth = make_field_scene(field=5, noise=2.5, per_class=40, seed=seed)
        probabilities = hm.SpatialBoost().fit(cube, labels).predict_proba(cube, labels)[labels == 0]
        is_correct = probabilities.argmax(axis=1) + 1 == truth[labels == 0]
        differences.append(probabilities.max(axis=1).mean() - is_correct.mean())
    assert abs(np.mean(differences)) < 0.06


def test_crop_with_halo_matches_full_prediction():
    cube, labels, _ = make_field_scene(side=168)
    cube[70:75, 60:90] = cube[100, 100] = np.nan
    model = hm.SpatialBoost().fit(cube, labels)
    halo = model.reach_
    assert 30 <= halo <= MAX_HALO
    crop = slice(72 - halo, 96 + halo)
    cropped = model.predict_proba(cube[crop, crop], labels[crop, crop])[halo:-halo, halo:-halo]
    np.testing.assert_allclose(cropped, model.predict_proba(cube, labels)[72:96, 72:96], atol=2e-4)


def test_nodata_padding_does_not_change_probabilities():
    cube, labels, _ = make_field_scene()
    model = hm.SpatialBoost().fit(cube, labels)
    padded = np.pad(cube, ((5, 5), (5, 5), (0, 0)), constant_values=np.nan)
    probabilities = model.predict_proba(padded)
    assert np.isnan(probabilities[:5]).all()
    np.testing.assert_allclose(probabilities[5:-5, 5:-5], model.predict_proba(cube), atol=2e-4)


def test_seed_labels_influence_neighbours():
    cube, labels, truth = make_field_scene(per_class=2)
    model = hm.SpatialBoost().fit(cube, labels)
    seed_labels = np.zeros_like(labels)
    seed_labels[30, 30] = other = truth[30, 30] % 4 + 1
    assert (
        model.predict_proba(cube, seed_labels)[30, 31, other - 1]
        > model.predict_proba(cube)[30, 31, other - 1]
    )


def test_rounds_are_recorded_and_reduce_loss():
    model = hm.SpatialBoost().fit(*make_field_scene(noise=2.5, per_class=40)[:2])
    losses = [entry["loss"] for entry in model.rounds_[1:-1]]
    assert len(losses) > 1 and np.all(np.diff(losses) < 0)
    assert sum(model.shares_.values()) == pytest.approx(2)


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (3, 3)])
def test_thin_scenes_with_constant_band(shape):
    truth = (np.arange(np.prod(shape)) >= np.prod(shape) // 2).reshape(shape) + 1
    cube = np.dstack([truth, 3 * truth, np.ones(shape)])
    labels = np.where(np.arange(truth.size).reshape(shape) % 2, 0, truth)
    assert (hm.SpatialBoost().fit_predict(cube, labels) == truth).all()


def test_indian_pines_accuracy_with_30_labels_per_class():
    from tensorly.datasets import load_indian_pines

    data = load_indian_pines()
    draws = [split_labels(np.asarray(data.ticks[0]), "per_class_30", seed) for seed in range(3)]
    accuracies = [
        (hm.SpatialBoost().fit_predict(data.tensor, a) == b)[b > 0].mean() for a, b in draws
    ]
    assert np.mean(accuracies) > 0.96


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0), np.random.default_rng(0)])
def test_random_state_of_any_type(random_state):
    assert compute_accuracy(hm.SpatialBoost(random_state), *make_field_scene(noise=0.5)) > 0.9


def test_context_is_left_out_between_separated_classes():
    cube, labels, truth = make_field_scene(noise=0.05, per_class=100)
    model = hm.SpatialBoost(smoothing=1).fit(cube, labels)
    assert model.gate_ is None and model.reach_ <= 2
    assert (model.predict(cube) == truth).all()

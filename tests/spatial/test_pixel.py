import numpy as np
import pytest
import sklearn.svm
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale
from sklearn.tree import DecisionTreeClassifier

import hypermargin as hm
from hypermargin.spatial.majority import MajorityFilter
from hypermargin.spatial.training import read_training


def test_estimator_receives_minmax_scaled_bands(make_scene):
    cube, _, labels = make_scene()
    cube *= np.logspace(-3, 3, 6, dtype=np.float32)
    X, y = minmax_scale(cube.reshape(-1, 6)), labels.ravel()
    estimator = sklearn.svm.SVC(class_weight={300: 5})
    class_map = hm.PixelClassifier(estimator).fit_predict(cube, labels)
    assert np.mean(class_map.ravel() == estimator.fit(X[y > 0], y[y > 0]).predict(X)) > 0.998


def test_rows_are_repeated_without_sample_weight_support(make_scene):
    cube, _, labels = make_scene()
    training = read_training(cube, labels).reweight_pixels(np.arange(75) % 3)
    model = hm.PixelClassifier(KNeighborsClassifier()).fit_training(training)
    assert model.estimator_.n_samples_fit_ == 75


@pytest.mark.parametrize(
    "model",
    [hm.PixelClassifier(), hm.PixelClassifier(hm.AdaBoostSVC()), MajorityFilter()],
    ids=["svm", "adaboost", "majority"],
)
def test_default_models_fit_raw_values_and_round_trip(make_scene, tmp_path, model):
    cube, truth, labels = make_scene(noise=80)
    cube[:3] = np.nan
    classes = model.fit_predict(cube, labels)
    assert (classes[:3] == 0).all() and np.mean(classes[3:] == truth[3:]) > 0.9
    probabilities = model.predict_proba(cube)
    np.testing.assert_allclose(probabilities[3:].sum(axis=2), 1, atol=1e-5)
    hm.save(model, tmp_path / "model.zip")
    np.testing.assert_array_equal(
        hm.load(tmp_path / "model.zip").predict_proba(cube), probabilities
    )


def test_staged_predict_requires_boosting_estimator(make_scene):
    cube, _, labels = make_scene()
    model = hm.PixelClassifier(hm.AdaBoostSVC(n_estimators=3)).fit(cube, labels)
    maps = list(model.staged_predict(cube))
    assert len(maps) == len(model.rounds_) == 3 and np.array_equal(maps[-1], model.predict(cube))
    assert not hasattr(hm.PixelClassifier(), "staged_predict")


def test_scene_list_returns_map_list(make_scene):
    cubes, truths, labels = zip(make_scene(noise=50), make_scene((30, 50), noise=50), strict=True)
    labels = [np.where(labels[0] == 2, 2, 0), np.where(labels[1] == 2, 0, labels[1])]
    maps = hm.PixelClassifier(KNeighborsClassifier()).fit_predict(list(cubes), labels)
    assert all(
        np.mean(predicted == truth) > 0.95 for predicted, truth in zip(maps, truths, strict=True)
    )


class GroupRecorder(KNeighborsClassifier):
    """A classifier without sample weights that stores the spectra and groups that it is given."""

    def fit(self, X, y, groups=None):
        self.spectra_, self.groups_ = X, groups
        return super().fit(X, y)


def make_uninformative_polygons(seed):
    """Return a cube and its labels: polygons with distinct spectra that are unrelated to class."""
    rng = np.random.default_rng(seed)
    cube = np.kron(rng.normal(size=(6, 6, 8)), np.ones((8, 8, 1))) + rng.normal(
        0, 0.05, (48, 48, 8)
    )
    return cube, np.kron(1 + np.indices((6, 6)).sum(axis=0) % 2, np.pad(np.ones((4, 4), int), 2))


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        hm.SVCCV(cv=3, probability=True),
        hm.SVC(C=10, probability=True),
        hm.SVC(C=10, probability=True, multiclass="ovr"),
    ],
)
def test_calibration_does_not_leak_within_polygons(estimator):
    confidences = []
    for cube, labels in map(make_uninformative_polygons, range(5)):
        model = hm.PixelClassifier(estimator).fit(cube, labels)
        confidences.append(model.predict_proba(cube)[labels > 0].max(axis=1).mean())
    assert np.median(confidences) < 0.9  # a few polygons are sometimes separable by chance


def test_tuning_uses_spatial_folds_unless_estimator_has_splitter():
    cube, labels = make_uninformative_polygons(0)
    assert hm.PixelClassifier().fit(cube, labels).estimator_.best_score_ < 0.75
    shuffled = hm.SVCCV(cv=KFold(5, shuffle=True, random_state=0))
    assert hm.PixelClassifier(shuffled).fit(cube, labels).estimator_.best_score_ > 0.99


def test_bags_and_majority_filter_use_spatial_folds():
    cube, labels = make_uninformative_polygons(0)
    base = MajorityFilter(hm.PixelClassifier(GroupRecorder()))
    for bag in hm.SpatialBagging(base, 3, oob_score=False).fit(cube, labels).estimators_:
        recorder = bag.estimator_.estimator_
        is_same_polygon = cdist(recorder.spectra_, recorder.spectra_) < 0.15
        assert is_same_polygon.sum(axis=1).mean() > 8
        assert (recorder.groups_[:, None] == recorder.groups_)[is_same_polygon].all()


@pytest.mark.parametrize("seed", range(3))
def test_calibration_keeps_classes_whose_polygons_differ(seed):
    cube, labels = make_uninformative_polygons(seed)
    classes = hm.PixelClassifier(hm.SVC(C=10, probability=True)).fit_predict(cube, labels)
    np.testing.assert_array_equal(classes[labels > 0], labels[labels > 0])


def test_groups_follow_repeated_rows(make_scene, patch_labels):
    weights = 1 + np.arange(270) % 3
    training = read_training(make_scene()[0], patch_labels).reweight_pixels(weights)
    groups = hm.PixelClassifier(GroupRecorder()).fit_training(training).estimator_.groups_
    patch_ids = ndimage.label(patch_labels)[0][patch_labels > 0].repeat(weights)
    assert len(set(zip(patch_ids, groups, strict=True))) == 30
    assert len(set(groups)) == 5


@pytest.mark.parametrize(
    "layout", ["one_polygon", "one_pixel", "one_rare_pixel", "points", "dense", "scenes", "weights"]
)
def test_default_svm_fits_every_label_layout(make_scene, tmp_path, layout):
    cube, truth, points = make_scene(noise=40)
    polygons, pixels = np.zeros_like(truth), np.zeros_like(truth)
    polygons[3:8, :36] = np.where(np.arange(36) % 12 < 5, truth[3:8, :36], 0)
    pixels[5, [5, 17, 29]] = truth[5, [5, 17, 29]]
    labels = {
        "one_polygon": polygons,
        "one_pixel": pixels,
        "one_rare_pixel": np.where(truth == 300, pixels, points),
        "dense": truth,
    }.get(layout, points)
    if layout == "scenes":
        training = read_training([cube, make_scene(noise=40, seed=1)[0]], [polygons, points])
    else:
        training = read_training(cube, labels)
    if layout == "weights":
        training = training.reweight_pixels(np.arange(75) % 4 / 2)
    hm.save(hm.PixelClassifier().fit_training(training), tmp_path / "m.hm")
    assert np.mean(hm.load(tmp_path / "m.hm").predict(cube) == truth) > 0.95


def test_foreign_weak_learner_is_not_assumed_thread_safe():
    labels = np.repeat([[1] * 5 + [2] * 5], 10, axis=0)
    cube = labels[..., None] + np.random.default_rng(0).normal(0, 0.3, (10, 10, 3))
    for learner, expected in [(None, True), (DecisionTreeClassifier(max_depth=1), False)]:
        model = hm.PixelClassifier(hm.AdaBoostSVC(learner, n_estimators=2)).fit(cube, labels)
        assert model._is_thread_safe() == expected

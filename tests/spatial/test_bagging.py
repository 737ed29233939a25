import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import hypermargin as hm
from hypermargin.spatial.bagging import SpatialBagging
from hypermargin.spatial.base import SceneClassifier


class SeedLabelClassifier(SceneClassifier):
    """A stub that stores its training set, and predicts the seed label or else its first class."""

    def _fit(self, training, progress):
        self.training_ = training

    def _predict_block(self, block, seed_labels, core):
        codes = (
            np.zeros(core.shape, int)
            if seed_labels is None
            else seed_labels[core.slices].clip(min=0)
        )
        return np.eye(len(self.classes_), dtype=np.float32)[codes]

    def _bytes_per_pixel(self):
        return 64


def test_bags_draw_stratified_windows_with_replacement(make_scene, patch_labels):
    model = SpatialBagging(SeedLabelClassifier(), 5).fit(make_scene()[0], patch_labels)
    for bag in model.estimators_:
        training = bag.training_
        assert np.bincount(training.codes, training.weights).tolist() == [7 * 9] * 3
        assert len(training.codes) % 9 == 0
    assert max(bag.training_.weights.max() for bag in model.estimators_) >= 2


def test_probabilities_and_scores_match_bag_predictions(make_scene):
    cube, truth, labels = make_scene()
    model = SpatialBagging(hm.PixelClassifier(GaussianNB()), 7).fit(cube, labels)
    maps = np.array([bag.predict(cube) for bag in model.estimators_])
    vote_fractions = np.mean(maps[..., None] == model.classes_, axis=0)
    is_known = hm.predict(model, cube).statistics.preview_novelty <= 1
    assert is_known.mean() > 0.98
    np.testing.assert_allclose(
        model.predict_proba(cube)[is_known], vote_fractions[is_known], atol=1e-4
    )
    np.testing.assert_allclose(model.score_bags(cube, truth), np.mean(maps == truth, axis=(1, 2)))
    np.testing.assert_allclose(model.bag_accuracies_.mean(), np.mean(maps == truth), atol=0.12)


def test_oob_labels_are_not_used_as_seeds(make_scene, patch_labels):
    model = SpatialBagging(SeedLabelClassifier(), 3).fit(make_scene()[0], patch_labels)
    for bag, accuracy in zip(model.estimators_, model.bag_accuracies_, strict=True):
        oob_counts = 90 - np.bincount(bag.training_.codes)
        assert accuracy == pytest.approx(oob_counts[0] / oob_counts.sum())


def test_n_jobs_does_not_change_probabilities(make_scene):
    cube, _, labels = make_scene()
    serial, parallel = (
        SpatialBagging(hm.ClassicSpatialBoost(n_rounds=3), 4, n_jobs=n_jobs).fit(cube, labels)
        for n_jobs in (1, 2)
    )
    np.testing.assert_allclose(serial.predict_proba(cube), parallel.predict_proba(cube), atol=1e-4)


def test_seed_labels_are_remapped_for_bag_with_missing_class(make_scene, patch_labels):
    cube, labels = make_scene()[0], patch_labels
    labels[-1, -1] = 1
    model = SpatialBagging(SeedLabelClassifier(), 4, share=0.5, stratify=False).fit(cube, labels)
    assert any(1 not in bag.classes_ for bag in model.estimators_)
    assert np.array_equal(model.predict(cube, labels)[labels > 1], labels[labels > 1])


def test_bag_with_missing_class_round_trips(make_scene, tmp_path):
    cube, truth, labels = make_scene(noise=50)
    labels[-1, -1] = 1
    model = SpatialBagging(hm.ClassicSpatialBoost(n_rounds=2), 5, stratify=False).fit(cube, labels)
    assert {len(bag.classes_) for bag in model.estimators_} == {3, 4}
    assert np.mean(model.predict(cube) == truth) > 0.9
    hm.save(model, tmp_path / "model.zip")
    loaded = hm.load(tmp_path / "model.zip")
    assert np.array_equal(loaded.predict_proba(cube), model.predict_proba(cube))


def test_default_estimator_is_spatialboost(make_scene):
    cube, truth, labels = make_scene()
    model = SpatialBagging(n_bags=2)
    assert np.mean(model.fit_predict(cube, labels) == truth) > 0.8
    assert isinstance(model.estimators_[0], hm.SpatialBoost)

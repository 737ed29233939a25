import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from hypermargin.spatial.majority import MajorityFilter
from hypermargin.spatial.pixel import PixelClassifier


@pytest.fixture(scope="session")
def make_scene():
    """Return a factory of ``(cube, truth, labels)``: noisy square fields in sensor-like units."""

    def generate_scene(shape=(48, 40), ids=(2, 10, 300), bands=6, noise=250, per_class=25, seed=0):
        rng = np.random.default_rng(seed)
        rows, cols = np.indices(shape) // 12
        codes = (rows + cols) % len(ids)
        means = np.random.default_rng(1).uniform(3000, 3600, (len(ids), bands))
        cube = (means[codes] + rng.normal(0, noise, (*shape, bands))).astype(np.float32)
        truth = np.array(ids)[codes]
        labels = np.zeros_like(truth)
        for class_id in ids:
            indices = rng.choice(np.flatnonzero(truth == class_id), per_class, replace=False)
            labels.flat[indices] = class_id
        return cube, truth, labels

    return generate_scene


@pytest.fixture
def patch_labels():
    """Return a label map of thirty disjoint 3×3 patches, ten per class."""
    labels = np.zeros((48, 40), int)
    for patch_index in range(30):
        top, left = 6 * (patch_index // 6), 6 * (patch_index % 6)
        labels[top : top + 3, left : left + 3] = (2, 10, 300)[patch_index % 3]
    return labels


@pytest.fixture(scope="module")
def majority_model(make_scene):
    cube, _, labels = make_scene()
    return MajorityFilter(PixelClassifier(GaussianNB()), 7).fit(cube, labels)

import numpy as np

import hypermargin as hm
from hypermargin.core.labels import as_sparse_labels
from hypermargin.core.windows import ArraySource, Window
from hypermargin.spatial.spatialboost.preview import PreviewMapper
from hypermargin.spatial.training import read_training


def predict_view(mapper, cube, labels, view):
    mapper.prepare_view(view)
    class_map = np.zeros_like(labels)
    pixels = as_sparse_labels(labels, cube.shape)
    for window, classes in mapper.predict_view(read_training(cube, labels), pixels):
        class_map[window.slices] = classes
    return class_map[view.slices]


def test_preview_is_near_the_map_and_independent_of_earlier_edits(synthetic_scene):
    truth = np.tile(synthetic_scene.truth, (5, 3))
    cube = synthetic_scene.make_cube(truth, noise=300).astype(np.float32)
    cube[150:160, 100:110] = np.nan
    rng, view = np.random.default_rng(0), Window(45, 70, 200, 170)
    first, second = (truth * (rng.random(truth.shape) < 0.01) for _ in range(2))
    second[:100] = first[:100]
    used, fresh = (PreviewMapper(hm.SpatialBoost(), ArraySource(cube)) for _ in range(2))
    predict_view(used, cube, first, Window(0, 0, 20, 20))
    preview = predict_view(used, cube, second, view)
    assert np.mean(preview == predict_view(fresh, cube, second, view)) > 0.999
    expected = hm.SpatialBoost().fit_predict(cube, second)[view.slices]
    assert np.mean(preview == expected) > 0.98
    np.testing.assert_array_equal(preview == 0, expected == 0)

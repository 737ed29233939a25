import threading
from contextlib import closing

import numpy as np
import pytest

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.report.scene.live_layers import render_map_layer
from hypermargin.report.scene.plots import paint_classes
from hypermargin.workflows.labelling import live_map as module
from hypermargin.workflows.labelling.scene_pyramid import TILE_SIZE, ScenePyramid
from hypermargin.workflows.labelling.strokes import outline_shape
from hypermargin.workflows.scene.mapping import MapSettings
from tests.fixtures.waiting import wait_until


@pytest.fixture
def scene(synthetic_scene, monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_SIZE", 25)
    return hm.read_scene("cube.tif")


def start_map(scene, model, **options):
    return closing(module.LiveMap(scene, model, MapSettings.from_options(options), {}, 0))


@pytest.mark.parametrize("options", [{}, {"min_confidence": 0.6}])
def test_map_and_estimate_equal_those_of_classify(scene, options):
    expected = hm.classify(scene, "train.tif", **options)
    with start_map(scene, hm.SpatialBoost(), **options) as live_map:
        live_map.set_labels(hm.read_labels("train.tif", scene))
        wait_until(lambda: live_map.update.error or live_map.update.suggestions is not None)
        summary = live_map.update.summary
        assert summary["overall_accuracy"] == pytest.approx(expected.accuracy.overall_accuracy)
        assert summary["audit"] == expected.summary()["audit"]
        for view, step in (Window(0, 0, 40, 60), 1), (Window(8, 12, 39, 57), 4):
            classes = expected.map[view.slices][::step, ::step]
            np.testing.assert_array_equal(
                render_map_layer("map", live_map.list_tiles(view), view, step),
                paint_classes(classes, expected.legend.ids, expected.legend.colours),
            )
        live_map.set_labels(None)
        assert not live_map.has_map


def test_newer_labels_cancel_the_running_fit(scene, synthetic_scene):
    is_started = threading.Event()

    class EndlessClassifier(hm.PixelClassifier):
        def _fit(self, training, progress):
            while len(training.classes) == 3:
                is_started.set()
                progress("Fitting", 0, 1)
            super()._fit(training, progress)

    with start_map(scene, EndlessClassifier()) as live_map:
        live_map.set_labels(hm.read_labels("train.tif", scene))
        assert is_started.wait(120)
        live_map.set_labels(hm.read_labels(synthetic_scene.train % 300, scene))
        wait_until(lambda: live_map.update.is_view_mapped)
        assert live_map.update.model.classes_.tolist() == [1, 10]


def test_failed_fit_is_reported(scene):
    with start_map(scene, hm.SpatialBoost(smoothing=7)) as live_map:
        live_map.set_labels(hm.read_labels("train.tif", scene))
        wait_until(lambda: "Give auto, or a number" in live_map.update.describe_status())


@pytest.mark.parametrize("level", [0, 1, 3])
def test_tile_is_a_subsample_of_the_scene(level):
    cube = np.random.default_rng(0).random((1100, 2300, 3), np.float32)
    pyramid, step = ScenePyramid(hm.read_scene(cube)), 2**level
    expected = cube[::step, ::step, [2, 0, 0]][:TILE_SIZE, TILE_SIZE : 2 * TILE_SIZE]
    tile = pyramid.render_tile((2, 0, 0), 0, level, 0, 1)
    rows, cols, _ = expected.shape
    np.testing.assert_allclose(tile[:rows, :cols, :3], 255 * expected**0.8, atol=1.5)
    assert np.count_nonzero(tile[..., 3]) == rows * cols


@pytest.mark.parametrize(
    ("tool", "points", "size", "bounds", "area"),
    [
        ("brush", [(5.9, 7.1)], 1, (5, 7, 6, 8), 1),
        ("brush", [(5.9, 7.1)], 2, (5, 7, 7, 9), 4),
        ("erase", [(5.5, 7.5), (500, 7.5)], 3, (4, 6, 60, 9), 168),
        ("polygon", [(0, 0), (8, 4), (8, 0), (0, 4)], 1, (0, 0, 8, 4), 16),
    ],
)
def test_shape_outlines(scene, tool, points, size, bounds, area):
    outline = outline_shape(scene, tool, points, size)
    assert (outline.bounds, outline.area) == (bounds, area)


@pytest.mark.parametrize("points", [[(-9, -9), (-5, -9), (-5, -5)], [(1, 1), (2, 2), (3, 3)]])
def test_shape_without_pixels_is_refused(scene, points):
    with pytest.raises(hm.InputError, match="covers no pixel"):
        outline_shape(scene, "polygon", points, 1)

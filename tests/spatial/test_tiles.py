import threading
import tracemalloc

import numpy as np
import pytest

import hypermargin as hm
from hypermargin.core.errors import InputError
from hypermargin.core.threads import limit_threads
from hypermargin.spatial.majority import MajorityFilter
from hypermargin.spatial.tiles import Tile, predict_tiles


def test_tiles_match_full_prediction_and_report_progress(make_scene, majority_model):
    cube = make_scene((130, 110))[0]
    cube[:70, :60] = np.nan
    expected, calls = majority_model.predict_proba(cube), []
    tiles = list(
        predict_tiles(
            majority_model, cube, memory=400_000, progress=lambda *call: calls.append(call)
        )
    )
    assert len(tiles) > 4
    for window, tile in tiles:
        np.testing.assert_allclose(tile.probabilities, expected[window.slices], atol=1e-6)
    assert [done for _, done, _ in calls] == list(range(len(tiles) + 1))


@pytest.mark.usefixtures("two_threads")
def test_peak_memory_is_within_budget(make_scene, majority_model):
    cube = make_scene((900, 900))[0].astype(np.int16)
    tracemalloc.start()
    for _ in predict_tiles(majority_model, cube, memory=12 * 10**6):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2 * 10**6 < peak < 12 * 10**6


def test_unknown_seed_class_raises(make_scene, majority_model):
    cube, _, labels = make_scene()
    with pytest.raises(InputError, match="class 4"):
        majority_model.predict(cube, labels * 2)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("detail", ["classes", "confidence", "probabilities"])
def test_concurrent_tiles_match_one_block(make_scene, detail):
    cube, _, labels = make_scene((260, 230))
    model = hm.SpatialBoost(smoothing=0.9).fit(cube, labels)
    cube[30:200, :190], cube[5, 5] = np.nan, 9000  # the outlier is tempered
    with limit_threads(1):
        ((_, expected),) = predict_tiles(model, cube, labels)
    tiles = list(predict_tiles(model, cube, labels, memory=25 * 10**6, detail=detail))
    assert len(tiles) > 2 and np.nanmin(expected.confidence) < 0.35
    for window, tile in tiles:
        assert sum(field is not None for field in tile) == Tile._fields.index(detail) + 1
        for field, expected_field in zip(tile, expected, strict=True):
            if field is not None:
                np.testing.assert_allclose(field, expected_field[window.slices], atol=1e-5)


def test_cost_follows_valid_pixels(make_scene, majority_model, monkeypatch):
    cube, areas = np.full((600, 600, 6), np.nan, np.float32), []
    corners = [(0, 0), (300, 310), (552, 560), (20, 500)]
    island = make_scene()[0]
    for top, left in corners:
        cube[top : top + 48, left : left + 40] = island
    expected, predict_block = majority_model.predict(island), MajorityFilter._predict_block

    def record_block(model, block, *arguments):
        areas.append(block[..., 0].size)
        return predict_block(model, block, *arguments)

    monkeypatch.setattr(MajorityFilter, "_predict_block", record_block)
    classes = majority_model.predict(cube)
    assert sum(areas) < 3 * np.count_nonzero(classes)
    for top, left in corners:
        np.testing.assert_array_equal(classes[top : top + 48, left : left + 40], expected)


@pytest.mark.usefixtures("two_threads")
def test_foreign_classifier_maps_on_calling_thread(make_scene, majority_model, monkeypatch):
    threads, predict_block = set(), MajorityFilter._predict_block

    def record_thread(*arguments):
        threads.add(threading.current_thread())
        return predict_block(*arguments)

    monkeypatch.setattr(MajorityFilter, "_predict_block", record_thread)
    assert len(list(predict_tiles(majority_model, make_scene((200, 200))[0], memory=10**6))) > 2
    assert threads == {threading.current_thread()}

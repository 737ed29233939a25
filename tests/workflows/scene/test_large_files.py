"""Costs that must not grow with a scene: its decodes, and the memory of its labels."""

import tracemalloc

import numpy as np
import pytest
import rasterio

import hypermargin as hm
from hypermargin.core import sampling
from hypermargin.io.drivers import gdal, stores
from hypermargin.io.raster import band_statistics, stacks
from tests.fixtures.scenes import TRANSFORM

PROFILE = {"driver": "GTiff", "crs": "EPSG:32633", "transform": TRANSFORM, "compress": "deflate"}


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize(
    "layout", [{"tiled": True, "blockxsize": 32, "blockysize": 32}, {"blockysize": 2}]
)
def test_file_beyond_the_cache_is_decoded_about_once(layout, tmp_path, monkeypatch):
    rng, shape, cache_bytes = np.random.default_rng(0), (4000, 600), 2 * 10**6
    truth = np.indices(shape)[1] // 20 % 2 + 1
    cube = (100 * truth + rng.integers(0, 60, (3, *shape))).astype(np.uint16)
    labels = np.zeros_like(truth)
    labels[100:130:3, 100:180:3] = truth[100:130:3, 100:180:3]
    size = {"height": shape[0], "width": shape[1], "count": 3, "dtype": "uint16"}
    with rasterio.open(tmp_path / "scene.tif", "w", **PROFILE, **size, **layout) as file:
        file.write(cube)
    monkeypatch.setitem(stores._caches, "arrays", stores._ArrayCache(cache_bytes))
    monkeypatch.setattr(stacks, "ARRAY_CACHE_BYTES", cache_bytes)
    monkeypatch.setattr(stores, "_MIN_CHUNK_BYTES", 30_000)
    monkeypatch.setattr(sampling, "_LARGE_SCENE_VALUES", 0)
    monkeypatch.setattr(band_statistics, "_MAX_SAMPLE_VALUES", 0)
    decode_window, areas = gdal.GdalStore.read, []

    def record_window(store, window, bands):
        areas.append(np.prod(window.shape))
        return decode_window(store, window, bands)

    monkeypatch.setattr(gdal.GdalStore, "read", record_window)
    result = hm.classify(tmp_path / "scene.tif", labels, report=tmp_path / "report.html")
    assert np.mean(result.map == truth) > 0.999
    assert 1 <= sum(areas) / truth.size < 1.6
    preview, step = result.scenes[0].read_preview(1000, [0, 1, 2])
    np.testing.assert_array_equal(preview, np.moveaxis(cube, 0, 2)[::step, ::step])


def test_labels_of_a_huge_grid_take_little_memory(tmp_path, monkeypatch):
    monkeypatch.setitem(stores._caches, "arrays", stores._ArrayCache(10**7))
    size = {"height": 12_000, "width": 12_000, "count": 1, "dtype": "uint8", "sparse_ok": True}
    with rasterio.open(tmp_path / "labels.tif", "w", tiled=True, **PROFILE, **size) as file:
        file.write(np.array([[[1, 0, 2]]], np.uint8), window=((9000, 9001), (11_000, 11_003)))
    tracemalloc.start()
    labels = hm.read_labels(tmp_path / "labels.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels.pixels.positions.tolist() == [[9000, 11_000], [9000, 11_002]]
    assert peak < 30 * 10**6


def test_changes_to_the_id_array_reach_the_fit(synthetic_scene):
    labels = hm.read_labels("train.tif")
    labels.ids[labels.ids == 300] = 0
    assert hm.PixelClassifier().fit(synthetic_scene.cube, labels).classes_.tolist() == [1, 10]

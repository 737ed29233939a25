import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from hypermargin.core.progress import ignore_progress
from hypermargin.core.windows import Window
from hypermargin.io.drivers.stores import split_window
from hypermargin.spatial.tiles import Tile
from hypermargin.workflows.scene.postprocessing import sieve

CLASSES = np.array([1, 2, 3, 70_000])
CONNECTIVITY = np.ones((3, 3))


def sieve_map(class_map, min_pixel_count, tile_size=1000):
    windows = split_window(Window.from_shape(class_map.shape), tile_size, tile_size)
    one_hot = np.float32(class_map[..., None] == CLASSES)
    novelty = np.random.default_rng(0).random(class_map.shape, np.float32)
    tiles = (
        (
            window,
            Tile(class_map[window.slices], novelty[window.slices], None, one_hot[window.slices]),
        )
        for window in windows
    )
    sieved = np.full_like(class_map, -1)
    for window, tile in sieve.sieve_tiles(
        tiles, class_map.shape, CLASSES, min_pixel_count, None, ignore_progress
    ):
        np.testing.assert_array_equal(tile.probabilities, one_hot[window.slices])
        np.testing.assert_array_equal(tile.novelty, novelty[window.slices])
        sieved[window.slices] = tile.classes
    return sieved


def compute_region_sizes(class_map):
    """Return the size of each pixel's region, and 0 at nodata."""
    sizes = np.zeros(class_map.shape, int)
    for class_id in CLASSES:
        region_ids = ndimage.label(class_map == class_id, CONNECTIVITY)[0]
        sizes += np.bincount(region_ids.ravel())[region_ids] * (region_ids > 0)
    return sizes


def make_speckled_map(seed):
    rng = np.random.default_rng(seed)
    scores = ndimage.gaussian_filter(rng.normal(size=(90, 110, 5)), (1.5, 1.5, 0))
    return np.r_[0, CLASSES][(scores + rng.normal(0, 0.12, scores.shape)).argmax(axis=2)]


@pytest.mark.parametrize("block_size", [2048, 32])
@pytest.mark.parametrize("min_pixel_count", [2, 7, 25])
@pytest.mark.parametrize("seed", range(3))
def test_only_small_regions_are_merged(monkeypatch, seed, min_pixel_count, block_size):
    monkeypatch.setattr(sieve, "_MAX_BLOCK_SIZE", block_size)
    class_map = make_speckled_map(seed)
    sieved = sieve_map(class_map, min_pixel_count)
    np.testing.assert_array_equal(sieved == 0, class_map == 0)
    is_changed, sizes = sieved != class_map, compute_region_sizes(sieved)
    assert is_changed.sum() > 100
    assert compute_region_sizes(class_map)[is_changed].max() < min_pixel_count
    assert sizes[is_changed].min() >= min_pixel_count
    # A small region remains only where nodata separates it from every large one.
    connected = ndimage.binary_propagation(sizes >= min_pixel_count, CONNECTIVITY, sieved != 0)
    assert sizes[connected].min() >= min_pixel_count
    np.testing.assert_array_equal(sieve_map(class_map, min_pixel_count, tile_size=13), sieved)


def test_region_joins_largest_neighbour_and_diagonal_line_stays():
    class_map = np.where(np.arange(20) < 14, 1, 2) * np.ones((10, 1), int)
    class_map[np.arange(5), np.arange(5)] = 3
    expected = class_map.copy()
    class_map[7:9, 13:15], expected[7:9, 13:15] = 3, 1
    np.testing.assert_array_equal(sieve_map(class_map, 5), expected)


def test_large_region_survives_block_edges(monkeypatch):
    monkeypatch.setattr(sieve, "_MAX_BLOCK_SIZE", 20)
    monkeypatch.setattr(sieve, "_MAX_HALO", 4)
    class_map = np.ones((60, 60), int)
    class_map[10, 5:55] = class_map[15:55, 30] = 2
    np.testing.assert_array_equal(sieve_map(class_map, 40), class_map)


def test_peak_memory_is_below_map_size(monkeypatch):
    monkeypatch.setattr(sieve, "_MAX_BLOCK_SIZE", 128)
    shape = (1500, 1500)
    tile = Tile(
        np.ones((100, 100), int),
        np.zeros((100, 100), np.float32),
        None,
        np.zeros((100, 100, 4), np.float32),
    )
    tiles = ((window, tile) for window in split_window(Window.from_shape(shape), 100, 100))
    tracemalloc.start()
    try:
        sieved = sieve.sieve_tiles(tiles, shape, CLASSES, 9, None, ignore_progress)
        pixel_count = sum(tile.classes.sum() for _, tile in sieved)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < pixel_count == 1500**2

import numpy as np
import pytest

import hypermargin as hm
from hypermargin.core.windows import ArraySource
from hypermargin.spatial.labelling.region_growing import MAX_RADIUS, grow_region


def assert_covers(mask, expected):
    """The region has no pixel outside `expected`, and lacks at most a noisy few."""
    assert not (mask & ~expected).any()
    assert mask[expected].mean() > 0.99


@pytest.fixture
def disc_scene():
    rows, cols = np.indices((60, 80))
    is_disc = np.hypot(rows - 30, cols - 25) < 12
    is_twin = np.hypot(rows - 30, cols - 60) < 8
    cube = (is_disc | is_twin)[..., None] * np.arange(1.0, 6)
    return cube + np.random.default_rng(0).normal(0, 0.05, cube.shape), is_disc


@pytest.mark.parametrize("gain", [1, 1e4, 1e-3])
def test_region_is_the_connected_disc_in_any_unit(disc_scene, gain):
    cube, is_disc = disc_scene
    window, mask = grow_region(ArraySource(cube * gain), 28, 22)
    assert_covers(mask, is_disc[window.slices])


def test_region_excludes_nodata(disc_scene):
    cube, is_disc = disc_scene
    cube[:, 27] = np.nan
    _, mask = grow_region(ArraySource(cube), 28, 22)
    assert_covers(mask, is_disc & (np.arange(80) < 27))
    for col, message in (27, "no data"), (80, "outside"):
        with pytest.raises(hm.InputError, match=message):
            grow_region(ArraySource(cube), 28, col)


def test_constant_scene_fills_the_window():
    _, mask = grow_region(ArraySource(np.ones((300, 300, 2))), 150, 150)
    assert mask.sum() == (2 * MAX_RADIUS + 1) ** 2


def test_square_has_its_corners_and_none_of_its_diagonal_neighbours():
    checkerboard = np.kron(np.indices((3, 3)).sum(axis=0) % 2, np.ones((10, 10)))
    _, mask = grow_region(ArraySource(checkerboard[..., None] * np.arange(1.0, 6)), 15, 15)
    np.testing.assert_array_equal(mask, np.pad(np.ones((10, 10), bool), 10))

"""Maps as polygons, against SciPy's connected components."""

import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio.features
import scipy.ndimage
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.io.grids import Grid
from hypermargin.io.vectors import regions
from tests.fixtures.rasters import UTM


@given(st.integers(0, 1000), st.integers(1, 14), st.integers(1, 2), st.floats(0.3, 0.9))
def test_polygons_are_the_connected_regions(seed, strip_rows, block_size, fraction):
    fractions = [(1 - fraction) / 2, fraction, (1 - fraction) / 2]
    blocks = np.random.default_rng(seed).choice(3, (13, 11), p=fractions)
    ids = np.kron(blocks, np.ones((block_size, block_size), int))[:13, :11]
    ids[0, 0] = 1
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(regions, "_STRIP_PIXELS", 11 * strip_rows)
        hm.write_map(Path(directory, "map.gpkg"), ids, Grid(ids.shape, **UTM))
        frame = geopandas.read_file(Path(directory, "map.gpkg"))
    assert frame.is_valid.all()
    assert frame.crs == "EPSG:32633"
    shapes = zip(frame.geometry, frame.value, strict=True)
    assert_array_equal(
        rasterio.features.rasterize(shapes, ids.shape, transform=UTM["transform"]), ids
    )
    for value in (1, 2):
        components = scipy.ndimage.label(ids == value, np.ones((3, 3)))[0]
        sizes = sorted(np.bincount(components.ravel())[1:])
        assert sorted(frame.pixels[frame.value == value]) == sizes
    assert_allclose(frame.area_m2, frame.area)


def test_areas_in_degrees_match_the_class_table(tmp_path):
    grid = Grid((40, 50), rasterio.CRS.from_epsg(4326), Affine(0.1, 0, 10, 0, -0.1, 62))
    ids = 1 + np.tri(40, 50, dtype=int)
    hm.write_map(tmp_path / "map.gpkg", ids, grid)
    areas = geopandas.read_file(tmp_path / "map.gpkg").groupby("value").area_m2.sum()
    pixel_areas = grid.compute_pixel_areas(Window(0, 0, 40, 50))
    assert_allclose(areas, np.bincount(ids.ravel(), pixel_areas.ravel())[1:], rtol=1e-3)


def test_polygons_without_georeferencing_read_back_as_labels(tmp_path, cube):
    labels = hm.read_labels(cube[:, :, 0] % 3, class_names="1=fat,2=meat")
    hm.write_map(tmp_path / "map.gpkg", labels)
    polygons = hm.read_labels(tmp_path / "map.gpkg", cube, class_field="class")
    assert_array_equal(polygons, labels)
    assert polygons.legend.names == ("fat", "meat")

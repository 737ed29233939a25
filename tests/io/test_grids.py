import pytest
from affine import Affine
from rasterio import CRS

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.io.grids import Grid


def test_identity_transform_is_not_georeferenced(raster, cube):
    grid = hm.read_scene(raster("x.tif", cube, transform=Affine.identity())).grid
    assert grid == Grid((12, 10))
    assert grid.compute_pixel_areas(Window(0, 0, 1, 1)) is None


def test_pixel_areas_match_reference_values():
    def compute_total_area(grid):
        return grid.compute_pixel_areas(Window.from_shape(grid.shape)).sum()

    globe = Grid((360, 720), CRS.from_epsg(4326), Affine(0.5, 0, -180, 0, -0.5, 90))
    assert compute_total_area(globe) == pytest.approx(510.0656e12, rel=2e-3)  # the WGS 84 ellipsoid
    mercator = Grid((2, 2), CRS.from_epsg(3857), Affine(10, 0, 0, 0, -10, 8_399_738))  # at 60° N
    assert compute_total_area(mercator) == pytest.approx(400 / 4, rel=5e-3)
    assert (
        compute_total_area(Grid((2, 2), CRS.from_epsg(32633), Affine(18, 24, 4e5, 24, -18, 58e5)))
        == 3600
    )
    feet = Grid((1, 1), CRS.from_epsg(2264), Affine(100, 0, 2e6, 0, -100, 7e5))
    assert compute_total_area(feet) == pytest.approx(929.03, rel=1e-4)

"""Mixed grids, masks, control points and RPCs."""

import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.io import alignment
from hypermargin.io.grids import Grid
from tests.fixtures.rasters import UTM, make_sensor_geometry

TARGET = Grid((70, 90), **UTM)


@given(
    st.sampled_from(["EPSG:32633", "EPSG:32632", "EPSG:4326"]),
    st.floats(0.3, 4),
    st.sampled_from([0, 0, 17]),
    st.integers(1, 69),
)
def test_resampling_matches_exact_projection_in_any_window(crs, zoom, angle, split):
    bounds = rasterio.warp.transform_bounds(UTM["crs"], crs, 400_200, 5_798_500, 402_000, 5_800_200)
    size = round(50 * zoom)
    transform = rasterio.transform.from_bounds(*bounds, size, size) @ Affine.rotation(angle)
    source, values = (
        Grid((size, size), rasterio.CRS.from_string(crs), transform),
        np.arange(1, size**2 + 1),
    )

    def align_edges(*edges):
        image = values.reshape(size, size)
        return alignment.align_window(
            lambda w: image[w.slices], int, source, TARGET, Window(*edges)
        )

    whole = align_edges(0, 0, 70, 90)
    xs, ys = UTM["transform"] @ tuple(np.indices((70, 90))[::-1].reshape(2, -1) + 0.5)
    cols, rows = np.floor(
        ~transform @ tuple(np.array(rasterio.warp.transform(UTM["crs"], crs, xs, ys)))
    )
    is_inside = (np.minimum(rows, cols) >= 0) & (np.maximum(rows, cols) < size)
    assert np.mean(whole.ravel() == is_inside * (rows * size + cols + 1)) > 0.995
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(alignment, "_MAX_SOURCE_VALUES", 100)
        assert_array_equal(align_edges(split, split, 70, 90), whole[split:, split:])


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32633"])
def test_finest_image_grid_is_used_and_not_a_finer_dem(raster, cube, crs):
    coarse = raster("s_B11.tif", cube[::2, ::2, 0], transform=UTM["transform"] @ Affine.scale(2))
    bounds = rasterio.warp.transform_bounds(UTM["crs"], crs, 400_000, 5_799_640, 400_300, 5_800_000)
    elevation = np.repeat(np.float32([[1] * 50 + [2] * 50]), 100, axis=0)
    dem = raster(
        "dem.tif", elevation, crs=crs, transform=rasterio.transform.from_bounds(*bounds, 100, 100)
    )
    scene = hm.read_scene([coarse, dem, raster("s_B02.tif", cube[:, :, 1])])
    assert (scene.grid, scene.band_names) == (Grid((12, 10), **UTM), ("B11", "dem", "B02"))
    upsampled = cube[::2, ::2, 0].repeat(2, axis=0).repeat(2, axis=1)
    assert_array_equal(scene, np.dstack([upsampled, elevation[:12, ::10], cube[:, :, 1]]))


def test_disjoint_or_unalignable_files_raise(tmp_path, raster, cube):
    first = raster("a.tif", cube[:, :, 0])
    with pytest.raises(hm.InputError, match=r"b\.tif covers x 900000"):
        hm.read_scene(
            [first, raster("b.tif", cube[:, :, 1], transform=Affine(30, 0, 9e5, 0, -30, 58e5))]
        )
    with pytest.raises(hm.InputError, match="6 × 10 pixels"):
        hm.read_scene([first, cube[:6, :, 1]])


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [("", [1, 2, 3, 4]), ("=0", [0]), ("=1-2,4", [1, 2, 4]), ("!=2, 3", [1, 4]), ("==4", [4])],
)
def test_mask_values(raster, cube, suffix, expected):
    classes = np.tile(np.arange(5, dtype=np.uint8), (6, 1))
    mask = raster("scl.tif", classes, transform=UTM["transform"] @ Affine.scale(2), nodata=0)
    scene = hm.read_scene(raster("x.tif", cube), mask=f"{mask}{suffix}")
    assert np.flatnonzero(np.isfinite(scene)[0, ::2, 0]).tolist() == expected
    assert mask in scene.files
    with pytest.raises(hm.InputError, match="not a list of values"):
        hm.read_scene(cube, mask=f"{mask}=cloud")


@pytest.mark.parametrize("kind", ["gcps", "rpcs"])
@pytest.mark.parametrize("name", ["map.tif", "map.img"])
def test_sensor_geometry_locates_labels_and_reaches_the_map(
    tmp_path, raster, features, cube, kind, name
):
    scene = hm.read_scene(raster("x.tif", cube, **make_sensor_geometry(kind)))
    ids = np.zeros((12, 10), np.uint8)
    ids[2:5, 1:4] = 1
    for source in (features([(shapely.box(1, 2, 4, 5), {"class": 1})]), raster("ids.tif", ids)):
        assert_array_equal(hm.read_labels(source, scene), ids)
    with pytest.raises(hm.InputError, match="no usable pixel"):
        hm.read_labels(raster("far.tif", ids, transform=Affine(30, 0, 4e5, 0, -30, 28e5)), scene)
    assert_allclose(scene.grid.compute_pixel_areas(Window(0, 0, 2, 2)), 900, rtol=0.005)
    hm.write_map(tmp_path / name, ids, scene)
    with rasterio.open(tmp_path / name) as file:
        assert len(file.gcps[0]) == 4 if kind == "gcps" else file.rpcs
    assert_array_equal(hm.read_labels(tmp_path / name, hm.read_scene(raster("y.tif", cube))), ids)


@pytest.mark.parametrize("name", ["palette.png", "colour.tif"])
def test_painted_mask_keeps_what_is_not_black(tmp_path, cube, name):
    expected = ~np.eye(12, 10, dtype=bool)
    image = Image.fromarray(expected).convert("RGB")
    (image.quantize(2) if "palette" in name else image).save(tmp_path / name)
    assert_array_equal(np.isfinite(hm.read_scene(cube, mask=tmp_path / name))[:, :, 0], expected)

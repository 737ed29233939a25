"""netCDF files, xarray objects and open rasterio datasets."""

import itertools

import dask.array
import netCDF4
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT

import hypermargin as hm
from hypermargin.core.windows import Window
from tests.fixtures.rasters import UTM, make_sensor_geometry

WAVELENGTHS = [490, 560, 665, 842, 1610]


@pytest.fixture
def array(cube):
    coordinates = {
        "v": ("v", 45.115 - 0.01 * np.arange(12), {"units": "degrees_north"}),
        "u": ("u", 15.005 + 0.01 * np.arange(10), {"units": "degrees_east"}),
        "w": ("w", WAVELENGTHS, {"units": "nm"}),
    }
    return xr.DataArray(cube, coordinates, ("v", "u", "w"), "reflectance")


@pytest.mark.parametrize("order", list(itertools.permutations("vuw")), ids="".join)
@pytest.mark.parametrize("file_format", [None, "NETCDF4", "NETCDF3_CLASSIC"])
def test_axes_come_from_units(tmp_path, array, cube, order, file_format):
    source = array.transpose(*order).expand_dims("time")
    if file_format:
        source[:].isel(v=slice(None, None, -1)).to_netcdf(tmp_path / "x.nc", format=file_format)
    scene = hm.read_scene(tmp_path / "x.nc" if file_format else source)
    assert_array_equal(scene, cube)
    assert_array_equal(scene.read(Window(2, 3, 5, 9)), cube[2:5, 3:9])
    assert scene.wavelengths.tolist() == WAVELENGTHS
    assert scene.grid.crs == "EPSG:4326"
    assert scene.grid.transform.almost_equals(Affine(0.01, 0, 15, 0, -0.01, 45.12))


@pytest.mark.parametrize(
    "attributes",
    [
        {"valid_range": np.int16([300, 4900]), "scale_factor": 1e-4, "add_offset": -0.1},
        {"valid_min": np.int16(300), "scale_factor": 0.5},
        {"valid_max": np.int16(4900)},
        {"missing_value": np.int16([7, 8])},
        {"_Unsigned": "true", "scale_factor": 1e-5, "missing_value": np.int16(-2)},
    ],
)
def test_cf_rules_match_netcdf4(tmp_path, cube, attributes):
    cube[0, :4, 0] = 7, 8, -2, -20_000
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        for name, size in zip(("y", "x", "band"), cube.shape, strict=True):
            file.createDimension(name, size)
        variable = file.createVariable("data", "i2", ("y", "x", "band"))
        variable[:] = cube
        variable.setncatts(attributes)
    with netCDF4.Dataset(tmp_path / "x.nc") as file:
        expected = file["data"][:].astype(float).filled(np.nan)
    assert np.isnan(expected).any()
    assert_allclose(hm.read_scene(tmp_path / "x.nc"), expected, atol=1e-6)
    if "missing_value" not in attributes:
        with xr.open_dataset(tmp_path / "x.nc") as dataset:
            assert_allclose(hm.read_scene(dataset), expected, atol=1e-6)


def test_variables_are_bands_and_labels_stay_out(tmp_path, raster, cube):
    array = rioxarray.open_rasterio(raster("x.tif", cube))
    dataset = array.assign_coords(band=["B02", "B03", "B04", "B08", "B11"]).to_dataset("band")
    dataset["landcover_class"] = dataset.B02 % 2 + 1
    dataset.to_netcdf(tmp_path / "x.nc")
    for source in (tmp_path / "x.nc", dataset):
        scene = hm.read_scene(source)
        assert_array_equal(scene, cube)
        assert scene.band_names == ("B02", "B03", "B04", "B08", "B11")
        assert (scene.grid.crs, scene.grid.transform) == (UTM["crs"], UTM["transform"])
    labels = f"{tmp_path / 'x.nc'}:landcover_class"
    assert_array_equal(
        hm.read_labels(labels, hm.read_scene(tmp_path / "x.nc")), cube[:, :, 0] % 2 + 1
    )
    with pytest.raises(hm.InputError, match="would see the labels"):
        hm.read_labels(labels, hm.read_scene(tmp_path / "x.nc", bands="1-6"))


def test_unusable_dimensions_raise(array):
    with pytest.raises(hm.InputError, match="not evenly spaced"):
        hm.read_scene(array.isel(u=[0, 1, 2, 5, 9]))
    with pytest.raises(hm.InputError, match="'time': 2"):
        hm.read_scene(array.expand_dims(time=2))
    with pytest.raises(hm.InputError, match="bands along 'w'"):
        hm.read_scene(array, band_axis=0)
    stacked = array.expand_dims(time=[1, 2]).stack(band=("time", "w"))
    assert hm.read_scene(stacked).shape == (12, 10, 10)


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True}, {"chunks": 4}])
@pytest.mark.filterwarnings("ignore:Scales differ")
def test_rioxarray_equals_the_file(raster, cube, options):
    def set_metadata(file):
        file.scales, file.offsets, file.descriptions = scales, [3] * 5, list("vwxyz")

    cube[3, 3], scales = -1, [0.5] * 5 if "mask_and_scale" in options else [0.5, 1, 2, 4, 8]
    path = raster("x.tif", cube, set_metadata, nodata=-1)
    array, expected = rioxarray.open_rasterio(path, **options), hm.read_scene(path)
    scene = hm.read_scene(array)
    assert_array_equal(scene, expected)
    assert (scene.grid, scene.band_names) == (expected.grid, expected.band_names)
    subset = hm.read_scene(array[[3, 0], 2::2, 1:])
    assert_array_equal(subset, np.asarray(expected)[2::2, 1:, [3, 0]])
    assert subset.band_names == ("y", "v")
    assert subset.grid.transform == Affine(30, 0, 400_030, 0, -60, 5_800_000 - 45)


def test_rotated_grid_is_kept(raster, cube):
    transform = UTM["transform"] @ Affine.rotation(20)
    array = rioxarray.open_rasterio(raster("x.tif", cube, transform=transform))
    assert hm.read_scene(array).grid.transform.almost_equals(transform)


def test_swath_is_located_by_its_coordinates(cube):
    rows, cols = np.indices(cube.shape[:2])
    coordinates = {
        "lon": (("line", "pixel"), 15 + 0.01 * cols + 0.002 * rows),
        "lat": (("line", "pixel"), 45 - 0.01 * rows),
    }
    grid = hm.read_scene(xr.DataArray(cube, coordinates, ("line", "pixel", "band"))).grid
    assert_allclose(np.ravel(grid.to_coordinates([3.5], [5.5])), [15.04, 44.95])


def test_dask_array_is_computed_by_chunk_and_once():
    locations = []

    def make_block(block_id=None):
        locations.append(block_id)
        return np.random.default_rng(block_id).random((4, 500, 500), np.float32)

    chunks = ((4,), (500,) * 40, (500,) * 40)
    values = dask.array.map_blocks(make_block, chunks=chunks, meta=np.empty((0, 0, 0), np.float32))
    scene = hm.read_scene(xr.DataArray(values, dims=("band", "y", "x")))
    assert len(locations) < 100
    locations.clear()
    for top in (5600, 5700):
        block = scene.read(Window(top, 7600, top + 200, 7800))
    assert locations == [(0, 11, 15)]
    assert_array_equal(block, np.moveaxis(make_block((0, 11, 15)), 0, 2)[200:400, 100:300])


def test_open_datasets(raster, cube):
    path = raster("x.tif", cube)
    with rasterio.open(path) as dataset, WarpedVRT(dataset, crs="EPSG:4326") as warped:
        scene, warped_scene = hm.read_scene(dataset), hm.read_scene(warped, nodata=0)
        assert_array_equal(np.nan_to_num(warped_scene), np.moveaxis(warped.read(), 0, 2))
        assert warped_scene.grid.crs == "EPSG:4326"
    assert_array_equal(scene, cube)
    with MemoryFile(path.read_bytes()) as memory, memory.open() as dataset:
        assert_array_equal(hm.read_scene(dataset), cube)
    with pytest.raises(hm.InputError, match="is closed"):
        hm.read_scene(dataset)


@pytest.mark.parametrize("kind", ["rotated", "gcps", "rpcs"])
def test_slice_of_an_oblique_scene_keeps_its_position(raster, cube, kind):
    rotated = {"transform": UTM["transform"] @ Affine.rotation(20)}
    path = raster("x.tif", cube, **rotated if kind == "rotated" else make_sensor_geometry(kind))
    array = rioxarray.open_rasterio(path)
    assert hm.read_scene(array).grid.is_georeferenced
    if kind != "rotated":
        with pytest.raises(hm.InputError, match="position is lost"):
            hm.read_scene(array[:, 3:])
        array = array.assign_coords(y=np.arange(12) + 0.5, x=np.arange(10) + 0.5)
    grid = hm.read_scene(array[:, 3:, 2::2]).grid
    expected = hm.read_scene(path).grid.to_coordinates([2.5, 6.5], [3.5, 8.5])
    assert_allclose(grid.to_coordinates([0.5, 2.5], [0.5, 5.5]), expected, rtol=1e-8)


def test_numbered_variables_take_their_descriptions(raster, cube):
    names = ("B02", "B03", "B04", "B05", "B06")
    path = raster("x.tif", cube, lambda file: setattr(file, "descriptions", names))
    assert hm.read_scene(rioxarray.open_rasterio(path, band_as_variable=True)).band_names == names
    dataset = rioxarray.open_rasterio(raster("y.tif", cube), band_as_variable=True)
    assert hm.read_scene(dataset[["band_2", "band_3"]]).band_names is None


def test_packing_attributes_apply_only_to_packed_values(array, cube):
    array.attrs = {"scale_factor": 1e-4, "add_offset": -0.1, "valid_range": np.int16([1, 10_000])}
    for source in (array, array.where(array > 0), array * 1e-4 - 0.1):
        assert_allclose(hm.read_scene(source), cube * 1e-4 - 0.1, atol=1e-6)


def test_envi_metadata_through_rioxarray(envi, cube):
    path = envi(cube, "bbl = {1, 0, 1, 1, 1}\nreflectance scale factor = 10000")
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        array = rioxarray.open_rasterio(path)
    assert_allclose(hm.read_scene(array[:0:-1]), cube[:, :, :1:-1] / 10_000, rtol=1e-6)


def test_georeferencing_is_never_dropped(tmp_path, raster, cube):
    array = rioxarray.open_rasterio(raster("x.tif", cube))
    renamed = array.rename(x="i", y="j").assign_coords(i=array.x.values, j=array.y.values)
    tree = xr.DataTree.from_dict({"group": array.to_dataset(name="values")})
    for source in (renamed, tree):
        assert hm.read_scene(source).grid.transform == UTM["transform"]
    array.to_dataset(name="r").to_netcdf(tmp_path / "x.nc")
    with xr.open_dataset(tmp_path / "x.nc") as dataset, pytest.raises(hm.InputError, match="CRS"):
        hm.read_scene(dataset.r.drop_vars("spatial_ref", errors="ignore"))

import pickle
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import scipy.io
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hypermargin as hm
from hypermargin.core.windows import Window
from hypermargin.io.drivers import gdal, hdf5, stores
from hypermargin.io.raster.directories import find_scenes

FORMATS = (
    "tif", "tiled.tif", "img", "vrt", "nc", "lan", "envi", "npy", "fortran.npy", "npz", "mat",
    "v73.mat", "h5", "chunked.h5",
)  # fmt: skip
FIXTURE_SETTINGS = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def save_cube(tmp_path, cube, raster, envi):
    def save_in_format(file_format):
        path = tmp_path / f"cube.{file_format}"
        path.unlink(missing_ok=True)
        if file_format == "envi":
            return envi(cube, interleave="bil")
        if file_format == "tiled.tif":
            return raster(path.name, cube, tiled=True, compress="deflate", interleave="band")
        if file_format == "tif":
            return raster(path.name, cube)
        if driver := {"img": "HFA", "vrt": "VRT", "nc": "netCDF"}.get(file_format):
            rasterio.shutil.copy(raster("source.tif", cube), path, driver=driver)
        elif file_format == "lan":  # newer GDALs read this format but do not write it
            header = struct.pack("<6sHH6xII", b"HEAD74", 2, *cube.shape[::-1]).ljust(128, b"\0")
            path.write_bytes(header + cube.swapaxes(1, 2).astype("<i2").tobytes())
        elif file_format.endswith("npy"):
            np.save(path, np.asfortranarray(cube) if "fortran" in file_format else cube)
        elif file_format == "npz":
            np.savez_compressed(path, cube=cube, truth=cube[:, :, 0])
        elif file_format == "mat":
            scipy.io.savemat(path, {"cube": cube, "truth": cube[:, :, 0], "note": "text"})
        elif file_format == "v73.mat":
            with h5py.File(path, "w", userblock_size=512) as file:
                file["cube"] = cube.T
                file["cube"].attrs["MATLAB_class"] = np.bytes_("int16")
            with path.open("r+b") as stream:
                stream.write(b"MATLAB 7.3 MAT-file")
        else:
            with h5py.File(path, "w") as file:
                file.create_dataset(
                    "a/cube", data=cube, compression=4 if "chunk" in file_format else None
                )
        return path

    return save_in_format


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("file_format", FORMATS)
def test_windows_match_across_formats(save_cube, cube, file_format, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(gdal, "ARRAY_CACHE_BYTES", 0)
        monkeypatch.setattr(hdf5, "ARRAY_CACHE_BYTES", 0)
        monkeypatch.setattr(stores, "_MAX_MAPPED_BYTES", 250)
    scene = pickle.loads(pickle.dumps(hm.read_scene(save_cube(file_format), bands=[1, 3, 4])))
    assert_array_equal(np.asarray(scene), cube[:, :, [0, 2, 3]])
    windows = [Window(top, left, top + 5, left + 3) for top in (0, 7) for left in (0, 4, 7)]
    with ThreadPoolExecutor(3) as pool:
        for window, block in zip(windows, pool.map(scene.read, windows), strict=True):
            assert block.dtype == np.float32 and block.flags.c_contiguous
            assert_array_equal(block, cube[window.slices][:, :, [0, 2, 3]])


@pytest.mark.parametrize("file_format", ["tif", "img", "vrt", "nc"])
def test_georeferencing_is_read(save_cube, file_format):
    grid = hm.read_scene(save_cube(file_format)).grid
    assert grid.crs.to_epsg() == 32633
    assert_allclose(grid.transform[:6], (30, 0, 400_000, 0, -30, 5_800_000))


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::pytest.PytestWarning")
@pytest.mark.parametrize(
    "file_format", [file_format for file_format in FORMATS if file_format != "vrt"]
)
def test_truncated_file_raises(save_cube, file_format):
    path = save_cube(file_format)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(hm.InputError, match=path.name):
        np.asarray(hm.read_scene(path))


@pytest.mark.parametrize(
    "file_format", [file_format for file_format in FORMATS if file_format != "envi"]
)
@settings(FIXTURE_SETTINGS, max_examples=10)
@given(
    corruptions=st.lists(
        st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=4
    )
)
def test_corrupt_file_opens_or_raises_input_error(save_cube, file_format, corruptions):
    path = save_cube(file_format)
    content = bytearray(path.read_bytes())
    for position, value in corruptions:
        content[int(position**3 * len(content))] = value
    path.write_bytes(content)
    try:
        scene = hm.read_scene(path)
        assert scene.read(Window(0, 0, 1, 1)).shape == (1, 1, scene.shape[2])
    except hm.InputError as error:
        assert path.name in str(error)


def test_multiple_arrays_are_listed_and_selectable_by_name(tmp_path, cube):
    scipy.io.savemat(
        tmp_path / "two.mat", {"raw": cube, "fixed": cube + 1, "wl": np.arange(5) + 400}
    )
    with pytest.raises(hm.InputError, match=r"raw \(12 × 10 × 5\), fixed .*two.mat:raw"):
        hm.read_scene(tmp_path / "two.mat")
    with pytest.raises(hm.InputError, match="no other among"):
        hm.read_scene(f"{tmp_path}/two.mat:other")
    scene = hm.read_scene(f"{tmp_path}/two.mat:fixed")
    assert_array_equal(scene, cube + 1)
    assert scene.wavelengths[0] == 400


def test_hdf5_attributes_and_leading_band_axis_are_read(tmp_path, cube):
    cube[0, 0] = -1
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["data"], file["meta/wavelengths"] = np.moveaxis(cube, 2, 0), np.linspace(0.4, 0.8, 5)
        file["data"].attrs.update(_FillValue=-1, scale_factor=0.5, add_offset=10)
    scene = hm.read_scene(tmp_path / "x.h5")
    assert_array_equal(scene, np.where(cube < 0, np.nan, cube * 0.5 + 10))
    assert_allclose(scene.wavelengths, [400, 500, 600, 700, 800])


@pytest.mark.parametrize("order", ["band y x", "y x band"])
@pytest.mark.parametrize("is_georeferenced", [False, True])
def test_netcdf_axis_order_is_preserved(tmp_path, cube, order, is_georeferenced):
    with scipy.io.netcdf_file(tmp_path / "x.nc", "w") as file:
        for name, size in zip(("y", "x", "band"), cube.shape, strict=True):
            file.createDimension(name, size)
            if is_georeferenced and name != "band":
                axis = file.createVariable(name, "d", (name,))
                axis[:] = 1000 + np.arange(size) * (30 if name == "x" else -30)
                axis.standard_name, axis.units = f"projection_{name}_coordinate", "m"
        stored = cube.transpose([["y", "x", "band"].index(name) for name in order.split()])
        file.createVariable("reflectance", "h", order.split())[:] = stored
    scene = hm.read_scene(tmp_path / "x.nc")
    assert_array_equal(scene, cube)
    assert (scene.grid.transform is not None) == is_georeferenced


def test_vrt_with_truncated_envi_source_raises(tmp_path, envi, cube):
    path = envi(cube)
    rasterio.shutil.copy(path, tmp_path / "x.vrt", driver="VRT")
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(hm.InputError, match="truncated"):
        hm.read_scene(tmp_path / "x.vrt")


@pytest.mark.parametrize("georeferencing", [{}, {"crs": None, "transform": None}])
@pytest.mark.parametrize("band_count", [1, 5])
def test_gdal_netcdf4_round_trips(tmp_path, raster, cube, georeferencing, band_count):
    source = raster("x.tif", cube[:, :, :band_count], **georeferencing)
    rasterio.shutil.copy(source, tmp_path / "x.nc", driver="netCDF", format="NC4")
    scene = hm.read_scene(tmp_path / "x.nc")
    assert_array_equal(scene, cube[:, :, :band_count])
    assert (scene.grid.crs is None) == bool(georeferencing)


def test_modified_file_is_read_again(raster, cube):
    assert_array_equal(hm.read_scene(raster("x.tif", cube)), cube)
    assert_array_equal(hm.read_scene(raster("x.tif", cube + 1)), cube + 1)


def test_large_scene_is_read_lazily(tmp_path):
    shape = (4000, 4000, 16)  # 1 GB, as a sparse file
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", np.float32, shape)[1999, 5] = 7
    tracemalloc.start()
    scene = hm.read_scene(tmp_path / "big.npy")
    block = scene.read(Window(1990, 0, 2010, 20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert block[9, 5, 0] == 7
    assert peak < 30e6
    assert len(pickle.dumps(scene)) < 5000


def test_find_scenes_lists_each_scene_once(tmp_path, envi, raster, cube):
    envi(cube, data="a", header="a.hdr")
    envi(cube, data="b.img", header="b.img.hdr")
    envi(cube, data="orphan.dat", header="orphan.hdr").unlink()
    raster("c.tif", cube)
    for name in ("c.tif.aux.xml", "notes.txt", "._c.tif", "a.png"):
        (tmp_path / name).write_text("x")
    assert [path.name for path in find_scenes(tmp_path)] == ["a", "b.img", "c.tif", "orphan.hdr"]


def test_format_samples_match_gdal(shared_data):
    compared_count = 0
    for path in sorted((shared_data / "formats").glob("*/*")):
        if path.suffix in ("", ".tif", ".img", ".dat", ".bil", ".bsq", ".lan", ".GIS"):
            scene = hm.read_scene(path, white="none", nodata=-1)
            with gdal.open_dataset(path) as dataset:
                expected = dataset.read(scene.band_numbers, masked=True).astype("f4").filled(np.nan)
                assert scene.grid.transform in (None, dataset.transform)
            assert_array_equal(scene, np.moveaxis(expected, 0, 2), path.name)
            compared_count += 1
    assert compared_count > 30

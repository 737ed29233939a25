import resource
import signal
import zipfile
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio.io
import rasterio.shutil
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import hypermargin as hm
from hypermargin.core.errors import OutputError
from hypermargin.core.windows import Window
from hypermargin.io.drivers.gdal import open_dataset
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.grids import Grid
from hypermargin.io.legend import FileClass, Legend
from hypermargin.io.maps import open_layers_writer

LEGEND = Legend.from_ids([1, 10, 300], ["forêt", "<b>&", "water"])
ROTATED = Affine.translation(4e5, 58e5) @ Affine.rotation(25) @ Affine.scale(30, -30)
parametrize_map_formats = pytest.mark.parametrize("name", ["map.tif", "map.img"])


@pytest.fixture
def ids():
    return np.random.default_rng(0).choice([0, 1, 10, 300], (12, 10))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@parametrize_map_formats
@pytest.mark.parametrize(
    "georeferencing", [{}, {"transform": ROTATED}, {"crs": None, "transform": None}]
)
def test_gdal_reads_map_grid_names_and_colours(tmp_path, raster, cube, ids, name, georeferencing):
    scene = hm.read_scene(raster("scene.tif", cube, **georeferencing))
    hm.write_map(tmp_path / name, ids, scene, LEGEND)
    with open_dataset(tmp_path / name) as written, open_dataset(tmp_path / "scene.tif") as source:
        assert_array_equal(written.read(1), ids)
        assert_allclose(written.transform[:6], source.transform[:6])
        assert (written.crs, written.nodata) == (source.crs, 0)
        assert "#" + bytes(written.colormap(1)[300][:3]).hex() == LEGEND.colours[2]
        if name.endswith("tif"):
            assert written.profile["tiled"] and written.profile["compress"] == "deflate"
        rasterio.shutil.copy(written, tmp_path / "copy.vrt", driver="VRT")
    names = [item.text for item in ElementTree.parse(tmp_path / "copy.vrt").iter("Category")]
    assert (names[1], names[10], names[300]) == LEGEND.names
    assert hm.read_labels(tmp_path / name, scene).legend == LEGEND


def test_geotiff_without_sidecar_preserves_legend(tmp_path, ids):
    hm.write_map(tmp_path / "map.tif", ids, legend=LEGEND)
    (tmp_path / "map.tif.aux.xml").unlink()
    assert hm.read_labels(tmp_path / "map.tif").legend == LEGEND


@parametrize_map_formats
def test_class_zero_round_trips(tmp_path, name):
    legend, (zero, one) = Legend().merge_classes([FileClass("0", 0), FileClass("1", 1)])
    hm.write_map(tmp_path / name, np.array([[zero, one, 0]]), legend=legend)
    with open_dataset(tmp_path / name) as written:
        assert written.read(1, masked=True).tolist() == [[0, 1, None]]
    assert hm.read_labels(tmp_path / name).legend == legend


@pytest.mark.parametrize("name", ["map.tif", "map.img", "map.bsq", "map.bil", "map.bip"])
def test_layers_writer_accepts_any_window_order(tmp_path, name):
    values = np.random.default_rng(0).random((300, 270, 2), np.float32)
    first, *remaining = split_window(Window.from_shape(values.shape), 70, 110)
    with open_layers_writer(tmp_path / name, Grid((300, 270)), ["tree", "water"]) as write:
        for window in reversed(remaining):
            write(window, values[window.slices])
    values[first.slices] = np.nan
    with open_dataset(tmp_path / name) as written:
        assert_array_equal(np.moveaxis(written.read(), 0, 2), values)
        assert written.descriptions == ("tree", "water")
        if name.startswith("map.b"):
            assert written.tags(ns="ENVI")["interleave"] == name[-3:]


def test_envi_skewed_grid_raises(tmp_path, ids):
    skewed = Grid(ids.shape, rasterio.CRS.from_epsg(32633), Affine(30, 9, 4e5, 0, -30, 58e5))
    with pytest.raises(OutputError, match=r"\.tif"):
        hm.write_map(tmp_path / "map.img", ids, skewed)


@parametrize_map_formats
def test_interrupt_preserves_previous_map(tmp_path, ids, name, monkeypatch):
    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    hm.write_map(tmp_path / name, ids, legend=LEGEND)
    before = read_directory(tmp_path)
    monkeypatch.setattr("hypermargin.io.maps.split_window", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        hm.write_map(tmp_path / name, ids[::-1], legend=LEGEND)
    assert read_directory(tmp_path) == before


@contextmanager
def limit_file_size(size):
    handler, limits = (
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(
    ("name", "size"), [("map.img", 100), *(("map.tif", n) for n in (100, 500, 200_000, -20))]
)
def test_full_disk_preserves_previous_map(tmp_path, ids, name, size, capsys):
    hm.write_map(tmp_path / name, ids, legend=LEGEND)
    before = read_directory(tmp_path)
    with pytest.raises(OutputError, match=name), limit_file_size(size % len(before[name])):
        hm.write_map(tmp_path / name, ids[::-1], legend=LEGEND)
    assert read_directory(tmp_path) == before


def test_unreported_gdal_write_failure_raises(tmp_path, ids, monkeypatch):
    monkeypatch.setattr(rasterio.io.DatasetWriter, "write", lambda *args, **kwargs: None)
    with pytest.raises(OutputError, match="read back"):
        hm.write_map(tmp_path / "map.tif", ids)
    assert not read_directory(tmp_path)


def test_write_map_replaces_only_hypermargin_maps(tmp_path, raster, cube, ids):
    scene = hm.read_scene(raster("scene.tif", cube))
    hm.write_map(tmp_path / "map.tif", ids, scene)
    hm.write_map(tmp_path / "map.tif", ids[::-1], scene)
    assert_array_equal(hm.read_labels(tmp_path / "map.tif"), ids[::-1])
    with pytest.raises(OutputError, match="already exists"):
        hm.write_map(raster("other.tif", cube), ids, scene)
    with pytest.raises(OutputError, match="input"):
        hm.write_map(tmp_path / "scene.tif", ids, scene, overwrite=True)
    with pytest.raises(OutputError, match="tif for GeoTIFF"):
        hm.write_map(tmp_path / "map.jpg", ids)
    with pytest.raises(hm.InputError, match="300, which its legend lacks"):
        hm.write_map(tmp_path / "map.tif", ids, legend=Legend.from_ids([1, 10]))


@pytest.mark.parametrize("has_previous_map", [False, True])
def test_write_map_preserves_concurrently_written_file(
    tmp_path, ids, monkeypatch, has_previous_map
):
    path = tmp_path / "map.tif"
    if has_previous_map:
        hm.write_map(path, ids)
    monkeypatch.setattr("hypermargin.io.maps.write_categories", lambda *_: path.write_text("other"))
    with pytest.raises(OutputError, match="during the run"):
        hm.write_map(path, ids)
    assert path.read_text() == "other"


def test_write_map_and_save_keep_labels_layers_and_foreign_archives(tmp_path, ids):
    class_map = np.ones_like(ids)
    hm.write_map(tmp_path / "sparse.tif", class_map * np.eye(*ids.shape, dtype=ids.dtype))
    hm.write_map(tmp_path / "dense.img", hm.read_labels(class_map))
    with open_layers_writer(tmp_path / "layers.tif", Grid(ids.shape), ["confidence"]) as write:
        write(Window.from_shape(ids.shape), class_map)
    for name in ("sparse.tif", "dense.img", "layers.tif"):
        with pytest.raises(hm.HypermarginError, match="already exists"):
            hm.write_map(tmp_path / name, class_map)
    hm.write_map(tmp_path / "read.tif", class_map)
    with pytest.raises(hm.HypermarginError, match="replace the input"):
        hm.write_map(tmp_path / "read.tif", class_map, legend=hm.read_labels(tmp_path / "read.tif"))
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("model.json", '{"format": "layers-model"}')
    with pytest.raises(hm.HypermarginError, match="already exists"):
        hm.save(hm.SVC(), tmp_path / "other.zip")

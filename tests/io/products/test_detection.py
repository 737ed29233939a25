"""Products in archives and directories, and malformed ones."""

import gc
import pickle
import shutil
import tempfile
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hypermargin as hm
from hypermargin.io import archives
from hypermargin.io.raster.directories import find_scenes
from tests.fixtures import products


def make_archive(path, archive_format):
    if archive_format != "stored":
        return shutil.make_archive(f"{path}-packed", archive_format, path.parent, path.name)
    with zipfile.ZipFile(f"{path}-packed.zip", "w") as archive:
        for file in [path, *path.rglob("*")]:
            archive.write(file, file.relative_to(path.parent))
    return archive.filename


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize("archive_format", ["stored", "zip", "tar", "gztar"])
@pytest.mark.parametrize("sensor", ["sentinel2", "landsat", "enmap", "prisma"])
def test_archive_equals_directory(tmp_path, scratch, cube, sensor, archive_format):
    arguments = {
        "sentinel2": [],
        "landsat": [np.eye(8)],
        "enmap": [cube, [420, 900, 1200, 1600, 2200], "BSQ"],
        "prisma": [cube],
    }
    path = getattr(products, f"write_{sensor}")(tmp_path, *arguments[sensor])
    scene = hm.read_scene(make_archive(path, archive_format))
    assert_array_equal(pickle.loads(pickle.dumps(scene)), hm.read_scene(path))
    gc.collect()
    assert_array_equal(scene, hm.read_scene(path))
    is_read_directly = sensor in ("sentinel2", "landsat") and archive_format in ("stored", "tar")
    assert any(scratch.iterdir()) != is_read_directly
    del scene
    gc.collect()
    assert not any(scratch.iterdir())


def test_enmap_delivery_with_an_inner_archive(tmp_path, cube):
    path = products.write_enmap(tmp_path, cube, [420, 900, 1200, 1600, 2200])
    (inner := tmp_path / "dims_op" / "ENMAP.HSI.L2A").mkdir(parents=True)
    shutil.move(make_archive(path, "zip"), inner / f"{path.name}.ZIP")
    assert_array_equal(hm.read_scene(make_archive(inner.parent, "gztar")), hm.read_scene(path))


def test_member_names_cannot_leave_the_scratch_directory(tmp_path, scratch):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("a/../../../outside.txt", "text")
    tree = archives.open_file_tree(tmp_path / "x.zip")
    (path,) = tree.get_local_paths(["a/../../../outside.txt"])
    assert path.resolve().parent.parent == scratch


def test_malformed_products_name_the_file(tmp_path, monkeypatch):
    safe = products.write_sentinel2(tmp_path)
    archive = make_archive(safe, "zip")
    with monkeypatch.context() as patch, pytest.raises(hm.InputError, match=r"zip unpacks to"):
        patch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
        hm.read_scene(archive)
    (tmp_path / "cut.zip").write_bytes((tmp_path / archive).read_bytes()[:5000])
    with pytest.raises(hm.InputError, match=r"cut\.zip cannot be read as an archive"):
        hm.read_scene(tmp_path / "cut.zip")
    next(safe.rglob("*B11*")).write_bytes(b"damaged")
    for source in (safe, make_archive(safe, "zip"), make_archive(safe, "tar")):
        with pytest.raises(hm.InputError, match=rf"^{source}\S*B11_20m.jp2 cannot be read"):
            hm.read_scene(source)
    (safe / "MTD_MSIL2A.xml").write_text("<Product>")
    with pytest.raises(hm.InputError, match=r"MTD_MSIL2A\.xml cannot be read as XML"):
        hm.read_scene(safe)


def test_directory_of_products(tmp_path, raster, cube):
    safe = products.write_sentinel2(tmp_path)
    for file in products.write_landsat(tmp_path, np.eye(8)).iterdir():
        file.rename(tmp_path / file.name)
    other = raster("other.tif", cube)
    assert find_scenes(tmp_path) == [next(tmp_path.glob("*MTL.txt")), safe, other]
    with pytest.raises(hm.InputError, match="holds 2 products"):
        hm.read_scene(tmp_path)


def test_product_files_are_never_replaced(tmp_path):
    directory = products.write_landsat(tmp_path, np.zeros((8, 8)))
    labels = np.repeat([[1] * 4 + [2] * 4], 8, axis=0)
    with pytest.raises(hm.HypermarginError, match="would replace the input"):
        hm.classify(directory, labels, next(directory.glob("*QA_PIXEL.TIF")), overwrite=True)

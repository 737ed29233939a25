import logging
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import rasterio

import hypermargin as hm
from hypermargin.io.drivers.gdal import open_dataset
from hypermargin.io.gdal_messages import capture_undecodable_messages

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture
def damaged_path(raster, cube):
    path = raster("damaged.tif", cube)
    with open_dataset(path, "r+") as dataset:
        dataset.update_tags(sensor="HyMap")
    path.write_bytes(path.read_bytes().replace(b"<Item ", b"<It\xffm "))
    return path


def test_damaged_tag_warns_and_is_logged_without_traceback(damaged_path, capfd, caplog):
    caplog.set_level(logging.INFO, "rasterio")
    with pytest.warns(hm.DamagedFileWarning, match="damaged.tif has a damaged tag"):
        hm.read_scene(damaged_path)
    assert "\ufffd" in caplog.text
    assert not capfd.readouterr().err


def test_damaged_vrt_raises_without_traceback(tmp_path, capfd):
    (tmp_path / "damaged.vrt").write_bytes(b'<VRTDataset rasterXSize="1"><It\xffm a="1"/>')
    with pytest.raises(hm.InputError, match=r"damaged\.vrt"):
        hm.read_scene(tmp_path / "damaged.vrt")
    assert not capfd.readouterr().err


def test_valid_file_opens_without_warning_or_hook_change(raster, cube, monkeypatch):
    path, open_file, hooks = raster("valid.tif", cube), rasterio.open, set()

    def record_hooks(*args, **kwargs):
        hooks.add((sys.excepthook, sys.unraisablehook))
        return open_file(*args, **kwargs)

    monkeypatch.setattr(rasterio, "open", record_hooks)
    with warnings.catch_warnings(action="error"):
        hm.read_scene(path)
    assert hooks == {(sys.excepthook, sys.unraisablehook)}


def test_messages_are_captured_per_thread(damaged_path):
    def count_messages():
        with rasterio.Env(), capture_undecodable_messages() as messages:
            rasterio.open(damaged_path).close()
        return len(messages)

    with rasterio.Env(), capture_undecodable_messages() as messages, ThreadPoolExecutor() as pool:
        assert pool.submit(count_messages).result() > 0
    assert not messages

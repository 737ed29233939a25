import pytest
import rasterio.shutil

from hypermargin.core.errors import OutputError
from hypermargin.io.outputs.planning import check_outputs


@pytest.mark.parametrize(
    ("source", "output"),
    [("x.dat", "x.dat"), ("x.dat", "x.img"), ("x.hdr", "x.dat"), ("x.dat", "x.dat.aux.xml"),
     ("a.tif:name", "a.tif"), ("a.tif", "link.tif"), ("a.tif", "hard.tif"), ("b.vrt", "a.tif"),
     ("p.shp", "p.dbf")],
)  # fmt: skip
def test_output_overlapping_input_raises(tmp_path, envi, raster, cube, source, output):
    envi(cube)
    rasterio.shutil.copy(raster("a.tif", cube), tmp_path / "b.vrt", driver="VRT")
    (tmp_path / "link.tif").symlink_to(tmp_path / "a.tif")
    (tmp_path / "hard.tif").hardlink_to(tmp_path / "a.tif")
    (tmp_path / "p.shp").write_text("x")
    check_outputs([tmp_path / "x.tif"], [tmp_path / source])
    with pytest.raises(OutputError, match="replace the input"):
        check_outputs([tmp_path / output], [tmp_path / source], overwrite=True)


def test_model_input_does_not_protect_header_with_same_stem(tmp_path):
    for name in ("site.model", "site.img", "site.hdr"):
        (tmp_path / name).write_text("x")
    check_outputs([tmp_path / "site.img"], [tmp_path / "site.model"], overwrite=True)
    with pytest.raises(OutputError, match="replace the input"):
        check_outputs([tmp_path / "site.dat"], [tmp_path / "site.img"], overwrite=True)


def test_check_outputs_rejects_invalid_destinations(tmp_path):
    (tmp_path / "old.tif").write_text("x")
    check_outputs([tmp_path / "old.tif"], overwrite=True)
    for names, message in [
        (["old.tif"], "overwrite=True"),
        (["missing/map.tif"], "create the directory"),
        (["."], "directory"),
        (["map.img", "map.dat"], "Two outputs"),
    ]:
        with pytest.raises(OutputError, match=message):
            check_outputs([tmp_path / name for name in names])

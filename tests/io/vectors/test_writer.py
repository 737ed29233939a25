import numpy as np
import pyogrio
import pytest
import shapely
from rasterio.crs import CRS

from hypermargin.core.errors import InputError
from hypermargin.io.vectors.writer import write_features

POINTS = shapely.points([[400_000, 300_000]])
BRITISH_GRID = (
    "+proj=tmerc +lat_0=49 +lon_0=-2 +k=0.9996012717 +x_0=400000 +y_0=-100000 +ellps=airy +units=m"
)


def make_esri_wkt(code):
    """Return WKT without an authority code, as in an ENVI header or a .prj file."""
    return CRS.from_epsg(code).to_wkt(version="WKT1_ESRI")


def add_datum_shift(code, shift):
    """Return WKT with both an authority code and a datum shift, as GDAL 2 wrote it."""
    head, separator, tail = CRS.from_epsg(code).to_wkt().partition("]],")
    return f"{head}{separator}TOWGS84[{shift}],{tail}"


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("EPSG:32633", "EPSG:32633"),
        ("ESRI:54009", "ESRI:54009"),
        (make_esri_wkt(32633), "EPSG:32633"),
        (make_esri_wkt(3035), "EPSG:3035"),
        ("+proj=utm +zone=33 +datum=WGS84", "EPSG:32633"),
        ("+proj=utm +zone=33 +ellps=WGS84", "EPSG:32633"),
        (add_datum_shift(25833, "0,0,0,0,0,0,0"), "EPSG:25833"),
    ],
)
def test_geojson_records_crs_code(tmp_path, definition, expected):
    write_features(path := tmp_path / "points.geojson", POINTS, {}, CRS.from_string(definition))
    frame = pyogrio.read_dataframe(path)
    assert frame.crs.to_string() == expected
    np.testing.assert_array_equal(frame.geometry.values, POINTS)


@pytest.mark.parametrize(
    "definition",
    ["+proj=laea +lat_0=12 +lon_0=34 +datum=WGS84", f"{BRITISH_GRID} +towgs84=100,200,300"],
)
def test_unregistered_crs_requires_geopackage(tmp_path, definition):
    crs = CRS.from_string(definition)
    with pytest.raises(InputError, match=r"Write points\.gpkg instead"):
        write_features(tmp_path / "points.geojson", POINTS, {}, crs)
    assert not list(tmp_path.iterdir())
    write_features(path := tmp_path / "points.gpkg", POINTS, {}, crs)
    assert CRS.from_string(pyogrio.read_info(path)["crs"]).to_dict() == crs.to_dict()

"""Vector labels as users export them."""

import json
import shutil
import zipfile

import geopandas
import numpy as np
import pytest
import rasterio.warp
import shapely
import shapely.affinity
from affine import Affine
from numpy.testing import assert_array_equal

import hypermargin as hm
from tests.fixtures.rasters import UTM
from tests.io.labels.helpers import get_counts_by_name

BOXES = [shapely.box(0, 0, 2, 2), shapely.box(4, 0, 7, 2), shapely.box(0, 6, 2, 10)]


@pytest.fixture
def scene(raster, cube):
    return hm.read_scene(raster("scene.tif", cube))


def make_frame(names=("crop", "soil", "crop")):
    shapes = [
        shapely.affinity.affine_transform(box, UTM["transform"].to_shapely()) for box in BOXES
    ]
    return geopandas.GeoDataFrame({"class": names}, geometry=shapes, crs=UTM["crs"])


def test_geodataframe_with_missing_classes(scene):
    frame = make_frame(["crop", None, "soil"]).to_crs(4326).astype({"class": "category"})
    assert get_counts_by_name(hm.read_labels(frame, scene)) == {"crop": 4, "soil": 8}
    assert np.isfinite(hm.read_scene(scene, mask=frame))[:, :, 0].sum() == 18


def test_dissolved_frame_geoparquet_and_earth_engine_table(tmp_path, scene):
    make_frame().to_parquet(tmp_path / "x.parquet")
    frame = make_frame().to_crs(4326)
    table = frame[["class"]].assign(**{".geo": shapely.to_geojson(frame.geometry.to_numpy())})
    table.to_csv(tmp_path / "x.csv", index_label="system:index")
    for source in (frame.dissolve("class"), tmp_path / "x.parquet", tmp_path / "x.csv"):
        assert get_counts_by_name(hm.read_labels(source, scene)) == {"crop": 12, "soil": 6}


@pytest.mark.parametrize("extension", ["shp", "shx", "dbf"])
def test_truncated_shapefile_raises(tmp_path, scene, extension):
    (directory := tmp_path / "roi").mkdir()
    make_frame().to_file(directory / "x.shp")
    archive = shutil.make_archive(directory, "zip", tmp_path, "roi")
    assert get_counts_by_name(hm.read_labels(archive, scene)) == {"crop": 12, "soil": 6}
    part = directory / f"x.{extension}"
    part.write_bytes(part.read_bytes()[:-8])
    for source in (directory / "x.shp", shutil.make_archive(directory, "zip", tmp_path, "roi")):
        with pytest.raises(hm.InputError, match=r"^\S*roi\S* (is cut short|cannot be read)"):
            hm.read_labels(source, scene)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_shapefile_without_code_page(tmp_path, scene, encoding):
    make_frame(["вода", "лес", "вода"]).to_file(path := tmp_path / "x.shp", encoding=encoding)
    assert hm.read_labels(path, scene).legend.names == ("вода", "лес")
    (tmp_path / "x.cpg").unlink()
    if encoding != "utf-8":
        with pytest.raises(hm.InputError, match="encoding="):
            hm.read_labels(path, scene)
    option = None if encoding == "utf-8" else encoding
    assert hm.read_labels(path, scene, encoding=option).legend.names == ("вода", "лес")


@pytest.mark.parametrize(
    "header", ["Longitude,Latitude", "X,Y", "easting;northing", "col,row", "WKT"]
)
def test_table_of_points(tmp_path, scene, header):
    cols, rows = np.array([1, 5, 8]), np.array([2, 2, 9])
    xs, ys = UTM["transform"] @ (cols + 0.5, rows + 0.5)
    if header in ("Longitude,Latitude", "X,Y"):
        xs, ys = rasterio.warp.transform(UTM["crs"], "EPSG:4326", xs, ys)
    xs, ys = (cols, rows) if header == "col,row" else (xs, ys)
    line = "POINT ({} {}),{},{}" if header == "WKT" else "{},{},{},{}"
    text = "\n".join(map(line.format, xs, ys, ["a", "b", "a"], [1.25, 2.5, 0.75], strict=True))
    if ";" in header:
        text = text.replace(",", ";").replace(".", ",")
    delimiter = ";" if ";" in header else ","
    (path := tmp_path / "x.csv").write_text(
        f"{delimiter.join([header, 'class', 'height'])}\n{text}"
    )
    pixels = hm.read_labels(path, scene).pixels
    assert (pixels.positions.tolist(), pixels.ids.tolist()) == ([[2, 1], [2, 5], [9, 8]], [1, 2, 1])


@pytest.mark.parametrize("name", ["x.kml", "x.kmz"])
@pytest.mark.parametrize("has_folders", [False, True])
def test_kml_folders_or_names_are_classes(tmp_path, scene, name, has_folders):
    text = ""
    for name_text, group in make_frame().to_crs(4326).groupby("class"):
        placemarks = "".join(
            f"<Placemark><name>{f'Polygon {index}' if has_folders else name_text}</name>"
            "<Polygon><outerBoundaryIs><LinearRing><coordinates>"
            + " ".join(f"{x},{y},0" for x, y in shape.exterior.coords)
            + "</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>"
            for index, shape in group.geometry.items()
        )
        text += (
            f"<Folder><name>{name_text}</name>{placemarks}</Folder>" if has_folders else placemarks
        )
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{text}</Document></kml>'
    (tmp_path / "x.kml").write_text(text)
    with zipfile.ZipFile(tmp_path / "x.kmz", "w") as archive:
        archive.writestr("doc.kml", text)
    assert get_counts_by_name(hm.read_labels(tmp_path / name, scene)) == {"crop": 12, "soil": 6}


def test_layers_are_classes_on_request(tmp_path, scene):
    for name, group in make_frame().groupby("class"):
        group.geometry.to_file(tmp_path / "x.gpkg", layer=name)
    with pytest.raises(hm.InputError, match="class_field='layer'"):
        hm.read_labels(tmp_path / "x.gpkg", scene)
    labels = hm.read_labels(tmp_path / "x.gpkg", scene, class_field="layer")
    assert get_counts_by_name(labels) == {"crop": 12, "soil": 6}


@pytest.mark.parametrize("is_collection", [False, True])
def test_qupath_annotations_are_in_pixels(tmp_path, scene, is_collection):
    classes = [
        {"name": "Tumor", "color": [200, 0, 0]},
        {"name": "Stroma", "colorRGB": -16711936},
        None,
    ]
    items = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(box),
            "properties": {"objectType": "annotation", "name": str(box)}
            | ({"classification": item} if item else {}),
        }
        for box, item in zip(BOXES, classes, strict=True)
    ]
    content = {"type": "FeatureCollection", "features": items} if is_collection else items
    (tmp_path / "x.geojson").write_text(json.dumps(content))
    labels = hm.read_labels(tmp_path / "x.geojson", scene)
    assert get_counts_by_name(labels) == {"Stroma": 6, "Tumor": 4}
    assert labels.legend.colours == ("#00ff00", "#c80000")


@pytest.mark.parametrize(
    ("west", "label_west"), [(280, -80), (-80, 280), (179.95, 179.95), (-180.05, 179.95)]
)
def test_longitudes_wrap(raster, cube, west, label_west):
    def make_profile(origin):
        return {"crs": "EPSG:4326", "transform": Affine(0.01, 0, origin, 0, -0.01, 45)}

    scene, expected = (
        hm.read_scene(raster("x.tif", cube, **make_profile(west))),
        np.zeros((12, 10), np.uint8),
    )
    expected[1:4, 2:8] = 1
    low, high = ((label_west + shift + 180) % 360 - 180 for shift in (0.02, 0.08))
    opposite = (west + 360.05) % 360 - 180
    shapes = [shapely.box(low, 44.96, high, 44.99), shapely.box(opposite - 1, 44, opposite + 1, 46)]
    frame = geopandas.GeoDataFrame({"class": [1, 1]}, geometry=shapes, crs=4326)
    for source in (frame, raster("ids.tif", expected, **make_profile(label_west))):
        assert_array_equal(hm.read_labels(source, scene), expected)


def test_long_edges_follow_their_own_crs(raster):
    transform = Affine(500, 0, 430_000, 0, -500, 6_680_000)
    scene = hm.read_scene(raster("x.tif", np.ones((80, 280), np.uint8), transform=transform))
    frame = geopandas.GeoDataFrame(
        {"class": [1]}, geometry=[shapely.box(14, 60, 16, 60.1)], crs=4326
    )
    xs, ys = transform @ tuple(np.indices((80, 280))[::-1].reshape(2, -1) + 0.5)
    expected = shapely.contains_xy(
        frame.geometry[0], *rasterio.warp.transform(UTM["crs"], "EPSG:4326", xs, ys)
    )
    assert np.sum(hm.read_labels(frame, scene).ids.ravel() != expected) <= 2 < expected.sum()

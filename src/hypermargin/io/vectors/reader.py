"""Features from GeoPackage, Shapefile, GeoJSON, KML, zip archives, tables and GeoDataFrames."""

import codecs
import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyogrio.raw
import shapely
from rasterio.crs import CRS

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.io.archives import open_file_tree
from hypermargin.io.grids import WGS84
from hypermargin.io.legend import format_hex_colour
from hypermargin.io.paths import (
    GEOPARQUET_EXTENSIONS,
    is_path,
    is_point_table,
    resolve_input_file,
    wrap_read_errors,
)
from hypermargin.io.vectors import shapefiles
from hypermargin.io.vectors.layers import LAYER_FIELD, VectorLayer

_KML_EXTENSIONS = (".kml", ".kmz")
_KML_STYLE_FIELDS = {
    "id",
    "altitudeMode",
    "tessellate",
    "extrude",
    "visibility",
    "drawOrder",
    "icon",
}
_ARCHIVED_PATTERN = r".*\.(shp|gpkg|geojson|json|kml|kmz|fgb|gml)"


def read_features(
    source: Any,
    class_field: str | None = None,
    encoding: str | None = None,
    *,
    may_be_empty: bool = False,
) -> VectorLayer:
    """Read ``FILE``, ``FILE:LAYER`` or a GeoDataFrame.

    Several layers are merged if they are KML folders, or if `class_field` is `LAYER_FIELD`.
    """
    if encoding is not None:
        _check_encoding(encoding)
    if not is_path(source):
        features = _convert_frame(source)
    else:
        file, layer = resolve_input_file(source)
        name = f"{file}:{layer}" if layer else str(file)
        with wrap_read_errors(file, "polygons or points"), warnings.catch_warnings(action="ignore"):
            if is_point_table(file):
                from hypermargin.io.vectors.point_tables import read_point_table

                features = read_point_table(name, encoding)
            elif file.suffix.lower() in GEOPARQUET_EXTENSIONS:
                features = _read_geoparquet(file)
            else:
                merges_layers = (class_field or "").lower() == LAYER_FIELD
                features = replace(_read_file(file, layer, merges_layers, encoding), name=name)
    geometries = features.geometries.copy()
    geometries[shapely.is_empty(geometries)] = None
    if shapely.is_missing(geometries).all() and not may_be_empty:
        raise InputError(
            f"{features.name} contains no polygons or points. Save the layer's edits first."
        )
    if not np.isfinite(shapely.get_coordinates(geometries)).all():
        raise InputError(f"{features.name} has coordinates that are not numbers. Correct them.")
    return _apply_qupath_classes(replace(features, geometries=geometries))


def _check_encoding(encoding: str) -> None:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(
            f"{format_option('encoding', encoding)} is unknown. Give one such as utf-8 or cp1251."
        ) from None


def _convert_frame(frame: Any) -> VectorLayer:
    frame = frame if hasattr(frame, "columns") else frame.to_frame("geometry")
    frame = (
        frame.reset_index() if all(frame.index.names) and frame.index.name not in frame else frame
    )
    fields = {
        str(name): column.to_numpy()
        if isinstance(column.dtype, np.dtype) and column.dtype != object
        else column.astype(object).where(column.notna(), None).to_numpy()
        for name, column in frame.items()
        if column.dtype.name != "geometry"
    }
    crs = CRS.from_user_input(frame.crs) if frame.crs else None
    return VectorLayer("the GeoDataFrame", shapely.force_2d(frame.geometry.to_numpy()), fields, crs)


def _read_geoparquet(file: Path) -> VectorLayer:
    """Read through pyarrow, since pyogrio's GDAL lacks this driver."""
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(file)
    if b"geo" not in (table.schema.metadata or {}):
        raise InputError(f"{file} is not GeoParquet. Save it with its geometry, or as CSV.")
    metadata = json.loads(table.schema.metadata[b"geo"])
    crs = metadata["columns"][metadata["primary_column"]].get("crs", WGS84)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return VectorLayer(
        str(file),
        shapely.force_2d(shapely.from_wkb(columns[metadata["primary_column"]])),
        {name: values for name, values in columns.items() if name not in metadata["columns"]},
        crs and CRS.from_user_input(crs if isinstance(crs, str) else json.dumps(crs)),
    )


def _read_file(
    file: Path, requested_layer: str | None, merges_layers: bool, encoding: str | None
) -> VectorLayer:
    tree, paths = None, [file]
    if file.suffix.lower() in (".dbf", ".shx"):
        paths = [file.with_suffix(".shp")]
    elif file.suffix.lower() == ".zip" and not file.name.lower().endswith(".gdb.zip"):
        tree = open_file_tree(file)  # its scratch directory lasts as long as it does
        names = tree.find_names(_ARCHIVED_PATTERN)
        sidecars = tree.find_names(r".*\.(shx|dbf|prj|cpg|xsd)")
        paths = tree.get_local_paths(names + sidecars)[: len(names)] or paths
    sources = [(path, _prepare_source(path)) for path in paths]
    layers = [
        (path, source, layer)
        for path, source in sources
        for layer, geometry_type in pyogrio.list_layers(source)
        if geometry_type
    ]
    is_kml = all(path.suffix.lower() in _KML_EXTENSIONS for path in paths)
    selected = _select_layers(file, layers, requested_layer, merges_layers or is_kml)
    try:
        parts = [_read_layer(*layer, encoding) for layer in selected]
    except InputError as error:
        if tree is None:
            raise
        raise InputError(
            str(error).replace(str(tree.scratch_directories[0].path), str(file))
        ) from error
    if len(parts) > 1 or (merges_layers and LAYER_FIELD not in map(str.lower, parts[0].fields)):
        return _merge_layers(file, parts)
    return parts[0]


def _prepare_source(path: Path) -> Path | bytes:
    """Return what GDAL should open. QuPath can write a bare list of features, which it refuses."""
    if path.suffix.lower() in (".geojson", ".json"):
        with path.open("rb") as stream:
            if stream.read(64).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"["):
                features = json.loads(path.read_bytes())
                return json.dumps(
                    {"type": "FeatureCollection", "name": path.stem, "features": features}
                ).encode()
    return path.absolute()


def _select_layers(
    file: Path, layers: list[tuple[Path, Any, str]], requested: str | None, allows_several: bool
) -> list[tuple[Path, Any, str]]:
    names = [name for _, _, name in layers]
    candidates = [layer for layer in layers if requested in (None, layer[2])]
    if len(candidates) == 1 or (candidates and allows_several):
        return candidates
    if not layers:
        raise InputError(f"{file} has no layer of polygons or points. Give a file that has one.")
    problem = "several layers" if candidates else f"no layer '{requested}' among"
    option = format_option("class_field", LAYER_FIELD)
    raise InputError(
        f"{file} has {problem}: {', '.join(names)}. Name one, as in {file}:{names[0]}"
        + (f", or add {option} if each layer is a class." if candidates else "")
    )


def _read_layer(path: Path, source: Any, layer: str, encoding: str | None) -> VectorLayer:
    is_shapefile = path.suffix.lower() == ".shp"
    if is_shapefile:
        shapefiles.check_complete(path)
    needs_decoding = is_shapefile and (encoding or not shapefiles.has_code_page(path))
    meta, _, wkb_geometries, columns = pyogrio.raw.read(
        source, layer=layer, force_2d=True, encoding="ISO-8859-1" if needs_decoding else None
    )
    crs = CRS.from_user_input(meta["crs"]) if meta["crs"] else None
    is_crs_undefined = crs is not None and "undefined" in crs.to_wkt()[:40].lower()
    fields = dict(zip(meta["fields"], columns, strict=True))
    if path.suffix.lower() in _KML_EXTENSIONS:
        fields = {name: values for name, values in fields.items() if name not in _KML_STYLE_FIELDS}
    geometries = shapely.from_wkb(wkb_geometries, on_invalid="fix")
    features = VectorLayer(layer, geometries, fields, None if is_crs_undefined else crs)
    return shapefiles.decode_fields(features, encoding or "utf-8") if needs_decoding else features


def _merge_layers(file: Path, layers: list[VectorLayer]) -> VectorLayer:
    """Concatenate `layers`, with their names in `LAYER_FIELD`."""
    layers = [layer for layer in layers if len(layer.geometries)] or layers
    if any(layer.crs != layers[0].crs for layer in layers):
        raise InputError(f"The layers of {file} have different CRSs. Save them in one CRS.")
    sizes = [len(layer.geometries) for layer in layers]
    fields = {
        name: np.concatenate(
            [
                layer.fields.get(name, np.full(size, None))
                for layer, size in zip(layers, sizes, strict=True)
            ]
        )
        for name in dict.fromkeys(name for layer in layers for name in layer.fields)
    }
    fields[LAYER_FIELD] = np.repeat(np.array([layer.name for layer in layers], object), sizes)
    # Google Earth numbers the placemarks' names.
    if "Name" in fields and len(layers) > 1 and _are_identifiers(fields["Name"]):
        fields["Name"] = np.full(sum(sizes), None)
    return replace(
        layers[0],
        geometries=np.concatenate([layer.geometries for layer in layers]),
        fields=fields,
        undecoded_fields=frozenset().union(*(layer.undecoded_fields for layer in layers)),
    )


def _are_identifiers(values: np.ndarray) -> bool:
    return len(set(values)) == len(values)


def _apply_qupath_classes(features: VectorLayer) -> VectorLayer:
    """Replace QuPath's JSON ``classification`` with the class name. Its coordinates are pixels."""
    values = features.fields.get("classification", np.empty(0))
    try:
        objects = [json.loads(value) if isinstance(value, str) else value or {} for value in values]
    except ValueError:
        return features
    if not any(objects) or not all(isinstance(item, dict) for item in objects):
        return features
    names = [item.get("name") or ": ".join(item.get("names", [])) for item in objects]
    colours = {
        name: format_hex_colour(item["color"])
        if "color" in item
        else f"#{item['colorRGB'] & 0xFFFFFF:06x}"
        for name, item in zip(names, objects, strict=True)
        if item.keys() & {"color", "colorRGB"}
    }
    fields = features.fields | {"classification": np.array(names, object)}
    return replace(
        features,
        fields=fields,
        crs=None,
        default_field="classification",
        colours=colours,
        is_in_pixels=True,
    )

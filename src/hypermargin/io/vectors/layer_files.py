"""One layer of a GeoPackage or GeoJSON file, rewritten with all of its fields and their types."""

import json
import warnings
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import shapely
from rasterio.crs import CRS

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.text import format_value
from hypermargin.io.outputs.editing import EditedFile
from hypermargin.io.paths import PathLike, split_name, wrap_read_errors
from hypermargin.io.vectors.writer import format_layer_crs, get_driver, wrap_gdal_errors

EDITABLE_EXTENSIONS = (".gpkg", ".geojson", ".json")

_INDEX_FIELD = "\0index"  # of a GeoJSON feature in the file as it was read
_MULTIPART_CONSTRUCTORS = {
    "Point": shapely.MultiPoint,
    "LineString": shapely.MultiLineString,
    "Polygon": shapely.MultiPolygon,
}


@dataclass(frozen=True)
class FeatureRows:
    """A layer's `attributes` and its `geometries` in its own coordinates, None where missing."""

    attributes: pa.Table
    geometries: np.ndarray

    def select_rows(self, mask: np.ndarray) -> FeatureRows:
        return FeatureRows(
            self.attributes.filter(pa.array(mask, pa.bool_())), self.geometries[mask]
        )

    def append_row(self, geometry: Any) -> FeatureRows:
        """Return a copy with one more feature, whose fields are empty."""
        row = pa.Table.from_pylist([{}], self.attributes.schema)
        attributes = pa.concat_tables([self.attributes, row]).combine_chunks()
        return FeatureRows(attributes, np.append(self.geometries, geometry))

    def get_values(self, field: str) -> list[Any]:
        """Return the values of `field`, which are all None if there is no such field."""
        if field not in self.attributes.column_names:
            return [None] * len(self.geometries)
        return list(self.attributes[field].to_pylist())

    def fill_field(self, field: str, mask: np.ndarray, text: str | None) -> FeatureRows:
        """Return a copy with `text` in the rows `mask` of `field`, which keeps its type."""
        attributes = self.attributes
        if field not in attributes.column_names:
            attributes = attributes.append_column(field, pa.nulls(len(mask), pa.string()))
        index = attributes.column_names.index(field)
        definition = attributes.field(index)
        try:
            value = pa.scalar(text, pa.string()).cast(definition.type)
        except pa.ArrowException as error:
            raise InputError(
                f"The field '{field}' holds numbers, so it cannot hold {text!r}. Give a whole "
                f"number, and name the numbers with {format_option('class_names')}."
            ) from error
        column = pc.if_else(pa.array(mask, pa.bool_()), value, attributes[field])
        return replace(self, attributes=attributes.set_column(index, definition, column))


class LayerFile:
    """The GeoPackage layer that ``FILE`` or ``FILE:LAYER`` names. A new one gets `crs`."""

    def __init__(self, source: PathLike, crs: CRS | None) -> None:
        path, self._layer = split_name(source)
        self.file = EditedFile(path)
        self._crs = crs
        self._options: dict[str, Any] = {}
        self._geometry_type = "MultiPolygon"

    def has_layer(self) -> bool:
        """Return whether the file exists and, if a layer is named, has that layer."""
        if not (path := self.file.path).exists():
            return False
        with wrap_read_errors(path, "polygons or points"):
            return self._layer is None or self._layer in pyogrio.list_layers(path)[:, 0]

    def read_rows(self) -> FeatureRows:
        """Read the features, and record what `write_rows` needs to restore the layer."""
        path = self.file.path
        if not self.has_layer():
            self._options = {"layer": self._layer or path.stem, "geometry_name": "geom"}
            self._options["crs"] = format_layer_crs(self._crs, path)
            return FeatureRows(pa.table({}), np.empty(0, object))
        with wrap_read_errors(path, "editable features"), warnings.catch_warnings(action="ignore"):
            layer = self._layer or next(name for name, kind in pyogrio.list_layers(path) if kind)
            info = pyogrio.read_info(path, layer)
            meta, table = pyogrio.read_arrow(path, layer, return_fids=True)
            geometry_name = meta["geometry_name"] or "wkb_geometry"
            geometries = shapely.from_wkb(table[geometry_name].to_numpy(), on_invalid="fix")
        self._geometry_type = meta["geometry_type"]
        self._options = {"layer": layer, "geometry_name": geometry_name, "crs": meta["crs"]}
        self._options["layer_metadata"] = info["layer_metadata"]
        self._options["layer_options"] = {"FID": info["fid_column"], "GEOMETRY_NAME": geometry_name}
        table = table.drop_columns(geometry_name)
        schema = pa.schema(field.with_nullable(True) for field in table.schema)
        return FeatureRows(table.cast(schema), geometries)

    def write_rows(self, rows: FeatureRows) -> None:
        """Replace the layer atomically. The file's other layers stay as they are."""
        geometries, geometry_type = _unify_types(rows.geometries, self._geometry_type)
        wkb = pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())
        table = rows.attributes.append_column(self._options["geometry_name"], wkb)
        with (
            self.file.stage_copy() as path,
            wrap_gdal_errors(),
            warnings.catch_warnings(action="ignore"),
        ):
            pyogrio.write_arrow(
                table, path, driver=get_driver(path), geometry_type=geometry_type, **self._options
            )


class GeoJSONFile(LayerFile):
    """Edits an existing file's JSON, since GDAL would drop foreign members and unify types."""

    _collection: dict[str, Any] | None = None

    def read_rows(self) -> FeatureRows:
        if not self.has_layer():
            return super().read_rows()
        with wrap_read_errors(self.file.path, "a collection of features"):
            self._collection = json.loads(self.file.path.read_bytes())
            features = self._collection["features"]
            shapes = [item["geometry"] and json.dumps(item["geometry"]) for item in features]
            geometries = shapely.from_geojson(np.array(shapes, object))
        properties = [item.get("properties") or {} for item in features]
        columns = {_INDEX_FIELD: pa.array(range(len(features)), pa.int64())}
        for name in dict.fromkeys(name for item in properties for name in item):
            values = [item.get(name) for item in properties]
            is_integer = {type(value) for value in values} - {NoneType} == {int}
            texts = [None if value is None else format_value(value) for value in values]
            columns[name] = pa.array(values) if is_integer else pa.array(texts, pa.string())
        self._rows = FeatureRows(pa.table(columns), geometries)
        return self._rows

    def write_rows(self, rows: FeatureRows) -> None:
        if self._collection is None:
            super().write_rows(rows)
            return
        features, old_records = [], self._rows.attributes.to_pylist()
        for record, geometry in zip(rows.attributes.to_pylist(), rows.geometries, strict=True):
            is_new = (index := record[_INDEX_FIELD]) is None
            feature: dict[str, Any] = (
                {"type": "Feature"} if is_new else dict(self._collection["features"][index])
            )
            old_record = {} if is_new else old_records[index]
            changes = {key: value for key, value in record.items() if value != old_record.get(key)}
            feature["properties"] = (feature.get("properties") or {}) | changes
            if is_new or geometry is not self._rows.geometries[index]:
                feature["geometry"] = None if geometry is None else geometry.__geo_interface__
                feature.pop("bbox", None)
            features.append(feature)
        collection = {key: value for key, value in self._collection.items() if key != "bbox"}
        with self.file.stage_copy() as path:
            text = json.dumps(collection | {"features": features}, ensure_ascii=False)
            path.write_text(text, encoding="utf-8")


def open_layer_file(source: PathLike, crs: CRS | None) -> LayerFile:
    return (LayerFile if get_driver(split_name(source)[0]) == "GPKG" else GeoJSONFile)(source, crs)


def _unify_types(geometries: np.ndarray, declared_type: str) -> tuple[np.ndarray, str]:
    """Return `geometries` in the narrowest type that also covers `declared_type`, and that type."""
    name, _, dimensions = declared_type.partition(" ")
    if "Z" in dimensions:
        geometries = shapely.force_3d(geometries)
    names = {name} | {geometry.geom_type for geometry in geometries if geometry is not None}
    part_name, *other_part_names = {name.removeprefix("Multi") for name in names}
    if other_part_names:
        return geometries, "Unknown"
    if len(names) == 1:
        return geometries, declared_type
    construct = _MULTIPART_CONSTRUCTORS[part_name]
    multiparts = [construct([g]) if g and g.geom_type == part_name else g for g in geometries]
    return np.array(multiparts, object), f"Multi{part_name} {dimensions}".strip()

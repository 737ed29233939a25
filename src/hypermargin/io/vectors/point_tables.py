"""Features from a table with coordinate columns, or with a column of well-known text."""

import re

import numpy as np
import shapely
from rasterio.crs import CRS

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list
from hypermargin.io.grids import WGS84
from hypermargin.io.table.cells import is_number, normalize_cell
from hypermargin.io.table.reader import Table
from hypermargin.io.vectors.layers import VectorLayer

# The names of the x and y columns, in order of preference.
_COLUMN_PATTERNS = {
    "degrees": (r"(decimal)?(lon|long|lng|longitude)(dd|deg)?", r"(decimal)?lat(itude)?(dd|deg)?"),
    "map": (r"(point|utm)?(x|east(ing)?)(coord)?m?", r"(point|utm)?(y|north(ing)?)(coord)?m?"),
    "pixels": (r"col(umn)?", r"row"),
}


def read_point_table(source: str, encoding: str | None) -> VectorLayer:
    """Read points from longitude and latitude, x and y, or 0-based column and row."""
    table = Table(source, encoding)
    keys = {re.sub(r"[\W_]+", "", name.lower()): name for name in table.names}

    def find_column(pattern: str) -> str | None:
        return next((name for key, name in keys.items() if re.fullmatch(pattern, key)), None)

    pairs = {kind: list(map(find_column, patterns)) for kind, patterns in _COLUMN_PATTERNS.items()}
    pairs = {kind: names for kind, names in pairs.items() if all(names)}
    text_column = find_column("wkt(geom)?|geo(m|metry)?")
    location_columns = {text_column, *(name for names in pairs.values() for name in names)}
    fields = {name: _read_field(table, name) for name in table.names}
    kind = next(iter(pairs), None)
    if kind:
        xs, ys = (table.get_column(str(name)).read_numbers() for name in pairs[kind])
        if kind == "degrees" and np.nanmax(np.abs(ys), initial=0) > 90:
            raise InputError(
                f"The column '{pairs[kind][1]}' of {source} has values beyond 90°. Swap it with "
                "the longitude, or name the columns x and y if they are in the scene's CRS."
            )
        centre = 0.5 * (kind == "pixels")
        geometries = shapely.points(xs + centre, ys + centre)
        geometries[np.isnan(xs + ys)] = None
    elif text_column:
        is_geojson = text_column == ".geo"  # Earth Engine's export
        geometries = (shapely.from_geojson if is_geojson else shapely.from_wkt)(fields[text_column])
    else:
        raise InputError(
            f"{source} has no coordinates among its columns {format_list(table.names, 12)}. "
            "Name two columns longitude and latitude, x and y, or row and column."
        )
    return VectorLayer(
        source,
        geometries,
        {name: values for name, values in fields.items() if name not in location_columns},
        CRS.from_string(WGS84) if kind == "degrees" else None,
        is_in_pixels=kind == "pixels",
        notes=tuple(table.notes),
    )


def _read_field(table: Table, name: str) -> np.ndarray:
    """Return a column as numbers if it holds only those, so that a measurement is no class."""
    column = table.get_column(name)
    cells = [normalize_cell(cell) or None for cell in column.text.to_pylist()]
    if all(is_number(cell) for cell in cells if cell) and column.is_numeric():
        return column.read_numbers()
    return np.array(cells, object)

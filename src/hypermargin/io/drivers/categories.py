"""The names and colours of a raster's classes, in the formats of GDAL and QGIS."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import rasterio.shutil
from rasterio.enums import ColorInterp
from rasterio.io import MemoryFile

from hypermargin.io.legend import MAX_ID, FileClass, Legend, format_hex_colour

# GDAL's codes for the type and the usage of an attribute table's columns.
_TYPE_INTEGER, _TYPE_STRING = "0", "2"
_USAGE_NAME, _USAGE_MIN, _USAGE_MAX, _USAGE_VALUE = "2", "3", "4", "5"
_COLOUR_USAGES = {"red": "6", "green": "7", "blue": "8"}
_ATTRIBUTE_TABLE_COLUMNS = [
    ("Value", _TYPE_INTEGER, _USAGE_VALUE),
    ("Class", _TYPE_STRING, _USAGE_NAME),
    *((name.title(), _TYPE_INTEGER, usage) for name, usage in _COLOUR_USAGES.items()),
]
_CLASS_TAG_PATTERN = re.compile(r"CLASS_(\d+)")


def read_categories(dataset: Any, class_field: str | None = None) -> dict[int, FileClass]:
    """Return the classes that an open one-band dataset defines, keyed by pixel value.

    `class_field` is the attribute table's column of names, if it has that column.
    """
    if dataset.count != 1 or np.dtype(dataset.dtypes[0]).kind not in "ui":
        return {}
    tag_matches = (
        (_CLASS_TAG_PATTERN.fullmatch(key), name) for key, name in dataset.tags(1).items()
    )
    names = {int(match[1]): name for match, name in tag_matches if match}
    table_colours: dict[int, str] = {}
    if not names:
        names, table_colours = _read_category_table(dataset, class_field)
    names = {value: name.strip() for value, name in names.items() if name.strip()}
    palette = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else {}
    colours = table_colours | {
        value: format_hex_colour(np.clip(rgba, 0, 255))
        for value, rgba in palette.items()
        if rgba[3] and (value < 256 or any(rgba[:3]))
    }
    return {
        value: FileClass(names.get(value, str(value)), value, colours.get(value))
        for value in names.keys() | colours.keys()
    }


def _read_category_table(
    dataset: Any, class_field: str | None
) -> tuple[dict[int, str], dict[int, str]]:
    """Return the names and the colours in the category list and the attribute table, by value."""
    # rasterio has no API for category names or attribute tables, but a VRT of the file lists both.
    with MemoryFile(ext=".vrt") as memory_file:
        rasterio.shutil.copy(dataset, memory_file.name, driver="VRT")
        tree = ElementTree.fromstring(memory_file.read().decode(errors="replace"))
    names = dict(enumerate(category.text or "" for category in tree.iter("Category")))
    colours: dict[int, str] = {}
    if (table := tree.find(".//GDALRasterAttributeTable")) is None:
        return names, colours
    class_names = _find_name_column(table, class_field)
    channels = [_find_column(table, usage, name) for name, usage in _COLOUR_USAGES.items()]
    for row, values in enumerate(_list_row_values(table)):
        if class_names:
            names |= dict.fromkeys(values, class_names[row])
        if all(channels):
            rgb = np.array([channel[row] for channel in channels], float)
            is_fractional = (rgb % 1).any()
            colour = format_hex_colour((rgb * (255 if is_fractional else 1)).round().clip(0, 255))
            colours |= dict.fromkeys(values, colour)
    return names, colours


def _find_name_column(table: Element, class_field: str | None) -> list[str]:
    """Return the column of class names: by request, usage or title, or else the most varied."""
    text_columns = (
        _get_cells(table, index)
        for index, field in enumerate(table.iter("FieldDefn"))
        if field.findtext("Type") == _TYPE_STRING
    )
    return (
        _find_column(table, None, re.escape(class_field or ""))
        or _find_column(table, _USAGE_NAME, "class_?names?")
        or max(text_columns, key=lambda c: len({t for t in c if not t.isdigit()}), default=[])
    )


def _find_column(table: Element, usage: str | None, title_pattern: str) -> list[str]:
    """Return the cells of the column with `usage`, or else with a matching title."""
    fields = list(enumerate(table.iter("FieldDefn")))
    indices = [index for index, field in fields if field.findtext("Usage", "") == usage] + [
        index
        for index, field in fields
        if re.fullmatch(title_pattern, field.findtext("Name") or " ", re.IGNORECASE)
    ]
    return _get_cells(table, indices[0]) if indices else []


def _get_cells(table: Element, column_index: int) -> list[str]:
    return [row[column_index].text or "" for row in table.iter("Row")]


def _list_row_values(table: Element) -> list[range]:
    """Return each row's pixel values: from a column, a range, linear bins or the row index."""
    if "Row0Min" in table.attrib and "BinSize" in table.attrib:
        start, size = float(table.attrib["Row0Min"]), float(table.attrib["BinSize"])
    else:
        start, size = 0, 1
    lows = _find_column(table, _USAGE_VALUE, "value") or _find_column(table, _USAGE_MIN, "min")
    highs = _find_column(table, _USAGE_VALUE, "value") or _find_column(table, _USAGE_MAX, "max")
    if lows and highs:
        bounds = [
            (math.ceil(float(low)), math.floor(float(high)) + 1)
            for low, high in zip(lows, highs, strict=True)
        ]
    else:
        edges = [math.ceil(start + row * size) for row in range(len(table.findall("Row")) + 1)]
        bounds = list(pairwise(edges))
    ranges, covered_stop = [], -math.inf
    for low, stop in bounds:
        # Where a range starts at the last value of the one before it, GDAL takes the earlier row.
        low += low + 1 == covered_stop
        ranges.append(range(low, min(stop, low + MAX_ID)))
        covered_stop = stop
    return ranges


def make_class_tags(legend: Legend) -> dict[str, str]:
    """Return tags that store the class names inside a GeoTIFF, in case its sidecar is lost."""
    return {f"CLASS_{value}": name for value, name in zip(legend.values, legend.names, strict=True)}


def parse_hex_colour(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour.removeprefix("#")))


def write_categories(raster: Path, legend: Legend) -> None:
    """Write the ``.aux.xml`` sidecar with category names for GDAL and a legend for QGIS."""
    root = Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    names = dict(zip(legend.values, map(_replace_unprintable, legend.names), strict=True))
    categories = SubElement(band, "CategoryNames")
    for value in range(max(names, default=0) + 1):
        SubElement(categories, "Category").text = names.get(value, "")
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, column in enumerate(_ATTRIBUTE_TABLE_COLUMNS):
        definition = SubElement(table, "FieldDefn", index=str(index))
        for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
            SubElement(definition, tag).text = text
    for index, (value, colour) in enumerate(sorted(zip(names, legend.colours, strict=True))):
        row = SubElement(table, "Row", index=str(index))
        for cell in (value, names[value], *parse_hex_colour(colour)):
            SubElement(row, "F").text = str(cell)
    ElementTree.indent(root)
    sidecar = raster.with_name(raster.name + ".aux.xml")
    sidecar.write_text(ElementTree.tostring(root, encoding="unicode"), encoding="utf-8")


def _replace_unprintable(name: str) -> str:
    return "".join(character if character.isprintable() else " " for character in name)

"""A finished class map of any origin, read window by window."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.windows import Window
from hypermargin.io.drivers.detection import open_rasters
from hypermargin.io.drivers.raster import Raster
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.grids import Grid
from hypermargin.io.labels.class_options import (
    find_ignore_value,
    parse_class_names,
    parse_unlabelled,
    rename_classes,
)
from hypermargin.io.labels.raster_labels import ClassCodes, is_unlabelled_name, open_class_codes
from hypermargin.io.legend import Legend
from hypermargin.io.paths import is_path, is_vector, resolve_input_file, wrap_read_errors

_CHUNK_SIZE = 1024
_KEEP_ZERO = [str(1 - 2**63)]  # a nodata value that no class has, and that replaces 0


@dataclass(frozen=True)
class ClassMap:
    """A raster of classes. ``read_ids(window)`` returns ids of `legend`, and 0 at nodata."""

    name: str
    grid: Grid
    legend: Legend
    read_ids: Callable[[Window], np.ndarray]
    notes: list[str]

    @property
    def windows(self) -> list[Window]:
        return split_window(Window.from_shape(self.grid.shape), _CHUNK_SIZE, _CHUNK_SIZE)


def open_class_map(source: Any, nodata: Any = None, class_names: Any = None) -> ClassMap:
    """Open a raster file, an array, a DataArray or the result of `classify` as a class map.

    0 is a class if there is another nodata value, in the file or in `nodata`, or in a 0/1 map.
    """
    source = source.to_xarray() if hasattr(source, "statistics") else source
    if is_path(source) and is_vector(file := resolve_input_file(source)[0]):
        raise InputError(f"{file} holds polygons or points. Give the map as a raster.")
    raster, *other_rasters = open_rasters(source, "class", ())
    if other_rasters:
        raise InputError(f"{source} has several bands. Name one, as in {raster.name}")
    with wrap_read_errors(raster.name, "a class map"):
        codes = _open_codes(raster, parse_unlabelled(nodata))
    if not codes.classes:
        raise InputError(f"{raster.name} has no classified pixel. Give a class map.")
    classes, new_codes, _ = rename_classes(codes.classes, [], parse_class_names(class_names, None))
    legend, class_ids = Legend().merge_classes(classes)
    ids = np.array([0, *class_ids], np.uint16)[new_codes]
    return ClassMap(
        Path(raster.name).name, raster.grid, legend, lambda w: ids[codes.read_codes(w)], codes.notes
    )


def _open_codes(raster: Raster, nodata: list[str]) -> ClassCodes:
    if not all(key.lstrip("-").isdecimal() for key in nodata):
        option = format_option("nodata", ",".join(nodata))
        raise InputError(f"{option} is invalid. Give whole numbers, such as 255 or 0,255.")
    file_nodata = raster.bands[0].nodata
    is_zero_unlabelled = 0 in raster.classes and is_unlabelled_name(raster.classes[0].name)
    if not (nodata or is_zero_unlabelled or file_nodata in (None, 0)):
        nodata = _KEEP_ZERO
    codes = open_class_codes(raster, raster.grid, nodata)
    if codes.negative_count:
        raise InputError(
            f"{raster.name} has negative values, which cannot be classes. Renumber them, or give "
            f"those that mean no data as {format_option('nodata')}."
        )
    if nodata or is_zero_unlabelled or file_nodata is not None or raster.signature:
        return codes
    if len(codes.classes) == 1:
        return open_class_codes(raster, raster.grid, _KEEP_ZERO)
    if (value := find_ignore_value(codes.classes)) is not None:
        raise InputError(
            f"{raster.name} declares no nodata value, so either 0 or {value} may be one. Add "
            f"{format_option('nodata', value)} if 0 is a class, {format_option('nodata', 0)} if "
            f"{value} is, or {format_option('nodata', f'0,{value}')} if neither is."
        )
    note = (
        f"{raster.name} declares no nodata value, so any 0 in it counts as nodata. "
        f"If 0 is a class, give another value, such as {format_option('nodata', 255)}."
    )
    return codes._replace(notes=[*codes.notes, note])

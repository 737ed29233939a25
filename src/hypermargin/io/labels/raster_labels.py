"""Labels from a raster of class ids, or from a painted image."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.labels import SparseLabels
from hypermargin.core.text import make_text_key
from hypermargin.core.windows import Window
from hypermargin.io.alignment import align_window, check_alignable, find_source_window
from hypermargin.io.drivers.raster import Band, Raster
from hypermargin.io.drivers.stores import MemoryStore, split_window
from hypermargin.io.grids import Grid
from hypermargin.io.labels.file_labels import FileLabels, check_class_count, format_exclusion_note
from hypermargin.io.labels.painted import is_painted, read_grey_ids, read_painted
from hypermargin.io.legend import FileClass

type ValueReader = Callable[[Window], tuple[np.ndarray, np.ndarray]]

_CHUNK_SIZE = 1024
_MAX_FULL_SCAN_PIXELS = 200_000_000
_UNLABELLED_NAMES = (
    "unclassified",
    "unlabelled",
    "unlabeled",
    "background",
    "nodata",
    "no data",
    "n/a",
)


class ClassCodes(NamedTuple):
    """A raster's classes, and a reader of each pixel's index among them, from 1."""

    read_codes: Callable[[Window], np.ndarray]
    classes: list[FileClass]
    notes: list[str]
    negative_count: int


def read_raster_labels(raster: Raster, grid: Grid, unlabelled: list[str]) -> FileLabels:
    """Read the labels of `raster` onto `grid`, by nearest neighbour if their grids differ."""
    read_codes, classes, notes, negative_count = open_class_codes(raster, grid, unlabelled)
    if negative_count:
        reason = "negative values are not classes"
        notes.append(format_exclusion_note(negative_count, "pixel", raster.name, reason))
    windows = split_window(Window.from_shape(grid.shape), _CHUNK_SIZE, _CHUNK_SIZE)
    codes = SparseLabels.from_chunks(
        grid.shape,
        (
            (window, align_window(read_codes, np.uint16, raster.grid, grid, window))
            for window in windows
        ),
    )
    notes += _make_alignment_notes(raster, grid, read_codes)
    return FileLabels(raster.name, codes, classes, raster.grid.format_extent(), notes)


def open_class_codes(raster: Raster, grid: Grid, unlabelled: list[str]) -> ClassCodes:
    """Find the classes of `raster`, whose labels are for `grid`.

    If there are `unlabelled` values, 0 is a class unless it is among them.
    """
    if raster.is_lossy:
        raise InputError(
            f"{raster.name} is a JPEG, whose compression alters the classes' colours. "
            "Save the original labels as PNG or GeoTIFF."
        )
    if len(raster.bands) > 1 and not is_painted(raster):
        raise InputError(
            f"{raster.name} has {len(raster.bands)} bands, so it looks like a scene. "
            "Labels are one band of class ids, a painted PNG, or polygons or points."
        )
    check_alignable(raster.name, raster.grid, grid)
    if is_painted(raster) and (ids := read_grey_ids(raster)) is not None:
        store = MemoryStore(ids, (0, 1))
        raster = replace(
            raster, store=store, dtype=ids.dtype, bands=(Band(),), mask=None, classes={}
        )
    # Skipping unlabelled numbers here keeps the labels sparse.
    numbers = tuple(float(key) for key in unlabelled if key.lstrip("-").isdigit())
    has_class_zero = 0 not in numbers if numbers else _has_class_zero(raster)
    notes: list[str] = []
    negative_count = 0
    if is_painted(raster):
        has_option = any(len(raster.bands) == 1 or not key.isdigit() for key in unlabelled)
        painted_codes, classes, notes = read_painted(raster, has_option)
        read_codes: Callable[[Window], np.ndarray] = lambda window: painted_codes[window.slices]  # noqa: E731
    else:
        band = raster.bands[0]
        if numbers:
            nodata = None if band.nodata == 0 else band.nodata
            band = band._replace(nodata=nodata, missing_values=(*band.missing_values, *numbers))
        read_values = partial(_read_labelled_values, replace(raster, bands=(band,)), has_class_zero)
        values, negative_count = _find_class_values(raster, grid, read_values)
        classes = [raster.classes.get(value, FileClass(str(value), value)) for value in values]
        read_codes = partial(_read_codes, read_values, np.array(values))
    return ClassCodes(read_codes, classes, notes, negative_count)


def _list_windows(raster: Raster, grid: Grid) -> list[Window]:
    """Split `raster` into windows; above `_MAX_FULL_SCAN_PIXELS`, only its overlap with `grid`."""
    window: Window | None = Window.from_shape(raster.grid.shape)
    if np.prod(raster.grid.shape, dtype=float) > _MAX_FULL_SCAN_PIXELS:
        window = find_source_window(raster.grid, grid, Window.from_shape(grid.shape))
    return split_window(window, _CHUNK_SIZE, _CHUNK_SIZE) if window else []


def _read_labelled_values(
    raster: Raster, has_class_zero: bool, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """Read a mask of the pixels in `window` that may hold a class, and their values."""
    stored = raster.read_stored(window, [0])
    is_labelled = np.ones(stored.shape, bool) if has_class_zero else stored != 0
    if (nodata_mask := raster.find_nodata(stored, window, [0])) is not None:
        is_labelled &= ~nodata_mask
    return is_labelled[:, :, 0], stored[is_labelled]


def is_unlabelled_name(name: str) -> bool:
    return make_text_key(name) in _UNLABELLED_NAMES


def _has_class_zero(raster: Raster) -> bool:
    """Return whether the file names class 0 and has another nodata value, like a written map."""
    is_named = 0 in raster.classes and not is_unlabelled_name(raster.classes[0].name)
    return (
        is_named
        and raster.bands[0].nodata not in (None, 0)
        and (bool(raster.signature) or raster.classes[0].name != "0")
    )


def _find_class_values(
    raster: Raster, grid: Grid, read_values: ValueReader
) -> tuple[list[int], int]:
    """Return the sorted class values of `raster`, and its number of negative pixels."""
    values, negative_count = np.empty(0, raster.dtype), 0
    for window in _list_windows(raster, grid):
        _, pixel_values = read_values(window)
        negative_count += int((pixel_values < 0).sum())
        values = np.union1d(values, pixel_values[pixel_values >= 0])
        if values.dtype.kind == "f" and (non_integers := values[values % 1 != 0]).size:
            raise InputError(
                f"{raster.name} holds values such as {non_integers[0]:g}, but class ids are whole "
                "numbers. If it was resampled, do that again by nearest neighbour."
            )
        check_class_count(raster.name, len(values), "Check that it holds labels, not measurements.")
    return list(map(int, values)), negative_count


def _read_codes(read_values: ValueReader, values: np.ndarray, window: Window) -> np.ndarray:
    is_labelled, pixel_values = read_values(window)
    codes = np.zeros(window.shape, np.uint16)
    # Negative values sort before all of `values`, and so get code 0.
    codes[is_labelled] = np.searchsorted(values, pixel_values, side="right")
    return codes


def _make_alignment_notes(
    raster: Raster, grid: Grid, read_codes: Callable[[Window], np.ndarray]
) -> list[str]:
    """Return notes on resampling, and on labelled pixels outside `grid`."""
    if raster.grid.is_same_grid(grid):
        return []
    notes, outside_count = [], 0
    if grid.find_offset(raster.grid) is None:
        notes.append(f"Resampled {raster.name} to the scene's grid, by nearest neighbour.")
    for window in _list_windows(raster, grid):
        if (is_labelled := read_codes(window) > 0).any():
            coverage = align_window(
                lambda w: np.ones(w.shape, np.uint8), np.uint8, grid, raster.grid, window
            )
            outside_count += int((is_labelled & (coverage == 0)).sum())
    if outside_count:
        notes.append(
            format_exclusion_note(outside_count, "pixel", raster.name, "outside the scene")
        )
    return notes

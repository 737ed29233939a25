"""TIFF files of several pages, as ImageJ, OME and tifffile write them.

tifffile interprets their structure, and GDAL decodes their pages.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.io.drivers.arrays import open_archived_array
from hypermargin.io.drivers.gdal import open_dataset, open_gdal
from hypermargin.io.drivers.gdal_bands import parse_band_name
from hypermargin.io.drivers.raster import (
    ArrayRequest,
    Band,
    Raster,
    check_data_size,
    choose_axes,
    count_long_axes,
    get_cube_shape,
)
from hypermargin.io.drivers.stores import RawStore
from hypermargin.io.drivers.wavelengths import parse_description_wavelength, to_nanometres
from hypermargin.io.grids import Grid

MAX_PAGES = 2000


def open_tiff_stack(file: Path, request: ArrayRequest) -> list[Raster] | None:
    """Open the largest image in `file`, or the page or series that `request` names.

    Return None if the file is one ordinary page.
    """
    with _open_tiff(file) as tiff:
        _check_complete(file, tiff)
        if request.name is not None and request.name.isdigit():
            if not 1 <= int(request.name) <= len(tiff.pages):
                raise InputError(f"{file} has pages 1 to {len(tiff.pages)}, not {request.name}.")
            return [_open_page(file, int(request.name))]
        candidates = _select_series(file, tiff, request.name)
        series = candidates[0]
        if len(candidates) > 1:  # one series for each band
            return [_open_page(file, item.keyframe.index + 1) for item in candidates]
        is_one_page = len(tiff.pages) == 1 and series.size == series.keyframe.size
        if is_one_page and series.keyframe.imagedepth == 1 and not tiff.is_ome:
            return None
        rasters = _open_series(file, series, tiff.series.index(series), request)
        return _add_channels(rasters, _read_channels(tiff, series))


@contextmanager
def _open_tiff(file: Path) -> Iterator[Any]:
    def discard_record(record: logging.LogRecord) -> bool:
        return False

    # It logs the damage that `_check_complete` reports.
    tifffile.logger().addFilter(discard_record)
    try:
        with tifffile.TiffFile(file, _multifile=False) as tiff:
            yield tiff
    finally:
        tifffile.logger().removeFilter(discard_record)


def _check_complete(file: Path, tiff: Any) -> None:
    """Raise `InputError` if pages are missing, which both libraries would pass over."""
    page_count = len(tiff.pages)
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    has_next_page = any(tiff.filehandle.read(tiff.tiff.offsetsize))
    description = tiff.imagej_metadata or {}
    expected_count = description.get("images", description.get("channels", 1))
    plane_count = sum(series.size for series in tiff.series) // math.prod(tiff.pages[0].shaped[2:4])
    if has_next_page or plane_count < expected_count:
        raise InputError(
            f"{file} is truncated: it ends after {page_count} of its pages. Copy it again."
        )


def _select_series(file: Path, tiff: Any, name: str | None) -> list[Any]:
    """Return the series `name`, or else the largest; several only if each is one band."""
    by_name = {f"series{number}": series for number, series in enumerate(tiff.series, 1)}
    if name is not None:
        names = [name] if name in by_name else []
    else:  # smaller images are thumbnails
        areas = {key: math.prod(item.keyframe.shaped[2:4]) for key, item in by_name.items()}
        names = [key for key, area in areas.items() if area == max(areas.values())]
    if len(names) == 1 or (names and all(by_name[key].ndim == 2 for key in names)):
        _check_page_count(file, len(names))
        return [by_name[key] for key in names]
    summary = ", ".join(f"{key} {by_name[key].shape}" for key in list(names or by_name)[:10])
    raise InputError(
        f"{file} contains {'several images' if names else f'no {name} among'}: {summary}. "
        f"Name one, as in {file}:{(names or ['series1'])[0]}"
    )


def _check_page_count(file: Path, count: int) -> None:
    if count > MAX_PAGES:
        raise InputError(
            f"{file} has {count:,} pages; the limit is {MAX_PAGES:,}. Save one multi-band page."
        )


def _open_series(file: Path, series: Any, index: int, request: ArrayRequest) -> list[Raster]:
    path, shape = file.absolute(), series.shape
    if count_long_axes(shape) > 3:
        raise InputError(
            f"{file} is a stack with several axes ({series.axes}: {shape}). "
            f"Export one page for each band, or name one page, as in {file}:1"
        )
    if None in series.pages:
        raise InputError(
            f"{file} lacks some of the pages that it describes. Export it as one file."
        )
    band_axis = _find_band_axis(file, series, request)
    axes = choose_axes(str(file), shape, request._replace(band_axis=band_axis))
    rows, cols, band_count = get_cube_shape(shape, axes)
    page_shape = series.keyframe.shaped[2:4]
    if (rows, cols) == page_shape and len(
        series.pages
    ) * series.keyframe.samplesperpixel == band_count:
        _check_page_count(file, len(series.pages))
        pages = [_open_page(file, page.index + 1) for page in series.pages]
        return pages if len(pages) > 1 else [replace(pages[0], name=str(file))]
    if series.dataoffset is None:
        request = ArrayRequest(None, request.layer_shape, band_axis)
        return [open_archived_array(file, request, "TIFF", {str(index): shape}, _read_series)]
    dtype = series.dtype.newbyteorder(series.parent.byteorder)
    store = RawStore(path, series.dataoffset, dtype, shape, axes)
    check_data_size(str(file), store.end_offset, path.stat().st_size)
    bands = (Band(),) * band_count
    return [Raster(str(file), path, "TIFF", store, series.dtype, Grid((rows, cols)), bands)]


def _find_band_axis(file: Path, series: Any, request: ArrayRequest) -> int | None:
    """Return the axis that is not Y or X. For an array without axis names, that is a guess."""
    axes = [i for i, size in enumerate(series.shape) if series.axes[i] not in "YX" and size > 1]
    if request.band_axis is not None or not axes:
        return request.band_axis
    is_unnamed = series.kind == "shaped" and series.axes[axes[0]] == "Q"
    if is_unnamed and series.shape[axes[0]] >= series.shape[-1]:
        raise InputError(
            f"{file} is an array of shape {series.shape} that does not name its axes. Add "
            f"{format_option('band_axis', 2)} if its bands come last, or "
            f"{format_option('band_axis', 0)} if they come first."
        )
    return axes[0]


def _open_page(file: Path, number: int) -> Raster:
    return open_gdal(file.absolute(), f"{file}:{number}", f"GTIFF_DIR:{number}:{file.absolute()}")


def _read_series(path: Path, key: str) -> np.ndarray:
    """Decode a series whose pages are not its bands."""
    with _open_tiff(path) as tiff:
        series = tiff.series[int(key)]
        if series.keyframe.imagedepth > 1:  # GDAL reads only the first plane of a volume
            return series.asarray()
        pages = np.empty((len(series.pages), series.keyframe.size), series.dtype)
        for values, page in zip(pages, series.pages, strict=True):
            with open_dataset(f"GTIFF_DIR:{page.index + 1}:{path}") as dataset:
                is_interleaved = series.keyframe.axes[-1] == "S"
                values[:] = np.moveaxis(dataset.read(), 0, 2 * is_interleaved).ravel()
        return pages.reshape(series.shape)


def _read_channels(tiff: Any, series: Any) -> list[tuple[str | None, float | None]]:
    """Return the description and the wavelength of each OME channel or ImageJ slice."""
    if series.kind == "ome":
        images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
        channels = images[tiff.series.index(series)].iterfind(".//{*}Channel")
        pairs = [(item.get("Name"), item.get("EmissionWavelength")) for item in channels]
    else:
        pairs = [(text, None) for text in np.ravel((tiff.imagej_metadata or {}).get("Labels", []))]
    return [
        (text, float(wavelength) if wavelength else parse_description_wavelength(text))
        for text, wavelength in pairs
    ]


def _add_channels(
    rasters: list[Raster], channels: list[tuple[str | None, float | None]]
) -> list[Raster]:
    if len(channels) != sum(len(raster.bands) for raster in rasters):
        return rasters
    descriptions, values = zip(*channels, strict=True)
    items = zip(map(parse_band_name, descriptions), to_nanometres(values), strict=True)
    return [
        replace(
            raster,
            bands=tuple(
                band._replace(name=name, wavelength=wavelength)
                for band, (name, wavelength) in zip(raster.bands, items, strict=False)
            ),
        )
        for raster in rasters
    ]

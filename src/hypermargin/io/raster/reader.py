"""`read_scene`: from files or in-memory images, and the options that interpret them, to a scene."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.io.drivers.wavelengths import to_nanometres
from hypermargin.io.masks import read_mask
from hypermargin.io.paths import is_path, resolve_input_file, split_mask_values, split_name
from hypermargin.io.raster.bands import parse_band_selection
from hypermargin.io.raster.calibration import calibrate_stack
from hypermargin.io.raster.scenes import Scene, create_scene
from hypermargin.io.raster.sources import open_stack
from hypermargin.io.raster.stacks import Stack
from hypermargin.io.raster.zero_borders import mask_zero_border

_MAX_WAVELENGTH_FILE_BYTES = 1 << 20
_NUMBER = r"\d+\.?\d*(?:[eE][-+]?\d+)?"


def read_scene(
    paths: Any,
    *,
    bands: Any = None,
    mask: Any = None,
    quality_mask: bool = True,
    nodata: float | None = None,
    scale: float | None = None,
    offset: float | None = None,
    wavelengths: Any = None,
    band_axis: int | None = None,
    white: Any = None,
    dark: Any = None,
    stack: bool = False,
) -> Scene:
    """Open a scene lazily, and drop its unusable bands.

    A band is dropped if it is on the file's bad-band list, empty, constant, or has too many nodata
    pixels. Only a sample of a large scene is read.

    Parameters
    ----------
    paths : path-like, ndarray, DataArray, Dataset, rasterio dataset, list of these, or Scene
        One file, ``FILE:NAME`` for a named array in a file, a sensor product's directory or
        archive, or several one-band images, which are aligned to the finest image grid. An ndarray
        has the shape (rows, cols, bands). Without options, a `Scene` is returned unchanged.
    bands : int, sequence, str or path-like, default None
        1-based band numbers, names, text such as ``"1-50,60"``, ``"B02,B03"`` or ``"450-900nm"``,
        or the JSON file that ``hypermargin select`` writes. By default all bands, except a
        product's atmospheric and panchromatic ones.
    mask : path-like, ndarray, DataArray or GeoDataFrame, default None
        A raster whose zero pixels are excluded, or polygons whose pixels are included. A path may
        end in the values to include, as ``"SCL.tif=4-6"``, or to exclude, as ``"SCL.tif!=3,8"``.
    quality_mask : bool, default True
        Whether a sensor product's quality layer masks its clouds and cloud shadows.
    nodata : float, default None
        A stored value that means no data, in addition to the file's nodata value.
    scale : float, default None
        A positive factor for the stored values, which replaces the file's scale and offset.
    offset : float, default None
        A number that is added to the stored values before the scale. It replaces the file's offset.
    wavelengths : sequence of float, str or path-like, default None
        One wavelength for each band of the file, in nm or µm; a text file of them; or the first and
        last of evenly spaced bands, as ``"400-1000"``.
    band_axis : int, default None
        The axis of the bands, in an array that does not name its axes. By default the last.
    white, dark : path-like, ndarray or "none", default None
        The references of a line scan, which calibrate each column to reflectance. By default the
        files beside the scan whose names start with ``WHITEREF_`` and ``DARKREF_``, if any.
    stack : bool, default False
        Whether to combine several multi-band files into one scene.

    Returns
    -------
    Scene
        A lazy float32 cube with NaN for nodata. Its `notes` list the dropped bands.

    Raises
    ------
    InputError
        If a file cannot be read as an image, or an option is invalid for it.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> cube = np.random.default_rng(0).random((20, 30, 6))
    >>> cube[:, :, 2] = np.nan
    >>> scene = hm.read_scene(cube, bands="1-5")
    >>> scene.shape, scene.band_numbers
    ((20, 30, 4), (1, 2, 4, 5))
    """
    _check_scaling(scale, offset)
    overrides: dict[str, Any] = {"nodata": nodata, "scale": scale, "offset": offset}
    overrides = {name: value for name, value in overrides.items() if value is not None}
    has_references = white is not None or dark is not None
    if not isinstance(paths, Scene):
        source = open_stack(paths, stack=stack, band_axis=band_axis, quality_mask=quality_mask)
    elif band_axis is not None:
        raise InputError(f"{paths.name} is open already. Omit {format_option('band_axis')}.")
    elif (
        quality_mask and not (overrides or has_references) and bands is mask is wavelengths is None
    ):
        return paths
    else:
        source, bands = paths.stack, paths.band_numbers if bands is None else bands
    source = replace(source, **overrides)
    if not quality_mask:
        source = replace(source, quality_masks=()).set_note("quality", None)
    if mask is not None:
        source = _set_mask(source, mask)
    if has_references or not isinstance(paths, Scene):
        source = calibrate_stack(source, white, dark, band_axis)
    source = _set_wavelengths(source, wavelengths)
    notes = [] if bands is not None else _make_optional_band_notes(source)
    return create_scene(
        mask_zero_border(source.select_bands(parse_band_selection(bands, source))), notes
    )


def _check_scaling(scale: float | None, offset: float | None) -> None:
    if scale is not None and not (math.isfinite(scale) and scale > 0):
        raise InputError(
            f"{format_option('scale', scale)} is invalid. Give a positive number, such as 0.0001."
        )
    if offset is not None and not math.isfinite(offset):
        raise InputError(
            f"{format_option('offset', offset)} is invalid. Give a number, such as -1000."
        )


def _set_mask(stack: Stack, source: Any) -> Stack:
    mask, note = read_mask(source, stack.grid)
    files = [split_name(split_mask_values(source)[0])[0].absolute()] if is_path(source) else []
    return replace(stack, mask=mask, files=(*stack.files, *files)).set_note("mask", note)


def _make_optional_band_notes(stack: Stack) -> list[str]:
    names = [band.name for band in stack.bands if band.is_optional]
    if not names:
        return []
    reason = "atmospheric or panchromatic" if stack.sensor else "masks or labels"
    return [f"Left out {format_list(names)} ({reason}); {format_option('bands')} can name them."]


def _set_wavelengths(stack: Stack, option: Any) -> Stack:
    """Apply the `wavelengths` option; without it, raise if a file's own do not fit its bands."""
    if option is None:
        for raster in stack.rasters:
            if raster.wavelength_error:
                raise InputError(
                    f"In the metadata of {raster.name}, {raster.wavelength_error}. Correct it, or "
                    f"give {format_option('wavelengths')}."
                )
        return stack
    values = iter(_parse_wavelengths(option, stack.name, len(stack.bands)))
    rasters = tuple(
        replace(
            raster,
            bands=tuple(band._replace(wavelength=next(values)) for band in raster.bands),
            wavelength_error=None,
        )
        for raster in stack.rasters
    )
    return replace(stack, rasters=rasters)


def _parse_wavelengths(option: Any, name: str, band_count: int) -> list[float | None]:
    source = format_option("wavelengths")
    if not is_path(option):
        values = np.ravel(np.asarray(option, float))
    elif match := re.fullmatch(rf"\s*({_NUMBER})\s*-\s*({_NUMBER})\s*(nm|[uµμ]m)?", str(option)):
        values = np.linspace(float(match[1]), float(match[2]), band_count)
    elif re.fullmatch(r"[\d\s,;.\[\]]+(nm|[uµμ]m)?", str(option)):
        values = np.array(re.findall(_NUMBER, str(option)), float)
    else:
        source = str(option)
        with resolve_input_file(option)[0].open("rb") as stream:
            text = stream.read(_MAX_WAVELENGTH_FILE_BYTES).decode("latin-1").replace("\0", "")
        values = _find_file_wavelengths(text)
    if len(values) != band_count or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            f"{source} gives {len(values)} numbers, but {name} needs {band_count} positive "
            "wavelengths. Give one for each band of the file, in its order, and no other number."
        )
    return to_nanometres(values, "nm")


def _find_file_wavelengths(text: str) -> np.ndarray:
    """Return the list in an ENVI header, or else all the numbers in `text`."""
    match = re.search(r"^\s*wavelength\s*=\s*\{([^}]*)", text, re.IGNORECASE | re.MULTILINE)
    return np.array(re.findall(rf"(?<![A-Za-z_\d.]){_NUMBER}", match[1] if match else text), float)

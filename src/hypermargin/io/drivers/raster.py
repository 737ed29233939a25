"""A format-independent description of one array in one file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.windows import Window
from hypermargin.io.drivers.stores import Axes, Store
from hypermargin.io.grids import Grid
from hypermargin.io.legend import FileClass
from hypermargin.io.paths import wrap_read_errors

SIGNATURE = "hypermargin"
"""The metadata value that identifies files written by hypermargin."""

# Far above any measurement, and below the magnitude of the fill values −3.4e38 and 9.97e36.
_MAX_VALID_MAGNITUDE = 1e30
_COMMON_FILL_VALUES = (-9999, -32768, -32767, -99999)


class Band(NamedTuple):
    """Band metadata. A measurement is ``stored * scale + offset``; `wavelength` is in nm.

    `missing_values` and the values outside `valid_range` are stored values that are nodata too.
    A band that `is_optional` is used only if it is requested.
    """

    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    wavelength: float | None = None
    is_bad: bool = False
    is_alpha: bool = False
    name: str | None = None
    is_optional: bool = False
    missing_values: tuple[float, ...] = ()
    valid_range: tuple[float, float] | None = None


class ArrayRequest(NamedTuple):
    """Which array of a file to open, and how.

    Without `name` a 3-D array is preferred, unless `layer_shape` requests a 2-D layer, preferably
    of that shape. `band_axis` is the user's, for an array that does not name its axes.
    """

    name: str | None = None
    layer_shape: tuple[int, ...] | None = None
    band_axis: int | None = None


@dataclass(frozen=True)
class Raster:
    """An array and its metadata. `name` is for messages; `classes` is keyed by pixel value.

    A pixel with `fill_value` in every band is nodata. `wavelength_error` says why the file's
    wavelengths are unusable. `signature` is the role of a file that hypermargin wrote: "map",
    "labels" or "layers".
    """

    name: str
    path: Path | None
    format: str
    store: Store
    dtype: np.dtype
    grid: Grid
    bands: tuple[Band, ...]
    mask: Store | None = None
    classes: Mapping[int, FileClass] = field(default_factory=dict)
    is_lossy: bool = False
    signature: str | None = None
    wavelength_error: str | None = None
    fill_value: float | None = None

    def __post_init__(self) -> None:
        if self.dtype.kind not in "buif" or not (self.bands and min(self.grid.shape) > 0):
            raise InputError(
                f"{self.name} contains {self.grid.shape[0]} × {self.grid.shape[1]} pixels of "
                f"{self.dtype} in {len(self.bands)} bands. Give an image of real numbers."
            )
        if not all(
            abs(band.scale) < _MAX_VALID_MAGNITUDE and abs(band.offset) < _MAX_VALID_MAGNITUDE
            for band in self.bands
        ):
            raise InputError(f"{self.name} has an invalid scale or offset. Correct it.")

    def read_stored(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        """Read the unscaled values of the 0-based `bands` in `window`."""
        with wrap_read_errors(self.name, f"a {self.format} file"):
            return self.store.read(window, bands)

    def find_nodata(
        self,
        stored: np.ndarray,
        window: Window,
        bands: Sequence[int],
        extra_nodata: float | None = None,
    ) -> np.ndarray | None:
        """Return the nodata mask of `stored`, a result of `read_stored`; None if all is valid."""
        masks = [_match_band_values(stored, [self.bands[band].nodata for band in bands])]
        masks.append(_match_band_values(stored, [extra_nodata] * len(bands)))
        masks += _match_invalid_values(stored, [self.bands[band] for band in bands])
        limit = _MAX_VALID_MAGNITUDE
        if (
            stored.dtype.kind == "f"
            and not -limit < float(stored.min()) <= float(stored.max()) < limit
        ):
            magnitude_dtype = np.float64 if stored.itemsize < 4 else None
            masks.append(~(np.abs(stored, dtype=magnitude_dtype) < limit))
        masks.append(_find_fill_pixels(stored, self.fill_value))
        if self.mask is not None:
            with wrap_read_errors(self.name, f"a {self.format} file"):
                masks.append(self.mask.read(window, [0]) == 0)
        nodata_mask = None
        for mask in masks:
            if mask is not None and mask.any():
                nodata_mask = mask if nodata_mask is None else nodata_mask | mask
        return None if nodata_mask is None else np.broadcast_to(nodata_mask, stored.shape)

    def read_measurements(
        self, window: Window, bands: Sequence[int], out: np.ndarray, nodata: float | None
    ) -> None:
        """Fill `out` with scaled values, and with NaN for nodata."""
        stored = self.read_stored(window, bands)
        scale = np.array([self.bands[band].scale for band in bands], np.float32)
        offset = np.array([self.bands[band].offset for band in bands], np.float32)
        with np.errstate(over="ignore", invalid="ignore"):  # fill values are set to NaN below
            out[...] = stored
            if (scale != 1).any():
                out *= scale
            if offset.any():
                out += offset
            if (nodata_mask := self.find_nodata(stored, window, bands, nodata)) is not None:
                np.copyto(out, np.nan, where=nodata_mask)


def _match_band_values(stored: np.ndarray, values: Sequence[float | None]) -> np.ndarray | None:
    """Compare each band with its item of `values`, rounded to the stored dtype."""
    targets = np.array(values, float)
    if not np.isfinite(targets).any():
        return None
    rounded = (
        targets.astype(stored.dtype) if stored.dtype.kind == "f" else _cast_like(targets, stored)
    )
    is_representable = np.isfinite(targets) if stored.dtype.kind == "f" else rounded == targets
    if not is_representable.any():
        return None
    return stored == rounded if is_representable.all() else (stored == rounded) & is_representable


def _match_invalid_values(stored: np.ndarray, bands: list[Band]) -> list[np.ndarray | None]:
    """Return masks of the `missing_values` of `bands`, and of values outside their range."""
    value_lists = zip_longest(*(band.missing_values for band in bands))
    masks = [_match_band_values(stored, values) for values in value_lists]
    if any(band.valid_range for band in bands):
        low, high = np.transpose([band.valid_range or (-np.inf, np.inf) for band in bands])
        masks.append((stored < low) | (stored > high))
    return masks


def _cast_like(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return values.astype(reference.dtype)


def _find_fill_pixels(stored: np.ndarray, fill_value: float | None) -> np.ndarray | None:
    """Return the mask of pixels with `fill_value`, or a common fill value, in every band."""
    first_band, values = stored[:, :, 0], [] if fill_value is None else [fill_value]
    values += [] if stored.dtype.kind in "bu" else _COMMON_FILL_VALUES
    if not values or first_band.min() > max(values):
        return None
    is_fill = np.isin(first_band, values)
    is_fill[is_fill] = (stored[is_fill] == first_band[is_fill][:, None]).all(axis=1)
    return is_fill[:, :, None]


def check_data_size(name: str, expected_bytes: int, actual_bytes: int) -> None:
    if actual_bytes < expected_bytes:
        raise InputError(
            f"{name} is truncated: its header describes {expected_bytes} bytes, but the data "
            f"ends after {actual_bytes}. Copy it again, or correct the header."
        )


def choose_axes(name: str, shape: tuple[int, ...], request: ArrayRequest) -> Axes:
    """Return the axes of an array that does not name them, ignoring extra axes of length 1."""
    axes, band_axis = list(range(len(shape))), request.band_axis
    if request.layer_shape is not None or len(shape) == 2:
        band_axis = None
    if band_axis is not None:
        if not -len(shape) <= band_axis < len(shape):
            option = format_option("band_axis", band_axis)
            raise InputError(f"{name} has the shape {shape}, so {option} is out of range.")
        axes.append(axes.pop(band_axis))
    for axis in axes[: None if band_axis is None else -1]:
        is_layer = request.layer_shape is not None and len(axes) == 3 and shape[axes[-1]] > 1
        if shape[axis] == 1 and (len(axes) > 3 or is_layer):
            axes.remove(axis)
    if len(axes) not in (2, 3):
        raise InputError(
            f"{name} has the shape {shape}. Save an image as (rows, cols, bands) or (rows, cols)."
        )
    return tuple(axes)


def get_cube_shape(shape: Sequence[int], axes: Axes) -> tuple[int, int, int]:
    """Return the ``(rows, cols, bands)`` of a stored array."""
    return shape[axes[0]], shape[axes[1]], shape[axes[2]] if len(axes) > 2 else 1


def count_long_axes(shape: Sequence[int]) -> int:
    return sum(size > 1 for size in shape)


def choose_array(
    file: Path | str, shapes: Mapping[str, tuple[int, ...]], request: ArrayRequest
) -> str:
    """Return the key of the array that `request` names, or else of the only candidate."""
    name, layer_shape = request.name, request.layer_shape
    if name is not None:
        paths = {key: re.sub("[./]+", "/", f"/{key}") for key in shapes}
        path = re.sub("[./]+", "/", f"/{name}")
        exact_matches = [key for key in shapes if paths[key] == path]
        candidates = exact_matches or [key for key in shapes if paths[key].endswith(path)]
    else:
        images = {
            key: tuple(size for size in shape if size > 1)
            for key, shape in shapes.items()
            if len(shape) > 1
        }
        cubes = [key for key, shape in images.items() if len(shape) == 3]
        layers = [key for key, shape in images.items() if len(shape) == 2]
        matching_layers = [key for key in layers if images[key] == layer_shape]
        candidates = (cubes if layer_shape is None else matching_layers) or layers or list(images)
    if len(candidates) == 1:
        return candidates[0]
    if not shapes:
        raise InputError(f"{file} contains no array of numbers. Save the image as a plain array.")
    keys = list(candidates or shapes)
    summary = ", ".join(f"{key} ({' × '.join(map(str, shapes[key]))})" for key in keys[:30])
    problem = "several candidate arrays" if candidates else f"no {name or 'image'} among"
    raise InputError(f"{file} contains {problem}: {summary}. Name one, as in {file}:{keys[0]}")

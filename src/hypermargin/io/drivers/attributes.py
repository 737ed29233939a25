"""Band metadata from the attributes of HDF5, netCDF and xarray arrays, by the CF conventions."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.io.drivers.gdal_bands import parse_band_name
from hypermargin.io.drivers.raster import Band
from hypermargin.io.drivers.wavelengths import (
    WAVELENGTH_NAME_PATTERN,
    normalize_tag_name,
    to_nanometres,
)

_ENVI_KEYS = {
    "bbl",
    "reflectance_scale_factor",
    "data_reflectance_gain_values",
    "data_reflectance_offset_values",
}
_PACKING_KEYS = {
    *("scale_factor", "add_offset", "scales", "offsets", "valid_range", "valid_min", "valid_max"),
    *(_ENVI_KEYS - {"bbl"}),
}
_SAMPLE_SIZE = 32


def is_numeric(value: Any) -> bool:
    """Return whether an attribute is a number, or an array or a flat list of numbers."""
    if isinstance(value, list | tuple):
        return all(isinstance(item, Real) for item in value)
    return isinstance(value, Real) or (isinstance(value, np.ndarray) and value.dtype.kind in "buif")


def get_value_dtype(dtype: np.dtype, attributes: Mapping[str, Any]) -> np.dtype:
    """Return `dtype` with the signedness that the attribute ``_Unsigned`` states."""
    kind = {"true": "u", "false": "i"}.get(str(attributes.get("_Unsigned")).lower())
    dtype = dtype.newbyteorder("=")
    return np.dtype(f"{kind}{dtype.itemsize}") if kind and dtype.kind in "iu" else dtype


def make_bands(
    name: str, attributes: Mapping[str, Any], dtype: np.dtype, band_count: int
) -> tuple[Band, ...]:
    """Return the nodata, valid range, scaling and bad-band flag of each band.

    `attributes` are the array's, with any vectors that hold one value per band. `dtype` is the
    result of `get_value_dtype`.
    """
    metadata = {
        normalize_tag_name(key): np.ravel(value)
        for key, value in attributes.items()
        if is_numeric(value)
    }

    def get_band_values(default: float, *keys: str) -> list[Any]:
        key = next((key for key in keys if key in metadata), None)
        if key and len(metadata[key]) not in (1, band_count):
            raise InputError(
                f"In {name}, '{key}' has {len(metadata[key])} values for {band_count} bands. "
                "Correct or remove it."
            )
        return np.broadcast_to(metadata[key] if key else default, band_count).tolist()

    def list_stored_values(*keys: str) -> list[float]:
        arrays = [metadata[key] for key in keys if key in metadata]
        if "_Unsigned" in attributes and dtype.kind in "iu":
            arrays = [a.astype(dtype) if a.dtype.kind in "iu" else a for a in arrays]
        return [value for array in arrays for value in array.tolist()]

    fill_keys = ("_fillvalue", "missing_value", "data_ignore_value", "nodata")
    fill_values = list(dict.fromkeys(list_stored_values(*fill_keys)))
    lows = list_stored_values("valid_range")[:1] or list_stored_values("valid_min")
    highs = list_stored_values("valid_range")[1:] or list_stored_values("valid_max")
    valid_range = (min(lows, default=-np.inf), max(highs, default=np.inf))
    return tuple(
        Band(
            next(iter(fill_values), None),
            # CF multiplies by its `scale_factor`, but NEON divides by its `Scale_Factor`.
            (1 / scale if "Scale_Factor" in attributes and scale > 1 else scale or 1.0)
            / (divisor or 1),
            offset / (divisor or 1),
            is_bad=not is_good,
            missing_values=tuple(fill_values[1:]),
            valid_range=valid_range if lows or highs else None,
        )
        for scale, divisor, offset, is_good in zip(
            get_band_values(1.0, "data_reflectance_gain_values", "scales", "scale_factor"),
            get_band_values(1.0, "reflectance_scale_factor"),
            get_band_values(0.0, "data_reflectance_offset_values", "offsets", "add_offset"),
            get_band_values(1, "good_wavelengths", "bbl"),
            strict=True,
        )
    )


def read_labelled_bands(
    array: Any, name: str, vectors: dict[str, Any], dtype: np.dtype, band_count: int
) -> tuple[Band, ...]:
    """Return the band metadata in a DataArray and in `vectors`, which lie along its band axis."""
    attributes = dict(array.attrs)
    for key in attributes.keys() & _ENVI_KEYS:  # rioxarray leaves these as text
        if isinstance(text := attributes[key], str):
            attributes[key] = list(map(float, text.strip("{}").split(",")))
    for key in attributes.keys() & {"scales", "offsets", "long_name", *_ENVI_KEYS}:
        attributes[key] = _select_file_bands(attributes[key], vectors)
    for key in vectors.keys() & {"bbl", "good_wavelengths"}:
        attributes[key] = vectors[key].values.astype(float)
    if dtype.kind == "f":
        attributes = _correct_unpacked_attributes(array, attributes)
    return tuple(
        band._replace(wavelength=wavelength, name=band_name)
        for band, wavelength, band_name in zip(
            make_bands(name, attributes, dtype, band_count),
            _read_wavelengths(array.attrs, vectors, band_count),
            _read_band_names(attributes, vectors, band_count),
            strict=True,
        )
    )


def _correct_unpacked_attributes(array: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Correct the attributes that describe packed values, if `array` is no longer packed."""
    if "dtype" not in array.encoding:
        # Arithmetic drops the encoding and keeps the attributes. Packed values are whole numbers.
        packing_keys = attributes.keys() & _PACKING_KEYS
        is_trivial = all(np.isin(attributes[key], (0, 1)).all() for key in packing_keys)
        if is_trivial or not _has_fractional_values(array):
            return attributes
        return {key: value for key, value in attributes.items() if key not in packing_keys}
    if "scale_factor" in attributes:
        return attributes
    # xarray has unpacked the values, but leaves their valid range packed and unapplied.
    scale, offset = array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)
    margin = 0.5 * (np.dtype(array.encoding["dtype"]).kind in "iu")
    signs: dict[str, Any] = {"valid_range": np.array([-1, 1]), "valid_min": -1, "valid_max": 1}
    return attributes | {
        key: (np.asarray(attributes[key]) + sign * margin) * scale + offset
        for key, sign in signs.items()
        if is_numeric(attributes.get(key))
    }


def _has_fractional_values(array: Any) -> bool:
    """Return whether the first block with data along the diagonal of `array` has a fraction."""
    for fraction in (0.5, 0.25, 0.75, 0, 1):
        starts = (int(fraction * max(size - _SAMPLE_SIZE, 0)) for size in array.shape)
        block = array.variable[tuple(slice(start, start + _SAMPLE_SIZE) for start in starts)].values
        if (values := block[np.isfinite(block)]).any():
            return bool((values % 1).any())
    return False


def _select_file_bands(values: Any, vectors: dict[str, Any]) -> Any:
    """Index one of rioxarray's lists, which stay the file's after bands are selected."""
    numbers: Any = vectors["band"].values if "band" in vectors else np.empty(0)
    if not (isinstance(values, list | tuple) and numbers.dtype.kind in "iu"):
        return values
    is_in_range = 1 <= numbers.min() <= numbers.max() <= len(values)
    return [values[number - 1] for number in numbers.tolist()] if is_in_range else values


def _read_wavelengths(
    attributes: dict[str, Any], vectors: dict[str, Any], band_count: int
) -> list[float | None]:
    unit = str(attributes.get("wavelength_units", ""))
    for key, vector in vectors.items():
        vector_unit = str(vector.attrs.get("units", unit))
        has_length_unit = key in vector.dims and re.match(r"nm|[uµμ]m|nano|micro", vector_unit)
        if vector.dtype.kind in "uif" and (
            WAVELENGTH_NAME_PATTERN.fullmatch(key) or has_length_unit
        ):
            return to_nanometres(vector.values, vector_unit)
    for key, value in attributes.items():
        is_candidate = WAVELENGTH_NAME_PATTERN.fullmatch(str(key)) and is_numeric(value)
        if is_candidate and np.size(value) == band_count:
            return to_nanometres(value, unit)
    return [None] * band_count


def _read_band_names(
    attributes: dict[str, Any], vectors: dict[str, Any], band_count: int
) -> list[str | None]:
    """Return the text coordinate of the band axis, or else rioxarray's band descriptions."""
    for key, vector in vectors.items():
        if vector.dtype.kind in "OUT" and (key in vector.dims or key.lower() == "band_name"):
            items = (item if isinstance(item, tuple) else [item] for item in vector.values)
            return [parse_band_name(" ".join(map(str, item))) for item in items]
    descriptions = attributes.get("long_name")
    if isinstance(descriptions, list | tuple) and len(descriptions) == band_count:
        return list(map(parse_band_name, descriptions))
    return [None] * band_count

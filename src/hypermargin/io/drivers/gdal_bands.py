"""The metadata of the bands of a GDAL dataset."""

import re
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from hypermargin.core.errors import InputError
from hypermargin.io.drivers.raster import Band
from hypermargin.io.drivers.wavelengths import (
    BandCountError,
    Tags,
    normalize_tag_name,
    parse_band_values,
    parse_description_wavelength,
    parse_wavelengths,
)

# GDAL appends an ENVI band's wavelength to its name.
_WAVELENGTH_SUFFIX_PATTERN = re.compile(r"\s*\([\d.]+( [A-Za-z]+)?\)$")


def read_bands(dataset: Any, name: str) -> tuple[tuple[Band, ...], str | None]:
    """Return each band's metadata, and the reason if the wavelengths do not fit the bands."""
    file_tags, *band_tags = (read_tags(dataset, number) for number in (0, *dataset.indexes))
    if dataset.driver == "ENVI":  # GDAL copies the header's list to the bands at any length
        band_tags = [{k: v for k, v in tags.items() if k not in file_tags} for tags in band_tags]
    wavelength_error = None
    try:
        wavelengths = parse_wavelengths(file_tags, band_tags, dataset.descriptions)
    except BandCountError as error:
        wavelengths, wavelength_error = [None] * dataset.count, str(error)
    try:
        scales, offsets = _read_scaling(dataset, file_tags, band_tags)
        good_band_flags = parse_band_values(["bbl", "bad_band_list"], file_tags, band_tags)
    except BandCountError as error:
        raise InputError(f"In the metadata of {name}, {error}. Correct or remove it.") from None
    columns = (
        dataset.nodatavals,
        np.where(scales == 0, 1, scales).tolist(),
        offsets.tolist(),
        wavelengths,
        [False] * dataset.count if good_band_flags is None else (good_band_flags == 0).tolist(),
        [_is_alpha(dataset, *band) for band in enumerate(dataset.colorinterp, 1)],
        map(parse_band_name, dataset.descriptions),
    )
    return tuple(Band(*row) for row in zip(*columns, strict=True)), wavelength_error


def read_tags(dataset: Any, band_number: int) -> dict[str, str]:
    domains = ("IMAGE_STRUCTURE", "IMAGERY", None, "ENVI")
    domain_tags = (dataset.tags(band_number, ns=domain) for domain in domains)
    return {normalize_tag_name(key): value for tags in domain_tags for key, value in tags.items()}


def parse_band_name(description: str | None) -> str | None:
    """Return the name in a band's description; None if it is empty, a number or a wavelength."""
    name = _WAVELENGTH_SUFFIX_PATTERN.sub("", description or "").strip()
    is_number = re.fullmatch(r"[\d.]+", name) is not None
    is_wavelength = is_number or (not name[:1].isalpha() and parse_description_wavelength(name))
    return None if is_wavelength else name or None


def _read_scaling(
    dataset: Any, file_tags: Tags, band_tags: list[dict[str, str]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scales and offsets to reflectance if the file has them, or else its own."""

    def parse_list(key: str) -> np.ndarray | None:
        return parse_band_values([key], file_tags, band_tags)

    gains = parse_list("data_reflectance_gain_values")
    shifts = parse_list("data_reflectance_offset_values")
    if gains is not None and gains.any():
        return gains, np.zeros(dataset.count) if shifts is None else shifts
    scales, offsets = np.array(dataset.scales), np.array(dataset.offsets)
    if (scales != 1).any():
        return scales, offsets
    # GDAL skips lists of the wrong length.
    gains, stored_offsets = parse_list("data_gain_values"), parse_list("data_offset_values")
    offsets = offsets if stored_offsets is None or offsets.any() else stored_offsets
    if gains is not None and (gains != 1).any():
        return gains, offsets
    factor = parse_band_values(["reflectance_scale_factor"], file_tags, [{}])
    divisor = factor[0] if factor is not None and factor[0] > 0 else 1
    return scales / divisor, offsets / divisor + (0 if shifts is None else shifts)


def _is_alpha(dataset: Any, band_number: int, interpretation: ColorInterp) -> bool:
    """Return whether band `band_number` is a true alpha band, which is mostly 0 or opaque.

    GDAL reports any fourth 8-bit band as alpha, including near infrared.
    """
    if interpretation != ColorInterp.alpha or dataset.driver == "PNG":
        return interpretation == ColorInterp.alpha
    sample = dataset.read(band_number, out_shape=(min(dataset.height, 16), min(dataset.width, 256)))
    nonzero = sample[sample != 0]
    return not nonzero.size or bool(np.isin(nonzero, (255, 32767, 65535)).mean() > 0.5)

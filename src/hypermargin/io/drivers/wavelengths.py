"""Parsing of wavelengths and other per-band numbers from metadata tags."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Tags = Mapping[str, str]

WAVELENGTH_NAME_PATTERN = re.compile(
    r"wave?l[a-z]*|wl|wvl|lambda|(band|cent(er|re|ral))_?(wavelength|cent)\w*", re.I
)
"""Matches the name of a variable that contains wavelengths."""

BAND_AXIS_PATTERN = re.compile(r"band|wave|spectr|channel|^(wl|c)$", re.I)
"""Matches part of the name of an axis of bands."""

_WAVELENGTH_KEYS = (
    "wavelength",
    "wavelengths",
    "central_wavelength",
    "center_wavelength",
    "netcdf_dim_wavelength",
    "netcdf_dim_wavelengths",
    "central_wavelength_um",
)
_UNIT_KEYS = ("wavelength_units", "wavelength_unit", "wavelength#units")
_NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_DESCRIPTION_PATTERN = re.compile(
    rf"(?<![\w.])({_NUMBER_PATTERN})\s*(?:nm|[uµμ]m|nanomet|micromet|micron)", re.I
)
# Without a unit, only a fraction in the optical range is unlikely to be a year or an index.
_BARE_PATTERN = re.compile(r"\s*((?:[3-9]|[12]\d)\d\d\.\d+)\s*")


def normalize_tag_name(name: str) -> str:
    return "_".join(name.lower().split())


class BandCountError(ValueError):
    """A list in a file's metadata does not have one value for each band."""


def parse_band_values(
    keys: Sequence[str], file_tags: Tags, band_tags: Sequence[Tags]
) -> np.ndarray | None:
    """Return one number per band, from per-band tags or else from a list in `file_tags`.

    Raise `BandCountError` if the only lists have another length.
    """
    mismatch = None
    for key in keys:
        file_values = _find_numbers(file_tags.get(key, ""))
        band_values = [n for tags in band_tags for n in _find_numbers(tags.get(key, ""))[:1]]
        for numbers in (band_values, file_values):
            if len(numbers) == len(band_tags):
                return np.array(numbers, float)
        if file_values:
            title = key.replace("_", " ")
            mismatch = f"'{title}' has {len(file_values)} values for {len(band_tags)} bands"
    if mismatch:
        raise BandCountError(mismatch)
    return None


def _find_numbers(text: str) -> list[str]:
    return re.findall(_NUMBER_PATTERN, text.lower().replace("true", "1").replace("false", "0"))


def parse_description_wavelength(text: str | None) -> float | None:
    """Return the wavelength that a band description states, in the description's unit."""
    match = _DESCRIPTION_PATTERN.search(text or "") or _BARE_PATTERN.fullmatch(text or "")
    return float(match[1]) if match else None


def parse_wavelengths(
    file_tags: Tags, band_tags: Sequence[Tags], descriptions: Sequence[str | None]
) -> list[float | None]:
    """Return each band's wavelength in nm, from the tags or else from `descriptions`."""
    values = parse_band_values(_WAVELENGTH_KEYS, file_tags, band_tags)
    if values is None:
        values = np.array(list(map(parse_description_wavelength, descriptions)), float)
    units = [tags[key] for tags in (file_tags, band_tags[0]) for key in _UNIT_KEYS if key in tags]
    return to_nanometres(values, units[0] if units else "")


def to_nanometres(values: Any, unit: str = "") -> list[float | None]:
    """Convert `values` to nm, or to None each if they are not wavelengths.

    Metres, µm and nm are inferred from the magnitude, since `unit` is often wrong or missing.
    """
    values, unit = np.ravel(values).astype(float), unit.strip().lower()
    is_band_index = unit in ("", "unknown") and np.array_equal(values, range(1, len(values) + 1))
    if (
        is_band_index
        or unit in ("index", "ghz", "mhz")
        or not (np.isfinite(values) & (values > 0)).all()
    ):
        return [None] * len(values)
    if unit.startswith(("wavenumber", "cm-1", "cm^-1", "1/cm")):
        values = 1e7 / values
    elif unit.startswith("angstrom"):
        values = values / 10
    elif values.max() < 100:
        values = values * (1e9 if values.max() < 1e-4 else 1e3)
    return np.round(values, 6).tolist()

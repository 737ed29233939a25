"""Parsing and formatting of the `bands` option."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list
from hypermargin.core.text import make_text_key
from hypermargin.io.paths import resolve_input_file, wrap_read_errors
from hypermargin.io.raster.band_names import find_named_bands
from hypermargin.io.raster.stacks import Stack

_UNIT_PATTERN = r"nm|[uµμ]m"
_NUMBER_PATTERN = r"\d+\.?\d*|\.\d+"
_RANGE_PATTERN = re.compile(
    rf"({_NUMBER_PATTERN})({_UNIT_PATTERN})?(?:[-–:]({_NUMBER_PATTERN})({_UNIT_PATTERN})?)?"
)
_SYNTAX_HINT = (
    "Give band numbers such as 1-50,60, wavelengths such as 450-900nm, or the file from select."
)


def parse_band_selection(selection: Any, stack: Stack) -> list[int]:
    """Return the sorted 1-based numbers of the bands of `stack` that `selection` specifies."""
    if selection is None:
        return [number for number, band in enumerate(stack.bands, 1) if not band.is_optional]
    if isinstance(selection, os.PathLike) or (
        isinstance(selection, str) and _is_file_path(selection)
    ):
        selection = _read_subset_file(selection)
    text = (
        ",".join(map(str, selection))
        if isinstance(selection, Iterable) and not isinstance(selection, str)
        else str(selection)
    )
    numbers: set[int] = set()
    for part in re.split("[,;]", text):
        if named := _find_named_range(part.strip(), stack.band_names, is_whole_name=True):
            numbers.update(named)
            continue
        normalized = re.sub(
            rf"\s*([-–:])\s*|\s+(?={_UNIT_PATTERN})", lambda match: match[1] or "", part.lower()
        )
        for item in re.findall(r"[^\s\[\]]+", normalized):
            numbers.update(
                _find_named_range(item, stack.band_names) or _parse_band_range(item, stack)
            )
    if not numbers:
        raise InputError(f"No bands were selected. {_SYNTAX_HINT}")
    return sorted(numbers)


def _find_named_range(
    item: str, names: Sequence[str] | None, *, is_whole_name: bool = False
) -> Sequence[int]:
    """Return the bands called `item`, or those from one name to another, as in "B02-B04"."""
    if not (names and item) or _RANGE_PATTERN.fullmatch(item):
        return []
    if is_whole_name:  # a name may contain spaces and hyphens
        return [n for n, name in enumerate(names, 1) if make_text_key(name) == make_text_key(item)]
    bounds = [find_named_bands(name, names) for name in re.split("[-–:]", item) if name]
    if len(bounds) == 2 and all(len(numbers) == 1 for numbers in bounds):
        return range(min(bounds)[0], max(bounds)[0] + 1)
    return bounds[0] if len(bounds) == 1 else []


def _is_file_path(text: str) -> bool:
    is_json = text.lower().endswith(".json")
    return is_json or (not _RANGE_PATTERN.fullmatch(text) and os.path.isfile(text))  # noqa: PTH113


def _read_subset_file(path: str | os.PathLike[str]) -> list[Any]:
    file, _ = resolve_input_file(Path(path))
    with wrap_read_errors(file, "the JSON file that select writes"):
        content = json.loads(file.read_bytes())
    if not isinstance(content, dict) or not isinstance(content.get("bands"), list):
        raise InputError(f"{file} lists no bands. Give a file that select wrote for a scene.")
    return content["bands"]


def _parse_band_range(item: str, stack: Stack) -> Iterable[int]:
    name, count, match = stack.name, len(stack.bands), _RANGE_PATTERN.fullmatch(item)
    if not match:
        names = filter(None, stack.band_names or ())
        hint = f"the names {format_list(names, 13)}" if stack.band_names else "no band names"
        raise InputError(
            f"'{item}' is not a band or a range of bands; {name} has {hint}. {_SYNTAX_HINT}"
        )
    first, first_unit, last, last_unit = match.groups()
    if first_unit or last_unit:
        bounds = [(first, first_unit or last_unit), (last or first, last_unit or first_unit)]
        low, high = sorted(float(bound) * (1 if unit == "nm" else 1000) for bound, unit in bounds)
        wavelengths = np.array([band.wavelength for band in stack.bands], float)
        return _find_bands_in_range(round(low, 6), round(high, 6), item, name, wavelengths)
    low, high = sorted((float(first), float(last or first)))
    if low < 1 or high > count or low % 1 or high % 1:
        raise InputError(
            f"{name} has bands 1 to {count}, so '{item}' cannot be selected. "
            "For wavelengths add the unit, as in 450-900nm."
        )
    return range(int(low), int(high) + 1)


def _find_bands_in_range(
    low: float, high: float, item: str, name: str, wavelengths: np.ndarray
) -> list[int]:
    if np.isnan(wavelengths).all():
        raise InputError(
            f"{name} has no wavelengths, so '{item}' cannot be selected. Use band numbers."
        )
    distances = np.nan_to_num(np.maximum(low - wavelengths, wavelengths - high), nan=np.inf)
    indices = np.flatnonzero(distances <= 0)
    if low == high and distances.min() <= 0.05 * low:  # a single value selects the nearest band
        indices = distances.argmin(keepdims=True)
    if not len(indices):
        raise InputError(
            f"{name} has no band at {item}: its wavelengths range from "
            f"{np.nanmin(wavelengths):.6g} to {np.nanmax(wavelengths):.6g} nm. "
            "Select wavelengths in that range."
        )
    return (indices + 1).tolist()


def format_band_ranges(numbers: Sequence[int]) -> str:
    """Format `numbers` in the syntax of the `bands` option, such as ``1-4,7``."""
    ranges = [
        [n for _, n in group]
        for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    return ",".join(
        f"{group[0]}-{group[-1]}" if len(group) > 1 else str(group[0]) for group in ranges
    )


def format_bands(numbers: Sequence[int]) -> str:
    return f"band{'s' * (len(numbers) > 1)} {format_band_ranges(numbers)}"

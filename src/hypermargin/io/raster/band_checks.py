"""Validation of a scene's bands, and the notes that report the results."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hypermargin.core.bands import MAX_NODATA_FRACTION, BandStatistics
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.io.raster.band_record import BandRecord
from hypermargin.io.raster.band_statistics import compute_sample_statistics
from hypermargin.io.raster.bands import format_bands
from hypermargin.io.raster.calibration import remove_calibration
from hypermargin.io.raster.stacks import Stack
from hypermargin.io.raster.zero_borders import mask_zero_border

_MIN_REPORTED_ZERO_FRACTION = 0.01
_MAX_LISTED_FILES = 3


def format_dropped_note(stack: Stack, numbers: Sequence[int], reason: str) -> str:
    band_rasters = [raster for raster in stack.rasters for _ in raster.bands]
    names = dict.fromkeys(band_rasters[number - 1].name for number in numbers)
    names = names if len(names) <= _MAX_LISTED_FILES else {stack.name: None}
    return f"Dropped {format_bands(numbers)} ({', '.join(names)}): {reason}."


def drop_flagged_bands(stack: Stack) -> tuple[Stack, list[str]]:
    """Drop alpha bands and bands on the bad-band list, unless no band would remain."""
    notes, bands = [], stack.bands
    for flags, reason in (
        ([band.is_alpha for band in bands], "transparency, used as a mask"),
        ([band.is_bad for band in bands], "on the bad-band list"),
    ):
        flagged = [number for number in stack.numbers if flags[number - 1]]
        if 0 < len(flagged) < len(stack.numbers):
            notes.append(format_dropped_note(stack, flagged, reason))
            stack = stack.select_bands(
                [number for number in stack.numbers if number not in flagged]
            )
    return stack, notes


def make_zero_notes(stack: Stack, statistics: BandStatistics) -> list[str]:
    """Return a note on all-zero pixels that may be undeclared nodata."""
    notes, zero_fraction = [], statistics.n_zero_pixels / statistics.patterns.total()
    if zero_fraction >= _MIN_REPORTED_ZERO_FRACTION and len(stack.numbers) > 1:
        notes.append(
            f"{zero_fraction:.0%} of the pixels of {stack.name} are 0 in every band. "
            f"If that means no data, add {format_option('nodata', 0)}."
        )
    return notes


def check_calibrated_values(stack: Stack, statistics: BandStatistics) -> None:
    """Raise `InputError` if calibration makes every sampled value negative."""
    if stack.calibration is not None and (statistics.high < 0).mean() > 0.5:
        raise InputError(
            f"{stack.name} is darker than its dark reference, so it seems to be calibrated "
            f"already. Add {format_option('white', 'none')}, or give the raw scan."
        )


def check_same_calibration(stack: Stack, record: BandRecord) -> None:
    """Raise `InputError` if only one of two training scans of the same dtype is calibrated."""
    if stack.dtype == record.dtype and record.is_calibrated != (stack.calibration is not None):
        raise InputError(
            f"{stack.name} has {'no ' * record.is_calibrated}white or dark references, unlike the "
            "scans before it, so their values are not comparable. Give every scan its references, "
            f"or add {format_option('white', 'none')}."
        )


def apply_training_options(stack: Stack, record: BandRecord) -> tuple[Stack, list[str]]:
    """Read a stack that has the training scene's dtype as that was, where it does not say how."""
    notes: list[str] = []
    if stack.dtype != record.dtype or stack.sensor:
        return stack, notes
    if stack.calibration and stack.calibration.is_automatic and not record.is_calibrated:
        stack = remove_calibration(stack)
        notes.append(f"The references of {stack.name} are unused, as the model's scans had none.")
    is_applicable = {
        "nodata": True,
        "scale": not stack.calibration
        and all(b.scale == 1 for r in stack.rasters for b in r.bands),
        "offset": not stack.calibration and not any(band.offset for band in stack.bands),
    }
    for name in filter(is_applicable.get, is_applicable):
        if (value := getattr(record, name)) is not None and getattr(stack, name) is None:
            stack = replace(stack, **{name: value})
            notes.append(_format_training_option_note(name, value))
    if stack.nodata is not None:
        stack = mask_zero_border(stack)
    return stack, notes


def _format_training_option_note(name: str, value: float) -> str:
    text = f"{value:g}"
    rounded = int(text) if text.lstrip("-").isdigit() else float(text)
    return f"Using {format_option(name, rounded)}, as in training."


def check_required_bands(stack: Stack, numbers: list[int]) -> list[str]:
    """Check the bands `numbers`, which the model needs but the scene had not selected.

    Raise `InputError` if a band of `stack` is empty; otherwise return notes on unreliable bands.
    """
    statistics, name = compute_sample_statistics(stack), stack.name
    if empty_numbers := np.array(stack.numbers)[statistics.empty_bands].tolist():
        raise InputError(
            f"{name} has no data in {format_bands(empty_numbers)}, which the model needs. "
            f"Train it again with a {format_option('bands')} selection that excludes them."
        )
    is_unreliable = (
        statistics.find_incomplete_bands(np.ones(len(stack.numbers), bool))
        | statistics.constant_bands
        | [stack.bands[n - 1].is_bad for n in stack.numbers]
    )
    unreliable_numbers = sorted(set(np.array(stack.numbers)[is_unreliable].tolist()) & set(numbers))
    if not unreliable_numbers:
        return []
    return [
        f"The model needs {format_bands(unreliable_numbers)}, which in {name} are marked bad, "
        f"constant or over {MAX_NODATA_FRACTION:.0%} nodata. The map may be less accurate, and "
        "is blank where they have no data."
    ]

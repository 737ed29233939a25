"""Calibration of a line scan to reflectance, by white and dark references for each column."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.conversion import get_library
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.windows import Window
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.drivers.wavelengths import BAND_AXIS_PATTERN
from hypermargin.io.grids import Grid
from hypermargin.io.paths import is_path
from hypermargin.io.raster.sources import open_stack
from hypermargin.io.raster.stacks import Calibration, Stack

REFERENCE_NAME_PATTERN = re.compile(r"(WHITE|DARK|WHITEDARK)REF_.*", re.IGNORECASE)

_MAX_CHUNK_VALUES = 2_000_000
_MAX_WAVELENGTH_ERROR = 0.01


def calibrate_stack(stack: Stack, white: Any, dark: Any, band_axis: int | None) -> Stack:
    """Return `stack` as (value − dark) / (white − dark), if it has either reference.

    A reference that is None is looked for beside the scan. "none" omits a reference, and as
    `white` it turns that search off too.
    """
    given = {"white": white, "dark": dark}
    is_omitted = {role: isinstance(s, str) and s.lower() == "none" for role, s in given.items()}
    sources = {role: source for role, source in given.items() if not is_omitted[role]}
    if not is_omitted["white"]:
        sources |= {role: _find_reference(stack, role) for role in given if given[role] is None}
    references = {
        role: _open_reference(stack, source, role, band_axis)
        for role, source in sources.items()
        if source is not None
    }
    if not references:
        return remove_calibration(stack)
    means = {role: _compute_column_means(stack, item) for role, item in references.items()}
    dark_mean = means.get("dark", np.zeros((stack.shape[1], len(stack.bands)), np.float32))
    spans = means["white"] - dark_mean if "white" in means else np.ones_like(dark_mean)
    if (spans > 0).mean() < 0.5:
        raise InputError(
            f"The white reference {references['white'].name} is no brighter than the dark one. "
            "Check that they are not swapped, and that each has data."
        )
    gain = 1 / np.where(spans > 0, spans, np.float32(np.nan))
    names = " and ".join(
        f"the {role} reference {Path(reference.name).name}"
        for role, reference in references.items()
    )
    return replace(
        stack,
        calibration=Calibration(dark_mean, gain, white is None and dark is None),
        files=(*stack.files, *(file for item in references.values() for file in item.files)),
    ).set_note("calibration", f"Calibrated each column of {stack.name} with {names}.")


def remove_calibration(stack: Stack) -> Stack:
    return replace(stack, calibration=None).set_note("calibration", None)


def _find_reference(stack: Stack, role: str) -> Path | None:
    """Return the file beside a scan whose name is the scan's with WHITEREF_ or DARKREF_ before."""
    paths = {raster.path for raster in stack.rasters}
    if stack.sensor or len(paths) != 1 or (path := paths.pop()) is None:
        return None
    prefixes = (f"{role}ref_".upper(), f"{role}ref_", f"{role.title()}Ref_")
    names = (prefix + name for name in (path.name, f"{path.stem}.hdr") for prefix in prefixes)
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def _open_reference(stack: Stack, source: Any, role: str, band_axis: int | None) -> Stack:
    if get_library(source) == "xarray" and getattr(source, "ndim", 3) < 3:
        is_band_first = BAND_AXIS_PATTERN.search(str(source.dims[0]))
        source = source.values.T if is_band_first else source.values
    if isinstance(source, np.ndarray) and source.ndim < 3:  # a spectrum, or one for each column
        source, band_axis = source.reshape(1, -1, source.shape[-1]), None
    reference = open_stack(source, band_axis=band_axis, role=f"{role} reference")
    if len(reference.bands) != len(stack.bands):
        raise InputError(
            f"The {role} reference {reference.name} has {len(reference.bands)} bands, but "
            f"{stack.name} has {len(stack.bands)}. Give a reference with the scan's bands"
            + (f", or add {format_option(role, 'none')}." if is_path(source) else ".")
        )
    expected, actual = (
        np.array([b.wavelength for b in s.bands], float) for s in (stack, reference)
    )
    if (np.abs(actual / expected - 1) > _MAX_WAVELENGTH_ERROR).any():
        raise InputError(
            f"The {role} reference {reference.name} has other wavelengths than {stack.name}. "
            "Give a reference from the same camera and settings."
        )
    numbers = tuple(range(1, len(stack.bands) + 1))
    return replace(reference, numbers=numbers, scale=stack.scale, offset=stack.offset)


def _compute_column_means(stack: Stack, reference: Stack) -> np.ndarray:
    """Return the ``(cols, bands)`` mean over the reference's rows, for the columns of `stack`."""
    rows, cols, band_count = reference.shape
    left, width = _find_first_column(stack, reference), min(cols, stack.shape[1])
    totals, counts = np.zeros((2, width, band_count))
    height = max(1, _MAX_CHUNK_VALUES // (width * band_count))
    for window in split_window(Window(0, left, rows, left + width), height, width):
        block = reference.read(window)
        totals += np.nansum(block, axis=0, dtype=float)
        counts += np.isfinite(block).sum(axis=0)
    means = (totals / np.where(counts, counts, np.nan)).astype(np.float32)
    return np.broadcast_to(means, (stack.shape[1], band_count))


def _find_first_column(stack: Stack, reference: Stack) -> int:
    """Return the reference's column for the scan's first, which differs if the scan is cropped."""
    cols, reference_cols = stack.shape[1], reference.shape[1]
    if reference_cols in (1, cols):
        return 0
    if transform := stack.grid.transform:
        # An uncropped reference may lack a transform, since its own would be the identity.
        grid = reference.grid if reference.grid.transform else Grid(reference.grid.shape)
        first, last = grid.to_pixels([transform.c, transform.c + transform.a * cols], [0, 0])[0]
        is_inside = -0.01 < first < reference_cols - cols + 0.01
        if is_inside and np.allclose([first, last], np.round(first) + np.array([0, cols]), 0, 0.01):
            return round(first)
    raise InputError(
        f"The reference {reference.name} has {reference_cols} columns, but {stack.name} has "
        f"{cols}, and no coordinates align them. Crop both to the same columns, or give a "
        "reference of one column."
    )

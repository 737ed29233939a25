"""Detection of a border of zeros that a file does not declare as nodata."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hypermargin.core.formatting import format_option
from hypermargin.core.windows import Window
from hypermargin.io.raster.common_grid import list_image_rasters
from hypermargin.io.raster.stacks import Stack

_STRIP_LENGTH = 64
_MIN_RUN_LENGTH = 6


def mask_zero_border(stack: Stack) -> Stack:
    """Treat pixels that are 0 in every band of an image as nodata, if they line its edge."""
    stack = replace(stack, zero_fill_groups=()).set_note("zeros", None)
    groups = [] if stack.nodata is not None else list(_iterate_band_groups(stack))
    if not (groups := [group for group in groups if _has_zero_border(stack, group)]):
        return stack
    note = (
        f"{stack.name} has a border that is 0 in every band, so all such pixels are nodata. "
        f"If they are data, add {format_option('nodata', -1)}."
    )
    return replace(stack, zero_fill_groups=tuple(groups)).set_note("zeros", note)


def _iterate_band_groups(stack: Stack) -> Iterator[frozenset[int]]:
    """Yield the band numbers of each multi-band raster, and of the image's one-band rasters."""
    images, first_number = list_image_rasters(stack.rasters), 1
    band_files: set[int] = set()
    for raster in stack.rasters:
        numbers = range(first_number, first_number := first_number + len(raster.bands))
        nodata = raster.bands[0].nodata  # xarray gives every float variable a NaN fill value
        if raster.mask or raster.fill_value is not None or not (nodata is None or np.isnan(nodata)):
            continue
        if len(numbers) > 1:
            yield frozenset(numbers)
        elif any(raster is image for image in images):
            band_files.update(numbers)
    yield frozenset(band_files)


def _has_zero_border(stack: Stack, group: frozenset[int]) -> bool:
    """Return whether a run of zeros lies on an edge, near a corner or the edge's middle."""
    if len(numbers := sorted(group.intersection(stack.numbers))) < 2:
        return False
    stack = replace(stack.select_bands(numbers), mask=None, quality_masks=(), calibration=None)
    rows, cols = stack.grid.shape
    strips = {
        *(Window(row, a, row + 1, b) for row in (0, rows - 1) for a, b in _list_ranges(cols)),
        *(Window(a, col, b, col + 1) for col in (0, cols - 1) for a, b in _list_ranges(rows)),
    }
    for strip in sorted(strips):
        is_zero = stack.find_zero_pixels(stack.read(strip), group).ravel()
        if np.convolve(is_zero, np.ones(_MIN_RUN_LENGTH, int)).max() == _MIN_RUN_LENGTH:
            return True
    return False


def _list_ranges(size: int) -> list[tuple[int, int]]:
    length = min(size, _STRIP_LENGTH)
    return [(start, start + length) for start in (0, (size - length) // 2, size - length)]

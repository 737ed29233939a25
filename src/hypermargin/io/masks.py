"""Pixel masks, from the values of a raster or from polygons."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hypermargin.core.conversion import get_library
from hypermargin.core.errors import InputError
from hypermargin.core.windows import Window
from hypermargin.io.alignment import align_window, check_overlap
from hypermargin.io.drivers.detection import open_rasters
from hypermargin.io.drivers.raster import Raster
from hypermargin.io.grids import Grid
from hypermargin.io.paths import is_path, is_vector, resolve_input_file, split_mask_values


class Mask(Protocol):
    def read(self, grid: Grid, window: Window) -> np.ndarray:
        """Return a boolean array that is True for each pixel of `window` to be used."""


@dataclass(frozen=True)
class ValueRule:
    """Selects the values in the inclusive `ranges`, or all others if `is_inverted`."""

    ranges: tuple[tuple[float, float], ...]
    is_inverted: bool = False

    def select_values(self, values: np.ndarray) -> np.ndarray:
        matches = ((values >= low) & (values <= high) for low, high in self.ranges)
        return np.logical_or.reduce(list(matches)) != self.is_inverted


@dataclass(frozen=True)
class BitRule:
    """Selects the values in which no item of `patterns` has all its bits set."""

    patterns: tuple[int, ...]

    def select_values(self, values: np.ndarray) -> np.ndarray:
        bits = values.astype(np.uint16)
        return np.logical_and.reduce([bits & pattern != pattern for pattern in self.patterns])


@dataclass(frozen=True)
class RasterMask:
    """The pixels whose `bands` all satisfy `rule`; without one, those that are not 0 or nodata."""

    raster: Raster
    rule: ValueRule | BitRule | None = None
    bands: tuple[int, ...] = (0,)

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        return align_window(self._select_pixels, bool, self.raster.grid, grid, window)

    def _select_pixels(self, window: Window) -> np.ndarray:
        stored = self.raster.read_stored(window, self.bands)
        is_selected = stored != 0 if self.rule is None else self.rule.select_values(stored)
        # A value that a rule lists is selected even if the file calls it nodata.
        if self.rule is None or getattr(self.rule, "is_inverted", False):
            nodata_mask = self.raster.find_nodata(stored, window, self.bands)
            is_selected = is_selected if nodata_mask is None else is_selected & ~nodata_mask
        return is_selected.any(axis=2) if self.rule is None else is_selected.all(axis=2)


@dataclass(frozen=True)
class PolygonMask:
    """The pixels inside `polygons`, given in the grid's pixels; or outside, if `is_inverted`."""

    polygons: np.ndarray
    is_inverted: bool = False

    def read(self, grid: Grid, window: Window) -> np.ndarray:
        from hypermargin.io.vectors.rasterization import rasterize_geometries

        values = np.ones(len(self.polygons), int)
        return rasterize_geometries(self.polygons, values, window).astype(bool) != self.is_inverted


def read_mask(source: Any, grid: Grid) -> tuple[Mask, str]:
    """Open a raster or vector mask that overlaps `grid`. Return it, and a note that describes it.

    A path may end in the values to use (``=4-6``) or to exclude (``!=3,8``).
    """
    path, is_inverted, ranges = (
        split_mask_values(source) if is_path(source) else (source, False, ())
    )
    if get_library(path) == "geopandas" or (
        is_path(path) and is_vector(resolve_input_file(path)[0])
    ):
        if ranges:
            raise InputError(f"{path} holds polygons, so it has no values to choose. Omit them.")
        return _read_polygon_mask(path, grid)
    raster, *extra_rasters = open_rasters(path, "mask", grid.shape)
    bands = tuple(index for index, band in enumerate(raster.bands) if not band.is_alpha)
    is_painted = raster.format == "PNG" or (len(bands) == 3 and raster.dtype == np.uint8)
    if extra_rasters or raster.is_lossy or (len(bands) > 1 and not is_painted):
        raise InputError(
            f"{raster.name} is not a valid mask. Give a lossless one-band raster or colour image, "
            "with 0 for excluded pixels."
        )
    check_overlap(f"The mask {raster.name}", raster.grid, grid)
    condition = "is set (not 0)"
    if ranges:
        values = (f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in ranges)
        condition = f"is {'none' if is_inverted else 'one'} of {', '.join(values)}"
    elif raster.format in ("PNG", "GIF", "BMP") and raster.classes:  # a palette, in any order
        colours = {value: item.colour for value, item in raster.classes.items()}
        ranges = tuple((value, value) for value in colours if colours[value] != "#000000")
    mask = RasterMask(raster, ValueRule(ranges, is_inverted) if ranges else None, bands)
    name = raster.path.name if raster.path else raster.name
    return mask, f"Using only the pixels where {name} {condition}."


def _read_polygon_mask(source: Any, grid: Grid) -> tuple[Mask, str]:
    from hypermargin.io.vectors.rasterization import intersects_window
    from hypermargin.io.vectors.reader import read_features

    features = read_features(source)
    polygons = features.project_to_grid(grid)[0]
    if not intersects_window(polygons, Window.from_shape(grid.shape)).any():
        raise InputError(
            f"The mask {features.name} covers {features.format_extent()}, but the scene covers "
            f"{grid.format_extent()}. Give a mask of the same area, or correct its CRS."
        )
    return PolygonMask(polygons), f"Using only the pixels inside {features.name}."

"""The grid of a scene whose files have different grids."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hypermargin.io.alignment import check_overlap
from hypermargin.io.drivers.raster import Raster
from hypermargin.io.grids import Grid

_MIN_FOOTPRINT_OVERLAP = 0.8


def list_image_rasters(rasters: Sequence[Raster]) -> list[Raster]:
    """Return the rasters of the image itself, as opposed to ancillary layers such as a DEM.

    Those have the CRS, the footprint and, if they have one band, the dtype that most bands have.
    """
    candidates = [r for r in rasters if not all(band.is_optional for band in r.bands)] or rasters
    candidates = [r for r in candidates if r.grid.crs] or candidates
    candidates = [r for r in candidates if r.grid.is_georeferenced] or candidates
    if all(raster.grid == candidates[0].grid for raster in candidates):
        group = list(candidates)
    else:
        groups = ([r for r in candidates if _is_same_footprint(r.grid, o.grid)] for o in candidates)
        group = max(groups, key=lambda members: sum(len(raster.bands) for raster in members))
    dtypes = Counter(raster.dtype for raster in group for _ in raster.bands)
    return [r for r in group if len(r.bands) > 1 or r.dtype == dtypes.most_common(1)[0][0]]


def choose_common_grid(rasters: Sequence[Raster]) -> Grid:
    """Return the finest grid of the image rasters, and check that all `rasters` overlap it."""
    images = list_image_rasters(rasters)
    grid = min((raster.grid for raster in images), key=_get_pixel_size)
    for raster in rasters:
        check_overlap(raster.name, raster.grid, grid)
    return grid


def _get_pixel_size(grid: Grid) -> float:
    return float(f"{abs(grid.transform.determinant):.4g}") if grid.transform else np.inf


def _is_same_footprint(first: Grid, second: Grid) -> bool:
    if first.transform is None or second.transform is None:
        return first == second
    if first.needs_reprojection(second.crs):
        return False
    rows, cols = first.shape
    corners = np.array(
        second.to_pixels(*first.to_coordinates([0, cols, 0, cols], [0, 0, rows, rows]))
    )
    low, high, size = corners.min(axis=1), corners.max(axis=1), second.shape[::-1]
    intersection = (np.minimum(high, size) - np.maximum(low, 0)).clip(0).prod()
    return bool(intersection >= _MIN_FOOTPRINT_OVERLAP * max((high - low).prod(), np.prod(size)))

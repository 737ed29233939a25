"""The regions of a class map, as polygons in a GeoPackage.

The map is polygonized in strips. Regions that reach the lower edge of a strip wait for the next
one, so memory follows the size of the largest regions and not of the map.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio.features
import rasterio.warp
import shapely
from affine import Affine
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hypermargin.core.windows import Window
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.grids import WGS84, Grid
from hypermargin.io.vectors.writer import convert_to_coordinates, densify_edges, write_features

_STRIP_PIXELS = 2_000_000


class _Pieces(NamedTuple):
    """Polygons in pixel coordinates, each within one strip."""

    polygons: np.ndarray
    values: np.ndarray
    region_ids: np.ndarray

    def select_items(self, indices: np.ndarray) -> _Pieces:
        return _Pieces(*(array[indices] for array in self))


def write_regions(
    path: Path, read_values: Callable[[Window], np.ndarray], grid: Grid, names: dict[int, str]
) -> None:
    """Write each 8-connected region of the pixel values in `names` as one multipolygon."""
    for index, (regions, values) in enumerate(_iterate_regions(read_values, grid, list(names))):
        fields = {
            "class": np.array([names[value] for value in values.tolist()], object),
            "value": values.astype(np.int32),
            "pixels": shapely.area(regions).astype(np.int64),
        }
        if (areas := _compute_areas(regions, grid)) is not None:
            fields["area_m2"] = areas
        geometries = convert_to_coordinates(regions, grid)
        write_features(path, geometries, fields, grid.crs, "MultiPolygon", append=index > 0)


def polygonize_pixels(positions: np.ndarray) -> shapely.MultiPolygon:
    """Return the outline, in pixel coordinates, of the pixels at the (row, col) `positions`."""
    origin = positions.min(axis=0)
    image = np.zeros(np.ptp(positions, axis=0) + 1, np.uint8)
    image[tuple((positions - origin).T)] = 1
    return polygonize_mask(image, *origin)


def polygonize_mask(mask: np.ndarray, top: int, left: int) -> shapely.MultiPolygon:
    """Return the outline of the pixels of `mask`, whose first is at row `top` and column `left`."""
    polygons = shapely.MultiPolygon(_polygonize_strip(mask.astype(np.uint8), 0, [1])[0].tolist())
    return shapely.transform(polygons, lambda points: np.add(points, (left, top)))


def _iterate_regions(
    read_values: Callable[[Window], np.ndarray], grid: Grid, class_values: list[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each strip, the regions that end in it and their values."""
    (rows, cols), height = grid.shape, max(1, _STRIP_PIXELS // grid.shape[1])
    pending = _Pieces(np.empty(0, object), np.empty(0, int), np.empty(0, int))
    seam = np.empty((0, 4), int)  # the corners along the lower edge of the pending pieces
    for strip in split_window(Window(0, 0, rows, cols), height, cols):
        polygons, values = _polygonize_strip(read_values(strip), strip.top, class_values)
        first_id = pending.region_ids.max(initial=-1) + 1
        pieces = _Pieces(polygons, values, first_id + np.arange(len(polygons)))
        corners = np.concatenate([seam, _list_corners(pieces, strip)])
        merged_ids = _connect_ids(corners, first_id + len(polygons))
        polygons, values, ids = map(np.concatenate, zip(pending, pieces, strict=True))
        pieces = _Pieces(polygons, values, merged_ids[ids])
        seam = corners[(corners[:, 1] == strip.bottom) & (strip.bottom < rows)]
        seam[:, 3] = merged_ids[seam[:, 3]]
        is_pending = np.isin(pieces.region_ids, seam[:, 3])
        pending = pieces.select_items(is_pending)
        yield _assemble_regions(pieces.select_items(~is_pending), strip.top, height)


def _polygonize_strip(
    image: np.ndarray, top: int, class_values: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the 4-connected polygons of `image`, which unlike 8-connected ones are valid."""
    points, ring_sizes, ring_counts, values = [], [0], [0], []
    for geometry, value in rasterio.features.shapes(
        image, np.isin(image, class_values), transform=Affine.translation(0.0, top + 0.5)
    ):
        for ring in geometry["coordinates"]:
            points += ring
            ring_sizes.append(len(ring))
        ring_counts.append(len(geometry["coordinates"]))
        values.append(value)
    if not values:
        return np.empty(0, object), np.empty(0, int)
    # The half pixel keeps the transform from being the identity, of which rasterio warns.
    coordinates, offsets = np.subtract(points, [0, 0.5]), map(np.cumsum, (ring_sizes, ring_counts))
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, coordinates, tuple(offsets))
    return polygons, np.array(values, int)


def _list_corners(pieces: _Pieces, strip: Window) -> np.ndarray:
    """Return the x, y, value and id of each vertex, and of each pixel corner on a strip edge."""
    points, indices = shapely.get_coordinates(pieces.polygons, return_index=True)
    xs, ys = points.T.astype(int)
    is_edge = (indices[1:] == indices[:-1]) & (ys[1:] == ys[:-1])
    starts = np.flatnonzero(is_edge & np.isin(ys[1:], [strip.top, strip.bottom]))
    lengths = np.abs(xs[starts + 1] - xs[starts])
    sources = np.repeat(starts, lengths)
    steps = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    xs = np.concatenate([xs, xs[sources] + steps * np.sign(xs[sources + 1] - xs[sources])])
    ys, indices = (np.concatenate([array, array[sources]]) for array in (ys, indices))
    return np.column_stack([xs, ys, pieces.values[indices], pieces.region_ids[indices]])


def _connect_ids(corners: np.ndarray, id_count: int) -> np.ndarray:
    """Return a new id for each id, which is equal for those with a common corner and value."""
    corners = corners[np.lexsort(corners.T[:3])]
    is_shared = (corners[1:, :3] == corners[:-1, :3]).all(axis=1)
    pairs = corners[1:, 3][is_shared], corners[:-1, 3][is_shared]
    graph = coo_array((np.ones(is_shared.sum(), bool), pairs), shape=(id_count, id_count))
    return connected_components(graph, directed=False)[1]


def _assemble_regions(pieces: _Pieces, top: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the multipolygon and the value of each region that ends in the strip at row `top`."""
    polygons, values, ids = pieces.select_items(np.argsort(pieces.region_ids, kind="stable"))
    if not len(ids):
        return polygons, values
    _, starts, indices = np.unique(ids, return_index=True, return_inverse=True)
    regions, stops = shapely.multipolygons(polygons, indices=indices), [*starts[1:], len(ids)]
    for index in np.flatnonzero(shapely.bounds(regions)[:, 1] < top):
        parts = polygons[starts[index] : stops[index]]
        is_on_seam = (shapely.bounds(parts)[:, [1, 3]] % height == 0).any(axis=1)
        regions[index] = shapely.multipolygons(
            np.concatenate([_dissolve_seams(parts[is_on_seam]), parts[~is_on_seam]])
        )
    return regions, values[starts]


def _dissolve_seams(polygons: np.ndarray) -> np.ndarray:
    """Return the union of `polygons`. No hole reaches a seam, so only the shells are overlaid."""
    rings, polygon_indices = shapely.get_rings(polygons, return_index=True)
    is_shell = np.diff(polygon_indices, prepend=-1) > 0
    shells = shapely.polygons(rings[is_shell])
    parts = shapely.get_parts(shapely.union_all(shells))
    if is_shell.all():
        return parts
    tree = shapely.STRtree(shapely.point_on_surface(shells))
    part_indices, shell_indices = tree.query(parts, "contains")
    hole_indices = part_indices[np.argsort(shell_indices)][polygon_indices[~is_shell]]
    part_rings, ring_indices = shapely.get_rings(parts, return_index=True)
    indices = np.concatenate([ring_indices, hole_indices])
    order = np.argsort(indices, kind="stable")
    return shapely.polygons(
        np.concatenate([part_rings, rings[~is_shell]])[order], indices=indices[order]
    )


def _compute_areas(regions: np.ndarray, grid: Grid) -> np.ndarray | None:
    """Return the areas in m², by the rule of `Grid.compute_pixel_areas`; None without a CRS."""
    if grid.compute_pixel_areas(Window(0, 0, 1, 1)) is None:
        return None
    if grid.uniform_pixel_area or not len(regions):
        return shapely.area(regions) * (grid.uniform_pixel_area or 0.0)
    centre = grid.to_coordinates([grid.shape[1] / 2], [grid.shape[0] / 2])
    (longitude,), (latitude,) = rasterio.warp.transform(grid.crs, WGS84, *centre)
    equal_area_crs = f"+proj=laea +lon_0={longitude} +lat_0={latitude} +datum=WGS84"

    def project_pixels(cols: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rasterio.warp.transform(grid.crs, equal_area_crs, *grid.to_coordinates(cols, rows))

    dense_regions = densify_edges(regions)
    return shapely.area(shapely.transform(dense_regions, project_pixels, interleaved=False))

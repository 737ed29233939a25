"""A layer of features, and its projection onto a scene's pixels."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import rasterio.warp
import shapely
from rasterio.crs import CRS

from hypermargin.core.errors import InputError
from hypermargin.core.text import make_text_key
from hypermargin.io.grids import WGS84, Grid, format_bounds, format_crs
from hypermargin.io.vectors.rasterization import explode_geometries
from hypermargin.io.vectors.writer import convert_to_coordinates, densify_edges

LAYER_FIELD = "layer"
"""The field that holds the name of a feature's layer or KML folder, once layers are merged."""

REFERENCE_FIELD = "reference_class"
"""The field of a sample in which the user records the true class."""

CLASS_FIELD, COLOUR_FIELD = "class", "class_colour"
"""The fields that the labelling page creates. A colour is written as ``#rrggbb``."""

_MAX_EDGE_METRES, _METRES_PER_DEGREE = 500, 111_000
_MAX_ADDED_VERTICES = 1_000_000


@dataclass(frozen=True)
class VectorLayer:
    """A layer's geometries, None where a feature has none, and its fields by name.

    `default_field` is the class field that the format itself defines, and `colours` are keyed by
    its values. The text of `undecoded_fields` is in an unknown encoding. With `is_in_pixels`, x and
    y are columns and rows whatever the scene's georeferencing.
    """

    name: str
    geometries: np.ndarray
    fields: dict[str, np.ndarray]
    crs: CRS | None
    default_field: str | None = None
    colours: dict[str, str] = field(default_factory=dict)
    undecoded_fields: frozenset[str] = frozenset()
    is_in_pixels: bool = False
    notes: tuple[str, ...] = ()

    def find_field(self, name: str) -> str | None:
        """Return the field `name`, in any case or spacing, or as a Shapefile cuts it."""
        fields = {_make_field_key(field): field for field in self.fields}
        return fields.get(_make_field_key(name)) or fields.get(_make_field_key(name[:10]))

    def format_extent(self) -> str:
        xs, ys = shapely.get_coordinates(self.geometries).T
        return format_bounds(xs, ys, self.crs)

    def project_to_grid(self, grid: Grid) -> tuple[np.ndarray, list[str]]:
        """Return the geometries in pixel coordinates of `grid`, and notes on assumptions made."""
        xs, ys = shapely.get_coordinates(self.geometries).T
        if self.is_in_pixels or not len(xs):
            return self.geometries, []
        crs, notes = self._infer_crs(grid)
        if not grid.is_georeferenced:
            if crs and max(np.ptp(xs), np.ptp(ys)) < 1 and len(xs) > 1:
                raise InputError(
                    f"{self.name} covers {self.format_extent()}, but the scene has no "
                    f"georeferencing ({grid.format_extent()}). Georeference the scene, or draw "
                    "on it in pixels."
                )
            pixels = np.column_stack([xs, self._infer_row_sign() * ys])
            note = f"The scene has no georeferencing, so {self.name} is read in pixels."
            return _set_coordinates(self.geometries, pixels), [note]
        try:
            return _project_geometries(self.geometries, crs, grid), notes
        except Exception as error:  # GDAL's error classes are private
            raise InputError(
                f"{self.name} covers {self.format_extent()}, which cannot be projected onto the "
                f"scene, {grid.format_extent()}. "
                "Check its CRS, and that longitude comes before latitude."
            ) from error

    def project_from_grid(self, geometries: np.ndarray, grid: Grid) -> np.ndarray:
        """Convert `geometries` from pixels of `grid` to this layer's coordinates."""
        if not grid.is_georeferenced:
            return shapely.transform(geometries, lambda xy: xy * [1, self._infer_row_sign()])
        crs = self._infer_crs(grid)[0]
        if not grid.needs_reprojection(crs):
            return convert_to_coordinates(geometries, grid)
        return shapely.transform(
            convert_to_coordinates(densify_edges(geometries), grid),
            partial(rasterio.warp.transform, grid.crs, crs),
            interleaved=False,
        )

    def _infer_row_sign(self) -> int:
        """Return the sign of y on a scene without georeferencing. QGIS makes it negative."""
        ys = shapely.get_coordinates(self.geometries)[:, 1]
        return 1 if np.sign(ys).sum() > 0 else -1

    def _infer_crs(self, grid: Grid) -> tuple[CRS | None, list[str]]:
        """Return the CRS of the coordinates, or None for the grid's, and notes on assumptions."""
        points = shapely.get_coordinates(self.geometries)
        if not len(points):
            return self.crs, []
        may_be_degrees = (np.abs(points).max(axis=0) <= (360, 90)).all()
        # GeoJSON reports a geographic CRS even for projected coordinates.
        crs = None if self.crs and self.crs.is_geographic and not may_be_degrees else self.crs
        if not crs and grid.crs and may_be_degrees and not _is_near_origin(grid):
            note = f"Assuming {self.name} is in longitude and latitude ({WGS84})."
            return CRS.from_string(WGS84), [note]
        if bool(crs) == bool(grid.crs):
            return crs, []
        note = f"Assuming {self.name} and the scene are both in {format_crs(crs or grid.crs)}."
        return crs, [note]


def _make_field_key(name: str) -> str:
    return "".join(filter(str.isalnum, make_text_key(name)))


def _is_near_origin(grid: Grid) -> bool:
    """Return whether the grid's own coordinates could be mistaken for degrees."""
    xs, ys = grid.to_coordinates([0, grid.shape[1]], [0, grid.shape[0]])
    return all(values.min() <= 360 and values.max() >= -360 for values in (xs, ys))


def _project_geometries(geometries: np.ndarray, crs: CRS | None, grid: Grid) -> np.ndarray:
    """Return `geometries` in pixels. Edges are straight in `crs`, so they are densified first."""
    if crs and crs.is_geographic:
        points = shapely.get_coordinates(geometries)
        geometries = _set_coordinates(geometries, _unwrap_longitudes(geometries, points))
    if crs and (grid.needs_reprojection(crs) or grid.transform is None):
        unit_metres = _METRES_PER_DEGREE if crs.is_geographic else crs.linear_units_factor[1]
        min_length = np.nansum(shapely.length(geometries)) / _MAX_ADDED_VERTICES
        geometries = _densify_edges(geometries, max(_MAX_EDGE_METRES / unit_metres, min_length))
    xs, ys = shapely.get_coordinates(geometries).T
    points = np.column_stack(grid.project_points(xs, ys, crs))
    if grid.crs and grid.crs.is_geographic:
        points = _unwrap_longitudes(geometries, points)
        # Each part moves as a whole, or one on the opposite meridian would span the globe.
        indices = _list_part_indices(geometries)
        centres = np.bincount(indices, points[:, 0]) / np.bincount(indices)
        points[:, 0] += grid.compute_wrap_shifts(centres)[indices]
    return _set_coordinates(geometries, np.column_stack(grid.to_pixels(*points.T)))


def _densify_edges(geometries: np.ndarray, max_length: float) -> np.ndarray:
    # GEOS would repair an invalid polygon here, and drop one lobe of a figure of eight.
    is_long = shapely.length(geometries) > max_length
    geometries = geometries.copy()
    valid_geometries = shapely.make_valid(geometries[is_long])
    geometries[is_long] = shapely.segmentize(valid_geometries, max_length)
    return geometries


def _unwrap_longitudes(geometries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Remove the jumps of nearly 360° at which an edge crosses the antimeridian."""
    steps = np.diff(points[:, 0], prepend=points[0, 0])
    is_jump = (np.abs(steps) > 350) & (np.abs(steps) < 360)
    if not is_jump.any():
        return points
    indices = _list_part_indices(geometries)
    shifts = np.cumsum(-360 * np.sign(steps) * is_jump)
    return points + np.outer(shifts - shifts[np.searchsorted(indices, indices)], [1, 0])


def _list_part_indices(geometries: np.ndarray) -> np.ndarray:
    """Return, for each vertex, the index of its single-part geometry."""
    return shapely.get_coordinates(explode_geometries(geometries)[0], return_index=True)[1]


def _set_coordinates(geometries: np.ndarray, points: np.ndarray) -> np.ndarray:
    # Distant vertices would overflow GDAL's integers.
    points = np.clip(np.nan_to_num(points, nan=-1e9), -1e9, 1e9)
    return shapely.set_coordinates(geometries.copy(), points)

"""Georeferencing of rasters: pixel coordinates, grid alignment and pixel areas."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import rasterio.warp
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.errors import TransformWarning
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from hypermargin.core.windows import Window

WGS84 = "EPSG:4326"

_ALIGNMENT_TOLERANCE = 0.01  # pixels; headers round their coordinates
_LATTICE_SIZE = 33
# Projections such as UTM are within this relative error, and users expect their nominal areas.
_NOMINAL_AREA_TOLERANCE = 0.005


@dataclass(frozen=True)
class Grid:
    """The size and georeferencing of a raster.

    Attributes
    ----------
    shape : tuple of int
        ``(rows, cols)``.
    crs : rasterio.crs.CRS or None
        The coordinate reference system; None without georeferencing.
    transform : affine.Affine or None
        The mapping from (column, row) to coordinates in `crs`, if it is affine.
    control_points : tuple of tuple
        The ``(row, col, x, y, z)`` of the ground control points, used if there is no `transform`.
    rpcs : rasterio.rpc.RPC or None
        The rational polynomial coefficients, used if there is neither of those.
    """

    shape: tuple[int, int]
    crs: CRS | None = None
    transform: Affine | None = None
    control_points: tuple[tuple[float, ...], ...] = ()
    rpcs: RPC | None = None

    @classmethod
    def from_dataset(cls, dataset: Any) -> Grid:
        """Return the grid of an open rasterio dataset."""
        transform = dataset.transform
        is_valid = np.isfinite(transform[:6]).all() and not transform.is_degenerate
        if is_valid and not transform.is_identity:
            return cls(dataset.shape, dataset.crs or None, transform, rpcs=dataset.rpcs)
        gcps, crs = dataset.gcps
        if gcps:
            points = tuple((gcp.row, gcp.col, gcp.x, gcp.y, gcp.z or 0.0) for gcp in gcps)
            # ENVI's "geo points" are always latitudes and longitudes.
            crs = crs or (CRS.from_string(WGS84) if dataset.driver == "ENVI" else None)
            return cls(dataset.shape, crs, None, points, dataset.rpcs)
        return cls(dataset.shape, dataset.rpcs and CRS.from_string(WGS84), rpcs=dataset.rpcs)

    @property
    def is_georeferenced(self) -> bool:
        """Whether pixels have coordinates, by a transform, control points or RPCs."""
        return self.transform is not None or self._has_sensor_geometry

    @property
    def _has_sensor_geometry(self) -> bool:
        is_determined = len(self.control_points) > 2 if self.control_points else bool(self.rpcs)
        return self.transform is None and is_determined

    def make_profile(self) -> dict[str, Any]:
        """Return the keywords that georeference a new rasterio dataset."""
        profile = {"crs": self.crs, "transform": self.transform, "rpcs": self.rpcs}
        if self.control_points:
            gcps = [GroundControlPoint(*point) for point in self.control_points]
            profile |= {"gcps": gcps, "crs": self.crs or CRS()}
        return profile

    @contextmanager
    def _open_transformer(self) -> Iterator[Any]:
        with (
            rasterio.Env(),
            warnings.catch_warnings(action="ignore", category=TransformWarning),
            GCPTransformer(self.make_profile()["gcps"])
            if self.control_points
            else RPCTransformer(self.rpcs, RPC_PIXEL_ERROR_THRESHOLD=1e-4) as transformer,
        ):
            yield transformer

    def to_coordinates(self, cols: Any, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the x and y coordinates of the fractional pixel positions `cols` and `rows`."""
        if not self._has_sensor_geometry:
            return _apply_transform(self.transform or Affine.identity(), cols, rows)
        with self._open_transformer() as transformer:
            return transformer.xy(np.asarray(rows, float), np.asarray(cols, float), offset="ul")

    def to_pixels(self, xs: Any, ys: Any, crs: CRS | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the fractional columns and rows of points in `crs`, by default the grid's CRS."""
        xs, ys = self.project_points(xs, ys, crs)
        if not self._has_sensor_geometry:
            return _apply_transform(~(self.transform or Affine.identity()), xs, ys)
        with self._open_transformer() as transformer:
            rows, cols = transformer.rowcol(xs, ys, op=np.positive)
        return cols, rows

    def project_points(self, xs: Any, ys: Any, crs: CRS | None) -> tuple[np.ndarray, np.ndarray]:
        """Convert points from `crs` to the grid's CRS."""
        if self.needs_reprojection(crs):
            xs, ys = rasterio.warp.transform(crs, self.crs, xs, ys)
        return np.asarray(xs, float), np.asarray(ys, float)

    def compute_wrap_shifts(self, xs: np.ndarray) -> np.ndarray:
        """Return the multiples of 360° that bring the longitudes `xs` nearest to this grid."""
        if not (self.crs and self.crs.is_geographic):
            return np.zeros_like(xs)
        centre = self.to_coordinates([self.shape[1] / 2], [self.shape[0] / 2])[0]
        return 360 * np.round((centre - xs) / 360)

    def needs_reprojection(self, crs: CRS | None) -> bool:
        """Return whether `crs` and the grid's CRS are different Earth-referenced systems."""
        return bool(
            crs
            and self.crs
            and crs != self.crs
            and _is_earth_referenced(crs)
            and _is_earth_referenced(self.crs)
        )

    def flip_rows(self) -> Grid:
        """Return the grid of the same raster with its rows in reverse order."""
        flip = Affine(1, 0, 0, 0, -1, self.shape[0])
        return replace(self, transform=self.transform and self.transform @ flip)

    def find_offset(self, other: Grid) -> tuple[int, int] | None:
        """Return this grid's origin as a (row, column) of `other`; None unless pixels coincide."""
        if self == other or not (self.is_georeferenced and other.is_georeferenced):
            return (0, 0) if self.shape == other.shape else None
        if other.needs_reprojection(self.crs) or None in (self.transform, other.transform):
            return None
        corners = np.array([[0, self.shape[1], 0], [0, 0, self.shape[0]]])
        xs, ys = self.to_coordinates(*corners)
        if other.compute_wrap_shifts(xs).any():
            return None
        shifts = np.array(other.to_pixels(xs, ys)) - corners
        offset = np.round(shifts[:, :1])
        is_aligned = np.abs(shifts - offset).max() < _ALIGNMENT_TOLERANCE
        return (int(offset[1, 0]), int(offset[0, 0])) if is_aligned else None

    def is_same_grid(self, other: Grid) -> bool:
        """Return whether `other` has the same shape and the same pixel positions."""
        return self.shape == other.shape and self.find_offset(other) == (0, 0)

    def compute_pixel_areas(self, window: Window) -> np.ndarray | None:
        """Return the area of each pixel of `window` in m², or None without a CRS."""
        if self._lattice_areas is None:
            return None
        if area := self.uniform_pixel_area:
            return np.broadcast_to(area, window.shape)
        rows, cols = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        row_weights, column_weights = map(
            _compute_interpolation_weights, (rows, cols), self.shape, strict=True
        )
        return row_weights @ self._lattice_areas @ column_weights.T

    def compute_areas_at(self, positions: np.ndarray) -> np.ndarray | None:
        """Return those areas at the (row, col) `positions`."""
        if self._lattice_areas is None:
            return None
        if area := self.uniform_pixel_area:
            return np.full(len(positions), area)
        row_weights, column_weights = map(
            _compute_interpolation_weights, positions.T, self.shape, strict=True
        )
        return np.einsum("ij,ij->i", row_weights @ self._lattice_areas, column_weights)

    @property
    def uniform_pixel_area(self) -> float | None:
        """The area of every pixel in m², if they all have the same."""
        areas = self._lattice_areas
        return None if areas is None or np.ptp(areas) else float(areas[0, 0])

    @cached_property
    def _lattice_areas(self) -> np.ndarray | None:
        if not (self.is_georeferenced and self.crs and _is_earth_referenced(self.crs)):
            return None
        rows, cols = np.meshgrid(*(_make_lattice_nodes(size) for size in self.shape), indexing="ij")
        areas = self._compute_true_areas(cols.ravel(), rows.ravel())
        if self.crs.is_projected and self.transform is not None:
            nominal = abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2
            if areas is None or np.abs(areas / nominal - 1).max() < _NOMINAL_AREA_TOLERANCE:
                return np.full(rows.shape, nominal)
        return None if areas is None else areas.reshape(rows.shape)

    def _compute_true_areas(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
        """Compute half the cross product of each pixel's diagonals, in geocentric coordinates."""
        corners = []
        for col_offset, row_offset in ((0, 0), (1, 1), (1, 0), (0, 1)):
            xs, ys = self.to_coordinates(cols + col_offset, rows + row_offset)
            try:
                points = rasterio.warp.transform(self.crs, "EPSG:4978", xs, ys, np.zeros(len(xs)))
            except Exception:  # outside the projection's domain; GDAL's error classes are private
                return None
            corners.append(np.transpose(points))
        cross = np.cross(corners[1] - corners[0], corners[3] - corners[2])
        return np.linalg.norm(cross, axis=1) / 2 if np.isfinite(cross).all() else None

    def format_extent(self) -> str:
        """Return the grid's coordinate ranges as text, for messages."""
        rows, cols = self.shape
        xs, ys = self.to_coordinates([0, cols, 0, cols], [0, 0, rows, rows])
        text = format_bounds(xs, ys, self.crs)
        return text if self.is_georeferenced else f"{text}, in pixels"

    def format_summary(self) -> str:
        """Return the CRS and the pixel size as text."""
        if self._has_sensor_geometry:
            point_count = len(self.control_points)
            geometry = f"{point_count} ground control points" if point_count else "RPCs"
            return f"{format_crs(self.crs)}, by {geometry}"
        if self.transform is None:
            return "no georeferencing"
        a, b, _, d, e, _ = self.transform[:6]
        unit = f" {self.crs.units_factor[0]}" if self.crs and _is_earth_referenced(self.crs) else ""
        size = f"pixels of {np.hypot(a, d):.6g} × {np.hypot(b, e):.6g}{unit}"
        return f"{format_crs(self.crs)}, {size}{', rotated' if b or d else ''}"


def format_crs(crs: CRS | None) -> str:
    if not crs:
        return "no CRS"
    authority = crs.to_authority()
    return ":".join(authority) if authority else crs.to_wkt().split('"')[1]


def format_bounds(xs: Any, ys: Any, crs: CRS | None) -> str:
    text = f"x {np.min(xs):.8g} to {np.max(xs):.8g}, y {np.min(ys):.8g} to {np.max(ys):.8g}"
    return f"{text} ({format_crs(crs)})" if crs else text


def _is_earth_referenced(crs: CRS) -> bool:
    return crs.is_geographic or crs.is_projected


def _apply_transform(transform: Affine, xs: Any, ys: Any) -> tuple[np.ndarray, np.ndarray]:
    a, b, c, d, e, f = transform[:6]
    xs, ys = np.asarray(xs, float), np.asarray(ys, float)
    return a * xs + b * ys + c, d * xs + e * ys + f


def _make_lattice_nodes(size: int) -> np.ndarray:
    return np.linspace(0, size - 1, _LATTICE_SIZE)


def _compute_interpolation_weights(indices: np.ndarray, size: int) -> np.ndarray:
    """Return the linear interpolation weights from lattice nodes to the pixel `indices`."""
    positions = indices * (_LATTICE_SIZE - 1) / max(size - 1, 1)
    return np.clip(1 - np.abs(positions[:, None] - np.arange(_LATTICE_SIZE)), 0, None)

"""Rasterization of polygons, lines and points that are in pixel coordinates."""

import warnings

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from hypermargin.core.windows import Window

_MIN_MULTIPART_TYPE_ID = 4  # Shapely's multi-part geometry types have ids from this value


def explode_geometries(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-empty single-part geometries, and each one's index in `geometries`."""
    parts, source_indices = shapely.get_parts(geometries, return_index=True)
    while (shapely.get_type_id(parts) >= _MIN_MULTIPART_TYPE_ID).any():
        parts, indices = shapely.get_parts(parts, return_index=True)
        source_indices = source_indices[indices]
    is_nonempty = ~shapely.is_empty(parts)
    return parts[is_nonempty], source_indices[is_nonempty]


def intersects_window(geometries: np.ndarray, window: Window) -> np.ndarray:
    """Return the mask of `geometries` whose bounding box intersects `window`."""
    left, top, right, bottom = shapely.bounds(geometries).T
    return (
        (right >= window.left)
        & (left < window.right)
        & (bottom >= window.top)
        & (top < window.bottom)
    )


def rasterize_geometries(
    geometries: np.ndarray, values: np.ndarray, window: Window, dtype: type = np.uint16
) -> np.ndarray:
    """Return for each pixel the value of the last geometry that covers its centre, or 0."""
    is_in_window = intersects_window(geometries, window)
    if not is_in_window.any():
        return np.zeros(window.shape, dtype)
    with warnings.catch_warnings(action="ignore"):
        return rasterio.features.rasterize(
            zip(geometries[is_in_window], values[is_in_window].tolist(), strict=True),
            window.shape,
            transform=Affine.translation(window.left, window.top),
            dtype=dtype,
        )


def replace_subpixel_polygons(parts: np.ndarray, window: Window) -> np.ndarray:
    """Replace each polygon in `window` that contains no pixel centre with an interior point."""
    parts = parts.copy()
    indices = np.flatnonzero(
        (shapely.get_dimensions(parts) == 2) & intersects_window(parts, window)
    )
    interior_points = shapely.point_on_surface(parts[indices])
    centres = np.floor(shapely.get_coordinates(interior_points)) + 0.5
    for i in np.flatnonzero(~shapely.contains_xy(parts[indices], *centres.T)):
        left, top, right, bottom = np.floor(parts[indices[i]].bounds).astype(int).tolist()
        box = Window(top, left, bottom + 1, right + 1).expand(0, window.shape)
        if not rasterize_geometries(parts[indices[i : i + 1]], np.ones(1, int), box).any():
            parts[indices[i]] = interior_points[i]
    return parts

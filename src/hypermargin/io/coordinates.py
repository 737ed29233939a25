"""Conversion between a `Grid` and the coordinates of an xarray DataArray."""

import re
import warnings
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.rpc import RPC

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.io.grids import WGS84, Grid

_ROLE_PATTERNS = {
    "x": re.compile(
        r"x(c|dim)?|lon|long|longitude|easting|col(umn)?s?|crosstrack|degrees?_?e(ast)?|.*_x_coord.*"
    ),
    "y": re.compile(
        r"y(c|dim)?|lat|latitude|northing|rows?|downtrack|degrees?_?n(orth)?|.*_y_coord.*"
    ),
}
_MAX_SPACING_ERROR = 0.25  # pixels; float32 coordinates are rounded
_CONTROL_POINTS_PER_AXIS = 9


def find_spatial_role(array: Any, dim: Hashable) -> str | None:
    """Return "x" or "y" if the name or the attributes of the coordinate `dim` say so."""
    attributes = array.coords[dim].attrs if dim in array.coords else {}
    for text in (*(attributes.get(key) for key in ("axis", "standard_name", "units")), dim):
        for role, pattern in _ROLE_PATTERNS.items():
            if pattern.fullmatch(str(text).lower()):
                return role
    return None


def read_grid(array: Any, y_dim: Hashable, x_dim: Hashable, name: str) -> Grid:
    """Return the grid of `array`. Its coordinates come first, since they survive slicing."""
    import rioxarray  # noqa: F401  (registers the `rio` accessor)

    shape, dims = (array.sizes[y_dim], array.sizes[x_dim]), (x_dim, y_dim)
    with warnings.catch_warnings(action="ignore"):
        accessor = array.drop_vars(dims, errors="ignore").rio.set_spatial_dims(*dims)
        crs, stored = accessor.rio.crs, accessor.rio.transform()
        gcps, rpcs = accessor.rio.get_gcps(), accessor.rio.get_rpcs()
    mapping_name = array.attrs.get("grid_mapping")
    if not crs and isinstance(mapping_name, str) and mapping_name not in array.coords:
        raise InputError(
            f"{name} has lost its grid mapping '{mapping_name}', and so its CRS. Give the whole "
            'Dataset, or open the file with decode_coords="all".'
        )
    has_coordinates = all(
        dim in array.coords and (crs or gcps or find_spatial_role(array, dim)) for dim in dims
    )
    if not (has_coordinates or "xc" in array.coords) and (gcps or rpcs or not stored.is_identity):
        _check_unsliced(array, shape, name)
    if stored.b or stored.d:
        return _snap_grid(Grid(shape, crs, _fit_rotated_transform(array, dims) or stored), stored)
    if not has_coordinates:
        if not stored.is_identity:
            return Grid(shape, crs, stored)
        if gcps or rpcs:
            return _make_sensor_grid(shape, crs, gcps, rpcs, Affine.identity())
        return _read_swath_grid(array, y_dim, x_dim)
    (x_start, x_step), (y_start, y_step) = (
        _fit_axis(array.coords[dim], step, crs, name)
        for dim, step in zip(dims, (stored.a, stored.e), strict=True)
    )
    transform = Affine(x_step, 0, x_start - x_step / 2, 0, y_step, y_start - y_step / 2)
    if (gcps or rpcs) and stored.is_identity:  # the coordinates are the file's pixels
        return _make_sensor_grid(shape, crs, gcps, rpcs, transform)
    if not crs and _is_geographic(array.coords[x_dim]):
        crs = CRS.from_string(WGS84)
    if not crs and (x_step, y_step) == (1, 1):  # the coordinates are pixel indices
        return Grid(shape)
    # stackstac, which sets this attribute, labels each pixel by its corner.
    corner_grid = Grid(shape, crs, transform @ Affine.translation(0.5, 0.5))
    is_by_corner = "transform" in array.attrs and corner_grid.find_offset(Grid((0, 0), crs, stored))
    return _snap_grid(corner_grid if is_by_corner else Grid(shape, crs, transform), stored)


def _check_unsliced(array: Any, shape: tuple[int, int], name: str) -> None:
    """Raise `InputError` if rioxarray's `array`, which has no coordinates, is part of its file."""
    if "rasterio_dtype" in array.encoding and Path(array.encoding.get("source", "")).is_file():
        with (
            warnings.catch_warnings(action="ignore"),
            rasterio.open(array.encoding["source"]) as file,
        ):
            if file.shape != shape:
                raise InputError(
                    f"{name} is a slice of {file.name} without x and y coordinates, so its "
                    f"position is lost. Give the whole scene, with {format_option('mask')}."
                )


def _snap_grid(grid: Grid, stored: Affine) -> Grid:
    """Return `grid` with the exact `stored` transform, shifted, if their pixels coincide."""
    offset = grid.find_offset(Grid((0, 0), grid.crs, stored))
    return replace(grid, transform=stored @ Affine.translation(*offset[::-1])) if offset else grid


def _fit_rotated_transform(array: Any, dims: tuple[Hashable, Hashable]) -> Affine | None:
    """Return the transform of rioxarray's 2-D pixel centres, if `array` has them."""
    if not {"xc", "yc"} <= array.coords.keys() or min(array.sizes[dim] for dim in dims) < 2:
        return None
    corners = [array.coords[key].transpose(*dims)[:2, :2].values for key in ("xc", "yc")]
    terms = [(c[1, 0] - c[0, 0], c[0, 1] - c[0, 0], c[0, 0]) for c in corners]
    return Affine(*terms[0], *terms[1]) @ Affine.translation(-0.5, -0.5)


def _make_sensor_grid(
    shape: tuple[int, int], crs: CRS | None, gcps: Any, rpcs: Any, to_file_pixels: Affine
) -> Grid:
    """Return the grid of a slice of a file that has control points or RPCs."""
    inverse = ~to_file_pixels
    points = tuple(
        (*(inverse @ (gcp.col, gcp.row))[::-1], gcp.x, gcp.y, gcp.z or 0.0) for gcp in gcps or ()
    )
    if rpcs:  # their pixels count from the centre of the first
        col, row = inverse @ (rpcs.samp_off + 0.5, rpcs.line_off + 0.5)
        scales = {
            "samp_scale": rpcs.samp_scale * inverse.a,
            "line_scale": rpcs.line_scale * inverse.e,
        }
        rpcs = RPC(**rpcs.to_dict() | scales | {"samp_off": col - 0.5, "line_off": row - 0.5})
    return Grid(shape, crs if points else CRS.from_string(WGS84), None, points, rpcs)


def _is_geographic(coordinate: Any) -> bool:
    texts = (coordinate.name, *(coordinate.attrs.get(key) for key in ("units", "standard_name")))
    return any(re.fullmatch(r"(lon|lat)\w*|degrees?_?[en]\w*", str(text).lower()) for text in texts)


def _unpack_values(coordinate: Any) -> np.ndarray:
    attributes, values = coordinate.attrs, coordinate.values.astype(float)
    return values * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)


def _fit_axis(
    coordinate: Any, stored_step: float, crs: CRS | None, name: str
) -> tuple[float, float]:
    """Return the first pixel centre and the pixel size, or raise if the spacing is irregular."""
    values = _unpack_values(coordinate)
    if _is_geographic(coordinate):
        values = np.unwrap(values, period=360)
    elif crs and crs.is_projected and coordinate.attrs.get("units") == "km":
        values = values * 1000 / crs.linear_units_factor[1]
    step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else stored_step
    errors = np.abs(values - values[0] - step * np.arange(len(values)))
    if not errors.max() < _MAX_SPACING_ERROR * abs(step):
        raise InputError(
            f"The coordinate '{coordinate.name}' of {name} is not evenly spaced, so a map cannot "
            "have its grid. Resample it to a regular grid, or drop the coordinate."
        )
    return float(values[0]), float(step)


def _read_swath_grid(array: Any, y_dim: Hashable, x_dim: Hashable) -> Grid:
    """Return a grid with control points from 2-D longitudes and latitudes, if there are any."""
    shape = array.sizes[y_dim], array.sizes[x_dim]
    rows, cols = (
        np.unique(np.linspace(0, size - 1, _CONTROL_POINTS_PER_AXIS).astype(int)) for size in shape
    )
    samples = {
        find_spatial_role(array, key): _unpack_values(
            coordinate.transpose(y_dim, x_dim)[rows, cols]
        ).ravel()
        for key, coordinate in array.coords.items()
        if set(coordinate.dims) == {y_dim, x_dim} and _is_geographic(coordinate)
    }
    if not {"x", "y"} <= samples.keys():
        return Grid(shape)
    positions = (mesh.ravel() + 0.5 for mesh in np.meshgrid(rows, cols, indexing="ij"))
    points = np.column_stack([*positions, samples["x"], samples["y"], 0 * samples["x"]])
    points = points[(np.abs(points[:, 2]) <= 360) & (np.abs(points[:, 3]) <= 90)]
    points[:, 2] = np.unwrap(points[:, 2], period=360)
    return Grid(shape, CRS.from_string(WGS84), None, tuple(map(tuple, points.tolist())))


def make_data_array(values: np.ndarray, grid: Grid, name: str, attributes: dict[str, Any]) -> Any:
    """Return the ``(rows, cols)`` `values` as a DataArray with rioxarray's georeferencing."""
    import xarray
    from rioxarray.rioxarray import affine_to_coords

    rows, cols = grid.shape
    coordinates: dict[str, Any] = (
        affine_to_coords(grid.transform, cols, rows) if grid.transform else {}
    )
    if grid.is_georeferenced and grid.transform is None:  # pixel centres, which survive slicing
        coordinates = {"y": np.arange(rows) + 0.5, "x": np.arange(cols) + 0.5}
    if grid.transform and (grid.transform.b or grid.transform.d):
        coordinates = {f"{key}c": (("y", "x"), mesh) for key, mesh in coordinates.items()}
    array = xarray.DataArray(values, coordinates, ("y", "x"), name, attributes)
    if grid.crs:
        array = array.rio.write_crs(grid.crs)
    if grid.transform:
        array = array.rio.write_transform(grid.transform).rio.write_coordinate_system()
    if grid.control_points:
        array = array.rio.write_gcps(grid.make_profile()["gcps"], grid.crs)
    return array.rio.write_rpcs(grid.rpcs) if grid.rpcs else array

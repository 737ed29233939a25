"""Writing of features to a GeoPackage or GeoJSON file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from hypermargin.core.errors import InputError
from hypermargin.io.grids import Grid

_MAX_EDGE_PIXELS = 16  # for grids on which a row of pixels is not straight


def write_features(
    path: Path,
    geometries: np.ndarray,
    fields: dict[str, np.ndarray],
    crs: CRS | None,
    geometry_type: str = "Unknown",
    append: bool = False,
) -> None:
    """Write one layer, named after the file, directly to `path`."""
    with wrap_gdal_errors():
        pyogrio.raw.write(
            path,
            shapely.to_wkb(geometries),
            list(fields.values()),
            list(fields),
            layer=path.stem,
            driver=get_driver(path),
            geometry_type=geometry_type,
            crs=format_layer_crs(crs, path),
            append=append,
        )


def get_driver(path: Path) -> str:
    return "GPKG" if path.suffix.lower() == ".gpkg" else "GeoJSON"


def format_layer_crs(crs: CRS | None, path: Path) -> str:
    """Return `crs` as GDAL takes it, or raise `InputError` if `path` cannot hold it."""
    if not crs:
        return 'LOCAL_CS["Undefined Cartesian SRS"]'
    if get_driver(path) == "GPKG":
        return crs.to_wkt()
    # GeoJSON holds only a code, which GDAL does not infer from WKT. An inexact match ignores a
    # custom datum shift, and would displace the features.
    has_datum_shift = crs.to_wkt(version="WKT2_2019").startswith("BOUNDCRS")
    authority = crs.to_authority(100) if has_datum_shift else crs.to_authority()
    if not authority:
        raise InputError(
            f"GeoJSON cannot hold an unregistered CRS. Write {path.stem}.gpkg instead."
        )
    return ":".join(authority)


@contextmanager
def wrap_gdal_errors() -> Iterator[None]:
    """Convert pyogrio's errors in the block to `OSError`."""
    try:
        yield
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error).rstrip(".")) from error


def densify_edges(geometries: np.ndarray) -> np.ndarray:
    """Add vertices to `geometries` in pixels, so that their edges can bend in another system."""
    return shapely.segmentize(geometries, _MAX_EDGE_PIXELS)


def convert_to_coordinates(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    """Convert `geometries` from the pixels of `grid` to its coordinates."""
    if not grid.is_georeferenced:  # QGIS shows the rows of such an image at negative y
        return shapely.transform(geometries, lambda points: points * [1, -1])
    if not len(geometries):
        return geometries
    if grid.transform is None:
        geometries = densify_edges(geometries)
    return shapely.transform(geometries, grid.to_coordinates, interleaved=False)

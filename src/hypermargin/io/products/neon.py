"""NEON's airborne surface reflectance: one HDF5 file for each tile or flight line."""

from dataclasses import replace
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from hypermargin.io.drivers.raster import Band, Raster
from hypermargin.io.grids import Grid
from hypermargin.io.masks import RasterMask, ValueRule
from hypermargin.io.products.product import Product, ProductFiles, find_bands_in_ranges

ANCHOR_PATTERN = r"NEON_[^/]*reflectance[^/]*\.h5"

_CUBE = "Reflectance/Reflectance_Data"
_CLOUD_MAP = "Metadata/Ancillary_Imagery/Haze_Cloud_Water_Map"
# ATCOR's classes of cirrus and cloud. Its shadow classes are mostly those of trees and buildings.
_CLOUD_RULE = ValueRule(((2, 4), (8, 10), (15, 16), (18, 19)), is_inverted=True)


def has_layout(file: Any) -> bool:
    """Return whether the open HDF5 `file` is such a product."""
    return any(f"{site}/{_CUBE}" in file for site in file)


def open_product(files: ProductFiles) -> Product:
    from hypermargin.io.drivers.hdf5 import decode_text, make_store, open_file, read_bands

    path = files.get_local_path(files.anchor)
    with open_file(path) as file:
        cube = next(file[f"{site}/{_CUBE}"] for site in file if f"{site}/{_CUBE}" in file)
        group = cube.parent
        epsg_code, map_info = (
            decode_text(group[f"Metadata/Coordinate_System/{key}"][()])
            for key in ("EPSG Code", "Map_Info")
        )
        grid = Grid(cube.shape[:2], CRS.from_epsg(int(float(epsg_code))), _parse_map_info(map_info))
        bands = read_bands(cube, files.name, cube.shape[2])
        windows = [value for key, value in group.attrs.items() if key.startswith("Band_Window_")]
        is_bad = find_bands_in_ranges(np.array([band.wavelength for band in bands], float), windows)
        bands = tuple(
            band._replace(name=f"B{index + 1}", is_bad=bool(is_bad[index]))
            for index, band in enumerate(bands)
        )
        store = make_store(path, cube, (0, 1, 2))
        raster = Raster(files.name, path, "HDF5", store, cube.dtype, grid, bands)
        if _CLOUD_MAP not in group:
            return Product("NEON", [raster])
        clouds = group[_CLOUD_MAP]
        if clouds.shape != grid.shape:
            raise ValueError(f"{clouds.name} has the shape {clouds.shape}, not {grid.shape}")
        store = make_store(path, clouds, (0, 1))
        layer = replace(raster, store=store, dtype=clouds.dtype, bands=(Band(),))
    return Product("NEON", [raster], [RasterMask(layer, _CLOUD_RULE)], "clouds and cirrus")


def _parse_map_info(text: str) -> Affine:
    """Convert ENVI's "map info", whose tie point is a pixel corner that counts from 1."""
    items = text.split(",")
    col, row, x, y, width, height = map(float, items[1:7])
    if len(items) > 11 and float(items[11].rpartition("=")[2]):
        raise ValueError(f"its Map_Info has the rotation {items[11].strip()}, which is unsupported")
    return Affine(width, 0, x - (col - 1) * width, 0, -height, y + (row - 1) * height)

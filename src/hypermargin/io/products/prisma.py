"""PRISMA Level-2D products: ASI's HDF5 file with a VNIR cube and a SWIR cube."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from hypermargin.core.windows import Window
from hypermargin.io.drivers.raster import Band, Raster, get_cube_shape
from hypermargin.io.drivers.stores import Store
from hypermargin.io.grids import Grid
from hypermargin.io.products.product import Product, ProductFiles

ANCHOR_PATTERN = r"PRS_L2D[^/]*\.he5"

_FIELDS = "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields"
_AXES = (0, 2, 1)  # the cubes are (rows, bands, cols)


@dataclass(frozen=True)
class _ReorderedStore:
    """The bands `indices` of `source`, in that order."""

    source: Store
    indices: tuple[int, ...]

    @property
    def block_rows(self) -> int:
        return self.source.block_rows

    def read(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        indices, order = np.unique(np.take(self.indices, bands), return_inverse=True)
        return self.source.read(window, indices.tolist()).take(order, axis=2)


def has_layout(file: Any) -> bool:
    """Return whether the open HDF5 `file` is such a product."""
    return f"{_FIELDS}/VNIR_Cube" in file


def open_product(files: ProductFiles) -> Product:
    from hypermargin.io.drivers.hdf5 import open_file

    path = files.get_local_path(files.anchor)
    with open_file(path) as file:
        rasters = [_open_cube(file, path, files.name, region) for region in ("Vnir", "Swir")]
        notes = ["A PRISMA L2D product has no cloud mask, so clouds are mapped as ground."]
        if "L2ScaleVnirMax" not in file.attrs:
            notes.append(f"{files.name} has no L2Scale attributes, so its values are unscaled.")
    if not rasters[0].grid.is_georeferenced:
        notes.append(f"{files.name} has no corner coordinates, so it is not georeferenced.")
    return Product("PRISMA L2D", rasters, notes=notes)


def _open_cube(file: Any, path: Path, name: str, region: str) -> Raster:
    """Open one cube, with its bands by rising wavelength and without the unused ones."""
    from hypermargin.io.drivers.hdf5 import make_store

    cube, attributes = file[f"{_FIELDS}/{region.upper()}_Cube"], file.attrs
    rows, cols, band_count = get_cube_shape(cube.shape, _AXES)
    wavelengths = np.round(np.asarray(attributes[f"List_Cw_{region}"], float), 4)
    if len(wavelengths) != band_count:
        raise ValueError(f"List_Cw_{region} has {len(wavelengths)} values for {band_count} bands")
    is_bad = np.equal(attributes.get(f"List_Cw_{region}_Flags", [1] * band_count), 0)
    low = _get_number(attributes, f"L2Scale{region}Min", 0)
    scale = (_get_number(attributes, f"L2Scale{region}Max", 65535) - low) / 65535
    indices = [int(index) for index in np.argsort(wavelengths) if wavelengths[index] > 0]
    bands = tuple(
        Band(
            None,
            scale,
            low,
            float(wavelengths[i]),
            bool(is_bad[i]),
            name=f"{region.upper()}{i + 1}",
        )
        for i in indices
    )
    store = _ReorderedStore(make_store(path, cube, _AXES), tuple(indices))
    grid = _read_grid(attributes, rows, cols)
    return Raster(name, path, "HDF5", store, cube.dtype, grid, bands, fill_value=0)


def _get_number(attributes: Any, key: str, default: float = np.nan) -> float:
    return float(np.ravel(attributes.get(key, default))[0])


def _read_grid(attributes: Any, rows: int, cols: int) -> Grid:
    """Return the grid from the corner attributes, which are pixel centres in float32."""
    left, top, right, bottom = (
        _get_number(attributes, f"Product_{corner}corner_{axis}")
        for corner in ("UL", "LR")
        for axis in ("easting", "northing")
    )
    if np.isnan([left, top]).any():
        return Grid((rows, cols))
    size = 30 if np.isnan(right + bottom) else round((right - left) / max(cols - 1, 1)) or 30
    if abs(abs(right - left) - 30 * cols) < 1:  # a writer that gives the outer edges
        size, left, top = 30, left + 15, top - 15
    transform = Affine(size, 0, left - size / 2, 0, -size, top + size / 2)
    return Grid((rows, cols), CRS.from_epsg(int(_get_number(attributes, "Epsg_Code"))), transform)

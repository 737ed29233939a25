"""netCDF files of every version, through xarray."""

import warnings
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray

from hypermargin.core.errors import InputError
from hypermargin.io.drivers.labelled_arrays import FileOrigin, library_lock, open_labelled
from hypermargin.io.drivers.raster import ArrayRequest, Raster


@dataclass(frozen=True)
class _VariableReader:
    """The stored values of a variable. The file is open only while a slice is read."""

    path: Path
    key: str
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        with netCDF4.Dataset(self.path) as file:
            variable = file[self.key]
            variable.set_auto_maskandscale(False)
            return variable[index]


def open_netcdf(file: Path, request: ArrayRequest) -> list[Raster]:
    path = file.absolute()
    _check_complete(file)
    with library_lock, warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
        groups = xarray.open_groups(
            path,
            engine="netcdf4",
            mask_and_scale=False,
            decode_times=False,
            decode_timedelta=False,
            decode_coords="all",
        )
        for dataset in groups.values():
            cleanup.enter_context(dataset)

        def make_reader(key: str) -> _VariableReader:
            group, _, variable = key.rpartition("/")
            return _VariableReader(path, key, groups[f"/{group}"][variable].shape)

        # A group inherits the coordinates of the root.
        root = groups["/"]
        datasets = {
            group: dataset.assign_coords(
                {
                    dim: root.coords[dim].variable
                    for dim, size in dataset.sizes.items()
                    if dim in root.coords and dim not in dataset.coords and root.sizes[dim] == size
                }
            )
            for group, dataset in groups.items()
        }
        # GDAL writes the last row first, even if there are no coordinates to show it.
        origin = FileOrigin(path, make_reader, is_bottom_up="GDAL" in root.attrs)
        return open_labelled(datasets, str(file), request, origin)


def _check_complete(file: Path) -> None:
    """Reject a truncated classic file, which the netCDF library would pad with zeros."""
    with file.open("rb") as stream:
        if stream.read(4) not in (b"CDF\x01", b"CDF\x02"):
            return
    import scipy.io

    # A failed reader warns when it is garbage-collected, so its exception must not propagate.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, TypeError, LookupError):
        scipy.io.netcdf_file(file, mmap=True).close()
        return
    raise InputError(f"{file} is truncated or damaged. Copy or export it again.")

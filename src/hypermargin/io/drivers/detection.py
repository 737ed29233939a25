"""The entry point for rasters: format detection, and dispatch to the format's reader."""

import os
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.io import DatasetReader, DatasetReaderBase

from hypermargin.core.conversion import get_library
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.io.drivers import arrays, envi
from hypermargin.io.drivers.gdal import open_dataset, open_gdal, wrap_dataset
from hypermargin.io.drivers.raster import ArrayRequest, Raster, check_data_size, choose_array
from hypermargin.io.model.archive import is_model_file
from hypermargin.io.paths import (
    ENVI_DATA_EXTENSIONS,
    PathLike,
    find_data_files,
    find_header,
    get_related_files,
    is_tiff,
    is_vector,
    resolve_input_file,
    wrap_read_errors,
)

_HDF5_MAGIC = b"\x89HDF"


def open_rasters(
    source: Any,
    role: str = "scene",
    layer_shape: tuple[int, ...] | None = None,
    band_axis: int | None = None,
) -> list[Raster]:
    """Open a file or an in-memory image as one raster, or as one for each page or variable.

    `source` is ``FILE``, ``FILE:NAME``, an ndarray, a DataArray, a Dataset or an open rasterio
    dataset. `role` names an in-memory source in messages. See `ArrayRequest` for the others.
    """
    request = ArrayRequest(None, layer_shape, band_axis)
    if isinstance(source, np.ndarray):
        return [arrays.open_array(source, f"the {role} array", request)]
    if get_library(source) == "xarray":
        return _open_xarray(source, f"the {role} {type(source).__name__}", request)
    if isinstance(source, DatasetReaderBase):
        _reject_band_axis(source.name, request)
        return [_open_dataset_object(source)]
    file, array_name = resolve_input_file(source)
    with wrap_read_errors(file, "an image"):
        return _open_file(file, request._replace(name=array_name))


def is_hdf5_file(file: Path) -> bool:
    with file.open("rb") as stream:
        prefix = stream.read(516)
    return _HDF5_MAGIC in (prefix[:4], prefix[512:])


def _open_xarray(source: Any, name: str, request: ArrayRequest) -> list[Raster]:
    from hypermargin.io.drivers.labelled_arrays import open_labelled

    with wrap_read_errors(name, "an image"):
        if hasattr(type(source), "subtree"):  # a DataTree
            groups = {node.path: node.to_dataset() for node in source.subtree}
        else:
            groups = {
                "": source if hasattr(source, "data_vars") else source.to_dataset(name="values")
            }
        return open_labelled(groups, name, request)


def _open_dataset_object(dataset: Any) -> Raster:
    """Open a dataset's file again if it has one, so that threads and clusters can read it."""
    with wrap_read_errors(dataset.name, "an image"):
        if type(dataset) is DatasetReader and os.path.isfile(dataset.name):  # noqa: PTH113
            rasters = open_rasters(dataset.name)
            if len(rasters) == 1 and rasters[0].grid.shape == dataset.shape:  # not an overview
                return rasters[0]
        if dataset.closed:
            raise InputError(f"The dataset {dataset.name} is closed. Use it inside its with block.")
        return wrap_dataset(dataset)


def _open_file(file: Path, request: ArrayRequest) -> list[Raster]:
    if is_vector(file) and file.suffix.lower() != ".zip":
        raise InputError(f"{file} is a file of polygons or points. Give an image here.")
    if (raster := _open_envi(file)) is not None:
        _reject_array_name(file, request.name)
        _reject_band_axis(file, request)
        return [raster]
    with file.open("rb") as stream:
        prefix = stream.read(24)
    if prefix.startswith(b"\x93NUMPY"):
        _reject_array_name(file, request.name)
        return [arrays.open_npy(file.absolute(), str(file), request)]
    if is_hdf5_file(file):
        from hypermargin.io.drivers import hdf5

        if not hdf5.is_netcdf4(file):
            return [hdf5.open_hdf5(file, request)]
    if prefix.startswith(b"CDF") or is_hdf5_file(file):
        from hypermargin.io.drivers.netcdf import open_netcdf

        return open_netcdf(file, request)
    if prefix.startswith(b"MATLAB") or file.suffix.lower() == ".mat":
        from hypermargin.io.drivers.matlab import open_matlab

        return [open_matlab(file, request)]
    if is_model_file(file):
        raise InputError(f"{file} is a model, not an image. Check the order of the files.")
    if prefix.startswith(b"PK"):
        if not (shapes := arrays.read_npz_shapes(file)):
            raise InputError(
                f"{file} is an archive without NumPy arrays or a sensor product. Unpack it first."
            )
        return [arrays.open_archived_array(file, request, "NumPy", shapes, arrays.read_npz_array)]
    _check_complete(file, prefix)
    return _open_with_gdal(file, request)


def _reject_array_name(file: Path, array_name: str | None) -> None:
    if array_name is not None:
        raise InputError(f"{file} contains one unnamed image. Remove ':{array_name}'.")


def _reject_band_axis(name: PathLike, request: ArrayRequest) -> None:
    if request.band_axis is not None:
        raise InputError(f"{name} states its own axes. Omit {format_option('band_axis')}.")


def _open_envi(file: Path) -> Raster | None:
    """Open a file that has a header, with GDAL if it is not ENVI. Return None without one."""
    is_header = file.suffix.lower() == ".hdr"
    header = file if is_header else find_header(file)
    if header is None:
        return None
    data_file = _resolve_data_file(header) if is_header else file
    if is_tiff(data_file):
        return envi.apply_tiff_header(open_gdal(data_file.absolute(), str(file)), header)
    fields = envi.read_header(header)
    with data_file.open("rb") as stream:
        is_self_describing = stream.read(16).startswith((b"EHFA_HEADER_TAG", b"II*\0\x08\0\0\0"))
    if fields is None or is_self_describing:
        return open_gdal(data_file.absolute(), str(file))
    return envi.open_envi(data_file.absolute(), header, fields, str(file))


def _resolve_data_file(header: Path) -> Path:
    data_files = find_data_files(header)
    if len(data_files) > 1:
        names = " or ".join(file.name for file in data_files)
        raise InputError(f"{header} could describe {names}. Name the data file instead.")
    if not data_files:
        raise InputError(
            f"{header} is {envi.describe_header(header)} without its data file. Put the data "
            f"in the header's directory, named {header.stem} with an extension such as .img or "
            ".dat, or with none."
        )
    return data_files[0]


def _open_with_gdal(file: Path, request: ArrayRequest) -> list[Raster]:
    with open_dataset(file.absolute()) as dataset:
        subdatasets, band_count = dataset.tags(ns="SUBDATASETS"), dataset.count
        # GDAL does not report the pages of a truncated file, or those of a large ImageJ file.
        may_be_stack = dataset.driver == "GTiff" and (subdatasets or dataset.transform.is_identity)
    if may_be_stack:
        from hypermargin.io.drivers.tiff_stacks import open_tiff_stack

        if rasters := open_tiff_stack(file, request):
            return rasters
    _reject_band_axis(file, request)
    if band_count and not (subdatasets and request.name):
        _reject_array_name(file, request.name)
        return [open_gdal(file.absolute(), str(file))]
    addresses, shapes = {}, {}
    for number in range(1, len(subdatasets) // 2 + 1):
        address = subdatasets[f"SUBDATASET_{number}_NAME"]
        key = address.rpartition(":")[2]
        sizes = re.match(r"\[([\dx]+)\]", subdatasets[f"SUBDATASET_{number}_DESC"])
        addresses[key] = address
        shapes[key] = tuple(map(int, sizes[1].split("x"))) if sizes else (2, 2, 2)
    key = choose_array(file, shapes, request)
    return [open_gdal(file.absolute(), f"{file}:{key}", addresses[key])]


def _check_complete(file: Path, prefix: bytes) -> None:
    """Reject truncated files that GDAL would zero-pad: ERDAS LAN, and a VRT's ENVI sources."""
    if prefix.startswith(b"HEAD74") and len(prefix) >= 24:
        # Checked before GDAL allocates the band count of a corrupt ERDAS header.
        byte_order = ">" if prefix[8] == 0 else "<"
        packing, band_count, cols, rows = struct.unpack_from(f"{byte_order}6xHH6xII", prefix)
        bit_depth = {1: 4, 2: 16}.get(packing, 8)
        check_data_size(
            str(file), 128 + band_count * cols * rows * bit_depth // 8, file.stat().st_size
        )
    elif file.suffix.lower() == ".vrt":
        for source in filter(Path.is_file, get_related_files(file)):
            if find_header(source) and source.suffix.lower() in ENVI_DATA_EXTENSIONS:
                _open_envi(source)

"""ENVI files: a text header and a raw data file."""

import gzip
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.warp
from rasterio.io import MemoryFile

from hypermargin.core.errors import InputError, OutputError
from hypermargin.io.drivers.categories import read_categories
from hypermargin.io.drivers.gdal import GdalStore, open_dataset, read_signature
from hypermargin.io.drivers.gdal_bands import read_bands
from hypermargin.io.drivers.raster import Band, Raster, check_data_size
from hypermargin.io.drivers.stores import RawStore, Store
from hypermargin.io.grids import WGS84, Grid

Header = Mapping[str, str]

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
INTERLEAVE_AXES = {"bsq": (1, 2, 0), "bil": (0, 2, 1), "bip": (0, 1, 2)}
_GEOREFERENCING_KEYS = ("map info", "projection info", "coordinate system string")
_SCALAR_KEYS = ("interleave", "data ignore value", "reflectance scale factor", "wavelength units")
_COMMENT_PATTERN = re.compile(r"^[ \t]*;.*", re.MULTILINE)
_FIELD_PATTERN = re.compile(r"^([^=\n{]+)=(?:\s*(\{[^{}]*\})|(.*))", re.MULTILINE)


def read_header(path: Path) -> dict[str, str] | None:
    """Return the non-empty fields of the header, or None if it is not an ENVI header."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    text = _COMMENT_PATTERN.sub("", text)
    if text.lstrip()[:4].upper() != "ENVI":
        return None
    fields = {}
    for key, braced, unbraced in _FIELD_PATTERN.findall(text):
        value = " ".join((braced or unbraced.partition(";")[0]).split())
        if value.strip("{} "):
            key = " ".join(key.lower().replace("_", " ").split())
            # Some programs put braces around single values too.
            fields[key] = value.strip("{} ") if key in _SCALAR_KEYS else value
    return fields


def format_header(fields: Header) -> str:
    """Format `fields` with one list item per line, since GDAL stops at a very long line."""
    lines = ["ENVI"]
    for key, value in fields.items():
        if key not in _GEOREFERENCING_KEYS:
            value = re.sub(r",(?! ?;) ?", ",\n ", value)  # a leading ";" would start a comment
        lines.append(f"{key} = {value}")
    return "\n".join(lines) + "\n"


def describe_header(path: Path) -> str:
    fields = read_header(path) or {}
    if not {"lines", "samples"} <= fields.keys():
        return "a header"
    size = f"{fields['lines']} × {fields['samples']} pixels, {fields.get('bands', 1)} bands"
    return f"the header of an {fields.get('file type', 'ENVI')} file ({size})"


def open_envi(data_file: Path, header: Path, fields: Header, name: str) -> Raster:
    if "spectral library" in fields.get("file type", "").lower():
        raise InputError(
            f"{name} is an ENVI spectral library of {fields.get('lines', 'several')} spectra, "
            "not an image. Give the image itself."
        )
    raw_store = _make_raw_store(data_file, header, fields)
    rows, cols, band_count = (raw_store.shape[axis] for axis in raw_store.axes)
    is_compressed = fields.get("file compression", "0") != "0"
    with gzip.open(data_file) if is_compressed else data_file.open("rb") as stream:
        _check_size(name, raw_store, stream)
    dtype = raw_store.dtype.newbyteorder("=")
    store: Store = raw_store
    if is_compressed:
        store = GdalStore(partial(open_dataset, data_file), dtype, rows)
    with _open_metadata_proxy(data_file, fields, band_count) as proxy:
        bands, wavelength_error = read_bands(proxy, str(header))
        return Raster(
            name,
            data_file,
            "ENVI",
            store,
            dtype,
            replace(Grid.from_dataset(proxy), shape=(rows, cols)),
            bands,
            classes=read_categories(proxy),
            signature=read_signature(proxy, fields.get("description", "").strip("{}")),
            wavelength_error=wavelength_error,
        )


def apply_tiff_header(raster: Raster, header: Path) -> Raster:
    """Add the metadata of the ENVI `header` of a TIFF to `raster`, whose own tags come first."""
    fields, shape = read_header(header) or {}, (*raster.grid.shape, len(raster.bands))
    sizes = [fields.get(key, "1") for key in ("lines", "samples", "bands")]
    if sizes != list(map(str, shape)):
        raise InputError(
            f"{header} describes {' × '.join(sizes)} values, but {raster.name} has "
            f"{' × '.join(map(str, shape))}. Correct or remove the header."
        )
    with _open_metadata_proxy(header, fields | {"data type": "4"}, shape[2]) as proxy:
        header_bands, wavelength_error = read_bands(proxy, str(header))
        grid = replace(Grid.from_dataset(proxy), shape=raster.grid.shape)
    return replace(
        raster,
        grid=raster.grid if raster.grid.is_georeferenced else grid,
        bands=tuple(map(_merge_bands, raster.bands, header_bands, strict=True)),
        wavelength_error=raster.wavelength_error or wavelength_error,
    )


def _merge_bands(own: Band, other: Band) -> Band:
    values = {
        key: value for key, value in own._asdict().items() if value != Band._field_defaults[key]
    }
    if values.keys() & {"scale", "offset"}:
        values |= {"scale": own.scale, "offset": own.offset}
    if other.nodata is not None:
        values["missing_values"] = (other.nodata,)
    return other._replace(**values)


def _check_size(name: str, store: RawStore, stream: Any) -> None:
    """Raise `InputError` unless the data has the header's size, apart from a little padding."""
    actual_bytes = stream.seek(0, os.SEEK_END)
    check_data_size(name, store.end_offset, actual_bytes)
    # Padding is a line ending, or less than one more row, column or band would take.
    max_padding = max((store.end_offset - store.offset) // max(store.shape) - 1, 2)
    stream.seek(store.end_offset)
    if actual_bytes - store.end_offset > max_padding or stream.read().strip(b"\0 \r\n"):
        raise InputError(
            f"{name} is too long: its header describes {store.end_offset} bytes, but the data has "
            f"{actual_bytes}. Correct the header's 'data type', 'header offset' or dimensions."
        )


def make_georeferencing_fields(grid: Grid, output: Path) -> dict[str, str]:
    """Return the header fields that georeference `grid`, as GDAL writes them."""
    if grid.transform is None:
        return _make_sensor_geometry_fields(grid, output)
    with tempfile.TemporaryDirectory() as directory:
        profile = {"crs": grid.crs, "transform": grid.transform, "width": 1, "height": 1}
        with open_dataset(
            Path(directory, "one"), "w", None, driver="ENVI", count=1, dtype="uint8", **profile
        ):
            pass
        fields = read_header(Path(directory, "one.hdr")) or {}
        with _open_metadata_proxy(Path(directory, "other"), fields, 1) as proxy:
            written_grid = replace(Grid.from_dataset(proxy), shape=grid.shape)
    if written_grid.transform is None or not replace(written_grid, crs=None).is_same_grid(grid):
        raise OutputError(f"ENVI cannot describe the skewed grid of {output.name}. Write a .tif.")
    return {key: value for key, value in fields.items() if key in _GEOREFERENCING_KEYS}


def _make_sensor_geometry_fields(grid: Grid, output: Path) -> dict[str, str]:
    """Return the fields for control points, whose pixels count from 1, and for RPCs."""
    lists: dict[str, Any] = {}
    if grid.control_points:
        if not grid.crs:
            raise OutputError(
                f"ENVI cannot hold the control points of {output.name}, which have no CRS. "
                "Write a .tif."
            )
        rows, cols, xs, ys, _ = np.transpose(grid.control_points)
        longitudes, latitudes = rasterio.warp.transform(grid.crs, WGS84, xs, ys)
        lists["geo points"] = np.column_stack([cols + 1, rows + 1, latitudes, longitudes])
    if grid.rpcs:
        rpcs, axes = grid.rpcs.to_dict(), ("line", "samp", "lat", "long", "height")
        keys = [f"{axis}_{term}" for term in ("off", "scale") for axis in axes]
        keys += [f"{axis}_{term}_coeff" for axis in axes[:2] for term in ("num", "den")]
        lists["rpc info"] = np.hstack([rpcs[key] for key in keys])
    return {
        key: "{" + ", ".join(map(repr, values.ravel().tolist())) + "}"
        for key, values in lists.items()
    }


def _make_raw_store(data_file: Path, header: Path, fields: Header) -> RawStore:
    def make_field_error(key: str, expected: str) -> InputError:
        actual = f"'{key} = {fields[key][:40]}'" if key in fields else f"no '{key}'"
        return InputError(f"{header.name} has {actual}, where {expected} is needed. Correct it.")

    def parse_integer(key: str, min_value: int, default: str = "") -> int:
        match = re.fullmatch(r"\+?([0-9]{1,18})(\.0*)?", fields.get(key, default))
        if not match or int(match[1]) < min_value:
            raise make_field_error(key, f"an integer of at least {min_value}")
        return int(match[1])

    sizes = parse_integer("lines", 1), parse_integer("samples", 1), parse_integer("bands", 1)
    if parse_integer("data type", 1) not in DATA_TYPES:
        raise make_field_error("data type", f"one of {', '.join(map(str, DATA_TYPES))}")
    if parse_integer("byte order", 0, "0") > 1:
        raise make_field_error("byte order", "0 or 1")
    # With one band, all interleaves are the same.
    default_interleave = "bsq" if sizes[2] == 1 else data_file.suffix[1:]
    axes = INTERLEAVE_AXES.get(fields.get("interleave", default_interleave).lower())
    if axes is None:
        raise make_field_error("interleave", "bsq, bil or bip")
    for key in ("major frame offsets", "minor frame offsets"):
        if re.search("[1-9]", fields.get(key, "")):
            raise make_field_error(key, "a file without frame padding")
    for key in ("data ignore value", "reflectance scale factor"):
        if not _is_number(fields.get(key, "0")):
            raise make_field_error(key, "a number")
    dtype = np.dtype(
        "<>"[parse_integer("byte order", 0, "0")] + DATA_TYPES[parse_integer("data type", 1)]
    )
    shape = tuple(sizes[axes.index(axis)] for axis in range(3))
    return RawStore(data_file, parse_integer("header offset", 0, "0"), dtype, shape, axes)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


@contextmanager
def _open_metadata_proxy(data_file: Path, fields: Header, band_count: int) -> Iterator[Any]:
    """Yield a one-pixel in-memory dataset with the metadata `fields`, for GDAL to interpret.

    GDAL parses ENVI's projections, but misreads comments and empty values in the original header.
    """
    overrides = {"samples": "1", "lines": "1", "bands": str(band_count), "header offset": "0"}
    overrides |= {"interleave": "bsq", "file type": "ENVI Standard"}
    overrides |= {"file compression": "0"}
    balanced_fields = {
        key: value for key, value in fields.items() if ("{" in value) == ("}" in value)
    }
    files = {
        "twin": bytes(8 * band_count),
        "twin.hdr": format_header(balanced_fields | overrides).encode(),
    }
    if (sidecar := data_file.with_name(data_file.name + ".aux.xml")).is_file():
        files["twin.aux.xml"] = sidecar.read_bytes() or b"<PAMDataset/>"
    directory = uuid.uuid4().hex
    with ExitStack() as stack:
        proxy, *_ = [
            stack.enter_context(MemoryFile(content, dirname=directory, filename=name))
            for name, content in files.items()
        ]
        yield stack.enter_context(open_dataset(proxy.name, driver="ENVI"))

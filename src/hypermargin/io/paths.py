"""Parsing of ``FILE:NAME`` paths, and discovery of headers, sidecars and source files."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeIs

from hypermargin.core.errors import HypermarginError, InputError

PathLike = str | os.PathLike[str]

ENVI_DATA_EXTENSIONS = ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi", ".sli")
"""The standard extensions of the data file that an ENVI header describes."""

GDAL_SIDECARS = (".aux.xml", ".ovr", ".msk")
"""Suffixes appended to a raster's full file name. Rewriting the raster invalidates these files."""

GEOTIFF_EXTENSIONS = (".tif", ".tiff")
GEOPARQUET_EXTENSIONS = (".parquet", ".geoparquet")

_TIFF_HEADER_PATTERN = re.compile(rb"^\s*file[ _]type\s*=\W*(geo|big)?tiff", re.I | re.MULTILINE)
_WORLD_FILE_EXTENSIONS = (".prj", ".tfw", ".pgw", ".jgw", ".blw", ".wld")
_VECTOR_EXTENSIONS = (
    ".gpkg",
    ".geojson",
    ".json",
    ".geojsonl",
    ".fgb",
    ".kml",
    ".kmz",
    *GEOPARQUET_EXTENSIONS,
    ".gml",
    ".sqlite",
    ".zip",
)
_SHAPEFILE_EXTENSIONS = (".shp", ".shx", ".dbf", ".cpg", ".qix", ".sbn", ".sbx")
_HEADERLESS_EXTENSIONS = frozenset(
    [
        ".vrt",
        ".nc",
        ".nc4",
        ".h5",
        ".he5",
        ".hdf5",
        ".mat",
        ".npy",
        ".npz",
        ".png",
        ".jpg",
        ".jpeg",
        ".jp2",
        ".lan",
        ".gis",
        ".shp",
        ".gpkg",
        ".geojson",
        ".json",
        ".csv",
        ".xlsx",
        ".parquet",
        ".html",
        ".xml",
        ".ovr",
        ".msk",
        ".prj",
        ".sta",
        ".txt",
    ]
)


def is_path(value: Any) -> TypeIs[PathLike]:
    return isinstance(value, str | os.PathLike)


def split_mask_values(path: PathLike) -> tuple[PathLike, bool, tuple[tuple[float, float], ...]]:
    """Split ``FILE=VALUES`` or ``FILE!=VALUES``, unless `path` itself exists.

    Return the file, whether the values are excluded, and their inclusive ranges.
    """
    match = re.fullmatch(r"(.+?)\s*(!?)==?([^=/]*)", os.fspath(path))
    if not match or os.path.exists(path) or not split_name(match[1])[0].is_file():  # noqa: PTH110
        return path, False, ()
    number = r"-?\d+\.?\d*"
    items = [re.fullmatch(rf"({number})(?:-({number}))?", s.strip()) for s in match[3].split(",")]
    if not all(items):
        raise InputError(
            f"'{match[3]}' is not a list of values of the mask {match[1]}. "
            f"Give numbers or ranges, as in {match[1]}=4-6,11"
        )
    bounds = (sorted(map(float, (item[1], item[2] or item[1]))) for item in items if item)
    return match[1], bool(match[2]), tuple((low, high) for low, high in bounds)


def split_name(path: PathLike) -> tuple[Path, str | None]:
    """Split ``FILE:NAME`` into the file and the name, unless `path` itself exists."""
    text = os.path.expanduser(path)  # noqa: PTH111  (Path would normalize the slashes in NAME)
    if not os.path.exists(text):  # noqa: PTH110  (Path.exists raises on over-long names)
        for colon_index in (index for index, character in enumerate(text) if character == ":"):
            if os.path.isfile(text[:colon_index]):  # noqa: PTH113
                return Path(text[:colon_index]), text[colon_index + 1 :] or None
    return Path(text), None


def resolve_input_file(path: PathLike) -> tuple[Path, str | None]:
    """Split ``FILE:NAME``, and check that FILE is a readable, non-empty regular file."""
    if not is_path(path):
        raise InputError(f"Expected the path of a file, but got a {type(path).__name__}.")
    file, name = split_name(path)
    with wrap_read_errors(file, "a file"):
        if not file.exists():
            raise InputError(f"{file} does not exist. Check the path.")
        if not file.is_file():
            raise InputError(f"{file} is a directory or a device. Give the path of a file.")
        with file.open("rb") as stream:
            if not stream.read(1):
                raise InputError(f"{file} is empty. Copy or export it again.")
    return file, name


@contextmanager
def wrap_read_errors(path: PathLike, description: str) -> Iterator[None]:
    """Convert any library exception in the block to an `InputError` that names `path`."""
    try:
        yield
    except HypermarginError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} is not readable. Check its permissions.") from error
    except Exception as error:
        cause = str(error.__cause__ or error).strip().rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {description}: {cause}. "
            "Check that it is the correct file and is complete, or export it again."
        ) from error


def list_header_candidates(data_file: Path) -> list[Path]:
    """Return the candidate ENVI header paths of `data_file`, in GDAL's search order."""
    if data_file.suffix.lower() in _HEADERLESS_EXTENSIONS:
        return []
    return [
        data_file.with_name(base_name + extension)
        for base_name in (data_file.name, data_file.stem)
        for extension in (".hdr", ".HDR")
    ]


def find_header(data_file: Path) -> Path | None:
    """Return the ENVI header of `data_file`, or None if it has none."""
    header = next(filter(Path.is_file, list_header_candidates(data_file)), None)
    # Beside a TIFF, a header of the same stem usually belongs to a raw copy of the image.
    if header and is_tiff(data_file) and header.stem != data_file.name:
        return header if _TIFF_HEADER_PATTERN.search(header.read_bytes()) else None
    return header


def is_tiff(file: Path) -> bool:
    return file.suffix.lower() in GEOTIFF_EXTENSIONS


def find_data_files(header: Path) -> list[Path]:
    """Return the files that `header` may describe, preferring standard ENVI extensions."""
    candidates = [
        file
        for file in sorted(header.parent.iterdir())
        if header.stem in (file.name, file.stem)
        and file.suffix.lower() != ".hdr"
        and file.is_file()
        and find_header(file) == header
    ]
    standard_files = [
        f for f in candidates if f.name == header.stem or f.suffix.lower() in ENVI_DATA_EXTENSIONS
    ]
    return standard_files or candidates


def get_related_files(file: Path) -> set[Path]:
    """Return the resolved paths of `file`, its sources, and their possible sidecars."""
    related_files: set[Path] = set()
    visited, pending = set(), [file]
    while pending:
        current = pending.pop()
        if current.resolve() not in visited:
            visited.add(current.resolve())
            related_files.update(
                path.resolve() for path in [current, *_list_sidecar_candidates(current)]
            )
            pending += _list_source_files(current)
    return related_files


def _list_sidecar_candidates(file: Path) -> list[Path]:
    extensions = _WORLD_FILE_EXTENSIONS + _SHAPEFILE_EXTENSIONS * (
        file.suffix.lower() in _SHAPEFILE_EXTENSIONS
    )
    header = find_header(file)
    return [
        *(list_header_candidates(file) if header and _is_data_file_of(file, header) else ()),
        *(file.with_name(file.name + extension) for extension in (*GDAL_SIDECARS, ".vat.dbf")),
        *(file.with_suffix(extension) for extension in extensions),
    ]


def _is_data_file_of(file: Path, header: Path) -> bool:
    return file.suffix.lower() in ENVI_DATA_EXTENSIONS or file in find_data_files(header)


def _list_source_files(file: Path) -> list[Path]:
    """Return the files that store the pixels of a header or a VRT."""
    if file.suffix.lower() == ".hdr" and file.is_file():
        return find_data_files(file)
    if file.suffix.lower() == ".vrt" and file.is_file():
        import rasterio

        from hypermargin.io.gdal_messages import capture_undecodable_messages

        with (
            wrap_read_errors(file, "a VRT"),
            warnings.catch_warnings(action="ignore"),
            rasterio.Env(),
            capture_undecodable_messages(),  # the driver warns when it opens the file
            rasterio.open(file) as dataset,
        ):
            return [Path(name) for name in dataset.files]
    return []


def is_point_table(file: Path) -> bool:
    """Return whether `file` has the extension of a table, which as labels holds points."""
    return file.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")


def is_vector(file: Path) -> bool:
    """Return whether `file` has the extension of a vector format."""
    return file.suffix.lower() in (*_VECTOR_EXTENSIONS, *_SHAPEFILE_EXTENSIONS)

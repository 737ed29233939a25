"""Validation of a job's output paths, before any work."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hypermargin.core.conversion import get_library
from hypermargin.core.errors import OutputError
from hypermargin.core.formatting import format_option
from hypermargin.io.extensions import POLYGON_EXTENSION, check_extension
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.paths import (
    ENVI_DATA_EXTENSIONS,
    GDAL_SIDECARS,
    PathLike,
    get_related_files,
    split_mask_values,
    split_name,
)

type FileVersion = tuple[int, int, int]


@dataclass(frozen=True)
class OutputPlan:
    """Validated outputs, for `stage_outputs`.

    Attributes
    ----------
    paths : dict of str to Path
        The path of each requested output type.
    overwrite : bool
        Whether any file at these paths may be replaced.
    replaceable_files : dict of Path to FileVersion
        The files that existed at validation and may be replaced without `overwrite`.
    """

    paths: dict[str, Path]
    overwrite: bool
    replaceable_files: dict[Path, FileVersion]

    def check_inputs(self, inputs: Iterable[Any]) -> None:
        """Raise `OutputError` if an output would replace a file that opening `inputs` revealed."""
        check_outputs(self.paths.values(), inputs, overwrite=True)

    def can_replace(self, file: Path) -> bool:
        """Return whether `file` exists and may be replaced or removed."""
        if not (file.is_file() or file.is_symlink()):
            return False
        return self.overwrite or self.replaceable_files.get(file) == read_file_version(file)


def plan_outputs(
    requested: Mapping[str, PathLike | None],
    inputs: Iterable[Any] = (),
    *,
    overwrite: bool = False,
    is_replaceable: Callable[[Path], bool] | None = None,
    check_extensions: bool = True,
) -> OutputPlan:
    """Validate a job's outputs, and record which existing files they may replace.

    Parameters
    ----------
    requested : mapping of str to path or None
        The path of each output type; None if that output was not requested.
    inputs : iterable
        Paths, scenes, labels or lists of them, whose files are never replaced.
    overwrite : bool, default False
        Whether to replace any other file.
    is_replaceable : callable, default None
        Returns whether the file that is now at an output's path is replaced without `overwrite`.
    check_extensions : bool, default True
        Whether each path must have an extension of its output type; see `check_extension`.
    """
    paths = {
        output_type: Path(path).expanduser()
        for output_type, path in requested.items()
        if path is not None
    }
    check_outputs(paths.values(), inputs, overwrite=True)
    replaceable_files = {}
    for output_type, path in paths.items():
        with wrap_write_errors(path):
            # Versions are read first, so a file that appears after the check is not among them.
            for file in _list_affected_files(path.resolve()):
                with suppress(FileNotFoundError):
                    replaceable_files[file] = read_file_version(file)
            if not (overwrite or (is_replaceable and is_replaceable(path))):
                _check_absent(path)
        if check_extensions:
            check_extension(path, output_type)
    return OutputPlan(paths, overwrite, replaceable_files)


def check_outputs(
    paths: Iterable[PathLike], inputs: Iterable[Any] = (), overwrite: bool = False
) -> None:
    """Raise `OutputError` if one of `paths` is unwritable or conflicts with another file."""
    input_files = [
        split_name(split_mask_values(source)[0])[0] for source in _list_input_paths(list(inputs))
    ]
    protected_files = {
        _get_file_id(related_file): file
        for file in input_files
        if file.is_file()
        for related_file in get_related_files(file)
    }
    claimed_ids: set[Any] = set()
    for path in (Path(path).expanduser() for path in paths):
        with wrap_write_errors(path):
            check_destination(path)
            file_ids = [_get_file_id(file) for file in _list_affected_files(path)]
        if conflicts := [protected_files[key] for key in file_ids if key in protected_files]:
            raise OutputError(
                f"Writing {path} would replace the input {conflicts[0]} or one of its related "
                "files. Choose another name for the output."
            )
        if not claimed_ids.isdisjoint(file_ids):
            raise OutputError(f"Two outputs would be written to {path}. Give them distinct names.")
        claimed_ids.update(file_ids)
        if not overwrite:
            _check_absent(path)


def check_destination(path: Path) -> None:
    """Raise `OutputError` unless a regular file can be created at `path`."""
    if path.exists() and not path.is_file():
        raise OutputError(f"{path} is a directory or a device. Give the path of a file to write.")
    if not path.parent.is_dir():
        raise OutputError(f"{path} cannot be written: create the directory {path.parent} first.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise OutputError(f"{path} cannot be written: its directory is read-only. Choose another.")


def get_envi_pair(path: Path) -> tuple[Path, Path]:
    """Return the data file and the header of an ENVI output that is named by either."""
    if path.suffix.lower() != ".hdr":
        return path, path.with_suffix(".hdr")
    data_file = path.with_suffix("")
    return (
        data_file
        if data_file.suffix.lower() in ENVI_DATA_EXTENSIONS[1:]
        else path.with_suffix(".img")
    ), path


def list_stale_sidecars(path: Path) -> list[Path]:
    """Return the sidecars of a previous output at `path`, which GDAL would read with a new one."""
    data_file = get_envi_pair(path)[0]
    extensions = GDAL_SIDECARS + (".hdr",) * (data_file.suffix.lower() in ENVI_DATA_EXTENSIONS[1:])
    if path.suffix.lower() == POLYGON_EXTENSION:
        extensions = ("-wal", "-shm")  # SQLite would apply an old journal to the new file
    return [data_file.with_name(data_file.name + extension) for extension in extensions]


def _check_absent(path: Path) -> None:
    for file in [*_list_primary_files(path), *_list_primary_files(path.resolve())]:
        if file.exists():
            raise OutputError(
                f"{file} already exists. Choose another name, or replace it with "
                f"{format_option('overwrite', True)}."
            )


def _list_primary_files(path: Path) -> list[Path]:
    is_envi = path.suffix.lower() in (".hdr", *ENVI_DATA_EXTENSIONS)
    return list(get_envi_pair(path)) if is_envi else [path]


def _list_affected_files(path: Path) -> list[Path]:
    return [*_list_primary_files(path), *list_stale_sidecars(path)]


def _list_input_paths(source: Any) -> list[PathLike]:
    """Return the files of a path, a scene, labels or lists of them. Plain arrays have none."""
    if isinstance(source, str | os.PathLike):
        return [source]
    if get_library(source) == "rasterio":
        return [source.name]
    if get_library(source) == "xarray":
        arrays = [source, *getattr(source, "data_vars", {}).values()]
        return [array.encoding["source"] for array in arrays if "source" in array.encoding]
    items = source if isinstance(source, list | tuple | set) else getattr(source, "files", None)
    # On a DataFrame, `files` is the column of that name.
    items = items if isinstance(items, list | tuple | set) else []
    return [path for item in items for path in _list_input_paths(item)]


def _get_file_id(path: Path) -> Any:
    """Return a key that is equal for all names of a file: links, and case variants."""
    with suppress(OSError):
        status = path.stat()
        if status.st_ino:
            return status.st_dev, status.st_ino
    return path.resolve()


def read_file_version(file: Path) -> FileVersion:
    status = file.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns

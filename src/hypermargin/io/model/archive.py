"""Model files: a versioned zip of JSON and arrays. Loading one runs no code from it."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin import __version__
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.io.model.codec import ARRAY_KINDS, ValueDecoder, ValueEncoder
from hypermargin.io.model.migrations import VERSION, migrate_tree
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike, resolve_input_file, wrap_read_errors

FORMAT = "hypermargin-model"
MANIFEST = "model.json"

MAX_BYTES = 4 << 30
MAX_MANIFEST_BYTES = 64 << 20
# Entries are written uncompressed, so only a repacked file expands.
MAX_EXPANSION = 20
_MIN_LIMIT_BYTES = 16 << 20


def save(model: Any, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a model file atomically.

    Parameters
    ----------
    model : estimator
        A hypermargin estimator or table model that holds no function or third-party estimator.
    path : path-like
    overwrite : bool, default=False
        Replace any file at `path`. An existing model file is replaced in either case.

    Raises
    ------
    InputError
        If `model` holds a value that the format cannot represent.
    """
    plan = plan_outputs(
        {"model": path},
        overwrite=overwrite,
        check_extensions=False,
        is_replaceable=lambda file: _has_format_marker(file) or _is_empty(file),
    )
    with stage_outputs(plan) as staged_paths:
        write_model(model, staged_paths["model"])


def check_saveable(model: Any, name: str) -> None:
    """Raise `InputError`, which calls the model `name`, if a model file cannot hold it."""
    ValueEncoder().encode(model, name)


def write_model(model: Any, path: Path) -> None:
    """Write `model` directly to `path`, which the caller has staged."""
    encoder = ValueEncoder()
    tree = encoder.encode(model, type(model).__name__)
    if not _is_object(tree):
        raise InputError(f"save(model, path) takes a model first, not a {type(model).__name__}.")
    manifest = {"format": FORMAT, "version": VERSION, "hypermargin": __version__, "model": tree}
    text = json.dumps(manifest, separators=(",", ":"), allow_nan=False)
    with zipfile.ZipFile(path, "w") as archive:
        # A bare ZipInfo has a fixed date, so that equal models make equal files.
        archive.writestr(zipfile.ZipInfo(MANIFEST), text)
        for index, array in enumerate(encoder.arrays):
            with archive.open(
                zipfile.ZipInfo(_get_entry_name(index)), "w", force_zip64=True
            ) as stream:
                np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)
        _check_size(archive, path.name, MAX_BYTES)


def load(path: PathLike) -> Any:
    """Read a model file of any released format version, without running code from it.

    Parameters
    ----------
    path : path-like
        A file from `save`, ``hypermargin classify --save-model`` or ``hypermargin fit``.

    Returns
    -------
    model : estimator

    Raises
    ------
    InputError
        If the file is damaged, inconsistent or of a newer format version.
    """
    with _open_archive(path) as (archive, manifest):
        read_array = cache(partial(_read_array, archive))
        tree = migrate_tree(manifest["model"], manifest["version"], read_array)
        return ValueDecoder(read_array).decode(tree)


def load_fitted(path: PathLike) -> Any:
    """Load a model, and raise `InputError` if it is not a fitted estimator or a table model."""
    model = load(path)
    if not any(hasattr(model, name) for name in ("n_features_in_", "n_bands_", "variables")):
        raise InputError(
            f"{path} holds a {type(model).__name__} that is not fitted. Save it after fit."
        )
    return model


def read_release_version(path: PathLike) -> str:
    """Return the release of hypermargin that wrote a model file."""
    with _open_archive(path) as (_, manifest):
        return str(manifest["hypermargin"])


def is_model_file(path: Path) -> bool:
    """Return whether a file has a model file's header, even if the rest is damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(64)
    return start.startswith(b"PK") and MANIFEST.encode() in start


def _has_format_marker(path: Path) -> bool:
    """Return whether a file is a model of hypermargin's; other libraries zip a model.json too."""
    if not is_model_file(path):
        return False
    with path.open("rb") as stream:
        return FORMAT.encode() in stream.read(256)


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _is_object(tree: Any) -> bool:
    return isinstance(tree, dict) and "object" in tree


def _get_entry_name(index: int) -> str:
    return f"arrays/{index}.npy"


@contextmanager
def _open_archive(path: PathLike) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    file, _ = resolve_input_file(path)
    wrong_format = InputError(
        f"{file} is not a hypermargin model. Give the file that "
        f"{format_option('save_model')}, hypermargin fit or hypermargin.save wrote."
    )
    with wrap_read_errors(file, "a model, and seems damaged"):
        if not (is_model_file(file) or zipfile.is_zipfile(file)):
            raise wrong_format
        with zipfile.ZipFile(file) as archive:
            if MANIFEST not in archive.namelist():
                raise wrong_format
            max_bytes = max(MAX_EXPANSION * file.stat().st_size, _MIN_LIMIT_BYTES)
            _check_size(archive, file, min(max_bytes, MAX_BYTES))
            with archive.open(MANIFEST) as stream:
                # With a size, zipfile unpacks no more than that, whatever the entry holds.
                manifest = json.loads(stream.read(archive.getinfo(MANIFEST).file_size + 1))
            if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                raise wrong_format
            _check_version(manifest, file)
            yield archive, manifest


def _check_size(archive: zipfile.ZipFile, path: PathLike, max_bytes: int) -> None:
    entries = archive.infolist()
    sizes = [
        (sum(entry.file_size for entry in entries), max_bytes),
        (archive.getinfo(MANIFEST).file_size, MAX_MANIFEST_BYTES),
    ]
    for size, limit in sizes:
        if size > limit:
            raise InputError(
                f"{path} is too large for a model file: it unpacks to {size / 2**20:,.0f} MB where "
                f"the limit is {limit / 2**20:,.0f} MB. Use the file as hypermargin wrote it, "
                "or fit a smaller model."
            )
    if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
        raise ValueError("it is packed by a method other than deflate")


def _check_version(manifest: dict[str, Any], file: Path) -> None:
    version = manifest.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{file} was written by a newer hypermargin, in format version {version}; "
            f"this one ({__version__}) reads up to version {VERSION}. Upgrade hypermargin."
        )
    if type(version) is not int or version < 1 or not _is_object(manifest.get("model")):
        raise ValueError(f"{MANIFEST} lacks its version or its model")


def _read_array(archive: zipfile.ZipFile, index: int) -> np.ndarray:
    entry = archive.getinfo(_get_entry_name(index))
    with archive.open(entry) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        # The header alone decides what NumPy allocates, so it must agree with the entry.
        size = math.prod(shape) * dtype.itemsize
        if dtype.kind not in ARRAY_KINDS or size != entry.file_size - stream.tell():
            raise ValueError(f"{entry.filename} is not a plain array of its stated size")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)

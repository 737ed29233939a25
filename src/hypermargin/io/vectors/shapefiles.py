"""The checks on a Shapefile that GDAL omits: its completeness, and the encoding of its text."""

import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.io.vectors.layers import VectorLayer

# dBASE language drivers that name no code page: none, and "the writer's Windows code page".
_UNSPECIFIC_LANGUAGE_DRIVERS = (0, 0x57)


def check_complete(path: Path) -> None:
    """Raise `InputError` if a part is shorter than its header says; GDAL skips what is lost."""
    for extension in (".shp", ".shx", ".dbf"):
        if not (part := _find_part(path, extension)):
            continue
        header = _read_header(part)
        if extension == ".dbf":
            record_count, header_bytes, record_bytes = struct.unpack_from("<4xIHH", header)
            expected_bytes = header_bytes + record_count * record_bytes
        else:
            expected_bytes = 2 * struct.unpack_from(">24xI", header)[0]
        if (actual_bytes := part.stat().st_size) < max(expected_bytes, len(header)):
            raise InputError(
                f"{part} is cut short: its header describes {expected_bytes} bytes, but it has "
                f"{actual_bytes}. Copy or export it again."
            )


def has_code_page(path: Path) -> bool:
    """Return whether the Shapefile states the encoding of its text."""
    if (code_page_file := _find_part(path, ".cpg")) and code_page_file.read_bytes().strip():
        return True
    table = _find_part(path, ".dbf")
    return table is not None and _read_header(table)[29] not in _UNSPECIFIC_LANGUAGE_DRIVERS


def decode_fields(features: VectorLayer, encoding: str) -> VectorLayer:
    """Decode text that was read as Latin-1, and record the fields that are not in `encoding`."""

    def decode_text(text: str | None) -> str | None:
        return text and text.encode("latin-1").decode(encoding)

    fields, undecoded_fields = {}, set()
    for name, values in features.fields.items():
        with suppress(UnicodeDecodeError):
            name = decode_text(name) or name
        fields[name] = values
        try:
            if values.dtype == object:
                fields[name] = np.array(list(map(decode_text, values)), object)
        except UnicodeDecodeError:
            undecoded_fields.add(name)
    return replace(features, fields=fields, undecoded_fields=frozenset(undecoded_fields))


def _find_part(path: Path, extension: str) -> Path | None:
    candidates = (path.with_suffix(suffix) for suffix in (extension, extension.upper()))
    return next(filter(Path.is_file, candidates), None)


def _read_header(part: Path) -> bytes:
    with part.open("rb") as stream:
        return stream.read(32).ljust(32, b"\0")

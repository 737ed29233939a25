"""The files of a directory, a zip archive or a tar archive, behind one interface."""

import os
import re
import shutil
import struct
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

from hypermargin.core.errors import InputError
from hypermargin.io.paths import wrap_read_errors

ARCHIVE_PATTERN = re.compile(r".*\.(zip|tar|tgz|tar\.gz)", re.IGNORECASE)
MAX_MEMBER_COUNT = 20_000
MAX_METADATA_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 32 << 30
_MAX_EXPANSION, _MIN_LIMIT_BYTES = 100, 1 << 30
_MAX_DIRECTORY_DEPTH = 6


class ScratchDirectory:
    """A temporary directory that is removed with the object that created it, but not its copies."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="hypermargin-"))
        weakref.finalize(self, _remove_directory, self.path, os.getpid())


def _remove_directory(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        shutil.rmtree(path, ignore_errors=True)


class FileTree:
    """The files under the directory `path`. `names` are relative, with forward slashes."""

    def __init__(self, path: Path) -> None:
        self.path, self.outer_name = path, str(path)
        self.scratch_directories: list[ScratchDirectory] = []
        names = list(islice(self._iterate_names(), MAX_MEMBER_COUNT + 1))
        if len(names) > MAX_MEMBER_COUNT:
            raise InputError(
                f"{path} holds over {MAX_MEMBER_COUNT:,} files. Name one product or file in it."
            )
        self.names = sorted(name for name in names if not re.search(r"(^|/)(\.|__MACOSX)", name))

    def _iterate_names(self) -> Any:
        for directory, subdirectories, files in self.path.walk(follow_symlinks=True):
            relative = directory.relative_to(self.path)
            if len(relative.parts) >= _MAX_DIRECTORY_DEPTH:
                subdirectories.clear()
            yield from ((relative / file).as_posix() for file in files)

    def find_names(self, pattern: str) -> list[str]:
        """Return the names that match the regular expression `pattern`, ignoring case."""
        return [name for name in self.names if re.fullmatch(pattern, name, re.IGNORECASE)]

    def format_name(self, name: str) -> str:
        return name if self.outer_name == "." else f"{self.outer_name}/{name}"

    def open_member(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def read_metadata(self, name: str) -> bytes:
        """Return the content of a file that should be small."""
        with wrap_read_errors(self.format_name(name), "metadata"), self.open_member(name) as stream:
            content = stream.read(MAX_METADATA_BYTES + 1)
            if len(content) > MAX_METADATA_BYTES:
                raise ValueError(f"it is larger than {MAX_METADATA_BYTES >> 20} MB")
        return content

    def get_gdal_address(self, name: str) -> str | None:
        """Return GDAL's name for an uncompressed member of an archive, which it reads in place."""
        return None

    def get_local_paths(self, names: Sequence[str]) -> list[Path]:
        """Return the path of each of `names`, after unpacking those that are in an archive."""
        return [self.path / name for name in names]

    def get_source_file(self, name: str) -> Path:
        """Return the file on disk that holds `name`."""
        return self.path.absolute() / name


class _ArchiveTree(FileTree):
    _sizes: dict[str, int]

    def get_local_paths(self, names: Sequence[str]) -> list[Path]:
        self._check_unpacked_size(byte_count := sum(self._sizes[name] for name in names))
        self.scratch_directories.append(scratch := ScratchDirectory())
        if byte_count > shutil.disk_usage(scratch.path).free:
            raise InputError(
                f"{self.path} is compressed, and {scratch.path.parent} lacks the "
                f"{byte_count / 1e9:.1f} GB to unpack it. Unpack it yourself, or set TMPDIR."
            )
        # Directories are flattened, so that no name can lead out of the scratch directory.
        file_names = {name: re.split(r"[/\\:]", name)[-1] for name in names}
        if len(set(file_names.values())) < len(file_names):
            file_names = {name: re.sub(r"[/\\:]", "_", name) for name in names}
        paths = {name: scratch.path / file_name for name, file_name in file_names.items()}
        self._unpack_members(paths)
        return [paths[name] for name in names]

    def _unpack_members(self, paths: dict[str, Path]) -> None:
        for name in (name for name in self._sizes if name in paths):  # in the archive's order
            with (
                wrap_read_errors(self.format_name(name), "a member of the archive"),
                self.open_member(name) as source,
                paths[name].open("wb") as target,
            ):
                shutil.copyfileobj(source, target, 1 << 20)

    def _check_unpacked_size(self, byte_count: int) -> None:
        limit = max(_MAX_EXPANSION * self.path.stat().st_size, _MIN_LIMIT_BYTES)
        if byte_count > (limit := min(limit, MAX_UNPACKED_BYTES)):
            raise InputError(
                f"{self.path} unpacks to {byte_count / 1e9:,.1f} GB, where the limit is "
                f"{limit / 1e9:,.1f} GB. If that is correct, unpack it yourself."
            )

    def _format_subfile(self, name: str, offset: int) -> str:
        return f"/vsisubfile/{offset}_{self._sizes[name]},{self.path.absolute()}"

    def get_source_file(self, name: str) -> Path:
        return self.path.absolute()


class _ZipTree(_ArchiveTree):
    def _iterate_names(self) -> Any:
        self._archive = zipfile.ZipFile(self.path)
        weakref.finalize(self, self._archive.close)
        entries = (entry for entry in self._archive.infolist() if not entry.is_dir())
        self._sizes = {entry.filename: entry.file_size for entry in entries}
        return self._sizes

    def open_member(self, name: str) -> IO[bytes]:
        return self._archive.open(name)

    def get_gdal_address(self, name: str) -> str | None:
        entry = self._archive.getinfo(name)
        if entry.compress_type != zipfile.ZIP_STORED:
            return None
        with self.path.open("rb") as stream:
            stream.seek(entry.header_offset)
            text_lengths = struct.unpack("<26xHH", stream.read(30))  # the name and the extra field
        return self._format_subfile(name, entry.header_offset + 30 + sum(text_lengths))


class _TarTree(_ArchiveTree):
    def _iterate_names(self) -> Any:
        self._archive = tarfile.open(self.path)  # noqa: SIM115  (closed with this object)
        weakref.finalize(self, self._archive.close)
        self._members, self._sizes = {}, {}
        for member in self._archive:
            self._check_unpacked_size(member.offset_data + member.size)
            if member.isfile():
                name = member.name.removeprefix("./")
                self._members[name], self._sizes[name] = member, member.size
                yield name

    def open_member(self, name: str) -> IO[bytes]:
        stream = self._archive.extractfile(self._members[name])
        assert stream is not None
        return stream

    def get_gdal_address(self, name: str) -> str | None:
        member = self._members[name]
        with self.path.open("rb") as stream:
            is_compressed = stream.read(262)[257:] != b"ustar"
        if is_compressed or member.issparse():
            return None
        return self._format_subfile(name, member.offset_data)


def open_file_tree(path: Path) -> FileTree:
    """List a directory, or a zip or tar archive."""
    with wrap_read_errors(path, "a directory" if path.is_dir() else "an archive"):
        if path.is_dir():
            return FileTree(path)
        return _ZipTree(path) if path.suffix.lower() == ".zip" else _TarTree(path)

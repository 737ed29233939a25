"""Atomic replacement of a file that is edited in place, and that other programs may change too."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hypermargin.core.errors import OutputError
from hypermargin.io.extensions import POLYGON_EXTENSION
from hypermargin.io.outputs.planning import FileVersion, plan_outputs, read_file_version
from hypermargin.io.outputs.staging import stage_outputs


class EditedFile:
    """A file at `path`, with the version that this process last read or wrote."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version: FileVersion | None = None

    def is_changed(self) -> bool:
        """Return whether the file differs from the recorded version."""
        return self._read_version() != self._version

    @contextmanager
    def record_version(self) -> Iterator[None]:
        """Record the current version, if the block that reads it succeeds."""
        version = self._read_version()
        yield
        self._version = version

    @contextmanager
    def stage_copy(self) -> Iterator[Path]:
        """Yield the path of a copy, which replaces the file if the block succeeds."""
        self._check_not_open()
        plan = plan_outputs(
            {"file": self.path}, is_replaceable=lambda path: True, check_extensions=False
        )
        if self.is_changed():
            raise OutputError(f"Another program has just changed {self.path}. Repeat the edit.")
        with stage_outputs(plan) as staged_paths:
            if self._version is not None:
                shutil.copy(self.path, staged_paths["file"])
            yield staged_paths["file"]
            version = read_file_version(staged_paths["file"])  # renaming does not change it
        self._version = version

    def _read_version(self) -> FileVersion | None:
        return read_file_version(self.path.resolve()) if self.path.exists() else None

    def _check_not_open(self) -> None:
        """Refuse to replace an open GeoPackage, since that program's later edits would be lost."""
        wal_path = Path(f"{self.path.resolve()}-wal")
        if self.path.suffix.lower() == POLYGON_EXTENSION and wal_path.exists():
            with closing(sqlite3.connect(self.path)) as connection:
                connection.execute(
                    "PRAGMA schema_version"
                )  # the last connection merges the write-ahead log
            if wal_path.exists():
                raise OutputError(
                    f"{self.path} is open in another program, such as QGIS, so the edit was not "
                    "saved. Remove its layers there, and repeat the edit."
                )

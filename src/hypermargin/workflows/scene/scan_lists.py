"""Lists of scans, each with its own labels, mask and references."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list
from hypermargin.core.text import make_text_key
from hypermargin.io.paths import PathLike, is_path, split_mask_values, split_name


class Scan(NamedTuple):
    """A scene, its group name, and its other inputs, each as a path or an in-memory object."""

    scene: Any
    labels: Any = None
    group: str = ""
    test: Any = None
    mask: Any = None
    white: Any = None
    dark: Any = None

    @property
    def files(self) -> list[Any]:
        """The inputs, which no output may replace."""
        return [self.scene, self.labels, self.test, self.mask, self.white, self.dark]

    @property
    def options(self) -> dict[str, Any]:
        """The options of `read_scene` that replace the job's for this scan."""
        values = {"mask": self.mask, "white": self.white, "dark": self.dark}
        return {name: value for name, value in values.items() if value is not None}


def resolve_scan_list(scenes: PathLike | Sequence[Any]) -> list[Scan]:
    """Return the scans of a table, or of rows that are dicts or (scene, labels[, group]) tuples.

    A scan without a group forms its own group.
    """
    if is_path(scenes):
        return _read_scan_table(scenes)
    if not scenes or any(not isinstance(row, Mapping) and len(row) not in (2, 3) for row in scenes):
        raise InputError("Give scenes as rows of (scene, labels) or (scene, labels, group).")
    scans = []
    for index, row in enumerate(scenes):
        values = dict(row if isinstance(row, Mapping) else zip(Scan._fields, row, strict=False))
        _check_columns(f"Row {index} of scenes", list(values))
        group = values.get("group")
        scans.append(
            Scan(**values | {"group": f"scan {index}" if group is None else f"group {group}"})
        )
    return scans


def _check_columns(name: str, columns: list[str]) -> None:
    if unknown := [column for column in columns if column not in Scan._fields]:
        raise InputError(
            f"{name} has the unknown column {format_list(unknown)}. "
            f"Remove it, or rename it to one of {', '.join(Scan._fields)}."
        )
    if "scene" not in columns:
        raise InputError(f"{name} has no column 'scene'. Add one with each scan's file.")


def _read_scan_table(path: PathLike) -> list[Scan]:
    """Read a table whose paths are relative to its own directory."""
    from hypermargin.io.table.reader import Table  # slow to import

    table = Table(Path(path))
    fields = {table.match_column(field): field for field in Scan._fields}
    columns = {
        fields.get(name, name): [cell.strip() for cell in table.get_column(name).text.to_pylist()]
        for name in table.names
    }
    _check_columns(str(path), list(columns))
    scans: dict[str, Scan] = {}
    for cells in zip(*columns.values(), strict=True):
        row = {field: cell for field, cell in zip(columns, cells, strict=True) if cell}
        if not (scene := row.get("scene")):
            raise InputError(
                f"{path} lacks a file in the row of {', '.join(row.values())}. "
                "Give each row a scene."
            )
        if scene in scans:
            raise InputError(f"{path} lists {scene} twice. Give each scene one row.")
        group = make_text_key(row.pop("group", "")) or scene
        files = {field: _resolve_listed_path(path, cell) for field, cell in row.items()}
        scans[scene] = Scan(**files, group=group)
    return list(scans.values())


def _resolve_listed_path(table_path: PathLike, name: str) -> str:
    """Resolve `name` against the table's directory, or the working directory if only there."""

    def is_present(path: str) -> bool:
        return split_name(split_mask_values(path)[0])[0].exists()

    if not is_present(str(split_name(table_path)[0].parent / name)):
        name = name.replace("\\", "/")  # a list from Windows
    table_relative_path = str(split_name(table_path)[0].parent / Path(name).expanduser())
    if not is_present(table_relative_path) and (is_present(name) or name.lower() == "none"):
        return name
    return table_relative_path

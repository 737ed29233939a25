"""``hypermargin info``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from hypermargin.cli import console, options

_MAX_LISTED_NAMES = 16
_TITLES = {
    "auc": "AUC",
    "wavelengths_nm": "Wavelengths",
    "valid_share": "With data",
    "reach_pixels": "Reach in pixels",
}


def run_command(
    *,
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="A scene (or its band files), labels or a model."),
    ],
    picture: Annotated[
        Path | None,
        typer.Option("--picture", "-o", metavar="FILE.png", help="Save a false-colour picture."),
    ] = None,
    scene_flags: options.SceneFlags,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Describe a scene, a label file or a model."""
    from hypermargin.workflows.info import describe_file

    description = describe_file(files, picture=picture, overwrite=overwrite, **asdict(scene_flags))
    console.print_notes(description.notes)
    if as_json:
        console.print_json(description.metadata | {"notes": description.notes})
    else:
        _print_metadata(description.metadata)


def _print_metadata(metadata: dict[str, Any]) -> None:
    # The "grid" or "extent" line already includes the CRS.
    fields = {
        key: value for key, value in metadata.items() if value not in (None, []) and key != "crs"
    }
    table_keys = [key for key, value in fields.items() if _is_table(value)]
    lines = {
        _format_title(key): _format_value(key, value)
        for key, value in fields.items()
        if key not in table_keys
    }
    title_width = max(map(len, lines))
    for title, text in lines.items():
        print(f"{title:<{title_width}}  {text}")
    for rows in (fields[key] for key in table_keys):
        print()
        cells = ([_format_value(key, value) for key, value in row.items()] for row in rows)
        console.print_table(list(map(_format_title, rows[0])), cells)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and isinstance(value[0], dict)


def _format_title(key: str) -> str:
    return _TITLES.get(key, key.replace("_", " ").capitalize())


def _format_value(key: str, value: Any) -> str:
    if key in ("wavelengths_nm", "value_range"):
        return f"{min(value):.6g} to {max(value):.6g}" + (" nm" if key == "wavelengths_nm" else "")
    if key == "band_names" and len(value) > _MAX_LISTED_NAMES:
        return f"{', '.join(value[:3])}, …, {value[-1]}"
    if key == "valid_share":
        return f"{value:.0%} of the pixels"
    if isinstance(value, dict):
        return ", ".join(f"{name} {_format_value('', element)}" for name, element in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(_format_value("", element) for element in value)
    return f"{value:.6g}" if isinstance(value, float) else str(value)

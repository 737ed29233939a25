"""The options that name a file's classes, or mark some of its values as unlabelled."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.core.text import format_value, make_text_key, normalize_text
from hypermargin.io.labels.file_labels import FileLabels
from hypermargin.io.legend import FileClass, format_hex_colour
from hypermargin.io.paths import is_path, split_name

_IGNORE_VALUES = (255, 65535)
_MAX_SMALL_ID = 63


def parse_unlabelled(option: Any) -> list[str]:
    """Return the keys of the values in `option`: a number, a colour, a name, or a list of them."""
    return [
        make_text_key(text) for item in as_list(option) for text in format_value(item).split(",")
    ]


def parse_class_names(option: Any, encoding: str | None) -> dict[str, str]:
    """Return names by class key, from a mapping, ``"KEY=NAME,..."`` or a table of two columns."""
    pairs: list[Any] = []
    if isinstance(option, Mapping):
        pairs = list(option.items())
    elif is_path(option) and ("=" not in str(option) or split_name(option)[0].is_file()):
        from hypermargin.io.table.files import read_grid  # slow to import

        columns = [column.to_pylist() for column in read_grid(str(option), encoding).columns]
        pairs = list(zip(*columns, strict=True))
    elif option is not None:
        items = (item for text in as_list(option) for item in re.split(",(?=[^,]*=)", str(text)))
        pairs = [item.split("=", 1) for item in items]
    if any(len(pair) != 2 or not format_value(pair[1]) for pair in pairs):
        raise InputError(
            f"{format_option('class_names', option)} is invalid. Give pairs such as "
            "'#ff0000=fat,2=meat', or a table of two columns: the colour or number, and the name."
        )
    return {make_text_key(format_value(key)): normalize_text(str(name)) for key, name in pairs}


def _list_keys(item: FileClass) -> list[str]:
    """Return the keys that select `item`: its name, its number, and the names of a paint colour."""
    keys = [make_text_key(item.name), str(item.number)]
    if item.name == item.colour:
        from PIL import ImageColor

        colours = {name: format_hex_colour(ImageColor.getrgb(name)) for name in ImageColor.colormap}
        keys += [item.name[1:], *(name for name, colour in colours.items() if colour == item.name)]
    return keys


def rename_classes(
    file_classes: list[FileClass], unlabelled: list[str], class_names: dict[str, str]
) -> tuple[list[FileClass], np.ndarray, list[str]]:
    """Remove the `unlabelled` classes, and rename the others. Classes of one name are merged.

    Returns the new classes, a lookup table from old codes to new ones (0 for a removed class),
    and the colours or numbers that `class_names` leaves unnamed.
    """
    classes: dict[str, FileClass] = {}
    codes, unnamed = [0], []
    for item in file_classes:
        keys = _list_keys(item)
        if not set(keys).isdisjoint(unlabelled):
            codes.append(0)
            continue
        name = next((class_names[key] for key in keys if key in class_names), None)
        if class_names and not name and item.name in (item.colour, str(item.number)):
            unnamed.append(item.name)
        classes.setdefault(
            key := make_text_key(name or item.name), item._replace(name=name or item.name)
        )
        codes.append(list(classes).index(key) + 1)
    return list(classes.values()), np.array(codes, np.uint16), unnamed


def apply_class_options(
    labels: FileLabels, unlabelled: list[str], class_names: dict[str, str]
) -> FileLabels:
    """Apply `rename_classes` to `labels`, dropping the pixels of removed classes."""
    has_distinct_names = len({make_text_key(item.name) for item in labels.classes}) == len(
        labels.classes
    )
    if has_distinct_names and not (unlabelled or class_names):
        return labels
    classes, new_codes, unnamed = rename_classes(labels.classes, unlabelled, class_names)
    pixels = replace(labels.codes, ids=new_codes[labels.codes.ids])
    note = (
        f"{format_option('class_names')} has no name for {format_list(unnamed)} of {labels.name}."
    )
    return labels._replace(
        codes=pixels.select_pixels(pixels.ids > 0),
        classes=classes,
        notes=labels.notes + [note] * bool(unnamed),
    )


def find_ignore_value(classes: list[FileClass], is_background: bool = False) -> int | None:
    """Return an unnamed 255 or 65,535 among `classes`, if the other ids are small."""
    items = sorted((item for item in classes if item.number), key=lambda item: item.number or 0)
    if len(items) < 2 or (value := items[-1].number) not in _IGNORE_VALUES:
        return None
    has_small_ids = (items[-2].number or 0) <= max(_MAX_SMALL_ID, len(items))
    is_unnamed = items[-1].name in (str(value), items[-1].colour)
    return value if is_unnamed and (has_small_ids or is_background) else None


def check_ignore_value(labels: FileLabels, known_numbers: tuple[int | None, ...]) -> None:
    """Raise `InputError` if an unnamed 255 or 65,535 lies beside small ids, or is most pixels.

    Segmentation tools write it for unlabelled pixels, as does painting on white.
    0 is then a class.
    """
    numbers = sorted(item.number for item in labels.classes if item.number)
    if not numbers or numbers[-1] not in _IGNORE_VALUES or numbers[-1] in known_numbers:
        return
    code = [item.number for item in labels.classes].index(numbers[-1]) + 1
    is_background = 2 * np.count_nonzero(labels.codes.ids == code) > np.prod(labels.codes.shape)
    if (value := find_ignore_value(labels.classes, bool(is_background))) is not None:
        raise InputError(
            f"{labels.name} has the value {value} beside ids up to {numbers[-2]}, so either 0 or "
            f"{value} may mean unlabelled. Add {format_option('unlabelled', value)} if 0 is a "
            f"class, {format_option('unlabelled', 0)} if {value} is, or "
            f"{format_option('unlabelled', f'0,{value}')} if neither is."
        )

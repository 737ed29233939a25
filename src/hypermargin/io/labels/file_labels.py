"""The result type and messages common to the vector, raster and painted label readers."""

from typing import Any, NamedTuple

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import pluralize
from hypermargin.core.labels import SparseLabels
from hypermargin.io.legend import MAX_CLASSES, FileClass


class FileLabels(NamedTuple):
    """One file's labels on the scene's grid. The ids of `codes` index `classes` from 1."""

    name: str
    codes: SparseLabels
    classes: list[FileClass]
    extent: str
    notes: list[str]
    features: Any = None
    """The `LabelFeatures` of a vector file."""


def check_class_count(name: str, count: int, remedy: str) -> None:
    """Raise `InputError`, ending in `remedy`, if `count` exceeds `MAX_CLASSES`."""
    if count > MAX_CLASSES:
        raise InputError(
            f"{name} has over {MAX_CLASSES:,} different values, too many to be classes. {remedy}"
        )


def format_exclusion_note(count: int, noun: str, name: str, reason: str) -> str:
    """Format the note that `count` pixels or features of the file `name` were excluded."""
    return f"Left out {pluralize(count, noun)} of {name}: {reason}."

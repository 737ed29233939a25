"""The classes of a map: their ids, names and colours."""

import colorsys
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from hypermargin.core.errors import InputError
from hypermargin.core.text import make_text_key

MAX_ID = 65_534
"""The largest value that a GeoTIFF colour table can index, with one reserved for nodata."""

MAX_CLASSES = 1_000

PALETTE = [
    "#d1495b",
    "#1f6b3a",
    "#edc531",
    "#3a6fc4",
    "#f28a30",
    "#8a56ac",
    "#4cc3d9",
    "#e377c2",
    "#a6d854",
    "#8c5a3c",
    "#136f72",
    "#f7b6a8",
    "#7f7f7f",
    "#c3b1e8",
    "#7a1f3d",
    "#b5e8cf",
    "#80801f",
    "#1f2f6b",
    "#e8d5a3",
    "#303030",
]

# Conventional land-cover colours, each with a regular expression for the class name.
_CONVENTIONAL_COLOURS = {
    "#3a6fc4": r"water|lake|river|sea\b|ocean",
    "#1f6b3a": r"forest|tree|wood",
    "#a6d854": r"grass|meadow|pasture|herbaceous|low veg",
    "#80801f": r"shrub|scrub|heath",
    "#edc531": r"crop|agricultur|arable|farm",
    "#d1495b": r"urban|developed|built|building|impervious|roof|settlement",
    "#7f7f7f": r"road|asphalt|pavement",
    "#8c5a3c": r"soil|bare|barren",
    "#e8d5a3": r"sand|sediment|beach",
    "#4cc3d9": r"wetland|marsh",
    "#303030": r"shadow",
}


class FileClass(NamedTuple):
    """A class as defined in a label file: by a name, a number or both."""

    name: str
    number: int | None = None
    colour: str | None = None


def format_hex_colour(rgb: Iterable[int]) -> str:
    """Return the first three 8-bit channels of `rgb` as ``#rrggbb``."""
    return "#" + bytes(list(map(int, rgb))[:3]).hex()


def is_hex_colour(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("#[0-9a-fA-F]{6}", value))


@dataclass(frozen=True)
class Legend:
    """The classes of label arrays and maps, sorted by id.

    Attributes
    ----------
    ids : tuple of int
        The value of each class in arrays, where 0 means unlabelled.
    names : tuple of str
        The name of each class.
    colours : tuple of str
        The colour of each class, as ``#rrggbb``.
    numbers : tuple of int or None
        The number of each class in the label file; None where the file has only a name.
    values : tuple of int
        The value of each class in map files.
    """

    ids: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    colours: tuple[str, ...] = ()
    numbers: tuple[int | None, ...] = ()

    @classmethod
    def from_ids(cls, ids: Iterable[int], names: Iterable[str] | None = None) -> Legend:
        """Create a legend with the default colours.

        Parameters
        ----------
        ids : iterable of int
            The class ids. 0 is skipped.
        names : iterable of str, default None
            One name per item of `ids`; by default the ids as strings.

        Returns
        -------
        Legend
        """
        numbers = [int(number) for number in ids]
        pairs = zip(map(str, numbers if names is None else names), numbers, strict=True)
        return cls().merge_classes([FileClass(name, number) for name, number in pairs if number])[0]

    @property
    def values(self) -> tuple[int, ...]:
        """The pixel values in map files: `ids`, but 0 for a class numbered 0 in its label file."""
        return tuple(0 if n == 0 else i for i, n in zip(self.ids, self.numbers, strict=True))

    def get_name(self, class_id: int) -> str:
        """Return the name of the class with id `class_id`."""
        return self.names[self.ids.index(class_id)]

    def get_colour(self, class_id: int) -> str:
        """Return the ``#rrggbb`` colour of the class with id `class_id`."""
        return self.colours[self.ids.index(class_id)]

    def merge_classes(self, classes: Sequence[FileClass]) -> tuple[Legend, list[int]]:
        """Match `classes` to this legend, and add those that have no match.

        Parameters
        ----------
        classes : sequence of FileClass
            The classes of a label file; at most `MAX_CLASSES`.

        Returns
        -------
        legend : Legend
            The merged legend.
        ids : list of int
            The id of each item of `classes` in `legend`.
        """
        if len(classes) > MAX_CLASSES:
            raise InputError(f"There are {len(classes):,} classes; the limit is {MAX_CLASSES:,}.")
        matched_ids = [self._find_class_id(item) for item in classes]
        new_classes = [
            item for item, class_id in zip(classes, matched_ids, strict=True) if class_id is None
        ]
        new_ids = self._allocate_ids(new_classes)
        rows = list(zip(self.ids, self.names, self.colours, self.numbers, strict=True))
        for item, class_id, colour in zip(
            new_classes, new_ids, self._allocate_colours(new_classes), strict=True
        ):
            number = None if item.number in self.numbers else item.number
            rows.append((class_id, item.name, colour, number))
        new_id_iterator = iter(new_ids)
        legend = Legend(*zip(*sorted(rows), strict=True))
        return legend, [class_id or next(new_id_iterator) for class_id in matched_ids]

    def add_missing_ids(self, ids: Iterable[int]) -> Legend:
        """Add a class, named by its id, for each of `ids` that this legend lacks.

        Parameters
        ----------
        ids : iterable of int
            Class ids, at most `MAX_ID`.

        Returns
        -------
        Legend
            The extended legend.
        """
        missing_ids = sorted(set(map(int, ids)) - set(self.ids))
        if missing_ids and missing_ids[-1] > MAX_ID:
            raise InputError(
                f"The model has the class id {missing_ids[-1]}, but maps support ids up to "
                f"{MAX_ID:,}. Fit it on labels from read_labels, which renumbers such classes."
            )
        colours = self._allocate_colours([FileClass(str(class_id)) for class_id in missing_ids])
        rows = list(zip(self.ids, self.names, self.colours, self.numbers, strict=True))
        rows += zip(missing_ids, map(str, missing_ids), colours, missing_ids, strict=True)
        return Legend(*zip(*sorted(rows), strict=True))

    def _find_class_id(self, item: FileClass) -> int | None:
        """Return the id matching `item` by name, or if unnamed by colour or number."""
        keys = list(map(make_text_key, self.names))
        name_matches = [i for i, key in enumerate(keys) if key == make_text_key(item.name)]
        if name_matches:
            return self.ids[min(name_matches, key=lambda i: self.numbers[i] != item.number)]
        if item.name == item.colour and item.colour in self.colours:  # a paint colour, since named
            return self.ids[self.colours.index(item.colour)]
        if item.number is not None and item.number in self.numbers:
            index = self.numbers.index(item.number)
            if str(item.number) in (item.name, self.names[index]):
                return self.ids[index]
        return None

    def _allocate_ids(self, new_classes: Sequence[FileClass]) -> list[int]:
        """Return each class's number if it is a valid unused id, or else the next unused id."""
        preferred_ids = [
            item.number if item.number and 0 < item.number <= MAX_ID else 0 for item in new_classes
        ]
        preferred_ids = [0 if number in self.ids else number for number in preferred_ids]
        used_ids = {*self.ids, *preferred_ids}
        start = max(used_ids, default=0) + 1
        unused_ids = (
            i
            for i in count(start if start + len(new_classes) <= MAX_ID else 1)
            if i not in used_ids
        )
        return [number or next(unused_ids) for number in preferred_ids]

    def _allocate_colours(self, new_classes: Sequence[FileClass]) -> list[str]:
        """Return each class's file colour, else its conventional one, else the next unused one."""
        colours = [item.colour for item in new_classes]
        for colour, pattern in _CONVENTIONAL_COLOURS.items():
            for index, item in enumerate(new_classes):
                is_match = not colours[index] and re.search(
                    rf"\b({pattern})", item.name, re.IGNORECASE
                )
                if is_match and colour not in (*self.colours, *colours):
                    colours[index] = colour
        unused_colours = (
            c for c in _generate_default_colours() if c not in (*self.colours, *colours)
        )
        return [colour or next(unused_colours) for colour in colours]


def _generate_default_colours() -> Iterator[str]:
    yield from PALETTE
    for step in count():  # golden-ratio steps keep consecutive hues far apart
        rgb = colorsys.hsv_to_rgb(step * 0.618034 % 1, 0.45 + 0.2 * (step % 3), 0.9 - step % 2 / 4)
        yield format_hex_colour(round(255 * channel) for channel in rgb)

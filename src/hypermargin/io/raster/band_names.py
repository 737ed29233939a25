"""The names of a scene's bands, and the matching of names between scenes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from hypermargin.core.text import make_text_key
from hypermargin.io.drivers.raster import Raster

_SENSOR_BAND_PATTERN = re.compile(r"(?<![a-z0-9])b(?:and)?[ _]?0*(\d+a?)(?![a-z0-9])")
_GENERIC_PATTERN = re.compile(r"(band|layer|lyr|channel)?[ _.]?0*(\d+)")


def list_band_names(rasters: Sequence[Raster]) -> tuple[str, ...] | None:
    """Return each band's name from its file's metadata or its file's name, or "" if it has none.

    Return None if no band has a name.
    """
    name_lists = [[band.name or "" for band in raster.bands] for raster in rasters]
    is_generic = _are_generic([name for names in name_lists for name in names])
    name_lists = [
        [""] * len(names) if is_generic or (len(names) > 1 and _are_generic(names)) else names
        for names in name_lists
    ]
    # Each of these rasters is a file of its own with one band.
    file_counts = Counter(raster.path for raster in rasters)
    stems = {
        index: re.split(r"[/\\]", raster.name)[-1].rsplit(".", 1)[0]
        for index, raster in enumerate(rasters)
        if len(raster.bands) == 1 < len(rasters) and raster.path and file_counts[raster.path] == 1
    }
    name_counts = Counter(name for names in name_lists for name in names)
    for index, name in zip(stems, _remove_common_tokens(list(stems.values())), strict=True):
        description = name_lists[index][0]
        if not description or name_counts[description] == len(stems) > 1:
            name_lists[index] = [name]
    names = tuple(name for raster_names in name_lists for name in raster_names)
    return names if any(names) else None


def _are_generic(names: list[str]) -> bool:
    """Return whether `names` only count the bands, as "Band 1" and "Band 2" do."""
    matches = [_GENERIC_PATTERN.fullmatch(name.lower()) for name in names]
    return [match and int(match[2]) for match in matches] == list(range(1, len(names) + 1))


def _remove_common_tokens(stems: list[str]) -> list[str]:
    """Remove the words that most of `stems` share, such as a tile and a date."""
    token_lists = [re.split(r"[\s_.-]+", stem) for stem in stems]
    counts = Counter(token for tokens in token_lists for token in set(tokens))
    limit = max(len(stems) / 2, 1)
    return [
        "_".join(t for t in tokens if counts[t] <= limit or is_sensor_band(t)) or stem
        for stem, tokens in zip(stems, token_lists, strict=True)
    ]


def is_sensor_band(name: str) -> bool:
    return _SENSOR_BAND_PATTERN.search(name.lower()) is not None


def make_band_key(name: str) -> str:
    """Return a key that is equal for "B02", "b2", "SR_B2" and "B02_10m"."""
    matches = _SENSOR_BAND_PATTERN.findall(name.lower())
    return f"b{matches[-1]}" if matches else make_text_key(name)


def find_named_bands(name: str, names: Sequence[str]) -> list[int]:
    """Return the 1-based numbers of the bands that are called `name`."""
    for make_key in (make_text_key, make_band_key):
        if numbers := [n for n, other in enumerate(names, 1) if make_key(other) == make_key(name)]:
            return numbers
    return []


def match_band_names(expected: Sequence[str], actual: Sequence[str]) -> list[int | None]:
    """Return the 1-based number in `actual` of each name of `expected`, or None.

    Repeated names, as in a stack of dates, are matched in order.
    """

    def match_by(make_key: Callable[[str], str]) -> list[int | None]:
        numbers: dict[str, list[int]] = {}
        for number, name in enumerate(actual, 1):
            numbers.setdefault(make_key(name), []).append(number)
        counts = Counter(map(make_key, expected))
        iterators = {key: iter(n) for key, n in numbers.items() if len(n) == counts[key]}
        return [next(iterators.get(make_key(name), iter(())), None) for name in expected]

    return min(match_by(make_text_key), match_by(make_band_key), key=lambda n: n.count(None))

"""Labels painted in an image editor, with one colour per class."""

from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hypermargin.core.errors import InputError
from hypermargin.core.windows import Window
from hypermargin.io.drivers.raster import Raster
from hypermargin.io.labels.file_labels import format_exclusion_note
from hypermargin.io.legend import FileClass

MAX_COLOURS = 64

_TRANSPARENT, _BLACK, _WHITE = -1, 0x000000, 0xFFFFFF
_GREY_STEP = 0x010101
_MAX_STRAY_PIXELS, _MIN_STROKE_RATIO = 3, 12
_BLEND_TOLERANCE = 3  # an editor's maximum rounding error in a blend, in 8-bit levels


def is_painted(raster: Raster) -> bool:
    """Return whether `raster` is a colour image, or a palette image without class names."""
    if len(raster.bands) > 1:
        channel_count = sum(not band.is_alpha for band in raster.bands)
        return channel_count in (1, 3) and (raster.dtype == np.uint8 or raster.format == "PNG")
    has_names = any(item.name != str(value) for value, item in raster.classes.items())
    return raster.format in ("PNG", "GIF", "BMP") and bool(raster.classes) and not has_names


def read_grey_ids(raster: Raster) -> np.ndarray | None:
    """Return the class ids of an image of near-black greys, which are not paint colours."""
    image, _ = _read_packed_colours(raster)
    colours = np.unique(image)
    if len(colours) > 2 and colours[-1] == _WHITE:  # the id 255
        colours = colours[:-1]
    is_grey_id = (colours >= 0) & (colours < MAX_COLOURS * _GREY_STEP) & (colours % _GREY_STEP == 0)
    return (image // _GREY_STEP).astype(np.uint8) if is_grey_id.all() else None


def read_painted(
    raster: Raster, has_unlabelled_option: bool
) -> tuple[np.ndarray, list[FileClass], list[str]]:
    """Return the class codes (from 1; 0 is unlabelled), the classes named by colour, and notes.

    With `has_unlabelled_option`, black and white are classes like any other colour.
    """
    image, palette_indices = _read_packed_colours(raster)
    colours, counts = np.unique(image, return_counts=True)
    background = _find_background(dict(zip(colours.tolist(), counts.tolist(), strict=True)))
    background = _TRANSPARENT if has_unlabelled_option else background
    is_blended = _find_blended_colours(image, colours, raster.name)
    is_class = ~is_blended & (colours != background) & (colours != _TRANSPARENT)
    is_stray = is_class & _find_stray_colours(counts, is_class)
    is_class &= ~is_stray
    _check_colour_count(raster.name, is_class.sum())
    codes = (np.cumsum(is_class) * is_class).astype(np.uint16)[np.searchsorted(colours, image)]
    names = {colour: f"#{colour:06x}" for colour in colours[is_class].tolist()}
    numbers = {c: index for c, index in palette_indices.items() if index or has_unlabelled_option}
    classes = [FileClass(name, numbers.get(colour), name) for colour, name in names.items()]
    background_name = {_TRANSPARENT: "transparent", _BLACK: "black", _WHITE: "white", None: "no"}[
        background
    ]
    notes = [f"Each colour of {raster.name} is a class; {background_name} pixels are unlabelled."]
    notes = [] if has_unlabelled_option else notes
    if is_stray.any():
        reason = (
            f"stray colours ({', '.join(f'#{colour:06x}' for colour in colours[is_stray][:5])})"
        )
        notes.append(format_exclusion_note(counts[is_stray].sum(), "pixel", raster.name, reason))
    if is_blended.any():
        reason = "colours blend at the brush's soft edges"
        notes.append(format_exclusion_note(counts[is_blended].sum(), "pixel", raster.name, reason))
    return codes, classes, notes


def _read_packed_colours(raster: Raster) -> tuple[np.ndarray, dict[int, int]]:
    """Read each pixel as a 0xRRGGBB integer, and the palette index of each colour if any."""
    stored = raster.read_stored(Window.from_shape(raster.grid.shape), range(len(raster.bands)))
    if len(raster.bands) == 1:
        palette = np.full(np.iinfo(stored.dtype).max + 1, _TRANSPARENT, np.int32)
        for value, item in raster.classes.items():
            palette[value] = int(item.colour[1:], 16) if item.colour else _TRANSPARENT
        used_indices = np.unique(stored)
        return palette[stored[:, :, 0]], dict(
            zip(palette[used_indices].tolist(), used_indices.tolist(), strict=True)
        )
    levels = stored >> 8 * (stored.itemsize - 1)
    opacity = levels[:, :, -1] if raster.bands[-1].is_alpha else None
    red, green, blue = (
        levels[:, :, i if len(raster.bands) > 2 else 0].astype(np.int32) for i in range(3)
    )
    image = red << 16 | green << 8 | blue
    if opacity is not None:
        image[opacity <= opacity.max() // 2] = _TRANSPARENT
    elif None not in (nodata := [band.nodata for band in raster.bands]):
        image[(stored == nodata).all(axis=2)] = _TRANSPARENT
    return image, {}


def _find_background(counts: dict[int, int]) -> int | None:
    """Return transparent if present, else the more frequent of black and white, else None."""
    if _TRANSPARENT in counts:
        return _TRANSPARENT
    return max((c for c in (_BLACK, _WHITE) if c in counts), key=counts.__getitem__, default=None)


def _find_stray_colours(counts: np.ndarray, is_class: np.ndarray) -> np.ndarray:
    """Return a mask of the colours with a few pixels, where the classes are painted in strokes."""
    is_rare = counts <= _MAX_STRAY_PIXELS
    stroke_counts = counts[is_class & ~is_rare]
    return is_rare & (counts * _MIN_STROKE_RATIO <= stroke_counts.max(initial=0))


def _find_blended_colours(image: np.ndarray, colours: np.ndarray, name: str) -> np.ndarray:
    """Return a mask of the `colours` that fill no 3 × 3 patch and interpolate two that do."""
    if min(image.shape) < 3:
        return np.zeros(len(colours), bool)
    patches, centres = sliding_window_view(image, (3, 3)), image[1:-1, 1:-1]
    is_uniform = np.ones(centres.shape, bool)
    for row, col in np.ndindex(3, 3):
        is_uniform &= patches[:, :, row, col] == centres
    is_solid = np.isin(colours, centres[is_uniform])
    _check_colour_count(name, int(is_solid.sum()) - 1)
    candidates = np.flatnonzero(~is_solid & (colours != _TRANSPARENT))
    rgb = (colours[:, None] >> np.array([16, 8, 0]) & 255).astype(np.float32)
    is_blended = np.zeros(len(colours), bool)
    if len(candidates) > MAX_COLOURS and is_solid.sum() > 1 and is_uniform.mean() > 0.5:
        is_blended[candidates] = True  # soft brushes throughout, which also blend three colours
        return is_blended
    _check_colour_count(name, len(candidates) // 256)
    for first, second in combinations(rgb[is_solid & (colours != _TRANSPARENT)], 2):
        direction, offsets = second - first, rgb[candidates] - first
        weight = np.clip(offsets @ direction / (direction @ direction), 0, 1)
        is_blended[candidates] |= (
            np.abs(offsets - weight[:, None] * direction).max(axis=1) <= _BLEND_TOLERANCE
        )
    return is_blended


def _check_colour_count(name: str, colour_count: int) -> None:
    if colour_count > MAX_COLOURS:
        raise InputError(
            f"{name} has over {MAX_COLOURS} colours, so it looks like a photograph. Paint each "
            "class in one flat colour on an empty layer, and export that layer alone."
        )

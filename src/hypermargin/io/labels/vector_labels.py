"""Labels from polygons, lines and points."""

import re
from typing import Any, NamedTuple

import numpy as np
import shapely

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option, pluralize
from hypermargin.core.labels import SparseLabels
from hypermargin.core.text import make_text_key, normalize_text
from hypermargin.core.windows import Window
from hypermargin.io.drivers.stores import split_window
from hypermargin.io.grids import Grid
from hypermargin.io.labels.file_labels import FileLabels, check_class_count, format_exclusion_note
from hypermargin.io.legend import FileClass, is_hex_colour
from hypermargin.io.vectors import rasterization
from hypermargin.io.vectors.layers import CLASS_FIELD, COLOUR_FIELD, REFERENCE_FIELD, VectorLayer

_INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,18}(\.0*)?")
_ID_FIELD_PATTERN = re.compile(
    r"(ogc_|unique_?|object_?|feature_?)?f?id|system:index", re.IGNORECASE
)
_OWN_FIELDS = (COLOUR_FIELD, "row", "column")  # written beside the class by label and classify
_CHUNK_SIZE = 1024


class LabelFeatures(NamedTuple):
    """A layer's single `parts` in pixels, the `shapes` that were rasterized, and their features."""

    layer: VectorLayer
    parts: np.ndarray
    shapes: np.ndarray
    feature_indices: np.ndarray

    def find_parts(self, positions: np.ndarray) -> np.ndarray:
        """Return the index of the last part at each (row, col) of `positions`, or −1."""
        indices, cells = np.empty(len(positions), np.int64), positions // _CHUNK_SIZE
        order = np.lexsort(cells.T)
        for chunk in np.split(order, np.flatnonzero(np.diff(cells[order], axis=0).any(axis=1)) + 1):
            origin, end = positions[chunk].min(axis=0), positions[chunk].max(axis=0) + 1
            window = Window(*origin.tolist(), *end.tolist())
            image = rasterization.rasterize_geometries(
                self.shapes, np.arange(len(self.shapes)) + 1, window, np.int32
            )
            indices[chunk] = image[tuple((positions[chunk] - origin).T)] - 1
        return indices


def read_vector_labels(features: VectorLayer, grid: Grid, class_field: str | None) -> FileLabels:
    """Rasterize `features` onto `grid`, with notes on those that are excluded."""
    classes, codes, notes = read_classes(features, select_class_field(features, class_field))
    geometries, projection_notes = features.project_to_grid(grid)
    full_window = Window.from_shape(grid.shape)
    parts, feature_indices = rasterization.explode_geometries(geometries[codes > 0])
    shapes = rasterization.replace_subpixel_polygons(parts, full_window)
    label_features = LabelFeatures(
        features, parts, shapes, np.flatnonzero(codes > 0)[feature_indices]
    )
    labels, conflict_count = _rasterize_classes(
        shapes, codes[codes > 0][feature_indices], full_window
    )
    is_inside = shapely.intersects(shapes, shapely.box(0, 0, *grid.shape[::-1]))
    has_geometry = ~shapely.is_missing(geometries)
    outside_count = ((codes > 0) & has_geometry).sum() - len(np.unique(feature_indices[is_inside]))
    for count, noun, reason in (
        ((codes == 0).sum(), "feature", "no class"),
        (((codes > 0) & ~has_geometry).sum(), "feature", "no geometry"),
        (outside_count, "feature", "outside the scene"),
        (conflict_count, "pixel", "different classes overlap there"),
    ):
        if count:
            notes.append(format_exclusion_note(count, noun, features.name, reason))
    return FileLabels(
        features.name,
        labels,
        classes,
        features.format_extent(),
        [*features.notes, *projection_notes, *notes],
        label_features,
    )


def select_class_field(features: VectorLayer, class_field: str | None) -> str:
    """Return the field that matches `class_field` or, if that is None, the only candidate."""
    fields = list(features.fields)
    if not fields:
        raise InputError(
            f"{features.name} has no fields. Add one for the class; a Shapefile needs its .dbf."
        )
    class_field = class_field or features.default_field or features.find_field(REFERENCE_FIELD)
    if class_field is None:
        candidates = _find_candidate_fields(features) or [
            field for field in fields if len(fields) == 1 or field.lower() == CLASS_FIELD
        ]
    else:
        candidates = [f for f in fields if f == class_field] or [
            f for f in fields if make_text_key(f) == make_text_key(class_field)
        ]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        problem = "several fields that could be the class"
    elif class_field:
        problem = f"no field '{class_field}'"
    else:
        problem = "no field that looks like the class"
    descriptions = "; ".join(_describe_field(features, field) for field in candidates or fields)
    raise InputError(
        f"{features.name} has {problem}. "
        f"Choose one with the {format_option('class_field')} option: {descriptions}."
    )


def _find_candidate_fields(features: VectorLayer) -> list[str]:
    """Return the text and integer fields that are neither constant nor feature identifiers."""

    def is_candidate(field: str, values: np.ndarray) -> bool:
        if values.dtype.kind in "Mm" or (values.dtype.kind == "f" and (values % 1 > 0).any()):
            return False
        texts = list(filter(None, map(format_class_name, values)))
        distinct_count = len(set(texts))
        is_identifier = distinct_count == len(texts) and (
            _ID_FIELD_PATTERN.fullmatch(field) or distinct_count > 100
        )
        return distinct_count > 1 and not is_identifier and field not in _OWN_FIELDS

    return [field for field, values in features.fields.items() if is_candidate(field, values)]


def _describe_field(features: VectorLayer, field: str) -> str:
    values = [
        text for text in dict.fromkeys(map(format_class_name, features.fields[field])) if text
    ]
    examples = ", ".join(text[:24] for text in values[:3]) + ", …" * (len(values) > 3)
    return f"{field} ({pluralize(len(values), 'value')}{': ' * bool(values)}{examples})"


def read_classes(
    features: VectorLayer, field: str
) -> tuple[list[FileClass], np.ndarray, list[str]]:
    """Return the classes of `field`, each feature's code (from 1; 0 for none), and notes."""
    if field in features.undecoded_fields:
        raise InputError(
            f"The text in the field '{field}' of {features.name} is not UTF-8, and no .cpg file "
            f"names its encoding. Give that, such as {format_option('encoding', 'cp1252')} for "
            "western European letters or cp1251 for Cyrillic."
        )
    texts = list(map(format_class_name, features.fields[field]))
    spellings: dict[str, list[str]] = {}
    for text in filter(None, dict.fromkeys(texts)):
        spellings.setdefault(make_text_key(text), []).append(text)
    if not spellings:
        raise InputError(f"The field '{field}' of {features.name} is empty. Fill in the classes.")
    remedy = f"Choose another field with the {format_option('class_field')} option."
    check_class_count(f"The field '{field}' of {features.name}", len(spellings), remedy)
    is_numeric = all(_INTEGER_PATTERN.fullmatch(key) for key in spellings)
    keys = sorted(spellings, key=int) if is_numeric else sorted(spellings)
    names = [
        max(spellings[key], key=texts.count) if len(spellings[key]) > 1 else spellings[key][0]
        for key in keys
    ]
    colours: dict[str, str] = {}
    for text, colour in zip(texts, features.fields.get(COLOUR_FIELD, ()), strict=False):
        if is_hex_colour(colour):
            colours.setdefault(make_text_key(text), colour.lower())
    classes = [
        FileClass(
            name, int(name) if is_numeric else None, colours.get(key, features.colours.get(name))
        )
        for key, name in zip(keys, names, strict=True)
    ]
    codes = {text: code for code, key in enumerate(keys, 1) for text in spellings[key]}
    notes = [
        f"Merged {' and '.join(map(repr, variants))} of {features.name} into one class."
        for variants in spellings.values()
        if len(variants) > 1
    ]
    return classes, np.array([codes.get(text, 0) for text in texts]), notes


def format_class_name(value: Any) -> str:
    """Convert `value` to a class name, or "" if missing. 3, 3.0 and "03" give the same name."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    text = normalize_text(str(value), compose=False)
    return str(int(text.partition(".")[0])) if _INTEGER_PATTERN.fullmatch(text) else text


def _rasterize_classes(
    shapes: np.ndarray, codes: np.ndarray, full_window: Window
) -> tuple[SparseLabels, int]:
    """Return the rasterized `codes`, and the count of pixels excluded because classes overlap."""
    order = np.argsort(codes, kind="stable")
    shapes, codes = shapes[order], codes[order]
    conflict_counts = []

    def rasterize_window(window: Window) -> tuple[Window, np.ndarray]:
        max_codes = rasterization.rasterize_geometries(shapes, codes, window)
        is_ambiguous = max_codes != rasterization.rasterize_geometries(
            shapes[::-1], codes[::-1], window
        )
        conflict_counts.append(int(is_ambiguous.sum()))
        max_codes[is_ambiguous] = 0
        return window, max_codes

    windows = split_window(full_window, _CHUNK_SIZE, _CHUNK_SIZE)
    windows = [
        window for window in windows if rasterization.intersects_window(shapes, window).any()
    ]
    labels = SparseLabels.from_chunks(full_window.shape, map(rasterize_window, windows))
    return labels, sum(conflict_counts)

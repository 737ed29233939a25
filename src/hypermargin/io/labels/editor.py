"""Edits of a file of labels: its classes and their pixels. Each edit is saved at once."""

import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from hypermargin.core.errors import InputError, MissingClassWarning
from hypermargin.core.formatting import format_option, pluralize
from hypermargin.core.text import format_value, make_text_key
from hypermargin.core.windows import Window
from hypermargin.io.labels.class_options import (
    parse_class_names,
    parse_unlabelled,
    rename_classes,
)
from hypermargin.io.labels.reader import Labels, read_labels
from hypermargin.io.labels.vector_labels import format_class_name, read_classes, select_class_field
from hypermargin.io.legend import FileClass, Legend, is_hex_colour
from hypermargin.io.paths import PathLike, split_name
from hypermargin.io.raster.scenes import Scene
from hypermargin.io.vectors.layer_files import EDITABLE_EXTENSIONS, FeatureRows, open_layer_file
from hypermargin.io.vectors.layers import CLASS_FIELD, COLOUR_FIELD, VectorLayer
from hypermargin.io.vectors.rasterization import explode_geometries, replace_subpixel_polygons
from hypermargin.io.vectors.reader import read_features
from hypermargin.io.vectors.regions import polygonize_pixels

MAX_UNDO_STEPS = 200


class LabelClass(NamedTuple):
    """A class's `name` in the file, its `title` after ``class_names``, and its pixels."""

    name: str
    title: str
    colour: str
    pixel_count: int


class LabelState(NamedTuple):
    """The saved labels. `labels` is None while none is usable, and `notes` then may say why."""

    classes: list[LabelClass]
    labels: Labels | None
    notes: list[str]
    can_undo: bool = False
    can_redo: bool = False


class LabelEditor:
    """Edits the layer `source` over `scene`, whose `options` are those of `read_labels`.

    Outlines are in pixel coordinates. It is not thread-safe, but `state` is replaced as a whole.
    """

    def __init__(self, source: PathLike, scene: Scene, **options: Any) -> None:
        self.source, self._scene, self._options = source, scene, options
        self._names = parse_class_names(options.get("class_names"), options.get("encoding"))
        self._layer_file = open_layer_file(source, scene.grid.crs)
        self.state = LabelState([], None, [])
        if split_name(source)[0].suffix.lower() not in EDITABLE_EXTENSIONS:
            raise self._make_read_only_error()
        self._load_file()

    @property
    def is_new(self) -> bool:
        """Whether the layer has yet to be created."""
        return not self._layer_file.has_layer()

    def create_layer(self, labels: Labels | None = None) -> None:
        """Write the new layer, with the outlines of the pixels of `labels` if they are given."""
        rows = self._rows
        if labels is not None:
            legend, positions = labels.legend, labels.pixels.positions
            for class_id in labels.counts:
                outline = polygonize_pixels(positions[labels.pixels.ids == class_id])
                name, colour = legend.get_name(class_id), legend.get_colour(class_id)
                rows = self._append_feature(rows, self._convert_outline(outline), name, colour)
        self._layer_file.write_rows(rows)
        self._load_file()

    def add_class(self, name: str) -> None:
        """Add a class. Until it has pixels, a feature without a geometry records it."""

        def edit_rows(rows: FeatureRows) -> FeatureRows:
            if other := self._find_namesake(new_name := _validate_name(name)):
                raise InputError(f"There is already a class {other.title!r}. Choose another name.")
            known = [FileClass(item.name, None, item.colour) for item in self.state.classes]
            legend, ids = Legend().merge_classes([*known, FileClass(new_name)])
            return self._append_feature(rows, None, new_name, legend.get_colour(ids[-1]))

        self._apply_edit(edit_rows)

    def change_class(self, name: str, new_name: str, colour: str) -> None:
        """Rename and recolour a class. Another class's name merges it into that one."""
        if not is_hex_colour(colour):
            raise InputError(f"{colour!r} is not a colour. Give one such as #1f6b3a.")

        def edit_rows(rows: FeatureRows) -> FeatureRows:
            mask, text = self._find_class_rows(rows, name), _validate_name(new_name)
            if (other := self._find_namesake(text)) and other.name != name:
                text, new_colour = self._get_spelling(rows, other.name), other.colour
            else:
                new_colour = colour
            rows = rows if text == name else rows.fill_field(self._field, mask, text)
            return rows.fill_field(COLOUR_FIELD, mask, new_colour)

        self._apply_edit(edit_rows)

    def delete_class(self, name: str) -> None:
        """Delete a class with all of its features."""
        self._apply_edit(lambda rows: rows.select_rows(~self._find_class_rows(rows, name)))

    def paint_outline(self, outline: Any, name: str | None) -> None:
        """Give the pixels in `outline` the class `name`, or erase their labels if that is None."""

        def edit_rows(rows: FeatureRows) -> FeatureRows:
            geometry = self._convert_outline(outline)
            if name is None:
                return self._erase_geometry(rows, geometry, self._list_keys(rows) != "")
            key, spelling = make_text_key(name), self._get_spelling(rows, name)
            rows = self._erase_geometry(rows, geometry, ~np.isin(self._list_keys(rows), ["", key]))
            is_placeholder = self._find_class_rows(rows, name) & self._find_placeholders(rows)
            if not is_placeholder.any():
                return self._append_feature(rows, geometry, spelling, self._get_class(name).colour)
            geometries = rows.geometries.copy()
            geometries[is_placeholder.argmax()] = geometry
            return replace(rows, geometries=geometries)

        self._apply_edit(edit_rows)

    def undo_edit(self) -> None:
        self._restore_rows(self._undo_stack, self._redo_stack)

    def redo_edit(self) -> None:
        self._restore_rows(self._redo_stack, self._undo_stack)

    def reload_if_changed(self) -> bool:
        """Adopt another program's changes, which clears the history; return whether it made any."""
        if not (path := self._layer_file.file.path).exists():
            raise InputError(f"{path.name} was moved or deleted. Put it back, or start again.")
        if is_changed := self._layer_file.file.is_changed():
            self._load_file()
        return is_changed

    def _load_file(self) -> None:
        field = self._options.get("class_field")
        with self._layer_file.file.record_version():
            features = VectorLayer(str(self.source), np.empty(0, object), {}, self._scene.grid.crs)
            if not self.is_new:
                features = read_features(self.source, field, may_be_empty=True)
            rows = self._layer_file.read_rows()
            if len(rows.geometries):
                field = select_class_field(features, field)
                if features.is_in_pixels or field not in rows.attributes.column_names:
                    raise self._make_read_only_error()
            else:
                field = features.find_field(field or CLASS_FIELD) or field or CLASS_FIELD
                if field not in rows.attributes.column_names:
                    rows = rows.fill_field(field, np.zeros(0, bool), "")
        self._features, self._field, self._rows = features, field, rows
        self._undo_stack: deque[FeatureRows] = deque(maxlen=MAX_UNDO_STEPS)
        self._redo_stack: deque[FeatureRows] = deque()
        self._update_state()

    def _make_read_only_error(self) -> InputError:
        stem = split_name(self.source)[0].stem
        return InputError(
            f"{self.source} cannot be edited: that needs a plain layer of a GeoPackage or of "
            f"GeoJSON. Give {format_option('labels', f'{stem}.gpkg')}, and to copy existing "
            f"labels into that new file, add {format_option('start_from', str(self.source))}."
        )

    def _apply_edit(self, edit_rows: Callable[[FeatureRows], FeatureRows]) -> None:
        self.reload_if_changed()
        rows = self._rows
        keys = self._list_keys(rows)
        for item in self.state.classes:  # a default colour would change with the other classes
            rows = rows.fill_field(COLOUR_FIELD, keys == make_text_key(item.name), item.colour)
        if (edited := edit_rows(rows)) is not rows:
            self._layer_file.write_rows(edited)
            self._undo_stack.append(self._rows)
            self._redo_stack.clear()
            self._rows = edited
            self._update_state()

    def _restore_rows(self, source: deque[FeatureRows], target: deque[FeatureRows]) -> None:
        if not self.reload_if_changed() and source:
            self._layer_file.write_rows(source[-1])
            target.append(self._rows)
            self._rows = source.pop()
            self._update_state()

    def _update_state(self) -> None:
        """Read the saved file as `classify` does."""
        labels, notes = None, []
        if ((self._list_keys(self._rows) != "") & ~shapely.is_missing(self._rows.geometries)).any():
            options: dict[str, Any] = self._options | {"class_field": self._field}
            try:
                with warnings.catch_warnings(action="ignore", category=MissingClassWarning):
                    labels = read_labels(self.source, self._scene, **options)
            except InputError as error:
                notes = [str(error)]
        if labels and (count := len(labels.pixels.ids) - sum(labels.counts.values())):
            notes = [f"The scene has no data at {pluralize(count, 'labelled pixel')}."]
        can_undo, can_redo = bool(self._undo_stack), bool(self._redo_stack)
        self.state = LabelState(self._list_classes(labels), labels, notes, can_undo, can_redo)

    def _list_classes(self, labels: Labels | None) -> list[LabelClass]:
        keys = self._list_keys(self._rows).tolist()
        if not any(keys):
            return []
        fields = {
            field: np.array(self._rows.get_values(field), object)
            for field in (self._field, COLOUR_FIELD)
        }
        file_classes = read_classes(replace(self._features, fields=fields), self._field)[0]
        unlabelled = parse_unlabelled(self._options.get("unlabelled"))
        titled_classes, codes, _ = rename_classes(file_classes, unlabelled, self._names)
        legend, ids = Legend().merge_classes(titled_classes)
        classes = [
            LabelClass(
                item.name,
                legend.get_name(class_id := ids[code - 1]),
                legend.get_colour(class_id),
                labels.counts.get(class_id, 0) if labels else 0,
            )
            for item, code in zip(file_classes, codes[1:], strict=True)
            if code
        ]
        if file_classes[0].number is None:  # names are in the order in which they were added
            classes.sort(key=lambda item: keys.index(make_text_key(item.name)))
        # A class keeps its position, and so its number key. A renamed one takes the vacant one.
        positions = {item.name: index for index, item in enumerate(self.state.classes)}
        vacant = set(positions.values()) - {positions.get(item.name) for item in classes}
        return sorted(
            classes, key=lambda item: positions.get(item.name, min(vacant, default=np.inf))
        )

    def _list_keys(self, rows: FeatureRows) -> np.ndarray:
        """Return the comparison key of each feature's class, which is "" if it has none."""
        values = rows.get_values(self._field)
        keys = {value: make_text_key(format_class_name(value)) for value in set(values)}
        return np.array([keys[value] for value in values], object)

    def _get_class(self, name: str) -> LabelClass:
        for item in self.state.classes:
            if item.name == name:
                return item
        raise InputError(f"There is no class {name!r} any more. Choose another.")

    def _find_class_rows(self, rows: FeatureRows, name: str) -> np.ndarray:
        return np.asarray(self._list_keys(rows) == make_text_key(self._get_class(name).name))

    def _find_placeholders(self, rows: FeatureRows) -> np.ndarray:
        """Return the mask of the features that hold only a class, so no data of the user's."""
        mask = shapely.is_missing(rows.geometries)
        for field in set(rows.attributes.column_names) - {self._field, COLOUR_FIELD}:
            if field in self._features.fields:
                mask &= rows.attributes[field].is_null().to_numpy()
        return mask

    def _find_namesake(self, name: str) -> LabelClass | None:
        for item in self.state.classes:
            if make_text_key(name) in map(make_text_key, (item.name, item.title)):
                return item
        return None

    def _get_spelling(self, rows: FeatureRows, name: str) -> str:
        """Return the class `name` as the file has it, which may be "01" for "1"."""
        return format_value(
            rows.get_values(self._field)[self._find_class_rows(rows, name).argmax()]
        )

    def _append_feature(
        self, rows: FeatureRows, geometry: Any, name: str, colour: str
    ) -> FeatureRows:
        rows = rows.append_row(geometry)
        is_last = np.arange(len(rows.geometries)) == len(rows.geometries) - 1
        return rows.fill_field(self._field, is_last, name).fill_field(COLOUR_FIELD, is_last, colour)

    def _get_layer(self, geometries: np.ndarray) -> VectorLayer:
        crs = self._features.crs if self._scene.grid.is_georeferenced else None
        return replace(self._features, geometries=shapely.force_2d(geometries), crs=crs)

    def _convert_outline(self, outline: Any) -> Any:
        """Convert `outline` to the layer's coordinates, as a single polygon if it is one."""
        outline = outline.geoms[0] if shapely.get_num_geometries(outline) == 1 else outline
        layer = self._get_layer(self._rows.geometries)
        return layer.project_from_grid(np.array([outline]), self._scene.grid)[0]

    def _erase_geometry(self, rows: FeatureRows, geometry: Any, mask: np.ndarray) -> FeatureRows:
        """Cut `geometry` out of the features in `mask`, and drop those that it covers."""
        geometries, geometry = rows.geometries.copy(), shapely.make_valid(geometry)
        indices = np.flatnonzero(mask & shapely.intersects(geometries, geometry))
        valid_geometries = shapely.make_valid(geometries[indices], method="structure")
        is_cut = ~shapely.touches(valid_geometries, geometry)
        if not is_cut.any():
            return rows
        indices, remainders = (
            indices[is_cut],
            shapely.difference(valid_geometries[is_cut], geometry),
        )
        geometries[indices] = list(map(self._remove_slivers, remainders))
        edited, keys = replace(rows, geometries=geometries), self._list_keys(rows)
        is_emptied = shapely.is_missing(geometries) & ~shapely.is_missing(rows.geometries)
        edited = edited.select_rows(~is_emptied)
        for item in self.state.classes:
            if (key := make_text_key(item.name)) in keys[is_emptied] and key not in keys[
                ~is_emptied
            ]:
                edited = self._append_feature(edited, None, item.name, item.colour)
        return edited

    def _remove_slivers(self, geometry: Any) -> Any:
        """Drop the polygons without a pixel's centre, since each would label a pixel."""
        parts, grid = explode_geometries(np.array([geometry]))[0], self._scene.grid
        pixel_parts = self._get_layer(parts).project_to_grid(grid)[0]
        shapes = replace_subpixel_polygons(pixel_parts, Window.from_shape(grid.shape))
        parts = parts[shapely.get_dimensions(shapes) == shapely.get_dimensions(parts)]
        return shapely.union_all(parts) if len(parts) else None


def _validate_name(name: str) -> str:
    name = format_class_name(name)
    if not name or not name.isprintable():
        raise InputError("A class needs a name of printable characters. Type one.")
    return name

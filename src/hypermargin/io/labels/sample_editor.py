"""Filling in the reference classes of the points that `sample` wrote. Each is saved at once."""

import numpy as np
import shapely

from hypermargin.core.errors import InputError
from hypermargin.io.grids import Grid
from hypermargin.io.labels.reference_points import STRATUM_SIZE_FIELD, is_reference_sample
from hypermargin.io.labels.vector_labels import format_class_name
from hypermargin.io.outputs.editing import EditedFile
from hypermargin.io.paths import PathLike, is_point_table, split_name
from hypermargin.io.table.reader import Table
from hypermargin.io.table.writer import write_edited_column
from hypermargin.io.vectors.layer_files import EDITABLE_EXTENSIONS, open_layer_file
from hypermargin.io.vectors.layers import REFERENCE_FIELD, VectorLayer
from hypermargin.io.vectors.reader import read_features

_SAMPLE_EXTENSIONS = (*EDITABLE_EXTENSIONS, ".csv", ".xlsx")


def is_sample_file(source: PathLike, encoding: str | None) -> bool:
    """Return whether `source` exists and has the points and the fields that `sample` writes."""
    path = split_name(source)[0]
    if path.suffix.lower() not in _SAMPLE_EXTENSIONS or not path.exists():
        return False
    if not is_point_table(path) and not open_layer_file(source, None).has_layer():
        return False
    features = read_features(source, None, encoding, may_be_empty=True)
    fields = map(features.find_field, (REFERENCE_FIELD, STRATUM_SIZE_FIELD))
    return all(fields) and is_reference_sample(features)


class SampleEditor:
    """Edits the sample `source`.

    Attributes
    ----------
    features : VectorLayer
        The saved points.
    positions : ndarray of shape (n_points, 2)
        Each point's fractional (row, col) in `grid`; NaN if it has no geometry.
    is_in_scene : ndarray of shape (n_points,)
        The mask of the points within `grid`.
    """

    def __init__(self, source: PathLike, grid: Grid, encoding: str | None) -> None:
        self.source, self._encoding = source, encoding
        self.features = self._read_points()
        geometries = self.features.project_to_grid(grid)[0]
        self.positions = np.c_[shapely.get_y(geometries), shapely.get_x(geometries)]
        self.is_in_scene = ((self.positions >= 0) & (self.positions < grid.shape)).all(axis=1)
        if not self.is_in_scene.any():
            raise InputError(
                f"{source} covers {self.features.format_extent()}, but the scene covers "
                f"{grid.format_extent()}. Give a scene of the sampled ground."
            )

    @property
    def answers(self) -> list[str]:
        """Each point's reference class, or "" where it has none."""
        return list(map(format_class_name, self.features.fields[self._get_field()]))

    def set_class(self, index: int, name: str) -> None:
        """Save `name` as the reference class of the point `index`; "" removes it."""
        layer_file = open_layer_file(self.source, None)
        with layer_file.file.record_version():
            features = self._read_points()  # keeps what another program has filled in
            if not np.array_equal(
                *map(shapely.to_wkb, (features.geometries, self.features.geometries))
            ):
                raise InputError(f"The points of {self.source} have changed. Start the page again.")
        self.features, name = features, format_class_name(name)
        if is_point_table(layer_file.file.path):
            self._write_table(layer_file.file, index, name)
        else:
            mask = np.arange(len(features.geometries)) == index
            rows = layer_file.read_rows().fill_field(self._get_field(), mask, name or None)
            layer_file.write_rows(rows)
        self.features = self._read_points()

    def _write_table(self, file: EditedFile, index: int, name: str) -> None:
        table = Table(self.source, self._encoding)
        texts = table.get_column(self._get_field()).text.to_pylist()
        texts[index] = name
        with file.stage_copy() as path:
            write_edited_column(table, self._get_field(), texts, path)

    def _read_points(self) -> VectorLayer:
        return read_features(self.source, None, self._encoding)

    def _get_field(self) -> str:
        return str(self.features.find_field(REFERENCE_FIELD))

"""The file of a stratified random sample of a map: its points, strata and reference classes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.warp
import shapely
from rasterio.crs import CRS

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.core.text import make_text_key
from hypermargin.io.grids import WGS84, Grid
from hypermargin.io.labels.file_labels import format_exclusion_note
from hypermargin.io.labels.vector_labels import read_classes, select_class_field
from hypermargin.io.legend import Legend
from hypermargin.io.paths import is_vector
from hypermargin.io.vectors.layers import REFERENCE_FIELD, VectorLayer
from hypermargin.io.vectors.writer import convert_to_coordinates, write_features

STRATUM_FIELD, STRATUM_SIZE_FIELD, PIXEL_AREA_FIELD = "stratum", "stratum_pixels", "pixel_area_m2"


@dataclass(frozen=True)
class ReferencePoints:
    """The points of a sample on a grid.

    Attributes
    ----------
    positions : ndarray of shape (n_points, 2)
        Each point's (row, col), which may lie outside the grid.
    truth : ndarray of shape (n_points,)
        The reference class ids of `legend`, with 0 where none was filled in.
    strata, stratum_sizes, pixel_areas : ndarray of shape (n_points,) or None
        Each point's stratum name, that stratum's pixel count, and the area of its pixel in m².
        None if the file does not record them.
    """

    name: str
    positions: np.ndarray
    truth: np.ndarray
    legend: Legend
    strata: np.ndarray | None
    stratum_sizes: np.ndarray | None
    pixel_areas: np.ndarray | None
    notes: list[str]

    def is_inside(self, shape: tuple[int, ...]) -> np.ndarray:
        return ((self.positions >= 0) & (self.positions < shape[:2])).all(axis=1)

    def list_usable_points(self, grid: Grid) -> np.ndarray:
        """Return the indices of the points in `grid` that have a class, in row-major order."""
        indices = np.flatnonzero(self.is_inside(grid.shape) & (self.truth != 0))
        if not len(indices):
            raise InputError(
                f"No point of {self.name} with a class lies in the map, which covers "
                f"{grid.format_extent()}. Check that it is a sample of this area, and its CRS."
            )
        return indices[np.lexsort(self.positions[indices].T[::-1])]


def write_points(
    path: Path, positions: np.ndarray, fields: dict[str, np.ndarray], grid: Grid
) -> None:
    """Write the centres of the pixels at the (row, col) `positions`, as features or as a table."""
    rows, cols = positions.T
    fields = fields | {"row": rows, "column": cols}
    points = convert_to_coordinates(shapely.points(cols + 0.5, rows + 0.5), grid)
    if is_vector(path):
        write_features(path, points, fields, grid.crs, "Point")
        return
    import pandas as pd

    from hypermargin.io.table.writer import write_frame

    columns = {}
    if grid.is_georeferenced:
        columns = dict(zip("xy", shapely.get_coordinates(points).T, strict=True))
        if grid.needs_reprojection(CRS.from_string(WGS84)):
            # These names are not read back, since a spreadsheet may round degrees too far.
            degrees = rasterio.warp.transform(grid.crs, WGS84, *columns.values())
            columns |= dict(zip(("wgs84_longitude", "wgs84_latitude"), degrees, strict=True))
    write_frame(pd.DataFrame(fields | columns), path)


def is_reference_sample(features: VectorLayer) -> bool:
    """Return whether `features` are points with fields that `sample` writes."""
    has_field = any(map(features.find_field, (REFERENCE_FIELD, STRATUM_SIZE_FIELD)))
    return has_field and _are_points(features)


def adopt_class_field(features: VectorLayer, class_field: str | None) -> str | None:
    """Return the `class_field` of a job's training labels, if it applies to this sample too."""
    field = class_field and features.find_field(class_field)
    return field if field and make_text_key(field) not in ("id", STRATUM_FIELD) else None


def read_reference_points(
    features: VectorLayer, grid: Grid, legend: Legend, class_field: str | None = None
) -> ReferencePoints:
    """Read a sample onto `grid`. Its classes are names of `legend`, or their values in a map."""
    if not _are_points(features):
        raise InputError(
            f"{features.name} holds polygons or lines, which are not a random sample of the map. "
            "Draw one with hypermargin sample, and fill in its classes."
        )
    classes, codes, notes = read_classes(features, select_class_field(features, class_field))
    classes = [
        item._replace(number=int(item.name)) if item.name.isdecimal() else item for item in classes
    ]
    merged, ids = replace(legend, numbers=legend.values).merge_classes(classes)
    if not set(ids) & set(legend.ids):
        raise InputError(
            f"The classes of {features.name} ({format_list(item.name for item in classes)}) match "
            f"none of the map's ({format_list(legend.names)}). Fill in the map's names or values, "
            f"or name its values with {format_option('class_names')}."
        )
    geometries, projection_notes = features.project_to_grid(grid)
    has_geometry = ~shapely.is_missing(geometries)
    positions = np.full((len(codes), 2), -1)
    positions[has_geometry] = np.floor(shapely.get_coordinates(geometries)[:, ::-1])
    design = _read_design(features)
    is_duplicate = np.zeros(len(codes), bool)
    if design[0] is not None:  # `sample` draws without replacement
        keys = np.c_[shapely.bounds(features.geometries), codes]
        is_duplicate[has_geometry & (codes > 0)] = True
        is_duplicate[np.unique(keys, axis=0, return_index=True)[1]] = False
    for is_excluded, reason in (
        (codes == 0, "no class"),
        (~has_geometry, "no geometry"),
        (is_duplicate, "duplicates of others"),
    ):
        if count := int(is_excluded.sum()):
            notes.append(format_exclusion_note(count, "point", features.name, reason))
    return ReferencePoints(
        features.name,
        positions,
        np.array([0, *ids])[codes * (has_geometry & ~is_duplicate)],
        merged,
        *design,
        [*features.notes, *projection_notes, *notes],
    )


def read_strata(features: VectorLayer) -> tuple[Legend, np.ndarray]:
    """Return the sampled map's classes, and the id that it has at each point."""
    classes, codes, _ = read_classes(features, select_class_field(features, STRATUM_FIELD))
    legend, ids = Legend().merge_classes(classes)
    return legend, np.array([0, *ids])[codes]


def _are_points(features: VectorLayer) -> bool:
    return bool((shapely.get_num_coordinates(features.geometries) <= 1).all())


def _read_design(features: VectorLayer) -> tuple[Any, Any, Any]:
    """Return the strata, their sizes and the pixel areas; None for what the file lacks."""
    stratum_field, size_field, area_field = map(
        features.find_field, (STRATUM_FIELD, STRATUM_SIZE_FIELD, PIXEL_AREA_FIELD)
    )
    if not (stratum_field and size_field):
        return None, None, None
    classes, codes, _ = read_classes(features, stratum_field)
    strata = np.array(["", *(make_text_key(item.name) for item in classes)])[codes]
    sizes = _read_positive_numbers(features, size_field)
    if len(set(zip(strata, sizes, strict=True))) > len(set(strata)) or not codes.all():
        raise InputError(
            f"The fields '{stratum_field}' and '{size_field}' of {features.name} disagree between "
            f"points. Restore them, and edit only '{REFERENCE_FIELD}'."
        )
    return strata, sizes, area_field and _read_positive_numbers(features, area_field)


def _read_positive_numbers(features: VectorLayer, field: str) -> np.ndarray:
    try:
        values = features.fields[field].astype(float)  # KML holds numbers as text
    except ValueError, TypeError:
        values = np.array([np.nan])
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            f"The field '{field}' of {features.name} must hold a positive number at every point. "
            "Restore it, and remove any points that were added, since they are not random."
        )
    return values

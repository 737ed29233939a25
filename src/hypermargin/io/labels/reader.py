"""Labels on a scene's grid, from rasters, painted images, polygons and points."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hypermargin.core.conversion import convert_scene, get_library
from hypermargin.core.errors import InputError, MissingClassWarning
from hypermargin.core.formatting import format_option
from hypermargin.core.labels import SparseLabels, as_sparse_labels
from hypermargin.io.drivers.categories import read_categories
from hypermargin.io.drivers.detection import open_rasters
from hypermargin.io.drivers.gdal import open_dataset
from hypermargin.io.drivers.raster import Raster
from hypermargin.io.grids import Grid
from hypermargin.io.labels.class_options import (
    apply_class_options,
    check_ignore_value,
    parse_class_names,
    parse_unlabelled,
)
from hypermargin.io.labels.file_labels import FileLabels, format_exclusion_note
from hypermargin.io.labels.raster_labels import read_raster_labels
from hypermargin.io.legend import MAX_ID, FileClass, Legend
from hypermargin.io.paths import (
    is_path,
    is_point_table,
    is_vector,
    resolve_input_file,
    wrap_read_errors,
)
from hypermargin.io.raster.scenes import Scene
from hypermargin.io.raster.sources import check_size

_TABLE_FORMATS = ("GeoTIFF", "ERDAS Imagine", "VRT")  # those with attribute tables


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """Labels on a scene's grid, as returned by `read_labels`.

    ``numpy.asarray(labels)`` returns `ids`.

    Attributes
    ----------
    name : str
        The name of the source, for messages.
    ids : ndarray of shape (rows, cols)
        The class ids, with 0 for unlabelled pixels. This array is made on first use.
    pixels : SparseLabels
        The ``rows``, ``cols`` and ``ids`` of the labelled pixels alone.
    legend : Legend
        The ids, names and colours of the classes.
    counts : dict of int to int
        For each class id, the number of its pixels at which the scene has data.
    notes : list of str
        What was excluded, merged or assumed while reading.
    scene : Scene or None
        The scene that the labels were read onto; None for an array or no scene.
    files : tuple of Path
        The source files.
    features : LabelFeatures or None
        The polygons or points that the labels were rasterized from; None for a raster.
    """

    name: str
    _pixels: SparseLabels
    legend: Legend
    counts: dict[int, int]
    notes: list[str]
    scene: Scene | None = None
    files: tuple[Path, ...] = ()
    features: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The (rows, cols) of `ids`."""
        return self._pixels.shape

    @cached_property
    def ids(self) -> np.ndarray:
        """The (rows, cols) class ids, with 0 for unlabelled pixels."""
        return self._pixels.make_array()

    @property
    def pixels(self) -> SparseLabels:
        """The labelled pixels, including any changes that were made to `ids`."""
        return as_sparse_labels(self.ids, self.shape) if "ids" in vars(self) else self._pixels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.ids, dtype, copy=copy)

    def __repr__(self) -> str:
        pixel_count = sum(self.counts.values())
        return f"<Labels {self.name}: {pixel_count:,} pixels, {len(self.counts)} classes>"


if TYPE_CHECKING:  # makes mypy check that `Labels` implements the protocol
    from hypermargin.spatial.training import LabelsWithLegend

    _: type[LabelsWithLegend] = Labels


def read_labels(
    path: Any,
    scene: Any = None,
    *,
    class_field: str | None = None,
    class_names: Any = None,
    unlabelled: Any = None,
    encoding: str | None = None,
    like: Labels | Legend | None = None,
) -> Labels:
    """Read labels onto a scene's grid.

    Parameters
    ----------
    path : path-like, ndarray of shape (rows, cols), DataArray, GeoDataFrame or Labels
        A raster of class ids, a painted PNG, polygons, lines or points, or a table of points.
        ``FILE:NAME`` selects one layer or variable of a file.
    scene : Scene, ndarray of shape (rows, cols, bands), DataArray or rasterio dataset, optional
        The scene whose grid the labels take. Required for polygons and points.
    class_field : str, optional
        The field of a vector file or an attribute table that holds the class. A vector file needs
        it if there are several candidates.
    class_names : dict, str or path-like, optional
        Names for colours or numbers: ``{"#ff0000": "fat", 2: "meat"}``, the same as
        ``"#ff0000=fat,2=meat"``, or a table of two columns.
    unlabelled : int, str or list of these, optional
        The numbers, colours or names that mean unlabelled. In a raster they replace 0, which is
        then a class.
    encoding : str, optional
        The text encoding of a Shapefile or a table of points.
    like : Labels or Legend, optional
        Previously read labels or their legend. Classes of the same name get the same ids.

    Returns
    -------
    Labels
        The class ids, with their legend, pixel counts and notes.

    Raises
    ------
    InputError
        If the file cannot be read as labels, or labels no pixel at which the scene has data.

    Warns
    -----
    MissingClassWarning
        If a class has no usable pixel.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> labels = hm.read_labels(np.array([[1, 1, 0], [0, 7, 0]]))
    >>> labels.counts
    {1: 2, 7: 1}
    """
    scene = convert_scene(scene)
    grid, unlabelled_keys = get_grid(scene), parse_unlabelled(unlabelled)
    names = parse_class_names(class_names, encoding)
    is_unchanged = like is None and not (names or unlabelled_keys)
    if isinstance(path, Labels) and is_unchanged and (scene is None or scene is path.scene):
        return path
    reference_legend = (like.legend if isinstance(like, Labels) else like) or Legend()
    may_have_ignore_value = False
    if isinstance(path, Labels):
        file_labels = _realign_labels(path, grid)
    elif is_vector_source(path):
        file_labels = _read_vector_source(path, grid, class_field, encoding)
    else:
        raster = _open_label_raster(path, scene, class_field)
        with wrap_read_errors(raster.name, "labels"):
            file_labels = read_raster_labels(raster, grid or raster.grid, unlabelled_keys)
        may_have_ignore_value = not (
            unlabelled_keys or raster.signature or raster.bands[0].nodata == 0
        )
    file_labels = apply_class_options(file_labels, unlabelled_keys, names)
    if may_have_ignore_value:
        check_ignore_value(file_labels, reference_legend.numbers)
    legend, class_ids = reference_legend.merge_classes(file_labels.classes)
    _check_classes_comparable(file_labels, reference_legend, class_ids)
    ids = np.array([0, *class_ids], _get_id_dtype(legend))[file_labels.codes.ids]
    pixels = replace(file_labels.codes, ids=ids)
    source_scene = scene if isinstance(scene, Scene) else None
    counts = _count_usable_pixels(pixels, source_scene)
    nodata_count = len(ids) - sum(counts.values())
    notes = file_labels.notes + _make_notes(file_labels, nodata_count)
    if not counts:
        extents = (
            [f"It covers {file_labels.extent}; the scene covers {grid.format_extent()}."]
            if grid
            else []
        )
        remedy = "Check that it holds labels of this scene, and its CRS."
        raise InputError(
            " ".join([f"{file_labels.name} labels no usable pixel.", *extents, *notes, remedy])
        )
    if missing_classes := [legend.get_name(i) for i in dict.fromkeys(class_ids) if i not in counts]:
        notes.append(f"{file_labels.name} has no usable pixel of: {', '.join(missing_classes)}.")
        warnings.warn(notes[-1], MissingClassWarning, stacklevel=2)
    return Labels(
        file_labels.name,
        pixels,
        legend,
        counts,
        notes,
        source_scene,
        files=_list_source_files(path),
        features=file_labels.features,
    )


def require_two_classes(labels: Sequence[Labels]) -> None:
    """Raise `InputError` if all `labels` together have fewer than two classes."""
    classes = {i: item.legend.get_name(i) for item in labels for i in item.counts}
    if len(classes) < 2:
        raise InputError(
            f"{', '.join(item.name for item in labels)} has usable pixels of one class only "
            f"({', '.join(classes.values())}). Label at least two classes; in a raster, 0 means "
            "unlabelled, so give the background an id of its own."
        )


def get_grid(scene: Any) -> Grid | None:
    """Return the grid of a scene in any form, `Labels` or a `Grid`; None for None."""
    scene = convert_scene(scene)
    if scene is None or isinstance(scene, Grid):
        return scene
    if isinstance(scene, Labels) and scene.scene is not None:
        return scene.scene.grid
    if isinstance(scene, Scene):
        return scene.grid
    if len(getattr(scene, "shape", ())) not in (2, 3):
        raise InputError(f"Expected a scene from read_scene or an array, but got {scene!r:.80}.")
    return Grid((scene.shape[0], scene.shape[1]))


def _get_id_dtype(legend: Legend) -> np.dtype:
    return np.min_scalar_type(max(legend.ids, default=0))


def _list_source_files(path: Any) -> tuple[Path, ...]:
    if not is_path(path):
        return path.files if isinstance(path, Labels) else ()
    return (resolve_input_file(path)[0].absolute(),)


def _make_notes(file_labels: FileLabels, nodata_count: int) -> list[str]:
    """Return notes on labels at nodata pixels, and on renumbered classes."""
    notes = []
    if nodata_count:
        reason = "the scene has no data there"
        notes.append(format_exclusion_note(nodata_count, "pixel", file_labels.name, reason))
    if any(not 0 <= (item.number or 0) <= MAX_ID for item in file_labels.classes):
        notes.append(
            f"A map holds ids from 0 to {MAX_ID:,}; "
            f"the others of {file_labels.name} are renumbered."
        )
    return notes


def _realign_labels(labels: Labels, grid: Grid | None) -> FileLabels:
    legend = labels.legend
    file_classes = map(FileClass, legend.names, legend.numbers, legend.colours, strict=True)
    (raster,) = open_rasters(labels.pixels.make_array())
    raster = replace(
        raster,
        name=labels.name,
        grid=labels.scene.grid if labels.scene else raster.grid,
        classes=dict(zip(legend.ids, file_classes, strict=True)),
    )
    return read_raster_labels(raster, grid or raster.grid, [])


def is_vector_source(source: Any) -> bool:
    """Return whether `source` is a GeoDataFrame, a vector file or a table of points."""
    if not is_path(source):
        return get_library(source) == "geopandas"
    file = resolve_input_file(source)[0]
    return is_vector(file) or is_point_table(file)


def _read_vector_source(
    source: Any, grid: Grid | None, class_field: str | None, encoding: str | None
) -> FileLabels:
    from hypermargin.io.labels.vector_labels import read_vector_labels
    from hypermargin.io.vectors.reader import read_features

    features = read_features(source, class_field, encoding)
    if grid is None:
        raise InputError(
            f"{features.name} holds polygons or points. Give the scene to rasterize them on."
        )
    with wrap_read_errors(features.name, "labels"):
        return read_vector_labels(features, grid, class_field)


def _open_label_raster(source: Any, scene: Any, class_field: str | None) -> Raster:
    grid = get_grid(scene)
    raster, *other_rasters = open_rasters(source, "label", grid.shape if grid else ())
    if other_rasters:
        raise InputError(f"{source} has several bands. Name one, as in {raster.name}")
    if class_field and raster.classes and raster.path and raster.format in _TABLE_FORMATS:
        with open_dataset(raster.path) as dataset:
            raster = replace(raster, classes=read_categories(dataset, class_field))
    if grid is None:
        check_size(raster.name, raster.grid, len(raster.bands))
    if isinstance(scene, Scene) and raster.path and len(scene.stack.rasters) > 1:
        band_rasters = [item for item in scene.stack.rasters for _ in item.bands]
        for item in (band_rasters[number - 1] for number in scene.band_numbers):
            if item.path == raster.path and Path(item.name).name == Path(raster.name).name:
                raise InputError(
                    f"{raster.name} is a band of the scene, so the model would see the labels. "
                    f"Leave it out of the scene, or exclude it with {format_option('bands')}."
                )
    return raster


def _count_usable_pixels(pixels: SparseLabels, scene: Scene | None) -> dict[int, int]:
    if scene is not None:
        return dict(sorted(scene.count_usable_pixels(pixels).items()))
    classes, counts = np.unique(pixels.ids, return_counts=True)
    return dict(zip(classes.tolist(), counts.tolist(), strict=True))


def _check_classes_comparable(
    file_labels: FileLabels, reference_legend: Legend, class_ids: list[int]
) -> None:
    """Reject names in one legend and only numbers in the other, which cannot be matched."""
    names = [item.name for item in file_labels.classes]
    name_types = [
        set(map(_get_name_type, name_list)) for name_list in (names, reference_legend.names)
    ]
    if (
        names
        and reference_legend.ids
        and not set(class_ids) & set(reference_legend.ids)
        and name_types[0] != name_types[1]
    ):
        raise InputError(
            f"The classes of {file_labels.name} ({', '.join(names[:8])}) match none of the "
            f"earlier ones ({', '.join(reference_legend.names[:8])}). Classes are matched by name: "
            "give both files the same names or the same numbers."
        )


def _get_name_type(name: str) -> str:
    return "number" if name.lstrip("-").isdigit() else "colour" if name.startswith("#") else "name"

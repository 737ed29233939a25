"""The `sample` workflow: a stratified random sample of a class map."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.evaluation.stratified import MIN_STRATUM_COUNT, allocate_points
from hypermargin.io.labels import reference_points
from hypermargin.io.labels.class_maps import ClassMap, open_class_map
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike
from hypermargin.io.vectors.layers import REFERENCE_FIELD

MAX_COUNT = 1_000_000


@dataclass(frozen=True)
class MapSample:
    """The result of `sample`.

    Attributes
    ----------
    positions : ndarray of shape (n_points, 2)
        The row and column of each point, in the file's random order.
    classes : list of dict
        The ``name``, ``value``, ``pixels`` and ``points`` of each stratum.
    outputs : dict of str to Path
        The path of the file of points.
    notes : list of str
        Messages about how the map was read.
    """

    positions: np.ndarray = field(repr=False)
    classes: list[dict[str, Any]]
    outputs: dict[str, Path]
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """Return the results that ``hypermargin sample --json`` prints.

        Returns
        -------
        dict
            The number of ``points``, and the ``classes``, ``outputs`` and ``notes``.
        """
        return {
            "points": len(self.positions),
            "classes": self.classes,
            "outputs": {output_type: str(path) for output_type, path in self.outputs.items()},
            "notes": self.notes,
        }


def sample(
    map: Any,
    output: PathLike | None = None,
    *,
    count: int,
    nodata: Any = None,
    class_names: Any = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> MapSample:
    """Draw a random sample of a class map's pixels, stratified by class.

    The parameters are those of ``hypermargin sample``. Fill in the field ``reference_class`` of
    the points, and give them to `assess`.

    Parameters
    ----------
    map : path, ndarray of shape (rows, cols), DataArray or the result of `classify`
        Any raster of classes.
    output : path, default None
        The points to write: ``.gpkg``, ``.geojson``, ``.csv`` or ``.xlsx``.
    count : int
        The number of points. Classes get them in proportion to their size, but each gets at least
        50, or its equal part of half of `count` if that is less.
    nodata : int or list of int, default None
        The map's values that are not classes, if its file does not say. 0 is then a class.
    class_names : dict, str or path, default None
        Names for the map's values, as in `read_labels`.
    seed : int, default 0
        The random seed.
    overwrite : bool, default False
        Whether to replace an existing file.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    MapSample
        The positions of the points, and their number in each class.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> class_map = np.repeat([[1] * 95 + [2] * 5], 100, axis=0)
    >>> [row["points"] for row in hm.sample(class_map, "points.csv", count=100).classes]
    [75, 25]
    """
    plan = plan_outputs({"sample": output}, [map, class_names], overwrite=overwrite)
    class_map = open_class_map(map, nodata, class_names)
    legend, windows = class_map.legend, class_map.windows
    window_sizes = np.zeros((len(windows), len(legend.ids)), np.int64)
    for index, window in enumerate(windows):
        progress("Reading the map", index, len(windows))
        ids = class_map.read_ids(window).ravel()
        window_sizes[index] = np.bincount(ids, minlength=legend.ids[-1] + 1)[list(legend.ids)]
    sizes = window_sizes.sum(axis=0)
    min_count = np.minimum(sizes, MIN_STRATUM_COUNT).sum()
    max_count = min(int(sizes.sum()), MAX_COUNT)
    if not min_count <= count <= max_count or count % 1:
        raise InputError(
            f"{format_option('count', count)} is out of range for the {len(sizes)} classes and "
            f"{sizes.sum():,} pixels of {class_map.name}. Give {min_count} to {max_count:,}."
        )
    rng, counts = np.random.default_rng(seed), allocate_points(sizes, int(count))
    positions, codes = _draw_pixels(class_map, window_sizes, counts, rng)
    # In a random order, the points that are filled in first are a random sample too.
    order = rng.permutation(len(codes))
    positions, codes = positions[order], codes[order]
    fields = {
        "id": np.arange(1, len(codes) + 1),
        REFERENCE_FIELD: np.full(len(codes), None),
        reference_points.STRATUM_FIELD: np.array(legend.names, object)[codes],
        reference_points.STRATUM_SIZE_FIELD: sizes[codes],
    }
    if (areas := class_map.grid.compute_areas_at(positions)) is not None:
        fields[reference_points.PIXEL_AREA_FIELD] = areas
    with stage_outputs(plan) as staged_paths:
        for path in staged_paths.values():
            reference_points.write_points(path, positions, fields, class_map.grid)
    rows = zip(legend.names, legend.values, sizes.tolist(), counts.tolist(), strict=True)
    classes = [dict(zip(("name", "value", "pixels", "points"), row, strict=True)) for row in rows]
    return MapSample(positions, classes, plan.paths, class_map.notes)


def _draw_pixels(
    class_map: ClassMap, window_sizes: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `counts` pixels of each class without replacement; return their positions and codes."""
    window_starts = np.cumsum(window_sizes, axis=0) - window_sizes
    codes = np.repeat(np.arange(len(counts)), counts)
    ranks, window_indices = np.empty((2, len(codes)), np.int64)
    for code, size in enumerate(window_sizes.sum(axis=0)):
        drawn = rng.choice(size, counts[code], replace=False)
        indices = np.searchsorted(window_starts[:, code], drawn, side="right") - 1
        ranks[codes == code] = drawn - window_starts[indices, code]
        window_indices[codes == code] = indices
    positions, windows = np.empty((len(codes), 2), np.int64), class_map.windows
    for index in np.unique(window_indices):
        window, is_inside = windows[index], window_indices == index
        order = np.argsort(class_map.read_ids(window), axis=None, kind="stable")
        # The pixels are in order of class, after those without one.
        class_starts = len(order) - np.cumsum(window_sizes[index, ::-1])[::-1]
        flat_indices = order[class_starts[codes[is_inside]] + ranks[is_inside]]
        offsets = np.column_stack(np.unravel_index(flat_indices, window.shape))
        positions[is_inside] = np.add(offsets, (window.top, window.left))
    return positions, codes

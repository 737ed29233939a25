"""The `assess` workflow for a class map: its accuracy and areas, from a random sample."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress
from hypermargin.evaluation.assessment import Assessment
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.io.grids import Grid
from hypermargin.io.labels.class_maps import open_class_map
from hypermargin.io.labels.reader import is_vector_source
from hypermargin.io.labels.reference_points import read_reference_points, read_strata
from hypermargin.io.legend import Legend
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike
from hypermargin.io.vectors.layers import VectorLayer
from hypermargin.io.vectors.reader import read_features
from hypermargin.workflows.assessment.design import SampledMap, assess_sampled_maps
from hypermargin.workflows.scene.summary import summarize_map


@dataclass(frozen=True)
class MapAssessment:
    """The result of `assess` for a map.

    Attributes
    ----------
    accuracy : Assessment
        The ``overall_accuracy``, its 95% ``interval``, and the ``confusion`` matrix.
    legend : Legend
        The classes of the map, and any others of the reference.
    statistics : MapStatistics
        The pixel count and area of each class in the map.
    outputs : dict of str to Path
        The path of the report, if any.
    notes : list of str
        Messages about how the inputs were read.
    warnings : list of str
        Reference classes that the map lacks, which may be typing errors.
    """

    accuracy: Assessment
    legend: Legend = field(repr=False)
    statistics: MapStatistics = field(repr=False)
    outputs: dict[str, Path]
    notes: list[str]
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """Return the results that ``hypermargin assess --json`` prints.

        Returns
        -------
        dict
            ``overall_accuracy`` and its ``interval``, and in ``"classes"`` each class's
            accuracies and its mapped and estimated area, with their intervals.
        """
        summary = summarize_map(
            self.legend, self.statistics.classes, self.statistics, self.accuracy
        )
        return {
            "overall_accuracy": self.accuracy.overall_accuracy,
            "interval": list(self.accuracy.interval),
            **summary,
            "outputs": {output_type: str(path) for output_type, path in self.outputs.items()},
            "warnings": self.warnings,
            "notes": self.notes,
        }

    def _repr_html_(self) -> str:
        from hypermargin.report.scene.notebook import format_map_html

        return format_map_html(self.summary(), self.legend, self.statistics)


def assess_map(
    map: Any,
    reference: Any,
    report: PathLike | None,
    overwrite: bool,
    command: str | None,
    progress: Progress,
    *,
    class_field: Any,
    nodata: Any,
    class_names: Any,
    encoding: str | None,
) -> MapAssessment:
    """Estimate the accuracy and the true areas of `map`; see `assess` for the parameters."""
    plan = plan_outputs({"report": report}, [map, reference, class_names], overwrite=overwrite)
    class_map = open_class_map(map, nodata, class_names)
    if not is_vector_source(reference):
        raise InputError(
            "The reference must be points: a vector file, a table or a GeoDataFrame. "
            "Draw them with hypermargin sample, and fill in their classes."
        )
    grid, features = class_map.grid, read_features(reference, class_field, encoding)
    points = read_reference_points(features, grid, class_map.legend, class_field)
    indices = points.list_usable_points(grid)
    statistics = MapStatistics(
        grid.shape, np.array(class_map.legend.ids), 0, points.positions[indices]
    )
    for done, window in enumerate(windows := class_map.windows):
        progress("Reading the map", done, len(windows))
        confidence = np.ones(window.shape, np.float32)
        statistics.add_tile(
            window, class_map.read_ids(window), confidence, grid.compute_pixel_areas(window)
        )
    result = _assess_points(SampledMap(points, indices, statistics), plan.paths, class_map.notes)
    if report:
        from hypermargin.report.scene.pages import write_assessment_page

        with stage_outputs(plan) as staged_paths:
            write_assessment_page(
                staged_paths["report"],
                result.summary(),
                class_map.name,
                points.legend,
                statistics,
                (points.positions[indices], points.truth[indices]),
                command or "",
            )
    return result


def assess_strata(features: VectorLayer, grid: Grid) -> MapAssessment:
    """Assess the map that `sample` drew `features` from. Their strata record its classes."""
    legend, mapped_ids = read_strata(features)
    points = read_reference_points(features, grid, legend)
    indices = np.flatnonzero(points.truth)
    points = replace(points, positions=np.zeros_like(points.positions))
    statistics = MapStatistics((1, 1), np.array(legend.ids), 0, points.positions[indices])
    statistics.probed_classes = mapped_ids[indices]
    assert points.stratum_sizes is not None
    _, starts, codes, counts = np.unique(mapped_ids, True, True, True)
    statistics.pixel_counts = points.stratum_sizes[starts].astype(np.int64)
    statistics.valid_pixel_count = int(statistics.pixel_counts.sum())
    if points.pixel_areas is not None:
        statistics.areas = statistics.pixel_counts * np.bincount(codes, points.pixel_areas) / counts
    return _assess_points(SampledMap(points, indices, statistics), {}, [])


def _assess_points(item: SampledMap, outputs: dict[str, Path], notes: list[str]) -> MapAssessment:
    (points, _, statistics), accuracy, warnings = item, assess_sampled_maps([item]), []
    if other_ids := np.setdiff1d(accuracy.confusion.classes, statistics.classes).tolist():
        names = ", ".join(points.legend.get_name(class_id) for class_id in other_ids)
        warnings.append(
            f"{points.name} has classes that the map lacks: {names}. Their points count as "
            "errors. Where the class is not known, leave it empty."
        )
    notes = notes + points.notes
    return MapAssessment(accuracy, points.legend, statistics, outputs, notes, warnings)

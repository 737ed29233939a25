"""The validation of a `classify` job on its own labels: which refits to run, and their results."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress
from hypermargin.evaluation.assessment import Assessment
from hypermargin.evaluation.map_statistics import PREVIEW_SIZE, MapStatistics
from hypermargin.io.labels.reader import Labels
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.base import SceneClassifier
from hypermargin.spatial.training import TrainingSet
from hypermargin.workflows.scene.accuracy.audit import LabelAudit, LabelledAreas, audit_labels
from hypermargin.workflows.scene.accuracy.estimate import run_refits
from hypermargin.workflows.scene.accuracy.nested_bands import plan_nested_refits
from hypermargin.workflows.scene.accuracy.refits import plan_refits
from hypermargin.workflows.scene.mapping import MapSettings
from hypermargin.workflows.scene.options import SceneOptions
from hypermargin.workflows.scene.scan_lists import Scan
from hypermargin.workflows.select.provenance import SelectionRecord, find_selection_record

_MAP_SAMPLE_SIZE = 4000


@dataclass(frozen=True)
class TrainingJob:
    """The training `scans` of a job, what was read from them, and the job's settings."""

    scans: list[Scan]
    scenes: list[Scene]
    labels: list[Labels]
    training: TrainingSet
    options: SceneOptions
    settings: MapSettings
    seed: int

    @cached_property
    def band_selection(self) -> tuple[SelectionRecord | None, bool]:
        """The record of the job's bands, if any, and whether they were selected on its labels."""
        record = find_selection_record(self.options.get("bands"))
        return record, bool(record and record.fingerprint.shares_rows(self.training.spectra))

    def validate_model(
        self,
        model: SceneClassifier,
        statistics: MapStatistics | None,
        progress: Progress,
        *,
        needs_estimate: bool,
        needs_all_folds: bool,
    ) -> tuple[Assessment, LabelAudit]:
        """Return the estimated accuracy of the fitted `model`, and the audit of its labels."""
        map_positions = _sample_valid_pixels(self.scenes[0], statistics)
        record, is_same_data = self.band_selection
        try:
            if record and is_same_data and needs_estimate and len(self.scans) == 1:
                plan = plan_nested_refits(record, self.scans[0], self.options, progress)
            else:
                groups = [scan.group for scan in self.scans]
                plan = plan_refits(
                    model, self.training, groups, map_positions, self.seed, needs_all_folds
                )
            return run_refits(
                model, plan, self.labels, map_positions, statistics, self.settings, progress
            )
        except InputError as error:
            classes = self.training.classes
            areas = LabelledAreas.from_labels(self.training, self.labels)
            audit = audit_labels(areas, np.empty(0, int), np.empty((0, len(classes))))
            return Assessment.make_unavailable(str(error), classes), audit


def _sample_valid_pixels(scene: Scene, statistics: MapStatistics | None) -> np.ndarray:
    """Return a uniform sample of the (row, col) positions at which `scene` has data."""
    if statistics:
        preview, step = statistics.preview_confidence, statistics.step
    else:
        preview, step = scene.read_preview(PREVIEW_SIZE, [0])
    pixels = np.argwhere(np.isfinite(preview))[:, :2] * step
    if not len(pixels):  # the subsampled preview can miss a narrow swath
        return np.array([scene.shape[:2]]) // 2
    count = min(_MAP_SAMPLE_SIZE, len(pixels))
    return np.random.default_rng(0).choice(pixels, count, replace=False)

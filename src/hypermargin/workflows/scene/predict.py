"""Prediction of one scene with a fitted scene classifier."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.io.outputs.planning import OutputPlan
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike
from hypermargin.io.raster.scenes import Scene
from hypermargin.report.scene.false_colour import record_false_colour
from hypermargin.spatial.base import SceneClassifier
from hypermargin.workflows.options import list_option_inputs
from hypermargin.workflows.scene.accuracy.scoring import read_test_pixels
from hypermargin.workflows.scene.adaptation import adapt_scene
from hypermargin.workflows.scene.inputs import collect_notes, read_job_labels, read_job_scene
from hypermargin.workflows.scene.mapping import MapSettings, allocate_map, get_legend, map_scene
from hypermargin.workflows.scene.options import SceneOptions
from hypermargin.workflows.scene.result import MapResult
from hypermargin.workflows.scene.scan_lists import Scan


@dataclass(frozen=True)
class PredictJob:
    """The settings of one `predict` call. `outputs` maps output types to paths or None."""

    model: SceneClassifier
    model_files: list[PathLike]
    outputs: dict[str, Any]
    options: SceneOptions = field(default_factory=lambda: SceneOptions())
    settings: MapSettings = field(default_factory=MapSettings)
    overwrite: bool = False
    command: str = ""
    adapt: bool = True

    def list_inputs(self, *inputs: Any) -> list[Any]:
        """Return `inputs` and the input files of the job, which no output may replace."""
        return [*inputs, self.model_files, list_option_inputs(SceneOptions, self.options)]


def predict_scan(
    job: PredictJob,
    scan: Scan,
    plan: OutputPlan,
    *,
    keep_map: bool = False,
    progress: Progress = ignore_progress,
) -> MapResult:
    """Map `scan`, after any correction to the training scene, and write the outputs of `plan`."""
    scene, legend = read_job_scene(scan, job.options), get_legend(job.model)
    scene = scene if job.model.bands_ is None else scene.match_bands(job.model.bands_)
    plan.check_inputs([scene])
    seed_labels = None if scan.labels is None else _read_seed_labels(job, scan.labels, scene)
    test_pixels = None
    if scan.test is not None:
        test_pixels = read_test_pixels(
            scan.test, scene, job.options, legend, seed_labels, job.model
        )
    result = MapResult(
        job.model, test_pixels.legend if test_pixels else legend, [scene], outputs=plan.paths
    )
    result.notes = collect_notes(scene, seed_labels, test_pixels)
    result.adaptation = adapt_scene(job.model, scene, seed_labels, progress, may_correct=job.adapt)
    if result.adaptation:
        result.add_warnings(result.adaptation.describe_correction(scene.display_name))
    result.map = allocate_map(job.model, scene) if keep_map else None
    if job.outputs.get("report"):
        record_false_colour(scene)
    with stage_outputs(plan) as staged_paths:
        result.statistics = map_scene(
            job.model,
            scene,
            seed_labels,
            staged_paths,
            job.settings,
            probe_positions=test_pixels.positions if test_pixels else None,
            out=result.map,
            adaptation=result.adaptation,
            progress=progress,
        )
        if test_pixels:
            result.score([test_pixels], [result.statistics])
            if seed_labels is None and job.model.training_pixels_ is None:
                result.notes.append(
                    "This model is too old to record its training pixels. If it was trained on "
                    f"this scene, give its training labels as {format_option('labels')} or in a "
                    "list's column 'labels', so that they are excluded from the test."
                )
        if "report" in staged_paths:
            result.write_report(staged_paths["report"], job.command, progress)
    return result


def _read_seed_labels(job: PredictJob, source: Any, scene: Scene) -> Any:
    labels = read_job_labels(source, scene, job.options, like=get_legend(job.model))
    present_ids = [class_id for class_id, count in labels.counts.items() if count]
    if unknown_ids := np.setdiff1d(present_ids, job.model.classes_).tolist():
        raise InputError(
            f"{labels.name} has classes that the model lacks: "
            f"{', '.join(map(labels.legend.get_name, unknown_ids))}. "
            "Remove them, or train a model with them."
        )
    return labels

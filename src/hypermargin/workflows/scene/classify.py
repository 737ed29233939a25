"""The `classify` workflow: from a scene and labels to a map, its accuracy, a model and a report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.io.labels.reader import Labels
from hypermargin.io.model.archive import check_saveable, write_model
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike, is_path
from hypermargin.io.raster.scenes import Scene
from hypermargin.report.scene.false_colour import record_false_colour
from hypermargin.spatial.labelling.suggestions import check_suggestion_count
from hypermargin.spatial.training import read_training
from hypermargin.workflows.calls import record_call
from hypermargin.workflows.options import expand_options, list_option_inputs
from hypermargin.workflows.scene.accuracy.audit import write_audit
from hypermargin.workflows.scene.accuracy.scoring import TestPixels, read_test_pixels
from hypermargin.workflows.scene.accuracy.suggestions import write_suggestions
from hypermargin.workflows.scene.accuracy.validation import TrainingJob
from hypermargin.workflows.scene.adaptation import adapt_scene
from hypermargin.workflows.scene.inputs import (
    collect_notes,
    read_job_scene,
    read_scans,
)
from hypermargin.workflows.scene.mapping import MapSettings, allocate_map, get_legend, map_scene
from hypermargin.workflows.scene.methods import make_classifier
from hypermargin.workflows.scene.options import MappingOptions, SceneOptions
from hypermargin.workflows.scene.result import MapResult
from hypermargin.workflows.scene.scan_lists import Scan, resolve_scan_list
from hypermargin.workflows.select.provenance import OTHER_DATA_NOTE


class ClassifyOptions(SceneOptions, MappingOptions):
    """The option groups of `classify`."""


class _TestedScene(NamedTuple):
    scene: Scene
    training_labels: Labels | None
    pixels: TestPixels


@record_call
@expand_options(before="seed")
def classify(
    scene: Any = None,
    labels: Any = None,
    output: PathLike | None = None,
    *,
    test: Any = None,
    scenes: PathLike | Sequence[Any] | None = None,
    method: Any = "spatialboost",
    bags: int | None = None,
    smoothing: float | str = "auto",
    estimate: bool = True,
    save_model: PathLike | None = None,
    probabilities: PathLike | None = None,
    confidence: PathLike | None = None,
    novelty: PathLike | None = None,
    audit: PathLike | None = None,
    suggest: PathLike | None = None,
    suggest_count: int = 20,
    report: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    keep_map: bool = True,
    command: str | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[ClassifyOptions],
) -> MapResult:
    """Fit a classifier to a scene's labels, map the scene, and assess the accuracy of the map.

    The parameters are those of ``hypermargin classify``. Either all output files are written, or
    none is.

    Parameters
    ----------
    scene : path, ndarray, DataArray, Dataset, rasterio dataset or Scene, default None
        The scene to train on and to map; see `read_scene`. Required unless `scenes` is given.
    labels : path, ndarray of shape (rows, cols), DataArray, GeoDataFrame or Labels, default None
        The training labels, where 0 is unlabelled. Required unless `scenes` is given.
    output : path, default None
        The class map to write: ``.tif``, ``.img`` for ENVI, or ``.gpkg`` for polygons.
    test : path, ndarray of shape (rows, cols), DataArray, GeoDataFrame or Labels, default None
        The labels to measure the accuracy on, or the filled-in points of `sample`, which are
        weighted. Pixels that are also in `labels` are excluded.
    scenes : path, or sequence of tuples or dicts, default None
        Several scans to train on, instead of `scene` and `labels`; no map is written. A table with
        the columns scene and labels, and optionally group, test, mask, white and dark; dicts with
        those keys; or tuples of ``(scene, labels)`` or ``(scene, labels, group)``.
    method : str or classifier, default "spatialboost"
        "spatialboost", "classic", "adaboost", "svm", "majority", "forest", a scene classifier, or
        a scikit-learn classifier, which is applied to each pixel.
    bags : int, default None
        The number of models that are fitted on resampled labels and vote. None disables bagging.
    smoothing : "auto" or float, default "auto"
        SpatialBoost's weight of context, from 0 (each pixel's spectrum alone) to 1 (smoothest).
    estimate : bool, default True
        Whether to refit with labels held out, which audits them and, without `test`, estimates
        the accuracy. With `test`, it is done only for a `report`.
    save_model : path, default None
        The model file to write.
    probabilities : path, default None
        The raster of class probabilities to write, with one band per class.
    confidence : path, default None
        The raster to write with the probability of each pixel's predicted class.
    novelty : path, default None
        The raster to write with each pixel's novelty score, which is above 1 on unknown ground.
    audit : path, default None
        The GeoPackage to write with each labelled area and what held-out models predict there.
    suggest : path, default None
        The points to write whose labels would help most, from `suggest_labels`: ``.gpkg``,
        ``.geojson``, ``.csv`` or ``.xlsx``.
    suggest_count : int, default 20
        The number of those points.
    report : path, default None
        The self-contained HTML report to write.
    seed : int, default 0
        The random seed. A scene classifier passed as `method` keeps its own ``random_state``.
    overwrite : bool, default False
        Whether to replace existing output files.
    keep_map : bool, default True
        Whether to keep the class map in memory, as the ``map`` attribute of the result.
    command : str, default None
        The command that the report shows for reproducing it. None uses the text of this call.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    MapResult
        The fitted model, the class map and its accuracy.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> truth = np.repeat([[1] * 10 + [2] * 10], 20, axis=0)
    >>> cube = truth[..., None] + np.random.default_rng(0).normal(0, 0.1, (20, 20, 5))
    >>> labels = np.zeros_like(truth)
    >>> labels[::4, ::4] = truth[::4, ::4]
    >>> result = hm.classify(cube, labels, test=truth, method="svm")
    >>> result.map.shape
    (20, 20)
    >>> result.accuracy.overall_accuracy
    1.0
    """
    model = make_classifier(method, bags, seed, smoothing)
    settings = MapSettings.from_options(options, [model])
    if save_model:
        _check_method_saveable(method, model)  # fail before the fit, not after it
    check_suggestion_count(suggest_count, "suggest_count")
    layers = {
        "map": output,
        "probabilities": probabilities,
        "confidence": confidence,
        "novelty": novelty,
    }
    scans = _resolve_scans(
        Scan(scene, labels, test=test), scenes, [*layers.values(), audit, suggest]
    )
    training_scans = [scan for scan in scans if scan.labels is not None]
    plan = plan_outputs(
        layers | {"audit": audit, "suggestions": suggest, "model": save_model, "report": report},
        [
            [scan.files for scan in scans],
            scenes if is_path(scenes) else None,
            list_option_inputs(SceneOptions, options),
        ],
        overwrite=overwrite,
    )

    loaded_scenes, training_labels = read_scans(training_scans, options)
    tests = _read_tests(scans, loaded_scenes, training_labels, options)
    test_pixels = [item.pixels for item in tests]
    plan.check_inputs([loaded_scenes, [item.scene for item in tests]])
    training = read_training(loaded_scenes, training_labels, progress)
    needs_estimate = estimate and not tests
    needs_refits = needs_estimate or bool(audit or (estimate and report))
    if needs_refits:
        training = replace(training, cache={})
    needs_map = scenes is None and (keep_map or tests or plan.paths.keys() != {"model"})
    if needs_map:
        settings.check_memory([model], training.shapes[0], training.classes)
        settings.count_min_pixels(loaded_scenes[0])  # fail before the fit
    elif settings.min_area and not tests:
        raise InputError(
            f"{format_option('min_area')} applies to a map, but none is made, and a model does "
            "not store it. Give it to hypermargin predict instead."
        )
    model.fit_training(training, progress=progress)
    job = TrainingJob(
        training_scans, loaded_scenes, training_labels, training, options, settings, seed
    )
    result = MapResult(
        model,
        test_pixels[-1].legend if tests else get_legend(model),
        loaded_scenes,
        outputs=plan.paths,
        notes=collect_notes(
            *loaded_scenes, *training_labels, *(item.scene for item in tests), *test_pixels
        ),
    )
    result.record_training(training)

    with stage_outputs(plan) as staged_paths:
        if needs_map:
            result.map = allocate_map(model, loaded_scenes[0]) if keep_map else None
            if report:
                record_false_colour(loaded_scenes[0])
            result.statistics = map_scene(
                model,
                loaded_scenes[0],
                training_labels[0],
                staged_paths,
                settings,
                probe_positions=test_pixels[0].positions if tests else None,
                out=result.map,
                progress=progress,
            )
        if needs_refits:
            accuracy, result.audit = job.validate_model(
                model,
                result.statistics,
                progress,
                needs_estimate=needs_estimate,
                needs_all_folds=bool(audit),
            )
            result.accuracy = accuracy if needs_estimate else None
            if audit:
                with wrap_write_errors(audit):
                    write_audit(
                        staged_paths["audit"],
                        result.audit,
                        loaded_scenes[0].grid,
                    )
        if tests and result.statistics:
            result.score(test_pixels, [result.statistics])
        elif tests:
            result.score(
                test_pixels, [_probe_map(result, item, settings, progress) for item in tests]
            )
        if needs_estimate:
            _note_band_selection(job, result)
        if suggest:
            write_suggestions(staged_paths["suggestions"], job, model, suggest_count, progress)
        if save_model:
            with wrap_write_errors(save_model):
                write_model(model, staged_paths["model"])
        if report:
            result.write_report(staged_paths["report"], command or "", progress)
    return result


def _note_band_selection(job: TrainingJob, result: MapResult) -> None:
    """Say so if the job's bands come from `select`, but its estimate is not nested."""
    record, is_same_data = job.band_selection
    if record and not is_same_data:
        result.notes.append(OTHER_DATA_NOTE.format("bands"))
    elif record and len(job.scans) > 1:
        result.add_warnings(
            ["The bands were selected on some of these labels, so the estimate is optimistic."]
        )


def _check_method_saveable(method: Any, model: Any) -> None:
    if isinstance(method, str) and method == "forest":
        raise InputError(
            "A model file cannot hold a random forest. "
            f"Omit {format_option('save_model')}, or choose another {format_option('method')}."
        )
    check_saveable(model, "method")


def _resolve_scans(single: Scan, scenes: Any, map_outputs: list[Any]) -> list[Scan]:
    """Return the scans, which are either `single` or those of `scenes`."""
    if scenes is None:
        if single.scene is None or single.labels is None:
            raise InputError(
                f"Give a scene with {format_option('labels')}, "
                f"or a list of scenes and their labels with {format_option('scenes')}."
            )
        return [single]
    if any(argument is not None for argument in [*single.files, *map_outputs]):
        raise InputError(
            f"{format_option('scenes')} trains one model on several scans, so it takes no other "
            f"scene, labels, test labels, audit, suggestions or map. Use "
            f"{format_option('save_model')}, then map scans with hypermargin predict."
        )
    scans, name = resolve_scan_list(scenes), scenes if is_path(scenes) else "scenes"
    for scan in scans:
        if scan.labels is None and scan.test is None:
            row = scan.scene if is_path(scan.scene) else scan.group
            raise InputError(
                f"{name} lacks a file in the row of {row}. "
                "Give each scene its labels or its test labels."
            )
    if all(scan.labels is None for scan in scans):
        raise InputError(f"{name} has no training labels. Give them in the column 'labels'.")
    return scans


def _read_tests(
    scans: list[Scan], scenes: list[Scene], labels: list[Labels], options: SceneOptions
) -> list[_TestedScene]:
    """Read the test labels of `scans`. `scenes` and `labels` are those of the training scans."""
    tests, legend, training_pairs = [], labels[-1].legend, zip(scenes, labels, strict=True)
    for scan in scans:
        scene, training_labels = (None, None) if scan.labels is None else next(training_pairs)
        if scan.test is not None:
            scene = scene or read_job_scene(scan, options).match_bands(scenes[0].band_record)
            test = read_test_pixels(scan.test, scene, options, legend, training_labels)
            tests.append(_TestedScene(scene, training_labels, test))
            legend = test.legend
    return tests


def _probe_map(
    result: MapResult, tested: _TestedScene, settings: MapSettings, progress: Progress
) -> MapStatistics:
    """Map one of several scans at its test pixels, correcting it as `predict` would."""
    scene, seed_labels, pixels = tested
    adaptation = None
    if seed_labels is None:
        adaptation = adapt_scene(result.model, scene, None, progress, may_raise=False)
        result.add_warnings(adaptation.describe_correction(scene.name) if adaptation else [])
    return map_scene(
        result.model,
        scene,
        seed_labels,
        {},
        settings,
        probe_positions=pixels.positions,
        adaptation=adaptation,
        progress=progress,
    )

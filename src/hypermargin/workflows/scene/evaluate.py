"""The `evaluate` workflow: scene classifiers compared on repeated splits of one ground truth."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.evaluation.comparison import Comparison
from hypermargin.evaluation.map_statistics import MapStatistics
from hypermargin.evaluation.protocols import parse_protocol, split_labels
from hypermargin.io.labels.reader import Labels, require_two_classes
from hypermargin.io.legend import Legend
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.paths import PathLike
from hypermargin.io.raster.scenes import Scene
from hypermargin.spatial.base import SceneClassifier, supports_gpu
from hypermargin.workflows.calls import record_call
from hypermargin.workflows.options import expand_options, list_option_inputs
from hypermargin.workflows.scene.accuracy.scoring import (
    TestPixels,
    assess_maps,
    get_labelled_positions,
    read_test_pixels,
)
from hypermargin.workflows.scene.inputs import collect_notes, read_job_labels, read_job_scene
from hypermargin.workflows.scene.mapping import MapSettings, map_scene
from hypermargin.workflows.scene.methods import describe_method, make_classifier
from hypermargin.workflows.scene.options import ExecutionOptions, SceneOptions
from hypermargin.workflows.scene.scan_lists import Scan
from hypermargin.workflows.select.provenance import find_selection_record

DEFAULT_METHODS = ("svm", "majority", "forest", "spatialboost")


class Evaluation(Comparison):
    """The result of `evaluate`: a comparison of methods on one scene.

    Attributes
    ----------
    protocol : str
        The sampling protocol, or "fixed" if test labels were given.
    legend : Legend
        The ids, names and colours of the classes.
    classes : ndarray of shape (n_classes,)
        The class ids.
    confusions : dict of str to list of ConfusionMatrix
        For each method, the confusion matrix of each draw.
    thin_accuracies : dict of str to list of float
        For each method, the accuracy of each draw on thin structures: the test pixels that a 3×3
        opening of their class removes. NaN if the draw has under 50 of them.
    seconds : dict of str to list of float
        For each method, the time to fit and map in each draw.
    draws : list of dict
        For each draw, the counts of training, test and thin pixels and of test fields, and
        statistics of the distance from test pixels to the nearest training pixel.
    first_maps : dict of str to MapStatistics
        For each method, the statistics and preview of its map in the first draw.
    notes : list of str
        Messages about how the inputs were read.
    """

    def __init__(self, protocol: str, legend: Legend, notes: list[str]) -> None:
        super().__init__(np.array(legend.ids))
        self.protocol, self.legend, self.notes = protocol, legend, notes
        self.first_maps: dict[str, MapStatistics] = {}

    def summary(self) -> dict[str, Any]:
        """Return the results that ``hypermargin evaluate --json`` prints.

        Returns
        -------
        dict
            Built-in Python values. ``"methods"`` maps each method's name to its metrics, and
            ``"mcnemar"`` lists the pairwise tests. Accuracies are fractions from 0 to 1.
        """
        metadata = {"protocol": self.protocol, "classes": list(self.legend.names)}
        return metadata | super().summary() | {"notes": self.notes}


class EvaluateOptions(SceneOptions, ExecutionOptions):
    """The option groups of `evaluate`."""


@record_call
@expand_options(before="seed")
def evaluate(
    scene: Any,
    labels: Any,
    protocol: str | None = None,
    methods: Any = None,
    *,
    repeats: int | None = None,
    test: Any = None,
    buffer: int | None = None,
    bags: int | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    command: str | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[EvaluateOptions],
) -> Evaluation:
    """Split the ground truth by a protocol, and score each method on the same splits.

    The parameters are those of ``hypermargin evaluate``. Give either `protocol` or `test`.

    Parameters
    ----------
    scene : path, list of paths, ndarray, DataArray, Dataset, rasterio dataset or Scene
        The scene to classify; see `read_scene`.
    labels : path, ndarray of shape (rows, cols), DataArray, GeoDataFrame or Labels
        The ground truth, where 0 is unlabelled.
    protocol : str, default None
        How training pixels are drawn, such as "polygons", "per_class_30", "per_class_5pct",
        "patches_3pct", "fields" or "blocks_16".
    methods : str, classifier, list of these, or dict from name to these, default None
        The methods to compare, each like the `method` of `classify`. None compares "svm",
        "majority", "forest" and "spatialboost"; "forest" is omitted on a GPU.
    repeats : int, default None
        The number of draws. None means 5, or 1 with `test`.
    test : path, ndarray of shape (rows, cols) or Labels, default None
        Fixed test labels. The methods are then trained on all of `labels`.
    buffer : int, default None
        Pixels within this distance of a training pixel are not tested. None means 3 for the
        blocks protocol, 2 for polygons, and 0 otherwise. Requires `protocol`.
    bags : int, default None
        The number of models that are fitted on resampled labels and vote. None disables bagging.
    report : path, default None
        The self-contained HTML report to write.
    seed : int, default 0
        The random seed of the draws and the methods. A scene classifier in `methods` keeps its
        own ``random_state``.
    overwrite : bool, default False
        Whether to replace an existing report.
    command : str, default None
        The command that the report shows for reproducing it. None uses the text of this call.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    Evaluation
        The metrics of each method in each draw.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> truth = np.repeat([[1] * 10 + [2] * 10], 20, axis=0)
    >>> cube = truth[..., None] + np.random.default_rng(0).normal(0, 0.1, (20, 20, 5))
    >>> result = hm.evaluate(cube, truth, "per_class_10", ["svm", "majority"], repeats=2)
    >>> result.summary()["methods"]["svm"]["overall_accuracy"]
    1.0
    """
    repeats = (5 if test is None else 1) if repeats is None else repeats
    _check_settings(protocol, test, repeats, buffer)
    if methods is None:
        methods = _list_default_methods(options["device"])
    methods_by_name = _map_names_to_methods(methods)
    models = [make_classifier(method, bags) for method in methods_by_name.values()]
    settings = MapSettings.from_options(options, models)
    inputs = [scene, labels, test, list_option_inputs(SceneOptions, options)]
    plan = plan_outputs({"report": report}, inputs, overwrite=overwrite)
    # Bands are not filtered here: each fit checks them on its own training labels.
    loaded_scene = read_job_scene(Scan(scene), options)
    truth = read_job_labels(labels, loaded_scene, options)
    require_two_classes([truth])
    settings.check_memory(models, loaded_scene.shape, np.array(list(truth.counts)))
    fixed_test = None
    if test is not None:
        fixed_test = read_test_pixels(test, loaded_scene, options, truth.legend, truth)

    result = Evaluation(
        protocol or "fixed",
        (fixed_test or truth).legend,
        collect_notes(loaded_scene, truth, fixed_test),
    )
    if fixed_test and fixed_test.sample:
        result.notes.append(
            f"{fixed_test.name} is a sample, so its points are weighted by area, except in the "
            "thin accuracy and the test between methods."
        )
    elif not fixed_test and find_selection_record(options["bands"]):
        result.notes.append(
            "If select chose these bands on these labels, the accuracies are optimistic. "
            f"Give other labels as {format_option('test')}."
        )
    full_truth = _merge_labels(truth, fixed_test)
    seeds = np.random.default_rng(seed).integers(2**31, size=repeats).tolist()
    for repeat, (train, test_positions) in enumerate(
        _generate_splits(truth, fixed_test, protocol, buffer, seeds)
    ):
        result.start_draw(get_labelled_positions(train)[0], test_positions, full_truth)
        for done, (name, method) in enumerate(
            methods_by_name.items(), repeat * len(methods_by_name)
        ):
            progress("Evaluating", done, repeats * len(methods_by_name))
            model = make_classifier(method, bags, seeds[repeat])
            statistics, seconds = _fit_and_map(model, loaded_scene, train, test_positions, settings)
            confusion = None
            if fixed_test and fixed_test.sample:
                if (accuracy := assess_maps([fixed_test], [statistics])).source == "none":
                    raise InputError(accuracy.description)
                confusion = accuracy.confusion
            result.add_result(name, statistics.probed_classes, seconds, confusion)
            result.first_maps.setdefault(name, statistics)
    if report:
        from hypermargin.report.scene.pages import write_evaluation_page

        with stage_outputs(plan) as staged_paths:
            write_evaluation_page(
                staged_paths["report"],
                result.summary(),
                loaded_scene,
                result.legend,
                result.first_maps,
                command or "",
            )
    return result


def _check_settings(protocol: str | None, test: Any, repeats: int, buffer: int | None) -> None:
    if (protocol is None) == (test is None):
        raise InputError(
            f"Give either {format_option('protocol')}, such as polygons or per_class_30, "
            f"or test labels ({format_option('test')})."
        )
    if protocol is not None:
        parse_protocol(protocol)
    if repeats < 1:
        raise InputError(f"The number of repeats is {repeats}. Give 1 or more.")
    if buffer is not None and (buffer < 0 or test is not None):
        raise InputError(
            f"The buffer is {buffer}. Give 0 or more pixels, "
            f"and a protocol ({format_option('protocol')})."
        )


def _list_default_methods(device: str) -> list[str]:
    return [
        name for name in DEFAULT_METHODS if device != "cuda" or supports_gpu(make_classifier(name))
    ]


def _map_names_to_methods(methods: Any) -> dict[str, Any]:
    if isinstance(methods, str) or not isinstance(methods, Mapping | Sequence):
        methods = [methods]
    if not methods:
        raise InputError("There is no method to evaluate. Name at least one.")
    if not isinstance(methods, Mapping):
        names = [
            method if isinstance(method, str) else describe_method(make_classifier(method))
            for method in methods
        ]
        if len(set(names)) < len(names):
            raise InputError(f"Two of the methods {', '.join(names)} have the same name.")
        methods = dict(zip(names, methods, strict=True))
    return dict(methods)


def _merge_labels(labels: Labels, fixed_test: TestPixels | None) -> np.ndarray:
    """Return one label map of the training and the test pixels."""
    if fixed_test is None:
        return np.asarray(labels)
    merged = np.array(labels, dtype=np.result_type(np.asarray(labels), fixed_test.truth))
    merged[tuple(fixed_test.positions.T)] = fixed_test.truth
    return merged


def _generate_splits(
    truth: Labels,
    fixed_test: TestPixels | None,
    protocol: str | None,
    buffer: int | None,
    seeds: list[int],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each draw's training labels, and the positions of its test pixels."""
    for seed in seeds:
        if fixed_test:
            yield np.asarray(truth), fixed_test.positions
            continue
        train, test = split_labels(np.asarray(truth), str(protocol), seed, buffer=buffer)
        if not test.any():
            raise InputError(
                f"The protocol {protocol} leaves no pixel of {truth.name} to test on. "
                f"Choose one with fewer training pixels, or reduce {format_option('buffer')}."
            )
        yield train, get_labelled_positions(test)[0]


def _fit_and_map(
    model: SceneClassifier,
    scene: Scene,
    train: np.ndarray,
    test_positions: np.ndarray,
    settings: MapSettings,
) -> tuple[MapStatistics, float]:
    """Fit `model` and map `scene`; return the map statistics and the elapsed seconds."""
    start = time.perf_counter()
    statistics = map_scene(
        model.fit(scene, train), scene, train, {}, settings, probe_positions=test_positions
    )
    return statistics, time.perf_counter() - start

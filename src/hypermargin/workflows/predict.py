"""The `predict` workflow: a saved or fitted model applied to a scene, many scans or a table."""

from pathlib import Path
from typing import Any, Unpack

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.io.model.archive import load_fitted
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.paths import PathLike, is_path
from hypermargin.spatial.base import SceneClassifier
from hypermargin.workflows.calls import record_call
from hypermargin.workflows.options import expand_options, list_changed_options, reject_arguments
from hypermargin.workflows.scene.options import MappingOptions, SceneOptions


class PredictOptions(SceneOptions, MappingOptions):
    """The option groups of `predict`."""


@record_call
@expand_options(before="missing")
def predict(
    model: Any,
    source: Any,
    output: PathLike | None = None,
    *,
    labels: Any = None,
    test: Any = None,
    probabilities: PathLike | None = None,
    confidence: PathLike | None = None,
    novelty: PathLike | None = None,
    adapt: bool = True,
    report: PathLike | None = None,
    missing: Any = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    accept_shift: Any = None,
    explain: int | None = None,
    overwrite: bool = False,
    keep_map: bool = True,
    command: str | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[PredictOptions],
) -> Any:
    """Apply a model to a scene, to a directory or list of scans, or to a table.

    The parameters are those of ``hypermargin predict``.

    Parameters
    ----------
    model : path, fitted model, or the result of `classify` or `fit_table`
        The model to apply.
    source : scene, path or DataFrame
        For a scene classifier: anything that `read_scene` takes, a directory of scans, or a table
        that lists scans. For any other model: a table.
    output : path, default None
        The class map (``.tif``, ``.img`` or ``.gpkg``), the table of predictions, or the directory
        for the maps of several scans, which require it.
    labels : path, array, DataArray, GeoDataFrame or Labels, default None
        Known labels of the scene, which help to fit its correction and guide nearby pixels.
    test : path, array, DataArray, GeoDataFrame or Labels, default None
        The labels or the sample to measure the accuracy on. Pixels that are also in `labels`, or
        that trained the model, are excluded.
    probabilities : path, default None
        The raster of class probabilities to write; for several scans, a directory.
    confidence : path, default None
        The raster of each pixel's confidence to write; for several scans, a directory.
    novelty : path, default None
        The raster of each pixel's novelty score to write; for several scans, a directory.
    adapt : bool, default True
        Whether a scene that differs from the training scene is corrected to match it, and is
        refused if no correction does. If False it is mapped as it is, with a warning.
    report : path, default None
        The self-contained HTML report to write.
    missing : str, float, list or dict, default None
        Additional missing-value markers of a table, as in `read_table`.
    delimiter, decimal : str, default None
        A table's delimiter and decimal separator. None detects them.
    accept_shift : str or list of str, default None
        Columns of a table that may be much unlike their training data.
    explain : int, default None
        The number of each row's largest contributions to add, for an additive model.
    overwrite : bool, default False
        Whether to replace existing output files.
    keep_map : bool, default True
        Whether to keep one scene's class map in memory, as the ``map`` attribute of the result.
    command : str, default None
        The command that the report shows for reproducing it. None uses the text of this call.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    MapResult, DirectoryResult or TablePredictions
        For a scene, its ``map`` and ``accuracy``. For several scans, their ``scans`` and
        ``failures``. For a table, the DataFrame ``predictions``.

    Examples
    --------
    >>> import numpy as np
    >>> import hypermargin as hm
    >>> truth = np.repeat([[1] * 10 + [2] * 10], 20, axis=0)
    >>> cube = truth[..., None] + np.random.default_rng(0).normal(0, 0.1, (20, 20, 5))
    >>> model = hm.PixelClassifier().fit(cube[:10], truth[:10])
    >>> hm.predict(model, cube[10:], test=truth[10:]).accuracy.overall_accuracy
    1.0
    """
    model_files: list[Any] = [model] if is_path(model) else []
    model_name = str(model) if model_files else "the model"
    model = load_fitted(model) if model_files else getattr(model, "model", model)
    outputs = {
        "probabilities": probabilities,
        "confidence": confidence,
        "novelty": novelty,
        "report": report,
    }
    table_options: dict[str, Any] = {"missing": missing, "delimiter": delimiter, "decimal": decimal}
    table_options |= {"accept_shift": accept_shift, "explain": explain}
    if not isinstance(model, SceneClassifier):
        from hypermargin.workflows.table.predict import predict_table

        arguments = {"labels": labels, "test": test, "adapt": None if adapt else False}
        arguments |= list_changed_options(PredictOptions, options) | {"encoding": None}
        reject_arguments(arguments | outputs, f"{model_name}, which was fitted on a table")
        return predict_table(
            model,
            source,
            None if output is None else Path(output),
            encoding=options["encoding"],
            overwrite=overwrite,
            protect=model_files,
            progress=progress,
            **table_options,
        )
    from hypermargin.workflows.scene import predict_directory
    from hypermargin.workflows.scene.mapping import MapSettings
    from hypermargin.workflows.scene.predict import PredictJob, predict_scan
    from hypermargin.workflows.scene.scan_lists import Scan

    reject_arguments(
        table_options | {"missing": missing or None}, f"{model_name}, which was fitted on a scene"
    )
    if not hasattr(model, "range_"):
        raise InputError(f"This {type(model).__name__} is not fitted. Call its fit method first.")
    job = PredictJob(
        model,
        model_files,
        {name: path and Path(path) for name, path in ({"map": output} | outputs).items()},
        options,
        MapSettings.from_options(options, [model]),
        overwrite,
        command or "",
        adapt,
    )
    if (collection := predict_directory.find_scan_collection(source, output)) is None:
        scan = Scan(source, labels, test=test)
        plan = plan_outputs(job.outputs, job.list_inputs(scan.files), overwrite=overwrite)
        return predict_scan(job, scan, plan, keep_map=keep_map, progress=progress)
    kind = "directory" if collection.is_dir() else "list"
    reject_arguments({"labels": labels, "test": test}, f"{collection}, which is a {kind} of scans")
    return predict_directory.predict_scans(job, collection, progress=progress)

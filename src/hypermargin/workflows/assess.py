"""The `assess` workflow: a class map against a sample, or a table model against a cohort."""

from pathlib import Path
from typing import Any, Unpack

from hypermargin.core.errors import InputError
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.io.model.archive import is_model_file, load_fitted
from hypermargin.io.paths import PathLike, is_path
from hypermargin.workflows.calls import record_call
from hypermargin.workflows.options import expand_options, reject_arguments
from hypermargin.workflows.table.options import DialectOptions


@record_call
@expand_options(before="report")
def assess(
    source: Any,
    reference: Any,
    *,
    class_field: str | None = None,
    nodata: Any = None,
    class_names: Any = None,
    target: str | None = None,
    subgroup: Any = None,
    compare: Any = None,
    group: str | None = None,
    missing: Any = None,
    accept_shift: Any = None,
    recalibrate: PathLike | None = None,
    points: PathLike | None = None,
    predictions: PathLike | None = None,
    figures: PathLike | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    command: str | None = None,
    progress: Progress = ignore_progress,
    **dialect: Unpack[DialectOptions],
) -> Any:
    """Estimate the accuracy of a class map or of a table model, with 95% intervals.

    The parameters are those of ``hypermargin assess``. For a map, the estimators are those of
    Olofsson and others (2014), and of Stehman (2014) where the sample was drawn from another map.

    Parameters
    ----------
    source : path, ndarray, DataArray, TableModel, or the result of `classify` or `fit_table`
        Any raster of classes, or a model from `fit_table`.
    reference : path, GeoDataFrame or DataFrame
        For a map: the points from `sample` with their true classes, or other points that were
        drawn at random from the whole map or within its classes. For a model: a table of other
        rows, with their outcomes.
    class_field : str, default None
        The field that holds a point's true class, as a name or a value of the map. None means
        ``reference_class``, or the only field that could be a class.
    nodata : int or list of int, default None
        The map's values that are not classes, if its file does not say. 0 is then a class.
    class_names : dict, str or path, default None
        Names for the map's values, as in `read_labels`.
    target : str, default None
        The table's column of outcomes. None means the name that it had in training.
    subgroup, compare, group, missing : default None
        As in `fit_table`.
    accept_shift : str or list of str, default None
        Columns that may be much unlike their training data.
    recalibrate : path, default None
        The file to save the model to, with an intercept and a slope fitted to `reference`.
    points : path, default None
        The points table to write, of the recalibrated model if there is one.
    predictions : path, default None
        The table to write the tested rows to, with their predictions.
    figures : path, default None
        The directory to write a model's figures to, as SVG and PDF.
    report : path, default None
        The self-contained HTML report to write.
    overwrite : bool, default False
        Whether to replace existing output files.
    command : str, default None
        The command that the report shows for reproducing it. None uses the text of this call.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    MapAssessment or CohortAssessment
        For a map, its ``accuracy`` and areas. For a model, its ``estimates``.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import hypermargin as hm
    >>> truth = np.repeat([[1] * 90 + [2] * 10], 100, axis=0)
    >>> class_map = np.repeat([[1] * 95 + [2] * 5], 100, axis=0)
    >>> _ = hm.sample(class_map, "reference.csv", count=400)
    >>> points = pd.read_csv("reference.csv")
    >>> points["reference_class"] = truth[points["row"], points["column"]]
    >>> points.to_csv("reference.csv", index=False)
    >>> low, high = hm.assess(class_map, "reference.csv").accuracy.interval
    >>> low < 0.95 < high
    True
    """
    map_options = {"class_field": class_field, "nodata": nodata, "class_names": class_names}
    table_options: dict[str, Any] = {"target": target, "subgroup": subgroup, "compare": compare}
    table_options |= {"group": group, "missing": missing, "accept_shift": accept_shift}
    files = {"points": points, "predictions": predictions}
    if (model := _find_table_model(source)) is None:
        from hypermargin.workflows.assessment.map_assessment import assess_map

        encoding = dialect.pop("encoding")
        outputs = {"recalibrate": recalibrate, "figures": figures, **files}
        reject_arguments({**table_options, **outputs, **dialect}, "a map")
        return assess_map(
            source,
            reference,
            report,
            overwrite,
            command,
            progress,
            encoding=encoding,
            **map_options,
        )
    from hypermargin.io.table.reader import Table
    from hypermargin.workflows.table.assess import assess_model
    from hypermargin.workflows.table.outputs import plan_table_outputs

    reject_arguments(map_options, "a model")
    files |= {"model": recalibrate, "report": report}
    with plan_table_outputs(files, figures, [source, reference], overwrite, command) as planned:
        return assess_model(model, Table(reference, **dialect), planned, progress, **table_options)


def _find_table_model(source: Any) -> Any:
    """Return the `TableModel` that `source` is, holds or names, or None for a map."""
    model = source
    if is_path(source) and (
        is_model_file(file := Path(source).expanduser()) or file.suffix == ".hm"
    ):
        model = load_fitted(source)
    elif hasattr(source, "risk_validation"):
        model = source.model
    if hasattr(model, "n_bands_"):
        raise InputError("This model maps scenes. Make a map with predict, and assess that map.")
    if hasattr(model, "get_params"):
        raise InputError(
            f"This {type(model).__name__} does not record its table's outcome and columns. "
            "Fit the model with hypermargin fit, or with fit_table."
        )
    return model if hasattr(model, "fingerprints") else None

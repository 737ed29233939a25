"""The ``select`` workflow: select bands or columns, and estimate the resulting accuracy."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from sklearn.base import clone

from hypermargin.additive.reduction import OutOfBagAUC
from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.io.outputs.errors import wrap_write_errors
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import create_output_directories, stage_outputs
from hypermargin.io.paths import PathLike
from hypermargin.selection.criteria.base import Criterion
from hypermargin.selection.criteria.dependence import JointInformation
from hypermargin.selection.criteria.rbf import RBFWrapper
from hypermargin.selection.registry import CRITERIA, create_by_name, make_criterion, make_search
from hypermargin.selection.selector import SubsetSelector
from hypermargin.tabular.inputs import TableInputs, prepare_table
from hypermargin.tabular.methods import check_method
from hypermargin.workflows.calls import record_call
from hypermargin.workflows.options import (
    expand_options,
    extract_options,
    list_changed_options,
    list_option_inputs,
    reject_arguments,
)
from hypermargin.workflows.scene.options import SceneOptions
from hypermargin.workflows.scene.scan_lists import Scan
from hypermargin.workflows.select.dataset import SelectionDataset
from hypermargin.workflows.select.nested_cv import NestedCVResult, run_nested_cv
from hypermargin.workflows.select.result import Selection
from hypermargin.workflows.select.scene_dataset import SceneDataset
from hypermargin.workflows.select.table_dataset import TableDataset
from hypermargin.workflows.table.options import TableOptions


class SelectOptions(SceneOptions, TableOptions):
    """The option groups of `select`."""


@record_call
@expand_options(before="seed")
def select(
    source: Any,
    labels: Any = None,
    output: PathLike | None = None,
    *,
    target: str | None = None,
    search: Any = "floating_forward",
    criterion: Any = "proximal",
    count: int | None = None,
    max_count: int = 50,
    force: Any = None,
    method: str | None = None,
    folds: int = 4,
    estimate: bool = True,
    time_budget: float | None = None,
    checkpoint: PathLike | None = None,
    plot: PathLike | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    command: str | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[SelectOptions],
) -> Selection:
    """Select bands of a scene with `labels`, or columns of a table with a `target`.

    Parameters
    ----------
    source : path, list of paths, array, DataArray, Dataset, rasterio dataset or DataFrame
        The scene or the table.
    labels : path or array, default=None
        The labels of a scene. Give exactly one of `labels` and `target`.
    output : path, default=None
        The JSON file for `Selection.summary`, which other workflows take as `bands` or `columns`.
    target : str, default=None
        The name of the class column of a table.
    search : str or Search, default="floating_forward"
        The search strategy, as in `SubsetSelector`.
    criterion : str, estimator, callable or Criterion, default="proximal"
        The score to maximise, as in `SubsetSelector`. Tables also accept "additive".
    count : int, default=None
        The number of features to select, including forced ones. None chooses it automatically.
    max_count : int, default=50
        The maximum automatic `count`.
    force : str or list, default=None
        The bands (numbers or wavelengths) or column names to include in every subset.
    method : str, default=None
        For a table, the `fit_table` method that evaluates the subset. None means "svm" with the
        criteria "svm" and "joint_information", and otherwise "additive".
    folds : int, default=4
        The number of outer folds for the accuracy estimate, at least 2.
    estimate : bool, default=True
        Whether to estimate accuracy by nested cross-validation, which repeats the search per fold.
    time_budget : float, default=None
        The time limit in seconds, divided equally among the main search and its repeats.
    checkpoint : path, default=None
        A directory that records every score. The same call resumes from it.
    plot : path, default=None
        An image file for the plot of score against size and, for a scene, of the selected bands.
    report : path, default=None
        An HTML file for the report.
    seed : int, default=0
        The seed for sampling, folds and stochastic searches.
    overwrite : bool, default=False
        Whether to replace existing output files.
    command : str, default=None
        The command that the report quotes. None quotes this call.
    progress : callable, default=ignore_progress
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    selection : Selection
        The selected bands or columns, the search path and the accuracy estimates.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> hm.select(X.assign(wine=y), target="wine", count=3, estimate=False).title
    '3 of 13 columns'
    """
    _check_options(labels, target, method, options)
    if estimate and folds < 2:
        raise InputError(
            f"{format_option('folds', folds)} is too few. "
            f"Give 2 or more, or {format_option('estimate', False)}."
        )
    check_method(method or "additive")
    inputs = [source, labels, list_option_inputs(SelectOptions, options)]
    plan = plan_outputs(
        {"subset": output, "plot": plot, "report": report}, inputs, overwrite=overwrite
    )
    selector = SubsetSelector(
        make_criterion(criterion) if target is None else _make_table_criterion(criterion, seed),
        search,
        count,
        random_state=seed,
        max_features=max_count,
        time_budget=time_budget and time_budget / (1 + folds * estimate),
    )
    make_search(search).check(selector.criterion)
    checkpoint_directory = None if checkpoint is None else Path(checkpoint).expanduser()
    with create_output_directories(as_list(checkpoint_directory)):
        dataset: SelectionDataset
        if target is None:
            dataset = SceneDataset(Scan(source, labels), options, force, seed, progress)
        else:
            table_inputs = _read_table(source, target, options)
            dataset = TableDataset(
                table_inputs, method or _choose_method(selector.criterion), force, seed
            )
        source_column_indices, nested_cv = _run_searches(
            dataset, selector, folds if estimate else 0, checkpoint_directory, progress
        )

    result = Selection(
        dataset,
        selector,
        source_column_indices,
        nested_cv,
        _get_display_name(search),
        _get_display_name(criterion),
        dataset.notes,
        {
            "search": search,
            "criterion": criterion,
            "count": None if count is None else int(count),
            "max_count": int(max_count),
            "force": [str(item) for item in as_list(force)],
            "method": method,
            "time_budget": None if selector.complete_ else time_budget and float(time_budget),
            "folds": max(2, int(folds)),
            "seed": int(seed),
        },
    )
    with stage_outputs(plan) as files:
        if output:
            with wrap_write_errors(output):
                result.write_subset(files["subset"])
        if plot or report:
            from hypermargin.report.selection_page import write_selection_page, write_selection_plot

            content = result.make_report_content()
            if plot:
                write_selection_plot(files["plot"], content)
            if report:
                write_selection_page(files["report"], content, command or "")
    return result


def _run_searches(
    dataset: SelectionDataset,
    selector: SubsetSelector,
    fold_count: int,
    checkpoint_directory: Path | None,
    progress: Progress,
) -> tuple[np.ndarray, NestedCVResult]:
    """Fit `selector` on all rows, then cross-validate it unless `fold_count` is 0.

    Each search has a separate file in `checkpoint_directory`.
    """
    count, feature_count = selector.n_features, len(dataset.ids)
    if isinstance(count, Real) and not 1 <= float(count) <= feature_count:
        raise InputError(
            f"{format_option('count', count)} is out of range: {dataset.source} has "
            f"{feature_count} usable {dataset.feature_type}. Ask for 1 to {feature_count}."
        )

    def select_features(rows: np.ndarray, fold: int) -> np.ndarray:
        checkpoint_path = (
            checkpoint_directory and checkpoint_directory / f"fold-{fold + 1}-of-{fold_count}.jsonl"
        )
        fold_selector = clone(selector).set_params(checkpoint=checkpoint_path)
        return np.unique(
            dataset.fit_selector(fold_selector, rows, progress)[fold_selector.support_]
        )

    selector.set_params(checkpoint=checkpoint_directory and checkpoint_directory / "all.jsonl")
    source_column_indices = dataset.fit_selector(selector, np.arange(len(dataset.target)), progress)
    if not fold_count:
        return source_column_indices, NestedCVResult("Accuracy was not estimated.")
    return source_column_indices, run_nested_cv(dataset, select_features, fold_count, progress)


def _check_options(
    labels: Any, target: str | None, method: str | None, options: SelectOptions
) -> None:
    is_table = target is not None
    if is_table == (labels is not None):
        raise InputError(
            f"Give either {format_option('labels')} for a scene, "
            f"or {format_option('target')} for a table."
        )
    shared = {"encoding": None}
    if is_table:
        reject_arguments(list_changed_options(SceneOptions, options) | shared, "a table")
    else:
        changed = list_changed_options(TableOptions, options)
        reject_arguments(changed | shared | {"method": method}, "a scene")


def _make_table_criterion(criterion: Any, seed: int) -> Criterion:
    if not isinstance(criterion, str):
        return make_criterion(criterion)
    table_criteria: dict[str, Callable[[], Criterion]] = {
        # TableEncoder already standardises, and plain accuracy is insensitive to a rare class.
        "svm": partial(
            RBFWrapper, class_weight="balanced", scoring="balanced_accuracy", standardise=False
        ),
        "additive": partial(OutOfBagAUC, random_state=seed),
    }
    return create_by_name(criterion, CRITERIA | table_criteria, "criterion")


def _read_table(source: Any, target: str, options: SelectOptions) -> TableInputs:
    if isinstance(source, list | tuple):
        if len(source) != 1:
            raise InputError(
                f"{len(source)} files were given with {format_option('target', target)}. "
                "Give one table."
            )
        source = source[0]
    return prepare_table(source, target, **extract_options(TableOptions, options))


def _choose_method(criterion: Criterion) -> str:
    # These criteria select interacting columns, and an additive model has no interaction terms.
    return "svm" if isinstance(criterion, RBFWrapper | JointInformation) else "additive"


def _get_display_name(component: Any) -> str:
    return (
        component if isinstance(component, str) else getattr(component, "__name__", repr(component))
    )

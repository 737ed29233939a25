"""The workflow of ``hypermargin fit``: fit, cross-validate and report a model of a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.evaluation.folds import make_group_folds
from hypermargin.io.table.cells import make_cell_key, parse_number, parse_option_numbers
from hypermargin.io.table.reader import ColumnNames, Table, TableSource
from hypermargin.tabular.baseline import fit_baseline
from hypermargin.tabular.inputs import TableInputs, prepare_table
from hypermargin.tabular.methods import check_method, make_learner
from hypermargin.tabular.model import TableModel
from hypermargin.tabular.result import RowPredictions, TableFit
from hypermargin.tabular.rounded_score import round_model
from hypermargin.tabular.target import find_class
from hypermargin.tabular.variables import InputVariable
from hypermargin.workflows.calls import record_call
from hypermargin.workflows.options import expand_options, extract_options, list_option_inputs
from hypermargin.workflows.select.provenance import OTHER_DATA_NOTE, find_selection_record
from hypermargin.workflows.table.cross_validation import cross_validate
from hypermargin.workflows.table.fingerprints import make_fingerprint
from hypermargin.workflows.table.nested_columns import FoldPlan, plan_nested_folds
from hypermargin.workflows.table.options import DialectOptions, TableOptions, check_event_options
from hypermargin.workflows.table.outputs import plan_table_outputs, write_row_predictions

Costs = float | str | list[str] | Mapping[Any, float] | None
OutputPath = str | Path | None
_MAX_ADDITIVE_COLUMNS = 3000


@record_call
@expand_options(before="costs")
def fit_table(
    table: TableSource,
    target: str,
    output: OutputPath = None,
    *,
    method: str = "additive",
    costs: Costs = None,
    increasing: ColumnNames = None,
    decreasing: ColumnNames = None,
    interactions: bool = False,
    folds: int = 5,
    subgroup: ColumnNames = None,
    compare: ColumnNames = None,
    points: OutputPath = None,
    predictions: OutputPath = None,
    figures: OutputPath = None,
    report: OutputPath = None,
    seed: int = 0,
    overwrite: bool = False,
    command: str | None = None,
    progress: Progress = ignore_progress,
    **options: Unpack[TableOptions],
) -> TableFit:
    """Fit a classifier of the column `target` of a table, and cross-validate it.

    This is the Python equivalent of ``hypermargin fit``. Scaling, encoding, tuning and calibration
    are repeated inside each fold. The returned model is fitted on all rows.

    Parameters
    ----------
    table : str, Path or DataFrame
        A DataFrame, or a file that `read_table` takes.
    target : str
        The column of class labels.
    output : str or Path, default=None
        The file to save the model to.
    method : {"additive", "svm", "linear", "proximal", "reduced", "adaboost"}, default="additive"
        The estimator.
    costs : float, str, list of str or dict, default=None
        Misclassification costs: one number for a missed event, ``"CLASS=COST"`` items, a dict by
        class, or ``"balanced"``. Unlisted classes cost 1. Probabilities are not affected.
    increasing, decreasing : str or list of str, default=None
        Numeric columns in which the probability of the event is constrained to be non-decreasing
        or non-increasing. Requires ``method="additive"`` and two classes.
    interactions : bool, default=False
        Whether the additive model adds the pairs of variables that help on held-out rows.
    folds : int, default=5
        The number of cross-validation folds, at least 2. If `columns` were selected on these rows,
        the folds of that selection are used instead, each with the columns selected without it.
    subgroup : str or list of str, default=None
        Columns by whose categories, or quartiles, the metrics are also given.
    compare : str or list of str, default=None
        Columns with existing scores to compare with. They are not inputs, unless in `columns`.
    points : str or Path, default=None
        The file to write the additive model's points table to; ``.xlsx`` adds a calculator sheet.
    predictions : str or Path, default=None
        The file to write the rows to, with their held-out predictions.
    figures : str or Path, default=None
        The directory to write the report's figures to, as SVG and PDF.
    report : str or Path, default=None
        The file to write the HTML report to.
    seed : int, default=0
        The random seed of the folds and the estimator.
    overwrite : bool, default=False
        Whether to replace existing output files.
    command : str, default=None
        The command quoted in the report; by default the text of this call.
    progress : callable, optional
        Called as ``progress(stage, done, total)``.

    Returns
    -------
    TableFit
        The fitted model, its cross-validated metrics, and notes about the data.

    Raises
    ------
    InputError
        If an option or a cell is invalid, or a column not in `drop` or `keep` leaks the target.

    Examples
    --------
    >>> import hypermargin as hm
    >>> from sklearn.datasets import load_breast_cancer
    >>> tumours = load_breast_cancer(as_frame=True).frame
    >>> result = hm.fit_table(tumours, "target", columns=["mean radius", "mean texture"])
    >>> round(result.estimates["auc"].value, 2)
    0.96
    >>> result.model.predict_proba(tumours).shape
    (569, 2)
    """
    curve_options = {"increasing": increasing, "decreasing": decreasing, "points": points}
    _check_options(method, folds, curve_options | {"interactions": interactions})
    files = {"model": output, "points": points, "report": report, "predictions": predictions}
    inputs = [table, list_option_inputs(TableOptions, options)]
    with plan_table_outputs(files, figures, inputs, overwrite, command) as outputs:
        max_columns = _MAX_ADDITIVE_COLUMNS if method == "additive" else np.inf
        data = prepare_table(
            table, target, subgroup=subgroup, compare=compare, max_columns=max_columns, **options
        )
        check_event_options(data.positive, subgroup=subgroup, compare=compare)
        classes, class_counts = np.unique(data.target, return_counts=True)
        monotone = _resolve_monotone_signs(data, classes, increasing, decreasing)

        def make_column_learner(columns: list[str]) -> Any:
            signs = {name: sign for name, sign in monotone.items() if name in columns}
            return make_learner(method, len(data.target), seed, signs, interactions)

        variables = {
            name: InputVariable.from_column(
                column, data.missing.get(name, []), data.units.get(name, "")
            )
            for name, column in data.inputs.items()
        }
        model = TableModel(
            method=method,
            target=data.target_name,
            variables=list(variables.values()),
            estimator=make_column_learner(list(variables)),
            classes_=classes,
            positive=data.positive,
            costs=_parse_costs(costs, data),
            class_counts=class_counts,
            fingerprints=[make_fingerprint(data.inputs, data.target)],
        )
        fold_plan, notes = _plan_folds(table, data, options, folds, seed, progress)
        result = TableFit(model=model, data=data, notes=data.notes + notes)
        progress("Fitting on all rows", 0, 1)
        model.estimator.fit(data.inputs, data.target, groups=data.groups)
        if method == "additive" and len(classes) == 2:
            result.rounded_score = round_model(model.estimator, model.positive, variables)
        held_out = RowPredictions(np.full((len(data.target), len(classes)), np.nan))
        if fold_plan:
            held_out = cross_validate(result, make_column_learner, fold_plan, progress)
        if model.baseline is None and model.positive is not None:
            model.baseline = fit_baseline(data.inputs, data.target == model.positive, [], [])[0]

        def write_predictions(path: Path) -> None:
            rows = Table(table, **extract_options(DialectOptions, options))
            rows.filter_rows(np.isin(rows.row_numbers, data.row_numbers))
            write_row_predictions(rows, model, held_out, path)

        outputs.publish_files(result, model, data.table, write_predictions, progress)
    return result


def _check_options(method: str, folds: int, curve_options: dict[str, Any]) -> None:
    check_method(method)
    if folds < 2:
        raise InputError(f"{format_option('folds', folds)} is too few. Give 2 or more.")
    if method != "additive" and (names := [name for name, value in curve_options.items() if value]):
        raise InputError(
            f"{format_option(names[0])} requires effect curves, which the method {method!r} "
            f"does not have. Use {format_option('method', 'additive')}."
        )


def _require_known_event(data: TableInputs, option: str) -> None:
    """Raise `InputError` if the event, on which `option` depends, is only a guess."""
    if data.is_positive_guessed:
        raise InputError(
            f"{data.table.source}: {format_option(option)} depends on which of "
            f"{format_list(np.unique(data.target))} is the event. Name it, as in "
            f"{format_option('positive', data.positive)}."
        )


def _resolve_monotone_signs(
    data: TableInputs, classes: np.ndarray, increasing: ColumnNames, decreasing: ColumnNames
) -> dict[str, int]:
    """Convert constraints on the event's risk to signs for the estimator's last class."""
    increasing_names = data.table.find_columns(increasing)
    decreasing_names = data.table.find_columns(decreasing)
    if (increasing_names or decreasing_names) and len(classes) > 2:
        raise InputError(
            f"{data.table.source} has {len(classes)} classes, but monotone curves need two. "
            f"Merge classes, or omit {format_option('increasing')} and "
            f"{format_option('decreasing')}."
        )
    numeric = data.inputs.select_dtypes("number").columns
    if invalid := [
        name
        for name in increasing_names + decreasing_names
        if name not in numeric or (name in increasing_names and name in decreasing_names)
    ]:
        raise InputError(
            f"{data.table.source}: {format_list(invalid)} cannot be made monotone. "
            f"Name numeric inputs, each in only one of {format_option('increasing')} and "
            f"{format_option('decreasing')}."
        )
    if increasing_names or decreasing_names:
        _require_known_event(data, "increasing" if increasing_names else "decreasing")
    sign = 1 if data.positive == classes[-1] else -1
    return dict.fromkeys(increasing_names, sign) | dict.fromkeys(decreasing_names, -sign)


def _parse_costs(specification: Costs, data: TableInputs) -> np.ndarray:
    """Return the misclassification cost of each class, in sorted label order."""
    labels, class_counts = np.unique(data.target, return_counts=True)
    if specification in ("balanced", ["balanced"]):
        return class_counts.max() / class_counts
    items = (
        [f"{label}={cost}" for label, cost in specification.items()]
        if isinstance(specification, Mapping)
        else as_list(specification)
    )
    costs = dict.fromkeys(labels.tolist(), 1.0)
    for item in map(str, items):
        name, _, number = item.rpartition("=")
        if "," in number and len(set(parse_number(make_cell_key(number)).values())) > 1:
            raise InputError(
                f"In {format_option('costs', item)} the comma may separate thousands or decimals. "
                f"Write {number.replace(',', '')} or {number.replace(',', '.')}."
            )
        cost = min(parse_option_numbers([number]), default=0)
        if cost <= 0 or (not name and data.positive is None):
            raise InputError(
                f"{format_option('costs', item)} is invalid. Give CLASS=COST with a cost above 0, "
                "once for each class; one number, which is the cost of a missed event; "
                'or "balanced".'
            )
        if not name:
            _require_known_event(data, "costs")
        costs[find_class(costs, name, data.table.source) if name else data.positive] = cost
    return np.array(list(costs.values()))


def _plan_folds(
    source: TableSource,
    data: TableInputs,
    options: TableOptions,
    n_folds: int,
    seed: int,
    progress: Progress,
) -> tuple[FoldPlan | None, list[str]]:
    """Return the folds, or None if no estimate would be unbiased, and notes on them."""
    if record := find_selection_record(options.get("columns")):
        try:
            plan = plan_nested_folds(record, source, data, options, progress)
        except InputError as error:
            return None, [record.describe_failure("columns", error)]
        if plan:
            return plan, [
                "The columns were selected on these rows, so the cross-validation is nested: it "
                f"uses the {len(plan.folds)} folds of that selection, each with the columns that "
                "were selected without it."
            ]
    folds = make_group_folds(data.target, data.groups, n_folds, seed)
    notes = [OTHER_DATA_NOTE.format("columns")] if record else []
    return FoldPlan(data, folds, [list(data.inputs)] * len(folds)), notes

"""The workflow of ``hypermargin assess`` for a table model: validation on another cohort."""

from functools import partial

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_list, format_option, pluralize
from hypermargin.core.progress import Progress
from hypermargin.io.table.reader import ColumnNames, MissingValues, Table
from hypermargin.tabular.cohort import read_study_columns
from hypermargin.tabular.groups import find_group_column, read_groups
from hypermargin.tabular.model import TableModel
from hypermargin.tabular.recalibration import recalibrate_model
from hypermargin.tabular.result import CohortAssessment, RowPredictions
from hypermargin.tabular.roles import Role, infer_role
from hypermargin.tabular.rounded_score import round_model
from hypermargin.tabular.shift import read_variables
from hypermargin.tabular.target import find_class, read_target
from hypermargin.tabular.variables import find_empty_rows
from hypermargin.workflows.table.fingerprints import has_recorded_rows, make_fingerprint
from hypermargin.workflows.table.options import check_event_options
from hypermargin.workflows.table.outputs import TableOutputs, write_row_predictions


def assess_model(
    model: TableModel,
    table: Table,
    outputs: TableOutputs,
    progress: Progress,
    *,
    target: str | None,
    subgroup: ColumnNames,
    compare: ColumnNames,
    group: str | None,
    missing: MissingValues,
    accept_shift: ColumnNames,
) -> CohortAssessment:
    """Validate `model` on the rows of `table`; recalibrate it if `outputs` has a model file."""
    check_event_options(model.positive, subgroup=subgroup, compare=compare)
    if "model" in outputs.plan.paths and len(model.classes_) > 2:
        raise InputError(f"{format_option('recalibrate')} needs a model of two classes. Omit it.")
    if "points" in outputs.plan.paths and model.method != "additive":
        raise InputError(f"{format_option('points')} needs an additive model. Omit it.")
    target_name = _find_target_column(table, target, model)
    labels = _read_outcomes(table, target_name, missing, model)
    inputs = read_variables(table, model.variables, missing, accept_shift)
    if (is_empty := find_empty_rows(inputs)).any():
        table.notes.append(f"Left out: {pluralize(is_empty.sum(), 'row')} without any input.")
        table.filter_rows(~is_empty)
        inputs, labels = inputs[~is_empty].reset_index(drop=True), labels[~is_empty]
    if len(np.unique(labels)) < 2:
        raise InputError(f"{table.source} has rows with inputs for fewer than two classes.")
    study_columns = read_study_columns(
        table, subgroup, compare, table.parse_missing_values(missing)
    )
    group = (
        table.find_column(group) if group else _find_repeating_identifier(table, model, target_name)
    )

    progress("Predicting", 0, 1)
    result = CohortAssessment(
        model=model,
        notes=table.notes,
        source=table.source,
        inputs=inputs,
        target=labels,
        overlaps_training=has_recorded_rows(model.fingerprints, inputs, labels),
    )
    if model.class_counts is None:
        table.notes.append(
            "The model file has no description of its training rows, so it lacks the comparisons "
            "with them and with logistic regression. Fit it again to get those."
        )
    elif model.method == "additive" and len(model.classes_) == 2:
        variables = {variable.name: variable for variable in model.variables}
        result.rounded_score = round_model(model.estimator, model.positive, variables)
    predictions = RowPredictions(
        model.compute_probabilities(inputs),
        model.baseline.predict_risks(inputs) if model.baseline else None,
        result.rounded_score.compute_totals(inputs) if result.rounded_score else None,
    )
    groups = read_groups(table, group) if group else None
    result.evaluate_predictions(predictions, labels, groups, study_columns)
    if "model" in outputs.plan.paths and result.risk_validation:
        result.recalibrated = recalibrate_model(model, result.risk_validation)
        result.recalibrated.fingerprints.append(make_fingerprint(inputs, labels))
    write_predictions = partial(write_row_predictions, table, model, predictions)
    outputs.publish_files(result, result.recalibrated or model, table, write_predictions, progress)
    return result


def _find_target_column(table: Table, target: str | None, model: TableModel) -> str:
    if target:
        return table.find_column(target)
    if name := table.match_column(model.target):
        return name
    raise InputError(
        f"{table.source} has no column {model.target!r}, the model's outcome. "
        f"Name the column that holds it with {format_option('target')}."
    )


def _read_outcomes(
    table: Table, name: str, missing: MissingValues, model: TableModel
) -> np.ndarray:
    """Return the column `name` as the model's classes, removing unlabelled rows from `table`."""
    labels, indices = np.unique(read_target(table, name, missing, False), return_inverse=True)
    try:
        classes = [find_class(model.classes_.tolist(), label, "") for label in labels.tolist()]
    except InputError:
        raise InputError(
            f"{table.source}: column {name!r} holds {format_list(labels)}, but the model's classes "
            f"are {format_list(model.classes_)}. Recode the column, or declare a value that means "
            f"unknown with {format_option('missing')}."
        ) from None
    return np.array(classes, model.classes_.dtype)[indices]


def _find_repeating_identifier(table: Table, model: TableModel, target_name: str) -> str | None:
    used = {target_name, *(table.match_column(variable.name) for variable in model.variables)}
    names = [name for name in table.names if name not in used]
    n_notes = len(table.notes)
    identifiers = [n for n in names if infer_role(table.get_column(n)) is Role.IDENTIFIER]
    del table.notes[n_notes:]
    return find_group_column(table, identifiers)

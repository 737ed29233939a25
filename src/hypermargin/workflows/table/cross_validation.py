"""Cross-validation of a table model, of its rounded score, and of the logistic baseline."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hypermargin.core.formatting import format_list, pluralize
from hypermargin.core.progress import Progress
from hypermargin.tabular.baseline import fit_baseline
from hypermargin.tabular.result import RowPredictions, TableFit
from hypermargin.tabular.rounded_score import round_model
from hypermargin.tabular.variables import InputVariable, find_empty_rows
from hypermargin.workflows.table.nested_columns import FoldPlan


def cross_validate(
    result: TableFit,
    make_learner: Callable[[list[str]], Any],
    plan: FoldPlan,
    progress: Progress,
) -> RowPredictions:
    """Record the estimates of `plan` in `result` and its model, and return the predictions."""
    model, (data, folds, columns, is_nested) = result.model, plan
    n_rows, is_event = len(data.target), data.target == model.positive
    variables = {variable.name: variable for variable in model.variables}
    for name in data.inputs.columns.difference(list(variables)):
        variables[name] = InputVariable.from_column(data.inputs[name], [], "")
    probabilities = np.full((n_rows, len(model.classes_)), np.nan)
    scores, fold_numbers = np.full(n_rows, np.nan), np.full(n_rows, np.nan)
    for fold_index, ((train, test), names) in enumerate(zip(folds, columns, strict=True)):
        progress("Cross-validating", fold_index, len(folds))
        inputs, groups = data.inputs[names], None if data.groups is None else data.groups[train]
        train_inputs, test_inputs = inputs.iloc[train], inputs.iloc[test]
        learner = make_learner(names).fit(train_inputs, data.target[train], groups=groups)
        probabilities[test], fold_numbers[test] = learner.predict_proba(test_inputs), fold_index + 1
        if result.rounded_score:
            # Each fold's points have their own scale, so they are pooled as log-odds.
            score = round_model(learner, model.positive, variables)
            intercept, slope = score.fit_log_odds(train_inputs, is_event[train])
            scores[test] = intercept + slope * score.compute_totals(test_inputs)
    result.notes += _describe_rare_classes(data.target, np.isnan(fold_numbers))
    if (is_empty := find_empty_rows(result.data.inputs)).any():
        result.notes.append(f"Not tested: {pluralize(is_empty.sum(), 'row')} without any input.")
        probabilities[is_empty] = np.nan
    baseline_risks = None
    if model.positive is not None:
        progress("Fitting the logistic regression", 0, 1)
        baseline, baseline_risks = fit_baseline(data.inputs, is_event, folds, columns)
        model.baseline = None if is_nested else baseline
    predictions = RowPredictions(
        probabilities, baseline_risks, scores if result.rounded_score else None, fold_numbers
    )
    if len(np.unique(data.target[~np.isnan(probabilities[:, 0])])) < 2:
        result.notes.append("Too few rows or groups could be held out to estimate the accuracy.")
        return predictions
    result.evaluate_predictions(predictions, data.target, data.groups, result.data.study_columns)
    assert result.held_out is not None
    result.n_folds, result.is_nested = len(folds), is_nested
    model.accuracy = {name: estimate.value for name, estimate in result.estimates.items()}
    model.accuracy["kappa"] = result.held_out.confusion.kappa
    return predictions


def _describe_rare_classes(target: np.ndarray, is_untested: np.ndarray) -> list[str]:
    labels, class_counts = np.unique(target, return_counts=True)
    notes = []
    if len(rare_classes := labels[class_counts < 5]):
        notes.append(
            f"Fewer than five rows are of class {format_list(rare_classes)}. "
            "Check for a typing error."
        )
    if is_untested.any():
        notes.append(
            "Never tested, since holding them out would remove a class from training: "
            f"{pluralize(is_untested.sum(), 'row')}."
        )
    return notes

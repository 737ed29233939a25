"""A table model with its accuracy: cross-validated by `fit_table`, or on another cohort."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hypermargin.core.formatting import pluralize
from hypermargin.evaluation.risk import Estimate, HeldOutPredictions
from hypermargin.evaluation.validation.comparison import (
    RiskComparison,
    compare_predictors,
    summarize_estimates,
)
from hypermargin.evaluation.validation.result import RiskValidation, validate_risks
from hypermargin.tabular.baseline import BASELINE_NAME
from hypermargin.tabular.cohort import StudyColumns, compare_cohorts, describe_by_outcome
from hypermargin.tabular.inputs import TableInputs
from hypermargin.tabular.model import TableModel
from hypermargin.tabular.rounded_score import RoundedScore

_MIN_EVENTS_PER_VARIABLE = 10  # Peduzzi and others (1996)


class RowPredictions(NamedTuple):
    """Each row's class `probabilities`, NaN if it was not tested, and its other predictions."""

    probabilities: np.ndarray
    baseline_risks: np.ndarray | None = None
    rounded_scores: np.ndarray | None = None
    fold_numbers: np.ndarray | None = None


@dataclass(kw_only=True)
class TableResult:
    """What `TableFit` and `CohortAssessment` have in common.

    Attributes
    ----------
    model : TableModel
        The model.
    notes : list of str
        Messages about coerced cells, and excluded rows and columns.
    estimates : dict of str to Estimate
        Each metric's ``value`` and 95% interval (``low``, ``high``). Empty if too few rows could
        be tested.
    held_out : HeldOutPredictions or None
        The true class and the prediction of each tested row.
    risk_validation : RiskValidation or None
        The calibration curve, the decision curve, the comparisons and the subgroups, if there is
        an event.
    rounded_score : RoundedScore or None
        An additive model of two classes as whole points.
    rounding : RiskComparison or None
        The AUC of the rounded score beside the model's.
    outputs : dict of str to Path
        The files that were written.
    """

    model: TableModel
    notes: list[str]
    estimates: dict[str, Estimate] = field(default_factory=dict)
    held_out: HeldOutPredictions | None = field(default=None, repr=False)
    risk_validation: RiskValidation | None = field(default=None, repr=False)
    rounded_score: RoundedScore | None = field(default=None, repr=False)
    rounding: RiskComparison | None = field(default=None, repr=False)
    outputs: dict[str, Path] = field(default_factory=dict)

    @property
    def warnings(self) -> list[str]:
        """What a reader of the metrics must know, such as that there are too few events."""
        return self.risk_validation.warnings if self.risk_validation else []

    def evaluate_predictions(
        self,
        predictions: RowPredictions,
        target: np.ndarray,
        groups: np.ndarray | None,
        study_columns: StudyColumns,
    ) -> None:
        """Set the metrics from `predictions`, whose tested rows must have two classes or more."""
        model, rows = self.model, ~np.isnan(predictions.probabilities[:, 0])
        self.held_out = held_out = HeldOutPredictions(
            truth=np.searchsorted(model.classes_, target[rows]),
            predicted=model.decide_classes(predictions.probabilities[rows]),
            probabilities=predictions.probabilities[rows],
            groups=None if groups is None else groups[rows],
            event=model.event,
        )
        self.estimates = held_out.estimate_metrics()
        if model.event is None:
            return
        if not held_out.events:
            self.notes.append(f"No tested row is of class {model.positive!r}, so there is no AUC.")
            return
        predictors = study_columns.orient_scores(rows, held_out.truth == model.event, self.notes)
        if predictions.baseline_risks is not None:
            predictors = {BASELINE_NAME: predictions.baseline_risks[rows]} | predictors
        validation = validate_risks(held_out, predictors, study_columns.list_subgroup_masks(rows))
        self.risk_validation = validation
        self.estimates |= validation.calibration
        if (scores := predictions.rounded_scores) is not None:
            self.rounding = compare_predictors(
                "Rounded score",
                scores[rows],
                validation.risks,
                validation.is_event,
                held_out.groups,
            )

    def _summarize_accuracy(self, inputs: pd.DataFrame, target: np.ndarray) -> dict[str, Any]:
        score = self.rounded_score and {"items": self.rounded_score.summary()}
        return {
            **summarize_estimates(self.estimates),
            **({"kappa": self.held_out.confusion.kappa} if self.held_out else {}),
            "rows": len(target),
            **(self.risk_validation.summary() if self.risk_validation else {}),
            "rounded_score": score and score | (self.rounding.summary() if self.rounding else {}),
            "cohort": describe_by_outcome(inputs, target),
            "warnings": self.warnings,
            "notes": self.notes,
        }


@dataclass(kw_only=True)
class TableFit(TableResult):
    """The result of `fit_table`: a model fitted on all rows, and its cross-validation.

    It also has the attributes of `TableResult`, such as `model`, `estimates` and `notes`.

    Attributes
    ----------
    data : TableInputs
        The rows and columns used for training.
    n_folds : int
        The number of folds used; 0 if `estimates` is empty.
    is_nested : bool
        Whether the columns were selected on these rows, and so anew for each fold.
    """

    data: TableInputs = field(repr=False)
    n_folds: int = 0
    is_nested: bool = False

    @property
    def validation(self) -> str:
        """A description of the cross-validation scheme."""
        grouped = f", each {self.data.group_name} in one fold" if self.data.group_name else ""
        return f"{self.n_folds}-fold {'nested ' * self.is_nested}cross-validation{grouped}"

    @property
    def warnings(self) -> list[str]:
        """What a reader of the metrics must know, such as that there are too few events."""
        warnings, n_variables = super().warnings, len(self.model.variables)
        n_events = int(np.bincount(self.data.target == self.model.positive).min())
        if self.risk_validation and n_events < _MIN_EVENTS_PER_VARIABLE * n_variables:
            warnings.append(
                f"Too few events for {pluralize(n_variables, 'variable')}: {n_events:,}, where "
                f"{_MIN_EVENTS_PER_VARIABLE} for each are advised. The metrics allow for that, but "
                "the curves may differ in another sample."
            )
        return warnings

    def summary(self) -> dict[str, Any]:
        """Return the results that ``hypermargin fit --json`` prints.

        Returns
        -------
        dict
            The keys of `TableModel.describe`, each metric and its ``intervals``, the parts of the
            validation, and ``rows``, ``folds``, ``nested``, ``group``, ``left_out`` and ``notes``.
        """
        return {
            **self.model.describe(),
            "folds": self.n_folds,
            "nested": self.is_nested,
            "group": self.data.group_name,
            "left_out": self.data.excluded_columns,
            **self._summarize_accuracy(self.data.inputs, self.data.target),
        }


@dataclass(kw_only=True)
class CohortAssessment(TableResult):
    """The result of `assess` for a table model: its accuracy on another cohort.

    It also has the attributes of `TableResult`, such as `model`, `estimates` and `notes`.

    Attributes
    ----------
    source : str
        The name of the reference table.
    inputs : DataFrame of shape (n_rows, n_features)
        The model's variables in the tested rows.
    target : ndarray of shape (n_rows,)
        Their true classes.
    overlaps_training : bool
        Whether the model was fitted or recalibrated on some of these rows.
    recalibrated : TableModel or None
        The model recalibrated to these rows, if that was requested.
    """

    source: str
    inputs: pd.DataFrame = field(repr=False)
    target: np.ndarray = field(repr=False)
    overlaps_training: bool = False
    recalibrated: TableModel | None = field(default=None, repr=False)

    @property
    def validation(self) -> str:
        """A description of the validation."""
        return "apparent performance" if self.overlaps_training else "external validation"

    @property
    def warnings(self) -> list[str]:
        """What a reader of the metrics must know, such as that there are too few events."""
        overlap = (
            f"{self.source} has rows that the model was fitted or recalibrated on, so this is no "
            "external validation, and the metrics are optimistically biased."
        )
        reversal = (
            "The model ranks these rows worse than chance does. Check that "
            f"{self.model.target!r} is coded as in training."
        )
        is_reversed = "auc" in self.estimates and self.estimates["auc"].high < 0.5
        return [overlap] * self.overlaps_training + [reversal] * is_reversed + super().warnings

    def summary(self) -> dict[str, Any]:
        """Return the results that ``hypermargin assess --json`` prints for a model.

        Returns
        -------
        dict
            ``auc`` and the other metrics with their ``intervals``, the parts of the validation,
            the ``differences`` from the training cohort, and the model's description as ``model``.
        """
        return {
            "validation": self.validation,
            "target": self.model.target,
            "positive": self.model.positive,
            "model": self.model.describe(),
            "recalibration": self.recalibrated and self.recalibrated.describe()["recalibration"],
            **self._summarize_accuracy(self.inputs, self.target),
            "differences": compare_cohorts(self.model.variables, self.inputs),
            "outputs": {output_type: str(path) for output_type, path in self.outputs.items()},
        }

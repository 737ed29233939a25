"""The workflow of ``hypermargin predict`` for tables: append predictions to the input rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hypermargin.core.arguments import as_list
from hypermargin.core.errors import InputError
from hypermargin.core.formatting import format_option, pluralize
from hypermargin.core.progress import Progress, ignore_progress
from hypermargin.core.threads import make_slices
from hypermargin.io.outputs.planning import plan_outputs
from hypermargin.io.outputs.staging import stage_outputs
from hypermargin.io.table.reader import ColumnNames, MissingValues, Table, TableSource
from hypermargin.io.table.writer import write_rows
from hypermargin.tabular.model import TableModel
from hypermargin.tabular.shift import read_variables
from hypermargin.tabular.variables import InputVariable, find_empty_rows
from hypermargin.workflows.table.outputs import tabulate_probabilities

_ROW_BATCH_SIZE = 50_000


@dataclass(frozen=True)
class TablePredictions:
    """The result of `predict` on a table.

    Attributes
    ----------
    predictions : DataFrame
        A ``prediction`` column and probability columns, with a row for each input row.
    output : path or None
        The file that was written.
    positive : object
        The event class of a two-class model.
    notes : list of str
        The messages about how the table was read.
    """

    predictions: pd.DataFrame
    output: str | Path | None
    positive: Any
    notes: list[str]

    @property
    def counts(self) -> dict[Any, int]:
        """The number of rows predicted as each class."""
        return self.predictions["prediction"].value_counts().sort_index().to_dict()

    def summary(self) -> dict[str, Any]:
        """Return the object that the command prints as JSON."""
        n_rows = len(self.predictions)
        return {
            "rows": n_rows,
            "output": self.output,
            "positive": self.positive,
            "counts": self.counts,
            "notes": self.notes,
        }


def predict_table(
    model: Any,
    inputs: TableSource | Sequence[TableSource],
    output: str | Path | None = None,
    *,
    missing: MissingValues = None,
    accept_shift: ColumnNames = None,
    explain: int | None = None,
    overwrite: bool = False,
    protect: Sequence[str | Path] = (),
    progress: Progress = ignore_progress,
    **dialect: Any,
) -> TablePredictions:
    """Apply a `TableModel`, or any fitted classifier, to one table.

    `protect` lists additional files that `output` must not overwrite.
    """
    sources = [inputs] if isinstance(inputs, pd.DataFrame) else as_list(inputs)
    if len(sources) != 1:
        raise InputError(f"This model takes one table, but got {len(sources)}. Run it on each.")
    if not hasattr(model, "predict") or not hasattr(model, "classes_"):
        raise InputError(
            f"This {type(model).__name__} is not a fitted classifier. Give one that is."
        )
    if explain is not None and (explain < 1 or getattr(model, "method", None) != "additive"):
        raise InputError(
            f"{format_option('explain', explain)} needs a count of 1 or more, and an additive "
            "model from hypermargin fit."
        )
    plan = plan_outputs({"predictions": output}, [*sources, *protect], overwrite=overwrite)
    table = Table(sources[0], **dialect)
    if isinstance(model, TableModel):
        frame = read_variables(table, model.variables, missing, accept_shift)
    else:
        frame = _read_estimator_inputs(table, model, missing)
    batches = []
    for rows in make_slices(len(frame), _ROW_BATCH_SIZE):
        progress("Predicting", rows.start, len(frame))
        batch = _predict_batch(model, frame.iloc[rows])
        if explain:
            batch = batch.join(_list_contributions(model, frame.iloc[rows], batch, explain))
        batches.append(batch)
    predictions = pd.concat(batches, ignore_index=True)
    if n_empty := predictions["prediction"].isna().sum():
        table.notes.append(f"No prediction for {pluralize(n_empty, 'row')} without any input.")
    if output is not None:
        with stage_outputs(plan) as files:
            write_rows(table, predictions, files["predictions"])
    return TablePredictions(predictions, output, getattr(model, "positive", None), table.notes)


def _predict_batch(model: Any, frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(model, TableModel):
        probabilities = model.compute_probabilities(frame)
        return tabulate_probabilities(model, model.decide_labels(probabilities), probabilities)
    X = frame if hasattr(model, "feature_names_in_") else frame.to_numpy()
    predictions = pd.DataFrame({"prediction": model.predict(X)})
    if hasattr(model, "predict_proba"):
        predictions = tabulate_probabilities(
            model, predictions["prediction"], model.predict_proba(X)
        )
    is_empty = pd.Series(find_empty_rows(frame))
    return predictions.mask(is_empty, axis=0) if is_empty.any() else predictions


def _list_contributions(
    model: TableModel, frame: pd.DataFrame, predictions: pd.DataFrame, count: int
) -> pd.DataFrame:
    """Return each row's `count` largest contributions to the event, or to its predicted class."""
    labels = predictions["prediction"]
    events = labels if model.positive is None else labels.mask(labels.notna(), model.positive)
    count = min(count, len(model.estimator.importances()))
    names, effects = np.full((count, len(frame)), None), np.full((count, len(frame)), np.nan)
    for event, rows in events.groupby(events).indices.items():
        contributions = model.estimator.contributions(frame.iloc[rows], event=event).iloc[:, 1:]
        order = np.argsort(-contributions.abs().to_numpy(), axis=1, kind="stable")[:, :count]
        names[:, rows] = contributions.columns.to_numpy()[order].T
        effects[:, rows] = np.take_along_axis(contributions.to_numpy(), order, axis=1).T
    columns = {}
    for index in range(count):
        columns[f"contribution_{index + 1}"] = names[index]
        columns[f"contribution_{index + 1}_log_odds"] = effects[index].round(4)
    return pd.DataFrame(columns)


def _read_estimator_inputs(table: Table, estimator: Any, missing: MissingValues) -> pd.DataFrame:
    """Return the inputs of an estimator fitted in Python, which may lack feature names."""
    names = getattr(estimator, "feature_names_in_", table.names)
    if len(names) != estimator.n_features_in_:
        raise InputError(
            f"{table.source} has {len(names)} columns, but the model takes "
            f"{estimator.n_features_in_} and was fitted without their names. Give just those "
            "columns in their order, or fit the model on a DataFrame."
        )
    terms = getattr(estimator, "terms_", [None] * len(names))
    variables = [
        InputVariable(name, getattr(term, "levels", None))
        for name, term in zip(names, terms, strict=True)
    ]
    frame = read_variables(table, variables, missing)
    for name in frame.columns[frame.isna().any()] if terms[0] is None else ():
        raise table.get_column(table.find_column(name)).make_error(
            np.isnan(frame[name].to_numpy()),
            f"{type(estimator).__name__} cannot use an empty cell. Fill it in, or fit the model "
            "with hypermargin fit, which handles missing values.",
        )
    return frame

"""The model that ``hypermargin fit`` saves: an estimator and the schema of its input table."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hypermargin.core.errors import InputWarning
from hypermargin.io.table.reader import ColumnNames, Table, TableSource
from hypermargin.tabular.baseline import LogisticBaseline
from hypermargin.tabular.shift import read_variables
from hypermargin.tabular.variables import InputVariable, find_empty_rows


@dataclass
class TableModel:
    """A fitted classifier of DataFrames or table files, whose columns it matches by name.

    Instances come from `fit_table` and `load`.

    Attributes
    ----------
    method : str
        The `method` passed to `fit_table`.
    target : str
        The name of the target column.
    variables : list of InputVariable
        The schema of each input column.
    estimator : AdditiveSVC or EncodedClassifier
        The fitted estimator; an `AdditiveSVC` for the additive method.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the column order of `predict_proba`.
    positive : int, str or None
        The positive class (the event), if there is one.
    costs : ndarray of shape (n_classes,)
        The cost of misclassifying a row of each class.
    accuracy : dict of str to float
        The cross-validated metrics.
    class_counts : ndarray of shape (n_classes,) or None
        The number of training rows of each class.
    baseline : LogisticBaseline or None
        The logistic regression on the same rows and variables, which `assess` compares with.
    recalibration : tuple of float or None
        The intercept and the slope that `assess` has applied to the event's log-odds.
    fingerprints : list of tuple
        A few hashes of each table that the model was fitted or recalibrated on.
    """

    method: str
    target: str
    variables: list[InputVariable]
    estimator: Any
    classes_: np.ndarray
    positive: Any
    costs: np.ndarray
    accuracy: dict[str, float] = field(default_factory=dict)
    class_counts: np.ndarray | None = None
    baseline: LogisticBaseline | None = None
    recalibration: tuple[float, float] | None = None
    fingerprints: list[tuple] = field(default_factory=list)

    def read(self, table: TableSource, accept_shift: ColumnNames = None) -> pd.DataFrame:
        """Parse the input columns of `table` for `estimator` and its explanation methods.

        Coerced cells, unseen levels and out-of-range values are reported by an `InputWarning`. A
        column that is much unlike its training data raises `InputError`.

        Parameters
        ----------
        table : str, Path or DataFrame
            A table with a column for each of `variables`. Other columns are ignored.
        accept_shift : str or list of str, default=None
            Columns that may differ from their training data.

        Returns
        -------
        DataFrame of shape (n_rows, n_features)
            float64 and categorical columns, in training order.
        """
        raw_table = Table(table)
        inputs = read_variables(raw_table, self.variables, None, accept_shift)
        for note in raw_table.notes:
            warnings.warn(note, InputWarning, stacklevel=2)
        return inputs

    def predict_proba(self, table: TableSource, accept_shift: ColumnNames = None) -> np.ndarray:
        """Predict the class probabilities of each row.

        Parameters
        ----------
        table : str, Path or DataFrame
            A table with a column for each of `variables`.
        accept_shift : str or list of str, default=None
            Columns that may differ from their training data.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`; NaN for a row without any input.
        """
        return self.compute_probabilities(self.read(table, accept_shift))

    def predict(self, table: TableSource, accept_shift: ColumnNames = None) -> np.ndarray:
        """Predict the class with the lowest expected cost for each row.

        Parameters
        ----------
        table : str, Path or DataFrame
            A table with a column for each of `variables`.
        accept_shift : str or list of str, default=None
            Columns that may differ from their training data.

        Returns
        -------
        ndarray of shape (n_rows,)
            The class labels; None for a row without any input.
        """
        return self.decide_labels(self.predict_proba(table, accept_shift))

    def compute_probabilities(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return `predict_proba` of `inputs`, which `read` has parsed."""
        probabilities = self.estimator.predict_proba(inputs)
        probabilities[find_empty_rows(inputs)] = np.nan
        return probabilities

    def decide_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Return `predict` for the output of `predict_proba`."""
        labels = self.classes_[self.decide_classes(probabilities)]
        is_empty = np.isnan(probabilities[:, 0])
        return np.where(is_empty, np.array(None), labels) if is_empty.any() else labels

    def decide_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the class with the lowest expected cost for each row.

        Parameters
        ----------
        probabilities : ndarray of shape (n_rows, n_classes)
            The output of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Indices into `classes_`.
        """
        return (probabilities * self.costs).argmax(axis=1)

    @property
    def event(self) -> int | None:
        """The index of `positive` in `classes_`, or None."""
        return None if self.positive is None else self.classes_.tolist().index(self.positive)

    @property
    def threshold(self) -> float | None:
        """The probability above which `positive` is predicted; None unless the model is binary."""
        is_binary = len(self.classes_) == 2
        return float(1 - self.costs[self.event] / self.costs.sum()) if is_binary else None

    def describe(self) -> dict[str, Any]:
        """Return the model's metadata.

        Returns
        -------
        dict
            The keys ``method``, ``target``, ``classes``, ``positive``, ``threshold``,
            ``columns``, ``pairs`` and ``recalibration``, and those of `accuracy`.
        """
        return {
            "method": self.method,
            "target": self.target,
            "classes": self.classes_.tolist(),
            "positive": self.positive,
            "threshold": self.threshold,
            "columns": [variable.name for variable in self.variables],
            "pairs": [p.name for p in self.estimator.pairs()] if self.method == "additive" else [],
            "recalibration": self.recalibration
            and dict(zip(("intercept", "slope"), self.recalibration, strict=True)),
            **self.accuracy,
        }

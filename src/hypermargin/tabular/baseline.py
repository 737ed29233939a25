"""The ridge logistic regression that a table model is compared with."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from hypermargin.core.threads import make_slices
from hypermargin.evaluation.folds import Folds
from hypermargin.evaluation.validation.logistic import fit_ridge_logistic
from hypermargin.tabular.encoding import TableEncoder

BASELINE_NAME = "Penalised logistic regression"
_MAX_TRAINING_CELLS, _MIN_TRAINING_ROWS = 10_000_000, 1000


@dataclass
class LogisticBaseline:
    """A linear model of the event's log-odds. The last of its `coefficients` is the intercept."""

    encoder: TableEncoder
    coefficients: np.ndarray

    def predict_risks(self, inputs: pd.DataFrame) -> np.ndarray:
        return _predict_risks(self.encoder, inputs, self.coefficients[:, None])[:, 0]


def fit_baseline(
    inputs: pd.DataFrame, is_event: np.ndarray, folds: Folds, fold_columns: list[list[str]]
) -> tuple[LogisticBaseline, np.ndarray]:
    """Return the baseline of all rows, and each row's risk from the fold that holds it out.

    The encoding does not use the outcome, so all folds share it. A very large table is sampled.
    """
    encoder = TableEncoder().fit(inputs)
    sources = inputs.columns[encoder.source_column_indices_]
    n_rows = max(_MAX_TRAINING_CELLS // len(sources), _MIN_TRAINING_ROWS)
    rows = np.sort(np.random.default_rng(0).permutation(len(inputs))[:n_rows])
    X = encoder.transform(inputs.iloc[rows])
    coefficients = np.zeros((len(sources) + 1, len(folds) + 1))
    coefficients[:, -1] = fit_ridge_logistic(X, is_event[rows])[0]
    for index, ((train, _), names) in enumerate(zip(folds, fold_columns, strict=True)):
        is_used, is_train = sources.isin(names), np.isin(rows, train)
        fitted = fit_ridge_logistic(X[np.ix_(is_train, is_used)], is_event[rows[is_train]])[0]
        coefficients[np.append(is_used, True), index] = fitted
    risks = np.full(len(inputs), np.nan)
    if folds:
        fold_risks = _predict_risks(encoder, inputs, coefficients)
        for index, (_, test) in enumerate(folds):
            risks[test] = fold_risks[test, index]
    return LogisticBaseline(encoder, coefficients[:, -1].copy()), risks


def _predict_risks(encoder: TableEncoder, inputs: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    batches = make_slices(len(inputs), max(_MAX_TRAINING_CELLS // len(weights), 1))
    scores = [encoder.transform(inputs.iloc[rows]) @ weights[:-1] for rows in batches]
    return expit(np.concatenate(scores) + weights[-1])

"""The linear proximal SVM as a wrapper, solved in closed form for every candidate and fold."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from hypermargin.core.errors import InputError
from hypermargin.core.scaling import standardise_columns
from hypermargin.core.validation import check_positive
from hypermargin.selection.criteria.base import Columns, Criterion, Problem
from hypermargin.selection.criteria.moments import (
    MAX_BLOCK_ELEMENTS,
    FactoredSystem,
    LazyMatrixStack,
    RankOneUpdate,
    score_by_size,
)
from hypermargin.svm.proximal import ProximalSVC

# Smaller classes get proportionally less weight, so that a few rows cannot dominate the score.
_FULL_WEIGHT_CLASS_SIZE = 20


class ProximalWrapper(Criterion):
    """The cross-validated score of a linear one-vs-rest proximal SVM.

    Parameters
    ----------
    C : float or "auto", default=1.0
        The inverse regularisation strength. "auto" is chosen once, by leave-one-out
        cross-validation on all features.
    scoring : {"probability", "accuracy"}, default="probability"
        "accuracy" predicts the class with the largest decision value, as `ProximalSVC` does.
        "probability" converts the decision values to class probabilities by optimal scoring; J is
        the mean probability of the true class, with equal class weights. It depends continuously
        on every row, so it separates candidates whose accuracies are tied or noisy, and it does
        not mask a class that lies between two others.
    standardise : bool, default=True
        Whether to scale each column to zero mean and unit variance.
    """

    held_out = True

    def __init__(
        self, C: Any = 1.0, scoring: str = "probability", standardise: bool = True
    ) -> None:
        self.C = C
        self.scoring = scoring
        self.standardise = standardise

    @property
    def measure(self) -> str:  # type: ignore[override]
        is_accuracy = self.scoring == "accuracy"
        return (
            "cross-validated accuracy" if is_accuracy else "held-out probability of the true class"
        )

    @property
    def batch_size(self) -> int:
        elements_per_candidate = max(map(len, self._test_indices)) * (self._codes.max() + 1)
        return int(np.clip(MAX_BLOCK_ELEMENTS // elements_per_candidate, 1, 1024))

    def prepare(self, problem: Problem) -> Self:
        if self.scoring not in _SCORERS:
            raise InputError(
                f"scoring is {self.scoring!r}. Give {' or '.join(_SCORERS)}; "
                "for other scores, pass an estimator as the criterion."
            )
        X = standardise_columns(problem.X) if self.standardise else problem.X
        C = ProximalSVC().fit(X, problem.y).C_ if self.C == "auto" else self.C
        check_positive("C", C)
        X = np.column_stack([X, np.ones(len(X))])
        # A ridge below rounding error would make the factorisation fail on duplicate columns.
        ridge = np.maximum(1 / C, 1e-13 * (X**2).sum(axis=0))
        self._codes = np.unique(problem.y, return_inverse=True)[1]
        self._test_indices = [test for _, test in problem.folds]
        self._test_inputs = [X[test].T.copy() for test in self._test_indices]
        train_counts = np.array(
            [np.bincount(train, minlength=len(X)) for train, _ in problem.folds]
        )
        self._scorer = _SCORERS[self.scoring](X, self._codes, train_counts, ridge)
        return self

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        augmented_subsets = [subset + self._scorer.intercept_columns for subset in subsets]
        return score_by_size(self._score_batch, augmented_subsets, len(self._test_indices))

    def score_additions(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        system = FactoredSystem(
            self._scorer.matrices, self._scorer.vectors, parent + self._scorer.intercept_columns
        )
        return self._score_steps(system, system.compute_additions(columns), columns)

    def score_removals(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        system = FactoredSystem(
            self._scorer.matrices, self._scorer.vectors, parent + self._scorer.intercept_columns
        )
        return self._score_steps(system, system.compute_removals(columns), None)

    def _score_batch(self, subsets: np.ndarray) -> np.ndarray:
        vectors = self._scorer.vectors[:, subsets]
        solutions = np.linalg.solve(self._scorer.matrices.get_submatrices(subsets), vectors)
        forms = (solutions * vectors).sum(axis=2)
        unique_columns, inverse_indices = np.unique(subsets, return_inverse=True)
        scores = []
        for fold, test in enumerate(self._test_indices):
            weights = np.zeros((vectors.shape[-1], len(subsets), len(unique_columns)))
            weights[:, np.arange(len(subsets))[:, None], inverse_indices] = np.moveaxis(
                solutions[fold], 2, 0
            )
            decisions = weights @ self._test_inputs[fold][unique_columns]
            scores.append(
                self._scorer.score_decisions(fold, decisions, forms[fold].T, self._codes[test])
            )
        return np.transpose(scores)

    def _score_steps(
        self, system: FactoredSystem, update: RankOneUpdate, added_columns: Sequence[int] | None
    ) -> np.ndarray:
        """Score candidates whose decisions are the parent's plus ``outer(delta, direction)``."""
        forms = system.vector_forms[:, None] + update.delta**2 * update.pivot[:, :, None]
        scores, dtype = [], self._scorer.dtype
        for fold, (test, X) in enumerate(zip(self._test_indices, self._test_inputs, strict=True)):
            inputs = X[system.subset]
            directions = (0 if added_columns is None else X[added_columns]) - update.projection[
                fold
            ].T @ inputs
            delta = update.delta[fold].T.astype(dtype, order="C")
            decisions = delta[:, :, None] * directions.astype(dtype)
            decisions += (system.solution[fold].T @ inputs).astype(dtype)[:, None]
            scores.append(
                self._scorer.score_decisions(fold, decisions, forms[fold].T, self._codes[test])
            )
        return np.transpose(scores)


class _AccuracyScorer:
    """The systems ``(XᵀX + I/C) W = XᵀY`` per fold, for ±1 targets Y and X with a ones column."""

    dtype: type = np.float64

    def __init__(
        self, X: np.ndarray, codes: np.ndarray, train_counts: np.ndarray, ridge: np.ndarray
    ) -> None:
        targets = 2.0 * np.eye(codes.max() + 1)[codes] - 1
        self.intercept_columns: Columns = (X.shape[1] - 1,)
        self.matrices = LazyMatrixStack(
            lambda column: (train_counts * X[:, column]) @ X, train_counts @ X**2 + ridge
        )
        self.vectors = np.array(
            [X.T @ (row_counts[:, None] * targets) for row_counts in train_counts]
        )

    def score_decisions(
        self, fold: int, decisions: np.ndarray, forms: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """Score `decisions`, of shape (n_classes, n_candidates, n_rows), overwriting them."""
        true_class_index = codes, slice(None), np.arange(len(codes))
        true_class_values = decisions[true_class_index].T
        decisions[true_class_index] = -np.inf
        return (true_class_values > decisions.max(axis=0)).mean(axis=1)


class _ProbabilityScorer:
    """The systems ``(S_W + I/C) W = class means`` per fold, for optimal scoring.

    Hastie, Buja and Tibshirani (1995) show that these weights span the same space as the
    least-squares classifier's, and that Gaussian classes in that space give the softmax below.
    """

    dtype: type = np.float32  # halves the cost of the exponentials, which dominate
    intercept_columns: Columns = ()

    def __init__(
        self, X: np.ndarray, codes: np.ndarray, train_counts: np.ndarray, ridge: np.ndarray
    ) -> None:
        indicators, class_sizes = np.eye(codes.max() + 1)[codes], np.bincount(codes)
        counts, train_sizes = train_counts @ indicators, train_counts.sum(axis=1, keepdims=True)
        sums = np.array([X.T @ (row_counts[:, None] * indicators) for row_counts in train_counts])
        self.vectors = means = sums / counts.clip(min=1)[:, None]

        def compute_within_row(column: int) -> np.ndarray:
            between_row = np.einsum("fpk,fk->fp", sums, means[:, column])
            return ((train_counts * X[:, column]) @ X - between_row) / train_sizes

        self.matrices = LazyMatrixStack(
            compute_within_row,
            (train_counts @ X**2 - (sums * means).sum(axis=2) + ridge) / train_sizes,
        )
        self._class_weights = 1 / class_sizes.clip(min=_FULL_WEIGHT_CLASS_SIZE)
        self._log_priors = np.where(counts > 0, np.log(class_sizes * self._class_weights), -1e30)

    def score_decisions(
        self, fold: int, decisions: np.ndarray, forms: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """Score `decisions`, of shape (n_classes, n_candidates, n_rows), overwriting them."""
        offsets = self._log_priors[fold][:, None] - forms / 2
        decisions += offsets.astype(decisions.dtype)[:, :, None]
        decisions -= np.ascontiguousarray(decisions[codes, :, np.arange(len(codes))].T)
        with np.errstate(over="ignore"):  # an infinite sum correctly gives probability 0
            probabilities = 1 / np.exp(decisions, out=decisions).sum(axis=0)
        return probabilities @ self._class_weights[codes] / self._class_weights[codes].sum()


_SCORERS: dict[str, type[_AccuracyScorer | _ProbabilityScorer]] = {
    "accuracy": _AccuracyScorer,
    "probability": _ProbabilityScorer,
}

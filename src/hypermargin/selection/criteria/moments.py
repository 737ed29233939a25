"""Quadratic forms ``vᵀ A⁻¹ v`` on subsets of columns, and their rank-one updates.

All operations are vectorised over a stack of matrices: one per fold, class or pair of classes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from hypermargin.selection.criteria.base import Columns

MAX_BLOCK_ELEMENTS = 4_000_000
"""The maximum number of elements in a temporary array."""


class LazyMatrixStack:
    """A stack of symmetric matrices whose rows are computed on first access and cached.

    ``compute_row(column)`` returns that row of each matrix, of shape (stack_size, n_columns).
    `diagonal` has the same shape and overrides the diagonal elements. A forward search over a wide
    table therefore never builds the full matrices.
    """

    def __init__(self, compute_row: Callable[[int], np.ndarray], diagonal: np.ndarray) -> None:
        self.diagonal = diagonal
        self._compute_row = compute_row
        self._row_cache: dict[int, np.ndarray] = {}

    def get_row(self, column: int) -> np.ndarray:
        if column not in self._row_cache:
            row = self._compute_row(column)
            row[:, column] = self.diagonal[:, column]
            self._row_cache[column] = row
        return self._row_cache[column]

    def get_rows(self, columns: Sequence[int]) -> np.ndarray:
        """Return an array of shape (stack_size, len(columns), n_columns)."""
        stack_size, column_count = self.diagonal.shape
        rows = np.array([self.get_row(column) for column in columns])
        return rows.reshape(len(columns), stack_size, column_count).swapaxes(0, 1)

    def get_submatrices(self, subsets: np.ndarray) -> np.ndarray:
        """Return an array of shape (stack_size, len(subsets), size, size); sizes are equal."""
        unique_columns, inverse_indices = np.unique(subsets, return_inverse=True)
        rows = self.get_rows(unique_columns.tolist())
        return rows[:, inverse_indices[:, :, None], subsets[:, None, :]]


class QuadraticForm(NamedTuple):
    """``trace(Vᵀ A⁻¹ V)`` and ``log det A``, each of shape (stack_size, n_candidates)."""

    value: np.ndarray
    log_det: np.ndarray


class RankOneUpdate(NamedTuple):
    """The difference between each candidate's solution and its parent's.

    On the parent's columns, candidate j has ``parent − outer(projection[:, :, j], delta[:, j])``,
    and an added column has the coefficients ``delta[:, j]``. Each vector's form changes by
    ``delta[:, j]² · pivot[:, j]``.
    """

    form: QuadraticForm
    projection: np.ndarray
    delta: np.ndarray
    pivot: np.ndarray


class FactoredSystem:
    """The systems ``A W = V`` on `subset`, Cholesky-factored for rank-one updates."""

    def __init__(self, matrices: LazyMatrixStack, vectors: np.ndarray, subset: Columns) -> None:
        self._matrices, self._vectors, self.subset = matrices, vectors, list(subset)
        self._rows = matrices.get_rows(subset)
        cholesky_factor = np.linalg.cholesky(self._rows[:, :, self.subset])
        self._inverse_factor = np.linalg.inv(cholesky_factor)
        self._whitened_vectors = self._inverse_factor @ vectors[:, self.subset]
        self.vector_forms = _sum_squares(self._whitened_vectors.mT)
        self._total_form = self.vector_forms.sum(axis=1, keepdims=True)
        self._log_det = _compute_log_det(cholesky_factor)[:, None]
        self.solution = self._inverse_factor.mT @ self._whitened_vectors

    def compute_additions(self, columns: Sequence[int]) -> RankOneUpdate:
        whitened_columns = (self._inverse_factor @ self._rows[:, :, columns]).mT
        diagonal = self._matrices.diagonal[:, columns]
        pivot = np.maximum(diagonal - _sum_squares(whitened_columns), 1e-14 * diagonal)
        residual = self._vectors[:, columns] - whitened_columns @ self._whitened_vectors
        form = QuadraticForm(
            self._total_form + _sum_squares(residual) / pivot, self._log_det + np.log(pivot)
        )
        return RankOneUpdate(
            form, (whitened_columns @ self._inverse_factor).mT, residual / pivot[:, :, None], pivot
        )

    def compute_removals(self, columns: Sequence[int]) -> RankOneUpdate:
        indices = [self.subset.index(column) for column in columns]
        factor_columns = self._inverse_factor[:, :, indices]
        coefficients = self.solution[:, indices]
        pivot = _sum_squares(factor_columns.mT)
        form = QuadraticForm(
            self._total_form - _sum_squares(coefficients) / pivot, self._log_det + np.log(pivot)
        )
        return RankOneUpdate(
            form, self._inverse_factor.mT @ factor_columns, coefficients / pivot[:, :, None], -pivot
        )


def compute_forms(
    matrices: LazyMatrixStack, vectors: np.ndarray, subsets: np.ndarray
) -> QuadraticForm:
    """Compute the forms of equal-size `subsets`, with one factorisation each."""
    cholesky_factor = np.linalg.cholesky(matrices.get_submatrices(subsets))
    whitened_vectors = np.linalg.solve(cholesky_factor, vectors[:, subsets])
    return QuadraticForm(
        _sum_squares(whitened_vectors).sum(axis=-1), _compute_log_det(cholesky_factor)
    )


def score_by_size(
    score_batch: Callable[[np.ndarray], np.ndarray], subsets: Sequence[Columns], stack_size: int
) -> np.ndarray:
    """Call `score_batch` on (n_candidates, size) arrays of `subsets`, with bounded memory."""
    indices_by_size = defaultdict(list)
    for index, subset in enumerate(subsets):
        indices_by_size[len(subset)].append(index)
    batches = [
        batch
        for size, indices in indices_by_size.items()
        for batch in batched(
            indices, max(1, MAX_BLOCK_ELEMENTS // (stack_size * size * size)), strict=False
        )
    ]
    scores = np.concatenate(
        [score_batch(np.array([subsets[i] for i in batch])) for batch in batches]
    )
    return scores[np.argsort(np.concatenate(batches))]


def _sum_squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", values, values)


def _compute_log_det(cholesky_factor: np.ndarray) -> np.ndarray:
    return 2 * np.log(np.diagonal(cholesky_factor, axis1=-2, axis2=-1)).sum(axis=-1)

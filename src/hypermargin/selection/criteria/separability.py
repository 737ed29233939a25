"""Filters that measure class separability. All are monotone and invariant to feature scale."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from hypermargin.core.scaling import standardise_columns
from hypermargin.selection.criteria.base import Columns, Criterion, Problem
from hypermargin.selection.criteria.moments import (
    FactoredSystem,
    LazyMatrixStack,
    QuadraticForm,
    compute_forms,
    score_by_size,
)

# Added to every variance. It is constant across subsets, which preserves monotonicity.
_RIDGE = 1e-9


class _ClassStatistics:
    """The prior, mean and centred rows of each class, on standardised features."""

    def __init__(self, problem: Problem) -> None:
        X, codes = standardise_columns(problem.X), np.unique(problem.y, return_inverse=True)[1]
        self.counts = np.bincount(codes)
        self.priors = self.counts / len(codes)
        class_rows = [X[codes == code] for code in range(len(self.counts))]
        self.means = np.array([rows.mean(axis=0) for rows in class_rows])
        self.centred = [rows - mean for rows, mean in zip(class_rows, self.means, strict=True)]
        self.first_indices, self.second_indices = np.triu_indices(len(self.counts), 1)
        prior_products = self.priors[self.first_indices] * self.priors[self.second_indices]
        self.pair_weights = prior_products / prior_products.sum()
        self.mean_differences = self.means[self.first_indices] - self.means[self.second_indices]

    def make_covariances(self, class_weights: np.ndarray) -> LazyMatrixStack:
        """Return one weighted sum of the class scatter matrices per row of `class_weights`."""
        sums_of_squares = np.array([(rows**2).sum(axis=0) for rows in self.centred])
        return LazyMatrixStack(
            lambda column: (
                class_weights @ np.array([rows[:, column] @ rows for rows in self.centred])
            ),
            class_weights @ sums_of_squares + _RIDGE,
        )


class Euclidean(Criterion):
    """The mean Euclidean distance between class means, on standardised features.

    Each pair of classes is weighted by the product of its priors.
    """

    monotone = True
    measure = "distance between class means"

    def prepare(self, problem: Problem) -> Self:
        statistics = _ClassStatistics(problem)
        self._pair_weights = statistics.pair_weights
        self._squared_differences = statistics.mean_differences.T**2
        return self

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        return score_by_size(
            lambda batch: self._compute_mean_distance(self._squared_differences[batch].sum(axis=1)),
            subsets,
            len(self._pair_weights),
        )

    def score_additions(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        return self._compute_mean_distance(
            self._squared_differences[list(parent)].sum(axis=0) + self._squared_differences[columns]
        )

    def score_removals(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        return self._compute_mean_distance(
            self._squared_differences[list(parent)].sum(axis=0) - self._squared_differences[columns]
        )

    def _compute_mean_distance(self, squared_distances: np.ndarray) -> np.ndarray:
        return np.sqrt(squared_distances.clip(min=0)) @ self._pair_weights[:, None]


class _GaussianCriterion(Criterion):
    """A criterion computed from quadratic forms and determinants of covariance matrices."""

    monotone = True
    _matrices: LazyMatrixStack
    _vectors: np.ndarray

    def _score_forms(self, form: QuadraticForm) -> np.ndarray:
        raise NotImplementedError

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        def score_batch(batch: np.ndarray) -> np.ndarray:
            return self._score_forms(compute_forms(self._matrices, self._vectors, batch))[:, None]

        return score_by_size(score_batch, subsets, len(self._vectors))

    def score_additions(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        update = FactoredSystem(self._matrices, self._vectors, parent).compute_additions(columns)
        return self._score_forms(update.form)[:, None]

    def score_removals(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        update = FactoredSystem(self._matrices, self._vectors, parent).compute_removals(columns)
        return self._score_forms(update.form)[:, None]


class Scatter(_GaussianCriterion):
    """``trace(S_W⁻¹ S_B)``: the between-class scatter relative to the within-class scatter."""

    measure = "scatter ratio"

    def prepare(self, problem: Problem) -> Self:
        statistics = _ClassStatistics(problem)
        self._matrices = statistics.make_covariances(
            np.full((1, len(statistics.counts)), 1 / len(problem.y))
        )
        self._vectors = (statistics.means.T * np.sqrt(statistics.priors))[None]  # S_B = V Vᵀ
        return self

    def _score_forms(self, form: QuadraticForm) -> np.ndarray:
        return form.value[0]


class Bhattacharyya(_GaussianCriterion):
    """The mean Bhattacharyya distance between Gaussian classes.

    Each pair of classes is weighted by the product of its priors.

    Parameters
    ----------
    pooled_rows : float, default=5.0
        The weight, in rows, of the pooled covariance in each class's covariance. This shrinkage
        keeps distances finite for a class with fewer rows than columns.
    """

    measure = "Bhattacharyya distance"

    def __init__(self, pooled_rows: float = 5.0) -> None:
        self.pooled_rows = pooled_rows

    def prepare(self, problem: Problem) -> Self:
        self._statistics = statistics = _ClassStatistics(problem)
        class_weights = np.eye(len(statistics.counts)) + self.pooled_rows / len(problem.y)
        class_weights /= (statistics.counts + self.pooled_rows)[:, None]
        pair_class_weights = (
            class_weights[statistics.first_indices] + class_weights[statistics.second_indices]
        ) / 2
        self._matrices = statistics.make_covariances(np.vstack([class_weights, pair_class_weights]))
        vectors = np.vstack([np.zeros_like(statistics.means), statistics.mean_differences])
        self._vectors = vectors[:, :, None]
        return self

    def _score_forms(self, form: QuadraticForm) -> np.ndarray:
        statistics, k = self._statistics, len(self._statistics.counts)
        mean_class_log_det = (
            form.log_det[statistics.first_indices] + form.log_det[statistics.second_indices]
        ) / 2
        distances = form.value[k:] / 8 + (form.log_det[k:] - mean_class_log_det) / 2
        return statistics.pair_weights @ self._transform_distances(distances.clip(min=0))

    def _transform_distances(self, distances: np.ndarray) -> np.ndarray:
        return distances


class JeffriesMatusita(Bhattacharyya):
    """The mean of ``2 (1 − exp(−B))`` over class pairs, where B is the Bhattacharyya distance.

    The distance saturates at 2, so a well-separated pair cannot dominate the mean.

    Parameters
    ----------
    pooled_rows : float, default=5.0
        The weight, in rows, of the pooled covariance in each class's covariance. This shrinkage
        keeps distances finite for a class with fewer rows than columns.
    """

    measure = "Jeffries–Matusita distance"

    def _transform_distances(self, distances: np.ndarray) -> np.ndarray:
        return -2 * np.expm1(-distances)

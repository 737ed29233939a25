"""Filters based on each feature's dependence on the class and on the other features."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import entr

from hypermargin.core.errors import InputError
from hypermargin.core.scaling import standardise_columns
from hypermargin.core.threads import make_slices
from hypermargin.selection.criteria.base import Columns, Criterion, Problem
from hypermargin.selection.criteria.moments import (
    MAX_BLOCK_ELEMENTS,
    LazyMatrixStack,
    score_by_size,
)


class Pairwise(Criterion):
    """A criterion whose J depends on subset size, summed relevance and summed pairwise terms."""

    _relevance: np.ndarray

    def _compute_relevance(self, X: np.ndarray, codes: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _compute_pair_terms(self, column: int) -> np.ndarray:
        raise NotImplementedError

    def _combine_terms(self, relevance: np.ndarray, pair_sums: np.ndarray, size: int) -> np.ndarray:
        raise NotImplementedError

    def prepare(self, problem: Problem) -> Self:
        codes = np.unique(problem.y, return_inverse=True)[1]
        self._relevance = self._compute_relevance(problem.X, codes)
        zero_diagonal = np.zeros((1, len(self._relevance)))
        self._pair_matrix = LazyMatrixStack(
            lambda column: self._compute_pair_terms(column)[None], zero_diagonal
        )
        return self

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        def score_batch(batch: np.ndarray) -> np.ndarray:
            pair_sums = self._pair_matrix.get_submatrices(batch)[0].sum(axis=(1, 2)) / 2
            relevance = self._relevance[batch].sum(axis=1)
            return self._combine_terms(relevance, pair_sums, batch.shape[1])[:, None]

        return score_by_size(score_batch, subsets, 1)

    def score_additions(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        return self._score_steps(list(parent), columns, +1)

    def score_removals(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        return self._score_steps(list(parent), columns, -1)

    def _score_steps(self, parent: list[int], columns: Sequence[int], sign: int) -> np.ndarray:
        parent_pair_sums = self._pair_matrix.get_rows(parent)[0].sum(axis=0)
        relevance = self._relevance[parent].sum() + sign * self._relevance[columns]
        pair_sums = parent_pair_sums[parent].sum() / 2 + sign * parent_pair_sums[columns]
        return self._combine_terms(relevance, pair_sums, len(parent) + sign)[:, None]


class Correlation(Pairwise):
    """Hall's merit: high correlation with the class, low correlation among the features.

    A feature's correlation with the class is the correlation ratio, which equals Pearson's |r| for
    two classes and is invariant to the numbering of the classes.
    """

    measure = "correlation merit"

    def _compute_relevance(self, X: np.ndarray, codes: np.ndarray) -> np.ndarray:
        self._X, counts = standardise_columns(X), np.bincount(codes)
        means = np.array([self._X[codes == code].mean(axis=0) for code in range(len(counts))])
        return np.sqrt(counts @ means**2 / len(codes))

    def _compute_pair_terms(self, column: int) -> np.ndarray:
        return np.abs(self._X[:, column] @ self._X) / len(self._X)

    def _combine_terms(self, relevance: np.ndarray, pair_sums: np.ndarray, size: int) -> np.ndarray:
        return relevance / np.sqrt(size + 2 * pair_sums)


class MutualInformation(Pairwise):
    """The sum of each feature's mutual information with the class, in bits.

    Parameters
    ----------
    bins : int, default=None
        The number of equal-frequency bins per feature, at least 2. None gives 3 to 10, increasing
        with the number of rows.
    """

    monotone = True
    measure = "mutual information (bits)"

    def __init__(self, bins: int | None = None) -> None:
        self.bins = bins

    def _compute_relevance(self, X: np.ndarray, codes: np.ndarray) -> np.ndarray:
        if self.bins is not None and self.bins < 2:
            raise InputError(f"bins is {self.bins}. Give at least 2.")
        self._n_bins = self.bins or int(np.clip(len(X) ** (1 / 3) / 1.5, 3, 10))
        self._codes = codes
        self._binned = np.array([_discretise_values(values, self._n_bins) for values in X.T])
        self._entropy = self._compute_joint_entropy(np.zeros_like(codes))
        return self._compute_mutual_information(codes)

    def _compute_joint_entropy(self, codes: np.ndarray) -> np.ndarray:
        """Compute the joint entropy of `codes` and each feature, in bits."""
        cell_count, entropies = (codes.max() + 1) * self._n_bins, []
        for chunk in make_slices(len(self._binned), max(1, MAX_BLOCK_ELEMENTS // len(codes))):
            cell_indices = self._binned[chunk] + codes * self._n_bins
            cell_indices += cell_count * np.arange(len(cell_indices))[:, None]
            counts = np.bincount(cell_indices.ravel(), minlength=cell_count * len(cell_indices))
            entropies.append(_compute_entropy(counts.reshape(len(cell_indices), cell_count)))
        return np.concatenate(entropies)

    def _compute_mutual_information(self, codes: np.ndarray) -> np.ndarray:
        return (
            self._entropy
            + _compute_entropy(np.bincount(codes))
            - self._compute_joint_entropy(codes)
        ).clip(min=0)

    def _compute_pair_terms(self, column: int) -> np.ndarray:
        return np.zeros(len(self._binned))

    def _combine_terms(self, relevance: np.ndarray, pair_sums: np.ndarray, size: int) -> np.ndarray:
        return relevance


class MRMR(MutualInformation):
    """Minimum redundancy, maximum relevance, in bits.

    J is the features' mutual information with the class, minus their mean mutual information with
    each other.

    Parameters
    ----------
    bins : int, default=None
        The number of equal-frequency bins per feature, at least 2. None gives 3 to 10, increasing
        with the number of rows.
    """

    monotone = False
    measure = "relevance less redundancy (bits)"

    def _compute_pair_terms(self, column: int) -> np.ndarray:
        return self._compute_mutual_information(self._binned[column])

    def _combine_terms(self, relevance: np.ndarray, pair_sums: np.ndarray, size: int) -> np.ndarray:
        return relevance - pair_sums / max(size - 1, 1)


class JointInformation(MutualInformation):
    """The joint mutual information of feature pairs with the class, which detects interactions.

    J is the sum, over features, of the mean over a feature's pairs of half the pair's mutual
    information with the class, in bits.

    Parameters
    ----------
    bins : int, default=None
        The number of equal-frequency bins per feature, at least 2. None gives 3 to 10, increasing
        with the number of rows.
    """

    monotone = False
    measure = "joint mutual information (bits)"

    def _compute_pair_terms(self, column: int) -> np.ndarray:
        binned = self._binned[column]
        entropy_with_class = self._compute_joint_entropy(self._codes * self._n_bins + binned)
        return (
            self._compute_joint_entropy(binned)
            + _compute_entropy(np.bincount(self._codes))
            - entropy_with_class
        )

    def _combine_terms(self, relevance: np.ndarray, pair_sums: np.ndarray, size: int) -> np.ndarray:
        return relevance if size == 1 else pair_sums / (size - 1)


def _discretise_values(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the equal-frequency bin index of each of `values`; equal values get one bin."""
    levels, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) <= n_bins:
        return codes
    midranks = np.cumsum(counts) - counts / 2
    return (midranks * n_bins // len(values)).astype(np.int64)[codes]


def _compute_entropy(counts: np.ndarray) -> np.ndarray:
    """Compute the entropy of `counts` along the last axis, in bits."""
    return entr(counts / counts.sum(axis=-1, keepdims=True)).sum(axis=-1) / np.log(2)

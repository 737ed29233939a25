"""The proximal SVM of one bootstrap sample, with block updates to add or remove a variable."""

from collections.abc import Iterator, Sequence

import numpy as np

from hypermargin.additive.solver.design import DesignMatrix
from hypermargin.evaluation.auc import compute_aucs
from hypermargin.evaluation.sampling import subsample_per_class
from hypermargin.selection.criteria.base import Columns

_MAX_TEST_ROWS_PER_CLASS = 2000


class BootstrapSample:
    """The normal equations of one bootstrap sample, and its out-of-bag test rows.

    `targets` has one column of ±1 per output, and `weights` holds each row's draw count.
    """

    def __init__(
        self,
        design: DesignMatrix,
        targets: np.ndarray,
        weights: np.ndarray,
        penalties: np.ndarray,
        test_indices: np.ndarray,
    ) -> None:
        self.column_offsets = design.column_offsets
        self.hessian = design.compute_gram(weights)
        self.hessian[np.diag_indices(design.n_columns)] += penalties
        self.moments = np.array([design.compute_moments(weights * y) for y in targets.T]).T
        self.test_design = np.ascontiguousarray(
            design.build_rows(test_indices, np.ones(len(test_indices))).T
        )
        self.is_positive = targets[test_indices].T > 0
        self._parent: Columns | None = None
        self._inverse = np.zeros((0, 0))

    def score(self, subset: Columns) -> float:
        """Return the out-of-bag AUC of the variables in `subset`."""
        active = self._get_coefficient_indices(subset)
        solution = np.linalg.solve(self.hessian[np.ix_(active, active)], self.moments[active])
        return float(self._compute_mean_aucs(solution.T[:, None], active)[0])

    def score_removals(self, parent: Columns, variables: Sequence[int]) -> np.ndarray:
        """Return the out-of-bag AUC of `parent` with each of `variables` removed in turn."""
        active, inverse = self._get_coefficient_indices(parent), self._update_inverse(parent)
        solution = inverse @ self.moments[active]
        solutions = np.empty((solution.shape[1], len(variables), len(active)))
        for candidates, columns in self._group_by_column_count(variables):
            removed = active[:-1].searchsorted(columns)
            multipliers = np.linalg.solve(
                inverse[removed[:, :, None], removed[:, None]], solution[removed]
            )
            updated = solution.T - multipliers.mT @ inverse[removed]
            # Exact zeros keep rows tied that differ only in the removed variable.
            np.put_along_axis(updated, removed[:, None], 0, axis=2)
            solutions[:, candidates] = updated.swapaxes(0, 1)
        return self._compute_mean_aucs(solutions, active)

    def score_additions(self, parent: Columns, variables: Sequence[int]) -> np.ndarray:
        """Return the out-of-bag AUC of `parent` with each of `variables` added in turn."""
        active, inverse = self._get_coefficient_indices(parent), self._update_inverse(parent)
        solution = inverse @ self.moments[active]
        solutions = np.zeros((solution.shape[1], len(variables), len(self.hessian)))
        for candidates, added in self._group_by_column_count(variables):
            cross_block = self.hessian[:, active][added]
            projection = cross_block @ inverse
            schur_complement = (
                self.hessian[added[:, :, None], added[:, None]] - projection @ cross_block.mT
            )
            added_solution = np.linalg.solve(
                schur_complement, self.moments[added] - cross_block @ solution
            )
            solutions[:, candidates[:, None], added] = added_solution.transpose(2, 0, 1)
            solutions[:, candidates[:, None], active] = (
                solution.T - added_solution.mT @ projection
            ).swapaxes(0, 1)
        return self._compute_mean_aucs(solutions, slice(None))

    def _get_coefficient_indices(self, subset: Columns) -> np.ndarray:
        """Return the sorted indices of the coefficients of `subset`, and of the intercept."""
        is_selected = np.zeros(len(self.column_offsets) - 1, bool)
        is_selected[list(subset)] = True
        return np.flatnonzero(np.append(is_selected.repeat(np.diff(self.column_offsets)), True))

    def _group_by_column_count(
        self, variables: Sequence[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (indices into `variables`, their coefficient indices) for each column count."""
        offsets = self.column_offsets[list(variables)]
        column_counts = np.diff(self.column_offsets)[list(variables)]
        for column_count in np.unique(column_counts):
            indices = np.flatnonzero(column_counts == column_count)
            yield indices, offsets[indices, None] + np.arange(column_count)

    def _update_inverse(self, parent: Columns) -> np.ndarray:
        """Return the inverse Hessian of `parent`; after a backward step, downdate the cache."""
        active = self._get_coefficient_indices(parent)
        if self._parent is not None and set(parent) < set(self._parent):
            mask = np.isin(self._get_coefficient_indices(self._parent), active, kind="table")
            active_rows, removed_rows = self._inverse[mask], self._inverse[~mask]
            correction = active_rows[:, ~mask] @ np.linalg.solve(
                removed_rows[:, ~mask], removed_rows[:, mask]
            )
            self._inverse = active_rows.compress(mask, axis=1) - correction
        elif parent != self._parent:
            self._inverse = np.linalg.inv(self.hessian[np.ix_(active, active)])
        self._parent = parent
        return self._inverse

    def _compute_mean_aucs(self, solutions: np.ndarray, active: np.ndarray | slice) -> np.ndarray:
        """Return the mean AUC over the outputs of (n_outputs, n_candidates, n_active) solutions."""
        scores = solutions.astype(np.float32) @ self.test_design[active]
        pairs = zip(scores, self.is_positive, strict=True)
        return np.mean([compute_aucs(y_score, y_true) for y_score, y_true in pairs], axis=0)


def select_test_rows(
    class_indices: np.ndarray, draw_counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the indices of the out-of-bag rows, subsampled per class if there are too many."""
    out_of_bag = np.flatnonzero(draw_counts == 0)
    return out_of_bag[subsample_per_class(class_indices[out_of_bag], _MAX_TEST_ROWS_PER_CLASS, rng)]

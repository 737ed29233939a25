"""The RBF SVM as a wrapper, in which candidates reuse their parent's distances and solution."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from hypermargin.core.errors import InputError
from hypermargin.core.scaling import standardise_columns
from hypermargin.core.threads import thread_map
from hypermargin.core.validation import check_positive
from hypermargin.evaluation.metrics import compute_confusion
from hypermargin.selection.criteria.base import Columns, Criterion, Problem
from hypermargin.selection.criteria.wrappers import Wrapper
from hypermargin.svm.cross_validation import CrossValidationSVM
from hypermargin.svm.kernels.blocks import apply_kernel
from hypermargin.svm.kernels.functions import Kernel
from hypermargin.svm.svc import SVC

SCORINGS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "accuracy": lambda y_true, y_pred: np.count_nonzero(y_true == y_pred) / len(y_true),
    "balanced_accuracy": lambda y_true, y_pred: compute_confusion(y_true, y_pred).average_accuracy,
}
# Each thread stores full kernel matrices; larger problems use SVC's bounded kernel cache.
_MAX_PRECOMPUTED_ROWS = 4000
_MAX_CHAIN_LENGTH = 8


class _ParentState(NamedTuple):
    columns: Columns
    similarity: np.ndarray
    warm_starts: list[Any]


class RBFWrapper(Criterion):
    """The cross-validated score of an `SVC` with an RBF kernel. Candidates run on threads.

    Parameters
    ----------
    C : float, default=10.0
        The inverse regularisation strength.
    gamma : float, "auto" or "scale", default="auto"
        The kernel coefficient, as in `SVC`. "auto" and "scale" are computed for each subset.
    class_weight : dict or "balanced", default=None
        The factor that multiplies `C` for each class, as in `SVC`.
    tol : float, default=1e-3
        The stopping tolerance of the solver.
    scoring : {"accuracy", "balanced_accuracy"}, default="accuracy"
        The metric on each test fold.
    standardise : bool, default=True
        Whether to scale each column to zero mean and unit variance.
    """

    held_out = True

    def __init__(
        self,
        C: float = 10.0,
        gamma: float | str = "auto",
        *,
        class_weight: Any = None,
        tol: float = 1e-3,
        scoring: str = "accuracy",
        standardise: bool = True,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.tol = tol
        self.scoring = scoring
        self.standardise = standardise

    @property
    def measure(self) -> str:  # type: ignore[override]
        return f"cross-validated {self.scoring.replace('_', ' ')}"

    @property
    def batch_size(self) -> int:
        if self._fallback:
            return self._fallback.batch_size
        # Independent of n_jobs: batches split the warm-start chains, which must be reproducible.
        return int(np.clip(64e6 // len(self._y) ** 2, 32, 256))

    def prepare(self, problem: Problem) -> Self:
        self._check_parameters(problem.X)
        X = standardise_columns(problem.X) if self.standardise else problem.X
        self._n_jobs, self._fallback = problem.n_jobs, None
        if len(X) > _MAX_PRECOMPUTED_ROWS:
            svm = SVC(C=self.C, gamma=self.gamma, class_weight=self.class_weight, tol=self.tol)
            self._fallback = Wrapper(svm, self.scoring).prepare(problem._replace(X=X))
            return self
        self._centred = np.ascontiguousarray((X - X.mean(axis=0)).T)
        self._y = np.unique(problem.y, return_inverse=True)[1]
        self._means = np.array([X[train].mean(axis=0) for train, _ in problem.folds])
        self._variances = np.array([X[train].var(axis=0) for train, _ in problem.folds])
        # With gamma="scale", each fold has a different gamma and thus a different kernel matrix.
        folds_by_kernel = (
            [[fold] for fold in problem.folds] if self.gamma == "scale" else [problem.folds]
        )
        self._svms = [
            CrossValidationSVM(
                self._y, folds, self.C, self.tol, self._compute_sample_weights(problem.y, folds)
            )
            for folds in folds_by_kernel
        ]
        self._parent: _ParentState | None = None
        return self

    def score(self, subsets: Sequence[Columns]) -> np.ndarray:
        if self._fallback:
            return self._fallback.score(subsets)

        def score_candidate(subset: Columns) -> list[float]:
            return self._solve_folds(subset, self._compute_similarity(subset), None)[0]

        return np.array(thread_map(score_candidate, subsets, self._n_jobs))

    def score_additions(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        if self._fallback:
            return super().score_additions(parent, columns)
        _, similarity, parent_warm_starts = self._solve_parent(parent, np.float32)

        def score_chain(chain: list[int]) -> list[list[float]]:
            scores, warm_starts = [], parent_warm_starts
            for column in chain:
                candidate_similarity = self._compute_half_squared_distances(column, np.float32)
                np.subtract(similarity, candidate_similarity, out=candidate_similarity)
                fold_scores, warm_starts = self._solve_folds(
                    (*parent, column), candidate_similarity, warm_starts
                )
                scores.append(fold_scores)
            return scores

        return np.vstack(thread_map(score_chain, self._split_chains(columns), self._n_jobs))

    def score_removals(self, parent: Columns, columns: Sequence[int]) -> np.ndarray:
        if self._fallback:
            return super().score_removals(parent, columns)
        # In float32, subtracting a large-valued column would cause catastrophic cancellation.
        _, similarity, warm_starts = self._solve_parent(parent, np.float64)

        def score_candidate(column: int) -> list[float]:
            remaining_columns = tuple(other for other in parent if other != column)
            return self._solve_folds(
                remaining_columns,
                similarity + self._compute_half_squared_distances(column, np.float64),
                warm_starts,
            )[0]

        return np.array(thread_map(score_candidate, columns, self._n_jobs))

    def _check_parameters(self, X: np.ndarray) -> None:
        check_positive("C", self.C)
        check_positive("tol", self.tol)
        Kernel.from_parameters(X, "rbf", self.gamma)
        if self.scoring not in SCORINGS:
            raise InputError(
                f"scoring is {self.scoring!r}. Give {' or '.join(SCORINGS)}; "
                "for other scores, pass an estimator as the criterion."
            )

    def _split_chains(self, columns: Sequence[int]) -> list[list[int]]:
        """Split `columns` into chains of consecutive near-duplicates, such as adjacent bands.

        The solution for a near-duplicate is a better warm start than the parent's.
        """
        chains: list[list[int]] = []
        for column in columns:
            a, b = self._centred[column], self._centred[chains[-1][-1] if chains else column]
            if chains and len(chains[-1]) < _MAX_CHAIN_LENGTH and (a - b) @ (a - b) < 0.2 * (a @ a):
                chains[-1].append(column)
            else:
                chains.append([column])
        return chains

    def _compute_sample_weights(self, y: np.ndarray, folds: list[Any]) -> np.ndarray:
        weights = np.zeros((len(folds), len(y)))
        for fold_weights, (train, _) in zip(weights, folds, strict=True):
            fold_weights[train] = compute_sample_weight(self.class_weight, y[train])
        return weights

    def _solve_parent(self, columns: Columns, dtype: type) -> _ParentState:
        """Solve `columns` without a warm start, so that scores do not depend on search history."""
        state = self._parent
        if state is None or state.columns != columns or state.similarity.dtype != dtype:
            similarity = self._compute_similarity(columns)
            warm_starts: Any = (
                self._solve_folds(columns, similarity.copy(), None)[1] if columns else None
            )
            state = self._parent = _ParentState(
                columns, similarity.astype(dtype, copy=False), warm_starts
            )
        return state

    def _compute_similarity(self, columns: Columns) -> np.ndarray:
        """Return minus half the squared distances, which `apply_kernel` takes as inner products."""
        X = self._centred[list(columns)]
        half_squared_norms = (X**2).sum(axis=0) / 2
        return X.T @ X - half_squared_norms - half_squared_norms[:, None]

    def _compute_half_squared_distances(self, column: int, dtype: type) -> np.ndarray:
        values = (self._centred[column] / np.sqrt(2)).astype(dtype)
        differences = values[:, None] - values
        return np.multiply(differences, differences, out=differences)

    def _solve_folds(
        self, columns: Columns, similarity: np.ndarray, warm_starts: list[Any] | None
    ) -> tuple[list[float], list[Any]]:
        """Return the score of each fold, and the solutions. `similarity` may be overwritten."""
        scores: list[float] = []
        solutions, zeros = [], np.zeros(len(similarity), np.float32)
        for index, (svm, gamma) in enumerate(
            zip(self._svms, self._compute_gammas(columns), strict=True)
        ):
            K = similarity.astype(np.float32, copy=svm is not self._svms[-1])
            apply_kernel(Kernel("rbf", gamma).parameters, K, zeros, zeros)
            y_pred, solution = svm.predict(K, warm_starts[index] if warm_starts else None)
            scores += map(
                SCORINGS[self.scoring],
                (self._y[test] for test in svm.test_indices),
                y_pred,
                strict=True,
            )
            solutions.append(solution)
        return scores, solutions

    def _compute_gammas(self, columns: Columns) -> list[float]:
        if self.gamma != "scale":
            return [1 / len(columns) if self.gamma == "auto" else float(self.gamma)]
        variances = self._variances[:, columns].mean(axis=1) + self._means[:, columns].var(axis=1)
        return [
            1 / (len(columns) * variance) if variance > 0 else 1.0
            for variance in variances.tolist()
        ]

"""Training the decision functions of a multiclass strategy, and calibrating them out of fold."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hypermargin.core.progress import Progress
from hypermargin.core.threads import thread_map
from hypermargin.svm.calibration import (
    N_FOLDS,
    PairCalibration,
    SoftmaxCalibration,
    fit_sigmoids,
    fit_softmax,
)
from hypermargin.svm.decision_functions import DecisionFunctions
from hypermargin.svm.kernels.source import KernelSource
from hypermargin.svm.multiclass import JOINT, PAIRWISE, MulticlassStrategy
from hypermargin.svm.solver.decomposition import Problems, Solutions
from hypermargin.svm.solver.joint import solve_joint_problem
from hypermargin.svm.solver.scheduler import Solver


class FitResult(NamedTuple):
    """Coefficients and decision values for each entry of each problem."""

    beta: np.ndarray
    decisions: np.ndarray
    biases: np.ndarray
    steps: np.ndarray
    gap: float


@dataclass
class SVMTrainer:
    """Trains one multiclass strategy on one training set."""

    solver: Solver
    source: KernelSource
    strategy: MulticlassStrategy
    codes: np.ndarray
    weights: np.ndarray
    C: float
    progress: Progress
    problems: Problems = field(init=False)

    def __post_init__(self) -> None:
        layout = self.strategy
        if layout.name in JOINT:  # one decision function per class, as in one-against-all
            layout = MulticlassStrategy("ovr", layout.class_mask, np.eye(len(layout.class_mask)))
        self.problems = layout.make_problems(self.codes, self.weights > 0)

    @property
    def bounds(self) -> np.ndarray:
        """The maximum magnitude of each entry's coefficient."""
        return self.C * self.weights[self.problems.indices]

    def fit(self, weightings: np.ndarray, start: np.ndarray | None = None) -> list[FitResult]:
        """Return one result for each row of `weightings`."""
        if self.strategy.name in JOINT:
            return thread_map(self._fit_joint_problem, weightings)
        out, sizes = self._solve_problems(weightings, start), self.problems.sizes
        decisions = self.problems.linear - out.gradient + out.bias.repeat(sizes, axis=-1)
        return [
            FitResult(
                out.beta[w, 0], decisions[w, 0], out.bias[w, 0], out.steps[w, 0], out.gap[w].max()
            )
            for w in range(len(weightings))
        ]

    def make_decision_functions(self, fit: FitResult) -> tuple[DecisionFunctions, np.ndarray]:
        """Return the decision functions, and the support vector indices, sorted by class."""
        nonzero = fit.beta.nonzero()[0]
        rows = self.problems.indices[nonzero]
        support = np.bincount(rows).nonzero()[0]
        support = support[self.codes[support].argsort(kind="stable")]
        support_index = np.empty(len(self.codes), np.int64)
        support_index[support] = np.arange(len(support))
        indptr = nonzero.searchsorted(self.problems.indptr)
        functions = DecisionFunctions.from_source(
            self.source, support, indptr, support_index[rows], fit.beta[nonzero], fit.biases
        )
        return functions, support

    def fit_calibration(
        self, fit: FitResult, folds: np.ndarray, counts: np.ndarray
    ) -> PairCalibration | SoftmaxCalibration:
        """Fit the calibration to out-of-fold decision values.

        `counts` is the number of observations that each row represents.
        """
        indptr, indices, signs = self.problems[:3]
        weightings = self.weights * (folds != np.arange(N_FOLDS)[:, None])
        decisions, entry_folds = fit.decisions.copy(), folds[indices]
        for fold, held_out in enumerate(self.fit(weightings, fit.beta)):
            np.copyto(decisions, held_out.decisions, where=entry_folds == fold)
        if self.strategy.name in PAIRWISE:
            weights, counts = self.weights[indices], counts[indices]
            return PairCalibration(*fit_sigmoids(decisions, signs, weights, counts, indptr))
        rows = indices[: indptr[1]]
        scores = self.strategy.compute_scores(decisions.reshape(-1, len(rows)))
        codes, weights = self.codes[rows], self.weights[rows]
        return SoftmaxCalibration(*fit_softmax(scores, codes, weights, counts[rows]))

    def _solve_problems(self, weightings: np.ndarray, start: np.ndarray | None) -> Solutions:
        return self.solver.solve_problems(
            self.source, self.problems, weightings, np.array([self.C]), start, self.progress
        )

    def _fit_joint_problem(self, weights: np.ndarray) -> FitResult:
        name, class_mask = self.strategy.name, self.strategy.class_mask
        out = solve_joint_problem(
            self.solver, self.source, name, self.codes, self.C * weights, class_mask
        )
        rows = self.problems.indices[: self.problems.indptr[1]]
        beta, scores = out.beta[:, rows].ravel(), out.scores[:, rows].ravel()
        return FitResult(beta, scores, out.biases, np.array([out.steps]), out.gap)

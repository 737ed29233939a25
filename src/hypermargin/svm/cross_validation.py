"""Cross-validation of SVMs on fixed folds, with kernel rows shared between folds."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hypermargin.core.compilation.jit import compiled
from hypermargin.core.threads import make_slices, thread_map
from hypermargin.evaluation.folds import Split
from hypermargin.svm.kernels.blocks import (
    KernelParameters,
    KernelRows,
    add_kernel_expansion,
    take_rows,
)
from hypermargin.svm.kernels.functions import Kernel
from hypermargin.svm.kernels.source import KernelSource
from hypermargin.svm.multiclass import MulticlassStrategy, count_votes
from hypermargin.svm.solver.decomposition import Problems, Solutions
from hypermargin.svm.solver.scheduler import Solver

_MAX_COEFFICIENTS = 8_000_000  # in memory at once, over all folds and Cs
_MAX_DECISIONS = 8_000_000  # in memory at once, on each thread


class CrossValidationSVM:
    """One-against-one SVMs on fixed folds, for any number of kernels.

    Parameters
    ----------
    y : array of shape (n_samples,)
    splits : iterable of (train, test) index arrays
    C, tol : as in `SVC`
    weights : array of shape (n_samples,) or (n_folds, n_samples), default=None
    """

    def __init__(
        self,
        y: Any,
        splits: Iterable[Split],
        C: float = 1.0,
        tol: float = 1e-3,
        weights: np.ndarray | None = None,
    ) -> None:
        self.classes, codes = np.unique(y, return_inverse=True)
        train_sets, test_sets = zip(*splits, strict=True)
        self.test_indices = [np.arange(len(codes))[test] for test in test_sets]
        self.weights = np.zeros((len(train_sets), len(codes)))
        for fold, train in zip(self.weights, train_sets, strict=True):
            np.add.at(fold, train, 1.0)
        self.weights *= 1.0 if weights is None else weights
        strategy = MulticlassStrategy("ovo", np.ones(len(self.classes), bool))
        self.problems = strategy.make_problems(codes, self.weights.sum(axis=0) > 0)
        self.C, self.solver = float(C), Solver(tol)

    def predict(
        self, K: np.ndarray, start: np.ndarray | None = None
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each fold's test labels for the kernel matrix `K`, and a reusable `start`."""
        source, Cs = KernelSource(K, Kernel("precomputed")), np.array([self.C])
        out = self.solver.solve_problems(source, self.problems, self.weights, Cs, start)
        codes = [
            self._predict_fold(source, out, w, test)[0] for w, test in enumerate(self.test_indices)
        ]
        return [self.classes[fold] for fold in codes], out.beta[:, 0]

    def predict_path(self, source: KernelSource, Cs: np.ndarray) -> list[np.ndarray]:
        """Return each fold's (n_Cs, n_test) class codes. Each C warm-starts from the previous."""
        folds_per_batch = max(1, _MAX_COEFFICIENTS // (len(Cs) * len(self.problems.indices)))
        predictions = []
        for folds in make_slices(len(self.test_indices), folds_per_batch):
            out = self.solver.solve_problems(source, self.problems, self.weights[folds], Cs)
            self.solver.warn_unless_converged(out.gap.max(), int(out.steps.max()))
            jobs = [(source, out, *fold) for fold in enumerate(self.test_indices[folds])]
            predictions += thread_map(lambda job: self._predict_fold(*job), jobs)
        return predictions

    def _predict_fold(
        self, source: KernelSource, out: Solutions, w: int, test: np.ndarray
    ) -> np.ndarray:
        arguments = source.parameters, source.rows, self.problems, out.beta[w], out.bias[w]
        chunks = make_slices(max(len(test), 1), max(8, _MAX_DECISIONS // out.bias[w].size))
        codes = [_predict_held_out(*arguments, test[rows], len(self.classes)) for rows in chunks]
        return np.concatenate(codes, axis=1)


@compiled
def _predict_held_out(
    parameters: KernelParameters,
    rows: KernelRows,
    problems: Problems,
    beta: np.ndarray,
    bias: np.ndarray,
    test: np.ndarray,
    k: int,
) -> np.ndarray:
    """Predict the class code of each `test` row for each C, in one pass over the kernel."""
    n_Cs, n_pairs = bias.shape
    # Number the support vectors class by class, so that each function's indices are sorted.
    support_index = np.full(len(rows.norms), -1)
    support = np.empty(len(rows.norms), np.int64)
    n_support = 0
    for c in range(n_Cs):
        for entry in range(beta.shape[1]):
            if beta[c, entry] != 0:
                support_index[problems.indices[entry]] = -2
    for row in problems.indices:
        if support_index[row] == -2:
            support_index[row], support[n_support] = n_support, row
            n_support += 1

    indptr, n_entries = np.full(n_Cs * n_pairs + 1, 0), 0
    indices, weights = np.empty(beta.size, np.int64), np.empty(beta.size)
    decisions = np.empty((n_Cs * n_pairs, len(test)))
    for function in range(n_Cs * n_pairs):
        c, pair = function // n_pairs, function % n_pairs
        for entry in range(problems.indptr[pair], problems.indptr[pair + 1]):
            indices[n_entries] = support_index[problems.indices[entry]]
            weights[n_entries] = beta[c, entry]
            n_entries += beta[c, entry] != 0
        indptr[function + 1] = n_entries
        for i in range(len(test)):
            decisions[function, i] = bias[c, pair]
    vectors = take_rows(rows, support[:n_support])
    add_kernel_expansion(
        parameters, vectors, indptr, indices, weights, take_rows(rows, test), decisions
    )

    codes = np.empty((n_Cs, len(test)), np.int64)
    for c in range(n_Cs):
        labels, _ = count_votes(decisions[c * n_pairs : (c + 1) * n_pairs], np.zeros(n_pairs), k)
        for i in range(len(test)):
            codes[c, i] = labels[i]
    return codes

"""Multiclass strategies: the binary problems to solve, and how their decisions are combined."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse

from hypermargin.core.compilation.jit import compiled
from hypermargin.core.errors import InputError
from hypermargin.svm.solver.decomposition import Problems

PAIRWISE = ("ovo", "dag")
JOINT = ("weston_watkins", "crammer_singer")
_MAX_DENSE_CLASSES = 20
STRATEGIES = (*PAIRWISE, "ovr", "ecoc", *JOINT)


@dataclass
class MulticlassStrategy:
    """A multiclass strategy. `class_mask` marks the classes with a positive training weight.

    Pairwise decision functions are in LIBSVM's order, and positive for the pair's lower class.
    """

    name: str
    class_mask: np.ndarray
    code: np.ndarray | None = None

    @classmethod
    def from_parameters(
        cls, name: str, class_mask: np.ndarray, code: Any, rng: Any
    ) -> MulticlassStrategy:
        """Create the strategy for the `multiclass` and `code` parameters of `SVC`."""
        k = len(class_mask)
        if name not in STRATEGIES:
            raise InputError(f"multiclass is {name!r}. Choose one of {', '.join(STRATEGIES)}.")
        if name == "ecoc" and code is not None:
            return cls(name, class_mask, _check_code(code, k))
        if k == 2 and name not in JOINT:
            return cls("ovo", class_mask)
        if name == "ovr":
            return cls(name, class_mask, 2 * np.eye(k) - 1)
        return cls(name, class_mask, _generate_code(k, rng) if name == "ecoc" else None)

    def make_problems(self, codes: np.ndarray, row_mask: np.ndarray) -> Problems:
        """Create the binary problems on the rows in `row_mask`, given the class `codes`."""
        rows = row_mask.nonzero()[0]
        rows = rows[codes[rows].argsort(kind="stable")]
        if self.code is not None:
            n_functions = self.code.shape[1]
            signs = self.code[codes[rows]].T.ravel()
            return Problems(
                np.arange(n_functions + 1) * len(rows), np.tile(rows, n_functions), signs, signs
            )
        bounds = np.searchsorted(codes[rows], np.arange(len(self.class_mask) + 1))
        indptr, indices, signs = _list_pair_entries(rows, bounds)
        return Problems(indptr, indices, signs, signs)

    def compute_scores(self, decisions: np.ndarray, break_ties: bool = True) -> np.ndarray:
        """Convert (n_functions, n_samples) `decisions` to (n_samples, n_classes) scores."""
        if self.name in PAIRWISE:
            scores = self._compute_pairwise_scores(decisions, break_ties)
        elif self.code is not None and self.name == "ecoc":
            agreement = self.code @ np.where(decisions > 0, 1.0, -1.0)
            scores = (agreement - self.code.shape[1]) / 2 + _to_tie_breaker(self.code @ decisions)
        else:
            scores = decisions
        if not self.class_mask.all():
            scores = np.where(self.class_mask[:, None], scores, scores.min(axis=0) - 1)
        return scores.T

    def predict_codes(self, decisions: np.ndarray) -> np.ndarray:
        return self.compute_scores(decisions, break_ties=False).argmax(axis=1)

    def predict_by_vote(
        self, decisions: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return one-against-one class codes, and whether `errors` could have changed each."""
        return count_votes(decisions, np.abs(errors), len(self.class_mask))

    def _compute_pairwise_scores(self, decisions: np.ndarray, break_ties: bool) -> np.ndarray:
        k = len(self.class_mask)
        incidence = _get_incidence_matrix(k)
        scores = incidence @ (decisions > 0) + np.arange(k)[:, None]
        if break_ties:
            scores += _to_tie_breaker(incidence @ decisions)
        if self.name == "dag":
            scores[_traverse_dag(decisions, k), np.arange(decisions.shape[1])] += k
        return scores


@lru_cache(8)
def get_class_pairs(k: int) -> tuple[np.ndarray, ...]:
    """Return the lower and the higher class of each pairwise decision function."""
    return np.triu_indices(k, 1)


@lru_cache(8)
def _get_incidence_matrix(k: int) -> Any:
    """Return the (classes, pairs) matrix with 1 at each pair's lower class and −1 at its higher."""
    classes = np.column_stack(get_class_pairs(k)).ravel()
    signs, indptr = np.resize([1.0, -1.0], len(classes)), np.arange(0, len(classes) + 1, 2)
    matrix = scipy.sparse.csc_array((signs, classes, indptr), (k, len(classes) // 2))
    return matrix.toarray() if k <= _MAX_DENSE_CLASSES else matrix


@compiled
def _list_pair_entries(rows: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the pairs' problems, where class c has ``rows[bounds[c]:bounds[c + 1]]``."""
    k = len(bounds) - 1
    indptr = np.zeros(k * (k - 1) // 2 + 1, np.int64)
    indices, signs = np.empty((k - 1) * len(rows), np.int64), np.empty((k - 1) * len(rows))
    entry, pair = 0, 0
    for a in range(k):
        for b in range(a + 1, k):
            for c in (a, b):
                for i in range(bounds[c], bounds[c + 1]):
                    indices[entry], signs[entry] = rows[i], 1.0 if c == a else -1.0
                    entry += 1
            pair += 1
            indptr[pair] = entry
    return indptr, indices, signs


@compiled
def count_votes(decisions: np.ndarray, errors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the majority class (the lower on ties), and whether `errors` could change it."""
    n = decisions.shape[1]
    votes, min_votes = np.zeros((k, n), np.int32), np.zeros((k, n), np.int32)
    max_votes = np.zeros((k, n), np.int32)
    pair = 0
    for a in range(k):
        for b in range(a + 1, k):
            values, error = decisions[pair], errors[pair]
            _add_votes(values, 0.0, votes[a], votes[b])
            _add_votes(values, error, min_votes[a], max_votes[b])
            _add_votes(values, -error, max_votes[a], min_votes[b])
            pair += 1
    labels, is_uncertain = np.zeros(n, np.int32), np.zeros(n, np.bool_)
    winner_votes, winner_min_votes = np.zeros(n, np.int32), np.zeros(n, np.int32)
    for c in range(k):
        for i in range(n):
            if votes[c, i] > winner_votes[i]:
                labels[i], winner_votes[i], winner_min_votes[i] = c, votes[c, i], min_votes[c, i]
    for c in range(k):
        for i in range(n):
            is_uncertain[i] |= (c != labels[i]) & (
                max_votes[c, i] + (c < labels[i]) > winner_min_votes[i]
            )
    return labels, is_uncertain


@compiled
def _add_votes(values: np.ndarray, threshold: float, above: np.ndarray, below: np.ndarray) -> None:
    for i in range(len(values)):
        above[i] += values[i] > threshold
        below[i] += not values[i] > threshold


def _to_tie_breaker(sums: np.ndarray) -> np.ndarray:
    """Map `sums` of decisions into (−⅓, ⅓), so that they break ties but never outweigh a vote."""
    return sums / (3 * (np.abs(sums) + 1))


def _traverse_dag(decisions: np.ndarray, k: int) -> np.ndarray:
    """Eliminate the first or last remaining class in turn (Platt, Cristianini and Shawe-Taylor)."""
    pair_index = np.zeros((k, k), int)
    pair_index[get_class_pairs(k)] = np.arange(len(decisions))
    rows = np.arange(decisions.shape[1])
    first, last = np.zeros_like(rows), np.full_like(rows, k - 1)
    for _ in range(k - 1):
        first_wins = decisions[pair_index[first, last], rows] > 0
        first, last = first + ~first_wins, last - first_wins
    return first


def _generate_code(k: int, rng: Any) -> np.ndarray:
    """Return the exhaustive code for `k` ≤ 6, or else the best separated of 100 random codes."""
    if k <= 6:
        return np.array([(1.0, *rest) for rest in product((-1.0, 1.0), repeat=k - 1)][:-1]).T
    balanced_signs = np.resize([1.0, -1.0], k)
    length = int(np.ceil(10 * np.log2(k)))
    candidates = []
    for _ in range(100):
        columns = balanced_signs[rng.random_sample((length, k)).argsort(axis=1)]
        candidates.append(np.unique(columns * columns[:, :1], axis=0).T)
    return max(
        candidates, key=lambda code: code.shape[1] - (code @ code.T)[get_class_pairs(k)].max()
    )


def _check_code(code: Any, k: int) -> np.ndarray:
    code = np.array(code, dtype=float)
    if code.ndim != 2 or len(code) != k or not code.size or not np.isin(code, (-1, 1)).all():
        raise InputError(f"code must be a matrix of −1 and 1 with one row for each of {k} classes.")
    if len(np.unique(code, axis=0)) < k:
        raise InputError("Two classes have the same row in code. Give each class a distinct row.")
    return code

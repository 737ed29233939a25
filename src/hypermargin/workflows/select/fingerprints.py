"""Fingerprints of labelled rows, which match the same rows after common edits.

Hashes of whole rows survive sorting and filtering. Hashes of the rises and falls along each column
survive rescaling, rounding and the loss of other columns.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from hypermargin.core.hashing import hash_rows
from hypermargin.evaluation.folds import Folds

_SKETCH_SIZE = 64
_RUN_LENGTH, _MIN_RUN_CHANGES = 40, 12  # so that unrelated columns share no run; 3⁴⁰ < 2⁶⁴
_MIN_SHARED_COUNT = 3


class Fingerprint(NamedTuple):
    """The smallest hashes of rows and of runs (Broder, 1997), and a digest of the rows as a set."""

    row_sketch: list[str]
    run_sketch: list[str]
    rows_digest: str

    @classmethod
    def from_values(cls, values: np.ndarray) -> Fingerprint:
        """Return the fingerprint of the float32 matrix `values`."""
        row_hashes = np.sort(hash_rows(values))
        row_sketch, run_sketch = (
            [f"{value:x}" for value in hashes[:_SKETCH_SIZE].tolist()]
            for hashes in (np.unique(row_hashes), _hash_runs(values))
        )
        return cls(row_sketch, run_sketch, _digest_arrays(row_hashes))

    def shares_rows(self, values: np.ndarray) -> bool:
        """Return whether `values` hold some of the rows that this fingerprint was made from."""
        row_hashes = np.sort(hash_rows(values))
        # Where rows repeat, as with a few categories, unrelated data has equal rows by chance.
        chance_count = 3 * len(self.row_sketch) * np.mean(row_hashes[1:] == row_hashes[:-1])
        return (
            _digest_arrays(row_hashes) == self.rows_digest
            or _count_shared(self.row_sketch, row_hashes) > _MIN_SHARED_COUNT + chance_count
            or _count_shared(self.run_sketch, _hash_runs(values)) >= _MIN_SHARED_COUNT
        )


def digest_folds(values: np.ndarray, folds: Folds) -> str:
    """Return a digest of the rows in their order, and of their `folds`."""
    return _digest_arrays(hash_rows(values), *(test for _, test in folds))


def _hash_runs(values: np.ndarray) -> np.ndarray:
    """Return the sorted hashes of the irregular runs of rows that occur once in a column."""
    if (run_count := len(values) - _RUN_LENGTH) < 1:
        return np.empty(0, np.uint64)
    hashes = []
    for column in values.T:
        steps = (column[1:] > column[:-1]).astype(np.uint64) + (column[1:] >= column[:-1])
        runs = np.zeros(run_count, np.uint64)
        for offset in range(_RUN_LENGTH):
            runs = 3 * runs + steps[offset : offset + run_count]
        changes = np.r_[0, np.cumsum(steps[1:] != steps[:-1])]
        is_irregular = changes[_RUN_LENGTH - 1 :] - changes[:run_count] >= _MIN_RUN_CHANGES
        distinct, counts = np.unique(runs[is_irregular], return_counts=True)
        hashes.append(hash_rows(distinct[counts == 1].view(np.float32).reshape(-1, 2)))
    return np.unique(np.concatenate(hashes))


def _count_shared(sketch: list[str], hashes: np.ndarray) -> int:
    return int(np.isin(np.array([int(text, 16) for text in sketch], np.uint64), hashes).sum())


def _digest_arrays(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(a.astype("<u8").tobytes() for a in arrays)).hexdigest()[:32]

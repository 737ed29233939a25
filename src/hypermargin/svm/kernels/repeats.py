"""Inner products of dense rows in which most values repeat, such as standardised one-hot columns.

Each left row is a common row plus a few differences, so its product needs only a few columns of
the right rows. For such data that is several times faster than BLAS.
"""

import numpy as np

from hypermargin.core.compilation.jit import compiled
from hypermargin.core.compilation.numba_internals import borrow_arrays, keep_alive

_MIN_ROWS, _MIN_FEATURES = 32, 24
_MIN_REPEATED_FRACTION = 0.55
_SAMPLE_ROWS = 16
_UNROLL = 4


@compiled
def has_repeated_values(left: np.ndarray, right: np.ndarray) -> bool:
    """Return whether `multiply_differences` is faster than BLAS, judging by adjacent rows."""
    if min(len(left), len(right)) < _MIN_ROWS or left.shape[1] < _MIN_FEATURES:
        return False
    count = 0
    for i in range(_SAMPLE_ROWS):
        for feature in range(left.shape[1]):
            count += left[i, feature] == left[i + _SAMPLE_ROWS, feature]
    return count > _MIN_REPEATED_FRACTION * _SAMPLE_ROWS * left.shape[1]


@compiled
def _find_common_row(rows: np.ndarray) -> np.ndarray:
    """Return each column's majority value, or any of its values (Boyer and Moore, 1991)."""
    common, votes = rows[0].copy(), np.zeros(rows.shape[1], np.int32)
    for row in rows:
        for feature in range(len(row)):
            common[feature] = row[feature] if votes[feature] == 0 else common[feature]
            votes[feature] += 1 if row[feature] == common[feature] else -1
    return common


@compiled
def multiply_differences(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Write ``left @ right.T`` to `out`."""
    n, n_features = right.shape
    allocations = (
        _find_common_row(left[:_MIN_ROWS]),
        np.empty((n_features, n + 16), out.dtype),  # the padding spreads it over the cache's sets
        np.zeros(n, out.dtype),
        np.zeros(n_features + _UNROLL, np.uint64),
        np.zeros(n_features + _UNROLL, out.dtype),
    )
    common, columns, base, features, values = borrow_arrays(allocations)
    left, right, out = borrow_arrays((left, right, out))
    for start in range(0, n, 16):
        for feature in range(n_features):
            for j in range(np.uint64(start), np.uint64(min(start + 16, n))):
                columns[feature, j] = right[j, feature]
    for feature in range(n_features):
        for j in range(n):
            base[j] += common[feature] * columns[feature, j]
    for i in range(len(left)):
        row, count = out[i], np.uint64(0)
        for feature in range(n_features):
            features[count], values[count] = feature, left[i, feature] - common[feature]
            count += np.uint64(left[i, feature] != common[feature])
        for k in range(_UNROLL):
            values[np.int64(count) + k] = 0
        for j in range(n):
            row[j] = base[j]
        for k in range(0, np.int64(count), _UNROLL):
            a, b = columns[features[k]], columns[features[k + 1]]
            c, d = columns[features[k + 2]], columns[features[k + 3]]
            va, vb, vc, vd = values[k], values[k + 1], values[k + 2], values[k + 3]
            for j in range(n):
                row[j] += va * a[j] + vb * b[j] + vc * c[j] + vd * d[j]
    keep_alive(allocations)

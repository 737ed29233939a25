"""Hashes of the rows of an array. Subset files hold them, so the function must never change."""

import numpy as np

from hypermargin.core.threads import make_slices

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio
_CHUNK_VALUES = 2**20


def hash_rows(values: np.ndarray) -> np.ndarray:
    """Return a uint64 for each row of the float32 matrix `values`. It is not cryptographic."""
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    powers = np.cumprod(np.full(bits.shape[1], _MULTIPLIER))
    hashes = np.empty(len(bits), np.uint64)
    for rows in make_slices(len(bits), 1 + _CHUNK_VALUES // bits.shape[1]):
        hashes[rows] = bits[rows] @ powers
    return hashes

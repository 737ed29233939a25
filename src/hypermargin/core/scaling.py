"""Column scaling: by mean and standard deviation, or by range."""

from typing import NamedTuple

import numpy as np

_MAX_EXPONENT = 1000  # 2 to this power, and its reciprocal, are normal float64 numbers


class ColumnMoments(NamedTuple):
    """Each column's mean and population standard deviation, as float64."""

    mean: np.ndarray
    std: np.ndarray

    @property
    def divisor(self) -> np.ndarray:
        """`std`, with 1 for a constant column."""
        return np.where(self.std > 0, self.std, 1.0)


def compute_moments(X: np.ndarray) -> ColumnMoments:
    """Compute the moments of finite values along axis 0, without overflow or underflow.

    A constant column's `mean` is exactly its value, and its `std` is exactly 0.
    """
    low, high = X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    # Scaling by a power of two keeps the squares in range and adds no rounding error.
    exponent = np.frexp(np.maximum(-low, high))[1].clip(-_MAX_EXPONENT, _MAX_EXPONENT)
    scaled = np.multiply(X, np.ldexp(1.0, -exponent), dtype=float)
    mean = np.where(high > low, scaled.mean(axis=0), np.ldexp(low, -exponent))
    scaled -= mean
    std = np.sqrt(np.square(scaled, out=scaled).mean(axis=0))
    return ColumnMoments(np.ldexp(mean, exponent), np.ldexp(std, exponent))


def standardise_columns(X: np.ndarray, moments: ColumnMoments | None = None) -> np.ndarray:
    """Centre and scale columns by `moments`, which default to those of `X`.

    A constant column is only centred. float32 input gives float32 output.
    """
    moments = compute_moments(X) if moments is None else moments
    dtype = np.result_type(X.dtype, np.float32)
    return (X - moments.mean.astype(dtype)) / moments.divisor.astype(dtype)


def compute_gain(scale: np.ndarray, min_scale: float = 0.0) -> np.ndarray:
    """Compute the factor that maps each `scale`, a range or a standard deviation, to 1.

    It is 0, which removes the column, where `scale` is at most `min_scale` or is subnormal, so that
    its reciprocal could overflow.
    """
    threshold = max(min_scale, float(np.finfo(scale.dtype).smallest_normal))
    return np.divide(1, scale, out=np.zeros_like(scale), where=scale > threshold)

"""Blocks of kernel values, and weighted sums of their rows.

Samples have three representations: `DenseRows`, `SparseRows` and `PrecomputedRows`. Row selection
and inner products are overloaded for each; all other code is shared.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from hypermargin.core.compilation.cuda import launch_kernel
from hypermargin.core.compilation.jit import OPTIONS, compiled, get_thread_index, get_thread_strides
from hypermargin.core.compilation.numba_internals import borrow_arrays
from hypermargin.core.devices import is_on_gpu
from hypermargin.core.errors import InputError
from hypermargin.svm.kernels.repeats import has_repeated_values, multiply_differences

LINEAR, POLY, RBF, SIGMOID, PRECOMPUTED, EXPONENTIAL = range(6)

# A tile of this shape stays in the per-core CPU cache between passes.
TILE_ROWS, TILE_COLUMNS = 192, 512

_LOG2_E = math.log2(math.e)
_MIN_EXPONENT = -90.0  # values below 2**-90 are negligible, and subnormal numbers are slow


class KernelParameters(NamedTuple):
    """The parameters of a kernel function, in a form that compiled code accepts."""

    kernel_type: int
    gamma: float
    coef0: float
    degree: int


class DenseRows(NamedTuple):
    """Dense feature rows. Their dtype sets the precision of the kernel values."""

    points: np.ndarray
    norms: np.ndarray  # squared


class SparseRows(NamedTuple):
    """The rows `row_ids` of a CSR matrix."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    n_features: int
    row_ids: np.ndarray
    norms: np.ndarray


class PrecomputedRows(NamedTuple):
    """The rows `row_ids` of a precomputed kernel matrix."""

    matrix: np.ndarray
    row_ids: np.ndarray
    norms: np.ndarray  # zeros, so that every representation has a length and a dtype


KernelRows = DenseRows | SparseRows | PrecomputedRows


def _take_rows(rows: Any, indices: np.ndarray) -> Any:
    """Return the rows at `indices`, in the same representation."""


def _slice_rows(rows: Any, start: int, stop: int) -> Any:
    """Return a view of rows ``start:stop``."""


def _compute_inner_products(left: Any, right: Any, out: np.ndarray) -> None:
    """Write the inner products of all `left` rows with all `right` rows to `out`."""


def _compute_exp2(x: Any) -> Any:
    """Compute 2**x for x ≤ 0. The CPU overload uses a polynomial, which vectorises."""
    return np.exp2(x)


@overload(_take_rows, jit_options=OPTIONS, strict=False)
def _overload_take_rows(rows: Any, indices: Any) -> Any:
    def take_dense(rows: Any, indices: np.ndarray) -> DenseRows:
        points = np.empty((len(indices), rows.points.shape[1]), rows.points.dtype)
        for i in range(len(indices)):
            source, target = rows.points[indices[i]], points[i]
            for feature in range(len(target)):
                target[feature] = source[feature]
        return DenseRows(points, take_values(rows.norms, indices))

    def take_sparse(rows: Any, indices: np.ndarray) -> SparseRows:
        row_ids, norms = take_values(rows.row_ids, indices), take_values(rows.norms, indices)
        return SparseRows(rows.data, rows.indices, rows.indptr, rows.n_features, row_ids, norms)

    def take_precomputed(rows: Any, indices: np.ndarray) -> PrecomputedRows:
        return PrecomputedRows(
            rows.matrix, take_values(rows.row_ids, indices), np.zeros(len(indices), np.float32)
        )

    return {
        DenseRows: take_dense,
        SparseRows: take_sparse,
        PrecomputedRows: take_precomputed,
    }[rows.instance_class]


@overload(_slice_rows, jit_options=OPTIONS, strict=False)
def _overload_slice_rows(rows: Any, start: Any, stop: Any) -> Any:
    def slice_dense(rows: Any, start: int, stop: int) -> DenseRows:
        return DenseRows(rows.points[start:stop], rows.norms[start:stop])

    def slice_sparse(rows: Any, start: int, stop: int) -> SparseRows:
        row_ids, norms = rows.row_ids[start:stop], rows.norms[start:stop]
        return SparseRows(rows.data, rows.indices, rows.indptr, rows.n_features, row_ids, norms)

    def slice_precomputed(rows: Any, start: int, stop: int) -> PrecomputedRows:
        return PrecomputedRows(rows.matrix, rows.row_ids[start:stop], rows.norms[start:stop])

    return {
        DenseRows: slice_dense,
        SparseRows: slice_sparse,
        PrecomputedRows: slice_precomputed,
    }[rows.instance_class]


@overload(_compute_inner_products, jit_options=OPTIONS, strict=False)
def _overload_inner_products(left: Any, right: Any, out: Any) -> Any:
    def multiply_dense(left: Any, right: Any, out: np.ndarray) -> None:
        if has_repeated_values(left.points, right.points):
            multiply_differences(left.points, right.points, out)
        else:
            np.dot(left.points, right.points.T, out)

    def multiply_sparse(left: Any, right: Any, out: np.ndarray) -> None:
        dense_row = np.zeros(left.n_features)
        for i in range(len(left.row_ids)):
            entries = range(left.indptr[left.row_ids[i]], left.indptr[left.row_ids[i] + 1])
            for entry in entries:
                dense_row[left.indices[entry]] += left.data[entry]
            for j in range(len(right.row_ids)):
                total = 0.0
                for entry in range(
                    right.indptr[right.row_ids[j]], right.indptr[right.row_ids[j] + 1]
                ):
                    total += right.data[entry] * dense_row[np.uint64(right.indices[entry])]
                out[i, j] = total
            for entry in entries:
                dense_row[left.indices[entry]] = 0.0

    def gather_precomputed(left: Any, right: Any, out: np.ndarray) -> None:
        matrix, columns = left.matrix, right.row_ids
        for i in range(len(left.row_ids)):
            row = np.uint64(left.row_ids[i])
            for j in range(len(columns)):
                out[i, j] = matrix[row, np.uint64(columns[j])]

    return {
        DenseRows: multiply_dense,
        SparseRows: multiply_sparse,
        PrecomputedRows: gather_precomputed,
    }[left.instance_class]


@overload(_compute_exp2, jit_options=OPTIONS, strict=False)
def _overload_exp2(x: Any) -> Any:
    float_type: Any = np.float32 if x == types.float32 else np.float64
    int_type, mantissa_bits, exponent_bias, n_terms = (
        (np.int32, 23, 127, 8) if x == types.float32 else (np.int64, 52, 1023, 13)
    )
    series = tuple(
        float_type(math.log(2) ** n / math.factorial(n)) for n in reversed(range(n_terms))
    )

    def compute_exp2(x: Any) -> Any:
        x = max(x, float_type(_MIN_EXPONENT))
        power = np.rint(x)
        fraction, value = x - power, float_type(0)
        for term in series:
            value = value * fraction + term
        return value * int_type((np.int32(power) + exponent_bias) << mantissa_bits).view(float_type)

    return compute_exp2


@compiled
def gather_values(values: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """Write ``values[indices]`` to `out`."""
    for i in range(len(indices)):
        out[i] = values[np.uint64(indices[i])]


@compiled
def take_values(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return ``values[indices]``. Numba compiles this far faster than fancy indexing."""
    out = np.empty(len(indices), values.dtype)
    gather_values(values, indices, out)
    return out


@compiled
def take_rows(rows: KernelRows, indices: np.ndarray) -> KernelRows:
    return _take_rows(rows, indices)


@compiled
def slice_rows(rows: KernelRows, start: int, stop: int) -> KernelRows:
    return _slice_rows(rows, start, stop)


@compiled
def _apply_distance_kernel(
    block: np.ndarray, left_norms: np.ndarray, right_norms: np.ndarray, rate: float, use_sqrt: bool
) -> None:
    """Convert inner products to ``2 ** (−rate · d)``: d is ‖x − z‖², or ‖x − z‖ if `use_sqrt`."""
    (first_row, _, lane), (row_stride, _, n_lanes) = get_thread_index(), get_thread_strides()
    for i in range(first_row, len(block), row_stride):
        row, norm = block[i], left_norms[i]
        for j in range(lane, len(row), n_lanes):
            squared_distance = max(norm + right_norms[j] - row[j] - row[j], np.float32(0))
            row[j] = _compute_exp2(
                -rate * (np.sqrt(squared_distance) if use_sqrt else squared_distance)
            )


@compiled
def apply_kernel(
    parameters: KernelParameters, block: np.ndarray, left_norms: np.ndarray, right_norms: np.ndarray
) -> None:
    """Convert a block of inner products to kernel values, in place."""
    float_type = block.dtype.type
    gamma, coef0 = float_type(parameters.gamma), float_type(parameters.coef0)
    rate = float_type(parameters.gamma * _LOG2_E)
    if parameters.kernel_type in (RBF, EXPONENTIAL):
        _apply_distance_kernel(
            block, left_norms, right_norms, rate, parameters.kernel_type == EXPONENTIAL
        )
        return
    for i in range(len(block)):
        row = block[i]
        if parameters.kernel_type == SIGMOID:
            for j in range(len(row)):
                row[j] = math.tanh(gamma * row[j] + coef0)
        elif parameters.kernel_type == POLY and 2 <= parameters.degree <= 3:
            for j in range(len(row)):
                value = gamma * row[j] + coef0
                row[j] = value * value * (value if parameters.degree == 3 else float_type(1))
        elif parameters.kernel_type == POLY:
            base = np.empty(len(row), block.dtype)
            for j in range(len(row)):
                base[j], row[j] = gamma * row[j] + coef0, 1
            for _ in range(parameters.degree):
                for j in range(len(row)):
                    row[j] *= base[j]


@compiled
def compute_kernel_block(
    parameters: KernelParameters, left: KernelRows, right: KernelRows
) -> np.ndarray:
    """Compute the kernel between all `left` and all `right` rows."""
    block = np.empty((len(left.norms), len(right.norms)), left.norms.dtype)
    if block.size:
        _compute_inner_products(left, right, block)
        if parameters.kernel_type != PRECOMPUTED:
            apply_kernel(parameters, block, left.norms, right.norms)
    return block


def compute_kernel_values(parameters: KernelParameters, left: Any, right: Any) -> np.ndarray:
    """Compute a kernel block on the rows' device. A GPU needs dense rows and a distance kernel."""
    if not is_on_gpu(left.norms):
        return compute_kernel_block(parameters, left, right)
    if parameters.kernel_type not in (RBF, EXPONENTIAL):
        raise InputError("Only the RBF kernel runs on a GPU. Pass NumPy arrays.")
    block = left.points @ right.points.T
    rate = block.dtype.type(parameters.gamma * _LOG2_E)
    use_sqrt = parameters.kernel_type == EXPONENTIAL
    launch_kernel(
        _apply_distance_kernel, (len(block), 1, 128), block, left.norms, right.norms, rate, use_sqrt
    )
    return block


@compiled
def add_weighted_rows(
    out: np.ndarray,
    block: np.ndarray,
    start: int,
    rows: np.ndarray,
    weights: np.ndarray,
    row_offset: int,
) -> None:
    """Add ``weights @ block[rows - row_offset, start : start + len(out)]`` to float64 `out`."""
    block, stop = borrow_arrays(block), start + len(out)
    n_unrolled = len(rows) - len(rows) % 4
    for r in range(0, n_unrolled, 4):
        a = block[rows[r] - row_offset, start:stop]
        b = block[rows[r + 1] - row_offset, start:stop]
        c = block[rows[r + 2] - row_offset, start:stop]
        d = block[rows[r + 3] - row_offset, start:stop]
        wa, wb, wc, wd = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for j in range(len(out)):
            out[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    for r in range(n_unrolled, len(rows)):
        a, wa = block[rows[r] - row_offset, start:stop], weights[r]
        for j in range(len(out)):
            out[j] += wa * a[j]


@compiled
def add_kernel_expansion(
    parameters: KernelParameters,
    vectors: KernelRows,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    rows: KernelRows,
    out: np.ndarray,
) -> None:
    """Add ``W @ kernel(vectors, rows)`` to `out`, tile by tile.

    W is the CSR matrix (`weights`, `indices`, `indptr`), with sorted `indices` and one row per
    decision function.
    """
    indices, weights, out = borrow_arrays((indices, weights, out))
    n_vectors, n_rows = len(vectors.norms), len(rows.norms)
    for column_start in range(0, n_rows, TILE_COLUMNS):
        column_stop = min(column_start + TILE_COLUMNS, n_rows)
        columns = slice_rows(rows, column_start, column_stop)
        cursors = indptr.copy()
        for row_start in range(0, n_vectors, TILE_ROWS):
            row_stop = min(row_start + TILE_ROWS, n_vectors)
            tile = compute_kernel_block(
                parameters, slice_rows(vectors, row_start, row_stop), columns
            )
            for function in range(len(indptr) - 1):
                start = stop = cursors[function]
                while stop < indptr[function + 1] and indices[stop] < row_stop:
                    stop += 1
                if stop > start:
                    sums = out[function, column_start:column_stop]
                    add_weighted_rows(
                        sums, tile, np.int64(0), indices[start:stop], weights[start:stop], row_start
                    )
                    cursors[function] = stop

"""SIMD vectors of float32 for compiled kernels.

Each function's Python body is its definition for one lane, which a GPU runs. On the CPU, Numba
replaces it with instructions on `LANE_COUNT` lanes. Arithmetic broadcasts a scalar operand.
Numba's loop vectoriser cannot keep a block of sums in registers, and compiles far more slowly.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from hypermargin.core.compilation.numba_internals import get_element_pointer

LANE_COUNT = 16
"""The floats in a vector. LLVM splits it into the CPU's registers. It is 1 on a GPU."""

type Vector = Any

_FLOATS, _INTEGERS = (ir.VectorType(item, LANE_COUNT) for item in (ir.FloatType(), ir.IntType(32)))
_PREFETCH_VECTORS = 3
_MANTISSA_BITS = 23
_ROUNDING_OFFSET = 1.5 * 2**_MANTISSA_BITS  # adding it rounds to a whole number in the low bits
_MIN_EXPONENT = -90.0  # smaller powers of two are negligible, and subnormal numbers are slow


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANE_COUNT}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Any) -> None:
        super().__init__(manager, vector_type, _FLOATS)


_VECTOR = _VectorType()


def load(array: np.ndarray, row: int, channel: int, col: int) -> Vector:
    """Read the lanes from `col` on, in a C-ordered float32 array. There is no bounds check."""
    return array[row, channel, col]


def store(array: np.ndarray, row: int, channel: int, col: int, value: Vector) -> None:
    """Write the lanes from `col` on, in a C-ordered float32 array. There is no bounds check."""
    array[row, channel, col] = value


def prefetch(array: np.ndarray, row: int, channel: int, col: int) -> None:
    """Start to load the cache line of a later vector of the row. A GPU does not need this."""
    return


def broadcast(value: Any) -> Vector:
    return np.float32(value)


def select_less(left: Vector, right: Vector, if_less: Vector, otherwise: Vector) -> Vector:
    return np.float32(if_less) if left < right else np.float32(otherwise)


def minimum(value: Vector, limit: Vector) -> Vector:
    """Return the smaller operand; `limit` if `value` is NaN."""
    return np.float32(value) if value < limit else np.float32(limit)


def maximum(value: Vector, limit: Vector) -> Vector:
    """Return the larger operand; `limit` if `value` is NaN."""
    return np.float32(value) if value > limit else np.float32(limit)


def has_positive_lane(value: Vector) -> Any:
    return value > 0


def sqrt(value: Vector) -> Vector:
    return np.sqrt(value)


def exp2(value: Vector) -> Vector:
    """Return 2 to the power of a `value` of at most 0."""
    return np.exp2(value)


def log(value: Vector) -> Vector:
    """Return the natural logarithm of a positive, normal `value`."""
    return np.log(value)


def sin(value: Vector) -> Vector:
    return np.sin(value)


def cos(value: Vector) -> Vector:
    return np.cos(value)


def _make_constant(value: Any) -> ir.Constant:
    return ir.Constant(_FLOATS, [float(np.float32(value))] * LANE_COUNT)


def _make_integer(value: int) -> ir.Constant:
    return ir.Constant(_INTEGERS, [value] * LANE_COUNT)


def _emit_vector(context: Any, builder: Any, value_type: Any, value: Any) -> Any:
    """Return `value`, broadcast if it is a scalar."""
    if value_type == _VECTOR:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    vector = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, _make_integer(0))


def _register_function(
    function: Any, arity: int, emit: Callable[..., Any], result: Any = _VECTOR
) -> None:
    """Compile calls of `function` with a vector among their operands as ``emit(builder, …)``."""

    def get_result_type(*operands: Any) -> Any:
        operands = operands[:arity]
        is_numeric = all(isinstance(item, _VectorType | types.Number) for item in operands)
        return result if is_numeric and (_VECTOR in operands or function is broadcast) else None

    def lower_call(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_emit_vector(context, builder, *pair) for pair in pairs))

    # Numba binds a call's arguments to the parameters of the typing function.
    typers: dict[int, Any] = {
        1: lambda a: get_result_type(a),
        2: lambda a, b: get_result_type(a, b),
        4: lambda a, b, c, d: get_result_type(a, b, c, d),
    }
    type_callable(function)(lambda _: typers[arity])
    for position in range(arity):
        scalars, rest = [types.Number] * position, [types.Any] * (arity - position - 1)
        first = types.Number if function is broadcast else _VectorType
        lower_builtin(function, *scalars, first, *rest)(lower_call)


def _emit_pointer(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    pointer = get_element_pointer(context, builder, signature.args[:4], values[:4])
    return builder.bitcast(pointer, _FLOATS.as_pointer())


def _is_image(array: Any) -> bool:
    return (array.dtype, array.ndim, array.layout) == (types.float32, 3, "C")


@type_callable(load)
def _type_load(_: Any) -> Any:
    return lambda array, row, channel, col: _VECTOR if _is_image(array) else None


@lower_builtin(load, types.Array, *[types.Integer] * 3)
def _lower_load(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    return builder.load(_emit_pointer(context, builder, signature, values), align=4)


@type_callable(store)
def _type_store(_: Any) -> Any:
    return lambda array, row, channel, col, value: types.none if _is_image(array) else None


@lower_builtin(store, types.Array, *[types.Integer] * 3, _VectorType)
def _lower_store(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    builder.store(values[4], _emit_pointer(context, builder, signature, values), align=4)
    return context.get_dummy_value()


@type_callable(prefetch)
def _type_prefetch(_: Any) -> Any:
    return lambda array, row, channel, col: types.none if _is_image(array) else None


@lower_builtin(prefetch, types.Array, *[types.Integer] * 3)
def _lower_prefetch(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    integer, pointer = ir.IntType(32), _emit_pointer(context, builder, signature, values)
    pointer = builder.gep(pointer, [integer(_PREFETCH_VECTORS)])
    flags = map(integer, (0, 3, 1))  # a read, into all cache levels, of data
    _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *flags)
    return context.get_dummy_value()


def _emit_intrinsic(builder: Any, name: str, *operands: Any) -> Any:
    return _emit_call(builder, f"llvm.{name}.v{LANE_COUNT}f32", _FLOATS, *operands)


def _emit_call(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, function_type, name)
    return builder.call(function, operands)


def _emit_select(builder: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), if_less, otherwise)


def _emit_any_positive(builder: Any, value: Any) -> Any:
    mask, bits = builder.fcmp_ordered(">", value, _make_constant(0)), ir.IntType(LANE_COUNT)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))


def _emit_polynomial(
    builder: Any, x: Any, function: Callable[..., Any], degree: int, domain: tuple[float, float]
) -> Any:
    """Evaluate the polynomial that interpolates `function` at the Chebyshev points of `domain`."""
    *lower, highest = Chebyshev.interpolate(function, degree, domain).convert(kind=Polynomial).coef
    value = _make_constant(highest)
    for coefficient in reversed(lower):
        value = _emit_intrinsic(builder, "fmuladd", value, x, _make_constant(coefficient))
    return value


def _emit_exp2(builder: Any, x: Any) -> Any:
    x = _emit_select(builder, _make_constant(_MIN_EXPONENT), x, x, _make_constant(_MIN_EXPONENT))
    power = _emit_intrinsic(builder, "rint", x)
    value = _emit_polynomial(builder, builder.fsub(x, power), np.exp2, 5, (-0.5, 0.5))
    low_bits = builder.bitcast(builder.fadd(power, _make_constant(_ROUNDING_OFFSET)), _INTEGERS)
    exponent = builder.shl(low_bits, _make_integer(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _FLOATS)


def _emit_log(builder: Any, x: Any) -> Any:
    # x is 2 ** power times a mantissa from √½ to √2.
    bits, shift = builder.bitcast(x, _INTEGERS), _make_integer(_MANTISSA_BITS)
    low = _make_integer(int(np.float32(0.5**0.5).view(np.int32)))
    power = builder.ashr(builder.sub(bits, low), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), _FLOATS)
    excess = builder.fsub(mantissa, _make_constant(1))
    value = _emit_polynomial(builder, excess, np.log1p, 8, (0.5**0.5 - 1, 2**0.5 - 1))
    power = builder.sitofp(power, _FLOATS)
    return _emit_intrinsic(builder, "fmuladd", power, _make_constant(math.log(2)), value)


def _emit_sinusoid(builder: Any, x: Any, is_sine: bool) -> Any:
    turns = builder.fmul(x, _make_constant(1 / math.tau))
    turns = builder.fsub(turns, _emit_intrinsic(builder, "rint", turns))

    def compute_even_part(square: np.ndarray) -> np.ndarray:
        return math.tau * np.sinc(2 * square**0.5) if is_sine else np.cos(math.tau * square**0.5)

    value = _emit_polynomial(builder, builder.fmul(turns, turns), compute_even_part, 6, (0, 0.25))
    return builder.fmul(value, turns) if is_sine else value


def _register_arithmetic(instruction: str, *functions: Any) -> None:
    for function in functions:
        _register_function(function, 2, lambda builder, a, b: getattr(builder, instruction)(a, b))


_register_arithmetic("fadd", operator.add, operator.iadd)
_register_arithmetic("fsub", operator.sub)
_register_arithmetic("fmul", operator.mul, operator.imul)
_register_arithmetic("fdiv", operator.truediv)
_register_function(broadcast, 1, lambda _, value: value)
_register_function(select_less, 4, _emit_select)
_register_function(minimum, 2, lambda builder, a, b: _emit_select(builder, a, b, a, b))
_register_function(maximum, 2, lambda builder, a, b: _emit_select(builder, b, a, a, b))
_register_function(has_positive_lane, 1, _emit_any_positive, types.boolean)
_register_function(sqrt, 1, lambda builder, x: _emit_intrinsic(builder, "sqrt", x))
_register_function(exp2, 1, _emit_exp2)
_register_function(log, 1, _emit_log)
_register_function(sin, 1, lambda builder, x: _emit_sinusoid(builder, x, True))
_register_function(cos, 1, lambda builder, x: _emit_sinusoid(builder, x, False))

"""Signals that arrive while a compiled kernel runs."""

import sys
from typing import NamedTuple

import numpy as np
import pytest
from numba import types

from hypermargin.core.compilation.jit import compiled

simulate_sigint = types.ExternalFunction("PyErr_SetInterrupt", types.void())


class Pair(NamedTuple):
    first: object
    second: object


@compiled
def return_array(values, is_interrupted):
    if is_interrupted:
        simulate_sigint()
    return values + 1


@compiled
def return_tuple(values, is_interrupted):
    return return_array(values, is_interrupted), values, 2


@compiled
def return_named_tuple(values, is_interrupted):
    return Pair(return_array(values, is_interrupted), values)


@compiled
def return_nested_tuples(values, is_interrupted):
    return Pair(Pair(return_array(values, is_interrupted), 2), (values, 0.5))


KERNELS = [return_array, return_tuple, return_named_tuple, return_nested_tuples]


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("kernel", KERNELS)
def test_sigint_is_raised_after_kernel_returns(kernel):
    with pytest.raises(KeyboardInterrupt):
        kernel(np.arange(3), True)


@pytest.mark.parametrize("kernel", KERNELS)
def test_result_matches_interpreter(kernel):
    assert repr(kernel(np.arange(3), False)) == repr(kernel.py_func(np.arange(3), False))


def test_boxing_preserves_reference_counts():
    values = np.arange(3)
    return_nested_tuples(values, False)
    expected = sys.getrefcount(Pair), sys.getrefcount(values)
    for _ in range(100):
        return_nested_tuples(values, False)
    assert (sys.getrefcount(Pair), sys.getrefcount(values)) == expected

"""Execution of scalar kernels by the Python interpreter, for inputs too small to repay compilation.

A kernel qualifies if it uses no SIMD intrinsic and only int64 and float64 arithmetic, in which
NumPy's scalars and compiled code agree bit for bit.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast


@functools.cache
def interpret_kernel[Function: Callable[..., Any]](kernel: Function) -> Function:
    """Return a copy of ``kernel`` that compiles neither itself nor the functions that it calls."""
    function = cast(Any, kernel).py_func
    namespace = dict(function.__globals__)
    for name in function.__code__.co_names:
        if hasattr(namespace.get(name), "py_func"):
            namespace[name] = interpret_kernel(namespace[name])
    return cast(Function, FunctionType(function.__code__, namespace))

"""The natural logarithm on SIMD vectors."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from likeliest.kernels.jit import inline
from likeliest.kernels.simd import LANES, Vector, broadcast, fma, intrinsic

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_LN2 = math.log(2)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ONE_BITS = _EXPONENT_BIAS << _MANTISSA_BITS
# An integer n in the low bits of this float gives the float 2 ** 52 + n.
_INTEGER_SHIFT = 2.0**_MANTISSA_BITS
_INTEGER_SHIFT_BITS = int(np.float64(_INTEGER_SHIFT).view(np.int64))
_ATANH_COEFFICIENTS = tuple(2 / (2 * degree + 1) for degree in range(10))


@intrinsic
def _split_exponent(_: Any, vector: Any) -> Any:
    """Return m and ``2 ** 52 + 1023 + n``, where x is ``m * 2 ** n`` and ``1/√2 <= m < √2``."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer_type = ir.VectorType(ir.IntType(64), vector.width)

        def make_constant(value: int) -> Any:
            return integer_type([value] * vector.width)

        bits = builder.bitcast(args[0], integer_type)
        bits = builder.add(bits, make_constant(_ONE_BITS - _SQRT_HALF_BITS))
        exponent = builder.lshr(bits, make_constant(_MANTISSA_BITS))
        exponent = builder.or_(exponent, make_constant(_INTEGER_SHIFT_BITS))
        mantissa = builder.and_(bits, make_constant(2**_MANTISSA_BITS - 1))
        mantissa = builder.add(mantissa, make_constant(_SQRT_HALF_BITS))
        parts = [builder.bitcast(part, vector.llvm) for part in (mantissa, exponent)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), generate_code  # type: ignore[no-untyped-call]


@inline
def log(x: Vector) -> Vector:
    """Return the log of positive normal floats, to within a few units in the last place."""
    mantissa, shifted_exponent = _split_exponent(x)
    # log(m) = 2 atanh(ratio), as two independent Horner chains in ratio ** 4.
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    fourth_power = square * square
    even_chain = broadcast(_ATANH_COEFFICIENTS[8], LANES)
    odd_chain = broadcast(_ATANH_COEFFICIENTS[9], LANES)
    for degree in range(6, -1, -2):
        even_chain = fma(even_chain, fourth_power, _ATANH_COEFFICIENTS[degree])
        odd_chain = fma(odd_chain, fourth_power, _ATANH_COEFFICIENTS[degree + 1])
    exponent = shifted_exponent - (_INTEGER_SHIFT + _EXPONENT_BIAS)
    return fma(exponent, _LN2, fma(odd_chain, square, even_chain) * ratio)

"""The exponential function on SIMD vectors."""

import math

from likeliest.kernels.jit import inline
from likeliest.kernels.simd import LANES, Vector, broadcast, fma, maximum, power_of_two

# Adding this rounds a float to the nearest integer, which then occupies the low mantissa bits.
_ROUNDING_SHIFT = 1.5 * 2**52
_LOG2_E = 1.4426950408889634
# ln 2 in two parts (Cody and Waite). The product of the high part and an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(degree) for degree in range(13))


@inline
def exp(x: Vector, min_x: float) -> Vector:
    """Return ``e ** x`` for ``x <= 0``, to within a few units in the last place.

    A lane that is NaN or below ``min_x`` is treated as ``min_x``, which must be at least -708 so
    that the result is a normal float.
    """
    x = maximum(x, broadcast(min_x, LANES))
    # x = exponent * ln 2 + remainder, with an integer exponent and |remainder| <= ln 2 / 2.
    shifted_exponent = x * _LOG2_E + _ROUNDING_SHIFT
    exponent = shifted_exponent - _ROUNDING_SHIFT
    remainder = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    # The Taylor polynomial as three independent Horner chains in remainder ** 3, which overlap in
    # the pipeline. Chain k has the terms whose degree is k modulo 3.
    cube = remainder * remainder * remainder
    chain_0 = fma(broadcast(_TAYLOR_COEFFICIENTS[12], LANES), cube, _TAYLOR_COEFFICIENTS[9])
    chain_1 = broadcast(_TAYLOR_COEFFICIENTS[10], LANES)
    chain_2 = broadcast(_TAYLOR_COEFFICIENTS[11], LANES)
    for degree in range(6, -1, -3):
        chain_0 = fma(chain_0, cube, _TAYLOR_COEFFICIENTS[degree])
        chain_1 = fma(chain_1, cube, _TAYLOR_COEFFICIENTS[degree + 1])
        chain_2 = fma(chain_2, cube, _TAYLOR_COEFFICIENTS[degree + 2])
    polynomial = fma(fma(chain_2, remainder, chain_1), remainder, chain_0)
    return polynomial * power_of_two(shifted_exponent)

"""Reading float16, float32 and float64 matrices of any strides in place, with one signature.

Numba has no float16, and would compile a kernel again for each other dtype and layout. A kernel
therefore receives a *descriptor* of each matrix: its address, its two strides and its item size.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.kernels.jit import inline
from likeliest.kernels.simd import intrinsic

ADDRESS, ROW_STRIDE, COLUMN_STRIDE, ITEM_BYTES = range(4)
SUPPORTED_DTYPES = frozenset(np.dtype(code) for code in "efd")

_HALF_SIGN_MASK = 0x8000
_HALF_MAGNITUDE_MASK = 0x7FFF
_HALF_INFINITY = 0x7C00
# The differences between float64 and float16 in mantissa bits and in exponent bias.
_HALF_MANTISSA_SHIFT = 52 - 10
_HALF_EXPONENT_SCALE = 2.0 ** (1023 - 15)


def describe_matrices(matrices: Sequence[NDArray[Any]]) -> IntArray:
    """Return the ``(matrices, 4)`` descriptors. They are valid while the matrices are alive."""
    return np.array(
        [(matrix.ctypes.data, *matrix.strides, matrix.itemsize) for matrix in matrices], np.int64
    )


@intrinsic
def _load_scalar(_: Any, address: Any, scalar_class: Any) -> Any:
    """Load a scalar of a NumPy class from an integer address, which need not be aligned."""
    scalar_type = scalar_class.instance_type

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        memory_type = context.get_data_type(scalar_type)
        pointer = builder.inttoptr(arguments[0], memory_type.as_pointer())
        return builder.load(pointer, align=1, typ=memory_type)

    return scalar_type(address, scalar_class), generate_code


@inline
def _convert_half(bits: int) -> float:
    """Return the value of the float16 whose representation is ``bits``."""
    magnitude_bits = bits & _HALF_MAGNITUDE_MASK
    unscaled: Any = np.int64(magnitude_bits << _HALF_MANTISSA_SHIFT).view(np.float64)
    magnitude = unscaled * _HALF_EXPONENT_SCALE
    if magnitude_bits >= _HALF_INFINITY:
        magnitude = math.inf if magnitude_bits == _HALF_INFINITY else math.nan
    return -magnitude if bits & _HALF_SIGN_MASK else magnitude


@inline
def load_float(address: int, item_bytes: int) -> float:
    """Return the float of ``item_bytes`` bytes at ``address``, converted exactly to float64."""
    if item_bytes == 4:
        return np.float64(_load_scalar(address, np.float32))
    if item_bytes == 8:
        return _load_scalar(address, np.float64)
    return _convert_half(_load_scalar(address, np.uint16))

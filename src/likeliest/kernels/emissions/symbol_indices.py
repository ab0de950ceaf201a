"""Mapping of symbols and counts to the row indices of a score table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import gil_kernel, kernel

MISSING_ROW = 0
UNKNOWN_ROW = -1


@gil_kernel
def index_numbers(values: NDArray[Any], limit: int, row_indices: IntArray) -> bool:
    """Map an integer n in ``[0, limit)`` to row n + 1, and NaN to ``MISSING_ROW``.

    Any other value maps to ``UNKNOWN_ROW``; the result says whether there was one.
    """
    combined_bits = np.int32(0)
    for t in range(len(values)):
        value = values[t]
        index = np.int32(value if (value >= 0) & (value < limit) else 0)
        fallback_row = MISSING_ROW if value != value else UNKNOWN_ROW  # noqa: PLR0124
        row = np.int32(index + 1 if index == value else fallback_row)
        row_indices[t] = row
        combined_bits |= row
    return bool(combined_bits < 0)


@kernel
def index_letters(letters: IntArray, row_by_letter: IntArray, row_indices: IntArray) -> bool:
    """Look up each byte in a table of 256 rows. Return whether any maps to ``UNKNOWN_ROW``."""
    combined_bits = 0
    for t in range(len(letters)):
        row = row_by_letter[letters[t]]
        row_indices[t] = row
        combined_bits |= row
    return combined_bits < 0


@kernel
def index_contexts(digits: IntArray, base: int, row_indices: IntArray) -> None:
    """Set ``row_indices[t]`` to ``digits[t : t + k + 1]``, read as one number in ``base``.

    The context length k is ``len(digits) - len(row_indices)``.
    """
    for t in range(len(row_indices)):
        row_indices[t] = digits[t]
    for shift in range(1, len(digits) - len(row_indices) + 1):
        shifted_digits = digits[shift:]
        for t in range(len(row_indices)):
            row_indices[t] = row_indices[t] * np.int32(base) + shifted_digits[t]


@kernel
def copy_scores(scores: NDArray[Any], table: FloatArray) -> bool:
    """Copy flat scores to a flat float64 table. Return whether any is NaN or +inf."""
    has_invalid = False
    for index in range(len(scores)):
        table[index] = scores[index]
        has_invalid |= not scores[index] < np.inf
    return has_invalid

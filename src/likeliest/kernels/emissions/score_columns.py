"""Selection of columns from rows of log-scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import kernel


@kernel
def copy_columns(rows: NDArray[Any], columns: IntArray, table: FloatArray) -> bool:
    """Set ``table`` to ``rows[:, columns]``, and return whether it is free of +inf and NaN."""
    is_valid = True
    for t in range(len(table)):
        for index in range(len(columns)):
            score = np.float64(rows[t, np.uint64(columns[index])])
            table[t, index] = score
            is_valid &= bool(score < np.inf)
    return is_valid

"""The resolution of measurements, which sets the floors that keep a likelihood finite.

Rounding to a step ``d`` adds the variance ``d ** 2 / 12``, so the data cannot show a smaller one.
"""

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.models.emissions.moments import subsample_rows

# Fewer distinct values may be exact levels and not a grid, so their gap only bounds the step.
_MIN_GRID_VALUES = 8
_LEVEL_GAP_FRACTION = 0.01
# A smaller gap, relative to the values, is floating-point error.
_MIN_RELATIVE_GAP = 1e-13
# The step of a constant column, relative to its value or, if that is 0, to 1.
_CONSTANT_RELATIVE_STEP = 1e-3
_MIN_VARIANCE = 1e-286


def _estimate_step(column: FloatArray) -> float:
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if np.count_nonzero(counts > 1) >= max(len(distinct) / 2, _MIN_GRID_VALUES):
        distinct = distinct[counts > 1]  # An imputed value lies off the grid.
    gaps = np.diff(distinct)
    gaps = gaps[gaps > _MIN_RELATIVE_GAP * abs(distinct[1:])]
    if not len(gaps):
        return _CONSTANT_RELATIVE_STEP * (abs(distinct).max(initial=0) or 1)
    step = gaps.min() * (1 if len(gaps) + 1 >= _MIN_GRID_VALUES else _LEVEL_GAP_FRACTION)
    lower_median = np.sort(abs(distinct))[(len(distinct) - 1) // 2]
    return max(step, _MIN_RELATIVE_GAP * lower_median)


def estimate_variance_floors(rows: FloatArray) -> FloatArray:
    """Return the variance of the rounding error of each column of ``(steps, dimensions)`` rows."""
    steps = np.array([_estimate_step(column) for column in subsample_rows(rows).T])
    return np.maximum(steps**2 / 12, _MIN_VARIANCE)

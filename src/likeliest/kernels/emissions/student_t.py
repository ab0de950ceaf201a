"""Log-densities and sufficient statistics of Student's t distributions.

Each kernel copies a tile of one column to contiguous scratch memory, in which LLVM vectorizes the
loops across steps. A vectorized iteration rounds exactly as a scalar one does.
"""

import math

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.simd import LANES, broadcast, fma, load, store

TILE_STEPS = 256
# The weighted sums of 1, log(r), 1 / r, z / r and z**2 / r, where r = 1 + z**2 / degrees.
STATISTIC_COUNT = 5
SCRATCH_SHAPE = (4, TILE_STEPS)

_MANTISSA_BITS = np.uint64(52)
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.uint64)
_LN2 = math.log(2)
_SERIES_TERM_COUNT = 11
# The coefficients of 2 * atanh(s) / s in powers of s**2, from the highest.
_SERIES = tuple(2 / (2 * power + 1) for power in reversed(range(_SERIES_TERM_COUNT)))


@inline
def _log1p(x: float) -> float:
    """Return ``log(1 + x)`` for ``x >= 0``, without a branch or a call, or NaN if x is infinite."""
    bits = np.float64(1 + x).view(np.uint64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.uint64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    fraction = x if exponent == 0 else mantissa - 1
    ratio = fraction / (2 + fraction)
    square = ratio * ratio
    series = 0.0
    for index in range(_SERIES_TERM_COUNT):
        series = series * square + _SERIES[index]
    return np.int32(exponent) * _LN2 + ratio * series + (x - x)


@kernel
def score_student_t(
    rows: FloatArray, parameters: FloatArray, scratch: FloatArray, table: FloatArray
) -> None:
    """Add log-densities to the ``(steps, distributions)`` table. A NaN value adds 0.

    Args:
        rows: The ``(steps, dimensions)`` observations.
        parameters: ``(distributions, dimensions, 4)``: the mean, ``1 / (scale * sqrt(degrees))``,
            ``(degrees + 1) / 2`` and the log-density at the mean.
        scratch: An array of ``SCRATCH_SHAPE``.
        table: The output.
    """
    values = scratch[0]
    scores = scratch[1]
    for start in range(0, len(rows), TILE_STEPS):
        tile = rows[start : start + TILE_STEPS]
        tile_table = table[start : start + TILE_STEPS]
        for dimension in range(rows.shape[1]):
            for t in range(len(tile)):
                values[t] = tile[t, dimension]
            for state in range(len(parameters)):
                mean = parameters[state, dimension, 0]
                factor = parameters[state, dimension, 1]
                power = parameters[state, dimension, 2]
                log_normalizer = parameters[state, dimension, 3]
                for t in range(len(tile)):
                    residual = (values[t] - mean) * factor
                    score = log_normalizer - power * _log1p(residual * residual)
                    scores[t] = 0.0 if np.isnan(values[t]) else score
                for t in range(len(tile)):
                    tile_table[t, state] += scores[t]


@inline
def _add_tile_sums(scratch: FloatArray, offset: int, sums: FloatArray) -> None:
    """Add to ``sums`` from ``offset``, given rows of weights, z, ``log(r)`` and ``1 / r``."""
    total_0 = total_1 = total_2 = total_3 = total_4 = broadcast(0.0, LANES)
    for t in range(0, TILE_STEPS, LANES):
        weight = load(scratch, t, LANES)
        residual = load(scratch, TILE_STEPS + t, LANES)
        precision = weight * load(scratch, 3 * TILE_STEPS + t, LANES)
        total_0 = total_0 + weight
        total_1 = fma(weight, load(scratch, 2 * TILE_STEPS + t, LANES), total_1)
        total_2 = total_2 + precision
        total_3 = fma(precision, residual, total_3)
        total_4 = fma(precision * residual, residual, total_4)
    for index, total in enumerate((total_0, total_1, total_2, total_3, total_4)):
        position = offset + index * LANES
        store(sums, position, load(sums, position, LANES) + total)


@kernel
def accumulate_student_t(
    rows: FloatArray,
    weights: FloatArray,
    means: FloatArray,
    scales: FloatArray,
    degrees: FloatArray,
    scratch: FloatArray,
    sums: FloatArray,
) -> None:
    """Add the statistics of ``rows`` under several candidates for the degrees of freedom.

    Args:
        rows: The ``(steps, dimensions)`` observations. A NaN is skipped.
        weights: ``(steps, distributions)``.
        means: ``(distributions, dimensions)``.
        scales: ``(distributions, dimensions)``.
        degrees: ``(candidates, distributions, dimensions)``.
        scratch: An array of ``SCRATCH_SHAPE``.
        sums: ``(*degrees.shape, STATISTIC_COUNT, LANES)``, to be summed over the last axis.
    """
    candidate_count, state_count, dimensions = degrees.shape
    tile_weights = scratch[0]
    residuals = scratch[1]
    logarithms = scratch[2]
    reciprocals = scratch[3]
    for start in range(0, len(rows), TILE_STEPS):
        tile = rows[start : start + TILE_STEPS]
        for t in range(len(tile), TILE_STEPS):
            tile_weights[t] = residuals[t] = 0.0
        for state in range(state_count):
            for dimension in range(dimensions):
                mean = means[state, dimension]
                inverse_scale = 1 / scales[state, dimension]
                for t in range(len(tile)):
                    value = tile[t, dimension]
                    tile_weights[t] = 0.0 if np.isnan(value) else weights[start + t, state]
                    residuals[t] = 0.0 if np.isnan(value) else (value - mean) * inverse_scale
                for candidate in range(candidate_count):
                    inverse_degrees = 1 / degrees[candidate, state, dimension]
                    for t in range(TILE_STEPS):
                        excess = residuals[t] * residuals[t] * inverse_degrees
                        logarithms[t] = _log1p(excess)
                        reciprocals[t] = 1 / (1 + excess)
                    index = (candidate * state_count + state) * dimensions + dimension
                    _add_tile_sums(scratch, index * STATISTIC_COUNT * LANES, sums)

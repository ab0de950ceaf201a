"""Scores that are linear in features of an observation, and sums of table rows.

SIMD runs across distributions. As in ``gaussian``, a parameter array's last axis is padded to a
multiple of ``LANES``, and a table that is read or written by vectors ends in ``LANES`` rows of
padding.
"""

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import kernel
from likeliest.kernels.simd import LANES, broadcast, fma, load, store

# Steps processed together, so that each coefficient or running sum is loaded once for all of them.
_GROUP_STEPS = 4


@kernel
def score_features(features: FloatArray, coefficients: FloatArray, table: FloatArray) -> None:
    """Write ``features @ coefficients`` to ``table``, with the same rounding for any block size.

    Args:
        features: ``(steps, features)``.
        coefficients: ``(features, padded distributions)``.
        table: The ``(steps + 2 * LANES, distributions)`` output.
    """
    step_count, feature_count = features.shape
    padded_count = coefficients.shape[1]
    width = table.shape[1]
    last_step = step_count - 1
    for t in range(0, step_count, _GROUP_STEPS):
        # The last group repeats the last step, and writes the copies to the padding.
        row_0 = features[t]
        row_1 = features[min(t + 1, last_step)]
        row_2 = features[min(t + 2, last_step)]
        row_3 = features[min(t + 3, last_step)]
        # In descending order, so that the excess of the last vector is overwritten.
        for column in range(padded_count - LANES, -1, -LANES):
            score_0 = score_1 = score_2 = score_3 = broadcast(0.0, LANES)
            for feature in range(feature_count):
                coefficient = load(coefficients, feature * padded_count + column, LANES)
                score_0 = fma(coefficient, row_0[feature], score_0)
                score_1 = fma(coefficient, row_1[feature], score_1)
                score_2 = fma(coefficient, row_2[feature], score_2)
                score_3 = fma(coefficient, row_3[feature], score_3)
            store(table, t * width + column, score_0)
            store(table, (t + 1) * width + column, score_1)
            store(table, (t + 2) * width + column, score_2)
            store(table, (t + 3) * width + column, score_3)


@kernel
def accumulate_features(features: FloatArray, weights: FloatArray, sums: FloatArray) -> None:
    """Add ``features.T @ weights`` to the ``(features, padded distributions)`` array ``sums``.

    ``weights`` is ``(steps + LANES, distributions)``.
    """
    step_count, feature_count = features.shape
    padded_count = sums.shape[1]
    width = weights.shape[1]
    grouped_count = step_count - step_count % _GROUP_STEPS
    for t in range(grouped_count, step_count):
        for feature in range(feature_count):
            for column in range(width):
                sums[feature, column] += features[t, feature] * weights[t, column]
    for t in range(0, grouped_count, _GROUP_STEPS):
        row_0 = features[t]
        row_1 = features[t + 1]
        row_2 = features[t + 2]
        row_3 = features[t + 3]
        for column in range(0, padded_count, LANES):
            weight_0 = load(weights, t * width + column, LANES)
            weight_1 = load(weights, (t + 1) * width + column, LANES)
            weight_2 = load(weights, (t + 2) * width + column, LANES)
            weight_3 = load(weights, (t + 3) * width + column, LANES)
            for feature in range(feature_count):
                offset = feature * padded_count + column
                total = fma(weight_1, row_1[feature], weight_0 * row_0[feature])
                total = fma(weight_3, row_3[feature], fma(weight_2, row_2[feature], total))
                store(sums, offset, load(sums, offset, LANES) + total)


@kernel
def score_marks(marks: FloatArray, log_probabilities: FloatArray, table: FloatArray) -> int:
    """Score rows of binary values. Return the first step that has another value, or -1.

    Args:
        marks: The ``(steps, dimensions)`` values: 0, 1 or NaN.
        log_probabilities: ``(dimensions, 3, padded distributions)``, for NaN, 0 and 1.
        table: The ``(steps + LANES, distributions)`` output.
    """
    dimensions, value_count, padded_count = log_probabilities.shape
    width = table.shape[1]
    for t in range(len(marks)):
        for column in range(0, padded_count, LANES):
            score = broadcast(0.0, LANES)
            is_valid = True
            for dimension in range(dimensions):
                mark = marks[t, dimension]
                value_index = np.int64(mark == 0) + 2 * np.int64(mark == 1)
                is_valid &= (value_index > 0) | np.isnan(mark)
                offset = (dimension * value_count + value_index) * padded_count + column
                score = score + load(log_probabilities, offset, LANES)
            if not is_valid:
                return t
            store(table, t * width + column, score)
    return -1


@kernel
def add_table_rows(source: FloatArray, row_indices: IntArray, table: FloatArray) -> None:
    """Add ``source[row_indices]`` to the first rows of ``table``. Neither needs padding."""
    for t in range(len(row_indices)):
        row = np.uint32(row_indices[t])
        for column in range(table.shape[1]):
            table[t, column] += source[row, column]


@kernel
def sum_rows_by_index(weights: FloatArray, row_indices: IntArray, sums: FloatArray) -> None:
    """Add row t of ``weights`` to row ``row_indices[t]`` of ``sums``. Neither needs padding."""
    for t in range(len(row_indices)):
        row = np.uint32(row_indices[t])
        for column in range(sums.shape[1]):
            sums[row, column] += weights[t, column]

"""Rows of probabilities as unconstrained parameters, from which standard errors are computed."""

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray

MIN_FREE_PROBABILITY = 1e-12
"""A smaller probability is on the boundary, and has no standard error."""
MAX_LOG_WEIGHT = 50


def _find_free_entries(table: FloatArray) -> NDArray[np.bool_]:
    """The largest entry of each row is the reference, and so is not free."""
    is_free = table > MIN_FREE_PROBABILITY
    np.put_along_axis(is_free, table.argmax(axis=-1, keepdims=True), False, axis=-1)
    return is_free


def get_free_log_weights(table: FloatArray) -> FloatArray:
    """Return the logarithms of the free entries of distributions along the last axis."""
    return np.log(table[_find_free_entries(table)])


def replace_free_log_weights(
    table: FloatArray, vector: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Take a table's free entries from the start of ``vector``. Also return the rest of that."""
    is_free = _find_free_entries(table)
    log_weights, remainder = np.split(vector, [np.count_nonzero(is_free)])
    weights = table.copy()
    weights[is_free] = np.exp(log_weights.clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT))
    return weights / weights.sum(axis=-1, keepdims=True), remainder

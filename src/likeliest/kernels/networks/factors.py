"""A network's factors as flat arrays, and the score of a complete assignment."""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline, kernel

UNOBSERVED = -1
"""The state index of a variable without evidence."""


class Factors(NamedTuple):
    """Tables of log-scores in C order. The axes of all factors are numbered consecutively.

    Attributes:
        state_offsets: ``(variables + 1,)``: where each variable begins in a list of all states.
        axis_offsets: ``(factors + 1,)``: each factor's first axis.
        axis_variables: ``(axes,)``: each axis's variable.
        axis_strides: ``(axes,)``: each axis's stride, in entries.
        entry_offsets: ``(factors + 1,)``: where each factor begins in ``log_entries``.
        log_entries: The natural logarithms of all entries.
        constraint_offsets: ``(variables + 1,)``: each variable's range of ``constraint_factors``.
        constraint_factors: For each variable, the factors over it that have an entry of -inf.
    """

    state_offsets: IntArray
    axis_offsets: IntArray
    axis_variables: IntArray
    axis_strides: IntArray
    entry_offsets: IntArray
    log_entries: FloatArray
    constraint_offsets: IntArray
    constraint_factors: IntArray


@inline
def count_factors(factors: Factors) -> int:
    """Return the number of factors."""
    return len(factors.entry_offsets) - 1


@inline
def count_states(factors: Factors, variable: int) -> int:
    """Return the number of states of ``variable``."""
    return factors.state_offsets[variable + 1] - factors.state_offsets[variable]


@inline
def get_log_entry(factors: Factors, factor: int, assignment: IntArray) -> float:
    """Return a factor's log-score at ``assignment``, which must cover the factor's scope."""
    offset = factors.entry_offsets[np.uint64(factor)]
    axis_offsets = factors.axis_offsets
    for axis in range(np.uint64(axis_offsets[factor]), np.uint64(axis_offsets[factor + 1])):
        offset += assignment[np.uint64(factors.axis_variables[axis])] * factors.axis_strides[axis]
    return factors.log_entries[np.uint64(offset)]


@inline
def compute_log_joint(factors: Factors, assignment: IntArray) -> float:
    """Sum the factors at a complete assignment. Every method reports this sum, so all agree."""
    total = 0.0
    for factor in range(count_factors(factors)):
        total += get_log_entry(factors, factor, assignment)
    return total


@kernel
def score_assignment(factors: Factors, assignment: IntArray) -> float:
    """Call ``compute_log_joint`` from Python."""
    return compute_log_joint(factors, assignment)

"""The output that the scaled and the log-space kernels have in common."""

from typing import NamedTuple

from likeliest.array_types import FloatArray, IntArray

MIN_POSTERIOR = 1e-30
"""A smaller posterior is reported as 0, since it may come from the scaled kernel's floor."""


class ExpectedCounts(NamedTuple):
    """The arrays to which a backward pass adds the posteriors of the internal states.

    The posterior of state j at step t of a block is added to
    ``occupancy[row_indices[t], emission_indices[j]]``.

    Attributes:
        occupancy: ``(rows, columns)``. With no columns, nothing is added to it.
        row_indices: ``(steps,)`` int32.
        emission_indices: uint32, at least one for each internal state.
        initial_counts: ``(internal states,)``, the sum of the posteriors at the first step of each
            sequence.
    """

    occupancy: FloatArray
    row_indices: IntArray
    emission_indices: IntArray
    initial_counts: FloatArray

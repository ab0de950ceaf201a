"""The edge list from which every layout is built, and the index arithmetic that builders share."""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray

# Sorting the keys is faster than marking them when their range exceeds their count by this factor.
_MAX_KEY_RANGE_RATIO = 8


class Edges(NamedTuple):
    """The allowed transitions in coordinate (COO) format, in any order and without duplicates.

    Attributes:
        state_count: The number of states.
        sources: ``(edges,)`` state indices.
        targets: ``(edges,)`` state indices.
        weights: ``(edges,)`` log-scores.
    """

    state_count: int
    sources: IntArray
    targets: IntArray
    weights: FloatArray

    @classmethod
    def from_matrix(cls, matrix: FloatArray) -> Edges:
        """List the entries above -inf of a ``(sources, targets)`` matrix of log-scores."""
        entries = np.flatnonzero(matrix > -np.inf)
        sources = entries // matrix.shape[1]
        return cls(len(matrix), sources, entries - sources * matrix.shape[1], matrix.take(entries))

    def transpose(self) -> Edges:
        """Return the edges with sources and targets exchanged."""
        return self._replace(sources=self.targets, targets=self.sources)


def find_unique_keys(keys: IntArray, key_limit: int) -> tuple[IntArray, IntArray]:
    """Return ``np.unique(keys, return_inverse=True)`` for keys in ``range(key_limit)``.

    Keys that fill much of that range are not sorted, so the time is linear.
    """
    if key_limit > _MAX_KEY_RANGE_RATIO * len(keys):
        return np.unique(keys, return_inverse=True)
    is_present = np.zeros(key_limit, bool)
    is_present[keys] = True
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[keys]


def make_offsets(lengths: IntArray) -> IntArray:
    """Return the ``(len(lengths) + 1,)`` int64 prefix sums of ``lengths``, starting with 0."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])

"""The sliced ELLPACK layout, for SIMD across the targets of irregular sparse matrices.

The targets are divided into *slices* of ``LANES`` consecutive states. Row k of a slice holds the
k-th incoming transition of each of its targets, so a slice has as many rows as its largest
in-degree, and each lane has its own source.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts.edges import Edges, make_offsets
from likeliest.kernels.simd import LANES, make_aligned_array, pad_count


class SlicedEll(NamedTuple):
    """One sparse matrix, or one for each step.

    Attributes:
        row_offsets: ``(slices + 1,)``. Slice s has the rows from offset s to offset s + 1.
        sources: ``(rows * LANES,)`` uint32 state indices.
        weights: ``(rows * LANES,)`` log-scores.
        per_step: Step t starts at slice ``t * per_step``. It is 0 if all steps share one matrix.
    """

    row_offsets: IntArray
    sources: IntArray
    weights: FloatArray
    per_step: int

    def copy_steps(self, start: int, stop: int) -> SlicedEll:
        """Copy the matrices of steps ``start`` to ``stop``. ``per_step`` must be positive."""
        row_offsets = self.row_offsets[start * self.per_step : stop * self.per_step + 1]
        slots = slice(row_offsets[0] * LANES, row_offsets[-1] * LANES)
        return SlicedEll(
            row_offsets - row_offsets[0],
            self.sources[slots].copy(),
            self.weights[slots].copy(),
            self.per_step,
        )


def _count_in_degrees(targets: IntArray, state_count: int) -> IntArray:
    """Return the in-degree of each target, as ``(slices, LANES)``."""
    return np.bincount(targets, minlength=pad_count(state_count)).reshape(-1, LANES)


def count_slice_rows(edges: Edges) -> int:
    """Count the rows that a sliced ELLPACK layout of ``edges`` has."""
    return int(_count_in_degrees(edges.targets, edges.state_count).max(axis=1).sum())


def make_sliced_ell(step_edges: Sequence[Edges], *, varying: bool) -> SlicedEll:
    """Build one matrix for each step if ``varying``, and otherwise the one that all steps share."""
    padded_state_count = pad_count(step_edges[0].state_count)
    # Target j of step t is numbered t * padded_state_count + j.
    targets = np.concatenate(
        [
            edges.targets + np.int64(step * padded_state_count)
            for step, edges in enumerate(step_edges)
        ]
    )
    sources = np.concatenate([edges.sources for edges in step_edges])
    order = np.lexsort((sources, targets))
    targets = targets[order]
    in_degrees = _count_in_degrees(targets, padded_state_count * len(step_edges))
    row_offsets = make_offsets(in_degrees.max(axis=1))
    rows_in_slice = np.arange(len(targets)) - make_offsets(in_degrees.ravel())[targets]
    slots = (row_offsets[targets // LANES] + rows_in_slice) * LANES + targets % LANES
    slot_count = int(row_offsets[-1]) * LANES
    layout = SlicedEll(
        row_offsets,
        make_aligned_array(slot_count, 0, np.uint32),
        make_aligned_array(slot_count, -np.inf),
        padded_state_count // LANES if varying else 0,
    )
    layout.sources[slots] = sources[order]
    layout.weights[slots] = np.concatenate([edges.weights for edges in step_edges])[order]
    return layout

"""Transitions in compressed sparse row (CSR) format, with one row for each source state.

Beam search, sampling, transition lookups and backward passes over per-step transitions use it.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline
from likeliest.kernels.layouts import DensePerStep, Edges, SlicedEll, make_offsets
from likeliest.kernels.simd import LANES

_TARGET_BITS = 32


class CsrTransitions(NamedTuple):
    """The outgoing transitions of each state, in ascending order of target.

    The transitions from state i into step t are row ``t * per_step + i``.

    Attributes:
        offsets: ``(rows + 1,)``. Row r has the edges from offset r to offset r + 1.
        targets: ``(edges,)`` uint32 state indices.
        weights: ``(edges,)`` log-scores, all above -inf.
        per_step: The padded state count, or 0 if all steps share the same rows.
    """

    offsets: IntArray
    targets: IntArray
    weights: FloatArray
    per_step: int


class TransposedCsr(NamedTuple):
    """Marks ``csr`` for a backward product, which computes source scores from target scores."""

    csr: CsrTransitions


def _make_csr(
    rows: IntArray, row_count: int, targets: IntArray, weights: FloatArray, per_step: int
) -> CsrTransitions:
    """Sort ``(edges,)`` coordinates by row and target, and drop the weights of -inf."""
    allowed = np.flatnonzero(weights > -np.inf)
    sort_keys = rows.astype(np.int64) << _TARGET_BITS | targets
    order = allowed[np.argsort(sort_keys[allowed], kind="stable")]
    offsets = make_offsets(np.bincount(rows[order], minlength=row_count))
    return CsrTransitions(offsets, targets[order].astype(np.uint32), weights[order], per_step)


def make_csr_from_edges(edges: Edges) -> CsrTransitions:
    """Convert time-invariant transitions."""
    return _make_csr(edges.sources, edges.state_count, edges.targets, edges.weights, 0)


def make_csr_from_steps(
    transitions: SlicedEll | DensePerStep, start: int, stop: int, padded_state_count: int
) -> CsrTransitions:
    """Convert steps ``start`` to ``stop`` of per-step transitions. Step ``start`` becomes 0."""
    selected = transitions.copy_steps(start, stop)
    if isinstance(selected, DensePerStep):
        matrix_offsets, source_counts, target_counts = selected.shapes.T
        matrix_sizes = source_counts * target_counts
        steps = np.repeat(np.arange(stop - start), matrix_sizes)
        indices_in_matrix = np.arange(len(steps)) - (matrix_sizes.cumsum() - matrix_sizes)[steps]
        sources, targets = np.divmod(indices_in_matrix, target_counts[steps])
        weights = selected.weights[matrix_offsets[steps] + indices_in_matrix]
    else:
        slot_counts = np.diff(selected.row_offsets) * LANES
        slot_slices = np.repeat(np.arange(len(slot_counts)), slot_counts)
        slot_lanes = np.arange(len(slot_slices)) % LANES
        steps, targets = np.divmod(slot_slices * LANES + slot_lanes, padded_state_count)
        sources = selected.sources
        weights = selected.weights
    rows = steps * padded_state_count + sources
    row_count = (stop - start) * padded_state_count
    return _make_csr(rows, row_count, targets, weights, padded_state_count)


@inline
def find_best_successor(
    transitions: CsrTransitions, step: int, source: int, scores: FloatArray
) -> tuple[float, int]:
    """Maximize ``weight(source, target) + scores[target]`` over the transitions into ``step``.

    Returns the maximum and the lowest target that attains it, or -inf and 0 if there is none.
    """
    row = step * transitions.per_step + source
    best_score = -np.inf
    best_target = 0
    for edge in range(np.uint64(transitions.offsets[row]), np.uint64(transitions.offsets[row + 1])):
        candidate_score = scores[transitions.targets[edge]] + transitions.weights[edge]
        if candidate_score > best_score:
            best_score = candidate_score
            best_target = transitions.targets[edge]
    return best_score, best_target

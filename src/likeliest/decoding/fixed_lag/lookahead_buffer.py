"""The emission scores and transitions of a fixed-lag decoder's pending steps."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from likeliest.array_types import FloatArray
from likeliest.decoding.pending_steps import StepTransitions
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import make_aligned_array
from likeliest.kernels.viterbi.steered_search import UNKNOWN_STATE, TracebackState
from likeliest.models.trellis import Trellis
from likeliest.observations.conversion import get_identity_rows
from likeliest.runtime.spill_buffer import make_mapped_array

# The least free capacity of a new buffer, so that small pushes seldom reallocate.
_MIN_FREE_ROWS = 16
_MAX_EXTRA_EDGES = 2**16
# A buffer and its scratch arrays take up to this many times the bytes of the pending steps.
_CAPACITY_FACTOR = 3
# A smaller array stays in memory whatever the limit.
_MIN_MAPPED_BYTES = 2**16


class LookaheadBuffer:
    """Arrays with one row for each step from ``first_step`` to ``stop_step``.

    The row of a pending step is never overwritten, and ``reallocate`` returns a new buffer, so a
    reference to a buffer is a snapshot of it. Kernels need a window to be contiguous. Pending steps
    that exceed the memory limit are therefore kept in memory-mapped temporary files.

    Attributes:
        emission_scores: ``(rows, padded states)``.
        traceback: The committed states and, if ``keeps_backpointers``, the forward pass's paths.
        transitions: The transitions by source, indexed by row if they depend on the step.
        forward_block: The rows as a block.
        backward_block: The rows as a block in which every transition is reversed.
    """

    __slots__ = (
        "_is_mapped",
        "_memory_limit",
        "_trellis",
        "backward_block",
        "emission_scores",
        "first_step",
        "forward_block",
        "keeps_backpointers",
        "stop_step",
        "traceback",
        "transitions",
    )

    def __init__(
        self,
        trellis: Trellis,
        shape: tuple[int, int],
        first_step: int,
        memory_limit: int,
        *,
        keeps_backpointers: bool,
        is_mapped: bool = False,
    ) -> None:
        """Allocate ``(rows, padded states)``. Per-step transitions are attached separately."""
        row_count, width = shape
        self._trellis = trellis
        self._memory_limit = memory_limit
        self.keeps_backpointers = keeps_backpointers
        self._is_mapped = is_mapped
        self.first_step = first_step
        self.stop_step = first_step + row_count
        self.emission_scores: FloatArray
        if is_mapped:
            self.emission_scores = make_mapped_array(shape, np.float64)
        else:
            self.emission_scores = make_aligned_array(row_count * width).reshape(shape)
        traceback_rows = row_count if keeps_backpointers else 0
        self.traceback = TracebackState(
            self.allocate_array((traceback_rows, width), trellis.backpointer_dtype),
            self.allocate_array((traceback_rows,), np.int32),
            self.allocate_array((row_count,), np.int32),
        )
        self.traceback.best_path.fill(UNKNOWN_STATE)
        self.transitions: Any = None
        if trellis.is_time_invariant:
            transitions = trellis.get_csr_transitions(trellis.layout, 0, 0, width)
            self._set_transitions(transitions, trellis.layout, trellis.transposed_layout)

    def allocate_array(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Allocate an uninitialized array, on disk if the buffer is and the array is large."""
        if self._is_mapped and math.prod(shape) * np.dtype(dtype).itemsize > _MIN_MAPPED_BYTES:
            return make_mapped_array(shape, dtype)
        return np.empty(shape, dtype)

    def _set_transitions(self, by_source: Any, forward: Any, backward: Any) -> None:
        row_count, width = self.emission_scores.shape
        if self._is_mapped:  # The shared identity rows would stay in memory.
            row_indices = self.allocate_array((row_count,), np.int32)
            row_indices.fill(1)
            row_indices[:1] = 0
            np.cumsum(row_indices, out=row_indices)
        else:
            row_indices = get_identity_rows(row_count)
        emission_indices = np.arange(width, dtype=np.uint32)
        self.transitions = by_source
        self.forward_block = Block(forward, emission_indices, self.emission_scores, row_indices)
        self.backward_block = Block(backward, emission_indices, self.emission_scores, row_indices)

    def get_step_transitions(self, start: int, stop: int) -> StepTransitions:
        """Return a view of the transitions into rows ``start`` to ``stop``, if they vary."""
        transitions = self.transitions
        if self._trellis.is_time_invariant or transitions is None:
            return None
        if self._trellis.is_factored:
            return transitions.evidence[start:stop]
        width = transitions.per_step
        return transitions._replace(offsets=transitions.offsets[start * width : stop * width + 1])

    def has_edge_capacity(self, row: int, transitions: StepTransitions) -> bool:
        """Test whether ``write_transitions`` can store ``transitions`` from ``row`` on."""
        if not isinstance(transitions, CsrTransitions):
            return self.transitions is not None
        if self.transitions is None:
            return False
        used_count = self.transitions.offsets[row * transitions.per_step]
        return bool(used_count + _count_edges(transitions) <= len(self.transitions.weights))

    def write_transitions(self, row: int, transitions: StepTransitions) -> None:
        """Store per-step transitions from ``row`` on. They may be for fewer padded states."""
        if isinstance(transitions, np.ndarray):
            self.transitions.evidence[row : row + len(transitions)] = transitions
        elif transitions is not None:
            _copy_csr_steps(transitions, self.transitions, row)

    def reallocate(
        self,
        committed_count: int,
        step_count: int,
        free_rows: int,
        width: int,
        next_transitions: StepTransitions = None,
    ) -> LookaheadBuffer:
        """Return a buffer with the pending steps, ``free_rows`` more rows and ``width`` states.

        It also has the capacity for ``next_transitions``. The last step is kept even if it is
        committed, because its scores tell a dead end at the end of the sequence.
        """
        first_step = max(min(committed_count, step_count - 1), self.first_step)
        kept_rows = slice(first_step - self.first_step, step_count - self.first_step)
        kept_count = step_count - first_step
        kept_transitions = self.get_step_transitions(kept_rows.start, kept_rows.stop)
        kept_bytes = self._count_bytes(kept_count, width, kept_transitions)
        buffer = LookaheadBuffer(
            self._trellis,
            (kept_count + max(free_rows, kept_count, _MIN_FREE_ROWS), width),
            first_step,
            self._memory_limit,
            keeps_backpointers=self.keeps_backpointers,
            is_mapped=_CAPACITY_FACTOR * kept_bytes > max(self._memory_limit, _MIN_MAPPED_BYTES),
        )
        old_width = self.emission_scores.shape[1]
        buffer.emission_scores[:kept_count, :old_width] = self.emission_scores[kept_rows]
        buffer.emission_scores[:kept_count, old_width:] = -np.inf
        if self.keeps_backpointers:
            backpointers = buffer.traceback.backpointers
            backpointers[:kept_count, :old_width] = self.traceback.backpointers[kept_rows]
            backpointers[:kept_count, old_width:] = 0
        if kept_transitions is not None or next_transitions is not None:
            buffer._allocate_transitions(kept_transitions, next_transitions)
            buffer.write_transitions(0, kept_transitions)
        return buffer

    def _count_bytes(self, row_count: int, width: int, transitions: StepTransitions) -> int:
        """Count the bytes of the scores and transitions of some rows, which dominate the rest."""
        byte_count = row_count * width * self.emission_scores.itemsize
        if isinstance(transitions, CsrTransitions):
            edge_bytes = transitions.targets.itemsize + transitions.weights.itemsize
            return byte_count + transitions.offsets.nbytes + edge_bytes * _count_edges(transitions)
        return byte_count if transitions is None else byte_count + transitions.nbytes

    def _allocate_transitions(
        self, kept_transitions: StepTransitions, next_transitions: StepTransitions
    ) -> None:
        row_count, width = self.emission_scores.shape
        template = next_transitions if kept_transitions is None else kept_transitions
        transitions: Any
        if isinstance(template, np.ndarray):
            evidence = self.allocate_array((row_count, template.shape[1]), template.dtype)
            transitions = self._trellis.get_transitions(self.first_step, row_count, evidence)
        else:
            next_count = _count_edges(next_transitions)
            extra_count = min(_MIN_FREE_ROWS * next_count, _MAX_EXTRA_EDGES)
            edge_count = 2 * _count_edges(kept_transitions) + next_count + extra_count
            transitions = CsrTransitions(
                self.allocate_array((row_count * width + 1,), np.int64),
                self.allocate_array((edge_count,), np.uint32),
                self.allocate_array((edge_count,), np.float64),
                width,
            )
            transitions.offsets[0] = 0
        transposed = self._trellis.transpose_transitions(transitions)
        self._set_transitions(transitions, transitions, transposed)


def _count_edges(transitions: StepTransitions) -> int:
    if isinstance(transitions, CsrTransitions):
        return int(transitions.offsets[-1] - transitions.offsets[0])
    return 0


def _copy_csr_steps(source: CsrTransitions, destination: CsrTransitions, row: int) -> None:
    """Copy all the steps of ``source`` to ``row`` of ``destination``, which may be wider."""
    old_width = source.per_step
    new_width = destination.per_step
    source_edges = slice(source.offsets[0], source.offsets[-1])
    first_edge = destination.offsets[row * new_width]
    destination_edges = slice(first_edge, first_edge + _count_edges(source))
    destination.targets[destination_edges] = source.targets[source_edges]
    destination.weights[destination_edges] = source.weights[source_edges]
    # ``[step, state]`` is the end of that state's list. The added states get empty lists.
    old_ends = source.offsets[1:].reshape(-1, old_width)
    new_ends = destination.offsets[1:].reshape(-1, new_width)[row : row + len(old_ends)]
    np.add(old_ends, first_edge - source_edges.start, out=new_ends[:, :old_width])
    if new_width > old_width:
        np.add(old_ends[:, -1:], first_edge - source_edges.start, out=new_ends[:, old_width:])

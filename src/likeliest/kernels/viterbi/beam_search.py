"""Beam search, which expands only the best few states of each step.

The states in the beam occupy *slots*, in order of decreasing score. The lower state wins a tie.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.layouts import Block
from likeliest.kernels.viterbi import simd_states
from likeliest.kernels.viterbi.lookahead import NO_STATE, Window

# The last axis of a ``(steps, slots, 2)`` history: a slot's parent slot, and its state.
PARENT_CHANNEL = 0
STATE_CHANNEL = 1

# A discount factor that underflowed to 0 would turn -inf into NaN.
_MIN_DISCOUNT_FACTOR = 1e-300


class BeamWorkspace(NamedTuple):
    """The beam, and the scratch for advancing it.

    Attributes:
        slot_states: ``(slots,)``.
        slot_scores: ``(slots,)``, relative to slot 0.
        slot_parents: ``(slots,)``; the slot at the previous step on each slot's path.
        first_states: ``(2, slots)``; in a window, the first state on each slot's path, for even
            and odd steps.
        candidates: ``(padded states,)``; a list of the states that one step reaches.
        candidate_scores: ``(padded states,)``, by state. All are -inf between steps.
        candidate_parents: ``(padded states,)``; the slot that gives each state its score.
    """

    slot_states: IntArray
    slot_scores: FloatArray
    slot_parents: IntArray
    first_states: IntArray
    candidates: IntArray
    candidate_scores: FloatArray
    candidate_parents: IntArray


def make_beam_workspace(padded_state_count: int, beam_width: int) -> BeamWorkspace:
    """Allocate the workspace of a beam with ``beam_width`` slots."""
    return BeamWorkspace(
        slot_states=np.empty(beam_width, np.int64),
        slot_scores=np.empty(beam_width),
        slot_parents=np.empty(beam_width, np.int64),
        first_states=np.empty((2, beam_width), np.int64),
        candidates=np.empty(padded_state_count, np.int64),
        candidate_scores=np.full(padded_state_count, -np.inf),
        candidate_parents=np.empty(padded_state_count, np.int64),
    )


@inline
def _is_worse(scores: FloatArray, first: int, second: int) -> bool:
    return bool(
        scores[first] < scores[second] or (scores[first] == scores[second] and first > second)
    )


@inline
def _sift_down(heap: IntArray, heap_size: int, index: int, scores: FloatArray) -> None:
    """Restore, below ``index``, a binary heap of states whose root is the worst."""
    while 2 * index + 1 < heap_size:
        child = 2 * index + 1
        child += child + 1 < heap_size and _is_worse(scores, heap[child + 1], heap[child])
        if not _is_worse(scores, heap[child], heap[index]):
            return
        heap[index], heap[child] = heap[child], heap[index]
        index = child


@inline
def _sort_best_first(states: IntArray, count: int, best_count: int, scores: FloatArray) -> None:
    """Move the ``best_count`` best of ``states[:count]`` to the start, in order, by heapsort."""
    for index in range(best_count // 2, -1, -1):
        _sift_down(states, best_count, index, scores)
    for index in range(best_count, count):
        if _is_worse(scores, states[0], states[index]):
            states[0], states[index] = states[index], states[0]
            _sift_down(states, best_count, 0, scores)
    for heap_size in range(best_count - 1, 0, -1):
        states[0], states[heap_size] = states[heap_size], states[0]
        _sift_down(states, heap_size, 0, scores)


@inline
def _list_initial_states(initial_scores: FloatArray, workspace: BeamWorkspace) -> int:
    """Make every allowed first state a candidate, and return their number."""
    candidate_count = 0
    for state in range(len(initial_scores)):
        if initial_scores[state] > -np.inf:
            workspace.candidate_scores[state] = initial_scores[state]
            workspace.candidate_parents[state] = 0
            workspace.candidates[candidate_count] = state
            candidate_count += 1
    return candidate_count


@inline
def _expand_slots(
    transitions: CsrTransitions, row: int, factor: float, slot_count: int, workspace: BeamWorkspace
) -> int:
    """Make every successor of the beam's states a candidate, and return their number."""
    slot_states = workspace.slot_states
    scores = workspace.candidate_scores
    parents = workspace.candidate_parents
    candidate_count = 0
    for slot in range(slot_count):
        source = slot_states[slot]
        source_score = workspace.slot_scores[slot]
        list_index = row * transitions.per_step + source
        for edge in range(transitions.offsets[list_index], transitions.offsets[list_index + 1]):
            target = transitions.targets[edge]
            score = source_score + factor * transitions.weights[edge]
            if scores[target] == -np.inf < score:
                workspace.candidates[candidate_count] = target
                candidate_count += 1
            if score > scores[target] or (
                score == scores[target] > -np.inf and source < slot_states[parents[target]]
            ):
                scores[target] = score
                parents[target] = slot
    return candidate_count


@inline
def _advance_beam(
    block: Block,
    transitions: CsrTransitions,
    row: int,
    factor: float,
    initial_scores: FloatArray,
    slot_count: int,
    workspace: BeamWorkspace,
) -> tuple[int, float]:
    """Advance ``slot_count`` slots into ``row``, whose scores are multiplied by ``factor``.

    With no slots, a path begins from ``initial_scores``. Returns the new number of slots, which is
    0 if the row is infeasible, and the score that was subtracted from them all.
    """
    if slot_count:
        candidate_count = _expand_slots(transitions, row, factor, slot_count, workspace)
    else:
        candidate_count = _list_initial_states(initial_scores, workspace)
    candidates = workspace.candidates
    scores = workspace.candidate_scores
    emissions = block.score_table[block.row_indices[row]]
    # As in the exact decoder, the maximum is subtracted from the emissions before they are added.
    max_score = -np.inf
    for state in candidates[:candidate_count]:
        emission = factor * emissions[block.emission_indices[state]]
        max_score = max(max_score, scores[state] + emission)
    slot_count = 0
    residual_max = 0.0
    if max_score > -np.inf:
        for state in candidates[:candidate_count]:
            scores[state] += factor * emissions[block.emission_indices[state]] - max_score
        best_count = min(candidate_count, len(workspace.slot_scores))
        _sort_best_first(candidates, candidate_count, best_count, scores)
        residual_max = scores[candidates[0]]
        while slot_count < best_count and scores[candidates[slot_count]] > -np.inf:
            state = candidates[slot_count]
            workspace.slot_states[slot_count] = state
            workspace.slot_scores[slot_count] = scores[state] - residual_max
            workspace.slot_parents[slot_count] = workspace.candidate_parents[state]
            slot_count += 1
    for state in candidates[:candidate_count]:
        scores[state] = -np.inf
    return slot_count, max_score + residual_max


@kernel
def run_beam_forward(
    block: Block,
    transitions: CsrTransitions,
    initial_scores: FloatArray,
    slot_count: int,
    history: IntArray,
    workspace: BeamWorkspace,
) -> tuple[int, int, float, float]:
    """Advance the workspace's first ``slot_count`` slots over all rows of a block.

    ``history`` receives ``(rows, slots, 2)`` parents and states, with zeros in unused slots.

    Returns:
        The row at which the beam empties, or else the number of rows; the new number of slots; and
        the score increment with its compensation.
    """
    total = compensation = 0.0
    row_count = len(block.row_indices)
    for row in range(row_count):
        slot_count, increment = _advance_beam(
            block, transitions, row, 1.0, initial_scores, slot_count, workspace
        )
        if not slot_count:
            return row, slot_count, total, compensation
        for slot in range(slot_count):
            history[row, slot, PARENT_CHANNEL] = workspace.slot_parents[slot]
            history[row, slot, STATE_CHANNEL] = workspace.slot_states[slot]
        for slot in range(slot_count, history.shape[1]):
            history[row, slot, PARENT_CHANNEL] = 0
            history[row, slot, STATE_CHANNEL] = 0
        total, compensation = simd_states.add_compensated(total, compensation, increment)
    return row_count, slot_count, total, compensation


@kernel
def decode_windows_with_beam(
    block: Block,
    transitions: CsrTransitions,
    window: Window,
    stop: int,
    last_state: int,
    initial_scores: FloatArray,
    workspace: BeamWorkspace,
    path: IntArray,
) -> int:
    """Fill ``path[window.start:stop]`` by Approximate Peek Search, with one window for each row.

    Returns the first row in whose window the beam empties, or ``stop``.
    """
    for start in range(window.start, stop):
        previous_first_states = workspace.first_states[0]
        first_states = workspace.first_states[1]
        slot_count = 0 if last_state == NO_STATE else 1
        workspace.slot_states[0] = last_state
        workspace.slot_scores[0] = 0.0
        factor = 1.0
        for row in range(start, start + window.length):
            slot_count, _ = _advance_beam(
                block, transitions, row, factor, initial_scores, slot_count, workspace
            )
            if not slot_count:
                return start
            previous_first_states, first_states = first_states, previous_first_states
            for slot in range(slot_count):
                if row == start:
                    first_states[slot] = workspace.slot_states[slot]
                else:
                    first_states[slot] = previous_first_states[workspace.slot_parents[slot]]
            factor = max(factor * window.discount, _MIN_DISCOUNT_FACTOR)
        last_state = first_states[0]
        path[start] = last_state
    return stop

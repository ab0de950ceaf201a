"""The kernels of the Steered method.

An unconstrained forward pass gives the best survivor at each step. While that survivor passes
through the last committed state, its next state is the one to commit. Otherwise the window is
searched, with the forward scores as the scores of its last state.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.layouts import BATCHED_BLOCK_WIDTH, BatchedTransitions, Block
from likeliest.kernels.simd import (
    LANES,
    broadcast,
    count_trailing_zeros,
    extract_lane,
    iota,
    load,
    movemask,
    pad_count,
    store,
    transpose,
    where,
)
from likeliest.kernels.viterbi import simd_states
from likeliest.kernels.viterbi.lookahead import (
    NO_STATE,
    BatchedWindowWorkspace,
    Window,
    WindowWorkspace,
    compute_lane_policies,
    copy_emission_scores_inline,
    make_batched_window_workspace,
    score_path_inline,
    search_window,
)
from likeliest.kernels.viterbi.segments import Segments
from likeliest.kernels.viterbi.transition_lookup import TransitionsBySource

# In ``TracebackState.best_path``, for a row that has not been traced.
UNKNOWN_STATE = -1

# Testing these first steps for a match with the cached path would be an unpredictable branch.
_UNCONDITIONAL_TRACEBACK_STEPS = 3

# The first pending row, the first new row and the last committed state. These two are plain tuples
# because every push makes one of each.
type SteeredPosition = tuple[int, int, int]
# The first pending row and the last committed state afterwards, and the score of the committed
# steps with its compensation. The score is NaN if a step is infeasible or a window has no path.
type SteeredResult = tuple[int, int, float, float]


class TracebackState(NamedTuple):
    """Arrays with one row for each step of a lookahead buffer.

    Attributes:
        backpointers: ``(rows, padded states)``, from the unconstrained forward pass.
        best_path: ``(rows,)``; a cache of the best survivor's states, or ``UNKNOWN_STATE``.
        path: ``(rows,)``; the committed states.
    """

    backpointers: IntArray
    best_path: IntArray
    path: IntArray


class SteeredWorkspace(NamedTuple):
    """Scratch for ``steer_segments``.

    Attributes:
        window: For searching one window.
        final_scores: ``(padded states,)``, for that window. The padding stays -inf.
        batched: For searching one window in each lane.
        policies: ``(1, policy width, lanes)``, for those windows.
    """

    window: WindowWorkspace
    final_scores: FloatArray
    batched: BatchedWindowWorkspace
    policies: IntArray


def make_steered_workspace(
    block: Block, state_count: int, window: WindowWorkspace
) -> SteeredWorkspace:
    """Allocate the scratch for the windows of ``block``, around an existing ``window``."""
    policy_width = pad_count(state_count, BATCHED_BLOCK_WIDTH)
    return SteeredWorkspace(
        window=window,
        final_scores=np.full(len(block.emission_indices), -np.inf),
        batched=make_batched_window_workspace(block, state_count),
        policies=np.empty((1, policy_width, LANES), window.policy.dtype),
    )


@inline
def _update_best_path(traceback: TracebackState, row: int, best_state: int, first_row: int) -> None:
    """Trace back from ``best_state`` at ``row`` until ``first_row`` or the cached path."""
    backpointers, best_path, _ = traceback
    state = np.uint64(best_state)
    for _step in range(min(_UNCONDITIONAL_TRACEBACK_STEPS, row - first_row)):
        best_path[np.uint64(row)] = state
        state = np.uint64(backpointers[np.uint64(row), state])
        row -= 1
    while row > first_row and best_path[np.uint64(row)] != np.int64(state):
        best_path[np.uint64(row)] = state
        state = np.uint64(backpointers[np.uint64(row), state])
        row -= 1
    best_path[np.uint64(row)] = state


@inline
def _find_best_state(scores: FloatArray) -> int:
    """Return the lowest state whose normalized score is the maximum, 0."""
    for state in range(0, len(scores), LANES):
        best_mask = movemask(load(scores, state, LANES) >= 0.0)
        if best_mask:
            return int(state + count_trailing_zeros(best_mask))
    return 0


@inline
def _commit_best_survivor(traceback: TracebackState, row: int, last_state: int) -> bool:
    """Put the best survivor's state at ``row`` in the path; False if it skips ``last_state``."""
    state = traceback.best_path[np.uint64(row)]
    traceback.path[np.uint64(row)] = state
    return bool(
        last_state == NO_STATE
        or traceback.backpointers[np.uint64(row), np.uint64(state)] == last_state
    )


@kernel
def steer_steps(
    block: Block,
    start: int,
    stop: int,
    backward_block: Block,
    transitions: TransitionsBySource,
    traceback: TracebackState,
    position: SteeredPosition,
    latency: int,
    scores: FloatArray,
    initial_scores: FloatArray,
    workspace: WindowWorkspace,
) -> SteeredResult:
    """Buffer rows ``start`` to ``stop`` of a block one by one, committing the steps that fall due.

    ``scores`` are the unconstrained forward scores, and are advanced in place.
    """
    first_pending_row, row, previous_state = position
    pending_row = first_pending_row
    last_state = previous_state
    width = len(scores)
    emission_scores = backward_block.score_table
    copy_emission_scores_inline(block, start, stop, emission_scores, row)
    for block_row in range(start, stop):
        is_first_step = last_state == NO_STATE and row == pending_row
        stop_row, _, _ = simd_states.run_viterbi_forward(
            block,
            block_row,
            block_row + 1,
            is_first_step,
            scores,
            workspace.scratch,
            traceback.backpointers,
            row * width,
        )
        if stop_row == block_row:
            return pending_row, last_state, np.nan, 0.0
        _update_best_path(traceback, row, _find_best_state(scores), pending_row)
        if row - pending_row == latency:
            has_path = _commit_best_survivor(traceback, pending_row, last_state)
            if not has_path:
                has_path = search_window(
                    backward_block,
                    transitions,
                    Window(pending_row, latency + 1, latency + 1, 1, 1.0),
                    last_state,
                    initial_scores,
                    scores,
                    workspace,
                    traceback.path,
                )
            if not has_path:
                return pending_row, last_state, np.nan, 0.0
            last_state = traceback.path[pending_row]
            pending_row += 1
        row += 1
    total, compensation = score_path_inline(
        emission_scores,
        transitions,
        previous_state,
        initial_scores,
        traceback.path,
        first_pending_row,
        pending_row,
    )
    return pending_row, last_state, total, compensation


@inline
def _unpack_segments(
    segments: Segments, traceback: TracebackState, first_row: int, offsets: IntArray
) -> None:
    """Copy the segments' backpointers in step order, and each step's best state to the path."""
    segment_length, segment_width, _ = segments.backpointers.shape
    state_count = segments.checkpoints.shape[1]
    width = traceback.backpointers.shape[1]
    store(offsets, 0, iota(LANES) * LANES)
    for row in range(segment_length):
        best_states = broadcast(0, LANES)
        for state in range(state_count - 1, -1, -1):
            scores = load(segments.checkpoints, ((row + 1) * state_count + state) * LANES, LANES)
            best_states = where(scores >= 0.0, state, best_states)
        for lane in range(LANES):
            path_row = np.uint64(first_row + lane * segment_length + row)
            traceback.path[path_row] = extract_lane(best_states, lane)
        for state in range(0, state_count, LANES):
            transpose(
                segments.backpointers,
                (row * segment_width + state) * LANES,
                offsets,
                traceback.backpointers,
                (first_row + row) * width + state,
                segment_length * width,
            )


@inline
def _load_lane_windows(
    segments: Segments,
    state_count: int,
    first_start: int,
    last_start: int,
    end_index: int,
    workspace: BatchedWindowWorkspace,
) -> None:
    """Set up windows from row ``first_start`` on, of which the first ends at step ``end_index``.

    ``end_index`` counts from the start of the segments. Lanes past ``last_start`` are not used.
    """
    segment_length = len(segments.backpointers)
    segment, row = divmod(end_index, segment_length)
    for lane in range(LANES):
        workspace.starts[lane] = min(first_start + lane, last_start)
        for state in range(state_count):
            score = segments.checkpoints[row + 1, state, segment]
            workspace.final_scores[state * LANES + lane] = score
        row += 1
        if row == segment_length:
            segment = min(segment + 1, LANES - 1)
            row = 0


@kernel
def steer_segments(
    segments: Segments,
    backward_block: Block,
    transitions: TransitionsBySource,
    transposed: BatchedTransitions,
    traceback: TracebackState,
    position: SteeredPosition,
    latency: int,
    workspace: SteeredWorkspace,
) -> SteeredResult:
    """Do the work of ``steer_steps`` for buffered rows whose forward pass ran in SIMD lanes.

    ``segments`` has a checkpoint after every step, and some state is already committed. With few
    states, eight windows cost as much as one, and a path that has left the best survivor tends to
    need the next windows too; so those are searched together.
    """
    first_pending_row, first_new_row, previous_state = position
    window_workspace, final_scores, batched_workspace, policies = workspace
    pending_row = first_pending_row
    last_state = previous_state
    segment_length = len(segments.backpointers)
    state_count = segments.checkpoints.shape[1]
    stop_row = first_new_row + segment_length * LANES
    policy_row = -LANES  # The start of the window in lane 0 of ``policies``.
    path = traceback.path
    _unpack_segments(segments, traceback, first_new_row, batched_workspace.offsets)
    for row in range(first_new_row, stop_row):
        _update_best_path(traceback, row, path[np.uint64(row)], pending_row)
        if row - pending_row < latency:
            continue
        if not _commit_best_survivor(traceback, pending_row, last_state):
            window = Window(pending_row, latency + 1, latency + 1, 1, 1.0)
            if len(transposed.unrolled):
                if pending_row >= policy_row + LANES:
                    policy_row = pending_row
                    _load_lane_windows(
                        segments,
                        len(transposed.unrolled),
                        pending_row,
                        stop_row - 1 - latency,
                        row - first_new_row,
                        batched_workspace,
                    )
                    compute_lane_policies(
                        transposed, backward_block, window, batched_workspace, policies, 0
                    )
                path[pending_row] = policies[0, last_state, pending_row - policy_row]
                has_path = path[pending_row] < state_count
            else:
                segment, segment_row = divmod(row - first_new_row, segment_length)
                for state in range(state_count):
                    final_scores[state] = segments.checkpoints[segment_row + 1, state, segment]
                has_path = search_window(
                    backward_block,
                    transitions,
                    window,
                    last_state,
                    final_scores,  # in place of initial scores, which are not read
                    final_scores,
                    window_workspace,
                    path,
                )
            if not has_path:
                return pending_row, last_state, np.nan, 0.0
        last_state = path[np.uint64(pending_row)]
        pending_row += 1
    total, compensation = score_path_inline(
        backward_block.score_table,
        transitions,
        previous_state,
        final_scores,  # in place of initial scores, which are not read
        path,
        first_pending_row,
        pending_row,
    )
    return pending_row, last_state, total, compensation

"""Viterbi decoding in the pruned layout that stores each step's scores instead of backpointers.

A product that finds only the maxima takes less than half the instructions. The traceback then
recomputes the one backpointer of each step that it follows, from the stored scores and the weights
into the current state. It repeats the product's additions, so the path is bit-identical.

``incoming_weights`` is the ``(states, padded states)`` matrix, indexed by target and then source.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import (
    LANES,
    broadcast,
    count_trailing_zeros,
    extract_lane,
    load,
    make_aligned_array,
    movemask,
    reduce_max,
)
from likeliest.kernels.viterbi import simd_states
from likeliest.kernels.viterbi.segments import Segments
from likeliest.kernels.viterbi.short_sequences import BoundaryScores
from likeliest.kernels.viterbi.simd_states import SCORES_ROW, add_compensated, update_maximum
from likeliest.kernels.viterbi.traceback import find_best_final_state

# Storing scores stops paying if a larger fraction of a window needs all of its backpointers.
_MAX_RECOMPUTED_FRACTION = 0.4


class HistoryWorkspace(NamedTuple):
    """The scratch memory of this module's kernels.

    Attributes:
        score_rows: The score workspace of ``simd_states``.
        history: ``(rows, padded states)``, the normalized scores before each step of a window.
        survivors: ``(padded states,)``, the distinct states of the survivors at one step.
        visit_steps: ``(padded states,)``, the last step for which each state became a survivor.
    """

    score_rows: FloatArray
    history: FloatArray
    survivors: IntArray
    visit_steps: IntArray


def make_history_workspace(row_count: int, padded_state_count: int) -> HistoryWorkspace:
    """Allocate the workspace for one kernel call, with windows of ``row_count`` steps."""
    return HistoryWorkspace(
        np.empty(simd_states.get_workspace_size(padded_state_count)),
        make_aligned_array(row_count * padded_state_count).reshape(row_count, -1),
        np.empty(padded_state_count, np.int64),
        np.full(padded_state_count, -1),
    )


@inline
def _find_best_source(
    incoming_weights: FloatArray, history: FloatArray, row: int, target: int
) -> int:
    """Return the backpointer of ``target``, which must be reachable, at a row of ``history``."""
    width = history.shape[1]
    best_scores = broadcast(-np.inf, LANES)
    best_offsets = broadcast(0, LANES)
    for source in range(0, width, LANES):
        weights = load(incoming_weights, target * width + source, LANES)
        candidate_scores = weights + load(history, row * width + source, LANES)
        best_scores, best_offsets = update_maximum(
            candidate_scores, source, best_scores, best_offsets
        )
    best_lanes = movemask(best_scores >= reduce_max(best_scores))
    best_source = width
    while best_lanes:
        lane = count_trailing_zeros(best_lanes)
        best_lanes &= best_lanes - 1
        best_source = min(extract_lane(best_offsets, lane) + lane, best_source)
    return best_source


@kernel
def _run_forward(
    block: Block,
    start: int,
    stop: int,
    scores: FloatArray,
    score_rows: FloatArray,
    table: FloatArray | IntArray,
    offset: int,
) -> tuple[int, float, float]:
    """Call ``run_viterbi_forward`` without inlining. ``table`` receives scores or backpointers."""
    return simd_states.run_viterbi_forward(
        block, start, stop, False, scores, score_rows, table, offset
    )


@inline
def _fill_backpointers(
    block: Block,
    incoming_weights: FloatArray,
    start: int,
    stop: int,
    scores: FloatArray,
    workspace: HistoryWorkspace,
    backpointers: IntArray,
) -> int:
    """Compute the backpointers that the survivors use in a window, whose last scores are given.

    Whole rows are recomputed, which destroys their history, until the survivors coalesce. Each
    earlier row gets a single backpointer. Returns the number of whole rows.
    """
    score_rows, history, survivors, visit_steps = workspace
    survivor_count = 0
    for state in range(len(scores)):
        survivors[survivor_count] = state
        survivor_count += scores[state] > -np.inf
    step = stop - 1
    while survivor_count > 1 and step >= start:
        offset = step * len(scores)
        _run_forward(block, step, step + 1, history[step - start], score_rows, backpointers, offset)
        parent_count = 0
        for index in range(survivor_count):
            parent = backpointers[step, np.uint64(survivors[index]), 0]
            survivors[np.uint64(parent_count)] = parent
            parent_count += visit_steps[parent] != step
            visit_steps[parent] = step
        survivor_count = parent_count
        step -= 1
    state = survivors[0]
    for row in range(step - start, -1, -1):
        source = _find_best_source(incoming_weights, history, row, state)
        backpointers[start + row, np.uint64(state), 0] = source
        state = source
    return stop - 1 - step


@kernel
def run_windows(
    block: Block,
    incoming_weights: FloatArray,
    segments: Segments,
    scores: FloatArray,
    workspace: HistoryWorkspace,
) -> tuple[float, float]:
    """Fill a single segment as ``run_segments`` does, one window of history at a time.

    Up to the step at which the survivors coalesce, only their own backpointers are valid. A
    window's length must be a multiple of the checkpoint interval. ``scores`` advances in place.

    Returns:
        The block's score increment, which is not finite if there is no path, and its compensation.
    """
    backpointers, checkpoints, score_increments, checkpoint_interval = segments
    score_rows, history, _, _ = workspace
    width = len(scores)
    current_scores = simd_states.get_workspace_row(score_rows, SCORES_ROW, width)
    simd_states.copy_scores(scores, current_scores)
    total = 0.0
    compensation = 0.0
    stores_scores = True
    window_start = 0
    for interval in range(len(checkpoints)):
        for state in range(checkpoints.shape[1]):
            checkpoints[interval, state, 0] = current_scores[state]
        if interval == len(score_increments):
            break
        start = interval * checkpoint_interval
        stop = min(start + checkpoint_interval, len(backpointers))
        if stores_scores:
            offset = (start - window_start) * width
            result = _run_forward(block, start, stop, current_scores, score_rows, history, offset)
        else:
            result = _run_forward(
                block, start, stop, current_scores, score_rows, backpointers, start * width
            )
        stop_step, increment, increment_compensation = result
        if stop_step < stop:
            return np.nan, 0.0
        score_increments[interval, 0, 0] = increment
        score_increments[interval, 1, 0] = increment_compensation
        compensation += increment_compensation
        total, compensation = add_compensated(total, compensation, increment)
        if stores_scores and stop == min(window_start + len(history), len(backpointers)):
            recomputed_count = _fill_backpointers(
                block, incoming_weights, window_start, stop, current_scores, workspace, backpointers
            )
            stores_scores = recomputed_count <= _MAX_RECOMPUTED_FRACTION * len(history)
            window_start = stop
    simd_states.copy_scores(current_scores, scores)
    return total, compensation


@kernel
def decode_each_sequence(
    incoming_weights: FloatArray,
    block: Block,
    boundary_scores: BoundaryScores,
    sequence_offsets: IntArray,
    workspace: HistoryWorkspace,
    path: IntArray,
    path_scores: FloatArray,
) -> None:
    """Compute what ``decode_simd_batch`` does, one sequence at a time. Each must fit a window."""
    initial_scores, final_scores, tie_order = boundary_scores
    score_rows, history, _, _ = workspace
    width = len(initial_scores)
    scores = simd_states.get_workspace_row(score_rows, SCORES_ROW, width)
    for index in range(len(path_scores)):
        start = sequence_offsets[index]
        stop = sequence_offsets[index + 1]
        path_scores[index] = -np.inf
        simd_states.copy_scores(initial_scores, scores)
        stop_step, total, compensation = simd_states.run_viterbi_forward(
            block, start, stop, True, scores, score_rows, history, 0
        )
        if stop_step < stop:
            continue
        state, last_score = find_best_final_state(scores, 1, final_scores, tie_order)
        for step in range(stop - 1, start, -1):
            path[step] = state
            state = _find_best_source(incoming_weights, history, step - start, state)
        path[start] = state
        total, compensation = add_compensated(total, compensation, last_score)
        path_scores[index] = total + compensation

"""Traceback: the recovery of a path from backpointers.

A backpointer table is ``(rows, padded states, segments)``. Step t is row ``t % rows`` of segment
``t // rows``, and holds for each state its predecessor at step t - 1 on the best path to it. A
sequential forward pass has one segment.
"""

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import gil_kernel, inline
from likeliest.kernels.simd import LANES


@inline
def trace_back_inline(
    backpointers: IntArray, start: int, stop: int, state: int, path: IntArray, stop_on_merge: bool
) -> int:
    """Fill ``path[start:stop]`` backwards, given the ``state`` at step ``stop - 1``.

    If ``stop_on_merge``, ``path[start:stop]`` must already be a path along these backpointers. The
    traceback then ends at the first step where the two agree, because all earlier steps agree too.

    Returns:
        The state at step ``start - 1``.
    """
    row_count = len(backpointers)
    segment, row = divmod(stop - 1, row_count)
    for step in range(stop - 1, start - 1, -1):
        if stop_on_merge and path[np.uint64(step)] == state:
            return int(backpointers[start % row_count, path[start], start // row_count])
        path[np.uint64(step)] = state
        state = backpointers[np.uint64(row), np.uint64(state), np.uint64(segment)]
        row -= 1
        if row < 0:
            segment -= 1
            row = row_count - 1
    return state


@gil_kernel
def trace_back(
    backpointers: IntArray, start: int, stop: int, state: int, path: IntArray, stop_on_merge: bool
) -> int:
    """Fill ``path[start:stop]`` backwards: the Python entry point of ``trace_back_inline``."""
    return trace_back_inline(backpointers, start, stop, state, path, stop_on_merge)


@inline
def trace_back_segments(
    backpointers: IntArray, end_scores: FloatArray, path: IntArray, lane_states: IntArray
) -> None:
    """Fill ``path`` with the best path through all segments, of which there are 1 or ``LANES``.

    ``end_scores`` is ``(states, segments)``, the scores after each segment's last step, and
    ``lane_states`` is ``(LANES,)`` scratch.

    Interleaved tracebacks hide each other's load latency, so each segment is first traced
    speculatively from its own best state. It is then traced again from the state that its successor
    requires, until the two paths merge.
    """
    row_count, _, segment_count = backpointers.shape
    for segment in range(segment_count):
        lane_states[segment] = 0
        for state in range(len(end_scores)):
            if end_scores[state, segment] > end_scores[lane_states[segment], segment]:
                lane_states[segment] = state
    if segment_count != LANES:
        trace_back_inline(backpointers, 0, row_count, lane_states[0], path, False)
        return
    for row in range(row_count - 1, -1, -1):
        for segment in range(LANES):
            current_state = np.uint64(lane_states[segment])
            path[np.uint64(segment * row_count + row)] = current_state
            lane_states[segment] = backpointers[np.uint64(row), current_state, segment]
    end_state = lane_states[-1]
    for segment in range(LANES - 2, -1, -1):
        start = segment * row_count
        end_state = trace_back_inline(backpointers, start, start + row_count, end_state, path, True)


@inline
def find_best_final_state(
    scores: FloatArray, stride: int, final_scores: FloatArray, tie_order: IntArray
) -> tuple[int, float]:
    """Maximize ``scores[state * stride] + final_scores[state]`` over the states in ``tie_order``.

    Returns the first state that attains the maximum and that maximum, or 0 and -inf if none can.
    """
    best_state = 0
    best_score = -np.inf
    for state in tie_order:
        score = scores[state * stride] + final_scores[state]
        if score > best_score:
            best_state = state
            best_score = score
    return best_state, best_score

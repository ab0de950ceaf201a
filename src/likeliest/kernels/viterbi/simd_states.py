"""The Viterbi recurrence with SIMD across the states of one sequence.

One step is ``apply_transitions`` followed by ``add_emissions_and_normalize``. ``simd_batch`` does
the same float operations on each state, so the two agree bit for bit, and a decoder can switch
between them at any step.

Score vectors are ``(padded states,)``, with -inf in the padding. After each step their maximum is
exactly 0, and the amount subtracted is that step's *score increment*.
"""

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline, inline_ir, kernel
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import (
    CACHE_LINE_BYTES,
    FLOAT_BYTES,
    LANES,
    Vector,
    broadcast,
    count_trailing_zeros,
    extract_lane,
    load,
    maximum,
    movemask,
    reduce_max,
    store,
)
from likeliest.kernels.viterbi.products import (
    apply_factors,
    apply_transitions,
    gather_or_load,
    get_factor_operands,
    update_maximum,
)

__all__ = [
    "SCORES_ROW",
    "add_compensated",
    "add_emissions_and_normalize",
    "apply_factors",
    "apply_transitions",
    "copy_scores",
    "find_infeasible_step",
    "gather_or_load",
    "get_factor_operands",
    "get_workspace_row",
    "get_workspace_size",
    "run_viterbi_forward",
    "update_maximum",
]

# The rows of a flat score workspace. ``run_viterbi_forward`` overwrites rows 1 and 2 only.
SCORES_ROW = 0
PREDICTED_SCORES_ROW = 1
SCRATCH_ROW = 2
_WORKSPACE_ROW_COUNT = 4

# The number of steps between checks of whether the best state has stayed the same.
_STABILITY_CHECK_INTERVAL = 8


def get_workspace_size(padded_state_count: int) -> int:
    """Return the float64 elements of a score workspace, including the slack for alignment."""
    return _WORKSPACE_ROW_COUNT * padded_state_count + LANES


@inline_ir
def get_workspace_row(workspace: FloatArray, row: int, row_length: int) -> FloatArray:
    """Return a ``(row_length,)`` view of a workspace. Row 0 starts at its first cache line."""
    alignment_bytes = -np.int64(workspace.ctypes.data) & (CACHE_LINE_BYTES - 1)
    start = alignment_bytes // FLOAT_BYTES + row * row_length
    return workspace[start : start + row_length]


@inline
def copy_scores(source: FloatArray, target: FloatArray) -> None:
    """Copy ``source[:len(target)]`` to ``target``, whose length is a multiple of ``LANES``."""
    for state in range(0, len(target), LANES):
        store(target, state, load(source, state, LANES))


@inline
def add_compensated(total: Vector, compensation: Vector, term: Vector) -> Vector:
    """Add ``term`` to the sum ``total + compensation`` by Knuth's two-sum, on scalars or vectors.

    Returns the new total, and the compensation plus the rounding error of this addition.
    """
    new_total = total + term
    rounded_term = new_total - total
    rounding_error = (total - (new_total - rounded_term)) + (term - rounded_term)
    return new_total, compensation + rounding_error


@inline
def add_emissions_and_normalize(
    block: Block,
    step: int,
    predicted_scores: FloatArray,
    emission_scores: FloatArray,
    scores: FloatArray,
    subtract_residual: bool,
) -> float:
    """Set ``scores`` to ``predicted_scores`` plus the emissions of ``step``, less their maximum.

    The maximum is subtracted from the emissions before they are added. A huge emission score
    therefore does not round away the differences among the predicted scores, even if the state
    that it favors is unreachable.

    Rounding leaves a residual maximum close to 0. It is subtracted too if ``subtract_residual``, a
    compile-time constant. Speculative segments need that to converge bit for bit, and lookahead
    windows do not. ``emission_scores`` is scratch.

    Returns:
        The score increment. It is -inf or NaN if no state is reachable.
    """
    row_offset = np.int64(block.row_indices[step]) * block.score_table.shape[1]
    lane_maxima = broadcast(-np.inf, LANES)
    for state in range(0, len(scores), LANES):
        emission = gather_or_load(block.score_table, row_offset, block.emission_indices, state)
        store(emission_scores, state, emission)
        lane_maxima = maximum(load(predicted_scores, state, LANES) + emission, lane_maxima)
    max_score = reduce_max(lane_maxima)
    lane_maxima = broadcast(-np.inf, LANES)
    for state in range(0, len(scores), LANES):
        emission = load(emission_scores, state, LANES)
        score = load(predicted_scores, state, LANES) + (emission - max_score)
        store(scores, state, score)
        lane_maxima = maximum(score, lane_maxima)
    if not subtract_residual:
        return max_score
    residual_max = reduce_max(lane_maxima)
    for state in range(0, len(scores), LANES):
        store(scores, state, load(scores, state, LANES) - residual_max)
    return max_score + residual_max


@inline
def _normalize_by_best_state(
    best_state: int, block: Block, step: int, predicted_scores: FloatArray, scores: FloatArray
) -> float:
    """Compute ``add_emissions_and_normalize`` in one pass, assuming ``best_state`` has both maxima.

    This takes the two reductions across states off the critical path of the next step.

    Returns:
        The score increment, or -inf if the assumption was wrong. ``scores`` is then invalid.
    """
    row_offset = np.int64(block.row_indices[step]) * block.score_table.shape[1]
    best_index = np.uint64(best_state)
    best_offset = row_offset + np.int64(block.emission_indices[best_index])
    best_emission = extract_lane(load(block.score_table, best_offset, 1), 0)
    max_score = predicted_scores[best_index] + best_emission
    residual_max = predicted_scores[best_index] + (best_emission - max_score)
    lane_maxima = broadcast(-np.inf, LANES)
    lane_residuals = broadcast(-np.inf, LANES)
    for state in range(0, len(scores), LANES):
        emission = gather_or_load(block.score_table, row_offset, block.emission_indices, state)
        predicted = load(predicted_scores, state, LANES)
        score = predicted + (emission - max_score)
        lane_maxima = maximum(predicted + emission, lane_maxima)
        lane_residuals = maximum(score, lane_residuals)
        store(scores, state, score - residual_max)
    if movemask(lane_maxima > max_score) | movemask(lane_residuals > residual_max):
        return -np.inf
    return max_score + residual_max


@inline
def run_viterbi_forward(
    block: Block,
    start: int,
    stop: int,
    is_first_step: bool,
    scores: FloatArray,
    workspace: FloatArray,
    backpointers: IntArray | FloatArray,
    offset: int,
) -> tuple[int, float, float]:
    """Advance ``scores`` in place over steps ``start`` to ``stop`` of a block.

    Args:
        block: The transitions and emission scores.
        start: The first step.
        stop: One past the last step.
        is_first_step: Step ``start`` begins a sequence. ``scores`` are then the initial scores, no
            transition leads into the step, and its backpointers are 0.
        scores: The ``(padded states,)`` normalized scores before step ``start``.
        workspace: At least ``get_workspace_size(len(scores))`` elements. ``scores`` may be its
            ``SCORES_ROW``.
        backpointers: Receives ``len(scores)`` entries for each step; see ``products``.
        offset: The flat offset in ``backpointers`` of the entries of step ``start``.

    Returns:
        The stop step, the sum of the score increments, and its compensation. The stop step is
        ``stop``, or else the first step at which no state is reachable; ``scores`` is then invalid.
    """
    padded_state_count = len(scores)
    predicted_scores = get_workspace_row(workspace, PREDICTED_SCORES_ROW, padded_state_count)
    scratch = get_workspace_row(workspace, SCRATCH_ROW, padded_state_count)
    total = 0.0
    compensation = 0.0
    best_state = 0
    best_state_is_stable = False
    for step in range(start, stop):
        if is_first_step and step == start:
            copy_scores(scores, predicted_scores)
            for state in range(0, padded_state_count, LANES):
                store(backpointers, offset + state, broadcast(backpointers.dtype.type(0), LANES))
        else:
            row_offset = offset + (step - start) * padded_state_count
            apply_transitions(
                block.transitions, step, scores, predicted_scores, scratch, backpointers, row_offset
            )
        increment = -np.inf
        if best_state_is_stable:
            increment = _normalize_by_best_state(best_state, block, step, predicted_scores, scores)
        if not increment > -np.inf:  # The negation also catches NaN.
            best_state_is_stable = False
            increment = add_emissions_and_normalize(
                block, step, predicted_scores, scratch, scores, True
            )
            if not increment > -np.inf:
                return step, total, compensation
            if step % _STABILITY_CHECK_INTERVAL == 0:
                best_state_is_stable = scores[best_state] == 0
                for state in range(0, padded_state_count, LANES):
                    best_lanes = movemask(load(scores, state, LANES) >= 0.0)
                    if best_lanes:
                        best_state = state + count_trailing_zeros(best_lanes)
        total, compensation = add_compensated(total, compensation, increment)
    return stop, total, compensation


@kernel
def find_infeasible_step(
    block: Block,
    start: int,
    stop: int,
    is_first_step: bool,
    scores: FloatArray,
    workspace: FloatArray,
    backpointers: IntArray,
) -> int:
    """Advance ``scores`` like ``run_viterbi_forward``, and return only the stop step.

    ``backpointers`` is scratch for one step.
    """
    for step in range(start, stop):
        starts_sequence = is_first_step and step == start
        stop_step, _, _ = run_viterbi_forward(
            block, step, step + 1, starts_sequence, scores, workspace, backpointers, 0
        )
        if stop_step == step:
            return step
    return stop

"""The forward recursion of a filter, with one segment of a block in each SIMD lane.

Lane 0 continues the true forward variables. Each other lane starts from uniform ones, some steps
before its segment. The caller verifies that they have converged by the segment's start.

Every nonzero probability is raised to ``PROBABILITY_FLOOR``. A lane in which that could matter is
reported as inaccurate. A vector of variables is laid out ``[state, lane]``.
"""

import math
from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.exponential import exp
from likeliest.kernels.forward_backward.expected_counts import MIN_POSTERIOR
from likeliest.kernels.forward_backward.scaled_simd import PROBABILITY_FLOOR
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.layouts import BatchedTransitions, Block
from likeliest.kernels.logarithm import log
from likeliest.kernels.simd import (
    LANES,
    Vector,
    broadcast,
    extract_lane,
    gather,
    iota,
    load,
    load_strided,
    maximum,
    minimum,
    movemask,
    store,
    where,
)
from likeliest.kernels.viterbi import simd_batch

_LOG_FLOOR = math.log(PROBABILITY_FLOOR)
# Above these two limits, the floor changes a predicted probability by a factor below 1e-20.
_MIN_TOTAL = 1e-20
_MIN_PREDICTED = 1e-60
_OUTPUT_VECTOR_WIDTH = 4


class SegmentParameters(NamedTuple):
    """What the recursion needs beside the transitions and a block.

    Attributes:
        initial_weights: ``(states,)``, the weights of a sequence's first state.
        log_divisors: The logs of the divisors of the initial and the transition weights.
        model_states: The int32 model state of each internal state; empty for the identity.
        row_maxima: If empty, the block's table holds log-scores. Otherwise it holds probabilities,
            with each row divided by its maximum, and these are the logs of those maxima.
        is_first_step: ``(steps,)``, 1.0 where a sequence starts; empty if none does.
        segment_length: The number of steps in each segment.
        overlap: The number of steps before its segment at which a lane starts.
    """

    initial_weights: FloatArray
    log_divisors: FloatArray
    model_states: IntArray
    row_maxima: FloatArray
    is_first_step: FloatArray
    segment_length: int
    overlap: int


class SegmentWorkspace(NamedTuple):
    """The memory of ``run_segments``.

    Attributes:
        step_vectors: The workspace of ``simd_batch``.
        indices: ``(3, LANES)`` int64: each lane's step, its table row, and that row's offset.
        outputs: ``(states * LANES,)``, the current probabilities.
        start_variables: ``(states, LANES)``, the normalized variables before each segment. Lane 0
            is an input, and the others are outputs.
        end_variables: ``(states, LANES)``, the normalized variables after each segment.
    """

    step_vectors: FloatArray
    indices: IntArray
    outputs: FloatArray
    start_variables: FloatArray
    end_variables: FloatArray


@inline
def _find_tiny_lanes(predicted: FloatArray, state_count: int) -> int:
    """Return the mask of the lanes in which a nonzero predicted probability is too small."""
    one = broadcast(1.0, LANES)
    smallest = one
    for state in range(state_count):
        probability = load(predicted, state * LANES, LANES)
        smallest = minimum(where(probability > 0.0, probability, one), smallest)
    return movemask(broadcast(_MIN_PREDICTED, LANES) > smallest)


@inline
def _sum_by_model_state(outputs: FloatArray, model_states: IntArray, column_count: int) -> None:
    for state in range(column_count, len(model_states)):
        offset = model_states[state] * LANES
        store(outputs, offset, load(outputs, offset, LANES) + load(outputs, state * LANES, LANES))


@inline
def _write_step(
    outputs: FloatArray,
    column_count: int,
    log_likelihood: Vector,
    t: int,
    segment_length: int,
    probabilities: FloatArray,
    log_likelihoods: FloatArray,
) -> None:
    """Write step t of each segment that has one."""
    vector_stop = column_count // _OUTPUT_VECTOR_WIDTH * _OUTPUT_VECTOR_WIDTH
    for lane in range(LANES):
        step = lane * segment_length + t
        if step < len(log_likelihoods):
            log_likelihoods[np.uint64(step)] = extract_lane(log_likelihood, lane)
            offset = step * column_count
            for state in range(0, vector_stop, _OUTPUT_VECTOR_WIDTH):
                vector = load_strided(outputs, state * LANES + lane, _OUTPUT_VECTOR_WIDTH)
                store(probabilities, offset + state, vector)
            for state in range(vector_stop, column_count):
                store(probabilities, offset + state, load(outputs, state * LANES + lane, 1))


@kernel
def run_segments(
    transitions: BatchedTransitions,
    block: Block,
    parameters: SegmentParameters,
    workspace: SegmentWorkspace,
    probabilities: FloatArray,
    log_likelihoods: FloatArray,
) -> int:
    """Filter a block of at most ``LANES`` segments, and return the mask of the inaccurate lanes.

    ``transitions`` holds probabilities; those of the block are not used. The two outputs have a
    row for each step of the block.
    """
    initial_weights = parameters.initial_weights
    state_count = len(transitions.unrolled) or len(initial_weights)  # constant if unrolled
    variables, predicted, emissions = simd_batch.split_workspace(
        transitions, block, state_count, workspace.step_vectors
    )
    steps = workspace.indices[0]
    table_rows = workspace.indices[1]
    table_offsets = workspace.indices[2]
    segment_length = parameters.segment_length
    last_step = len(log_likelihoods) - 1
    is_log_table = not len(parameters.row_maxima)
    zero = broadcast(0.0, LANES)
    one = broadcast(1.0, LANES)
    for state in range(state_count):
        store(variables, state * LANES, one)

    inaccurate_lanes = 0
    for t in range(-parameters.overlap, min(segment_length, last_step + 1)):
        if t == 0:
            inaccurate_lanes = 0
            for state in range(state_count):
                true_variable = load(workspace.start_variables, state * LANES, LANES)
                variable = load(variables, state * LANES, LANES)
                variable = where(iota(LANES) > 0, variable, true_variable)
                store(variables, state * LANES, variable)
                store(workspace.start_variables, state * LANES, variable)
        for lane in range(LANES):
            step = max(min(lane * segment_length + t, last_step), 0)
            table_row = block.row_indices[np.uint64(step)]
            steps[lane] = step
            table_rows[lane] = table_row
            table_offsets[lane] = table_row * block.score_table.shape[1]
        simd_batch.load_emissions(transitions, block, table_offsets, emissions)
        if is_log_table:
            max_score = simd_batch.get_emission(transitions, block, emissions, 0)
            for state in range(1, state_count):
                score = simd_batch.get_emission(transitions, block, emissions, state)
                max_score = maximum(score, max_score)
        else:
            max_score = gather(parameters.row_maxima, 0, table_rows, 0)

        simd_batch.apply_transitions(transitions, variables, predicted, None, 0, False)
        log_divisor = broadcast(parameters.log_divisors[1], LANES)
        if len(parameters.is_first_step):
            is_first_step = gather(parameters.is_first_step, 0, steps, 0) > 0.0
            log_divisor = where(is_first_step, parameters.log_divisors[0], log_divisor)
            for state in range(state_count):
                weight = load(predicted, state * LANES, LANES)
                weight = where(is_first_step, initial_weights[state], weight)
                store(predicted, state * LANES, weight)
        inaccurate_lanes |= _find_tiny_lanes(predicted, state_count)

        total = zero
        for state in range(state_count):
            emission = simd_batch.get_emission(transitions, block, emissions, state)
            if is_log_table:
                emission = where(emission > -np.inf, exp(emission - max_score, _LOG_FLOOR), zero)
            variable = load(predicted, state * LANES, LANES) * emission
            total = total + variable
            variable = maximum(variable, where(variable > 0.0, PROBABILITY_FLOOR, zero))
            store(variables, state * LANES, variable)
        inaccurate_lanes |= ~movemask(total > _MIN_TOTAL)
        scale = one / total
        for state in range(state_count):
            variable = load(variables, state * LANES, LANES) * scale
            store(variables, state * LANES, variable)
            store(workspace.outputs, state * LANES, where(variable > MIN_POSTERIOR, variable, zero))
        if t < 0:
            continue
        log_likelihood = (max_score + log_divisor) + log(total)
        outputs = workspace.outputs
        if len(parameters.model_states):
            column_count = probabilities.shape[1]
            _sum_by_model_state(outputs, parameters.model_states, column_count)
            _write_step(
                outputs,
                column_count,
                log_likelihood,
                t,
                segment_length,
                probabilities,
                log_likelihoods,
            )
        else:  # A separate call, in which the number of columns may be a constant.
            _write_step(
                outputs,
                state_count,
                log_likelihood,
                t,
                segment_length,
                probabilities,
                log_likelihoods,
            )

    # The floored variables stand in for the exact ones only if the next prediction is accurate.
    simd_batch.apply_transitions(transitions, variables, predicted, None, 0, False)
    for state in range(state_count):
        store(workspace.end_variables, state * LANES, load(variables, state * LANES, LANES))
    return (inaccurate_lanes | _find_tiny_lanes(predicted, state_count)) & (2**LANES - 1)

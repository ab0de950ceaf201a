"""The forward recursion of a filter, with SIMD across states.

Each step first tries scaled probabilities, in which every nonzero value is raised to a floor so
that nothing underflows. If the floor could affect the result, the step is computed in log space
instead. For that purpose the previous step's forward variables are also kept exactly, as
``factors * exp(scores)``. The choice depends only on earlier steps, so the results have the same
bits however a sequence is split or continued.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.exponential import exp
from likeliest.kernels.forward_backward.expected_counts import MIN_POSTERIOR
from likeliest.kernels.forward_backward.log_space_simd import logsumexp_transitions
from likeliest.kernels.jit import dispatch_by_layout, inline, kernel
from likeliest.kernels.layouts import Block, BlockSparse, DensePerStep, SlicedEll
from likeliest.kernels.simd import (
    LANES,
    Vector,
    broadcast,
    extract_lane,
    fma,
    load,
    maximum,
    movemask,
    reduce_max,
    store,
    where,
)
from likeliest.kernels.viterbi import simd_states

# The rows of a ``(ROW_COUNT, padded states)`` workspace. The first three persist between steps:
# the forward variables as factors * exp(scores), and as floored probabilities with any sum.
ROW_COUNT = 6
FACTORS, SCORES, VARIABLES, _PREDICTED, _EMISSIONS, _SOURCE_SCORES = range(ROW_COUNT)

FLOOR = 1e-150
LOG_FLOOR = math.log(FLOOR)
# Above these two limits, the floor changes a predicted probability by a factor below 1e-20.
_MIN_TOTAL = 1e-30
_MIN_PREDICTED = 1e-100


class FilterParameters(NamedTuple):
    """What the recursion needs of a model, beside a block.

    Attributes:
        weights: The floored probability of each entry of the layout's weights, divided by their
            maximum. It is empty if the transitions vary by step; every step then uses log space.
        log_divisor: The log of that maximum.
        initial_scores: ``(padded states,)``, the log-scores of a sequence's first state.
        model_states: The int32 model state of each internal state; empty for the identity.
    """

    weights: FloatArray
    log_divisor: float
    initial_scores: FloatArray
    model_states: IntArray


@inline
def _sum_lanes(vector: Vector) -> float:
    sum_0 = extract_lane(vector, 0) + extract_lane(vector, 4)
    sum_1 = extract_lane(vector, 1) + extract_lane(vector, 5)
    sum_2 = extract_lane(vector, 2) + extract_lane(vector, 6)
    sum_3 = extract_lane(vector, 3) + extract_lane(vector, 7)
    return (sum_0 + sum_2) + (sum_1 + sum_3)


@inline
def sum_row(row: FloatArray) -> float:
    """Sum an array whose length is a multiple of ``LANES``."""
    lane_sums = broadcast(0.0, LANES)
    for state in range(0, len(row), LANES):
        lane_sums = lane_sums + load(row, state, LANES)
    return _sum_lanes(lane_sums)


@inline
def _exponentiate(scores: Vector) -> Vector:
    """Return the floored exponentials of scores that are at most 0; -inf gives exactly 0."""
    return where(scores > -np.inf, exp(scores, LOG_FLOOR), broadcast(0.0, LANES))


def _multiply_panel(
    transitions: BlockSparse, weights: FloatArray, variables: FloatArray, panel: int
) -> Vector:
    row = transitions.row_offsets[np.uint64(panel)]
    stop_row = transitions.row_offsets[np.uint64(panel + 1)]
    sources = transitions.sources
    # Four independent sums hide the latency of the multiply-add.
    sum_0 = sum_1 = sum_2 = sum_3 = broadcast(0.0, LANES)
    while row + 4 <= stop_row:
        slot = row * LANES
        sum_0 = fma(load(weights, slot, LANES), variables[sources[np.uint64(row)]], sum_0)
        slot += LANES
        sum_1 = fma(load(weights, slot, LANES), variables[sources[np.uint64(row + 1)]], sum_1)
        slot += LANES
        sum_2 = fma(load(weights, slot, LANES), variables[sources[np.uint64(row + 2)]], sum_2)
        slot += LANES
        sum_3 = fma(load(weights, slot, LANES), variables[sources[np.uint64(row + 3)]], sum_3)
        row += 4
    while row < stop_row:
        sum_0 = fma(load(weights, row * LANES, LANES), variables[sources[np.uint64(row)]], sum_0)
        row += 1
    return (sum_0 + sum_1) + (sum_2 + sum_3)


def _multiply_slice(
    transitions: SlicedEll, weights: FloatArray, variables: FloatArray, panel: int
) -> Vector:
    total = broadcast(0.0, LANES)
    first_row = transitions.row_offsets[np.uint64(panel)]
    for row in range(first_row, transitions.row_offsets[np.uint64(panel + 1)]):
        sources = simd_states.gather_or_load(variables, 0, transitions.sources, row * LANES)
        total = fma(load(weights, row * LANES, LANES), sources, total)
    return total


def _skip_product(
    transitions: Any, weights: FloatArray, variables: FloatArray, panel: int
) -> Vector:
    return broadcast(0.0, LANES)


# Gives the sum over i of ``variables[i] * weight(i, j)`` for ``LANES`` targets j.
_multiply_transitions = dispatch_by_layout(
    {BlockSparse: _multiply_panel, SlicedEll: _multiply_slice, DensePerStep: _skip_product}
)


@inline
def _run_scaled_step(
    block: Block, t: int, weights: FloatArray, total: float, workspace: FloatArray
) -> tuple[float, float]:
    """Advance variables whose sum is ``total``, and leave the predicted ones in their row.

    Returns:
        The new sum, and the log of the divisor of the emission probabilities. If the sum is 0,
        the floor might matter, and the factors and scores are unchanged.
    """
    variables = workspace[VARIABLES]
    predicted = workspace[_PREDICTED]
    emissions = workspace[_EMISSIONS]
    zero = broadcast(0.0, LANES)
    scale = 1 / total
    row_offset = np.int64(block.row_indices[np.uint64(t)]) * block.score_table.shape[1]
    lane_maxima = broadcast(-np.inf, LANES)
    tiny_lanes = 0
    for panel in range(len(variables) // LANES):
        state = panel * LANES
        product = _multiply_transitions(block.transitions, weights, variables, panel) * scale
        store(predicted, state, product)
        tiny_lanes |= movemask(product > 0.0) ^ movemask(product > _MIN_PREDICTED)
        emission = simd_states.gather_or_load(
            block.score_table, row_offset, block.emission_indices, state
        )
        store(emissions, state, emission)
        lane_maxima = maximum(emission, lane_maxima)
    max_score = reduce_max(lane_maxima)
    lane_sums = zero
    for state in range(0, len(variables), LANES):
        probability = _exponentiate(load(emissions, state, LANES) - max_score)
        variable = load(predicted, state, LANES) * probability
        lane_sums = lane_sums + variable
        store(variables, state, maximum(variable, where(variable > 0.0, FLOOR, zero)))
    new_total = _sum_lanes(lane_sums)
    if tiny_lanes or not new_total > _MIN_TOTAL:
        return 0.0, 0.0
    for state in range(0, len(variables), LANES):
        store(workspace[FACTORS], state, load(predicted, state, LANES))
        store(workspace[SCORES], state, load(emissions, state, LANES) - max_score)
    return new_total, max_score


@inline
def _write_log_variables(workspace: FloatArray, total: float, target: FloatArray) -> None:
    """Write the exact logs of the forward variables, normalized by their sum ``total``."""
    log_total = np.log(total)
    for state in range(len(target)):
        factor = workspace[FACTORS, state]
        log_factor = 0.0 if factor == 1 else np.log(factor)
        target[state] = workspace[SCORES, state] + (log_factor - log_total)


@kernel
def _run_log_step(
    block: Block,
    t: int,
    initial_scores: FloatArray,
    total: float,
    workspace: FloatArray,
    needs_prediction: bool,
) -> tuple[float, float]:
    """Compute ``_run_scaled_step`` in log space. A sum of 0 means that no state is reachable.

    If ``total`` is 0, the step starts a sequence from ``initial_scores``.
    """
    predicted = workspace[_PREDICTED]
    scores = workspace[SCORES]
    if total:
        source_scores = workspace[_SOURCE_SCORES]
        _write_log_variables(workspace, total, source_scores)
        transitions: Any = block.transitions
        logsumexp_transitions(transitions, t, source_scores, predicted, workspace[_EMISSIONS])
    else:
        simd_states.copy_scores(initial_scores, predicted)
    increment = simd_states.add_emissions_and_normalize(
        block, t, predicted, workspace[_EMISSIONS], scores, True
    )
    if not increment > -np.inf:
        return 0.0, 0.0
    lane_maxima = broadcast(-np.inf, LANES)
    for state in range(0, len(scores), LANES):
        store(workspace[FACTORS], state, broadcast(1.0, LANES))
        store(workspace[VARIABLES], state, _exponentiate(load(scores, state, LANES)))
        lane_maxima = maximum(load(predicted, state, LANES), lane_maxima)
    if needs_prediction:
        max_score = reduce_max(lane_maxima)
        for state in range(0, len(scores), LANES):
            store(predicted, state, _exponentiate(load(predicted, state, LANES) - max_score))
    return sum_row(workspace[VARIABLES]), increment


@inline
def write_probabilities(
    variables: FloatArray, total: float, model_states: IntArray, target: FloatArray, row: int
) -> None:
    """Normalize the variables of the internal states, and sum them by model state into a row.

    The later rows of ``target`` may be overwritten.
    """
    scale = 1 / total
    column_count = target.shape[1]
    offset = row * column_count
    if not len(model_states) and offset + len(variables) <= target.size:
        for state in range(0, len(variables), LANES):
            vector = load(variables, state, LANES) * scale
            vector = where(vector > MIN_POSTERIOR, vector, broadcast(0.0, LANES))
            store(target, offset + state, vector)
        return
    probabilities = target[row]
    for state in range(column_count):
        probabilities[state] = variables[state]
    # Internal state i is model state i, if i is below the number of model states.
    for state in range(column_count, len(model_states)):
        probabilities[np.uint32(model_states[state])] += variables[state]
    for state in range(column_count):
        probability = probabilities[state] * scale
        probabilities[state] = probability if probability > MIN_POSTERIOR else 0.0


@kernel
def run_filter(
    block: Block,
    parameters: FilterParameters,
    start: int,
    stop: int,
    sequence_starts: IntArray,
    workspace: FloatArray,
    probabilities: FloatArray,
    log_likelihoods: FloatArray,
    predicted_probabilities: FloatArray,
    log_variables: FloatArray,
) -> int:
    """Advance the forward variables through steps ``start`` to ``stop`` of a block.

    The four outputs have a row for each step of the block, or no rows if they are not needed.

    Args:
        block: The steps, in the sum-product semiring.
        parameters: The model's parameters.
        start: The first step.
        stop: One past the last step.
        sequence_starts: The distinct steps that start a sequence, in ascending order.
        workspace: The forward variables before ``start``. They are updated in place.
        probabilities: Receives the filtered probabilities of the model states.
        log_likelihoods: Receives each step's predictive log-likelihood. It is always needed.
        predicted_probabilities: Receives the probabilities before the step's emission. Its rows
            after ``stop`` may be overwritten.
        log_variables: Receives the logs of the filtered probabilities of the internal states.

    Returns:
        ``stop``, or the first step that no state reaches. The workspace is then invalid.
    """
    variables = workspace[VARIABLES]
    predicted = workspace[_PREDICTED]
    model_states = parameters.model_states
    needs_prediction = len(predicted_probabilities) > 0
    writable_probabilities = probabilities[:stop]  # The later rows may hold results already.
    total = sum_row(variables)
    sequence = 0
    for t in range(start, stop):
        if sequence < len(sequence_starts) and sequence_starts[sequence] == t:
            sequence += 1
            total = 0.0
        new_total = 0.0
        log_divisor = 0.0
        if total and len(parameters.weights):
            new_total, log_divisor = _run_scaled_step(
                block, t, parameters.weights, total, workspace
            )
            log_divisor += parameters.log_divisor
        if not new_total:
            new_total, log_divisor = _run_log_step(
                block, t, parameters.initial_scores, total, workspace, needs_prediction
            )
            if not new_total:
                return t
        total = new_total
        log_likelihoods[np.uint64(t)] = log_divisor + np.log(total)
        if len(probabilities):
            write_probabilities(variables, total, model_states, writable_probabilities, t)
        if needs_prediction:
            predicted_total = sum_row(predicted)
            write_probabilities(
                predicted, predicted_total, model_states, predicted_probabilities, t
            )
        if len(log_variables):
            _write_log_variables(workspace, total, log_variables[t])
    return stop

"""Forward-backward on scaled probabilities for a semi-Markov model, with SIMD across ages.

A step shifts each state's ages by one and sums the segments that end, so it costs states times
durations, plus states squared. A vector of variables has one padded row of ages for each state,
followed by ``LANES`` elements for shifted loads and stores.

Every variable and every nonzero probability is at least ``_FLOOR``. The backward variables are the
derivatives of the likelihood with respect to the forward variables, and so bound that error.
"""

import math
from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.forward_backward.expected_counts import MIN_POSTERIOR, ExpectedCounts
from likeliest.kernels.forward_backward.scaled_per_step import SequenceBounds
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.logit import LOG_PROBABILITY_FLOOR
from likeliest.kernels.simd import (
    LANES,
    Vector,
    broadcast,
    extract_lane,
    fma,
    load,
    maximum,
    reduce_max,
    store,
)

_FLOOR = math.exp(LOG_PROBABILITY_FLOOR)
_MAX_FLOOR_SENSITIVITY = 1e55


class AgeChain(NamedTuple):
    """A semi-Markov model's probabilities.

    Attributes:
        row_offsets: ``(states + 1,)`` multiples of ``LANES``: the index of each state's age 1.
        hazards: By state and age, the probability that the segment ends; 0 in the padding.
        continuations: The probability that it lasts another step; 0 at the last age.
        transitions: ``(states, states)``, from one segment to the next.
    """

    row_offsets: IntArray
    hazards: FloatArray
    continuations: FloatArray
    transitions: FloatArray


class AgeVariables(NamedTuple):
    """The results of the forward pass over one range of steps.

    Attributes:
        filtered: ``(1 + steps, vector length)``. The caller fills row 0, for the preceding step.
        ratios: ``(steps + LANES, states)``. The caller fills in the emission probabilities, and
            the forward pass divides them by the step's scale factor.
        exits: ``(steps, states)``, the probability that a segment of each state ended just before.
        scales: ``(steps,)`` scale factors.
        scratch: ``(states,)``.
    """

    filtered: FloatArray
    ratios: FloatArray
    exits: FloatArray
    scales: FloatArray
    scratch: FloatArray


class SegmentCounts(NamedTuple):
    """The expected numbers of segments that end and that continue at each age, and of switches."""

    ending: FloatArray
    continuing: FloatArray
    switches: FloatArray


@inline
def _sum_lanes(vector: Vector) -> float:
    total = 0.0
    for lane in range(0, LANES, 2):
        total += extract_lane(vector, lane) + extract_lane(vector, lane + 1)
    return total


@inline
def _compute_final_scale(
    chain: AgeChain, filtered: FloatArray, row: int, bounds: SequenceBounds
) -> float:
    total = 0.0
    for state in range(len(chain.transitions)):
        for index in range(chain.row_offsets[state], chain.row_offsets[state + 1]):
            total += filtered[row, index] * bounds.final_weights[state]
    return total


@kernel
def run_forward(
    chain: AgeChain,
    bounds: SequenceBounds,
    first_step: int,
    first_sequence: int,
    variables: AgeVariables,
    increments: FloatArray,
) -> bool:
    """Filter a range, and add each step's log-likelihood to ``increments``. False if inaccurate."""
    filtered, ratios, exits, scales, scratch = variables
    state_count = len(chain.transitions)
    width = filtered.shape[1]
    floor = broadcast(_FLOOR, LANES)
    sequence = first_sequence
    for t in range(len(scales)):
        while bounds.offsets[sequence + 1] <= first_step + t:
            sequence += 1
        starts_sequence = bounds.offsets[sequence] == first_step + t
        scale = 0.0
        for state in range(state_count):
            ending = continuing = broadcast(0.0, LANES)
            if not starts_sequence:
                for index in range(chain.row_offsets[state], chain.row_offsets[state + 1], LANES):
                    previous = load(filtered, t * width + index, LANES)
                    ending = fma(previous, load(chain.hazards, index, LANES), ending)
                    continuing = fma(previous, load(chain.continuations, index, LANES), continuing)
            exits[t, state] = _sum_lanes(ending)
            scale += _sum_lanes(continuing) * ratios[t, state]
        for state in range(state_count):
            entry = bounds.initial_weights[state] if starts_sequence else 0.0
            for source in range(state_count):
                entry += exits[t, source] * chain.transitions[source, state]
            scratch[state] = entry
            scale += entry * ratios[t, state]
        if not scale * _MAX_FLOOR_SENSITIVITY > 1:
            return False
        scales[t] = scale
        for state in range(state_count):
            ratios[t, state] /= scale
            ratio = 0.0 if starts_sequence else ratios[t, state]
            first_index = chain.row_offsets[state]
            for index in range(first_index, chain.row_offsets[state + 1], LANES):
                previous = load(filtered, t * width + index, LANES)
                aged = previous * load(chain.continuations, index, LANES) * ratio
                store(filtered, (t + 1) * width + index + 1, maximum(aged, floor))
            filtered[t + 1, first_index] = max(scratch[state] * ratios[t, state], _FLOOR)
        if bounds.offsets[sequence + 1] == first_step + t + 1:
            scale *= _compute_final_scale(chain, filtered, t + 1, bounds)
            if not scale > 0:
                return False
        increments[t] += np.log(scale)
    return True


@kernel
def run_backward(
    chain: AgeChain,
    bounds: SequenceBounds,
    first_step: int,
    last_sequence: int,
    variables: AgeVariables,
    backward: FloatArray,
    counts: ExpectedCounts,
    segment_counts: SegmentCounts,
) -> bool:
    """Add the posteriors of a range to both counts. Returns False if the result is inaccurate.

    ``backward`` has the variables of the last step, unless that ends its sequence, and receives
    those of the step before the range.
    """
    filtered, ratios, exits, scales, scratch = variables
    state_count = len(chain.transitions)
    width = filtered.shape[1]
    floor = broadcast(_FLOOR, LANES)
    sequence = last_sequence
    for t in range(len(scales) - 1, -1, -1):
        while bounds.offsets[sequence] > first_step + t:
            sequence -= 1
        weight = bounds.weights[sequence]
        if bounds.offsets[sequence + 1] == first_step + t + 1:
            final_scale = _compute_final_scale(chain, filtered, t + 1, bounds)
            for state in range(state_count):
                for index in range(chain.row_offsets[state], chain.row_offsets[state + 1]):
                    backward[index] = bounds.final_weights[state] / final_scale
        starts_sequence = bounds.offsets[sequence] == first_step + t
        for state in range(state_count):
            scratch[state] = ratios[t, state] * backward[chain.row_offsets[state]]
        max_backward = floor
        for state in range(state_count):
            after_exit = 0.0
            for target in range(state_count):
                term = chain.transitions[state, target] * scratch[target]
                segment_counts.switches[state, target] += weight * exits[t, state] * term
                after_exit += term
            count_weight = 0.0 if starts_sequence else weight
            ratio = ratios[t, state]
            posteriors = broadcast(0.0, LANES)
            for index in range(chain.row_offsets[state], chain.row_offsets[state + 1], LANES):
                current = load(backward, index, LANES)
                max_backward = maximum(max_backward, current)
                posteriors = fma(
                    load(filtered, (t + 1) * width + index, LANES), current, posteriors
                )
                ending = load(chain.hazards, index, LANES) * after_exit
                older = load(backward, index + 1, LANES)
                continuing = load(chain.continuations, index, LANES) * ratio * older
                store(backward, index, maximum(ending + continuing, floor))
                previous = load(filtered, t * width + index, LANES) * count_weight
                total = load(segment_counts.ending, index, LANES)
                store(segment_counts.ending, index, fma(previous, ending, total))
                total = load(segment_counts.continuing, index, LANES)
                store(segment_counts.continuing, index, fma(previous, continuing, total))
            posterior = _sum_lanes(posteriors)
            if posterior > MIN_POSTERIOR and counts.occupancy.shape[1]:
                column = counts.emission_indices[state]
                counts.occupancy[counts.row_indices[t], column] += weight * posterior
                if starts_sequence:
                    counts.initial_counts[state] += weight * posterior
        if not reduce_max(max_backward) < _MAX_FLOOR_SENSITIVITY * min(scales[t], 1.0):
            return False
    return True

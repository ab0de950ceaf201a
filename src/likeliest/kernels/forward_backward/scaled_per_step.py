"""Forward-backward on scaled probabilities, with a dense matrix for each step.

The matrices are tiled as in ``kernels.logit``. A range of steps may span several sequences.

A nonzero emission or transition probability is at least 1e-100. With every scale factor at least
``_MIN_SCALE``, that floor adds at most 1e-70 to a filtered probability, which is negligible beside
a predicted probability of at least ``_MIN_PREDICTED``. The forward pass verifies both bounds.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.exponential import exp
from likeliest.kernels.forward_backward.expected_counts import MIN_POSTERIOR, ExpectedCounts
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.logit import LOG_PROBABILITY_FLOOR
from likeliest.kernels.simd import LANES, broadcast, load, store, where

_MIN_SCALE = 1e-30
_MIN_PREDICTED = 1e-50
# Scale factors are multiplied until their product is this small, and then its logarithm is taken.
_MIN_SCALE_PRODUCT = 1e-200


class SequenceBounds(NamedTuple):
    """The sequences of a corpus, and the weights of their first and last states.

    Attributes:
        offsets: ``(sequences + 1,)`` step indices.
        weights: ``(sequences,)``, the factor of each sequence's expected counts.
        initial_weights: ``(states,)``, each at most about 1.
        final_weights: ``(states,)``, each at most 1.
    """

    offsets: IntArray
    weights: FloatArray
    initial_weights: FloatArray
    final_weights: FloatArray


class ForwardVariables(NamedTuple):
    """The results of the forward pass over one range of steps.

    Attributes:
        filtered: ``(1 + steps, states)``. Row t + 1 is the distribution at step t given the
            observations up to t. The caller fills row 0 with that of the preceding step.
        ratios: ``(steps + LANES, states)``, the emission probability over the step's scale factor.
            The caller fills it by ``scale_emissions``.
        unrolled: One 0 for each state, which makes their number a compile-time constant; or empty.
    """

    filtered: FloatArray
    ratios: FloatArray
    unrolled: tuple[int, ...]


@kernel
def scale_emissions(
    score_table: FloatArray,
    row_indices: IntArray,
    emission_indices: IntArray,
    ratios: FloatArray,
    max_scores: FloatArray,
) -> None:
    """Set ``ratios`` to the emission probabilities over each step's maximum, in ``max_scores``.

    The first three arguments are the fields of a ``Block``.
    """
    state_count = np.uint64(ratios.shape[1])
    for t in range(np.uint64(len(row_indices))):
        row = np.uint64(row_indices[t])
        max_score = -np.inf
        for state in range(state_count):
            max_score = max(max_score, score_table[row, emission_indices[state]])
        max_scores[t] = max_score
        for state in range(state_count):
            ratios[t, state] = score_table[row, emission_indices[state]] - max_score
    for offset in range(0, len(row_indices) * ratios.shape[1], LANES):
        scores = load(ratios, offset, LANES)
        probabilities = exp(scores, LOG_PROBABILITY_FLOOR)
        store(ratios, offset, where(scores > -np.inf, probabilities, broadcast(0.0, LANES)))


@kernel
def run_forward(
    probabilities: FloatArray,
    bounds: SequenceBounds,
    first_step: int,
    first_sequence: int,
    variables: ForwardVariables,
    increments: FloatArray,
) -> bool:
    """Filter the steps from ``first_step`` of the corpus, which is in ``first_sequence``.

    The ``(steps,)`` ``increments`` start as the ``max_scores`` of ``scale_emissions``. Afterwards,
    those of each sequence sum to its log-likelihood. Returns False if the result is inaccurate.
    """
    filtered, ratios, unrolled = variables
    state_count = np.uint64(len(unrolled) or filtered.shape[1])
    sequence = first_sequence
    scale_product = 1.0
    for step in range(len(increments)):
        while bounds.offsets[sequence + 1] <= first_step + step:
            sequence += 1
        starts_sequence = bounds.offsets[sequence] == first_step + step
        t, next_t = np.uint64(step), np.uint64(step + 1)
        tile, lane = t // np.uint64(LANES), t % np.uint64(LANES)
        scale = 0.0
        for target in range(state_count):
            predicted = 0.0
            for source in range(state_count):
                probability = probabilities[tile, source * state_count + target, lane]
                predicted += filtered[t, source] * probability
            if starts_sequence:
                predicted = bounds.initial_weights[target]
            elif 0 < predicted < _MIN_PREDICTED:
                return False
            filtered[next_t, target] = predicted * ratios[t, target]
            scale += filtered[next_t, target]
        if not scale >= _MIN_SCALE:
            return False
        inverse_scale = 1 / scale
        for state in range(state_count):
            filtered[next_t, state] *= inverse_scale
            ratios[t, state] *= inverse_scale
        scale_product *= scale
        ends_sequence = bounds.offsets[sequence + 1] == first_step + step + 1
        if ends_sequence:
            final_scale = _compute_final_scale(filtered, step + 1, bounds)
            if final_scale < _MIN_SCALE:
                return False
            scale_product *= final_scale
        if ends_sequence or scale_product < _MIN_SCALE_PRODUCT or step + 1 == len(increments):
            increments[t] += np.log(scale_product)
            scale_product = 1.0
    return True


@inline
def _compute_final_scale(filtered: FloatArray, row: int, bounds: SequenceBounds) -> float:
    total = 0.0
    for state in range(filtered.shape[1]):
        total += filtered[row, state] * bounds.final_weights[state]
    return total


@kernel
def run_backward(
    probabilities: FloatArray,
    bounds: SequenceBounds,
    first_step: int,
    last_sequence: int,
    variables: ForwardVariables,
    backward: FloatArray,
    counts: ExpectedCounts,
    transition_counts: FloatArray,
) -> None:
    """Compute the posteriors of a range, whose last step is in ``last_sequence``.

    ``backward`` has the ``(states,)`` backward variables of that step, unless it ends the sequence,
    and receives those of the step before the range. The tiled ``transition_counts`` receives the
    posterior of each transition into each step, which is 0 at the first step of a sequence.
    """
    filtered, ratios, unrolled = variables
    state_count = np.uint64(len(unrolled) or filtered.shape[1])
    sequence = last_sequence
    for step in range(len(ratios) - LANES - 1, -1, -1):
        while bounds.offsets[sequence] > first_step + step:
            sequence -= 1
        weight = bounds.weights[sequence]
        if bounds.offsets[sequence + 1] == first_step + step + 1:
            final_scale = _compute_final_scale(filtered, step + 1, bounds)
            for state in range(state_count):
                backward[state] = bounds.final_weights[state] / final_scale
        starts_sequence = bounds.offsets[sequence] == first_step + step
        t, next_t = np.uint64(step), np.uint64(step + 1)
        tile, lane = t // np.uint64(LANES), t % np.uint64(LANES)
        row = np.uint64(counts.row_indices[t])
        for state in range(state_count):
            posterior = filtered[next_t, state] * backward[state]
            if posterior > MIN_POSTERIOR:
                counts.occupancy[row, counts.emission_indices[state]] += weight * posterior
                if starts_sequence:
                    counts.initial_counts[state] += weight * posterior
            # The variable of an unreachable state could otherwise overflow.
            ratios[t, state] *= backward[state] if posterior > 0 else 0.0
        for source in range(state_count):
            source_weight = 0.0 if starts_sequence else weight * filtered[t, source]
            total = 0.0
            for target in range(state_count):
                transition = source * state_count + target
                term = probabilities[tile, transition, lane] * ratios[t, target]
                transition_counts[tile, transition, lane] = source_weight * term
                total += term
            backward[source] = total

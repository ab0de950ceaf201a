"""Multinomial logit transitions and their derivatives, with SIMD across steps.

A *design* is a ``(terms, padded steps)`` array whose first row is 1, for the intercept. A *tiled*
array has shape ``(padded steps / LANES, states * states, LANES)``: the value for the transition
from i to j at step t is element ``[t // LANES, i * states + j, t % LANES]``.
"""

import math

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.kernels.exponential import exp
from likeliest.kernels.jit import kernel
from likeliest.kernels.simd import LANES, broadcast, extract_lane, fma, load, maximum, store

LOG_PROBABILITY_FLOOR = math.log(1e-100)
"""A smaller nonzero probability is raised to this, so that a product of three cannot underflow."""


@kernel
def compute_transitions(
    design: FloatArray, weights: FloatArray, as_log_scores: bool, result: FloatArray
) -> None:
    """Fill the tiled ``result`` with probabilities, or with log-scores, which have no floor.

    ``weights`` is ``(states, states, terms)``, and an intercept of -inf forbids a transition. A
    step's result does not depend on its position in the design.
    """
    state_count, _, term_count = weights.shape
    padded_step_count = design.shape[1]
    for tile in range(len(result)):
        for source in range(state_count):
            row_offset = (tile * state_count + source) * state_count * LANES
            max_logit = broadcast(-np.inf, LANES)
            for target in range(state_count):
                logit = broadcast(weights[source, target, 0], LANES)
                for term in range(1, term_count):
                    values = load(design, term * padded_step_count + tile * LANES, LANES)
                    logit = fma(values, weights[source, target, term], logit)
                store(result, row_offset + target * LANES, logit)
                max_logit = maximum(max_logit, logit)
            total = broadcast(0.0, LANES)
            for target in range(state_count):
                offset = row_offset + target * LANES
                shifted_logit = load(result, offset, LANES) - max_logit
                odds = broadcast(0.0, LANES)
                if weights[source, target, 0] > -np.inf:
                    odds = exp(shifted_logit, LOG_PROBABILITY_FLOOR)
                store(result, offset, shifted_logit if as_log_scores else odds)
                total = total + odds
            if as_log_scores:
                for lane in range(LANES):
                    log_total = np.log(extract_lane(total, lane))
                    for target in range(state_count):
                        result[tile, source * state_count + target, lane] -= log_total
            else:
                scale = broadcast(1.0, LANES) / total
                for target in range(state_count):
                    offset = row_offset + target * LANES
                    store(result, offset, load(result, offset, LANES) * scale)


@kernel
def accumulate_derivatives(
    design: FloatArray, probabilities: FloatArray, counts: FloatArray, sums: FloatArray
) -> None:
    """Add the derivatives of the sum of ``counts * log(probabilities)``, both tiled, to ``sums``.

    ``sums`` is ``(states, states, entries, LANES)``. A transition's entries are its count; the
    gradient with respect to its weights; and the lower triangle, by rows, of its diagonal block of
    the negated Hessian.
    """
    state_count, _, entry_count, _ = sums.shape
    term_count, padded_step_count = design.shape
    for tile in range(len(counts)):
        for source in range(state_count):
            row_offset = (tile * state_count + source) * state_count * LANES
            source_count = broadcast(0.0, LANES)
            for target in range(state_count):
                source_count = source_count + load(counts, row_offset + target * LANES, LANES)
            for target in range(state_count):
                count = load(counts, row_offset + target * LANES, LANES)
                probability = load(probabilities, row_offset + target * LANES, LANES)
                predicted_count = source_count * probability
                residual = count - predicted_count
                curvature = predicted_count - predicted_count * probability
                offset = (source * state_count + target) * entry_count * LANES
                store(sums, offset, load(sums, offset, LANES) + count)
                hessian_offset = offset + (1 + term_count) * LANES
                for term in range(term_count):
                    values = load(design, term * padded_step_count + tile * LANES, LANES)
                    offset += LANES
                    store(sums, offset, fma(residual, values, load(sums, offset, LANES)))
                    weighted_values = curvature * values
                    for other_term in range(term + 1):
                        others = load(design, other_term * padded_step_count + tile * LANES, LANES)
                        previous = load(sums, hessian_offset, LANES)
                        store(sums, hessian_offset, fma(weighted_values, others, previous))
                        hessian_offset += LANES

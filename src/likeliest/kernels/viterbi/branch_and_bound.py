"""Exact decoding of a locally normalized model that visits only the states which can still win.

Each step of such a model adds a log-probability, so a path's score never rises. A greedy pass gives
the score of one complete path. A second pass then skips every source whose score is already below
it, and never computes that source's normalizer. The other states get the float operations of
``simd_states``, so the path and its score are those of the full recurrence, bit for bit.
"""

from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.emissions.features import UnnormalizedTransitions, finish_log_normalizer
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import LANES, broadcast, count_trailing_zeros, load, movemask, store
from likeliest.kernels.viterbi import simd_states
from likeliest.kernels.viterbi.short_sequences import BoundaryScores
from likeliest.kernels.viterbi.traceback import find_best_final_state, trace_back_inline

# The bound is lowered by this fraction of the magnitudes involved, far more than they are rounded.
_RELATIVE_MARGIN = 1e-9
_MIN_FINITE_SCORE = float(np.finfo(np.float64).min)


class BoundedWorkspace(NamedTuple):
    """The scratch memory of ``decode_bounded_batch``.

    Attributes:
        score_rows: ``(3, padded states)``: the scores, the predicted scores and the emissions.
        backpointers: ``(longest length, padded states, 1)``.
        factors: ``(longest length, model states)``, the exponential of each feature score minus
            the maximum at its step.
        maxima: ``(longest length,)``, those maxima.
    """

    score_rows: FloatArray
    backpointers: IntArray
    factors: FloatArray
    maxima: FloatArray


def make_bounded_workspace(
    block: Block, max_length: int, backpointer_dtype: type[np.unsignedinteger]
) -> BoundedWorkspace:
    """Allocate the workspace for the sequences in ``block``, of at most ``max_length`` steps."""
    width = len(block.emission_indices)
    return BoundedWorkspace(
        np.empty((3, width)),
        np.empty((max_length, width, 1), backpointer_dtype),
        np.empty((max_length, block.score_table.shape[1])),
        np.empty(max_length),
    )


@inline
def _compute_factors(feature_scores: FloatArray, workspace: BoundedWorkspace) -> float:
    """Fill ``factors`` and ``maxima``, and return the sum of all feature scores' magnitudes."""
    magnitude = 0.0
    for row in range(len(feature_scores)):
        max_score = -np.inf
        for score in feature_scores[row]:
            max_score = max(max_score, score)
            magnitude += abs(score)
        workspace.maxima[row] = max_score
        for state in range(feature_scores.shape[1]):
            workspace.factors[row, state] = np.exp(feature_scores[row, state] - max_score)
    return magnitude


@inline
def _expand_source(
    transitions: UnnormalizedTransitions,
    feature_scores: FloatArray,
    row: int,
    source: int,
    workspace: BoundedWorkspace,
) -> None:
    """Normalize the transitions out of ``source``, and update their targets' predicted scores."""
    score_rows, backpointers, factors, maxima = workspace
    total = 0.0
    for state in range(len(feature_scores)):
        total += factors[row, state] * transitions.weights[state, source]
    log_normalizer = finish_log_normalizer(total, feature_scores, maxima[row], transitions, source)
    offsets, targets, weights, _ = transitions.layout
    source_score = score_rows[0, source]
    for edge in range(np.uint64(offsets[source]), np.uint64(offsets[source + 1])):
        candidate_score = (weights[edge] - log_normalizer) + source_score
        target = targets[edge]
        if candidate_score > score_rows[1, target]:
            score_rows[1, target] = candidate_score
            backpointers[row, target, 0] = source


@kernel
def decode_bounded_batch(
    block: Block,
    boundary_scores: BoundaryScores,
    sequence_offsets: IntArray,
    workspace: BoundedWorkspace,
    path: IntArray,
    path_scores: FloatArray,
) -> None:
    """Decode the sequences that are concatenated in a block, as ``decode_simd_batch`` does.

    The block is a result of ``Model.score_unnormalized_block``.
    """
    initial_scores, final_scores, tie_order = boundary_scores
    transitions: Any = block.transitions
    scores = workspace.score_rows[0]
    predicted_scores = workspace.score_rows[1]
    max_final_score = -np.inf
    for final_score in final_scores:
        max_final_score = max(max_final_score, final_score)
    for sequence in range(len(path_scores)):
        start = sequence_offsets[sequence]
        stop = sequence_offsets[sequence + 1]
        magnitude = _compute_factors(block.score_table[start:stop], workspace)
        lower_bound = np.inf  # The greedy pass expands only the best states, whose score is 0.
        for _ in range(2):
            total = compensation = 0.0
            simd_states.copy_scores(initial_scores, predicted_scores)
            for step in range(start, stop):
                increment = simd_states.add_emissions_and_normalize(
                    block, step, predicted_scores, workspace.score_rows[2], scores, True
                )
                total, compensation = simd_states.add_compensated(total, compensation, increment)
                if step + 1 == stop or not total > -np.inf:
                    break
                threshold = max(min(lower_bound - total, 0.0), _MIN_FINITE_SCORE)
                for state in range(0, len(scores), LANES):
                    store(predicted_scores, state, broadcast(-np.inf, LANES))
                for state in range(0, len(scores), LANES):
                    active_mask = movemask(load(scores, state, LANES) >= threshold)
                    while active_mask:
                        source = state + count_trailing_zeros(active_mask)
                        active_mask &= active_mask - 1
                        feature_scores = block.score_table[step + 1]
                        row = step + 1 - start
                        _expand_source(transitions, feature_scores, row, source, workspace)
            last_state, last_score = find_best_final_state(scores, 1, final_scores, tie_order)
            total, compensation = simd_states.add_compensated(total, compensation, last_score)
            path_scores[sequence] = total + compensation
            lower_bound = -np.inf
            if abs(path_scores[sequence]) < np.inf:
                margin = _RELATIVE_MARGIN * (1 + magnitude + abs(total) + abs(max_final_score))
                lower_bound = total - max_final_score - margin
        if abs(path_scores[sequence]) < np.inf:
            sequence_path = path[start:stop]
            trace_back_inline(
                workspace.backpointers, 0, stop - start, last_state, sequence_path, False
            )

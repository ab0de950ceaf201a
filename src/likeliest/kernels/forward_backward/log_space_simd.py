"""Forward-backward in log space, with SIMD across states. It supports every transition layout.

The backward pass needs no backward variables. It distributes each state's posterior among that
state's predecessors, in proportion to their contributions to its forward score.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.forward_backward.expected_counts import MIN_POSTERIOR, ExpectedCounts
from likeliest.kernels.jit import dispatch_by_layout, inline, kernel
from likeliest.kernels.layouts import (
    Block,
    BlockSparse,
    DensePerStep,
    FactoredTransitions,
    SlicedEll,
)
from likeliest.kernels.simd import make_aligned_array
from likeliest.kernels.viterbi import simd_states


class LogSpaceWorkspace(NamedTuple):
    """The scratch memory of both passes. Each field has shape ``(padded states,)``.

    Attributes:
        predicted_scores: The forward scores after the transition and before the emission.
        scratch: The relative sums of a transition, and then the step's emission scores.
        source_posteriors: The posteriors of the previous step, during the backward pass.
    """

    predicted_scores: FloatArray
    scratch: FloatArray
    source_posteriors: FloatArray


def make_workspace(padded_state_count: int) -> LogSpaceWorkspace:
    """Allocate the workspace for score vectors of this length."""
    field_count = len(LogSpaceWorkspace._fields)
    rows = make_aligned_array(field_count * padded_state_count, 0.0).reshape(field_count, -1)
    return LogSpaceWorkspace(*rows)


class ForwardScores(NamedTuple):
    """What the backward pass needs of the forward pass, as ``(steps, padded states)`` arrays.

    Attributes:
        source_scores: The normalized forward scores before the transition into each step.
        predicted_scores: The scores after that transition, and before the step's emission.
    """

    source_scores: FloatArray
    predicted_scores: FloatArray


def make_forward_scores(step_count: int, padded_state_count: int) -> ForwardScores:
    """Allocate the scores of a block. With no steps, the forward pass stores none."""
    return ForwardScores(*np.empty((2, step_count, padded_state_count)))


@inline
def _logsumexp_product(
    transitions: SlicedEll, t: int, scores: FloatArray, result: FloatArray, sums: FloatArray
) -> None:
    # Given floats in place of backpointers, the max-plus product also writes each target's sum
    # of exp(candidate score - maximum).
    simd_states.apply_transitions(transitions, t, scores, result, sums, sums, 0)
    for state in range(len(result)):
        if result[state] > -np.inf and sums[state] != 1:
            result[state] += np.log(sums[state])


def _logsumexp_matrix(
    transitions: SlicedEll, t: int, scores: FloatArray, result: FloatArray, sums: FloatArray
) -> None:
    _logsumexp_product(transitions, t, scores, result, sums)


def _logsumexp_factors(
    transitions: FactoredTransitions,
    t: int,
    scores: FloatArray,
    result: FloatArray,
    sums: FloatArray,
) -> None:
    factor_sums = transitions.intermediate_scores[2]  # A factor may be wider than ``sums``.
    for factor in range(len(transitions.factors.shapes)):
        first_slice, operand, product = simd_states.get_factor_operands(
            transitions, t, factor, scores, result
        )
        _logsumexp_product(transitions.factors.slices, first_slice, operand, product, factor_sums)


_apply_logsumexp = dispatch_by_layout(
    dict.fromkeys([BlockSparse, SlicedEll, DensePerStep], _logsumexp_matrix)
    | {FactoredTransitions: _logsumexp_factors}
)


@kernel
def logsumexp_transitions(
    transitions: FactoredTransitions,
    t: int,
    scores: FloatArray,
    result: FloatArray,
    scratch: FloatArray,
) -> None:
    """Set ``result[j]`` to the log-sum-exp over i of ``scores[i]`` + weight(i, j) at step t."""
    _apply_logsumexp(transitions, t, scores, result, scratch)


@kernel
def run_forward(
    block: Block,
    is_first_step: bool,
    scores: FloatArray,
    workspace: LogSpaceWorkspace,
    stored: ForwardScores,
) -> tuple[int, float, float]:
    """Advance the forward scores through a block, subtracting their maximum at each step.

    Args:
        block: The steps.
        is_first_step: Whether the block starts a sequence. Its first step then has no transition.
        scores: The scores before the block, or the initial scores. They are updated in place.
        workspace: Scratch memory.
        stored: Receives the scores of every step, unless it has no rows.

    Returns:
        The first step that no state reaches, or else the number of steps; and the sum of the
        subtracted maxima with its compensation term.
    """
    predicted_scores = workspace.predicted_scores
    total = 0.0
    compensation = 0.0
    for t in range(len(block.row_indices)):
        if is_first_step and t == 0:
            simd_states.copy_scores(scores, predicted_scores)
        else:
            _apply_logsumexp(block.transitions, t, scores, predicted_scores, workspace.scratch)
        if len(stored.source_scores):
            simd_states.copy_scores(scores, stored.source_scores[t])
            simd_states.copy_scores(predicted_scores, stored.predicted_scores[t])
        increment = simd_states.add_emissions_and_normalize(
            block, t, predicted_scores, workspace.scratch, scores, True
        )
        if not increment > -np.inf:
            return t, total, compensation
        total, compensation = simd_states.add_compensated(total, compensation, increment)
    return len(block.row_indices), total, compensation


@inline
def _add_occupancy(
    posteriors: FloatArray, state_count: int, t: int, counts: ExpectedCounts
) -> None:
    """Renormalize step t's posteriors in place, zero the negligible ones, and add the others."""
    total = 0.0
    for state in range(state_count):
        total += posteriors[state]
    for state in range(state_count):
        posterior = posteriors[state] / total if posteriors[state] > MIN_POSTERIOR else 0.0
        posteriors[state] = posterior
        if posterior and counts.occupancy.shape[1]:
            counts.occupancy[counts.row_indices[t], counts.emission_indices[state]] += posterior


@kernel
def run_backward(
    transitions: CsrTransitions,
    is_first_step: bool,
    stored: ForwardScores,
    posteriors: FloatArray,
    workspace: LogSpaceWorkspace,
    counts: ExpectedCounts,
    edge_counts: FloatArray,
) -> None:
    """Propagate posteriors from the last step of a block to the step before its first.

    Args:
        transitions: The block's transitions, listed by source.
        is_first_step: Whether the block starts a sequence.
        stored: The block's scores from ``run_forward``.
        posteriors: The posteriors of the block's last step. They are updated in place.
        workspace: Scratch memory.
        counts: Accumulates the posteriors of the states.
        edge_counts: Accumulates the posterior of each entry of ``transitions``, unless empty.
    """
    state_count = transitions.per_step or len(transitions.offsets) - 1
    source_posteriors = workspace.source_posteriors
    for t in range(len(stored.source_scores) - 1, -1, -1):
        _add_occupancy(posteriors, state_count, t, counts)
        if is_first_step and t == 0:
            for state in range(min(state_count, len(counts.initial_counts))):
                counts.initial_counts[state] += posteriors[state]
            return
        for source in range(state_count):
            row = t * transitions.per_step + source
            edge_start = np.uint64(transitions.offsets[row])
            edge_stop = np.uint64(transitions.offsets[row + 1])
            source_posterior = 0.0
            for edge in range(edge_start, edge_stop):
                target = transitions.targets[edge]
                if posteriors[target]:
                    candidate_score = stored.source_scores[t, source] + transitions.weights[edge]
                    fraction = np.exp(candidate_score - stored.predicted_scores[t, target])
                    edge_posterior = posteriors[target] * fraction
                    source_posterior += edge_posterior
                    if len(edge_counts):
                        edge_counts[edge] += edge_posterior
            source_posteriors[source] = source_posterior
        simd_states.copy_scores(source_posteriors, posteriors)

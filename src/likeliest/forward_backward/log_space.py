"""Forward-backward on one sequence in log space: slower, but valid for any model and any scores.

The forward pass keeps only a checkpoint of the scores before each block. The backward pass
recomputes each block from its checkpoint.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.errors import ObservationError, make_infeasible_error
from likeliest.forward_backward.accumulators import (
    Accumulator,
    SufficientStatistics,
    make_expected_counts,
)
from likeliest.forward_backward.corpus import Corpus
from likeliest.kernels.forward_backward import log_space_simd
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import pad_count
from likeliest.models.padding import pad_block, pad_scores

# A log-sum-exp step costs about this many Viterbi steps, so its blocks are shorter by this factor.
_RELATIVE_STEP_COST = 8


class _ForwardResult(NamedTuple):
    """One block after the forward pass; its log-likelihood is the sum of ``increments``."""

    block: Block
    stored_scores: log_space_simd.ForwardScores
    increments: list[float]


def run_log_space(
    corpus: Corpus, sequence_index: int, accumulator: Accumulator
) -> SufficientStatistics:
    """Run forward-backward on one non-empty sequence."""
    sequence = _LogSpaceSequence(corpus, sequence_index, accumulator)
    return SufficientStatistics.combine(sequence.iterate_statistics())


class _LogSpaceSequence:
    def __init__(self, corpus: Corpus, sequence_index: int, accumulator: Accumulator) -> None:
        model = corpus.model
        start, stop = corpus.offsets[sequence_index : sequence_index + 2].tolist()
        self._corpus = corpus
        self._weight = 1.0 if corpus.weights is None else float(corpus.weights[sequence_index])
        self._start = start
        self._stop = stop
        self._accumulator = accumulator
        self._trellis = model.trellis
        self._block_steps = max(model.get_max_block_steps() // _RELATIVE_STEP_COST, 1)
        max_state_count = self._trellis.state_count
        if not self._trellis.has_fixed_states:  # Otherwise values are read only block by block.
            max_state_count = model.get_max_state_count(corpus.values[start:stop])
        self._width = max(self._trellis.padded_state_count, pad_count(max_state_count))
        self._boundary_scores = self._trellis.get_boundary_scores(self._width)
        self._workspace = log_space_simd.make_workspace(self._width)

    def iterate_statistics(self) -> Iterator[SufficientStatistics]:
        """Yield the log-likelihood, and then any requested counts, from the last block back."""
        needs_backward = self._accumulator.column_count > 0
        block_starts = range(self._start, self._stop, self._block_steps)
        scores = self._boundary_scores.initial_scores.copy()
        checkpoints = []
        increments = []
        for start in block_starts:
            if needs_backward:
                checkpoints.append(scores.copy())
            is_last_block = start == block_starts[-1]
            forward = self._run_forward(
                start, scores, stores_scores=needs_backward and is_last_block
            )
            increments += forward.increments

        scores += pad_scores(self._boundary_scores.final_scores, self._width)
        final_increment = np.logaddexp.reduce(scores)
        if final_increment == -np.inf:
            error = make_infeasible_error(self._stop - 1, dead_end=False, at_end=True)
            raise error.locate_in_batch(self._corpus.offsets)
        if not math.isfinite(sum(increments)):
            error = ObservationError("the log-likelihood overflows by this step", self._stop - 1)
            raise error.locate_in_batch(self._corpus.offsets)
        log_likelihood = math.fsum([*increments, final_increment])
        yield SufficientStatistics(self._weight * log_likelihood, 0, 0, 0)
        if not needs_backward:
            return

        posteriors = np.exp(scores - final_increment)
        for start, checkpoint in zip(reversed(block_starts), reversed(checkpoints), strict=True):
            if start != block_starts[-1]:
                forward = self._run_forward(start, checkpoint, stores_scores=True)
            yield self._run_backward(start, forward, posteriors)

    def _run_forward(
        self, start: int, scores: FloatArray, *, stores_scores: bool
    ) -> _ForwardResult:
        """Advance ``scores``, in place, through the block at ``start``."""
        stop = min(start + self._block_steps, self._stop)
        is_first_step = start == self._start
        block = pad_block(self._corpus.score_block(start, stop), self._width)
        block = self._corpus.model.make_sum_product_block(block, is_first_step)
        stored_step_count = stop - start if stores_scores else 0
        stored_scores = log_space_simd.make_forward_scores(stored_step_count, self._width)
        feasible_step_count, *increments = log_space_simd.run_forward(
            block, is_first_step, scores, self._workspace, stored_scores
        )
        if start + feasible_step_count < stop:
            error = make_infeasible_error(start + feasible_step_count, dead_end=False)
            raise error.locate_in_batch(self._corpus.offsets)
        return _ForwardResult(block, stored_scores, increments)

    def _run_backward(
        self, start: int, forward: _ForwardResult, posteriors: FloatArray
    ) -> SufficientStatistics:
        """Propagate ``posteriors``, in place, back through the block at ``start``."""
        trellis = self._trellis
        accumulator = self._accumulator
        block = forward.block
        stop = start + len(block.row_indices)
        transitions = trellis.get_csr_transitions(block.transitions, 0, stop - start, self._width)
        counts = make_expected_counts(accumulator, start, stop, block, trellis.state_count)
        csr_counts = np.zeros(len(transitions.weights) if accumulator.counts_transitions else 0)
        log_space_simd.run_backward(
            transitions,
            start == self._start,
            forward.stored_scores,
            posteriors,
            self._workspace,
            counts,
            csr_counts,
        )
        if self._weight != 1:
            for array in (counts.occupancy, counts.initial_counts, csr_counts):
                np.multiply(array, self._weight, out=array)
        transition_counts: Any = 0
        if accumulator.counts_transitions and trellis.edges is not None:
            csr_order = np.lexsort((trellis.edges.targets, trellis.edges.sources))
            transition_counts = np.empty(len(csr_counts))
            transition_counts[csr_order] = csr_counts
        elif accumulator.counts_transitions and trellis.logit is not None:
            covariates = self._corpus.values.covariates[start:stop]
            transition_counts = trellis.logit.differentiate_edge_counts(
                covariates, csr_counts, starts_sequence=start == self._start
            )
        statistics = accumulator.accumulate(start, stop, counts.occupancy)
        return SufficientStatistics(0.0, counts.initial_counts, transition_counts, statistics)

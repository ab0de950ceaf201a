"""Forward-backward on scaled probabilities, for a semi-Markov model.

The forward pass keeps one checkpoint for each range, from which the backward pass recomputes it.
"""

from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.forward_backward.accumulators import (
    Accumulator,
    SufficientStatistics,
    make_expected_counts,
)
from likeliest.forward_backward.corpus import Corpus
from likeliest.forward_backward.ranges import RangeForwardBackward, to_floored_weights
from likeliest.forward_backward.scaled import PrecisionError
from likeliest.kernels.forward_backward import scaled_durations, scaled_per_step
from likeliest.kernels.forward_backward.expected_counts import MIN_POSTERIOR
from likeliest.kernels.forward_backward.scaled_durations import (
    AgeChain,
    AgeVariables,
    SegmentCounts,
)
from likeliest.kernels.layouts import Block, make_offsets
from likeliest.kernels.simd import LANES
from likeliest.models.semi_markov import HSMM
from likeliest.models.state_expansion import compute_survival
from likeliest.models.validation import compute_log

# The forward variables of a range: the preferred number, and the limit.
_RANGE_ENTRIES = 2**18
_MAX_RANGE_ENTRIES = 2**23
# Fewer steps would make the checkpoints a large share of all the variables.
_MIN_RANGE_STEPS = 256


class _FilteredRange(NamedTuple):
    block: Block
    variables: AgeVariables


class DurationForwardBackward(RangeForwardBackward[_FilteredRange | FloatArray]):
    """One run over a corpus whose model is an ``HSMM``.

    In its ``transition_counts``, the edges that end a segment have exact sums by age and by target,
    which is all that the M-step uses. They are not the joint counts of an age and a target.
    """

    def __init__(self, corpus: Corpus, accumulator: Accumulator) -> None:
        model = corpus.model
        assert isinstance(model, HSMM)
        self._corpus = corpus
        self._trellis = model.trellis
        states, ages = self._trellis.expansion.model_states, self._trellis.expansion.ages
        row_offsets = make_offsets(-(-np.bincount(states) // LANES) * LANES)
        width = int(row_offsets[-1]) + LANES
        range_steps = max(_RANGE_ENTRIES // width, _MIN_RANGE_STEPS, accumulator.min_steps)
        super().__init__(corpus, accumulator, min(range_steps, _MAX_RANGE_ENTRIES // width), width)
        self._needs_backward = True  # It verifies the likelihood.
        self._indices = row_offsets[states] + ages - 1
        log_survival = compute_log(np.pad(compute_survival(model.durations), ((0, 0), (0, 1))))
        log_weights = np.full((2, width), -np.inf)
        log_weights[0, self._indices] = compute_log(model.durations[states, ages - 1])
        log_weights[1, self._indices] = log_survival[states, ages]
        log_weights[:, self._indices] -= log_survival[states, ages - 1]
        hazards, continuations = to_floored_weights(log_weights)
        transitions = to_floored_weights(compute_log(model.transitions) + log_survival[:, 0])
        self._chain = AgeChain(row_offsets, hazards, continuations, transitions)

    def _filter_range(
        self, start: int, stop: int, checkpoint: FloatArray, increments: FloatArray
    ) -> _FilteredRange:
        step_count = stop - start
        block = self._corpus.score_block(start, stop)
        variables = AgeVariables(
            np.empty((1 + step_count, self._vector_length)),
            np.empty((step_count + LANES, self._state_count)),
            np.empty((step_count, self._state_count)),
            np.empty(step_count),
            np.empty(self._state_count),
        )
        variables.filtered[0] = checkpoint
        scaled_per_step.scale_emissions(
            block.score_table,
            block.row_indices,
            block.emission_indices,
            variables.ratios,
            increments,
        )
        if not scaled_durations.run_forward(
            self._chain, self._bounds, start, self._find_sequence(start), variables, increments
        ):
            raise PrecisionError
        return _FilteredRange(block, variables)

    def _run_forward(
        self,
        start: int,
        stop: int,
        forward: FloatArray,
        increments: FloatArray,
        later_step_count: int,
    ) -> _FilteredRange | FloatArray:
        checkpoint = forward.copy()
        filtered_range = self._filter_range(start, stop, checkpoint, increments)
        forward[:] = filtered_range.variables.filtered[-1]
        return checkpoint if later_step_count else filtered_range

    def _run_backward(
        self, start: int, stop: int, retained: _FilteredRange | FloatArray, backward: FloatArray
    ) -> SufficientStatistics:
        if not isinstance(retained, _FilteredRange):
            retained = self._filter_range(start, stop, retained, np.empty(stop - start))
        accumulator = self._accumulator
        counts = make_expected_counts(accumulator, start, stop, retained.block, self._state_count)
        ending, continuing = np.zeros((2, self._vector_length))
        segment_counts = SegmentCounts(ending, continuing, np.zeros((self._state_count,) * 2))
        if not scaled_durations.run_backward(
            self._chain,
            self._bounds,
            start,
            self._find_sequence(stop - 1),
            retained.variables,
            backward,
            counts,
            segment_counts,
        ):
            raise PrecisionError
        statistics: Any = 0
        if accumulator.column_count:
            statistics = accumulator.accumulate(start, stop, counts.occupancy)
        flat_counts = (
            np.concatenate(segment_counts, axis=None) if accumulator.counts_transitions else 0
        )
        return SufficientStatistics(0.0, counts.initial_counts, flat_counts, statistics)

    def compute_statistics(self, thread_count: int) -> SufficientStatistics:
        totals = super().compute_statistics(thread_count)
        if not self._accumulator.counts_transitions:
            return totals
        counts = totals.transition_counts * (totals.transition_counts > MIN_POSTERIOR)
        ending, continuing, switches = np.split(counts, np.array([1, 2]) * self._vector_length)
        switches = switches.reshape(self._state_count, -1)
        switches /= switches.sum(axis=1, keepdims=True).clip(MIN_POSTERIOR)
        _, sources, targets, _ = self._trellis.edges
        is_exit = targets < self._state_count
        edge_counts = np.where(
            is_exit, ending[self._indices[sources]], continuing[self._indices[sources]]
        )
        source_states = self._trellis.expansion.model_states[sources[is_exit]]
        edge_counts[is_exit] *= switches[source_states, targets[is_exit]]
        return totals._replace(transition_counts=edge_counts)

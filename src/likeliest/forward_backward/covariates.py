"""Forward-backward on scaled probabilities, for transitions that depend on covariates."""

import copy
import time
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.errors import StepError
from likeliest.forward_backward.accumulators import (
    Accumulator,
    SufficientStatistics,
    make_expected_counts,
)
from likeliest.forward_backward.corpus import Corpus
from likeliest.forward_backward.ranges import RangeForwardBackward
from likeliest.forward_backward.scaled import PrecisionError
from likeliest.kernels.forward_backward import scaled_per_step
from likeliest.kernels.forward_backward.scaled_per_step import ForwardVariables
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import LANES, make_aligned_array
from likeliest.kernels.specialization import WorkCounter
from likeliest.models.markov import HMM
from likeliest.observations.covariates import CovariateSequence, make_missing_covariates_error

# A range has about this many transition probabilities and terms.
_RANGE_ENTRIES = 2**17
# The transitions of a job's last ranges are kept for the backward pass; others are recomputed.
_MAX_KEPT_RANGES = 16
# The kernels are compiled for each state count up to this, once the work repays it.
_MAX_UNROLLED_STATES = 8
_NO_SCORES = np.empty((0, 0))


class _Range(NamedTuple):
    """A block without its scores, its variables, and its design and probabilities if still kept."""

    block: Block
    variables: ForwardVariables
    transitions: tuple[FloatArray, FloatArray] | None


@cache
def _get_work_counter(state_count: int) -> WorkCounter:
    return WorkCounter(f"covariates-{state_count}")


class CovariateForwardBackward(RangeForwardBackward[_Range]):
    """One run over a corpus whose model has ``LogitTransitions``.

    The ``transition_counts`` of its statistics are ``LogitTransitions.compute_derivatives``.
    """

    def __init__(self, corpus: Corpus, accumulator: Accumulator) -> None:
        model = corpus.model
        assert isinstance(model, HMM)
        self._transitions = model.transitions
        if not isinstance(corpus.values, CovariateSequence):
            raise make_missing_covariates_error(self._transitions.schema)
        step_entries = model.size**2 + len(self._transitions.coefficients)
        range_steps = max(_RANGE_ENTRIES // step_entries, accumulator.min_steps, LANES)
        super().__init__(corpus, accumulator, range_steps, model.size)
        self._covariates = corpus.values.covariates
        self._emission_corpus = copy.copy(corpus)
        self._emission_corpus.model = model.make_emission_model()
        self._emission_corpus.values = corpus.values.observations
        self._work_counter = _get_work_counter(model.size)
        is_unrolled = model.size <= _MAX_UNROLLED_STATES and self._work_counter.should_specialize()
        self._unrolled = (0,) * model.size if is_unrolled else ()

    def _compute_transitions(self, start: int, stop: int) -> tuple[FloatArray, FloatArray]:
        """Return the design and the tiled probabilities of a range."""
        offsets = self._bounds.offsets
        first_steps = offsets[offsets.searchsorted(start) : offsets.searchsorted(stop)] - start
        try:
            design = self._transitions.make_design(self._covariates[start:stop], first_steps)
        except StepError as error:
            raise error.relocate(start).locate_in_batch(offsets) from None
        return design, self._transitions.compute_tiles(design)

    def _run_forward(
        self,
        start: int,
        stop: int,
        forward: FloatArray,
        increments: FloatArray,
        later_step_count: int,
    ) -> _Range:
        block = self._emission_corpus.score_block(start, stop)
        transitions = self._compute_transitions(start, stop)
        variables = ForwardVariables(
            np.empty((1 + stop - start, self._state_count)),
            np.empty((stop - start + LANES, self._state_count)),
            self._unrolled,
        )
        variables.filtered[0] = forward
        scaled_per_step.scale_emissions(
            block.score_table,
            block.row_indices,
            block.emission_indices,
            variables.ratios,
            increments,
        )
        start_time = time.thread_time()
        sequence = self._find_sequence(start)
        if not scaled_per_step.run_forward(
            transitions[1], self._bounds, start, sequence, variables, increments
        ):
            raise PrecisionError
        if not self._unrolled:  # The backward pass takes about as long.
            self._work_counter.add_seconds(2 * (time.thread_time() - start_time))
        forward[:] = variables.filtered[-1]
        is_kept = later_step_count < _MAX_KEPT_RANGES * self._range_steps
        return _Range(
            block._replace(score_table=_NO_SCORES), variables, transitions if is_kept else None
        )

    def _run_backward(
        self, start: int, stop: int, retained: _Range, backward: FloatArray
    ) -> SufficientStatistics:
        accumulator = self._accumulator
        design, probabilities = retained.transitions or self._compute_transitions(start, stop)
        counts = make_expected_counts(accumulator, start, stop, retained.block, self._state_count)
        step_counts = make_aligned_array(probabilities.size).reshape(probabilities.shape)
        step_counts[-1] = 0  # The padding.
        scaled_per_step.run_backward(
            probabilities,
            self._bounds,
            start,
            self._find_sequence(stop - 1),
            retained.variables,
            backward,
            counts,
            step_counts,
        )
        derivatives: Any = 0
        if accumulator.counts_transitions:
            derivatives = self._transitions.compute_derivatives(design, probabilities, step_counts)
        statistics = accumulator.accumulate(start, stop, counts.occupancy)
        return SufficientStatistics(0.0, counts.initial_counts, derivatives, statistics)

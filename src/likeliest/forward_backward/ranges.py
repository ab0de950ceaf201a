"""The base of the scaled passes that take a model's steps in order, one range at a time.

A job is a run of whole sequences. It is cut into ranges whose variables fit the processor's cache.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.forward_backward.accumulators import Accumulator, SufficientStatistics
from likeliest.forward_backward.corpus import Corpus
from likeliest.forward_backward.scaled import PrecisionError
from likeliest.kernels.forward_backward.scaled_per_step import SequenceBounds
from likeliest.kernels.logit import LOG_PROBABILITY_FLOOR
from likeliest.runtime.thread_pool import map_ordered


def to_floored_weights(log_scores: FloatArray) -> FloatArray:
    """Return ``exp(log_scores)``, with nonzero values raised to the floor."""
    return np.exp(log_scores.clip(LOG_PROBABILITY_FLOOR)) * (log_scores > -np.inf)


class RangeForwardBackward[Retained](ABC):
    """One run over a corpus. ``Retained`` is what the backward pass needs of a range.

    Args:
        range_steps: The typical number of steps in a range.
        vector_length: The number of forward or backward variables of one step.
    """

    def __init__(
        self, corpus: Corpus, accumulator: Accumulator, range_steps: int, vector_length: int
    ) -> None:
        trellis = corpus.model.trellis
        self._accumulator = accumulator
        self._needs_backward = accumulator.column_count > 0
        self._range_steps = max(range_steps, 1)
        self._vector_length = vector_length
        self._state_count = trellis.expansion.model_state_count
        initial_scores = trellis.boundary_scores.initial_scores[: self._state_count]
        final_scores = trellis.boundary_scores.final_scores[: self._state_count]
        self._max_final_score = max(final_scores.max(), LOG_PROBABILITY_FLOOR)
        self._bounds = SequenceBounds(
            np.array(corpus.offsets, np.int64),
            np.ones(len(corpus.offsets) - 1) if corpus.weights is None else corpus.weights.copy(),
            to_floored_weights(initial_scores),
            to_floored_weights(final_scores - self._max_final_score),
        )

    @abstractmethod
    def _run_forward(
        self,
        start: int,
        stop: int,
        forward: FloatArray,
        increments: FloatArray,
        later_step_count: int,
    ) -> Retained:
        """Advance ``forward`` in place, and fill each step's term of the log-likelihood.

        The job's backward pass reaches this range after ``later_step_count`` other steps.
        """

    @abstractmethod
    def _run_backward(
        self, start: int, stop: int, retained: Retained, backward: FloatArray
    ) -> SufficientStatistics:
        """Propagate ``backward`` in place to the step before ``start``, and return the counts."""

    def compute_statistics(self, thread_count: int) -> SufficientStatistics:
        """Return the totals, or raise ``PrecisionError`` if the caller must use log space."""
        offsets = self._bounds.offsets
        targets = np.arange(0, offsets[-1], self._range_steps)
        job_starts = np.unique(offsets[offsets.searchsorted(targets, "right") - 1]).tolist()
        jobs = [partial(self._run_job, *span) for span in pairwise([*job_starts, int(offsets[-1])])]
        log_likelihoods = np.zeros(len(offsets) - 1)

        def iterate_statistics() -> Iterator[SufficientStatistics]:
            for sequences, terms, statistics in map_ordered(jobs, min(thread_count, len(jobs))):
                np.add.at(log_likelihoods, sequences, terms)
                yield statistics

        with np.errstate(over="ignore", invalid="ignore"):
            totals = SufficientStatistics.combine(iterate_statistics())
            log_likelihoods[offsets[1:] > offsets[:-1]] += self._max_final_score
            log_likelihood = float((log_likelihoods * self._bounds.weights).sum())
        if not math.isfinite(log_likelihood):
            raise PrecisionError
        self._accumulator.record_log_likelihoods(np.arange(len(log_likelihoods)), log_likelihoods)
        return totals._replace(log_likelihood=log_likelihood)

    def _find_sequence(self, step: int) -> int:
        return int(self._bounds.offsets.searchsorted(step, "right")) - 1

    def _run_job(self, start: int, stop: int) -> tuple[IntArray, FloatArray, SufficientStatistics]:
        """Return some sequences, their log-likelihoods, and their expected counts."""
        range_count = max((stop - start + self._range_steps // 2) // self._range_steps, 1)
        limits = [start + (stop - start) * index // range_count for index in range(range_count + 1)]
        forward, backward = np.zeros((2, self._vector_length))
        increments = np.empty(stop - start)
        ranges = []
        for range_start, range_stop in pairwise(limits):
            terms = increments[range_start - start : range_stop - start]
            retained = self._run_forward(range_start, range_stop, forward, terms, stop - range_stop)
            if self._needs_backward:
                ranges.append((range_start, range_stop, retained))
        first_sequence = self._find_sequence(start)
        offsets = self._bounds.offsets[first_sequence : self._find_sequence(stop - 1) + 2]
        sequences = np.flatnonzero(offsets[1:] > offsets[:-1])
        with np.errstate(over="ignore"):
            log_likelihoods = np.add.reduceat(increments, offsets[sequences] - start)
        parts = (self._run_backward(*arguments, backward) for arguments in reversed(ranges))
        return first_sequence + sequences, log_likelihoods, SufficientStatistics.combine(parts)

"""What the families of counts (0, 1, 2, ...) share: scoring by table, and histogram statistics."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.emissions.symbol_indices import MISSING_ROW, UNKNOWN_ROW, index_numbers
from likeliest.models import validation
from likeliest.models.emissions import moments
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import Dataset, Estimator, TableScorer, divide_by_weights
from likeliest.observations.conversion import as_numbers, raise_observation_error
from likeliest.observations.schema import Values

# The precomputed table has about this many entries (256 KiB), and covers at least this many counts.
_TABLE_ENTRY_COUNT = 2**15
_MIN_TABULATED_COUNTS = 64
# An initial mean of 0 would make every positive count impossible.
_INITIAL_MEAN_RANGE = (0.5, 1e12)


class CountEmissions(Emissions):
    """Scalar counts. Small ones are looked up; each distinct large one is scored once a block."""

    def _tabulate_scores(self, emits_only_zero: NDArray[np.bool_]) -> None:
        """Finish construction, given which of the distributions are a point mass at 0."""
        self.distribution_count = len(emits_only_zero)
        self.scratch_bytes = self.distribution_count
        self._emits_only_zero = emits_only_zero
        self._count_limit = max(
            _TABLE_ENTRY_COUNT // self.distribution_count, _MIN_TABULATED_COUNTS
        )

    @cached_property
    def _table(self) -> FloatArray:
        """The scores of small counts. EM never needs them, so they are computed on first use."""
        return self.make_score_table(np.arange(float(self._count_limit)))

    @property
    def shared_table(self) -> FloatArray | None:  # type: ignore[override]
        """The table of small counts, unless an observation is a vector."""
        return None if self.observation_ndim else self._table

    @abstractmethod
    def _compute_log_probabilities(self, counts: FloatArray) -> FloatArray:
        """Score ``(n, 1)`` counts as ``(n, distributions)``. A point mass's column is ignored."""

    def _score_counts(self, counts: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            scores = self._compute_log_probabilities(counts[:, None])
        scores[:, self._emits_only_zero] = np.where(counts == 0, 0, -np.inf)[:, None]
        return scores

    def make_score_table(self, counts: FloatArray) -> FloatArray:
        """Return a row of zeros for a missing value, followed by each count's log-probabilities."""
        return np.vstack([np.zeros(self.distribution_count), self._score_counts(counts)])

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        counts = as_numbers(values, 1, "a count")
        row_indices = np.empty(len(values), np.int32)
        if not index_numbers(counts, self._count_limit, row_indices):
            return self._table, row_indices
        steps = np.flatnonzero(row_indices == UNKNOWN_ROW)
        distinct, inverse = np.unique(counts[steps].astype(np.float64), return_inverse=True)
        is_count = (distinct >= 0) & (distinct < np.inf) & (distinct == np.floor(distinct))
        scores = self._score_counts(distinct)
        is_valid = is_count & (np.isfinite(scores) | self._emits_only_zero).all(axis=1)
        if not is_valid.all():
            index = is_valid[inverse].argmin()
            if is_count[inverse[index]]:
                raise_observation_error(values, steps[index], "overflows the score")
            raise_observation_error(values, steps[index], "is not a count: a non-negative integer")
        row_indices[steps] = len(self._table) + inverse
        return np.vstack([self._table, scores]), row_indices


def as_success_probabilities(value: ArrayLike) -> FloatArray:
    """Validate the ``(states,)`` parameter ``p``, and return a read-only copy."""
    p = validation.as_float_array(value, "p", 1)
    validation.check_all(p, (p > 0) & (p <= 1), "p", "above 0 and at most 1")
    return p


def estimate_pooled_means(values: Values, dimensions: int, state_count: int) -> FloatArray:
    """Return the same positive initial mean for every state: approximately the median count."""
    medians = moments.estimate_medians(moments.as_float_rows(values, dimensions))
    return np.clip(moments.repeat_for_states(medians, state_count), *_INITIAL_MEAN_RANGE)


def estimate_means(
    weighted_sums: FloatArray, weights: FloatArray, previous_means: FloatArray, smoothing: float
) -> FloatArray:
    """Return mean counts. With smoothing, a positive mean does not fall to 0."""
    sums = np.maximum(weighted_sums, smoothing / 2 * (previous_means > 0))
    return divide_by_weights(sums, weights, previous_means)


@dataclass(frozen=True, kw_only=True)
class CountDataset(Dataset):
    """``values`` holds 0 for a missing step, and n + 1 for the count ``distinct_counts[n]``."""

    distinct_counts: FloatArray


@dataclass(frozen=True, eq=False)
class CountHistogram:
    """The ``(counts, distributions)`` posterior weight of each distinct count."""

    counts: FloatArray
    weights: FloatArray

    def __radd__(self, zero: int) -> Self:
        return self

    def __add__(self, other: CountHistogram | int) -> CountHistogram:
        if isinstance(other, int):
            return self
        if other.counts is self.counts:
            return CountHistogram(self.counts, self.weights + other.weights)
        # The partitions on a cluster have different sets of counts.
        counts, inverse = np.unique(np.append(self.counts, other.counts), return_inverse=True)
        weights = np.zeros((len(counts), self.weights.shape[1]))
        np.add.at(weights, inverse, np.vstack([self.weights, other.weights]))
        return CountHistogram(counts, weights)

    def estimate_means(self, previous_means: FloatArray, smoothing: float) -> FloatArray:
        """Return the ``(distributions,)`` mean counts."""
        weighted_sums = (self.weights * self.counts[:, None]).sum(axis=0)
        return estimate_means(weighted_sums, self.weights.sum(axis=0), previous_means, smoothing)


class CountEstimator[Fitted: CountEmissions](Estimator[Fitted, CountDataset]):
    """The base of estimators whose statistics are a ``CountHistogram``."""

    def make_dataset(
        self, emissions: Fitted, values: Values, sequence_starts: IntArray
    ) -> CountDataset:
        _, row_indices = emissions.score_observations(values, None)
        is_used = np.bincount(row_indices, minlength=1) > 0
        is_used[MISSING_ROW] = True
        count_by_row = np.zeros(len(is_used))
        count_by_row[row_indices] = as_numbers(values, 1, "a count")
        distinct_counts = count_by_row[is_used][1:]
        compact_rows = np.cumsum(is_used, dtype=np.int32) - 1
        return CountDataset(
            values=compact_rows[row_indices],
            observation_count=int(np.count_nonzero(row_indices)),
            table_row_count=len(distinct_counts) + 1,
            distinct_counts=distinct_counts,
        )

    def make_scorer(self, emissions: Fitted, dataset: CountDataset) -> Emissions:
        return TableScorer(emissions.make_score_table(dataset.distinct_counts))

    def compute_statistics(
        self, emissions: Fitted, dataset: CountDataset, steps: slice, occupancy: FloatArray
    ) -> CountHistogram:
        return CountHistogram(dataset.distinct_counts, occupancy[1:])

    def count_parameters(self, emissions: Fitted) -> int:
        return sum(array.size for array in emissions.get_arguments().values())

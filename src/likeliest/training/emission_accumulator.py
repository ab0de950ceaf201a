"""Accumulation of an emission family's sufficient statistics during one pass over the data."""

from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.forward_backward.accumulators import Accumulator
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import Dataset, Estimator
from likeliest.observations.labels import UNLABELLED

# Labelled steps are processed in batches whose occupancy table has about this many entries.
_LABEL_BATCH_ENTRIES = 2**20


class EmissionAccumulator(Accumulator):
    """Passes the posteriors of each range of steps to an estimator.

    Args:
        estimator: The family's estimator.
        dataset: The observations, encoded by ``estimator``.
        emissions: The parameters under which the posteriors are computed.
        emission_indices: The distribution of each trellis state, for forward-backward.
        counts_transitions: Whether forward-backward also computes expected transition counts.
        prior_weight: A weight that every distribution receives at every step, beside its posterior.
    """

    def __init__(
        self,
        estimator: Estimator[Any, Any],
        dataset: Dataset,
        emissions: Emissions,
        emission_indices: IntArray | None = None,
        *,
        counts_transitions: bool = False,
        prior_weight: float = 0.0,
    ) -> None:
        self._estimator = estimator
        self._dataset = dataset
        self._emissions = emissions
        self._prior_weight = prior_weight
        self.emission_indices = emission_indices
        self.counts_transitions = counts_transitions
        self.column_count = emissions.distribution_count
        self.min_steps = dataset.table_row_count

    def allocate_occupancy(self, start: int, stop: int) -> tuple[FloatArray, IntArray]:
        row_count = self._dataset.table_row_count
        if not row_count:
            return super().allocate_occupancy(start, stop)
        return np.zeros((row_count, self.column_count)), self._dataset.values[start:stop]

    def accumulate(self, start: int, stop: int, occupancy: FloatArray) -> Any:
        steps = slice(start, stop)
        if self._prior_weight and self._dataset.table_row_count:
            row_counts = np.bincount(self._dataset.values[steps], minlength=len(occupancy))
            occupancy += self._prior_weight * row_counts[:, None]
        elif self._prior_weight:
            occupancy[: stop - start] += self._prior_weight
        return self._estimator.compute_statistics(self._emissions, self._dataset, steps, occupancy)

    def accumulate_labels(
        self, step_distributions: IntArray, step_weights: FloatArray | None = None
    ) -> Any:
        """Return the statistics for a known distribution index, or ``UNLABELLED``, at each step."""
        statistics = 0
        batch_size = max(_LABEL_BATCH_ENTRIES // self.column_count, self.min_steps, 1)
        for start in range(0, len(step_distributions), batch_size):
            distributions = step_distributions[start : start + batch_size]
            stop = start + len(distributions)
            occupancy, row_indices = self.allocate_occupancy(start, stop)
            offsets = row_indices * np.int64(self.column_count) + distributions
            is_labelled = distributions != UNLABELLED
            weights = 1.0 if step_weights is None else step_weights[start:stop][is_labelled]
            np.add.at(occupancy.ravel(), offsets[is_labelled], weights)
            statistics += self.accumulate(start, stop, occupancy)
        return statistics

    def accumulate_posteriors(self, posteriors: FloatArray) -> Any:
        """Return the statistics for a ``(steps, distributions)`` table of weights."""
        step_count = len(posteriors)
        occupancy, row_indices = self.allocate_occupancy(0, step_count)
        if self._dataset.table_row_count:
            for column, weights in enumerate(posteriors.T):
                occupancy[:, column] = np.bincount(row_indices, weights, len(occupancy))
        else:
            occupancy[:step_count] = posteriors
        return self.accumulate(0, step_count, occupancy)

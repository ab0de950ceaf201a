"""Poisson emissions, of one count or of a vector of independent counts."""

from typing import Any, Self

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats
lazy from scipy.special import gammaln

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.counts import (
    CountDataset,
    CountEmissions,
    CountEstimator,
    CountHistogram,
    estimate_means,
    estimate_pooled_means,
)
from likeliest.models.emissions.estimator import Dataset, EmissionUpdate, Estimator
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import EmissionSchema, Numbers
from likeliest.observations.conversion import as_numbers, get_identity_rows
from likeliest.observations.schema import Values


class Poisson(CountEmissions):
    """Poisson counts. A partly missing vector is scored on its present components.

    Args:
        rates: The ``(states,)`` mean counts, or ``(states, dimensions)`` for a vector of
            independent counts. A rate of 0 emits only 0.

    Raises:
        ModelError: A rate is negative or not finite.

    Example:
        >>> hmm = lk.HMM([0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]], lk.Poisson([0, 3]))
        >>> lk.decode(hmm, [0, 1]).states.tolist()
        [0, 1]
    """

    def __init__(self, rates: ArrayLike) -> None:
        self.rates = validation.as_float_array(rates, "rates", 1, 2)
        validation.check_non_negative(self.rates, "rates")
        self.observation_ndim = self.rates.ndim - 1
        if self.observation_ndim:
            self.distribution_count, self.dimensions = self.rates.shape
            self._marginals = tuple(map(Poisson, self.rates.T))
        else:
            self._tabulate_scores(self.rates == 0)

    def get_arguments(self) -> dict[str, Any]:
        return {"rates": self.rates}

    @property
    def means(self) -> FloatArray:
        """The mean counts, which equal ``rates``."""
        return self.rates

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        if not self.observation_ndim:
            return super().score_observations(values, context)
        counts = as_numbers(values, self.dimensions, f"a row of {self.dimensions} counts")
        columns = counts.reshape(-1, self.dimensions).T
        table = np.zeros((len(values), self.distribution_count))
        for marginal, column in zip(self._marginals, columns, strict=True):
            table += np.take(*marginal.score_observations(column, None), axis=0)
        return table, get_identity_rows(len(values))

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"rates": transforms.LOG}

    def _make_marginals(self) -> Any:
        return stats.poisson(self.rates.reshape(self.distribution_count, -1))

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        return random.poisson(self.rates[emission_indices])

    def _compute_log_probabilities(self, counts: FloatArray) -> FloatArray:
        return counts * np.log(self.rates) - gammaln(counts + 1) - self.rates


class _PoissonSchema(EmissionSchema, tag="poisson"):
    rates: Numbers = field(name="rates")

    @classmethod
    def from_emissions(cls, emissions: Poisson) -> Self:
        return cls(emissions.rates)

    def to_emissions(self) -> Poisson:
        return Poisson(self.rates)


class _ScalarEstimator(CountEstimator[Poisson]):
    def update_emissions(
        self,
        emissions: Poisson,
        dataset: CountDataset,
        statistics: CountHistogram,
        smoothing: float,
    ) -> EmissionUpdate:
        return EmissionUpdate(Poisson(statistics.estimate_means(emissions.rates, smoothing)))


class _VectorEstimator(Estimator[Poisson, Dataset]):
    """The statistics are the weighted moments about the current rates."""

    def make_dataset(
        self, emissions: Poisson, values: Values, sequence_starts: IntArray
    ) -> Dataset:
        rows = moments.as_float_rows(values, emissions.dimensions)
        return Dataset(values=rows, observation_count=moments.count_present_rows(rows))

    def compute_statistics(
        self, emissions: Poisson, dataset: Dataset, steps: slice, occupancy: FloatArray
    ) -> FloatArray:
        return moments.compute_moments(dataset.values[steps], occupancy, emissions.rates)

    def update_emissions(
        self, emissions: Poisson, dataset: Dataset, statistics: FloatArray, smoothing: float
    ) -> EmissionUpdate:
        weights, residual_sums, _ = statistics
        sums = residual_sums + emissions.rates * weights
        return EmissionUpdate(Poisson(estimate_means(sums, weights, emissions.rates, smoothing)))

    def count_parameters(self, emissions: Poisson) -> int:
        return emissions.rates.size


def _make_estimator(emissions: Poisson) -> Estimator[Poisson, Any]:
    return _VectorEstimator() if emissions.observation_ndim else _ScalarEstimator()


class _PoissonInitializer(Initializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Poisson:
        dimensions = moments.infer_dimensions(values)
        return Poisson(estimate_pooled_means(values, dimensions, options.state_count))


FAMILY = EmissionFamily(
    emissions_class=Poisson,
    schema_class=_PoissonSchema,
    format_version=1,
    make_estimator=_make_estimator,
    initializer=_PoissonInitializer(),
    displayed_parameters=("means", "rates"),
)

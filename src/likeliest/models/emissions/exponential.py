"""Exponential emissions."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.estimator import EmissionUpdate, apply_floors, divide_by_weights
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.linear import LinearDataset, LinearEmissions, LinearEstimator
from likeliest.models.emissions.zero_inflated import compute_logarithms, summarize_positive_values
from likeliest.observations.schema import Values


class Exponential(LinearEmissions):
    """Waiting times, with the density ``rate * exp(-rate * x)`` for ``x >= 0``.

    Args:
        rates: The ``(states,)`` reciprocals of the means, or ``(states, dimensions)`` for a vector
            of independent values.

    Raises:
        ModelError: A rate is not positive and finite.

    Example:
        >>> gaps = lk.Exponential([10, 0.1])
        >>> lk.decode(lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], gaps), [0, 0.1, 25]).labels
        [0, 0, 1]
    """

    def __init__(self, rates: ArrayLike) -> None:
        self.rates = self._initialize_shape(rates, "rates")
        validation.check_positive(self.rates, "rates")

    def get_arguments(self) -> dict[str, Any]:
        return {"rates": self.rates}

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"rates": transforms.LOG}

    @property
    def means(self) -> FloatArray:
        """The mean of each state."""
        return validation.set_read_only(1 / self.rates)

    def compute_features(self, rows: FloatArray, values: Values) -> list[NDArray[Any]]:
        moments.check_rows(values, rows < 0, "is negative, which Exponential emissions never are")
        return [rows >= 0, rows]

    def _compute_coefficients(self) -> list[FloatArray]:
        return [np.log(self.rates), -self.rates]

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        return self._reshape_samples(random.exponential(self.means[emission_indices]))

    def _make_marginals(self) -> Any:
        return stats.expon(scale=self.as_matrix(self.means))


class _ExponentialSchema(ArgumentSchema, tag="exponential"):
    emissions_class = Exponential
    rates: Numbers = field(name="rates")


class _ExponentialEstimator(LinearEstimator[Exponential]):
    def make_cluster_points(self, transformed_rows: FloatArray) -> FloatArray:
        return compute_logarithms(transformed_rows)

    def update_emissions(
        self,
        emissions: Exponential,
        dataset: LinearDataset,
        statistics: FloatArray,
        smoothing: float,
    ) -> EmissionUpdate:
        weights, sums = self.split_statistics(statistics, emissions.rates.shape)
        means = divide_by_weights(sums, weights, emissions.means)
        # The mean is also the standard deviation.
        floors = np.sqrt(dataset.variance_floors)
        means, collapsed_indices = apply_floors(means, floors, emissions.means)
        return EmissionUpdate(Exponential(1 / means), collapsed_indices)


class _ExponentialInitializer(Initializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Exponential:
        return Exponential(np.exp(-summarize_positive_values(values, options.state_count)[0]))


FAMILY = EmissionFamily(
    emissions_class=Exponential,
    schema_class=_ExponentialSchema,
    make_estimator=lambda emissions: _ExponentialEstimator(),
    initializer=_ExponentialInitializer(),
    displayed_parameters=("means", "rates"),
)

"""Log-normal emissions."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike
lazy from scipy import stats

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import transforms
from likeliest.models.emissions.estimator import (
    EmissionUpdate,
    apply_floors,
    divide_by_weights,
)
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.linear import MIN_TRANSFORMED_VARIANCE, LinearDataset
from likeliest.models.emissions.zero_inflated import (
    ZeroInflatedEmissions,
    ZeroInflatedEstimator,
    summarize_positive_values,
)
from likeliest.observations.schema import Values


class LogNormal(ZeroInflatedEmissions):
    """Positive measurements whose logarithm is Gaussian, optionally with zeros.

    Args:
        mu: The ``(states,)`` means of the natural logarithm, or ``(states, dimensions)`` for a
            vector of independent values.
        sigma: The standard deviations of the natural logarithm.
        zero_probabilities: The probability of exactly 0. If None, a 0 is an invalid observation.

    Raises:
        ModelError: A parameter is outside its range, or the shapes differ.

    Example:
        >>> latency = lk.LogNormal(mu=[0, 4], sigma=[0.5, 1])
        >>> lk.decode(lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], latency), [1.2, 80]).labels
        [0, 1]
    """

    def __init__(
        self, mu: ArrayLike, sigma: ArrayLike, zero_probabilities: ArrayLike | None = None
    ) -> None:
        self.mu = self._initialize_shape(mu, "mu")
        self.sigma = self._convert_parameter(sigma, "sigma")
        validation.check_all(self.mu, np.isfinite(self.mu), "mu", "finite")
        validation.check_positive(self.sigma, "sigma")
        self._initialize_zero_mass(zero_probabilities)

    def get_arguments(self) -> dict[str, Any]:
        return {"mu": self.mu, "sigma": self.sigma, "zero_probabilities": self.zero_probabilities}

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {
            "mu": transforms.IDENTITY,
            "sigma": transforms.LOG,
            "zero_probabilities": transforms.LOGIT,
        }

    def _compute_third_feature(self, rows: FloatArray, logarithms: FloatArray) -> FloatArray:
        return logarithms**2

    def _compute_density_coefficients(self) -> list[FloatArray]:
        precisions = self.sigma**-2
        constants = (np.log(precisions / (2 * np.pi)) - self.mu**2 * precisions) / 2
        return [constants, self.mu * precisions - 1, precisions / -2]

    def _compute_positive_means(self) -> FloatArray:
        with np.errstate(over="ignore"):
            return np.exp(self.mu + self.sigma**2 / 2)

    def _sample_positive(self, indices: IntArray, random: np.random.Generator) -> FloatArray:
        return random.lognormal(self.mu[indices], self.sigma[indices])

    def _make_marginals(self) -> Any:
        return stats.lognorm(self.as_matrix(self.sigma), scale=np.exp(self.as_matrix(self.mu)))


class _LogNormalSchema(ArgumentSchema, tag="log-normal"):
    emissions_class = LogNormal
    mu: Numbers = field(name="mu")
    sigma: Numbers | float = field(name="sigma")
    zero_probabilities: Numbers | float | None = field(name="zero_probabilities", default=None)


class _LogNormalEstimator(ZeroInflatedEstimator[LogNormal]):
    def update_emissions(
        self, emissions: LogNormal, dataset: LinearDataset, statistics: FloatArray, smoothing: float
    ) -> EmissionUpdate:
        sums = self.split_statistics(statistics, emissions.mu.shape)
        weights, log_sums, square_sums = sums[:3]
        mu = divide_by_weights(log_sums, weights, emissions.mu)
        previous = emissions.sigma**2
        variances, collapsed_indices = apply_floors(
            divide_by_weights(square_sums - mu * log_sums, weights, previous),
            np.maximum(dataset.variance_floors, MIN_TRANSFORMED_VARIANCE),
            previous,
        )
        zero_probabilities = self.estimate_zero_probabilities(emissions, sums, smoothing)
        updated = LogNormal(mu, np.sqrt(variances), zero_probabilities)
        return EmissionUpdate(updated, collapsed_indices)


class _LogNormalInitializer(Initializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> LogNormal:
        log_medians, zero_probabilities = summarize_positive_values(values, options.state_count)
        return LogNormal(log_medians, 1, zero_probabilities)


FAMILY = EmissionFamily(
    emissions_class=LogNormal,
    schema_class=_LogNormalSchema,
    make_estimator=lambda emissions: _LogNormalEstimator(),
    initializer=_LogNormalInitializer(),
    displayed_parameters=("means", "mu", "sigma", "zero_probabilities"),
)

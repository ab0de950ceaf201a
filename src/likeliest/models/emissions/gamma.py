"""Gamma emissions."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike
lazy from scipy import stats
lazy from scipy.special import digamma, gammaln, zeta

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import transforms
from likeliest.models.emissions.estimator import EmissionUpdate, divide_by_weights, find_states
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.linear import MIN_TRANSFORMED_VARIANCE, LinearDataset
from likeliest.models.emissions.zero_inflated import (
    ZeroInflatedEmissions,
    ZeroInflatedEstimator,
    summarize_positive_values,
)
from likeliest.models.normalization import MIN_WEIGHT
from likeliest.observations.schema import Values

# The initial estimate of a shape is within 1.5%, and each step doubles its correct digits.
_NEWTON_STEP_COUNT = 3
_MIN_LOG_GAP = 1e-10


class Gamma(ZeroInflatedEmissions):
    """Positive, skewed measurements, such as step lengths or rainfall, optionally with zeros.

    Args:
        shapes: The ``(states,)`` shape parameters, or ``(states, dimensions)`` for a vector of
            independent values.
        scales: The scale parameters. A positive value has the mean ``shape * scale``.
        zero_probabilities: The probability of exactly 0. If None, a 0 is an invalid observation.

    Raises:
        ModelError: A parameter is outside its range, or the shapes of the arrays differ.

    Example:
        >>> steps = lk.Gamma(shapes=[2, 2], scales=[0.1, 5], zero_probabilities=[0.2, 0])
        >>> lk.decode(lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], steps), [0, 0.3, 12]).labels
        [0, 0, 1]
    """

    def __init__(
        self, shapes: ArrayLike, scales: ArrayLike, zero_probabilities: ArrayLike | None = None
    ) -> None:
        self.shapes = self._initialize_shape(shapes, "shapes")
        self.scales = self._convert_parameter(scales, "scales")
        validation.check_positive(self.shapes, "shapes")
        validation.check_positive(self.scales, "scales")
        self._initialize_zero_mass(zero_probabilities)

    def get_arguments(self) -> dict[str, Any]:
        return {
            "shapes": self.shapes,
            "scales": self.scales,
            "zero_probabilities": self.zero_probabilities,
        }

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {
            "shapes": transforms.LOG,
            "scales": transforms.LOG,
            "zero_probabilities": transforms.LOGIT,
        }

    def _compute_third_feature(self, rows: FloatArray, logarithms: FloatArray) -> FloatArray:
        return rows

    def _compute_density_coefficients(self) -> list[FloatArray]:
        log_normalizers = -gammaln(self.shapes) - self.shapes * np.log(self.scales)
        return [log_normalizers, self.shapes - 1, -1 / self.scales]

    def _compute_positive_means(self) -> FloatArray:
        return self.shapes * self.scales

    def _sample_positive(self, indices: IntArray, random: np.random.Generator) -> FloatArray:
        return random.gamma(self.shapes[indices], self.scales[indices])

    def _make_marginals(self) -> Any:
        return stats.gamma(self.as_matrix(self.shapes), scale=self.as_matrix(self.scales))


class _GammaSchema(ArgumentSchema, tag="gamma"):
    emissions_class = Gamma
    shapes: Numbers = field(name="shapes")
    scales: Numbers | float = field(name="scales")
    zero_probabilities: Numbers | float | None = field(name="zero_probabilities", default=None)


def estimate_gamma_shapes(log_gaps: FloatArray) -> FloatArray:
    """Return the maximum-likelihood shapes, given ``log(mean(x)) - mean(log(x))``."""
    gaps = np.maximum(log_gaps, _MIN_LOG_GAP)
    shapes = (3 - gaps + np.sqrt((gaps - 3) ** 2 + 24 * gaps)) / (12 * gaps)
    for _ in range(_NEWTON_STEP_COUNT):  # Newton's method on the reciprocal of the shape
        residuals = np.log(shapes) - digamma(shapes) - gaps
        shapes = 1 / (1 / shapes + residuals / (shapes - shapes**2 * zeta(2, shapes)))
    return shapes


class _GammaEstimator(ZeroInflatedEstimator[Gamma]):
    def update_emissions(
        self, emissions: Gamma, dataset: LinearDataset, statistics: FloatArray, smoothing: float
    ) -> EmissionUpdate:
        sums = self.split_statistics(statistics, emissions.shapes.shape)
        weights, log_sums, value_sums = sums[:3]
        has_weight = (weights > MIN_WEIGHT) & (value_sums > 0)
        means = divide_by_weights(value_sums, weights * has_weight, 1)
        shapes = estimate_gamma_shapes(np.log(means) - divide_by_weights(log_sums, weights, 0))
        # The variance of the logarithm approaches the reciprocal of a large shape.
        max_shapes = 1 / np.maximum(dataset.variance_floors, MIN_TRANSFORMED_VARIANCE)
        is_collapsed = has_weight & (shapes >= max_shapes)
        shapes = np.minimum(shapes, np.maximum(max_shapes, emissions.shapes))
        updated = Gamma(
            np.where(has_weight, shapes, emissions.shapes),
            np.where(has_weight, means / shapes, emissions.scales),
            self.estimate_zero_probabilities(emissions, sums, smoothing),
        )
        return EmissionUpdate(updated, find_states(is_collapsed))


class _GammaInitializer(Initializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Gamma:
        log_medians, zero_probabilities = summarize_positive_values(values, options.state_count)
        return Gamma(np.ones_like(log_medians), np.exp(log_medians), zero_probabilities)


FAMILY = EmissionFamily(
    emissions_class=Gamma,
    schema_class=_GammaSchema,
    make_estimator=lambda emissions: _GammaEstimator(),
    initializer=_GammaInitializer(),
    displayed_parameters=("means", "shapes", "scales", "zero_probabilities"),
)

"""Von Mises emissions, for angles."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats
lazy from scipy.special import i0e, i1e

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.base import CumulativeBounds
from likeliest.models.emissions.estimator import EmissionUpdate, divide_by_weights, find_states
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.linear import (
    MIN_TRANSFORMED_VARIANCE,
    LinearDataset,
    LinearEmissions,
    LinearEstimator,
)
from likeliest.models.normalization import MIN_WEIGHT
from likeliest.observations.schema import Values

# A full turn, rounded up. A larger angle is most likely in degrees.
_MAX_ANGLE = 6.3
_NEWTON_STEP_COUNT = 4
_RESULTANT_RANGE = (1e-12, 1 - 1e-12)
# Above this resultant length, Newton's derivative cancels, and the asymptotic series is accurate.
_MIN_ASYMPTOTIC_RESULTANT = 1 - 1e-5


class VonMises(LinearEmissions):
    """Angles in radians, such as turning angles or wind directions, from -2π to 2π.

    Args:
        means: The ``(states,)`` mean directions, or ``(states, dimensions)`` for a vector of
            independent angles.
        concentrations: The concentrations κ. 0 is the uniform distribution.

    Raises:
        ModelError: A parameter is outside its range, or the shapes differ.

    Example:
        >>> turns = lk.VonMises(means=[0, np.pi], concentrations=[4, 2])
        >>> lk.decode(lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], turns), [0.1, 3, -3]).labels
        [0, 1, 1]
    """

    def __init__(self, means: ArrayLike, concentrations: ArrayLike) -> None:
        self.means = self._initialize_shape(means, "means")
        self.concentrations = self._convert_parameter(concentrations, "concentrations")
        validation.check_all(self.means, np.isfinite(self.means), "means", "finite")
        validation.check_non_negative(self.concentrations, "concentrations")

    def get_arguments(self) -> dict[str, Any]:
        return {"means": self.means, "concentrations": self.concentrations}

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"means": transforms.IDENTITY, "concentrations": transforms.LOG}

    @property
    def circular_dimensions(self) -> tuple[int, ...]:
        return tuple(range(self.dimensions))

    def compute_features(self, rows: FloatArray, values: Values) -> list[NDArray[Any]]:
        problem = "is not an angle in radians, from -2 pi to 2 pi; convert degrees with np.radians"
        moments.check_rows(values, abs(rows) > _MAX_ANGLE, problem)
        return [~np.isnan(rows), np.cos(rows), np.sin(rows)]

    def _compute_coefficients(self) -> list[FloatArray]:
        kappa = self.concentrations
        log_normalizers = -np.log(2 * np.pi * i0e(kappa)) - kappa
        return [log_normalizers, kappa * np.cos(self.means), kappa * np.sin(self.means)]

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        angles = random.vonmises(
            self.means[emission_indices], self.concentrations[emission_indices]
        )
        return self._reshape_samples(angles)

    def compute_cdf(self, values: Values, context: Any = None) -> CumulativeBounds:
        """Return the probability of the arc from -π to each angle."""
        rows = moments.convert_rows(values, self.dimensions)[:, None]
        angles = np.where(abs(rows) > np.pi, (rows + np.pi) % (2 * np.pi) - np.pi, rows)
        marginals = stats.vonmises(self.as_matrix(self.concentrations), self.as_matrix(self.means))
        probabilities = (marginals.cdf(angles) - marginals.cdf(-np.pi)).clip(0, 1)
        return CumulativeBounds(probabilities, probabilities)


class _VonMisesSchema(ArgumentSchema, tag="von-mises"):
    emissions_class = VonMises
    means: Numbers = field(name="means")
    concentrations: Numbers | float = field(name="concentrations")


def _estimate_concentrations(resultant_lengths: FloatArray) -> FloatArray:
    """Solve ``I1(kappa) / I0(kappa) = resultant length``."""
    lengths = resultant_lengths.clip(*_RESULTANT_RANGE)
    targets = np.minimum(lengths, _MIN_ASYMPTOTIC_RESULTANT)
    kappa = targets * (2 - targets**2) / (1 - targets**2)
    for _ in range(_NEWTON_STEP_COUNT):
        ratios = i1e(kappa) / i0e(kappa)
        kappa -= (ratios - targets) / (1 - ratios**2 - ratios / kappa)
    return np.where(lengths > targets, 0.5 / (1 - lengths) + 0.25, kappa)


class _VonMisesEstimator(LinearEstimator[VonMises]):
    def make_cluster_points(self, transformed_rows: FloatArray) -> FloatArray:
        return np.hstack([np.cos(transformed_rows), np.sin(transformed_rows)])

    def update_emissions(
        self, emissions: VonMises, dataset: LinearDataset, statistics: FloatArray, smoothing: float
    ) -> EmissionUpdate:
        weights, cosine_sums, sine_sums = self.split_statistics(statistics, emissions.means.shape)
        has_weight = weights > MIN_WEIGHT
        lengths = divide_by_weights(np.hypot(cosine_sums, sine_sums), weights, 0)
        kappa = _estimate_concentrations(lengths)
        # The variance approaches the reciprocal of a large concentration.
        max_kappa = 1 / np.maximum(dataset.variance_floors, MIN_TRANSFORMED_VARIANCE)
        collapsed_indices = find_states(kappa >= max_kappa)
        kappa = np.minimum(kappa, np.maximum(max_kappa, emissions.concentrations))
        updated = VonMises(
            np.where(has_weight, np.arctan2(sine_sums, cosine_sums), emissions.means),
            np.where(has_weight, kappa, emissions.concentrations),
        )
        return EmissionUpdate(updated, collapsed_indices)


class _VonMisesInitializer(Initializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> VonMises:
        means = np.zeros(moments.infer_dimensions(values))
        return VonMises(moments.repeat_for_states(means, options.state_count), 0.1)


FAMILY = EmissionFamily(
    emissions_class=VonMises,
    schema_class=_VonMisesSchema,
    make_estimator=lambda emissions: _VonMisesEstimator(),
    initializer=_VonMisesInitializer(),
    displayed_parameters=("means", "concentrations"),
)

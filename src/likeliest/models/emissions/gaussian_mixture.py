"""Emissions that are a mixture of Gaussians in each state."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy.special import ndtr

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.base import CumulativeBounds, Emissions
from likeliest.models.emissions.estimator import EmissionUpdate, Estimator
from likeliest.models.emissions.family import EmissionFamily, InitializerOptions
from likeliest.models.emissions.file_schema import EmissionSchema, Numbers
from likeliest.models.emissions.gaussian import Gaussian, GaussianInitializer
from likeliest.models.emissions.gaussian_densities import make_densities
from likeliest.models.emissions.gaussian_estimation import (
    GaussianDataset,
    get_components,
    make_gaussian_dataset,
)
from likeliest.models.normalization import count_free_parameters, normalize_counts
from likeliest.observations.conversion import get_identity_rows
from likeliest.observations.schema import Values

# The outermost initial components lie this many standard deviations from the state's mean.
_INITIAL_OFFSET = 0.8


class GaussianMixture(Emissions):
    """Each state emits from a mixture of Gaussians.

    Args:
        weights: The ``(states, components)`` mixture weights. Each row sums to 1.
        means: ``(states, components)`` or ``(states, components, dimensions)``.
        variances: Any shape that ``Gaussian`` takes, with ``(states, components)`` in place of
            ``(states,)``.

    Raises:
        ModelError: A parameter has a wrong shape or an invalid value.

    Example:
        >>> mixture = lk.GaussianMixture([[0.5, 0.5], [1, 0]], [[-4, 4], [0, 0]], 1)
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], mixture)
        >>> lk.decode(hmm, [-4, 4, 0, 0]).states.tolist()
        [0, 0, 1, 1]
    """

    def __init__(self, weights: ArrayLike, means: ArrayLike, variances: ArrayLike) -> None:
        self.weights = validation.as_float_array(weights, "weights", 2)
        self.means = validation.as_float_array(means, "means", 2, 3)
        self.variances = validation.as_float_array(variances, "variances")
        validation.check_distributions(self.weights, "weights")
        validation.check_shape(self.means.shape, self.weights.shape + self.means.shape[2:], "means")
        self._densities = make_densities(self.means, self.variances, component_ndim=2)
        self._log_weights = validation.compute_log(self.weights).T[:, None]
        self.distribution_count = len(self.weights)
        self.dimensions = self._densities.dimensions
        self.observation_ndim = int(self.dimensions > 1)
        # The components' log-densities, and the terms of the sum.
        self.scratch_bytes = 2 * self.weights.nbytes

    def get_arguments(self) -> dict[str, Any]:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    def _compute_terms(self, values: Values) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Compute the weighted component densities, scaled so that none overflows.

        Returns:
            The values as flat floats; the ``(steps, states)`` logarithms of the largest terms; and
            the ``(components, steps, states)`` terms, divided by the largest.
        """
        step_count = len(values)
        numbers, table = self._densities.score_values(values)
        log_densities = table[:step_count].reshape(step_count, *self.weights.shape)
        terms = np.add(log_densities.transpose(2, 0, 1), self._log_weights, order="C")
        max_log_terms = terms.max(axis=0)
        terms -= max_log_terms
        return numbers, max_log_terms, np.exp(terms, out=terms)

    def compute_responsibilities(self, values: Values) -> FloatArray:
        """Return the ``(steps, states, components)`` posteriors of components, given the state."""
        terms = self._compute_terms(values)[2]
        return (terms / terms.sum(axis=0)).transpose(1, 2, 0)

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        numbers, max_log_terms, terms = self._compute_terms(values)
        # ``sum`` would add in an order that depends on the shape, and so on the block size.
        for term in terms[1:]:
            terms[0] += term
        table = max_log_terms + np.log(terms[0])
        missing_mask = np.isnan(numbers)
        if missing_mask.any():
            table[missing_mask.reshape(len(values), -1).all(axis=1)] = 0
        return table, get_identity_rows(len(values))

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"weights": transforms.SIMPLEX} | get_components(self).get_transforms()

    def compute_means(self, values: Values, context: Any = None) -> FloatArray:
        means = np.vecmat(self.weights, self.means.reshape(*self.weights.shape, -1))
        return np.broadcast_to(means, (len(values), *means.shape))

    def compute_cdf(self, values: Values, context: Any = None) -> CumulativeBounds:
        shape = (*self.weights.shape, self.dimensions)
        deviations = get_components(self).compute_marginal_deviations().reshape(shape)
        rows = moments.convert_rows(values, self.dimensions)[:, None, None]
        probabilities = np.vecmat(
            self.weights, ndtr((rows - self.means.reshape(shape)) / deviations)
        )
        return CumulativeBounds(probabilities, probabilities)

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        cumulative_weights = self.weights.cumsum(axis=1)[emission_indices]
        thresholds = random.random((len(emission_indices), 1)) * cumulative_weights[:, -1:]
        components = (cumulative_weights <= thresholds).sum(axis=1)
        flat_components = emission_indices * self.weights.shape[1] + components
        return self._densities.sample_values(flat_components, random)


class _MixtureSchema(EmissionSchema, tag="gaussian-mixture"):
    weights: Numbers = field(name="weights")
    means: Numbers = field(name="means")
    variances: Numbers | float = field(name="variances")

    @classmethod
    def from_emissions(cls, emissions: GaussianMixture) -> Self:
        return cls(emissions.weights, emissions.means, emissions.variances)

    def to_emissions(self) -> GaussianMixture:
        return GaussianMixture(self.weights, self.means, self.variances)


@dataclass(frozen=True, eq=False)
class _MixtureStatistics:
    """The expected number of observations of each component, and the components' statistics."""

    counts: FloatArray
    moments: FloatArray

    def __radd__(self, zero: int) -> Self:
        return self

    def __add__(self, other: _MixtureStatistics | int) -> _MixtureStatistics:
        if isinstance(other, int):
            return self
        return _MixtureStatistics(self.counts + other.counts, self.moments + other.moments)


class _MixtureEstimator(Estimator[GaussianMixture, GaussianDataset]):
    def make_dataset(
        self, emissions: GaussianMixture, values: Values, sequence_starts: IntArray
    ) -> GaussianDataset:
        return make_gaussian_dataset(values, emissions.dimensions)

    def compute_statistics(
        self,
        emissions: GaussianMixture,
        dataset: GaussianDataset,
        steps: slice,
        occupancy: FloatArray,
    ) -> _MixtureStatistics:
        rows = dataset.values[steps]
        padded_weights = np.zeros((len(occupancy), emissions.weights.size))
        weights = padded_weights[: len(rows)]
        joint_posteriors = (
            emissions.compute_responsibilities(rows) * occupancy[: len(rows), :, None]
        )
        weights[:] = joint_posteriors.reshape(weights.shape)
        weights[np.isnan(rows).all(axis=1)] = 0
        components = get_components(emissions)
        sums = components.compute_statistics(rows, padded_weights)
        counts = sums[:, 0, 0] if components.has_full_covariance else weights.sum(axis=0)
        return _MixtureStatistics(counts, sums)

    def update_emissions(
        self,
        emissions: GaussianMixture,
        dataset: GaussianDataset,
        statistics: _MixtureStatistics,
        smoothing: float,
    ) -> EmissionUpdate:
        means, variances, collapsed_components = get_components(emissions).estimate_parameters(
            statistics.moments, dataset.variance_floors
        )
        counts = statistics.counts.reshape(emissions.weights.shape)
        weights = normalize_counts(counts, emissions.weights, smoothing)
        collapsed_indices = {index // weights.shape[1] for index in collapsed_components}
        updated = GaussianMixture(weights, means, variances)
        return EmissionUpdate(updated, tuple(sorted(collapsed_indices)))

    def count_parameters(self, emissions: GaussianMixture) -> int:
        weight_count = count_free_parameters(emissions.weights)
        return get_components(emissions).count_parameters() + weight_count

    def has_latent_variables(self, emissions: GaussianMixture, dataset: GaussianDataset) -> bool:
        return True


class _MixtureInitializer(GaussianInitializer):
    """Fits one Gaussian to each state, and then splits it into components."""

    def expand_emissions(
        self, emissions: Gaussian, options: InitializerOptions, random: np.random.Generator
    ) -> GaussianMixture:
        """Space the components evenly along a random diagonal through each state's mean."""
        component_count = options.component_count
        means = emissions.means[:, None]
        variances = emissions.variances[:, None]
        positions = np.linspace(-1, 1, component_count) if component_count > 1 else np.zeros(1)
        positions = positions.reshape(1, -1, *[1] * (means.ndim - 2))
        directions = random.choice([-_INITIAL_OFFSET, _INITIAL_OFFSET], means.shape)
        return GaussianMixture(
            np.full((emissions.distribution_count, component_count), 1 / component_count),
            means + positions * np.sqrt(variances) * directions,
            np.repeat(variances / 2, component_count, axis=1),
        )

    def compute_sort_keys(self, emissions: GaussianMixture) -> FloatArray:
        first_means = emissions.means.reshape(*emissions.weights.shape, -1)[..., 0]
        return (emissions.weights * first_means).sum(axis=1)


FAMILY = EmissionFamily(
    emissions_class=GaussianMixture,
    schema_class=_MixtureSchema,
    format_version=1,
    make_estimator=lambda emissions: _MixtureEstimator(),
    initializer=_MixtureInitializer(),
    displayed_parameters=("weights", "means", "variances"),
)

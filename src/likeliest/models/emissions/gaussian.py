"""Gaussian emissions, with spherical, diagonal or full covariance."""

from typing import Any, Literal, Self

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.description import ScoreDescription
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import EmissionUpdate, Estimator
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import EmissionSchema, Numbers
from likeliest.models.emissions.gaussian_densities import DiagonalDensities, make_densities
from likeliest.models.emissions.gaussian_estimation import (
    GaussianDataset,
    get_components,
    make_gaussian_dataset,
)
from likeliest.observations.conversion import get_identity_rows
from likeliest.observations.schema import Values


class Gaussian(Emissions):
    """Normally distributed measurements. Missing components of a vector are marginalized.

    Args:
        means: ``(states,)`` for scalar observations, or ``(states, dimensions)``.
        variances: The shape of ``means`` for independent dimensions; ``(states,)`` to share one
            variance among the dimensions; one number to share it among the states too; or
            ``(states, dimensions, dimensions)`` for full covariance.

    Raises:
        ModelError: A variance is not positive, or a matrix is not symmetric positive definite.

    Example:
        >>> levels = lk.Gaussian(means=[[0, 0], [5, 5]], variances=[[1, 1], [1, 4]])
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], levels)
        >>> lk.decode(hmm, [[0.2, -0.1], [4.8, None], None]).states.tolist()
        [0, 1, 1]
    """

    def __init__(self, means: ArrayLike, variances: ArrayLike) -> None:
        self.means = validation.as_float_array(means, "means", 1, 2)
        self.variances = validation.as_float_array(variances, "variances")
        self._densities = make_densities(self.means, self.variances, component_ndim=1)
        self.distribution_count = len(self.means)
        self.dimensions = self._densities.dimensions
        self.observation_ndim = int(self.dimensions > 1)
        self.scratch_bytes = self.means.itemsize * self.dimensions

    def with_estimates(self, means: FloatArray, variances: FloatArray) -> Gaussian:
        """Return a copy that owns an M-step's arrays, which have the same shapes and are valid."""
        if variances.shape != means.shape:
            return Gaussian(means, variances)
        shape = (self.distribution_count, self.dimensions)
        return self._copy_with(
            means=validation.set_read_only(means),
            variances=validation.set_read_only(variances),
            _densities=DiagonalDensities(means.reshape(shape), variances.reshape(shape)),
        )

    def get_arguments(self) -> dict[str, Any]:
        return {"means": self.means, "variances": self.variances}

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        return self._densities.score_values(values)[1], get_identity_rows(len(values))

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return get_components(self).get_transforms()

    def _make_marginals(self) -> Any:
        shape = (self.distribution_count, self.dimensions)
        deviations = get_components(self).compute_marginal_deviations()
        return stats.norm(self.means.reshape(shape), deviations.reshape(shape))

    def describe_scores(self) -> ScoreDescription | None:
        return self._densities.describe_scores()

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        return self._densities.sample_values(emission_indices, random)


class _GaussianSchema(EmissionSchema, tag="gaussian"):
    means: Numbers = field(name="means")
    variances: Numbers | float = field(name="variances")

    @classmethod
    def from_emissions(cls, emissions: Gaussian) -> Self:
        return cls(emissions.means, emissions.variances)

    def to_emissions(self) -> Gaussian:
        return Gaussian(self.means, self.variances)


class GaussianEstimator(Estimator[Gaussian, GaussianDataset]):
    """The estimator of every shape of ``variances``, which it keeps."""

    # The second pass takes the moments about the new means, which removes cancellation error.
    supervised_pass_count = 2

    def make_dataset(
        self, emissions: Gaussian, values: Values, sequence_starts: IntArray
    ) -> GaussianDataset:
        return make_gaussian_dataset(values, emissions.dimensions)

    def compute_statistics(
        self, emissions: Gaussian, dataset: GaussianDataset, steps: slice, occupancy: FloatArray
    ) -> FloatArray:
        return get_components(emissions).compute_statistics(dataset.values[steps], occupancy)

    def update_emissions(
        self,
        emissions: Gaussian,
        dataset: GaussianDataset,
        statistics: FloatArray,
        smoothing: float,
    ) -> EmissionUpdate:
        means, variances, collapsed_indices = get_components(emissions).estimate_parameters(
            statistics, dataset.variance_floors
        )
        return EmissionUpdate(emissions.with_estimates(means, variances), collapsed_indices)

    def count_parameters(self, emissions: Gaussian) -> int:
        return get_components(emissions).count_parameters()

    def has_latent_variables(self, emissions: Gaussian, dataset: GaussianDataset) -> bool:
        return emissions.dimensions > 1 and bool(np.isnan(dataset.values).any())


class GaussianInitializer(Initializer):
    """Starts from the median and the robust variance of each dimension."""

    def __init__(self, structure: Literal["diagonal", "full", "spherical"] = "diagonal") -> None:
        self._structure = structure

    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Gaussian:
        dimensions = moments.infer_dimensions(values)
        rows = moments.as_float_rows(values, dimensions)
        means = moments.repeat_for_states(moments.estimate_medians(rows), options.state_count)
        variances = np.resize(moments.estimate_robust_variances(rows), means.shape)
        if self._structure == "spherical" and dimensions > 1:
            return Gaussian(means, variances.mean(axis=1))
        if self._structure == "full" and dimensions > 1:
            return Gaussian(means, variances[:, None] * np.eye(dimensions))
        return Gaussian(means, variances)


def _make_family(initializer: Initializer) -> EmissionFamily:
    return EmissionFamily(
        emissions_class=Gaussian,
        schema_class=_GaussianSchema,
        format_version=1,
        make_estimator=lambda emissions: GaussianEstimator(),
        initializer=initializer,
        displayed_parameters=("means", "variances"),
    )


DIAGONAL_FAMILY = _make_family(GaussianInitializer())
FULL_FAMILY = _make_family(GaussianInitializer("full"))
SPHERICAL_FAMILY = _make_family(GaussianInitializer("spherical"))

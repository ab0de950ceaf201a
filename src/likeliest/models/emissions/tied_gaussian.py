"""Gaussian emissions whose states share one covariance matrix."""

from typing import Any, Self

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import transforms
from likeliest.models.emissions.estimator import EmissionUpdate
from likeliest.models.emissions.family import EmissionFamily, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.gaussian import Gaussian, GaussianEstimator, GaussianInitializer
from likeliest.models.emissions.gaussian_estimation import GaussianDataset, get_components
from likeliest.observations.schema import Values


class TiedGaussian(Gaussian):
    """A ``Gaussian`` whose states have the same covariance, before and after fitting.

    Args:
        means: ``(states,)`` for scalar observations, or ``(states, dimensions)``.
        covariance: One variance for scalar observations, or a ``(dimensions, dimensions)`` matrix.

    Raises:
        ModelError: The covariance has a wrong shape, or is not symmetric positive definite.

    Example:
        >>> lk.TiedGaussian([[0, 0], [5, 5], [9, 0]], [[1, 0.5], [0.5, 1]]).variances.shape
        (3, 2, 2)
    """

    def __init__(self, means: ArrayLike, covariance: ArrayLike) -> None:
        means = validation.as_float_array(means, "means", 1, 2)
        self.covariance = validation.as_float_array(covariance, "covariance")
        validation.check_shape(self.covariance.shape, means.shape[1:] * 2, "covariance")
        leading_shape = (len(means),) if self.covariance.ndim else ()
        super().__init__(means, np.full(leading_shape + self.covariance.shape, self.covariance))

    def get_arguments(self) -> dict[str, Any]:
        return {"means": self.means, "covariance": self.covariance}

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"means": transforms.IDENTITY, "covariance": super()._get_transforms()["variances"]}

    def select_states(self, indices: IntArray) -> Self:
        return type(self)(self.means[indices], self.covariance)


class _TiedGaussianSchema(ArgumentSchema, tag="tied-gaussian"):
    emissions_class = TiedGaussian
    means: Numbers = field(name="means")
    covariance: Numbers | float = field(name="covariance")


class _TiedGaussianEstimator(GaussianEstimator):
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
        covariance = variances[0] if variances.ndim else variances
        return EmissionUpdate(TiedGaussian(means, covariance), collapsed_indices)


class _TiedGaussianInitializer(GaussianInitializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> TiedGaussian:
        gaussian = super().make_pooled_emissions(values, options)
        return TiedGaussian(gaussian.means, gaussian.variances[0])


FAMILY = EmissionFamily(
    emissions_class=TiedGaussian,
    schema_class=_TiedGaussianSchema,
    make_estimator=lambda emissions: _TiedGaussianEstimator(),
    initializer=_TiedGaussianInitializer("full"),
    displayed_parameters=("means", "variances"),
)

"""What the families of positive measurements share: an optional point mass at zero."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import moments
from likeliest.models.emissions.base import CumulativeBounds
from likeliest.models.emissions.estimator import estimate_probabilities
from likeliest.models.emissions.linear import LinearEmissions, LinearEstimator
from likeliest.observations.schema import Values


class ZeroInflatedEmissions(LinearEmissions):
    """A density on the positive numbers, mixed with a point mass at 0 if there is one.

    The features are: whether a value is positive, its logarithm, one that the subclass defines,
    and, with a point mass, whether it is 0.

    Attributes:
        zero_probabilities: The probability of exactly 0, or None if 0 is not a valid observation.
    """

    zero_probabilities: FloatArray | None = None

    def _initialize_zero_mass(self, value: ArrayLike | None) -> None:
        if value is not None:
            self.zero_probabilities = self._convert_parameter(value, "zero_probabilities")
            moments.check_probabilities(self.zero_probabilities, "zero_probabilities")

    @abstractmethod
    def _compute_third_feature(self, rows: FloatArray, logarithms: FloatArray) -> FloatArray:
        """Return the family's own feature, which is 0 where ``rows`` is."""

    @abstractmethod
    def _compute_density_coefficients(self) -> list[FloatArray]:
        """Return the coefficients of the first three features, for the density alone."""

    @abstractmethod
    def _compute_positive_means(self) -> FloatArray:
        """Return the means of the density."""

    @abstractmethod
    def _sample_positive(self, indices: IntArray, random: np.random.Generator) -> FloatArray:
        """Draw from the densities at ``indices``."""

    @property
    def _zero_masses(self) -> FloatArray:
        masses = self.zero_probabilities
        return np.zeros(self._parameter_shape) if masses is None else masses

    @property
    def means(self) -> FloatArray:
        """The mean of each state, with the zeros included."""
        return validation.set_read_only((1 - self._zero_masses) * self._compute_positive_means())

    def compute_features(self, rows: FloatArray, values: Values) -> list[NDArray[Any]]:
        name = type(self).__name__
        moments.check_rows(values, rows < 0, f"is negative, which {name} emissions never are")
        is_positive = rows > 0
        logarithms = np.log(np.where(is_positive, rows, 1))
        features = [is_positive, logarithms, self._compute_third_feature(rows, logarithms)]
        if self.zero_probabilities is not None:
            return [*features, rows == 0]
        problem = f"has a zero, but the {name} emissions have no zero_probabilities"
        moments.check_rows(values, rows == 0, problem)
        return features

    def _compute_coefficients(self) -> list[FloatArray]:
        constant, *others = self._compute_density_coefficients()
        if (masses := self.zero_probabilities) is None:
            return [constant, *others]
        return [constant + np.log1p(-masses), *others, np.log(masses)]

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        # A small shape parameter makes samples underflow.
        samples = self._sample_positive(emission_indices, random).clip(np.finfo(float).tiny)
        if self.zero_probabilities is not None:
            samples[random.random(samples.shape) < self.zero_probabilities[emission_indices]] = 0
        return self._reshape_samples(samples)

    def compute_cdf(self, values: Values, context: Any = None) -> CumulativeBounds:
        masses = self.as_matrix(self._zero_masses)
        upper = masses + (1 - masses) * super().compute_cdf(values).upper
        is_zero = moments.convert_rows(values, self.dimensions)[:, None] == 0
        return CumulativeBounds(np.where(is_zero, 0, upper), upper)


class ZeroInflatedEstimator[Fitted: ZeroInflatedEmissions](LinearEstimator[Fitted]):
    """Measures spread on the logarithmic scale, and estimates the point mass."""

    def transform_rows(self, rows: FloatArray) -> FloatArray:
        return compute_logarithms(rows)

    @staticmethod
    def estimate_zero_probabilities(
        emissions: Fitted, sums: list[FloatArray], smoothing: float
    ) -> FloatArray | None:
        """Return the point masses, given the result of ``split_statistics``."""
        if emissions.zero_probabilities is None:
            return None
        return estimate_probabilities(sums[-1], sums[0], emissions.zero_probabilities, smoothing)


def compute_logarithms(rows: FloatArray) -> FloatArray:
    """Return the logarithms of the positive values, and NaN for the others."""
    return np.log(np.where(rows > 0, rows, np.nan))


def summarize_positive_values(
    values: Values, state_count: int
) -> tuple[FloatArray, FloatArray | None]:
    """Return each state's initial median logarithm, and its point mass if the data has a zero."""
    rows = moments.as_float_rows(values, moments.infer_dimensions(values))
    log_medians = moments.estimate_medians(compute_logarithms(rows))
    zero_fractions = (rows == 0).sum(axis=0) / (len(rows) + 1)
    masses = moments.repeat_for_states(zero_fractions, state_count)
    return moments.repeat_for_states(log_medians, state_count), masses if masses.any() else None

"""Student's t emissions."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats
lazy from scipy.special import betaln, digamma

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.emissions.student_t import (
    SCRATCH_SHAPE,
    STATISTIC_COUNT,
    accumulate_student_t,
    score_student_t,
)
from likeliest.kernels.simd import LANES
from likeliest.models import validation
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.estimator import (
    EmissionUpdate,
    Estimator,
    apply_floors,
    divide_by_weights,
)
from likeliest.models.emissions.family import EmissionFamily, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.gamma import estimate_gamma_shapes
from likeliest.models.emissions.gaussian import GaussianInitializer
from likeliest.models.emissions.gaussian_estimation import GaussianDataset, make_gaussian_dataset
from likeliest.models.emissions.linear import ElementwiseEmissions
from likeliest.models.normalization import MIN_WEIGHT
from likeliest.observations.conversion import get_identity_rows
from likeliest.observations.schema import Values

_INITIAL_DEGREES = 5.0
# The range of the fitted degrees of freedom. At the upper limit, the tails are nearly Gaussian.
_MIN_DEGREES = 0.5
_MAX_DEGREES = 200.0
# EM alone changes large degrees of freedom very slowly, so each step also tries these multiples.
_DEGREE_FACTORS = np.array([1, 1.5, 1 / 1.5])[:, None, None]
# Below this, EM alone converges quickly.
_MIN_SLOW_DEGREES = 8


def _compute_log_normalizers(degrees: FloatArray) -> FloatArray:
    return -betaln(degrees / 2, 0.5) - np.log(degrees) / 2


class StudentT(ElementwiseEmissions):
    """Measurements with heavy tails, such as returns, so that an outlier does not change the state.

    Args:
        means: The ``(states,)`` centers, or ``(states, dimensions)`` for a vector of independent
            values.
        scales: The scale parameters.
        degrees_of_freedom: Positive numbers. The smaller, the heavier the tails.

    Raises:
        ModelError: A parameter is outside its range, or the shapes differ.

    Example:
        >>> levels = lk.StudentT(means=[0, 10], scales=1, degrees_of_freedom=3)
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], levels)
        >>> lk.decode(hmm, [0, 500, 1, 9, 11]).labels
        [0, 0, 0, 1, 1]
    """

    def __init__(self, means: ArrayLike, scales: ArrayLike, degrees_of_freedom: ArrayLike) -> None:
        self.means = self._initialize_shape(means, "means")
        self.scales = self._convert_parameter(scales, "scales")
        self.degrees_of_freedom = self._convert_parameter(degrees_of_freedom, "degrees_of_freedom")
        validation.check_all(self.means, np.isfinite(self.means), "means", "finite")
        validation.check_positive(self.scales, "scales")
        validation.check_positive(self.degrees_of_freedom, "degrees_of_freedom")
        self.scratch_bytes = self.means.itemsize * self.dimensions
        degrees = self.degrees_of_freedom
        parameters = (
            self.means,
            1 / (self.scales * np.sqrt(degrees)),
            (degrees + 1) / 2,
            _compute_log_normalizers(degrees) - np.log(self.scales),
        )
        self._parameters = np.stack(list(map(self.as_matrix, parameters)), axis=-1)

    def get_arguments(self) -> dict[str, Any]:
        return {
            "means": self.means,
            "scales": self.scales,
            "degrees_of_freedom": self.degrees_of_freedom,
        }

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {
            "means": transforms.IDENTITY,
            "scales": transforms.LOG,
            "degrees_of_freedom": transforms.LOG,
        }

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        rows = moments.convert_rows(values, self.dimensions)
        table = np.zeros((len(rows), self.distribution_count))
        score_student_t(rows, self._parameters, np.empty(SCRATCH_SHAPE), table)
        if not np.isfinite(table).all():
            moments.check_rows(values, np.isinf(rows), "is not finite")
            moments.check_rows(values, ~np.isfinite(table), "overflows the score")
        return table, get_identity_rows(len(rows))

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        noise = random.standard_t(self.degrees_of_freedom[emission_indices])
        samples = self.means[emission_indices] + self.scales[emission_indices] * noise
        return self._reshape_samples(samples)

    def _make_marginals(self) -> Any:
        return stats.t(*map(self.as_matrix, (self.degrees_of_freedom, self.means, self.scales)))


class _StudentTSchema(ArgumentSchema, tag="student-t"):
    emissions_class = StudentT
    means: Numbers = field(name="means")
    scales: Numbers | float = field(name="scales")
    degrees_of_freedom: Numbers | float = field(name="degrees_of_freedom")


def _make_candidate_degrees(emissions: StudentT) -> FloatArray:
    """Return ``(candidates, states, dimensions)`` degrees of freedom; the first are the current."""
    degrees = emissions.as_matrix(emissions.degrees_of_freedom)
    factors = _DEGREE_FACTORS if degrees.max() >= _MIN_SLOW_DEGREES else _DEGREE_FACTORS[:1]
    return _clip_degrees(factors * degrees, degrees)


def _clip_degrees(degrees: FloatArray, previous: FloatArray) -> FloatArray:
    return degrees.clip(np.minimum(_MIN_DEGREES, previous), np.maximum(_MAX_DEGREES, previous))


class _StudentTEstimator(Estimator[StudentT, GaussianDataset]):
    """Treats a value as Gaussian with a latent gamma-distributed precision.

    The M-step selects the best candidate for the degrees of freedom at the current means and
    scales, and takes a parameter-expanded EM step from there. Neither lowers the likelihood.
    """

    # The early passes bring the means near enough for the later ones to give the values weight.
    supervised_pass_count = 4

    def make_dataset(
        self, emissions: StudentT, values: Values, sequence_starts: IntArray
    ) -> GaussianDataset:
        return make_gaussian_dataset(values, emissions.dimensions)

    def compute_statistics(
        self, emissions: StudentT, dataset: GaussianDataset, steps: slice, occupancy: FloatArray
    ) -> FloatArray:
        """Return the ``(STATISTIC_COUNT, candidates, states, dimensions)`` weighted sums."""
        candidates = _make_candidate_degrees(emissions)
        sums = np.zeros((*candidates.shape, STATISTIC_COUNT, LANES))
        accumulate_student_t(
            dataset.values[steps],
            occupancy,
            emissions.as_matrix(emissions.means),
            emissions.as_matrix(emissions.scales),
            candidates,
            np.empty(SCRATCH_SHAPE),
            sums,
        )
        return sums.sum(axis=-1).transpose(3, 0, 1, 2)

    def update_emissions(
        self,
        emissions: StudentT,
        dataset: GaussianDataset,
        statistics: FloatArray,
        smoothing: float,
    ) -> EmissionUpdate:
        candidates = _make_candidate_degrees(emissions)
        objectives = statistics[0] * _compute_log_normalizers(candidates)
        objectives -= statistics[1] * (candidates + 1) / 2
        best = objectives.argmax(axis=0, keepdims=True)
        shape = emissions.means.shape
        degrees = np.take_along_axis(candidates, best, 0).reshape(shape)
        sums = np.take_along_axis(statistics, best[None], 1).reshape(-1, *shape)
        weights, log_sums, precision_sums, residual_sums, square_sums = sums

        shifts = divide_by_weights(residual_sums, precision_sums, 0)
        variances = divide_by_weights(square_sums - shifts * residual_sums, precision_sums, 1)
        previous = emissions.scales**2
        variances, collapsed_indices = apply_floors(
            variances * previous, dataset.variance_floors, previous
        )
        # The latent precision has the posterior Gamma(shape, rate), with a rate proportional to r.
        posterior_shapes = (degrees + 1) / 2
        log_gaps = np.log(posterior_shapes) - digamma(posterior_shapes)
        log_gaps += divide_by_weights(log_sums, weights, 0)
        log_gaps += np.log(divide_by_weights(precision_sums, weights, 1).clip(MIN_WEIGHT))
        new_degrees = _clip_degrees(2 * estimate_gamma_shapes(log_gaps), degrees)
        # The expanded step is valid only together with an unclamped scale.
        is_free = (precision_sums > MIN_WEIGHT) & (variances > dataset.variance_floors)
        updated = StudentT(
            emissions.means + shifts * emissions.scales,
            np.sqrt(variances),
            np.where(is_free, new_degrees, degrees),
        )
        return EmissionUpdate(updated, collapsed_indices)

    def count_parameters(self, emissions: StudentT) -> int:
        return len(emissions.get_free_parameters())

    def has_latent_variables(self, emissions: StudentT, dataset: GaussianDataset) -> bool:
        return True


class _StudentTInitializer(GaussianInitializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Any:
        gaussian = super().make_pooled_emissions(values, options)
        return StudentT(gaussian.means, np.sqrt(gaussian.variances), _INITIAL_DEGREES)


FAMILY = EmissionFamily(
    emissions_class=StudentT,
    schema_class=_StudentTSchema,
    make_estimator=lambda emissions: _StudentTEstimator(),
    initializer=_StudentTInitializer(),
    displayed_parameters=("means", "scales", "degrees_of_freedom"),
)

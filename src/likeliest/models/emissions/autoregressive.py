"""Autoregressive Gaussian emissions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import field
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
lazy from scipy.special import ndtr

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import InputError, ModelError
from likeliest.kernels.emissions.autoregressive import (
    accumulate_gram_matrices,
    score_design,
    simulate_autoregression,
)
from likeliest.kernels.simd import LANES
from likeliest.models import validation
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.base import CumulativeBounds, Emissions
from likeliest.models.emissions.estimator import (
    Dataset,
    DatasetScorer,
    EmissionUpdate,
    Estimator,
    apply_floors,
    divide_by_weights,
)
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.gaussian import GaussianInitializer
from likeliest.models.emissions.resolution import estimate_variance_floors
from likeliest.observations.conversion import get_identity_rows
from likeliest.observations.schema import Values

MAX_LAGS = 256
# A state whose coefficients sum to within this of 1 has no long-run mean to center on.
_MIN_MEAN_REVERSION = 1e-3
# The floor of the singular values of the standardized normal equations.
_MIN_SINGULAR_VALUE = 1e-12


class Autoregressive(Emissions):
    """A Gaussian measurement whose mean is linear in the previous measurements.

    In state k, the mean of ``x[t]`` is ``intercepts[k] + coefficients[k] @ (x[t-1], x[t-2], ...)``.
    A step that lacks one of those values, at the start or after a missing value, scores 0 in every
    state: the likelihood is conditional on it.

    Args:
        intercepts: ``(states,)``.
        coefficients: ``(states, lags)``, the most recent value first; or ``(states,)`` for one lag.
        variances: The ``(states,)`` variances of the noise, or one number for every state.

    Raises:
        ModelError: A parameter is outside its range, or the shapes do not match.

    Example:
        >>> regimes = lk.Autoregressive([0, 0], coefficients=[0.9, -0.9], variances=0.1)
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], regimes)
        >>> lk.decode(hmm, [2, 1.8, 1.7, -1.5, 1.4]).labels
        [0, 0, 0, 1, 1]
    """

    def __init__(
        self, intercepts: ArrayLike, coefficients: ArrayLike, variances: ArrayLike
    ) -> None:
        self.intercepts = validation.as_float_array(intercepts, "intercepts", 1)
        self.distribution_count = len(self.intercepts)
        array = validation.as_float_array(coefficients, "coefficients", 1, 2)
        validation.check_shape(array.shape, self.intercepts.shape + array.shape[1:], "coefficients")
        self.coefficients = array.reshape(self.distribution_count, -1)
        self.context_length = self.coefficients.shape[1]
        validation.check_limit(self.context_length, MAX_LAGS, "lags")
        array = validation.as_float_array(variances, "variances", 0, 1)
        if array.ndim:
            validation.check_shape(array.shape, self.intercepts.shape, "variances")
        self.variances = validation.set_read_only(np.full(self.distribution_count, array))
        for name in ("intercepts", "coefficients"):
            array = getattr(self, name)
            validation.check_all(array, np.isfinite(array), name, "finite")
        validation.check_positive(self.variances, "variances")
        self.scratch_bytes = self.coefficients[0].nbytes + 3 * self.variances.nbytes
        self.design_scorer = _DesignScorer(self.intercepts, self.coefficients, self.variances)

    def get_arguments(self) -> dict[str, Any]:
        return {
            "intercepts": self.intercepts,
            "coefficients": self.coefficients,
            "variances": self.variances,
        }

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {
            "intercepts": transforms.IDENTITY,
            "coefficients": transforms.IDENTITY,
            "variances": transforms.LOG,
        }

    @property
    def centers(self) -> FloatArray:
        """Each state's long-run mean; or 0 if its coefficients sum to about 1, so it has none."""
        reversions = 1 - self.coefficients.sum(axis=1)
        return self.intercepts / np.where(abs(reversions) < _MIN_MEAN_REVERSION, np.inf, reversions)

    def _prepend_context(self, values: Values, context: FloatArray | None) -> FloatArray:
        rows = moments.convert_rows(values, 1)
        moments.check_rows(values, np.isinf(rows), "is not finite")
        return np.append(np.full(self.context_length, np.nan) if context is None else context, rows)

    def make_design(self, values: Values, context: FloatArray | None) -> FloatArray:
        """Return the rows ``(1, x[t], x[t - 1], ...)``, in which a missing value is NaN."""
        design = np.ones((len(values), self.context_length + 2))
        if len(values):
            series = self._prepend_context(values, context)
            design[:, 1:] = sliding_window_view(series, self.context_length + 1)[:, ::-1]
        return design

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        design = self.make_design(values, context)
        design[np.isnan(design).any(axis=1)] = 0
        scores, _ = self.design_scorer.score_observations(design, None)
        moments.check_rows(values, ~np.isfinite(scores), "overflows the score")
        # Row 0 is for the steps whose context is truncated.
        table = np.vstack([np.zeros(self.distribution_count), scores])
        return table, np.arange(1, len(table), dtype=np.int32)

    def update_context(self, values: Values, context: Any) -> Any:
        lag_count = self.context_length
        return self._prepend_context(values[-lag_count:], context)[-lag_count:]

    def truncate_context(self, row_indices: IntArray, length: int) -> IntArray:
        return np.zeros_like(row_indices)

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        """Draw a series whose values before the first step are the first state's long-run mean."""
        noise = random.normal(
            self.intercepts[emission_indices], np.sqrt(self.variances)[emission_indices]
        )
        series = np.append(self.centers[emission_indices[:1]].repeat(self.context_length), noise)
        simulate_autoregression(self.coefficients, emission_indices.astype(np.int64), series)
        if not np.isfinite(series).all():
            raise ModelError("the sample overflows, because the coefficients make the series grow")
        return series[self.context_length :]

    def compute_means(self, values: Values, context: Any = None) -> FloatArray:
        lags = self.make_design(values, context)[:, 2:]
        return (self.intercepts + lags @ self.coefficients.T)[..., None]

    def compute_cdf(self, values: Values, context: Any = None) -> CumulativeBounds:
        residuals = moments.convert_rows(values, 1)[:, None] - self.compute_means(values, context)
        probabilities = ndtr(residuals / np.sqrt(self.variances)[:, None])
        return CumulativeBounds(probabilities, probabilities)


class _DesignScorer(DatasetScorer):
    """Scores rows of ``Autoregressive.make_design``. A row of zeros scores 0."""

    observation_ndim = 1

    def __init__(
        self, intercepts: FloatArray, coefficients: FloatArray, variances: FloatArray
    ) -> None:
        self._arguments = {
            "intercepts": intercepts,
            "coefficients": coefficients,
            "variances": variances,
        }
        weights = np.column_stack([-intercepts, np.ones(len(intercepts)), -coefficients])
        self.distribution_count, self.dimensions = weights.shape
        self.residual_weights = moments.move_components_last(weights)
        self._scales = moments.move_components_last(np.sqrt(0.5) / np.sqrt(variances))
        self._log_normalizers = moments.move_components_last(np.log(2 * np.pi * variances) / -2)

    def get_arguments(self) -> dict[str, Any]:
        return self._arguments

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        table = np.empty((len(values) + LANES, self.distribution_count))
        score_design(values, self.residual_weights, self._scales, self._log_normalizers, table)
        return table[: len(values)], get_identity_rows(len(values))


class _AutoregressiveSchema(ArgumentSchema, tag="autoregressive"):
    emissions_class = Autoregressive
    intercepts: Numbers = field(name="intercepts")
    coefficients: Numbers = field(name="coefficients")
    variances: Numbers | float = field(name="variances")


@dataclass(frozen=True, kw_only=True)
class _DesignDataset(Dataset):
    """``values`` holds the design, with a row of zeros for each step that is not scored."""

    variance_floors: FloatArray

    def get_cluster_points(self) -> FloatArray:
        """Return each value, and the size of its change, which tells the dynamics apart."""
        current, previous = np.where(self.values[:, 0] > 0, self.values[:, 1:3].T, np.nan)
        return np.column_stack([current, abs(current - previous)])


class _AutoregressiveEstimator(Estimator[Autoregressive, _DesignDataset]):
    """Weighted least squares for the change in the parameters, which avoids cancellation error."""

    supervised_pass_count = 2

    def make_dataset(
        self, emissions: Autoregressive, values: Values, sequence_starts: IntArray
    ) -> _DesignDataset:
        rows = moments.as_float_rows(values, 1)
        design = emissions.make_design(rows, None)
        is_scored = (~np.isnan(design).any(axis=1)).astype(np.int32)
        emissions.reset_context(is_scored, sequence_starts)
        design[is_scored == 0] = 0
        return _DesignDataset(
            values=design,
            observation_count=int(is_scored.sum()),
            variance_floors=estimate_variance_floors(rows),
        )

    def make_scorer(self, emissions: Autoregressive, dataset: _DesignDataset) -> Emissions:
        return emissions.design_scorer

    def compute_statistics(
        self,
        emissions: Autoregressive,
        dataset: _DesignDataset,
        steps: slice,
        occupancy: FloatArray,
    ) -> FloatArray:
        """Return each state's weighted Gram matrix of ``(1, *centered lags, residual)``."""
        residual_weights = emissions.design_scorer.residual_weights
        size = len(residual_weights)
        products = np.zeros((size, *residual_weights.shape))
        centers = moments.move_components_last(emissions.centers)
        terms = np.ones((size, LANES))
        design = dataset.values[steps]
        accumulate_gram_matrices(design, occupancy, residual_weights, centers, terms, products)
        lower = products[..., : emissions.distribution_count].transpose(2, 0, 1)
        return lower + np.tril(lower, -1).mT

    def update_emissions(
        self,
        emissions: Autoregressive,
        dataset: _DesignDataset,
        statistics: FloatArray,
        smoothing: float,
    ) -> EmissionUpdate:
        products = divide_by_weights(statistics, statistics[:, :1, :1], 0)
        gram = products[:, :-1, :-1]
        cross_products = products[:, :-1, -1]
        scales = divide_by_weights(np.ones(1), np.sqrt(gram.diagonal(0, 1, 2)), 0)
        standardized = gram * scales[:, None] * scales[..., None]
        inverses = np.linalg.pinv(standardized, _MIN_SINGULAR_VALUE, hermitian=True)
        changes = scales * np.matvec(inverses, scales * cross_products)
        variances = products[:, -1, -1] - np.vecdot(changes, cross_products)
        variances, collapsed_indices = apply_floors(
            np.where(products[:, 0, 0] > 0, variances, emissions.variances),
            dataset.variance_floors,
            emissions.variances,
        )
        intercept_changes = changes[:, 0] - emissions.centers * changes[:, 1:].sum(axis=1)
        updated = Autoregressive(
            emissions.intercepts + intercept_changes,
            emissions.coefficients + changes[:, 1:],
            variances,
        )
        return EmissionUpdate(updated, collapsed_indices)

    def count_parameters(self, emissions: Autoregressive) -> int:
        return len(emissions.get_free_parameters())


class _AutoregressiveInitializer(Initializer):
    supports_context = True

    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Autoregressive:
        gaussian = GaussianInitializer().make_pooled_emissions(values, options)
        if gaussian.dimensions > 1:
            raise InputError(
                f"autoregressive emissions take one column, not {gaussian.dimensions}; for one "
                'series in each column, give emissions={name: "autoregressive", ...}'
            )
        lag_count = max(options.context_length, 1)
        validation.check_limit(lag_count, MAX_LAGS, "lags")
        coefficients = np.zeros((options.state_count, lag_count))
        return Autoregressive(gaussian.means, coefficients, gaussian.variances)

    def compute_sort_keys(self, emissions: Autoregressive) -> FloatArray:
        return emissions.centers


FAMILY = EmissionFamily(
    emissions_class=Autoregressive,
    schema_class=_AutoregressiveSchema,
    make_estimator=lambda emissions: _AutoregressiveEstimator(),
    initializer=_AutoregressiveInitializer(),
    displayed_parameters=("intercepts", "coefficients", "variances"),
)

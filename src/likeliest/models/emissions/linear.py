"""Exponential families: a log-density is the product of fixed features and coefficients.

The features of a dataset are computed once, and their weighted sums are the sufficient statistics.
Every feature of a missing value is 0.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.emissions.linear import accumulate_features, score_features
from likeliest.kernels.simd import LANES, pad_count
from likeliest.models import validation
from likeliest.models.emissions import moments
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import Dataset, DatasetScorer, Estimator
from likeliest.models.emissions.resolution import estimate_variance_floors
from likeliest.observations.conversion import get_identity_rows, raise_observation_error
from likeliest.observations.schema import Values

# The floor of the variance of a logarithm or an angle. Sums of features cannot resolve less.
MIN_TRANSFORMED_VARIANCE = 1e-8


class LinearScorer(DatasetScorer):
    """Scores rows of features by ``(features, distributions)`` coefficients.

    A coefficient of -inf makes a positive feature impossible, and does not affect one that is 0.
    """

    def __init__(self, coefficients: FloatArray) -> None:
        self.coefficients = coefficients
        self.dimensions, self.distribution_count = coefficients.shape
        self.observation_ndim = 1
        is_forbidden = coefficients == -np.inf
        self._finite_coefficients = moments.move_components_last(
            np.where(is_forbidden, 0, coefficients).T
        )
        self._forbidding_features = np.flatnonzero(is_forbidden.any(axis=1))
        self._is_forbidden = is_forbidden[self._forbidding_features].astype(np.float64)

    def get_arguments(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients}

    def compute_finite_scores(self, features: FloatArray) -> FloatArray:
        """Return a new ``(steps, distributions)`` table, with coefficients of -inf taken as 0."""
        table = np.empty((len(features) + 2 * LANES, self.distribution_count))
        score_features(features, self._finite_coefficients, table)
        return table[: len(features)]

    def mask_forbidden_scores(self, features: FloatArray, table: FloatArray) -> None:
        """Apply the coefficients of -inf to the result of ``compute_finite_scores``."""
        if len(self._forbidding_features):
            table[features[:, self._forbidding_features] @ self._is_forbidden > 0] = -np.inf

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        table = self.compute_finite_scores(values)
        self.mask_forbidden_scores(values, table)
        return table, get_identity_rows(len(values))


class ElementwiseEmissions(Emissions):
    """Emissions whose parameters are all ``(states,)``, or all ``(states, dimensions)``."""

    _parameter_shape: tuple[int, ...]

    def _initialize_shape(self, value: ArrayLike, name: str) -> FloatArray:
        """Convert the first parameter, and set the attributes that its shape determines."""
        array = validation.as_float_array(value, name, 1, 2)
        self._parameter_shape = array.shape
        self.distribution_count = len(array)
        self.dimensions = array.size // len(array)
        self.observation_ndim = int(self.dimensions > 1)
        return array

    def _convert_parameter(self, value: ArrayLike, name: str) -> FloatArray:
        """Convert a further parameter. One number applies to every state and dimension."""
        array = validation.as_float_array(value, name)
        if array.ndim:
            validation.check_shape(array.shape, self._parameter_shape, name)
        return validation.set_read_only(np.full(self._parameter_shape, array))

    def as_matrix(self, parameter: FloatArray) -> FloatArray:
        """Reshape a parameter to ``(states, dimensions)``."""
        return parameter.reshape(self.distribution_count, self.dimensions)

    def _reshape_samples(self, samples: NDArray[Any]) -> NDArray[Any]:
        return samples if self.observation_ndim else samples.ravel()


class LinearEmissions(ElementwiseEmissions):
    """The base of exponential families."""

    @abstractmethod
    def compute_features(self, rows: FloatArray, values: Values) -> list[NDArray[Any]]:
        """Validate ``(steps, dimensions)`` rows, and return their features as blocks of columns.

        A NaN in the result is replaced by 0. ``values`` is the original of ``rows``, for errors.
        """

    @abstractmethod
    def _compute_coefficients(self) -> list[FloatArray]:
        """Return the coefficients of each block of features, with a row for each state."""

    @cached_property
    def scorer(self) -> LinearScorer:
        """The emissions that score the result of ``encode_rows``."""
        with np.errstate(divide="ignore", over="ignore"):
            return LinearScorer(np.column_stack(self._compute_coefficients()).T)

    @cached_property
    def scratch_bytes(self) -> int:  # type: ignore[override]
        return 2 * self.scorer.coefficients[:, 0].nbytes

    def encode_rows(self, rows: FloatArray, values: Values) -> FloatArray:
        """Return the contiguous ``(steps, features)`` matrix of ``rows``."""
        moments.check_rows(values, np.isinf(rows), "is not finite")
        features = np.empty((len(rows), self.scorer.dimensions))
        np.concatenate(self.compute_features(rows, values), axis=1, out=features)
        if np.isnan(rows).any():
            features[np.isnan(features)] = 0
        return features

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        features = self.encode_rows(moments.convert_rows(values, self.dimensions), values)
        table = self.scorer.compute_finite_scores(features)
        if not (is_finite := np.isfinite(table)).all():
            raise_observation_error(values, int(is_finite.all(1).argmin()), "overflows the score")
        self.scorer.mask_forbidden_scores(features, table)
        return table, get_identity_rows(len(table))


@dataclass(frozen=True, kw_only=True)
class LinearDataset(Dataset):
    """``values`` holds the features.

    Attributes:
        points: The observations on the scale on which they are clustered.
        variance_floors: The ``(dimensions,)`` floors, on the scale of ``transform_rows``.
    """

    points: FloatArray
    variance_floors: FloatArray

    def get_cluster_points(self) -> FloatArray:
        return self.points


def sum_features(features: FloatArray, occupancy: FloatArray) -> FloatArray:
    """Return the ``(features, distributions)`` sums, weighted by the padded ``occupancy``."""
    distribution_count = occupancy.shape[1]
    sums = np.zeros((features.shape[1], pad_count(distribution_count)))
    accumulate_features(features, occupancy, sums)
    return sums[:, :distribution_count]


class LinearEstimator[Fitted: LinearEmissions](Estimator[Fitted, LinearDataset]):
    """The base of the estimators of exponential families, which add only the M-step."""

    def transform_rows(self, rows: FloatArray) -> FloatArray:
        """Map observations to the scale on which their spread is measured."""
        return rows

    def make_cluster_points(self, transformed_rows: FloatArray) -> FloatArray:
        """Map the result of ``transform_rows`` to points with a meaningful Euclidean distance."""
        return transformed_rows

    def make_dataset(
        self, emissions: Fitted, values: Values, sequence_starts: IntArray
    ) -> LinearDataset:
        rows = moments.as_float_rows(values, emissions.dimensions)
        features = emissions.encode_rows(rows, values)
        transformed_rows = self.transform_rows(rows)
        return LinearDataset(
            values=features,
            observation_count=moments.count_present_rows(rows),
            points=self.make_cluster_points(transformed_rows),
            variance_floors=estimate_variance_floors(transformed_rows),
        )

    def make_scorer(self, emissions: Fitted, dataset: LinearDataset) -> Emissions:
        return emissions.scorer

    def compute_statistics(
        self, emissions: Fitted, dataset: LinearDataset, steps: slice, occupancy: FloatArray
    ) -> FloatArray:
        return sum_features(dataset.values[steps], occupancy)

    def count_parameters(self, emissions: Fitted) -> int:
        return len(emissions.get_free_parameters())

    @staticmethod
    def split_statistics(statistics: FloatArray, shape: tuple[int, ...]) -> list[FloatArray]:
        """Return the sums of each block of features, each in the ``shape`` of a parameter."""
        blocks = statistics.reshape(-1, np.prod(shape[1:], dtype=int), shape[0])
        return [block.T.reshape(shape) for block in blocks]

"""A change of variables under which the scale of a CRF's features does not slow L-BFGS.

The optimum is unchanged, because the penalty applies to the original weights. Features whose
values are all 1 need no change.
"""

from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray

# A probability's variance, and so the curvature that a feature of value 1 adds, is at most this.
_MAX_STEP_CURVATURE = 0.25
_MAX_WHITENED_FEATURES = 1024
_MIN_CORRELATION_EIGENVALUE = 1e-13
_MIN_SCALE = 1e-150


class Preconditioner:
    """Maps the optimizer's variables to parameters: the feature weights, and then any others.

    Each feature is divided by its root mean square. Features that most steps have are also
    decorrelated, which handles a large offset, such as that of a year.

    Args:
        design: The ``(steps, features)`` values, as an array or a CSR matrix; or None if every
            value is 1.
        occurrence_counts: The ``(features,)`` numbers of steps that have each feature.
        weight_offsets: ``(features + 1,)``: where each feature's weights start.
        shape: The numbers of steps, states and parameters.
        l2: The coefficient of the sum of squared parameters.
        is_separable: Whether each variable must belong to one parameter, as an L1 penalty needs.

    Attributes:
        scales: The factor of each variable that is not decorrelated.
    """

    def __init__(
        self,
        design: Any,
        occurrence_counts: IntArray,
        weight_offsets: IntArray,
        shape: tuple[int, int, int],
        l2: float,
        *,
        is_separable: bool,
    ) -> None:
        step_count, state_count, parameter_count = shape
        weight_counts = np.diff(weight_offsets)
        weights = slice(0, weight_offsets[-1])
        ridge = 2 * l2 / _MAX_STEP_CURVATURE
        self._curvatures = np.full(parameter_count, _MAX_STEP_CURVATURE * (step_count + ridge))
        self._curvatures[weights] = _MAX_STEP_CURVATURE * (occurrence_counts + ridge).repeat(
            weight_counts
        )
        self.scales = np.ones(parameter_count)
        self._whitened_indices = np.empty((0, state_count), np.int64)
        self._whitening = np.empty((0, 0))
        if design is None:
            return
        square_sums = (design * design).sum(axis=0) + ridge
        deviations = np.sqrt(square_sums / (occurrence_counts + ridge))
        deviations[deviations < _MIN_SCALE] = 1
        self.scales[weights] = (1 / deviations).repeat(weight_counts)
        is_frequent = (weight_counts == state_count) & (2 * occurrence_counts >= step_count)
        features = np.flatnonzero(is_frequent)
        if not is_separable and 1 < len(features) <= _MAX_WHITENED_FEATURES:
            columns = design if is_frequent.all() else design[:, features]
            columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
            gram = (columns.T @ columns + ridge * np.eye(len(features))) / (step_count + ridge)
            eigenvalues, eigenvectors = np.linalg.eigh(
                gram / np.outer(deviations[features], deviations[features])
            )
            eigenvalues = np.maximum(eigenvalues, _MIN_CORRELATION_EIGENVALUE)
            self._whitening = eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
            self._whitened_indices = weight_offsets[features, None] + np.arange(state_count)

    def make_parameters(self, variables: FloatArray) -> FloatArray:
        """Return the parameters that the variables stand for."""
        parameters = variables.copy()
        parameters[self._whitened_indices] = self._whitening @ variables[self._whitened_indices]
        parameters *= self.scales
        return parameters

    def transform_gradient(self, gradient: FloatArray) -> FloatArray:
        """Convert a gradient by the parameters to one by the variables."""
        scaled = gradient * self.scales
        scaled[self._whitened_indices] = self._whitening @ scaled[self._whitened_indices]
        return scaled

    def estimate_improvement(self, variable_gradient: FloatArray) -> float:
        """Return the decrease of the objective that a diagonal Newton step would give."""
        return float((variable_gradient**2 / self._curvatures).sum() / 2)

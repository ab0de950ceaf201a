"""Emissions that a user's code scores. It is called only on the steps that are not missing."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.presence import PresentObservations, find_present_observations
from likeliest.observations.conversion import get_identity_rows, raise_observation_error
from likeliest.observations.schema import UNKNOWN_SCHEMA, ObservationSchema, Values

_MASK_PARAMETER = "missing_mask"


class ExternalEmissions(Emissions):
    """The base of emissions that call external code. It validates that code's input and output."""

    is_thread_safe = False

    @abstractmethod
    def _score_present(self, values: Values, present: PresentObservations) -> ArrayLike:
        """Return the log-scores of ``present``, a non-empty part of ``values``."""

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        present = find_present_observations(values)
        steps = present.steps
        table = np.zeros((len(values), self.distribution_count))
        if len(steps):
            if present.values.dtype.kind == "f":
                check_steps(values, steps, ~np.isinf(present.values), "is not finite")
            scores = np.asarray(self._score_present(values, present), np.float64)
            expected_shape = (len(steps), self.distribution_count)
            if scores.shape != expected_shape:
                raise ModelError(
                    f"the emission function returned shape {scores.shape} for {len(steps)} "
                    f"observations, where the model needs {expected_shape}"
                )
            check_steps(values, steps, scores < np.inf, "scores +inf or NaN")
            table[steps] = scores
        return table, get_identity_rows(len(values))


def check_steps(values: Values, steps: IntArray, is_valid: Any, problem: str) -> None:
    """Raise ``ObservationError`` for the first of ``steps`` whose row of ``is_valid`` is false."""
    if not is_valid.all():
        index = is_valid.reshape(len(steps), -1).all(axis=1).argmin()
        raise_observation_error(values, steps[index], problem)


def _accepts_missing_mask(function: Callable[..., Any]) -> bool:
    try:
        return _MASK_PARAMETER in inspect.signature(function).parameters
    except ValueError:  # a built-in function without a signature
        return False


class Function(ExternalEmissions):
    """Log-scores from a function that maps an array of observations to ``(steps, states)`` scores.

    The function never receives a missing step. A partly missing vector is an ``ObservationError``,
    unless the function has a parameter named ``missing_mask``. It is then always called with that
    keyword: a boolean array of the observations' shape, which is true at each missing component.
    A vector is a list, a tuple or an array; the content of any other object is not inspected.
    """

    def __init__(self, function: Callable[..., ArrayLike], distribution_count: int) -> None:
        self.function = function
        self.distribution_count = distribution_count
        self._accepts_missing_mask = _accepts_missing_mask(function)

    @property
    def observation_schema(self) -> ObservationSchema:
        return UNKNOWN_SCHEMA

    def get_arguments(self) -> dict[str, Any]:
        return {"function": self.function, "distribution_count": self.distribution_count}

    def as_argument(self) -> Any:
        return self.function

    def _score_present(self, values: Values, present: PresentObservations) -> ArrayLike:
        if self._accepts_missing_mask:
            return self.function(present.values, missing_mask=present.missing_mask)
        problem = (
            "is partly missing; to score such vectors, give the emission function a parameter "
            f"named {_MASK_PARAMETER}"
        )
        check_steps(values, present.steps, ~present.is_partial, problem)
        return self.function(present.values)

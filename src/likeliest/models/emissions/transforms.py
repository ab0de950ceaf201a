"""Bijections between constrained parameter arrays and unconstrained vectors.

An entry on the boundary of its range, such as a probability of 0, is fixed and not in the vector.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray


class Transform(ABC):
    """Maps the free entries of an array to the real line. ``name`` prefixes their names."""

    name: str

    @abstractmethod
    def find_free_entries(self, array: FloatArray) -> NDArray[np.bool_]:
        """Return which entries of ``array`` have a value in the vector."""

    @abstractmethod
    def unconstrain_array(self, array: FloatArray) -> FloatArray:
        """Return the unconstrained values in the shape of ``array``; only the free ones count."""

    @abstractmethod
    def constrain_array(self, unconstrained: FloatArray) -> FloatArray:
        """Invert ``unconstrain_array``."""


@dataclass(frozen=True)
class _ElementwiseTransform(Transform):
    name: str
    forward: Callable[[FloatArray], FloatArray]
    inverse: Callable[[FloatArray], FloatArray]

    def find_free_entries(self, array: FloatArray) -> NDArray[np.bool_]:
        return np.isfinite(self.unconstrain_array(array))

    def unconstrain_array(self, array: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.array(self.forward(array))

    def constrain_array(self, unconstrained: FloatArray) -> FloatArray:
        return self.inverse(unconstrained)


class _SimplexTransform(Transform):
    """Rows that sum to 1, as log-odds against each row's largest entry."""

    name = "log-odds "

    def find_free_entries(self, array: FloatArray) -> NDArray[np.bool_]:
        return (array > 0) & (np.arange(array.shape[-1]) != array.argmax(axis=-1, keepdims=True))

    def unconstrain_array(self, array: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.log(array / array.max(axis=-1, keepdims=True))

    def constrain_array(self, unconstrained: FloatArray) -> FloatArray:
        odds = np.exp(unconstrained - unconstrained.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)


class _CovarianceTransform(Transform):
    """Matrices ``L @ D @ L.T``, as the logarithms of ``D`` and the unit lower triangular ``L``."""

    name = "LDL "

    def find_free_entries(self, array: FloatArray) -> NDArray[np.bool_]:
        return np.tril(np.ones(array.shape, bool))

    def unconstrain_array(self, array: FloatArray) -> FloatArray:
        factors = np.linalg.cholesky(array)
        diagonals = factors.diagonal(0, -2, -1)[..., None, :]
        is_diagonal = np.eye(array.shape[-1], dtype=bool)
        return np.where(is_diagonal, 2 * np.log(diagonals), factors / diagonals)

    def constrain_array(self, unconstrained: FloatArray) -> FloatArray:
        factors = np.tril(unconstrained, -1) + np.eye(unconstrained.shape[-1])
        return factors * np.exp(unconstrained.diagonal(0, -2, -1))[..., None, :] @ factors.mT


IDENTITY: Transform = _ElementwiseTransform("", np.asarray, np.asarray)
LOG: Transform = _ElementwiseTransform("log ", np.log, np.exp)
LOGIT: Transform = _ElementwiseTransform(
    "logit ", lambda p: np.log(p) - np.log1p(-p), lambda x: np.exp(-np.logaddexp(0, -x))
)
SIMPLEX: Transform = _SimplexTransform()
COVARIANCE: Transform = _CovarianceTransform()

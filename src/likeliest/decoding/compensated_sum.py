"""The running score of a path."""

import math
from collections.abc import Callable
from typing import Any, cast

from likeliest.kernels.viterbi import simd_states

# The uncompiled function, so that Python and the kernels round identically.
_add_compensated: Callable[[float, float, float], tuple[float, float]] = cast(
    Any, simd_states.add_compensated
).py_func


class ScoreOverflowError(Exception):
    """A path's score left the range of float64. The decoder driver reports it with its step."""


class CompensatedSum:
    """A sum whose rounding errors are accumulated separately, so that they do not grow with it.

    Attributes:
        total: The rounded sum of the terms. It is always finite.
        compensation: The sum of the rounding errors of ``total``.
    """

    __slots__ = ("compensation", "total")

    def __init__(self, total: float = 0.0, compensation: float = 0.0) -> None:
        self.total = total
        self.compensation = compensation

    @property
    def value(self) -> float:
        """The sum, corrected for rounding."""
        return self.total + self.compensation

    def add(self, term: float, term_compensation: float = 0.0) -> None:
        """Add a term, which may itself be a compensated sum.

        Raises:
            ScoreOverflowError: The result is not finite. The sum is unchanged.
        """
        total, compensation = _add_compensated(
            self.total, self.compensation + term_compensation, term
        )
        if not math.isfinite(total):
            raise ScoreOverflowError
        self.total = total
        self.compensation = compensation

    def copy(self) -> CompensatedSum:
        """Return an independent sum with the same value."""
        return CompensatedSum(self.total, self.compensation)

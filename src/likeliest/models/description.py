"""A model's scores as plain arrays, which any back end can evaluate to the same bits."""

from typing import NamedTuple

from likeliest.array_types import FloatArray


class ScoreRows(NamedTuple):
    """An observation is itself a row of log-scores. A row of NaN is missing.

    Attributes:
        width: The required length of a row, or None if any that holds the used columns will do.
    """

    width: int | None


class ScoreLookup(NamedTuple):
    """An observation is an integer that selects a row of log-scores. NaN is missing.

    Attributes:
        table: ``(values, distributions)``; the row of a value that is invalid is NaN.
    """

    table: FloatArray


class DiagonalGaussians(NamedTuple):
    """An observation is a vector of independent Gaussian components, of which NaN is missing.

    The score starts at 0 and, for each dimension in order, gains
    ``log_normalizer - ((mean - value) * scale) ** 2``, with no fused operation.

    Attributes:
        parameters: ``(dimensions, 3, distributions)``: the mean, the scale and the log-normalizer.
            The last axis may be padded.
        min_score: Scores at or below this need the model's own correction for rounding.
    """

    parameters: FloatArray
    min_score: float


type ScoreDescription = ScoreRows | ScoreLookup | DiagonalGaussians

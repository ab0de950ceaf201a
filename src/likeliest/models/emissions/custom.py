"""Conversion of the ``emissions`` argument of an HMM, which may be a user's own distributions."""

from typing import Any

from likeliest.errors import ModelError
from likeliest.models.emissions.base import Emissions
lazy from likeliest.models.emissions.function import Function
lazy from likeliest.models.emissions.scipy_distributions import Distributions


def as_emissions(value: Any, distribution_count: int) -> Emissions:
    """Wrap SciPy distributions, or a function that scores ``distribution_count`` distributions."""
    if isinstance(value, Emissions):
        return value
    if isinstance(value, list | tuple):
        return Distributions(value)
    if callable(value):
        return Function(value, distribution_count)
    raise ModelError(
        "emissions must be a family such as Categorical(probabilities) or "
        "Gaussian(means, variances), a list of SciPy distributions or a function, "
        f"not {type(value).__name__}"
    )

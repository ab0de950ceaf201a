"""Distributions of the number of consecutive steps that a semi-Markov model spends in a state."""

import operator
from typing import Any

import numpy as np
lazy from scipy import special

from likeliest.array_types import FloatArray
from likeliest.errors import ModelError
from likeliest.models import validation
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.geometric import Geometric
from likeliest.models.emissions.negative_binomial import NegativeBinomial
from likeliest.models.emissions.poisson import Poisson

MAX_DURATION = 100_000
TAIL_PROBABILITY = 1e-9
"""By default, a distribution is truncated where a longer duration is at most this probable."""

type DurationDistribution = Poisson | NegativeBinomial | Geometric
"""The distribution of a duration minus the minimum duration."""


def check_duration_limits(min_duration: Any, max_duration: Any) -> tuple[int, int | None]:
    """Validate the arguments of these names, and return them as Python integers or None."""
    min_duration = _as_duration(min_duration, "min_duration", 1)
    if max_duration is None:
        return min_duration, None
    return min_duration, _as_duration(max_duration, "max_duration", min_duration)


def _as_duration(value: Any, name: str, minimum: int) -> int:
    if hasattr(type(value), "__index__") and minimum <= value <= MAX_DURATION:
        return operator.index(value)
    raise ModelError(f"{name} must be an integer from {minimum} to {MAX_DURATION:,}, not {value!r}")


def check_distribution(distribution: Emissions, state_count: int) -> DurationDistribution:
    """Reject a family that cannot describe the durations of ``state_count`` states."""
    is_supported = isinstance(distribution, Poisson | NegativeBinomial | Geometric)
    if not is_supported or distribution.observation_ndim:
        raise ModelError(
            "durations must be a table, or a scalar Poisson, NegativeBinomial or Geometric, "
            f"not {distribution!r}"
        )
    if distribution.distribution_count != state_count:
        raise ModelError(
            f"there are {state_count} states, but durations for {distribution.distribution_count}"
        )
    return distribution  # type: ignore[return-value]


def get_parameters(distribution: DurationDistribution) -> FloatArray:
    """Return a row for each state, with its mean and its size as a negative binomial.

    The size ``n`` is infinite for a Poisson distribution, and 1 for a geometric one.
    """
    sizes: Any = np.inf if isinstance(distribution, Poisson) else getattr(distribution, "n", 1.0)
    return np.column_stack(np.broadcast_arrays(distribution.means, sizes))


def find_tail_limit(mean: float, size: float) -> int:
    """Return the least count that is exceeded with at most ``TAIL_PROBABILITY``.

    The distribution is negative binomial, or Poisson if ``size`` is infinite. A result above
    ``MAX_DURATION`` is reported as ``MAX_DURATION``.
    """
    low, high = 0, MAX_DURATION
    while low < high:
        middle = (low + high) // 2
        if size == np.inf:
            tail = special.gammainc(middle + 1, mean)
        else:
            tail = special.betainc(middle + 1, size, mean / (mean + size))
        if tail <= TAIL_PROBABILITY:
            high = middle
        else:
            low = middle + 1
    return low


def compute_log_probabilities(mean: float, size: float, count_limit: int) -> FloatArray:
    """Return the log-probabilities of the counts below ``count_limit``, given that limit.

    The distribution is that of ``find_tail_limit``.
    """
    counts = np.arange(count_limit - 1.0)
    ratios = mean / (counts + 1)
    if size < np.inf:
        ratios *= (counts + size) / (mean + size)
    log_weights = np.append(0, validation.compute_log(ratios).cumsum())
    log_weights -= log_weights.max()
    return log_weights - np.log(np.exp(log_weights).sum())


def find_default_limit(distribution: DurationDistribution, min_duration: int) -> int:
    """Return the default ``max_duration``. It is above ``MAX_DURATION`` if the tail is too long."""
    return min_duration + max(find_tail_limit(*row) for row in get_parameters(distribution))


def make_duration_table(
    distribution: DurationDistribution, min_duration: int, max_duration: int | None
) -> FloatArray:
    """Tabulate ``min_duration`` plus a count, truncated at ``max_duration`` and renormalized."""
    if max_duration is None:
        max_duration = find_default_limit(distribution, min_duration)
        if max_duration > MAX_DURATION:
            raise ModelError(
                f"durations of mean {min_duration + distribution.means.max():,.6g} can exceed the "
                f"limit of {MAX_DURATION:,} steps; give max_duration to truncate them"
            )
    state_count = distribution.distribution_count
    validation.check_limit(
        state_count * max_duration, validation.MAX_STATES, "states times durations"
    )
    table = np.zeros((state_count, max_duration))
    count_limit = max_duration - min_duration + 1
    for row, (mean, size) in zip(table, get_parameters(distribution), strict=True):
        row[min_duration - 1 :] = np.exp(compute_log_probabilities(mean, size, count_limit))
    return validation.set_read_only(table)

"""Negative binomial emissions."""

from typing import Any, Self

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats
lazy from scipy.special import betaln, digamma

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import transforms
from likeliest.models.emissions.counts import (
    CountDataset,
    CountEmissions,
    CountEstimator,
    CountHistogram,
    as_success_probabilities,
    estimate_pooled_means,
)
from likeliest.models.emissions.estimator import EmissionUpdate, divide_by_weights
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import EmissionSchema, Numbers
from likeliest.models.normalization import MIN_WEIGHT
from likeliest.observations.schema import Values

# The range of a fitted ``n``. At the upper limit, the distribution is effectively Poisson.
_MIN_SIZE = 1e-4
_MAX_SIZE = 1e7
_MAX_NEWTON_STEPS = 40
# Both are in units of the logarithm of ``n``.
_SLOPE_STEP = 1e-3
_NEWTON_TOLERANCE = 1e-5


class NegativeBinomial(CountEmissions):
    """Overdispersed counts, as in ``scipy.stats.nbinom``: the mean is ``n * (1 - p) / p``.

    Args:
        n: The ``(states,)`` size parameters, which are positive and need not be integers.
        p: The ``(states,)`` success probabilities, each above 0 and at most 1.

    Raises:
        ModelError: A parameter is outside its range, or the shapes differ.

    Example:
        >>> depth = lk.NegativeBinomial(n=[5, 5], p=[0.5, 0.1])
        >>> lk.decode(lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], depth), [4, 60]).labels
        [0, 1]
    """

    def __init__(self, n: ArrayLike, p: ArrayLike) -> None:
        self.n = validation.as_float_array(n, "n", 1)
        self.p = as_success_probabilities(p)
        validation.check_positive(self.n, "n")
        validation.check_shape(self.p.shape, self.n.shape, "p")
        self._tabulate_scores(self.p == 1)

    def get_arguments(self) -> dict[str, Any]:
        return {"n": self.n, "p": self.p}

    @property
    def means(self) -> FloatArray:
        """The mean count of each state."""
        return validation.set_read_only(self.n * (1 - self.p) / self.p)

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"n": transforms.LOG, "p": transforms.LOGIT}

    def _make_marginals(self) -> Any:
        return stats.nbinom(self.n[:, None], self.p[:, None])

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        return random.negative_binomial(self.n[emission_indices], self.p[emission_indices])

    def _compute_log_probabilities(self, counts: FloatArray) -> FloatArray:
        log_coefficients = -betaln(self.n, counts + 1) - np.log(counts + self.n)
        return log_coefficients + self.n * np.log(self.p) + counts * np.log1p(-self.p)


class _NegativeBinomialSchema(EmissionSchema, tag="negative-binomial"):
    n: Numbers = field(name="n")
    p: Numbers = field(name="p")

    @classmethod
    def from_emissions(cls, emissions: NegativeBinomial) -> Self:
        return cls(emissions.n, emissions.p)

    def to_emissions(self) -> NegativeBinomial:
        return NegativeBinomial(self.n, self.p)


def _estimate_sizes(
    histogram: CountHistogram, means: FloatArray, previous: FloatArray
) -> FloatArray:
    """Return each ``n`` that maximizes the likelihood of a weighted histogram, given its mean."""
    counts = histogram.counts[:, None]
    total_weights = histogram.weights.sum(axis=0)
    frequencies = divide_by_weights(histogram.weights, total_weights, 0)
    excess_variances = (frequencies * (counts - means) ** 2).sum(axis=0) - means
    has_data = (total_weights > MIN_WEIGHT) & (means > 0)
    sizes = np.where(has_data, _MAX_SIZE, previous)
    states = np.flatnonzero(has_data & (excess_variances > 0))
    frequencies = frequencies[:, states]
    means = means[states]

    def compute_derivatives(log_sizes: FloatArray) -> FloatArray:
        """Return a positive multiple of the derivative that is nearly linear in ``log_sizes``."""
        size = np.exp(log_sizes)
        digamma_terms = (frequencies * (digamma(counts + size) - digamma(size))).sum(axis=0)
        return (digamma_terms - np.log1p(means / size)) * size

    # Newton's method from the moment estimate, with bisection if a step leaves the bracket.
    low, high = (np.full(len(states), np.log(size)) for size in (_MIN_SIZE, _MAX_SIZE))
    log_sizes = np.clip(2 * np.log(means) - np.log(excess_variances[states]), low, high)
    for _ in range(_MAX_NEWTON_STEPS):
        derivatives = compute_derivatives(log_sizes)
        low = np.where(derivatives > 0, log_sizes, low)
        high = np.where(derivatives > 0, high, log_sizes)
        slopes = (compute_derivatives(log_sizes + _SLOPE_STEP) - derivatives) / _SLOPE_STEP
        with np.errstate(divide="ignore", invalid="ignore"):
            proposals = log_sizes - derivatives / slopes
        proposals = np.where((low <= proposals) & (proposals <= high), proposals, (low + high) / 2)
        max_change = abs(proposals - log_sizes).max(initial=0)
        log_sizes = proposals
        if max_change < _NEWTON_TOLERANCE:
            break
    sizes[states] = np.exp(log_sizes)
    return sizes


class _NegativeBinomialEstimator(CountEstimator[NegativeBinomial]):
    def update_emissions(
        self,
        emissions: NegativeBinomial,
        dataset: CountDataset,
        statistics: CountHistogram,
        smoothing: float,
    ) -> EmissionUpdate:
        means = statistics.estimate_means(emissions.means, smoothing)
        sizes = _estimate_sizes(statistics, means, emissions.n)
        return EmissionUpdate(NegativeBinomial(sizes, sizes / (sizes + means)))


class _NegativeBinomialInitializer(Initializer):
    def make_pooled_emissions(
        self, values: Values, options: InitializerOptions
    ) -> NegativeBinomial:
        means = estimate_pooled_means(values, 1, options.state_count)
        return NegativeBinomial(np.ones(options.state_count), 1 / (1 + means))


FAMILY = EmissionFamily(
    emissions_class=NegativeBinomial,
    schema_class=_NegativeBinomialSchema,
    format_version=1,
    make_estimator=lambda emissions: _NegativeBinomialEstimator(),
    initializer=_NegativeBinomialInitializer(),
    displayed_parameters=("means", "n", "p"),
)

"""Multinomial emissions."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats
lazy from scipy.special import gammaln

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError
from likeliest.models import validation
from likeliest.models.emissions import moments, transforms
from likeliest.models.emissions.base import CumulativeBounds
from likeliest.models.emissions.estimator import EmissionUpdate, divide_by_weights
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import ArgumentSchema, Numbers
from likeliest.models.emissions.linear import LinearDataset, LinearEmissions, LinearEstimator
from likeliest.models.normalization import normalize_counts
from likeliest.observations.schema import Values

_MAX_TRIALS = 2**53


class Multinomial(LinearEmissions):
    """Rows of counts, one for each category. Each row is scored given its own total.

    A row is either complete or missing as a whole: a missing count leaves the total unknown.

    Args:
        probabilities: A ``[state, category]`` array whose rows sum to 1.
        trials: The total of a row that ``sample`` draws. Scoring does not use it.

    Raises:
        ModelError: A row is not a distribution, or ``trials`` is not a count.

    Example:
        >>> alleles = lk.Multinomial([[0.5, 0.5], [0.98, 0.02]])
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], alleles)
        >>> lk.decode(hmm, [[11, 9], [30, 0]]).labels
        [0, 1]
    """

    def __init__(self, probabilities: ArrayLike, trials: int | None = None) -> None:
        self.probabilities = self._initialize_shape(probabilities, "probabilities")
        if self.dimensions < 2:
            raise ModelError(
                "multinomial probabilities need a column for each of at least 2 categories, but "
                f"their shape is {self.probabilities.shape}; for one symbol a step, use Categorical"
            )
        validation.check_distributions(self.probabilities, "probabilities")
        is_count = isinstance(trials, int | np.integer) and 0 <= trials <= _MAX_TRIALS
        if trials is not None and not is_count:
            raise ModelError(f"trials must be an integer from 0 to 2**53, or None, not {trials!r}")
        self.trials = None if trials is None else int(trials)

    def get_arguments(self) -> dict[str, Any]:
        return {"probabilities": self.probabilities, "trials": self.trials}

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"probabilities": transforms.SIMPLEX}

    def compute_features(self, rows: FloatArray, values: Values) -> list[NDArray[Any]]:
        is_missing = np.isnan(rows)
        problem = "is partly missing, so its total is unknown"
        moments.check_rows(values, is_missing != is_missing[:, :1], problem)
        problem = "is not a row of counts: non-negative integers"
        moments.check_rows(values, (rows < 0) | (rows > np.floor(rows)), problem)
        # Unlike ``sum``, ``cumsum`` adds in an order that does not depend on the block size.
        log_denominators = gammaln(rows + 1).cumsum(axis=1)[:, -1:]
        return [rows, gammaln(rows.sum(axis=1, keepdims=True) + 1) - log_denominators]

    def _compute_coefficients(self) -> list[FloatArray]:
        return [np.log(self.probabilities), np.ones(self.distribution_count)]

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        if self.trials is None:
            raise ModelError(
                "cannot sample from Multinomial emissions with trials=None; give trials"
            )
        probabilities = self.probabilities / self.probabilities.sum(axis=1, keepdims=True)
        return random.multinomial(self.trials, probabilities[emission_indices])

    def _compute_totals(self, values: Values) -> FloatArray:
        return moments.convert_rows(values, self.dimensions).sum(axis=1)[:, None, None]

    def compute_means(self, values: Values, context: Any = None) -> FloatArray:
        return self._compute_totals(values) * self.probabilities

    def compute_cdf(self, values: Values, context: Any = None) -> CumulativeBounds:
        counts = moments.convert_rows(values, self.dimensions)[:, None]
        marginals = stats.binom(self._compute_totals(values), self.probabilities)
        return CumulativeBounds(marginals.cdf(counts - 1), marginals.cdf(counts))


class _MultinomialSchema(ArgumentSchema, tag="multinomial"):
    emissions_class = Multinomial
    probabilities: Numbers = field(name="probabilities")
    trials: int | None = field(name="trials", default=None)


class _MultinomialEstimator(LinearEstimator[Multinomial]):
    def make_cluster_points(self, transformed_rows: FloatArray) -> FloatArray:
        totals = transformed_rows.sum(axis=1, keepdims=True)
        return divide_by_weights(transformed_rows, totals, np.nan)

    def update_emissions(
        self,
        emissions: Multinomial,
        dataset: LinearDataset,
        statistics: FloatArray,
        smoothing: float,
    ) -> EmissionUpdate:
        probabilities = normalize_counts(statistics[:-1].T, emissions.probabilities, smoothing)
        return EmissionUpdate(Multinomial(probabilities, emissions.trials))


class _MultinomialInitializer(Initializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Multinomial:
        """Set ``trials`` to the median total."""
        rows = moments.as_float_rows(values, moments.infer_dimensions(values))
        trials = moments.estimate_medians(rows.sum(axis=1, keepdims=True)).clip(0, _MAX_TRIALS)
        shape = (options.state_count, rows.shape[1])
        return Multinomial(np.full(shape, 1 / rows.shape[1]), int(trials[0]))

    def compute_sort_keys(self, emissions: Multinomial) -> FloatArray:
        return emissions.probabilities @ np.arange(emissions.dimensions)


FAMILY = EmissionFamily(
    emissions_class=Multinomial,
    schema_class=_MultinomialSchema,
    make_estimator=lambda emissions: _MultinomialEstimator(),
    initializer=_MultinomialInitializer(),
    displayed_parameters=("probabilities",),
)

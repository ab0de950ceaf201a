"""Estimation of a semi-Markov model's start, transitions and durations.

The E-step counts, for each state and age, the segments that end at that age and those that
continue. A censored segment adds only to the second, so both M-steps account for censoring.
"""

import copy
import math
from collections.abc import Callable
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from likeliest.array_types import FloatArray
from likeliest.forward_backward.accumulators import Accumulator, SufficientStatistics
from likeliest.forward_backward.driver import ForwardBackward
from likeliest.models import durations, validation
from likeliest.models.durations import MAX_DURATION, DurationDistribution
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.geometric import Geometric
from likeliest.models.emissions.negative_binomial import NegativeBinomial
from likeliest.models.emissions.poisson import Poisson
from likeliest.models.markov import HMM
from likeliest.models.normalization import MIN_WEIGHT, count_free_parameters, normalize_counts
from likeliest.models.semi_markov import HSMM, MAX_EXPANDED_ENTRIES
from likeliest.models.state_expansion import compute_survival
from likeliest.observations.missing import is_missing
from likeliest.training.data import TrainingData
from likeliest.training.free_probabilities import get_free_log_weights, replace_free_log_weights
from likeliest.training.options import EMOptions
from likeliest.training.transition_estimator import CorpusFactory, TransitionEstimator

_DISTRIBUTION_CLASSES: dict[str, type[DurationDistribution]] = {
    "negative-binomial": NegativeBinomial,
    "poisson": Poisson,
    "geometric": Geometric,
}
DURATION_FAMILIES = (*_DISTRIBUTION_CLASSES, "table")
# The ranges of the logarithms of a fitted mean and of a negative binomial's ``n``.
_LOG_BOUNDS = ((math.log(1e-6), math.log(1e6)), (math.log(1e-2), math.log(1e6)))
# One M-step may lengthen the default ``max_duration`` by at most this factor.
_MAX_GROWTH_FACTOR = 4
# It never grows beyond this multiple of the longest sequence.
_MAX_SEQUENCE_MULTIPLE = 4
_MAX_STEP_HALVINGS = 30
# An age that fewer segments than this are expected to reach may be dropped.
_MIN_SEGMENT_COUNT = 1e-10
# By default, a new table reaches this multiple of the longest mean duration of the plain HMM.
_TABLE_MEAN_MULTIPLE = 8
# A transition between segments starts with at least this probability, over the state count.
_MIN_INITIAL_PROBABILITY = 1e-3


class _SegmentCounts(NamedTuple):
    """The expected numbers of segments, by state and by age minus 1."""

    ending: FloatArray
    continuing: FloatArray


def _make_distribution(
    distribution_class: type[DurationDistribution], means: FloatArray, sizes: FloatArray
) -> DurationDistribution:
    if issubclass(distribution_class, NegativeBinomial):
        return NegativeBinomial(sizes, sizes / (sizes + means))
    return Poisson(means) if issubclass(distribution_class, Poisson) else Geometric(1 / (1 + means))


def _find_longest_run(data: TrainingData | None) -> int:
    """Return the most consecutive steps of one sequence that have the same label."""
    if data is None or data.labels is None:
        return 0
    run_lengths = (
        len(list(run))
        for start, stop in pairwise(data.offsets.tolist())
        for label, run in groupby(data.labels[start:stop], lambda x: None if is_missing(x) else x)
        if label is not None
    )
    return max(run_lengths, default=0)


def make_duration_converter(
    data: TrainingData, state_count: int, family: Any, min_duration: Any, max_duration: Any
) -> Callable[[HMM], HSMM]:
    """Validate the arguments of ``fit_hmm``, and make a function from a plain HMM to an HSMM."""
    if not isinstance(family, str) or family not in DURATION_FAMILIES:
        raise ValueError(f"durations must be one of {DURATION_FAMILIES}, not {family!r}")
    if state_count < 2:
        raise ValueError(f"durations need at least 2 states, not states={state_count}")
    min_duration, max_duration = durations.check_duration_limits(min_duration, max_duration)
    longest_sequence = int(np.diff(data.offsets).max())

    def add_durations(model: HMM) -> HSMM:
        switches = model.transitions * (1 - np.eye(state_count))
        switch_rates = switches.sum(axis=1).clip(1 / longest_sequence)
        transitions = switches / switch_rates[:, None] + _MIN_INITIAL_PROBABILITY / state_count
        np.fill_diagonal(transitions, 0)
        transitions /= transitions.sum(axis=1, keepdims=True)
        means = (1 / switch_rates - min_duration).clip(0.5)
        distribution_class = _DISTRIBUTION_CLASSES.get(family, Geometric)
        distribution = _make_distribution(distribution_class, means, np.ones(state_count))
        arguments = model.get_arguments() | {"transitions": transitions}
        if family == "table":
            typical_limit = min(math.ceil(_TABLE_MEAN_MULTIPLE * means.max()), longest_sequence)
            limit = max_duration or max(min_duration + typical_limit, _find_longest_run(data))
            table = durations.make_duration_table(distribution, min_duration, limit)
            return HSMM(**arguments, durations=table)
        limit = max_duration
        if (
            limit is None
            and durations.find_default_limit(distribution, min_duration) > MAX_DURATION
        ):
            limit = MAX_DURATION
        return HSMM(
            **arguments, durations=distribution, min_duration=min_duration, max_duration=limit
        )

    return add_durations


def _estimate_table(
    previous: FloatArray, counts: _SegmentCounts, pseudocounts: FloatArray
) -> FloatArray:
    """Return the Kaplan-Meier estimate. An age that no segment reaches keeps its hazard."""
    pseudocounts = pseudocounts * (previous > 0)
    ending = counts.ending + pseudocounts
    continuing = counts.continuing + _sum_later_entries(pseudocounts)
    has_counts = ending + continuing > MIN_WEIGHT
    ending = np.where(has_counts, ending, previous)
    continuing = np.where(has_counts, continuing, _sum_later_entries(previous))
    totals = ending + continuing
    totals[totals == 0] = 1
    ending /= totals
    ending[:, 1:] *= (continuing / totals).cumprod(axis=1)[:, :-1]
    return ending


def _sum_later_entries(table: FloatArray) -> FloatArray:
    return np.pad(compute_survival(table)[:, 1:], ((0, 0), (0, 1)))


def _estimate_parameters(
    parameters: FloatArray,
    free_count: int,
    counts: _SegmentCounts,
    count_limit: int,
    *,
    must_cover_tail: bool,
) -> FloatArray:
    """Improve one state's mean and size, of which the first ``free_count`` are estimated.

    Args:
        counts: The state's counts, from the minimum duration on.
        count_limit: The number of durations in the truncated distribution.
        must_cover_tail: Whether the truncation must be negligible for the result.
    """
    total_count = counts.ending.sum() + counts.continuing[0]
    if total_count <= _MIN_SEGMENT_COUNT:
        return parameters
    age_count = len(counts.ending)

    def make_parameters(log_values: FloatArray) -> FloatArray:
        return np.append(np.exp(log_values), parameters[free_count:])

    def compute_loss(log_values: FloatArray) -> float:
        mean, size = make_parameters(log_values)
        log_probabilities = durations.compute_log_probabilities(mean, size, count_limit)
        log_survival = np.logaddexp.accumulate(log_probabilities[::-1])[::-1]
        log_hazards = log_probabilities[:age_count] - log_survival[:age_count]
        log_continuations = np.diff(log_survival[: age_count + 1])
        score = counts.ending @ log_hazards
        score += counts.continuing[: len(log_continuations)] @ log_continuations
        return float(-score / total_count)

    initial = np.log(parameters[:free_count])
    initial_loss = compute_loss(initial)
    bounds = _LOG_BOUNDS[:free_count]
    step = minimize(compute_loss, initial, method="L-BFGS-B", bounds=bounds, tol=1e-10).x - initial
    for _ in range(_MAX_STEP_HALVINGS):
        candidate = make_parameters(initial + step)
        is_covered = not must_cover_tail or durations.find_tail_limit(*candidate) < count_limit
        if is_covered and compute_loss(initial + step) < initial_loss:
            return candidate
        step /= 2
    return parameters


class DurationEstimator(TransitionEstimator[HSMM]):
    """An ``HSMM``, whose parameters are carried as a model with the template's emissions.

    If the template has the default ``max_duration``, the limit follows the estimates. It changes
    only where the truncation is negligible, so the objective does not fall.
    """

    template: HSMM

    def __init__(self, template: HSMM, options: EMOptions, data: TrainingData | None) -> None:
        super().__init__(template, options)
        if options.start == "stationary":
            raise ValueError("start='stationary' is for an HMM, not for an HSMM")
        distribution = template.duration_distribution
        if "durations" in options.priors and distribution is not None:
            raise ValueError("priors has 'durations', which needs a table and not a distribution")
        self._transition_pseudocounts = options.get_pseudocounts(
            "transitions", (template.size,) * 2
        )
        self._duration_pseudocounts = options.get_pseudocounts(
            "durations", template.durations.shape
        )
        if "durations" not in options.priors:  # The durations of a state share one pseudocount.
            support_sizes = np.count_nonzero(template.durations, axis=1, keepdims=True)
            self._duration_pseudocounts = self._duration_pseudocounts / support_sizes
        self._free_count = 2 if isinstance(distribution, NegativeBinomial) else 1
        self._adapts_limit = (
            distribution is not None
            and template.max_duration is None
            and "durations" not in options.fixed
        )
        self._longest_run = _find_longest_run(data) if self._adapts_limit else 0
        longest_sequence = MAX_DURATION if data is None else int(np.diff(data.offsets).max())
        self._max_limit = min(
            _MAX_SEQUENCE_MULTIPLE * longest_sequence + template.min_duration,
            MAX_DURATION,
            validation.MAX_STATES // template.size,
            MAX_EXPANDED_ENTRIES // template.size**2,
        )

    def get_parameters(self, model: HSMM) -> HSMM:
        if self._longest_run > model.durations.shape[1]:
            return copy.replace(model, max_duration=self._longest_run)
        return model

    def make_model(self, chain: HSMM, emissions: Emissions) -> HSMM:
        return chain.with_emissions(emissions)

    def run_forward_backward(
        self,
        chain: HSMM,
        make_corpus: CorpusFactory,
        forward_backward: ForwardBackward,
        accumulator: Accumulator,
    ) -> SufficientStatistics:
        if accumulator.emission_indices is not None:  # They are for the template's ages.
            state_columns = accumulator.emission_indices[: chain.size]
            accumulator.emission_indices = chain.trellis.expand_emission_indices(state_columns)
        return forward_backward(make_corpus(chain), accumulator)

    def update_parameters(self, chain: HSMM, statistics: SufficientStatistics) -> HSMM:
        changes: dict[str, Any] = {
            "start": self.estimate_start(chain.start_tables[0], statistics.initial_counts)
        }
        edges = chain.trellis.edges
        states = chain.trellis.expansion.model_states[edges.sources]
        ages = chain.trellis.expansion.ages[edges.sources]
        is_exit = edges.targets < chain.size
        edge_counts = statistics.transition_counts
        if "transitions" not in self.options.fixed:
            counts = self._transition_pseudocounts.copy()
            np.add.at(counts, (states[is_exit], edges.targets[is_exit]), edge_counts[is_exit])
            changes["transitions"] = normalize_counts(counts, chain.transitions, 0)
        if "durations" not in self.options.fixed:
            counts = np.zeros((2, *chain.durations.shape))
            np.add.at(counts, (np.where(is_exit, 0, 1), states, ages - 1), edge_counts)
            changes |= self._update_durations(chain, _SegmentCounts(*counts))
        return copy.replace(chain, **changes)

    def _update_durations(self, chain: HSMM, counts: _SegmentCounts) -> dict[str, Any]:
        """Return the constructor's new arguments ``durations`` and ``max_duration``."""
        distribution = chain.duration_distribution
        if distribution is None:
            return {
                "durations": _estimate_table(chain.durations, counts, self._duration_pseudocounts)
            }
        min_duration = chain.min_duration
        limit = chain.durations.shape[1]
        default_limit = durations.find_default_limit(distribution, min_duration)
        is_adapting = self._adapts_limit and default_limit <= limit
        if is_adapting:
            limit = max(limit, min(_MAX_GROWTH_FACTOR * default_limit, self._max_limit))
        parameters = durations.get_parameters(distribution)
        for state in np.flatnonzero(distribution.means):  # A mean of 0 stays 0.
            parameters[state] = _estimate_parameters(
                parameters[state],
                self._free_count,
                _SegmentCounts(*(table[state, min_duration - 1 :] for table in counts)),
                limit - min_duration + 1,
                must_cover_tail=is_adapting and limit < self._max_limit,
            )
        distribution = _make_distribution(type(distribution), *parameters.T)
        if not self._adapts_limit:
            return {"durations": distribution}
        default_limit = durations.find_default_limit(distribution, min_duration)
        occupied_ages = np.flatnonzero(counts.continuing.sum(axis=0) > _MIN_SEGMENT_COUNT)
        max_age = int(occupied_ages.max(initial=-1)) + 2
        # A segment in the far tail keeps a margin, by which the next E-step can lengthen it.
        limit = min(limit, default_limit if max_age < default_limit else 2 * max_age)
        return {
            "durations": distribution,
            "max_duration": None if limit == default_limit else limit,
        }

    def _get_free_tables(self, model: HSMM) -> dict[str, FloatArray]:
        """Return the estimated arguments that are rows of probabilities."""
        tables = {"start": model.start_tables[0], "transitions": model.transitions}
        if model.duration_distribution is None:
            tables["durations"] = model.durations
        return {name: table for name, table in tables.items() if name not in self.options.fixed}

    def _get_free_distribution(self, model: HSMM) -> FloatArray:
        """Return the estimated log-means and log-sizes of the states whose mean is not 0."""
        distribution = model.duration_distribution
        if distribution is None or "durations" in self.options.fixed:
            return np.empty(0)
        parameters = durations.get_parameters(distribution)
        return np.log(parameters[distribution.means > 0, : self._free_count]).ravel()

    def count_parameters(self) -> int:
        tables = self._get_free_tables(self.template).values()
        return sum(map(count_free_parameters, tables)) + len(
            self._get_free_distribution(self.template)
        )

    def get_free_parameters(self, chain: HSMM) -> FloatArray:
        log_weights = map(get_free_log_weights, self._get_free_tables(chain).values())
        return np.concatenate([*log_weights, self._get_free_distribution(chain)])

    def with_free_parameters(self, chain: HSMM, vector: FloatArray) -> HSMM:
        changes: dict[str, Any] = {}
        for name, table in self._get_free_tables(chain).items():
            changes[name], vector = replace_free_log_weights(table, vector)
        distribution = chain.duration_distribution
        if distribution is not None and len(vector):
            parameters = durations.get_parameters(distribution)
            free_values = np.exp(vector).reshape(-1, self._free_count)
            parameters[distribution.means > 0, : self._free_count] = free_values
            changes["durations"] = _make_distribution(type(distribution), *parameters.T)
            changes["max_duration"] = chain.durations.shape[1]
        return copy.replace(chain, **changes)

    def get_displayed_parameters(self, chain: HSMM) -> dict[str, FloatArray]:
        return {"duration deviation": chain.get_duration_deviations()}

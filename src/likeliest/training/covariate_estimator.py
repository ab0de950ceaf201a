"""Estimation of transitions that depend on covariates.

The M-step is one Newton-type step that needs only sums from the E-step. For one source state, the
negated Hessian of the multinomial logit is at most twice its block diagonal, which has one block
for each target. A step that changes no logit by more than r raises that bound by at most e^(2 r).
Half the Newton step of each block, scaled down to ``_MAX_LOGIT_CHANGE``, therefore never lowers the
objective. With two states, it is the exact Newton step.
"""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import StepError
from likeliest.forward_backward.accumulators import Accumulator, SufficientStatistics
from likeliest.forward_backward.driver import ForwardBackward
from likeliest.kernels.simd import pad_count
from likeliest.models import validation
from likeliest.models.emissions.base import Emissions
from likeliest.models.logit import LogitTransitions, tile_matrices
from likeliest.models.markov import HMM
from likeliest.models.normalization import MIN_WEIGHT, count_free_parameters
from likeliest.observations.covariates import CovariateSequence
from likeliest.training.data import TrainingData
from likeliest.training.free_probabilities import get_free_log_weights, replace_free_log_weights
from likeliest.training.options import EMOptions
from likeliest.training.transition_estimator import CorpusFactory, TransitionEstimator

# The limit on states times terms. The E-step's sums grow with its square.
MAX_STATE_TERMS = 2048
# The largest r for which (e^(2 r) - 1 - 2 r) / (2 r)^2 is at most 1, rounded down.
_MAX_LOGIT_CHANGE = 0.89
# This fraction of a source's count is added to each curvature, for terms that are collinear.
_DAMPING = 1e-10
# A transition starts with at least this expected count, so that covariates can raise it quickly.
_MIN_INITIAL_COUNT = 0.01


class LogitParameters(NamedTuple):
    """The start distribution, and the ``(1 + terms, from, to)`` weights of standardized terms."""

    start: FloatArray
    weights: FloatArray


def make_covariate_converter(data: TrainingData, state_count: int) -> Callable[[HMM], HMM]:
    """Validate the covariates, and make a function that gives a plain HMM coefficients of 0."""
    schema = data.covariate_schema
    assert schema is not None
    assert data.covariates is not None
    term_count = sum(schema.get_term_counts())
    _check_size(state_count, term_count)
    zeros = np.zeros((1 + term_count, state_count, state_count))
    logit = LogitTransitions(zeros[0], zeros[1:], schema.names, levels=schema.get_levels_by_name())
    _make_columns(logit, data.covariates, data.offsets)
    min_probability = _MIN_INITIAL_COUNT / data.offsets[-1]

    def add_covariates(model: HMM) -> HMM:
        intercepts = np.log(np.maximum(model.transitions, min_probability))
        return copy.replace(model, transitions=copy.replace(logit, intercepts=intercepts))

    return add_covariates


def _check_size(state_count: int, term_count: int) -> None:
    validation.check_limit(
        state_count * term_count, MAX_STATE_TERMS, "states times covariate terms"
    )


def _make_columns(logit: LogitTransitions, covariates: FloatArray, offsets: IntArray) -> FloatArray:
    """Return validated ``(count, steps)`` covariates, with 0 at each sequence's first step."""
    try:
        return logit.make_columns(covariates, offsets[offsets < offsets[-1]])[1:, : offsets[-1]]
    except StepError as error:
        raise error.locate_in_batch(offsets) from None


class CovariateEstimator(TransitionEstimator[LogitParameters]):
    """``LogitTransitions``. It works on numeric covariates scaled to mean 0 and variance 1.

    Args:
        covariates: The encoded covariates of the training data.
        offsets: The ``(sequences + 1,)`` step indices of its sequences.
    """

    template: HMM

    def __init__(
        self, template: HMM, options: EMOptions, covariates: FloatArray, offsets: IntArray
    ) -> None:
        super().__init__(template, options)
        if options.start == "stationary":
            raise ValueError("start='stationary' needs transitions without covariates")
        self._transitions: LogitTransitions = template.transitions
        schema = self._transitions.schema
        term_counts = schema.get_term_counts()
        _check_size(template.size, sum(term_counts))
        self.counts_transitions = "transitions" not in options.fixed
        columns = _make_columns(self._transitions, covariates, offsets)
        is_numeric = np.array([levels is None for levels in schema.levels])
        is_used = np.ones(offsets[-1], bool)
        is_used[offsets[offsets < offsets[-1]]] = False
        used_columns = columns.compress(is_used, axis=1)
        if not used_columns.size:
            used_columns = columns
        lower, upper = used_columns.min(axis=1), used_columns.max(axis=1)
        means = np.where(is_numeric, used_columns.mean(axis=1).clip(lower, upper), 0)
        deviations = used_columns.std(axis=1)
        scales = np.where(is_numeric & (lower < upper) & (deviations > 0), deviations, 1)
        self._covariates = ((columns - means[:, None]) / scales[:, None]).T
        self._term_means = means.repeat(term_counts)
        self._term_scales = scales.repeat(term_counts)
        # Each term's range, which also covers the rows of ``_prior_design``.
        lower = np.where(is_numeric, np.minimum((lower - means) / scales, -1), 0)
        upper = np.where(is_numeric, np.maximum((upper - means) / scales, 1), 1)
        self._term_ranges = np.stack([lower, upper]).repeat(term_counts, axis=1)
        self._first_terms = np.cumsum(term_counts) - term_counts
        pseudocounts = options.get_pseudocounts("transitions", (template.size,) * 2)
        is_allowed = self._transitions.is_allowed
        self._pseudocounts = pseudocounts * is_allowed
        # A row's logits are relative to its self-transition, or else to its first allowed one.
        states = np.arange(template.size)
        references = np.where(is_allowed.diagonal(), states, is_allowed.argmax(axis=1))
        self._is_reference = references[:, None] == states
        self._is_free = is_allowed & ~self._is_reference & self.counts_transitions

    def get_parameters(self, model: HMM) -> LogitParameters:
        coefficients = model.transitions.coefficients
        intercepts = model.transitions.intercepts + np.tensordot(self._term_means, coefficients, 1)
        slopes = coefficients * self._term_scales[:, None, None]
        return LogitParameters(model.start_tables[0], np.concatenate([intercepts[None], slopes]))

    def make_model(self, chain: LogitParameters, emissions: Emissions) -> HMM:
        transitions = self._transitions
        if "transitions" not in self.options.fixed:
            weights = chain.weights - chain.weights[:, self._is_reference, None]
            slopes = np.where(
                transitions.is_allowed, weights[1:] / self._term_scales[:, None, None], 0
            )
            intercepts = weights[0] - np.tensordot(self._term_means, slopes, 1)
            transitions = copy.replace(transitions, intercepts=intercepts, coefficients=slopes)
        return copy.replace(
            self.template, start=chain.start, transitions=transitions, emissions=emissions
        )

    def _standardize_transitions(self, weights: FloatArray) -> LogitTransitions:
        return copy.replace(self._transitions, intercepts=weights[0], coefficients=weights[1:])

    def run_forward_backward(
        self,
        chain: LogitParameters,
        make_corpus: CorpusFactory,
        forward_backward: ForwardBackward,
        accumulator: Accumulator,
    ) -> SufficientStatistics:
        transitions = self._standardize_transitions(chain.weights)
        corpus = make_corpus(
            copy.replace(self.template, start=chain.start, transitions=transitions)
        )
        corpus.values = CovariateSequence(corpus.values, self._covariates)
        return forward_backward(corpus, accumulator)

    def update_parameters(
        self, chain: LogitParameters, statistics: SufficientStatistics
    ) -> LogitParameters:
        start = self.estimate_start(chain.start, statistics.initial_counts)
        if "transitions" in self.options.fixed:
            return LogitParameters(start, chain.weights)
        sums = statistics.transition_counts
        if self._pseudocounts.any():
            sums = sums + self._compute_prior_derivatives(chain.weights)
        return LogitParameters(start, chain.weights + self._compute_step(sums).transpose(2, 0, 1))

    def _compute_step(self, sums: FloatArray) -> FloatArray:
        """Return the ``(from, to, 1 + terms)`` change of the weights."""
        weight_count = 1 + len(self._term_means)
        counts, gradients, triangles = np.split(sums, [1, 1 + weight_count], axis=-1)
        hessians = np.empty((*gradients.shape, weight_count))
        rows, columns = np.tril_indices(weight_count)
        hessians[..., rows, columns] = hessians[..., columns, rows] = triangles
        damping = _DAMPING * counts.sum(axis=1) + MIN_WEIGHT
        hessians += damping[:, :, None, None] * np.eye(weight_count)
        steps = np.linalg.solve(2 * hessians, gradients[..., None])[..., 0]
        # At any step of the data, at most one term of a covariate is nonzero.
        changes = steps[:, :, None, 1:] * self._term_ranges
        increases = np.maximum.reduceat(changes.max(axis=2), self._first_terms, axis=-1)
        decreases = np.minimum.reduceat(changes.min(axis=2), self._first_terms, axis=-1)
        max_changes = np.maximum(
            steps[..., 0] + increases.sum(axis=-1), -steps[..., 0] - decreases.sum(axis=-1)
        )
        return steps / np.maximum(max_changes / _MAX_LOGIT_CHANGE, 1)[..., None]

    @cached_property
    def _prior_design(self) -> tuple[FloatArray, int]:
        """The design and count of the rows that share the pseudocounts.

        Each row sets one covariate: to one of its levels, or to one deviation from its mean.
        """
        all_levels = self._transitions.schema.levels
        rows = [
            value * unit_row
            for levels, unit_row in zip(all_levels, np.eye(len(all_levels)), strict=True)
            for value in ((-1, 1) if levels is None else range(len(levels)))
        ]
        return self._transitions.make_design(np.array(rows)), len(rows)

    def _compute_prior_derivatives(self, weights: FloatArray) -> FloatArray:
        design, row_count = self._prior_design
        counts = np.zeros((pad_count(row_count), *self._pseudocounts.shape))
        counts[:row_count] = self._pseudocounts / row_count
        transitions = self._standardize_transitions(weights)
        probabilities = transitions.compute_tiles(design)
        return transitions.compute_derivatives(design, probabilities, tile_matrices(counts))

    def count_parameters(self) -> int:
        count = int(self._is_free.sum()) * (1 + len(self._term_means))
        if "start" not in self.options.fixed:
            count += count_free_parameters(self.template.start_tables[0])
        return count

    def get_free_parameters(self, chain: LogitParameters) -> FloatArray:
        weights = chain.weights[:, self._is_free].ravel()
        if "start" in self.options.fixed:
            return weights
        return np.concatenate([get_free_log_weights(chain.start), weights])

    def with_free_parameters(self, chain: LogitParameters, vector: FloatArray) -> LogitParameters:
        start = chain.start
        if "start" not in self.options.fixed:
            start, vector = replace_free_log_weights(start, vector)
        weights = chain.weights.copy()
        weights[:, self._is_free] = vector.reshape(len(weights), -1)
        return LogitParameters(start, weights)

    def get_displayed_parameters(self, chain: LogitParameters) -> dict[str, FloatArray]:
        transitions = self.make_model(chain, self.template.emissions).transitions
        names = [f"logit slope of {name}" for name in transitions.term_names]
        coefficients = dict(zip(names, transitions.coefficients, strict=True))
        return {"logit intercept": transitions.intercepts} | coefficients

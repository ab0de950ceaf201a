"""Predictive means and pseudo-residuals: the emissions, mixed by the predicted probabilities."""

from typing import Any

import numpy as np
lazy from scipy import special

from likeliest.array_types import FloatArray
from likeliest.filtering.results import FilterResult
from likeliest.models.base import Model
from likeliest.observations.covariates import get_observations
from likeliest.observations.schema import Values

# The distance of the largest float64 below 1 from it. Both tails are clipped alike.
_MIN_TAIL_PROBABILITY = 2.0**-53
_MAX_BLOCK_ENTRIES = 2**18


def allocate_predictions(model: Model, result: FilterResult) -> None:
    """Give a result the arrays that ``write_predictions`` fills, if the model has emissions."""
    emissions = getattr(model, "emissions", None)
    if emissions is not None:
        is_scalar = emissions.dimensions == 1 and not emissions.observation_ndim
        shape = (len(result),) if is_scalar else (len(result), emissions.dimensions)
        result.predictive_means = np.empty(shape)
        result.pseudo_residuals = np.empty(shape)


def _mix_states(model: Any, probabilities: FloatArray, table: FloatArray) -> FloatArray:
    """Average a ``(steps, distributions, dimensions)`` table over the states of each step."""
    if model.columns is not None:
        table = table[:, model.columns]
    weights = probabilities[:, :, None]
    # An infinite or undefined entry does not count in a state of probability 0.
    with np.errstate(invalid="ignore"):
        return np.where(weights > 0, weights * table, 0).sum(axis=1)


def _compute_means(
    model: Any, probabilities: FloatArray, observations: Values, context: Any
) -> FloatArray:
    emissions = model.emissions
    state_means = emissions.compute_means(observations, context)
    means = _mix_states(model, probabilities, state_means)
    if angles := list(emissions.circular_dimensions):
        means[:, angles] = np.angle(
            _mix_states(model, probabilities, np.exp(1j * state_means[:, :, angles]))
        )
    return means


def write_predictions(model: Any, values: Values, context: Any, result: FilterResult) -> None:
    """Fill the means and residuals of ``values``, which follow ``context`` in one sequence."""
    if result.predictive_means is None or result.pseudo_residuals is None:
        return
    assert result.predicted_probabilities is not None
    emissions = model.emissions
    step_entries = max(model.size, emissions.distribution_count) * emissions.dimensions
    block_steps = max(_MAX_BLOCK_ENTRIES // step_entries, 1)
    for start in range(0, len(values), block_steps):
        rows = slice(start, start + block_steps)
        observations = get_observations(values[rows])
        probabilities = result.predicted_probabilities[rows]
        shape = result.predictive_means[rows].shape
        means = _compute_means(model, probabilities, observations, context)
        result.predictive_means[rows] = means.reshape(shape)
        lower, upper = emissions.compute_cdf(observations, context)
        cumulative = _mix_states(model, probabilities, (lower + upper) / 2)
        cumulative = cumulative.clip(_MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY)
        result.pseudo_residuals[rows] = special.ndtri(cumulative).reshape(shape)
        if model.context_length:
            context = model.update_context(values[rows], context)

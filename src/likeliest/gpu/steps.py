"""The device functions of one Viterbi step, in the CPU kernels' order of float operations.

Scores have the shape ``(states, lanes)``, where a lane is one sequence. Kernels that call these
functions must be launched with ``enable_fp_fusion=False``.
"""

import math
from typing import NamedTuple

from likeliest.gpu.device import IS_INTERPRETED, Tensor, tl, triton

FORBIDDEN = tl.constexpr(-math.inf)
INFINITY = tl.constexpr(math.inf)
_IS_INTERPRETED = tl.constexpr(IS_INTERPRETED)

# The values of ``ScoreInputs.kind``: what an observation is.
SCORE_ROWS = tl.constexpr(0)
LOOKUP = tl.constexpr(1)
GAUSSIAN = tl.constexpr(2)


class ScoreInputs(NamedTuple):
    """What a kernel reads to score a step.

    Attributes:
        kind: ``SCORE_ROWS``, ``LOOKUP`` or ``GAUSSIAN``, for which the kernel is compiled.
        observations: ``(steps, observation_width)`` of any numeric type.
        parameters: For ``LOOKUP``, a ``(value_count + 2, parameter_width)`` table whose last two
            rows are NaN and 0. For ``GAUSSIAN``, ``(dimensions, 3, parameter_width)`` parameters,
            followed by the lowest trusted score.
        emission_indices: ``(padded states,)``: each state's column of a row or of ``parameters``.
        exclusions: ``(steps, model_state_count)`` bytes that are 1 for an excluded state, or None.
    """

    kind: tl.constexpr
    observations: Tensor
    parameters: Tensor
    emission_indices: Tensor
    exclusions: Tensor | None
    observation_width: int
    parameter_width: int
    value_count: int
    model_state_count: int


@triton.jit
def select_max(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """Take the maximum without the NaN handling that ``tl.maximum`` adds to every element."""
    return tl.where(right > left, right, left)


@triton.jit
def reduce_max(values: tl.tensor) -> tl.tensor:
    """Reduce the first axis. The interpreter is too slow with a custom combine function."""
    return tl.max(values, 0) if _IS_INTERPRETED else tl.reduce(values, 0, select_max)


@triton.jit
def add_compensated(total: tl.tensor, compensation: tl.tensor, term: tl.tensor) -> tl.tuple:
    """Add by Knuth's two-sum; ``compensation`` accumulates the rounding errors."""
    new_total = total + term
    rounded_term = new_total - total
    rounding_error = (total - (new_total - rounded_term)) + (term - rounded_term)
    return new_total, compensation + rounding_error


@triton.jit
def add_emissions_and_normalize(predicted_scores: tl.tensor, emissions: tl.tensor) -> tl.tuple:
    """Return scores whose maximum is 0, and the ``(1, lanes)`` amount that was subtracted.

    Where no state is reachable, the scores are -inf and the amount is not finite.
    """
    max_score = reduce_max(predicted_scores + emissions)[None, :]
    scores = select_max(FORBIDDEN, predicted_scores + (emissions - max_score))
    residual_max = reduce_max(scores)[None, :]
    return select_max(FORBIDDEN, scores - residual_max), max_score + residual_max


@triton.jit
def prefetch_observations(inputs: ScoreInputs, steps: tl.tensor, columns: tl.tensor) -> tl.tensor:
    """Issue the load that may miss the cache, one step before ``score_observations`` uses it."""
    if inputs.kind == SCORE_ROWS:
        return tl.load(inputs.observations + steps * inputs.observation_width + columns)
    else:
        return tl.load(inputs.observations + steps * inputs.observation_width)


@triton.jit
def score_observations(
    inputs: ScoreInputs,
    prefetched: tl.tensor,
    steps: tl.tensor,
    states: tl.tensor,
    columns: tl.tensor,
) -> tl.tuple:
    """Return the ``(states, lanes)`` emission scores, and where the CPU must examine the step."""
    rows = inputs.observations + steps * inputs.observation_width
    if inputs.kind == SCORE_ROWS:
        scores = prefetched.to(tl.float64)
        first_score = tl.load(rows + tl.load(inputs.emission_indices)).to(tl.float64)
        scores_if_missing = tl.where(scores == scores, INFINITY, 0.0)
        scores = tl.where(first_score == first_score, scores, scores_if_missing)
        is_valid = scores < INFINITY
    elif inputs.kind == LOOKUP:
        if prefetched.dtype.is_floating():
            values = prefetched.to(tl.float64)
            is_listed = (values >= 0) & (values < inputs.value_count) & (values == tl.floor(values))
            other_rows = tl.where(values == values, inputs.value_count, inputs.value_count + 1)
            table_rows = tl.where(
                is_listed, tl.where(is_listed, values, 0).to(tl.int32), other_rows
            )
        else:
            values = prefetched.to(tl.int64)
            is_listed = (values >= 0) & (values < inputs.value_count)
            table_rows = tl.where(is_listed, values, inputs.value_count).to(tl.int32)
        scores = tl.load(inputs.parameters + table_rows * inputs.parameter_width + columns)
        is_valid = scores < INFINITY
    else:
        scores = tl.zeros((states.shape[0], steps.shape[1]), tl.float64)
        values = prefetched.to(tl.float64)
        width = inputs.parameter_width
        for dimension in range(inputs.observation_width):
            parameters = inputs.parameters + 3 * dimension * width + columns
            residuals = (tl.load(parameters) - values) * tl.load(parameters + width)
            log_densities = tl.load(parameters + 2 * width) - residuals * residuals
            scores = tl.where(values == values, scores + log_densities, scores)
            next_dimension = tl.minimum(dimension + 1, inputs.observation_width - 1)
            values = tl.load(rows + next_dimension).to(tl.float64)
        is_valid = scores > tl.load(inputs.parameters + 3 * inputs.observation_width * width)
    if inputs.exclusions is not None:
        model_states = states % inputs.model_state_count
        is_excluded = tl.load(inputs.exclusions + steps * inputs.model_state_count + model_states)
        scores = tl.where(is_excluded != 0, FORBIDDEN, scores)
    return tl.where(is_valid, scores, 0.0), is_valid == 0

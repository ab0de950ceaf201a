"""Scores, sufficient statistics and simulation of switching autoregressive series.

A row of a design is ``(1, x[t], x[t - 1], ...)``, or all zeros if the step is not scored. Its
product with the ``(lags + 2, padded states)`` residual weights is each state's residual. SIMD runs
across states, with the padding that ``gaussian`` describes.
"""

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.simd import LANES, Vector, broadcast, fma, load, store


@inline
def _compute_residuals(row: FloatArray, residual_weights: FloatArray, state: int) -> Vector:
    padded_count = residual_weights.shape[1]
    residuals = broadcast(0.0, LANES)
    for column in range(len(row)):
        weights = load(residual_weights, column * padded_count + state, LANES)
        residuals = fma(weights, row[column], residuals)
    return residuals


@kernel
def score_design(
    design: FloatArray,
    residual_weights: FloatArray,
    scales: FloatArray,
    log_normalizers: FloatArray,
    table: FloatArray,
) -> None:
    """Fill the ``(steps + LANES, states)`` table. ``scales`` is ``1 / sqrt(2 * variance)``."""
    for t in range(len(design)):
        for state in range(0, len(scales), LANES):
            residuals = _compute_residuals(design[t], residual_weights, state)
            residuals = residuals * load(scales, state, LANES)
            scores = load(log_normalizers, state, LANES) * design[t, 0] - residuals * residuals
            store(table, t * table.shape[1] + state, scores)


@kernel
def accumulate_gram_matrices(
    design: FloatArray,
    weights: FloatArray,
    residual_weights: FloatArray,
    centers: FloatArray,
    terms: FloatArray,
    products: FloatArray,
) -> None:
    """Add each state's weighted outer products of ``(1, *(lags - center), residual)``.

    Args:
        design: ``(steps, lags + 2)``.
        weights: ``(steps + LANES, states)``.
        residual_weights: ``(lags + 2, padded states)``.
        centers: ``(padded states,)``.
        terms: ``(lags + 2, LANES)`` scratch memory that is filled with ones.
        products: The ``(lags + 2, lags + 2, padded states)`` sums; only the lower triangle is set.
    """
    size, padded_count = residual_weights.shape
    for state in range(0, padded_count, LANES):
        center = load(centers, state, LANES)
        for t in range(len(design)):
            for lag in range(1, size - 1):
                store(terms, lag * LANES, broadcast(design[t, lag + 1], LANES) - center)
            store(terms, (size - 1) * LANES, _compute_residuals(design[t], residual_weights, state))
            weight = load(weights, t * weights.shape[1] + state, LANES) * design[t, 0]
            for row in range(size):
                weighted_term = weight * load(terms, row * LANES, LANES)
                for column in range(row + 1):
                    offset = (row * size + column) * padded_count + state
                    term = load(terms, column * LANES, LANES)
                    store(products, offset, fma(weighted_term, term, load(products, offset, LANES)))


@kernel
def simulate_autoregression(coefficients: FloatArray, states: IntArray, series: FloatArray) -> None:
    """Add the autoregressive terms to ``series``, in place.

    Args:
        coefficients: ``(states, lags)``, the most recent lag first.
        states: The ``(steps,)`` state indices.
        series: ``lags`` initial values, followed by each step's intercept plus its noise.
    """
    lag_count = coefficients.shape[1]
    for t in range(len(states)):
        for lag in range(lag_count):
            series[lag_count + t] += coefficients[states[t], lag] * series[lag_count + t - 1 - lag]

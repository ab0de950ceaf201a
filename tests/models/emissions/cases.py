"""Emissions of every family for three states, with observations and reference log-densities."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import likeliest as lk

_RANDOM = np.random.default_rng(0)
NAN = np.nan
START = np.array([0.2, 0.5, 0.3])
TRANSITIONS = _RANDOM.dirichlet(np.ones(3), 3)
MEANS = _RANDOM.normal(size=(3, 2, 3))
VARIANCES = _RANDOM.uniform(0.5, 2, (3, 2, 3))
_FACTORS = _RANDOM.normal(size=(3, 2, 3, 3))
COVARIANCES = _FACTORS @ _FACTORS.mT + np.eye(3)
WEIGHTS = np.array([[0.3, 0.7], [1, 0], [0.5, 0.5]])
PROBABILITIES = _RANDOM.dirichlet(np.ones(4), 3)
CONTEXT_PROBABILITIES = _RANDOM.dirichlet(np.ones(4), (3, 4, 4))
RATES = np.array([[1, 2, 3], [4, 0.5, 2], [2, 2, 1]])
DISTRIBUTIONS = [stats.t(3), stats.laplace(1, 2), stats.uniform(0, 2)]

# Step 2 of each sequence is missing.
VECTORS = np.array([[0, 1, 2], [NAN, 1, 0], [NAN] * 3, [2, NAN, NAN], [NAN, -1, 3], [1, 1, 1]])
COUNTS = np.array([0, 3, NAN, 0, 50_000, 1])
SCALARS = np.array([0.5, -2, NAN, 3, 1, 0])
SYMBOLS = np.array([0, 3, NAN, 2, 1, 1])
POSITIVE = np.array([0.5, 2, NAN, 30, 1e-3, 1])
TRIALS = np.array([[0, 1, 2, 0], [5, 0, 0, 1], [NAN] * 4, [0] * 4, [9, 9, 1, 2], [1, 1, 1, 1]])
MIXED_ROWS = np.column_stack([abs(SCALARS), VECTORS[:, 0], SYMBOLS, SCALARS])

SCALES = VARIANCES[:, 0]
ZERO_PROBABILITIES = np.array([0.3, 0, 0.05])
MARK_PROBABILITIES = np.array([[0.2, 0.9, 0.5], [1, 0.4, 0], [0.6, 0.1, 0.7]])
LAG_COEFFICIENTS = np.array([[0.8, -0.3], [-0.7, 0], [0.1, 0.5]])


class Case(NamedTuple):
    emissions: Any
    observations: np.ndarray
    score_step: Callable[[int, np.ndarray, int], float]  # (state, observations, step)


def make_hmm(emissions, **options):
    return lk.HMM(START, TRANSITIONS, emissions, **options)


def score_marginal(row, mean, covariance, distribution_class=stats.multivariate_normal):
    is_present = ~np.isnan(row)
    marginal = distribution_class(mean[is_present], covariance[is_present][:, is_present])
    return marginal.logpdf(row[is_present])


def score_symbol_in_context(k, x, t):
    context = [x[step] if step >= 0 else NAN for step in (t - 2, t - 1)]
    indices = [slice(None) if np.isnan(symbol) else int(symbol) for symbol in context]
    return np.log(CONTEXT_PROBABILITIES[k][(*indices, int(x[t]))].mean())


def score_with_zero_mass(k, value, distribution):
    mass = ZERO_PROBABILITIES[k]
    if np.isnan(value):
        return 0
    return np.log(mass) if value == 0 else np.log1p(-mass) + distribution.logpdf(value)


def score_autoregressive(k, x, t):
    if t < 2 or np.isnan(x[t - 2 : t + 1]).any():
        return 0
    mean = k + LAG_COEFFICIENTS[k] @ [x[t - 1], x[t - 2]]
    return stats.norm.logpdf(x[t], mean, SCALES[k, 0] ** 0.5)


def score_mixed_row(k, x, t):
    step, angle, symbol, value = x[t]
    scores = [
        score_with_zero_mass(k, step, stats.gamma(RATES[k, 0], scale=SCALES[k, 0])),
        stats.vonmises.logpdf(angle, RATES[k, 1], MEANS[k, 0, 0]),
        np.log(PROBABILITIES[k, int(symbol)]),
        stats.norm.logpdf(value, k, 1),
    ]
    return np.nansum(scores)


GAMMA = lk.Gamma(RATES[:, 0], SCALES[:, 0], ZERO_PROBABILITIES)
VON_MISES = lk.VonMises(MEANS[:, 0, 0], RATES[:, 1])
AUTOREGRESSIVE = lk.Autoregressive([0, 1, 2], LAG_COEFFICIENTS, SCALES[:, 0])

CASES = {
    "categorical": Case(
        lk.Categorical(PROBABILITIES), SYMBOLS, lambda k, x, t: np.log(PROBABILITIES[k, int(x[t])])
    ),
    "context": Case(lk.Categorical(CONTEXT_PROBABILITIES), SYMBOLS, score_symbol_in_context),
    "poisson": Case(
        lk.Poisson([0, 2, 9]), COUNTS, lambda k, x, t: stats.poisson.logpmf(x[t], [0, 2, 9][k])
    ),
    "poisson vector": Case(
        lk.Poisson(RATES),
        abs(VECTORS),
        lambda k, x, t: np.nansum(stats.poisson.logpmf(x[t], RATES[k])),
    ),
    "geometric": Case(
        lk.Geometric([1, 0.4, 0.01]),
        COUNTS,
        lambda k, x, t: stats.geom.logpmf(x[t] + 1, [1, 0.4, 0.01][k]),
    ),
    "negative binomial": Case(
        lk.NegativeBinomial([0.5, 3, 2], [0.2, 0.6, 1]),
        COUNTS,
        lambda k, x, t: stats.nbinom.logpmf(x[t], [0.5, 3, 2][k], [0.2, 0.6, 1][k]),
    ),
    "gaussian": Case(
        lk.Gaussian(MEANS[:, 0, 0], VARIANCES[:, 0, 0]),
        SCALARS,
        lambda k, x, t: stats.norm.logpdf(x[t], MEANS[k, 0, 0], VARIANCES[k, 0, 0] ** 0.5),
    ),
    "diagonal": Case(
        lk.Gaussian(MEANS[:, 0], VARIANCES[:, 0]),
        VECTORS,
        lambda k, x, t: score_marginal(x[t], MEANS[k, 0], np.diag(VARIANCES[k, 0])),
    ),
    "spherical": Case(
        lk.Gaussian(MEANS[:, 0], [1, 2, 3]),
        VECTORS,
        lambda k, x, t: score_marginal(x[t], MEANS[k, 0], (k + 1) * np.eye(3)),
    ),
    "full": Case(
        lk.Gaussian(MEANS[:, 0], COVARIANCES[:, 0]),
        VECTORS,
        lambda k, x, t: score_marginal(x[t], MEANS[k, 0], COVARIANCES[k, 0]),
    ),
    "mixture": Case(
        lk.GaussianMixture(WEIGHTS, MEANS[..., 0], VARIANCES[..., 0]),
        SCALARS,
        lambda k, x, t: special.logsumexp(
            stats.norm.logpdf(x[t], MEANS[k, :, 0], VARIANCES[k, :, 0] ** 0.5), b=WEIGHTS[k]
        ),
    ),
    "full mixture": Case(
        lk.GaussianMixture(WEIGHTS, MEANS, COVARIANCES),
        VECTORS,
        lambda k, x, t: special.logsumexp(
            [score_marginal(x[t], MEANS[k, c], COVARIANCES[k, c]) for c in (0, 1)], b=WEIGHTS[k]
        ),
    ),
    "tied": Case(
        lk.TiedGaussian(MEANS[:, 0], COVARIANCES[0, 0]),
        VECTORS,
        lambda k, x, t: score_marginal(x[t], MEANS[k, 0], COVARIANCES[0, 0]),
    ),
    "bernoulli": Case(
        lk.Bernoulli(MARK_PROBABILITIES),
        VECTORS % 2,
        lambda k, x, t: np.nansum(stats.bernoulli.logpmf(x[t], MARK_PROBABILITIES[k])),
    ),
    "multinomial": Case(
        lk.Multinomial(PROBABILITIES, trials=6),
        TRIALS,
        lambda k, x, t: stats.multinomial.logpmf(x[t], x[t].sum(), PROBABILITIES[k]),
    ),
    "gamma": Case(
        GAMMA,
        abs(SCALARS),
        lambda k, x, t: score_with_zero_mass(k, x[t], stats.gamma(RATES[k, 0], scale=SCALES[k, 0])),
    ),
    "gamma vector": Case(
        lk.Gamma(RATES, SCALES),
        abs(VECTORS) + 0.5,
        lambda k, x, t: np.nansum(stats.gamma.logpdf(x[t], RATES[k], scale=SCALES[k])),
    ),
    "log-normal": Case(
        lk.LogNormal([-2, 0, 2], SCALES[:, 0], ZERO_PROBABILITIES),
        abs(SCALARS),
        lambda k, x, t: score_with_zero_mass(
            k, x[t], stats.lognorm(SCALES[k, 0], scale=np.exp(2 * k - 2))
        ),
    ),
    "exponential": Case(
        lk.Exponential([0.1, 1, 10]),
        POSITIVE,
        lambda k, x, t: stats.expon.logpdf(x[t], scale=10.0 ** (1 - k)),
    ),
    "student-t": Case(
        lk.StudentT(MEANS[:, 0], SCALES, 2 * RATES),
        VECTORS,
        lambda k, x, t: np.nansum(stats.t.logpdf(x[t], 2 * RATES[k], MEANS[k, 0], SCALES[k])),
    ),
    "von mises": Case(
        VON_MISES, SCALARS, lambda k, x, t: stats.vonmises.logpdf(x[t], RATES[k, 1], MEANS[k, 0, 0])
    ),
    "autoregressive": Case(AUTOREGRESSIVE, SCALARS, score_autoregressive),
    "independent": Case(
        lk.Independent(
            {
                "step": GAMMA,
                "angle": VON_MISES,
                "symbol": lk.Categorical(PROBABILITIES),
                "value": lk.Gaussian([0, 1, 2], 1),
            }
        ),
        MIXED_ROWS,
        score_mixed_row,
    ),
    "independent context": Case(
        lk.Independent({"symbol": lk.Categorical(CONTEXT_PROBABILITIES), "value": AUTOREGRESSIVE}),
        MIXED_ROWS[:, 2:],
        lambda k, x, t: (
            score_symbol_in_context(k, x[:, 0], t) + score_autoregressive(k, x[:, 1], t)
        ),
    ),
    "scipy": Case(DISTRIBUTIONS, SCALARS, lambda k, x, t: DISTRIBUTIONS[k].logpdf(x[t])),
    "scipy normal vector": Case(
        list(map(stats.multivariate_normal, MEANS[:, 0], COVARIANCES[:, 0], strict=True)),
        VECTORS,
        lambda k, x, t: score_marginal(x[t], MEANS[k, 0], COVARIANCES[k, 0]),
    ),
    "scipy t vector": Case(
        list(map(stats.multivariate_t, MEANS[:, 0], COVARIANCES[:, 0], strict=True)),
        VECTORS,
        lambda k, x, t: score_marginal(x[t], MEANS[k, 0], COVARIANCES[k, 0], stats.multivariate_t),
    ),
    "function": Case(
        lambda x: -abs(x[:, None] - np.arange(3)), SCALARS, lambda k, x, t: -abs(x[t] - k)
    ),
}
EXTERNAL_NAMES = ["scipy", "scipy normal vector", "scipy t vector", "function"]
BUILT_IN_NAMES = [name for name in CASES if name not in EXTERNAL_NAMES]

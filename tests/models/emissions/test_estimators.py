"""Each family's M-step, variance floors, free parameters and distribution functions."""

import numpy as np
import pytest
from scipy import stats

import likeliest as lk
from likeliest.models.emissions import registry
from tests.models.emissions.cases import BUILT_IN_NAMES, CASES, make_hmm

START = [0.5, 0.5]
TRANSITIONS = [[0.95, 0.05], [0.1, 0.9]]
MARK_PROBABILITIES = np.sort(np.random.default_rng(0).uniform(0.05, 0.95, (2, 45)), axis=0)

# The family's name, and emissions whose states are in the order that ``fit_hmm`` gives them.
GENERATORS = {
    "bernoulli": ("bernoulli", lk.Bernoulli([0.1, 0.85])),
    "repeated marks": ("bernoulli", lk.Bernoulli(MARK_PROBABILITIES[:, :5])),
    "distinct marks": ("bernoulli", lk.Bernoulli(MARK_PROBABILITIES)),
    "multinomial": ("multinomial", lk.Multinomial([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]], 8)),
    "gamma": ("gamma", lk.Gamma([0.7, 5], [1, 2])),
    "gamma with zeros": ("gamma", lk.Gamma([[2, 1], [3, 40]], [[1, 2], [4, 1]], 0.2)),
    "log-normal": ("log-normal", lk.LogNormal([-1, 2], [0.5, 1], [0.3, 0.1])),
    "exponential": ("exponential", lk.Exponential([5, 0.2])),
    "student-t": ("student-t", lk.StudentT([0, 5], [1, 2], [2, 4])),
    "von mises": ("von-mises", lk.VonMises([-2.5, 0.5], [1.5, 30])),
    "autoregressive": ("autoregressive", lk.Autoregressive([-1, 2], [0.8, -0.5], [1, 0.5])),
    "tied": ("tied-gaussian", lk.TiedGaussian([[0, 0], [2, -1]], [[1, 0.6], [0.6, 2]])),
    "tied scalar": ("tied-gaussian", lk.TiedGaussian([0, 3], 2)),
    "spherical": ("spherical-gaussian", lk.Gaussian([[0, 0], [2, -1]], [0.5, 2])),
}


def sample_with_gaps(emissions, step_count):
    x = lk.sample(lk.HMM(START, TRANSITIONS, emissions), step_count, seed=1).observations
    x = x.astype(float)
    x[::50] = np.nan
    if x.ndim > 1 and not isinstance(emissions, lk.Multinomial):
        x[::7, 0] = np.nan
    return x


def get_vector(emissions):
    return np.array(list(emissions.get_free_parameters().values()))


@pytest.mark.parametrize("name", GENERATORS)
def test_default_fit_recovers_simulated_parameters(name):
    family_name, emissions = GENERATORS[name]
    fit = lk.fit_hmm(sample_with_gaps(emissions, 12_000), 2, family_name, restarts=3)
    assert fit.converged
    assert (
        fit.model.emissions.get_free_parameters().keys() == emissions.get_free_parameters().keys()
    )
    np.testing.assert_allclose(get_vector(fit.model.emissions), get_vector(emissions), atol=0.25)
    np.testing.assert_allclose(fit.model.transitions, TRANSITIONS, atol=0.03)


@pytest.mark.parametrize("name", GENERATORS)
def test_em_rises_to_a_point_of_zero_gradient(name):
    emissions = GENERATORS[name][1]
    x = sample_with_gaps(emissions, 600)
    lengths = [1, 299, 300]
    vector = get_vector(emissions)
    initial = emissions.with_free_parameters(vector + np.cos(np.arange(len(vector))) / 2)
    fit = lk.fit(lk.HMM(START, TRANSITIONS, initial), x, 500, 1e-10, lengths=lengths)
    assert np.diff(fit.history).min() > -1e-8
    assert fit.log_likelihood == pytest.approx(lk.log_likelihood(fit.model, x, lengths=lengths))

    fitted = fit.model.emissions
    optimum = get_vector(fitted)
    for offset in np.eye(len(optimum))[:12] * 1e-5:
        models = [
            fit.model.with_emissions(fitted.with_free_parameters(optimum + sign * offset))
            for sign in (1, -1)
        ]
        above, below = (lk.log_likelihood(model, x, lengths=lengths) for model in models)
        assert abs(above - below) / 2e-5 < 0.01


@pytest.mark.parametrize(
    ("family_name", "distribution", "fixed", "get_parameters"),
    [
        ("gamma", stats.gamma(0.05), {"floc": 0}, lambda e: (e.shapes, [0], e.scales)),
        ("gamma", stats.gamma(3000), {"floc": 0}, lambda e: (e.shapes, [0], e.scales)),
        ("log-normal", stats.lognorm(2), {"floc": 0}, lambda e: (e.sigma, [0], np.exp(e.mu))),
        ("exponential", stats.expon(), {"floc": 0}, lambda e: ([0], e.means)),
        ("von-mises", stats.vonmises(0.2, 2), {}, lambda e: (e.concentrations, e.means, [1])),
        ("von-mises", stats.vonmises(1e6, 2), {}, lambda e: (e.concentrations, e.means, [1])),
        ("student-t", stats.t(3, 2), {}, lambda e: (e.degrees_of_freedom, e.means, e.scales)),
    ],
)
def test_one_state_equals_the_fit_of_scipy(family_name, distribution, fixed, get_parameters):
    x = distribution.rvs(2000, random_state=0)
    emissions = lk.fit_hmm(x, 1, family_name, tolerance=1e-9).model.emissions
    expected = distribution.dist.fit(x, **fixed)
    np.testing.assert_allclose(np.ravel(get_parameters(emissions)), expected, rtol=1e-3)


def test_autoregression_equals_least_squares_far_from_zero():
    noise = lk.sample(lk.HMM([1], [[1]], lk.Autoregressive([0], [[1.2, -0.5]], 1)), 500, seed=0)[0]
    design = np.column_stack([noise[1:-1], noise[:-2], np.ones(498)])
    expected, square_sum = np.linalg.lstsq(design, noise[2:])[:2]
    fit = lk.fit_hmm(noise + 1e9, 1, "autoregressive", context=2)
    assert fit.observations == 498
    np.testing.assert_allclose(fit.model.emissions.coefficients[0], expected[:2], rtol=1e-5)
    np.testing.assert_allclose(fit.model.emissions.variances, square_sum / 498, rtol=1e-5)


@pytest.mark.parametrize("family_name", ["gaussian", "full-gaussian"])
def test_variance_floor_does_not_depend_on_the_range(family_name):
    states = np.arange(3000) // 50 % 4
    random = np.random.default_rng(0)
    x = random.normal(np.take([0.2, 1, 1200, 2400], states), np.take([0.05, 0.05, 15, 20], states))
    rows = np.column_stack([x, random.integers(20, size=len(x))])
    variances = lk.fit_hmm(rows, None, family_name, labels=states).model.emissions.variances
    expected = [x[states == state].var() for state in range(4)]
    np.testing.assert_allclose(variances.reshape(4, -1)[:, 0], expected, rtol=1e-6)


def run_m_step(emissions, x, states):
    estimator = registry.make_estimator(emissions)
    dataset = estimator.make_dataset(emissions, x, np.array([], int))
    occupancy = np.eye(emissions.distribution_count)[np.append(states, [0] * 8)]
    statistics = estimator.compute_statistics(emissions, dataset, slice(0, len(x)), occupancy)
    return estimator.update_emissions(emissions, dataset, statistics, 0.0)


@pytest.mark.parametrize(
    "emissions",
    [
        lk.Gaussian([1, 1, 1], [1, 1, 1]),
        lk.GaussianMixture(np.full((3, 2), 0.5), np.ones((3, 2)), np.ones((3, 2))),
        lk.StudentT([1, 1, 1], 1, 4),
        lk.Gamma([1, 1, 1], 1),
        lk.LogNormal([1, 1, 1], 1),
        lk.VonMises([1, 1, 1], 1),
        lk.Autoregressive([1, 1, 1], [0, 0, 0], 1),
        lk.Independent({"value": lk.Gamma([1, 1, 1], 1)}),
    ],
    ids=repr,
)
def test_state_on_one_rounded_value_is_reported_and_an_unused_one_is_kept(emissions):
    x = np.random.default_rng(0).integers(1, 12, 400) / 4
    update = run_m_step(emissions, x, (x == 1.5).astype(int))
    assert update.collapsed_indices == (1,)
    np.testing.assert_allclose(
        get_vector(update.emissions.select_states(np.array([2]))),
        get_vector(emissions.select_states(np.array([2]))),
    )


def test_floor_is_the_variance_of_rounding_despite_an_imputed_value():
    x = np.append(np.random.default_rng(0).integers(12, size=400) / 4, 1.2501)
    update = run_m_step(lk.Gaussian([1, 1], [1, 1]), x, (x == 1.5).astype(int))
    assert update.emissions.variances[1] == pytest.approx(0.25**2 / 12)


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_free_parameters_round_trip_and_match_the_parameter_count(name):
    emissions, x, _ = CASES[name]
    vector = get_vector(emissions)
    if name not in {"poisson", "geometric", "negative binomial"}:  # These have point masses.
        assert len(vector) == registry.make_estimator(emissions).count_parameters(emissions)
    expected = lk.log_likelihood(make_hmm(emissions), x)
    rebuilt = emissions.with_free_parameters(vector)
    assert lk.log_likelihood(make_hmm(rebuilt), x) == pytest.approx(expected)
    moved = emissions.with_free_parameters(vector - 1e-4)
    np.testing.assert_allclose(get_vector(moved), vector - 1e-4, atol=1e-9)
    with pytest.raises(ValueError, match="free parameters"):
        emissions.with_free_parameters([*vector, 0])


@pytest.mark.parametrize("name", [name for name in BUILT_IN_NAMES if "context" not in name])
def test_distribution_function_and_mean_match_the_samples(name):
    emissions = CASES[name].emissions
    random = np.random.default_rng(0)
    states = random.integers(3, size=3000)
    x = emissions.sample_observations(states, random)
    steps = np.arange(len(x))
    lower, upper = (bound[steps, states] for bound in emissions.compute_cdf(x))
    residuals = x.reshape(len(x), -1) - emissions.compute_means(x)[steps, states]
    is_defined = ~np.isnan(upper[-1])
    assert np.count_nonzero(~is_defined) == (name in {"categorical", "independent"})
    for column in (lower + random.random(lower.shape) * (upper - lower))[2:, is_defined].T:
        assert stats.kstest(column, "uniform").pvalue > 1e-3
    if name not in {"von mises", "independent"}:  # The mean of an angle is a direction.
        for column in residuals[2:, is_defined].T:
            assert stats.ttest_1samp(column, 0).pvalue > 1e-3


@pytest.mark.parametrize(
    ("make_emissions", "message"),
    [
        (lambda: lk.Gamma([1, 0], 1), r"shapes\[1\] is 0"),
        (lambda: lk.Gamma([1, 1], [1, 1, 1]), "scales has shape"),
        (lambda: lk.LogNormal([1, 1], 1, [0, 2]), r"zero_probabilities\[1\] is 2"),
        (lambda: lk.Bernoulli([0.5, np.nan]), r"p\[1\] is nan"),
        (lambda: lk.Multinomial([0.5, 0.5]), "at least 2 categories"),
        (lambda: lk.Multinomial([[0.5, 0.5]], -1), "trials must be"),
        (lambda: lk.VonMises([0], -1), r"concentrations\[0\] is -1"),
        (lambda: lk.StudentT([0], 1, 0), r"degrees_of_freedom\[0\] is 0"),
        (lambda: lk.Autoregressive([0, 0], [0.5], 1), "coefficients has shape"),
        (lambda: lk.TiedGaussian([[0, 0]], [1, 1]), "covariance has shape"),
    ],
)
def test_invalid_parameter_is_named(make_emissions, message):
    with pytest.raises(lk.ModelError, match=message):
        make_emissions()


def test_student_t_converges_on_gaussian_data():
    x = sample_with_gaps(lk.Gaussian([0, 8], 1), 2000)
    fit = lk.fit(lk.HMM(START, TRANSITIONS, lk.StudentT([1, 7], 1, 5)), x, 200)
    assert fit.converged
    assert np.diff(fit.history).min() > -1e-8
    assert fit.model.emissions.degrees_of_freedom.min() > 15

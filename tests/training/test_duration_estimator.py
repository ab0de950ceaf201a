"""Fitting of hidden semi-Markov models."""

import copy

import numpy as np
import pytest

import likeliest as lk
from likeliest.forward_backward import durations as duration_pass
from likeliest.forward_backward.driver import ForwardBackward
from tests.models.test_semi_markov import ALTERNATING, make_model

TRANSITIONS = [[0, 0.7, 0.3], [0.5, 0, 0.5], [0.9, 0.1, 0]]


def make_truth(durations, **options):
    emissions = lk.Gaussian([0, 2, 4], [1, 1, 1])
    return lk.HSMM([0.4, 0.3, 0.3], TRANSITIONS, emissions, durations, **options)


@pytest.mark.parametrize(
    ("family", "durations"),
    [
        ("negative-binomial", lk.NegativeBinomial([2, 6, 4], [0.25, 0.4, 0.6])),
        ("poisson", lk.Poisson([3, 12, 6])),
        ("table", lk.Poisson([3, 12, 6])),
        (None, lk.Geometric([0.5, 0.2, 0.3])),
    ],
)
def test_simulated_parameters_are_recovered(family, durations):
    truth = make_truth(durations, min_duration=5)
    observations = lk.sample(truth, 12_000, 0).observations
    result = lk.fit_hmm(
        observations, 3, durations=family, min_duration=5, restarts=2, tolerance=0.01
    )
    model = result.model
    assert result.converged
    assert result.log_likelihood > lk.log_likelihood(truth, observations)
    assert lk.log_likelihood(model, observations) == pytest.approx(result.log_likelihood)
    assert not model.durations[:, :4].any()
    np.testing.assert_allclose(model.transitions, TRANSITIONS, atol=0.08)
    np.testing.assert_allclose(
        model.get_expected_durations(), truth.get_expected_durations(), rtol=0.06
    )
    np.testing.assert_allclose(
        model.get_duration_deviations(), truth.get_duration_deviations(), rtol=0.2
    )


@pytest.mark.parametrize("seed", range(12))
def test_objective_never_decreases(seed):
    random = np.random.default_rng(seed)
    batch = [
        lk.sample(make_model(random, 3, 20), length, seed).observations for length in (60, 1, 9)
    ]
    means = random.uniform(0.2, 5, 3)
    distributions = [
        lk.Poisson(means),
        lk.NegativeBinomial(means, [0.5] * 3),
        lk.Geometric(1 / (1 + means)),
    ]
    if seed % 4 == 3:
        initial = make_model(random, 3, 10)
    else:
        initial = make_truth(distributions[seed % 4], max_duration=8 if seed < 4 else None)
    result = lk.fit(initial, batch, 15, 0, start="mle")
    assert np.diff([*result.history, result.log_likelihood]).min() > -1e-6
    if initial.duration_distribution is None:
        assert not result.model.durations[initial.durations == 0].any()
    elif initial.max_duration:
        assert result.model.durations.shape == (3, 8)


def test_scaled_pass_over_many_ranges_equals_log_space(monkeypatch):
    model = make_model(np.random.default_rng(0), 3, 20, end=[0.2, 1, 0])
    batch = [lk.sample(model, length, length).observations for length in (90, 0, 1, 30, 2)]

    def compute_results():
        fitted = lk.fit(model, batch, 1, sample_weight=[1, 1, 2, 0.5, 0]).model
        totals = lk.log_likelihood(model, batch, per_sequence=True)
        return (
            fitted.start,
            fitted.transitions,
            fitted.durations,
            totals,
            lk.posteriors(model, batch),
        )

    with monkeypatch.context() as patch:
        patch.setattr(ForwardBackward, "run_scaled", lambda *arguments: None)
        expected_results = compute_results()
    monkeypatch.setattr(duration_pass, "_MAX_RANGE_ENTRIES", 500)
    monkeypatch.setattr(ForwardBackward, "run_log_space", None)
    for actual, expected in zip(compute_results(), expected_results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_labelled_table_is_the_kaplan_meier_estimate():
    initial = lk.HSMM([0.5, 0.5], ALTERNATING, lk.Poisson([1, 1]), np.full((2, 3), 1 / 3))
    labels = [[0, 1, 0, 0, 1, 0, 0, 0, 1], [0, 0, 0]]
    result = lk.fit(initial, [np.ones(9), np.ones(3)], labels=labels, sample_weight=[1, 2])
    np.testing.assert_allclose(result.model.durations, [[0.2, 0.2, 0.6], [1, 0, 0]])


@pytest.mark.parametrize("has_labels", [False, True])
def test_default_limit_follows_the_estimates(has_labels):
    truth = make_truth(lk.Poisson([40, 40, 40]))
    observations, states = lk.sample(truth, 2000, 0)
    initial = copy.replace(truth, durations=lk.Poisson([10, 10, 10]))
    model = lk.fit(initial, observations, labels=states if has_labels else None).model
    np.testing.assert_allclose(model.duration_distribution.rates, 40, rtol=0.15)


def test_fixed_durations_are_unchanged_and_not_counted():
    truth = make_truth(lk.Poisson([3, 12, 6]))
    observations = lk.sample(truth, 300, 0).observations
    fixed, free = (lk.fit(truth, observations, fixed=groups) for groups in ("durations", None))
    assert fixed.model.duration_distribution is truth.duration_distribution
    assert (fixed.parameters, free.parameters) == (11, 14)


def test_standard_error_of_a_labelled_poisson_mean():
    observations, states = lk.sample(make_truth(lk.Poisson([3, 12, 6])), 2000, 0)
    result = lk.fit_hmm(observations, labels=states, durations="poisson")
    segment_counts = np.bincount(states[:-1][np.diff(states) != 0])
    expected = np.sqrt(result.model.duration_distribution.rates / segment_counts)
    errors = result.make_summary(standard_errors=True).standard_errors
    np.testing.assert_allclose(errors["expected duration"], expected, rtol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": "gamma"}, "durations must be one of"),
        ({"durations": "poisson", "states": 1}, "at least 2 states"),
        ({"min_duration": 0}, "min_duration must be an integer from 1"),
        ({"min_duration": 2, "order": 2}, "need order=1"),
        ({"min_duration": 2, "covariates": np.arange(10)}, "cannot be combined"),
        ({"priors": {"durations": 1}}, "not an HSMM"),
        ({"durations": "poisson", "priors": {"durations": 1}}, "needs a table"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit_hmm(np.arange(10.0), **{"states": 2} | options)

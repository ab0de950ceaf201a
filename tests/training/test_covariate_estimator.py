"""Fitting of transitions that depend on covariates."""

import copy

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from likeliest.forward_backward.driver import ForwardBackward
from tests.models.test_logit import LEVELS, make_frame, make_model


def simulate_frame(model, step_count, seed=0):
    frame = make_frame(np.random.default_rng(seed), step_count)
    speed, states = lk.sample(model, step_count, seed, covariates=frame)
    return frame.assign(speed=speed), states


@pytest.fixture(scope="module")
def truth():
    coefficients = [[[0, 1.0], [-0.8, 0]], [[0, -1.0], [0.5, 0]], [[0, 0.7], [0, 0]]]
    logit = lk.LogitTransitions(
        [[0, -2], [-1.5, 0]], coefficients, ["depth", "habitat"], levels={"habitat": LEVELS}
    )
    return lk.HMM([0.5, 0.5], logit, lk.Gaussian([0, 3], [1, 1]))


def test_simulated_parameters_are_recovered(truth):
    frame, _ = simulate_frame(truth, 30_000)
    result = lk.fit_hmm(frame, 2, covariates=["depth", "habitat"], restarts=2)
    fitted = result.model.transitions
    assert (result.converged, result.parameters, result.model.feature_names) == (
        True,
        13,
        ("speed",),
    )
    np.testing.assert_allclose(fitted.intercepts, truth.transitions.intercepts, atol=0.15)
    np.testing.assert_allclose(fitted.coefficients, truth.transitions.coefficients, atol=0.2)
    assert lk.log_likelihood(result.model, frame) == pytest.approx(result.log_likelihood)


@pytest.mark.parametrize("seed", range(8))
def test_objective_never_decreases(seed):
    random = np.random.default_rng(seed)
    frame = make_frame(random, 120)
    frame["depth"] = random.standard_cauchy(120) if seed % 2 else frame.depth > 0
    initial = make_model(random, 2 + seed % 3, scale=1.0 + seed)
    result = lk.fit(initial, frame, 30, 0, lengths=[50, 0, 1, 69], start="mle")
    assert np.diff([*result.history, result.log_likelihood]).min() > -1e-8
    assert result.model.transitions.intercepts[0, 1] == -np.inf


def test_weights_equal_repetition_in_both_implementations(truth, monkeypatch):
    first, second = (simulate_frame(truth, 50, seed)[0] for seed in range(2))
    expected = lk.fit(truth, [first, first, second], 3).model.transitions.coefficients
    scaled = lk.fit(truth, [first, second], 3, sample_weight=[2, 1])
    monkeypatch.setattr(ForwardBackward, "run_scaled", lambda *arguments: None)
    in_log_space = lk.fit(truth, [first, second], 3, sample_weight=[2, 1])
    for result in (scaled, in_log_space):
        np.testing.assert_allclose(result.model.transitions.coefficients, expected, atol=1e-9)


def test_labels_give_the_frequencies_of_each_level(truth):
    frame, states = simulate_frame(truth, 2000)
    codes = pd.Categorical(frame.habitat.map(LEVELS.index))
    table = pd.DataFrame({"speed": frame.speed, "code": codes})
    result = lk.fit_hmm(table, labels=states, covariates="code", smoothing=0, tolerance=1e-9)
    counts = np.zeros((3, 2, 2))
    np.add.at(counts, (np.asarray(codes)[1:], states[:-1], states[1:]), 1)
    matrices = result.model.transitions.compute_matrices([0, 1, 2])
    np.testing.assert_allclose(matrices, counts / counts.sum(axis=-1, keepdims=True), atol=1e-6)


def test_units_and_collinearity_do_not_change_the_maximum(truth):
    frame, _ = simulate_frame(truth, 1000)
    depth = frame.depth.to_numpy()
    results = [
        lk.fit_hmm(frame.speed, 2, covariates=covariates, restarts=1).log_likelihood
        for covariates in (depth, 1.7e9 + 1e3 * depth, np.c_[depth, 1e-9 * depth, 0 * depth + 0.1])
    ]
    assert np.ptp(results) < 1e-2


def test_fixed_transitions_are_unchanged(truth):
    frame, _ = simulate_frame(truth, 200)
    initial = copy.replace(truth, emissions=lk.Gaussian([1, 2], [1, 1]))
    result = lk.fit(initial, frame, fixed="transitions")
    assert result.model.transitions is truth.transitions
    assert result.parameters == 5


def test_unsupported_options_are_rejected(truth):
    frame, _ = simulate_frame(truth, 20)
    with pytest.raises(ValueError, match="covariates need order=1"):
        lk.fit_hmm(frame, 2, covariates=["depth", "habitat"], order=2)
    with pytest.raises(ValueError, match="start='stationary' needs"):
        lk.fit(truth, frame, start="stationary")
    with pytest.raises(lk.InputError, match="'habitat' is categorical"):
        lk.fit_hmm(frame.assign(habitat="field"), 2, covariates=["habitat"])


def test_standard_errors_with_labels_are_those_of_logistic_regression(truth):
    frame, states = simulate_frame(truth, 2000)
    result = lk.fit_hmm(frame[["speed", "depth"]], labels=states, covariates="depth", smoothing=0)
    rows = frame[1:][states[:-1] == 0]
    probabilities = result.model.transitions.compute_matrices(rows)[:, 0, 1]
    design = np.c_[np.ones(len(rows)), rows.depth]
    information = design.T * (probabilities * (1 - probabilities)) @ design
    errors = result.make_summary().standard_errors
    actual = [errors[name][0, 1] for name in ("logit intercept", "logit slope of depth")]
    np.testing.assert_allclose(actual, np.sqrt(np.linalg.inv(information).diagonal()), rtol=0.02)

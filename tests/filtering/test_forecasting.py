import numpy as np
import pytest

import likeliest as lk
from tests.reference import viterbi as reference

STICKY = np.array([[0.9, 0.1], [0.2, 0.8]])
EMISSIONS = lk.Gaussian([0, 3], [1, 4])


def test_a_forecast_applies_the_transitions():
    model = lk.HMM([0.3, 0.7], STICKY, EMISSIONS, end=[1, 0])
    last = lk.filter_states(model, [0.5, 2.0]).probabilities[-1]
    expected = [last @ np.linalg.matrix_power(STICKY, power) for power in (1, 2, 3)]
    np.testing.assert_allclose(lk.forecast_states(model, [0.5, 2.0], horizon=3), expected)
    np.testing.assert_allclose(lk.forecast_states(model, []), [[0.3, 0.7]])
    assert lk.forecast_states(model, [0.5], 0).shape == (0, 2)


@pytest.mark.parametrize("kind", [kind for kind in reference.KINDS if kind != "lattice"])
def test_a_forecast_equals_filtering_of_missing_steps(kind):
    problem = reference.make_problem(1, kind, 6, state_count=3, zero_fraction=0)
    observed = list(problem.observations[:2])
    expected = lk.filter_states(problem.model, observed + [None] * 4).probabilities[2:]
    online_filter = lk.OnlineFilter(problem.model, lag=1)
    online_filter.push(observed)
    for _ in range(2):
        np.testing.assert_allclose(online_filter.forecast(4), expected)


def test_a_semi_markov_forecast_counts_the_duration():
    model = lk.HSMM([1, 0], [[0, 1], [1, 0]], EMISSIONS, [[0, 0, 1], [0, 1, 0]])
    assert lk.forecast_states(model, [0.0], 5).argmax(axis=1).tolist() == [0, 0, 1, 1, 0]


def test_future_covariates_set_the_transitions():
    transitions = lk.LogitTransitions(np.log(STICKY), [[0, 1], [-1, 0]])
    model = lk.HMM([0.5, 0.5], transitions, EMISSIONS)
    covariates = [0.0, 1.0, -2.0, 3.0]
    expected = lk.filter_states(model, [0.5, 2.0, None, None], covariates=covariates)
    forecast = lk.forecast_states(
        model, [0.5, 2.0], 2, covariates=covariates[:2], future_covariates=covariates[2:]
    )
    np.testing.assert_allclose(forecast, expected.probabilities[2:])
    with pytest.raises(ValueError, match="future_covariates"):
        lk.forecast_states(model, [0.5], 2, covariates=[0.0])


def test_invalid_forecasts_are_refused():
    model = lk.HMM([0.5, 0.5], STICKY, EMISSIONS)
    for horizon in (-1, 10**12):
        with pytest.raises(ValueError, match=f"horizon .* not {horizon}"):
            lk.forecast_states(model, [0.0], horizon)
    with pytest.raises(lk.ModelError, match="Lattice"):
        lk.forecast_states(lk.Lattice(), [])

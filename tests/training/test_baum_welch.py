import itertools

import numpy as np
import pytest
from scipy import sparse

import likeliest as lk
from likeliest.forward_backward import driver
from tests.models.emissions.cases import BUILT_IN_NAMES, CASES, EXTERNAL_NAMES, make_hmm

ignore_unfitted_warning = pytest.mark.filterwarnings("ignore:.*emissions cannot be fitted")


def enumerate_expected_counts(tables, probabilities, end, x):
    """Count over all paths whose step 1 is state 1, for states that emit by ``state % 2``."""
    order = len(tables) - 1
    table_counts = [np.zeros(table.shape) for table in tables]
    symbol_counts = np.zeros(probabilities.shape)
    for path in itertools.product(range(3), repeat=len(x)):
        if path[1] != 1:
            continue
        histories = [path[max(t - order, 0) : t + 1] for t in range(len(x))]
        emissions = [(path[t] % 2, symbol) for t, symbol in enumerate(x) if symbol is not None]
        weight = end[path[-1]] * np.prod([probabilities[index] for index in emissions])
        weight *= np.prod([tables[len(history) - 1][history] for history in histories])
        for history in histories:
            table_counts[len(history) - 1][history] += weight
        for index in emissions:
            symbol_counts[index] += weight
    return [*table_counts, symbol_counts]


@pytest.mark.parametrize("uses_log_space", [False, True])
@pytest.mark.parametrize("order", [1, 2])
def test_one_iteration_equals_enumeration(order, uses_log_space, monkeypatch):
    if uses_log_space:
        monkeypatch.setattr(driver, "MAX_BATCHED_STATES", 0)
    random = np.random.default_rng(order)
    x = [0, 2, None, 1, 1, 0]
    tables = [random.dirichlet(np.ones(3), [3] * length) for length in range(order + 1)]
    probabilities = random.dirichlet(np.ones(3), 2)
    end = random.random(3)
    start = tables[0] if order == 1 else tables[:2]
    transitions = sparse.csr_array(tables[1]) if order == 1 else lk.HigherOrder(tables[2])
    model = lk.HMM(start, transitions, lk.Categorical(probabilities), end, columns=[0, 1, 0])

    fit = lk.fit(model, [x], 1, labels=[[None, 1, *[None] * 4]], start="mle")

    all_counts = enumerate_expected_counts(tables, probabilities, end, x)
    assert fit.history == [pytest.approx(np.log(all_counts[0].sum()))]
    fitted = fit.model
    fitted_transitions = fitted.transitions.toarray() if order == 1 else fitted.transitions.table
    actual_tables = [*fitted.start_tables, fitted_transitions, fitted.emissions.probabilities]
    for actual, counts, initial in zip(
        actual_tables, all_counts, [*tables, probabilities], strict=True
    ):
        weights = np.where(counts.any(axis=-1, keepdims=True), counts, initial)
        np.testing.assert_allclose(actual, weights / weights.sum(-1, keepdims=True), atol=1e-12)


@ignore_unfitted_warning
@pytest.mark.parametrize("name", CASES)
def test_likelihood_never_decreases_with_missing_values(name):
    model = make_hmm(CASES[name].emissions)
    x = CASES[name].observations
    if name != "function":
        random = np.random.default_rng(0)
        x = np.array(lk.sample(model, 400, random).observations, float)
        x[random.random(len(x) if name == "multinomial" else x.shape) < 0.2] = np.nan
    fit = lk.fit(model, [x, x[:3]], 15, 0)
    assert fit.log_likelihood > fit.history[0]
    assert (np.diff([*fit.history, fit.log_likelihood]) > -1e-8).all()
    expected = lk.log_likelihood(fit.model, np.concatenate([x, x[:3]]), lengths=[len(x), 3])
    assert fit.log_likelihood == pytest.approx(expected)


@ignore_unfitted_warning
@pytest.mark.parametrize("name", CASES)
def test_missing_steps_are_not_observations(name):
    emissions, x, _ = CASES[name]
    expected = 1 if name == "autoregressive" else len(x) - 1  # Only one step has both lags.
    assert lk.fit(make_hmm(emissions), x, 1).observations == expected
    with pytest.raises(ValueError, match="every step is missing"):
        lk.fit(make_hmm(emissions), np.full_like(x, np.nan))


@pytest.mark.parametrize("labels", [None, [0, 0, 1, 1, 2, 2]])
@pytest.mark.parametrize("name", EXTERNAL_NAMES)
def test_unfitted_emissions_are_not_reported_as_converged(name, labels):
    emissions, x, _ = CASES[name]
    with pytest.warns(UserWarning, match="emissions cannot be fitted") as warnings:
        fit = lk.fit(make_hmm(emissions), x, 1000, 0.01, labels=labels)
    assert warnings[0].filename == __file__
    assert len(fit.history) < 1000
    assert (fit.converged, fit.unfitted) == (False, ("emissions",))
    assert "emissions not fitted" in repr(fit)


@pytest.mark.parametrize("labels", [None, [0, 1, 1, 2, 2, 2]])
@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_fit_keeps_names_and_end_weights(name, labels):
    emissions, x, _ = CASES[name]
    feature_names = emissions.feature_names or tuple("abcd"[: emissions.dimensions])
    model = make_hmm(emissions, end=[1, 2, 3], states="xyz", feature_names=feature_names)
    fit = lk.fit(model, x, 2, labels=labels)
    assert fit.unfitted == ()
    assert fit.model.feature_names == feature_names
    assert fit.model.states == ("x", "y", "z")
    assert fit.model.end.tolist() == [1, 2, 3]


@pytest.mark.parametrize("variances", [[1, 1, 4], [[[1]], [[1]], [[4]]]], ids=["diagonal", "full"])
def test_zeros_and_unused_states_are_kept_and_variances_stay_positive(variances):
    transitions = [[0.5, 0.5, 0], [0.5, 0.5, 0], [0.2, 0, 0.8]]
    x = np.append(np.random.default_rng(0).normal(size=50), [7.0] * 5)
    initial = lk.HMM([0.5, 0.5, 0], transitions, lk.Gaussian([[0], [7], [3]], variances))
    model = lk.fit(initial, x).model
    assert model.transitions[:, 2].tolist() == [0, 0, 0.8]
    assert 0 < model.emissions.variances[1] < 1e-4
    assert model.emissions.means[2] == 3
    assert model.emissions.variances[2] == 4

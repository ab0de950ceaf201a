import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from likeliest.training import fitting

TRANSITIONS = [[0.9, 0.1], [0.2, 0.8]]
TRUE_EMISSIONS = {
    "categorical": lk.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], "abc"),
    "poisson": lk.Poisson([2, 9]),
    "geometric": lk.Geometric([0.6, 0.05]),
    "negative-binomial": lk.NegativeBinomial([2, 8], [0.5, 0.2]),
    "gaussian": lk.Gaussian([[0, 1], [3, 5]], [[1, 2], [0.5, 1]]),
    "full-gaussian": lk.Gaussian([[0, 1], [3, 1]], [[[1, 0.8], [0.8, 1]], [[1, -0.5], [-0.5, 2]]]),
    "mixture": lk.GaussianMixture([[0.5, 0.5], [0.3, 0.7]], [[-9, -5], [3, 7]], np.ones((2, 2))),
}


@pytest.mark.parametrize("family_name", TRUE_EMISSIONS)
@pytest.mark.parametrize("labelled_fraction", [0, 0.02, 1])
def test_generating_parameters_are_recovered(family_name, labelled_fraction):
    true_model = lk.HMM([1, 0], TRANSITIONS, TRUE_EMISSIONS[family_name])
    x, states = lk.sample(true_model, 8000, seed=3)
    labels = None
    if labelled_fraction:
        is_labelled = np.random.default_rng(0).random(len(x)) < labelled_fraction
        labels = np.where(is_labelled, np.array(["low", "top"], object)[states], None)
    fit = lk.fit_hmm(x, 2, family_name, labels=labels, restarts=3)
    assert fit.converged
    assert fit.model.states == (("low", "top") if labelled_fraction else None)
    np.testing.assert_allclose(fit.model.transitions, TRANSITIONS, atol=0.03)
    assert lk.log_likelihood(fit.model, x) > lk.log_likelihood(true_model, x) - 8
    actual = fit.model.emissions.get_arguments()
    expected = true_model.emissions.get_arguments()
    (name,) = expected.keys() & {"probabilities", "rates", "p", "variances"}
    np.testing.assert_allclose(actual[name], expected[name], rtol=0.15, atol=0.04)


def test_labelled_steps_are_counted_with_smoothing_at_order_2():
    model = lk.fit_hmm(
        [list("xyx"), list("yy")],
        emissions="categorical",
        labels=["aab", "ab"],
        order=2,
        smoothing=0.5,
    ).model
    np.testing.assert_allclose(model.start[0], [2.5 / 3, 0.5 / 3])
    np.testing.assert_allclose(model.start[1], [[0.5, 0.5], [0.5, 0.5]])
    np.testing.assert_allclose(model.transitions.table[0], [[0.25, 0.75], [0.5, 0.5]])
    np.testing.assert_allclose(model.emissions.probabilities, [[1.5 / 4, 2.5 / 4], [0.5, 0.5]])


@pytest.mark.parametrize("x", [[3.0] * 30, [0, 0], [None, 1]], ids=["constant", "zeros", "single"])
@pytest.mark.parametrize("family_name", TRUE_EMISSIONS)
def test_degenerate_data_has_a_finite_likelihood(family_name, x):
    assert np.isfinite(lk.fit_hmm(x, 3, family_name, restarts=4).bic)


def test_restarts_on_long_data_use_a_subsample(monkeypatch):
    step_counts = []

    class RecordingEM(fitting.LocalEM):
        def run_e_step(self, parameters):
            step_counts.append(len(self.dataset.values))
            return super().run_e_step(parameters)

    monkeypatch.setattr(fitting, "LocalEM", RecordingEM)
    monkeypatch.setattr(fitting, "_MAX_SEARCH_STEPS", 1920)
    emissions = lk.Categorical(np.random.default_rng(1).dirichlet(np.ones(4), (2, 4)), "ACGT")
    true_model = lk.HMM([1, 0], [[0.98, 0.02], [0.02, 0.98]], emissions)
    x = lk.DNA("".join(lk.sample(true_model, 20_000, seed=0).observations) + "NN")
    fit = lk.fit_hmm(x, 2, "categorical", context=1)
    assert fit.log_likelihood > lk.log_likelihood(true_model, x)
    assert set(step_counts) == {1920, len(x)}
    assert step_counts.count(len(x)) == len(fit.history)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([[1], [3, -1]], 2, "poisson"), {}, "sequence 1, step 1: -1 is not a count"),
        (([1.0, np.inf], 2), {}, "step 1: inf"),
        (([None, None], 2), {}, "no observations"),
        (([None, None], 2, "categorical"), {}, "no observations"),
        ((np.ones((3, 2)), 2, "categorical"), {}, "step 0: .* is not a single"),
        (([1, 2], 2, "normal"), {}, "emissions must be one of .*'normal'"),
        (([1, 2], 2), {"context": 1}, "context is for categorical emissions"),
        (([1, 2], 2), {"restarts": 0}, "restarts must be 1 or more, not 0"),
        (([1, 2], ["a"]), {"labels": ["a", "b"]}, "step 1: the label 'b' is not a state"),
        (([1, 2], 9), {"order": 30}, "limit"),
    ],
)
def test_invalid_argument_is_rejected(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit_hmm(*arguments, **options)


def test_setting_of_wrong_type_is_named():
    with pytest.raises(TypeError, match=r"iterations must be an integer, not 2\.5"):
        lk.fit_hmm([1, 2], 2, iterations=2.5)


def test_textbook_series_have_their_published_estimates(shared):
    counts = pd.read_csv(shared / "data/series/earthquakes.csv").iloc[:, -1]
    rates = lk.fit_hmm(counts, 3, "poisson").model.emissions.rates
    np.testing.assert_allclose(rates, [13.1, 19.7, 29.7], atol=0.06)
    nile = pd.read_csv(shared / "data/series/nile.csv")
    segments = lk.decode(lk.fit_hmm(nile["volume"], 2).model, nile["volume"]).segments()
    assert [nile["year"][start] for start, _, _ in segments] == [1871, 1899]

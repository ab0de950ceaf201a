import pickle

import numpy as np
import pytest

import likeliest as lk
from likeliest.training import summary as summary_module

TRUE_MODEL = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], lk.Gaussian([0, 2], [1, 1]))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_labelled_fit_has_the_textbook_standard_errors(scale):
    x, states = lk.sample(TRUE_MODEL, 2000, seed=0)
    summary = lk.fit_hmm(x * scale, labels=states, smoothing=0, start="mle").summary
    counts = np.bincount(states)
    variances = summary.estimates["variances"]
    transitions = summary.estimates["transitions"]
    source_counts = np.bincount(states[:-1])[:, None]
    expected = {
        "means": np.sqrt(variances / counts),
        "variances": variances * np.sqrt(2 / counts),
        "transitions": np.sqrt(transitions * (1 - transitions) / source_counts),
        "start": [np.nan, np.nan],
    }
    for name, errors in expected.items():
        np.testing.assert_allclose(summary.standard_errors[name], errors, rtol=2e-3)
    np.testing.assert_allclose(summary.occupancy, counts / 2000)
    np.testing.assert_allclose(summary.expected_durations, 1 / (1 - transitions.diagonal()))


def test_standard_errors_match_the_spread_of_repeated_fits():
    fits = [
        lk.fit(TRUE_MODEL, lk.sample(TRUE_MODEL, 1500, seed).observations) for seed in range(60)
    ]
    errors = {
        name: np.mean([fit.summary.standard_errors[name] for fit in fits[:10]], axis=0)
        for name in ("means", "transitions")
    }
    means = [fit.model.emissions.means for fit in fits]
    np.testing.assert_allclose(errors["means"], np.std(means, axis=0), rtol=0.3)
    transitions = [fit.model.transitions for fit in fits]
    np.testing.assert_allclose(errors["transitions"], np.std(transitions, axis=0), rtol=0.3)


def test_fixed_group_has_no_standard_errors():
    x = lk.sample(TRUE_MODEL, 300, seed=0).observations
    errors = lk.fit(TRUE_MODEL, x, fixed="transitions").summary.standard_errors
    assert np.isnan(errors["transitions"]).all()
    assert np.isfinite(errors["means"]).all()


def test_text_and_html_show_names_as_text():
    fit = lk.fit_hmm(list("<>&<>>&&<<"), emissions="categorical", labels=["<b>", "b"] * 5)
    assert "probabilities[&]" in str(fit.summary)
    assert "transition to <b>" in str(fit.summary)
    assert "<th>transition to &lt;b&gt;</th>" in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()


def test_pickle_omits_the_training_data():
    fit = lk.fit(TRUE_MODEL, lk.sample(TRUE_MODEL, 5000, seed=0).observations, 2)
    content = pickle.dumps(fit)
    assert len(content) < 2000
    summary = pickle.loads(content).summary
    assert summary.standard_errors is None
    assert "need the training data" in str(summary)


def test_slow_standard_errors_are_computed_only_on_request(monkeypatch):
    monkeypatch.setattr(summary_module, "_MAX_DEFAULT_CYCLES", 0)
    fit = lk.fit(TRUE_MODEL, lk.sample(TRUE_MODEL, 300, seed=0).observations)
    assert fit.summary.standard_errors is None
    assert fit.make_summary(standard_errors=True).standard_errors is not None

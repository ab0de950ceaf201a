"""Fixed groups, weights, priors and the start distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax

import likeliest as lk
from likeliest.forward_backward import driver
from likeliest.training.start_distribution import estimate_bounded_distributions

TRANSITIONS = np.array([[0.9, 0.1], [0.3, 0.7]])
GAUSSIAN = lk.HMM([0.5, 0.5], TRANSITIONS, lk.Gaussian([0, 3], [1, 1]))
CATEGORICAL = lk.HMM([0.5, 0.5], TRANSITIONS, lk.Categorical([[0.8, 0.2], [0.3, 0.7]]))


def sample_sequences(model, lengths):
    return [lk.sample(model, length, seed).observations for seed, length in enumerate(lengths)]


def get_groups(model):
    emission_arrays = [v for v in model.emissions.get_arguments().values() if np.ndim(v) and len(v)]
    return {
        "start": np.concatenate(model.start_tables, axis=None),
        "transitions": model.transition_tables,
        "emissions": np.concatenate(emission_arrays, axis=None),
    }


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("group", ["start", "transitions", "emissions"])
def test_only_the_fixed_group_is_unchanged(group, order):
    model = GAUSSIAN
    if order == 2:
        table = lk.HigherOrder([TRANSITIONS, TRANSITIONS])
        model = lk.HMM([[0.5, 0.5], TRANSITIONS], table, GAUSSIAN.emissions)
    x = sample_sequences(GAUSSIAN, [80, 50, 3])
    fit = lk.fit(model, x, 10, fixed={group})
    for name, values in get_groups(fit.model).items():
        assert np.array_equal(values, get_groups(model)[name]) == (name == group)
    group_size = {"start": 2**order - 1, "transitions": 2**order, "emissions": 4}[group]
    assert fit.parameters == lk.fit(model, x, 0).parameters - group_size
    assert (np.diff(fit.history) > -1e-9).all()


def test_fixed_user_emissions_converge_without_a_warning():
    model = lk.HMM([0.5, 0.5], TRANSITIONS, lambda x: -((x[:, None] - [0, 3]) ** 2) / 2)
    fit = lk.fit(model, sample_sequences(GAUSSIAN, [100])[0], fixed="emissions")
    assert (fit.converged, fit.unfitted) == (True, ())


@pytest.mark.parametrize("mode", ["scaled", "log space", "labelled"])
@pytest.mark.parametrize("model", [GAUSSIAN, CATEGORICAL], ids=["gaussian", "categorical"])
def test_integer_weights_equal_repeated_sequences(model, mode, monkeypatch):
    if mode == "log space":
        monkeypatch.setattr(driver, "MAX_BATCHED_STATES", 0)
    x = [sequence.astype(float) for sequence in sample_sequences(model, [3000, 7, 1, 40, 20])]
    x[3][5] = np.nan
    weights = [2, 0, 3, 4, 1]
    labels = [np.arange(len(sequence)) // 3 % 2 for sequence in x] if mode == "labelled" else None
    indices = np.repeat(np.arange(5), weights)
    repeated_labels = labels and [labels[index] for index in indices]
    actual = lk.fit(model, x, 3, labels=labels, sample_weight=weights)
    expected = lk.fit(model, [x[index] for index in indices], 3, labels=repeated_labels)
    assert actual.bic == pytest.approx(expected.bic)
    for name, values in get_groups(actual.model).items():
        np.testing.assert_allclose(values, get_groups(expected.model)[name], rtol=1e-8)


def test_weights_by_key_select_the_sequences_of_a_new_model():
    values = np.concatenate([sample_sequences(GAUSSIAN, [300])[0], np.arange(100.0, 200)])
    frame = pd.DataFrame({"id": ["a"] * 300 + ["b"] * 100, "x": values})
    actual = lk.fit_hmm(frame, 2, by="id", sample_weight={"b": 0, "a": 1})
    assert actual.log_likelihood == pytest.approx(lk.fit_hmm(values[:300], 2).log_likelihood)


@pytest.mark.parametrize("make_table", [np.array, sparse.csr_array])
def test_priors_are_added_to_the_counts(make_table):
    model = lk.HMM([0.5, 0.5], make_table(TRANSITIONS), CATEGORICAL.emissions)
    priors = {"start": [1, 2], "transitions": [[3, 0], [1, 1]], "emissions": [0, 2]}
    fitted = lk.fit(model, [0, 0, 1, 1], labels=[0, 0, 1, 0], priors=priors).model
    np.testing.assert_allclose(fitted.start, [0.5, 0.5])
    np.testing.assert_allclose(fitted.transitions @ np.eye(2), [[0.8, 0.2], [2 / 3, 1 / 3]])
    np.testing.assert_allclose(fitted.emissions.probabilities, [[0.4, 0.6], [0, 1]])


@pytest.mark.parametrize("family_name", ["gaussian", "poisson"])
def test_emission_prior_shrinks_means_toward_the_pooled_mean(family_name):
    fit = lk.fit_hmm([1, 3, 9, 11], None, family_name, labels=[0, 0, 1, 1], priors={"emissions": 2})
    np.testing.assert_allclose(fit.model.emissions.means, [4, 8])


def test_default_start_does_not_force_the_first_label():
    x = np.random.default_rng(0).normal(4 * np.tile(np.repeat([0, 1], 25), 10))
    bounded, unbounded = (lk.fit_hmm(x, 2, start=start) for start in ("bounded", "mle"))
    assert lk.decode(bounded.model, [4.0, 4.1]).states.tolist() == [1, 1]
    np.testing.assert_allclose(bounded.model.start, [0.75, 0.25], atol=1e-5)
    np.testing.assert_allclose(unbounded.model.start, [1, 0], atol=1e-5)
    assert 0 < unbounded.log_likelihood - bounded.log_likelihood < 1


@pytest.mark.parametrize("seed", range(8))
def test_bounded_distribution_satisfies_the_optimality_conditions(seed):
    random = np.random.default_rng(seed)
    is_allowed = np.append(True, random.random(5) < 0.7)
    counts = random.exponential(size=6) ** 4 * is_allowed
    actual = estimate_bounded_distributions(counts, is_allowed)
    bound = 1 / (is_allowed.sum() * (counts.sum() + 1))
    assert actual.sum() == pytest.approx(1)
    expected = np.maximum(counts * actual.max() / counts.max(), bound) * is_allowed
    np.testing.assert_allclose(actual, expected)


def test_stationary_start_reaches_the_maximum_of_direct_optimization():
    x = sample_sequences(GAUSSIAN, [6] * 12)

    def compute_loss(logits):
        matrix = softmax([[0, logits[0]], [logits[1], 0]], axis=1)
        start = np.array([matrix[1, 0], matrix[0, 1]]) / (matrix[1, 0] + matrix[0, 1])
        return -lk.log_likelihood(lk.HMM(start, matrix, GAUSSIAN.emissions), x)

    fit = lk.fit(GAUSSIAN, x, 500, 1e-10, start="stationary", fixed="emissions")
    assert fit.log_likelihood == pytest.approx(-minimize(compute_loss, [-1, -1]).fun, abs=1e-6)
    np.testing.assert_allclose(fit.model.start @ fit.model.transitions, fit.model.start)
    assert (np.diff(fit.history) > -1e-9).all()
    assert fit.parameters == 2


@pytest.mark.parametrize("has_impossible_sequence", [False, True])
def test_log_likelihood_per_sequence(has_impossible_sequence):
    model = lk.HMM([1, 0], TRANSITIONS, lk.Categorical([[0.5, 0.5, 0], [0.2, 0.3, 0.5]]), [1, 0.5])
    x = sample_sequences(model, [9, 20_000, 1, 30] * 3)
    x.insert(2, x[0][:0])
    if has_impossible_sequence:
        x[4][0] = 2
    actual = lk.log_likelihood(model, x, per_sequence=True)
    np.testing.assert_allclose(actual, [lk.log_likelihood(model, sequence) for sequence in x])
    assert np.isinf(actual).sum() == has_impossible_sequence


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"means"}}, "fixed has 'means'"),
        ({"start": "uniform"}, "start must be one of .* not 'uniform'"),
        ({"start": "mle", "fixed": "start"}, "cannot be combined"),
        ({"priors": {"start": -1}}, r"priors\['start'\].* is -1"),
        ({"priors": {"transitions": [1, 2, 3]}}, r"has shape \(3,\)"),
        ({"priors": {"emissions": [1, 2]}}, "must be one number"),
        ({"priors": {"start": 1}, "fixed": "start"}, "not estimated"),
        ({"sample_weight": [1]}, "each of 2 sequences, but it has 1"),
        ({"sample_weight": [1, np.nan]}, r"sample_weight\[1\] is nan"),
        ({"sample_weight": [0, 0]}, "is 0 for every sequence"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        lk.fit(GAUSSIAN, sample_sequences(GAUSSIAN, [4, 5]), **options)


def test_stationary_start_rejects_a_reducible_chain():
    model = lk.HMM([1, 0], [[0.9, 0.1], [0, 1]], GAUSSIAN.emissions)
    with pytest.raises(lk.ModelError, match="2 strongly connected components"):
        lk.fit(model, [0.0, 1.0, 3.0], start="stationary")

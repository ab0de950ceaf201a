"""Properties that every emission family has."""

import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likeliest as lk
from tests.models.emissions.cases import (
    BUILT_IN_NAMES,
    CASES,
    CONTEXT_PROBABILITIES,
    DISTRIBUTIONS,
    NAN,
    PROBABILITIES,
    START,
    TRANSITIONS,
    make_hmm,
)


@pytest.mark.parametrize("name", CASES)
def test_scores_and_path_equal_enumeration_with_scipy(name):
    emissions, x, score_step = CASES[name]
    hmm = make_hmm(emissions)
    steps = np.arange(len(x))
    expected = np.zeros((len(x), 3))
    for t, k in np.ndindex(expected.shape):
        if not np.isnan(x[t]).all():
            with np.errstate(all="ignore"):
                expected[t, k] = score_step(k, x, t)
    table, row_indices = hmm.emissions.score_observations(x, None)
    np.testing.assert_allclose(table[row_indices], expected, rtol=1e-9, atol=1e-12)

    paths = np.array(list(itertools.product(range(3), repeat=len(x))))
    path_scores = np.log(START[paths[:, 0]]) + expected[steps, paths].sum(axis=1)
    path_scores += np.log(TRANSITIONS[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    path = lk.decode(hmm, x)
    assert path.states.tolist() == paths[path_scores.argmax()].tolist()
    assert path.score == pytest.approx(path_scores.max(), rel=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_path_is_independent_of_chunking_and_threads(name):
    hmm = make_hmm(CASES[name].emissions)
    x = CASES[name].observations[np.random.default_rng(1).integers(6, size=90_000)]
    path = lk.decode(hmm, x, 1)
    stream = lk.Stream(hmm, 3)
    chunks = np.split(x, [*range(1, 40), 300, 5000])
    np.testing.assert_array_equal(np.concatenate(list(stream.follow(chunks))), path.states)
    assert stream.score == pytest.approx(path.score, rel=1e-15)


@pytest.mark.parametrize("marker", [None, pd.NA, np.ma.masked], ids=["None", "NA", "masked"])
@pytest.mark.parametrize("name", CASES)
def test_every_missing_marker_equals_nan(name, marker):
    hmm = make_hmm(CASES[name].emissions)
    x = CASES[name].observations
    objects = x.astype(object)
    for index in zip(*np.nonzero(np.isnan(x)), strict=True):
        objects[index] = marker
    expected = lk.decode(hmm, x).score
    assert lk.decode(hmm, objects).score == expected
    assert lk.decode(hmm, objects.tolist()).score == expected


@pytest.mark.parametrize("name", BUILT_IN_NAMES)
def test_parameters_are_immutable_copies(name):
    original = CASES[name].emissions
    arguments = copy.deepcopy(original.get_arguments())
    array_names = [key for key, value in arguments.items() if isinstance(value, np.ndarray)]
    emissions = type(original)(**arguments)
    for key in array_names:
        arguments[key][...] = -1
        np.testing.assert_array_equal(getattr(emissions, key), getattr(original, key))
    if hasattr(emissions, "means"):
        array_names.append("means")
    for instance, key in itertools.product(
        [emissions, pickle.loads(pickle.dumps(emissions))], array_names
    ):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(instance, key, 0)
        with pytest.raises(ValueError, match="read-only"):
            getattr(instance, key)[0] = 0


def test_states_that_share_emissions_equal_states_with_copies():
    columns = [1, 0, 1]
    x = np.random.default_rng(0).poisson(3, 3000)
    tied = lk.decode(make_hmm(lk.Poisson([1, 5]), columns=columns), x, allowed={4: 2})
    untied = lk.decode(make_hmm(lk.Poisson([5, 1, 5])), x, allowed={4: 2})
    chain = lk.Chain(np.log(START), np.log(TRANSITIONS), columns=columns)
    prescored = lk.decode(chain, stats.poisson.logpmf(x[:, None], [1, 5]), allowed={4: 2})
    assert tied.labels == untied.labels
    assert prescored.score == pytest.approx(untied.score) == tied.score


@pytest.mark.parametrize(
    ("emissions", "x"),
    [
        (lk.Categorical(PROBABILITIES), [0, -1]),
        (lk.Categorical(PROBABILITIES), [0, 4]),
        (lk.Categorical(PROBABILITIES), [0, 1.5]),
        (lk.Categorical(PROBABILITIES), [0, 2**32]),
        (lk.Categorical(PROBABILITIES), [0, 10**400]),
        (lk.Categorical(PROBABILITIES), [0, "A"]),
        (lk.Categorical(PROBABILITIES, "ACGT"), "AN"),
        (lk.Categorical(PROBABILITIES, "ACGT"), ["A", ["C", "G"]]),
        (lk.Categorical(PROBABILITIES, "ACGT"), lk.DNA("A!")),
        (lk.Categorical(PROBABILITIES, "ACGT"), np.array([0, 4])),
        (lk.Categorical(CONTEXT_PROBABILITIES, "ACGT"), "Ac"),
        (lk.Categorical(PROBABILITIES, [1, 2, 3, 4]), np.array([1, 0])),
        (lk.Poisson([1, 2, 3]), [0, -1]),
        (lk.Poisson([1, 2, 3]), [0, 2.5]),
        (lk.Poisson([1, 2, 3]), [0, np.inf]),
        (lk.Poisson([1, 2, 3]), [0, 1e308]),
        (lk.Geometric([0.5] * 3), np.array([0, -3], np.int8)),
        (CASES["gaussian"].emissions, [0, np.inf]),
        (CASES["gaussian"].emissions, [0, 1e200]),
        (CASES["gaussian"].emissions, [0, "x"]),
        (CASES["gaussian"].emissions, [0, 1j]),
        (CASES["mixture"].emissions, [0, -np.inf]),
        (CASES["diagonal"].emissions, [[0, 0, 0], [0, 0]]),
        (CASES["full"].emissions, [[0, 0, 0], [np.inf, NAN, 0]]),
        (CASES["bernoulli"].emissions, [[0, 1, 0], [0, 2, 0]]),
        (CASES["multinomial"].emissions, [[0, 1, 0, 0], [0, NAN, 0, 1]]),
        (CASES["multinomial"].emissions, [[0, 1, 0, 0], [0, 0.5, 0, 1]]),
        (CASES["gamma"].emissions, [0, -1]),
        (CASES["gamma"].emissions, [0, np.inf]),
        (CASES["gamma vector"].emissions, [[1, 1, 1], [1, 0, 1]]),
        (CASES["exponential"].emissions, [0, -1e-9]),
        (CASES["exponential"].emissions, [0, 1e308]),
        (CASES["student-t"].emissions, [[0, 0, 0], [0, 1e200, 0]]),
        (CASES["von mises"].emissions, [0, 90]),
        (CASES["autoregressive"].emissions, [0, np.inf]),
        (CASES["independent"].emissions, [[0, 0, 0, 0], [0, 0, 0]]),
        (DISTRIBUTIONS, [0, np.inf]),
        (DISTRIBUTIONS, [0, "x"]),
        ([stats.poisson(1)] * 3, [0, 0.5]),
        ([stats.poisson(1)] * 3, [0, -1]),
        (CASES["scipy normal vector"].emissions, [None, 1.0, 2.0, 3.0]),
        ([stats.multinomial(2, [0.5, 0.5])] * 3, [[1, 1], [None, 1]]),
        (lambda x: np.where(x[:, None] > [0, 0, 0], NAN, 0), [0, 1]),
    ],
)
def test_invalid_observation_is_reported_with_its_step(emissions, x):
    with pytest.raises(lk.ObservationError, match="step 1: "):
        lk.decode(make_hmm(emissions), x)


def test_chain_row_is_either_missing_or_complete():
    chain = lk.Chain([0, 0], [[0, -1], [-1, 0]])
    assert lk.decode(chain, [[0, 1], None, [NAN, NAN], [0, 2]]).score == 3
    for row in ([0, NAN], [0, np.inf], [0], 1):
        with pytest.raises(lk.ObservationError, match="step 1: "):
            lk.decode(chain, [[0, 1], row])


def test_categorical_weights_are_not_normalized():
    model = lk.HMM([1], [[1]], lk.Categorical([[2, 0.5]], weights=True))
    assert lk.decode(model, [0, 0, 1]).score == pytest.approx(np.log(2))

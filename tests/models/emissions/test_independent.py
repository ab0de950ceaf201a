"""One family for each column."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk
from tests.models.emissions.cases import CASES, make_hmm

EMISSIONS = lk.Independent(
    {
        "step": lk.Gamma([1, 4], [0.5, 2], [0.2, 0.05]),
        "weather": lk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["dry", "wet"]),
        ("x", "y"): lk.Gaussian([[0, 0], [1, 2]], [[[1, 0.5], [0.5, 1]], np.eye(2)]),
        "calls": lk.Poisson([1, 3]),
        "depth": lk.Autoregressive([0, 1], [0.5, -0.5], 1),
    }
)
MODEL = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], EMISSIONS)


def sample_frame(step_count):
    rows = lk.sample(MODEL, step_count, seed=0).observations
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = None
    return pl.DataFrame(rows.tolist(), list(MODEL.feature_names), orient="row")


def test_every_container_gives_the_same_path(tmp_path):
    frame = sample_frame(200)
    expected = lk.decode(MODEL, frame).score
    reordered = frame.select(frame.columns[::-1]).with_columns(unused=1)
    for x in (reordered, reordered.to_pandas(), frame.to_arrow(), frame.rows(), frame.to_dicts()):
        assert lk.decode(MODEL, x).score == expected
    lk.save(MODEL, tmp_path / "model.json")
    for model in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(MODEL))):
        assert lk.decode(model, reordered).score == expected


def test_fit_recovers_every_column():
    frame = sample_frame(8000)
    vector = np.array(list(EMISSIONS.get_free_parameters().values()))
    initial = copy.replace(MODEL, emissions=EMISSIONS.with_free_parameters(vector + 0.3))
    fit = lk.fit(initial, frame, lengths=[3000, 1, 4999])
    assert np.diff(fit.history).min() > -1e-8
    assert fit.log_likelihood == pytest.approx(
        lk.log_likelihood(fit.model, frame, lengths=[3000, 1, 4999])
    )
    fitted = fit.model.emissions.get_free_parameters()
    np.testing.assert_allclose(list(fitted.values()), vector, atol=0.2)


@pytest.mark.parametrize("name", ["autoregressive", "independent context"])
def test_context_does_not_cross_sequences(name):
    hmm = make_hmm(CASES[name].emissions)
    x = lk.sample(hmm, 60, seed=0).observations
    sequences = np.split(x, [1, 3, 4, 30])
    expected = [lk.decode(hmm, sequence).score for sequence in sequences]
    lengths = list(map(len, sequences))
    assert [path.score for path in lk.decode_many(hmm, x, lengths=lengths)] == expected
    expected_total = sum(lk.log_likelihood(hmm, sequence) for sequence in sequences)
    assert lk.log_likelihood(hmm, x, lengths=lengths) == pytest.approx(expected_total)


def test_error_names_the_column():
    rows = [[1, "dry", 0, 0, 1, 0], [1, "snow", 0, 0, 1, 0]]
    for call in (lk.decode, lk.fit):
        with pytest.raises(lk.ObservationError, match="step 1: column 'weather': 'snow' is not"):
            call(MODEL, rows)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no column"),
        ([lk.Poisson([1])], "must map column names"),
        ({1: lk.Poisson([1])}, "must be a column name"),
        ({"a": "gamma"}, "must be one family"),
        ({"a": lk.Poisson([1]), "b": lk.Poisson([1, 2])}, "'b' have 2 states"),
        ({"a": lk.Poisson([[1, 2]])}, "have 2 dimensions"),
        ({"a": lk.Poisson([1]), ("a", "b"): lk.Poisson([[1, 2]])}, "'a' more than once"),
    ],
)
def test_invalid_columns_are_rejected(columns, message):
    with pytest.raises(lk.ModelError, match=message):
        lk.Independent(columns)


def test_model_cannot_reorder_the_columns():
    with pytest.raises(lk.ModelError, match="the emissions name the columns"):
        copy.replace(MODEL, feature_names=MODEL.feature_names[::-1])


def test_elk_tracks_reach_the_known_maximum(shared):
    frame = pd.read_csv(shared / "data/series/elk.csv")
    emissions = lk.Independent(
        {"step": lk.Gamma([1, 1], [0.1, 1], 0.01), "angle": lk.VonMises([3, 0], 1)}
    )
    fit = lk.fit(lk.HMM(MODEL.start, MODEL.transitions, emissions), frame, 500, by="animal")
    assert fit.log_likelihood == pytest.approx(-1892.975, abs=0.05)


def test_circular_dimensions_count_the_earlier_columns():
    columns = {("x", "y"): lk.Gaussian([[0, 0]], 1), ("u", "v"): lk.VonMises([[0, 0]], 1)}
    assert lk.Independent(columns).circular_dimensions == (2, 3)


def test_stream_resumes_with_the_context_of_each_column(tmp_path):
    frame = sample_frame(100)
    stream = lk.Stream(MODEL)
    states = [stream.push(frame[:50])]
    lk.save(stream, tmp_path / "stream")
    resumed = lk.load(tmp_path / "stream")
    states += [resumed.push(frame[50:]), resumed.finish()]
    path = lk.decode(MODEL, frame)
    np.testing.assert_array_equal(np.concatenate(states), path.states)
    assert resumed.score == pytest.approx(path.score, rel=1e-14)

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk
from tests.reference.crf import FEATURE_NAMES, make_random_steps

STATE_COUNT = 3
NO_TRANSITIONS = np.zeros((2, 2))


def enumerate_path_scores(model_class, tables, weights, steps):
    """Return the score of every path, given the start tables followed by the transition table."""
    order = len(tables) - 1
    feature_values = [[step.get(name, 0) for name in FEATURE_NAMES] for step in steps]
    state_scores = np.array(feature_values) @ weights
    path_scores = {}
    for path in itertools.product(range(STATE_COUNT), repeat=len(steps)):
        path_scores[path] = 0.0
        for t, state in enumerate(path):
            row = tables[min(t, order)][path[max(t - order, 0) : t]] + state_scores[t]
            log_normalizer = np.logaddexp.reduce(row) if model_class is lk.MEMM else 0
            path_scores[path] += row[state] - log_normalizer
    return path_scores


@pytest.mark.parametrize("model_class", [lk.CRF, lk.MEMM])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_every_decoder_agrees_with_enumeration(model_class, order, tmp_path):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        tables = [rng.normal(size=[STATE_COUNT] * (n + 1)) for n in range(order + 1)]
        tables[-1][..., 0, 1] = -np.inf if seed % 2 else 0
        weight_scale = 900 if seed == 5 else 1  # Large scores underflow as probabilities.
        weights = rng.normal(size=(len(FEATURE_NAMES), STATE_COUNT)) * weight_scale
        steps = make_random_steps(rng, 5)
        start = tables[0] if order == 1 else tables[:-1]
        transitions = tables[-1] if order == 1 else lk.HigherOrder(tables[-1])
        lk.save(
            model_class(start, transitions, weights, features=FEATURE_NAMES), tmp_path / "m.json"
        )
        model = lk.load(tmp_path / "m.json")
        path_scores = enumerate_path_scores(model_class, tables, weights, steps)

        best_path = max(path_scores, key=path_scores.get)
        for path in (
            lk.decode(model, steps),
            lk.decode_many(model, [steps] * 20)[-1],
            lk.decode(model, steps, latency=4),
            lk.decode(model, steps, method=lk.Beam(99)),
        ):
            assert tuple(path.states) == best_path
            assert path.score == pytest.approx(path_scores[best_path], abs=1e-9)
        assert tuple(lk.Stream(model).states(steps)) == best_path
        for method in (
            lk.Steered(1),
            lk.PeekSearch(1),
            lk.PeekReset(2),
            lk.RandomizedPeekSearch(1, 0),
        ):
            path = lk.decode(model, steps, method=method)
            assert path.score == pytest.approx(path_scores[tuple(path.states)], abs=1e-9)

        scores = np.array(list(path_scores.values()))
        log_normalizer = np.logaddexp.reduce(scores)
        assert lk.log_likelihood(model, steps) == pytest.approx(log_normalizer, abs=1e-9)
        expected = np.bincount([path[-1] for path in path_scores], np.exp(scores - log_normalizer))
        np.testing.assert_allclose(lk.posteriors(model, steps)[-1], expected, atol=1e-9)


def test_weights_name_integer_states_by_name():
    crf = lk.CRF([0, 0], NO_TRANSITIONS, {"a": {1: 5.0}, "b": {2: 5.0}}, states=[1, 2])
    assert lk.decode(crf, [["b"], ["a"]]).labels == [2, 1]


def test_weights_take_a_series_for_each_feature():
    weights = {"a": pd.Series({"y": 5.0, "x": 1.0})}
    assert lk.decode(lk.CRF([0, 0], NO_TRANSITIONS, weights, states="xy"), [["a"]]).score == 5


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ({"a": {0: 1.0}}, {"states": [1, 2]}, r"in weights\['a'\], 0 is not a state"),
        ({"a": {"nmae": 1.0}}, {"states": ["name", "other"]}, "the nearest is 'name'"),
        ({"a": [1.0, 2.0]}, {}, r"weights\['a'\] must be \{state: weight\}"),
        ({"a": {0: np.inf}}, {}, r"weights\[0\] is inf"),
        ({3: {0: 1.0}}, {}, "must be strings, not 3"),
        ([[1.0, 2.0]], {}, "a matrix with features="),
        ([[1.0, 2.0]], {"features": ["a", "b"]}, r"weights has shape \(1, 2\)"),
    ],
)
def test_invalid_weights_are_rejected(weights, options, message):
    with pytest.raises(lk.ModelError, match=message):
        lk.CRF([0, 0], NO_TRANSITIONS, weights, **options)


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_frame_rows_are_dicts_if_the_model_knows_a_column(frame_class):
    crf = lk.CRF([0, 0], NO_TRANSITIONS, {"word:the": {1: 2.0}, "size": {0: 0.5}})
    frame = frame_class({"size": [1.0, None, 8.0], "word": ["the", "the", None]})
    path = lk.decode(crf, frame)
    assert (path.labels, path.score) == ([1, 1, 0], 8.0)
    assert lk.decode_many(crf, frame, lengths=[1, 2]).scores.tolist() == [2, 6]


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
def test_frame_fields_are_feature_names_if_the_model_knows_no_column(frame_class):
    crf = lk.CRF([0, 0], NO_TRANSITIONS, {"w=the": {1: 2.0}, "title": {0: 3.0}})
    frame = frame_class({"first": ["w=the", "w=Nile"], "second": [None, "title"]})
    path = lk.decode(crf, frame)
    assert (path.labels, path.score) == ([1, 0], 5.0)
    assert lk.decode_many(crf, frame, lengths=[1, 1]).scores.tolist() == [2, 3]

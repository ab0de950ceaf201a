import numpy as np
import pytest

import likeliest as lk
from likeliest.decoding import batch

STATE_COUNT = 4
FEATURES = list("abcdef")


def make_memm(rng, order, scale, forbidden_fraction):
    def sample_scores(*shape):
        # Rounding makes ties common.
        scores = rng.normal(size=shape).round() * min(scale, 3)
        return np.where(rng.random(shape) < forbidden_fraction, -np.inf, scores)

    tables = [sample_scores(*[STATE_COUNT] * (length + 1)) for length in range(order + 1)]
    tables[0][0] = 0
    end = sample_scores(STATE_COUNT)
    end[0] = 2
    weights = rng.normal(size=(len(FEATURES), STATE_COUNT)).round() * scale
    if order == 1:
        return lk.MEMM(*tables, weights, end, features=FEATURES)
    return lk.MEMM(tables[:-1], lk.HigherOrder(tables[-1]), weights, end, features=FEATURES)


def make_sentences(rng):
    return [
        [rng.choice(FEATURES, rng.integers(4)).tolist() for _ in range(length)]
        for length in [0, 1, 2, 300, *rng.integers(1, 30, 12)]
    ]


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("scale", [0, 1, 5, 1e3, 1e17])
@pytest.mark.parametrize("forbidden_fraction", [0, 0.4])
def test_paths_and_scores_are_those_of_the_full_recurrence(order, scale, forbidden_fraction):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        model = make_memm(rng, order, scale, forbidden_fraction)
        sentences = make_sentences(rng)
        paths = lk.decode_many(model, sentences, on_impossible="restart")
        for sentence, path in zip(sentences, paths, strict=True):
            expected = lk.decode(model, sentence, on_impossible="restart")
            assert path.states.tolist() == expected.states.tolist()
            assert (path.score, path.breaks) == (expected.score, expected.breaks)


def test_short_sequences_are_not_decoded_separately(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.delattr(batch, "decode_offline")
    paths = lk.decode_many(make_memm(rng, 2, 1, 0), make_sentences(rng)[4:])
    assert np.isfinite(paths.scores).all()

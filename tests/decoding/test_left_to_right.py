import numpy as np
import pytest

import likeliest as lk
from likeliest.decoding import left_to_right


@pytest.fixture
def decode_with_checkpoints(monkeypatch):
    """Return a function that decodes any problem with checkpoints, and asserts that it did."""

    def decode(*arguments, **options):
        traced_intervals = []
        trace_diagonals = left_to_right.trace_diagonals

        def record_interval(*trace_arguments):
            traced_intervals.append(trace_arguments)
            return trace_diagonals(*trace_arguments)

        with monkeypatch.context() as patch:
            patch.setattr("likeliest.decoding.offline.SHORT_SEQUENCE_MAX_CYCLES", 0)
            for name in ("MIN_STATE_COUNT", "MIN_CELL_COUNT", "_MIN_CELLS_PER_SCORE"):
                patch.setattr(left_to_right, name, 0)
            patch.setattr(left_to_right, "_MAX_BLOCK_CELLS", 500)
            patch.setattr(left_to_right, "trace_diagonals", record_interval)
            path = lk.decode(*arguments, **options)
        assert traced_intervals
        return path

    return decode


def make_chain(rng, state_count, jumps):
    """Weights are multiples of 0.1, so paths often tie exactly or differ only by rounding."""
    transitions = np.full((state_count, state_count), -np.inf)
    for jump in jumps:
        sources = np.arange(state_count - jump)
        transitions[sources, sources + jump] = -0.1 * rng.integers(3, size=len(sources))
    start = np.where(np.arange(state_count) < 3, 0, -np.inf)
    end = np.where(np.arange(state_count) >= rng.integers(state_count), 0, -np.inf)
    return lk.Chain(start, transitions, end=end)


@pytest.mark.parametrize("jumps", [(0, 1), (0, 1, 2), (0, 1, 11)])
def test_path_equals_that_of_the_general_decoder(decode_with_checkpoints, jumps):
    rng = np.random.default_rng(0)
    for state_count in (13, 16, 40, 97, 200):
        chain = make_chain(rng, state_count, jumps)
        scores = -0.1 * rng.integers(4, size=(2 * state_count + 30, state_count))
        scores[20, rng.random(state_count) < 0.3] = -np.inf
        scores[25, -1] = 1e18
        for options in ({}, {"forbidden": rng.random(scores.shape) < 0.01}):
            expected = lk.decode(chain, scores, **options)
            path = decode_with_checkpoints(chain, scores, **options)
            assert np.array_equal(path.states, expected.states)
            assert path.score == pytest.approx(expected.score, rel=1e-14)


def test_impossible_step_is_reported(decode_with_checkpoints):
    scores = np.zeros((90, 40))
    scores[7, :20] = -np.inf
    with pytest.raises(lk.ImpossibleError, match=r"^step 7"):
        decode_with_checkpoints(make_chain(np.random.default_rng(1), 40, (0, 1)), scores)

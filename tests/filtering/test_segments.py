import numpy as np
import pytest

import likeliest as lk
from likeliest.filtering import offline
from likeliest.filtering.recursion import ForwardRecursion

STEP_COUNT = 30_000


def make_hmm(state_count, self_probability, emissions):
    rng = np.random.default_rng(state_count)
    rows = rng.dirichlet(np.ones(state_count), state_count)
    transitions = self_probability * np.eye(state_count) + (1 - self_probability) * rows
    return lk.HMM(rng.dirichlet(np.ones(state_count)), transitions, emissions)


def make_case(name):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 2, STEP_COUNT)
    match name:
        case "dense":
            return make_hmm(5, 0, lk.Gaussian(np.arange(5), 1)), x
        case "sticky":
            return make_hmm(2, 0.999, lk.Gaussian([0.9, 1.1], 4)), x
        case "tiled":
            return make_hmm(21, 0.5, lk.Gaussian(np.arange(21), 1)), x
        case "symbols":
            emissions = lk.Categorical([[0.5, 0.5, 0], [0, 0.3, 0.7], [0.2, 0.2, 0.6]])
            return make_hmm(3, 0.5, emissions), rng.integers(3, size=STEP_COUNT)
        case "durations":
            durations = [[0.1, 0.4, 0.5], [0.6, 0, 0.4]]
            return lk.HSMM([0.5, 0.5], [[0, 1], [1, 0]], lk.Gaussian([0, 2], 2), durations), x
        case "outliers":
            x[rng.integers(STEP_COUNT, size=8)] = 1e4
            transitions = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]
            return lk.HMM([1, 0, 0], transitions, lk.Gaussian([0, 1, 2], 4)), x
        case "left to right":
            return lk.HMM([1, 0], [[0.99, 0.01], [0, 1]], lk.Gaussian([0, 2], 1)), np.sort(x)[::-1]
    return lk.Chain([3, -2], [[5, 1], [-np.inf, 4]]), rng.normal(size=(STEP_COUNT, 2))


@pytest.mark.parametrize("sequence_length", [STEP_COUNT, 25])
@pytest.mark.parametrize(
    "name",
    ["dense", "sticky", "tiled", "symbols", "durations", "outliers", "left to right", "chain"],
)
def test_segments_agree_with_single_steps(monkeypatch, name, sequence_length):
    model, x = make_case(name)
    lengths = [sequence_length] * (STEP_COUNT // sequence_length)
    result = lk.filter_states(model, x, lengths=lengths)
    monkeypatch.setattr(offline, "supports_segments", lambda trellis: False)
    expected = lk.filter_states(model, x, lengths=lengths)
    np.testing.assert_allclose(result.probabilities, expected.probabilities, 1e-11, 1e-29)
    np.testing.assert_allclose(result.log_likelihoods, expected.log_likelihoods, 1e-12, 1e-12)


def test_a_chain_that_mixes_needs_only_one_block_of_single_steps(monkeypatch):
    calls = []
    run_steps = ForwardRecursion.run_steps

    def record_call(*arguments):
        calls.append(arguments)
        return run_steps(*arguments)

    monkeypatch.setattr(ForwardRecursion, "run_steps", record_call)
    lk.filter_states(*make_case("dense"))
    assert len(calls) == 1


def test_an_impossible_step_is_found_within_a_segment():
    model, x = make_case("dense")
    with pytest.raises(lk.ImpossibleError, match="step 21001"):
        lk.filter_states(model, x, forbidden={21_001: range(5)})

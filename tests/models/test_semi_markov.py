"""Hidden semi-Markov models: decoding, posteriors, streams, sampling and storage."""

import pickle
from itertools import groupby, pairwise

import numpy as np
import pytest
from scipy import sparse, stats

import likeliest as lk
from tests.reference.path_enumeration import check_against_enumeration

ALTERNATING = [[0, 1], [1, 0]]


def make_model(random, state_count=3, max_duration=4, end=None):
    transitions = random.random((state_count, state_count)) * (1 - np.eye(state_count))
    durations = random.random((state_count, max_duration))
    durations *= durations >= np.minimum(0.4, durations.max(axis=1, keepdims=True))
    return lk.HSMM(
        random.dirichlet(np.ones(state_count)),
        transitions / transitions.sum(axis=1, keepdims=True),
        lk.Gaussian(np.arange(state_count), np.ones(state_count)),
        0.995 * durations / durations.sum(axis=1, keepdims=True),  # A rounded row is used as given.
        end,
    )


def list_segments(states):
    return [(state, len(list(run))) for state, run in groupby(states)]


def score_states(model, observations, states):
    segments = list_segments(states)
    durations = np.pad(model.durations, ((0, 0), (0, len(states))))
    last_state, last_duration = segments[-1]
    factors = [model.start[states[0]], durations[last_state, last_duration - 1 :].sum()]
    for (state, duration), (next_state, _) in pairwise(segments):
        factors += [durations[state, duration - 1], model.transitions[state, next_state]]
    if model.end is not None:
        factors.append(model.end[last_state])
    residuals = observations - model.emissions.means.ravel()[list(states)]
    return np.log(factors).sum() - (residuals**2 + np.log(2 * np.pi)).sum() / 2


@pytest.mark.parametrize("seed", range(24))
def test_results_equal_enumeration(seed):
    random = np.random.default_rng(seed)
    state_count = 2 + seed % 2
    end = random.random(state_count) if seed % 3 else None
    model = make_model(random, state_count, int(random.integers(1, 10)), end)
    observations = random.normal(1, 30 if seed >= 18 else 1, int(random.integers(1, 8)))
    allowed = random.random((len(observations), state_count)) < 0.9

    def score_path(states):
        is_allowed = allowed[np.arange(len(states)), states].all()
        return score_states(model, observations, states) if is_allowed else -np.inf

    check_against_enumeration(model, observations, score_path, allowed=allowed)


@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (lk.Poisson([3, 0]), stats.poisson([[3], [0]], loc=4)),
        (lk.NegativeBinomial([2, 0.5], [0.3, 0.6]), stats.nbinom([[2], [0.5]], [[0.3], [0.6]], 4)),
        (lk.Geometric([0.2, 0.9]), stats.geom([[0.2], [0.9]], loc=3)),
    ],
)
def test_distribution_is_shifted_and_truncated(distribution, reference):
    arguments = ([1, 0], ALTERNATING, lk.Poisson([1, 2]), distribution)
    table = lk.HSMM(*arguments, min_duration=4).durations
    limit = table.shape[1]
    np.testing.assert_allclose(table, reference.pmf(np.arange(1, limit + 1)), rtol=1e-8)
    assert reference.sf(limit).max() <= 1e-9 < reference.sf(limit - 1).max()
    table = lk.HSMM(*arguments, min_duration=4, max_duration=6).durations
    np.testing.assert_allclose(table, reference.pmf(np.arange(1, 7)) / reference.cdf(6))


def test_geometric_durations_equal_a_plain_hmm():
    emissions = lk.Gaussian([0, 2], [1, 1])
    hmm = lk.HMM([0.3, 0.7], [[0.8, 0.2], [0.4, 0.6]], emissions)
    hsmm = lk.HSMM(hmm.start, sparse.csr_array(ALTERNATING), emissions, lk.Geometric([0.2, 0.4]))
    observations = lk.sample(hmm, 5000, 0).observations
    np.testing.assert_array_equal(*(lk.decode(model, observations).states for model in (hmm, hsmm)))
    np.testing.assert_allclose(
        *(lk.posteriors(model, observations) for model in (hmm, hsmm)), atol=1e-6
    )


def test_edge_count_is_linear_in_the_longest_duration():
    model = lk.HSMM([1, 0], ALTERNATING, lk.Poisson([1, 2]), np.full((2, 5000), 1 / 5000))
    assert len(model.trellis.edges.weights) < 2 * 2 * 5000


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"latency": 0},
        {"latency": 5},
        {"method": lk.PeekSearch(6)},
        {"method": lk.PeekReset(9)},
        {"method": lk.Beam(4)},
    ],
)
def test_stream_respects_durations_and_resumes_from_a_checkpoint(options, tmp_path):
    model = make_model(np.random.default_rng(0), max_duration=6)
    observations = lk.sample(model, 200, 0).observations
    expected = lk.decode(model, observations, **options)
    assert expected.score == pytest.approx(score_states(model, observations, expected.states))
    stream = lk.Stream(model, **options)
    states = [stream.push(chunk) for chunk in np.split(observations[:90], 30)]
    lk.save(stream, tmp_path / "stream.ckpt")
    stream = lk.load(tmp_path / "stream.ckpt")
    states += [stream.push(observations[90:]), stream.finish()]
    np.testing.assert_array_equal(np.concatenate(states), expected.states)


def test_batch_equals_single_sequences():
    model = make_model(np.random.default_rng(1))
    batch = [lk.sample(model, length, length).observations for length in range(40)]
    for path, observations in zip(lk.decode_many(model, batch), batch, strict=True):
        np.testing.assert_array_equal(path.states, lk.decode(model, observations).states)


def test_sampled_durations_follow_the_table():
    model = make_model(np.random.default_rng(2))
    counts = np.zeros(model.durations.shape)
    for state, duration in list_segments(lk.sample(model, 50_000, 0).states)[:-1]:
        counts[state, duration - 1] += 1
    np.testing.assert_allclose(counts / counts.sum(axis=1)[:, None], model.durations, atol=0.025)
    assert not counts[model.durations == 0].any()


@pytest.mark.parametrize(
    "options",
    [
        {"durations": [[0, 0.5, 0.5], [1, 0, 0]]},
        {"durations": lk.NegativeBinomial([2, 3], [0.5, 0.4]), "min_duration": 2},
        {"durations": lk.Poisson([2, 3]), "max_duration": 5},
    ],
)
def test_model_survives_a_file_and_a_pickle(options, tmp_path):
    model = lk.HSMM([1, 0], ALTERNATING, lk.Poisson([1, 2]), states="ab", **options)
    lk.save(model, tmp_path / "model.json")
    assert '"likeliest": 2' in (tmp_path / "model.json").read_text()
    for restored in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (type(restored), restored.states) == (lk.HSMM, ("a", "b"))
        assert type(restored.duration_distribution) is type(model.duration_distribution)
        np.testing.assert_array_equal(restored.durations, model.durations)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": [[0.1, 0.9], [1, 0]]}, r"transitions\[0, 0\] is 0.1, but must be 0"),
        ({"transitions": lk.Varying([ALTERNATING])}, "one matrix, not Varying"),
        ({"durations": [[0.5, 0.5], [0.5, 0.4]]}, "row 1 of durations sums to 0.9"),
        ({"durations": [[1.0]]}, r"durations has shape \(1, 1\)"),
        ({"durations": [[1], [1]], "min_duration": 2}, "are for a distribution"),
        ({"durations": lk.Gaussian([1, 2], [1, 1])}, "must be a table, or a scalar Poisson"),
        ({"durations": lk.Poisson([1])}, "2 states, but durations for 1"),
        ({"durations": lk.Poisson([1, 1e12])}, "give max_duration"),
        ({"min_duration": 1.5}, "min_duration must be an integer from 1"),
        ({"min_duration": 3, "max_duration": 2}, "max_duration must be an integer from 3"),
        ({"max_duration": 10**12}, "to 100,000, not 1000000000000"),
    ],
)
def test_invalid_parameters_are_rejected(changes, message):
    arguments = {"transitions": ALTERNATING, "durations": lk.Poisson([1, 2])}
    with pytest.raises(lk.ModelError, match=message):
        lk.HSMM([1, 0], emissions=lk.Poisson([1, 2]), **arguments | changes)

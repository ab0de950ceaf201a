from collections import Counter

import numpy as np
import pytest

import likeliest as lk
from likeliest.alternatives import sampling
from tests.reference import networks as reference_networks
from tests.reference import viterbi as reference

SAMPLE_COUNT = 4000


@pytest.fixture(autouse=True)
def _short_blocks(monkeypatch):
    monkeypatch.setattr(lk.Model, "get_max_block_steps", lambda self: 3)
    monkeypatch.setattr(sampling, "_MAX_EDGES_PER_CALL", 6 * SAMPLE_COUNT)


def as_key(states):
    return tuple(np.ravel(states).tolist())


def assert_best_paths(paths, score_by_path, n):
    expected_scores = sorted(filter(np.isfinite, score_by_path.values()), reverse=True)[:n]
    keys = [as_key(path.states) for path in paths]
    assert len(set(keys)) == len(keys)
    np.testing.assert_allclose(paths.scores, expected_scores, rtol=0, atol=1e-9)
    np.testing.assert_allclose([score_by_path[key] for key in keys], paths.scores, atol=1e-9)


def assert_posterior_frequencies(samples, score_by_path):
    total = np.logaddexp.reduce(list(score_by_path.values()))
    counts = Counter(map(as_key, samples))
    assert all(score_by_path[key] > -np.inf for key in counts)
    for key, score in score_by_path.items():
        expected_count = len(samples) * np.exp(score - total)
        assert abs(counts[key] - expected_count) <= 5 * np.sqrt(expected_count) + 3


@pytest.mark.parametrize("kind", reference.KINDS)
def test_paths_agree_with_enumeration(kind):
    for seed in range(24):
        problem = reference.make_problem(seed, kind, 1 + seed % 6)
        arguments = problem.model, problem.observations
        score_by_path = {path: problem.compute_score(path) for path in problem.iterate_paths()}
        if max(score_by_path.values()) == -np.inf:
            for function in (lk.decode_nbest, lk.sample_paths):
                with pytest.raises(lk.ImpossibleError) as raised:
                    function(*arguments)
                assert raised.value.step == problem.find_infeasible_step()
            continue
        for n in (4, 1000):
            paths = lk.decode_nbest(*arguments, n)
            assert_best_paths(paths, score_by_path, n)
        assert paths[0].labels == lk.decode(*arguments).labels
        if seed % 4 == 0:
            samples = lk.sample_paths(*arguments, SAMPLE_COUNT, seed)
            assert_posterior_frequencies(samples, score_by_path)


@pytest.mark.parametrize("seed", range(12))
def test_a_dynamic_networks_paths_may_differ_in_any_variable(seed):
    rng = np.random.default_rng(seed)
    model = reference_networks.make_random_dynamic_network(rng)
    step_count = 1 + seed % 3
    rows = reference_networks.make_random_rows(rng, model.states, step_count, 0.6)
    network = model.unrolled(step_count)
    evidence = reference_networks.flatten_rows(rows)
    scores = list(reference_networks.enumerate_scores(network, evidence))
    if max(scores) == -np.inf:
        with pytest.raises(lk.ImpossibleError):
            lk.decode_nbest(model, rows)
        return
    paths = lk.decode_nbest(model, rows, len(scores))
    expected_scores = sorted(filter(np.isfinite, scores), reverse=True)
    np.testing.assert_allclose(paths.scores, expected_scores, atol=1e-9)
    score_by_path = {as_key(path.states): path.score for path in paths}
    assert len(score_by_path) == len(paths)
    for path in paths[:20]:
        assignment = reference_networks.flatten_rows(path.labels)
        assert evidence.items() <= assignment.items()
        assert reference_networks.compute_log_joint(network, assignment) == pytest.approx(
            path.score
        )
    assert_posterior_frequencies(lk.sample_paths(model, rows, SAMPLE_COUNT, 0), score_by_path)


def make_case(name):
    emissions = lk.Gaussian([0, 2], [1, 1])
    observations = [0.1, 1.2, None, 2.5, 0.7, 1.0]
    if name == "durations":
        model = lk.HSMM([0.3, 0.7], [[0, 1], [1, 0]], emissions, lk.Poisson([1, 2]))
        return model, observations, {}
    if name == "covariates":
        transitions = lk.LogitTransitions([[0, -1], [-1, 0]], [[0, 2], [1, 0]])
        options = {"covariates": [0, 1, 0, 2, 1, 0]}
        return lk.HMM([0.3, 0.7], transitions, emissions), observations, options
    if name == "constraints":
        model = lk.HMM([0.3, 0.7], [[0.8, 0.2], [0.4, 0.6]], emissions)
        return model, observations, {"allowed": {1: [0]}, "forbidden": {4: [0]}}
    words = [["a"], ["b"], ["a", "b"], ["b"]]
    fit = {"crf": lk.fit_crf, "memm": lk.fit_memm}[name]([words], [list("xyzx")])
    return fit.model, words, {}


@pytest.mark.parametrize("name", ["durations", "covariates", "constraints", "crf", "memm"])
def test_all_paths_together_give_the_likelihood_and_the_posteriors(name):
    model, observations, options = make_case(name)
    paths = lk.decode_nbest(model, observations, 100, **options)
    log_likelihood = lk.log_likelihood(model, observations, **options)
    assert np.logaddexp.reduce(paths.scores) == pytest.approx(log_likelihood)
    posteriors = np.tensordot(
        np.exp(paths.scores - log_likelihood), np.eye(model.size)[paths.padded()], 1
    )
    np.testing.assert_allclose(posteriors, lk.posteriors(model, observations, **options), atol=1e-9)
    samples = lk.sample_paths(model, observations, SAMPLE_COUNT, 0, **options)
    assert_posterior_frequencies(samples, {as_key(path.states): path.score for path in paths})


@pytest.mark.parametrize("state_count", [45, 300])
def test_a_large_models_paths_have_their_scores(state_count):
    rng = np.random.default_rng(0)
    transitions = rng.normal(size=(state_count, state_count))
    scores = rng.normal(size=(50, state_count))
    chain = lk.Chain(np.zeros(state_count), transitions)
    paths = lk.decode_nbest(chain, scores, 10)
    assert paths[0].labels == lk.decode(chain, scores).labels
    states = paths.padded()
    emission_scores = scores[np.arange(50), states].sum(1)
    expected = emission_scores + transitions[states[:, :-1], states[:, 1:]].sum(1)
    np.testing.assert_allclose(paths.scores, expected)
    assert len(np.unique(states, axis=0)) == 10


def test_an_empty_sequence_a_seed_and_invalid_arguments():
    model, observations, _ = make_case("constraints")
    assert lk.decode_nbest(model, []).scores.tolist() == [0]
    assert lk.sample_paths(model, [], 3).shape == (3, 0)
    samples = lk.sample_paths(model, observations, 50, seed=1)
    assert (samples == lk.sample_paths(model, observations, 50, seed=1)).all()
    with pytest.raises(ValueError, match="n must be a positive integer, not 0"):
        lk.decode_nbest(model, observations, 0)
    with pytest.raises(lk.TooLargeError, match="memory_limit"):
        lk.sample_paths(model, observations, 10**12)

import errno
import pickle
import subprocess
import sys
import tempfile
from itertools import takewhile

import numpy as np
import pytest
lazy import pandas as pd

import likeliest as lk
from tests.reference import viterbi as reference

COALESCING = lk.HMM([0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]], lk.Gaussian([0, 1], [1, 1]))
NEVER_COALESCING = lk.HMM([0.5, 0.5], np.eye(2), lk.Gaussian([0, 1], [1, 1]))
NOISE = np.random.default_rng(0).normal(0.5, 1, 300_000)


def get_common_prefix(survivors):
    states_by_step = zip(*(path for _, path in survivors), strict=True)
    common_steps = takewhile(lambda states: len(set(states)) == 1, states_by_step)
    return tuple(states[0] for states in common_steps)


@pytest.mark.parametrize("kind", reference.KINDS)
def test_push_returns_exactly_the_common_prefix_of_the_survivors(kind):
    check_count = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        state_count = int(rng.integers(1, 4 if "order" in kind else 12))
        zero_fraction = [0, 0.2, 0.6][seed % 3]
        problem = reference.make_problem(
            seed, kind, 60, state_count=state_count, zero_fraction=zero_fraction
        )
        survivors_by_step = list(problem.iterate_survivors())
        stream = lk.Stream(problem.model)
        states = []
        for chunk in reference.iterate_chunks(rng, problem.observations, [1, 3, 20][seed // 3 % 3]):
            if len(chunk) and not survivors_by_step[stream.steps + len(chunk) - 1]:
                with pytest.raises(lk.ImpossibleError) as error:
                    stream.push(chunk)
                assert error.value.step == survivors_by_step.index([])
                break
            states += stream.push(chunk).tolist()
            if stream.steps:
                check_count += 1
                survivors = survivors_by_step[stream.steps - 1]
                assert tuple(states) == get_common_prefix(survivors)
                assert stream.peak_pending >= stream.pending == stream.steps - len(states)
                score = problem.compute_score(
                    states + stream.provisional().tolist(), finished=False
                )
                assert score == pytest.approx(max(survivors)[0]) == stream.score
    assert check_count > 500


@pytest.mark.parametrize(
    ("topology", "state_count"),
    [
        ("dense", 3),
        ("sticky", 3),
        ("sticky", 70),
        ("scattered", 90),
        ("forward", 40),
        ("apart", 12),
    ],
)
def test_large_chunks_commit_as_early_as_small_ones(topology, state_count):
    rng = np.random.default_rng(1)
    transitions = reference.make_transitions(rng, topology, state_count)
    chain = lk.Chain(np.zeros(state_count), transitions)
    scores = rng.normal(0, 0.5, (60_000 if state_count < 20 else 15_000, state_count))
    path = lk.decode(chain, scores)
    for threads, memory_limit in ((1, 2**27), (3, 20_000)):
        stream = lk.Stream(chain, threads, memory_limit=memory_limit)
        small_chunk_stream = lk.Stream(chain)
        results = []
        for chunk in reference.iterate_chunks(rng, scores, len(scores) // 4):
            results.append(stream.push(chunk))
            small_chunks = np.array_split(chunk, len(chunk) // 50 + 1)
            expected = np.concatenate(list(map(small_chunk_stream.push, small_chunks)))
            np.testing.assert_array_equal(results[-1], expected)
        np.testing.assert_array_equal(np.concatenate([*results, stream.finish()]), path.states)
        assert stream.score == pytest.approx(path.score, rel=1e-15)


@pytest.mark.parametrize("kind", reference.KINDS)
def test_commit_continues_with_the_best_path_through_the_forced_states(kind):
    has_path_values = set()
    for seed in range(150):
        problem = reference.make_problem(
            seed, kind, 6, state_count=3, zero_fraction=[0, 0.45][seed % 2], integer_scores=False
        )
        if problem.find_best_path()[0] == -np.inf:
            continue
        stream = lk.Stream(problem.model)
        commit_step = 2 + seed % 4
        count = 1 + seed % 3
        states = [
            *stream.push(problem.observations[:1]),
            *stream.push(problem.observations[1:commit_step]),
        ]
        provisional_states = stream.provisional().tolist()
        forced_states = stream.commit(count).tolist()
        assert forced_states == provisional_states[:count]
        states += forced_states
        expected_score, expected_states = problem.find_best_path(prefix=states)
        has_path_values.add(expected_score > -np.inf)
        if expected_score == -np.inf:
            with pytest.raises(lk.DeadEndError):
                list(stream.follow([problem.observations[commit_step:]]))
        else:
            states += [*stream.push(problem.observations[commit_step:]), *stream.finish()]
            assert tuple(states) == expected_states
            assert stream.score == pytest.approx(expected_score)
    assert has_path_values == {True, False}


@pytest.mark.parametrize("method", [None, lk.Beam(2)])
def test_commit_reads_spilled_steps(method):
    hmm = lk.HMM([1, 0], [[0.999, 0.001], [0, 1]], lk.Gaussian([0, 1], [1, 1]))
    observations = NOISE[:50_000] + 0.1
    stream = lk.Stream(hmm, method=method, memory_limit=50_000)
    results = [stream.push(chunk) for chunk in np.split(observations[:40_000], 40)]
    assert stream.pending > 30_000
    states = np.concatenate([*results, stream.commit(10), stream.commit(20_000)])
    expected = lk.decode(hmm, observations, allowed={len(states) - 1: states[-1]})
    states = np.concatenate([states, stream.push(observations[40_000:]), stream.finish()])
    np.testing.assert_array_equal(states, expected.states)
    assert stream.score == pytest.approx(expected.score)


@pytest.mark.parametrize("chunk_length", [3, 100_000])
@pytest.mark.parametrize("model", [COALESCING, NEVER_COALESCING])
@pytest.mark.parametrize("method", [None, lk.Beam(2)])
def test_no_part_of_an_invalid_chunk_is_consumed(method, model, chunk_length):
    observations = NOISE[: 3 * chunk_length]
    first_chunk, remainder = np.split(observations, [chunk_length])
    stream = lk.Stream(model, method=method, memory_limit=100_000)
    results = [stream.push(first_chunk)]
    with pytest.raises(lk.ObservationError, match=f"step {3 * chunk_length}:"):
        stream.push(np.append(-remainder, np.inf))
    with pytest.raises(lk.ImpossibleError, match=f"step {2 * chunk_length}:"):
        stream.push(-remainder, allowed={chunk_length: []})
    results += [stream.push(remainder), stream.finish()]
    path = lk.decode(model, observations)
    np.testing.assert_array_equal(np.concatenate(results), path.states)
    assert stream.score == pytest.approx(path.score, rel=1e-15)


def test_end_weights_prune_no_survivor_and_a_failed_finish_leaves_the_stream_open():
    emissions = lk.Categorical([[0.5, 0.5, 0], [0, 0.5, 0.5]])
    stream = lk.Stream(lk.HMM([1, 0], [[0.5, 0.5], [0, 1]], emissions, end=[0, 1]))
    assert stream.push([0, 0]).tolist() == [0, 0]
    with pytest.raises(lk.ImpossibleError, match=r"step 1: .*end"):
        stream.finish()
    assert stream.push([1]).tolist() == []
    assert stream.finish().tolist() == [1]
    assert stream.finish().tolist() == []
    with pytest.raises(ValueError, match="finished"):
        stream.push([1])


@pytest.mark.parametrize("kind", reference.KINDS)
def test_restarts_do_not_depend_on_chunking(kind):
    problem = reference.make_problem(5, kind, 700, state_count=3, zero_fraction=0.5)
    path = lk.decode(problem.model, problem.observations, on_impossible="restart")
    stream = lk.Stream(problem.model, on_impossible="restart")
    results = stream.follow(
        reference.iterate_chunks(np.random.default_rng(0), problem.observations, 9)
    )
    np.testing.assert_array_equal(np.concatenate(list(results)), path.states)
    assert stream.breaks == path.breaks
    assert stream.score == pytest.approx(path.score)
    assert len(path.breaks) > 3


def test_states_reads_an_iterator_lazily():
    observations = iter(NOISE[:500].tolist())
    states = lk.Stream(COALESCING).states(observations)
    first_state = next(states)
    assert observations.__length_hint__() > 0
    assert [first_state, *states] == lk.decode(COALESCING, NOISE[:500]).states.tolist()


def test_states_reads_a_container_as_decode_does():
    bases = lk.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]], "ACGT")
    dna_model = lk.HMM([0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], bases)
    chain = lk.Chain([0, 0], np.zeros((2, 2)))
    for model, container in [
        (dna_model, lk.DNA("atNatCGnCG")),
        (COALESCING, pd.DataFrame({"level": NOISE[:50]})),
        (chain, np.ma.masked_array([[0, 1], [0, 9], [0, 1]], [[0, 0], [1, 1], [0, 0]])),
    ]:
        expected = lk.decode(model, container).states.tolist()
        assert list(lk.Stream(model).states(container)) == expected


def test_follow_rejects_a_single_chunk_that_iterates_as_something_else():
    for chunk in ("abc", pd.DataFrame({"level": [0.1]})):
        with pytest.raises(TypeError, match=f"chunks must be .* not {type(chunk).__name__}"):
            lk.Stream(COALESCING).follow(chunk)


@pytest.mark.parametrize(
    ("memory_limit", "error_class"), [(0, ValueError), (1e9, TypeError), ("1G", TypeError)]
)
def test_an_invalid_memory_limit_is_rejected_by_name(memory_limit, error_class):
    with pytest.raises(error_class, match=f"memory_limit must be .* not {memory_limit!r}"):
        lk.Stream(COALESCING, memory_limit=memory_limit)


def test_the_caller_may_overwrite_a_chunk_after_pushing_it():
    stream = lk.Stream(lk.Chain([0, 0], [[0, -9], [-9, 0]]))
    chunk = np.zeros((1, 2))
    for row in ([1, 0], [0, 2], [2, 0]):
        chunk[0] = row
        stream.push(chunk)
    chunk[0] = [0, 99]
    assert [*stream.commit(1), *stream.finish()] == [0, 0, 0]


@pytest.mark.parametrize("model", [COALESCING, NEVER_COALESCING])
def test_a_pickled_stream_resumes_in_another_process(model):
    stream = lk.Stream(model, memory_limit=50_000)
    results = [stream.push(chunk) for chunk in np.split(NOISE[:20_000], 20)]
    script = (
        "import pickle, sys; stream, chunk = pickle.load(sys.stdin.buffer);"
        "pickle.dump([stream.push(chunk), stream.finish()], sys.stdout.buffer)"
    )
    payload = pickle.dumps((stream, NOISE[20_000:20_100]))
    results += pickle.loads(subprocess.check_output([sys.executable, "-c", script], input=payload))
    np.testing.assert_array_equal(np.concatenate(results), lk.decode(model, NOISE[:20_100]).states)


@pytest.mark.parametrize("method", [None, lk.Beam(2), lk.Steered(15_000)])
def test_a_full_disk_raises_a_clear_error_and_loses_nothing(monkeypatch, method):
    def raise_disk_full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stream = lk.Stream(NEVER_COALESCING, method=method, memory_limit=50_000)
    chunks = np.split(NOISE[:20_000], 200)
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", raise_disk_full)
        with pytest.raises(OSError, match=r"memory limit.*No space left.*TMPDIR"):
            list(stream.follow(chunks))
    states = np.concatenate(list(stream.follow(chunks[stream.steps // 100 :])))
    expected = lk.decode(NEVER_COALESCING, NOISE[:20_000], method=method)
    np.testing.assert_array_equal(states, expected.states)


@pytest.mark.parametrize("seed", range(5))
def test_long_runs_of_self_transitions_commit_as_single_steps_do(seed):
    rng = np.random.default_rng(seed)
    chain = lk.Chain(np.zeros(4), 30 * np.eye(4))
    scores = rng.normal(size=(1500, 4))
    single_stream = lk.Stream(chain)
    single_results = [single_stream.push(row[None]).tolist() for row in scores]
    stream = lk.Stream(chain)
    for start in range(0, len(scores), 125):
        expected = [state for states in single_results[start : start + 125] for state in states]
        assert stream.push(scores[start : start + 125]).tolist() == expected
    assert stream.finish().tolist() == single_stream.finish().tolist()

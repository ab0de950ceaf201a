"""The rules that the driver enforces for every decoder."""

import pickle
import tracemalloc

import numpy as np
import pytest

import likeliest as lk
from tests.reference import viterbi as reference

METHODS = [
    None,
    lk.Beam(2),
    lk.Steered(3),
    lk.PeekSearch(3, 0.7),
    lk.RandomizedPeekSearch(3, seed=0),
    lk.PeekReset(4),
]
NEVER_COALESCING = lk.HMM([0.5, 0.5], np.eye(2), lk.Gaussian([0, 1], [1, 1]))
OVERFLOW_MESSAGE = "the path's score overflows float64"


def serialize_state(stream):
    state = stream.get_state()
    return pickle.dumps([state["decoder"], state["context"], state["state_mapper"]])


@pytest.mark.parametrize("kind", ["dense", "order2", "varying"])
@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_a_push_interrupted_after_restarts_and_commits_is_rolled_back(method, kind):
    problem = reference.make_problem(5, kind, 300, state_count=3, zero_fraction=0.5)
    stream = lk.Stream(problem.model, 1, method=method, on_impossible="restart")
    states = [stream.push(problem.observations[:10])]
    expected_state = serialize_state(stream)
    decoder = stream._decoder
    advance = decoder._advance

    def advance_until_interrupted(block, start, stop):
        if decoder.step_count > 150:
            raise KeyboardInterrupt
        return advance(block, start, stop)

    decoder._advance = advance_until_interrupted
    with pytest.raises(KeyboardInterrupt):
        stream.push(problem.observations[10:])
    del decoder._advance
    assert serialize_state(stream) == expected_state
    states += [stream.push(problem.observations[10:]), stream.finish()]
    path = lk.decode(problem.model, problem.observations, method=method, on_impossible="restart")
    assert (np.concatenate(states).tolist(), stream.breaks) == (path.states.tolist(), path.breaks)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_an_overflow_is_reported_at_the_same_step_for_any_chunking(method):
    chain = lk.Chain([0, 0], np.zeros((2, 2)))
    scores = np.zeros((200, 2))
    scores[[50, 120]] = [-1e308, -1.1e308]
    steps = set()
    for chunk_count in (1, 8, 200):
        stream = lk.Stream(chain, method=method)
        with pytest.raises(lk.ObservationError, match=OVERFLOW_MESSAGE) as error:
            list(stream.follow(np.split(scores, chunk_count)))
        steps.add(error.value.step)
    assert len(steps) == 1
    assert 120 <= steps.pop() <= 120 + getattr(method, "latency", 0)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_an_overflow_at_the_finish_is_an_error_and_changes_nothing(method):
    stream = lk.Stream(lk.Chain([0, 0], np.zeros((2, 2)), end=[1e308, 0]), method=method)
    stream.push([[1e308, 0]])
    expected_state = serialize_state(stream)
    with pytest.raises(lk.ObservationError, match=f"step 0: {OVERFLOW_MESSAGE}"):
        stream.finish()
    assert serialize_state(stream) == expected_state


def measure_retained_bytes(stream, chunks):
    """Push the chunks, and return the bytes that the stream then retains."""
    tracemalloc.start()
    for chunk in chunks:
        stream.push(chunk)
    used_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return used_bytes


@pytest.mark.parametrize(
    "method",
    [
        None,
        lk.Beam(2),
        lk.Steered(100_000),
        lk.PeekSearch(100_000, 1),
        lk.RandomizedPeekSearch(100_000, seed=0),
        lk.PeekReset(100_000),
    ],
    ids=repr,
)
def test_pending_steps_stay_within_the_memory_limit(method):
    memory_limit = 200_000
    observations = np.random.default_rng(0).normal(0.5, 1, 100_005)
    expected = lk.decode(NEVER_COALESCING, observations, method=method)
    lk.Stream(NEVER_COALESCING, method=method).push(observations[:1000])  # Loads the kernels.
    stream = lk.Stream(NEVER_COALESCING, method=method, memory_limit=memory_limit)
    used_bytes = measure_retained_bytes(stream, np.split(observations[:100_000], 100))
    assert stream.pending == 100_000  # These take at least 1.6 MB.
    assert used_bytes < 1.5 * memory_limit
    states = np.concatenate([stream.push(observations[100_000:]), stream.finish()])
    np.testing.assert_array_equal(states, expected.states)


@pytest.mark.parametrize("method", [None, lk.Beam(12), lk.Steered(1500), lk.PeekReset(1500)])
def test_transitions_that_vary_by_step_count_towards_the_memory_limit(method):
    memory_limit = 200_000
    rng = np.random.default_rng(0)
    is_same_component = np.indices((12, 12)).sum(axis=0) % 2 == 0
    transitions = np.where(is_same_component, rng.normal(size=(1600, 12, 12)), -np.inf)
    chain = lk.Chain(np.zeros(12), lk.Varying(transitions))
    scores = rng.normal(size=(1600, 12))
    expected = lk.decode(chain, scores, method=method)
    lk.Stream(chain, method=method).push(scores[:20])
    stream = lk.Stream(chain, method=method, memory_limit=memory_limit)
    used_bytes = measure_retained_bytes(stream, np.split(scores[:1500], 75))
    assert stream.pending == 1500  # Their transitions take over 1 MB.
    assert used_bytes < 1.5 * memory_limit
    states = np.concatenate([stream.push(scores[1500:]), stream.finish()])
    np.testing.assert_array_equal(states, expected.states)


@pytest.mark.parametrize("method", [None, lk.Beam(2)])
def test_a_push_allocates_no_more_when_many_steps_have_been_spilled(method):
    chunk = np.random.default_rng(0).normal(size=1000)
    stream = lk.Stream(NEVER_COALESCING, 1, method=method, memory_limit=2**16)

    def measure_peak_bytes():
        tracemalloc.start()
        for _ in range(20):
            stream.push(chunk)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    for _ in range(20):
        stream.push(chunk)
    early_bytes = measure_peak_bytes()
    for _ in range(2000):
        stream.push(chunk)
    # Copying an index of the spilled steps would add at least 8 bytes for each of 2,000 entries.
    assert measure_peak_bytes() < early_bytes + 8000

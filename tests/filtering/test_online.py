import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import likeliest as lk
from likeliest.filtering import smoother
from likeliest.filtering.results import concatenate_results, get_arrays
from tests.reference import filtering as reference_filtering
from tests.reference import viterbi as reference

STICKY = [[0.9, 0.1], [0.2, 0.8]]
GAUSSIAN_HMM = lk.HMM([0.5, 0.5], STICKY, lk.Gaussian([0, 3], [1, 4]))


def filter_chunks(online_filter, chunks):
    return concatenate_results([*map(online_filter.push, chunks), online_filter.finish()])


def assert_identical(result, expected):
    assert result.first_step == expected.first_step
    np.testing.assert_equal(get_arrays(result), get_arrays(expected))


@pytest.mark.parametrize("kind", reference.KINDS)
def test_smoothing_agrees_with_enumeration(kind):
    for seed in range(20):
        step_count = 2 + seed % 4
        lag = seed % 7
        problem = reference.make_problem(seed, kind, step_count)
        if problem.find_best_path()[0] == -np.inf:
            continue
        chunks = reference.iterate_chunks(np.random.default_rng(seed), problem.observations, 3)
        result = filter_chunks(lk.OnlineFilter(problem.model, lag), chunks)
        for step in range(step_count):
            expected, _ = reference_filtering.enumerate_marginals(
                problem, step, min(step + lag + 1, step_count), finished=step + lag >= step_count
            )
            np.testing.assert_allclose(result.probabilities[step], expected, atol=1e-12)
        filtered = lk.filter_states(problem.model, problem.observations)
        np.testing.assert_array_equal(result.log_likelihoods, filtered.log_likelihoods)


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize("kind", ["dense", "order2", "varying", "varying-sparse", "lattice"])
def test_chunks_and_checkpoints_change_no_bit(tmp_path, kind, lag):
    problems = (
        reference.make_problem(seed, kind, 20, state_count=3, zero_fraction=0) for seed in range(9)
    )
    # A checkpoint cannot hold a function.
    problem = next(p for p in problems if not callable(getattr(p.model, "transition_tables", None)))
    expected = filter_chunks(lk.OnlineFilter(problem.model, lag), [problem.observations])
    online_filter = lk.OnlineFilter(problem.model, lag)
    path = tmp_path / "filter.checkpoint"
    results = []
    for step in range(20):
        if step % 3 == 0:
            lk.save(online_filter, path)
        else:
            path.write_bytes(pickle.dumps(online_filter))
        online_filter = pickle.loads(path.read_bytes()) if step % 3 == 2 else lk.load(path)
        results.append(online_filter.push(problem.observations[step : step + 1]))
        assert results[-1].first_step == max(step - lag, 0)
        assert (online_filter.steps, online_filter.pending) == (step + 1, min(step + 1, lag))
    assert_identical(concatenate_results([*results, online_filter.finish()]), expected)


def test_context_and_predictions_survive_a_checkpoint(tmp_path):
    emissions = lk.Autoregressive(intercepts=[0, 1], coefficients=[[0.5], [0.2]], variances=[1, 2])
    model = lk.HMM([0.5, 0.5], STICKY, emissions)
    x = [0.1, 0.7, None, 2.0, 1.5, -1.0]
    expected = filter_chunks(lk.OnlineFilter(model, 2, predictive=True), [x])
    online_filter = lk.OnlineFilter(model, 2, predictive=True)
    online_filter.sensor = "pump"
    first = online_filter.push(x[:4])
    lk.save(online_filter, tmp_path / "filter.checkpoint")
    restored = lk.load(tmp_path / "filter.checkpoint")
    assert restored.sensor == "pump"
    assert_identical(concatenate_results([first, filter_chunks(restored, [x[4:]])]), expected)
    filtered = lk.filter_states(model, x, predictive=True)
    np.testing.assert_array_equal(expected.pseudo_residuals, filtered.pseudo_residuals)


def test_a_long_lag_gives_the_posteriors_of_extreme_scores():
    chain = lk.Chain([0, 0, 0], np.where(np.triu(np.ones((3, 3))), 0, -np.inf), end=[-1, 0, -2])
    scores = np.random.default_rng(0).normal(size=(40, 3)) * 500
    result = filter_chunks(lk.OnlineFilter(chain, 10**9), [scores[:7], scores[7:]])
    np.testing.assert_allclose(result.probabilities, lk.posteriors(chain, scores), atol=1e-10)


@pytest.mark.parametrize("lag", [0, 2])
def test_a_failed_push_consumes_nothing(lag):
    online_filter = lk.OnlineFilter(GAUSSIAN_HMM, lag)
    online_filter.push([0.0, 1.0, 2.0])
    unchanged = copy.copy(online_filter)
    with pytest.raises(lk.ObservationError, match="step 100003"):
        online_filter.push([*[1.0] * 100_000, np.inf])
    with pytest.raises(lk.ImpossibleError, match="step 4"):
        online_filter.push([1.0, 1.0], forbidden={1: [0, 1]})
    assert_identical(filter_chunks(online_filter, [[4.0]]), filter_chunks(unchanged, [[4.0]]))
    with pytest.raises(ValueError, match="finished"):
        online_filter.push([0.0])


def test_end_weights_can_rule_out_the_finish():
    model = lk.HMM([1, 0], [[0.5, 0.5], [0, 1]], lk.Categorical([[1, 0], [0, 1]], "ab"), [0, 1])
    online_filter = lk.OnlineFilter(model, 1)
    online_filter.push("aa")
    with pytest.raises(lk.ImpossibleError, match="end weights"):
        online_filter.finish()
    assert filter_chunks(online_filter, ["b"]).probabilities.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("lag", [0, 2])
def test_a_restart_has_an_infinite_anomaly_score(lag):
    emissions = lk.Categorical([[1, 0, 0], [0, 1, 0]], "abc")
    model = lk.HMM([1, 0], [[0.5, 0.5], [0, 1]], emissions)
    online_filter = lk.OnlineFilter(model, lag, on_impossible="restart")
    result = filter_chunks(online_filter, ["babb", "acab"])
    assert result.probabilities.argmax(axis=1).tolist() == [1, 0, 1, 1, 0, 0, 0, 1]
    assert np.flatnonzero(result.anomaly_scores == np.inf).tolist() == [0, 1, 4, 5]


@pytest.mark.parametrize("lag", [0, 20])
def test_memory_does_not_grow(lag):
    online_filter = lk.OnlineFilter(GAUSSIAN_HMM, lag)
    chunk = np.zeros(500)
    online_filter.push(chunk)
    tracemalloc.start()
    for _ in range(50):
        online_filter.push(chunk)
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < 150_000


def test_invalid_arguments_are_named(monkeypatch):
    with pytest.raises(ValueError, match=r"lag must be .* not -1"):
        lk.OnlineFilter(GAUSSIAN_HMM, -1)
    with pytest.raises(TypeError, match=r"lag must be .* not 1\.5"):
        lk.OnlineFilter(GAUSSIAN_HMM, 1.5)
    monkeypatch.setattr(smoother, "MAX_PENDING_EDGES", 10)
    online_filter = lk.OnlineFilter(GAUSSIAN_HMM, 100)
    online_filter.push([0.0] * 5)
    with pytest.raises(lk.TooLargeError, match="lag=100"):
        online_filter.push([0.0])


@pytest.mark.parametrize(
    ("name", "value"),
    [("version", 2), ("scores", [0.0]), ("variables", [0.0, 0.0]), ("factors", [-1.0, 1.0])],
)
def test_an_invalid_state_is_refused(name, value):
    online_filter = lk.OnlineFilter(GAUSSIAN_HMM)
    online_filter.push([0.0])
    with pytest.raises(ValueError, match=name):
        lk.OnlineFilter.from_state(online_filter.get_state() | {name: value})

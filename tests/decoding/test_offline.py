import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import likeliest as lk
from likeliest.kernels.layouts import BlockSparse, PrunedBlockSparse, SlicedEll
from tests.reference import viterbi as reference

STICKY_TRANSITIONS = [[0.9, 0.1], [0.1, 0.9]]
GAUSSIAN_HMM = lk.HMM(
    [0.5, 0.5], STICKY_TRANSITIONS, lk.Gaussian([0, 5], [1, 1]), states=["low", "high"]
)


@pytest.mark.parametrize("kind", reference.KINDS)
def test_equals_enumeration(kind):
    feasibilities = set()
    for seed in range(120):
        problem = reference.make_problem(seed, kind, 1 + seed % 6, integer_scores=seed % 2)
        expected_score, expected_states = problem.find_best_path()
        feasibilities.add(expected_score > -np.inf)
        if expected_score == -np.inf:
            with pytest.raises(lk.ImpossibleError) as caught:
                lk.decode(problem.model, problem.observations)
            assert caught.value.step == problem.find_infeasible_step()
        else:
            path = lk.decode(problem.model, problem.observations)
            assert tuple(path.states) == expected_states
            assert path.states.dtype == np.int32
            assert path.score == pytest.approx(expected_score, abs=1e-9)
    assert feasibilities == {True, False}


TOPOLOGIES = [
    ("dense", 2),
    ("dense", 3),
    ("dense", 12),
    ("dense", 21),
    ("dense", 70),
    ("dense", 150),
    ("sticky", 3),
    ("sticky", 70),
    ("band", 130),
    ("scattered", 12),
    ("scattered", 90),
    ("forward", 3),
    ("forward", 40),
    ("apart", 12),
    ("cycle", 12),
]


@pytest.mark.parametrize(("topology", "state_count"), TOPOLOGIES)
def test_long_sequences_equal_a_full_table_on_any_threads(topology, state_count):
    rng = np.random.default_rng(state_count)
    transitions = reference.make_transitions(rng, topology, state_count)
    initial_scores = rng.normal(size=state_count)
    # Few distinct rows give near-ties, which only identical rounding resolves identically.
    distinct_rows = np.log(rng.dirichlet(np.ones(3), state_count)).T
    observations = distinct_rows[rng.integers(3, size=60_001 if state_count < 20 else 9_001)]
    observations[3000:3700] = 0  # Uninformative steps delay the convergence of speculation.
    expected_states, expected_score = reference.decode_full_table(
        initial_scores, transitions, observations
    )
    for matrix in (transitions, reference.as_sparse(transitions)):
        for threads in (1, 2, 5):
            path = lk.decode(lk.Chain(initial_scores, matrix), observations, threads)
            assert_array_equal(path.states, expected_states)
            assert path.score == pytest.approx(expected_score, rel=1e-11)


def test_the_topologies_select_every_layout():
    rng = np.random.default_rng(0)
    trellises = [
        lk.Chain(np.zeros(count), reference.make_transitions(rng, topology, count)).trellis
        for topology, count in TOPOLOGIES
    ]
    layout_types = {type(trellis.layout) for trellis in trellises}
    assert layout_types == {BlockSparse, PrunedBlockSparse, SlicedEll}
    batched_layouts = [trellis.batched_layout for trellis in trellises]
    batched_forms = {(bool(layout.unrolled), layout.width) for layout in batched_layouts}
    assert batched_forms == {(True, 1), (False, 1), (False, 4)}


@pytest.mark.parametrize("kind", [k for k in reference.KINDS if k not in {"dense", "sparse"}])
@pytest.mark.parametrize(("state_count", "step_count"), [(3, 3000), (11, 150)])
def test_other_transition_kinds_are_optimal_on_any_threads(kind, state_count, step_count):
    if kind == "order3":  # The reference is slow for its many histories.
        state_count = min(state_count, 5)
        step_count = min(step_count, 1200)
    problem = reference.make_problem(
        1, kind, step_count, state_count=state_count, zero_fraction=0, allow_final_scores=False
    )
    path = lk.decode(problem.model, problem.observations, 1)
    assert_array_equal(lk.decode(problem.model, problem.observations, 3).states, path.states)
    *_, survivors = problem.iterate_survivors()
    assert path.score == pytest.approx(max(survivors)[0])
    assert path.score == pytest.approx(problem.compute_score(path.states))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("symbol", "error_type"), [(2, lk.ImpossibleError), (3, lk.ObservationError)]
)
def test_an_error_in_a_long_sequence_has_its_first_step(symbol, error_type, threads):
    hmm = lk.HMM([0.5, 0.5], STICKY_TRANSITIONS, lk.Categorical([[0.6, 0.4, 0], [0.3, 0.7, 0]]))
    for step in (0, 1, 54_321, 299_999):
        symbols = np.random.default_rng(0).integers(2, size=300_000)
        symbols[[step, -1]] = symbol
        with pytest.raises(error_type, match=f"step {step}:") as caught:
            lk.decode(hmm, symbols, threads)
        assert pickle.loads(pickle.dumps(caught.value)).step == step


def test_no_observations_give_an_empty_path():
    path = lk.decode(GAUSSIAN_HMM, [])
    assert path.states.dtype == np.int32
    assert (path.score, path.labels, path.segments()) == (0, [], [])


def test_one_state():
    path = lk.decode(lk.HMM([1], [[1]], lk.Poisson([1])), np.zeros(5000))
    assert path.segments() == [(0, 5000, 0)]
    assert path.score == pytest.approx(-5000)


def test_more_states_than_16_bits_can_index():
    state_count = 70_000
    states = np.arange(state_count)
    ring = sparse.coo_array((np.ones(state_count), (states, (states + 1) % state_count)))
    start = np.zeros(state_count)
    start[-3] = 1
    hmm = lk.HMM(start, ring, lk.Poisson([1]), columns=np.zeros(state_count))
    assert lk.decode(hmm, [1] * 5).states.tolist() == [69_997, 69_998, 69_999, 0, 1]


@pytest.mark.parametrize("step_count", [40, 40_000])
def test_rounding_after_an_outlier_changes_no_label(step_count):
    observations = np.random.default_rng(0).normal(2.5, 3, step_count)
    observations[8:13] = 0
    observations[10] = 100
    expected = lk.decode(GAUSSIAN_HMM, observations).states
    for outlier in (1e12, 1e17, 9.97e36, 1e150):
        observations[10] = outlier
        assert_array_equal(lk.decode(GAUSSIAN_HMM, observations).states, expected)


def test_a_huge_score_in_an_unreachable_state_causes_no_rounding():
    chain = lk.Chain([-np.inf, 0, 0], np.where(np.eye(3), 0, -np.inf))
    path = lk.decode(chain, [[0, 0, 0.25], [1e30, 0.5, 0.5], [0, 0, 0]])
    assert (path.states.tolist(), path.score) == ([2, 2, 2], 0.75)


def test_an_overflowing_score_is_an_error():
    with pytest.raises(lk.ObservationError, match=r"step 3: .*overflow"):
        lk.decode(lk.Chain([0], [[0]]), [[0], [1e308], [0], [1e308], [0]])


VALUES = [0.0, 1.0, None, 5.0, 6.0]


@pytest.mark.parametrize(
    "container",
    [
        tuple(VALUES),
        iter(VALUES),
        np.array(VALUES, float),
        np.array(VALUES, np.float16),
        np.array(VALUES, ">f8"),
        np.array(VALUES, object),
        np.array(VALUES, float)[:, None],
        np.repeat(np.array(VALUES, float), 2)[::2],
        np.ma.masked_equal([0, 1, -9, 5, 6], -9),
        pd.Series(VALUES, index=range(9, 4, -1)),
        pd.Series(VALUES, dtype="Int64"),
        pd.Series([0, 1, pd.NA, 5, 6], dtype=object),
        pd.DataFrame({"x": VALUES}),
        pl.Series(VALUES),
        pl.DataFrame({"x": VALUES}),
    ],
    ids=lambda container: type(container).__name__,
)
def test_every_container_gives_the_path_of_a_list(container):
    actual = lk.decode(GAUSSIAN_HMM, container)
    expected = lk.decode(GAUSSIAN_HMM, VALUES)
    assert (actual.labels, actual.score) == (expected.labels, expected.score)


@pytest.mark.parametrize("kind", reference.KINDS)
def test_constraints_equal_enumeration(kind):
    for seed in range(20):
        problem = reference.make_problem(
            seed, kind, 5, state_count=3, zero_fraction=0, integer_scores=False
        )
        rng = np.random.default_rng(seed)
        labels = {step: int(rng.integers(problem.state_counts[step])) for step in (0, 3)}
        consistent_paths = (
            path
            for path in problem.iterate_paths()
            if all(path[step] == state for step, state in labels.items())
        )
        expected = max(consistent_paths, key=problem.compute_score)
        other_states = {step: {0, 1, 2} - {state} for step, state in labels.items()}
        constraints = [{"allowed": labels}, {"forbidden": other_states}]
        if kind != "lattice":
            mask = np.ones((5, 3), bool)
            mask[list(labels)] = np.eye(3, dtype=bool)[list(labels.values())]
            constraints += [{"allowed": mask}, {"forbidden": ~mask}]
        for constraint in constraints:
            actual = lk.decode(problem.model, problem.observations, **constraint)
            assert tuple(actual.states) == expected


def test_a_named_constraint_applies_in_a_later_block():
    allowed = {150_000: "high", 7: ["low", "high"]}
    path = lk.decode(GAUSSIAN_HMM, np.zeros(200_000), allowed=allowed)
    assert np.flatnonzero(path.states).tolist() == [150_000]


@pytest.mark.parametrize(
    ("allowed", "error_type", "message"),
    [
        ({1: "mid"}, lk.ObservationError, "step 1: in allowed, 'mid' is not a state"),
        ({1: []}, lk.ImpossibleError, "step 1"),
        ({2: 0}, ValueError, "allowed"),
        ({-1: 0}, ValueError, "allowed"),
        (np.ones((2, 2)), ValueError, "allowed"),
        (np.ones((3, 2), bool), ValueError, "allowed"),
    ],
)
def test_invalid_constraints(allowed, error_type, message):
    with pytest.raises(error_type, match=message):
        lk.decode(GAUSSIAN_HMM, [0, 0], allowed=allowed)


LEFT_TO_RIGHT_HMM = lk.HMM(
    [1, 0], [[0.5, 0.5], [0, 1]], lk.Categorical([[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0]])
)


def test_restarting_concatenates_the_paths_between_breaks():
    symbols = [0, 1, 2, 1, 2] + [1, 2] * 600
    single_path = lk.decode(LEFT_TO_RIGHT_HMM, symbols)
    path = lk.decode(LEFT_TO_RIGHT_HMM, symbols * 30, on_impossible="restart")
    assert path.breaks == [len(symbols) * repeat for repeat in range(1, 30)]
    assert_array_equal(path.states, np.tile(single_path.states, 30))
    assert path.score == pytest.approx(30 * single_path.score)


def test_a_restart_falls_back_to_any_state_and_then_to_a_missing_observation():
    # No start state emits 2, and no state at all emits 3.
    path = lk.decode(LEFT_TO_RIGHT_HMM, [2, 3, 0], on_impossible="restart")
    assert (path.states.tolist(), path.breaks) == ([1, 0, 0], [0, 1])


def test_a_lattice_path_holds_the_candidates():
    steps = [{"states": [7, 2**40], "scores": [0, 1]}, ([9], None, [[0], [0]])]
    assert lk.decode(lk.Lattice(), steps).states.tolist() == [2**40, 9]


def test_a_lattice_restarts_around_a_step_without_candidates():
    steps = [(["a"], [0]), ([], [], None), ([("b", 1), "c"], [2, 1], np.empty((0, 2)))]
    path = lk.decode(lk.Lattice(), steps, on_impossible="restart")
    assert (path.labels, path.breaks) == (["a", None, ("b", 1)], [1, 2])


def test_an_emission_function_runs_only_on_the_calling_thread():
    thread_ids = set()

    def compute_scores(values):
        thread_ids.add(threading.get_ident())
        return -np.abs(values[:, None] - [0, 5])

    hmm = lk.HMM([0.5, 0.5], STICKY_TRANSITIONS, compute_scores)
    lk.decode(hmm, np.arange(400_000) % 7, threads=3)
    assert thread_ids == {threading.get_ident()}


def count_high_states(seed):
    observations = np.random.default_rng(seed).normal(2, 3, 400_000)
    return int(lk.decode(GAUSSIAN_HMM, observations, 2).states.sum())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_is_shared_by_threads_and_forked_processes():
    expected = list(map(count_high_states, range(4)))
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(count_high_states, range(4))) == expected
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map_async(count_high_states, range(4)).get(timeout=120) == expected


@pytest.mark.parametrize(
    ("parameter", "value"), [("threads", 0), ("on_impossible", "skip"), ("memory_limit", 0)]
)
def test_an_invalid_option_is_named(parameter, value):
    with pytest.raises(ValueError, match=f"{parameter} .* {value!r}"):
        lk.decode(GAUSSIAN_HMM, [0], **{parameter: value})


@pytest.mark.parametrize(
    "arguments", [([0], GAUSSIAN_HMM), (GAUSSIAN_HMM, 3.0), (GAUSSIAN_HMM, {1, 2})]
)
def test_arguments_of_the_wrong_type(arguments):
    with pytest.raises(TypeError):
        lk.decode(*arguments)

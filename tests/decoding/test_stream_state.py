import copy
import io
import pickle
import pickletools

import numpy as np
import pytest

import likeliest as lk
from tests.reference import viterbi as reference

METHODS = {
    "exact": None,
    "steered": lk.Steered(3),
    "peek-search": lk.PeekSearch(3, 0.7),
    "peek-search-with-beam": lk.PeekSearch(3, 0.7, 2),
    "randomized": lk.RandomizedPeekSearch(3),
    "peek-reset": lk.PeekReset(4),
    "beam": lk.Beam(2),
}
NEVER_COALESCING = lk.HMM([0.5, 0.5], np.eye(2), lk.Gaussian([0, 1], [1, 1]))


def make_dynamic_network_case(rng):
    states = {f"{name}_{index}": ["a", "b", "c"] for name in "xy" for index in (0, 1)}
    transitions = [[0.8, 0.2, 0], [0, 0.8, 0.2], [0.2, 0, 0.8]]
    emissions = [[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]]
    network = lk.Network(
        states,
        {"y_0": ["x_0"], "x_1": ["x_0"], "y_1": ["x_1"]},
        {"x_0": [0.5, 0.3, 0.2], "y_0": emissions, "x_1": transitions, "y_1": emissions},
    )
    rows = [{name: rng.choice(["a", "b", "c"])} for name in rng.choice(["x", "y", "y"], 60)]
    return lk.DynamicNetwork(None, network), rows


def make_memm_case(rng):
    weights = {name: dict(enumerate(rng.normal(size=3))) for name in "fg"}
    model = lk.MEMM(np.zeros(3), rng.normal(size=(3, 3)) + 2 * np.eye(3), weights)
    return model, [[name] for name in rng.choice(["f", "g"], 60).tolist()]


def make_context_case(rng):
    emissions = lk.Categorical(rng.dirichlet(np.ones(3), (2, 3, 3)), "abc")
    model = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emissions)
    return model, "".join(rng.choice(["a", "b", "c"], 60))


def make_widening_lattice_case(rng):
    counts = [int(rng.integers(1, 3 + step // 2)) for step in range(60)]
    observations = [
        (
            [f"{step}.{index}" for index in range(count)],
            rng.normal(size=count),
            rng.normal(size=(counts[step - 1], count)) if step else None,
        )
        for step, count in enumerate(counts)
    ]
    return lk.Lattice(), observations


CASE_FACTORIES = {
    "dynamic-network": make_dynamic_network_case,
    "memm": make_memm_case,
    "context": make_context_case,
    "widening-lattice": make_widening_lattice_case,
}


def make_case(kind, seed):
    if kind in CASE_FACTORIES:
        return CASE_FACTORIES[kind](np.random.default_rng(seed))
    problem = reference.make_problem(
        seed, kind, 60, state_count=3, zero_fraction=[0, 0.4][seed % 2], integer_scores=False
    )
    return problem.model, problem.observations


def call_and_observe(stream, name, *arguments):
    """Call a method, and return everything that a user can then see."""
    try:
        result = getattr(stream, name)(*arguments).tolist()
    except (lk.ImpossibleError, lk.DeadEndError, lk.ObservationError) as error:
        result = repr(error)
    counters = (stream.steps, stream.pending, stream.peak_pending)
    return result, counters, stream.score, stream.provisional().tolist(), list(stream.breaks)


def assert_plain_data(value):
    if type(value) is dict:
        assert all(type(key) is str for key in value)
        value = list(value.values())
    if type(value) is list:
        for element in value:
            assert_plain_data(element)
    elif type(value) is np.ndarray:
        assert value.dtype.kind in "iuf"
    else:
        assert value is None or type(value) in (bool, int, float, str)


@pytest.mark.parametrize("kind", [*reference.KINDS, *CASE_FACTORIES])
@pytest.mark.parametrize("method_name", METHODS)
def test_a_stream_resumed_before_every_call_matches_an_uninterrupted_one(method_name, kind):
    if kind == "dynamic-network" and "beam" in method_name:
        pytest.skip("a dynamic network does not support a beam")
    pending_counts = []
    for seed in range(4):
        model, observations = make_case(kind, seed)
        rng = np.random.default_rng(seed)
        on_impossible = "restart" if seed < 2 else "error"
        original = lk.Stream(model, method=METHODS[method_name], on_impossible=on_impossible)
        calls = []
        for chunk in reference.iterate_chunks(rng, observations, 4):
            calls.append(("push", chunk))
            if rng.random() < 0.2:
                calls.append(("commit", int(rng.integers(3))))
        resumed = original
        for call in [*calls, ("finish",), ("finish",)]:
            state = resumed.get_state()
            assert_plain_data(state | {"model": None, "method": None})
            pending_counts.append(resumed.pending)
            resumed = lk.Stream.from_state(state)
            assert call_and_observe(resumed, *call) == call_and_observe(original, *call)
    assert max(pending_counts) > 1


@pytest.mark.parametrize("method", [None, lk.Beam(2), lk.Steered(15_000), lk.PeekReset(15_000)])
def test_the_state_is_the_same_whether_or_not_steps_were_spilled(method):
    observations = np.random.default_rng(0).normal(0.5, 1, 20_000)
    streams = [
        lk.Stream(NEVER_COALESCING, method=method, memory_limit=limit) for limit in (30_000, 2**27)
    ]
    for stream in streams:
        for chunk in np.split(observations[:12_000], 24):
            stream.push(chunk)
    spilled, resident = streams
    assert spilled.pending == 12_000
    np.testing.assert_equal(spilled.get_state()["decoder"], resident.get_state()["decoder"])
    resumed = lk.Stream.from_state(spilled.get_state())
    for call in [("commit", 10), ("push", observations[12_000:]), ("finish",)]:
        assert call_and_observe(resumed, *call) == call_and_observe(resident, *call)


@pytest.mark.parametrize(("topology", "state_count"), [("dense", 70), ("scattered", 90)])
@pytest.mark.parametrize("method_name", METHODS)
def test_a_stream_resumes_after_a_large_push_in_any_layout(method_name, topology, state_count):
    rng = np.random.default_rng(0)
    transitions = reference.make_transitions(rng, topology, state_count)
    scores = rng.normal(0, 0.5, (6000, state_count))
    original = lk.Stream(
        lk.Chain(np.zeros(state_count), transitions), 2, method=METHODS[method_name]
    )
    original.push(scores[:5000])
    resumed = lk.Stream.from_state(original.get_state())
    for call in [("commit", 1), ("push", scores[5000:5003]), ("push", scores[5003:]), ("finish",)]:
        assert call_and_observe(resumed, *call) == call_and_observe(original, *call)


def test_the_state_has_no_padding_and_is_independent_of_the_stream():
    stream = lk.Stream(NEVER_COALESCING)
    stream.push([0.2, 0.7, 0.9])
    state = stream.get_state()
    expected = copy.deepcopy(state["decoder"])
    assert expected["backpointers"].shape == expected["emission_scores"].shape == (3, 2)
    assert expected["forward_scores"].shape == (2,)
    for other in (stream, lk.Stream.from_state(state)):
        other.push([5.0])
        other.commit(1)
    np.testing.assert_equal(state["decoder"], expected)


@pytest.mark.parametrize("method_name", METHODS)
def test_a_pickle_names_no_internal_module(method_name):
    stream = lk.Stream(NEVER_COALESCING, method=METHODS[method_name])
    stream.push([0.2, 0.7])
    listing = io.StringIO()
    pickletools.dis(pickle.dumps(stream), listing)
    modules = {word for word in listing.getvalue().split() if "likeliest" in word}
    assert modules == {"'likeliest.immutable'"}
    assert pickle.loads(pickle.dumps(stream)).get_state()["method"] == METHODS[method_name]


def score_levels(values):
    return -((np.asarray(values)[:, None] - [0, 1]) ** 2)


class NamedStream(lk.Stream):
    def __init__(self, name):
        super().__init__(lk.HMM([0.5, 0.5], np.eye(2), score_levels))
        self.name = name


def test_a_pickle_keeps_a_subclass_its_attributes_and_a_users_function():
    stream = NamedStream("sensor 1")
    stream.push([0.4])
    resumed = pickle.loads(pickle.dumps(stream))
    assert (type(resumed), resumed.name) == (NamedStream, "sensor 1")
    assert [*resumed.push([0.9]), *resumed.finish()] == [1, 1]


def test_a_shallow_copy_is_independent():
    stream = lk.Stream(NEVER_COALESCING)
    stream.push([0.4])
    clone = copy.copy(stream)
    clone.push([5.0])
    assert (stream.finish().tolist(), clone.finish().tolist()) == ([0], [1, 1])


@pytest.mark.parametrize(
    ("method_name", "field", "value"),
    [
        ("exact", "backpointers", np.full((2, 2), 2)),
        ("exact", "backpointers", np.zeros((3, 2), int)),
        ("exact", "forward_scores", np.array([np.nan, 0])),
        ("exact", "forward_scores", np.full(2, -np.inf)),
        ("exact", "committed_count", 3),
        ("exact", "state_count", 8),
        ("exact", "score_total", np.inf),
        ("steered", "last_state", 2),
        ("steered", "emission_scores", np.zeros((2, 8))),
        ("randomized", "first_phase_length", 0),
        ("beam", "slot_states", np.array([0, -1])),
        ("beam", "pending_slot_states", np.full((2, 2), 2)),
    ],
)
def test_an_invalid_field_is_rejected_by_name(method_name, field, value):
    stream = lk.Stream(NEVER_COALESCING, method=METHODS[method_name])
    stream.push([0.2, 0.7])
    state = stream.get_state()
    state["decoder"][field] = value
    with pytest.raises(ValueError, match=rf"\['decoder'\]\['{field}'\] must be"):
        lk.Stream.from_state(state)


def test_a_later_version_and_a_missing_field_are_rejected():
    state = lk.Stream(NEVER_COALESCING).get_state()
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        lk.Stream.from_state(state | {"version": 2})
    del state["decoder"]
    with pytest.raises(ValueError, match="no field 'decoder'"):
        lk.Stream.from_state(state)

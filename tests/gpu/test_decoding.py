"""The device gives the CPU's paths, scores and errors."""

import numpy as np
import pytest
import torch

import likeliest as lk
from likeliest.gpu import decoding, device, large, segments, self_test, small

DEVICE = "cpu" if device.IS_INTERPRETED else "cuda"
SCALE = 1 if device.IS_INTERPRETED else 20
# The interpreter computes with NumPy, which warns of the NaN that marks an infeasible step.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def make_scores(rng, *shape, forbidden_fraction=0.15):
    """Multiples of 0.1, which often tie and are inexact, with some -inf outside column 0."""
    scores = rng.integers(-9, 1, shape) / 10
    scores[..., 1:][rng.random(scores[..., 1:].shape) < forbidden_fraction] = -np.inf
    return scores


def make_chain(rng, state_count, **keywords):
    start, end = make_scores(rng, 2, state_count)
    return lk.Chain(start, make_scores(rng, state_count, state_count), end, **keywords)


def make_hmm(rng, emissions, state_count):
    transitions = rng.dirichlet(np.ones(state_count), state_count)
    return lk.HMM(np.full(state_count, 1 / state_count), transitions, emissions)


def to_device(array, dtype=None):
    return torch.as_tensor(np.array(array), dtype=dtype, device=DEVICE)


def summarize(paths):
    return [(path.states.tolist(), path.score, path.breaks) for path in paths]


@pytest.fixture(autouse=True)
def _fewer_interpreted_operations(monkeypatch):
    if device.IS_INTERPRETED:
        monkeypatch.setattr(large, "_SOURCES_PER_LOAD", 32)
        monkeypatch.setattr(large, "_MAX_SPLITS", 2)


@pytest.fixture
def no_host_decoding(monkeypatch):
    """Fail if the device hands a sequence to the CPU, which would hide a wrong kernel."""
    monkeypatch.setattr(decoding, "decode_offline", None)


@pytest.mark.usefixtures("no_host_decoding")
@pytest.mark.parametrize(
    ("state_count", "sequence_count", "dtype"),
    [
        (1, 2, torch.float32),
        (3, 3, torch.float64),
        (4, small._MIN_SPANS_FOR_THREADS + 3, torch.float16),
        (9, 3, torch.bfloat16),
        (45, 2, torch.float32),
        (70, 3, torch.float16),
        (65, 33, torch.float64),
    ],
)
def test_a_padded_batch(state_count, sequence_count, dtype):
    rng = np.random.default_rng(state_count)
    chain = make_chain(rng, state_count)
    step_count = (3 if sequence_count > 30 else 8) * SCALE
    scores = to_device(make_scores(rng, sequence_count, step_count, state_count), dtype)
    scores[0, 1] = torch.nan
    lengths = rng.integers(0, step_count + 1, sequence_count)
    lengths[0] = step_count
    scores[to_device(np.arange(step_count) >= lengths[:, None])] = torch.inf
    expected = lk.decode_many(chain, scores.double().cpu().numpy(), lengths=lengths)
    actual = lk.decode_many(chain, scores, lengths=to_device(lengths), device="cuda")
    assert actual.scores.tolist() == expected.scores.tolist()
    assert actual.padded().device.type == DEVICE
    assert actual.padded().tolist() == expected.padded().tolist()
    assert actual.padded(step_count + 1, 9).tolist() == expected.padded(step_count + 1, 9).tolist()
    assert actual.joined().tolist() == expected.joined().tolist()
    assert (actual[0].labels, actual[0].segments()) == (expected[0].labels, expected[0].segments())


def make_model_and_data(name, rng, step_count):
    if name == "columns":
        return make_chain(rng, 5, columns=[4, 0, 4, 2, 0]), rng.normal(size=(step_count, 7))
    if name == "order 2":
        start = [make_scores(rng, 3), make_scores(rng, 3, 3)]
        chain = lk.Chain(start, lk.HigherOrder(make_scores(rng, 3, 3, 3)), make_scores(rng, 3))
        return chain, make_scores(rng, step_count, 3)
    if name == "crf":
        weights = {"a": {0: 1.0}, "b": {1: 0.7, 2: -0.2}}
        crf = lk.CRF(make_scores(rng, 3), make_scores(rng, 3, 3), weights)
        return crf, [rng.choice(["a", "b", "c"], 2).tolist() for _ in range(step_count)]
    state_count = 66 if "large" in name else 3
    emissions = {
        "symbols": lambda: lk.Categorical(rng.dirichlet(np.ones(5), 3)),
        "large symbols": lambda: lk.Categorical(rng.dirichlet(np.ones(5), 66)),
        "numeric names": lambda: lk.Categorical(rng.dirichlet(np.ones(3), 3), [7, 1, 4]),
        "letters in context": lambda: lk.Categorical(rng.dirichlet(np.ones(2), (3, 2)), "ab"),
        "gaussian": lambda: lk.Gaussian(rng.normal(size=3), rng.random(3) + 0.5),
        "large gaussian": lambda: lk.Gaussian(rng.normal(size=66), rng.random(66) + 0.5),
        "vectors": lambda: lk.Gaussian(rng.normal(size=(3, 2)), rng.random((3, 2)) + 0.5),
        "poisson": lambda: lk.Poisson([1, 3, 9]),
    }[name]()
    model = make_hmm(rng, emissions, state_count)
    values = lk.sample(model, step_count, 0).observations
    if name in {"numeric names", "gaussian", "vectors"}:
        values = values.astype(float)
        values.flat[[1, 4, 5]] = np.nan
    return model, values


DEVICE_SCORED = ["columns", "order 2", "symbols", "numeric names", "gaussian", "vectors"]
DEVICE_SCORED += ["large symbols", "large gaussian"]


@pytest.mark.usefixtures("no_host_decoding")
@pytest.mark.parametrize("name", [*DEVICE_SCORED, "crf", "letters in context", "poisson"])
def test_each_kind_of_model(name):
    lengths = np.array([4, 0, 6]) * SCALE
    model, values = make_model_and_data(name, np.random.default_rng(1), lengths.sum())
    expected = summarize(lk.decode_many(model, values, lengths=lengths))
    from_host = lk.decode_many(model, values, lengths=lengths, device="cuda")
    assert isinstance(from_host[0].states, np.ndarray)
    assert summarize(from_host) == expected
    if name in DEVICE_SCORED:
        tensors = list(to_device(values).split(lengths.tolist()))
        assert summarize(lk.decode_many(model, tensors, device="cuda")) == expected
        assert summarize([lk.decode(model, tensors[2], device="cuda")]) == expected[2:]


@pytest.mark.usefixtures("no_host_decoding")
@pytest.mark.parametrize("state_count", [3, 65])
def test_constraints(state_count):
    rng = np.random.default_rng(2)
    chain = lk.Chain(np.zeros(state_count), rng.normal(size=(state_count, state_count)))
    scores = rng.normal(size=(2, 5, state_count))
    mask = rng.random(scores.shape) < 0.5
    mask[..., 0] = True
    known = [{1: 1}, {0: [1, 2], 2: 2}]
    expected = lk.decode_many(chain, scores, lengths=[5, 3], allowed=mask, forbidden=known)
    assert summarize(expected) != summarize(lk.decode_many(chain, scores, lengths=[5, 3]))
    for convert in (np.asarray, to_device):
        constraints = {"allowed": convert(mask), "forbidden": known}
        actual = lk.decode_many(
            chain, convert(scores), lengths=[5, 3], device="cuda", **constraints
        )
        assert summarize(actual) == summarize(expected)
    constraints = {"allowed": to_device(mask[0]), "forbidden": known[0]}
    path = lk.decode(chain, to_device(scores[0]), device="cuda", **constraints)
    assert summarize([path]) == summarize(expected)[:1]


@pytest.mark.parametrize("state_count", [3, 65])
@pytest.mark.parametrize("value", [-np.inf, np.inf, np.nan, 1e308])
def test_errors_name_the_same_sequence_and_step(state_count, value):
    chain = lk.Chain(np.zeros(state_count), np.zeros((state_count, state_count)))
    scores = np.zeros((3, 4, state_count))
    scores[1:, 2:, : state_count if value < 0 else 1] = value
    errors = []
    for arguments in ({"sequences": scores}, {"sequences": to_device(scores), "device": "cuda"}):
        with pytest.raises(lk.StepError) as caught:
            lk.decode_many(chain, **arguments)
        errors.append((type(caught.value), str(caught.value)))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("name", "value"), [("symbols", 5), ("symbols", -1), ("symbols", 0.5), ("gaussian", np.inf)]
)
def test_an_invalid_observation_names_its_step(name, value):
    model, _ = make_model_and_data(name, np.random.default_rng(3), 9)
    with pytest.raises(lk.ObservationError, match=r"^step 2"):
        lk.decode(model, to_device([0, 1, value, 0]), device="cuda")


def test_rare_cases_are_finished_on_the_host():
    one_way = lk.Chain([0, -np.inf], [[0, 0], [-np.inf, 0]], [0, -np.inf])
    scores = np.array([[[0, 0], [0, 0], [0, 0]], [[0, 0], [-np.inf, 0], [0, -np.inf]]])
    expected = summarize(lk.decode_many(one_way, scores, on_impossible="restart"))
    assert expected[1][2] == [2]
    for values in (scores, to_device(scores)):
        actual = lk.decode_many(one_way, values, on_impossible="restart", device="cuda")
        assert summarize(actual) == expected
    model, _ = make_model_and_data("gaussian", np.random.default_rng(4), 9)
    outliers = [0.0, 1e30, 1.0]
    actual = lk.decode(model, to_device(outliers), device="cuda")
    assert summarize([actual]) == summarize([lk.decode(model, outliers)])


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_UNSPLIT_STEPS", 8)
    monkeypatch.setattr(segments, "MIN_SEGMENT_STEPS", 4)
    monkeypatch.setattr(segments, "MAX_SEGMENT_STEPS", 4 * SCALE**2)
    monkeypatch.setattr(segments, "MAX_BLOCK_STEPS", 24 * SCALE)
    monkeypatch.setattr(segments, "_LOOKAHEAD_SEGMENTS", 0)  # so that blocks need correction


@pytest.mark.usefixtures("short_segments", "no_host_decoding")
@pytest.mark.parametrize("name", ["symbols", "order 2", "letters in context", "large gaussian"])
def test_a_long_sequence_in_segments_and_blocks(name):
    step_count = (27 if "large" in name else 75) * SCALE
    model, values = make_model_and_data(name, np.random.default_rng(5), step_count)
    expected = lk.decode(model, values, allowed={25: 0})
    observations = to_device(values) if name in DEVICE_SCORED else values
    actual = lk.decode(model, observations, allowed={25: 0}, device="cuda")
    assert actual.states.tolist() == expected.states.tolist()
    assert actual.score == pytest.approx(expected.score, rel=1e-14)


@pytest.mark.usefixtures("short_segments", "no_host_decoding")
def test_a_late_observation_corrects_earlier_blocks():
    chain = lk.Chain([0, 0], [[0, -90], [-90, 0]])
    scores = np.zeros((60, 2))
    scores[0] = [1, 0]
    scores[-1] = [0, 5]
    assert lk.decode(chain, to_device(scores), device="cuda").states.tolist() == [1] * 60


@pytest.mark.usefixtures("short_segments")
def test_a_chain_that_never_mixes_is_finished_on_the_host(monkeypatch):
    monkeypatch.setattr(segments, "MAX_REPAIR_ROUNDS", 2)
    monkeypatch.setattr(segments, "MAX_SEGMENT_STEPS", 4)
    chain = lk.Chain([0, 0], [[0, -np.inf], [-np.inf, 0]])
    scores = np.random.default_rng(6).normal(size=(40, 2))
    actual = lk.decode(chain, to_device(scores), device="cuda")
    assert summarize([actual]) == summarize([lk.decode(chain, scores)])


@pytest.mark.usefixtures("no_host_decoding")
def test_a_batch_is_split_to_fit_the_workspace(monkeypatch):
    monkeypatch.setattr(device, "MAX_WORKSPACE_BYTES", 200)
    rng = np.random.default_rng(7)
    chain = make_chain(rng, 3)
    scores = make_scores(rng, 9, 5, 3)
    actual = lk.decode_many(chain, to_device(scores), device="cuda")
    assert summarize(actual) == summarize(lk.decode_many(chain, scores))


def test_a_kernel_that_disagrees_with_the_cpu_is_refused(monkeypatch):
    monkeypatch.setattr(self_test, "_verified_kernels", set())
    monkeypatch.setattr(small.SmallEngine, "trace_back", lambda engine, spans, path: path.zero_())
    with pytest.raises(lk.DeviceError, match="disagree with the CPU"):
        lk.decode(lk.Chain([0, 0], np.zeros((2, 2))), np.zeros((3, 2)), device="cuda")


def test_running_out_of_memory_is_a_device_error(monkeypatch):
    def allocate_engine(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(decoding, "make_engine", allocate_engine)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**29, 2**33))
    with pytest.raises(lk.DeviceError, match=r"out of memory \(0.5 of 8.0 GiB"):
        lk.decode(lk.Chain([0], [[0]]), np.zeros((3, 1)), device="cuda")


CHAIN = lk.Chain([0], [[0]])


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (CHAIN, {"latency": 2}, "Steered"),
        (CHAIN, {"device": "mps"}, "device must be"),
        (lk.Lattice(), {}, "Lattice"),
        (lk.Chain([0], lk.Varying([[[0]]])), {}, "the same at every step"),
        (lk.HMM([1], [[1]], lk.Poisson([1])), {}, "on the host"),
    ],
)
def test_what_the_device_cannot_do_is_named(model, keywords, message):
    with pytest.raises(lk.DeviceError, match=message):
        lk.decode(model, to_device([[0.0]]), **{"device": "cuda"} | keywords)


def test_an_absent_device(monkeypatch):
    monkeypatch.setattr(device, "IS_INTERPRETED", False)
    with pytest.raises(lk.DeviceError, match="'cuda:99', but PyTorch finds"):
        lk.decode(CHAIN, [[0.0]], device="cuda:99")


def test_a_frame_split_by_a_key_gives_the_same_frame():
    pandas = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    model = make_hmm(rng, lk.Gaussian([0, 2, 4], [1, 1, 1]), 3)
    frame = pandas.DataFrame({"key": list("abab"), "x": [0.0, 4, 2, 4]}, index=[7, 5, 3, 1])
    expected = lk.decode_many(model, frame, by="key").to_frame()
    assert lk.decode_many(model, frame, by="key", device="cuda").to_frame().equals(expected)

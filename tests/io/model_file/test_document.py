import json

import numpy as np
import pytest
from scipy import sparse

import likeliest as lk
from tests.models.emissions.cases import BUILT_IN_NAMES, CASES, TRANSITIONS, make_hmm
from tests.paths import FIXTURES

SAVED_MODELS = FIXTURES / "saved_models"
HANDWRITTEN_MODEL = {
    "likeliest": 1,
    "kind": "hmm",
    "states": ["a", "b"],
    "start": [1, 0],
    "transitions": {"kind": "sparse", "moves": [["a", "b", 1], ["b", 0, 1]]},
    "emissions": {"kind": "categorical", "symbols": "xy", "probabilities": [[1, 0], [0, 1]]},
}
_RANDOM = np.random.default_rng(0)
DENSE = np.where(np.eye(3, k=1), -np.inf, _RANDOM.normal(size=(3, 3)))
# The stored 0 is an allowed transition.
SPARSE = sparse.coo_array(([0.0, -0.3, 0.7, 1 / 3], ([0, 1, 2, 2], [1, 2, 0, 2])), (3, 3))
ORDER_2 = lk.HigherOrder(_RANDOM.normal(size=(3, 3, 3)))
CHAINS = {
    "dense": lk.Chain(DENSE[0], DENSE, DENSE[1]),
    "sparse": lk.Chain(DENSE[0], SPARSE),
    "higher order": lk.Chain([DENSE[0], DENSE], ORDER_2),
    "varying": lk.Chain(DENSE[0], lk.Varying([DENSE, DENSE.T] * 3)),
    "varying sparse": lk.Chain(DENSE[0], lk.Varying([SPARSE, DENSE] * 3)),
    "varying higher order": lk.Chain([DENSE[0], DENSE], lk.Varying([ORDER_2] * 6)),
}


def save_and_load(model, path):
    lk.save(model, path)
    return lk.load(path)


@pytest.mark.parametrize("name", [*BUILT_IN_NAMES, "scipy"])
def test_emissions_round_trip_exactly(name, tmp_path):
    emissions, x, _ = CASES[name]
    hmm = make_hmm(emissions, end=[0, 1, 5e-324], states=['é"\n', 2, 0.5], columns=[2, 0, 1])
    loaded = save_and_load(hmm, tmp_path / "model.json.gz")
    assert loaded.states == hmm.states
    assert loaded.end.tolist() == hmm.end.tolist()
    assert loaded.columns.tolist() == [2, 0, 1]
    np.testing.assert_array_equal(loaded.transitions, TRANSITIONS)
    actual, expected = (
        np.take(*model.emissions.score_observations(x, None), axis=0) for model in (loaded, hmm)
    )
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", CHAINS)
def test_transitions_round_trip_exactly(name, tmp_path):
    path = tmp_path / "model.json"
    loaded = save_and_load(CHAINS[name], path)
    for scores in np.random.default_rng(1).normal(0, 3, (10, 6, 3)):
        actual, expected = (lk.decode(model, scores) for model in (loaded, CHAINS[name]))
        assert (actual.labels, actual.score) == (expected.labels, expected.score)
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["likeliest"] == 1


def test_shared_varying_transitions_need_format_2(tmp_path):
    path = tmp_path / "model.json"
    loaded = save_and_load(lk.Chain(DENSE[0], lk.Varying([DENSE], shared=True)), path)
    assert loaded.transitions.shared
    assert json.loads(path.read_text())["likeliest"] == 2


def test_stored_format_1_files_open_and_are_rewritten_unchanged(tmp_path):
    expected_results = json.loads((SAVED_MODELS / "expected.json").read_text())
    assert {path.stem for path in SAVED_MODELS.glob("*.json")} == {"expected", *expected_results}
    for name, (x, expected) in expected_results.items():
        stored_path = SAVED_MODELS / f"{name}.json"
        model = lk.load(stored_path)
        actual = lk.explain(model, x).scores[0] if name == "network" else lk.decode(model, x).score
        assert actual == pytest.approx(expected, rel=1e-12)
        stored = json.loads(stored_path.read_text())
        lk.save(model, tmp_path / "model.json", description=stored.get("description", ""))
        assert json.loads((tmp_path / "model.json").read_text()) == stored, name


@pytest.mark.parametrize("version", [1, 1.0, "1", 2])
def test_handwritten_file_with_byte_order_mark_opens(version, tmp_path):
    path = tmp_path / "model"
    path.write_text(json.dumps(HANDWRITTEN_MODEL | {"likeliest": version}), "utf-8-sig")
    assert lk.decode(lk.load(path), "xyx").labels == ["a", "b", "a"]


def make_scipy_emissions(name):
    return {"emissions": {"kind": "scipy", "distributions": [{"name": name, "parameters": {}}]}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"likeliest": 3}, "format is 3"),
        ({"kind": "rnn"}, "'rnn'"),
        ({"ends": [1, 0]}, "unknown field `ends`"),
        ({"start": [1, None]}, r"start\[1\] is nan"),
        ({"start": "x"}, "start"),
        ({"start": [{}, 1]}, "start"),
        ({"start": [1]}, "states"),
        ({"feature_names": ["x", "y"]}, "feature_names has 2 names"),
        ({"transitions": {"kind": "sparse", "moves": [["a", "c", 1]]}}, "'c', which is not a"),
        ({"transitions": {"kind": "sparse", "moves": [[0, 1, 0.5]] * 2}}, "2 times"),
        ({"emissions": {"kind": "normal"}}, "must be one of 'gaussian', .*not 'normal'"),
        ({"emissions": {"rates": [1, 2]}}, '"kind" of the emissions'),
        ({"emissions": {"kind": "poisson", "rate": [1, 2]}}, "emissions: .*field `rate`"),
        (make_scipy_emissions("test"), "'test' is not"),
        (make_scipy_emissions("t"), "does not take"),
        (b'{"likeliest": 1,\n "kind" "hmm"}', "line 2, column 9"),
        (b"[]", "not a model file"),
        (b'{"likeliest": 1, "likeliest": 1}', "more than once"),
        (b"[" * 100_000, "nested"),
        (b"\x80\x04\x95", "pickle is damaged"),
        (b"\x1f\x8b\x08\x00", "truncated"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_error_names_the_file_and_the_cause(content, message, tmp_path):
    path = tmp_path / "invalid.json"
    if isinstance(content, dict):
        content = json.dumps(HANDWRITTEN_MODEL | content).encode()
    path.write_bytes(content)
    with pytest.raises(lk.ModelError, match=f"invalid.json: .*{message}"):
        lk.load(path)

import struct
from importlib.util import find_spec

import numpy as np
import pytest

import likeliest as lk
from benchmarks import chunking
from likeliest.converters.crfsuite import read_crfsuite

pytestmark = pytest.mark.skipif(not find_spec("pycrfsuite"), reason="needs the peers extra")
WEIGHTS_OFFSET_POSITION = 28


@pytest.fixture(scope="module")
def task():
    rng = np.random.default_rng(0)
    labels = [rng.choice(["é", "B", "C"], rng.integers(1, 9)).tolist() for _ in range(60)]

    def make_step(label):
        return {
            "w": label if rng.random() < 0.6 else "?",
            "k:ey": "v:w",
            "size": rng.normal() + (label == "B"),
            "on": label != "C",
        }

    return [list(map(make_step, sequence_labels)) for sequence_labels in labels], labels


@pytest.fixture(scope="module")
def content(task, tmp_path_factory):
    path = tmp_path_factory.mktemp("crfsuite") / "model"
    chunking.train_crfsuite(*task, path)
    return path.read_bytes()


def test_imported_model_agrees_with_crfsuite(task, tmp_path):
    tagger, _ = chunking.train_crfsuite(*task, tmp_path / "model")
    model = lk.from_crfsuite(tmp_path / "model")
    assert lk.load(tmp_path / "model").features == model.features
    nested_sequences = [
        [{"w": ["B", "C"], "k": {"ey": {"v": "w"}}}, {}, {"w:B": 2, "new": "x"}],
        [["w:B"], ["on", "on"]],
    ]
    for steps in task[0] + nested_sequences:
        path = lk.decode(model, steps)
        assert path.labels == tagger.tag(steps)
        probability = np.exp(path.score - lk.log_likelihood(model, steps))
        assert probability == pytest.approx(tagger.probability(path.labels))
        posterior = lk.posteriors(model, steps)[0, 1]
        assert posterior == pytest.approx(tagger.marginal(model.states[1], 0))


def test_fit_reaches_the_objective_of_crfsuite(task, tmp_path):
    sequences, labels = task

    def compute_crfsuite_loss(sequences):
        settings = {"delta": 1e-9, "epsilon": 1e-9}
        _, trainer = chunking.train_crfsuite(sequences, labels, tmp_path / "model", **settings)
        return trainer.logparser.last_iteration["loss"]

    result = lk.fit_crf(sequences, labels, tolerance=1e-10)
    assert result.converged
    assert -result.history[-1] <= compute_crfsuite_loss(sequences) + 1e-5
    # CRFsuite drops a weight whose feature values have a negative sum, so the two objectives have
    # the same parameters only with positive values.
    positive = [
        [step | {"size": abs(step["size"]), "on": 1} for step in steps] for steps in sequences
    ]
    loss = -lk.fit_crf(positive, labels).history[-1]
    assert loss == pytest.approx(compute_crfsuite_loss(positive), abs=1e-3)


def test_truncated_or_foreign_file_is_rejected_with_the_cause(content):
    for damaged, cause in [
        (content[:-1], f"its header says {len(content):,}"),
        (content[:20], "buffer of at least 40 bytes"),
        (b'{"format": 1}', "it starts with"),
        (content.replace(b"FOMC", b"SOMC"), "its type is b'SOMC'"),
        (content.replace(b"CQDB", b"XXXX"), "no table of 3 names"),
    ]:
        with pytest.raises(lk.ModelError, match=f"not a CRFsuite model, or is damaged: .*{cause}"):
            read_crfsuite(damaged)


@pytest.mark.parametrize("field_offset", [0, 4, 8], ids=["type", "source", "target"])
def test_weight_with_an_invalid_index_is_not_dropped(content, field_offset):
    damaged = bytearray(content)
    (weights_offset,) = struct.unpack_from("<I", content, WEIGHTS_OFFSET_POSITION)
    struct.pack_into("<I", damaged, weights_offset + 12 + field_offset, 1000)
    with pytest.raises(lk.ModelError, match="weight 0 has an invalid type, feature or label"):
        read_crfsuite(bytes(damaged))


def test_any_changed_byte_gives_a_usable_model_or_a_model_error(content):
    rng = np.random.default_rng(0)
    outcomes = set()
    for position in [*range(100), *rng.integers(len(content), size=200)]:
        damaged = bytearray(content)
        damaged[position] = rng.integers(256)
        try:
            model = read_crfsuite(bytes(damaged))
        except lk.ModelError:
            outcomes.add("rejected")
        else:
            assert len(lk.decode(model, [["w:B"], ["on"]])) == 2
            outcomes.add("loaded")
    assert outcomes == {"rejected", "loaded"}

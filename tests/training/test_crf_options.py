"""Dense vectors, the scale of features, the L1 penalty and tag constraints."""

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from likeliest.training.crf import Objective
from likeliest.training.data import make_labelled_data

BOTH_MODELS = pytest.mark.parametrize("fit", [lk.fit_crf, lk.fit_memm])


def make_dense_data(sequence_count=40):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=(sequence_count, 4)).repeat(2, axis=1)
    return random.normal(size=(sequence_count, 8, 5)) + np.eye(3, 5)[labels], labels


def as_dicts(vectors):
    return [[{str(j): value for j, value in enumerate(row)} for row in rows] for rows in vectors]


@BOTH_MODELS
def test_dense_vectors_equal_dicts_of_numbers(fit, tmp_path):
    vectors, labels = make_dense_data()
    vectors[0, 0, 1] = np.nan
    expected = fit(as_dicts(vectors.tolist()), labels, tolerance=1e-9)
    frame = pd.DataFrame(vectors.reshape(-1, 5), columns=list("01234"))
    frame = frame.assign(key=np.arange(40).repeat(8), tag=labels.ravel())
    for result in (
        fit(vectors, labels, tolerance=1e-9),
        fit(vectors.tolist(), labels, tolerance=1e-9),
        fit(vectors.reshape(-1, 5), labels.ravel(), lengths=[8] * 40, tolerance=1e-9),
        fit(frame, "tag", by="key", tolerance=1e-9),
    ):
        assert result.converged
        assert result.history[-1] == pytest.approx(expected.history[-1], rel=1e-7)
        lk.save(result.model, tmp_path / "model.json")
        np.testing.assert_allclose(
            lk.decode_many(lk.load(tmp_path / "model.json"), vectors).scores,
            lk.decode_many(expected.model, as_dicts(vectors.tolist())).scores,
            rtol=1e-3,
        )


def test_invalid_vector_is_located():
    vectors, labels = make_dense_data(3)
    model = lk.fit_crf(vectors, labels).model
    with pytest.raises(lk.ObservationError, match=r"step 0: .* each of 5 features"):
        lk.decode(model, vectors[0, :, :4])
    for value, message in ((np.inf, "is not finite"), (1e200, "too large to fit")):
        vectors[1, 2, 3] = value
        with pytest.raises(lk.ObservationError, match=f"sequence 1, step 2: .*{message}"):
            lk.fit_crf(vectors, labels)


@BOTH_MODELS
@pytest.mark.parametrize("convert", [np.asarray, as_dicts])
def test_scales_and_offsets_of_features_do_not_change_the_unpenalized_optimum(fit, convert):
    vectors, labels = make_dense_data()
    vectors[..., -1] = 1
    expected = fit(convert(vectors), labels, l2=0)
    result = fit(convert(vectors * [1e7, 1e-7, 1, 1, 1] + [0, 0, 1e5, 0, 0]), labels, l2=0)
    assert result.converged
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, abs=0.05)


@pytest.mark.parametrize("l1", [0, 0.5])
def test_large_uninformative_feature_does_not_stop_the_optimizer(l1):
    vectors, labels = make_dense_data()
    steps = [[{"word": f"w{row.argmax()}"} for row in rows] for rows in vectors]
    expected = lk.fit_crf(steps, labels, l1=l1).history[-1]
    random = np.random.default_rng(0)
    steps = [[step | {"offset": random.uniform(0, 2e5)} for step in rows] for rows in steps]
    result = lk.fit_crf(steps, labels, l1=l1)
    assert result.converged
    assert result.history[-1] > expected - 0.01
    assert not lk.fit_crf(steps, labels, l1=l1, iterations=3).converged


def test_l1_penalty_reaches_the_optimum_of_crfsuite(tmp_path):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    vectors, labels = make_dense_data()
    steps = [[[f"{j}={round(v)}" for j, v in enumerate(row)] for row in rows] for rows in vectors]
    trainer = pycrfsuite.Trainer(verbose=False)
    for rows, tags in zip(steps, labels.astype(str).tolist(), strict=True):
        trainer.append(rows, tags)
    trainer.set_params({"c1": 2.0, "c2": 0.1, "feature.possible_transitions": True, "delta": 1e-9})
    trainer.train(str(tmp_path / "model"))
    result = lk.fit_crf(steps, labels, l1=2, l2=0.1, tolerance=1e-9)
    assert result.converged
    assert -result.history[-1] == pytest.approx(trainer.logparser.last_iteration["loss"], rel=1e-6)
    assert result.parameters == trainer.logparser.last_iteration["active_features"]
    assert result.model.weights.values.all()
    assert np.diff(result.model.weights.offsets).all()


TAGS = [["O", "B-X", "I-X", "E-X"], [], ["S-X", "O"], ["B-X", "E-X", "S-X"]]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("model_class", [lk.CRF, lk.MEMM])
def test_constrained_objective_agrees_with_decoding_and_finite_differences(model_class, order):
    random = np.random.default_rng(0)
    sequences = [random.normal(size=(len(tags), 2)) for tags in TAGS]
    objective = Objective(model_class, make_labelled_data(sequences, TAGS), order, 0, 1, "bioes")
    parameters, direction = random.normal(size=(2, objective.parameter_count))
    value, gradient = objective.evaluate(parameters)
    model = objective.make_model(parameters)
    expected = -sum(
        lk.decode(model, steps, allowed=dict(enumerate(tags))).score
        for steps, tags in zip(sequences, TAGS, strict=True)
    )
    if model_class is lk.CRF:
        expected += lk.log_likelihood(model, sequences)
    assert value == pytest.approx(expected)
    upper, lower = (objective.evaluate(parameters + size * direction)[0] for size in (1e-5, -1e-5))
    assert (upper - lower) / 2e-5 == pytest.approx(gradient @ direction, rel=1e-6)


def test_constraints_reject_ill_formed_labels_and_predictions():
    steps = [[[tag] for tag in tags] for tags in TAGS]
    model = lk.fit_crf(steps, TAGS, constraints="bioes").model
    assert lk.decode(model, [["B-X"]]).labels[0] in {"O", "S-X"}
    for tags, message in (
        (["O", "E-X"], "step 1: .*'E-X' cannot follow 'O'"),
        (["I-X", "E-X"], "step 0: .*'I-X' cannot start"),
        (["O", "B-X"], "step 1: .*'B-X' cannot end"),
    ):
        with pytest.raises(lk.ObservationError, match=f"sequence 2, {message}"):
            lk.fit_crf(steps, [*TAGS[:2], tags, TAGS[3]], constraints="bioes")
    with pytest.raises(ValueError, match="constraints must be"):
        lk.fit_crf(steps, TAGS, constraints="iob")

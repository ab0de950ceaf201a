from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from benchmarks import chunking
from likeliest.training.crf import Objective
from likeliest.training.data import make_labelled_data
from tests.reference.crf import make_random_steps

needs_crfsuite = pytest.mark.skipif(not find_spec("pycrfsuite"), reason="needs the peers extra")


@pytest.mark.parametrize("model_class", [lk.CRF, lk.MEMM])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_objective_agrees_with_decoding_and_gradient_with_finite_differences(model_class, order):
    rng = np.random.default_rng(order)
    sequences = [make_random_steps(rng, length) for length in (1, 6, 0, 2, 5)]
    labels = [rng.integers(3, size=len(steps)).tolist() for steps in sequences]
    l2 = 0.3
    objective = Objective(model_class, make_labelled_data(sequences, labels), order, l2, 1)
    parameters = rng.normal(size=objective.parameter_count)
    value, gradient = objective.evaluate(parameters)

    model = objective.make_model(parameters)
    expected = l2 * parameters @ parameters
    for steps, states in zip(sequences, labels, strict=True):
        expected += lk.log_likelihood(model, steps)
        expected -= lk.decode(model, steps, allowed=dict(enumerate(states))).score
    assert value == pytest.approx(expected)

    epsilon = 1e-5
    for direction in rng.normal(size=(5, len(parameters))):
        upper_value, _ = objective.evaluate(parameters + epsilon * direction)
        lower_value, _ = objective.evaluate(parameters - epsilon * direction)
        slope = (upper_value - lower_value) / (2 * epsilon)
        assert slope == pytest.approx(gradient @ direction, rel=1e-6)


@pytest.mark.parametrize("fit", [lk.fit_crf, lk.fit_memm])
def test_missing_values_are_absent_features(fit):
    steps = [{"word": "the", "size": 3.0}, {"word": "Nile"}, {"size": 1.0}]
    labels = [["other", "name", "other"]]
    expected = fit([steps], labels)
    with_missing = [{"word": pd.NA, "size": np.nan} | step for step in steps]
    for sequence in (with_missing, pd.DataFrame(steps)):
        result = fit([sequence], labels)
        assert (result.model.features, result.history) == (
            expected.model.features,
            expected.history,
        )
    assert not expected.model.weights.values.flags.writeable


def test_missing_label_is_located():
    with pytest.raises(lk.ObservationError, match="sequence 1, step 0: the label is missing"):
        lk.fit_crf([[["a"]], [["b"], ["a"]]], [["x"], [None, "y"]])


@needs_crfsuite
def test_chunking_agrees_with_crfsuite(shared, tmp_path):
    def read_sentences(part):
        sequences, labels = chunking.read_task(shared / f"data/text/conll2000-{part}.txt.gz")
        return sequences[:500], labels[:500]

    sequences, labels = read_sentences("train")
    test_sequences, test_labels = read_sentences("test")
    tagger, trainer = chunking.train_crfsuite(sequences, labels, tmp_path / "crf")
    crfsuite_labels = list(map(tagger.tag, test_sequences))
    imported_paths = lk.decode_many(lk.from_crfsuite(tmp_path / "crf"), test_sequences)
    assert [path.labels for path in imported_paths] == crfsuite_labels

    result = lk.fit_crf(sequences, labels)
    assert -result.history[-1] == pytest.approx(trainer.logparser.last_iteration["loss"], rel=1e-4)
    predicted_labels = [path.labels for path in lk.decode_many(result.model, test_sequences)]
    expected_f1 = chunking.compute_f1(crfsuite_labels, test_labels)
    assert chunking.compute_f1(predicted_labels, test_labels) == pytest.approx(expected_f1, abs=0.2)

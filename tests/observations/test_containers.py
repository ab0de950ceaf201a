"""Every container of the same data gives the same result in every public function."""

from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk
from tests.observations.containers import (
    Tensor,
    make_frames,
    make_masked_array,
    make_row_lists,
    make_scalar_containers,
    make_vector_containers,
)

START = [0.6, 0.4]
TRANSITIONS = [[0.8, 0.2], [0.3, 0.7]]
STEP_COUNT = 14
LENGTHS = [5, 6, 3]
SYMBOL_PROBABILITIES = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]


def score_present_values(values):
    values = np.asarray(values, float)
    assert not np.isnan(values).any()
    return -((values.reshape(-1, 1) - [0, 3]) ** 2)


# The emissions, and the family under which fit_hmm takes the same data.
FAMILIES = {
    "gaussian": (lk.Gaussian([0, 3], [1, 2]), "gaussian"),
    "poisson": (lk.Poisson([1, 6]), "poisson"),
    "words": (lk.Categorical(SYMBOL_PROBABILITIES, ["run", "sit", "walk"]), "categorical"),
    "letters": (lk.Categorical(SYMBOL_PROBABILITIES, "abc"), "categorical"),
    "integer symbols": (lk.Categorical(SYMBOL_PROBABILITIES, [2, 1, 7]), "categorical"),
    "vectors": (lk.Gaussian([[0, 1], [3, -1]], [[1, 2], [2, 1]]), "gaussian"),
    "count vectors": (lk.Poisson([[1, 4], [6, 1]]), "poisson"),
}


def sample_problem(family, seed):
    """Return a model, and a sample of it as lists in which a fifth of the values are None."""
    model = lk.HMM(START, TRANSITIONS, FAMILIES[family][0], states=["low", "high"])
    values = np.array(lk.sample(model, STEP_COUNT, seed=seed)[0].tolist(), object)
    is_missing = np.random.default_rng(seed).random(values.shape) < 0.2
    is_missing[[0, 5, 11]] = False
    is_missing.flat[3] = True
    values[is_missing] = None
    return model, values.tolist()


def make_containers(values):
    if isinstance(values[0], list):
        return make_vector_containers(values) | make_row_lists(values)
    return make_scalar_containers(values)


def summarize_fit(fit):
    return fit.log_likelihood, fit.observations, fit.model.transitions.tolist()


def run_stream(model, container):
    stream = lk.Stream(model)
    return np.concatenate([stream.push(container), stream.finish()]).tolist(), stream.score


def run_sequence_functions(model, container):
    path = lk.decode(model, container)
    return {
        "decode": (path.labels, path.score),
        "push": run_stream(model, container),
        "states": list(lk.Stream(model).states(container)),
        "decode_many": lk.decode_many(model, [container, container]).scores.tolist(),
        "decode_many lengths": lk.decode_many(model, container, lengths=LENGTHS).scores.tolist(),
        "log_likelihood": lk.log_likelihood(model, container),
        "posteriors": lk.posteriors(model, container).tolist(),
        "posteriors lengths": lk.posteriors(model, container, lengths=LENGTHS).tolist(),
        "confidence": lk.confidence(model, container, path).tolist(),
        "guarantees": str(lk.guarantees(model, 3, observations=container)),
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", FAMILIES)
def test_one_sequence_with_a_model(family, seed):
    model, values = sample_problem(family, seed)
    expected = run_sequence_functions(model, values)
    expected_fit = summarize_fit(lk.fit(model, values, iterations=2))
    for name, container in make_containers(values).items():
        assert run_sequence_functions(model, container) == expected, name
        assert summarize_fit(lk.fit(model, container, iterations=2)) == expected_fit, name


@pytest.mark.parametrize("family", FAMILIES)
def test_one_sequence_without_a_model(family):
    _, values = sample_problem(family, 2)
    is_vector = isinstance(values[0], list)
    containers = make_vector_containers(values) if is_vector else make_scalar_containers(values)
    results = {
        name: summarize_fit(
            lk.fit_hmm(container, 2, FAMILIES[family][1], restarts=1, iterations=2, threads=1)
        )
        for name, container in containers.items()
    }
    assert results == dict.fromkeys(results, results["pandas" if is_vector else "pandas column"])


def test_an_emission_function_receives_no_missing_value():
    model = lk.HMM(START, TRANSITIONS, score_present_values)
    _, values = sample_problem("gaussian", 0)
    expected = lk.decode(model, values).score, lk.log_likelihood(model, values)
    for name, container in make_scalar_containers(values).items():
        actual = lk.decode(model, container).score, lk.log_likelihood(model, container)
        assert actual == expected, name


@pytest.mark.parametrize("seed", range(2))
def test_rows_of_log_scores(seed):
    rng = np.random.default_rng(seed)
    chain = lk.Chain([0, 0], rng.normal(size=(2, 2)))
    rows = rng.normal(size=(STEP_COUNT, 2)).tolist()
    rows[4] = [None, None]
    expected = run_sequence_functions(chain, rows)
    for name, container in make_containers(rows).items():
        assert run_sequence_functions(chain, container) == expected, name
    rows[4] = [1.0, None]
    for container in make_containers(rows).values():
        with pytest.raises(lk.ObservationError, match="step 4"):
            lk.decode(chain, container)


def make_batches(values):
    """Every form of the batch that splits ``values`` by LENGTHS, as (container, keywords)."""
    offsets = np.cumsum([0, *LENGTHS])
    parts = [values[start:stop] for start, stop in pairwise(offsets)]
    part_containers = [make_containers(part) for part in parts]
    names = list(part_containers[0])
    batches = {name: ([part[name] for part in part_containers], {}) for name in names}
    rotations = zip(part_containers, ("pandas", "masked", "arrow"), strict=True)
    batches["mixed"] = [part.get(name, part.get(f"{name} column")) for part, name in rotations], {}
    batches["lists"] = parts, {}
    batches["series of lists"] = pd.Series(parts), {}
    padded = [part + [values[0]] * (max(LENGTHS) - len(part)) for part in parts]
    batches["padded lists"] = padded, {"lengths": LENGTHS}
    batches["padded masked"] = (
        make_masked_array(padded, np.ravel(values[0])[0]),
        {"lengths": LENGTHS},
    )
    batches["concatenated"] = values, {"lengths": pl.Series(LENGTHS)}
    batches["keyed"] = values, {"by": np.repeat([7, 3, 5], LENGTHS)}
    columns = np.array(values, object).reshape(STEP_COUNT, -1).T.tolist()
    columns = {f"x{index}": column for index, column in enumerate(columns)}
    keys = np.repeat(["b", "a", "c"], LENGTHS).tolist()
    for name, frame in make_frames({"id": keys} | columns).items():
        batches[f"{name} by"] = frame, {"by": "id"}
    return batches


def run_batch_functions(model, container, keywords):
    paths = lk.decode_many(model, container, **keywords)
    return {
        "decode_many": (paths.joined().tolist(), paths.scores.tolist()),
        "log_likelihood": lk.log_likelihood(model, container, **keywords),
        "posteriors": lk.posteriors(model, container, **keywords).tolist(),
        "confidence": lk.confidence(model, container, paths, **keywords).tolist(),
        "fit": summarize_fit(lk.fit(model, container, iterations=2, **keywords)),
    }


@pytest.mark.parametrize("family", ["gaussian", "words", "integer symbols", "vectors"])
def test_a_batch(family):
    model, values = sample_problem(family, 3)
    expected = run_batch_functions(model, values, {"lengths": LENGTHS})
    assert expected["log_likelihood"] != lk.log_likelihood(model, values)
    for name, (container, keywords) in make_batches(values).items():
        assert run_batch_functions(model, container, keywords) == expected, name


@pytest.mark.parametrize("states", [[1, 0], [1, 2], ["b", "a"], [True, False]])
def test_labels(states):
    rng = np.random.default_rng(0)
    indices = rng.integers(0, 2, STEP_COUNT)
    values = rng.normal(3.0 * indices)
    labels = [None if step % 5 == 4 else states[index] for step, index in enumerate(indices)]

    def fit_labels(container):
        fit = lk.fit_hmm(values, labels=container, iterations=2)
        return summarize_fit(fit), lk.decode(fit.model, values).labels

    expected = fit_labels(labels)
    assert set(expected[1]) == set(states)
    containers = make_scalar_containers(labels)
    for name, container in containers.items():
        assert fit_labels(container) == expected, name


def test_masks_of_allowed_states():
    model, values = sample_problem("gaussian", 4)
    mask = np.random.default_rng(0).random((STEP_COUNT, 2)) < 0.6
    mask[:, 0] |= ~mask[:, 1]
    expected = lk.decode(model, values, allowed=mask).labels
    assert expected != lk.decode(model, values).labels
    frames = make_frames({"high": mask[:, 1].tolist(), "low": mask[:, 0].tolist()})
    for name, container in (frames | {"list": mask.tolist(), "tensor": Tensor(mask)}).items():
        assert lk.decode(model, values, allowed=container).labels == expected, name

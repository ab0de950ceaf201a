"""The keys and tags of the model file are stored data: they never change."""

import json

import numpy as np
import pytest
from scipy import sparse, stats

import likeliest as lk

START = [0.5, 0.5]
TRANSITIONS = [[0.9, 0.1], [0.2, 0.8]]
CHAIN_KEYS = {"description", "states", "start", "transitions", "end", "columns"}

# The keys of each object, by its "kind" or, where it has none, by the key that holds it.
EXPECTED_KEYS = {
    "hmm": {"likeliest", *CHAIN_KEYS, "emissions", "feature_names"},
    "chain": {"likeliest", *CHAIN_KEYS},
    "crf": {"likeliest", *CHAIN_KEYS - {"columns"}, "weights"},
    "memm": {"likeliest", *CHAIN_KEYS - {"columns"}, "weights"},
    "weights": {"features", "counts", "states", "values"},
    "lattice": {"likeliest", "description"},
    "network": {"likeliest", "description", "weights", "variables", "potentials"},
    "variables": {"name", "title", "states", "parents", "table"},
    "potentials": {"variables", "table"},
    "dynamic-network": {"likeliest", "description", "suffixes", "first", "two_slices"},
    "sparse": {"moves"},
    "higher-order": {"table"},
    "varying": {"matrices", "shared"},
    "categorical": {"symbols", "unseen", "missing", "weights", "probabilities"},
    "gaussian": {"means", "variances"},
    "gaussian-mixture": {"weights", "means", "variances"},
    "poisson": {"rates"},
    "geometric": {"p"},
    "negative-binomial": {"n", "p"},
    "bernoulli": {"p"},
    "multinomial": {"probabilities", "trials"},
    "gamma": {"shapes", "scales", "zero_probabilities"},
    "log-normal": {"mu", "sigma", "zero_probabilities"},
    "exponential": {"rates"},
    "student-t": {"means", "scales", "degrees_of_freedom"},
    "von-mises": {"means", "concentrations"},
    "autoregressive": {"intercepts", "coefficients", "variances"},
    "tied-gaussian": {"means", "covariance"},
    "independent": {"columns"},
    "columns": {"name", "emissions"},
    "scipy": {"distributions"},
    "distributions": {"name", "parameters"},
    "parameters": {"df"},
}


def make_models_with_every_key():
    for emissions in (
        lk.Categorical(TRANSITIONS, "ab", unseen="missing", missing="?", weights=True),
        lk.Gaussian([0, 1], 1),
        lk.GaussianMixture(TRANSITIONS, np.eye(2), 1),
        lk.Poisson([1, 2]),
        lk.Geometric([0.5, 0.2]),
        lk.NegativeBinomial([1, 2], [0.5, 0.2]),
        lk.Bernoulli([0.5, 0.2]),
        lk.Gamma([1, 2], 1, 0.1),
        lk.LogNormal([1, 2], 1, 0.1),
        lk.Exponential([1, 2]),
        lk.StudentT([1, 2], 1, 3),
        lk.VonMises([1, 2], 1),
        lk.Autoregressive([1, 2], [0.5, 0.2], 1),
        lk.TiedGaussian([1, 2], 1),
        lk.Independent({"value": lk.Poisson([1, 2])}),
        [stats.t(3), stats.t(4)],
    ):
        yield lk.HMM(
            START, TRANSITIONS, emissions, [1, 1], "xy", columns=[1, 0], feature_names=["value"]
        )
    yield lk.HMM(START, TRANSITIONS, lk.Multinomial(TRANSITIONS, 5))
    yield lk.Chain(START, sparse.csr_array(TRANSITIONS), [0, 0], "xy", columns=[1, 0])
    yield lk.Chain([START, TRANSITIONS], lk.HigherOrder([TRANSITIONS] * 2))
    yield lk.Chain(START, lk.Varying([TRANSITIONS], shared=True))
    for model_class in (lk.CRF, lk.MEMM):
        yield model_class(START, TRANSITIONS, {"word": {"x": 1}}, [0, 0], "xy")
    yield lk.Lattice()
    yield lk.Network(
        {"a": "xy", "b": "xy"},
        {"b": ["a"]},
        {"a": START, "b": TRANSITIONS},
        weights=True,
        potentials=[(["a"], [1, 2])],
        titles={"a": "A"},
    )
    two_slices = lk.Network(
        {"a0": "xy", "at": "xy"}, {"at": ["a0"]}, {"a0": START, "at": np.eye(2)}
    )
    yield lk.DynamicNetwork(None, two_slices, ("0", "t"))


def collect_keys(value, parent_key, keys_by_object):
    if isinstance(value, dict):
        keys_by_object.setdefault(value.get("kind", parent_key), set()).update(
            value.keys() - {"kind"}
        )
        for key, item in value.items():
            collect_keys(item, key, keys_by_object)
    elif isinstance(value, list):
        for item in value:
            collect_keys(item, parent_key, keys_by_object)


def test_written_keys_are_the_pinned_keys(tmp_path):
    path = tmp_path / "model.json"
    keys_by_object = {}
    for model in make_models_with_every_key():
        lk.save(model, path, description="text")
        collect_keys(json.loads(path.read_text()), None, keys_by_object)
        assert type(lk.load(path)) is type(model)
    assert keys_by_object == EXPECTED_KEYS


@pytest.mark.parametrize(("feature_names", "version"), [(None, 1), (("speed", 7), 2)])
def test_only_feature_names_need_format_2(feature_names, version, tmp_path):
    path = tmp_path / "model.json"
    emissions = lk.Gaussian(np.eye(2), 1)
    lk.save(lk.HMM(START, TRANSITIONS, emissions, feature_names=feature_names), path)
    assert json.loads(path.read_text())["likeliest"] == version
    assert lk.load(path).feature_names == feature_names

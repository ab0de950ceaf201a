import copy
import pickle

import numpy as np
import pytest

import likeliest as lk
from tests.paths import EXAMPLES
from tests.reference.networks import assert_same_tables


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"a": "x", "b": "x"}, {"a": ["b"], "b": ["a"]}), "cycle"),
        (({"abc": "x"}, {"abc": ["abd"]}), "'abd'.* the nearest is 'abc'"),
        (({"a": "xx"},), "'x' more than once"),
        (({"a": ""},), "no states"),
        (({"a": "xy"}, None, {}), "'a' has no table"),
        (({"a": "xy"}, None, {"a": [0.5, 0.4]}), "sums to 0.9"),
        (({"a": "xy", "b": "xy"}, {"b": ["a"]}, {"a": [1, 0], "b": [1, 0]}), r"\(2, 2\)"),
        ((dict.fromkeys(range(30), "xy"), {0: range(1, 30)}), "more than the limit"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(lk.ModelError, match=message):
        lk.Network(*arguments)


def test_a_network_is_immutable():
    table = np.array([0.2, 0.8])
    network = lk.Network({"a": "xy"}, None, {"a": table}, potentials=[("a", table)])
    table[:] = 0.5
    assert network.tables["a"].tolist() == [0.2, 0.8]
    uniform_table = lk.Network({"a": "xy"}).tables["a"]
    for array in (network.tables["a"], network.potentials[0][1], uniform_table):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    dynamic = lk.DynamicNetwork(None, lk.load(EXAMPLES / "umbrella.bif"))
    for mapping in (
        network.states,
        network.parents,
        network.tables,
        network.titles,
        dynamic.states,
    ):
        with pytest.raises(TypeError):
            mapping["a"] = ()
    for model in (network, dynamic):
        with pytest.raises(AttributeError, match="immutable"):
            model.variables = ()


def test_a_copy_has_every_argument():
    network = lk.Network(
        {"a": "xy", "b": "uv"},
        {"b": ["a"]},
        {"a": [1, 3], "b": [[1, 2], [3, 4]]},
        weights=True,
        potentials=[(["b"], [5, 1])],
        titles={"a": "Alpha"},
    )
    expected = lk.explain(network, {"Alpha": "x"})
    assert list(pickle.loads(pickle.dumps(expected))) == list(expected)
    for duplicate in (pickle.loads(pickle.dumps(network)), copy.replace(network)):
        assert_same_tables(duplicate, network)
        assert lk.explain(duplicate, {"Alpha": "x"}).scores[0] == expected.scores[0] == np.log(5)


def test_a_fit_is_not_accepted_as_a_network():
    fit = lk.fit(lk.Network({"a": "xy"}), [{"a": "x"}])
    with pytest.raises(TypeError, match=r"\.model"):
        lk.explain(fit, {})

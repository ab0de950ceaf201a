import functools
import pickle
import sys
from collections import OrderedDict, deque
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pytest
from scipy import sparse, stats

import likeliest as lk
from tests.fixtures.released import cases
from tests.io.checkpoint.conftest import (
    assert_same_result,
    list_released_files,
    read_expected_results,
    read_released_files,
)

CHAIN = lk.Chain([0, 0], [[0, -1], [-1, 0]])


class Session:
    def __init__(self, model):
        self.models = [model]
        self.parent = self


class NamedChain(lk.Chain):
    pass


class NamedStream(lk.Stream):
    pass


@pytest.mark.parametrize("name", list_released_files("objects/"))
def test_released_object_gives_released_results(name, load_bytes, reload_pickle):
    expected = read_expected_results()[name]
    content = read_released_files()[name]
    has_function = "function" in name
    value = load_bytes(content, trusted=has_function)
    values = [value, load_bytes(content, trusted=True)]
    values += [reload_pickle(value, protocol, trusted=has_function) for protocol in (2, 5)]
    for item in values:
        assert_same_result(cases.summarize_object(item, expected["kind"]), expected["result"])


@pytest.mark.parametrize(
    ("name", "function_name"),
    [
        ("objects/emission_function.pickle", "score_distances"),
        ("objects/varying_function.pickle", "get_step_matrix"),
        ("streams/emission_function-exact-pushed.pickle", "score_distances"),
    ],
)
def test_function_needs_trusted(name, function_name, load_bytes):
    with pytest.raises(lk.ModelError, match=rf"cases\.{function_name}.*trusted=True"):
        load_bytes(read_released_files()[name])


def test_untrusted_module_is_not_imported(load_bytes, tmp_path, monkeypatch):
    (tmp_path / "user_scores.py").write_text("def make_offset():\n    return 5\n")
    monkeypatch.syspath_prepend(tmp_path)
    # ``["likeliest", user_scores.make_offset()]``
    content = b"\x80\x02](Vlikeliest\ncuser_scores\nmake_offset\n)Re."
    with pytest.raises(lk.ModelError, match=r"user_scores\.make_offset"):
        load_bytes(content)
    assert "user_scores" not in sys.modules
    assert load_bytes(content, trusted=True) == ["likeliest", 5]
    del sys.modules["user_scores"]


def test_missing_function_is_named(load_bytes):
    content = read_released_files()["objects/emission_function.pickle"]
    with pytest.raises(lk.ModelError, match=r"cannot import .*cases\.score_DISTANCES"):
        load_bytes(content.replace(b"score_distances", b"score_DISTANCES"), trusted=True)


def test_source_text_of_a_distribution_is_not_executed(load_bytes):
    content = read_released_files()["objects/scipy.pickle"]
    assert b"def _parse_args(" in content
    model = load_bytes(content.replace(b"def _parse_args(", b"not valid Python"))
    assert model.emissions.distributions[1].args == (3,)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (Session(CHAIN), "Session"),
        (NamedStream(CHAIN), "NamedStream"),
        (functools.partial(max, 1), "functools.partial"),
        (lk.save, "save"),
        (lk.Files("table.csv"), "Files"),
        (np.zeros(1, [("count", int)]), "numpy.dtype"),
        (np.ma.array([1]), "numpy.ma"),
        (stats.rv_histogram(([1], [0, 1]))(), "rv_histogram"),
    ],
)
def test_type_outside_the_allowlist_needs_trusted(value, name, reload_pickle):
    with pytest.raises(lk.ModelError, match=f"{name}.*trusted=True"):
        reload_pickle([CHAIN, value])
    assert type(reload_pickle([CHAIN, value], trusted=True)[1]) is type(value)


def test_shared_and_cyclic_references_are_kept(reload_pickle):
    session, model = reload_pickle((Session(CHAIN), CHAIN), trusted=True)
    assert session.parent is session
    assert session.models[0] is model
    items = [CHAIN]
    items.append(items)
    restored = reload_pickle(items)
    assert restored[1] is restored


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_library_values_round_trip(protocol, reload_pickle):
    values = [
        b"", Decimal("1.5"), Fraction(1, 3), UUID(int=5), OrderedDict(a=1), deque([1], 3), deque(),
        np.str_(""), np.bool_(True), np.timedelta64(3, "ms"), lk.Candidates(["a"]),
    ]  # fmt: skip
    transposed = np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2)
    matrices = [
        cls(np.tri(2, 3)) for cls in (sparse.coo_array, sparse.csc_matrix, sparse.csr_array)
    ]
    _, restored, array, restored_matrices = reload_pickle(
        [CHAIN, values, transposed, matrices], protocol
    )
    assert repr(restored) == repr(values)
    assert array.tolist() == transposed.tolist()
    for matrix in restored_matrices:
        assert matrix.toarray().tolist() == np.tri(2, 3).tolist()


@pytest.mark.parametrize("name", ["network", "categorical", "context_emissions"])
def test_pickle_load_of_a_released_model_points_to_load(name):
    content = read_released_files()[f"objects/{name}.pickle"]
    with pytest.raises(ValueError, match=r"earlier release.*lk\.load"):
        pickle.loads(content)


def test_scipy_normal_keeps_its_parameters_in_pickle_load():
    model, kind = cases.make_models()["scipy_classes"]
    restored = pickle.loads(pickle.dumps(model))
    assert cases.summarize_object(restored, kind) == cases.summarize_object(model, kind)


def test_released_subclass_of_a_model_is_refused(load_bytes):
    # ``NamedChain.__new__(NamedChain)``, with the attributes ``{"size": 1}``
    content = b"\x80\x02c%b\nNamedChain\n)\x81}Vsize\nK\x01sb." % __name__.encode()
    with pytest.raises(lk.ModelError, match=r"NamedChain was pickled by an earlier.*subclasses"):
        load_bytes(content, trusted=True)


def test_truncated_pickle_is_refused(load_bytes):
    content = read_released_files()["streams/lattice-exact-pushed.pickle"]
    for length in range(40, len(content), 97):
        with pytest.raises(lk.ModelError, match="pickle is damaged"):
            load_bytes(content[:length])


def test_second_pickle_in_a_file_is_not_ignored(load_bytes):
    with pytest.raises(lk.ModelError, match="one pickle"):
        load_bytes(2 * pickle.dumps(CHAIN))


def test_newer_pickle_is_refused(load_bytes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("likeliest.immutable.STATE_VERSION", 2)
        content = pickle.dumps(CHAIN)
    with pytest.raises(lk.ModelError, match=r"version 2.*upgrade"):
        load_bytes(content)


def test_trusted_must_be_a_boolean(reload_pickle):
    with pytest.raises(TypeError, match="trusted must be True or False, not 'no'"):
        reload_pickle(CHAIN, trusted="no")

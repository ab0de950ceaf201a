import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import likeliest as lk
from likeliest.models.features import FEATURE_INDEX_DTYPE, FeatureIndex

MODEL = lk.CRF([0], [[0]], {"a": {0: 1}, "b": {0: 10}, "nan": {0: 100}, "b:nan": {0: 100}})
NESTED_STEP = {"unknown": {"key": "value"}}  # The compiled parser leaves its block to Python.


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("word", "not a list of feature names"),
        ([3], "not a list"),
        ({3: "a"}, "not a list"),
        ([["a"]], "not a list"),
        ({"a": np.inf}, "'a' is inf, not a finite number"),
        ({"a": 1e308, "b": 1e308}, "overflows"),
    ],
)
@pytest.mark.parametrize("previous_step", [None, [], {}])
def test_invalid_features_are_located(step, message, previous_step):
    with pytest.raises(lk.ObservationError, match=f"step 1: .*{re.escape(message)}"):
        lk.decode(MODEL, [previous_step, step])


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), pd.NA, np.ma.masked])
@pytest.mark.parametrize("other_step", [[], NESTED_STEP])
def test_missing_value_removes_only_one_feature(missing, other_step):
    for step in ({"a": 1, "b": missing}, ["a", missing], {"a": True, "b": [missing]}):
        assert lk.decode(MODEL, [step, other_step]).score == 1
    assert lk.decode(MODEL, [["a"], missing, other_step]).score == 1


def test_masked_and_null_names_are_missing():
    names = np.ma.masked_array([["a", "b"], ["b", "a"]], [[False, True], [True, True]])
    for steps in (names, list(names), pa.array([["a", None], None])):
        assert lk.decode(MODEL, steps).score == 1


@pytest.mark.parametrize("other_step", [[], NESTED_STEP])
def test_decimal_is_a_feature_value(other_step):
    assert lk.decode(MODEL, [{"b": Decimal("0.25")}, other_step]).score == 2.5


def test_feature_indices_are_checked():
    indices = np.array([[0, -1], [1, 0]], np.int32)
    assert lk.decode(MODEL, indices.view(FEATURE_INDEX_DTYPE)).score == 12
    indices[1, 0] = 4
    with pytest.raises(lk.ObservationError, match="step 1: the feature index 4 is not below 4"):
        lk.decode(MODEL, indices.view(FEATURE_INDEX_DTYPE))


# The lengths lie on both sides of a machine word and of each MessagePack string format.
TEXTS = st.text(st.sampled_from("ab:\0é\ud800"), max_size=3) | st.builds(
    str.__mul__, st.sampled_from("ab"), st.sampled_from([7, 8, 9, 17, 31, 32, 256, 70_000])
)
NUMBERS = st.booleans() | st.integers(-(2**70), 2**70) | st.integers(-300, 300) | st.floats(-9, 9)
STEPS = st.lists(TEXTS, max_size=20) | st.dictionaries(
    TEXTS, TEXTS | NUMBERS | st.none() | st.floats(-9, 9).map(np.float32), max_size=20
)


def list_features(step):
    items = step.items() if isinstance(step, dict) else ((name, 1) for name in step)
    return [
        (f"{key}:{value}", 1) if isinstance(value, str) else (key, float(value or 0))
        for key, value in items
    ]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(STEPS, min_size=1, max_size=4), st.booleans())
def test_scores_agree_with_dict_lookup(steps, allows_surrogates):
    if not allows_surrogates:  # MessagePack cannot encode one, so the block is left to Python.
        steps = [step for step in steps if "\\ud800" not in repr(step)]
    names = sorted({name for step in steps for name, _ in list_features(step)})
    weights = {name: index + 1 for index, name in enumerate(names) if index % 3 != 1}
    model = lk.CRF([0], [[0]], {name: {0: weight} for name, weight in weights.items()})
    expected = [
        sum(weights.get(name, 0) * value for name, value in list_features(step)) for step in steps
    ]
    assert model.compute_state_scores(steps)[:, 0] == pytest.approx(expected)


def test_hash_collisions_are_resolved(monkeypatch):
    def compute_constant_hashes(self, names):
        return np.full(len(names.separators) - 1, 7, np.uint64)

    monkeypatch.setattr(FeatureIndex, "_compute_hashes", compute_constant_hashes)
    index = FeatureIndex(["", "a", "a long name, 1", "a long name, 2"])
    queries = ["a long name, 2", "a long name, 3", "a\0", "b", "a", ""]
    assert index.look_up_names(queries).tolist() == [3, -1, -1, -1, 1, 0]

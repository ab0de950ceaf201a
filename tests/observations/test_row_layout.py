"""``to_frame`` of a path and of a batch."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import likeliest as lk

MODEL = lk.HMM(
    [0.5, 0.5],
    np.full((2, 2), 0.5),
    lk.Gaussian([0, 9], 1),
    states=["low", "high"],
    feature_names=["value"],
)
FRAME = pd.DataFrame({"key": list("babab"), "value": [0, 9, 9, 0, 9]}, index=[7, 3, 3, 9, 1])
LABELS = ["low", "high", "high", "low", "high"]


@pytest.mark.parametrize("options", [{"by": "key"}, {"lengths": [2, 0, 3]}, None])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_rows_align_with_the_input_in_its_library(convert, options):
    frame = convert(FRAME)
    result = lk.decode(MODEL, frame) if options is None else lk.decode_many(MODEL, frame, **options)
    for output in (result.to_frame(), pickle.loads(pickle.dumps(result)).to_frame()):
        assert type(output) is type(frame)
        assert pa.table(output)["state"].to_pylist() == LABELS
    if convert is pd.DataFrame:
        pd.testing.assert_frame_equal(output, pd.DataFrame({"state": LABELS}, FRAME.index))


def test_listed_sequences_are_numbered_and_keep_their_indexes():
    output = lk.decode_many(MODEL, [FRAME["value"].iloc[:2], FRAME["value"].iloc[2:]]).to_frame()
    expected = {"sequence": [0, 0, 1, 1, 1], "step": [0, 1, 0, 1, 2], "state": LABELS}
    pd.testing.assert_frame_equal(output, pd.DataFrame(expected, FRAME.index))
    padded = lk.decode_many(MODEL, np.array([[0, 9, 0], [9, 0, 9]]), lengths=[2, 3])
    assert padded.to_frame("polars").to_dict(as_series=False) == expected


def test_library_can_be_chosen_for_any_state_names():
    chain = lk.Chain([0, 0], np.zeros((2, 2)), states=[1, "other"])
    path = lk.decode(chain, np.eye(2))
    assert path.to_frame()["state"].tolist() == [1, "other"]
    assert path.to_frame("pyarrow")["state"].to_pylist() == ["1", "other"]
    assert lk.decode(MODEL, FRAME.iloc[:0]).to_frame().shape == (0, 1)
    with pytest.raises(ValueError, match="library must be one of"):
        path.to_frame("os")


def test_dynamic_network_has_a_column_for_each_variable():
    tables = {"a0": [0.5, 0.5], "at": np.eye(2)}
    two_slices = lk.Network({"a0": "xy", "at": "xy"}, {"at": ["a0"]}, tables)
    network = lk.DynamicNetwork(None, two_slices, ("0", "t"))
    output = lk.decode(network, pd.DataFrame({"a": [None, "y"]}, index=[4, 5])).to_frame()
    assert output.to_dict() == {"a": {4: "y", 5: "y"}}

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import likeliest as lk
from likeliest.io.files import Source
from tests.io.tables.reading import SYMBOL_MODEL, read_evidence, read_table

NETWORK = lk.Network({"rain": ["yes", "no"], "grass": ["wet", "dry"]})
FRAME = pd.DataFrame({"site": ['a,"b"', "c", None], "level": [0.1, np.nan, 5.5]})


@pytest.mark.parametrize(
    "write",
    [
        FRAME.to_parquet,
        FRAME.set_index("site").to_parquet,
        FRAME.set_axis([9, 4, 7]).to_parquet,
        FRAME.astype({"site": "category", "level": "Float64"}).to_parquet,
        pl.from_pandas(FRAME).write_parquet,
    ],
)
def test_a_file_reads_like_its_csv(write, tmp_path):
    write(tmp_path / "table")
    actual = read_table(Source(tmp_path / "table"))
    expected = read_table(FRAME.to_csv(index=False))
    assert (actual.values, actual.records) == (expected.values, expected.records)
    assert actual.input_file.header_record == "site,level"
    assert actual.input_file.feature_names == ("level",)


def test_a_named_range_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5]}, pd.RangeIndex(1871, 1875, 2, name="year"))
    frame.to_parquet(tmp_path / "table")
    assert read_table(Source(tmp_path / "table"), time="year").records == ["1871,0.5", "1873,1.5"]


def test_column_types(tmp_path):
    columns = {
        "day": [datetime.date(2024, 1, 2), datetime.date(2024, 1, 1)],
        "x": pa.array([0.1, None], pa.float32()),
        "sky": pa.array(["rain", None]).dictionary_encode(),
        "tags": [[1], []],
        "empty": [None, None],
    }
    pq.write_table(pa.table(columns), tmp_path / "table")
    source = Source(tmp_path / "table")
    result = read_table(source, columns=["x"], time="day")
    assert result.records == ["2024-01-01,,,[],", "2024-01-02,0.1,rain,[1],"]
    assert (result.values, result.locations) == ([None, np.float32(0.1)], ["row 2", "row 1"])
    assert read_table(source, SYMBOL_MODEL, columns=["sky"]).values == ["rain", None]
    with pytest.raises(lk.InputError, match="row 1: '2024-01-02' is not a number"):
        read_table(source, columns=["day"])


def test_parts_are_in_natural_order_without_hidden_ones(tmp_path):
    names = [*(f"part.{index}" for index in range(12)), "_temporary/part", ".hidden/part"]
    for index, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pd.DataFrame({"x": [index]}).to_parquet(tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    assert read_table(Source(tmp_path)).values == list(range(12))


def test_partition_columns_are_kept(tmp_path):
    frame = pd.DataFrame({"rain": ["no", "yes"], "grass": ["wet", "dry"]})
    frame.to_parquet(tmp_path, partition_cols=["rain"])
    assert read_evidence(Source(tmp_path), NETWORK).values == [[1, 0], [0, 1]]


def test_invalid_input_names_the_cause(tmp_path):
    with pytest.raises(lk.InputError, match="contains no Parquet file"):
        read_table(Source(tmp_path))
    content = FRAME.to_parquet()
    with pytest.raises(lk.InputError, match="not from a pipe"):
        read_table(content, is_live=True)
    (tmp_path / "table").write_bytes(content[:-20])
    with pytest.raises(lk.InputError, match="not a valid Parquet file"):
        read_table(Source(tmp_path / "table"))


def test_a_header_that_starts_like_the_magic_number_is_text():
    assert read_table("PAR1,PAR2\n1,2\n", columns=["PAR2"]).values == [2]

import numpy as np
import pytest

import likeliest as lk
from tests.io.tables.reading import TRANSITIONS, VECTOR_MODEL, make_hmm, read_table

NAMED_MODEL = make_hmm(lk.Gaussian([[0, 5], [5, 0]], 1), feature_names=["speed", "depth"])


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1,2\n",
        "year,volume\n1871,800 m3\n1872,790 m3\n",
        "year,volume\n1871,--\n1872,--\n1873,700\n",
        "year,volume\n1871,ERR\n1875,ERR\n",
        "volume,year\nERR,1871\nERR,1875\n",
        "n,volume\n1,low\n2,low\n3,high\n",
        "temperature,price\n12.5,$800\n13.5,$790\n",
        "temperature,ozone\n12.5,<0.1\n13.5,<0.1\n",
        "temperature,ozone\n12.5,\n13.5,\n",
        "temperature,ozone\n12.5,?\n13.5,?\n",
    ],
)
def test_an_unparsable_column_never_selects_another(content):
    with pytest.raises(lk.InputError, match="choose with --column; the columns are"):
        read_table(content)


def test_dates_and_leading_text_are_not_candidates():
    result = read_table("site,level,date\nNile,1,2024-01-31\nNile,2,2024-02-01\n")
    assert (result.values, result.notices) == ([1, 2], [])


def test_passing_over_a_later_text_column_is_reported():
    result = read_table("level,note\n0.5,dry\n1.5,wet\n")
    assert result.values == [0.5, 1.5]
    assert "selected 'level', because 'note' contains text" in result.notices[0]


def test_columns_by_name_or_number():
    content = "y,n,Sea Level\n5,1,0\n,2,5\n"
    for columns in (["sea_level", "Y"], ["3", "1"], ["Sea Level,y"]):
        result = read_table(content, VECTOR_MODEL, columns=columns)
        assert result.values == [[0, 5], [5, None]]
        assert result.input_file.feature_names == ("Sea Level", "y")
    with pytest.raises(lk.InputError, match="no column is named 'depth'"):
        read_table(content, columns=["depth"])
    with pytest.raises(lk.InputError, match="takes 2 columns, but --column specifies 1"):
        read_table(content, VECTOR_MODEL, columns=["y"])


def test_feature_names_select_the_columns():
    assert read_table("Depth,year,speed\n1,2,3\n", NAMED_MODEL).values == [[3, 1]]
    assert read_table("depth,speed\n1,2\n", NAMED_MODEL, columns=["1", "2"]).values == [[1, 2]]
    headerless = read_table("1,2\n", NAMED_MODEL)
    assert (headerless.values, headerless.input_file.feature_names) == ([[1, 2]], None)
    with pytest.raises(lk.InputError, match=r"fitted to the column 'depth'.*--column"):
        read_table("speed,height\n1,2\n", NAMED_MODEL)


def test_a_chain_selects_columns_by_state_name():
    chain = lk.Chain([0, 0], np.log(TRANSITIONS), states=["low", "high"])
    assert read_table("HIGH,frame,low\n1,2,3\n", chain).values == [[3, 1]]
    with pytest.raises(lk.InputError, match="only some of the model's states"):
        read_table("high,other\n1,2\n", chain)


def test_a_chain_with_tied_columns_takes_wider_rows():
    chain = lk.Chain([0, 0], np.log(TRANSITIONS), columns=[0, 1])
    assert read_table("a,b,c\n1,2,3\n", chain).values == [[1, 2, 3]]
    with pytest.raises(lk.InputError, match="choose with --column"):
        read_table("frame,a,b\n1,2,3\n", chain)

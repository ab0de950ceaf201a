import pytest

import likeliest as lk
from tests.io.tables.reading import read_table

pytestmark = pytest.mark.usefixtures("any_chunks")


@pytest.mark.parametrize(
    "label", ["Total", "Grand total:", "1872 Total", "AVERAGE", "Mean (m3)", "Std. dev.", "Max"]
)
@pytest.mark.parametrize("time", [None, "year"])
def test_summary_rows_among_numbered_rows_are_skipped_with_a_notice(label, time):
    content = f"year,x\n1871,1\n1872,2\n{label},3\n1873,4\nSum,7\n"
    result = read_table(content, columns=["x"], time=time)
    assert result.values == [1, 2, 4]
    assert result.notices == [f"skipped line 4, a {label!r} row", "skipped line 6, a 'Sum' row"]


def test_the_label_may_follow_an_empty_field_or_a_key():
    assert read_table("y,m,d,x\n2024,1,1,5\n,,Total,5\n", columns=["x"]).values == [5]
    assert read_table("site,year,x\na,1871,1\n,Total,1\n", columns=["x"]).values == [1]
    assert read_table("site,year,x\na,1871,1\na,Total,1\n", by="site", time="year").values == [1]


def test_a_last_row_among_text_needs_an_option():
    content = "day,x\nMon,1\nTue,2\nTotal,3\n"
    with pytest.raises(lk.InputError, match=r"line 4 could be a 'Total' row.*--summary-rows"):
        read_table(content)
    with pytest.raises(lk.InputError, match="line 4 could be a 'Total' row"):
        read_table(content + "Spread,1\n")
    assert read_table(content, summary_rows="skip").values == [1, 2]
    assert read_table(content, summary_rows="keep").values == [1, 2, 3]


def test_an_unknown_word_below_numbered_rows_is_an_error():
    with pytest.raises(lk.InputError, match="line 5: 'Summe' follows numbered rows"):
        read_table("Jahr,x\n1871,1\n1872,2\n1873,3\nSumme,6\nMittel,2\n", columns=["x"])


def test_data_that_resembles_a_summary_is_kept():
    words = read_table("word,x\nthe,1\ntotal,2\nof,3\n")
    assert words.values == [1, 2, 3]
    assert "read the 'total' row at line 3 as an observation" in words.notices[0]
    for content, options in [
        ("name,x\nRex,1\nMax,2\nMax,3\n", {"by": "name"}),
        ("after,x\n5 min,1\n10 min,2\n15 min,3\n", {"columns": ["x"]}),
        ("well,x\nSD-1,1\nSD-2,2\nSD-3,3\n", {}),
    ]:
        result = read_table(content, **options)
        assert (result.values, result.notices) == ([1, 2, 3], [])

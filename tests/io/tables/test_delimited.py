import pytest

import likeliest as lk
from likeliest.io.inputs import InputOptions, open_input
from tests.io.tables.reading import SCALAR_MODEL, SYMBOL_MODEL, MemorySource, read_table

pytestmark = pytest.mark.usefixtures("any_chunks")


def test_comments_of_any_width_are_skipped_and_counted():
    result = read_table('year,x\n1871,1\n#1872,2\n# "a,b,c\n1873,3\n', columns=["x"])
    assert (result.values, result.locations) == ([1, 3], ["line 2", "line 5"])
    assert result.notices == ["skipped 2 comment lines among the rows, starting at line 3"]


def test_values_that_start_with_a_hash_are_not_comments():
    assert read_table("x\n1\n#N/A\n2\n").values == [1, None, 2]
    assert read_table("sky\n#\nrain\n#\n", SYMBOL_MODEL).values == ["#", "rain", "#"]
    assert read_table('id,x\n"#1",5\n', columns=["x"]).values == [5]


def test_a_header_that_is_a_symbol_is_not_removed_from_the_data():
    result = read_table("rain\n" + "rain\ndry spell\n" * 3, SYMBOL_MODEL, columns=["rain"])
    assert result.values == ["rain", "dry spell"] * 3


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    "notes",
    [['"', "x", '"', "y"], ['"a', "b", 'c"', "d"], ["a", '"b', "c", "d"], ['"a" b', *"cde"]],
)
def test_stray_quotes_in_tab_separated_rows_are_literal(notes, is_live):
    records = [f"{note}\t{value}" for value, note in enumerate(notes)]
    result = read_table("\n".join(["note\tv", *records]), columns=["v"], is_live=is_live)
    assert (result.values, result.records) == ([0, 1, 2, 3], records)


def test_stray_quotes_in_comma_separated_rows_need_an_option():
    content = 'note,v\n",0\nx,5\n",1\n'
    with pytest.raises(lk.InputError, match=r"line 2: .* extends to line 4.*--no-quotes"):
        read_table(content)
    assert read_table(content, quotes=False).values == [0, 5, 1]
    assert read_table(content, columns=["v"], quotes=True).values == [1]


def test_records_are_unchanged_except_for_padding():
    long_field = "x" * 200_000
    records = ["1, =1+1", '2,"a\r\nb"', '"3","c"', f"4,{long_field}"]
    result = read_table("\r\n".join(['v,"note"', *records, "5", "6,,"]), columns=["v"])
    assert result.input_file.header_record == 'v,"note"'
    assert result.records == [*records, "5,", "6,"]
    assert [row[1] for row in result.rows] == [" =1+1", "a\r\nb", "c", long_field, "", ""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("day,x\nMon,1\nTue,1,5\n", "line 3 has 3 fields, but the table has 2 columns"),
        ("day,x\nMon,1\nTue\nWed,2\n", "line 3 has 1 fields"),
        ("x a b\n1 2 3\n4 5\n6 7 8\n", "line 3 has 2 fields"),
        ('day,x\nMon,1\n"Tue,1\n', "line 3: a quoted field is unterminated"),
        ("x\n1\n#DIV/0!\n2\n", "line 3: '#DIV/0!' is not a number"),
        ("x\n1\n1_0\n", "line 3: '1_0' is not a number"),
        ("x\n1\n\n2\n", "line 3 is empty"),
    ],
)
def test_the_rows_before_an_invalid_one_are_delivered(content, message):
    source = MemorySource(content, is_live=True)
    chunks = open_input(source, SCALAR_MODEL, InputOptions(columns=["x"])).chunks
    assert next(chunks).values.tolist() == [1]
    with pytest.raises(lk.InputError, match=message):
        next(chunks)


def test_the_decimal_mark_cannot_change():
    with pytest.raises(lk.InputError, match="line 3: '1,5' is not a number with the decimal mark"):
        read_table("day\tx\nMon\t0.5\nTue\t1,5\n")

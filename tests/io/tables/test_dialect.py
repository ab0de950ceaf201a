import pytest

import likeliest as lk
from likeliest.io.inputs import InputOptions, open_input, open_training_input
from tests.io.tables.reading import (
    SCALAR_MODEL,
    SYMBOL_MODEL,
    VECTOR_MODEL,
    MemorySource,
    read_table,
)

pytestmark = pytest.mark.usefixtures("any_chunks")

CLEAN = "day,level\nMon,0.5\nTue,\nWed,0.25\nThu,5.5\n"
CLEAN_VALUES = [0.5, None, 0.25, 5.5]
VARIANTS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte order mark": "\ufeff" + CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "padded bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "padded quotes": 'day, "level"\nMon, "0.5"\nTue, ""\nWed, "0.25"\nThu, "5.5"\n',
    "separator directive": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Gauge 7\n\n" + CLEAN,
    "adjacent title": "Levels at the gauge\n" + CLEAN,
    "padded title": "Gauge 7,\n,\n" + CLEAN,
    "title with commas": "Levels, daily, at Aswan\n" + CLEAN,
    "title with another separator": "Levels, daily\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title with a stray quote": '"Levels\n' + CLEAN,
    "comment": "# made in 2020, by hand\n" + CLEAN + "\n,\n",
    "many comments": "# station metadata\n" * 300 + CLEAN,
    "header as a comment": "# notes\n#" + CLEAN,
    "repeated header": CLEAN.replace("\nWed", "\n\n,\nday,level\nWed"),
    "concatenated files": "\ufeff" + CLEAN.replace("\nWed", "\n\ufeffday,level\nWed"),
    "line break in a field": CLEAN.replace("Mon", '"Mon,\n""early"""'),
    "line break in the header": CLEAN.replace("day", '"week\nday"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": "day,level\n" + CLEAN[10:].replace("\n", ",\n"),
    "Latin-1": CLEAN.replace("Mon", "Mön").encode("cp1252"),
    **{
        f"{separator!r} in fields": CLEAN.replace(",", f"{separator}x,").replace(
            f"day{separator}x", "day"
        )
        for separator in "|;\t "
    },
}


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("columns", [(), ("level",)])
@pytest.mark.parametrize("name", VARIANTS)
def test_saved_variants_read_like_the_clean_table(name, columns, is_live):
    result = read_table(VARIANTS[name], columns=columns, is_live=is_live)
    assert (result.values, result.notices) == (CLEAN_VALUES, [])
    assert result.input_file.feature_names == ("level",)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, CLEAN_VALUES),
        (CLEAN.replace(",\n", ",9999.0\n"), {"missing": ["9999"]}, CLEAN_VALUES),
        (CLEAN[10:], {}, CLEAN_VALUES),
        ("0.5\nnan\n0.25\n5.5\n", {}, CLEAN_VALUES),
        ('x\n0.5\n""\n0.25\n5.5\n\n', {}, CLEAN_VALUES),
        ('""\n0.5\n', {}, [None, 0.5]),
        ("x\n0.5\n\n0.25\n5.5\n", {"empty_rows": "missing"}, CLEAN_VALUES),
        ("x\n1\n\n2\n", {"empty_rows": "skip"}, [1, 2]),
        ('day,x\nMon,"5,000.5"\n', {}, [5000.5]),
        ("9 0\n9 5\n", {"columns": ["2"]}, [0, 5]),
        ("# year level\n1871 5\n1872 6\n", {"columns": ["level"]}, [5, 6]),
        (",0\n0,0.1\n1,5.2\n", {}, [0.1, 5.2]),
        ("site,2020,2021\na,1,2\n", {"columns": ["2021"]}, [2]),
        ("x\n1,5\n2,5\n", {"columns": ["x"]}, [1.5, 2.5]),
        ("x\n1,5\n2,5\n", {"decimal": ","}, [1.5, 2.5]),
        ("Level,\nday,level\nMon,1\n", {"columns": ["level"]}, [1]),
        ("a:b\n1:2\n", {"separator": ":", "columns": ["b"]}, [2]),
        ("day,level\n", {}, []),
    ],
)
def test_layouts(content, options, expected):
    assert read_table(content, **options).values == expected


def test_a_single_column_of_symbols_may_contain_spaces():
    result = read_table("sky\ndry spell\n RAIN \ndry spell\n", SYMBOL_MODEL)
    assert result.values == ["dry spell", "rain", "dry spell"]


def test_titles_that_resemble_rows_are_reported():
    result = read_table("Station,7\nday,level\nMon,1\n", columns=["level"])
    assert result.values == [1]
    assert result.notices == ["read line 2 as the header, and skipped the lines above it as titles"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "contains no table"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("x\noops\n1\n2\n", "line 2: 'oops' is not a number"),
        ("day,x\nMon,oops\nTue,1\n", "line 2: 'oops' is not a number"),
        ("Mon,\nTue,1\nWed,2\n", "line 1 could be a header or data"),
        ("Mon,800 m3\nTue,1\n", "line 1 could be a header or data"),
        ("S1,ERR\nS2,1\n", "line 1 could be a header or data"),
        ("Mon,--\nTue,1\nWed,2\n", "line 1 could be a header or data"),
        ("time,850\n1,0.5\n2,0.5\n", "line 1 could be a header or data"),
        (",0\n7,0.1\n9,5.2\n", "--header or --no-header"),
        ("x\n1,5\n2,5\n", "line 2 could be one number or 2 columns"),
        ("a|1,5\nb|2,5\n", "--separator"),
        ("day;x\nMon;1,234\n", "line 2: '1,234' can be read two ways"),
        ("day;x\nMon;1.234\nTue;900\n", "line 2: '1.234' can be read two ways"),
    ],
)
def test_ambiguous_or_invalid_tables_name_the_cause(content, message):
    with pytest.raises(lk.InputError, match=message):
        read_table(content)


def test_column_numbers_as_a_header_need_an_option():
    with pytest.raises(lk.InputError, match="--header or --no-header"):
        read_table("0,1\n5,0\n", VECTOR_MODEL)
    assert read_table("0,1\n5,0\n", VECTOR_MODEL, header=True).values == [[5, 0]]
    assert read_table("0,1\n5,0\n", VECTOR_MODEL, header=False).values == [[0, 1], [5, 0]]


def test_unknown_symbols_never_lose_a_row_to_the_header():
    def open_symbols(source, _model, options, notify):
        return open_training_input(source, options, categorical=True, notify=notify)

    with pytest.raises(
        lk.InputError, match=r"line 3 repeats 'H' from line 1.*--header or --no-header"
    ):
        read_table("H\nT\nH\n", opener=open_symbols)
    assert read_table("H\nT\nH\n", opener=open_symbols, header=False).values == ["H", "T", "H"]
    with pytest.raises(lk.InputError, match="line 3 repeats 'H'"):
        read_table("a,H\na,T\nb,H\n", opener=open_symbols, columns=["2"])
    assert read_table("coin\nT\nH\n", opener=open_symbols).values == ["T", "H"]
    result = read_table("word\nthe\nword\n", opener=open_symbols, columns=["word"])
    assert result.values == ["the", "word"]


@pytest.mark.parametrize("content", ["5\n", "level\n5\n", "Gauge 7\nday,level\nMon,5\n"])
def test_a_pipe_yields_its_first_row_without_waiting_for_another(content):
    class StalledPipe(MemorySource):
        def read_chunks(self):
            yield from (line.encode() for line in content.splitlines(keepends=True))
            raise AssertionError("the reader waited for more input")

    input_file = open_input(StalledPipe("", is_live=True), SCALAR_MODEL, InputOptions())
    assert next(input_file.chunks).values.tolist() == [5]

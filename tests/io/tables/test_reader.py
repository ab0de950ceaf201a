"""Every data row of a generated table is returned exactly once, with its fields unchanged."""

import csv
import io
import random

import pytest

from likeliest.io import files
from tests.io.tables.reading import SCALAR_MODEL, SYMBOL_MODEL, read_table

NOTES = ["plain", "", " =1+1", "a,b", "a;b", "a|b", "a\tb", "two words ", 'say "hi"', '"', "#tag"]
NOTES += ["line\nbreak", "a\r\n\r\nb", "x\n# no comment", "Mön", "a\x0cb\u2028c", "level", "007"]
NUMBERS = {"0.5": 0.5, "-3": -3, "1e-3": 0.001, "1234.5": 1234.5, " 7": 7, "NA": None, "": None}
SYMBOLS = {"rain": "rain", "dry spell": "dry spell", "RAIN": "rain", "NA": None}
TITLES = [
    "Gauge 7",
    "Daily levels of the river",
    "Source: survey; unchecked",
    "Exported 2024-01-31",
]
COMMENTS = ["# remark", "#1,2,3", '# "unbalanced', "#\t;|"]


def format_record(fields, separator, quoting):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerow(fields)
    return buffer.getvalue().removesuffix("\r\n")


@pytest.mark.parametrize("seed", range(40))
def test_every_row_is_returned_once_and_unchanged(seed, monkeypatch):
    generator = random.Random(seed)
    for _ in range(25):
        separator = generator.choice(",;\t| ")
        quoting = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        model, observations = generator.choice([(SCALAR_MODEL, NUMBERS), (SYMBOL_MODEL, SYMBOLS)])
        notes = generator.choice([NOTES, ["plain"]])
        if separator == " ":  # An unquoted field cannot be empty or contain a tab.
            quoting = csv.QUOTE_ALL
        header = ["id", *generator.sample(["level", "note"], 2)]
        rows = []
        for _ in range(generator.choice([1, 3, 30, 300])):
            fields = {
                "id": generator.choice("abc"),
                "level": generator.choice(list(observations)[: generator.choice([2, None])]),
                "note": generator.choice(notes),
            }
            rows.append([fields[name] for name in header])
        header_record, *records = (
            format_record(row, separator, quoting) for row in [header, *rows]
        )
        extra_lines = [*COMMENTS[: 2 if model is SYMBOL_MODEL else 4], "", separator * 2]
        if model is SYMBOL_MODEL:
            extra_lines.remove("# remark")  # Among spaces, its first field is the symbol "#".
        lines = generator.sample(TITLES + extra_lines, generator.randrange(4))
        lines.append(header_record)
        extra_rate = generator.choice([0, 0.02, 0.3])
        for record in records:
            while generator.random() < extra_rate:
                lines.append(generator.choice([*extra_lines, header_record]))
            lines.append(record)
        terminator = generator.choice(["\n", "\r\n", "\r"])
        content = generator.choice(["", "\ufeff"]) + terminator.join(lines)
        content += generator.choice(["", terminator])
        monkeypatch.setattr(files, "CHUNK_BYTES", generator.choice([1, 7, 100, 2**18]))
        key_column = generator.choice([None, "id"])
        is_live = generator.random() < 0.5

        result = read_table(content, model, columns=["level"], by=key_column, is_live=is_live)

        assert result.rows == rows, content
        assert result.values == [observations[row[header.index("level")]] for row in rows]
        assert result.keys == [row[0] if key_column else "" for row in rows]
        if separator != " ":
            assert result.records == records
            assert result.input_file.header_record == header_record


def test_the_fast_path_parses_numbers_exactly_as_float_does():
    generator = random.Random(0)
    texts = [
        repr(generator.uniform(-1, 1) * 10 ** generator.randint(-300, 300)) for _ in range(999)
    ]
    texts += ["+1", ".5", "5.", "1E5", " 2 ", "9007199254740993", "4.9e-324", "inf"]
    assert read_table("x\n" + "\n".join(texts)).values == list(map(float, texts))

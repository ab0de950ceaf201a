import numpy as np
import pytest

from likeliest.errors import InputError
from likeliest.io.genomics.wig import read_wig
from likeliest.io.tables.field_parsers import FieldParser

TEXT = (
    "track type=wiggle_0\n# note\nvariableStep chrom=a span=2\n10 0\n\n20\t0.5\n30 5\n"
    "fixedStep chrom=a start=100 step=10\n5\nNA\n-1\nvariableStep\n1 0\ntrack name=b\n"
    "variableStep\n1 7\n"
)


def read_chunks(blocks):
    return read_wig(blocks, FieldParser(1, None, ["-1"], None), "default")


@pytest.mark.parametrize("blocks", [[TEXT], TEXT.splitlines(keepends=True)], ids=["file", "lines"])
def test_sites_have_their_declared_spans(blocks):
    chunks = list(read_chunks(blocks))
    spans = [span for chunk in chunks for span in zip(*chunk.spans, strict=True)]
    assert spans == [(9, 11), (19, 21), (29, 31), (99, 100), (109, 110), (119, 120), (0, 1), (0, 1)]
    values = np.concatenate([chunk.values for chunk in chunks])
    np.testing.assert_array_equal(values, [0, 0.5, 5, 5, np.nan, np.nan, 0, 7])
    assert [chunk.key for chunk in chunks if chunk.starts_sequence] == ["a", "default", "default"]
    rows = [row for chunk in chunks for row in chunk.get_rows()]
    assert rows[1:5] == [["a", 20, "0.5"], ["a", 30, "5"], ["a", 100, "5"], ["a", 110, "NA"]]


@pytest.mark.parametrize(
    ("invalid_lines", "message"),
    [
        ("30 x\n", "line 4: 'x' is not a number"),
        ("30\n", "line 4: expected a position and a value"),
        ("3.5 1\n", "line 4: '3.5' is not a position"),
        ("20 1\n30\n", "line 4: .* 20 is not greater than 20"),
        ("fixedStep chrom=a step=0 start=1\n", "line 4: step must be an integer from 1"),
        ("fixedStep chrom=a\n", "line 4: start must be an integer from 1"),
    ],
)
def test_the_sites_before_an_invalid_line_are_yielded(invalid_lines, message):
    chunks = read_chunks([f"variableStep chrom=a\n10 1\n20 2\n{invalid_lines}40 1\n"])
    assert next(chunks).values.tolist() == [1, 2]
    with pytest.raises(InputError, match=message):
        next(chunks)


def test_a_chromosome_cannot_restart_within_a_track():
    text = "".join(f"variableStep chrom={name}\n5 1\n" for name in "aba")
    with pytest.raises(InputError, match=r"line 6: .* must increase"):
        list(read_chunks([text]))


def test_data_before_a_declaration_is_rejected():
    with pytest.raises(InputError, match="line 3: expected variableStep or fixedStep"):
        list(read_chunks(["track name=a\n\n1 2\n"]))

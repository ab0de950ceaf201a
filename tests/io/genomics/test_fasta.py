import pytest

import likeliest as lk
from likeliest.errors import InputError
from likeliest.io.genomics.fasta import read_fasta

TEXT = "\n>one a > b\natNa\n;note\nGC ry\ngc\n\n>empty\n>two\nCCGG\n>two\nAAUU"


@pytest.fixture
def decode_fasta(cli, tmp_path):
    def run_decode(text, symbols, *options):
        # Each state strongly prefers two of the four symbols.
        emissions = lk.Categorical([[0.49, 0.01, 0.01, 0.49], [0.01, 0.49, 0.49, 0.01]], symbols)
        model = lk.HMM([0.6, 0.4], [[0.9, 0.1], [0.1, 0.9]], emissions, states=["AT", "GC"])
        lk.save(model, tmp_path / "model.json")
        (tmp_path / "input").write_text(text, encoding="utf-8")
        return cli("decode", tmp_path / "model.json", tmp_path / "input", *options)

    return run_decode


@pytest.mark.parametrize("chunk_length", [1, 2, 7, 1000])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_records_do_not_depend_on_chunk_length_or_newline(newline, chunk_length):
    content = TEXT.replace("\n", newline).encode()
    chunks = (
        content[start : start + chunk_length] for start in range(0, len(content), chunk_length)
    )
    messages = []
    records = []
    for chunk in read_fasta(chunks, notify=messages.append):
        if chunk.starts_sequence:
            records.append([chunk.key, b""])
        records[-1][1] += chunk.values
    assert records == [["one", b"atNaGCrygc"], ["two", b"CCGG"], ["two", b"AAUU"]]
    assert messages == ["record 'empty' has no bases"]


def test_letters_before_the_first_header_are_rejected():
    with pytest.raises(InputError, match="must begin with a header"):
        list(read_fasta([b"ACGT\n>a\nA\n"]))


def test_decode_writes_bed_segments(decode_fasta):
    expected = "one\t0\t4\tAT\none\t4\t10\tGC\ntwo\t0\t4\tGC\ntwo\t0\t4\tAT\n"
    assert decode_fasta("\ufeff" + TEXT, "ACGT").out == expected


@pytest.mark.parametrize("symbols", ["ACGT", "LCKT"])
def test_a_missing_letter_is_kept_in_the_rows(decode_fasta, symbols):
    result = decode_fasta(">a\nc-", symbols, "--rows", "--missing", "-")
    assert result.out.splitlines()[1:] == ["a\t1\tc\tGC", "a\t2\t-\tGC"]


def test_u_is_not_threonine_in_a_protein_alphabet(decode_fasta):
    result = decode_fasta(">p\nLCUCK\n", "LCKT")
    assert result.status != 0
    assert "p, base 3" in result.err

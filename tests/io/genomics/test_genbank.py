import pytest

from likeliest.errors import InputError
from likeliest.io.genomics.genbank import read_genbank
from likeliest.io.genomics.records import CodingSequence, Record

TEXT = """LOCUS       one 20 bp DNA
FEATURES             Location/Qualifiers
     gene            1..20
     CDS             join(1..6,11..16)
                     /note="3..4"
ORIGIN
        1 acgtacgtac gtacgtacgt
//
"""
RECORD = Record("one", b"ACGT" * 5, [CodingSequence("+", ((0, 6), (10, 16)))])


@pytest.mark.parametrize(
    "locus_line",
    [
        "LOCUS       one 20 bp DNA",
        "LOCUS  one",
        "LOCUS\tone\t20 bp    dna     linear   UNK 1-Jan-20",
    ],
)
def test_every_record_is_read_whatever_its_locus_line(locus_line):
    second = TEXT.replace("LOCUS       one 20 bp DNA", locus_line)
    text = f"Release header\n\n{TEXT}\n{second}"
    assert list(read_genbank(text.splitlines(keepends=True))) == [RECORD, RECORD]


@pytest.mark.parametrize(
    ("location", "strand", "exons"),
    [
        ("complement(join(<1..6,11..>16))", "-", ((0, 6), (10, 16))),
        ("join(complement(11..16),complement(1..6))", "-", ((0, 6), (10, 16))),
        ("join(AB1.1:1..300,2,11..16)", "+", ((1, 2), (10, 16))),
    ],
)
def test_locations(location, strand, exons):
    (record,) = read_genbank([TEXT.replace("join(1..6,11..16)", location)])
    assert record.coding_sequences == [CodingSequence(strand, exons)]
    assert not record.is_circular


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("//\n", "", "does not end with //"),
        ("//\n", TEXT, "does not end with //"),
        ("LOCUS", " LOCUS", "is outside a record"),
        ("20 bp", "30 bp", "has 20 bases, but its LOCUS line declares 30"),
        ("        1 acgtacgtac gtacgtacgt\n", "", "record 'one' has no bases"),
        ("ORIGIN\n        1 acgtacgtac gtacgtacgt", "CONTIG      join(A.1:1..20)", "has no bases"),
        ("acgtacgtac ", "acg<b>gtac ", "one, base 4: '<' is not a nucleotide code"),
        ("11..16", "11.x.16", "record 'one' is not valid GenBank"),
        ("     CDS             join(1..6,11..16)", "     CDS 1..6", "line too short"),
        ("     CDS             join(1..6,11..16)", "     CDS join(1..6,11..16)", "record 'one'"),
    ],
)
def test_a_malformed_record_is_rejected(old, new, message):
    with pytest.raises(InputError, match=message):
        list(read_genbank([TEXT.replace(old, new)]))

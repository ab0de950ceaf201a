import pytest

from likeliest.errors import InputError
from likeliest.io.genomics.gff import Feature, read_features

GFF_ROW = "c\t.\tgene\t1\t9\t.\t+\t.\tID=a; Name=x y\n"
PROT_TABLE_ROW = "about \t1\t9\t-\t1\t2\t3\tn\to\n"


def test_titles_comments_and_fasta_are_skipped():
    text = f"My genes\n##gff-version 3\n\n{GFF_ROW}###\n##FASTA\n>c\nACGT\n"
    expected = Feature("c", "gene", 1, 9, "+", {"ID": "a", "Name": "x y"})
    assert list(read_features([text])) == [expected]


def test_a_prot_table_row_is_a_gene():
    attributes = {"ID": "o", "Name": "n", "product": "about "}
    assert list(read_features([PROT_TABLE_ROW])) == [Feature("", "gene", 1, 9, "-", attributes)]


def test_spreadsheet_quotes_are_removed():
    (feature,) = read_features(['c\t.\tCDS\t1\t9\t.\t+\t0\t"gene_id ""a; b""; exon 2;"\n'])
    assert feature.attributes == {"gene_id": "a; b", "exon": "2"}


def test_the_first_row_determines_the_format():
    with pytest.raises(InputError, match="line 2 is malformed: a GFF row"):
        list(read_features([GFF_ROW + PROT_TABLE_ROW]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GFF_ROW.replace("1\t9", "9\t1"), "line 1: .* the start is 9 and the end is 1"),
        (GFF_ROW.replace("\t", " "), "no line is a GFF or prot_table row"),
        (GFF_ROW.replace("1\t9", "1.0\t9.0") + GFF_ROW, "line 1 is neither GFF"),
        ("c\t1\t9\n", "line 1 is neither GFF nor a prot_table"),
    ],
)
def test_invalid_rows_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        list(read_features([text]))

import pytest

from likeliest.errors import InputError
from likeliest.io.genomics.annotation import assemble_annotation
from likeliest.io.genomics.gff import read_features
from tests.apps.genes.synthetic import format_gff, generate_genome

RECORD = generate_genome(0, 12)


def read_exons(*rows):
    """Return the exons of each coding sequence, for rows of (start, end, attributes)."""
    text = "".join("c\t.\tCDS\t{}\t{}\t.\t+\t0\t{}\n".format(*row) for row in rows)
    annotation = assemble_annotation(read_features([text]))
    return [coding_sequence.exons for coding_sequence in annotation.coding_sequences["c"]]


@pytest.mark.parametrize(
    "attributes",
    [
        "Parent=t{gene}",
        "Parent=t{gene},u{gene}",
        "ID=c{gene}.{exon};Parent=t{gene}",
        "ID=c{gene};Parent=t{gene}",
        "ID=c{gene};Name=hypothetical protein",
        "ID=c{gene}.{exon};Name=g{gene}",
        "ID=c{gene}.{exon};locus_tag=g{gene}",
        'gene_id "g"; transcript_id "t{gene}";',
        'gene_id "g{gene}"; transcript_id "";',
        "transcript_id t{gene}; exon_number {exon}",
        'name "g{gene}"; proteinId {gene}; exonNumber {exon}',
        'Sequence "g{gene}"',
        'exon {exon}; model "m{gene}"',
        "gene-{gene}",
    ],
)
def test_lines_are_grouped_by_the_key_that_the_file_has(attributes):
    annotation = assemble_annotation(read_features([format_gff(RECORD, attributes)]))
    assert annotation.coding_sequences == {"chr": RECORD.coding_sequences}


@pytest.mark.parametrize("attributes", [".", "ID=c{gene}.{exon}"])
def test_spliced_genes_without_a_common_key_are_rejected(attributes):
    with pytest.raises(InputError, match="cannot group 36 CDS lines"):
        assemble_annotation(read_features([format_gff(RECORD, attributes)]))


def test_unspliced_genes_need_no_key():
    assert read_exons((1, 30, "."), (61, 90, ".")) == [((0, 30),), ((60, 90),)]


def test_two_coding_sequences_of_one_transcript_are_separate():
    first = "ID=p1;Parent=m"
    second = "ID=p2;Parent=m"
    assert read_exons((1, 30, first), (61, 90, first), (10, 30, second), (61, 90, second)) == [
        ((0, 30), (60, 90)),
        ((9, 30), (60, 90)),
    ]
    assert read_exons((1, 30, first), (10, 30, second)) == [((0, 30),), ((9, 30),)]
    operon = [(1, 30, "Parent=m;protein_id=a"), (61, 90, "Parent=m;protein_id=b")]
    assert read_exons(*operon) == [((0, 30),), ((60, 90),)]


def test_circular_records_are_listed_by_their_unescaped_names():
    text = "a%20b\t.\tregion\t1\t60\t.\t+\t.\tID=a;Is_circular=true\n"
    assert assemble_annotation(read_features([text])).circular_records == {"a b"}

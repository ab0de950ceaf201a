"""Randomly corrupted files raise no exception other than ``InputError``."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from likeliest.apps.genes.training_genes import collect_training_set
from likeliest.errors import InputError
from likeliest.io.genomics.annotation import assemble_annotation
from likeliest.io.genomics.genbank import read_genbank
from likeliest.io.genomics.gff import read_features
from likeliest.io.genomics.insertions import read_insertions
from likeliest.io.text.sentences import read_sentences


def read_annotation(blocks):
    return assemble_annotation(read_features(blocks)).coding_sequences


def read_training_genes(blocks):
    training_set = collect_training_set(read_genbank(blocks))
    return len(training_set.genes) + training_set.skip_counts.total()


def read_counts(blocks):
    return read_insertions(blocks, "sample").counts.any()


def rewrite_sentences(blocks):
    layout, batches = read_sentences(blocks, None, None, {"X"})
    sentences = (sentence for batch in batches for sentence in batch)
    return [layout.format_sentence(sentence, ["X"] * len(sentence.words)) for sentence in sentences]


SAMPLES = {
    "gff": (read_annotation, "c\t.\tCDS\t1\t9\t.\t+\t0\tID=a;Parent=b,c\nc\t.\tCDS\t1\t9\t.\t-\t0\tname \"a\"\n"),
    "prot_table": (lambda blocks: list(read_features(blocks)), "about\t1\t9\t-\t1\t2\t3\tn\to\n"),
    "genbank": (read_training_genes, "LOCUS  x\nFEATURES\n     CDS             complement(join(<1..3,\n                     5..>9))\nORIGIN\n        1 acgtacgtac\n//\n"),
    "wig": (read_counts, "variableStep chrom=a\n1 0\n5 2.5\nfixedStep chrom=a start=9\n1\n"),
    "combined wig": (read_counts, "#File: a\n#File: b\n1\t0\t1\tg\n5\t2.5\t0\n"),
    "conllu": (rewrite_sentences, "# a\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\t_\tX\t_\t_\t_\t_\t_\t_\n\n"),
    "columns": (rewrite_sentences, "a X\nb X\n\nc X\n"),
    "indexed columns": (rewrite_sentences, "1\ta\tX\n2\tb\tX\n\n1\tc\tX\n"),
    "text": (rewrite_sentences, "a/X b/X\nc/X\n"),
}  # fmt: skip


def corrupt_text(data, text):
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        stop = start + data.draw(st.integers(0, 8))
        insertion = data.draw(st.text('\t\t\n\n ,;"#>=/.-_e09aN[]{}:()²\0', max_size=4))
        text = text[:start] + insertion + text[stop:]
    return text + "\n"


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=200, derandomize=True, deadline=None)
@given(data=st.data())
def test_a_corrupt_file_is_read_or_rejected_with_a_message(name, data):
    read_blocks, text = SAMPLES[name]
    assert read_blocks(iter([text]))
    try:
        read_blocks(iter([corrupt_text(data, text)]))
    except InputError as error:
        assert str(error)  # noqa: PT017

"""Gene models and taggers that the released version saved give the output that it gave.

The files in ``fixtures/applications`` were written by ``genes fit``, ``genes find``, ``tag fit`` and
``tag run`` at commit e5f593a, from generated data. They must not be regenerated.
"""

import pytest

from tests.paths import FIXTURES

APPLICATIONS = FIXTURES / "applications"


def test_released_gene_model_finds_the_same_genes(cli):
    result = cli("genes", "find", APPLICATIONS / "gene-model.json.gz", APPLICATIONS / "genome.fa")
    assert result.out == (APPLICATIONS / "genes.gff3").read_text(encoding="utf-8")
    assert "partial=true" in result.out


@pytest.mark.parametrize("kind", ["hmm", "memm", "crf"])
def test_released_tagger_assigns_the_same_tags(cli, kind):
    model_path = APPLICATIONS / f"{kind}-tagger.json.gz"
    result = cli("tag", "run", model_path, APPLICATIONS / "sentences.txt")
    assert result.out == (APPLICATIONS / f"{kind}-tags.txt").read_text(encoding="utf-8")

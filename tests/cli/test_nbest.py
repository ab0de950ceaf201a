import csv
import io

import pytest

import likeliest as lk
from tests.paths import EXAMPLES

NILE = EXAMPLES / "nile.json"


def read_rows(result):
    assert result.status == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


def test_each_key_has_the_segments_of_its_best_paths(cli, tmp_path):
    values = {"a,1": [1100, 980, 800], "b": [700, 960]}
    (tmp_path / "x.csv").write_text('id,x\n"a,1",1100\nb,700\n"a,1",980\nb,960\n"a,1",800\n')
    rows = read_rows(cli("decode", NILE, tmp_path / "x.csv", "--by", "id", "--nbest", 5))
    assert [tuple(row.values()) for row in rows] == [
        tuple(map(str, (key, *segment, rank, path.score)))
        for key, sequence in values.items()
        for rank, path in enumerate(lk.decode_nbest(lk.load(NILE), sequence, 5), 1)
        for segment in path.segments(named=True)
    ]


def test_fasta_gives_bed_whose_first_rank_is_the_usual_output(cli, tmp_path):
    (tmp_path / "x.fa").write_text(">a\nACGCGCGTTA\n>b\nTTAT\n")
    arguments = "decode", EXAMPLES / "cpg-islands.json", tmp_path / "x.fa"
    rows = [line.split("\t") for line in cli(*arguments, "--nbest", 2).out.splitlines()]
    assert ["\t".join(row[:4]) for row in rows if row[4] == "1"] == cli(*arguments).out.splitlines()
    assert {(row[0], row[4]) for row in rows} == {("a", "1"), ("a", "2"), ("b", "1"), ("b", "2")}


def test_a_dynamic_network_gives_rows(cli, tmp_path):
    (tmp_path / "x.csv").write_text("umbrella\nyes\nno\n")
    rows = read_rows(cli("decode", EXAMPLES / "umbrella.bif", tmp_path / "x.csv", "--nbest", 9))
    assert [row["rank"] for row in rows] == list("11223344")
    assert len({(rows[index]["rain"], rows[index + 1]["rain"]) for index in range(0, 8, 2)}) == 4


@pytest.mark.parametrize("options", [["--rows"], ["--latency", 2], ["--confidence"]])
def test_an_option_for_a_single_path_is_refused(cli, options):
    result = cli("decode", NILE, EXAMPLES / "nile.csv", "--nbest", 2, *options)
    assert result.status == 2
    assert options[0] in result.err


@pytest.mark.parametrize("kind", ["hmm", "crf"])
@pytest.mark.parametrize("text", ["the can\n", "the\ncan\n"])
def test_a_tagger_writes_each_tagging_with_its_probability(cli, tmp_path, kind, text):
    (tmp_path / "train.txt").write_text("the/D can/N\nwe/N can/V\nthe/D dog/N can/V\n" * 3)
    (tmp_path / "x.txt").write_text(text)
    model_path = tmp_path / "tagger.json"
    assert not cli("tag", "fit", tmp_path / "train.txt", "--kind", kind, "-o", model_path).status
    layout = "text" if " " in text else "columns"
    arguments = "tag", "run", model_path, tmp_path / "x.txt", "--format", layout
    copies = [
        part.split("\n", 2) for part in cli(*arguments, "--nbest", 99).out.split("# rank = ")[1:]
    ]
    assert [int(rank) for rank, _, _ in copies] == list(range(1, len(copies) + 1))
    assert sum(float(comment.split()[-1]) for _, comment, _ in copies) == pytest.approx(1, abs=1e-4)
    assert copies[0][2].strip() == cli(*arguments).out.strip()
    assert len({tagging.strip() for _, _, tagging in copies}) == len(copies) > 1

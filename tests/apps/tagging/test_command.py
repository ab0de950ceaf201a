import gzip

import pytest

from tests.paths import FIXTURES

TRAINING_TEXT = """Мы/PRON читаем/VERB книгу/NOUN ./PUNCT
Они/PRON делаем/VERB работу/NOUN ./PUNCT
Маша/PROPN знает/VERB школу/NOUN и/CCONJ 1/2/NUM ./PUNCT
Мы/PRON играем/VERB ./PUNCT
"""
WORDS = ["Мы", "думаем", "правду", "."]
TAGS = ["PRON", "VERB", "NOUN", "PUNCT"]


def format_conllu(tags):
    tokens = "".join(
        f"{index}\t{word}\tlemma\t{tag}\tX\t_\t0\troot\t_\tA=B\n"
        for index, (word, tag) in enumerate(zip(WORDS, tags, strict=True), 1)
    )
    empty_fields = "\t_" * 8
    return f"# text = x\n1-2\tab{empty_fields}\n{tokens}4.1\te{empty_fields}\n\n"


@pytest.fixture
def tag_text(cli, tmp_path):
    def fit_and_run(text, *run_options, fit_options=()):
        (tmp_path / "train").write_text(TRAINING_TEXT * 3, encoding="utf-8")
        (tmp_path / "input").write_text(text, encoding="utf-8")
        model_path = tmp_path / "model.json"
        assert cli("tag", "fit", tmp_path / "train", "-o", model_path, *fit_options).status == 0
        return cli("tag", "run", model_path, tmp_path / "input", *run_options)

    return fit_and_run


@pytest.mark.parametrize("kind", ["hmm", "memm", "crf"])
@pytest.mark.parametrize("order", [1, 2])
def test_unseen_words_are_tagged_by_their_suffixes(tag_text, kind, order):
    expected = " ".join(map("{}/{}".format, WORDS, TAGS, strict=True))
    for run_options in ([], ["--latency", 1]):
        fit_options = ["--kind", kind, "--order", order]
        result = tag_text(f"{' '.join(WORDS)}\n\n", *run_options, fit_options=fit_options)
        assert result.out == f"{expected}\n\n"


def test_conllu_is_unchanged_except_for_its_tags(tag_text):
    assert tag_text(format_conllu("____"))[1:] == (format_conllu(TAGS), "")


def test_accuracy_counts_only_the_tagged_words(tag_text):
    result = tag_text(format_conllu(["PRON", "X", "_", "PUNCT"]))
    assert result.err == "Accuracy: 66.67% of 3 tagged words\n"


def test_a_column_of_tags_is_appended(tag_text):
    rows = [f"{word} B-NP {tag}" for word, tag in zip(WORDS, TAGS, strict=True)]
    result = tag_text("\n".join(["-DOCSTART- -X- O", "", *rows]))
    assert result.out.splitlines() == [
        "-DOCSTART- -X- O",
        "",
        *map("{} {}".format, rows, TAGS, strict=True),
    ]
    assert "100.00% of 4" in result.err
    assert tag_text("\n".join(WORDS)).out.splitlines() == list(
        map("{}\t{}".format, WORDS, TAGS, strict=True)
    )


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a X B\nb Y I\n", [], "--tag-column"),
        ("a X B\nb Y I\n", ["--tag-column", 3], "Fitted 2 tags to 2 words"),
        ("X a\nY b\n", ["--tag-column", 1, "--word-column", 2], "Fitted 2 tags to 2 words"),
        ("no tags here\nnor here\n", [], "no sentence has a tag"),
        ("a\tX\n\nb\t_\n", [], "skipped 1 sentences"),
    ],
)
def test_fit_reports_what_it_read(cli, tmp_path, text, options, expected):
    (tmp_path / "train").write_text(text)
    result = cli("tag", "fit", tmp_path / "train", "-o", tmp_path / "m", "--kind", "hmm", *options)
    assert expected in result.out + result.err


@pytest.mark.parametrize("name", ["lattice.json", "crf.json", "categorical.json"])
def test_run_rejects_another_kind_of_model(cli, name):
    sentences = FIXTURES / "applications/sentences.txt"
    assert "not a tagger" in cli("tag", "run", FIXTURES / "saved_models" / name, sentences).err


def remove_upos(text):
    return [fields[:3] + fields[4:] for fields in (line.split("\t") for line in text.split("\n"))]


@pytest.mark.parametrize(("kind", "min_accuracy"), [("hmm", 89.6), ("crf", 91.1)])
def test_accuracy_on_the_treebank(shared, cli, tmp_path, kind, min_accuracy):
    training_path = shared / "data/text/en_ewt-ud-dev.conllu.gz"
    test_path = shared / "data/text/en_ewt-ud-test.conllu.gz"
    cli("tag", "fit", training_path, "-o", tmp_path / "model.json", "--kind", kind)
    result = cli("tag", "run", tmp_path / "model.json", test_path)
    assert float(result.err.split("Accuracy: ")[1].partition("%")[0]) > min_accuracy
    assert "of 25,094" in result.err
    assert remove_upos(result.out) == remove_upos(gzip.decompress(test_path.read_bytes()).decode())

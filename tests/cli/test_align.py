import gzip
import json
from pathlib import Path

import numpy as np
import pytest

TOKENS = ["<pad>", "|", "a", "b", "=", "<", '"']
ARGUMENTS = ("align", "scores.npy", "text.txt", "--vocabulary", "tokens.txt")
EXPECTED_CSV = """\
word,start,end,start_frame,stop_frame,probability
ab,0.02,0.08,1,4,0.9400
b,0.12,0.14,6,7,0.9400
"""


def make_scores(frame_tokens, column_count=7):
    is_token = np.array(frame_tokens)[:, None] == np.arange(column_count)
    return np.log(np.where(is_token, 0.94, 0.06 / (column_count - 1)), dtype=np.float32)


SCORES = make_scores([0, 2, 2, 3, 1, 0, 3, 0])


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scores.npy", SCORES)
    Path("tokens.txt").write_text("\n".join(TOKENS))
    Path("text.txt").write_text("ab\nb\n")


def test_csv_and_ctm(cli):
    assert cli(*ARGUMENTS) == (0, EXPECTED_CSV, "")
    result = cli(*ARGUMENTS, "--format=ctm", "--level=token", "--frame-duration=0.5")
    assert result.out.splitlines() == [
        "scores 1 0.5 1 a 0.9400",
        "scores 1 1.5 0.5 b 0.9400",
        "scores 1 3 0.5 b 0.9400",
    ]


def test_text_is_escaped_in_each_format(cli):
    np.save("scores.npy", make_scores([0, 4, 2, 5, 6]))
    Path("text.txt").write_text('=a<"')
    assert cli(*ARGUMENTS).out.splitlines()[1].startswith('"\'=a<""",0.02,')
    assert cli(*ARGUMENTS, "--frame-duration=1000.001", "-o", "out.vtt.gz").status == 0
    with gzip.open("out.vtt.gz", "rt") as file:
        assert file.read() == 'WEBVTT\n\n00:16:40.001 --> 01:23:20.005\n=a&lt;"\n'
    assert 'text = "=a<"""\n' in cli(*ARGUMENTS, "--format=textgrid").out


def test_textgrid_tiers_cover_the_recording(cli):
    assert cli(*ARGUMENTS, "-o", "out.TextGrid").status == 0
    _, words, tokens = Path("out.TextGrid").read_text().split('class = "IntervalTier"')
    values = [line.split(" = ")[1] for line in words.splitlines() if " = " in line]
    assert " ".join(values) == (
        '"words" 0 0.16 5 0 0.02 "" 0.02 0.08 "ab" 0.08 0.12 "" 0.12 0.14 "b" 0.14 0.16 ""'
    )
    assert "intervals: size = 6" in tokens


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(TOKENS),
        json.dumps(dict(sorted((token, index) for index, token in enumerate(TOKENS))), indent=1),
        "".join(f"{token} {index}\r\n" for index, token in enumerate(TOKENS)),
        "\n".join(["-", " ", *TOKENS[2:], "", ""]),
    ],
)
def test_vocabulary_formats(cli, content):
    Path("tokens.txt").write_text(content, encoding="utf-8-sig")
    assert cli(*ARGUMENTS).out == EXPECTED_CSV


def test_score_formats(cli):
    np.savez_compressed("all.npz", logits=SCORES[None] + 3, vocabulary=TOKENS)
    assert cli("align", "all.npz", "text.txt", "--logits").out == EXPECTED_CSV
    np.savez("two.npz", first=SCORES[::-1], second=SCORES)
    assert "select one with --array" in cli("align", "two.npz", *ARGUMENTS[2:]).err
    assert cli("align", "two.npz", *ARGUMENTS[2:], "--array=second").out == EXPECTED_CSV
    Path("scores.npy").write_bytes(gzip.compress(Path("scores.npy").read_bytes()))
    assert cli(*ARGUMENTS).out == EXPECTED_CSV


def test_subword_vocabulary_with_an_unlisted_blank(cli):
    np.save("scores.npy", make_scores([4, 1, 1, 3, 4, 4, 2, 4], 5))
    Path("tokens.txt").write_text("▁\n▁a\n▁b\nb\n")
    assert "pass --blank -1" in cli(*ARGUMENTS).err
    assert cli(*ARGUMENTS, "--blank=-1").out == EXPECTED_CSV


def test_normalization_and_wildcard_keep_the_original_text(cli):
    Path("text.txt").write_text("AB, - \n\n*\n")
    rows = cli(*ARGUMENTS, "--normalize", "--level=line").out.splitlines()
    assert rows[1:] == ['"AB, -",0.02,0.08,1,4,0.9400', "*,0.1,0.16,5,8,1.0000"]


def test_wrong_blank_gives_a_warning(cli):
    assert "warning: the mean log-probability" in cli(*ARGUMENTS, "--blank", "=").err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text.txt", "ab\nb7", "text.txt: line 2: the character '7' (U+0037) in 'b7'"),
        ("text.txt", "Ab", "--normalize converts case"),
        ("text.txt", " \n", "text.txt: the transcript has no words"),
        ("text.txt", "aaaaa", "text.txt to scores.npy at frame 7: the transcript is too long"),
        ("tokens.txt", "a\nb", "tokens.txt: the vocabulary has 2 tokens, but the scores have 7"),
        ("tokens.txt", "a 0\nb 2", "no token has index 1"),
        ("tokens.txt", "\n".join("-abcdea"), "the token 'a' twice"),
        ("tokens.txt", '{"a": "b"}', "expected a JSON list of tokens"),
        ("scores.npy", "1,2", "scores.npy: expected a NumPy .npy or .npz file"),
        ("scores.npy", "PK\x03\x04", "scores.npy: the NumPy file cannot be read"),
        ("scores.npy", np.array([[None]]), "scores.npy: the NumPy file cannot be read"),
        ("scores.npy", np.zeros(7), "not float64 of shape (7,)"),
        ("scores.npy", np.exp(SCORES), "pass --logits"),
        ("scores.npy", SCORES * np.nan, "at frame 0: the log-probability of token 0 is nan"),
    ],
)
def test_invalid_input_gives_one_line(cli, name, content, message):
    if isinstance(content, str):
        Path(name).write_text(content)
    else:
        np.save(name, content)
    status, output, error = cli(*ARGUMENTS)
    assert (status, output, error.count("\n")) == (1, "", 1)
    assert message in error

import pytest

import likeliest as lk
from likeliest.cli import device_dispatcher

MODEL = lk.HMM(
    [0.5, 0.5],
    [[0.9, 0.1], [0.2, 0.8]],
    lk.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]], "ACGT"),
    states=["low", "high"],
)
FASTA = ">a\nATTATAGCGGCGCCGCATATTA\n>empty\n>b\nGCGCNNGGCatatatta\n>c\nA\n"
TABLE = "id,base\n" + "".join(f"{index % 2},{base}\n" for index, base in enumerate("AGTCAGTG" * 3))


@pytest.fixture
def model_path(tmp_path):
    lk.save(MODEL, tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    ("name", "text", "options"), [("x.fa", FASTA, []), ("x.csv", TABLE, ["--by", "id"])]
)
def test_the_output_equals_the_cpus(cli, model_path, monkeypatch, name, text, options):
    monkeypatch.setattr(device_dispatcher, "_BATCH_STEP_COUNT", 30)
    input_path = model_path.with_name(name)
    input_path.write_text(text)
    expected = cli("decode", model_path, input_path, *options)
    assert "high" in expected.out
    assert cli("decode", model_path, input_path, *options, "--device", "cuda") == expected


def test_an_invalid_observation_names_its_line(cli, model_path):
    input_path = model_path.with_name("x.csv")
    input_path.write_text(TABLE + "1,Q\n")
    result = cli("decode", model_path, input_path, "--by", "id", "--device", "cuda")
    assert result.status == 1
    assert "line 26" in result.err


def test_a_latency_is_refused(cli, model_path):
    input_path = model_path.with_name("x.fa")
    input_path.write_text(FASTA)
    result = cli("decode", model_path, input_path, "--latency", 2, "--device", "cuda")
    assert result.status == 1
    assert "a GPU decodes only exactly" in result.err

import inspect

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from tests.paths import EXAMPLES, FIXTURES

NILE = EXAMPLES / "nile.csv"


def test_fit_then_decode_to_segments(cli, tmp_path):
    model_path = tmp_path / "model.json"
    options = ["-c", "volume", "--states", "1-3", "--plot", tmp_path / "fit.png"]
    status, report, _ = cli("fit", NILE, *options, "-o", model_path)
    assert status == 0
    assert [line.split()[0] for line in report.splitlines() if line.endswith("best")] == ["2"]
    options = ["--time", "year", "--confidence", "--plot", tmp_path / "decode.svg"]
    result = cli("decode", model_path, NILE, *options)
    posteriors = lk.posteriors(lk.load(model_path), pd.read_csv(NILE)["volume"])
    assert result.out.splitlines()[1:] == [
        f"1871,1898,1,28,{posteriors[:28, 1].mean():.4f}",
        f"1899,1970,0,72,{posteriors[28:, 0].mean():.4f}",
    ]
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert b"<svg" in (tmp_path / "decode.svg").read_bytes()


@pytest.mark.parametrize("writer_name", ["to_csv", "to_parquet"])
def test_decode_selects_the_fitted_columns_by_name(cli, tmp_path, writer_name):
    rng = np.random.default_rng(0)
    states = np.repeat([0, 1, 0], 20)
    frame = pd.DataFrame({"speed": rng.normal(9 * states), "depth": rng.normal(8 - 8 * states)})
    frame["label"] = np.array(["rest", "dive"])[states]
    getattr(frame, writer_name)(tmp_path / "train", index=False)
    frame.assign(id=range(60))[["depth", "id", "speed"]].to_csv(tmp_path / "new.csv", index=False)
    model_path = tmp_path / "model.json"
    options = ["-c", "speed", "-c", "depth", "--labels", "label"]
    cli("fit", tmp_path / "train", *options, "-o", model_path)
    assert lk.load(model_path).feature_names == ("speed", "depth")
    assert "columns are speed, depth." in cli("show", model_path).out
    lines = cli("decode", model_path, tmp_path / "new.csv").out.splitlines()
    assert [line.rpartition(",")[2] for line in lines[1:]] == frame["label"].tolist()


def test_labels_symbols_and_keys(cli, tmp_path):
    data_path = tmp_path / "days.csv"
    rows = "p,sun,Glad\nq,rain,sad\np,sun,glad\nq,rain,\n" * 3
    data_path.write_text(f"id,sky,mood\n{rows}p,sun,glad\n")
    arguments = ["fit", data_path, "--by", "id", "--labels", "mood"]
    cli(*arguments, "--emissions", "categorical", "-o", tmp_path / "first.json")
    model = lk.load(tmp_path / "first.json")
    assert (model.states, model.emissions.symbols) == (("glad", "sad"), ("rain", "sun"))
    cli(*arguments, "--from", tmp_path / "first.json", "-o", tmp_path / "second.json")
    result = cli("decode", tmp_path / "second.json", data_path, "--by", "id", "--confidence")
    assert result.out.splitlines()[:3] == [
        "id,sky,mood,state,confidence",
        "p,sun,Glad,glad,1.0000",
        "q,rain,sad,sad,1.0000",
    ]


def test_network_tables_are_fitted(cli, tmp_path):
    options = ["--keep", "day", "--from", EXAMPLES / "lawn.bif", "-o", tmp_path / "network.json"]
    assert cli("fit", EXAMPLES / "lawn.csv", *options).status == 0
    expected = lk.fit(
        lk.load(EXAMPLES / "lawn.bif"), pd.read_csv(EXAMPLES / "lawn.csv").drop(columns="day")
    )
    for variable, table in lk.load(tmp_path / "network.json").tables.items():
        np.testing.assert_allclose(table, expected.model.tables[variable])


def test_labels_that_differ_in_case_or_normal_form_are_one_state(cli, tmp_path):
    text = "x,mood\n1,gai\xe9\n2,gai\xe9\n3,GAIE\u0301\n8,low\n9,low\n"
    (tmp_path / "data.csv").write_text(text, encoding="utf-8")
    result = cli("fit", tmp_path / "data.csv", "--labels", "mood", "-o", tmp_path / "model.json")
    assert "The states are 'gai\xe9', 'low'." in result.out


def test_a_dash_writes_the_model_to_standard_output(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("fit", NILE, "-c", "volume", "--states", 1, "-o", "-")
    assert list(tmp_path.iterdir()) == []
    assert "Fitted to 100 observations." in result.err
    (tmp_path / "model.json").write_text(result.out)
    assert lk.load("model.json").size == 1


def test_a_warning_is_one_line(cli, tmp_path):
    options = ["--from", FIXTURES / "saved_models/scipy.json", "-o", tmp_path / "model.json"]
    (tmp_path / "data.csv").write_text("x\n1\n2\n1\n")
    result = cli("fit", tmp_path / "data.csv", *options)
    assert result.err.startswith("likeliest: warning: ")
    assert result.err.count("\n") == 1


def test_help_states_the_default_iterations_of_the_python_functions(cli):
    new_default, refit_default = (
        inspect.signature(function).parameters["iterations"].default
        for function in (lk.fit_hmm, lk.fit)
    )
    help_text = " ".join(cli("fit", "--help").out.split())
    assert f"[default: {new_default}, or {refit_default} with --from]" in help_text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give --states, --labels or --from"),
        (["--states", "3-2"], "not '3-2'"),
        (["--states", "1-500"], "limit of 100"),
        (["--states", "2", "--from", EXAMPLES / "nile.json"], "--states cannot be combined"),
        (["--states", "2", "--context", "1", "-c", "volume"], "context"),
    ],
)
def test_invalid_options(cli, tmp_path, options, message):
    result = cli("fit", NILE, *options, "-o", tmp_path / "model.json")
    assert result.status > 0
    assert message in result.err
    assert list(tmp_path.iterdir()) == []

"""The commands on models with covariates or explicit durations."""

import io

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from tests.models.test_logit import make_frame, make_model


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = make_frame(random, 200).round(3)
    return frame.assign(speed=frame.speed + np.arange(200) // 10 % 2 * 9, key=np.arange(200) % 2)


@pytest.mark.parametrize("writer_name", ["to_csv", "to_parquet"])
def test_fit_show_and_decode_with_covariates(cli, frame, tmp_path, writer_name):
    input_path, model_path = tmp_path / "input", tmp_path / "model.json"
    getattr(frame, writer_name)(input_path, index=False)
    options = ["--by", "key", "--covariate", "depth", "--covariate", "habitat", "--states", "2"]
    result = cli("fit", input_path, *options, "--plot", tmp_path / "fit.svg", "-o", model_path)
    assert result.status == 0, result.err
    model = lk.load(model_path)
    expected = lk.fit_hmm(frame, 2, by="key", covariates=["depth", "habitat"])
    assert lk.log_likelihood(model, frame, by="key") == pytest.approx(expected.log_likelihood)
    assert "habitat=river" in cli("show", model_path).out

    options = ["--by", "key", "--confidence", "--plot", tmp_path / "decode.svg"]
    rows = pd.read_csv(io.StringIO(cli("decode", model_path, input_path, *options).out))
    paths = lk.decode_many(model, frame, by="key")
    assert rows.state.tolist() == paths.to_frame().state.tolist()
    np.testing.assert_allclose(
        rows.confidence, lk.confidence(model, frame, paths, by="key"), atol=1e-4
    )
    assert cli("latency", model_path, input_path, "--by", "key").status == 0
    assert (
        cli(
            "fit", input_path, "--by", "key", "--from", model_path, "-o", tmp_path / "new.json"
        ).status
        == 0
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("lake,1,2", "line 3: in the covariate 'habitat', 'lake' is not one of the levels"),
        ("river,1,2m", "line 3: in the covariate 'depth', '2m'"),
        ("river,1,", "line 3: the covariate 'depth' is missing"),
    ],
)
def test_invalid_covariate_names_its_line(cli, tmp_path, row, message):
    lk.save(make_model(np.random.default_rng(0)), tmp_path / "model.json")
    (tmp_path / "input.csv").write_text(f"habitat,speed,depth\nfield,0,NA\n{row}\n")
    result = cli("decode", tmp_path / "model.json", tmp_path / "input.csv")
    assert result.status != 0
    assert message in result.err


def test_mistyped_number_does_not_make_a_covariate_categorical(cli, tmp_path):
    (tmp_path / "input.csv").write_text("speed,depth\n0,1\n5,2\n1,3\n2,4O\n")
    options = ["--states", "2", "--covariate", "depth", "-o", tmp_path / "model.json"]
    assert "line 5: in the covariate 'depth'" in cli("fit", tmp_path / "input.csv", *options).err


def test_fit_show_and_decode_with_durations(cli, frame, tmp_path):
    input_path, model_path = tmp_path / "input.csv", tmp_path / "model.json"
    frame.to_csv(input_path, index=False)
    options = ["-c", "speed", "--states", "2", "--durations", "poisson", "--min-duration", "4"]
    assert cli("fit", input_path, *options, "-o", model_path).status == 0
    np.testing.assert_allclose(lk.load(model_path).get_expected_durations(), 10, atol=0.5)
    assert cli("show", model_path).out.startswith("An HSMM with Gaussian emissions: 2 states")
    rows = pd.read_csv(io.StringIO(cli("decode", model_path, input_path, "--latency", "5").out))
    assert rows.state.tolist() == lk.decode(lk.load(model_path), frame, latency=5).states.tolist()
    result = cli("decode", model_path, input_path, "--covariate", "depth")
    assert "the model's transitions take none" in result.err

"""One family for each column, from the command line."""

import pandas as pd
import pytest

import likeliest as lk

EMISSIONS = lk.Independent(
    {
        "step": lk.Gamma([2, 9], [0.5, 2], 0.1),
        "weather": lk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["dry", "none"]),
        ("x", "y"): lk.Gaussian([[0, 0], [1, 2]], 1),
    }
)
FAMILY_NAMES = {"step": "gamma", "weather": "categorical", ("x", "y"): "full-gaussian"}
OPTIONS = [
    *("--states", "2", "--emissions", "step=Gamma"),
    *("--emissions", "weather=categorical", "--emissions", "x,y=full-gaussian"),
]


@pytest.fixture
def frame():
    model = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], EMISSIONS)
    rows = lk.sample(model, 300, seed=0).observations
    rows[3, 0] = rows[5, 1] = None
    return pd.DataFrame(rows, columns=model.feature_names).infer_objects().iloc[:, ::-1]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_fit_and_decode_equal_python(cli, tmp_path, frame, suffix):
    table_path = tmp_path / f"table.{suffix}"
    getattr(frame.rename(columns={"step": "Step"}), f"to_{suffix}")(table_path, index=False)
    expected = lk.fit_hmm(frame, 2, FAMILY_NAMES)
    initial_path = tmp_path / "initial.json"
    for options, model_path in (
        ([*OPTIONS, "--plot", tmp_path / "states.png"], initial_path),
        (["--from", initial_path], tmp_path / "model.json"),
    ):
        status, _, errors = cli("fit", table_path, *options, "-o", model_path)
        assert status == 0, errors
        assert lk.log_likelihood(lk.load(model_path), frame) == pytest.approx(
            expected.log_likelihood, abs=0.1
        )
    status, _, errors = cli("decode", model_path, table_path, "-o", tmp_path / "states.csv")
    assert status == 0, errors
    states = pd.read_csv(tmp_path / "states.csv")["state"].tolist()
    assert states == lk.decode(lk.load(model_path), frame).labels
    assert "weather: probabilities" in cli("show", model_path)[1]


def test_invalid_field_is_located(cli, tmp_path):
    table_path = tmp_path / "table.csv"
    lk.save(lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], EMISSIONS), tmp_path / "model.json")
    for row, message in (("1,snow,0,0", "'snow' is not one of"), ("dry,dry,0,0", "not a number")):
        table_path.write_text(f"step,weather,x,y\n1,dry,0,0\n{row}\n")
        status, _, errors = cli("decode", tmp_path / "model.json", table_path)
        assert status != 0
        assert "line 3" in errors
        assert message in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--emissions", "a=gama"], "'gama' is not one of"),
        (["--emissions", "a=gamma", "--emissions", "poisson"], "expected one COLUMN=FAMILY"),
        (["--emissions", "a=gamma,b=gamma"], "expected one COLUMN=FAMILY"),
        (["--emissions", "a=gamma", "--emissions", "a,b=gamma"], "'a' is named more than once"),
        (["--emissions", "a=gamma", "--column", "b"], "--column cannot be combined"),
        (["--emissions", "c=gamma"], "no column is named 'c'"),
    ],
)
def test_invalid_option_is_explained(cli, tmp_path, options, message):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n3,4\n")
    arguments = [tmp_path / "table.csv", "--states", "1", "-o", tmp_path / "model.json"]
    status, _, errors = cli("fit", *arguments, *options)
    assert status != 0
    assert message in errors

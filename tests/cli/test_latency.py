import csv

import numpy as np
import pytest

import likeliest as lk
from likeliest.cli.options import FIXED_LAG_METHOD_NAMES
from likeliest.decoding.methods import FIXED_LAG_METHODS
from tests.cli.sample_models import AMBIGUOUS_TABLE, AMBIGUOUS_VALUES, MODELS


def test_every_fixed_lag_method_is_a_choice():
    assert tuple(FIXED_LAG_METHODS) == FIXED_LAG_METHOD_NAMES


def test_the_report_the_table_and_the_plot(run_on_text, tmp_path):
    options = ["--agreement", "98", "--plot", tmp_path / "plot.png", "-o", tmp_path / "costs.csv"]
    result = run_on_text("gaussian", AMBIGUOUS_TABLE, *options, command="latency")
    exact = lk.decode(MODELS["gaussian"], AMBIGUOUS_VALUES)
    paths = [lk.decode(MODELS["gaussian"], AMBIGUOUS_VALUES, latency=lag) for lag in range(30)]
    meets_target = [np.mean(path.states == exact.states) >= 0.98 for path in paths]
    assert f"  steered: {meets_target.index(True)}\n" in result.out
    first_row = next(csv.DictReader((tmp_path / "costs.csv").read_text().splitlines()))
    assert float(first_row["score_lost"]) == pytest.approx(exact.score - paths[1].score)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_replaces_the_report_on_standard_output(run_on_text):
    options = ["-l", 1, "--method", "steered", "-o", "-"]
    header, row = run_on_text("gaussian", "x\n0\n5\n", *options, command="latency").out.splitlines()
    assert header == "method,latency,score_lost,percent_agreeing,dead_ends"
    assert row.startswith("steered,1,")

"""``likeliest compile``."""

import os
import subprocess
import sys

import pytest

from likeliest.cli import compile_workloads
from likeliest.cli.compile import FEATURES
from likeliest.kernels import cache
from tests.paths import EXAMPLES


def test_later_command_compiles_nothing(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "LIKELIEST_SPECIALIZE": "auto"}

    def run_command(*arguments):
        command = [sys.executable, "-m", "likeliest", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert f" kernels in {tmp_path}" in run_command("compile", "networks").stdout
    explanation = run_command("explain", EXAMPLES / "lawn.bif", "--given", "grass=wet")
    assert "wet" in explanation.stdout
    assert "compiling" not in explanation.stderr


@pytest.mark.parametrize("feature", FEATURES)
def test_workloads_run(feature):
    workloads = compile_workloads.list_workloads([feature], [2])
    assert workloads
    for workload in workloads:
        workload()


def test_only_unrollable_state_counts_add_workloads():
    generic_count = len(compile_workloads.list_workloads(["fitting"], []))
    workloads = compile_workloads.list_workloads(["fitting", "fitting"], [2, 16, 17])
    assert len(workloads) == generic_count + 2


def test_unwritable_cache_is_an_error(cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "get_cache_directories", lambda: [tmp_path / "file/cache"])
    outcome = cli("compile")
    assert outcome.status == 1
    assert "set NUMBA_CACHE_DIR" in outcome.err


@pytest.mark.parametrize("arguments", [["everything"], ["--states", "0"], ["--processes", "0"]])
def test_invalid_argument_is_a_usage_error(cli, arguments):
    assert cli("compile", *arguments).status == 2

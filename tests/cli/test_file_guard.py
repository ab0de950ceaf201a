import os
import shutil
import sys
from pathlib import Path

import click
import pytest

from likeliest.cli import options
from likeliest.cli.main import commands
from tests.paths import EXAMPLES


@pytest.fixture(autouse=True)
def _create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("nile.csv", "nile.json", "lawn.bif", "lawn.csv"):
        shutil.copy(EXAMPLES / name, name)
    os.mkdir("runs")
    shutil.copy("nile.csv", "runs/a.csv")
    os.link("runs/a.csv", "member.csv")
    os.link("nile.csv", "hard.csv")
    os.symlink("nile.csv", "soft.csv")
    os.symlink("nile.csv", "soft.png")
    os.symlink("runs", "linked")
    os.mkdir("nested")
    os.symlink("../runs", "nested/runs")
    os.symlink(".", "nested/cycle")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "decode nile.json nile.csv -o nile.csv",
        "decode nile.json nile.csv -o nile.json",
        "decode nile.json nile.csv -o runs/../nile.csv",
        "decode nile.json nile.csv -o soft.csv",
        "decode nile.json soft.csv -o nile.csv",
        "decode nile.json nile.csv -o hard.csv",
        "decode nile.json nile.csv --plot soft.png",
        "decode -o lawn.bif nile.json nile.csv --first lawn.bif",
        "decode nile.json runs -o runs/a.csv",
        "decode nile.json linked -o member.csv",
        "decode nile.json nested -o runs/a.csv",
        "latency nile.json nile.csv -o nile.csv",
        "fit nile.csv --states 1 -o nile.csv",
        "fit nile.csv --from nile.json -o nile.json",
        "explain lawn.bif lawn.csv -o lawn.csv",
        "explain lawn.bif --given grass=wet -o lawn.bif",
        "genes fit nile.csv lawn.csv -o lawn.csv",
        "genes find nile.json nile.csv -o hard.csv",
        "tag fit nile.csv -o nile.csv",
        "tag run nile.json nile.csv -o nile.json",
    ],
)
def test_an_output_that_is_an_input_is_refused(cli, command):
    expected = read_all_files()
    result = cli(*command.split())
    assert result.status == 2
    assert "would overwrite" in result.err
    assert read_all_files() == expected


@pytest.mark.parametrize("pattern", ["runs", "runs/*.csv", "**/a.csv", "file://{cwd}/runs/?.csv"])
def test_a_file_that_a_cluster_would_read_is_refused(cli, monkeypatch, pattern):
    monkeypatch.setattr("likeliest.cluster.tasks.connect_client", pytest.fail)
    input_path = pattern.format(cwd=os.getcwd())
    result = cli("decode", "nile.json", input_path, "-o", "runs/a.csv", "--scheduler", "unused")
    assert "-o runs/a.csv would overwrite INPUT" in result.err


def test_a_new_file_in_an_input_directory_is_refused(cli):
    result = cli("decode", "nile.json", "runs", "-o", "linked/new.csv")
    assert "inside the input directory runs" in result.err


def test_redirected_standard_input_is_protected(cli, monkeypatch):
    with open("nile.csv") as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        result = cli("decode", "nile.json", "-", "-o", "hard.csv")
    assert "would overwrite INPUT (standard input)" in result.err


def test_standard_output_appended_to_an_input_is_refused(start_process):
    with open("nile.csv", "a") as stream:
        process = start_process("decode", "nile.json", "nile.csv", stdout=stream)
        assert process.wait(60) == 2
    assert "standard output would overwrite INPUT nile.csv" in process.stderr.read()


@pytest.mark.parametrize("name", ["run.sites.txt", "run.genes.txt"])
def test_the_reports_of_tnseq_do_not_overwrite_its_counts(cli, name):
    os.link("nile.csv", name)
    assert "would overwrite" in cli("tnseq", "lawn.csv,nile.csv", "lawn.bif", "run").err


def test_two_outputs_must_differ(cli):
    result = cli("decode", "nile.json", "nile.csv", "-o", "out.png", "--plot", "./out.png")
    assert "are the same file" in result.err


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent/model.json", "the output directory does not exist"),
        ("", "is not a file name"),
        ("model.bif", "model.bif"),
        ("model.parquet", "the output is text"),
    ],
)
def test_an_invalid_output_is_refused_before_the_input_is_read(cli, path, message):
    assert message in cli("fit", "lawn.bif", "--states", 2, "-o", path).err


def test_a_device_may_be_both_input_and_output(cli):
    assert "overwrite" not in cli("decode", "nile.json", os.devnull, "-o", os.devnull).err


def list_parameters(command):
    yield from command.params
    for subcommand in getattr(command, "commands", {}).values():
        yield from list_parameters(subcommand)


def test_every_path_parameter_is_guarded():
    types = {parameter.type for parameter in list_parameters(commands)}
    assert {path_type for path_type in types if isinstance(path_type, click.Path | click.File)} == {
        options.INPUT_FILE,
        options.INPUT_FILE_OR_STDIN,
        options.INPUT_DATASET,
        options.OUTPUT_FILE,
    }

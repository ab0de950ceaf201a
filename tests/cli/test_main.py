"""The command as a process: start-up, pipes, signals and partial output."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.paths import EXAMPLES

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

TIMEOUT_SECONDS = 300  # Allows for compilation.
DECODE_PIPE = ("decode", EXAMPLES / "nile.json", "-")


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_messages(process):
    return [line for line in process.stderr if "compiling" not in line]


def read_if_present(path):
    return path.read_text() if path.exists() else ""


def test_a_pipe_receives_each_committed_label_and_sigint_is_quiet(start_process):
    process = start_process(*DECODE_PIPE, "--by", "id")
    process.stdin.write("id,flow\na,3000\nb,3000\na,3000\n")
    assert [process.stdout.readline() for _ in range(2)] == ["id,flow,state\n", "a,3000,high\n"]
    process.stdin.write("b,3000\n")
    assert process.stdout.readline() == "b,3000,high\n"
    process.send_signal(signal.SIGINT)
    assert (process.wait(TIMEOUT_SECONDS), read_messages(process)) == (130, [])


def test_a_closed_pipe_is_quiet(start_process):
    process = start_process(*DECODE_PIPE)
    process.stdout.close()
    process.stdin.write("3000\n" * 100)
    assert (process.wait(TIMEOUT_SECONDS), read_messages(process)) == (141, [])


@pytest.mark.parametrize(
    ("signal_name", "arguments", "header", "row"),
    [
        ("SIGINT", DECODE_PIPE, "flow", "3000"),
        ("SIGTERM", ("explain", EXAMPLES / "lawn.bif", "-"), "rain", "yes"),
        ("SIGHUP", DECODE_PIPE, "flow", "3000"),
    ],
)
def test_a_signal_leaves_the_committed_rows_in_a_partial_file(
    start_process, tmp_path, signal_name, arguments, header, row
):
    output_path = tmp_path / "out.csv"
    partial_path = tmp_path / "out.csv.partial"
    output_path.write_text("previous")
    process = start_process(*arguments, "-o", output_path)
    process.stdin.write(f"{header}\n" + f"{row}\n" * 10)
    wait_until(lambda: read_if_present(partial_path).count(f"\n{row},") >= 9, process)
    expected = partial_path.read_text()
    process.send_signal(signal.Signals[signal_name])
    assert process.wait(TIMEOUT_SECONDS) == 128 + signal.Signals[signal_name]
    assert read_messages(process) == [
        f"likeliest: interrupted; the output written so far is in {partial_path}\n"
    ]
    assert {path: path.read_text() for path in tmp_path.iterdir()} == {
        output_path: "previous",
        partial_path: expected,
    }


def test_sighup_before_any_output_leaves_no_file(start_process, tmp_path):
    process = start_process(*DECODE_PIPE, "-o", tmp_path / "out.csv")
    wait_until(lambda: any(tmp_path.iterdir()), process)
    process.send_signal(signal.SIGHUP)
    assert (process.wait(TIMEOUT_SECONDS), list(tmp_path.iterdir())) == (129, [])


def test_sighup_stays_ignored_under_nohup(start_process, tmp_path):
    original_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        process = start_process(*DECODE_PIPE, "-o", tmp_path / "out.csv")
    finally:
        signal.signal(signal.SIGHUP, original_handler)
    wait_until(lambda: any(tmp_path.iterdir()), process)
    process.send_signal(signal.SIGHUP)
    process.communicate("flow\n3000\n", TIMEOUT_SECONDS)
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]
    assert (tmp_path / "out.csv").read_text() == "flow,state\n3000,high\n"


@pytest.mark.parametrize("invalid_field", ["inf", "oops"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "flow,state\n3000,high\n3000,high\n"),
        (["--segments"], "start,stop,state\n0,2,high\n"),
        (["--confidence"], "flow,state,confidence\n3000,high,\n3000,high,\n"),
    ],
)
def test_an_invalid_row_leaves_the_committed_labels_in_a_partial_file(
    cli, tmp_path, monkeypatch, invalid_field, options, expected
):
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "w") as stream:
        stream.write(f"flow\n3000\n3000\n3000\n{invalid_field}\n")
    with open(read_descriptor) as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        result = cli(*DECODE_PIPE, *options, "-o", tmp_path / "out.csv")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "line 5" in result.err
    assert str(tmp_path / "out.csv.partial") in result.err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("out.csv.partial", expected)
    ]


def test_dev_stdout_appends_to_a_redirected_file(start_process, tmp_path):
    log_path = tmp_path / "log"
    log_path.write_text("earlier\n")
    with log_path.open("a") as stream:
        process = start_process(*DECODE_PIPE, "-o", "/dev/stdout", stdout=stream)
        process.communicate("flow\n3000\n", TIMEOUT_SECONDS)
        stream.write("later\n")
    assert log_path.read_text() == "earlier\nflow,state\n3000,high\nlater\n"


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"]])
def test_help_imports_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "likeliest", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "decode" in result.stdout
    assert "click" in modules
    assert modules.isdisjoint({"numba", "numpy", "scipy", "rich", "xopen"})

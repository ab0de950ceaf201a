import subprocess
import sys

import pytest

import likeliest as lk
from tests.cli.sample_models import MODELS


@pytest.fixture
def run_on_text(cli, tmp_path):
    """Run a command on a sample model and on an input file with the given content."""

    def run_command(model_name, content, *options, command="decode"):
        lk.save(MODELS[model_name], tmp_path / "model.json")
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return cli(command, tmp_path / "model.json", tmp_path / "in", *options)

    return run_command


@pytest.fixture
def start_process():
    """Start the command in a subprocess whose standard streams are line-buffered pipes."""
    processes = []

    def start_command(*arguments, **popen_options):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-m", "likeliest", *map(str, arguments)]
        processes.append(subprocess.Popen(command, text=True, bufsize=1, **streams | popen_options))
        return processes[-1]

    yield start_command
    for process in processes:
        process.kill()
        process.wait()

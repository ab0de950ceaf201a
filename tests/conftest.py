import io
import os
import sys
from typing import NamedTuple

import pytest
lazy import numpy as np
lazy import pandas as pd

from tests.paths import SHARED
lazy from benchmarks.tnseq import read_tnseq
lazy from likeliest.cli.main import main
lazy from likeliest.decoding import scheduler
lazy from likeliest.networks import elimination_workspace

pytest_plugins = ["tests.io.chunk_sizes"]

# Which kernels run must not depend on timing. tests/kernels/test_specialization.py compares the
# unrolled kernels with the generic ones, and LIKELIEST_SPECIALIZE=always runs every test on them.
os.environ.setdefault("LIKELIEST_SPECIALIZE", "never")


@pytest.fixture(scope="session", autouse=True)
def skip_work_thresholds():
    """Partition even short sequences, and compile the planner even for tiny networks."""
    with pytest.MonkeyPatch.context() as patch:
        for counter in (scheduler.SERIAL_WORK, elimination_workspace.INTERPRETED_WORK):
            patch.setattr(counter, "should_specialize", lambda _: True)
        yield


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def tnseq(shared):
    """The model, the summed counts and TRANSIT's states for 73,385 sites."""
    directory = shared / "data/tnseq/sites73385"
    expected = pd.read_csv(directory / "expected-sites.tsv.gz", sep="\t")
    model, counts = read_tnseq(directory)
    return model, counts, np.array(expected["state"]), np.array(expected.iloc[:, 0])


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch):
    """Return a function that runs the command in this process."""

    def run_command(*arguments):
        stdout = io.TextIOWrapper(io.BytesIO())
        stderr = io.StringIO()
        status = 0
        with monkeypatch.context() as patch:
            for setting in ("signal.signal", "gc.set_threshold"):
                patch.setattr(setting, lambda *_: None)
            for name, value in {
                "argv": ["likeliest", *map(str, arguments)],
                "stdout": stdout,
                "stderr": stderr,
            }.items():
                patch.setattr(sys, name, value)
            try:
                main()
            except SystemExit as exit_request:
                status = exit_request.code
        stdout.flush()
        return CommandResult(
            status, stdout.buffer.getvalue().decode(errors="replace"), stderr.getvalue()
        )

    return run_command

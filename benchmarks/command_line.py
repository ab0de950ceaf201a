"""The command's start-up time, its first use, and the memory of long streams."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import likeliest as lk
from benchmarks.report import Table
from benchmarks.timing import EXAMPLES, LIKELIEST, measure_command

NILE = [EXAMPLES / "nile.csv", "-c", "volume"]
ISLANDS = [EXAMPLES / "cpg-islands.json", EXAMPLES / "human-chr3.fa.gz"]
# Each program fits and decodes 5,000 points with 2, 3, 4 and 5 states, from eight starts.
FIRST_FIT_DATA = """
import numpy as np
rng = np.random.default_rng(0)
points = np.repeat(rng.integers(4, size=100), 50) * 2.0 + rng.normal(size=5000)
"""
FIRST_FIT = """
import likeliest as lk
for state_count in range(2, 6):
    lk.decode(lk.fit_hmm(points, state_count).model, points)
"""
# This keeps hmmlearn's default of 10 iterations, although likeliest runs to convergence.
PEER_FIRST_FIT = """
import logging
from hmmlearn.hmm import GaussianHMM
logging.disable()
points = points[:, None]
for state_count in range(2, 6):
    models = [
        GaussianHMM(state_count, random_state=seed, implementation="scaling").fit(points)
        for seed in range(8)
    ]
    max(models, key=lambda model: model.score(points)).decode(points)
"""


def measure_cold_and_warm(command, cache_directory):
    """Return the seconds with an empty kernel cache, and the seconds and memory with a full one."""
    environment = {"NUMBA_CACHE_DIR": str(cache_directory)}
    first_use = measure_command(*command, round_count=1, **environment)
    return first_use.seconds, *measure_command(*command, **environment)


def measure_start_up():
    """Time each command with an empty kernel cache, and then with a filled one."""
    table = Table("start-up", "command", "seconds_first_use", "seconds", "peak_mb")
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "model.json")
        commands = {
            "likeliest --help": ["--help"],
            "likeliest decode, 100 rows": ["decode", EXAMPLES / "nile.json", *NILE],
            "likeliest decode, 300 kb of DNA": ["decode", *ISLANDS],
            "likeliest fit, 100 rows": ["fit", *NILE, "--states", 2, "-o", model_path],
            "likeliest explain, one row": [
                "explain",
                EXAMPLES / "lawn.bif",
                "--given",
                "grass=wet",
            ],
        }
        for index, (name, arguments) in enumerate(commands.items()):
            cache_directory = Path(directory, f"cache{index}")
            table.add_row(name, *measure_cold_and_warm([*LIKELIEST, *arguments], cache_directory))
        first_fit = [sys.executable, "-c", FIRST_FIT_DATA + FIRST_FIT]
        first_fit_costs = measure_cold_and_warm(first_fit, Path(directory, "first-fit"))
        table.add_row("fit and decode 5,000 points, 2 to 5 states", *first_fit_costs)
    peer_first_fit = measure_command(sys.executable, "-c", FIRST_FIT_DATA + PEER_FIRST_FIT)
    table.add_row("the same with hmmlearn", "", *peer_first_fit)
    peer_import = measure_command(sys.executable, "-c", "import hmmlearn.hmm")
    table.add_row("import hmmlearn.hmm", "", *peer_import)
    return [table]


def push_long_stream(step_count, coalesces):
    """Push a repeated pattern, and print the score's relative error against extrapolation."""
    chunk = np.random.default_rng(0).integers(4, size=2**16)
    emissions = lk.Categorical([[0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]])
    model = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]] if coalesces else np.eye(2), emissions)
    stream = lk.Stream(model)
    chunk_count = step_count // len(chunk)
    for _ in range(chunk_count):
        stream.push(chunk)
    third_score, fourth_score = (lk.decode(model, np.tile(chunk, n)).score for n in (3, 4))
    expected_score = third_score + (chunk_count - 3) * (fourth_score - third_score)
    print(abs(stream.score / expected_score - 1))


def measure_long_streams():
    table = Table("long-streams", "survivors", "steps", "seconds", "peak_mb", "score_drift")
    for step_count, coalesces in ((10**7, True), (10**9, True), (10**7, False), (10**8, False)):
        code = f"from {__name__} import *; push_long_stream({step_count}, {coalesces})"
        with tempfile.NamedTemporaryFile("r") as output:
            round_count = 2 if step_count < 10**8 else 1
            cost = measure_command(
                sys.executable, "-c", code, round_count=round_count, output_path=output.name
            )
            drift = f"{float(output.read()):.0e}"
        table.add_row("coalesce" if coalesces else "never coalesce", step_count, *cost, drift)
    return [table]

"""Timing that tolerates a noisy machine: the functions take turns, and each keeps its best time."""

import gc
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

EXAMPLES = Path(__file__).parent.parent / "examples"
LIKELIEST = [sys.executable, "-m", "likeliest"]

# A child's peak memory includes its parent's at the fork, so a small process starts the command.
_LAUNCHER = """
import os, subprocess, sys, time
start_time = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "w")).pid, 0)
print(time.perf_counter() - start_time, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status > 0)
"""


def time_call(function):
    """Return a function's result and the seconds that it took."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def time_repeatedly(function, min_seconds):
    """Return the shortest time among as many calls as fit in ``min_seconds``, at least one."""
    gc.collect()
    deadline = time.perf_counter() + min_seconds
    best_seconds = time_call(function)[1]
    while time.perf_counter() < deadline:
        best_seconds = min(best_seconds, time_call(function)[1])
    return best_seconds


def time_functions(functions, round_count=5, min_seconds=0.05):
    """Return the shortest time of each function in a dict, over interleaved rounds."""
    best_seconds = dict.fromkeys(functions, math.inf)
    for _ in range(round_count):
        for name, function in functions.items():
            best_seconds[name] = min(best_seconds[name], time_repeatedly(function, min_seconds))
    return best_seconds


class CommandCost(NamedTuple):
    seconds: float
    peak_megabytes: float


def measure_command(*command, round_count=3, output_path=os.devnull, **environment):
    """Run a command several times, and return the cost of the fastest run."""
    arguments = [sys.executable, "-S", "-c", _LAUNCHER, str(output_path), *map(str, command)]
    environment = os.environ | {"LIKELIEST_SPECIALIZE": "auto"} | environment
    reports = [subprocess.check_output(arguments, env=environment) for _ in range(round_count)]
    seconds, peak_bytes = min(tuple(map(float, report.split())) for report in reports)
    return CommandCost(seconds, peak_bytes / 1e6)

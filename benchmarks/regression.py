"""Time this checkout against another in one run, and check that their results are identical.

Each checkout runs in its own process, and the two take turns on each case.
"""

import argparse
import hashlib
import json
import math
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cases import select_cases
from benchmarks.pipelines import iterate_pipelines
from benchmarks.report import Table
from benchmarks.suites import SUITES, SUITES_WITH_DATA
from benchmarks.timing import LIKELIEST, measure_command, time_repeatedly

ROOT = Path(__file__).parent.parent
ROUND_COUNT = 4
ROUND_SECONDS = 0.03


def hash_result(result):
    """Hash every bit of the states, scores and arrays in a result."""
    if isinstance(result, list | tuple) or hasattr(result, "scores"):
        parts = [hash_result(item).encode() for item in result]
    elif hasattr(result, "states"):
        parts = [result.states.tobytes(), repr(result.score).encode()]
    else:
        parts = [result.tobytes() if isinstance(result, np.ndarray) else repr(result).encode()]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def serve_requests():
    """Answer each line of input: ``[suite, case]`` with a hash, and ``null`` with a time."""
    for line in sys.stdin:
        if request := json.loads(line):
            case = (SUITES | SUITES_WITH_DATA)[request[0]]()[request[1]]()
            print(json.dumps(hash_result(case.run(1))), flush=True)
        else:
            print(time_repeatedly(partial(case.run, 1), ROUND_SECONDS), flush=True)


def send_request(process, request):
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def add_comparison(table, name, timers, hashes):
    seconds = [math.inf, math.inf]
    for _ in range(ROUND_COUNT):
        seconds = [min(best, timer()) for best, timer in zip(seconds, timers, strict=True)]
    microseconds = [value * 1e6 for value in seconds]
    table.add_row(name, *microseconds, seconds[0] / seconds[1], hashes[0] == hashes[1])


def compare_suites(table, suite_names, pattern, source_directories):
    command = [sys.executable, "-c", f"import {__spec__.name} as m; m.serve_requests()"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    environments = [os.environ | {"PYTHONPATH": source} for source in source_directories]
    with (
        subprocess.Popen(command, env=environments[0], **options) as baseline,
        subprocess.Popen(command, env=environments[1], **options) as current,
    ):
        processes = baseline, current
        timers = [partial(send_request, process, None) for process in processes]
        for suite_name in suite_names:
            for name in select_cases((SUITES | SUITES_WITH_DATA)[suite_name](), pattern):
                hashes = [send_request(process, [suite_name, name]) for process in processes]
                add_comparison(table, f"{suite_name}: {name}", timers, hashes)


def compare_pipelines(table, pattern, source_directories):
    def time_command(arguments, source, output_path=os.devnull):
        options = {"round_count": 1, "output_path": output_path, "PYTHONPATH": source}
        return measure_command(*LIKELIEST, *arguments, **options).seconds

    for pipeline in iterate_pipelines(pattern):
        timers = [partial(time_command, pipeline.arguments, path) for path in source_directories]
        hashes = []
        for timer in timers:
            with tempfile.NamedTemporaryFile() as output:
                timer(output.name)
                hashes.append(hashlib.file_digest(output, "sha256").hexdigest())
        add_comparison(table, f"pipelines: {pipeline.name}", timers, hashes)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.regression", description=__doc__)
    parser.add_argument("baseline", type=Path, help="the root of the other checkout")
    parser.add_argument("suites", nargs="*", choices=[*SUITES, *SUITES_WITH_DATA, "pipelines"])
    parser.add_argument("--only", default="", help="a regular expression that selects workloads")
    parser.add_argument("--data", type=Path, help="the directory of real data")
    options = parser.parse_args()
    if options.data:
        os.environ["LIKELIEST_DATA"] = str(options.data.resolve())
    names = options.suites or [*SUITES, *(SUITES_WITH_DATA if options.data else ()), "pipelines"]
    source_directories = [str(root.resolve() / "src") for root in (options.baseline, ROOT)]
    table = Table("regression", "workload", "baseline_µs", "current_µs", "speedup", "identical")
    suite_names = [name for name in names if name != "pipelines"]
    compare_suites(table, suite_names, options.only, source_directories)
    if "pipelines" in names:
        compare_pipelines(table, options.only, source_directories)


if __name__ == "__main__":
    main()

"""The n best paths and posterior samples, beside our own ``decode``."""

from functools import partial

import likeliest as lk
from benchmarks.report import Table
from benchmarks.timing import time_functions
from benchmarks.workloads import make_dense

STEP_COUNT = 10_000


def measure_alternatives():
    table = Table("alternatives", "workload", "milliseconds", "relative_to_one_decode")
    for state_count in (9, 45):
        workload = make_dense(state_count, step_count=STEP_COUNT)
        arguments = workload.model, workload.observations
        calls = {
            "decode": partial(lk.decode, *arguments, 1),
            "10 best paths": partial(lk.decode_nbest, *arguments, 10),
            "100 best paths": partial(lk.decode_nbest, *arguments, 100),
            "10 sampled paths": partial(lk.sample_paths, *arguments, 10, 0),
        }
        seconds = time_functions(calls)
        decode_seconds = seconds.pop("decode")
        for name, duration in seconds.items():
            label = f"{name}, {state_count} states, {STEP_COUNT} steps"
            table.add_row(label, duration * 1e3, duration / decode_seconds)
    return [table]

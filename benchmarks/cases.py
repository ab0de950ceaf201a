"""Benchmark cases: one public call, timed beside the peers that compute the same result.

A suite is a dict from a case's name to a function that builds it. Building a case and running it
use only public names, so the same suite can time another release.
"""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.report import Table
from benchmarks.timing import time_functions

THREAD_COUNTS = (1, 2)[: os.process_cpu_count()]
_SLOW_PEER_FACTOR = 2  # A peer this much slower than the fastest is timed only once.


class Peer(NamedTuple):
    """A peer's call, and a function that asserts ``(peer's result, our result)`` to agree."""

    run: Callable[[], Any]
    check: Callable[[Any, Any], None]


class Case(NamedTuple):
    """A call of ours that takes a thread count, and a function that makes ``{name: Peer}``."""

    step_count: int
    run: Callable[[int], Any]
    make_peers: Callable[[], dict[str, Peer]]


def check_score(peer_score, result):
    """Assert that a peer's score is that of our path, or the total of our paths."""
    score = result.scores.sum() if hasattr(result, "scores") else result.score
    np.testing.assert_allclose(peer_score, score, rtol=1e-8, atol=1e-8)


def check_values(peer_values, values):
    np.testing.assert_allclose(peer_values, values, rtol=1e-8, atol=1e-8)


def select_cases(suite, pattern):
    return {name: make_case for name, make_case in suite.items() if re.search(pattern, name)}


def run_suite(name, suite, pattern=""):
    """Check and time each case on one thread, and on two if it may use two cores."""
    table = Table(
        name,
        "workload",
        "steps",
        "ns_per_step",
        "ns_per_step_2_threads",
        "peer",
        "speedup",
        "speedup_2_threads",
    )
    blank_fields = [""] * (2 - len(THREAD_COUNTS))
    for case_name, make_case in select_cases(suite, pattern).items():
        case = make_case()
        result = case.run(1)
        peers = case.make_peers()
        for peer in peers.values():
            peer.check(peer.run(), result)
        peer_calls = {peer_name: peer.run for peer_name, peer in peers.items()}
        seconds = time_functions(peer_calls, round_count=1, min_seconds=0)
        cutoff = _SLOW_PEER_FACTOR * min(seconds.values())
        calls = {thread_count: partial(case.run, thread_count) for thread_count in THREAD_COUNTS}
        calls |= {key: call for key, call in peer_calls.items() if seconds[key] < cutoff}
        seconds |= time_functions(calls, round_count=3, min_seconds=0.03)
        step_times = [
            seconds[thread_count] / case.step_count * 1e9 for thread_count in THREAD_COUNTS
        ]
        for peer_name in peers:
            speedups = [
                seconds[peer_name] / seconds[thread_count] for thread_count in THREAD_COUNTS
            ]
            fields = *step_times, *blank_fields, peer_name, *speedups, *blank_fields
            table.add_row(case_name, case.step_count, *fields)
    return table

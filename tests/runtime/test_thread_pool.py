import os
import threading
from functools import partial

import numpy as np
import pytest

from likeliest.runtime.thread_pool import MAX_THREADS, get_thread_count, map_ordered

TIMEOUT_SECONDS = 60


def test_thread_count_defaults_to_the_available_cores():
    assert get_thread_count(None) == os.process_cpu_count()


def test_thread_count_is_returned_as_an_int():
    count = get_thread_count(np.uint8(200))
    assert (count, type(count)) == (200, int)


@pytest.mark.parametrize(
    ("threads", "error_type"),
    [(0, ValueError), (MAX_THREADS + 1, ValueError), (2.0, TypeError), ("2", TypeError)],
)
def test_invalid_thread_count_names_the_parameter_and_the_value(threads, error_type):
    with pytest.raises(error_type, match=f"threads must .* not {threads!r}"):
        get_thread_count(threads)


def test_one_thread_runs_jobs_on_the_caller():
    assert set(map_ordered([threading.get_ident] * 5, 1)) == {threading.get_ident()}


def test_results_keep_job_order_when_a_later_job_finishes_first():
    second_finished = threading.Event()

    def run_first():
        assert second_finished.wait(TIMEOUT_SECONDS)
        return "first"

    def run_second():
        second_finished.set()
        return "second"

    assert list(map_ordered([run_first, run_second], 2)) == ["first", "second"]


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_is_raised_after_all_earlier_results(threads):
    jobs = [partial(int, text) for text in ("0", "1", "first error", "3", "second error")]
    results = map_ordered(jobs, threads)
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(ValueError, match="first error"):
        next(results)


def test_prefetching_is_limited_to_two_jobs_per_thread():
    indices = iter(range(1000))
    results = map_ordered((partial(int, index) for index in indices), 3)
    assert next(results) == 0
    results.close()
    assert next(indices) == 6


def test_closing_waits_for_a_running_job():
    second_started = threading.Event()
    may_finish = threading.Event()
    finished = []

    def run_second():
        second_started.set()
        # Nothing sets the event, so the job is still running when the generator is closed.
        may_finish.wait(0.2)
        finished.append("second")

    def iterate_jobs():
        yield int
        yield run_second
        assert second_started.wait(TIMEOUT_SECONDS)  # A worker has it, and not the caller.

    results = map_ordered(iterate_jobs(), 2)
    next(results)
    results.close()
    assert finished == ["second"]


def test_nested_calls_on_one_pool_do_not_deadlock():
    def sum_range(stop):
        return sum(map_ordered((partial(int, index) for index in range(stop)), 2))

    actual = list(map_ordered((partial(sum_range, stop) for stop in range(12)), 2))
    assert actual == [sum(range(stop)) for stop in range(12)]

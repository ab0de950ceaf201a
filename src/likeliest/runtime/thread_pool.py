"""An ordered parallel map over a shared thread pool."""

import operator
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice

MAX_THREADS = 1024
# The jobs per thread that may be submitted and not yet consumed. It bounds the memory of results.
_PREFETCH_JOBS_PER_THREAD = 2


def get_thread_count(threads: int | None) -> int:
    """Validate a ``threads`` argument. None means every core that the process may use."""
    if threads is None:
        return _get_core_count()
    try:
        thread_count = operator.index(threads)
    except TypeError:
        raise TypeError(f"threads must be None or an integer, not {threads!r}") from None
    if not 1 <= thread_count <= MAX_THREADS:
        raise ValueError(f"threads must be None or from 1 to {MAX_THREADS}, not {threads}")
    return thread_count


@cache
def _get_core_count() -> int:
    return os.process_cpu_count() or 1


@cache
def _get_executor(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, thread_name_prefix="likeliest")


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_get_executor.cache_clear)


def _run_on_calling_thread[Result](job: Callable[[], Result]) -> Future[Result]:
    """Run a job now, and keep its result or exception until the earlier ones are consumed."""
    future: Future[Result] = Future()
    try:
        future.set_result(job())
    except Exception as error:
        future.set_exception(error)
    return future


def map_ordered[Result](jobs: Iterable[Callable[[], Result]], threads: int) -> Generator[Result]:
    """Run jobs on ``threads`` threads, and yield their results or raise their errors in job order.

    ``jobs`` is iterated lazily on the calling thread. That thread counts as one of ``threads``:
    while the next result is pending, it runs jobs that no worker has started. Nested calls
    therefore cannot deadlock. No job is still running once the generator is exhausted or closed.
    """
    if threads == 1:
        yield from (job() for job in jobs)
        return
    executor = _get_executor(threads - 1)
    job_iterator = iter(jobs)
    futures: deque[Future[Result]] = deque()
    submitted_jobs: deque[Callable[[], Result]] = deque()
    try:
        while True:
            for job in islice(job_iterator, _PREFETCH_JOBS_PER_THREAD * threads - len(futures)):
                futures.append(executor.submit(job))
                submitted_jobs.append(job)
            if not futures:
                return
            for index in range(len(futures)):
                if futures[0].done():
                    break
                if futures[index].cancel():
                    futures[index] = _run_on_calling_thread(submitted_jobs[index])
            # Wait before removing the future, so that an interrupt leaves it for the cleanup.
            futures[0].exception()
            submitted_jobs.popleft()
            yield futures.popleft().result()
    finally:
        started_futures = [future for future in futures if not future.cancel()]
        for future in started_futures:
            future.exception()  # This waits, and does not raise the job's error.

"""Submission of tasks to a Dask cluster, with their results in input order."""

import contextlib
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from likeliest.errors import InputError
from likeliest.optional import import_optional

type Client = Any
"""A ``distributed.Client``. Dask is optional, so its types are not imported."""

TASKS_PER_THREAD = 4  # enough to balance the load, and to hide the latency of submission
_CONNECTION_TIMEOUT_SECONDS = 10


def import_cluster_module(module_name: str) -> Any:
    """Import a module of the ``cluster`` extra."""
    return import_optional(module_name, "running on a cluster", "likeliest[cluster]")


@contextlib.contextmanager
def connect_client(address: str) -> Iterator[Client]:
    """Connect to the scheduler at ``address``.

    Raises:
        InputError: No scheduler answers, or it has no workers.
    """
    distributed = import_cluster_module("distributed")
    try:
        client = distributed.Client(
            address, timeout=_CONNECTION_TIMEOUT_SECONDS, set_as_default=False
        )
    except OSError, ValueError:
        raise InputError(f"no Dask scheduler answers at {address}") from None
    with client:
        if not client.nthreads():
            raise InputError(f"the scheduler at {address} has no workers")
        yield client


def count_worker_threads(client: Client) -> int:
    """Return the total number of threads on the cluster's workers, or 1 if there are none."""
    return max(sum(client.nthreads().values()), 1)


class OpaqueArgument[Content = Any]:
    """Wraps a task argument so that Dask does not traverse it in search of nested tasks."""

    def __init__(self, content: Content) -> None:
        self.content = content


def broadcast(client: Client, value: object) -> Any:
    """Send a value to the cluster once, and return its future.

    The scheduler holds the serialized value, so it survives the loss of any worker.
    """
    serialized = import_cluster_module("cloudpickle").dumps(value)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, serialized, pure=False)


def map_ordered[Result](
    client: Client, task: Callable[..., Result], inputs: Iterable[Any], *shared_arguments: Any
) -> Iterator[Result]:
    """Yield ``task(input, *shared_arguments)`` for each input, with a bounded number in flight.

    ``task`` must have no side effects, because Dask runs it again if its worker is lost.
    """
    max_pending_count = TASKS_PER_THREAD * max(count_worker_threads(client), 2)
    futures = deque[Any]()
    try:
        for task_input in inputs:
            futures.append(client.submit(task, task_input, *shared_arguments, pure=False))
            if len(futures) > max_pending_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        client.cancel(list(futures))

"""``decode_many`` on a cluster."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from likeliest.cluster import tasks
from likeliest.cluster.files import Files, FsspecSource, warn_of_notices
from likeliest.cluster.tasks import Client, OpaqueArgument
from likeliest.decoding.batch import decode_batch
from likeliest.decoding.options import DecoderOptions
from likeliest.decoding.results import Paths
from likeliest.errors import BatchError, InputError, StepError
from likeliest.io import grouping
from likeliest.io.inputs import InputOptions, open_input
from likeliest.models.base import Model
from likeliest.observations.batches import as_sequences
from likeliest.observations.schema import Values
from likeliest.observations.sequences import ListedSequences, Sequences

_MAX_STEPS_PER_TASK = 2**23
_SEQUENCE_OVERHEAD_STEPS = 20  # the fixed cost of a sequence, in units of one step's cost

type _Constraints = dict[str, list[Any]]
"""For ``allowed`` and ``forbidden``, if given, the entry of each sequence."""


def _partition_batch(client: Client, batch: Sequences) -> Iterator[range]:
    """Split the sequence indices into ranges of about equal cost, a few for each thread."""
    cumulative_costs = np.cumsum(batch.lengths + _SEQUENCE_OVERHEAD_STEPS)
    if not len(cumulative_costs):
        return
    task_count = tasks.TASKS_PER_THREAD * tasks.count_worker_threads(client) + 1
    task_cost = min(cumulative_costs[-1] // task_count + 1, _MAX_STEPS_PER_TASK)
    boundaries = np.flatnonzero(np.diff(cumulative_costs // task_cost)) + 1
    for start, stop in pairwise([0, *boundaries.tolist(), len(cumulative_costs)]):
        yield range(start, stop)


def _decode_isolating_errors(
    model: Model, sequences: list[Values], constraints: _Constraints, options: DecoderOptions
) -> Paths:
    """Decode converted sequences. Bisection finds those that fail, whose errors replace paths."""
    try:
        parts = [decode_batch(model, ListedSequences(sequences), options, **constraints)]
    except StepError as error:
        if len(sequences) == 1:
            return Paths.from_error(error)
        middle = len(sequences) // 2
        parts = [
            _decode_isolating_errors(
                model,
                sequences[half],
                {name: entries[half] for name, entries in constraints.items()},
                options,
            )
            for half in (slice(middle), slice(middle, None))
        ]
    return Paths.concatenate(parts, None)


def _decode_partition(
    partition: OpaqueArgument[tuple[list[Values], _Constraints]],
    model: Model,
    options: DecoderOptions,
) -> Paths:
    sequences, constraints = partition.content
    return _decode_isolating_errors(model, sequences, constraints, options)


def _decode_file(
    path: str, model: Model, options: DecoderOptions, input_options: InputOptions
) -> tuple[Paths, list[str]]:
    """Return the paths of a file's sequences, and the reader's notices."""
    name = path.removeprefix("file://")
    notices: list[str] = []
    try:
        source = FsspecSource(path)
        name = source.name
        input_file = open_input(source, model, input_options, notify=notices.append)
        sequences = grouping.group_sequences(input_file.chunks)
    except (InputError, OSError, UnicodeError) as error:
        paths = Paths.from_error(InputError(f"{name}: {error}"))
        paths.keys = [(name, "")]
        return paths, []
    observations = [
        model.convert_observations(grouping.concatenate_chunks(chunks)) for chunks in sequences
    ]
    paths = Paths.concatenate([_decode_isolating_errors(model, observations, {}, options)], None)
    for index, step_error in paths.errors.items():
        assert isinstance(step_error, StepError)
        paths.errors[index] = InputError(f"{name}: {grouping.locate_error(step_error, sequences)}")
    paths.keys = [(name, chunks[0].key) for chunks in sequences]
    return paths, [f"{name}: {notice}" for notice in notices]


def _decode_files(client: Client, files: Files, *shared_arguments: Any) -> list[Paths]:
    input_options = tasks.broadcast(client, files.options)
    parts = []
    for paths, notices in tasks.map_ordered(
        client, _decode_file, files.list_on_workers(client), *shared_arguments, input_options
    ):
        warn_of_notices(notices)
        parts.append(paths)
    return parts


def _decode_sequences(
    client: Client, batch: Sequences, constraints: dict[str, Any], *shared_arguments: Any
) -> list[Paths]:
    entry_getters = {
        name: get_entry
        for name, constraint in constraints.items()
        if (get_entry := batch.split_constraint(constraint, name))
    }

    def make_partition(indices: range) -> OpaqueArgument[tuple[list[Values], _Constraints]]:
        entries = {name: list(map(get_entry, indices)) for name, get_entry in entry_getters.items()}
        return OpaqueArgument(([batch[index] for index in indices], entries))

    partitions = map(make_partition, _partition_batch(client, batch))
    return list(tasks.map_ordered(client, _decode_partition, partitions, *shared_arguments))


def decode_on_cluster(
    client: Client,
    model: Model,
    sequences: Any,
    lengths: Any,
    options: DecoderOptions,
    allowed: Any,
    forbidden: Any,
) -> Paths:
    """Decode files or in-memory sequences on the workers. ``decode_many`` defines the arguments.

    Raises:
        BatchError: Some sequences or files are invalid. It holds the paths of all the others.
    """
    shared_arguments = tasks.broadcast(client, model), tasks.broadcast(client, options)
    if files := Files.coerce(sequences):
        if not (lengths is None and allowed is None and forbidden is None):
            raise ValueError("lengths, allowed and forbidden must be None when the input is files")
        paths = Paths.concatenate(_decode_files(client, files, *shared_arguments), model.names)
    else:
        batch = as_sequences(sequences, lengths, model)
        model.check_batch(batch.lengths)
        constraints = {"allowed": allowed, "forbidden": forbidden}
        parts = _decode_sequences(client, batch, constraints, *shared_arguments)
        paths = Paths.concatenate(parts, model.names)
    if paths.errors:
        raise BatchError(paths)
    return paths

"""Labels: a state, or a missing value, for each step of one sequence or a batch."""

from collections.abc import Hashable
from itertools import chain, repeat
from typing import Any

import numpy as np

from likeliest.array_types import IntArray
from likeliest.errors import ObservationError
from likeliest.observations.batches import take_steps
from likeliest.observations.conversion import as_sequence, unwrap_single_values
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values
from likeliest.observations.sequences import Sequences
from likeliest.observations.state_names import StateResolver, UnknownStateError

UNLABELLED = -1


def _as_list(container: Any) -> list[Any]:
    values = unwrap_single_values(as_sequence(container))
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def concatenate_labels(labels: Any, batch: Sequences, parameter: str = "labels") -> list[Any]:
    """List a label for each step of ``batch.concatenate_all()``.

    Args:
        labels: A label for each of the caller's rows; or, for a batch, one entry for each
            sequence, which is a sequence of labels or None.
        batch: The observations.
        parameter: The argument's name, for error messages.
    """
    entries = as_sequence(labels)
    step_count = int(batch.lengths.sum())
    lists_sequences = len(entries) == len(batch.lengths) and not batch.is_single
    if lists_sequences and (len(entries) != step_count or _holds_sequences(entries)):
        parts = (
            _get_sequence_labels(entry, index, batch, parameter)
            for index, entry in enumerate(entries)
        )
        return list(chain.from_iterable(parts))
    step_labels = _as_list(entries)
    if len(step_labels) != step_count:
        alternative = "" if batch.is_single else f" or of {len(batch.lengths):,} sequences"
        raise ValueError(
            f"{parameter} must have an entry for each of {step_count:,} observations{alternative}, "
            f"but it has {len(step_labels):,}"
        )
    return step_labels if batch.row_order is None else take_steps(step_labels, batch.row_order)


def _holds_sequences(entries: Values) -> bool:
    """With as many steps as sequences, tell entries for sequences from entries for steps."""
    return any(isinstance(entry, list | np.ndarray) for entry in entries)


def _get_sequence_labels(entry: Any, index: int, batch: Sequences, parameter: str) -> list[Any]:
    length = int(batch.lengths[index])
    if is_missing(entry):
        return [None] * length
    if not hasattr(entry, "__len__"):
        raise ValueError(
            f"{parameter}[{index}] must list a label for each of {length:,} steps, not {entry!r}"
        )
    labels = _as_list(entry)
    if len(labels) < length or (len(labels) > length and not batch.is_padded):
        raise ValueError(f"sequence {index} has {length:,} steps, but {len(labels):,} {parameter}")
    return labels[:length]


def find_distinct_values(values: Values) -> tuple[Hashable, ...]:
    """List the values that are not missing, as Python objects, sorted if they are comparable."""
    try:
        unique_values = dict.fromkeys(values)
    except TypeError:
        step = next(step for step, value in enumerate(values) if not isinstance(value, Hashable))
        raise ObservationError(f"{values[step]!r} is not a single label or symbol", step) from None
    names = [
        value.item() if isinstance(value, np.generic) else value
        for value in unique_values
        if not is_missing(value)
    ]
    # A column of integers with missing values arrives as floats.
    names = [int(name) if type(name) is float and name.is_integer() else name for name in names]
    try:
        return tuple(sorted(names))
    except TypeError:
        return tuple(names)


def resolve_step_labels(labels: list[Any], resolver: StateResolver) -> IntArray:
    """Resolve labels to int32 state indices, with ``UNLABELLED`` where one is missing.

    Raises:
        ObservationError: A label is not a state. Its step counts all the labels.
    """
    index_by_label: dict[Any, int] = {}
    for label in find_distinct_values(labels):
        try:
            index_by_label[label] = resolver.resolve(label)
        except UnknownStateError as error:
            step = list(map({label: True}.get, labels)).index(True)
            raise ObservationError(f"the label {error}", step) from None
    indices = map(index_by_label.get, labels, repeat(UNLABELLED))
    return np.fromiter(indices, np.int32, len(labels))

"""Conversion of an argument that holds one sequence or a batch, with ``lengths=`` or ``by=``."""

import reprlib
from collections.abc import Hashable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.errors import InputError, ObservationError
from likeliest.observations.ambiguity import is_batch
from likeliest.observations.conversion import (
    TEXT_TYPES,
    as_sequence,
    unwrap_single_values,
)
from likeliest.observations.covariates import CovariateSequence
from likeliest.observations.frames import Frame, as_frame
from likeliest.observations.grouping import group_rows
from likeliest.observations.schema import ObservationConverter, ObservationSchema, Values
from likeliest.observations.sequences import (
    ListedSequences,
    PackedSequences,
    Sequences,
    SingleSequence,
)


def as_sequences(
    container: Any, lengths: Any, converter: ObservationConverter, by: Any = None
) -> Sequences:
    """Convert an argument that is always a batch, as that of ``decode_many`` is."""
    if isinstance(container, Sequences):
        return container
    frame = as_frame(container)
    if lengths is not None or by is not None:
        return as_sequence_or_batch(container if frame is None else frame, lengths, converter, by)
    if frame is not None:
        raise TypeError(
            "expected many sequences, but a data frame is one; "
            "split it with by= or lengths=, or use decode"
        )
    elements = _convert_outer_container(container, converter.observation_schema)
    if _is_array(elements) and elements.ndim >= 2 + converter.observation_ndim:
        return _convert_padded_array(elements, None, converter)
    is_text_array = _is_array(elements) and elements.dtype.kind in "UST" and elements.ndim == 1
    if isinstance(elements, str | bytes) or (_is_array(elements) and not is_text_array):
        raise TypeError("expected many sequences, but got one; use decode, or give lengths")
    return _convert_listed_sequences(elements, converter)


def as_sequence_or_batch(
    container: Any,
    lengths: Any,
    converter: ObservationConverter,
    by: Any = None,
    excluded_names: Sequence[Hashable] = (),
) -> Sequences:
    """Convert an argument that may be one sequence or a batch, as that of ``fit`` may.

    Args:
        container: The caller's observations.
        lengths: The step counts of padded or concatenated sequences, or None.
        converter: The model, or a substitute where there is none yet.
        by: A data frame's key column or columns, or a key for each step, or None.
        excluded_names: Columns of a data frame that hold no observations.
    """
    is_numeric_array = type(container) is np.ndarray and container.dtype.kind in "iuf"
    if is_numeric_array and container.ndim < 3 and lengths is None and by is None:
        return SingleSequence(converter.convert_observations(container))
    if lengths is not None and by is not None:
        raise ValueError("lengths and by both split the observations; give only one of them")
    step_counts = None if lengths is None else _check_lengths(lengths)
    if isinstance(container, CovariateSequence):
        return _split_sequence(container, step_counts, by)
    frame = as_frame(container)
    if frame is not None:
        return _convert_frame(frame, step_counts, converter, by, excluded_names)
    schema = converter.observation_schema
    elements = _convert_outer_container(container, schema)
    if _is_array(elements):
        if _is_padded(elements, step_counts, converter):
            return _convert_padded_array(elements, step_counts, converter)
    elif by is None and step_counts is None:
        if is_batch(elements, schema):
            return _convert_listed_sequences(elements, converter)
    elif step_counts is not None and len(step_counts) == len(elements) != step_counts.sum():
        return _truncate_sequences(_convert_listed_sequences(elements, converter), step_counts)
    if isinstance(container, list | tuple):  # The model may select values by their names.
        elements = container
    return _split_sequence(converter.convert_observations(elements), step_counts, by)


def _is_array(values: Values) -> bool:
    """Test for an array that is not merely a list of Python objects."""
    return isinstance(values, np.ndarray) and (values.dtype != object or values.ndim > 1)


def _convert_outer_container(container: Any, schema: ObservationSchema) -> Values:
    """Convert a container without yet taking its elements for observations."""
    if schema.structure == "features" and hasattr(container, "feature_indices"):
        return container  # already encoded
    return as_sequence(container, schema._replace(width=None))


def _is_padded(
    array: NDArray[Any], step_counts: IntArray | None, converter: ObservationConverter
) -> bool:
    if array.dtype.names is not None:
        return False
    if step_counts is None:
        return array.ndim >= 3
    if array.ndim < 2 + converter.observation_ndim or len(array) != len(step_counts):
        return False
    # With no model, a row for each sequence of one step may also be one vector for each.
    is_width_known = converter.observation_schema.width is not None
    return array.ndim > 2 or is_width_known or step_counts.sum() != len(array)


def _convert_padded_array(
    array: NDArray[Any], step_counts: IntArray | None, converter: ObservationConverter
) -> Sequences:
    sequence_count, padded_length = array.shape[:2]
    if step_counts is None:
        step_counts = np.full(sequence_count, padded_length)
    if step_counts.max(initial=0) > padded_length:
        index = step_counts.argmax()
        raise ValueError(
            f"lengths[{index}] is {step_counts[index]}, more than the array's {padded_length} steps"
        )
    batch: Sequences
    if converter.observation_schema.structure == "evidence":  # validated on conversion
        rows = [row[:length] for row, length in zip(array, step_counts, strict=True)]
        batch = _convert_listed_sequences(rows, converter)
    else:
        steps = array.reshape(sequence_count * padded_length, *array.shape[2:])
        batch = PackedSequences(steps, np.arange(sequence_count) * padded_length, step_counts)
    batch.is_padded = True
    return batch


def _convert_listed_sequences(elements: Values, converter: ObservationConverter) -> Sequences:
    schema = converter.observation_schema
    if schema.structure == "values" and _need_no_conversion(elements, schema):
        return ListedSequences(list(elements))
    feature_names = schema.feature_names
    sequences = []
    for index, element in enumerate(elements):
        try:
            frame = as_frame(element) if schema.structure == "values" else None
            if frame is not None and schema.feature_names is None:
                feature_names = feature_names or _get_feature_names(frame)
                frame = _match_columns(frame, feature_names)
            sequences.append(converter.convert_observations(element if frame is None else frame))
        except ObservationError as error:
            raise error.relocate(sequence=index) from None
        except (InputError, TypeError) as error:
            raise type(error)(f"sequence {index}: {error}") from None
    batch = ListedSequences(sequences)
    batch.feature_names = feature_names
    return batch


def _need_no_conversion(elements: Values, schema: ObservationSchema) -> bool:
    element_types = set(map(type, elements))
    if element_types == {np.ndarray}:
        ndim = 1 if schema.width in {1, None} else 2
        forms = set(map(attrgetter("ndim", "dtype"), elements))
        return all(rank == ndim and dtype.kind not in "OTV" for rank, dtype in forms)
    return element_types <= TEXT_TYPES


def _match_columns(frame: Frame, feature_names: Sequence[Hashable] | None) -> Frame:
    """Put the columns of a later frame of a batch in the order of the first."""
    if feature_names is None or _get_feature_names(frame) is None:
        return frame
    if set(frame.column_names) != set(feature_names):
        raise InputError(
            f"its columns are {frame.column_names}, but those of an earlier data frame are "
            f"{list(feature_names)}"
        )
    return frame.select_columns(feature_names)


def _truncate_sequences(batch: Sequences, step_counts: IntArray) -> Sequences:
    """Apply ``lengths`` to a padded batch that was passed as a list."""
    if (is_too_short := batch.lengths < step_counts).any():
        index = int(is_too_short.argmax())
        raise ValueError(
            f"lengths[{index}] is {step_counts[index]}, "
            f"more than that sequence's {batch.lengths[index]} steps"
        )
    truncated = ListedSequences([batch[index][:count] for index, count in enumerate(step_counts)])
    truncated.is_padded = True
    truncated.feature_names = batch.feature_names
    return truncated


def _get_feature_names(frame: Frame) -> tuple[Hashable, ...] | None:
    """Return the names of the observation columns, unless they are mere positions."""
    names = tuple(frame.column_names)
    return names if all(isinstance(name, str) for name in names) else None


def _convert_frame(
    frame: Frame,
    step_counts: IntArray | None,
    converter: ObservationConverter,
    by: Any,
    excluded_names: Sequence[Hashable],
) -> Sequences:
    schema = converter.observation_schema
    key_names = _get_key_names(by, frame)
    if key_names:
        frame.check_columns(key_names, "by")
        by = tuple(map(frame.get_column, key_names))
    unused_names = {*excluded_names, *key_names}.difference(schema.feature_names or ())
    frame = frame.select_columns(name for name in frame.column_names if name not in unused_names)
    values = converter.convert_observations(frame)
    batch = _split_sequence(values, step_counts, by, has_key_columns=bool(key_names))
    batch.feature_names = schema.feature_names or _get_feature_names(frame)
    return batch


def _get_key_names(by: Any, frame: Frame) -> list[Hashable]:
    """Return the columns that ``by`` names, or nothing if it holds the keys themselves."""
    if isinstance(by, str | int):
        return [by]
    is_name_list = isinstance(by, list | tuple) and (
        len(by) != len(frame) or all(name in frame.column_names for name in by)
    )
    return list(by) if is_name_list and len(by) <= len(frame.column_names) else []


def _split_sequence(
    values: Values, step_counts: IntArray | None, by: Any, *, has_key_columns: bool = False
) -> Sequences:
    """Split converted steps by their counts or their keys; with neither, they are one sequence."""
    if step_counts is None and by is None:
        return SingleSequence(values)
    batch: Sequences
    keys = row_order = None
    if step_counts is None:
        if isinstance(by, str):
            raise TypeError(f"by={by!r} names a column, but the observations are not a data frame")
        key_columns = by if has_key_columns else [unwrap_single_values(as_sequence(by))]
        keys, step_counts, row_order = group_rows(key_columns, len(values))
        if row_order is not None:
            values = take_steps(values, row_order)
    offsets = make_offsets(step_counts, len(values))
    if isinstance(values, np.ndarray):
        batch = PackedSequences(values, offsets[:-1], step_counts)
    else:
        bounds = offsets.tolist()
        batch = ListedSequences([values[slice(*span)] for span in pairwise(bounds)])
    batch.keys = keys
    batch.row_order = row_order
    return batch


def take_steps(values: Values, steps: IntArray) -> Values:
    """Select steps of a converted sequence by index, keeping its type."""
    if isinstance(values, np.ndarray):
        return values[steps]
    if isinstance(values, CovariateSequence):
        return CovariateSequence(take_steps(values.observations, steps), values.covariates[steps])
    selected = [values[step] for step in steps.tolist()]
    if isinstance(values, str):
        return "".join(selected)
    return type(values)(bytes(selected)) if isinstance(values, bytes) else selected


def make_offsets(lengths: Any, step_count: int) -> IntArray:
    """Return where each of some concatenated sequences starts, and then ``step_count``."""
    if lengths is None:
        return np.array([0, step_count])
    offsets = np.append(0, np.cumsum(_check_lengths(lengths)))
    if offsets[-1] != step_count:
        raise ValueError(
            f"the lengths sum to {offsets[-1]:,}, but there are {step_count:,} observations; "
            "a padded batch needs one length for each of its rows"
        )
    return offsets


def _check_lengths(lengths: Any) -> IntArray:
    step_counts = np.asarray(unwrap_single_values(as_sequence(lengths)))
    if step_counts.dtype == object and not any(isinstance(n, str | None) for n in step_counts):
        step_counts = step_counts.astype(np.float64)
    is_valid = (
        step_counts.ndim == 1
        and step_counts.dtype.kind in "iuf"
        and np.isfinite(step_counts).all()
        and (step_counts >= 0).all()
        and not (step_counts % 1).any()
    )
    if not is_valid:
        raise ValueError(f"lengths must list integers from 0 up, not {reprlib.repr(lengths)}")
    return step_counts.astype(np.int64)

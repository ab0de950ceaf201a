"""Conversion of a batch together with the argument ``covariates``."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import InputError, ObservationError
from likeliest.observations.conversion import as_sequence
from likeliest.observations.covariates import (
    Columns,
    CovariateSequence,
    check_row_count,
    convert_observation_columns,
    encode_columns,
    find_covariates,
    get_covariate_schema,
    get_first_frame,
    read_columns,
)
from likeliest.observations.frames import is_frame
from likeliest.observations.labels import find_distinct_values
from likeliest.observations.schema import CovariateSchema, ObservationConverter, Values
from likeliest.observations.sequences import Sequences

MAX_LEVELS = 256

type BatchConverter = Callable[[Any, Any, ObservationConverter, Any], Sequences]
"""``as_sequences`` or ``as_sequence_or_batch``: takes a container, lengths, a converter and by."""


class CovariateBatch(Sequences):
    """A batch whose sequences carry their covariates.

    Attributes:
        schema: The names and levels of the covariates.
    """

    def __init__(self, batch: Sequences, covariates: FloatArray, schema: CovariateSchema) -> None:
        self.lengths = batch.lengths
        self.is_single = batch.is_single
        self.is_padded = batch.is_padded
        self.row_order = batch.row_order
        self.keys = batch.keys
        self.feature_names = batch.feature_names
        self.schema = schema
        self._batch = batch
        self._covariates = covariates
        self._offsets = batch.get_offsets()

    def __getitem__(self, index: int) -> Values:
        steps = slice(self._offsets[index], self._offsets[index + 1])
        return CovariateSequence(self._batch[index], self._covariates[steps])

    def concatenate(self, indices: IntArray) -> None:
        return None

    def concatenate_all(self) -> Values:
        return CovariateSequence(self._batch.concatenate_all(), self._covariates)


class _ObservationConverter:
    """Converts only the observations, from frames that may also have columns of covariates."""

    def __init__(self, converter: ObservationConverter, names: Sequence[Hashable] | None) -> None:
        self.observation_ndim = converter.observation_ndim
        self.observation_schema = converter.observation_schema
        self._covariate_names = names

    def convert_observations(self, observations: Any, /) -> Values:
        schema = self.observation_schema
        return convert_observation_columns(observations, schema, self._covariate_names)


def convert_batch(
    convert: BatchConverter,
    container: Any,
    lengths: Any,
    converter: ObservationConverter,
    by: Any,
    covariates: Any,
    *,
    infers_schema: bool = False,
) -> Sequences:
    """Call ``convert``, and attach the covariates if the model or the caller has any.

    Args:
        covariates: A row for each of the caller's rows; an entry for each sequence; the names of
            columns of ``container``; or None for the columns that the model names.
        infers_schema: Whether there is no model yet. A column of text is then categorical.
    """
    observation_schema = converter.observation_schema
    if covariates is None and observation_schema.covariates is None:
        return convert(container, lengths, converter, by)
    schema = None if infers_schema else get_covariate_schema(observation_schema)
    if covariates is None and _is_converted(container):
        return convert(container, lengths, converter, by)
    if hasattr(container, "__next__"):  # It may be read twice.
        container = list(container)
    source, names = find_covariates(container, covariates, schema)
    batch = convert(container, lengths, _ObservationConverter(converter, names), by)
    if names and batch.feature_names and not observation_schema.feature_names:
        batch.feature_names = tuple(name for name in batch.feature_names if name not in names)
    columns = _concatenate_columns(source, names, batch)
    try:
        schema = schema or _infer_schema(columns, source)
        return CovariateBatch(batch, encode_columns(columns, schema), schema)
    except ObservationError as error:
        raise error.locate_in_batch(batch.get_offsets()) from None


def _is_converted(container: Any) -> bool:
    if isinstance(container, list) and container:
        return isinstance(container[0], CovariateSequence)
    return isinstance(container, CovariateSequence | CovariateBatch)


def _concatenate_columns(
    source: Any, names: Sequence[Hashable] | None, batch: Sequences
) -> Columns:
    """Read the covariates of all steps, in the order of ``batch.concatenate_all``."""
    step_count = int(batch.lengths.sum())
    if not _lists_sequences(source, batch):
        columns = read_columns(source, names)
        check_row_count(len(next(iter(columns.values()), ())), step_count)
        if batch.row_order is None:
            return columns
        return {name: column[batch.row_order] for name, column in columns.items()}
    parts: list[Columns] = []
    for index, (entry, length) in enumerate(zip(source, batch.lengths.tolist(), strict=True)):
        columns = read_columns(entry, names)
        row_count = len(next(iter(columns.values()), ()))
        if not (batch.is_padded and row_count > length):
            check_row_count(row_count, length, f"covariates[{index}]")
        if not length:
            continue
        if parts and columns.keys() != parts[0].keys():
            raise InputError(
                f"covariates[{index}] has the columns {list(columns)}, but an earlier sequence "
                f"has {list(parts[0])}"
            )
        parts.append({name: column[:length] for name, column in columns.items()})
    first_part = parts[0] if parts else {}
    return {name: _join_parts([part[name] for part in parts]) for name in first_part}


def _join_parts(parts: list[NDArray[Any]]) -> NDArray[Any]:
    are_numbers = all(part.dtype.kind in "biuf" for part in parts)
    return np.concatenate(parts, dtype=None if are_numbers else object)


def _lists_sequences(source: Any, batch: Sequences) -> bool:
    """Tell an entry for each sequence from a row for each step."""
    if batch.is_single or is_frame(source) or isinstance(source, Mapping | str):
        return False
    if not hasattr(source, "__len__") or len(source) != len(batch.lengths) or not len(source):
        return False
    first = as_sequence(source)[0]
    if len(source) == batch.lengths.sum() and (batch.lengths == 1).all():
        return is_frame(first) or np.ndim(first) == 2
    return hasattr(first, "__len__") and not isinstance(first, str)


def _infer_schema(columns: Columns, source: Any) -> CovariateSchema:
    if not columns:
        raise InputError("covariates has no column; pass None for a model without covariates")
    frame = get_first_frame(source)
    all_levels = []
    for name, column in columns.items():
        is_categorical = (
            frame is not None
            and frame.library == "pandas"
            and frame.native[name].dtype.name == "category"
        )
        levels = None
        if is_categorical or column.dtype.kind in "OUST":
            levels = find_distinct_values(column.tolist())
            if not is_categorical and all(isinstance(level, Real) for level in levels):
                levels = None
            elif not 2 <= len(levels) <= MAX_LEVELS:
                raise InputError(
                    f"the covariate {name!r} is categorical, and so needs from 2 to {MAX_LEVELS} "
                    f"levels, but it has {len(levels):,}; convert it to numbers if it is numeric"
                )
        all_levels.append(levels)
    has_names = all(isinstance(name, str) for name in columns)
    return CovariateSchema(tuple(columns) if has_names else None, tuple(all_levels))

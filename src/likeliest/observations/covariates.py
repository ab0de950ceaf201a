"""Covariates: values beside the observations, on which a model's transitions depend."""

import reprlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray
from likeliest.errors import InputError, ObservationError
from likeliest.observations.conversion import as_numbers, as_sequence
from likeliest.observations.frames import Frame, as_frame
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import CovariateSchema, ObservationSchema, Values
from likeliest.observations.state_names import StateResolver, UnknownStateError

type Columns = dict[Hashable, NDArray[Any]]
"""The unconverted values of each covariate, by its name or else by its index."""


class CovariateSequence:
    """Converted observations that carry their covariates, so that a slice holds both.

    Attributes:
        observations: The converted observations.
        covariates: ``(steps, count)``: a number, the index of a level, or NaN if it is missing.
    """

    __slots__ = ("covariates", "observations")

    def __init__(self, observations: Values, covariates: FloatArray) -> None:
        check_row_count(len(covariates), len(observations))
        self.observations = observations
        self.covariates = covariates

    def __len__(self) -> int:
        return len(self.covariates)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return CovariateSequence(self.observations[index], self.covariates[index])
        return self.observations[index]


def get_observations(values: Values) -> Values:
    """Return converted observations without any covariates that they carry."""
    return values.observations if type(values) is CovariateSequence else values


def check_row_count(row_count: int, step_count: int, parameter: str = "covariates") -> None:
    """Reject covariates that do not have one row for each step."""
    if row_count != step_count:
        raise ValueError(
            f"{parameter} must have a row for each of {step_count:,} steps, "
            f"but it has {row_count:,}"
        )


def get_covariate_schema(schema: ObservationSchema) -> CovariateSchema:
    """Return the covariates of a model to which the argument ``covariates`` was passed."""
    if schema.covariates is None:
        raise ValueError(
            "covariates were given, but the model's transitions take none; "
            "use LogitTransitions, or fit_hmm(..., covariates=...)"
        )
    return schema.covariates


def make_missing_covariates_error(schema: CovariateSchema) -> ValueError:
    """Make the error for a call that lacks the covariates that its model needs."""
    alternative = f", or a data frame with the columns {list(schema.names)}" if schema.names else ""
    return ValueError(
        "the model's transitions depend on covariates; pass covariates= with the shape "
        f"(steps, {len(schema.levels)}){alternative}"
    )


def _get_first_element(container: Any) -> Any:
    return container[0] if isinstance(container, list | tuple) and container else None


def get_first_frame(container: Any) -> Frame | None:
    """Return the container, or else its first element, if that is a data frame."""
    frame = as_frame(container)
    return as_frame(_get_first_element(container)) if frame is None else frame


def find_covariates(
    container: Any, covariates: Any, schema: CovariateSchema | None
) -> tuple[Any, Sequence[Hashable] | None]:
    """Return the argument that holds the covariates, and the names of their columns or None."""
    model_names = None if schema is None else schema.names
    frame = get_first_frame(container)
    if covariates is None:
        assert schema is not None
        first = _get_first_element(container)
        has_names = frame is not None or isinstance(first, Mapping) or hasattr(first, "_asdict")
        is_empty = hasattr(container, "__len__") and not len(container)
        if is_empty and frame is None:
            return [], model_names
        if not (has_names and model_names):
            raise make_missing_covariates_error(schema)
        return container, model_names
    names = [covariates] if isinstance(covariates, str) else covariates
    is_text_list = isinstance(names, list | tuple) and {*map(type, names)} == {str}
    if frame is None or not is_text_list:
        return covariates, model_names
    if len(names) == len(frame) > 1 and not set(names) <= set(frame.column_names):
        return covariates, model_names  # They are the values of one categorical covariate.
    if len(set(names)) < len(names):
        raise InputError(f"covariates={covariates!r} names a column more than once")
    return container, model_names if set(names) == set(model_names or ()) else names


def convert_observation_columns(
    container: Any, schema: ObservationSchema, covariate_names: Sequence[Hashable] | None
) -> Values:
    """Convert one sequence, without taking a data frame's covariates for observations."""
    frame = as_frame(container)
    if frame is not None and covariate_names and schema.feature_names is None:
        names = (name for name in frame.column_names if name not in covariate_names)
        frame = frame.select_columns(names)
    return as_sequence(container if frame is None else frame, schema)


def convert_with_covariates(
    container: Any, covariates: Any, schema: ObservationSchema
) -> CovariateSequence:
    """Convert one sequence. If ``covariates`` is None, they are taken from its named columns."""
    covariate_schema = get_covariate_schema(schema)
    if covariates is None and isinstance(container, CovariateSequence):
        return container
    if hasattr(container, "__next__"):  # It may be read twice.
        container = list(container)
    source, names = find_covariates(container, covariates, covariate_schema)
    values = convert_observation_columns(container, schema, names)
    return CovariateSequence(values, encode_columns(read_columns(source, names), covariate_schema))


def read_columns(container: Any, names: Sequence[Hashable] | None) -> Columns:
    """Split one sequence's covariates into columns, which ``names`` selects if they have names."""
    if (frame := as_frame(container)) is not None:
        if names is not None:
            frame = Frame(frame.native)  # A view may omit a covariate that is also a key.
        if names is None or frame.column_names == list(range(len(names))):
            names = frame.column_names
        frame.check_columns(names, "covariates")
        return {name: frame.get_column(name) for name in names}
    if isinstance(container, Mapping):
        for name in names or ():
            if name not in container:
                raise InputError(f"covariates has no entry {name!r}, only {list(container)}")
        columns = {name: _as_array(container[name], None) for name in names or container}
        if len({column.shape for column in columns.values()}) > 1:
            shapes = {name: column.shape for name, column in columns.items()}
            raise InputError(f"the entries of covariates must be equally long, not {shapes}")
        return columns
    rows = _as_array(container, names)
    if not len(rows) and rows.ndim == 1:
        return {}
    return dict(enumerate(rows.T if rows.ndim == 2 else [rows]))


def _as_array(container: Any, names: Sequence[Hashable] | None) -> NDArray[Any]:
    if isinstance(container, str | bytes) or not np.iterable(container):
        raise TypeError(f"covariates must have a row for each step, not be {container!r}")
    schema = ObservationSchema(feature_names=tuple(names) if names else None)
    values = as_sequence(container, schema)
    array = values if isinstance(values, np.ndarray) else np.array(values, object)
    if array.ndim > 2:
        raise InputError(f"covariates must have the shape (steps, count), not {array.shape}")
    if array.dtype == object and not {list, tuple, np.ndarray}.isdisjoint(map(type, array.flat)):
        if array.ndim == 2 or len({np.shape(row) for row in array}) > 1:
            raise InputError("the rows of covariates must be equally long lists of single values")
        return np.array(array.tolist(), object)
    return array


def convert_covariates(container: Any, schema: CovariateSchema) -> FloatArray:
    """Convert one sequence's covariates to the form of ``CovariateSequence.covariates``."""
    return encode_columns(read_columns(container, schema.names), schema)


def encode_columns(columns: Columns, schema: CovariateSchema) -> FloatArray:
    """Encode and stack columns that are in the schema's order.

    Raises:
        ObservationError: A value is not a number, or not a level of its covariate.
    """
    count = len(schema.levels)
    if columns and len(columns) != count:
        raise InputError(f"covariates has {len(columns)} columns, but the model takes {count}")
    encoded = np.empty((len(next(iter(columns.values()), ())), count))
    for index, (column, levels) in enumerate(zip(columns.values(), schema.levels, strict=False)):
        try:
            if levels is None:
                encoded[:, index] = as_numbers(column, 1, "a number")
            else:
                encoded[:, index] = _encode_levels(column.tolist(), levels)
        except ObservationError as error:
            reason = f"in the covariate {schema.get_name(index)!r}, {error.reason}"
            raise ObservationError(reason, error.step) from None
    return encoded


def _encode_levels(values: list[Any], levels: Sequence[Hashable]) -> FloatArray:
    resolver = StateResolver(levels, accepts_indices=False)
    index_by_value = {}
    for value in dict.fromkeys(values):
        try:
            index_by_value[value] = np.nan if is_missing(value) else resolver.resolve(value)
        except UnknownStateError:
            reason = f"{reprlib.repr(value)} is not one of the levels {reprlib.repr(list(levels))}"
            raise ObservationError(reason, values.index(value)) from None
    return np.fromiter(map(index_by_value.__getitem__, values), np.float64, len(values))

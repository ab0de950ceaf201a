"""Conversion of one sequence of observations, from any container, to the form that models score."""

import contextlib
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from functools import cache
from numbers import Real
from types import NoneType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ObservationError
from likeliest.observations.frames import Frame, as_frame, convert_column, is_column, is_frame
from likeliest.observations.missing import fill_masked_array, is_missing
from likeliest.observations.schema import UNKNOWN_SCHEMA, ObservationSchema, Values
lazy from likeliest.kernels.emissions import symbol_indices


class DNA(bytes):
    """Nucleotide letters: case is ignored, U is T, and N and the other IUPAC codes are missing.

    A letter that is one of the model's symbols stays that symbol.

    Example:
        >>> bases = lk.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]], "ACGT")
        >>> hmm = lk.HMM([0.5, 0.5], [[0.8, 0.2], [0.2, 0.8]], bases)
        >>> lk.decode(hmm, lk.DNA("atNatCGnCG")).segments()
        [(0, 5, 0), (5, 10, 1)]
    """

    def __new__(cls, letters: str | bytes | bytearray | memoryview = b"") -> DNA:
        encoded = letters.encode("latin-1", "replace") if isinstance(letters, str) else letters
        return super().__new__(cls, encoded)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return DNA(item) if isinstance(item, bytes) else item


TEXT_TYPES = frozenset({str, bytes, DNA})
_SCALAR_TYPES = frozenset(
    {float, int, bool, str, type(None), np.float64, np.float32, np.int64, np.int32, np.str_}
)
_ROW_TYPES = frozenset({list, tuple, np.ndarray})
_BUILTIN_ELEMENT_TYPES = _SCALAR_TYPES | _ROW_TYPES | {dict}
_KERNEL_DTYPES = frozenset(np.dtype(code) for code in "bBhHiIlLqQfd")
_NON_NUMERIC_TYPES = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)


def as_sequence(container: Any, schema: ObservationSchema = UNKNOWN_SCHEMA) -> Values:
    """Convert one sequence to something with a length and slices, copying only where needed.

    A missing value comes out as NaN or None, or as an object for which ``is_missing`` holds. A data
    frame has one step for each row; ``schema.feature_names`` selects and orders its columns.

    Raises:
        TypeError: ``container`` is not a sequence.
        InputError: A data frame lacks a column that the schema names.
    """
    cls = type(container)
    if cls is list or cls is tuple:
        if _SCALAR_TYPES.issuperset(map(type, container)):
            return container
        return _convert_elements(container, schema)
    if cls is np.ndarray and container.ndim and container.dtype.kind not in "OTV":
        is_column_vector = schema.width == 1 and container.shape[1:] == (1,)
        return container[:, 0] if is_column_vector else container
    if cls in TEXT_TYPES:
        return container
    if isinstance(container, str | bytes | bytearray):
        return str(container) if isinstance(container, str) else bytes(container)
    if (frame := as_frame(container)) is not None:
        return convert_frame(frame, schema)
    array = convert_array(container)
    if array is not None and array.ndim:
        return _normalize_array(array, schema)
    is_ordered = isinstance(container, Iterable) and not isinstance(container, Mapping | Set)
    if array is None and is_ordered:
        return _convert_elements(list(container), schema)
    raise TypeError(
        f"observations must be a sequence, such as a list or an array, not {cls.__name__}; "
        "put a single observation in a list"
    )


def _normalize_array(array: NDArray[Any], schema: ObservationSchema) -> Values:
    """Drop the axis of a single column, and make a table of Python numbers a numeric one."""
    if array.dtype.kind == "T":
        array = array.astype(object)
    if schema.width == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.dtype != object:
        return array
    if array.ndim == 1:
        return _convert_elements(array, schema)
    if schema.structure != "values" or schema.symbols is not None:
        return array
    elements = [None if is_missing(value) else value for value in array.flat]
    element_types = set(map(type, elements))
    are_numbers = all(issubclass(cls, Real | NoneType) for cls in element_types)
    if are_numbers and element_types != {bool}:
        with contextlib.suppress(OverflowError):
            return np.array(elements, np.float64).reshape(array.shape)
    return np.fromiter(elements, object, array.size).reshape(array.shape)


def convert_array(container: Any, *, keep_float16: bool = False) -> NDArray[Any] | None:
    """Convert an array, a column or a tensor to a NumPy array. Return None for anything else.

    A tensor of narrow floats is copied to float32. ``keep_float16`` exempts float16.
    """
    if isinstance(container, np.ma.MaskedArray):
        return fill_masked_array(container)
    if is_column(container):
        return convert_column(container)
    if hasattr(type(container), "detach"):
        container = container.detach()
        if getattr(container, "is_cuda", False):
            container = container.cpu()
        is_narrow_float = container.is_floating_point() and container.element_size() < 4
        if is_narrow_float and not (keep_float16 and str(container.dtype) == "torch.float16"):
            container = container.float()  # NumPy has no type for bfloat16 or float8.
    return np.asarray(container) if hasattr(type(container), "__array__") else None


def convert_frame(frame: Frame, schema: ObservationSchema) -> Values:
    """Convert the columns of a data frame that the schema names, or else all of them."""
    names: Sequence[Hashable] = frame.column_names
    if schema.feature_names is not None and names != list(range(len(schema.feature_names))):
        names = schema.feature_names
        frame.check_columns(names, "the model's feature_names")
    rows = frame.stack_columns(names)
    field_types = set(map(type, rows.flat)) if rows.shape[1] == 1 and rows.dtype == object else ()
    if any(hasattr(cls, "__len__") and not issubclass(cls, str) for cls in field_types):
        rows = rows[:, 0]  # Each field is an observation: a vector, or a list of features.
    elif schema.structure == "features" and all(isinstance(name, str) for name in names):
        columns = [frame.get_column(name).tolist() for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return _normalize_array(rows, schema)


def _convert_elements(elements: Any, schema: ObservationSchema) -> Values:
    """Convert each observation of a list or an object array that is itself a container."""
    element_types = set(map(type, elements))
    has_names = schema.feature_names is not None
    if not element_types <= _BUILTIN_ELEMENT_TYPES or (has_names and dict in element_types):
        elements = [_convert_element(value, step, schema) for step, value in enumerate(elements)]
        element_types = set(map(type, elements))
    if schema.width == 1 and element_types & _ROW_TYPES:
        return unwrap_single_values(elements, schema.symbols or ())
    return elements


def _convert_element(value: Any, step: int, schema: ObservationSchema) -> Any:
    if schema.feature_names and (record := _as_record(value, schema.feature_names)) is not None:
        for name in schema.feature_names:
            if name not in record:
                raise ObservationError(f"the row has no value for the feature {name!r}", step)
        row = [record[name] for name in schema.feature_names]
        return [None if is_missing(field) else field for field in row]
    if isinstance(value, str | bytes | list | tuple | Mapping | np.generic):
        return value
    if is_missing(value):
        return None
    if hasattr(type(value), "as_py"):
        return value.as_py()
    if is_frame(value):
        return value
    if schema.structure == "evidence" and hasattr(value, "items"):
        return value
    if schema.structure != "values" and _is_named_row(value):
        return dict(value.items())
    array = convert_array(value)
    if array is None:
        return value
    return array if array.ndim else array.item()


def _is_named_row(value: Any) -> bool:
    """Test for a pandas column whose index holds names, as a row of a data frame is."""
    is_series = is_column(value) and hasattr(value, "items")
    return is_series and len(value) > 0 and all(isinstance(name, str) for name in value.index)


def _as_record(value: Any, feature_names: Sequence[Hashable]) -> Mapping[Any, Any] | None:
    """View a row whose values have names as a mapping: a dict, a named tuple or a pandas row."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict"):
        return value._asdict()
    if is_column(value) and hasattr(value, "items") and feature_names[0] in value.index:
        return dict(value.items())
    return None


def unwrap_single_values(values: Values, symbols: Sequence[Hashable] = ()) -> Values:
    """Turn ``[[x], [y], ...]`` into ``[x, y, ...]``. A tuple among ``symbols`` stays a tuple."""
    if isinstance(values, np.ndarray) and (values.ndim > 1 or values.dtype != object):
        return values[:, 0] if values.shape[1:] == (1,) else values
    if isinstance(values, str | bytes) or _ROW_TYPES.isdisjoint(map(type, values)):
        return values
    tuple_symbols = {symbol for symbol in symbols if isinstance(symbol, tuple)}

    def is_wrapped(value: Any) -> bool:
        if type(value) not in _ROW_TYPES or getattr(value, "ndim", 1) != 1 or len(value) != 1:
            return False
        if type(value[0]) in _ROW_TYPES - {tuple}:
            return False
        return not (tuple_symbols and type(value) is tuple and value in tuple_symbols)

    return [value[0] if is_wrapped(value) else value for value in values]


def raise_observation_error(values: Values, step: int, problem: str) -> NoReturn:
    """Raise the ``ObservationError`` that shows ``values[step]``, followed by ``problem``."""
    value = values[step : step + 1] if isinstance(values, bytes) else values[step]
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    elif isinstance(value, np.datetime64 | np.timedelta64):
        value = str(value)
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    raise ObservationError(f"{reprlib.repr(value)} {problem}", step)


def as_numbers(values: Values, width: int, description: str) -> NDArray[Any]:
    """Convert a sequence to a flat contiguous array of ``width`` numbers a step; NaN is missing.

    Raises:
        ObservationError: A step is not ``description``, such as ``"a row of 3 numbers"``.
    """
    try:
        array = np.frombuffer(values, np.uint8) if type(values) is bytes else np.asarray(values)
        if array.dtype not in _KERNEL_DTYPES and _holds_real_numbers(array):
            array = array.astype(np.float64)
        if array.size == len(values) * width and array.ndim < 3 and array.dtype in _KERNEL_DTYPES:
            return array.ravel()
    except TypeError, ValueError, OverflowError:
        pass
    return _convert_steps(values, width, description).ravel()


def _holds_real_numbers(array: NDArray[Any]) -> bool:
    if array.dtype != object:
        return array.dtype.kind in "biuf"
    return not any(issubclass(cls, _NON_NUMERIC_TYPES) for cls in set(map(type, array.flat)))


def _convert_steps(values: Values, width: int, description: str) -> FloatArray:
    """Convert step by step, which handles rows that are missing whole and locates an error."""
    array = np.full((len(values), width), np.nan)
    for step, value in enumerate(values):
        if is_missing(value):
            continue
        is_row = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
        try:
            row = list(value) if is_row else [value]
            if len(row) != width or any(map(_is_non_numeric, row)):
                raise ValueError
            array[step] = [np.nan if is_missing(field) else float(field) for field in row]
        except TypeError, ValueError, OverflowError:
            raise_observation_error(values, step, f"is not {description}")
    return array


def _is_non_numeric(value: Any) -> bool:
    return isinstance(value, _NON_NUMERIC_TYPES) or getattr(value, "ndim", 0) > 0


@cache
def _make_row_indices(row_count: int) -> IntArray:
    return np.arange(row_count, dtype=np.int32)


def get_identity_rows(step_count: int) -> IntArray:
    """Return the ``row_indices`` of a block with a row for each step. Never write to the result."""
    return _make_row_indices(1 << step_count.bit_length())[:step_count]


def as_scores(values: Values, width: int) -> FloatArray:
    """Copy log-scores to a validated ``(steps, width)`` table. A row of NaN is missing, and 0."""
    numbers = as_numbers(values, width, f"a row of {width} log-scores")
    table = np.empty((len(values), width))
    if symbol_indices.copy_scores(numbers, table.ravel()):
        table[np.isnan(table).all(axis=1)] = 0
        is_valid = (table < np.inf).all(axis=1)
        if not is_valid.all():
            problem = "has +inf, or NaN in only some of its log-scores"
            raise_observation_error(values, int(is_valid.argmin()), problem)
    return table

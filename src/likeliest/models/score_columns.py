"""Selection of the log-scores that a ``Chain`` uses from the rows of its observations."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ObservationError
from likeliest.kernels.emissions.score_columns import copy_columns
from likeliest.observations.conversion import as_numbers, raise_observation_error
from likeliest.observations.frames import as_frame, is_column
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values

_FLOAT_DTYPES = frozenset({np.dtype(np.float32), np.dtype(np.float64)})


def get_column_names(observations: Any) -> Sequence[Hashable]:
    """Return the names of a data frame's columns, or of the fields of a list's rows, if any."""
    if type(observations) is np.ndarray and observations.dtype.names is None:
        return ()
    if not isinstance(observations, list | tuple):
        frame = as_frame(observations)
        return () if frame is None else frame.column_names
    for row in observations:
        if type(row) in {list, tuple, np.ndarray}:
            break
        if isinstance(row, Mapping) or (is_column(row) and hasattr(row, "keys")):
            return list(row.keys())
        if not is_missing(row):
            return getattr(row, "_fields", ())
    return ()


def match_state_columns(
    state_names: tuple[Hashable, ...], column_names: Sequence[Hashable]
) -> tuple[Hashable, ...] | None:
    """Return ``state_names`` if a data frame has a column for each; None to select by position.

    Raises:
        ObservationError: Only some columns are named after states, and one of them is not at its
            state's position, so neither reading is safe.
    """
    if list(column_names) == list(range(len(column_names))):
        return None  # These are pandas' default labels, not names.
    column_indices = {name: index for index, name in enumerate(column_names)}
    absent_names = [name for name in state_names if name not in column_indices]
    if not absent_names:
        return state_names
    for index, name in enumerate(state_names):
        if column_indices.get(name, index) != index:
            raise ObservationError(
                f"the data frame has a column for state {name!r} but none for state "
                f"{absent_names[0]!r}; name a column after each state, or pass an array with the "
                "columns in state order",
                0,
            )
    return None


def _get_row_width(values: Values) -> int:
    """Return the length of the first row that is not missing, or 0 if there is none."""
    for row in values:
        if hasattr(row, "__len__") and getattr(row, "ndim", 1) > 0:
            return len(row)
        if not is_missing(row):
            return 1
    return 0


def gather_scores(values: Values, used_columns: IntArray) -> FloatArray:
    """Return a validated ``(steps, len(used_columns))`` copy of some columns of score rows.

    The rows may be wider than the largest index. Numbers in other columns have no effect, except
    that a step is missing only if its entire row is NaN.

    Args:
        values: Rows of log-scores, of equal length.
        used_columns: Distinct column indices in increasing order.
    """
    min_width = used_columns.item(-1) + 1
    is_kernel_array = type(values) is np.ndarray and values.dtype in _FLOAT_DTYPES
    if is_kernel_array and values.ndim == 2 and values.shape[1] >= min_width:
        rows = values  # Flattening a strided array would copy the unused columns too.
    else:
        width = max(_get_row_width(values), min_width)
        numbers = as_numbers(values, width, f"a row of {width} log-scores")
        rows = numbers.reshape(len(values), width)
    table = np.empty((len(rows), len(used_columns)))
    if copy_columns(rows, used_columns, table):
        return table
    steps = np.flatnonzero(~(table < np.inf).all(axis=1))
    is_missing_row = np.isnan(rows[steps]).all(axis=1)
    if not is_missing_row.all():
        step = int(steps[is_missing_row.argmin()])
        column = used_columns[(table[step] < np.inf).argmin()]
        problem = f"has +inf in column {column}, or NaN there but not in all columns"
        raise_observation_error(values, step, problem)
    table[steps] = 0
    return table

"""One emission family for each column of a table."""

import contextlib
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError, ObservationError
from likeliest.kernels.emissions.linear import add_table_rows
from likeliest.models import validation
from likeliest.models.emissions.base import CumulativeBounds, Emissions
from likeliest.models.emissions.presence import find_present_observations
from likeliest.observations.conversion import get_identity_rows, raise_observation_error
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values

type ColumnKey = str | tuple[str, ...]
"""The name of a column, or the names of the columns of a vector."""


def get_key_names(key: ColumnKey) -> tuple[str, ...]:
    """Return the column names in a key, or raise ``ModelError`` if it is not a ``ColumnKey``."""
    names = key if isinstance(key, tuple) else (key,)
    if not names or not all(isinstance(name, str) for name in names):
        raise ModelError(
            f"a key of the emissions must be a column name or a tuple of them, not {key!r}; "
            "the columns of an array are taken in the order of the keys"
        )
    return names


def format_key(key: ColumnKey) -> str:
    """Return the label of a key in the name of a parameter."""
    return ", ".join(get_key_names(key))


class ColumnLayout:
    """The assignment of a row's values to the keys of a mapping, in their order."""

    def __init__(self, keys: Iterable[ColumnKey]) -> None:
        self.keys = tuple(keys)
        if not self.keys:
            raise ModelError("the emissions name no column")
        groups = list(map(get_key_names, self.keys))
        self.names = tuple(name for group in groups for name in group)
        validation.as_unique_names(self.names, None, "the emissions' list of columns")
        self._bounds = list(pairwise(accumulate(map(len, groups), initial=0)))

    def split_values(self, values: Values) -> list[NDArray[Any]]:
        """Return each key's ``(steps,)`` column, or its ``(steps, width)`` columns."""
        rows = self.convert_rows(values)
        return [
            rows[:, start] if stop == start + 1 else rows[:, start:stop]
            for start, stop in self._bounds
        ]

    def convert_rows(self, values: Values) -> NDArray[Any]:
        """Return the ``(steps, columns)`` array of observations, of any dtype."""
        width = len(self.names)
        if isinstance(values, np.ndarray):
            if values.shape[1:] == (width,):
                return values
            if values.ndim == width == 1:
                return values[:, None]
        rows = np.full((len(values), width), None, object)
        for step, value in enumerate(values):
            is_row = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
            if is_row and len(value) == width:
                rows[step] = np.fromiter(value, object, width)
            elif width == 1 and not is_row:
                rows[step, 0] = value
            elif not is_missing(value):
                problem = f"is not a row of the {width} columns {reprlib.repr(list(self.names))}"
                raise_observation_error(values, step, problem)
        return rows


@contextlib.contextmanager
def name_column_in_errors(key: ColumnKey) -> Iterator[None]:
    """Add the name of a column to the message of an ``ObservationError``."""
    try:
        yield
    except ObservationError as error:
        raise ObservationError(f"column {key!r}: {error.reason}", error.step) from None


def add_scores(table: FloatArray, source: FloatArray, row_indices: IntArray) -> None:
    """Add the result of ``score_observations`` to a table that has a row for each step."""
    # An identity mapping is recognized by its memory, which is shared and never written.
    if np.may_share_memory(row_indices, get_identity_rows(len(table))):
        table += source[: len(table)]
    else:
        add_table_rows(source, row_indices, table)


class Independent(Emissions):
    """Columns that are independent given the state, each with its own family.

    A missing value removes only its own column from a step's score. The columns of a data frame are
    selected by name, and those of an array are taken in the order of the keys. Indexing by a key
    gives that column's emissions.

    Args:
        columns: The emissions of each column, by its name. For emissions of vectors, the key is a
            tuple of names.

    Raises:
        ModelError: The parts differ in their number of states, or a key does not name as many
            columns as its emissions have dimensions.

    Example:
        >>> movement = lk.Independent(
        ...     {"step": lk.Gamma([2, 2], [0.1, 5]), "angle": lk.VonMises([3.1, 0], [0.5, 2])}
        ... )
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], movement)
        >>> lk.decode(hmm, [[0.2, 2.5], [9.0, None]]).labels, hmm.feature_names
        ([0, 1], ('step', 'angle'))
        >>> movement["step"].means.tolist()
        [0.2, 10.0]
    """

    def __init__(self, columns: Mapping[Any, Emissions]) -> None:
        if not isinstance(columns, Mapping):
            raise ModelError(
                f"columns must map column names to emissions, not be {reprlib.repr(columns)}"
            )
        self.columns = MappingProxyType(dict(columns))
        self.layout = ColumnLayout(self.columns)
        self.parts = tuple(self.columns.values())
        for key, part in self.columns.items():
            self._check_part(key, part)
        self.feature_names = self.layout.names
        self.distribution_count = self.parts[0].distribution_count
        self.dimensions = len(self.feature_names)
        self.observation_ndim = int(self.dimensions > 1)
        self.context_length = max(part.context_length for part in self.parts)
        self.is_thread_safe = all(part.is_thread_safe for part in self.parts)
        table_bytes = 8 * self.distribution_count * (2 * self.context_length + 1)
        self.scratch_bytes = table_bytes + max(part.scratch_bytes for part in self.parts)

    def _check_part(self, key: ColumnKey, part: Any) -> None:
        if not isinstance(part, Emissions) or isinstance(part, Independent):
            raise ModelError(
                f"the emissions of {key!r} must be one family, such as Gamma(shapes, scales), "
                f"not {reprlib.repr(part)}"
            )
        if part.dimensions != len(get_key_names(key)):
            raise ModelError(
                f"the emissions of {key!r} have {part.dimensions} dimensions, so their key must "
                "name that many columns"
            )
        if part.distribution_count != self.parts[0].distribution_count:
            raise ModelError(
                f"the emissions of {key!r} have {part.distribution_count} states, but those of "
                f"{self.layout.keys[0]!r} have {self.parts[0].distribution_count}"
            )

    def get_arguments(self) -> dict[str, Any]:
        return {"columns": dict(self.columns)}

    def __getitem__(self, key: ColumnKey) -> Any:
        return self.columns[key]

    __iter__ = None  # Otherwise ``__getitem__`` would make it look like a sequence.

    def __repr__(self) -> str:
        parts = ", ".join(f"{key!r}: {type(part).__name__}" for key, part in self.columns.items())
        return f"<Independent {{{parts}}} for {self.distribution_count} states>"

    def replace_parts(self, parts: Iterable[Emissions]) -> Self:
        """Return emissions with the same keys, and ``parts`` in their order."""
        return type(self)(dict(zip(self.columns, parts, strict=True)))

    def select_states(self, indices: IntArray) -> Self:
        return self.replace_parts(part.select_states(indices) for part in self.parts)

    def _call_parts(self, method_name: str, values: Values, context: Any) -> Iterator[Any]:
        """Call a method of each part, with its columns and its context."""
        contexts = [None] * len(self.parts) if context is None else context
        for (key, part), columns, part_context in zip(
            self.columns.items(), self.layout.split_values(values), contexts, strict=True
        ):
            if method_name == "update_context" and not part.context_length:
                yield None
                continue
            with name_column_in_errors(key):
                result = getattr(part, method_name)(columns, part_context)
            yield result

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        """Score each step once for each length of context, from 0 to ``context_length``.

        Step t with a context of length n has the row ``t * (context_length + 1) + n``.
        """
        length_count = self.context_length + 1
        tables = np.zeros((length_count, len(values), self.distribution_count))
        results = self._call_parts("score_observations", values, context)
        for part, (source, row_indices) in zip(self.parts, results, strict=True):
            for length, table in enumerate(tables):
                is_truncated = length < part.context_length
                rows = part.truncate_context(row_indices, length) if is_truncated else row_indices
                add_scores(table, source, rows)
        if not self.context_length:
            return tables[0], get_identity_rows(len(values))
        table = np.ascontiguousarray(tables.transpose(1, 0, 2)).reshape(-1, self.distribution_count)
        return table, np.arange(self.context_length, len(table), length_count, dtype=np.int32)

    def update_context(self, values: Values, context: Any) -> Any:
        return list(self._call_parts("update_context", values[-self.context_length :], context))

    def truncate_context(self, row_indices: IntArray, length: int) -> IntArray:
        return row_indices - np.maximum(row_indices % (self.context_length + 1) - length, 0)

    def count_observations(self, values: Values) -> int:
        return len(find_present_observations(self.layout.convert_rows(values)).steps)

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        samples = [part.sample_observations(emission_indices, random) for part in self.parts]
        if any(sample.dtype.kind not in "biuf" for sample in samples):
            samples = [sample.astype(object) for sample in samples]
        return np.column_stack(samples) if self.observation_ndim else samples[0]

    def get_free_parameters(self) -> dict[str, float]:
        return {
            f"{format_key(key)}: {name}": value
            for key, part in self.columns.items()
            for name, value in part.get_free_parameters().items()
        }

    def with_free_parameters(self, vector: ArrayLike) -> Self:
        counts = [len(part.get_free_parameters()) for part in self.parts]
        subvectors: Sequence[FloatArray] = np.split(np.asarray(vector), np.cumsum(counts)[:-1])
        return self.replace_parts(
            part.with_free_parameters(subvector)
            for part, subvector in zip(self.parts, subvectors, strict=True)
        )

    @property
    def circular_dimensions(self) -> tuple[int, ...]:
        offsets = accumulate((part.dimensions for part in self.parts), initial=0)
        return tuple(
            offset + dimension
            for part, offset in zip(self.parts, offsets, strict=False)
            for dimension in part.circular_dimensions
        )

    def compute_means(self, values: Values, context: Any = None) -> FloatArray:
        return np.concatenate(list(self._call_parts("compute_means", values, context)), axis=-1)

    def compute_cdf(self, values: Values, context: Any = None) -> CumulativeBounds:
        bounds = np.concatenate(list(self._call_parts("compute_cdf", values, context)), axis=-1)
        return CumulativeBounds(*bounds)

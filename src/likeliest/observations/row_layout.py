"""The rows of the caller's input, by which per-step results become a data frame."""

from collections.abc import Hashable, Mapping
from importlib.util import find_spec
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.observations.frames import get_library
from likeliest.observations.sequences import ListedSequences, Sequences
from likeliest.optional import import_optional

_LIBRARIES = ("pandas", "polars", "pyarrow")
_BUILTIN_CONTAINERS = frozenset({list, tuple, str, bytes, np.ndarray})


class RowLayout(TypedDict, total=False):
    """What a result remembers of its input. It holds none of the observations.

    Attributes:
        library: The data frame library of the input, if it has one.
        indexes: The pandas index of the input, or that of each of its sequences.
        is_flat: Whether one container held the steps of all sequences.
        row_order: The input's row for each concatenated step, or None if that is its own index.
    """

    library: str
    indexes: list[Any]
    is_flat: bool
    row_order: IntArray | None


def describe_sequence_rows(container: Any) -> RowLayout | None:
    """Describe one sequence, or return None if it is not a data frame or a column."""
    if type(container) in _BUILTIN_CONTAINERS or not (library := get_library(container)):
        return None
    if library == "pandas" and hasattr(container, "iloc"):
        return {"library": library, "indexes": [container.index]}
    return {"library": library}


def describe_batch_rows(container: Any, batch: Sequences, *, is_split: bool) -> RowLayout:
    """Describe a batch. ``is_split`` is whether the caller gave ``by`` or ``lengths``."""
    if is_split and not batch.is_padded:
        layout = describe_sequence_rows(container) or {}
        return layout | {"is_flat": True, "row_order": batch.row_order}
    is_listed = isinstance(container, list | tuple) and isinstance(batch, ListedSequences)
    if not is_listed or not container or not (first := describe_sequence_rows(container[0])):
        return {}
    if all(hasattr(sequence, "iloc") for sequence in container):
        lengths = batch.lengths.tolist()
        first["indexes"] = [item.index[:n] for item, n in zip(container, lengths, strict=True)]
        return first
    return {"library": first["library"]}


def make_frame(
    columns: Mapping[Hashable, NDArray[Any]], layout: RowLayout, library: str | None
) -> Any:
    """Make a data frame of ``library``, or else of the input's or of an installed one."""
    installed = (name for name in _LIBRARIES if find_spec(name))
    library = library or layout.get("library") or next(installed, _LIBRARIES[0])
    if library not in _LIBRARIES:
        raise ValueError(f"library must be one of {_LIBRARIES}, not {library!r}")
    module = import_optional(library, "to_frame")
    if library == "pandas":
        frame = module.DataFrame(columns).infer_objects()
        if "indexes" in layout:
            first_index, *other_indexes = layout["indexes"]
            frame.index = first_index.append(other_indexes) if other_indexes else first_index
        return frame
    named_columns = {str(name): _make_typed_column(column) for name, column in columns.items()}
    return module.DataFrame(named_columns) if library == "polars" else module.table(named_columns)


def _make_typed_column(column: NDArray[Any]) -> Any:
    """Give a column of objects one type, which Polars and Arrow need: text, if theirs differ."""
    if column.dtype != object:
        return column
    values = column.tolist()
    types = set(map(type, values))
    return values if len(types) <= 1 or types == {int, float} else list(map(str, values))

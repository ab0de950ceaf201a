"""Grouping of rows into sequences by their keys."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from likeliest.array_types import IntArray
from likeliest.errors import InputError
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values


class RowGroups(NamedTuple):
    """Groups in order of first appearance. Rows keep their order within a group.

    Attributes:
        keys: Each group's key: a tuple if there are several key columns.
        lengths: Each group's number of rows.
        row_order: The rows listed group by group, or None if they are already in that order.
    """

    keys: list[Hashable]
    lengths: IntArray
    row_order: IntArray | None


def group_rows(key_columns: Sequence[Values], row_count: int) -> RowGroups:
    """Group ``row_count`` rows by the values in one or more columns."""
    if len(key_columns[0]) != row_count:
        raise ValueError(
            f"by must name columns or hold a key for each of {row_count:,} steps, "
            f"but it has {len(key_columns[0]):,} entries"
        )
    columns = [
        column.tolist() if isinstance(column, np.ndarray) else list(column)
        for column in key_columns
    ]
    row_keys = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
    group_by_key = {key: group for group, key in enumerate(dict.fromkeys(row_keys))}
    groups = np.fromiter(map(group_by_key.__getitem__, row_keys), np.int64, row_count)
    for key, group in group_by_key.items():
        if any(map(is_missing, key if len(columns) > 1 else [key])):
            row = np.argmax(groups == group)
            raise InputError(f"row {row}: the key in by is missing, so the row has no sequence")
    is_grouped = (np.diff(groups) >= 0).all()
    row_order = None if is_grouped else np.argsort(groups, kind="stable")
    return RowGroups(list(group_by_key), np.bincount(groups), row_order)

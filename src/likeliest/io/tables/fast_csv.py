"""The fast path for numeric text, by NumPy's C tokenizer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def parse_lines(
    lines: list[str], separator: str | None, column_types: Sequence[DTypeLike]
) -> list[NDArray[Any]] | None:
    """Parse unquoted lines into typed columns. Numbers are correctly rounded, as by ``float``.

    Args:
        lines: The lines, without terminators.
        separator: The field separator, or None for runs of whitespace.
        column_types: The dtype of each column; ``"U1"`` keeps only a field's first character.

    Returns:
        One array of shape (lines,) for each column, or None if a line is empty, has another
        number of fields, or has a field that its dtype cannot represent.
    """
    if not lines or not lines[0].strip():  # loadtxt warns if all lines are empty
        return None
    row_type = np.dtype([(f"f{index}", dtype) for index, dtype in enumerate(column_types)])
    try:
        rows = np.loadtxt(lines, row_type, comments=None, delimiter=separator, ndmin=1)
    except ValueError:
        return None
    if len(rows) != len(lines):
        return None
    return [rows[name] for name in row_type.names or ()]

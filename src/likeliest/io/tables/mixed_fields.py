"""Conversion of rows in which some columns hold numbers and the others symbols."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from likeliest.io.tables.field_parsers import FieldParser


class MixedFieldParser(FieldParser):
    """Parses each column of an observation by its own rule, to an array of objects.

    Args:
        symbol_parsers: For each column, the parser of its symbols, or None if it holds numbers.
        missing: Missing markers in addition to ``MISSING_MARKERS``.
        decimal: The decimal mark, or None to infer it.
    """

    def __init__(
        self,
        symbol_parsers: Sequence[FieldParser | None],
        missing: Sequence[str],
        decimal: str | None,
    ) -> None:
        super().__init__(len(symbol_parsers), (), missing, decimal)
        self._symbol_parsers = symbol_parsers

    def is_symbol(self, field: str) -> bool:
        return any(
            parser is not None and parser.is_symbol(field) for parser in self._symbol_parsers
        )

    def is_observation(self, fields: Sequence[str]) -> bool:
        return all(
            FieldParser.is_observation(parser or self, [field])
            for parser, field in zip(self._symbol_parsers, fields, strict=False)
        )

    def read(self, columns: Sequence[Sequence[str]]) -> Any:
        """Return a ``(rows, columns)`` array of objects, or ``(rows,)`` for one column."""
        rows = np.empty((len(columns[0]), len(columns)), object)
        for index, (parser, fields) in enumerate(zip(self._symbol_parsers, columns, strict=True)):
            rows[:, index] = (
                self._parse_numbers(fields) if parser is None else parser.read([fields])
            )
        return rows if len(columns) > 1 else rows[:, 0]

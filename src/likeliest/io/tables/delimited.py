"""The data rows of a delimited text table, with the rules by which lines are skipped."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from likeliest.errors import InputError
from likeliest.io.tables.columns import ColumnSelection
from likeliest.io.tables.dialect import Dialect
from likeliest.io.tables.fast_csv import parse_lines
from likeliest.io.tables.field_parsers import FieldParser
from likeliest.io.tables.options import Notify, TableOptions
from likeliest.io.tables.records import (
    SINGLE_COLUMN,
    WHITESPACE,
    Record,
    RecordParser,
    split_bare_lines,
)
from likeliest.io.tables.rows import RowBatch, TextBatch
from likeliest.io.tables.summary_rows import SummaryFilter, may_contain_summary

_BYTE_ORDER_MARK = "\ufeff"  # Concatenated files have one before each repeated header.
_IGNORED_COLUMN_TYPE = "U1"


class DelimitedRows:
    """Reads the lines below a table's header as batches of data rows.

    A block in which every line is one complete data row is converted in bulk. Any other block is
    examined record by record, with the same result for its data rows.

    Args:
        blocks: Blocks of complete lines, starting below the header.
        dialect: The table's dialect.
        selection: The roles of the columns.
        parser: The parser of the observation fields.
        options: The user's options.
        notify: Receives the notices about skipped lines.
    """

    def __init__(
        self,
        blocks: Iterator[str],
        dialect: Dialect,
        selection: ColumnSelection,
        parser: FieldParser,
        options: TableOptions,
        notify: Notify,
    ) -> None:
        self._blocks = blocks
        self._dialect = dialect
        self._selection = selection
        self._parser = parser
        self._notify = notify
        self._width = dialect.column_count
        self._syntax = dialect.syntax
        self._separator = dialect.syntax.output_separator
        self._record_parser = RecordParser(
            blocks, dialect.syntax, self._width, parser, self._is_data_row
        )
        self._record_parser.line_number = dialect.skipped_line_count + 1
        self._summary_filter = SummaryFilter(
            self._width, selection, dialect.sample, options.summary_rows, notify
        )
        self._empty_rows = options.empty_rows
        self._first_empty_line: int | None = None  # of those that only the end of file may follow
        self._comment_count = 0
        self._first_comment_line = 0
        self._ambiguous_header_count = 0
        used_columns = [*selection.observations, selection.key or 0, selection.time or 0]
        # Among spaces an empty field leaves no trace, so a short row cannot be aligned.
        is_whitespace = self._syntax.separator == WHITESPACE
        self._min_field_count = self._width if is_whitespace else max(used_columns) + 1
        self._numeric_types = self._choose_numeric_types()

    def read_batches(self) -> Iterator[RowBatch]:
        """Yield non-empty batches. The rows before an invalid one are yielded before the error."""
        self._report_ambiguous_titles()
        for block in self._blocks:
            may_have_labels = may_contain_summary(block)
            error = None
            batch: RowBatch | None = self._read_regular_block(block)
            if batch is None:
                batch, error = self._read_records(block)
                may_have_labels = True
            if batch := self._summary_filter.filter_batch(batch, may_have_labels=may_have_labels):
                self._check_assumed_header(batch)
                yield batch
            if error is not None:
                raise error
        if self._comment_count:
            noun = "comment line" if self._comment_count == 1 else "comment lines"
            self._notify(
                f"skipped {self._comment_count:,} {noun} among the rows, starting at line "
                f"{self._first_comment_line}"
            )
        if self._ambiguous_header_count:
            self._notify(f"skipped {self._ambiguous_header_count:,} repetitions of the header")
        self._summary_filter.finish()

    def _report_ambiguous_titles(self) -> None:
        if any(
            is_adjacent or self._is_data_row(fields)
            for fields, is_adjacent in self._dialect.full_width_titles
        ):
            self._notify(
                f"read line {self._dialect.skipped_line_count} as the header, and skipped the "
                "lines above it as titles"
            )

    def _check_assumed_header(self, batch: RowBatch) -> None:
        """Raise an error if the name of a column of unknown symbols is also one of its symbols."""
        if not self._dialect.is_header_assumed or self._dialect.header is None:
            return
        column = self._selection.observations[0]
        name, fields = self._dialect.header[column], list(batch.get_column(column))
        if name in fields:
            raise InputError(
                f"{batch.locate(fields.index(name))} repeats {name!r} from line "
                f"{self._dialect.skipped_line_count}, which could therefore be a header or data; "
                "add --header or --no-header"
            )

    def _is_data_row(self, fields: list[str]) -> bool:
        return len(fields) == self._width and self._parser.is_observation(
            [fields[column] for column in self._selection.observations]
        )

    def _choose_numeric_types(self) -> dict[int, DTypeLike]:
        """Return the dtype of each column that the fast path converts to numbers."""
        column_types: dict[int, DTypeLike] = {}
        if (time := self._selection.time) is not None:
            fields = [row[time].strip() for row in self._dialect.sample if time < len(row)]
            if all(map(str.isdecimal, fields)):
                column_types[time] = np.int64
            elif all(field.replace(".", "", 1).isdecimal() for field in fields):
                column_types[time] = np.float64
        return column_types | dict.fromkeys(self._selection.observations, np.float64)

    def _read_regular_block(self, block: str) -> TextBatch | None:
        """Convert a block whose lines are all data rows of full width, or return None."""
        if self._first_empty_line is not None or _BYTE_ORDER_MARK in block:
            return None
        lines = split_bare_lines(block)
        if "#" in block and any(line.lstrip(" ").startswith("#") for line in lines):
            return None
        separator = self._syntax.separator
        needs_formatting = separator == WHITESPACE or (
            separator == SINGLE_COLUMN and ("," in block or '"' in block)
        )
        is_plain = not (needs_formatting or self._syntax.skips_spaces or '"' in block)
        rows = None
        numbers = self._parse_numeric_columns(lines) if is_plain else None
        if numbers is None:
            if not all(map(str.strip, lines, repeat(f'{self._separator} \t"'))):
                return None
            if is_plain:
                if set(map(str.count, lines, repeat(self._separator))) != {self._width - 1}:
                    return None
                if self._dialect.header and separator.join(self._dialect.header) in lines:
                    return None
            else:
                rows = self._record_parser.parse_regular_lines(lines)
                if rows is None or self._dialect.header in rows:
                    return None
                if needs_formatting:
                    lines = list(map(self._syntax.format_record, lines, rows, strict=True))
        first_line = self._record_parser.line_number
        self._record_parser.line_number += len(lines)
        line_numbers = range(first_line, first_line + len(lines))
        return TextBatch(lines, line_numbers, self._separator, rows, numbers)

    def _parse_numeric_columns(self, lines: list[str]) -> dict[int, NDArray[Any]] | None:
        """Apply the fast path. Its success also shows that every line is a data row."""
        if not self._parser.accepts_plain_numbers:
            return None
        types = self._numeric_types
        column_types = [types.get(column, _IGNORED_COLUMN_TYPE) for column in range(self._width)]
        columns = parse_lines(lines, self._separator, column_types)
        return None if columns is None else {column: columns[column] for column in types}

    def _read_records(self, block: str) -> tuple[TextBatch, InputError | None]:
        """Return a block's data rows up to the first error, and that error."""
        records: list[str] = []
        line_numbers: list[int] = []
        rows: list[list[str]] = []
        error = None
        try:
            for record in self._record_parser.parse_block(block):
                if row := self._convert_record(record):
                    records.append(row[0])
                    rows.append(row[1])
                    line_numbers.append(record.line_number)
        except InputError as input_error:
            error = input_error
        return TextBatch(records, line_numbers, self._separator, rows), error

    def _convert_record(self, record: Record) -> tuple[str, list[str]] | None:
        """Return a data row's text and fields at the header's width, or None to skip the record."""
        line_number, text, fields = record
        if self._is_repeated_header(record):
            return None
        if fields is None:
            self._comment_count += 1
            self._first_comment_line = self._first_comment_line or line_number
            return None
        if self._is_empty(fields) and not self._is_missing_observation(record):
            return None
        if self._first_empty_line is not None:
            raise InputError(
                f"line {self._first_empty_line} is empty, which could be a missing observation or "
                "no row; add --empty-rows missing or --empty-rows skip"
            )
        excess_fields = fields[self._width :]
        is_short = len(fields) < self._min_field_count and not self._is_empty(fields)
        if is_short or any(map(str.strip, excess_fields)):
            raise InputError(
                f"line {line_number} has {len(fields)} fields, but the table has {self._width} "
                "columns"
            )
        text = self._syntax.format_record(text, fields)
        if excess_fields:
            text = text.rsplit(self._separator, len(excess_fields))[0]
        text += self._separator * (self._width - max(len(fields), 1))
        return text, fields[: self._width] + [""] * (self._width - len(fields))

    def _is_empty(self, fields: list[str]) -> bool:
        return not any(field.strip() or self._parser.is_symbol(field) for field in fields)

    def _is_missing_observation(self, record: Record) -> bool:
        """Return whether an empty record is data. An undecided one is remembered."""
        is_blank_line = len(record.fields or ()) < self._width and self._width > 1
        if is_blank_line or self._width > len(self._selection.observations):
            return False
        # CSV writers quote the empty field of a one-column row, to distinguish it from no row.
        if record.text == '""' or self._empty_rows == "missing":
            return True
        if self._empty_rows is None and self._first_empty_line is None:
            self._first_empty_line = record.line_number
        return False

    def _is_repeated_header(self, record: Record) -> bool:
        """Return whether a record repeats the header and cannot be an observation."""
        header = self._dialect.header
        text = record.text.removeprefix(_BYTE_ORDER_MARK)
        if header is None or (record.fields != header and text != self._dialect.header_text):
            return False
        if record.fields is None or text != record.text or not self._is_data_row(header):
            return True
        if (
            self._parser.accepts_any_symbol
            and self._width > 1
            and not self._dialect.is_header_assumed
        ):
            self._ambiguous_header_count += 1
            return True
        return False

"""Splitting of lines into records and fields, by the standard library's CSV parser."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from likeliest.errors import InputError
from likeliest.io.files import MAX_LINE_BYTES
from likeliest.io.tables.field_parsers import FieldParser
from likeliest.io.tables.rows import join_fields, quote_field

WHITESPACE = " "  # as a separator: any run of spaces and tabs
SINGLE_COLUMN = "\0"  # a separator that never occurs, because text with NUL is rejected

_LINE_TERMINATORS = "\r\n"
_WHITESPACE_SEPARATED_FIELD = re.compile(
    r'"(?:[^"]++|"")*+(?:(?P<unterminated>\Z)|"[^ \t\r\n]*+)|[^ \t\r\n]++'
)
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!|#NAME\?")


class Syntax(NamedTuple):
    """How a table separates and quotes its fields.

    Attributes:
        separator: One character, ``WHITESPACE`` or ``SINGLE_COLUMN``.
        quotes: Whether a double quote opens a quoted field. None means that it does unless the
            result is malformed or ambiguous.
        skips_spaces: Whether spaces after a separator belong to the separator.
    """

    separator: str
    quotes: bool | None = None
    skips_spaces: bool = False

    @property
    def output_separator(self) -> str:
        """The separator of the records that ``format_record`` returns."""
        return {WHITESPACE: "\t", SINGLE_COLUMN: ","}.get(self.separator, self.separator)

    def make_reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Return an iterator of each record's fields, which raises ``csv.Error`` if malformed."""
        if csv.field_size_limit() < MAX_LINE_BYTES:
            csv.field_size_limit(MAX_LINE_BYTES)
        is_whitespace = self.separator == WHITESPACE
        if is_whitespace:
            lines = _normalize_whitespace(lines, has_quoting=self.quotes is not False)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL,
            skipinitialspace=is_whitespace or self.skips_spaces,
            strict=True,
        )

    def split_unquoted(self, line: str) -> list[str]:
        """Split one line, treating double quotes as ordinary characters."""
        return next(self._replace(quotes=False).make_reader([line]), [])

    def format_record(self, text: str, fields: list[str]) -> str:
        """Return a record for output: its original ``text``, if that has the output separator."""
        if self.separator == WHITESPACE:
            return join_fields(fields, "\t")
        if self.separator == SINGLE_COLUMN and fields and text == fields[0]:
            return quote_field(text, ",")
        return text

    def is_comment(self, line: str, parser: FieldParser) -> bool:
        """Return whether a line starts with ``#`` and its first field is not a value."""
        if not line.lstrip(" ").startswith("#"):
            return False
        first_field = self.split_unquoted(line)[0].strip()
        return not (
            parser.is_missing(first_field)
            or parser.is_symbol(first_field)
            or _SPREADSHEET_ERROR.fullmatch(first_field)
        )


def _normalize_whitespace(lines: Iterable[str], *, has_quoting: bool) -> Iterator[str]:
    """Strip each line and separate its fields by spaces only. Quoted fields are unchanged."""
    open_quote = ""  # stands in for the opening quote of a field that an earlier line began
    for line in lines:
        if not (open_quote or (has_quoting and '"' in line)):
            yield line.strip(" \t\r\n").replace("\t", " ")
            continue
        matches = list(_WHITESPACE_SEPARATED_FIELD.finditer(open_quote + line))
        yield " ".join(match[0] for match in matches).removeprefix(open_quote)
        open_quote = '"' if matches[-1]["unterminated"] is not None else ""


def split_lines(text: str) -> list[str]:
    """Split text at LF, CRLF and CR only, and keep the terminators."""
    return io.StringIO(text, newline="").readlines()


def split_bare_lines(text: str) -> list[str]:
    """Split text that ends in a line terminator, and remove the terminators."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    lines.pop()
    return lines


class Record(NamedTuple):
    """One row, which spans several lines if a quoted field contains a line terminator.

    Attributes:
        line_number: The number of its first line, from 1.
        text: Its original text, without the final line terminator.
        fields: Its unquoted fields, or None for a comment.
    """

    line_number: int
    text: str
    fields: list[str] | None


class RecordParser:
    """Parses blocks of lines below the header into records.

    Args:
        blocks: Blocks of complete lines. The parser reads on only to complete a quoted field.
        syntax: The table's syntax.
        column_count: The number of fields in the header.
        parser: Identifies the lines that start with ``#`` and are not comments.
        is_data_row: Returns whether fields form a complete row with a valid observation.

    Attributes:
        line_number: The number of the next line to parse. A caller that handles a block itself
            advances it.
    """

    def __init__(
        self,
        blocks: Iterator[str],
        syntax: Syntax,
        column_count: int,
        parser: FieldParser,
        is_data_row: Callable[[list[str]], bool],
    ) -> None:
        self.line_number = 1
        self._blocks = blocks
        self._syntax = syntax
        self._column_count = column_count
        self._parser = parser
        self._is_data_row = is_data_row
        # Tab-separated files and word lists are commonly written without any quoting.
        self._may_be_unquoted = syntax.separator in {"\t", SINGLE_COLUMN}

    def parse_regular_lines(self, lines: list[str]) -> list[list[str]] | None:
        """Return each line's fields if every line is one record of full width, or else None."""
        try:
            rows = list(self._syntax.make_reader(lines))
        except csv.Error:
            return None
        is_regular = len(rows) == len(lines) and set(map(len, rows)) == {self._column_count}
        return rows if is_regular else None

    def parse_block(self, text: str) -> Iterator[Record]:
        """Yield every record that starts in ``text``.

        Raises:
            InputError: A quoted field is malformed or ambiguous.
        """
        lines = split_lines(text)
        start = 0
        while start < len(lines):
            if self._syntax.is_comment(lines[start], self._parser):
                fields, stop = None, start + 1
            else:
                fields, stop = self._parse_record(lines, start)
            record_text = "".join(lines[start:stop]).rstrip(_LINE_TERMINATORS)
            yield Record(self.line_number, record_text, fields)
            self.line_number += stop - start
            start = stop

    def _parse_record(self, lines: list[str], start: int) -> tuple[list[str], int]:
        """Return the fields of the record at ``lines[start]``, and the index of the next line."""
        stop = start

        def iterate_lines() -> Iterator[str]:
            nonlocal stop
            while True:
                if stop == len(lines):
                    lines.extend(split_lines(next(self._blocks, "")))
                if stop == len(lines):
                    return
                stop += 1
                yield lines[stop - 1]

        syntax = self._syntax
        try:
            fields = next(syntax.make_reader(iterate_lines()), [])
        except csv.Error as error:
            problem = f"a quoted field is unterminated, malformed or too long ({error})"
            remedy = "if the quotes are part of the data, add --no-quotes"
        else:
            if syntax.quotes is not None:
                return fields, stop
            if stop == start + 1:
                if len(fields) < self._column_count:
                    return self._reparse_unquoted(lines[start]) or fields, stop
                return fields, stop
            if not (self._is_unquoted_row(lines[start]) and self._is_unquoted_row(lines[stop - 1])):
                return fields, stop
            last_line_number = self.line_number + stop - start - 1
            problem = f"a quoted field extends to line {last_line_number}, but both are valid rows"
            remedy = "add --quotes for one row, or --no-quotes for one row per line"
        if unquoted_fields := self._reparse_unquoted(lines[start]):
            return unquoted_fields, start + 1
        raise InputError(f"line {self.line_number}: {problem}; {remedy}")

    def _is_unquoted_row(self, line: str) -> bool:
        """Return whether a line of a multi-line record would also be a data row by itself."""
        fields = self._syntax.split_unquoted(line)
        # A line of prose often ends in a comma, which is no evidence of a further field.
        return self._is_data_row(fields) and bool(
            fields[-1] or '"' in fields or self._may_be_unquoted
        )

    def _reparse_unquoted(self, line: str) -> list[str] | None:
        """Return a line's fields if the table may be unquoted and the line is then a full row."""
        if not self._may_be_unquoted or self._syntax.quotes is not None:
            return None
        fields = self._syntax.split_unquoted(line)
        return fields if len(fields) == self._column_count else None

"""Detection of a table's header and separator from its first lines.

Each candidate separator yields one reading of a sample of lines. The reading whose header the
separator divides wins, so a separator that occurs only in data fields has no effect.
"""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise, takewhile
from typing import NamedTuple

from likeliest.errors import InputError
from likeliest.io.tables.columns import has_letters, is_date_or_time, normalize_name
from likeliest.io.tables.field_parsers import FieldParser
from likeliest.io.tables.options import TableOptions
from likeliest.io.tables.records import SINGLE_COLUMN, WHITESPACE, Syntax, split_lines

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE, SINGLE_COLUMN)  # in order of precedence
_SAMPLE_RECORD_COUNT = 200  # not counting comments and empty rows
_MAX_SAMPLE_CHARACTERS = 2**17  # A wide table has a sample of fewer records,
_MIN_SAMPLE_RECORD_COUNT = 20  # but of at least this many.
_MAX_HEADER_COMMENTS = 3  # how many comments directly above a row may contain the header
_MAX_LIVE_TITLES = 5  # how many lines of a pipe may resemble data and still be titles
_EMPTY_ROW_CHARACTERS = ' \t,;|"\r\n'
_SEPARATOR_DIRECTIVE = re.compile(r'"?sep=(.)"?\s*')  # Excel's first line
# Fields that are neither valid values nor plausible names: "", "--", "<5", "12%", "800 m3".
_INVALID_VALUE = re.compile(r"[-?.*\s]*|[<>$€£] ?[\d.,]+|[\d.,]+( ?%| \S{1,3})")
_DIGITS = re.compile(r"\d+")
_HEADER_OPTIONS = "add --header or --no-header"


class Dialect(NamedTuple):
    """The layout of a table.

    Attributes:
        syntax: How fields are separated and quoted.
        column_count: The number of fields in the header, or else in most rows.
        header: The header's fields, or None.
        header_text: The header as it is in the file, or None.
        is_header_assumed: Whether the header might as well be a row of symbols.
        skipped_line_count: The number of lines before the data, including the header.
        full_width_titles: The fields of those titles that have as many as the header, and whether
            another such line follows directly.
        sample: The fields of the first data rows.
    """

    syntax: Syntax
    column_count: int
    header: list[str] | None
    header_text: str | None
    is_header_assumed: bool
    skipped_line_count: int
    full_width_titles: list[tuple[list[str], bool]]
    sample: list[list[str]]


class _SampleRecord(NamedTuple):
    """A non-empty record on the lines ``start`` to ``stop - 1``, counted from 0."""

    start: int
    stop: int
    fields: list[str]
    is_comment: bool = False

    @property
    def values(self) -> list[str]:
        """The non-empty fields."""
        return [field.strip() for field in self.fields if field.strip()]

    @property
    def name_count(self) -> int:
        """The number of columns that it would name; pandas leaves the index column unnamed."""
        value_count = len(self.values)
        has_unnamed_index = value_count == len(self.fields) - 1 and not self.fields[0].strip()
        return value_count + has_unnamed_index


class _Reading:
    """The interpretation of the sample under one separator.

    Attributes:
        width: The most common number of fields in the second half of the sample.
        header: The record that is the header, or None.
        matches_names: Whether the header was identified by known column names.
        rows: The data records.
        ambiguity: The error message if it is undecidable whether there is a header, or None.
    """

    def __init__(
        self,
        lines: list[str],
        syntax: Syntax,
        parser: FieldParser,
        options: TableOptions,
        is_model_column: Callable[[str], bool],
    ) -> None:
        self.syntax = syntax
        self._parser = parser
        self._options = options
        self._is_model_column = is_model_column
        self._records_and_comments = list(_parse_sample(lines, syntax, parser))
        self.records = [record for record in self._records_and_comments if not record.is_comment]
        self.later_records = self.records[len(self.records) // 2 :]
        widths = Counter(len(record.fields) for record in reversed(self.later_records))
        self.width = widths.most_common(1)[0][0] if widths else 0
        self.ambiguity: str | None = None
        self.header = None if options.header is False else self._find_named_header()
        self.matches_names = self.header is not None
        first_row = None
        if self.header is None and self.records:
            self.header, first_row = self._infer_header()
        data_start = self.header.stop if self.header else first_row.start if first_row else 0
        self.rows = [record for record in self.records if record.start >= data_start]

    def _is_data_field(self, field: str) -> bool:
        is_missing = self._parser.is_missing(field) and field != "Na"  # sodium is a column name
        return is_missing or self._parser.is_value(field) or is_date_or_time(field)

    def has_data(self, record: _SampleRecord) -> bool:
        """Return whether any field is a number, a symbol, a date or a missing marker."""
        values = record.values
        return any(map(self._is_data_field, values)) or not any(map(has_letters, values))

    def has_only_data(self, record: _SampleRecord) -> bool:
        """Return whether every non-empty field is one of those."""
        return all(map(self._is_data_field, record.values))

    def _find_named_header(self) -> _SampleRecord | None:
        """Find the record with the most column names that the options or the model specify."""
        requested_names = {
            normalize_name(column)
            for column in self._options.get_requested_columns()
            if not (column.isdecimal() and int(column) <= self.width)
        }

        def count_known_names(record: _SampleRecord) -> int:
            return sum(
                normalize_name(value) in requested_names or self._is_model_column(value)
                for value in set(record.values)
            )

        header, best_count = None, 0
        for record in self.records:
            if len(record.fields) < min(self.width, 2):
                continue
            if header is not None and record.fields == header.fields:
                break
            count = count_known_names(record)
            has_data = self.has_data(record)
            if header is None:
                is_better = count > 0
                if (
                    not is_better
                    and len(record.values) >= self.width
                    and self.has_only_data(record)
                ):
                    break
            elif has_data:
                is_better = count > best_count and 2 * best_count <= self.width
                if not is_better and header.name_count >= min(self.width, 2):
                    break
            elif self._parser.accepts_any_symbol:
                is_better = count >= best_count and record.name_count > header.name_count == 1
            else:  # A title can mention a column name too.
                is_better = (count, record.name_count) >= (best_count, header.name_count)
            if is_better:
                header, best_count = record, count
        if header is None:
            return next(filter(count_known_names, self._iterate_header_comments()), None)
        return header

    def _iterate_header_comments(self) -> Iterator[_SampleRecord]:
        """Yield the full-width comments above the first row of data, the nearest first."""
        preamble = takewhile(
            lambda record: record.is_comment or not self.has_data(record),
            self._records_and_comments,
        )
        for record in reversed(list(preamble)):
            if record.is_comment and len(record.fields) == self.width:
                yield record

    def _infer_header(self) -> tuple[_SampleRecord | None, _SampleRecord | None]:
        """Return the header, or else None and the first data row."""
        min_width = min(self.width, 2)
        wide_records = [record for record in self.records if len(record.fields) >= min_width]
        if self._options.header is False:
            return None, wide_records[0]
        if self._parser.accepts_any_symbol:  # Any later row of text may be data.
            first = next((r for r in wide_records if r.name_count >= min_width), wide_records[0])
            if not self.has_data(first):
                return first, None
        header, first_row = self._find_text_header()
        if header is not None and first_row is not None:
            header = self._check_text_header(header, first_row)
        if header is not None or first_row is None:
            return header or wide_records[0], None
        for comment in self._iterate_header_comments():
            is_attached = re.match(r"#(?!\s)", comment.fields[0])  # as #chrom
            is_adjacent = self.width > 1 and comment.stop == first_row.start
            if is_adjacent and (is_attached or self._options.header) and not self.has_data(comment):
                return comment, None
        if self._options.header or self._is_numeric_header(first_row):
            return first_row, None
        return None, first_row

    def _find_text_header(self) -> tuple[_SampleRecord | None, _SampleRecord | None]:
        """Return the fullest record of text above the data, and the first record with data.

        Of equally full records that are adjacent, the first is the header, so that a row of
        invalid values is reported instead of replacing the header.
        """
        header = first_row = None
        best_rank = 0.0
        previous = None
        for record in self.records:
            if header is not None and record.fields == header.fields:
                continue  # a repetition
            if not self.has_data(record):
                rank = self._rank_header(record)
                follows_title = previous is not None and (
                    previous.stop < record.start or _is_prose(previous, record)
                )
                if rank > best_rank or (rank == best_rank > 0 and follows_title):
                    header, first_row = record, None
                best_rank = max(best_rank, rank)
            elif self.has_only_data(record) or self._has_row_width(record):
                first_row = first_row or record
                is_below_header = header is not None and header.name_count >= max(
                    len(record.values), min(self.width, 2)
                )
                if is_below_header or self.has_only_data(record):
                    break
                best_rank = max(best_rank, len(record.values))
            previous = record
        return header, first_row

    def _has_row_width(self, record: _SampleRecord) -> bool:
        if self.syntax.separator == WHITESPACE:
            return len(record.fields) == self.width
        return len(record.fields) >= self.width

    def _rank_header(self, record: _SampleRecord) -> float:
        if self.syntax.separator == WHITESPACE and len(record.fields) != self.width:
            return 0
        if len(record.fields) < min(self.width, 2):
            return 0
        # One with too many names ranks below only one with exactly the right number.
        return record.name_count if record.name_count <= self.width else self.width - 0.5

    def _check_text_header(
        self, header: _SampleRecord, first_row: _SampleRecord
    ) -> _SampleRecord | None:
        """Return ``header``, or None if it is a title. It must name some column that has data."""
        data_column_names = [
            name
            for name, field in zip(header.fields, first_row.fields, strict=False)
            if self._parser.is_value(field)
        ]
        lacks_names = data_column_names and all(map(_INVALID_VALUE.fullmatch, data_column_names))
        has_row_identifier = any(  # such as S1 above S2
            _DIGITS.search(name) and _DIGITS.sub("0", name) == _DIGITS.sub("0", field)
            for name, field in zip(header.fields, first_row.fields, strict=False)
        )
        if not (lacks_names or has_row_identifier):
            return header
        if not any(header.stop == record.start for record in self.records):
            return None
        if self._options.header is None:
            self.ambiguity = f"line {header.start + 1} could be a header or data; {_HEADER_OPTIONS}"
        return header

    def _is_numeric_header(self, record: _SampleRecord) -> bool:
        """Return whether a row with numbers is pandas' default header; record any ambiguity."""
        later_rows = [other for other in self.records if other.start > record.start]
        values = record.values
        is_range = values == [str(index) for index in range(len(values))]
        if is_range and record.name_count > len(values):
            first_fields = [row.fields[0].strip() for row in later_rows[:2]]
            if first_fields == ["0", "1"][: len(first_fields)]:
                return True
        has_name_above_values = bool(later_rows) and any(
            field.strip()
            and not self._is_data_field(field)
            and all(self._parser.is_value("".join(row.fields[i : i + 1])) for row in later_rows)
            for i, field in enumerate(record.fields)
        )
        if (is_range and record.name_count > 1) or has_name_above_values:
            self.ambiguity = f"line {record.start + 1} could be a header or data; {_HEADER_OPTIONS}"
        return False


def _is_prose(record: _SampleRecord, next_record: _SampleRecord) -> bool:
    """Return whether a record, unlike the next one, is spaced like a sentence."""

    def is_spaced(fields: list[str]) -> bool:
        if len(fields) == 1:
            return " " in fields[0].strip()
        return all(field.startswith(" ") for field in fields[1:])

    return is_spaced(record.fields) and (
        len(record.fields) == 1 or not is_spaced(next_record.fields)
    )


def _is_empty_row(line: str, parser: FieldParser) -> bool:
    return not line.strip(_EMPTY_ROW_CHARACTERS) and not parser.is_symbol(line.rstrip("\r\n"))


def _is_sample_full(record_count: int, character_count: int) -> bool:
    if character_count >= _MAX_SAMPLE_CHARACTERS:
        return record_count >= _MIN_SAMPLE_RECORD_COUNT
    return record_count >= _SAMPLE_RECORD_COUNT


def _parse_sample(lines: list[str], syntax: Syntax, parser: FieldParser) -> Iterator[_SampleRecord]:
    """Yield the first non-empty records, each after the comments directly above it."""
    comment_indices = deque[int](maxlen=_MAX_HEADER_COMMENTS)
    record_count = character_count = start = 0
    while start < len(lines) and not _is_sample_full(record_count, character_count):
        stop = start + 1
        if syntax.is_comment(lines[start], parser):
            comment_indices.append(start)
        elif not _is_empty_row(lines[start], parser):
            for index in comment_indices:
                fields, _ = _parse_leniently(lines[index : index + 1], 0, syntax)
                if syntax.separator == WHITESPACE and fields[0] == "#":
                    del fields[0]
                yield _SampleRecord(index, index + 1, fields, is_comment=True)
            comment_indices.clear()
            fields, stop = _parse_leniently(lines, start, syntax)
            if stop > start + 1 and syntax.quotes is None:
                unquoted_fields = syntax.split_unquoted(lines[start])
                widths = {len(unquoted_fields), len(syntax.split_unquoted(lines[stop - 1]))}
                if widths == {len(fields)} and any(map(parser.is_value, unquoted_fields)):
                    fields, stop = unquoted_fields, start + 1  # RecordParser decides for the data.
            if any(map(str.strip, fields)) or len(fields) == 1:
                yield _SampleRecord(start, stop, fields)
                record_count += 1
                character_count += len(lines[start])
        start = stop


def _parse_leniently(lines: list[str], start: int, syntax: Syntax) -> tuple[list[str], int]:
    """Return the fields at ``lines[start]`` and the next index. Stray quotes are literal."""
    indices = iter(range(start, len(lines)))
    try:
        fields = next(syntax.make_reader(map(lines.__getitem__, indices)))
    except csv.Error:
        if len(lines[start]) > csv.field_size_limit():
            raise InputError(f"line {start + 1} exceeds the limit on a line's length") from None
        return syntax.split_unquoted(lines[start]), start + 1
    return fields, next(indices, len(lines))


def _select_reading(
    readings: Sequence[_Reading], parser: FieldParser, options: TableOptions
) -> _Reading:
    """Select among readings in the order of ``_SEPARATORS``. The last one is the default."""
    single_column = readings[-1]
    lines_are_values = all(parser.is_value(row.fields[0]) for row in single_column.later_records)
    lines_are_symbols = all(parser.is_symbol(row.fields[0]) for row in single_column.later_records)

    def is_plausible(reading: _Reading) -> bool:
        is_whitespace = reading.syntax.separator == WHITESPACE
        if reading.matches_names and reading.header and len(reading.header.fields) > 1:
            return reading.width > 1 or not (is_whitespace or single_column.matches_names)
        if is_whitespace and (lines_are_values or parser.accepts_any_symbol):
            return False
        return reading.width > 1 and not lines_are_symbols

    def rank(reading: _Reading) -> tuple[bool, bool, bool, float]:
        """Prefer known names, then a divided header that fits the rows, then the first header."""
        if (header := reading.header) is None:
            return False, False, False, -math.inf
        precedes_data = bool(reading.rows) and reading.has_data(reading.rows[0])
        return (
            reading.matches_names,
            len(header.fields) > 1,
            len(header.fields) == reading.width,
            -header.start if precedes_data else -math.inf,
        )

    candidates = [reading for reading in readings[:-1] if is_plausible(reading)]
    if not candidates:
        return single_column
    best = max(candidates, key=rank)
    if single_column.matches_names and not best.matches_names:
        return single_column
    tied_separators = {other.syntax.separator for other in candidates if rank(other) == rank(best)}
    if best.syntax.separator != ",":
        return best
    if "|" in tied_separators:
        raise InputError("the separator could be ',' or '|'; specify it with --separator")
    if best.header is None and lines_are_values and parser.width == 1:
        if options.decimal is not None:
            return single_column
        if not options.get_requested_columns():
            best.ambiguity = (
                f"line {best.rows[0].start + 1} could be one number or {best.width} columns; "
                "add --decimal , for a decimal comma, or choose a column with --column"
            )
    return best


def _is_conclusive(reading: _Reading, parser: FieldParser, options: TableOptions) -> bool:
    """Return whether the lines received so far from a pipe determine the dialect."""
    if reading.header is not None and (reading.matches_names or parser.accepts_any_symbol):
        return bool(reading.rows)
    rows = list(filter(reading.has_data, reading.rows))
    if not rows:
        return False
    if not (all(map(str.isdecimal, options.get_requested_columns())) or options.header is False):
        # The header with the requested names may still follow titles that contain numbers.
        return len(rows) > _MAX_LIVE_TITLES or any(map(reading.has_only_data, rows))
    if reading.header is not None or options.header is False:
        return True
    # A single row with both text and numbers may be a title.
    return len(rows) > 1 or (reading.has_only_data(rows[0]) and reading.ambiguity is None)


def _make_dialect(
    reading: _Reading, lines: list[str], parser: FieldParser, options: TableOptions
) -> Dialect:
    if reading.ambiguity is not None:
        raise InputError(reading.ambiguity)
    header, syntax = reading.header, reading.syntax
    sample = [row.fields for row in reading.rows]
    if header is None:
        start = reading.rows[0].start
        # Leading empty rows belong to the data, unless they are blank lines or follow a title.
        if all(_is_empty_row(line, parser) for line in lines[:start]):
            while start and (lines[start - 1].strip() or options.empty_rows == "missing"):
                start -= 1
        return Dialect(syntax, reading.width, None, None, False, start, [], sample)
    above = [
        record
        for record in reading.records
        if record.start < header.start and len(record.values) == header.name_count
    ]
    titles = [
        (title.fields, title.stop == following.start)
        for title, following in pairwise([*above, header])
    ]
    is_assumed = parser.accepts_any_symbol and not (reading.matches_names or options.header)
    header_text = "".join(lines[header.start : header.stop]).rstrip("\r\n")
    width = len(header.fields)
    return Dialect(
        syntax, width, header.fields, header_text, is_assumed, header.stop, titles, sample
    )


def detect_dialect(
    blocks: Iterator[str],
    parser: FieldParser,
    options: TableOptions,
    is_model_column: Callable[[str], bool],
    *,
    is_live: bool,
) -> tuple[Dialect, Iterator[str]]:
    """Read a table as far as necessary to detect its dialect.

    Args:
        blocks: Blocks of complete lines, with their original terminators.
        parser: Distinguishes values from names.
        options: The user's options, which take precedence over detection.
        is_model_column: Returns whether the model has a feature or a variable of this name.
        is_live: Whether reading may block, so that the fewest possible lines must suffice.

    Returns:
        The dialect, and the blocks that follow the skipped lines.

    Raises:
        InputError: There is no table, or the dialect is ambiguous.
    """
    lines: list[str] = []
    separator = options.separator
    occurring = {SINGLE_COLUMN}  # the candidate separators that the lines contain
    row_count = 0  # of the lines that are neither empty nor start with #
    while True:
        block = next(blocks, "")
        new_lines = split_lines(block)
        if not lines and new_lines and (match := _SEPARATOR_DIRECTIVE.fullmatch(new_lines[0])):
            separator = separator or match[1]
            new_lines[0] = "#\n"
        lines += new_lines
        rows = (line for line in new_lines if line.strip(_EMPTY_ROW_CHARACTERS)[:1] not in "#")
        row_count += len(list(islice(rows, _SAMPLE_RECORD_COUNT)))
        occurring.update(candidate for candidate in _SEPARATORS if candidate in block)
        is_complete = not block or row_count >= _SAMPLE_RECORD_COUNT
        if not (is_complete or is_live):
            continue
        candidates = [separator] if separator else sorted(occurring, key=_SEPARATORS.index)
        readings = [
            _read_sample(lines, candidate, parser, options, is_model_column)
            for candidate in candidates
        ]
        readings = [reading for reading in readings if reading.records]
        if not readings:
            if is_complete:
                raise InputError("the input contains no table")
            continue
        reading = _select_reading(readings, parser, options)
        if is_complete or _is_conclusive(reading, parser, options):
            dialect = _make_dialect(reading, lines, parser, options)
            remainder = "".join(lines[dialect.skipped_line_count :])
            return dialect, chain([remainder] if remainder else [], blocks)


def _read_sample(
    lines: list[str],
    separator: str,
    parser: FieldParser,
    options: TableOptions,
    is_model_column: Callable[[str], bool],
) -> _Reading:
    """Make the reading under one separator, skipping spaces if quoted fields are padded."""
    syntax = Syntax(separator, options.quotes)
    reading = _Reading(lines, syntax, parser, options, is_model_column)
    fields = chain.from_iterable(record.fields[1:] for record in reading.records)
    if not any(field.startswith(" ") and field.lstrip(" ").startswith('"') for field in fields):
        return reading
    first_record = reading.header or reading.rows[0]
    if not all(field.startswith(" ") for field in first_record.fields[1:]):
        return reading
    return _Reading(lines, syntax._replace(skips_spaces=True), parser, options, is_model_column)

"""Genome features from GFF3, GTF, older GFF dialects, or TRANSIT's prot_table."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from likeliest.errors import InputError

# The attribute that holds a ninth field without keys, which is how GFF1 groups lines.
GROUP_KEY = "group"

_FIELD_COUNT = 9
_MAX_TITLE_LINES = 20
_MAX_COORDINATE_DIGITS = 17
_STRANDS = frozenset("+-.?")
_GFF3_ATTRIBUTE = re.compile(r"(?:^|;)([^;=]*+)=([^;]*+)")
_GTF_ATTRIBUTE = re.compile(r'(?<![^\s;"])(\w++)\s++(?:"([^"]*+)"|([^\s;"]++))')
_GTF_FIELD = re.compile(r'[\s;]*+\w++\s++(?:"|[^\s;"=]++\s*+(?:;|$))')


class Feature(NamedTuple):
    """One row of an annotation.

    Attributes:
        sequence_id: The name of the record, as written; empty for a prot_table.
        feature_type: The type, such as ``"CDS"``.
        start: The first base, counted from 1.
        end: The last base, inclusive.
        strand: One of ``+``, ``-``, ``.`` and ``?``.
        attributes: The attributes, with any percent-encoding intact.
    """

    sequence_id: str
    feature_type: str
    start: int
    end: int
    strand: str
    attributes: dict[str, str]


class _RowFormat(NamedTuple):
    """The indices of the fields that identify a row format, and the function that parses a row."""

    name: str
    start_column: int
    end_column: int
    strand_column: int
    parse_row: Callable[[list[str]], Feature]

    def matches_row(self, fields: list[str]) -> bool:
        return (
            len(fields) >= _FIELD_COUNT
            and _is_coordinate(fields[self.start_column])
            and _is_coordinate(fields[self.end_column])
            and fields[self.strand_column] in _STRANDS
        )

    def describe_row(self) -> str:
        return (
            f"a {self.name} row has {_FIELD_COUNT} tab-separated fields, with the start, end and "
            f"strand in fields {self.start_column + 1}, {self.end_column + 1} and "
            f"{self.strand_column + 1}"
        )


def _is_coordinate(field: str) -> bool:
    return field.isdecimal() and len(field) <= _MAX_COORDINATE_DIGITS


def _parse_attributes(field: str) -> dict[str, str]:
    """Parse ``key=value``, ``key "value"`` or a bare group name, which one file may mix."""
    if _GTF_FIELD.match(field):
        return {key: quoted or bare for key, quoted, bare in _GTF_ATTRIBUTE.findall(field)}
    if "=" in field:
        return {key.strip(): value.strip() for key, value in _GFF3_ATTRIBUTE.findall(field)}
    return {} if field in {"", "."} else {GROUP_KEY: field}


def _parse_gff_row(fields: list[str]) -> Feature:
    sequence_id, _, feature_type, start, end, _, strand, _, attributes = fields[:_FIELD_COUNT]
    return Feature(
        sequence_id.strip(),
        feature_type,
        int(start),
        int(end),
        strand,
        _parse_attributes(attributes),
    )


def _parse_prot_table_row(fields: list[str]) -> Feature:
    """Return a gene with the attributes that it would have in GFF3."""
    description, start, end, strand, _, _, _, name, orf_id = fields[:_FIELD_COUNT]
    attributes = {"ID": orf_id, "Name": name, "product": description}
    return Feature("", "gene", int(start), int(end), strand, attributes)


_ROW_FORMATS = (
    _RowFormat("prot_table", 1, 2, 3, _parse_prot_table_row),
    _RowFormat("GFF", 3, 4, 6, _parse_gff_row),
)


def _resembles_row(fields: list[str]) -> bool:
    """Return whether ``fields`` are a malformed row, and not a title or a header."""
    has_strand = len(fields) >= _FIELD_COUNT and not _STRANDS.isdisjoint(fields)
    return has_strand or sum(map(str.isdecimal, fields)) > 1


def _split_fields(line: str) -> list[str]:
    """Split a line at tabs, and remove the quotes that a spreadsheet adds."""
    # The first field of a prot_table is a description, whose spaces TRANSIT's reports keep.
    first_field, *other_fields = line.split("\t")
    fields = [first_field, *map(str.strip, other_fields)]
    if '"' not in line:
        return fields
    return [
        field[1:-1].replace('""', '"') if field.startswith('"') and field.endswith('"') else field
        for field in fields
    ]


def _iterate_rows(blocks: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each row, up to a FASTA section."""
    line_number = 0
    for block in blocks:
        for line in block.split("\n")[:-1]:
            line_number += 1
            if line.startswith(("##FASTA", ">")):
                return
            if line.strip() and not line.startswith(("#", '"#')):
                yield line_number, _split_fields(line)


def read_features(blocks: Iterable[str]) -> Iterator[Feature]:
    """Yield the features of a file, from blocks of complete lines.

    The first row determines the format. Comments, title lines above that row, and a final FASTA
    section are skipped.

    Raises:
        InputError: A row is not of that format, or its coordinates are invalid.
    """
    row_format = None
    title_count = 0
    for line_number, fields in _iterate_rows(blocks):
        if row_format is None:
            row_format = next((fmt for fmt in _ROW_FORMATS if fmt.matches_row(fields)), None)
        if row_format is None:
            title_count += 1
            if _resembles_row(fields) or title_count > _MAX_TITLE_LINES:
                raise InputError(
                    f"line {line_number} is neither GFF nor a prot_table, whose rows have "
                    f"{_FIELD_COUNT} tab-separated fields, including a start, an end and a strand"
                )
            continue
        if not row_format.matches_row(fields):
            raise InputError(f"line {line_number} is malformed: {row_format.describe_row()}")
        feature = row_format.parse_row(fields)
        if not 1 <= feature.start <= feature.end:
            raise InputError(
                f"line {line_number}: the start must be from 1 to the end, "
                f"but the start is {feature.start} and the end is {feature.end}"
            )
        yield feature
    if row_format is None and title_count:
        raise InputError(
            f"no line is a GFF or prot_table row of {_FIELD_COUNT} tab-separated fields"
        )

"""DNA from a FASTA or GenBank file, for gene prediction and for training."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NoReturn

from likeliest.errors import InputError
from likeliest.io.chunk import Chunk
from likeliest.io.detection import GenomeFormat, detect_genome_format
from likeliest.io.files import read_line_blocks
from likeliest.io.genomics.annotation import Annotation
from likeliest.io.genomics.fasta import read_fasta
from likeliest.io.genomics.genbank import read_genbank
from likeliest.io.genomics.records import Record, check_nucleotides

# The name of a record, and its letters in chunks that must be consumed before the next record.
type StreamedRecord = tuple[str, Iterable[bytes]]


def stream_records(chunks: Iterator[bytes]) -> Iterator[StreamedRecord]:
    """Return the records of a FASTA or GenBank file. A FASTA record is never fully buffered.

    Raises:
        InputError: The file or a record is empty, or a letter is not a nucleotide code.
    """
    genome_format, content = _detect_nonempty_format(chunks)
    if genome_format == "fasta":
        return _stream_fasta(content)
    return ((record.name, [record.bases]) for record in read_genbank(read_line_blocks(content)))


def read_annotated_records(
    chunks: Iterator[bytes], annotation: Annotation | None
) -> Iterator[Record]:
    """Return the records of a GenBank file, or of a FASTA file joined with its ``annotation``.

    A sequence that only ``annotation`` names becomes a record without bases.

    Raises:
        InputError: ``annotation`` is missing for FASTA, is supplied for GenBank, or does not
            match the records; or for any reason listed for ``stream_records``.
    """
    genome_format, content = _detect_nonempty_format(chunks)
    if genome_format == "genbank":
        if annotation is not None:
            raise InputError("a GenBank file contains its own annotation; omit the GFF3 argument")
        return read_genbank(read_line_blocks(content))
    if annotation is None:
        raise InputError("the file is not GenBank, so a GFF3 or GTF annotation must follow it")
    return _join_annotation(_stream_fasta(content), annotation)


def _detect_nonempty_format(chunks: Iterator[bytes]) -> tuple[GenomeFormat, Iterator[bytes]]:
    genome_format, content = detect_genome_format(chunks)
    if genome_format is None:
        raise InputError("the file is empty")
    return genome_format, content


def _raise_input_error(message: str) -> NoReturn:
    raise InputError(message)


def _stream_fasta(content: Iterator[bytes]) -> Iterator[StreamedRecord]:
    record_number = 0

    def identify_record(chunk: Chunk) -> tuple[int, str]:
        nonlocal record_number  # Consecutive records may have the same name.
        record_number += chunk.starts_sequence
        return record_number, chunk.key

    chunks = read_fasta(content, notify=_raise_input_error)
    for (_, name), record_chunks in groupby(chunks, identify_record):
        yield name, _validate_chunks(record_chunks)


def _validate_chunks(chunks: Iterable[Chunk]) -> Iterator[bytes]:
    offset = 0
    for chunk in chunks:
        check_nucleotides(chunk.key, chunk.values, offset)
        offset += len(chunk.values)
        yield chunk.values


def _join_annotation(records: Iterable[StreamedRecord], annotation: Annotation) -> Iterator[Record]:
    unmatched = dict(annotation.coding_sequences)
    for name, chunks in records:
        if name in annotation.coding_sequences and name not in unmatched:
            raise InputError(f"several records are named {name!r}, so its annotation is ambiguous")
        is_circular = name in annotation.circular_records
        yield Record(name, b"".join(chunks), unmatched.pop(name, []), is_circular)
    if unmatched and len(unmatched) == len(annotation.coding_sequences):
        raise InputError(
            f"no record has a name that the annotation uses, such as {min(unmatched)!r}"
        )
    for name, coding_sequences in unmatched.items():
        yield Record(name, b"", coding_sequences)

"""The bases and the CDS features of GenBank records, parsed by Biopython."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from likeliest.errors import InputError
from likeliest.io.genomics.records import CodingSequence, Record, check_nucleotides
from likeliest.optional import import_optional

_LOCUS_KEYWORD = "LOCUS"
_TERMINATOR = "//"
_DECLARED_LENGTH = re.compile(r"\s([0-9]{1,18})\s+bp\b")
# Biopython rejects many LOCUS lines that annotation tools write, so it receives this one instead.
_PLACEHOLDER_LOCUS_LINE = "LOCUS       record"
# Biopython only warns when it drops a feature or its location.
_DATA_LOSS_WARNING = r"line too short to contain a feature|.*setting feature location to None"
_LOCATION_WARNING_SUFFIX = "; setting feature location to None."
_MAX_DETAIL_LENGTH = 200


def read_genbank(blocks: Iterable[str]) -> Iterator[Record]:
    """Yield each record of a file, from blocks of complete lines.

    Raises:
        InputError: A record is malformed or truncated, or has no bases.
    """
    for lines in _split_records(blocks):
        yield _parse_record(lines)


def _get_record_name(locus_line: str) -> str:
    words = locus_line.split()
    return words[1] if len(words) > 1 else "record"


def _split_records(blocks: Iterable[str]) -> Iterator[list[str]]:
    """Yield the non-blank lines from each LOCUS line to its terminator.

    Biopython would accept a truncated record, and skip one whose LOCUS line it does not recognize.
    """
    lines: list[str] = []
    for block in blocks:
        for line in filter(str.strip, block.split("\n")):
            if line.startswith(_LOCUS_KEYWORD):
                _check_terminated(lines)
                lines = [line]
            elif lines:
                lines.append(line)
                if line.startswith(_TERMINATOR):
                    yield lines
                    lines = []
            elif line.lstrip().startswith(_LOCUS_KEYWORD) or line.startswith("ORIGIN"):
                raise InputError(
                    f"{line.strip()[:80]!r} is outside a record; a record must start with LOCUS "
                    "in the first column"
                )
    _check_terminated(lines)


def _check_terminated(remaining_lines: list[str]) -> None:
    if remaining_lines:
        name = _get_record_name(remaining_lines[0])
        raise InputError(f"record {name!r} does not end with //, so the file may be truncated")


def _parse_record(lines: list[str]) -> Record:
    locus_line = lines[0]
    name = _get_record_name(locus_line)
    has_origin = any(line.startswith("ORIGIN") for line in lines)
    if not has_origin or lines[-2].startswith("ORIGIN"):
        raise InputError(
            f"record {name!r} has no bases; download it with its sequence, as 'GenBank (full)'"
        )
    parsed = _run_biopython(name, "\n".join([_PLACEHOLDER_LOCUS_LINE, *lines[1:], ""]))
    bases = bytes(parsed.seq)
    check_nucleotides(name, bases)
    declared_length = _DECLARED_LENGTH.search(locus_line)
    if declared_length and int(declared_length[1]) != len(bases):
        raise InputError(
            f"record {name!r} has {len(bases):,} bases, "
            f"but its LOCUS line declares {int(declared_length[1]):,}"
        )

    is_circular = "circular" in locus_line.lower().split()[2:]
    coding_sequences = []
    for feature in parsed.features:
        if len(feature.type.split()) > 1:
            raise InputError(
                f"record {name!r}: the location of the feature {feature.type!r} "
                "must start in column 22"
            )
        if feature.type != "CDS":
            continue
        # A part with a reference is located in another record.
        parts = [part for part in feature.location.parts if not part.ref]
        exons = [(int(part.start), int(part.end)) for part in parts]
        if exons:
            strand = "-" if any(part.strand == -1 for part in parts) else "+"
            # Biopython lists the parts in the direction of transcription.
            for previous, following in pairwise(exons if strand == "+" else exons[::-1]):
                is_circular |= previous[1] == len(bases) and following[0] == 0
            coding_sequences.append(CodingSequence(strand, tuple(sorted(exons))))
    return Record(name, bases, coding_sequences, is_circular)


def _run_biopython(name: str, text: str) -> Any:
    """Return the ``SeqRecord`` of the one record in ``text``."""
    seq_io = import_optional("Bio.SeqIO", "reading GenBank files", "biopython")
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", _DATA_LOSS_WARNING)
        try:
            return seq_io.read(io.StringIO(text), "genbank")
        except MemoryError:
            raise
        except Exception as error:  # Malformed text also raises AssertionError, IndexError, ...
            detail = " ".join(str(error).removesuffix(_LOCATION_WARNING_SUFFIX).split())
            detail = detail[:_MAX_DETAIL_LENGTH] or type(error).__name__
            raise InputError(f"record {name!r} is not valid GenBank: {detail}") from None

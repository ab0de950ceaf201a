"""A streaming FASTA reader, whose memory use does not depend on the length of a record."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from likeliest.errors import InputError
from likeliest.io.chunk import Chunk
from likeliest.io.files import MAX_LINE_BYTES
from likeliest.observations.conversion import DNA

COLUMNS = ["record", "position", "base"]

# The first characters of a header line and of comment lines.
_LINE_MARKERS = b">;#"
_LINE_END = re.compile(rb"[\r\n]")
# The letter that ``DNA`` treats as missing in every alphabet.
_MISSING_LETTER = b"?"


def read_fasta(
    chunks: Iterable[bytes],
    missing: Sequence[str] = (),
    notify: Callable[[str], None] | None = None,
) -> Iterator[Chunk]:
    """Yield the letters of each record, as they arrive.

    Args:
        chunks: The content of the file, split anywhere.
        missing: Letters that stand for a missing observation, in either case.
        notify: Called with a message for each record without letters, which yields no chunk.

    Raises:
        InputError: Letters precede the first header, or a header exceeds ``MAX_LINE_BYTES``.
    """
    missing_letters = "".join(text.upper() + text.lower() for text in missing if len(text) == 1)
    translation = None
    if encoded_letters := missing_letters.encode():
        translation = bytes.maketrans(encoded_letters, _MISSING_LETTER * len(encoded_letters))
    name = None
    position = 0
    record_count = 0

    def finish_record() -> None:
        if name is not None and position == 0 and notify is not None:
            notify(f"record {name!r} has no bases")

    for is_header, text in _split_headers(chunks):
        if is_header:
            finish_record()
            record_count += 1
            words = text[1:].decode(errors="surrogateescape").split()
            name = words[0] if words else f"record{record_count}"
            position = 0
        elif letters := _remove_whitespace(text):
            if name is None:
                raise InputError("a FASTA file must begin with a header line such as '>name'")
            yield _make_chunk(name, position, letters, translation)
            position += len(letters)
    finish_record()


def _remove_whitespace(text: bytes) -> bytes:
    # Replacing one byte is faster than ``translate``, and is usually sufficient.
    letters = text.replace(b"\n", b"")
    if b"\r" in letters or b" " in letters or b"\t" in letters:
        return letters.translate(None, b"\r \t")
    return letters


def _make_chunk(name: str, offset: int, letters: bytes, translation: bytes | None) -> Chunk:
    def locate_base(index: int) -> str:
        return f"{name}, base {offset + index + 1:,}"

    def get_rows() -> list[list[Any]]:
        return [[name, *pair] for pair in enumerate(letters.decode("latin-1"), offset + 1)]

    values = DNA(letters.translate(translation) if translation else letters)
    return Chunk(name, values, locate_base, get_rows, starts_sequence=offset == 0)


def _split_headers(chunks: Iterable[bytes]) -> Iterator[tuple[bool, bytes]]:
    """Yield (True, line) for each header, and (False, text) for the text between headers.

    Comment lines are omitted. Only an incomplete header or comment line is buffered.
    """
    incomplete_line = b""
    previous_byte = b"\n"
    for chunk in chain(chunks, [b"\n"]):
        text = incomplete_line + chunk
        incomplete_line = b""
        offset = 0
        for start in _find_markers(text):
            is_line_start = (text[start - 1 : start] or previous_byte) in b"\r\n"
            if start < offset or not is_line_start:
                continue
            yield False, text[offset:start]
            line_end = _LINE_END.search(text, start)
            if line_end is None:
                incomplete_line = text[start:]
                offset = len(text)
                break
            offset = line_end.start()
            if text.startswith(b">", start):
                yield True, text[start:offset]
        if len(incomplete_line) > MAX_LINE_BYTES:
            raise InputError(f"a header line exceeds the limit of {MAX_LINE_BYTES:,} characters")
        yield False, text[offset:]
        previous_byte = b"\n" if incomplete_line else text[-1:] or previous_byte


def _find_markers(text: bytes) -> Iterator[int]:
    """Yield the index of each of the ``_LINE_MARKERS`` in ``text``."""
    # Most chunks contain no marker, which ``in`` determines much faster than a pattern.
    if markers := bytes(marker for marker in _LINE_MARKERS if marker in text):
        for match in re.finditer(b"[%s]" % markers, text):
            yield match.start()

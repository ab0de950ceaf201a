"""The vocabulary of a CTC model: the token of each column of its output."""

import re
import reprlib
from typing import Any

import msgspec

from likeliest.errors import InputError
from likeliest.io.detection import is_json_vocabulary
from likeliest.io.files import Source, read_line_blocks

# The conventional names, in order of precedence.
BLANK_NAMES = ("<blank>", "<blk>", "[PAD]", "<pad>")
SEPARATOR_NAMES = ("|", " ", "<space>")

_INDEXED_LINE = re.compile(r"(.+)[ \t]([0-9]{1,9})")


def read_lines(source: Source, encoding: str = "utf-8") -> list[str]:
    """Return the lines of a text file, without their terminators."""
    return "".join(read_line_blocks(source.read_chunks(), encoding)).split("\n")[:-1]


def parse_vocabulary(lines: list[str]) -> list[str]:
    """Return the tokens in index order.

    The text is a JSON list of tokens, a JSON object from token to index, one token on each line,
    or a token and its index on each line.
    """
    text = "\n".join(lines)
    if is_json_vocabulary(text):
        try:
            content = msgspec.json.decode(text, type=list[str] | dict[str, int])
        except (msgspec.MsgspecError, UnicodeError) as error:
            raise InputError(
                f"expected a JSON list of tokens, or an object from token to index: {error}"
            ) from None
        return content if isinstance(content, list) else _sort_tokens(list(content.items()))
    lines = text.rstrip("\n").split("\n")
    matches = [match for line in lines if (match := _INDEXED_LINE.fullmatch(line.rstrip()))]
    if len(matches) == len(lines):
        return _sort_tokens([(match[1].rstrip() or " ", int(match[2])) for match in matches])
    return [line.strip(" \t") or line for line in lines]


def read_embedded_vocabulary(arrays: Any) -> list[str]:
    """Return the ``vocabulary`` array among the result of ``open_arrays``."""
    if "vocabulary" not in getattr(arrays, "files", ()):
        raise InputError("there is no array named 'vocabulary'; pass --vocabulary")
    tokens = arrays["vocabulary"]
    if tokens.ndim != 1 or tokens.dtype.kind != "U":
        raise InputError(
            f"the array 'vocabulary' must hold strings, not {tokens.dtype} of shape {tokens.shape}"
        )
    return tokens.tolist()


def _sort_tokens(entries: list[tuple[str, int]]) -> list[str]:
    tokens = {index: token for token, index in entries}
    for index in range(len(entries)):
        if index not in tokens:
            raise InputError(
                f"the indices of {len(entries):,} tokens must be 0 to {len(entries) - 1}, "
                f"but no token has index {index}"
            )
    return [tokens[index] for index in range(len(entries))]


class Vocabulary:
    """The tokens of a model, with its blank and its word separator.

    Args:
        tokens: The token of each column. A blank in the last column may be omitted.
        column_count: The number of columns of the scores.
        blank: A token, or an index in decimal. None selects a conventional name, or else index 0.
        separator: A token, or "" for none. None selects a conventional name, if there is one.

    Attributes:
        tokens: As passed.
        blank: The index of the blank.
        separator: The index of the separator, or None.
        indices: The index of each token that a transcript may use, which excludes the blank.
    """

    def __init__(
        self, tokens: list[str], column_count: int, blank: str | None, separator: str | None
    ) -> None:
        self.tokens = tokens
        self.blank = _find_blank(tokens, column_count, blank)
        if len(tokens) != column_count and not len(tokens) == self.blank == column_count - 1:
            hint = "; pass --blank -1 if the last column is the blank"
            raise InputError(
                f"the vocabulary has {len(tokens):,} tokens, but the scores have "
                f"{column_count:,} columns{hint if len(tokens) == column_count - 1 else ''}"
            )
        self.indices: dict[str, int] = {}
        for index, token in enumerate(tokens):
            if index != self.blank and self.indices.setdefault(token, index) != index:
                raise InputError(
                    f"the vocabulary has the token {reprlib.repr(token)} twice, "
                    f"at indices {self.indices[token]} and {index}"
                )
        if separator is None:
            separator = next((name for name in SEPARATOR_NAMES if name in self.indices), "")
        if separator and separator not in self.indices:
            raise InputError(f"--separator {separator!r} is the blank, or not in the vocabulary")
        self.separator = self.indices[separator] if separator else None


def _find_blank(tokens: list[str], column_count: int, blank: str | None) -> int:
    if blank is None:
        return next((tokens.index(name) for name in BLANK_NAMES if name in tokens), 0)
    if re.fullmatch(r"-?[0-9]{1,9}", blank) and -column_count <= int(blank) < column_count:
        return int(blank) % column_count
    if blank not in tokens:
        raise InputError(
            f"--blank must be a token of the vocabulary or an index below {column_count}, "
            f"not {blank!r}"
        )
    return tokens.index(blank)

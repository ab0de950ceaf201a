"""The layouts of tokenized sentences: how each is parsed, and written back with tags."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple, override

from likeliest.errors import InputError

DOCUMENT_MARKER = "-DOCSTART-"
# An integer, the range of a multiword token such as 3-4, or an empty node such as 8.1.
TOKEN_INDEX = re.compile(r"\d{1,9}([-.]\d{1,9})?")
CONLLU_FIELD_COUNT = 10

_MISSING_TAG = "_"
_SPACES = re.compile(r" +")
# A comment such as "# sent_id = 1" or "# newdoc id=a".
_METADATA_COMMENT = re.compile(r"#+ *+[^\W\d][\w.:-]*+(?: [^\W\d][\w.:-]*+)? *+=")
_WORD_HEADINGS = frozenset({"word", "words", "token", "tokens", "form"})
_TAG_HEADINGS = frozenset({"tag", "tags", "label", "labels", "pos", "upos", "xpos", "ner", "chunk"})


class Sentence(NamedTuple):
    """One sentence of a file.

    Attributes:
        lines: Its lines as read, including comments and the line that ends it.
        words: Its words.
        tags: The tag of each word in the file, or None where there is none.
        word_lines: In a layout with one word per line, the index in ``lines`` of each word.
    """

    lines: list[str]
    words: list[str]
    tags: list[str | None]
    word_lines: Sequence[int] = ()


def split_fields(line: str) -> list[str]:
    """Split ``line`` at tabs, so that a word may contain spaces, or at spaces if it has no tab.

    Quotation marks are part of a word, unless they also enclose the last field, as in an export.
    """
    line = line.strip(" \t")
    if "\t" in line:
        fields = [field.strip(" ") for field in line.split("\t")]
    else:
        fields = _SPACES.split(line)
    if '"' in line and len(fields) > 1 and _is_quoted(fields[-1]):
        return [field[1:-1].replace('""', '"') if _is_quoted(field) else field for field in fields]
    return fields


def _is_quoted(field: str) -> bool:
    return len(field) > 2 and field.startswith('"') and field.endswith('"')


def is_document_marker(line: str) -> bool:
    """Return whether ``line`` is the CoNLL-2003 line that separates documents."""
    return line.lstrip().startswith(DOCUMENT_MARKER)


def is_column_header(fields: Sequence[str]) -> bool:
    """Return whether ``fields`` name a column of words and a column of tags."""
    headings = {field.casefold() for field in fields}
    return not (headings.isdisjoint(_WORD_HEADINGS) or headings.isdisjoint(_TAG_HEADINGS))


class Layout(ABC):
    """A way to arrange sentences in lines."""

    @abstractmethod
    def ends_sentence(self, line: str) -> bool:
        """Return whether ``line`` is the last line of a sentence."""

    @abstractmethod
    def parse_sentence(self, lines: list[str], first_line_number: int) -> Sentence:
        """Parse the lines of one sentence, which may have no word.

        Raises:
            InputError: A line does not conform to the layout.
        """

    @abstractmethod
    def format_sentence(self, sentence: Sentence, tags: Sequence[str]) -> list[str]:
        """Return the lines of ``sentence`` with one of ``tags`` for each word."""


class TextLayout(Layout):
    """One sentence per line. Tokens are written as word/TAG, and read so if ``is_tagged``."""

    def __init__(self, *, is_tagged: bool) -> None:
        self._is_tagged = is_tagged

    @override
    def ends_sentence(self, line: str) -> bool:
        return True

    @override
    def parse_sentence(self, lines: list[str], first_line_number: int) -> Sentence:
        line = lines[0].lstrip()
        tokens = line.split()
        if line.startswith(("#", DOCUMENT_MARKER)) and not self._is_sentence(line, tokens[0]):
            return Sentence(lines, [], [])
        if not self._is_tagged:
            return Sentence(lines, tokens, [None] * len(tokens))
        sentence = Sentence(lines, [], [])
        for token in tokens:
            word, _, tag = token.rpartition("/")
            if not (word and tag):
                raise InputError(
                    f"line {first_line_number}: {token[:40]!r} is not of the form word/TAG, "
                    "unlike the other tokens"
                )
            sentence.words.append(word)
            sentence.tags.append(tag)
        return sentence

    def _is_sentence(self, line: str, first_token: str) -> bool:
        """Return whether a line that starts like a comment or a document marker has words."""
        if is_document_marker(line) or _METADATA_COMMENT.match(line):
            return False
        return "/" in first_token or not self._is_tagged

    @override
    def format_sentence(self, sentence: Sentence, tags: Sequence[str]) -> list[str]:
        if not sentence.words:
            return [sentence.lines[0].strip()]
        return [" ".join(map("{}/{}".format, sentence.words, tags, strict=True))]


class ColumnSchema(NamedTuple):
    """The columns of a file with one word per line. Column indices start at 0.

    Attributes:
        column_count: The number of fields in the line of each word.
        word_column: The column of the words.
        tag_column: The column of the tags, if there is one.
        index_column: The column of the token indices, if there is one.
        is_tab_separated: Whether the fields are separated by tabs.
        annotation_values: Values that are known to occur in the columns after the words.
    """

    column_count: int
    word_column: int
    tag_column: int | None
    index_column: int | None
    is_tab_separated: bool
    annotation_values: Collection[str]


class ColumnLayout(Layout):
    """One word per line, and an empty line after each sentence. Tags are written as a new column.

    Comments, document markers, headings and multiword tokens are not words, and stay unchanged.
    """

    def __init__(self, schema: ColumnSchema) -> None:
        self._schema = schema

    @override
    def ends_sentence(self, line: str) -> bool:
        return not line.strip() or (DOCUMENT_MARKER in line and is_document_marker(line))

    @override
    def parse_sentence(self, lines: list[str], first_line_number: int) -> Sentence:
        schema = self._schema
        words: list[str] = []
        tags: list[str | None] = []
        word_lines = []
        for index, line in enumerate(lines):
            if self.ends_sentence(line):
                continue
            fields = split_fields(line)
            if "#" in line and self._is_comment(line, fields, is_inner=bool(words)):
                continue
            if first_line_number == 1 and not words and self._is_heading(line, fields):
                continue
            if len(fields) != schema.column_count:
                raise InputError(
                    f"line {first_line_number + index} has {len(fields)} columns, "
                    f"but the other lines have {schema.column_count}"
                )
            if schema.index_column is not None and not fields[schema.index_column].isdecimal():
                if TOKEN_INDEX.fullmatch(fields[schema.index_column]):
                    continue
                raise InputError(
                    f"line {first_line_number + index}: {fields[schema.index_column][:40]!r} is "
                    "not a token index; name the column of the words with --word-column"
                )
            if fields[schema.word_column] == DOCUMENT_MARKER:
                continue
            tag = _MISSING_TAG if schema.tag_column is None else fields[schema.tag_column]
            words.append(fields[schema.word_column])
            tags.append(None if tag in {"", _MISSING_TAG} else tag)
            word_lines.append(index)
        return Sentence(lines, words, tags, word_lines)

    def _is_heading(self, line: str, fields: list[str]) -> bool:
        """Return whether a line before the first word of the file is a header or a title."""
        schema = self._schema
        if schema.is_tab_separated and "\t" not in line.strip():
            return not any(field in schema.annotation_values for field in fields[1:])
        return is_column_header(fields)

    def _is_comment(self, line: str, fields: list[str], *, is_inner: bool) -> bool:
        """Return whether ``line`` is a comment, and not the token "#" or a hashtag.

        ``is_inner`` is whether a word of the same sentence precedes the line.
        """
        schema = self._schema
        if not line.lstrip().startswith("#"):
            return False
        if schema.word_column > 0 or len(fields) != schema.column_count:
            return True
        if "\t" in line.strip():
            return " " in fields[0]
        if schema.is_tab_separated or _METADATA_COMMENT.match(line.lstrip()):
            return True
        if is_inner or len(fields) == 1:
            return False
        # The words of a comment, unlike tags, have lower-case letters and are not in other lines.
        annotations = fields[1:]
        is_prose = any(field != field.upper() for field in annotations)
        return is_prose and not any(field in schema.annotation_values for field in annotations)

    @override
    def format_sentence(self, sentence: Sentence, tags: Sequence[str]) -> list[str]:
        lines = sentence.lines.copy()
        for index, tag in zip(sentence.word_lines, tags, strict=True):
            line = lines[index]
            separator = "\t" if "\t" in line or self._schema.column_count == 1 else " "
            lines[index] = line.rstrip(" \t") + separator + tag
        return lines


class ConlluLayout(Layout):
    """CoNLL-U. Tags replace the fields in ``tag_column``, and all else stays unchanged."""

    _WORD_COLUMN = 1

    def __init__(self, tag_column: int) -> None:
        self._tag_column = tag_column

    @override
    def ends_sentence(self, line: str) -> bool:
        return not line.strip()

    @override
    def parse_sentence(self, lines: list[str], first_line_number: int) -> Sentence:
        words = []
        tags = []
        word_lines = []
        for index, line in enumerate(lines):
            if not line.strip() or line.startswith("#"):
                continue
            fields = line.rstrip().split("\t")
            if len(fields) != CONLLU_FIELD_COUNT or not TOKEN_INDEX.fullmatch(fields[0]):
                raise InputError(
                    f"line {first_line_number + index} is not CoNLL-U: expected a token index and "
                    f"{CONLLU_FIELD_COUNT - 1} more tab-separated fields, not {line[:40]!r}"
                )
            if fields[0].isdecimal():
                tag = fields[self._tag_column]
                words.append(fields[self._WORD_COLUMN])
                tags.append(None if tag in {"", _MISSING_TAG} else tag)
                word_lines.append(index)
        return Sentence(lines, words, tags, word_lines)

    @override
    def format_sentence(self, sentence: Sentence, tags: Sequence[str]) -> list[str]:
        lines = sentence.lines.copy()
        for index, tag in zip(sentence.word_lines, tags, strict=True):
            fields = lines[index].split("\t")
            fields[self._tag_column] = tag
            lines[index] = "\t".join(fields)
        return lines

"""Inference of a sentence layout from the first lines of a file and the tagger's tags."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from likeliest.errors import InputError
from likeliest.io.detection import is_conllu
from likeliest.io.text.layouts import (
    CONLLU_FIELD_COUNT,
    TOKEN_INDEX,
    ColumnLayout,
    ColumnSchema,
    ConlluLayout,
    Layout,
    TextLayout,
    is_column_header,
    is_document_marker,
    split_fields,
)

# Numbered from 1, as on the command line.
_CONLLU_FIRST_TAG_COLUMN = 3
_CONLLU_UPOS_COLUMN = 4
# The fraction of the tokens that must be word/TAG for text to count as tagged.
_MIN_TAGGED_TOKEN_FRACTION = 0.8
# The fraction of the lines that must have the same number of fields, or consecutive indices.
_MIN_REGULAR_LINE_FRACTION = 0.9
# Fewer lines than this can have equal lengths by chance.
_MIN_AMBIGUOUS_LINE_COUNT = 20
# A conventional tag, such as NN, PRP$ or B-person.
_CONVENTIONAL_TAG = re.compile(r"[A-Z][^a-z]*|[BIESLU]-.+")
_INTEGER_INDEX = re.compile(r"\d{1,9}")
_CSV_ROW = re.compile(r'.[,;]"?[^\W\d]')

type _Row = list[str]


class LayoutOptions(NamedTuple):
    """What is known about a file before it is read.

    Attributes:
        input_format: ``"conllu"``, ``"columns"``, ``"text"``, or None to infer it.
        tag_column: The value of ``--tag-column``, counted from 1.
        word_column: The value of ``--word-column``, counted from 1.
        model_tags: The tags of the tagger that is applied, or None for a training file.
    """

    input_format: str | None = None
    tag_column: int | None = None
    word_column: int | None = None
    model_tags: Collection[str] | None = None


class _Sample(NamedTuple):
    """The first lines of a file, without comments.

    Attributes:
        blocks: The fields of the lines that have ``column_count`` fields, split at empty lines.
        rows: The concatenation of ``blocks``.
        all_rows: The fields of all lines.
        column_count: The most frequent number of fields.
        is_tab_separated: Whether most lines contain a tab between two fields.
    """

    blocks: list[list[_Row]]
    rows: list[_Row]
    all_rows: list[_Row]
    column_count: int
    is_tab_separated: bool

    @property
    def has_multiline_blocks(self) -> bool:
        """Whether empty lines separate groups of lines, as they separate sentences in columns."""
        return 1 < len(self.blocks) < len(self.rows)


def is_data_line(line: str) -> bool:
    """Return whether ``line`` certainly has a word, as a line that starts with # may not."""
    text = line.lstrip()
    return bool(text) and not text.startswith("#") and not is_document_marker(text)


def infer_layout(lines: Sequence[str], options: LayoutOptions) -> Layout:
    """Return the layout of the file that starts with ``lines``.

    Raises:
        InputError: The layout is ambiguous, or a column option is out of range or missing.
    """
    sample = _make_sample(lines)
    input_format = options.input_format
    is_inferred = input_format is None and options.word_column is None
    if is_inferred and sample.column_count == CONLLU_FIELD_COUNT and is_conllu(lines):
        input_format = "conllu"
    if options.word_column is not None and input_format not in {None, "columns"}:
        raise InputError(f"--word-column does not apply to --format {input_format}")
    if input_format == "conllu":
        return _make_conllu_layout(options.tag_column)
    is_tagged_text = _is_tagged_text(sample, options.model_tags)
    if input_format is None:
        is_columnar = options.word_column or (not is_tagged_text and _is_columnar(sample, options))
        input_format = "columns" if is_columnar else "text"
    if input_format == "columns":
        return ColumnLayout(_infer_schema(sample, options))
    return TextLayout(is_tagged=is_tagged_text)


def _make_sample(lines: Sequence[str]) -> _Sample:
    blocks: list[list[_Row]] = [[]]
    tab_line_count = 0
    for line in lines:
        if is_data_line(line):
            fields = split_fields(line)
            is_first_row = len(blocks) == 1 and not blocks[0]
            if not (is_first_row and is_column_header(fields)):
                blocks[-1].append(fields)
                tab_line_count += "\t" in line.strip()
        elif blocks[-1] and not line.lstrip().startswith("#"):
            blocks.append([])
    all_rows = list(chain.from_iterable(blocks))
    length_counts = Counter(map(len, all_rows))
    column_count = max(length_counts, key=length_counts.__getitem__, default=1)
    blocks = [[row for row in block if len(row) == column_count] for block in blocks]
    blocks = [block for block in blocks if block]
    rows = list(chain.from_iterable(blocks))
    return _Sample(blocks, rows, all_rows, column_count, 2 * tab_line_count > len(all_rows))


def _make_conllu_layout(tag_column: int | None) -> ConlluLayout:
    if tag_column is None:
        tag_column = _CONLLU_UPOS_COLUMN
    if not _CONLLU_FIRST_TAG_COLUMN <= tag_column <= CONLLU_FIELD_COUNT:
        raise InputError(
            f"in CoNLL-U, --tag-column must be from {_CONLLU_FIRST_TAG_COLUMN} to "
            f"{CONLLU_FIELD_COUNT}, not {tag_column}"
        )
    return ConlluLayout(tag_column - 1)


def _is_tagged_text(sample: _Sample, model_tags: Collection[str] | None) -> bool:
    tokens = list(chain.from_iterable(sample.all_rows))
    tagged_count = 0
    for token in tokens:
        word, _, tag = token.rpartition("/")
        if word and tag and (model_tags is None or tag in model_tags):
            tagged_count += 1
    return tagged_count > _MIN_TAGGED_TOKEN_FRACTION * len(tokens)


def _is_columnar(sample: _Sample, options: LayoutOptions) -> bool:
    """Return whether the lines are columns. Equal line lengths alone do not show that."""
    row_count = len(sample.rows)
    if sample.is_tab_separated and 2 * row_count > len(sample.all_rows):
        return True
    if row_count <= _MIN_REGULAR_LINE_FRACTION * len(sample.all_rows):
        return False
    if sample.column_count == 1:
        if row_count > 1 and all(_CSV_ROW.search(row[0]) for row in sample.rows):
            raise InputError(
                "columns must be separated by tabs or spaces, "
                f"unlike {sample.rows[0][0][:40]!r}; for one word per line, add --format columns"
            )
        return row_count > 1
    if options.tag_column is not None:
        return True
    if any(_is_tag_column(sample, column, options) for column in range(1, sample.column_count)):
        return True
    has_blocks = sample.has_multiline_blocks  # These may also be paragraphs of text.
    if has_blocks and (options.model_tags is None or _find_index_column(sample, options) == 0):
        return True
    if options.model_tags is None or (has_blocks and row_count >= _MIN_AMBIGUOUS_LINE_COUNT):
        raise InputError(
            f"the lines have {sample.column_count} fields each, which may be columns or sentences "
            "of equal length; add --format columns or --format text"
        )
    return False


def _is_majority(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _has_model_tags(sample: _Sample, column: int, model_tags: Collection[str]) -> bool:
    return _is_majority([row[column] in model_tags for row in sample.rows])


def _has_conventional_tags(sample: _Sample, column: int) -> bool:
    return _is_majority([bool(_CONVENTIONAL_TAG.fullmatch(row[column])) for row in sample.rows])


def _is_tag_column(sample: _Sample, column: int, options: LayoutOptions) -> bool:
    """Return whether the values of ``column`` are evidently tags and not words."""
    if options.model_tags is not None:
        # A tag such as "." is also the last word of most sentences.
        named_tags = {tag for tag in options.model_tags if any(map(str.isalnum, tag))}
        if column < sample.column_count - 1 and not sample.has_multiline_blocks:
            # Lower-case tags such as "to" and "in" are also words in the middle of sentences.
            named_tags = {tag for tag in named_tags if not tag.islower()}
        if _has_model_tags(sample, column, named_tags):
            return True
        # The tags of another tag set count only in a file that is also divided into sentences.
        if not sample.has_multiline_blocks:
            return False
    is_uppercase_text = all(
        _has_conventional_tags(sample, other) for other in range(sample.column_count)
    )
    return _has_conventional_tags(sample, column) and not is_uppercase_text


def _find_index_column(sample: _Sample, options: LayoutOptions) -> int | None:
    """Return the column that numbers the tokens, which precedes the words.

    Only columns that are constant within a sentence, such as a document name, may precede it.
    """
    for column in range(sample.column_count - 1):
        if _has_consecutive_indices(sample, column):
            # In a file of numeric words and their tags, the numbers are not indices.
            next_is_last = column + 2 == sample.column_count
            return None if next_is_last and _is_tag_column(sample, column + 1, options) else column
        if any(row[column] != block[0][column] for block in sample.blocks for row in block):
            break
    return None


def _has_consecutive_indices(sample: _Sample, column: int) -> bool:
    index_count = sum(TOKEN_INDEX.fullmatch(row[column]) is not None for row in sample.rows)
    if index_count <= _MIN_REGULAR_LINE_FRACTION * len(sample.rows):
        return False
    blocks = [
        [int(row[column]) for row in block if _INTEGER_INDEX.fullmatch(row[column])]
        for block in sample.blocks
    ]
    pairs = [pair for indices in blocks for pair in pairwise(indices)]
    if not pairs:  # Every sentence has one token.
        return column == 0 and all(indices in ([0], [1]) for indices in blocks)
    return _is_majority([following == previous + 1 for previous, following in pairs])


def _infer_schema(sample: _Sample, options: LayoutOptions) -> ColumnSchema:
    column_count = sample.column_count
    index_column = _find_index_column(sample, options)
    word_column = 0 if index_column is None else index_column + 1
    if options.word_column is not None:
        if options.word_column > column_count:
            raise InputError(
                f"--word-column must be at most the number of columns, {column_count}, "
                f"not {options.word_column}"
            )
        word_column = options.word_column - 1
        if index_column is not None and index_column >= word_column:
            index_column = None
    elif _has_tags_before_words(sample, word_column):
        raise InputError(
            f"column {word_column + 1} appears to contain tags, such as "
            f"{sample.rows[0][word_column][:40]!r}; select the words with --word-column"
        )
    # A title in a tab-separated file may have as many fields as a row.
    annotated_rows = sample.rows[1:] if sample.is_tab_separated else sample.rows
    annotation_values = {value for row in annotated_rows for value in row[word_column + 1 :]}
    annotation_values.update(options.model_tags or ())
    return ColumnSchema(
        column_count,
        word_column,
        _select_tag_column(sample, word_column, options),
        index_column,
        sample.is_tab_separated,
        annotation_values,
    )


def _has_tags_before_words(sample: _Sample, word_column: int) -> bool:
    """Return whether ``word_column`` looks like tags, while the columns after it do not."""
    later_columns = range(word_column + 1, sample.column_count)
    return (
        len(later_columns) > 0
        and len(sample.rows) > 1
        and _has_conventional_tags(sample, word_column)
        and not any(_has_conventional_tags(sample, column) for column in later_columns)
    )


def _select_tag_column(sample: _Sample, word_column: int, options: LayoutOptions) -> int | None:
    column_count = sample.column_count
    if options.tag_column is not None:
        if options.tag_column > column_count or options.tag_column - 1 == word_column:
            raise InputError(
                f"--tag-column must be at most the number of columns, {column_count}, and differ "
                f"from the column of the words, {word_column + 1}, but it is {options.tag_column}"
            )
        return options.tag_column - 1
    candidates = range(word_column + 1, column_count)
    if (model_tags := options.model_tags) is not None:
        matches = (column for column in candidates if _has_model_tags(sample, column, model_tags))
        return next(matches, None)
    if len(candidates) > 1:
        raise InputError(
            f"the file has {column_count} columns, with the words in column {word_column + 1}; "
            "select the column of the tags with --tag-column"
        )
    return candidates[0] if candidates else None

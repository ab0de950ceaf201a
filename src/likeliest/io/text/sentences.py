"""A streaming reader of sentences in CoNLL-U, in columns, or as tokenized text."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from likeliest.io.text.layout_inference import LayoutOptions, infer_layout, is_data_line
from likeliest.io.text.layouts import Layout, Sentence

# The layout is inferred from this many lines with words, within this many characters.
_SAMPLE_LINE_COUNT = 300
_MAX_SAMPLE_CHARACTERS = 2**20


def read_sentences(
    blocks: Iterator[str],
    input_format: str | None,
    tag_column: int | None,
    model_tags: Collection[str] | None,
    *,
    word_column: int | None = None,
    is_live: bool = False,
) -> tuple[Layout, Iterator[list[Sentence]]]:
    """Infer the layout of a file, and return it with a batch of sentences for each block.

    Args:
        blocks: The text, in blocks of complete lines.
        input_format: ``"conllu"``, ``"columns"``, ``"text"``, or None to infer it.
        tag_column: The column of the tags, counted from 1, or None to infer it.
        model_tags: The tags of the tagger that is applied, or None for a training file.
        word_column: The column of the words, counted from 1, or None to infer it.
        is_live: Whether to infer the layout from the first sentence, without waiting for more.

    Raises:
        InputError: The layout is ambiguous, or a line does not conform to it.
    """
    options = LayoutOptions(input_format, tag_column, word_column, model_tags)
    consumed_blocks, sample_lines = _read_sample(blocks, options, is_live=is_live)
    layout = infer_layout(sample_lines, options)
    return layout, _parse_batches(chain(consumed_blocks, blocks), layout)


def _read_sample(
    blocks: Iterator[str], options: LayoutOptions, *, is_live: bool
) -> tuple[list[str], list[str]]:
    """Return the blocks that were consumed, and the lines from which to infer the layout."""
    consumed_blocks = []
    lines = []
    character_count = 0
    data_line_count = 0
    is_columnar = options.input_format in {"columns", "conllu"} or options.word_column is not None
    has_complete_sentence = False
    for block in blocks:
        consumed_blocks.append(block)
        character_count += len(block)
        for line in block.split("\n")[:-1]:
            lines.append(line)
            if is_data_line(line):
                data_line_count += 1
                is_columnar |= options.input_format is None and "\t" in line
                has_complete_sentence |= not is_columnar
            elif data_line_count and not line.strip():
                has_complete_sentence = True
            if data_line_count == _SAMPLE_LINE_COUNT:
                return consumed_blocks, lines
        if (is_live and has_complete_sentence) or character_count >= _MAX_SAMPLE_CHARACTERS:
            break
    return consumed_blocks, lines


def _parse_batches(blocks: Iterable[str], layout: Layout) -> Iterator[list[Sentence]]:
    sentence_lines: list[str] = []
    first_line_number = 1
    for block in blocks:
        batch = []
        for line in block.split("\n")[:-1]:
            sentence_lines.append(line)
            if layout.ends_sentence(line):
                batch.append(layout.parse_sentence(sentence_lines, first_line_number))
                first_line_number += len(sentence_lines)
                sentence_lines = []
        yield batch
    if sentence_lines:
        yield [layout.parse_sentence(sentence_lines, first_line_number)]

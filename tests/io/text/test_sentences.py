from itertools import chain

import pytest

from likeliest.errors import InputError
from likeliest.io.text.sentences import read_sentences

WORDS = [["Anna", "likes", "tea"], ["we", "met", "7", "times"]] * 10
TAGS = [["B-PER", "O", "O"], ["O", "O", "O", "O"]] * 10
MODEL_TAGS = {"B-PER", "O", ".", "to"}


def format_columns(row_format, sentence_prefix="", first_index=1):
    lines = []
    for words, tags in zip(WORDS, TAGS, strict=True):
        lines.append(sentence_prefix)
        for index, (word, tag) in enumerate(zip(words, tags, strict=True), first_index):
            lines.append(row_format.format(index=index, word=word, tag=tag) + "\n")
        lines.append("\n")
    return "".join(lines)


def parse_text(text, model_tags=None, tag_column=None, input_format=None, **options):
    blocks = iter(text.splitlines(keepends=True))
    layout, batches = read_sentences(blocks, input_format, tag_column, model_tags, **options)
    return layout, list(chain.from_iterable(batches))


def read_words(text, *arguments, **options):
    return [s.words for s in parse_text(text, *arguments, **options)[1] if s.words]


COLUMN_FILES = {
    "plain": (format_columns("{word} {tag}"), None),
    "header": ("word\ttag\n" + format_columns("{word}\t{tag}"), None),
    "title": ("My corpus\n\n" + format_columns("{word}\t{tag}"), None),
    "quoted fields": (format_columns('"{word}"\t"{tag}"'), None),
    "index": (format_columns("{index}\t{word}\t{tag}"), None),
    "index from 0": (format_columns("{index} {word} {tag}", first_index=0), None),
    "index and header": ("id\tform\tner\n" + format_columns("{index}\t{word}\t{tag}"), None),
    "index and comment": (format_columns("{index}\t{word}\t{tag}\t-", "#\ta\tb\tc\n"), 3),
    "multiword token": (format_columns("{index}\t{word}\t{tag}", "1-2\tab\t_\n"), None),
    "document and index": (format_columns("doc 0 {index} {word} {tag}"), None),
    "fourteen columns": (format_columns("{index}\t{word}\t{tag}" + "\t_" * 11), 3),
    "metadata among tabs": (format_columns("{word}\tX\tY\t{tag}", "# sent_id = s1\n"), 4),
    "metadata among spaces": (format_columns("{word} X Y {tag}", "# sent_id = s1\n"), 4),
    "comment of equal length": (format_columns("{word} {tag}", "# newpar\n"), None),
    "comment without a space": (format_columns("{word} {tag}", "#begin the document\n"), None),
    "comment with a tab": (format_columns("{word}\t{tag}", "# text = a\tb\n"), None),
    "many comments": ("# a note\n" * 400 + format_columns("{word} {tag}"), None),
    "document markers": (format_columns("{word} X {tag}", "-DOCSTART- -X- O\n\n"), 3),
    "short document markers": (format_columns("{word} X {tag}", "-DOCSTART-\n"), 3),
}


@pytest.mark.parametrize("name", COLUMN_FILES)
@pytest.mark.parametrize("is_training", [True, False])
def test_only_words_are_read_and_other_lines_are_unchanged(name, is_training):
    text, tag_column = COLUMN_FILES[name]
    if is_training:
        layout, sentences = parse_text(text, tag_column=tag_column)
    else:
        layout, sentences = parse_text(text, MODEL_TAGS)
    assert [sentence.words for sentence in sentences if sentence.words] == WORDS
    assert [sentence.tags for sentence in sentences if sentence.words] == TAGS
    lines = [line for s in sentences for line in layout.format_sentence(s, ["@"] * len(s.words))]
    assert sum(line.endswith("@") for line in lines) == sum(map(len, WORDS))
    assert [line[:-2] if line.endswith("@") else line for line in lines] == text.splitlines()


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_a_hash_sign_or_a_hashtag_can_be_a_word(separator):
    text = "# SYM\n1 NUM\n# SYM\n\n#tea NOUN\nis VERB\n".replace(" ", separator)
    assert read_words(text) == [["#", "1", "#"], ["#tea", "is"]]


def test_a_quotation_mark_can_be_a_word_and_a_tag():
    assert read_words('"\t"\n"Hi"\tINTJ\n"\tPUNCT\n') == [['"', '"Hi"', '"']]


def test_numeric_words_are_not_indices():
    assert read_words("1\tNUM\n2\tNUM\n3\tNUM\n") == [["1", "2", "3"]]
    assert read_words("1\t1\tNUM\n2\t2\tNUM\n", word_column=1, tag_column=3) == [["1", "2"]]


def test_untagged_indexed_words():
    assert read_words(format_columns("{index} {word}"), MODEL_TAGS) == WORDS


@pytest.mark.parametrize(
    "line", ["Anna likes tea", "Anna likes tea .", "Anna likes NATO", "Go to Oslo"]
)
@pytest.mark.parametrize("terminator", ["\n", "\n\n"])
@pytest.mark.parametrize("line_count", [1, 3, 40])
def test_sentences_of_equal_length_are_not_columns(line, terminator, line_count):
    assert read_words((line + terminator) * line_count, MODEL_TAGS) == [line.split()] * line_count


def test_columns_with_another_tag_set_are_columns():
    assert read_words(format_columns("{word} NN I-NP"), MODEL_TAGS) == WORDS


@pytest.mark.parametrize(
    ("text", "model_tags"),
    [("Anna sleeps\n" * 30, None), (("Anna likes tea\n" * 5 + "\n") * 5, MODEL_TAGS)],
)
def test_an_ambiguous_layout_requires_the_format_option(text, model_tags):
    with pytest.raises(InputError, match="--format columns or --format text"):
        read_words(text, model_tags)
    assert read_words(text, model_tags, input_format="columns")[0][:2] == ["Anna", "Anna"]
    assert read_words(text, model_tags, input_format="text")[0] == text.split("\n")[0].split()


def test_comments_and_document_markers_in_text():
    untagged = "-DOCSTART-\n# sent_id = 1\nAnna likes tea\n# 1 fan\nYes\n"
    assert read_words(untagged, MODEL_TAGS) == [WORDS[0], ["#", "1", "fan"], ["Yes"]]
    assert read_words("# a note\n#/SYM 1/NUM\nAnna/X sleeps/Y\n") == [
        ["#", "1"],
        ["Anna", "sleeps"],
    ]


@pytest.mark.parametrize("first_lines", [["Anna likes tea\n"], ["1\tAnna\n", "2\tlikes\n", "\n"]])
def test_a_live_stream_yields_its_first_sentence_without_further_input(first_lines):
    def receive_blocks():
        yield from first_lines
        pytest.fail("the reader waited for a second sentence")

    _, batches = read_sentences(receive_blocks(), None, None, MODEL_TAGS, is_live=True)
    assert next(chain.from_iterable(batches)).words[:2] == ["Anna", "likes"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_columns("{word} {tag}") + "a b c\n", "line 91 has 3 columns"),
        (format_columns("{index} {word} {tag}") + "a b O\n", "line 91: 'a' is not a token index"),
        (format_columns("{index}\t{word}" + "\t_" * 8) + "5\tx\n", "line 91 is not CoNLL-U"),
        ("a/X b/X c/X\nd/X e/X f\n", "line 2: 'f' is not of the form word/TAG"),
        ("a\tX\nb\nc\tX\nd\tX\n", "line 2 has 1 columns"),
        (format_columns("{word},{tag}"), "separated by tabs or spaces"),
        (format_columns("{tag}\t{word}"), "--word-column"),
    ],
    ids=["columns", "index", "conllu", "text", "short file", "commas", "tags first"],
)
def test_a_nonconforming_line_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        read_words(text)

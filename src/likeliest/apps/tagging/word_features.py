"""The orthographic features of words, in any script, for a CRF or a MEMM.

A feature's name is ``property[offset]=value``, such as ``suffix2[-1]=ed``. Saved taggers contain
these names, so the property names and their definitions must not change.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from likeliest.array_types import IntArray

_MAX_SHAPE_LENGTH = 6
_REPEATED_CHARACTER = re.compile(r"(.)(?=\1)")
# By Unicode category. Combining marks are dropped, and any other character stands for itself.
_SHAPE_SYMBOLS = {
    "Lu": "A",
    "Lt": "A",
    "Ll": "a",
    "Lo": "o",
    "Lm": "o",
    "Nd": "9",
    "Mn": "",
    "Mc": "",
}
# The word that features see beyond either end of a sentence.
_PADDING_WORD = ""


class _ShapeTable(dict[int, str]):
    """A table for ``str.translate`` that computes each entry on first use."""

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        symbol = _SHAPE_SYMBOLS.get(unicodedata.category(character), character)
        self[code_point] = symbol
        return symbol


_SHAPE_TABLE = _ShapeTable()


def get_word_shape(word: str) -> str:
    """Return the character classes of ``word`` without repeats: Aa for Nile, 9.9 for 3.14."""
    if word.isalpha() and word.isascii():
        if word.islower():
            return "a"
        if word.isupper():
            return "A"
        if word.istitle():
            return "Aa"
    return _REPEATED_CHARACTER.sub("", word.translate(_SHAPE_TABLE))[:_MAX_SHAPE_LENGTH]


# The shape is computed from the word as written, and every other property from its lower case.
_PROPERTIES: dict[str, Callable[[str], str]] = {
    "word": str,
    "shape": get_word_shape,
    "bias": itemgetter(slice(0)),
    **{f"suffix{length}": itemgetter(slice(-length, None)) for length in (1, 2, 3, 4)},
    **{f"prefix{length}": itemgetter(slice(length)) for length in (1, 2, 3)},
}


class Template(NamedTuple):
    """A property of the word at ``offset`` from the word that is tagged."""

    property_name: str
    offset: int

    @property
    def prefix(self) -> str:
        """The common prefix of the names of this template's features."""
        return f"{self.property_name}[{self.offset}]="


TEMPLATES = [
    *(Template(name, 0) for name in _PROPERTIES),
    *(
        Template(name, offset)
        for offset in (-1, 1)
        for name in ("word", "shape", "suffix2", "suffix3")
    ),
    Template("word", -2),
]
_OFFSETS = sorted({template.offset for template in TEMPLATES})
# The number of following words that the features of a word depend on.
LOOKAHEAD = max(_OFFSETS)
_PADDING = (_PADDING_WORD,) * max(map(abs, _OFFSETS))


class Vocabulary(NamedTuple):
    """The distinct words of some sentences, so that each word's properties are computed once.

    Attributes:
        properties: For each property name, its value for each distinct word.
        word_indices: For each template offset, the index of the distinct word at that offset from
            each token, with shape ``(token_count,)``.
    """

    properties: dict[str, list[str]]
    word_indices: dict[int, IntArray]


def build_vocabulary(sentences: Sequence[Sequence[str]]) -> Vocabulary:
    """Index the tokens of ``sentences``, and compute the properties of each distinct word."""
    padded_tokens = list(_PADDING)
    for sentence in sentences:
        padded_tokens += sentence
        padded_tokens += _PADDING
    words = list(dict.fromkeys(padded_tokens))
    index_by_word = dict(zip(words, range(len(words)), strict=True))
    padded_indices = np.fromiter(map(index_by_word.__getitem__, padded_tokens), np.intp)
    lengths = list(map(len, sentences))
    preceding_padding = len(_PADDING) * np.arange(1, len(lengths) + 1).repeat(lengths)
    token_positions = np.arange(sum(lengths)) + preceding_padding
    lowercase_words = list(map(str.lower, words))
    properties = {
        name: list(map(function, words if name == "shape" else lowercase_words))
        for name, function in _PROPERTIES.items()
    }
    return Vocabulary(
        properties, {offset: padded_indices[token_positions + offset] for offset in _OFFSETS}
    )


def extract_feature_names(sentences: Sequence[Sequence[str]]) -> list[list[list[str]]]:
    """Return the feature names, indexed by sentence, token and template."""
    vocabulary = build_vocabulary(sentences)
    columns = []
    for template in TEMPLATES:
        prefix = template.prefix
        names = [prefix + value for value in vocabulary.properties[template.property_name]]
        columns.append(np.array(names, object)[vocabulary.word_indices[template.offset]])
    return split_by_sentence(np.stack(columns, axis=1).tolist(), sentences)


def split_by_sentence[Item](
    items: list[Item], sentences: Sequence[Sequence[str]]
) -> list[list[Item]]:
    """Split ``items``, which has one entry for each token, into one list for each sentence."""
    offsets = accumulate(map(len, sentences), initial=0)
    return [items[start:stop] for start, stop in pairwise(offsets)]

"""The conversion of a transcript's text to targets, and of their spans back to text."""

import itertools
import re
import unicodedata
from typing import NamedTuple

from likeliest.alignment.results import Alignment, merge_spans
from likeliest.errors import InputError
from likeliest.io.alignment.formats import Interval, Level
from likeliest.io.alignment.vocabulary import Vocabulary
from likeliest.kernels.alignment.transcripts import WILDCARD

WORD_PREFIX = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece starts each word with it.

_WORD = re.compile(r"\S+")
_SPECIAL_TOKEN = re.compile(r"<.+>|\[.+\]")
_APOSTROPHES = str.maketrans("\N{RIGHT SINGLE QUOTATION MARK}", "'")


class TextRange(NamedTuple):
    """The text of a token, a word or a line, and the half-open range of its targets."""

    text: str
    start: int
    stop: int


class Transcript(NamedTuple):
    """A transcript's targets, and their ranges at each level. Separators are in no word."""

    targets: list[int]
    ranges: dict[Level, list[TextRange]]

    def get_intervals(self, alignment: Alignment, level: Level) -> list[Interval]:
        intervals = []
        for text, start, stop in self.ranges[level]:
            span = merge_spans(alignment.spans[start:stop])
            intervals.append(Interval(text, span.start, span.stop, span.probability))
        return intervals


class Tokenizer:
    """Splits text into words at whitespace, and each word into the longest tokens from the left.

    Args:
        vocabulary: The model's tokens.
        wildcard: The word that stands for ``WILDCARD``. It is not a token.
        normalize: Whether to match the vocabulary's case and to skip punctuation that it lacks.
    """

    def __init__(self, vocabulary: Vocabulary, wildcard: str, *, normalize: bool) -> None:
        self._vocabulary = vocabulary
        self._wildcard = wildcard
        self._normalize = normalize
        self._token_lengths = sorted(set(map(len, vocabulary.indices)) - {0}, reverse=True)
        has_prefix = any(token.startswith(WORD_PREFIX) for token in vocabulary.indices)
        self._prefix = WORD_PREFIX if has_prefix and vocabulary.separator is None else ""
        letters = "".join(itertools.filterfalse(_SPECIAL_TOKEN.fullmatch, vocabulary.indices))
        self._is_uppercase = letters.isupper()
        self._is_lowercase = letters.islower()

    def tokenize(self, lines: list[str]) -> Transcript:
        """Convert the lines of a transcript.

        Raises:
            InputError: A character is not in the vocabulary, or there is no word.
        """
        targets: list[int] = []
        ranges: dict[Level, list[TextRange]] = {"token": [], "word": [], "line": []}
        words = ranges["word"]
        separator = self._vocabulary.separator
        for line_number, line in enumerate(lines, 1):
            first_word = len(words)
            for word in _WORD.findall(line):
                tokens = self._tokenize_word(word, line_number)
                if not tokens:
                    continue
                if targets and separator is not None:
                    targets.append(separator)
                words.append(TextRange(word, len(targets), len(targets) + len(tokens)))
                for token in tokens:
                    text = word if token == WILDCARD else self._vocabulary.tokens[token]
                    ranges["token"].append(TextRange(text, len(targets), len(targets) + 1))
                    targets.append(token)
            if len(words) > first_word:
                text = " ".join(line.split())
                ranges["line"].append(TextRange(text, words[first_word].start, len(targets)))
        if not targets:
            raise InputError("the transcript has no words")
        return Transcript(targets, ranges)

    def _tokenize_word(self, word: str, line_number: int) -> list[int]:
        indices = self._vocabulary.indices
        if word == self._wildcard:
            return [WILDCARD]
        if word in indices and _SPECIAL_TOKEN.fullmatch(word):
            return [indices[word]]
        text = self._normalize_word(word) if self._normalize else word
        if text and not text.startswith(self._prefix):
            text = self._prefix + text
        tokens = []
        position = 0
        while position < len(text):
            candidates = (text[position : position + length] for length in self._token_lengths)
            token = next(filter(indices.__contains__, candidates), None)
            if token is None:
                raise self._make_character_error(text[position], word, line_number)
            tokens.append(indices[token])
            position += len(token)
        return tokens

    def _normalize_word(self, word: str) -> str:
        text = unicodedata.normalize("NFC", word).translate(_APOSTROPHES)
        if self._is_uppercase:
            text = text.upper()
        elif self._is_lowercase:
            text = text.lower()
        return "".join(
            character
            for character in text
            if character in self._vocabulary.indices
            or not unicodedata.category(character).startswith("P")
        )

    def _make_character_error(self, character: str, word: str, line_number: int) -> InputError:
        if not self._normalize and character not in self._normalize_word(character):
            hint = "--normalize converts case and skips punctuation"
        else:
            hint = f"spell the word with tokens, or replace it by the wildcard {self._wildcard!r}"
        return InputError(
            f"line {line_number}: the character {character!r} (U+{ord(character):04X}) in "
            f"{word[:80]!r} is not in the vocabulary; {hint}"
        )

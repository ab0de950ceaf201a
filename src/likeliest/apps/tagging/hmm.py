"""An HMM tagger after TnT (Brants, 2000): interpolated tag n-grams, and suffixes for unseen words.

The model's symbols are the training words, and one back-off symbol for each frequent combination
of word shape and suffix. A back-off symbol is a tab, the shape, a tab and the suffix, so it cannot
equal a word. Saved taggers contain these symbols, so their form must not change.
"""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, repeat

import numpy as np

import likeliest as lk
from likeliest.apps.tagging.word_features import get_word_shape
from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.observations.batches import make_offsets
from likeliest.training import transitions

# The back-off symbol that matches every word.
UNKNOWN_WORD_SYMBOL = "\t"

_SHAPE_LENGTH = 3
_MAX_SUFFIX_LENGTH = 5
# Only words of at most this frequency resemble unseen words enough to train the back-off symbols.
_MAX_RARE_WORD_COUNT = 10
# A suffix needs two distinct rare words. Their weights sum to an integer only up to rounding.
_SUFFIX_WEIGHT_THRESHOLD = 1.5
# The weight of the next less specific estimate, for a suffix, for a word, and for each distinct
# tag that follows a tag history.
_SUFFIX_PSEUDOCOUNT = 8.0
_WORD_PSEUDOCOUNT = 0.5
_HISTORY_PSEUDOCOUNT = 4.0
# Rounding the emission weights keeps the model file small.
_EMISSION_DECIMALS = 5
_MIN_EMISSION_WEIGHT = 1e-5
_UNSEEN_WORD_CACHE_SIZE = 2**16
_UNSEEN_INDEX = -1


def _list_backoff_symbols(word: str) -> list[str]:
    """Return the back-off symbols that match ``word``, from the least to the most specific."""
    prefix = f"\t{get_word_shape(word)[:_SHAPE_LENGTH]}\t"
    lowercase = word.lower()
    suffix_lengths = range(min(len(lowercase), _MAX_SUFFIX_LENGTH) + 1)
    suffixes = (lowercase[len(lowercase) - length :] for length in suffix_lengths)
    return [UNKNOWN_WORD_SYMBOL, *(prefix + suffix for suffix in suffixes)]


class SymbolEncoder:
    """Maps any word to the index of one of an HMM tagger's ``symbols``."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self._index_by_symbol = dict(zip(symbols, range(len(symbols)), strict=True))
        self._suffix_indices_by_shape: dict[str, dict[str, int]] = {}
        for symbol, index in self._index_by_symbol.items():
            if symbol.startswith("\t") and symbol != UNKNOWN_WORD_SYMBOL:
                shape, _, suffix = symbol[1:].rpartition("\t")
                self._suffix_indices_by_shape.setdefault(shape, {})[suffix] = index
        self._encode_unseen_cached = lru_cache(_UNSEEN_WORD_CACHE_SIZE)(self._encode_unseen_word)

    def encode_sentences(self, sentences: Sequence[Sequence[str]]) -> IntArray:
        """Return the symbol index of each token, with shape ``(token_count,)``.

        An unseen word is looked up in another letter case if its own case is uninformative, as at
        the start of a sentence. Otherwise it gets its most specific back-off symbol.
        """
        get_index = self._index_by_symbol.get
        words = list(chain.from_iterable(sentences))
        indices = np.fromiter(map(get_index, words, repeat(_UNSEEN_INDEX)), np.int32, len(words))
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        sentence_starts = (lengths.cumsum() - lengths)[lengths > 0]
        unseen_starts = sentence_starts[indices[sentence_starts] == _UNSEEN_INDEX]
        indices[unseen_starts] = [
            get_index(words[position].lower(), _UNSEEN_INDEX) for position in unseen_starts.tolist()
        ]
        unseen_positions = np.flatnonzero(indices == _UNSEEN_INDEX)
        unseen_words = map(words.__getitem__, unseen_positions.tolist())
        indices[unseen_positions] = np.fromiter(
            map(self._encode_unseen_cached, unseen_words), np.int32, len(unseen_positions)
        )
        return indices

    def _encode_unseen_word(self, word: str) -> int:
        if word.islower() or word.isupper():
            case_variant = word.title() if word.islower() else word.lower()
            if case_variant in self._index_by_symbol:
                return self._index_by_symbol[case_variant]
        shape = get_word_shape(word)[:_SHAPE_LENGTH]
        if suffix_indices := self._suffix_indices_by_shape.get(shape):
            suffix = word.lower()[-_MAX_SUFFIX_LENGTH:]
            while suffix and suffix not in suffix_indices:
                suffix = suffix[1:]
            if suffix in suffix_indices:
                return suffix_indices[suffix]
        return self._index_by_symbol[UNKNOWN_WORD_SYMBOL]


def fit_hmm_tagger(
    sentences: Sequence[Sequence[str]], tags: Sequence[Sequence[str]], order: int
) -> lk.HMM:
    """Estimate an HMM tagger whose transitions depend on ``order`` previous tags.

    The emission weight of a symbol is P(tag | symbol) / P(tag), which is proportional to
    P(symbol | tag) for each symbol and therefore gives the same best path.
    """
    words = list(chain.from_iterable(sentences))
    tag_names = sorted(set(chain.from_iterable(tags)))
    validation.check_order(len(tag_names), order)
    index_by_tag = {tag: index for index, tag in enumerate(tag_names)}
    states = np.array([index_by_tag[tag] for tag in chain.from_iterable(tags)])
    emissions = _estimate_emissions(words, states, len(tag_names))
    sentence_offsets = make_offsets(list(map(len, tags)), len(words))
    tables = _estimate_transitions(states, sentence_offsets, len(tag_names), order)
    return lk.HMM(*transitions.make_transition_arguments(tables), emissions, states=tag_names)


def _estimate_emissions(words: list[str], states: IntArray, tag_count: int) -> lk.Categorical:
    word_counts = Counter(words)
    row_by_word = {word: row for row, word in enumerate(word_counts)}
    # The back-off symbols are estimated to double the number of rows.
    entry_count = 2 * len(row_by_word) * tag_count
    validation.check_limit(entry_count, validation.MAX_TABLE_ENTRIES, "emissions")
    tag_counts = np.zeros((len(row_by_word), tag_count))
    np.add.at(tag_counts, (np.array([row_by_word[word] for word in words]), states), 1)
    tag_prior = tag_counts.sum(axis=0) / len(words)
    backoff_distributions = _estimate_backoff_distributions(word_counts, tag_counts, tag_prior)

    # Each word's counts are smoothed in place, towards its case variants and its back-off symbol.
    for (word, word_count), counts in zip(word_counts.items(), tag_counts, strict=True):
        symbols = reversed(_list_backoff_symbols(word))
        backoff_symbol = next(symbol for symbol in symbols if symbol in backoff_distributions)
        variant_counts = np.zeros(tag_count)
        for variant in {word.lower(), word.title()} - {word}:
            if variant in row_by_word:
                variant_counts += tag_counts[row_by_word[variant]]
        prior = (variant_counts + backoff_distributions[backoff_symbol]) / (
            variant_counts.sum() + 1
        )
        smoothed = (counts + _WORD_PSEUDOCOUNT * prior) / (word_count + _WORD_PSEUDOCOUNT)
        counts[:] = smoothed * word_count

    word_distributions = tag_counts / tag_counts.sum(axis=1, keepdims=True)
    weights = np.vstack([word_distributions, *backoff_distributions.values()]) / tag_prior
    return lk.Categorical(
        weights.T.round(_EMISSION_DECIMALS).clip(_MIN_EMISSION_WEIGHT),
        [*word_counts, *backoff_distributions],
        weights=True,
    )


def _estimate_backoff_distributions(
    word_counts: Counter[str], tag_counts: FloatArray, tag_prior: FloatArray
) -> dict[str, FloatArray]:
    """Estimate P(tag | back-off symbol), to which each distinct rare word contributes weight 1.

    Args:
        word_counts: The frequency of each distinct word.
        tag_counts: The counts of shape ``(len(word_counts), tag_count)``.
        tag_prior: P(tag), with shape ``(tag_count,)``.
    """
    no_weight = np.zeros(len(tag_prior))
    tag_weights: dict[str, FloatArray] = {}
    parent_symbols: dict[str, str | None] = {}
    for (word, word_count), counts in zip(word_counts.items(), tag_counts, strict=True):
        word_weights = counts / word_count if word_count <= _MAX_RARE_WORD_COUNT else no_weight
        parent_symbol = None
        for symbol in _list_backoff_symbols(word):
            tag_weights[symbol] = tag_weights.get(symbol, no_weight) + word_weights
            parent_symbols[symbol] = parent_symbol
            parent_symbol = symbol

    # Insertion order puts each symbol after its parent, whose weight is at least as large.
    distributions: dict[str, FloatArray] = {}
    for symbol, weights in tag_weights.items():
        parent_symbol = parent_symbols[symbol]
        if parent_symbol is None or weights.sum() > _SUFFIX_WEIGHT_THRESHOLD:
            prior = tag_prior if parent_symbol is None else distributions[parent_symbol]
            distributions[symbol] = (weights + _SUFFIX_PSEUDOCOUNT * prior) / (
                weights.sum() + _SUFFIX_PSEUDOCOUNT
            )
    return distributions


def _estimate_transitions(
    states: IntArray, sentence_offsets: IntArray, tag_count: int, order: int
) -> list[FloatArray]:
    """Return one table for each history length from 0 to ``order``.

    Table n < ``order`` applies to word n of a sentence, and the last table to all later words.
    """
    counts_by_order = [
        transitions.count_labelled_transitions(states, sentence_offsets, tag_count, history_length)
        for history_length in range(order + 1)
    ]
    unigram_counts, *ngram_counts = (counts[-1] for counts in counts_by_order)
    ngram_tables = [unigram_counts / unigram_counts.sum()]
    for counts in ngram_counts:
        ngram_tables.append(_interpolate_counts(counts, ngram_tables[-1]))
    initial_counts = counts_by_order[order][:-1]
    initial_tables = map(_interpolate_counts, initial_counts, ngram_tables[:-1], strict=True)
    return [*initial_tables, ngram_tables[-1]]


def _interpolate_counts(counts: FloatArray, prior: FloatArray) -> FloatArray:
    """Normalize the last axis of ``counts``, with Witten-Bell smoothing towards ``prior``."""
    distinct_successor_counts = np.count_nonzero(counts, axis=-1, keepdims=True).clip(1)
    pseudocounts = _HISTORY_PSEUDOCOUNT * distinct_successor_counts
    return (counts + pseudocounts * prior) / (counts.sum(axis=-1, keepdims=True) + pseudocounts)

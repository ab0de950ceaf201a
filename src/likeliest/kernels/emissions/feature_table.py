"""An open-addressing hash table from feature names to indices, with batched lookups.

A ``dict`` lookup in a large model takes a chain of cache misses for each name. This table
prefetches each level for a batch of names, so that the misses overlap.

The table is a uint64 array of 2^k slots. A slot is 0 if empty. Otherwise its high 32 bits are those
of a name's hash, and its low 32 bits are the name's index plus 1.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import IntArray
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.simd import load_eight_bytes, prefetch

PADDING = bytes(16)
"""Follows the last name in a buffer, because names are read in words and copied in vectors."""

_WORD_BYTES = 8
_LOOKUP_BATCH_SIZE = 64
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio
# These are uint64 because Numba converts a mix of signed and unsigned integers to float.
_ONE = np.uint64(1)
_HALF_BITS = np.uint64(32)
_INDEX_MASK = np.uint64(2**32 - 1)


class PackedNames(NamedTuple):
    """UTF-8 strings in one buffer, with one separator byte of any value before each.

    Attributes:
        text: The uint8 buffer, which ends with ``PADDING``.
        separators: ``(names + 1,)``; name n is ``text[separators[n] + 1 : separators[n + 1]]``.
    """

    text: IntArray
    separators: IntArray


@inline
def _load_word(names: PackedNames, offset: int, stop: int) -> np.uint64:
    """Return the bytes from ``offset`` to ``stop``, but at most eight, as one integer."""
    byte_count = min(stop - offset, _WORD_BYTES)
    return load_eight_bytes(names.text, offset) << np.uint64(8 * (_WORD_BYTES - byte_count))


@inline
def _are_names_equal(names: PackedNames, index: int, others: PackedNames, other_index: int) -> bool:
    start = names.separators[index] + 1
    stop = names.separators[index + _ONE]
    shift = others.separators[other_index] - names.separators[index]
    if others.separators[other_index + _ONE] != stop + shift:
        return False
    is_equal = True
    for offset in range(start, stop, _WORD_BYTES):
        other_word = _load_word(others, offset + shift, stop + shift)
        is_equal &= _load_word(names, offset, stop) == other_word
    return is_equal


@kernel
def hash_names(names: PackedNames, seed: int, hashes: IntArray) -> None:
    """Write a 64-bit hash of each name to ``hashes``."""
    for index in range(len(hashes)):
        start = names.separators[index] + 1
        stop = names.separators[index + 1]
        state = np.uint64(seed + stop - start) * _HASH_MULTIPLIER
        for offset in range(start, stop, _WORD_BYTES):
            state = (state ^ _load_word(names, offset, stop)) * _HASH_MULTIPLIER
            state = (state ^ (state >> _HALF_BITS)) * _HASH_MULTIPLIER
        hashes[index] = state ^ (state >> _HALF_BITS)


@kernel
def insert_hashes(hashes: IntArray, slots: IntArray) -> None:
    """Insert distinct names, by linear probing, into an empty table with more slots than names."""
    slot_mask = np.uint64(len(slots) - 1)
    for index in range(len(hashes)):
        slot = hashes[index] & slot_mask
        while slots[slot]:
            slot = (slot + _ONE) & slot_mask
        slots[slot] = (hashes[index] & ~_INDEX_MASK) | np.uint64(index + 1)


@kernel
def find_indices(
    keys: PackedNames, slots: IntArray, queries: PackedNames, hashes: IntArray, indices: IntArray
) -> None:
    """Write the index among ``keys`` of each query, or -1, to ``indices``.

    ``slots`` is the table of ``keys``, and ``hashes`` are those of ``queries``.
    """
    slot_mask = np.uint64(len(slots) - 1)
    for start in range(0, len(indices), _LOOKUP_BATCH_SIZE):
        batch = range(np.uint64(start), np.uint64(min(start + _LOOKUP_BATCH_SIZE, len(indices))))
        for query in batch:
            prefetch(slots, hashes[query] & slot_mask)
        for query in batch:
            prefetch(keys.separators, slots[hashes[query] & slot_mask] & _INDEX_MASK)
        for query in batch:
            prefetch(keys.text, keys.separators[slots[hashes[query] & slot_mask] & _INDEX_MASK] - 1)
        for query in batch:
            slot = hashes[query] & slot_mask
            while slots[slot]:
                has_same_hash = (slots[slot] ^ hashes[query]) <= _INDEX_MASK
                key = (slots[slot] & _INDEX_MASK) - _ONE
                if has_same_hash and _are_names_equal(queries, query, keys, key):
                    break
                slot = (slot + _ONE) & slot_mask
            indices[query] = (slots[slot] & _INDEX_MASK) - _ONE  # An empty slot wraps to -1.

"""Batches of converted sequences, stored as a list or as ranges of one array."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.observations.conversion import DNA, as_sequence
from likeliest.observations.covariates import CovariateSequence
from likeliest.observations.schema import Values


def restore_row_order(step_results: NDArray[Any], row_order: IntArray | None) -> NDArray[Any]:
    """Move each step's result to its row, given a batch's ``row_order``."""
    if row_order is None:
        return step_results
    row_results = np.empty_like(step_results)
    row_results[row_order] = step_results
    return row_results


class Sequences(ABC):
    """A batch whose sequences can be read one at a time or concatenated.

    Attributes:
        lengths: ``(sequences,)`` int64 step counts.
        is_single: The caller passed one sequence, and not a batch that holds one.
        is_padded: The caller passed an array with a row for each sequence.
        row_order: Where ``by=`` grouped interleaved rows, the caller's row for each concatenated
            step; else None.
        keys: The value of ``by=`` for each sequence, or None.
        feature_names: The names of the data frame columns that the values came from, or None.
    """

    lengths: IntArray
    is_single = False
    is_padded = False
    row_order: IntArray | None = None
    keys: list[Hashable] | None = None
    feature_names: tuple[Hashable, ...] | None = None

    @abstractmethod
    def __getitem__(self, index: int) -> Values:
        """Return one sequence."""

    @abstractmethod
    def concatenate(self, indices: IntArray) -> Values | None:
        """Join some sequences, or return None where joining would change what a value means."""

    @abstractmethod
    def concatenate_all(self) -> Values:
        """Join all sequences, in a list if their types differ."""

    def get_offsets(self) -> IntArray:
        """Return the ``(sequences + 1,)`` start of each sequence in ``concatenate_all``."""
        return np.append(0, np.cumsum(self.lengths))

    def restore_row_order(self, step_results: NDArray[Any]) -> NDArray[Any]:
        """Reorder results for the concatenated steps to follow the caller's rows."""
        return restore_row_order(step_results, self.row_order)

    def split_constraint(self, constraint: Any, parameter: str) -> Callable[[int], Any] | None:
        """Make a function from a sequence's index to its part of ``allowed`` or ``forbidden``."""
        if constraint is None:
            return None
        entries = () if isinstance(constraint, Mapping) else as_sequence(constraint)
        if len(entries) != len(self.lengths):
            raise ValueError(
                f"{parameter} must list one entry for each of {len(self.lengths)} sequences"
            )
        if isinstance(entries, np.ndarray) and entries.ndim == 3:
            return lambda index: entries[index, : self.lengths[index]]
        return entries.__getitem__


class SingleSequence(Sequences):
    """One sequence, which the caller did not pass as a batch."""

    is_single = True

    def __init__(self, values: Values) -> None:
        self._values = values
        self.lengths = np.array([len(values)])

    def __getitem__(self, index: int) -> Values:
        return self._values

    def concatenate(self, indices: IntArray) -> Values:
        return self._values

    def concatenate_all(self) -> Values:
        return self._values

    def get_offsets(self) -> IntArray:
        return np.array([0, len(self._values)])


class ListedSequences(Sequences):
    """Sequences that are separate objects."""

    def __init__(self, sequences: list[Values]) -> None:
        self._sequences = sequences
        self._types = set(map(type, sequences))
        self.lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))

    def __getitem__(self, index: int) -> Values:
        return self._sequences[index]

    def concatenate(self, indices: IntArray) -> Values | None:
        parts = list(map(self._sequences.__getitem__, indices.tolist()))
        return _concatenate_alike(parts, self._types)

    def concatenate_all(self) -> Values:
        return concatenate_sequences(self._sequences)


class PackedSequences(Sequences):
    """Sequences that are ranges of one array: concatenated, or with padding between them."""

    def __init__(self, values: NDArray[Any], starts: IntArray, lengths: IntArray) -> None:
        self._values = values
        self.starts = starts
        self.lengths = lengths

    def __getitem__(self, index: int) -> Values:
        return self._values[self.starts[index] :][: self.lengths[index]]

    def concatenate(self, indices: IntArray) -> Values:
        lengths = self.lengths[indices]
        steps = np.repeat(self.starts[indices] - (np.cumsum(lengths) - lengths), lengths)
        steps += np.arange(len(steps))
        if self._values.flags.c_contiguous:  # ``take`` is faster, but copies any other array.
            return self._values.take(steps, axis=0)
        return self._values[steps]

    def concatenate_all(self) -> Values:
        if self.lengths.sum() == len(self._values):
            return self._values
        return self.concatenate(np.arange(len(self.lengths)))


def _concatenate_alike(parts: list[Values], types: set[type]) -> Values | None:
    if types == {np.ndarray}:
        dtype = parts[0].dtype
        if dtype.kind == "U" and all(part.ndim == 1 for part in parts):
            return list(chain.from_iterable(part.tolist() for part in parts))
        with contextlib.suppress(TypeError, ValueError):  # The dtypes or the shapes differ.
            casting: Any = "safe" if dtype.kind in "iuf" else "no"
            return np.concatenate(parts, dtype=dtype, casting=casting)
    elif types <= {list, tuple}:
        return list(chain.from_iterable(parts))
    elif types == {str}:
        return "".join(parts)
    elif types == {bytes}:
        return b"".join(parts)
    elif types == {DNA}:
        return DNA(b"".join(parts))
    elif types == {CovariateSequence}:
        observations = concatenate_sequences([part.observations for part in parts])
        return CovariateSequence(observations, np.concatenate([part.covariates for part in parts]))
    return None


def concatenate_sequences(parts: list[Values]) -> Values:
    """Join sequences without changing the meaning of any value, in a list if their types differ."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) <= 1:
        return parts[0] if parts else []
    types = set(map(type, parts))
    if types == {np.ndarray} and all(part.dtype.kind in "iuf" for part in parts):
        with contextlib.suppress(ValueError):  # The shapes differ.
            return np.concatenate(parts)
    joined = _concatenate_alike(parts, types)
    if joined is not None:
        return joined
    if types & {bytes, DNA}:
        # In a list, a byte would be taken for a number, and ``DNA`` would lose its rules.
        type_names = " and ".join(sorted(cls.__name__ for cls in types))
        raise TypeError(f"a batch cannot mix {type_names}; give all its sequences one type")
    return list(chain.from_iterable(parts))

"""The conversion and validation of the arguments of ``align_ctc`` and ``align_ctc_many``."""

import operator
import reprlib
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.errors import ImpossibleError, InputError
from likeliest.kernels.alignment.matrices import SUPPORTED_DTYPES
from likeliest.kernels.alignment.transcripts import ALL_VALID, WILDCARD, find_invalid_transcript
from likeliest.observations.conversion import as_sequence, convert_array

type Matrix = NDArray[Any]


class Transcripts(NamedTuple):
    """The valid transcripts of a batch. Each fits in its utterance's frames.

    Attributes:
        targets: The int64 targets of all utterances, concatenated. It may hold ``WILDCARD``.
        target_offsets: ``(utterances + 1,)``: where each transcript starts, then the total length.
        frame_offsets: ``(utterances + 1,)``: the same for the frames, without padding.
        blank: The index of the blank token, from 0.
        is_batch: Whether errors name the utterance.
    """

    targets: IntArray
    target_offsets: IntArray
    frame_offsets: IntArray
    blank: int
    is_batch: bool

    def get_targets(self, utterance: int) -> IntArray:
        return self.targets[self.target_offsets[utterance] : self.target_offsets[utterance + 1]]


def convert_matrix(container: Any, parameter: str = "log_probabilities") -> Matrix:
    """Return a ``(frames, vocabulary)`` array that the kernels can read, if possible a view."""
    matrix = _convert_container(container, parameter)
    if matrix.ndim != 2:
        hint = "; align_ctc_many takes a batch" if matrix.ndim == 3 else ""
        raise InputError(
            f"{parameter} must have shape (frames, vocabulary), not {matrix.shape}{hint}"
        )
    if matrix.dtype in SUPPORTED_DTYPES:
        return matrix
    if matrix.dtype.kind not in "iuf":
        raise InputError(f"{parameter} must hold real numbers, not values of dtype {matrix.dtype}")
    return matrix.astype(np.float64)


def convert_matrices(batch: Any, lengths: Any) -> list[Matrix]:
    """Split a padded, concatenated or listed batch into one matrix for each utterance."""
    items = _split_batch(batch, lengths, 2, "log_probabilities", "lengths")
    matrices = [
        convert_matrix(item, f"log_probabilities[{index}]") for index, item in enumerate(items)
    ]
    for index, matrix in enumerate(matrices):
        if matrix.shape[1] != matrices[0].shape[1]:
            raise InputError(
                f"log_probabilities[{index}] has {matrix.shape[1]:,} columns, "
                f"but log_probabilities[0] has {matrices[0].shape[1]:,}"
            )
    return matrices


def validate_transcript(
    targets: Any, frame_count: int, vocabulary_size: int, blank: int
) -> Transcripts:
    """Validate the ``targets`` and ``blank`` arguments of ``align_ctc``."""
    tokens = _convert_integers(targets, "targets").astype(np.int64)
    transcripts = Transcripts(
        tokens,
        np.array((0, len(tokens))),
        np.array((0, frame_count)),
        _resolve_blank(blank, vocabulary_size),
        is_batch=False,
    )
    _check_targets(transcripts, vocabulary_size)
    return transcripts


def validate_transcripts(
    targets: Any, target_lengths: Any, frame_counts: list[int], vocabulary_size: int, blank: int
) -> Transcripts:
    """Validate the ``targets``, ``target_lengths`` and ``blank`` arguments of ``align_ctc_many``.

    It needs only the shape of the log-probabilities, which may therefore be on any device.
    """
    items = _split_batch(targets, target_lengths, 1, "targets", "target_lengths")
    if len(items) != len(frame_counts):
        raise InputError(
            f"targets has {len(items):,} transcripts, "
            f"but log_probabilities has {len(frame_counts):,} utterances"
        )
    parts = [_convert_integers(item, f"targets[{index}]") for index, item in enumerate(items)]
    transcripts = Transcripts(
        np.concatenate([np.empty(0, np.int64), *parts], dtype=np.int64),
        np.array([0, *accumulate(map(len, parts))]),
        np.array([0, *accumulate(frame_counts)]),
        _resolve_blank(blank, vocabulary_size) if parts else 0,
        is_batch=True,
    )
    _check_targets(transcripts, vocabulary_size)
    return transcripts


def _convert_container(container: Any, parameter: str) -> NDArray[Any]:
    if type(container) is np.ndarray:
        return container
    array = convert_array(container, keep_float16=True)
    if array is not None:
        return array
    try:
        return np.asarray(as_sequence(container))
    except TypeError, ValueError:
        raise InputError(
            f"{parameter} must be an array, a tensor or a rectangular list of numbers, "
            f"not {reprlib.repr(container)}"
        ) from None


def _split_batch(
    batch: Any, lengths: Any, item_rank: int, parameter: str, lengths_parameter: str
) -> list[Any]:
    """Return the items of a batch, each with ``item_rank`` axes, without their padding."""
    is_list = isinstance(batch, list | tuple)
    if is_list and (lengths is None or not batch or np.ndim(batch[0]) == item_rank):
        items = list(batch)
    else:
        array = _convert_container(batch, parameter)
        if array.ndim == item_rank and array.dtype != object and lengths is not None:
            offsets = [0, *accumulate(convert_lengths(lengths, lengths_parameter).tolist())]
            if offsets[-1] != len(array):
                raise InputError(
                    f"{lengths_parameter} sums to {offsets[-1]:,}, "
                    f"but the concatenated {parameter} has length {len(array):,}"
                )
            return [array[start:stop] for start, stop in pairwise(offsets)]
        if array.ndim != item_rank + 1 and (array.dtype != object or array.ndim != 1):
            raise InputError(
                f"{parameter} must be a list, a padded {item_rank + 1}-D array, or a concatenated "
                f"{item_rank}-D array with {lengths_parameter}, not an array of shape {array.shape}"
            )
        items = list(array)
    if lengths is None:
        return items
    counts = convert_lengths(lengths, lengths_parameter).tolist()
    if len(counts) != len(items):
        raise InputError(
            f"{lengths_parameter} has {len(counts):,} entries, but {parameter} has {len(items):,}"
        )
    for index, (item, count) in enumerate(zip(items, counts, strict=True)):
        if count > len(item):
            raise InputError(
                f"{lengths_parameter}[{index}] is {count:,}, "
                f"but {parameter}[{index}] has length {len(item):,}"
            )
    return [item[:count] for item, count in zip(items, counts, strict=True)]


def _convert_integers(container: Any, parameter: str) -> IntArray:
    values = _convert_container(container, parameter)
    if values.ndim == 1 and not len(values):
        return np.empty(0, np.int64)
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise InputError(
            f"{parameter} must be a 1-D sequence of integers, not {reprlib.repr(container)}"
        )
    return values


def convert_lengths(container: Any, parameter: str) -> IntArray:
    """Return a 1-D array of integers from 0 up."""
    lengths = _convert_integers(container, parameter)
    if lengths.min(initial=0) < 0:
        index = lengths.argmin()
        raise InputError(f"{parameter}[{index}] must be at least 0, not {lengths[index]}")
    return lengths


def _resolve_blank(blank: int, vocabulary_size: int) -> int:
    try:
        index = operator.index(blank)
    except TypeError:
        raise TypeError(f"blank must be an integer token index, not {blank!r}") from None
    if not -vocabulary_size <= index < vocabulary_size:
        raise InputError(
            f"blank is {index}, but log_probabilities has only {vocabulary_size:,} columns"
        )
    return index % vocabulary_size


def _check_targets(transcripts: Transcripts, vocabulary_size: int) -> None:
    blank = transcripts.blank
    utterance = find_invalid_transcript(
        transcripts.targets,
        transcripts.target_offsets,
        transcripts.frame_offsets,
        vocabulary_size,
        blank,
    )
    if utterance == ALL_VALID:
        return
    tokens = transcripts.get_targets(utterance)
    parameter = f"targets[{utterance}]" if transcripts.is_batch else "targets"
    for index, token in enumerate(tokens.tolist()):
        if token == blank or not (0 <= token < vocabulary_size or token == WILDCARD):
            problem = "the blank" if token == blank else f"not from 0 to {vocabulary_size - 1}"
            hint = "; pass target_lengths if it is padding" if transcripts.is_batch else ""
            raise InputError(f"{parameter}[{index}] is {token}, which is {problem}{hint}")
    frame_count = int(np.diff(transcripts.frame_offsets)[utterance])
    repeat_count = int(np.count_nonzero(tokens[1:] == tokens[:-1]))
    raise ImpossibleError(
        f"the transcript is too long: its {len(tokens):,} targets, with a blank between repeated "
        f"tokens, need {len(tokens) + repeat_count:,} frames, "
        f"but there are {frame_count:,}",
        max(frame_count - 1, 0),
        utterance if transcripts.is_batch else None,
    )

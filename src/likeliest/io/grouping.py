"""Complete sequences from the chunks of a file, for the jobs that cannot stream."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

from likeliest.errors import InputError, StepError
from likeliest.io.chunk import Chunk
from likeliest.io.tables.field_parsers import FieldParser
from likeliest.observations.schema import Values
from likeliest.observations.sequences import concatenate_sequences
from likeliest.observations.state_names import StateResolver, UnknownStateError


def group_sequences(
    chunks: Iterable[Chunk], max_step_count: int = sys.maxsize
) -> list[list[Chunk]]:
    """Return the chunks of each sequence, reading at most ``max_step_count`` observations.

    Raises:
        InputError: There are no observations.
    """
    sequences: list[list[Chunk]] = []
    sequence_by_key: dict[str, list[Chunk]] = {}
    remaining_count = max_step_count
    for chunk in chunks:
        if chunk.starts_sequence or chunk.key not in sequence_by_key:
            sequence_by_key[chunk.key] = []
            sequences.append(sequence_by_key[chunk.key])
        sequence_by_key[chunk.key].append(chunk._replace(values=chunk.values[:remaining_count]))
        remaining_count -= len(chunk.values)
        if remaining_count <= 0:
            break
    if not sequences:
        raise InputError("the input contains no observations")
    return sequences


def concatenate_chunks(chunks: Iterable[Chunk]) -> Values:
    """Concatenate the observations of some chunks."""
    return concatenate_sequences([chunk.values for chunk in chunks])


def get_sequence_lengths(sequences: list[list[Chunk]]) -> list[int]:
    """Return the number of steps in each sequence."""
    return [sum(len(chunk.values) for chunk in sequence) for sequence in sequences]


def _locate_step(chunks: Iterable[Chunk], step: int) -> str:
    for chunk in chunks:
        if step < len(chunk.values):
            return chunk.locate(step)
        step -= len(chunk.values)
    return "the end"


def locate_error(error: StepError, sequences: list[list[Chunk]]) -> InputError:
    """Convert an error at a step of one of ``sequences`` to one that names the file location."""
    return InputError(f"{_locate_step(sequences[error.sequence or 0], error.step)}: {error.reason}")


def read_labels(
    sequences: list[list[Chunk]], column: int, parser: FieldParser, states: Sequence[Hashable]
) -> list[Hashable]:
    """Return the known state of each step of the concatenated sequences, or None if unknown.

    Args:
        sequences: The chunks of each sequence.
        column: The index of the column of labels.
        parser: Identifies missing markers. ``None`` is a label, and not a marker.
        states: The model's state names. If empty, the labels define the states, and those that
            differ only in letter case take their most common spelling.

    Raises:
        InputError: A label is not one of ``states``.
    """
    chunks = list(chain.from_iterable(sequences))
    texts = [row[column].strip() for chunk in chunks for row in chunk.get_rows()]
    counts = Counter(texts)
    spellings = {_fold_case(text): text for text, _ in reversed(counts.most_common())}
    resolver = StateResolver(states, accepts_indices=False)
    state_by_text: dict[str, Hashable] = {}
    for text in counts:
        is_missing = parser.is_missing(text) and text.casefold() != "none"
        if not states:
            state_by_text[text] = None if is_missing else spellings[_fold_case(text)]
            continue
        try:
            state_by_text[text] = states[resolver.resolve_text(text)]
        except UnknownStateError as error:
            if not is_missing:
                raise InputError(f"{_locate_step(chunks, texts.index(text))}: {error}") from None
            state_by_text[text] = None
    return list(map(state_by_text.__getitem__, texts))


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()

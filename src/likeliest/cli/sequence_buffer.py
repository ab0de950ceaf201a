"""Buffering of chunks, for the decoders that need a complete sequence."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from likeliest.array_types import IntArray
from likeliest.io.chunk import Chunk
from likeliest.io.grouping import concatenate_chunks
from likeliest.io.writers import SequenceWriter
from likeliest.observations.schema import Values


class BufferedSequence(NamedTuple):
    """The chunks of one sequence."""

    key: str
    chunks: list[Chunk]

    def concatenate_values(self) -> Values:
        return concatenate_chunks(self.chunks)

    def locate(self, step: int) -> str:
        """Describe the location in the file of the observation at ``step``."""
        for chunk in self.chunks:
            if step < len(chunk.values):
                return chunk.locate(step)
            step -= len(chunk.values)
        return f"the end of {self.key or 'the input'}"

    def write_states(self, writer: SequenceWriter, states: IntArray) -> None:
        """Give a writer each chunk with its states, and close it."""
        start = 0
        for chunk in self.chunks:
            writer.add_chunk(chunk)
            if len(chunk.values):
                writer.write(states[start : start + len(chunk.values)])
            start += len(chunk.values)
        writer.close()


class SequenceBuffer:
    """Groups chunks by key until their sequences are complete."""

    def __init__(self) -> None:
        self._sequences: dict[str, BufferedSequence] = {}

    def add_chunk(self, chunk: Chunk) -> list[BufferedSequence]:
        """Add a chunk, and return the earlier sequences if it starts a new record."""
        completed = self.pop_sequences() if chunk.starts_sequence else []
        self._sequences.setdefault(chunk.key, BufferedSequence(chunk.key, [])).chunks.append(chunk)
        return completed

    def pop_sequences(self) -> list[BufferedSequence]:
        """Remove and return all sequences, in order of first appearance."""
        sequences = list(self._sequences.values())
        self._sequences.clear()
        return sequences


def iterate_complete_sequences(chunks: Iterable[Chunk]) -> Iterator[BufferedSequence]:
    """Yield each sequence as soon as it is complete."""
    buffer = SequenceBuffer()
    for chunk in chunks:
        yield from buffer.add_chunk(chunk)
    yield from buffer.pop_sequences()

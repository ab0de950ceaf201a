"""Writers that retain a sequence for a later pass: for a plot, or for the row order."""

from array import array
from collections.abc import Iterable
from itertools import chain
from typing import Any, override

import numpy as np

import likeliest as lk
from likeliest.array_types import FloatArray, IntArray
from likeliest.io.chunk import Chunk
from likeliest.io.grouping import concatenate_chunks
from likeliest.io.writers import RowWriter, SequenceWriter
from likeliest.models.base import Model
from likeliest.observations.covariates import get_observations


class BufferedSequenceWriter(SequenceWriter):
    """Retains the chunks and the states of a sequence, and forwards them to another writer."""

    def __init__(self, writer: SequenceWriter, model: Model) -> None:
        self._writer = writer
        self._model = model
        self._chunks: list[Chunk] = []
        self._state_groups: list[IntArray] = []

    @override
    def add_chunk(self, chunk: Chunk) -> None:
        self._chunks.append(chunk)
        self._writer.add_chunk(chunk)

    @override
    def write(self, states: IntArray, statistics: FloatArray | None = None) -> None:
        self._state_groups.append(states)
        self._writer.write(states, statistics)

    @override
    def close(self) -> None:
        self._writer.close()

    @override
    def abort(self) -> None:
        self._writer.abort()

    def save_plot(self, file: str, default_title: str) -> None:
        """Plot the completed sequence. Its key, if it has one, is the title."""
        chunks = self._chunks
        path = lk.Path(np.concatenate(self._state_groups), 0.0, self._model.names)
        times = list(chain.from_iterable(chunk.spans[0] for chunk in chunks if chunk.spans))
        title = chunks[0].key or default_title
        lk.plot(
            get_observations(concatenate_chunks(chunks)),
            path,
            file,
            times=times or None,
            title=title,
        )


class RecordedStates:
    """The states of a file whose sequences interleave, for a second pass that keeps the row order.

    The attributes are in the order of commitment. ``statistics`` has the same number of values for
    each row, which may be none.
    """

    def __init__(self) -> None:
        self.row_indices = array("q")
        self.states: list[Any] = []
        self.statistics = array("d")

    def write_in_row_order(self, chunks: Iterable[Chunk], writer: RowWriter[Any]) -> None:
        """Write the rows of ``chunks``, a second reading of the file, with their states."""
        order = np.argsort(self.row_indices)
        states = np.array(self.states, np.int32)[order]
        statistics = None
        if self.statistics:
            statistics = np.frombuffer(self.statistics).reshape(len(order), -1)[order]
        pending_rows: dict[int, Any] = {}
        start = 0
        for chunk in chunks:
            pending_rows.update(zip(chunk.order, writer.extract_rows(chunk), strict=True))
            stop = start
            # Rows appended to the file since the first pass have no state.
            while stop in pending_rows and stop < len(states):
                stop += 1
            if stop > start:
                writer.write_rows(
                    list(map(pending_rows.pop, range(start, stop))),
                    states[start:stop],
                    None if statistics is None else statistics[start:stop],
                )
            start = stop


class StateRecorder(SequenceWriter):
    """Adds the states of one sequence to a ``RecordedStates`` instead of writing them."""

    def __init__(self, recorded: RecordedStates) -> None:
        self._recorded = recorded
        self._pending_row_indices: list[int] = []

    @override
    def add_chunk(self, chunk: Chunk) -> None:
        self._pending_row_indices.extend(chunk.order)

    @override
    def write(self, states: IntArray, statistics: FloatArray | None = None) -> None:
        self._recorded.row_indices.extend(self._pending_row_indices[: len(states)])
        del self._pending_row_indices[: len(states)]
        self._recorded.states += states.tolist()
        if statistics is not None:
            self._recorded.statistics.frombytes(statistics.tobytes())

    @override
    def close(self) -> None:
        self._pending_row_indices.clear()

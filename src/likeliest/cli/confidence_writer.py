"""The posteriors of decoded states, for a sequence that need not fit in memory."""

import os
import pickle
import tempfile
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from typing import Any, override

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.forward_backward.corpus import Corpus
from likeliest.forward_backward.driver import ForwardBackward
from likeliest.forward_backward.posteriors import OccupancyAccumulator
from likeliest.io.chunk import Chunk
from likeliest.io.writers import SequenceWriter
from likeliest.models.base import Model
from likeliest.observations.sequences import concatenate_sequences
from likeliest.runtime.thread_pool import get_thread_count

_MAX_RESIDENT_BYTES = 2**23
_RECORD_STEPS = 2**14
_CONFIDENCE_BYTES = 8


class _SpooledFile:
    """Thread-safe random access to bytes that move to a temporary file once they are many."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_RESIDENT_BYTES, prefix="likeliest-")  # noqa: SIM115
        self._lock = threading.Lock()

    def get_size(self) -> int:
        with self._lock:
            return self._file.seek(0, os.SEEK_END)

    def write_bytes(self, offset: int, content: bytes) -> None:
        try:
            with self._lock:
                self._file.seek(offset)
                self._file.write(content)
                self._file.flush()
        except OSError as error:
            raise OSError(
                error.errno,
                f"--confidence keeps a long sequence in a temporary file in {tempfile.tempdir}, "
                f"and writing it failed ({error.strerror}); point TMPDIR at another disk",
            ) from None

    def read_bytes(self, offset: int, byte_count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(byte_count)

    def close(self) -> None:
        self._file.close()


class _SpooledSteps:
    """Items for consecutive ranges of steps, which are merged into records of a file.

    Args:
        file: The file, which other instances may share.
        merge: Makes a record from a list of items. For slicing, it must concatenate them.
    """

    def __init__(self, file: _SpooledFile, merge: Callable[[list[Any]], Any]) -> None:
        self._file = file
        self._merge = merge
        self._items: list[Any] = []
        self._step_count = 0
        self._record_steps = [0]  # where each record starts, and then where the last stops
        self._extents: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return self._step_count

    def append(self, item: Any, step_count: int) -> None:
        self._items.append(item)
        self._step_count += step_count
        if self._step_count - self._record_steps[-1] >= _RECORD_STEPS:
            self.flush()

    def flush(self) -> None:
        """Write the appended items, which makes them readable."""
        if self._items:
            content = pickle.dumps(self._merge(self._items), protocol=5)
            offset = self._file.get_size()
            self._file.write_bytes(offset, content)
            self._extents.append((offset, len(content)))
            self._record_steps.append(self._step_count)
            self._items = []

    def _read_record(self, index: int) -> Any:
        # The file has no name, so it holds only what this process wrote.
        return pickle.loads(self._file.read_bytes(*self._extents[index]))

    def iterate_records(self) -> Iterator[Any]:
        return map(self._read_record, range(len(self._extents)))

    def __getitem__(self, steps: slice) -> Any:
        start, stop, _ = steps.indices(self._step_count)
        limits = self._record_steps
        indices = range(bisect_right(limits, start) - 1, bisect_left(limits, stop))
        return self._merge(
            [
                self._read_record(index)[max(start - limits[index], 0) : stop - limits[index]]
                for index in indices
            ]
        )


class _ConfidenceAccumulator(OccupancyAccumulator):
    """Writes the posterior of each step's state to the end of a file."""

    def __init__(self, model: Model, states: _SpooledSteps, file: _SpooledFile) -> None:
        super().__init__(model, model.trellis.expansion.model_state_count)
        self._states = states
        self._file = file
        self._offset = file.get_size()

    @override
    def accumulate(self, start: int, stop: int, occupancy: FloatArray, /) -> int:
        confidences = occupancy[np.arange(stop - start), self._states[start:stop]]
        self._file.write_bytes(self._offset + start * _CONFIDENCE_BYTES, confidences.tobytes())
        return 0

    def read_confidences(self, start: int, stop: int) -> FloatArray:
        offset = self._offset + start * _CONFIDENCE_BYTES
        return np.frombuffer(self._file.read_bytes(offset, (stop - start) * _CONFIDENCE_BYTES))


class ConfidenceWriter(SequenceWriter):
    """Withholds a sequence until its end, then forwards it with the posterior of each state.

    A long sequence waits in a temporary file, from which forward-backward reads it block by block.
    """

    def __init__(self, writer: SequenceWriter, model: Model, threads: int | None) -> None:
        self._writer = writer
        self._model = model
        self._threads = threads
        self._state_dtype = np.min_scalar_type(model.trellis.expansion.model_state_count)
        self._file = _SpooledFile()
        self._chunks = _SpooledSteps(self._file, list)
        self._values = _SpooledSteps(self._file, concatenate_sequences)
        self._states = _SpooledSteps(self._file, np.concatenate)
        self._is_forwarded = False

    @override
    def add_chunk(self, chunk: Chunk) -> None:
        step_count = len(chunk.values)
        self._chunks.append(self._writer.detach_chunk(chunk), step_count)
        self._values.append(self._model.convert_observations(chunk.values), step_count)

    @override
    def write(self, states: IntArray, statistics: FloatArray | None = None) -> None:
        for start in range(0, len(states), _RECORD_STEPS):
            part = states[start : start + _RECORD_STEPS]
            self._states.append(part.astype(self._state_dtype), len(part))

    @override
    def close(self) -> None:
        self._flush_records()
        if step_count := len(self._states):
            values: Any = self._values
            corpus = Corpus(self._model, values, np.array([0, step_count]))
            accumulator = _ConfidenceAccumulator(self._model, self._states, self._file)
            forward_backward = ForwardBackward(get_thread_count(self._threads))
            if self._model.trellis.logit is None:
                forward_backward(corpus, accumulator)
            else:  # The scaled implementation needs all covariates in memory.
                forward_backward.run_log_space(corpus, accumulator)
            self._forward(accumulator.read_confidences)
        self._file.close()
        self._writer.close()

    @override
    def abort(self) -> None:
        """Forward the committed states with empty confidences, which need the complete sequence."""
        if not self._is_forwarded and len(self._states):
            self._flush_records()
            self._forward(lambda start, stop: np.full(stop - start, np.nan))
        self._file.close()
        self._writer.abort()

    def _flush_records(self) -> None:
        for steps in (self._chunks, self._values, self._states):
            steps.flush()

    def _forward(self, get_confidences: Callable[[int, int], FloatArray]) -> None:
        self._is_forwarded = True
        start = 0
        for chunks in self._chunks.iterate_records():
            stop = min(start + sum(len(chunk.values) for chunk in chunks), len(self._states))
            if stop > start:
                for chunk in chunks:
                    self._writer.add_chunk(chunk)
                states = self._states[start:stop].astype(np.int32)
                self._writer.write(states, get_confidences(start, stop)[:, None])
            start = stop

"""Collects whole sequences from a file, and decodes them in batches on a GPU."""

from collections.abc import Callable
from typing import Any

import likeliest as lk
from likeliest.cli.sequence_buffer import BufferedSequence, SequenceBuffer
from likeliest.errors import InputError, StepError
from likeliest.io.chunk import Chunk
from likeliest.io.writers import SequenceWriter
from likeliest.models.base import Model

# Complete records are decoded once they have this many steps, which bounds the host's memory.
_BATCH_STEP_COUNT = 2**24


class DeviceDispatcher:
    """Buffers each sequence until it is complete, and passes its decoded states to its writer.

    Args:
        model: The model.
        decode_options: The keyword arguments of ``decode_many``, including ``device``.
        make_writer: Makes the writer of the sequence with a given key.
        report_restart: Receives the location of each restart.
    """

    def __init__(
        self,
        model: Model,
        decode_options: dict[str, Any],
        make_writer: Callable[[str], SequenceWriter],
        report_restart: Callable[[str], None],
    ) -> None:
        self._model = model
        self._decode_options = decode_options
        self._make_writer = make_writer
        self._report_restart = report_restart
        self._buffer = SequenceBuffer()
        self._batch: list[BufferedSequence] = []
        self._step_count = 0
        # An absent device or an unsupported model is reported before the input is read.
        lk.decode_many(model, [], **decode_options)

    def push_chunk(self, chunk: Chunk) -> None:
        """Add a chunk to its sequence."""
        if completed := self._buffer.add_chunk(chunk):
            self._batch += completed
            if self._step_count >= _BATCH_STEP_COUNT:
                self._decode_batch()
        self._step_count += len(chunk.values)

    def close(self) -> None:
        """Decode and write the remaining sequences, at the end of the input."""
        self._batch += self._buffer.pop_sequences()
        self._decode_batch()

    def _decode_batch(self) -> None:
        values = [sequence.concatenate_values() for sequence in self._batch]
        try:
            paths = lk.decode_many(self._model, values, **self._decode_options)
        except StepError as error:
            location = self._batch[error.sequence or 0].locate(error.step)
            raise InputError(f"{location}: {error.reason}") from None
        for sequence, path in zip(self._batch, paths, strict=True):
            for step in path.breaks:
                self._report_restart(f"started a new path at {sequence.locate(step)}")
            sequence.write_states(self._make_writer(sequence.key), path.states)
        self._batch = []
        self._step_count = 0

    def abort(self) -> None:
        """Do nothing, since no state is committed before its sequence is complete."""

"""The scores of the pending steps, kept so that a forced commit can decode them again."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts import Block
from likeliest.models.base import Model
from likeliest.observations.conversion import get_identity_rows
from likeliest.runtime.spill_buffer import SpillBuffer, get_chunk_bytes

# The memory that the Python objects of one record take.
_RECORD_OVERHEAD_BYTES = 400
# A score table with more than this many rows beyond twice the steps is reduced to the rows in use.
_MAX_UNUSED_ROWS = 16

# A block without the parts that its model holds: its first step, its stop step, a snapshot of its
# transitions, its emission indices, its score table (None for the model's) and its row indices.
# It is a plain tuple because every push makes one.
type _Record = tuple[int, int, Any, IntArray, FloatArray | None, IntArray]


class ReplayBuffer:
    """The blocks that cover the pending steps, oldest first.

    Attributes:
        needs_flush: The recent records exceed a chunk. Writing to disk can fail, so the owner
            calls ``flush_records`` before it changes anything else, and ``append`` never does.
    """

    __slots__ = (
        "_chunk_bytes",
        "_memory_limit",
        "_model",
        "_older_records",
        "_recent_bytes",
        "_recent_records",
        "needs_flush",
    )

    def __init__(self, model: Model, memory_limit: int) -> None:
        self._model = model
        self._memory_limit = memory_limit
        self._chunk_bytes = get_chunk_bytes(memory_limit)
        self._older_records: SpillBuffer[deque[_Record]] | None = None
        self._recent_records: deque[_Record] = deque()
        self._recent_bytes = 0
        self.needs_flush = False

    def copy(self) -> ReplayBuffer:
        """Return an independent buffer that shares the records."""
        clone = ReplayBuffer(self._model, self._memory_limit)
        clone._older_records = None if self._older_records is None else self._older_records.copy()
        clone._recent_records = self._recent_records.copy()
        clone._recent_bytes = self._recent_bytes
        clone.needs_flush = self.needs_flush
        return clone

    def append(
        self, committed_count: int, first_step: int, block: Block, start: int, stop: int
    ) -> None:
        """Record rows ``start`` to ``stop`` of a block, which begin at ``first_step``.

        Steps before ``committed_count`` are dropped, whether recorded earlier or now.
        """
        records = self._recent_records
        stop_step = first_step + stop - start
        if committed_count >= first_step:
            records.clear()
            self._recent_bytes = 0
            self._older_records = None
            if committed_count >= stop_step:
                return
            start += committed_count - first_step
            first_step = committed_count
        else:
            while records and records[0][1] <= committed_count:
                records.popleft()
            if self._older_records is not None:
                self._older_records.drop_before(committed_count)
        transitions, emission_indices, table, row_indices = block
        if stop - start < len(row_indices):
            row_indices = row_indices[start:stop].copy()
        snapshot, byte_count = self._model.trellis.snapshot_transitions(transitions, start, stop)
        byte_count += _RECORD_OVERHEAD_BYTES + row_indices.nbytes
        private_table = None
        if table is not self._model.shared_table:
            private_table = table
            if len(table) > 2 * len(row_indices) + _MAX_UNUSED_ROWS:
                private_table = table.take(row_indices, axis=0)
                row_indices = get_identity_rows(len(row_indices))
            byte_count += private_table.nbytes
        records.append(
            (first_step, stop_step, snapshot, emission_indices, private_table, row_indices)
        )
        self._recent_bytes += byte_count
        self.needs_flush = self._recent_bytes > self._chunk_bytes

    def flush_records(self) -> None:
        """Move the recent records to the spill buffer, which enforces the memory limit."""
        if records := self._recent_records:
            if self._older_records is None:
                self._older_records = SpillBuffer(self._memory_limit)
            self._older_records.append(records[0][0], records[-1][1], records, self._recent_bytes)
        self._recent_records = deque()
        self._recent_bytes = 0
        self.needs_flush = False

    def shrink(self) -> None:
        """Flush now if a large push has left more than the memory limit in the recent records."""
        if self.needs_flush and self._recent_bytes > self._memory_limit:
            self.flush_records()

    def iterate_blocks(self, start_step: int) -> Iterator[tuple[Block, int]]:
        """Yield each block that has steps from ``start_step`` on, with the first such row."""
        model = self._model
        for record in self._iterate_records():
            first_step, stop_step, snapshot, emission_indices, table, row_indices = record
            if stop_step > start_step:
                table = model.shared_table if table is None else table
                assert table is not None
                transitions = model.trellis.restore_transitions(snapshot)
                block = Block(transitions, emission_indices, table, row_indices)
                yield block, max(start_step - first_step, 0)

    def _iterate_records(self) -> Iterator[_Record]:
        if self._older_records is not None:
            for _, _, records in self._older_records.iterate_items():
                yield from records
        yield from self._recent_records

"""The backpointers of the pending steps."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from likeliest.array_types import IntArray
from likeliest.kernels.viterbi.survivor_tree import RecentSteps
from likeliest.kernels.viterbi.traceback import trace_back
from likeliest.runtime.spill_buffer import SpillBuffer, get_chunk_bytes

# The least free capacity of a new array, so that small pushes seldom reallocate.
_MIN_FREE_ELEMENTS = 512
_MIN_FREE_ROWS = 8
# Free rows beyond this many, plus a multiple of the pending steps, are returned to the allocator.
_MAX_IDLE_ROWS = 1024


class BackpointerBuffer:
    """One row for each pending step, of shape ``(width, channels)``.

    Element ``[j, 0]`` of the row of step t is the index at step t - 1 on the best path into index
    j. The owner may keep other data in further channels. Kernels append rows to ``recent``. When
    that array is full, its pending rows move to a larger one or, if they are many, to a
    ``SpillBuffer``. A pending row is never overwritten, so copies share the arrays.

    Attributes:
        recent: The rows from step ``recent.first_step`` on.
        stop_step: The first step for which ``recent`` has no capacity.
    """

    __slots__ = ("_memory_limit", "_older_rows", "recent", "stop_step")

    def __init__(
        self, row_shape: tuple[int, int], dtype: DTypeLike, memory_limit: int, first_step: int = 0
    ) -> None:
        self._memory_limit = memory_limit
        self._older_rows: SpillBuffer[IntArray] | None = None
        self._set_recent_rows(np.empty((0, *row_shape), dtype), first_step)

    def _set_recent_rows(self, rows: IntArray, first_step: int) -> None:
        self.recent = RecentSteps(rows, np.empty(len(rows), np.int32), first_step)
        self.stop_step = first_step + len(rows)

    def copy(self) -> BackpointerBuffer:
        """Return a snapshot. Only one of the two buffers may be appended to afterwards."""
        clone = BackpointerBuffer.__new__(BackpointerBuffer)
        clone._memory_limit = self._memory_limit
        clone._older_rows = None if self._older_rows is None else self._older_rows.copy()
        clone.recent = self.recent
        clone.stop_step = self.stop_step
        return clone

    def reallocate(
        self, committed_count: int, step_count: int, free_rows: int, width: int | None = None
    ) -> None:
        """Drop the committed rows, and provide at least ``free_rows`` after step ``step_count``.

        ``width`` widens the new rows. Rows that have left ``recent`` keep their width.
        """
        old_rows, _, old_first_step = self.recent
        _, old_width, channel_count = old_rows.shape
        width = width or old_width
        first_step = max(committed_count, old_first_step)
        pending_rows = old_rows[first_step - old_first_step : step_count - old_first_step]
        if pending_rows.nbytes > get_chunk_bytes(self._memory_limit):
            is_mostly_used = len(pending_rows) > 0.8 * len(old_rows)
            self._spill_rows(first_step, pending_rows if is_mostly_used else pending_rows.copy())
            first_step = step_count
            pending_rows = pending_rows[:0]
        free_rows = max(free_rows, _MIN_FREE_ELEMENTS // width, _MIN_FREE_ROWS)
        rows = np.empty((2 * len(pending_rows) + free_rows, width, channel_count), old_rows.dtype)
        rows[: len(pending_rows), :old_width] = pending_rows
        if width > old_width:
            rows[: len(pending_rows), old_width:] = 0
        self._set_recent_rows(rows, first_step)

    def _spill_rows(self, first_step: int, rows: IntArray) -> None:
        if self._older_rows is None:
            self._older_rows = SpillBuffer(self._memory_limit)
        self._older_rows.append(first_step, first_step + len(rows), rows, rows.nbytes)

    def shrink(self, committed_count: int, step_count: int) -> None:
        """Reallocate if a large push has left ``recent`` mostly unused or above the limit."""
        pending_rows = step_count - max(committed_count, self.recent.first_step)
        rows = self.recent.backpointers
        if self.stop_step - step_count > 4 * pending_rows + _MAX_IDLE_ROWS or (
            rows.nbytes > self._memory_limit and len(rows) > _MAX_IDLE_ROWS
        ):
            self.reallocate(committed_count, step_count, 0)

    def append_segments(
        self, committed_count: int, first_step: int, backpointers: IntArray, state_count: int
    ) -> None:
        """Append the pending rows of a ``(rows, states, segments)`` table from ``first_step``.

        Row r of segment s is step ``first_step + s * rows + r``.
        """
        segment_length, _, segment_count = backpointers.shape
        step = max(committed_count, first_step)
        stop_step = first_step + segment_length * segment_count
        if committed_count >= first_step:  # No earlier row is pending.
            self._set_recent_rows(np.empty_like(self.recent.backpointers), step)
        if stop_step > self.stop_step:
            self.reallocate(committed_count, step, stop_step - step)
        while step < stop_step:
            segment, segment_row = divmod(step - first_step, segment_length)
            row_count = segment_length - segment_row
            row = step - self.recent.first_step
            self.recent.backpointers[row : row + row_count, :state_count, 0] = backpointers[
                segment_row:, :state_count, segment
            ]
            step += row_count

    def append_rows(self, first_step: int, rows: IntArray) -> None:
        """Fill an empty buffer with ``(steps, width or less, channels)`` rows, chunk by chunk."""
        _, width, channel_count = self.recent.backpointers.shape
        row_bytes = width * channel_count * self.recent.backpointers.itemsize
        chunk_rows = get_chunk_bytes(self._memory_limit) // row_bytes + 1
        for start in range(0, len(rows), chunk_rows):
            chunk = rows[start : start + chunk_rows]
            self.reallocate(first_step, first_step + start, len(chunk))
            row = first_step + start - self.recent.first_step
            destination = self.recent.backpointers[row : row + len(chunk)]
            destination[:, : chunk.shape[1]] = chunk
            destination[:, chunk.shape[1] :] = 0

    def drop_before(self, committed_count: int) -> None:
        """Discard the rows of committed steps that have left ``recent``."""
        if committed_count >= self.recent.first_step:
            self._older_rows = None
        elif self._older_rows is not None:
            self._older_rows.drop_before(committed_count)

    def iterate_chunks_reversed(self, start: int, stop: int) -> Iterator[tuple[int, IntArray]]:
        """Yield the rows of steps ``start`` to ``stop`` as ``(first step, rows)``, newest first."""
        rows, _, first_step = self.recent
        if stop > max(start, first_step):
            chunk_start = max(start, first_step)
            yield chunk_start, rows[chunk_start - first_step : stop - first_step]
        if self._older_rows is not None and start < min(stop, first_step):
            for first_step, stop_step, rows in self._older_rows.iterate_items_reversed(stop):
                if stop_step <= start:
                    return
                chunk_start = max(start, first_step)
                yield chunk_start, rows[chunk_start - first_step : stop - first_step]

    def trace_back(self, start: int, last_index: int, path: IntArray) -> None:
        """Fill ``path``, which begins at step ``start``, backwards from ``last_index``.

        With a second channel, ``path`` receives that channel's element for each index.
        """
        index = last_index
        for first_step, rows in self.iterate_chunks_reversed(start, start + len(path)):
            indices = path[first_step - start :][: len(rows)]
            index = trace_back(rows, 0, len(rows), index, indices, False)
            if rows.shape[2] > 1:
                indices[:] = rows[np.arange(len(rows)), indices, 1]

    def get_rows(self, start: int, stop: int, width: int) -> IntArray:
        """Copy steps ``start`` to ``stop`` into one ``(steps, width, channels)`` array."""
        recent_rows = self.recent.backpointers
        result = np.zeros((stop - start, width, recent_rows.shape[2]), recent_rows.dtype)
        for first_step, rows in self.iterate_chunks_reversed(start, stop):
            result[first_step - start :][: len(rows), : rows.shape[1]] = rows[:, :width]
        return result

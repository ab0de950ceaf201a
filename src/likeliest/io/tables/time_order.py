"""Checking and sorting of a table's rows by its time column, separately for each key."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import InputError
from likeliest.io.tables.field_parsers import MAX_SHOWN_CHARACTERS
from likeliest.io.tables.options import Notify, TableOptions
from likeliest.io.tables.rows import RowBatch
from likeliest.io.tables.timestamps import TimeFormat, make_time_formats

_SORTED_BATCH_ROWS = 2**14


class _OrderTracker:
    """Tracks the direction of time under one format.

    Attributes:
        has_forward_step: Whether a row is later than the previous row of its key.
        first_backward_step: The batch and the index of the first row that is earlier, or None.
    """

    def __init__(self, time_format: TimeFormat) -> None:
        self._format = time_format
        self._last_time_by_key: dict[str | None, Any] = {}
        self.has_forward_step = False
        self.first_backward_step: tuple[RowBatch, int] | None = None

    def parse_times(self, batch: RowBatch, column: int) -> NDArray[Any]:
        """Return the times of a batch's rows, up to the first one that does not fit the format."""
        if (numbers := batch.get_times(column)) is not None:
            if not self._format.is_numeric:
                return numbers[:0]
            if numbers.dtype.kind != "f":
                return numbers
            is_invalid = np.isnan(numbers)
            return numbers[: is_invalid.argmax()] if is_invalid.any() else numbers
        times: list[Any] = []
        with contextlib.suppress(ValueError, OverflowError):
            times.extend(map(self._format.parse, batch.get_column(column)))
        return np.array(times) if self._format.is_numeric else np.fromiter(times, object)

    def update(self, batch: RowBatch, times: NDArray[Any], keys: Sequence[str] | None) -> None:
        """Compare each time with the previous time of the same key."""
        last_times = self._last_time_by_key
        if keys is None:
            series = np.concatenate([[last_times.get(None, times[0])], times])
            previous, times = series[:-1], series[1:]  # contiguous, and so faster to compare
            last_times[None] = times[-1]
        else:
            previous_times = []
            for key, time in zip(keys, times.tolist(), strict=False):
                previous_times.append(last_times.get(key, time))
                last_times[key] = time
            previous = np.array(previous_times, object)
        self.has_forward_step = self.has_forward_step or bool((times > previous).any())
        if self.first_backward_step is None and (is_backward := times < previous).any():
            self.first_backward_step = batch, int(is_backward.argmax())


class TimeOrder:
    """Delivers a table's rows in ascending time for each key. Ties keep their order.

    Args:
        time_column: The index of the time column.
        key_column: The index of the key column, or None.
        options: Supplies ``sort`` and ``decimal``.
        notify: Receives the notice that the times have an unknown format.
        is_live: Whether the table is a pipe, whose rows cannot be buffered for sorting.
    """

    def __init__(
        self,
        time_column: int,
        key_column: int | None,
        options: TableOptions,
        notify: Notify,
        *,
        is_live: bool,
    ) -> None:
        if options.sort and is_live:
            raise InputError("--sort needs a file, but the input is a pipe")
        self._time_column = time_column
        self._key_column = key_column
        self._sorts = bool(options.sort)
        self._notify = notify
        self._is_live = is_live
        self._trackers = list(map(_OrderTracker, make_time_formats(options.decimal)))

    def order_batches(self, batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
        """Yield the rows of non-empty batches. They are buffered only while they may need sorting.

        Raises:
            InputError: A time is invalid, or steps backward in a table that is not newest first.
        """
        buffered: list[RowBatch] = []
        is_streaming = self._is_live
        for index, batch in enumerate(batches):
            valid_count = self._track_batch(batch)
            if index == valid_count == 0 and not self._sorts:
                self._notify(
                    f"{self._describe_time(batch, 0)} has an unknown format, so the order of the "
                    "rows is not checked"
                )
                yield from chain([batch], batches)
                return
            may_be_descending = any(not tracker.has_forward_step for tracker in self._trackers)
            is_streaming = not self._sorts and (is_streaming or not may_be_descending)
            if is_streaming and (step := self._find_backward_step(batch)):
                if step[0] is batch and step[1] and not buffered:
                    yield batch.take(range(step[1]))
                raise self._make_backward_error(*step)
            if valid_count < len(batch):
                if is_streaming and valid_count and not buffered:
                    yield batch.take(range(valid_count))
                raise InputError(
                    f"{self._describe_time(batch, valid_count)} is not a number or a date in the "
                    "format of the other rows; --no-sort keeps the rows' order without checking it"
                )
            buffered.append(batch)
            if is_streaming:
                yield from buffered
                buffered.clear()
        if any(tracker.first_backward_step is None for tracker in self._trackers):
            yield from buffered
        else:
            yield from self._sort_rows(type(buffered[0]).concatenate(buffered))

    def _track_batch(self, batch: RowBatch) -> int:
        """Keep and update the formats that fit the most leading rows, and return that count."""
        all_times = [tracker.parse_times(batch, self._time_column) for tracker in self._trackers]
        valid_count = max(map(len, all_times))
        keys = self._get_keys(batch)
        trackers, self._trackers = self._trackers, []
        for tracker, times in zip(trackers, all_times, strict=True):
            if len(times) == valid_count:
                self._trackers.append(tracker)
                if valid_count:
                    tracker.update(batch, times, keys)
        return valid_count

    def _get_keys(self, batch: RowBatch) -> list[str] | None:
        if self._key_column is None:
            return None
        return list(map(str.strip, batch.get_column(self._key_column)))

    def _find_backward_step(self, batch: RowBatch) -> tuple[RowBatch, int] | None:
        """Return the row at which the last format that was ascending fails, or None."""
        steps = []
        for tracker in self._trackers:
            if tracker.first_backward_step is None:
                return None
            steps.append(tracker.first_backward_step)
        return max(steps, key=lambda step: (step[0] is batch, step[1]))

    def _describe_time(self, batch: RowBatch, row: int) -> str:
        time = batch.get_column(self._time_column)[row].strip()
        return f"{batch.locate(row)}: the time {time[:MAX_SHOWN_CHARACTERS]!r}"

    def _make_backward_error(self, batch: RowBatch, row: int) -> InputError:
        previous_row = "previous row" if self._key_column is None else "previous row of its key"
        sort_option = "--sort (for files only)" if self._is_live else "--sort"
        return InputError(
            f"{self._describe_time(batch, row)} is earlier than that of the {previous_row}; "
            f"add {sort_option} to sort the rows, or --no-sort to keep their order"
        )

    def _sort_rows(self, table: RowBatch) -> Iterator[RowBatch]:
        """Sort each key's rows stably, within the positions that its rows occupy."""
        keys = self._get_keys(table)
        key_indices = np.zeros(len(table), np.intp)
        if keys is not None:
            index_by_key = {key: index for index, key in enumerate(dict.fromkeys(keys))}
            key_indices[:] = list(map(index_by_key.__getitem__, keys))
        positions = key_indices.argsort(kind="stable")
        orders = []
        for tracker in self._trackers:
            if self._sorts or not tracker.has_forward_step:
                by_time = tracker.parse_times(table, self._time_column).argsort(kind="stable")
                order = np.empty_like(by_time)
                order[positions] = by_time[key_indices[by_time].argsort(kind="stable")]
                orders.append(order)
        if not all(np.array_equal(order, orders[0]) for order in orders[1:]):
            raise InputError(
                f"{self._describe_time(table, 0)} and the others can be read two ways that sort "
                "differently; write dates as YYYY-MM-DD, or add --decimal for numbers"
            )
        for start in range(0, len(table), _SORTED_BATCH_ROWS):
            yield table.take(orders[0][start : start + _SORTED_BATCH_ROWS].tolist())

"""Storage for pending steps that overflows to unnamed temporary files past a memory limit."""

import math
import mmap
import pickle
import struct
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A new file is started at this size, so that the disk space of committed steps is reclaimed.
MAX_FILE_BYTES = 2**30
# The bounds on the data that a caller collects before it adds one item to a ``SpillBuffer``.
_MIN_CHUNK_BYTES = 2**12
_MAX_CHUNK_BYTES = 2**20
_ZERO_FILL_BYTES = 2**16
# Precedes each item in a file: its first step, its stop step and the length of its pickle.
_HEADER = struct.Struct("qqq")


def get_chunk_bytes(memory_limit: int) -> int:
    """Return the size above which a caller should move its newest data to a ``SpillBuffer``."""
    return min(max(memory_limit // 4, _MIN_CHUNK_BYTES), _MAX_CHUNK_BYTES)


@contextmanager
def _explain_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"the pending steps exceed the memory limit, and writing them to a temporary file in "
            f"{tempfile.tempdir} failed ({error.strerror}); free some space, "
            "point TMPDIR at another disk, or raise the limit",
        ) from None


def _open_temporary_file() -> IO[bytes]:
    return tempfile.TemporaryFile(prefix="likeliest-", buffering=0)


def _write_fully(file: IO[bytes], content: bytes) -> None:
    remainder = memoryview(content)
    while remainder:
        remainder = remainder[file.write(remainder) :]


def make_mapped_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Make a zeroed, page-aligned array in a temporary file that lasts as long as the array."""
    element_count = math.prod(shape)
    byte_count = max(element_count * np.dtype(dtype).itemsize, 1)
    with _explain_disk_errors(), _open_temporary_file() as file:
        # A sparse file would report a full disk later, as a fatal signal inside a kernel.
        for offset in range(0, byte_count, _ZERO_FILL_BYTES):
            _write_fully(file, bytes(min(byte_count - offset, _ZERO_FILL_BYTES)))
        mapping = mmap.mmap(file.fileno(), byte_count)
    return np.frombuffer(mapping, dtype, element_count).reshape(shape)


class _SpillFile:
    """An append-only temporary file of records. It is deleted with its last reference."""

    def __init__(self) -> None:
        self._file = _open_temporary_file()
        self.size = 0
        weakref.finalize(self, self._file.close)

    def append_record(self, start: int, stop: int, item: object) -> None:
        payload = pickle.dumps(item, protocol=5)
        self._file.seek(self.size)
        _write_fully(self._file, _HEADER.pack(start, stop, len(payload)))
        _write_fully(self._file, payload)
        self.size += _HEADER.size + len(payload)

    def read_header(self, offset: int) -> tuple[int, int, int]:
        """Return the first step, the stop step and the end offset of the record at ``offset``."""
        self._file.seek(offset)
        start, stop, payload_bytes = _HEADER.unpack(self._file.read(_HEADER.size))
        return start, stop, offset + _HEADER.size + payload_bytes

    def read_record(self, offset: int) -> tuple[int, int, Any]:
        """Return the first step, the stop step and the item of the record at ``offset``."""
        start, stop, end_offset = self.read_header(offset)
        payload = self._file.read(end_offset - offset - _HEADER.size)
        # The file has no name, so it holds only what this process wrote.
        return start, stop, pickle.loads(payload)


class _Extent(NamedTuple):
    """Consecutive records in one file."""

    file: _SpillFile
    start_offset: int
    end_offset: int
    first_record_stop: int  # Until this step is committed, no record can be dropped.


class _ResidentItem[Item](NamedTuple):
    start: int
    stop: int
    item: Item
    byte_count: int


class SpillBuffer[Item]:
    """A FIFO of immutable items, each for a range of steps. The oldest overflow to disk.

    The index of the spilled items is in the files too, so neither the memory in use nor the time
    of ``append`` and ``copy`` grows with their number.

    Args:
        memory_limit: The bytes that the buffer and its caller may keep in memory together. The
            caller's share is twice ``get_chunk_bytes(memory_limit)``.
    """

    __slots__ = ("_extents", "_memory_limit", "_resident_bytes", "_resident_items")

    def __init__(self, memory_limit: int) -> None:
        self._memory_limit = memory_limit
        self._extents: tuple[_Extent, ...] = ()
        self._resident_items: deque[_ResidentItem[Item]] = deque()
        self._resident_bytes = 0

    def copy(self) -> SpillBuffer[Item]:
        """Return an independent buffer that shares the items and the files."""
        clone: SpillBuffer[Item] = SpillBuffer(self._memory_limit)
        clone._extents = self._extents
        clone._resident_items = self._resident_items.copy()
        clone._resident_bytes = self._resident_bytes
        return clone

    def append(self, start: int, stop: int, item: Item, byte_count: int) -> None:
        """Add the item for steps ``start`` to ``stop``, which takes ``byte_count`` bytes.

        Raises:
            OSError: A temporary file cannot be written. The buffer has the same items as before.
        """
        max_resident_bytes = self._memory_limit - 2 * get_chunk_bytes(self._memory_limit)
        while self._resident_items and self._resident_bytes + byte_count > max_resident_bytes:
            oldest = self._resident_items[0]
            self._spill_item(oldest.start, oldest.stop, oldest.item)
            self._resident_bytes -= self._resident_items.popleft().byte_count
        if byte_count > max_resident_bytes:
            self._spill_item(start, stop, item)
        else:
            self._resident_items.append(_ResidentItem(start, stop, item, byte_count))
            self._resident_bytes += byte_count

    def _spill_item(self, start: int, stop: int, item: Item) -> None:
        last = self._extents[-1] if self._extents else None
        with _explain_disk_errors():
            file = last.file if last and last.file.size < MAX_FILE_BYTES else _SpillFile()
            offset = file.size
            file.append_record(start, stop, item)
        # A copy of this buffer may have appended to the file since this one last did.
        if last and last.file is file and last.end_offset == offset:
            self._extents = (*self._extents[:-1], last._replace(end_offset=file.size))
        else:
            self._extents = (*self._extents, _Extent(file, offset, file.size, stop))

    def drop_before(self, step: int) -> None:
        """Discard the items whose steps all precede ``step``."""
        while self._extents and self._extents[0].first_record_stop <= step:
            extent = self._extents[0]
            next_offset = extent.file.read_header(extent.start_offset)[2]
            if next_offset == extent.end_offset:
                self._extents = self._extents[1:]
            else:
                next_stop = extent.file.read_header(next_offset)[1]
                extent = _Extent(extent.file, next_offset, extent.end_offset, next_stop)
                self._extents = (extent, *self._extents[1:])
        while self._resident_items and self._resident_items[0].stop <= step:
            self._resident_bytes -= self._resident_items.popleft().byte_count

    def iterate_items(self) -> Iterator[tuple[int, int, Item]]:
        """Yield ``(start, stop, item)`` from the oldest item on, reading one at a time."""
        for file, offset, _ in self._iterate_locations():
            yield file.read_record(offset)
        for start, stop, item, _ in self._resident_items:
            yield start, stop, item

    def iterate_items_reversed(self, stop_step: int) -> Iterator[tuple[int, int, Item]]:
        """Yield ``(start, stop, item)`` where ``start < stop_step``, from the newest item on."""
        locations = []
        for file, offset, start in self._iterate_locations():
            if start >= stop_step:
                break
            locations.append((file, offset))
        for start, stop, item, _ in reversed(self._resident_items):
            if start < stop_step:
                yield start, stop, item
        for file, offset in reversed(locations):
            yield file.read_record(offset)

    def _iterate_locations(self) -> Iterator[tuple[_SpillFile, int, int]]:
        """Yield the file, the offset and the first step of each spilled item, oldest first."""
        for file, start_offset, end_offset, _ in self._extents:
            offset = start_offset
            while offset < end_offset:
                start, _, next_offset = file.read_header(offset)
                yield file, offset, start
                offset = next_offset

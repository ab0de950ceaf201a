import errno
import tempfile
import tracemalloc

import numpy as np
import pytest

from likeliest.runtime import spill_buffer
from likeliest.runtime.spill_buffer import SpillBuffer, make_mapped_array

ITEM_BYTES = 1000
ITEM_STEPS = 10
MEMORY_LIMIT = 20_000  # Half of it is the caller's, so ten items stay in memory.


def make_entry(index):
    return index * ITEM_STEPS, (index + 1) * ITEM_STEPS, index.to_bytes(ITEM_BYTES)


def append_entries(buffer, indices):
    for index in indices:
        buffer.append(*make_entry(index), ITEM_BYTES)
    return buffer


def assert_entries(buffer, indices):
    assert list(buffer.iterate_items()) == list(map(make_entry, indices))


@pytest.fixture
def opened_files(monkeypatch):
    """The temporary files opened during the test."""
    files = []
    open_file = tempfile.TemporaryFile

    def open_and_record(**options):
        files.append(open_file(**options))
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", open_and_record)
    return files


def test_no_file_is_opened_until_the_limit_is_exceeded(opened_files):
    buffer = append_entries(SpillBuffer(MEMORY_LIMIT), range(10))
    assert not opened_files
    append_entries(buffer, [10])
    assert len(opened_files) == 1
    assert_entries(buffer, range(11))


@pytest.mark.parametrize("memory_limit", [1, MEMORY_LIMIT, 2**30])
def test_random_operations_match_a_list(monkeypatch, memory_limit):
    monkeypatch.setattr(spill_buffer, "MAX_FILE_BYTES", 7 * ITEM_BYTES)
    rng = np.random.default_rng(0)
    buffer = SpillBuffer(memory_limit)
    first_index = stop_index = 0
    for _ in range(60):
        count = int(rng.integers(12))
        append_entries(buffer, range(stop_index, stop_index + count))
        stop_index += count
        step = int(rng.integers(first_index * ITEM_STEPS, stop_index * ITEM_STEPS + 1))
        expected = [make_entry(i) for i in range(first_index, stop_index) if i * ITEM_STEPS < step]
        assert list(buffer.iterate_items_reversed(step)) == expected[::-1]
        if rng.random() < 0.3:
            buffer.drop_before(step)
            first_index = step // ITEM_STEPS
        assert_entries(buffer, range(first_index, stop_index))


def test_copies_diverge_although_they_share_a_file():
    original = append_entries(SpillBuffer(MEMORY_LIMIT), range(30))
    clone = original.copy()
    append_entries(original, range(30, 60)).drop_before(25 * ITEM_STEPS)
    append_entries(clone, range(100, 130))
    assert_entries(original, range(25, 60))
    assert_entries(clone, [*range(30), *range(100, 130)])


def test_the_memory_of_a_buffer_and_its_copy_does_not_grow_with_the_spilled_items():
    tracemalloc.start()
    buffer = append_entries(SpillBuffer(MEMORY_LIMIT), range(3000))
    clone = buffer.copy()
    used_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used_bytes < MEMORY_LIMIT
    assert_entries(clone, range(3000))


def test_a_file_is_closed_once_its_items_are_dropped(monkeypatch, opened_files):
    monkeypatch.setattr(spill_buffer, "MAX_FILE_BYTES", 10 * ITEM_BYTES)
    buffer = append_entries(SpillBuffer(1), range(30))
    buffer.drop_before(15 * ITEM_STEPS)
    assert [file.closed for file in opened_files] == [True, False, False]
    del buffer
    assert all(file.closed for file in opened_files)


def write_partially(file, content):
    file.write(content[:5])
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_partial_write_loses_nothing(monkeypatch):
    buffer = append_entries(SpillBuffer(MEMORY_LIMIT), range(20))
    with monkeypatch.context() as patch:
        patch.setattr(spill_buffer, "_write_fully", write_partially)
        with pytest.raises(OSError, match=r"memory limit.*No space left.*TMPDIR"):
            append_entries(buffer, [20])
    assert_entries(buffer, range(20))
    assert_entries(append_entries(buffer, range(20, 40)), range(40))


@pytest.mark.parametrize("shape", [(0, 8), (3, 5), (40_000, 8)])
def test_a_mapped_array_is_zeroed_and_writable(shape):
    array = make_mapped_array(shape, np.float64)
    array += 1
    np.testing.assert_array_equal(array, np.ones(shape))


def test_a_mapped_array_reports_a_full_disk_when_it_is_made(monkeypatch):
    monkeypatch.setattr(spill_buffer, "_write_fully", write_partially)
    with pytest.raises(OSError, match=r"memory limit.*No space left.*TMPDIR"):
        make_mapped_array((100,), np.float64)

import gzip

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile

import likeliest as lk
from likeliest.cluster.files import FsspecSource, list_files
from tests.io.tables.reading import read_table


class ObjectFile(AbstractBufferedFile):
    """Like the files of s3fs and gcsfs, this has neither ``read1`` nor ``peek``."""

    def _fetch_range(self, start, end):
        return self.fs.cat_file(self.path, start, end)


@pytest.fixture
def object_store(monkeypatch):
    """An empty in-memory file system whose files are read like those of an object store."""
    open_in_memory = MemoryFileSystem._open

    def open_file(filesystem, path, mode="rb", **options):
        if mode == "rb":
            return ObjectFile(filesystem, path)
        return open_in_memory(filesystem, path, mode, **options)

    filesystem = fsspec.filesystem("memory")
    monkeypatch.setattr(MemoryFileSystem, "_open", open_file)
    yield filesystem
    if filesystem.exists("/bucket"):
        filesystem.rm("/bucket", recursive=True)


@pytest.mark.parametrize(
    "content", [b"x\n1\n2\n", gzip.compress(b"x\n1\n2\n"), pd.DataFrame({"x": [1, 2]}).to_parquet()]
)
def test_any_fsspec_file_can_be_read(object_store, content):
    object_store.pipe_file("/bucket/table", content)
    (path,) = list_files("memory://bucket")
    assert read_table(FsspecSource(path)).values == [1, 2]


def test_files_are_listed_in_natural_order_without_hidden_ones(tmp_path):
    root = tmp_path / "_root"
    for name in ("run10.csv", "run2.csv", "_SUCCESS", "_temporary/a.csv", ".hidden/b/c.csv"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x\n")
    expected = [f"file://{root}/run2.csv", f"file://{root}/run10.csv"]
    assert list_files(str(root)) == expected
    assert list_files(f"{root}/**") == expected
    assert list_files(f"{root}/_SUCCESS") == [f"file://{root}/_SUCCESS"]
    with pytest.raises(lk.InputError, match="there is no file at"):
        list_files(f"{root}/*.fa")

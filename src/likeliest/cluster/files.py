"""Input files that workers list and open through fsspec."""

import io
import os
import posixpath
import re
import warnings
from collections.abc import Iterable
from typing import Any

from likeliest.cluster.tasks import Client, import_cluster_module
from likeliest.errors import InputError
from likeliest.io.detection import is_parquet
from likeliest.io.files import CHUNK_BYTES, DatasetLocation, Source, make_natural_sort_key
from likeliest.io.inputs import InputOptions

type PathArgument = str | os.PathLike[str]

# In a listed path, this separates a dataset's directory from the partition directories below it.
_PARTITION_ROOT_MARK = "/./"
_WILDCARD = re.compile(r"[*?\[]")
_HIDDEN_PREFIXES = (".", "_")  # such as _SUCCESS, _temporary and .ipynb_checkpoints


class _RawFile(io.RawIOBase):
    """Adapts an fsspec file, of which only ``read`` and ``tell`` are portable, for buffering."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        self._file.close()
        super().close()


class FsspecSource(Source):
    """A file or a Parquet dataset at an fsspec path, as ``list_files`` returns."""

    def __init__(self, path: str) -> None:
        url_to_fs = import_cluster_module("fsspec").core.url_to_fs
        root, mark, relative_path = path.rpartition(_PARTITION_ROOT_MARK)
        path = f"{root}/{relative_path}" if mark else path
        self._filesystem, self._inner_path = url_to_fs(path)
        self._partition_root = url_to_fs(root)[1] if mark else None
        self.path = self.name = path.removeprefix("file://")
        details = self._filesystem.info(self._inner_path)
        self.is_directory = details["type"] == "directory"
        self.size = 0 if self.is_directory else details["size"]
        self.position = 0

    def open(self) -> io.BufferedReader:
        file = self._filesystem.open(self._inner_path, "rb")
        return io.BufferedReader(_RawFile(file), CHUNK_BYTES)

    def get_dataset_location(self) -> DatasetLocation:
        return DatasetLocation(self._inner_path, self._filesystem, self._partition_root)


def list_files(location: str, split_datasets: bool = False) -> list[str]:
    """List the inputs that an fsspec path, pattern or directory denotes, in natural order.

    Files and directories whose names start with ``.`` or ``_`` are skipped, below the part of
    ``location`` that has no wildcard.

    Args:
        location: The path, pattern or directory.
        split_datasets: Whether to list a directory of Parquet files file by file. Otherwise it is
            one input, since a sequence may span its files.

    Raises:
        InputError: There is no such file.
    """
    filesystem, inner_path = import_cluster_module("fsspec").core.url_to_fs(location)
    if filesystem.isfile(inner_path):
        return [filesystem.unstrip_protocol(inner_path)]
    is_directory = filesystem.isdir(inner_path)
    if is_directory:
        root = inner_path.rstrip("/")
        paths = filesystem.find(inner_path)
    else:
        root = posixpath.dirname(_WILDCARD.split(inner_path, 1)[0]).rstrip("/")
        matches = filesystem.glob(inner_path, detail=True)
        paths = [path for path, details in matches.items() if details["type"] != "directory"]
    relative_paths = [path.removeprefix(root).lstrip("/") for path in paths]
    visible_paths = [
        path
        for path in sorted(relative_paths, key=make_natural_sort_key)
        if not any(part.startswith(_HIDDEN_PREFIXES) for part in path.split("/"))
    ]
    if not visible_paths:
        raise InputError(f"there is no file at {location}")
    urls = [
        filesystem.unstrip_protocol(
            root + (_PARTITION_ROOT_MARK if "=" in posixpath.dirname(path) else "/") + path
        )
        for path in visible_paths
    ]
    if is_directory and not split_datasets and is_parquet(FsspecSource(urls[0])):
        return [filesystem.unstrip_protocol(inner_path)]
    return urls


def warn_of_notices(notices: Iterable[str]) -> None:
    """Issue the notices that workers returned for their files as warnings in the caller."""
    package_directory = os.path.dirname(os.path.dirname(__file__))
    for notice in notices:
        warnings.warn(notice, skip_file_prefixes=(package_directory,))


class Files:
    """Files of observations or evidence that a cluster's workers read as the command does.

    Args:
        paths: One or more fsspec paths, patterns or directories, such as ``"s3://runs/*.fa.gz"``.
        options: The command's options for reading, such as ``columns=["flow"]``, ``by="id"``,
            ``labels="state"``, ``keep=["id"]``, ``missing=["-999"]`` or ``encoding="utf-16"``.
    """

    def __init__(self, paths: PathArgument | Iterable[PathArgument], **options: Any) -> None:
        self.paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        for name in ("columns", "keep", "missing"):
            if isinstance(options.get(name), str):
                options[name] = [options[name]]
        self.options = InputOptions(**options)

    @classmethod
    def coerce(cls, value: Any) -> Files | None:
        """Return the files that an argument names, or None if the argument is itself the data."""
        is_path_list = (
            isinstance(value, list | tuple) and value and isinstance(value[0], os.PathLike)
        )
        if is_path_list or type(value) is str or isinstance(value, os.PathLike):
            return cls(value)
        return value if isinstance(value, Files) else None

    def list_on_workers(self, client: Client, *, split_datasets: bool = False) -> list[str]:
        """Apply ``list_files`` to each path on a worker, whose file system may differ from ours."""
        locations = [os.fspath(path) for path in self.paths]
        futures = client.map(list_files, locations, split_datasets=split_datasets, pure=False)
        return [path for paths in client.gather(futures) for path in paths]

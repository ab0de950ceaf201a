"""The check that no output of a command overwrites one of its inputs, or another output.

The path types of ``cli.options`` register every path while the arguments are parsed, so a conflict
is reported before any work starts. A command registers the paths that it computes itself. Files are
compared by device and inode, which covers symbolic links, hard links and redirected streams.
"""

import errno
import glob
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import click

from likeliest.io.output import is_standard_output

_LOCAL_URL_PREFIXES = ("file://", "local://")

type _FileId = tuple[int, int]


class _Input(NamedTuple):
    path: str
    parameter_name: str

    def describe(self) -> str:
        if self.path == "-":
            return f"{self.parameter_name} (standard input)"
        return f"{self.parameter_name} {self.path}"


class _Output(NamedTuple):
    """``file_id`` is None unless the output is an existing regular file.

    ``real_path`` is None for standard output and for devices, which are never replaced.
    """

    description: str
    file_id: _FileId | None
    real_path: Path | None


def _get_file_id(file: str | IO[Any]) -> _FileId | None:
    """Return the device and inode of a regular file, given as a path or a stream, or else None."""
    try:
        status = os.stat(file if isinstance(file, str) else file.fileno())
    except OSError, ValueError, AttributeError:  # missing, closed, or not backed by a descriptor
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _list_files(path: str) -> Iterator[str | IO[Any]]:
    """Yield the file that ``path`` names, or every file below it if it is a directory."""
    if path == "-":
        yield sys.stdin
        return
    yield path
    visited_directories = set()
    for directory, subdirectories, names in os.walk(path, followlinks=True):
        real_directory = os.path.realpath(directory)
        if real_directory in visited_directories:  # Symbolic links can form a cycle.
            subdirectories.clear()
            continue
        visited_directories.add(real_directory)
        for name in names:
            yield os.path.join(directory, name)


def _check_input_is_preserved(input_file: _Input, output: _Output) -> None:
    if output.file_id is not None and output.file_id in map(
        _get_file_id, _list_files(input_file.path)
    ):
        raise click.UsageError(
            f"{output.description} would overwrite {input_file.describe()}; "
            "write to a different file"
        )
    if (
        output.real_path is not None
        and os.path.isdir(input_file.path)
        and output.real_path.is_relative_to(os.path.realpath(input_file.path))
    ):
        raise click.UsageError(
            f"{output.description} is inside the input directory {input_file.path}; "
            "write to a different directory"
        )


def _check_outputs_differ(first: _Output, second: _Output) -> None:
    if first.real_path is not None and first.real_path == second.real_path:
        raise click.UsageError(f"{first.description} and {second.description} are the same file")


def _get_registered_files() -> tuple[list[_Input], list[_Output]]:
    """Return the inputs and the outputs of the running command."""
    metadata = click.get_current_context().meta
    if __name__ not in metadata:
        # Appending to an input with ``>>`` would make the command read its own output.
        metadata[__name__] = ([], [_Output("standard output", _get_file_id(sys.stdout), None)])
    return metadata[__name__]


def register_input(path: str, parameter_name: str) -> None:
    """Declare that the running command reads a file, a directory, or ``"-"``.

    Raises:
        click.UsageError: A registered output would overwrite it.
    """
    inputs, outputs = _get_registered_files()
    inputs.append(_Input(path, parameter_name))
    for output in outputs:
        _check_input_is_preserved(inputs[-1], output)


def register_input_pattern(pattern: str, parameter_name: str) -> None:
    """Register the local paths that an fsspec path or glob pattern matches."""
    local_pattern = pattern.rpartition("::")[
        2
    ]  # The last link of a chained URL is the stored file.
    for prefix in _LOCAL_URL_PREFIXES:
        local_pattern = local_pattern.removeprefix(prefix)
    local_pattern = os.path.expanduser(local_pattern)
    if os.path.exists(local_pattern):
        register_input(local_pattern, parameter_name)
        return
    for path in glob.iglob(local_pattern, recursive=True):
        register_input(path, parameter_name)


def register_output(path: str, parameter_name: str) -> None:
    """Declare that the running command writes ``path``.

    Raises:
        click.UsageError: It would overwrite a registered input or output.
        FileNotFoundError: Its directory does not exist.
    """
    inputs, outputs = _get_registered_files()
    if is_standard_output(path):
        return
    file_id = _get_file_id(path)
    is_device = file_id is None and os.path.exists(path)
    real_path = None if is_device else Path(os.path.realpath(path))
    if real_path is not None and not real_path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "the output directory does not exist", path)
    output = _Output(f"{parameter_name} {path}", file_id, real_path)
    for input_file in inputs:
        _check_input_is_preserved(input_file, output)
    for other_output in outputs:
        _check_outputs_differ(other_output, output)
    outputs.append(output)

"""Output files that are replaced atomically and compressed according to their suffix."""

import contextlib
import io
import itertools
import os
import stat
import sys
from collections.abc import Buffer, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast, override
lazy import secrets
lazy import shutil

lazy from xopen import xopen

lazy from likeliest.kernels.signals import defer_signals

_COMPRESSION_BY_SUFFIX = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_STDOUT_DESCRIPTOR = 1
_MAX_SYMLINK_DEPTH = 40  # The limit of Linux.
_DEFAULT_MODE = 0o666  # Reduced by the umask.
_PRIVATE_MODE = 0o600

type FilePath = str | os.PathLike[str]


def _find_descriptor(path: FilePath) -> int | None:
    """Return the file descriptor that ``path`` names, such as 1 for /dev/stdout, or None.

    Symbolic links are followed one at a time, because resolving the whole path would skip the
    descriptor and give the file to which the shell has redirected it.
    """
    if path == "-":
        return _STDOUT_DESCRIPTOR
    descriptor_directory = os.path.realpath("/dev/fd")
    for _ in range(_MAX_SYMLINK_DEPTH):
        directory, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(directory) == descriptor_directory:
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(directory, os.readlink(path))
    return None


def is_standard_output(path: FilePath | None) -> bool:
    """Return whether ``path`` is None, ``"-"``, /dev/stdout or a link to /dev/stdout."""
    return path is None or _find_descriptor(path) == _STDOUT_DESCRIPTOR


@contextlib.contextmanager
def open_atomic(path: FilePath, *, keep_partial: bool = False) -> Iterator[IO[bytes]]:
    """Open a binary stream whose content replaces ``path`` when the block exits normally.

    The suffixes .gz, .bz2, .xz and .zst select compression. A replaced file keeps its permissions
    and, where the process may set them, its owner and group. ``"-"`` is standard output. A file
    descriptor, a named pipe or a device is written directly.

    Args:
        path: The destination. A symbolic link is followed.
        keep_partial: Write to ``PATH.partial``, and keep that file if the block raises after
            writing to it; a note on the exception names it. If the name is taken, the first unused
            one of ``PATH.partial.1``, ``PATH.partial.2``, ... is used. By default the temporary
            file is hidden, and is removed if the block raises.
    """
    descriptor = _find_descriptor(path)
    if descriptor == _STDOUT_DESCRIPTOR:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif descriptor is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
    elif os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device, _open_compressor(device, path) as stream:
            yield stream
    else:
        with _open_replacement(path, keep_partial=keep_partial) as stream:
            yield stream


@contextlib.contextmanager
def _open_replacement(path: FilePath, *, keep_partial: bool) -> Iterator[IO[bytes]]:
    """Write a temporary file in the directory of ``path``, and rename it to ``path``."""
    target = Path(os.path.realpath(path) if os.path.islink(path) else path)
    is_replacement = target.exists()
    try:
        file = _create_first_unused(
            _generate_temporary_paths(target, is_visible=keep_partial),
            _PRIVATE_MODE if is_replacement else _DEFAULT_MODE,
        )
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    is_kept = False
    try:
        with file, _open_compressor(file, path) as stream:
            if is_replacement:
                _copy_metadata(target, file.name)
            try:
                if keep_partial and stream is not file:
                    yield cast(IO[bytes], _UninterruptibleWriter(stream))
                else:
                    yield stream
            finally:
                is_kept = keep_partial and stream.tell() > 0
        os.replace(file.name, target)
    except BaseException as error:
        if is_kept:
            error.add_note(f"the output written so far is in {file.name}")
        else:
            Path(file.name).unlink(missing_ok=True)
        raise


class _UninterruptibleWriter(io.BufferedIOBase):
    """Defers signals while a compressor writes, because an exception there corrupts its stream."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    @override
    def writable(self) -> bool:
        return True

    @override
    def write(self, data: Buffer, /) -> int:
        with defer_signals():
            return self._stream.write(data)

    @override
    def flush(self) -> None:
        if not self._stream.closed:
            with defer_signals():
                self._stream.flush()


def _generate_temporary_paths(target: Path, *, is_visible: bool) -> Iterator[Path]:
    for attempt in itertools.count():
        if not is_visible:
            yield target.with_name(f".likeliest-{secrets.token_hex(6)}.part")
        elif attempt == 0:
            yield target.with_name(f"{target.name}.partial")
        else:
            yield target.with_name(f"{target.name}.partial.{attempt}")


def _create_first_unused(paths: Iterable[Path], mode: int) -> IO[bytes]:
    """Create the first of ``paths`` that does not exist, so that no file is overwritten."""
    for path in paths:
        with contextlib.suppress(FileExistsError):
            return open(path, "xb", opener=partial(os.open, mode=mode))
    raise FileExistsError("every temporary path exists")


def _open_compressor(
    file: IO[bytes], path: FilePath
) -> contextlib.AbstractContextManager[IO[bytes]]:
    compression = _COMPRESSION_BY_SUFFIX.get(Path(path).suffix.lower())
    if compression is None:
        return contextlib.nullcontext(file)
    return xopen(file, "wb", threads=0, format=compression)


def _copy_metadata(source: Path, destination: str) -> None:
    """Copy the group, mode, extended attributes (which hold ACLs) and owner, where permitted."""
    source_status = source.stat()
    _try_change_owner(destination, -1, source_status.st_gid)
    with contextlib.suppress(OSError):  # FAT and some network file systems have no permissions.
        shutil.copystat(source, destination)
        os.utime(destination)
        if os.stat(destination).st_gid != source_status.st_gid:
            # The permissions of the original group must not pass to a different group.
            os.chmod(destination, stat.S_IMODE(source_status.st_mode) & ~stat.S_IRWXG)
    _try_change_owner(destination, source_status.st_uid, -1)


def _try_change_owner(path: str, user_id: int, group_id: int) -> None:
    """Call ``os.chown``, for which -1 means unchanged, if the platform and the process allow it."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.chown(path, user_id, group_id)

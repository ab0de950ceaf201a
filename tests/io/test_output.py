import bz2
import gzip
import lzma
import os
import signal
import stat
import sys
from compression import zstd

import pytest

from likeliest.io.output import is_standard_output, open_atomic

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def write_file(path, content=b"new", **options):
    with open_atomic(path, **options) as stream:
        stream.write(content)


def write_and_interrupt(path, content=b"new", **options):
    with open_atomic(path, **options) as stream:
        stream.write(content)
        raise KeyboardInterrupt


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".gz", gzip), (".GZ", gzip), (".bz2", bz2), (".xz", lzma), (".zst", zstd)],
)
def test_the_suffix_selects_the_compression_of_complete_and_partial_files(tmp_path, suffix, codec):
    path = tmp_path / f"out{suffix}"
    write_file(path, b"complete", keep_partial=True)
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt(path, b"partial", keep_partial=True)
    actual = {name: codec.decompress(data) for name, data in read_directory(tmp_path).items()}
    assert actual == {path.name: b"complete", f"{path.name}.partial": b"partial"}


def test_a_signal_inside_the_compressor_does_not_corrupt_a_partial_file(tmp_path, monkeypatch):
    original_write = lzma.LZMAFile.write

    def write_after_signal(self, data):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        return original_write(self, data)

    monkeypatch.setattr(lzma.LZMAFile, "write", write_after_signal)
    content = b"row\n" * 2**17  # Larger than the buffer, so that it reaches the compressor at once.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_file(tmp_path / "out.xz", content, keep_partial=True)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert lzma.decompress((tmp_path / "out.xz.partial").read_bytes()) == content


def test_an_exception_preserves_the_file_and_removes_the_temporary_one(tmp_path):
    write_file(tmp_path / "out", b"previous")
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt(tmp_path / "out")
    assert read_directory(tmp_path) == {"out": b"previous"}


def test_an_earlier_partial_file_is_not_overwritten(tmp_path):
    (tmp_path / "out.partial").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt, match=r"out\.partial\.1"):
        write_and_interrupt(tmp_path / "out", keep_partial=True)
    assert read_directory(tmp_path) == {"out.partial": b"earlier", "out.partial.1": b"new"}


def test_an_error_names_the_destination(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        write_file(tmp_path / "absent" / "out")
    assert raised.value.filename == str(tmp_path / "absent" / "out")


@posix_only
def test_a_replaced_file_keeps_its_mode_and_its_symbolic_link(tmp_path):
    target = tmp_path / "target"
    target.touch()
    target.chmod(0o640)
    os.utime(target, (0, 0))
    (tmp_path / "link").symlink_to("target")
    write_file(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o640)
    assert target.stat().st_mtime > 0


@posix_only
def test_a_replaced_file_keeps_its_owner(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can create a file of another user")
    path = tmp_path / "out"
    path.touch()
    os.chown(path, 1234, 5678)
    write_file(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@posix_only
def test_a_file_descriptor_is_written_and_not_replaced(tmp_path):
    with (tmp_path / "log").open("ab", buffering=0) as stream:
        stream.write(b"earlier ")
        write_file(f"/dev/fd/{stream.fileno()}")
        stream.write(b" later")
    assert read_directory(tmp_path) == {"log": b"earlier new later"}


@posix_only
def test_the_names_of_standard_output(tmp_path):
    (tmp_path / "link").symlink_to("/dev/stdout")
    assert all(map(is_standard_output, [None, "-", "/dev/stdout", "/dev/fd/1", tmp_path / "link"]))
    assert not any(map(is_standard_output, ["./-", "/dev/stderr", os.devnull, tmp_path / "1"]))

import bz2
import gzip
import lzma
from compression import zstd

import pytest

import likeliest as lk
from likeliest.io import files

pytestmark = pytest.mark.usefixtures("any_chunks")

COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


@pytest.fixture
def read_content(tmp_path):
    def read(content):
        (tmp_path / "input").write_bytes(content)
        return b"".join(files.Source(tmp_path / "input").read_chunks())

    return read


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_all_streams_are_read_without_the_byte_order_mark(read_content, compress):
    first, second = b"v\n" + b"0\n" * 500, b"5\n"
    assert read_content(compress(b"\xef\xbb\xbf" + first) + compress(second)) == first + second


def test_xz_streams_may_be_padded(read_content):
    padding = bytes(40)
    assert read_content(lzma.compress(b"a") + padding + lzma.compress(b"b") + padding) == b"ab"


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_truncated_or_corrupt_stream_is_an_error(read_content, compress):
    stream = compress(b"0\n" * 500)
    for content in (stream[:-5], stream + b"X" + stream[1:]):
        with pytest.raises(lk.InputError, match="corrupt or truncated"):
            read_content(content)


def test_line_blocks_end_at_line_terminators():
    chunks = [b"a\r", b"\nb\xc3", b"\xb6\rc\xff"]
    assert list(files.read_line_blocks(chunks)) == ["a\n", "bö\n", "c\udcff\n"]
    blocks = files.read_line_blocks(chunks, translate_newlines=False)
    assert list(blocks) == ["a\r\n", "bö\r", "c\udcff\n"]


def test_a_line_past_the_limit_is_refused():
    with pytest.raises(lk.InputError, match="exceeds the limit of 16,777,216"):
        list(files.read_line_blocks([b"1" * 2**20] * 17))

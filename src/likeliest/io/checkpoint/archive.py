"""The checkpoint file: a ZIP archive of one JSON manifest and of arrays in NPY format.

The CRC-32 of each member detects damage that leaves the state consistent, such as a changed score.
"""

import io
import json
import zipfile
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.decoding.stream import Stream
from likeliest.errors import ModelError
from likeliest.filtering.online import OnlineFilter
from likeliest.io import files
from likeliest.io.checkpoint import validation, values
from likeliest.io.detection import CHECKPOINT_MANIFEST_NAME

FORMAT_VERSION = 1
_VERSION_KEY = "likeliest-checkpoint"


def _get_array_name(index: int) -> str:
    return f"arrays/{index:d}.npy"


def format_checkpoint(stream: Stream | OnlineFilter, description: str) -> bytes:
    """Return the content of a stream's checkpoint. Equal states give equal bytes.

    Raises:
        ModelError: The stream holds a function or another unsupported object, or the content
            exceeds the size that ``load`` reads.
    """
    if type(stream) not in {Stream, OnlineFilter}:
        raise values.make_unsupported_error(stream)
    arrays: list[NDArray[Any]] = []
    manifest = {
        _VERSION_KEY: FORMAT_VERSION,
        "class": type(stream).__name__,
        "description": description,
        "state": values.encode_value(stream.get_state(), arrays),
        "attributes": values.encode_value(vars(stream), arrays),
    }
    buffer = io.BytesIO()
    # A bare ``ZipInfo`` has a fixed date and no compression.
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(CHECKPOINT_MANIFEST_NAME), json.dumps(manifest))
        for index, array in enumerate(arrays):
            _check_size(buffer.tell() + array.nbytes)
            with archive.open(zipfile.ZipInfo(_get_array_name(index)), "w") as member:
                np.save(member, array, allow_pickle=False)
    _check_size(buffer.tell())
    return buffer.getvalue()


def _check_size(byte_count: int) -> None:
    if byte_count > files.MAX_MODEL_BYTES:
        raise ModelError(
            f"the checkpoint exceeds the limit of {files.MAX_MODEL_BYTES:,} bytes; "
            "reduce the pending steps with Stream.commit or a shorter lag, or use pickle.dump and "
            "pickle.load"
        )


def read_checkpoint(content: bytes) -> Stream | OnlineFilter:
    """Construct the stream in a checkpoint's content, or raise ``ModelError``."""
    with validation.report_invalid_content("checkpoint"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        _check_size(sum(member.file_size for member in archive.infolist()))
        manifest = json.loads(archive.read(CHECKPOINT_MANIFEST_NAME))
        validation.check_version("checkpoint format", manifest[_VERSION_KEY], FORMAT_VERSION)
        get_array = cache(partial(_read_array, archive))
        restore = validation.RESTORE_FUNCTIONS[manifest.get("class", Stream.__name__)]
        stream = restore(values.decode_value(manifest["state"], get_array))
        vars(stream).update(values.decode_value(manifest["attributes"], get_array))
        return stream


def _read_array(archive: zipfile.ZipFile, index: int) -> NDArray[Any]:
    # ``read`` consumes the whole member, which is what verifies its CRC.
    member = io.BytesIO(archive.read(_get_array_name(index)))
    return np.lib.format.read_array(member, allow_pickle=False)

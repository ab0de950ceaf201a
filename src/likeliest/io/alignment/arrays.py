"""NumPy's .npy and .npz files. Pickled arrays are never loaded."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import InputError
from likeliest.io.detection import MAX_SIGNATURE_BYTES, detect_array_format
from likeliest.io.files import Source


@contextlib.contextmanager
def open_arrays(source: Source) -> Iterator[Any]:
    """Provide the array of an .npy file, or the ``NpzFile`` of an .npz file.

    A regular .npy file is memory-mapped. A pipe or a compressed file is read into memory.

    Raises:
        InputError: The file has another format, or is corrupt.
    """
    array_format = None
    if not source.is_live:
        with source.open() as file:
            array_format = detect_array_format(file.read(MAX_SIGNATURE_BYTES))
    with contextlib.ExitStack() as stack:
        try:
            if array_format == "npy":
                yield np.load(source.path, mmap_mode="r")
            elif array_format == "npz":
                yield np.load(stack.enter_context(source.open()))
            else:
                content = b"".join(source.read_chunks())
                if detect_array_format(content) is None:
                    raise InputError("expected a NumPy .npy or .npz file")
                yield np.load(io.BytesIO(content))
        except InputError:
            raise
        except Exception as error:  # NumPy, zipfile and zlib raise errors with no common base.
            raise InputError(f"the NumPy file cannot be read: {error}") from None


def read_score_matrix(arrays: Any, name: str | None) -> NDArray[Any]:
    """Return the ``(frames, vocabulary)`` matrix among the result of ``open_arrays``.

    Args:
        arrays: An array or an ``NpzFile``.
        name: The matrix's name in an .npz file. None selects the only matrix of floats.
    """
    if isinstance(arrays, np.ndarray):
        if name is not None:
            raise InputError(f"--array is {name!r}, but an .npy file has no named arrays")
        return _check_matrix(arrays)
    if name is not None:
        if name not in arrays.files:
            raise InputError(f"--array is {name!r}, but the arrays are {arrays.files}")
        return _check_matrix(np.asarray(arrays[name]))
    matrices = []
    for array in map(np.asarray, arrays.values()):
        if array.ndim > 1 and array.dtype.kind == "f":
            matrices.append(array)
        if len(matrices) > 1:
            break
    if len(matrices) != 1:
        raise InputError(
            f"expected exactly one matrix of floats among {arrays.files}; select one with --array"
        )
    return _check_matrix(matrices[0])


def _check_matrix(array: NDArray[Any]) -> NDArray[Any]:
    matrix = array[0] if array.ndim == 3 and len(array) == 1 else array
    if matrix.ndim != 2 or matrix.dtype.kind != "f" or not matrix.shape[1]:
        raise InputError(
            "expected floats of shape (frames, vocabulary) or (1, frames, vocabulary), "
            f"not {array.dtype} of shape {array.shape}"
        )
    return matrix

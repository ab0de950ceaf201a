"""A parser of MessagePack-encoded features.

Serializing with msgspec and parsing here copies strings out of Python objects several times faster
than a Python loop does. The parser takes only flat lists and dicts, and reports anything else.
"""

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.emissions.feature_table import PADDING, PackedNames
from likeliest.kernels.jit import as_int64, inline, kernel
from likeliest.kernels.simd import load, store

_UNSUPPORTED, _STRING, _ARRAY, _MAP, _INTEGER, _FLOAT = range(6)
_TYPE, _PAYLOAD_BYTES, _INITIAL_VALUE = range(3)
_COLON = ord(":")
_COPY_BYTES = len(PADDING)


def _make_format_table() -> IntArray:
    """Make the ``(256, 3)`` table that describes each MessagePack format byte.

    The columns are the type, the number of payload bytes that follow, and the initial value into
    which the payload is shifted. The value is a length for strings, arrays and maps.
    """
    table = np.zeros((256, 3), np.int8)
    for first_byte, value_type, values in [
        (0x00, _INTEGER, range(128)),
        (0x80, _MAP, range(16)),
        (0x90, _ARRAY, range(16)),
        (0xA0, _STRING, range(32)),
        (0xC0, _INTEGER, [0]),  # None: a feature with the value 0 contributes nothing.
        (0xC2, _INTEGER, [0, 1]),  # False and True
        (0xE0, _INTEGER, range(-32, 0)),
    ]:
        table[first_byte : first_byte + len(values)] = [(value_type, 0, value) for value in values]
    for first_byte, value_type, sizes, sign in [
        (0xCB, _FLOAT, [8], 0),
        (0xCC, _INTEGER, [1, 2, 4], 0),
        (0xD0, _INTEGER, [1, 2, 4, 8], -1),  # msgspec uses these only for negative numbers.
        (0xD9, _STRING, [1, 2, 4], 0),
        (0xDC, _ARRAY, [2, 4], 0),
        (0xDE, _MAP, [2, 4], 0),
    ]:
        table[first_byte : first_byte + len(sizes)] = [(value_type, size, sign) for size in sizes]
    return table


_FORMATS = _make_format_table()


@inline
def _read_header(message: IntArray, offset: int) -> tuple[int, int, int]:
    """Return the type at ``offset``, its length or value, and the offset after the header."""
    format_byte = message[np.uint64(offset)]
    value = as_int64(_FORMATS[format_byte, _INITIAL_VALUE])
    stop = offset + 1 + _FORMATS[format_byte, _PAYLOAD_BYTES]
    for position in range(offset + 1, stop):
        value = value << 8 | message[np.uint64(position)]
    return _FORMATS[format_byte, _TYPE], value, stop


@inline
def _copy_string(
    message: IntArray, offset: int, length: int, text: IntArray, separator: int
) -> tuple[int, int]:
    """Copy a string to follow ``text[separator]``; return where it ends in each of the buffers."""
    for position in range(0, length, _COPY_BYTES):
        store(text, separator + 1 + position, load(message, offset + position, _COPY_BYTES))
    return offset + length, separator + 1 + length


@kernel
def parse_features(
    message: IntArray, step_offsets: IntArray, names: PackedNames, feature_values: FloatArray
) -> bool:
    """Parse an array of steps into feature names and values.

    A step is an array of strings, or a map from strings to numbers or strings. The pair
    ``key: "text"`` is the feature ``key:text``, and a NaN value is missing.

    Args:
        message: The encoded steps, followed by ``PADDING``.
        step_offsets: ``(steps + 1,)``, the cumulative numbers of features.
        names: Receives the names. Its ``text`` must be as long as ``message``.
        feature_values: Receives the values.

    Returns:
        False, leaving the outputs incomplete, if a step has another form or an infinite value.
    """
    _, step_count, offset = _read_header(message, 0)
    if step_count != len(step_offsets) - 1:
        return False
    separator = names.separators[0] = 0
    for t in range(step_count):
        step_type, feature_count, offset = _read_header(message, offset)
        expected_count = step_offsets[t + 1] - step_offsets[t]
        if step_type not in (_ARRAY, _MAP) or feature_count != expected_count:
            return False
        for feature in range(np.uint64(step_offsets[t]), np.uint64(step_offsets[t + 1])):
            key_type, length, offset = _read_header(message, offset)
            if key_type != _STRING:
                return False
            offset, separator = _copy_string(message, offset, length, names.text, separator)
            value = 1.0
            if step_type == _MAP:
                value_type, payload, offset = _read_header(message, offset)
                if value_type == _STRING:
                    names.text[np.uint64(separator)] = _COLON
                    offset, separator = _copy_string(
                        message, offset, payload, names.text, separator
                    )
                elif value_type == _INTEGER:
                    value = float(payload)
                elif value_type == _FLOAT:
                    value = np.int64(payload).view(np.float64)
                    if np.isinf(value):
                        return False
                    if np.isnan(value):
                        value = 0.0
                else:
                    return False
            names.separators[feature + np.uint64(1)] = separator
            feature_values[feature] = value
    return True

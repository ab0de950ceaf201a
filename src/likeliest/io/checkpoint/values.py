"""Conversion between Python values and the JSON values and arrays of a checkpoint.

None, booleans, integers, finite floats, strings, lists and dicts with string keys are plain JSON.
Any other value is an object with the keys ``"$type"`` and ``"value"``. Types are matched exactly,
because an instance of a subclass could not be restored without importing its class.
"""

import base64
import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import ModelError
from likeliest.immutable import Immutable
from likeliest.io.checkpoint import constructors

_TYPE_KEY = "$type"
_JSON_SCALAR_TYPES = frozenset({type(None), bool, int, str})


class _Codec(NamedTuple):
    """Converts instances of ``cls`` to simpler values, and back."""

    cls: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_CODECS = {
    "bytes": _Codec(bytes, lambda data: base64.b64encode(data).decode(), base64.b64decode),
    "complex": _Codec(complex, repr, complex),
    "date": _Codec(datetime.date, str, datetime.date.fromisoformat),
    "datetime": _Codec(datetime.datetime, str, datetime.datetime.fromisoformat),
    "decimal": _Codec(Decimal, str, Decimal),
    "dict": _Codec(dict, lambda mapping: list(map(list, mapping.items())), dict),
    "float": _Codec(float, repr, float),
    "fraction": _Codec(
        Fraction, lambda value: list(value.as_integer_ratio()), lambda pair: Fraction(*pair)
    ),
    "frozenset": _Codec(frozenset, list, frozenset),
    "set": _Codec(set, list, set),
    "time": _Codec(datetime.time, str, datetime.time.fromisoformat),
    "timedelta": _Codec(
        datetime.timedelta,
        lambda delta: [delta.days, delta.seconds, delta.microseconds],
        lambda fields: datetime.timedelta(*fields),
    ),
    "tuple": _Codec(tuple, list, tuple),
    "uuid": _Codec(UUID, str, UUID),
}
_TAG_BY_CLASS = {codec.cls: tag for tag, codec in _CODECS.items()}


def _get_class_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def make_unsupported_error(value: Any) -> ModelError:
    """Make the error for a value that a checkpoint cannot hold."""
    if callable(value):
        subject = f"the function {getattr(value, '__qualname__', _get_class_name(value))}"
    else:
        subject = f"an object of type {_get_class_name(value)}"
    return ModelError(
        f"cannot save {subject}, because a checkpoint holds no code; "
        "use pickle.dump(stream, file), and lk.load(path, trusted=True) to open it"
    )


def encode_value(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Return the JSON form of ``value``, which refers by index to arrays appended to ``arrays``.

    Raises:
        ModelError: ``value`` is or contains a function or an object of an unsupported type.
    """
    cls = type(value)
    if cls in _JSON_SCALAR_TYPES or (cls is float and math.isfinite(value)):
        return value
    if cls is list:
        return [encode_value(item, arrays) for item in value]
    if cls is dict and _TYPE_KEY not in value and all(type(key) is str for key in value):
        return {key: encode_value(item, arrays) for key, item in value.items()}
    tag, content = _simplify_value(value, arrays)
    return {_TYPE_KEY: tag, "value": encode_value(content, arrays)}


def _simplify_value(value: Any, arrays: list[NDArray[Any]]) -> tuple[str, Any]:
    """Return the tag of a value that is not plain JSON, and its content in simpler types."""
    cls = type(value)
    if cls in _TAG_BY_CLASS:
        tag = _TAG_BY_CLASS[cls]
        return tag, _CODECS[tag].encode(value)
    if cls is np.ndarray and value.dtype.kind != "T" and not value.dtype.hasobject:
        arrays.append(value)
        return "array", len(arrays) - 1
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        array = np.asarray(value)
        return "scalar", [array.dtype.str, array.tobytes().hex()]
    if isinstance(value, Immutable) and constructors.PUBLIC_CLASSES.get(cls.__name__) is cls:
        return "object", [cls.__name__, value.get_arguments()]
    if cls.__module__.startswith("scipy.sparse."):
        entries = value.tocoo()
        return "sparse", [entries.data, entries.row, entries.col, list(map(int, entries.shape))]
    call = constructors.describe_distribution(value, _get_class_name, getattr, lambda item: item)
    if call is None:
        raise make_unsupported_error(value)
    return "distribution", list(call)


def decode_value(value: Any, get_array: Callable[[int], NDArray[Any]]) -> Any:
    """Invert ``encode_value``. ``get_array`` returns the array with an index."""
    if isinstance(value, list):
        return [decode_value(item, get_array) for item in value]
    if not isinstance(value, dict):
        return value
    if _TYPE_KEY not in value:
        return {key: decode_value(item, get_array) for key, item in value.items()}
    content = decode_value(value["value"], get_array)
    match tag := value[_TYPE_KEY]:
        case "array":
            return get_array(content)
        case "scalar":
            return constructors.construct_scalar(np.dtype(content[0]), bytes.fromhex(content[1]))
        case "object":
            return constructors.construct_object(*content)
        case "sparse":
            return constructors.construct_sparse_matrix(*content)
        case "distribution":
            return constructors.construct_distribution(*content)
    if tag not in _CODECS:
        raise ModelError(f"this release has no value type {tag!r}; upgrade likeliest")
    return _CODECS[tag].decode(content)

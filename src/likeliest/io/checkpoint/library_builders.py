"""The types of Python, NumPy and SciPy that an untrusted pickle may contain.

NumPy's and SciPy's own ``__setstate__`` methods are never called: that of a distribution executes
source text from the state, and that of a ``dtype`` accepts flags that make arrays unsafe.
"""

import datetime
import re
from collections import OrderedDict, deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from likeliest.io.checkpoint import constructors
from likeliest.io.checkpoint.converter import Builder, Converter, make_untrusted_error
from likeliest.io.checkpoint.records import Record

_SIMPLE_DTYPE_CODE = re.compile(r"[biufcmMOSU]\d+")


def make_call_builder(function: Callable[..., Any]) -> Builder:
    """Make a builder that calls ``function`` with a record's converted arguments."""
    return lambda record, converter: function(*converter.convert(record.arguments))


def _build_dtype(record: Record, converter: Converter) -> np.dtype[Any]:
    code = record.arguments[0]
    if not _SIMPLE_DTYPE_CODE.fullmatch(code):
        raise make_untrusted_error(f"numpy.dtype({code!r})")
    byte_order = record.state[1]
    if code[0] in "mM":
        unit, multiple, *_ = converter.convert(record.state[-1][1])
        code += f"[{multiple:d}{unit.decode()}]"
    return np.dtype(object if code[0] == "O" else byte_order + code)


def _build_array(record: Record, converter: Converter) -> NDArray[Any]:
    if (class_name := record.arguments[0].name) != "numpy.ndarray":
        raise make_untrusted_error(class_name)
    _, shape, dtype, is_fortran, content = converter.convert(record.state)
    if dtype.hasobject:
        return np.fromiter(content, object).reshape(shape)
    return _read_buffer(content, dtype, shape, "F" if is_fortran else "C")


def _read_buffer(
    content: bytes, dtype: Any, shape: Any, order: Any, axis_order: Any = None
) -> NDArray[Any]:
    array = np.frombuffer(content, dtype).copy()
    if axis_order is None:
        return array.reshape(shape, order=order)
    return array.reshape(shape).transpose(axis_order)


def _build_coo_matrix(record: Record, converter: Converter) -> Any:
    values, coordinates, shape = converter.convert_attributes(
        record, "data", "coords", "_shape"
    ).values()
    rows, columns = coordinates
    return constructors.construct_sparse_matrix(values, rows, columns, shape)


def _build_compressed_matrix(record: Record, converter: Converter) -> Any:
    values, indices, offsets, shape = converter.convert_attributes(
        record, "data", "indices", "indptr", "_shape"
    ).values()
    major_indices = constructors.expand_offsets(offsets, len(indices))
    if record.class_name.startswith("csr"):
        return constructors.construct_sparse_matrix(values, major_indices, indices, shape).tocsr()
    return constructors.construct_sparse_matrix(values, indices, major_indices, shape).tocsc()


def _build_distribution(record: Record, converter: Converter) -> Any:
    call = constructors.describe_distribution(
        record, lambda item: item.name, lambda item, name: item.attributes[name], converter.convert
    )
    if call is None:
        generator = record.attributes.get("dist", record)
        raise make_untrusted_error(generator.name)
    return constructors.construct_distribution(*call)


def _build_deque(record: Record, converter: Converter) -> deque[Any]:
    _, max_length = record.arguments or ((), None)
    return deque(converter.convert(record.items), max_length)


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
    "builtins.bytes": lambda: b"",
    "builtins.complex": complex,
    "builtins.frozenset": frozenset,
    "builtins.range": range,
    "builtins.set": set,
    "builtins.xrange": range,
    "datetime.date": datetime.date,
    "datetime.datetime": datetime.datetime,
    "datetime.time": datetime.time,
    "datetime.timedelta": datetime.timedelta,
    "datetime.timezone": datetime.timezone,
    "decimal.Decimal": Decimal,
    "fractions.Fraction": Fraction,
    "numpy._core.multiarray.scalar": constructors.construct_scalar,
    "numpy._core.numeric._frombuffer": _read_buffer,
}
_BUILDERS: dict[str, Builder] = {
    **{name: make_call_builder(function) for name, function in _CONSTRUCTORS.items()},
    "collections.OrderedDict": lambda record, converter: OrderedDict(
        converter.convert(record.pairs)
    ),
    "collections.deque": _build_deque,
    "numpy._core.multiarray._reconstruct": _build_array,
    "numpy.dtype": _build_dtype,
    "scipy.sparse._coo.coo_array": _build_coo_matrix,
    "scipy.sparse._coo.coo_matrix": _build_coo_matrix,
    "scipy.sparse._csc.csc_array": _build_compressed_matrix,
    "scipy.sparse._csc.csc_matrix": _build_compressed_matrix,
    "scipy.sparse._csr.csr_array": _build_compressed_matrix,
    "scipy.sparse._csr.csr_matrix": _build_compressed_matrix,
    "uuid.UUID": lambda record, _: UUID(int=record.attributes["int"]),
}


def find_library_builder(name: str) -> Builder | None:
    """Return the builder for a qualified name outside this package, or None."""
    return _build_distribution if name.startswith("scipy.stats.") else _BUILDERS.get(name)

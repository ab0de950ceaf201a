"""Conversion of model parameters to JSON values, and formatting of the JSON text."""

from typing import Any

import msgspec
import numpy as np

from likeliest.errors import ModelError
from likeliest.models.emissions.file_schema import Schema

NEGATIVE_INFINITY = "-inf"
_INDENT = "  "


def to_json_value(value: Any) -> Any:
    """Convert an array to nested lists, and a tuple of names to a list; recurse into containers.

    Raises:
        ModelError: A tuple holds a name that JSON cannot represent.
    """
    if isinstance(value, np.ndarray):
        is_forbidden = value == -np.inf
        if is_forbidden.any():
            return np.where(is_forbidden, NEGATIVE_INFINITY, value.astype(object)).tolist()
        return value.tolist()
    if isinstance(value, tuple):
        return list(map(_check_name, value))
    if isinstance(value, list):
        return list(map(to_json_value, value))
    if isinstance(value, Schema):
        fields = msgspec.structs.asdict(value)
        return type(value)(**{name: to_json_value(item) for name, item in fields.items()})
    return value


def _check_name(name: Any) -> Any:
    if isinstance(name, str | int) or (isinstance(name, float) and np.isfinite(name)):
        return name
    raise ModelError(f"a model file holds only strings and finite numbers as names, not {name!r}")


def format_json(value: Any, indent: str = "") -> str:
    """Format JSON with one line for each key and for each innermost list."""
    inner_indent = indent + _INDENT
    if isinstance(value, dict):
        opening, closing = "{}"
        items = [
            f"{format_json(key)}: {format_json(item, inner_indent)}" for key, item in value.items()
        ]
    elif isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple | dict):
        opening, closing = "[]"
        items = [format_json(item, inner_indent) for item in value]
    else:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    body = f",\n{inner_indent}".join(items)
    return f"{opening}\n{inner_indent}{body}\n{indent}{closing}"

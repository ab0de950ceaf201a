"""The one rule that decides whether a list is one sequence or a batch of sequences."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from likeliest.errors import InputError
from likeliest.observations.frames import is_frame
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import ObservationSchema, Values


def is_batch(elements: Values, schema: ObservationSchema) -> bool:
    """Decide whether the converted elements of a container are sequences or observations.

    Raises:
        InputError: Both readings are plausible. The message shows how to write each.
    """
    if isinstance(elements, str | bytes):
        return False
    if isinstance(elements, np.ndarray) and (elements.dtype != object or elements.ndim > 1):
        return False
    first = _get_first_present(elements)
    if is_frame(first) or isinstance(first, bytes):
        return True
    if isinstance(first, str):
        return _are_texts_sequences(elements, schema)
    if not _is_container(first):
        return False
    if schema.structure == "values":
        return _are_rows_sequences(elements, schema)
    if schema.structure == "candidates" and isinstance(first, tuple) and hasattr(first, "_fields"):
        return False
    return _holds_observations(elements, schema)


def _is_container(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _holds_observations(elements: Values, schema: ObservationSchema) -> bool:
    """For structured observations: whether the first informative element is a list of them."""
    for element in filter(_is_container, elements):
        item = _get_first_present(element)
        if item is None:
            continue
        if schema.structure == "candidates":
            return _is_lattice_step(item) and not _is_lattice_step(element)
        return isinstance(item, Mapping) or _is_container(item)
    return False


def _is_lattice_step(value: Any) -> bool:
    """Test for ``(states, scores, moves)``, in which the scores are None or plain numbers."""
    if isinstance(value, Mapping) or hasattr(value, "_fields"):
        return True
    if not _is_container(value) or not 1 <= len(value) <= 3 or not hasattr(value[0], "__len__"):
        return False
    if isinstance(value[0], Mapping) or hasattr(value[0], "_fields"):
        return False
    if len(value) == 1 or value[1] is None:
        return True
    return _is_container(value[1]) and not any(map(_is_container, value[1]))


def _are_texts_sequences(elements: Values, schema: ObservationSchema) -> bool:
    """Decide between one sequence of words and several sequences of letters."""
    texts = {element for element in elements if isinstance(element, str)}
    if schema.structure != "values" or all(len(text) == 1 for text in texts):
        return False
    if schema.symbols is None:
        return False
    symbols = set(schema.symbols)
    other_texts = texts - symbols
    if not other_texts or not set().union(*other_texts) <= symbols:
        # Letters outside the alphabet are reported either way, at a step of the likelier reading.
        return texts.isdisjoint(symbols) and not symbols.isdisjoint("".join(texts))
    if texts.isdisjoint(symbols):
        return True
    raise make_text_ambiguity_error()


def make_text_ambiguity_error() -> InputError:
    """Make the error for strings that could be words or sequences of letters."""
    return InputError(
        "a list of strings could be one sequence of words or several sequences of letters; "
        "pass [words] for one sequence, or [list(letters), ...] for several"
    )


def _are_rows_sequences(elements: Values, schema: ObservationSchema) -> bool:
    """For lists or arrays of numbers or symbols: whether each is a sequence, or a vector."""
    rows = [element for element in elements if _is_container(element)]
    symbols = set(schema.symbols or ())
    if isinstance(rows[0], tuple) and any(rows[0] == symbol for symbol in symbols):
        return False
    if any(map(_holds_vectors, rows)):
        return True
    if (schema.width or schema.min_width) > 1:
        return False  # A flat list is never a sequence of vectors.
    lengths = set(map(len, rows))
    if len(lengths) > 1:
        return True
    (length,) = lengths
    are_lists = all(isinstance(row, list | tuple) for row in rows)
    if schema.width == 1:
        return not (are_lists and length == 1)
    if length == 1 and are_lists:
        return False
    if length != 1 and (not are_lists or len(rows) < length or not length):
        return True
    if length > 1 and any(isinstance(value, str) for row in rows for value in row):
        return True  # Symbols do not form vectors.
    raise InputError(
        f"{len(rows):,} rows of {length:,} values could be one sequence of vectors or "
        f"{len(rows):,} sequences; pass np.array(rows) for one sequence, or "
        f"np.ravel(rows) with lengths=[{length}] * {len(rows)} for several"
    )


def _holds_vectors(row: Any) -> bool:
    if isinstance(row, np.ndarray) and row.dtype != object:
        return row.ndim > 1
    if is_frame(row):
        return True
    value = _get_first_present(row)
    return isinstance(value, Mapping) or _is_container(value)


def _get_first_present(row: Any) -> Any:
    return next((value for value in row if not is_missing(value)), None)

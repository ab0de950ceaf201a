"""Conversion of named features, in the forms that python-crfsuite takes, to feature indices."""

import math
import random
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any

import msgspec
import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ObservationError
from likeliest.observations.conversion import as_numbers, raise_observation_error
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values
lazy from likeliest.kernels.emissions.feature_table import (
    PADDING,
    PackedNames,
    find_indices,
    hash_names,
    insert_hashes,
)
lazy from likeliest.kernels.emissions.message_pack import parse_features

FEATURE_INDEX_DTYPE = np.dtype([("feature", np.int32)])
"""Marks a ``(steps, features)`` array as indices into a model's ``features``, with -1 for none."""

_UNKNOWN_FEATURE = -1
_UNIT_VALUES = np.empty(0)
_NUMBER_TYPES = (float, int, np.bool_, Real, Decimal)
_ENCODER = msgspec.msgpack.Encoder(enc_hook=np.generic.item, decimal_format="number")
# The kernel adds a name's length to the seed, and the sum must fit an int64.
_SEED_BITS = 62


class EncodedFeatures:
    """The features of consecutive steps, by index. A CRF or a MEMM takes it as observations.

    A slice shares the arrays of indices and values, so its offsets need not start at 0.

    Attributes:
        offsets: ``(steps + 1,)``; step t has the entries ``offsets[t]`` to ``offsets[t + 1]``.
        feature_indices: The int32 index of each entry, or -1 for a feature that the model lacks.
        feature_values: The value of each entry, or an empty array if all values are 1.
    """

    __slots__ = ("feature_indices", "feature_values", "offsets")

    def __init__(
        self,
        offsets: IntArray,
        feature_indices: IntArray,
        feature_values: FloatArray = _UNIT_VALUES,
    ) -> None:
        self.offsets = offsets
        self.feature_indices = feature_indices
        self.feature_values = feature_values

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, key: slice | int) -> EncodedFeatures:
        steps = range(len(self))[key if isinstance(key, slice) else slice(key, key + 1)]
        offsets = self.offsets[steps.start : steps.stop + 1]
        return EncodedFeatures(offsets, self.feature_indices, self.feature_values)


def _iterate_features(features: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yield the (name, value) pairs of a list or a nested dict, omitting missing values.

    Raises:
        TypeError: ``features`` has another form.
        ValueError: A value is infinite.
    """
    if isinstance(features, str | bytes):
        raise TypeError
    if not isinstance(features, Mapping):
        yield from ((prefix + name, 1.0) for name in features if not is_missing(name))
        return
    for key, value in features.items():
        if isinstance(value, str):
            yield f"{prefix + key}:{value}", 1.0
        elif is_missing(value):
            continue
        elif not isinstance(value, _NUMBER_TYPES):
            yield from _iterate_features(value, f"{prefix + key}:")
        elif math.isinf(value):
            raise ValueError(f"the feature {prefix + key!r} is {value}, not a finite number")
        else:
            yield prefix + key, float(value)


def find_dense_width(values: Values) -> int:
    """Return the length of the steps if they are vectors of numbers, and otherwise 0."""
    if isinstance(values, EncodedFeatures):
        return 0
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.shape[1] if values.ndim == 2 and values.dtype.kind in "biuf" else 0
    for features in values:
        if is_missing(features):
            continue
        is_vector = isinstance(features, list | tuple) or getattr(features, "ndim", 0) == 1
        if not is_vector or not len(features):
            return 0
        for feature in features:
            if not is_missing(feature):
                return len(features) if isinstance(feature, _NUMBER_TYPES) else 0
    return 0


def as_dense_features(values: Values, width: int) -> FloatArray:
    """Convert vectors to a ``(steps, width)`` array, with 0 for a missing value.

    Raises:
        ObservationError: A step has another length, or an infinite value.
    """
    description = f"a list of feature names, or a vector with a number for each of {width} features"
    numbers = as_numbers(values, width, description)
    rows = numbers.astype(np.float64, copy=False).reshape(-1, width)
    if np.isfinite(rows).all():
        return rows
    if (is_infinite := np.isinf(rows).any(axis=1)).any():
        raise_observation_error(values, int(is_infinite.argmax()), "is not finite")
    return np.nan_to_num(rows)


def _compute_offsets(items: Sequence[Any]) -> IntArray:
    """Return the ``(len(items) + 1,)`` cumulative lengths of the items."""
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    return offsets


def flatten_features(values: Values) -> tuple[IntArray, list[str], FloatArray]:
    """Return the step offsets, names and values of the features, as in ``EncodedFeatures``.

    Raises:
        ObservationError: A step is not a list of names or a dict of features.
    """
    if set(map(type, values)) <= {list, tuple}:
        names = list(chain.from_iterable(values))
        if set(map(type, names)) <= {str}:
            return _compute_offsets(values), names, _UNIT_VALUES
    steps = []
    for step, features in enumerate(values):
        try:
            steps.append([] if is_missing(features) else list(_iterate_features(features)))
        except TypeError, RecursionError:
            reason = (
                f"{reprlib.repr(features)} is not a list of feature names or a dict of features"
            )
            raise ObservationError(reason, step) from None
        except (ValueError, OverflowError) as error:
            raise ObservationError(str(error), step) from None
    pairs = list(chain.from_iterable(steps))
    names = [name for name, _ in pairs]
    return _compute_offsets(steps), names, np.array([value for _, value in pairs])


def _pack_names(names: Sequence[str]) -> PackedNames:
    joined_names = " ".join(["", *names, ""])
    text = bytearray(joined_names, "utf-8", "surrogatepass") + PADDING
    encoded_names: Sequence[Any] = names  # An ASCII name has one byte for each character.
    if not joined_names.isascii():
        encoded_names = [name.encode("utf-8", "surrogatepass") for name in names]
    separators = _compute_offsets(encoded_names) + np.arange(len(names) + 1)
    return PackedNames(np.frombuffer(text, np.uint8), separators)


class FeatureIndex:
    """The map from distinct feature names to their indices in a sequence."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        # With a random seed, no fixed set of names collides in every process.
        self._seed = random.SystemRandom().getrandbits(_SEED_BITS)

    def _compute_hashes(self, names: PackedNames) -> IntArray:
        hashes = np.empty(len(names.separators) - 1, np.uint64)
        hash_names(names, self._seed, hashes)
        return hashes

    @cached_property
    def _table(self) -> tuple[PackedNames, IntArray]:
        """The keys and the slots of the hash table, which is less than half full."""
        keys = _pack_names(self._names)
        slots = np.zeros(2 ** (2 * len(self._names)).bit_length(), np.uint64)
        insert_hashes(self._compute_hashes(keys), slots)
        return keys, slots

    def _look_up_packed_names(self, names: PackedNames) -> IntArray:
        indices = np.empty(len(names.separators) - 1, np.int32)
        find_indices(*self._table, names, self._compute_hashes(names), indices)
        return indices

    def look_up_names(self, names: Sequence[str]) -> IntArray:
        """Return the index of each name, or -1 for an unknown name."""
        return self._look_up_packed_names(_pack_names(names))

    def encode(self, values: Values) -> EncodedFeatures:
        """Encode consecutive steps. A missing step has no features.

        Raises:
            ObservationError: A step is invalid.
        """
        if isinstance(values, EncodedFeatures):
            return values
        is_array = isinstance(values, np.ndarray)
        if is_array and values.dtype == FEATURE_INDEX_DTYPE and values.ndim == 2:
            return self._encode_indices(values["feature"])
        if (encoded := self._encode_flat_steps(values)) is not None:
            return encoded
        offsets, names, feature_values = flatten_features(values)
        return EncodedFeatures(offsets, self.look_up_names(names), feature_values)

    def _encode_indices(self, rows: IntArray) -> EncodedFeatures:
        step_count, width = rows.shape
        indices = rows.ravel()
        if (max_index := indices.max(initial=_UNKNOWN_FEATURE)) >= len(self._names):
            reason = f"the feature index {max_index} is not below {len(self._names)}"
            raise ObservationError(reason, indices.argmax() // width)
        return EncodedFeatures(np.arange(step_count + 1) * width, indices)

    def _encode_flat_steps(self, values: Values) -> EncodedFeatures | None:
        """Encode lists of names and dicts of strings and numbers; return None for other forms."""
        message = bytearray()
        try:
            offsets = _compute_offsets(values)
            _ENCODER.encode_into(list(values), message)
        except TypeError, ValueError, OverflowError, RecursionError:
            return None
        message += PADDING
        feature_count = offsets[-1]
        names = PackedNames(np.empty(len(message), np.uint8), np.empty(feature_count + 1, np.int64))
        feature_values = np.empty(feature_count)
        if not parse_features(np.frombuffer(message, np.uint8), offsets, names, feature_values):
            return None
        return EncodedFeatures(offsets, self._look_up_packed_names(names), feature_values)

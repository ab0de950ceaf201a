"""A reader of CRFsuite's binary model format, which does not need CRFsuite."""

import os
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likeliest.errors import ModelError
from likeliest.io.files import read_model_bytes
from likeliest.kernels.emissions.features import FeatureWeights
from likeliest.models import validation
from likeliest.models.crf import CRF

MAGIC = b"lCRF"
_FIRST_ORDER_MARKOV_CRF = b"FOMC"
_FILE_HEADER = struct.Struct("<4sI4s7I")
_WEIGHT_CHUNK_HEADER = struct.Struct("<4s2I")  # magic, size, record count
_STRING_TABLE_HEADER = struct.Struct("<4s5I")  # magic, size, flags, byte order, count, index offset
_STRING_HEADER = struct.Struct("<2I")  # identifier, size including the terminating NUL
_WEIGHT_RECORD = np.dtype([("type", "<u4"), ("source", "<u4"), ("target", "<u4"), ("value", "<f8")])
_STATE_WEIGHT, _TRANSITION_WEIGHT = range(2)


class _FileHeader(NamedTuple):
    """CRFsuite's "attributes" are our features, and its "features" are our weights."""

    magic: bytes
    file_size: int
    model_type: bytes
    version: int
    weight_count: int  # CRFsuite leaves this at 0.
    label_count: int
    feature_count: int
    weights_offset: int
    labels_offset: int
    features_offset: int


def _read_header(content: bytes) -> _FileHeader:
    if not content.startswith(MAGIC):
        raise ValueError(f"it starts with {content[: len(MAGIC)]!r}, not {MAGIC!r}")
    header = _FileHeader(*_FILE_HEADER.unpack_from(content))
    if header.model_type != _FIRST_ORDER_MARKOV_CRF:
        raise ValueError(f"its type is {header.model_type!r}, not {_FIRST_ORDER_MARKOV_CRF!r}")
    if header.file_size != len(content):
        raise ValueError(f"it has {len(content):,} bytes, but its header says {header.file_size:,}")
    return header


def _read_strings(content: bytes, table_offset: int, count: int) -> list[str]:
    """Return the first ``count`` keys of a CQDB string table, ordered by identifier."""
    magic, *_, stored_count, index_offset = _STRING_TABLE_HEADER.unpack_from(content, table_offset)
    if magic != b"CQDB" or stored_count < count:
        raise ValueError(f"there is no table of {count:,} names at byte {table_offset:,}")
    strings = []
    total_size = 0
    for record_offset in np.frombuffer(content, "<u4", count, table_offset + index_offset).tolist():
        _, size = _STRING_HEADER.unpack_from(content, table_offset + record_offset)
        total_size += size
        if total_size > len(content):  # Overlapping records could take quadratic memory.
            raise ValueError(f"the names at byte {table_offset:,} are larger than the file")
        start = table_offset + record_offset + _STRING_HEADER.size
        strings.append(content[start : start + size - 1].decode())
    return strings


def _read_weight_records(content: bytes, header: _FileHeader) -> NDArray[np.void]:
    """Return the ``_WEIGHT_RECORD`` array, after checking that its indices are in range."""
    *_, count = _WEIGHT_CHUNK_HEADER.unpack_from(content, header.weights_offset)
    start = header.weights_offset + _WEIGHT_CHUNK_HEADER.size
    records = np.frombuffer(content, _WEIGHT_RECORD, count, start)
    is_state_weight = records["type"] == _STATE_WEIGHT
    is_valid = (
        (is_state_weight | (records["type"] == _TRANSITION_WEIGHT))
        & (records["source"] < np.where(is_state_weight, header.feature_count, header.label_count))
        & (records["target"] < header.label_count)
    )
    if not is_valid.all():
        raise ValueError(f"weight {is_valid.argmin():,} has an invalid type, feature or label")
    return records


def read_crfsuite(content: bytes) -> CRF:
    """Convert the content of a CRFsuite model file.

    Raises:
        ModelError: The content is not a valid CRFsuite model.
    """
    try:
        header = _read_header(content)
        labels = _read_strings(content, header.labels_offset, header.label_count)
        features = _read_strings(content, header.features_offset, header.feature_count)
        records = _read_weight_records(content, header)
    except (struct.error, ValueError) as error:
        raise ModelError(f"it is not a CRFsuite model, or is damaged: {error}") from None
    validation.check_order(len(labels), 1)
    transitions = np.zeros((len(labels), len(labels)))
    transition_records = records[records["type"] == _TRANSITION_WEIGHT]
    label_pairs = transition_records["source"], transition_records["target"]
    transitions[label_pairs] = transition_records["value"]
    state_records = records[records["type"] == _STATE_WEIGHT]
    state_records = state_records[np.argsort(state_records["source"], kind="stable")]
    offsets = np.searchsorted(state_records["source"], np.arange(len(features) + 1))
    weights = FeatureWeights(offsets, state_records["target"], state_records["value"])
    return CRF(np.zeros(len(labels)), transitions, weights, states=labels, features=features)


def from_crfsuite(path: str | os.PathLike[str]) -> CRF:
    """Load a model file of CRFsuite, python-crfsuite or sklearn-crfsuite at full precision.

    Raises:
        ModelError: The file is not a valid CRFsuite model.
    """
    with read_model_bytes(path) as content:
        return read_crfsuite(content)

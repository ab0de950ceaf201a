"""The complete model file: a JSON object with a format version and one model."""

import json
import operator
from functools import reduce
from typing import Any

import msgspec

from likeliest.errors import ModelError
from likeliest.io.model_file.crf import CRFSchema, MEMMSchema
from likeliest.io.model_file.markov import ChainSchema, HMMSchema, HSMMSchema, LatticeSchema
from likeliest.io.model_file.networks import DynamicNetworkSchema, NetworkSchema
from likeliest.io.model_file.schema import ModelSchema
from likeliest.io.model_file.values import format_json
from likeliest.models import validation
from likeliest.models.crf import CRF, MEMM
from likeliest.models.lattice import Lattice
from likeliest.models.markov import HMM, Chain
from likeliest.models.semi_markov import HSMM
from likeliest.networks.dynamic import DynamicNetwork
from likeliest.networks.network import Network

FORMAT_VERSIONS = (1, 2)
_VERSION_KEY = "likeliest"
_SCHEMA_BY_CLASS: dict[type, type[ModelSchema]] = {
    HSMM: HSMMSchema,  # A subclass precedes its base.
    HMM: HMMSchema,
    Chain: ChainSchema,
    CRF: CRFSchema,
    MEMM: MEMMSchema,
    Lattice: LatticeSchema,
    Network: NetworkSchema,
    DynamicNetwork: DynamicNetworkSchema,
}
MODEL_CLASSES: tuple[type, ...] = tuple(_SCHEMA_BY_CLASS)


def encode_model(model: Any, description: str = "") -> dict[str, Any]:
    """Return the JSON object of an instance of ``MODEL_CLASSES``, in the lowest possible format.

    Raises:
        ModelError: The model holds a function, or a name that is not a string or a number.
    """
    model_class = next(cls for cls in MODEL_CLASSES if isinstance(model, cls))
    schema = _SCHEMA_BY_CLASS[model_class].from_model(model, description)
    return {_VERSION_KEY: schema.get_format_version(), **msgspec.to_builtins(schema)}


def decode_model(document: Any) -> Any:
    """Construct the model that a parsed model file describes. This inverts ``encode_model``."""
    version = document.get(_VERSION_KEY) if isinstance(document, dict) else None
    if version is None:
        raise ModelError(f'not a model file: it must be an object with "{_VERSION_KEY}": 1')
    if str(version).removesuffix(".0") not in map(str, FORMAT_VERSIONS):
        raise ModelError(
            f"the file's format is {version!r}, but this release reads formats 1 to "
            f"{FORMAT_VERSIONS[-1]}; upgrade likeliest"
        )
    fields = {key: value for key, value in document.items() if key != _VERSION_KEY}
    try:
        schema = msgspec.convert(fields, reduce(operator.or_, _SCHEMA_BY_CLASS.values()))
    except msgspec.ValidationError as error:
        raise ModelError(str(error)) from None
    return schema.to_model()


def format_model_file(model: Any, description: str) -> bytes:
    """Return the content of a model's file."""
    return f"{format_json(encode_model(model, description))}\n".encode()


def read_model_file(content: bytes) -> Any:
    """Construct the model in a file's content, or raise ``ModelError``."""
    try:
        document = json.loads(content, object_pairs_hook=_make_object)
    except json.JSONDecodeError as error:
        location = f"line {error.lineno}, column {error.colno}"
        raise ModelError(f"not a model file: invalid JSON at {location} ({error.msg})") from None
    except ModelError:
        raise
    except ValueError, RecursionError:
        raise ModelError("not a model file: it is not JSON text, or is nested too deeply") from None
    return decode_model(document)


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Reject a repeated key, and normalize the letter case and spacing of a ``"kind"``."""
    validation.as_unique_names((key for key, _ in pairs), None, "a JSON object")
    return {key: str(value).strip().lower() if key == "kind" else value for key, value in pairs}

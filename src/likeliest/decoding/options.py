"""The options that ``decode``, ``decode_many`` and ``Stream`` share."""

import operator
from typing import Any, Literal, NamedTuple

from likeliest.decoding import methods
from likeliest.decoding.base import Decoder, DecoderSettings
from likeliest.decoding.methods import Method
from likeliest.decoding.partitioned_viterbi import PartitionedViterbiDecoder
from likeliest.errors import make_model_type_error
from likeliest.models.base import Model
from likeliest.runtime.thread_pool import get_thread_count

type OnImpossible = Literal["error", "restart"]

DEFAULT_MEMORY_LIMIT = 2**27


class DecoderOptions(NamedTuple):
    """Validated options. A ``method`` of None means exact decoding."""

    method: Method | None
    threads: int
    restarts: bool
    memory_limit: int


def check_model(model: Any) -> None:
    """Raise ``TypeError`` unless ``model`` is a model of sequences."""
    if not isinstance(model, Model):
        raise make_model_type_error(model, "a model of sequences, such as an HMM")


def parse_on_impossible(on_impossible: str) -> bool:
    """Validate the argument ``on_impossible``, and return whether it asks for restarts."""
    if on_impossible not in ("error", "restart"):
        raise ValueError(f"on_impossible must be 'error' or 'restart', not {on_impossible!r}")
    return on_impossible == "restart"


def _as_memory_limit(memory_limit: Any) -> int:
    constraint = "memory_limit must be an integer number of bytes above 0"
    if isinstance(memory_limit, bool) or not hasattr(memory_limit, "__index__"):
        raise TypeError(f"{constraint}, not {memory_limit!r}")
    if operator.index(memory_limit) <= 0:
        raise ValueError(f"{constraint}, not {memory_limit}")
    return operator.index(memory_limit)


def make_decoder_options(
    model: Any,
    threads: int | None,
    on_impossible: str,
    memory_limit: int,
    latency: int | None,
    method: Method | str | None,
) -> DecoderOptions:
    """Validate the arguments of a decoding function, and resolve ``latency`` and ``method``."""
    check_model(model)
    restarts = parse_on_impossible(on_impossible)
    # The defaults skip validation, which would be a noticeable part of decoding a short sequence.
    if memory_limit is not DEFAULT_MEMORY_LIMIT:
        memory_limit = _as_memory_limit(memory_limit)
    resolved_method = None
    if latency is not None or method is not None:
        resolved_method = methods.resolve_method(latency, method)
    return DecoderOptions(resolved_method, get_thread_count(threads), restarts, memory_limit)


def make_decoder(model: Model, options: DecoderOptions, *, commits: bool) -> Decoder:
    """Make the decoder of one sequence.

    ``commits`` must be true if ``commit`` or ``get_state`` may be called. Otherwise the exact
    decoder does not keep the scores of its pending steps.
    """
    settings = DecoderSettings(options.threads, options.restarts, options.memory_limit)
    if options.method is not None:
        return options.method.make_decoder(model, settings)
    return PartitionedViterbiDecoder(model, settings, allows_commit=commits)

"""The public descriptions of the approximate decoding methods."""

import operator
import random
from abc import abstractmethod
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar

from likeliest.decoding.base import Decoder, DecoderSettings
from likeliest.errors import ModelError
from likeliest.immutable import Immutable
from likeliest.models.base import Model
lazy from likeliest.decoding.beam import BeamDecoder
lazy from likeliest.decoding.fixed_lag import guarantees
lazy from likeliest.decoding.fixed_lag.peek import (
    PeekResetDecoder,
    PeekSearchDecoder,
    RandomizedPeekDecoder,
)
lazy from likeliest.decoding.fixed_lag.steered import SteeredDecoder

MAX_LATENCY = 2**20
_MAX_BEAM_WIDTH = 2**31
_MAX_SEED = 2**128


def _check_beam_support(model: Model) -> None:
    if model.trellis.is_factored:
        raise ModelError(
            "a beam cannot be used on a dynamic network: its transitions are factored, so a step "
            "costs the same for any number of states in the beam"
        )


@dataclass(frozen=True)
class Method(Immutable):
    """The abstract base of the decoding methods.

    A method holds only parameters, so any number of calls and streams can share it.

    Attributes:
        name: The method's name on the command line.
    """

    name: ClassVar[str]

    @abstractmethod
    def make_decoder(self, model: Model, settings: DecoderSettings) -> Decoder:
        """Make the decoder of one sequence."""

    def get_arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _normalize_integer(self, name: str, value: Any, minimum: int, maximum: int) -> None:
        """Check the range of the field ``name``, and store it as a built-in ``int``."""
        is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
        if not is_integer or not minimum <= value <= maximum:
            raise ValueError(
                f"{name} must be an integer from {minimum} to {maximum:,}, not {value!r}"
            )
        object.__setattr__(self, name, operator.index(value))


@dataclass(frozen=True)
class FixedLagMethod(Method):
    """A method that returns the state of step i no later than observation ``i + latency``."""

    latency: int

    def __post_init__(self) -> None:
        self._normalize_integer("latency", self.latency, 0, MAX_LATENCY)


@dataclass(frozen=True)
class Steered(FixedLagMethod):
    """The default method under a latency bound.

    From the last committed state, it commits the first step of the path over the next
    ``latency + 1`` steps that maximizes its own score plus the unconstrained Viterbi score of its
    last state. The result equals the Viterbi path wherever the survivors coalesce within the
    latency. No worst-case competitive ratio is proved.

    Args:
        latency: The state of step i is returned with observation ``i + latency``.

    Example:
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([0, 5], [1, 1]))
        >>> lk.Stream(hmm, method=lk.Steered(2)).push([0.1, 0.3, 4.9, 5.2]).tolist()
        [0, 0]
    """

    name = "steered"

    def make_decoder(self, model: Model, settings: DecoderSettings) -> Decoder:
        return SteeredDecoder(model, settings, self.latency)


@dataclass(frozen=True)
class PeekSearch(FixedLagMethod):
    """Peek Search (Garg and Pichkhadze, 2019, Theorem 1).

    It commits the first step of the best path over the next ``latency + 1`` steps, in which the
    reward of step j is multiplied by ``discount ** j``.

    Args:
        latency: The state of step i is returned with observation ``i + latency``.
        discount: Above 0 and at most 1. The default is the theorem's value for the model's
            diameter and order, or 1 if the latency is too small or the model has no diameter.
        beams: The number of states to keep at each step of a window (Approximate Peek Search).
            None keeps all.

    Example:
        >>> lk.PeekSearch(1).discount_for(lk.Chain([0, 0], np.zeros((2, 2))))
        0.5
    """

    name = "peek-search"
    discount: float | None = None
    beams: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.discount is not None:
            if not isinstance(self.discount, Real) or not 0 < self.discount <= 1:
                raise ValueError(f"discount must be above 0 and at most 1, not {self.discount!r}")
            object.__setattr__(self, "discount", float(self.discount))
        if self.beams is not None:
            self._normalize_integer("beams", self.beams, 1, _MAX_BEAM_WIDTH)

    def discount_for(self, model: Model) -> float:
        """Return the discount that the method uses on ``model``."""
        if self.discount is not None:
            return self.discount
        diameter = guarantees.diameter(model)
        if diameter is None:
            return 1.0
        effective_diameter = diameter + model.trellis.expansion.order - 1
        return guarantees.compute_theorem_discount(effective_diameter, self.latency)

    def make_decoder(self, model: Model, settings: DecoderSettings) -> Decoder:
        if self.beams is not None:
            _check_beam_support(model)
        discount = self.discount_for(model)
        return PeekSearchDecoder(model, settings, self.latency, discount, self.beams)


@dataclass(frozen=True)
class RandomizedPeekSearch(FixedLagMethod):
    """Randomized Peek Search (Garg and Pichkhadze, 2019, Theorem 3).

    It commits the best path over each phase of ``latency + 1`` steps. The first phase has a random
    length from 1 to ``latency + 1``.

    Args:
        latency: The state of step i is returned no later than observation ``i + latency``.
        seed: Determines the length of the first phase. None draws a new length for each sequence.

    Example:
        >>> stream = lk.Stream(lk.Chain([0], [[0]]), method=lk.RandomizedPeekSearch(2, seed=5))
        >>> [len(stream.push([[0]])) for _ in range(8)]
        [0, 0, 2, 0, 3, 0, 0, 3]
    """

    name = "randomized"
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed is not None:
            self._normalize_integer("seed", self.seed, 0, _MAX_SEED)

    def first_phase(self) -> int:
        """Draw the length of the first phase."""
        return 1 + int(random.Random(self.seed).random() * (self.latency + 1))

    def make_decoder(self, model: Model, settings: DecoderSettings) -> Decoder:
        return RandomizedPeekDecoder(model, settings, self.latency, self.first_phase())


@dataclass(frozen=True)
class PeekReset(FixedLagMethod):
    """Peek Reset (Garg and Pichkhadze, 2019, Theorem 4).

    It commits the best path over each phase. A phase that starts at step i ends before the step,
    from ``i + latency // 2 + 1`` to ``i + latency``, whose largest single reward is smallest.

    Args:
        latency: At least 1. The state of step i is returned no later than observation
            ``i + latency``.

    Example:
        >>> stream = lk.Stream(lk.Chain([0], [[0]]), method=lk.PeekReset(4))
        >>> len(stream.push([[5], [5], [5], [1], [5]]))
        3
    """

    name = "peek-reset"

    def __post_init__(self) -> None:
        self._normalize_integer("latency", self.latency, 1, MAX_LATENCY)

    def make_decoder(self, model: Model, settings: DecoderSettings) -> Decoder:
        return PeekResetDecoder(model, settings, self.latency)


@dataclass(frozen=True)
class Beam(Method):
    """Beam search: Viterbi decoding that keeps only the ``k`` best states at each step.

    The cost of a step is the number of transitions out of those states, whatever the model's size.
    There is no latency bound and no guarantee, and an ``ImpossibleError`` means only that no path
    lies within the beam.

    Args:
        k: The beam width.

    Example:
        >>> chain = lk.Chain([0, 0], [[0, -9], [-9, 0]])
        >>> [lk.decode(chain, [[1, 0], [0, 5]], method=lk.Beam(k)).score for k in (1, 2)]
        [1.0, 5.0]
    """

    name = "beam"
    k: int

    def __post_init__(self) -> None:
        self._normalize_integer("k", self.k, 1, _MAX_BEAM_WIDTH)

    def make_decoder(self, model: Model, settings: DecoderSettings) -> Decoder:
        _check_beam_support(model)
        return BeamDecoder(model, settings, self.k)


FIXED_LAG_METHODS: dict[str, type[FixedLagMethod]] = {
    cls.name: cls for cls in (Steered, PeekSearch, RandomizedPeekSearch, PeekReset)
}


def resolve_method(latency: int | None, method: Method | str | None) -> Method | None:
    """Return the method that ``latency`` and ``method`` select, or None for exact decoding."""
    if isinstance(method, Method):
        method_latency = method.latency if isinstance(method, FixedLagMethod) else None
        if latency is not None and latency != method_latency:
            raise ValueError(f"latency={latency} does not agree with method={method}")
        return method
    if method is None:
        return None if latency is None else Steered(latency)
    if latency is None or not isinstance(method, str) or method not in FIXED_LAG_METHODS:
        raise ValueError(
            f"method must be an object such as PeekSearch(20) or, if latency is given, one of "
            f"{', '.join(map(repr, FIXED_LAG_METHODS))}; not {method!r}"
        )
    return FIXED_LAG_METHODS[method](latency)

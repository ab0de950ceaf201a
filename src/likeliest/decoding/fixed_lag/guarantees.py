"""The competitive ratios that Garg and Pichkhadze (2019) prove for fixed-lag decoding.

A competitive ratio is the optimal path's total reward divided by the method's, after all rewards
have been shifted to be positive. In the formulas, L is the latency, n is the model's order, and
D = diameter + n - 1 is the effective diameter.
"""

import bisect
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from likeliest.decoding.fixed_lag.finite_rewards import has_finite_rewards
from likeliest.errors import make_model_type_error
from likeliest.models.base import Model
from likeliest.models.connectivity import NoDiameterError, get_diameter

# The ratios approach 1 like 1 / L, so float64 cannot resolve a latency for a smaller excess.
_MIN_RATIO_EXCESS = 1e-9
_MAX_SEARCHED_LATENCY = 2**62


def compute_theorem_discount(effective_diameter: int, latency: int) -> float:
    """Return Theorem 1's discount, (D / (L + 1)) ** (1 / (L - D + 1)), or 1 if L < D."""
    if latency < effective_diameter:
        return 1.0
    return (effective_diameter / (latency + 1)) ** (1 / (latency - effective_diameter + 1))


def _compute_peek_search_ratio(effective_diameter: int, latency: int) -> float:
    """Theorem 1: 1 / (γ^D - γ^(L+1)), rearranged to avoid cancellation at a large L."""
    discount = compute_theorem_discount(effective_diameter, latency)
    return (latency + 1) / (latency + 1 - effective_diameter) / discount**effective_diameter


def _compute_randomized_ratio(effective_diameter: int, latency: int) -> float:
    """Theorem 3: 1 + D / (L + 1 - D)."""
    return 1 + effective_diameter / (latency + 1 - effective_diameter)


def _compute_peek_reset_ratio(effective_diameter: int, latency: int) -> float:
    """Theorem 4: 1 + 2 (D + 1) D / (L - 8 D + 1)."""
    numerator = 2 * (effective_diameter + 1) * effective_diameter
    return 1 + numerator / (latency - 8 * effective_diameter + 1)


def _compute_deterministic_lower_bound(effective_diameter: int, latency: int) -> float:
    """Theorem 5: 1 + D / L * (1 + H / (H^2 + D)), where H = D + L - 1."""
    horizon = effective_diameter + latency - 1
    return 1 + effective_diameter / latency * (1 + horizon / (horizon**2 + effective_diameter))


def _compute_randomized_lower_bound(
    diameter: int, order: int, latency: int, epsilon: float
) -> float:
    """Theorem 6: 1 + (1 - p) n / (L + p n).

    p is ε at diameter 1, and otherwise 1 / (2^(diameter - 1) * ceil(1 / ε)).
    """
    probability = epsilon
    if diameter > 1 and epsilon > 0:
        probability = math.ldexp(1 / math.ceil(1 / epsilon), 1 - diameter)
    return 1 + (1 - probability) * order / (latency + probability * order)


class _Theorem(NamedTuple):
    """An upper bound, which is a function of D and L and holds for L >= ``latency_factor`` * D."""

    latency_factor: int
    compute_ratio: Callable[[int, int], float]


_THEOREMS_BY_METHOD = {
    "peek-search": _Theorem(1, _compute_peek_search_ratio),
    "randomized": _Theorem(1, _compute_randomized_ratio),
    "peek-reset": _Theorem(8, _compute_peek_reset_ratio),
}


@dataclass(frozen=True)
class Bound:
    """A proved competitive ratio, or the reason why there is none.

    Attributes:
        ratio: The ratio, or None if the theorem does not apply.
        reason: Why the theorem does not apply, or an empty string.
    """

    ratio: float | None
    reason: str = ""

    def __str__(self) -> str:
        return f"none: {self.reason}" if self.ratio is None else f"{self.ratio:.6g}"


@dataclass(frozen=True)
class Guarantees:
    """The bounds that the theorems give for one model and latency.

    Attributes:
        latency: L.
        order: The model's order, n.
        diameter: The ``diameter`` argument, or else the result of the function ``diameter``.
        peek_search: Theorem 1, without beams and with the theorem's discount. That is the default
            discount if the model's own diameter is known.
        randomized: Theorem 3, for the expected reward.
        peek_reset: Theorem 4.
        steered: Always without a ratio, because none is proved.
        deterministic_lower: Theorem 5. On some model of this diameter and order, no deterministic
            method achieves a lower ratio.
        randomized_lower: Theorem 6. On some model of this diameter and order, no method achieves a
            lower ratio, even a randomized one.
    """

    latency: int
    order: int
    diameter: int | None
    peek_search: Bound
    randomized: Bound
    peek_reset: Bound
    steered: Bound
    deterministic_lower: Bound
    randomized_lower: Bound

    def __str__(self) -> str:
        return "\n".join(f"{field.name:<21}{getattr(self, field.name)}" for field in fields(self))


class _Premises(NamedTuple):
    """What the theorems assume of a model.

    Attributes:
        order: The model's order.
        diameter: The diameter, or None if there is none.
        violation: Why the upper bounds do not apply, or an empty string if they do.
    """

    order: int
    diameter: int | None
    violation: str

    @property
    def effective_diameter(self) -> int:
        assert self.diameter is not None
        return self.diameter + self.order - 1


def _check_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise make_model_type_error(model, "a model of sequences, such as an HMM")


def _as_integer(value: Any, parameter: str, minimum: int) -> int:
    try:
        integer = operator.index(value)
    except TypeError:
        raise TypeError(f"{parameter} must be an integer, not {value!r}") from None
    if integer < minimum:
        raise ValueError(f"{parameter} must be at least {minimum}, not {integer}")
    return integer


def _check_premises(model: Model, diameter: int | None, observations: Any) -> _Premises:
    _check_model(model)
    order = model.trellis.expansion.order
    try:
        diameter = get_diameter(model) if diameter is None else _as_integer(diameter, "diameter", 1)
    except NoDiameterError as error:
        return _Premises(order, None, str(error))
    if has_finite_rewards(model, observations):
        return _Premises(order, diameter, "")
    return _Premises(order, diameter, "an observation or the end can give a state a reward of -inf")


def _make_upper_bound(method_name: str, premises: _Premises, latency: int) -> Bound:
    if premises.violation:
        return Bound(None, premises.violation)
    theorem = _THEOREMS_BY_METHOD[method_name]
    min_latency = theorem.latency_factor * premises.effective_diameter
    if latency < min_latency:
        return Bound(None, f"it needs a latency of at least {min_latency}")
    return Bound(theorem.compute_ratio(premises.effective_diameter, latency))


def _make_lower_bounds(premises: _Premises, latency: int, epsilon: float) -> tuple[Bound, Bound]:
    """Return the lower bounds for deterministic and for randomized methods."""
    if premises.diameter is None:
        return Bound(None, premises.violation), Bound(None, premises.violation)
    if latency == 0:
        no_bound = Bound(None, "without latency, no ratio is bounded")
        return no_bound, no_bound
    return (
        Bound(_compute_deterministic_lower_bound(premises.effective_diameter, latency)),
        Bound(_compute_randomized_lower_bound(premises.diameter, premises.order, latency, epsilon)),
    )


def diameter(model: Model) -> int | None:
    """Return the smallest d such that every state reaches every state in exactly d transitions.

    At order n, the result is n - 1 less than that number for histories of n states. For ``Varying``
    matrices, only the transitions that every step allows are counted.

    The result is None if the chain is not ergodic, or if its transitions are not known in advance:
    those of a function, a ``Lattice``, a ``MEMM`` or a ``DynamicNetwork``.

    Raises:
        ModelError: The model has forbidden transitions among more than 4,096 states or histories.

    Example:
        >>> lk.diameter(lk.Chain([0, 0], [[0, 0], [0, -np.inf]]))
        2
    """
    _check_model(model)
    try:
        return get_diameter(model)
    except NoDiameterError:
        return None


def guarantees(
    model: Model,
    latency: int,
    *,
    observations: Any = None,
    diameter: int | None = None,
    epsilon: float = 0.0,
) -> Guarantees:
    """Compute each method's proved competitive ratio, and the two lower bounds.

    Args:
        model: Any model of sequences.
        latency: The latency L, at least 0.
        observations: One sequence, in any form that ``decode`` takes. The upper bounds require that
            no observation gives a state a reward of -inf, which is then checked on this sequence.
            By default it is checked on the model's emission table. Scores that only the
            observations determine, as for a ``Chain`` or a ``DynamicNetwork``, are assumed finite.
        diameter: The diameter to assume, for a model whose transitions are not known in advance.
        epsilon: Theorem 6's ε, at least 0 and below 1. 0 gives the limit, 1 + n / L.

    Example:
        >>> bounds = lk.guarantees(lk.Chain([0, 0], np.zeros((2, 2))), latency=1)
        >>> bounds.peek_search.ratio, bounds.deterministic_lower.ratio
        (4.0, 2.5)
        >>> print(bounds.peek_reset)
        none: it needs a latency of at least 8
    """
    latency = _as_integer(latency, "latency", 0)
    if not 0 <= epsilon < 1:
        raise ValueError(f"epsilon must be at least 0 and below 1, not {epsilon!r}")
    premises = _check_premises(model, diameter, observations)
    deterministic_lower, randomized_lower = _make_lower_bounds(premises, latency, epsilon)
    return Guarantees(
        latency=latency,
        order=premises.order,
        diameter=premises.diameter,
        peek_search=_make_upper_bound("peek-search", premises, latency),
        randomized=_make_upper_bound("randomized", premises, latency),
        peek_reset=_make_upper_bound("peek-reset", premises, latency),
        steered=Bound(None, "no worst-case ratio is proved for it"),
        deterministic_lower=deterministic_lower,
        randomized_lower=randomized_lower,
    )


def latency_for(
    model: Model,
    ratio: float,
    method: Any = "peek-search",
    *,
    observations: Any = None,
    diameter: int | None = None,
) -> int:
    """Return the smallest latency at which a method's proved competitive ratio is within ``ratio``.

    Args:
        model: Any model of sequences.
        ratio: The largest acceptable ratio, above 1.
        method: A method's name, or its class, such as ``PeekReset``.
        observations: A sequence to check for rewards of -inf, as in ``guarantees``.
        diameter: The diameter to assume, for a model whose transitions are not known in advance.

    Raises:
        ValueError: No theorem applies to the method or the model. The message gives the reason.

    Example:
        >>> lk.latency_for(lk.Chain([0, 0], np.zeros((2, 2))), 1.125, lk.RandomizedPeekSearch)
        8
    """
    method_name = getattr(method, "name", method)
    if method_name not in _THEOREMS_BY_METHOD:
        names = ", ".join(map(repr, _THEOREMS_BY_METHOD))
        raise ValueError(f"method must have a proved ratio, as {names} do, not {method_name!r}")
    if not ratio > 1 + _MIN_RATIO_EXCESS:
        raise ValueError(f"ratio must exceed 1 by more than {_MIN_RATIO_EXCESS}, not {ratio!r}")
    premises = _check_premises(model, diameter, observations)
    if premises.violation:
        raise ValueError(f"no theorem applies: {premises.violation}")
    theorem = _THEOREMS_BY_METHOD[method_name]
    effective_diameter = premises.effective_diameter
    return bisect.bisect_left(
        range(_MAX_SEARCHED_LATENCY),
        True,
        lo=theorem.latency_factor * effective_diameter,
        key=lambda latency: theorem.compute_ratio(effective_diameter, latency) <= ratio,
    )

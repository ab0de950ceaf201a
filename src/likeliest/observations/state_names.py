"""The one rule by which a user's value is resolved to the index of a state."""

import difflib
import reprlib
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

_MAX_LISTED_NAMES = 8


class UnknownStateError(ValueError):
    """A value denotes no state, or more than one. The caller adds the location."""


def _parse_literal(name: Hashable) -> tuple[bool, Any] | None:
    """Return the boolean or number that a name spells, as (is boolean, value), or None."""
    if isinstance(name, int | float):
        return isinstance(name, bool), name
    if not isinstance(name, str):
        return None
    if name.casefold() in {"true", "false"}:
        return True, name.casefold() == "true"
    for number_type in (int, float):
        try:
            return False, number_type(name)
        except ValueError:
            continue
    return None


def _normalize_text(text: str) -> str:
    return " ".join(text.split()).casefold()


def suggest_nearest_name(value: Any, names: Iterable[Hashable]) -> str:
    """Make a hint for an error message that gives the name most similar to ``value``."""
    names_by_text = {str(name).casefold(): name for name in names}
    matches = difflib.get_close_matches(str(value)[:200].casefold(), names_by_text, 1, 0)
    return f"the nearest is {names_by_text[matches[0]]!r}" if matches else "there are none"


class StateResolver:
    """Resolves values to states, for constraints, labels, CRF weights and evidence.

    The first rule that matches decides:

    1. A value that equals a name is that state. So an integer that is one state's name and
       another's index is always the name.
    2. A string matches the name that prints the same; a number or a boolean matches the name that
       spells it, such as ``"2"`` or ``"TRUE"``, because data frames convert such text.
    3. An integer is an index, if ``accepts_indices`` and no name is or spells an integer.

    Args:
        names: The states' names, or None where they have only indices.
        state_count: The number of states, if there are no names.
        accepts_indices: Whether named states may also be given by index.
        owner: What the states belong to, for error messages, such as a variable's name.
    """

    def __init__(
        self,
        names: Sequence[Hashable] | None,
        state_count: int = 0,
        *,
        accepts_indices: bool = True,
        owner: Hashable | None = None,
    ) -> None:
        self._names: Sequence[Hashable] = range(state_count) if names is None else names
        self._accepts_indices = accepts_indices
        self._owner = owner

    @cached_property
    def _index_by_name(self) -> dict[Hashable, int]:
        return {name: index for index, name in enumerate(self._names)}

    @cached_property
    def _literals(self) -> list[tuple[bool, Any] | None]:
        return list(map(_parse_literal, self._names))

    @cached_property
    def _has_integer_names(self) -> bool:
        numbers = (literal[1] for literal in self._literals if literal and not literal[0])
        return any(number % 1 == 0 for number in numbers)

    def confuses_names_with_indices(self) -> bool:
        """Test whether some name is, or spells, an integer that is not its own index."""
        return self._has_integer_names and any(
            literal != (False, index) for index, literal in enumerate(self._literals)
        )

    def resolve(self, value: Any) -> int:
        """Return the index of the state that ``value`` denotes.

        Raises:
            UnknownStateError: It denotes no state, or several.
        """
        return self._select_match(value, self._find_matches(value))

    def resolve_text(self, text: str) -> int:
        """Resolve a field of a file, in which letter case, spacing and ``1.0`` for 1 may vary."""
        matches = self._find_matches(text) or [
            index
            for index, name in enumerate(self._names)
            if _normalize_text(str(name)) == _normalize_text(text)
        ]
        if not matches and (literal := _parse_literal(text.strip())):
            matches = self._find_matches(literal[1])
        return self._select_match(text, matches)

    def _find_matches(self, value: Any) -> list[int]:
        if isinstance(value, np.generic):
            value = value.item()
        elif not isinstance(value, int) and getattr(value, "ndim", None) == 0:
            value = value.item()  # a scalar array or tensor
        try:
            if value in self._index_by_name:
                return [self._index_by_name[value]]
        except TypeError:  # unhashable
            return []
        if isinstance(value, str) or type(value).__name__ == "Interval":  # as from ``pandas.cut``
            return [index for index, name in enumerate(self._names) if str(name) == str(value)]
        if not isinstance(value, int | float):
            return []
        literal = (isinstance(value, bool), value)
        matches = [index for index, other in enumerate(self._literals) if other == literal]
        if matches or isinstance(value, bool) or not self._accepts_indices:
            return matches
        is_index = value % 1 == 0 and 0 <= value < len(self._names)
        return [int(value)] if is_index and not self._has_integer_names else []

    def _select_match(self, value: Any, matches: list[int]) -> int:
        if len(matches) == 1:
            return matches[0]
        names = self._names
        shown_value = reprlib.repr(value.item() if isinstance(value, np.generic) else value)
        of_owner = "" if self._owner is None else f" of {self._owner!r}"
        if matches:
            first, second = (names[index] for index in matches[:2])
            raise UnknownStateError(f"{shown_value} could be {first!r} or {second!r}{of_owner}")
        if isinstance(names, range):
            hint = f"the states are 0 to {len(names) - 1}"
        else:
            hint = suggest_nearest_name(value, names)
            if len(names) <= _MAX_LISTED_NAMES:
                hint += f", of {', '.join(map(repr, names))}"
        raise UnknownStateError(f"{shown_value} is not a state{of_owner}; {hint}")

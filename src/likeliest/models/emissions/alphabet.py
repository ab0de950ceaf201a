"""Resolution of symbols to the row indices of a score table.

``Alphabet._resolve_symbol`` defines the rule for one value. The paths for text and for numeric
arrays are faster forms of the same rule.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.errors import ModelError
from likeliest.kernels.emissions.symbol_indices import (
    MISSING_ROW,
    UNKNOWN_ROW,
    index_letters,
    index_numbers,
)
from likeliest.models import validation
from likeliest.observations.conversion import (
    DNA,
    as_numbers,
    raise_observation_error,
    unwrap_single_values,
)
from likeliest.observations.labels import find_distinct_values
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values

_BYTE_VALUE_COUNT = 256
_MAX_EXACT_FLOAT_INTEGER = 2**53
_MAX_LISTED_SYMBOLS = 8
# In a ``DNA`` sequence this letter is missing for every alphabet; readers recode others to it.
_MISSING_LETTER = "?"
_AMBIGUOUS_BASES = frozenset("NRYSWKMBDHV")
_EQUIVALENT_BASES = {"U": "T", "T": "U"}
# The codes of standard amino acids that are not IUPAC nucleotide codes.
_PROTEIN_ONLY_LETTERS = frozenset("EFILPQ")


class Alphabet:
    """The symbols of categorical emissions. Symbol n has row n + 1; a missing value has row 0.

    Args:
        size: The number of symbols.
        symbols: Their names, or None for the integers from 0.
        unseen: Whether any other value is an ``"error"`` or ``"missing"``.
        missing: Further values that denote a missing observation.
    """

    def __init__(
        self,
        size: int,
        symbols: Iterable[Hashable] | None,
        unseen: str,
        missing: Iterable[Hashable],
    ) -> None:
        if unseen not in {"error", "missing"}:
            raise ModelError(f"unseen must be 'error' or 'missing', not {unseen!r}")
        if isinstance(symbols, bytes):
            symbols = symbols.decode("latin-1")
        self.size = size
        self.unseen = unseen
        self.symbols = (
            None if symbols is None else validation.as_unique_names(symbols, size, "symbols")
        )
        self.missing = validation.as_unique_names(missing, None, "missing")
        for symbol in self.symbols or ():
            if is_missing(symbol):
                raise ModelError(
                    f"symbols has {symbol!r}, but None and NaN mean a missing observation"
                )
        names = range(size) if self.symbols is None else self.symbols
        self._row_by_name: dict[Any, int] = {name: row for row, name in enumerate(names, 1)}
        for name in self.missing:
            if name in self._row_by_name:
                raise ModelError(f"{name!r} is both a symbol and listed in missing")
        self._row_by_name |= dict.fromkeys((None, *self.missing), MISSING_ROW)
        self._has_only_indices = self.symbols is None and not self.missing

    def get_row_indices(self, values: Values) -> IntArray:
        """Return a new ``(steps,)`` int32 array with the row of each observation.

        Raises:
            ObservationError: A value is not a single symbol, or is unknown while ``unseen`` is
                ``"error"``.
        """
        row_indices = np.empty(len(values), np.int32)
        if self.symbols is None and type(values) in {str, DNA} and len(values):
            raise_observation_error(values, 0, "is a letter, but the model's symbols have no names")
        if self._has_only_indices:
            indices = as_numbers(values, 1, "the index of a symbol")
            has_unknown = index_numbers(indices, self.size, row_indices)
        else:
            has_unknown = self._index_names(values, row_indices)
        if has_unknown:
            if self.unseen == "error":
                problem = f"is not one of {self._describe_symbols()}"
                raise_observation_error(values, int(row_indices.argmin()), problem)
            np.maximum(row_indices, MISSING_ROW, out=row_indices)
        return row_indices

    def get_integer_rows(self) -> IntArray:
        """Return the row, or ``UNKNOWN_ROW``, of each small integer from 0 that may be a symbol."""
        return np.array([self._resolve_symbol(value) for value in range(self.size + 256)])

    def _index_names(self, values: Values, row_indices: IntArray) -> bool:
        """Fill ``row_indices``, and return whether any value is unknown."""
        if isinstance(values, np.ndarray):
            if values.size != len(values):
                raise_observation_error(values, 0, "is not a single symbol")
            values = values.ravel()
            if values.dtype.kind in "iuf" and self._has_exact_floats:
                return self._index_number_array(values, row_indices)
            values = _convert_to_letters_or_list(values)
        if isinstance(values, str):
            with contextlib.suppress(UnicodeEncodeError):
                values = values.encode("latin-1")
        if isinstance(values, bytes) and self.symbols is not None:
            table = self._row_by_base if isinstance(values, DNA) else self._row_by_letter
            return index_letters(np.frombuffer(values, np.uint8), table, row_indices)
        return self._index_objects(values, row_indices)

    def _index_objects(self, values: Values, row_indices: IntArray) -> bool:
        try:
            rows = map(self._row_by_name.get, values, repeat(UNKNOWN_ROW))
            row_indices[:] = np.fromiter(rows, np.int32, len(row_indices))
        except TypeError:  # an unhashable value, such as a list that holds one symbol
            row_indices[:] = UNKNOWN_ROW
        if row_indices.min(initial=MISSING_ROW) != UNKNOWN_ROW:
            return False
        values = unwrap_single_values(values, self.symbols or ())
        for step in np.flatnonzero(row_indices == UNKNOWN_ROW).tolist():
            try:
                row_indices[step] = self._resolve_symbol(values[step])
            except TypeError:
                raise_observation_error(values, step, "is not a single symbol")
        return bool(row_indices.min() == UNKNOWN_ROW)

    def _index_number_array(self, values: NDArray[Any], row_indices: IntArray) -> bool:
        if self._accepts_indices:
            has_unknown = index_numbers(as_numbers(values, 1, "a symbol"), self.size, row_indices)
            if not self._row_by_number:
                return has_unknown
        else:
            row_indices[:] = np.where(np.isnan(values), MISSING_ROW, UNKNOWN_ROW)
        if self._row_by_number:
            known_numbers, rows = self._sorted_numbers
            positions = np.searchsorted(known_numbers, values).clip(max=len(known_numbers) - 1)
            np.copyto(row_indices, rows[positions], where=known_numbers[positions] == values)
        return bool(row_indices.min(initial=MISSING_ROW) == UNKNOWN_ROW)

    def _resolve_symbol(self, value: Any) -> int:
        """Return the row of one value, or ``UNKNOWN_ROW``. The first rule that matches decides.

        1. A missing value has ``MISSING_ROW``.
        2. A value that equals a name is that symbol. Bytes match the text that they encode.
        3. A number or a boolean matches the name that spells it, since data frames parse text.
        4. An integer is an index, if no symbol is or spells a number.

        Raises:
            TypeError: The value is not hashable.
        """
        if is_missing(value):
            return MISSING_ROW
        if isinstance(value, np.generic):
            value = value.item()
        if value in self._row_by_name:
            return self._row_by_name[value]
        if isinstance(value, bytes):
            return self._find_first_row(_decode_symbol(value))
        if isinstance(value, bool):
            text = str(value)
            if (row := self._find_first_row(text, text.upper(), text.lower())) != UNKNOWN_ROW:
                return row
        if not isinstance(value, int | float):
            return UNKNOWN_ROW
        if value in self._row_by_number:
            return self._row_by_number[value]
        is_index = self._accepts_indices and 0 <= value < self.size and value % 1 == 0
        return int(value) + 1 if is_index else UNKNOWN_ROW

    def _find_first_row(self, *names: Hashable) -> int:
        rows = (self._row_by_name[name] for name in names if name in self._row_by_name)
        return next(rows, UNKNOWN_ROW)

    @cached_property
    def _row_by_number(self) -> dict[Any, int]:
        """The row of each number that a name is or spells.

        Of several names for one number, such as ``"1"`` and ``"01"``, the number itself or its
        standard spelling is chosen. Without either, the number is ambiguous and has
        ``UNKNOWN_ROW``.
        """
        rows_by_number = defaultdict(set)
        for name, row in self._row_by_name.items():
            if (number := _parse_number(name)) is not None:
                rows_by_number[number].add(row)
        return {
            number: min(rows) if len(rows) == 1 else self._find_first_row(number, str(number))
            for number, rows in rows_by_number.items()
        }

    @cached_property
    def _sorted_numbers(self) -> tuple[NDArray[np.float64], IntArray]:
        """The keys of ``_row_by_number`` in ascending order, and their rows."""
        known_numbers, rows = zip(*sorted(self._row_by_number.items()), strict=True)
        return np.array(known_numbers, np.float64), np.array(rows, np.int32)

    @cached_property
    def _has_exact_floats(self) -> bool:
        """Whether comparing as float64 distinguishes each known number from every other integer."""
        return all(abs(number) < _MAX_EXACT_FLOAT_INTEGER for number in self._row_by_number)

    @cached_property
    def _accepts_indices(self) -> bool:
        return all(row == MISSING_ROW for row in self._row_by_number.values())

    @cached_property
    def _row_by_letter(self) -> IntArray:
        codes = range(_BYTE_VALUE_COUNT)
        return np.array(
            [self._find_first_row(chr(code), bytes([code])) for code in codes], np.int32
        )

    @cached_property
    def _row_by_base(self) -> IntArray:
        """The row of each byte of a ``DNA`` sequence."""
        is_nucleotide = _is_nucleotide_alphabet(self.symbols or ())
        table = np.empty(_BYTE_VALUE_COUNT, np.int32)
        for code in range(_BYTE_VALUE_COUNT):
            letter = chr(code)
            upper = letter.upper()
            equivalent = _EQUIVALENT_BASES.get(upper, upper) if is_nucleotide else upper
            row = self._find_first_row(
                letter, upper, letter.lower(), equivalent, equivalent.lower()
            )
            is_ambiguous = letter == _MISSING_LETTER or (
                is_nucleotide and upper in _AMBIGUOUS_BASES
            )
            table[code] = MISSING_ROW if row == UNKNOWN_ROW and is_ambiguous else row
        return table

    def _describe_symbols(self) -> str:
        if self.symbols is None:
            return f"the symbols 0 to {self.size - 1}"
        names = list(map(repr, self.symbols[:_MAX_LISTED_SYMBOLS]))
        if self.size > _MAX_LISTED_SYMBOLS:
            names.append("...")
        return f"the symbols {', '.join(names)}"


def _is_nucleotide_alphabet(symbols: Iterable[Hashable]) -> bool:
    """Test for only bases and N, or for all four bases and no letter that only proteins have."""
    letters = {symbol.upper() for symbol in symbols if isinstance(symbol, str) and symbol.isalpha()}
    has_all_bases = letters >= set("ACGT") or letters >= set("ACGU")
    return letters <= set("ACGTUN") or (has_all_bases and letters.isdisjoint(_PROTEIN_ONLY_LETTERS))


def _parse_number(name: Any) -> int | float | None:
    """Return the finite number that a name is or spells, as an int if it is integral, or None."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if isinstance(name, int) or (isinstance(name, str) and name.lstrip("+-").isdecimal()):
            return int(name)
        if math.isfinite(number := float(name)):
            return int(number) if number.is_integer() else number
    return None


def _decode_symbol(encoded: bytes) -> str:
    """Decode one byte as a letter of a ``bytes`` sequence is decoded, and several as UTF-8."""
    return encoded.decode("latin-1" if len(encoded) == 1 else "utf-8", "replace")


def _convert_to_letters_or_list(values: NDArray[Any]) -> bytes | list[Any]:
    """Convert a contiguous 1-D array to bytes if each item is one Latin-1 letter, or to a list."""
    if values.dtype in (np.dtype("S1"), np.dtype("U1")) and len(values):
        codes: IntArray = values.view(np.uint8 if values.dtype.kind == "S" else np.uint32)
        # The code 0 is an empty string.
        if codes.min() > 0 and codes.max() < _BYTE_VALUE_COUNT:
            return codes.astype(np.uint8, copy=False).tobytes()
    return values.tolist()


def infer_symbols(values: Values) -> tuple[Hashable, ...]:
    """Return the alphabet of a sequence: the four bases for ``DNA``, or its distinct values.

    Raises:
        ObservationError: A step is not a single symbol.
    """
    if isinstance(values, DNA):
        return tuple("ACGT")
    items = unwrap_single_values(values)
    if isinstance(items, bytes):
        items = items.decode("latin-1")
    elif isinstance(items, np.ndarray):
        is_sortable = items.ndim == 1 and items.dtype.kind not in "OT"
        items = (np.unique(items) if is_sortable else items).tolist()
    symbols = find_distinct_values(items)
    return tuple(_decode_symbol(name) if isinstance(name, bytes) else name for name in symbols)

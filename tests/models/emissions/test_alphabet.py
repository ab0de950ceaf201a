import numpy as np
import pandas as pd
import polars as pl
import pytest

import likeliest as lk
from likeliest.models.emissions.alphabet import Alphabet, infer_symbols

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def resolve_symbols(symbols, container, **options):
    """Return each step's symbol index, or None if it is missing, as a model resolves them."""
    symbol_count = 4 if symbols is None else len(symbols)
    emissions = lk.Categorical(np.full((1, symbol_count), 1 / symbol_count), symbols, **options)
    values = lk.HMM([1], [[1]], emissions).convert_observations(container)
    row_indices = emissions.score_observations(values, None)[1]
    return [row - 1 if row else None for row in row_indices.tolist()]


def make_containers(values):
    """Yield the containers that can hold ``values``, in which None is missing."""
    yield from (values, tuple(values), [[value] for value in values])
    arrays = [np.array(values, object)]
    if all(isinstance(value, str) for value in values):
        arrays += [np.array(values), np.array(values, "T"), np.strings.encode(np.array(values))]
        yield [value.encode() for value in values]
    elif all(type(value) in {int, type(None)} for value in values):
        yield pd.array(values, "Int64")
        if None not in values:
            arrays.append(np.array(values))
        if all(abs(value or 0) < 2**53 for value in values):
            arrays.append(np.array(values, float))
    elif all(isinstance(value, bool) for value in values):
        arrays.append(np.array(values))
    for array in arrays:
        yield from (array, array[:, None], list(array), np.repeat(array, 2)[::2])
    yield from (pd.Series(values), pd.Series(values, dtype="category"), pl.Series(values))
    yield pd.DataFrame({"symbol": values})


@pytest.mark.parametrize(
    ("symbols", "options", "values", "expected"),
    [
        ("ACGT", {}, ["G", "A", "T", "C"], [2, 0, 3, 1]),
        ("ACGT", {}, ["G", None, "T"], [2, None, 3]),
        ("ACGT", {}, [2, None, 3], [2, None, 3]),
        ("ACGT", {"missing": [""]}, ["G", "", "T"], [2, None, 3]),
        ("ACGT", {"missing": [-1]}, [2, -1, 0], [2, None, 0]),
        ("ACGT", {"unseen": "missing"}, [2, 7, 0], [2, None, 0]),
        ("ACGT", {"unseen": "missing"}, ["A", "X", "é", "€"], [0, None, None, None]),
        (None, {"missing": [-1]}, [0, -1, 3, None], [0, None, 3, None]),
        (["sit", "läuft"], {}, ["läuft", "sit"], [1, 0]),
        ([1, 2, 3, 4], {}, [1, 4, None], [0, 3, None]),
        (["1", "2", "3", "4"], {}, [1, 4, None], [0, 3, None]),
        (["1", "01", "1.0"], {}, [1, 1], [0, 0]),
        ([2**53, 2**53 + 1], {}, [2**53 + 1, 2**53], [1, 0]),
        (["True", "False"], {}, [False, True], [1, 0]),
    ],
)
def test_every_container_resolves_to_the_same_symbols(symbols, options, values, expected):
    for container in make_containers(values):
        assert resolve_symbols(symbols, container, **options) == expected, repr(container)


@pytest.mark.parametrize("container", ["GATC", b"GATC", bytearray(b"GATC"), lk.DNA("GATC")])
def test_text_is_a_sequence_of_letters(container):
    assert resolve_symbols("ACGT", container) == [2, 0, 3, 1]


@pytest.mark.parametrize("container", [[1], np.array([1.0])])
def test_number_with_two_nonstandard_spellings_is_rejected(container):
    with pytest.raises(lk.ObservationError, match="is not one of the symbols '01', '001'"):
        resolve_symbols(["01", "001"], container)


def test_tuple_symbol_is_not_unwrapped():
    assert resolve_symbols([("a",), "a"], [("a",), "a", None]) == [0, 1, None]


@pytest.mark.parametrize("dtype", ["U1", "S1", float, int, object])
def test_empty_array_has_no_rows(dtype):
    assert len(Alphabet(2, ["a", "1"], "error", ()).get_row_indices(np.array([], dtype))) == 0


@pytest.mark.parametrize("symbols", ["ACGT", "acgu", "ACGT-", "ACGTX"])
def test_nucleotide_alphabet_equates_u_with_t(symbols):
    assert resolve_symbols(symbols, lk.DNA("acguTrN?")) == [0, 1, 2, 3, 3, None, None, None]


@pytest.mark.parametrize(
    ("symbols", "letter"), [(AMINO_ACIDS, "U"), (AMINO_ACIDS, "B"), ("CKMT", "U")]
)
def test_other_alphabet_has_no_nucleotide_codes(symbols, letter):
    with pytest.raises(lk.ObservationError, match=f"step 1: '{letter}' is not one of"):
        resolve_symbols(symbols, lk.DNA(f"M{letter}C"))
    expected = [symbols.index("M"), None, None]
    assert resolve_symbols(symbols, lk.DNA(f"m{letter}?"), missing=letter) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [(["walk", "sit", "walk"], ("sit", "walk")), ([7, None, 3], (3, 7)), (["b", None], ("b",))],
)
def test_every_container_has_the_same_inferred_symbols(values, expected):
    for container in make_containers(values):
        if isinstance(container, list | tuple | np.ndarray):
            assert repr(infer_symbols(container)) == repr(expected), repr(container)

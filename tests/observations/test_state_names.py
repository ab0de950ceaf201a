import numpy as np
import pandas as pd
import pytest

from likeliest.observations.state_names import StateResolver, UnknownStateError


@pytest.mark.parametrize(
    ("names", "value", "expected"),
    [
        (None, 2, 2),
        (None, np.float32(1), 1),
        (None, "2", 2),
        (["a", "b"], 1, 1),
        (["a", "b"], np.str_("b"), 1),
        ([2, 0, 1], 1, 2),
        (["2", "0", "1"], 1.0, 2),
        ([2, 0, 1], "2", 0),
        (["(0, 1]", "(1, 2]"], pd.Interval(1, 2), 1),
        (["TRUE", "FALSE"], False, 1),
        ([("a", 1), ("b", 2)], ("b", 2), 1),
    ],
)
def test_resolve(names, value, expected):
    assert StateResolver(names, 3).resolve(value) == expected


@pytest.mark.parametrize(
    ("names", "value", "message"),
    [
        (None, 3, "the states are 0 to 2"),
        (None, -1, "the states are 0 to 2"),
        (["a", "b"], 0.5, "not a state"),
        (["a", "b"], True, "not a state"),
        (["low", "high"], "High", "the nearest is 'high'"),
        ([1, 2, 3], 0, "not a state"),
        (["1", "other"], 0, "not a state"),
        (["1", "1.0"], 1, "could be '1' or '1.0'"),
        (["a", "b"], ["a"], "not a state"),
    ],
)
def test_unknown_and_ambiguous_values(names, value, message):
    with pytest.raises(UnknownStateError, match=message):
        StateResolver(names, 3).resolve(value)


def test_indices_can_be_disallowed():
    with pytest.raises(UnknownStateError, match="0 is not a state of 'rain'"):
        StateResolver(["no", "yes"], accepts_indices=False, owner="rain").resolve(0)


def test_text_may_differ_in_case_spacing_and_number_format():
    resolver = StateResolver(["Dry spell", "wet", "WET", 1])
    assert [resolver.resolve_text(text) for text in (" dry  SPELL", "WET", "1.0")] == [0, 2, 3]
    with pytest.raises(UnknownStateError, match="could be 'wet' or 'WET'"):
        resolver.resolve_text("Wet")

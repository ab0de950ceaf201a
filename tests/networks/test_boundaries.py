import pytest

import likeliest as lk
from tests.paths import EXAMPLES


def make_network_from_arcs(description):
    """``"A>BC B>C"`` has the arcs from A to B and C, and from B to C."""
    arcs = [(term[0], child) for term in description.split() for child in term[2:]]
    names = sorted({name for arc in arcs for name in arc})
    parents = {name: [parent for parent, child in arcs if child == name] for name in names}
    return lk.Network(dict.fromkeys(names, "01"), parents)


@pytest.mark.parametrize(
    ("arcs", "expected"),
    [
        pytest.param("F>CGI C>AD G>BDJ I>A A>B B>EJ H>EJ", ["FH", "CGHI", "DEJBA"], id="figure 5"),
        # The paper's procedure leaves these two cases unspecified.
        ("R>AQV A>B B>Q Q>V", ["R", "AR", "VQB"]),
        ("R>AD A>B B>C C>D", ["R", "AR", "BR", "DC"]),
    ],
)
def test_voting_boundaries(arcs, expected):
    assert ["".join(members) for members in make_network_from_arcs(arcs).boundaries()] == expected


def test_explicit_boundaries_are_validated():
    lawn = lk.load(EXAMPLES / "lawn.bif")
    boundaries = [["season", "rain"], ["pavement"], ["sprinkler", "grass"]]
    assert lk.explain(lawn, {}, "viterbi", boundaries=boundaries)[0] == lk.explain(lawn, {})[0]
    with pytest.raises(lk.ModelError, match="'pavement' before its parent 'rain'"):
        lawn.boundaries(boundaries[1:])
    with pytest.raises(lk.ModelError, match="no boundary has 'sprinkler'"):
        lawn.boundaries(boundaries[:2])
    with pytest.raises(lk.ModelError, match="boundary 0: 'seson' is not a variable"):
        lawn.boundaries([["seson"]])

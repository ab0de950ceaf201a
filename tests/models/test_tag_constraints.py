import itertools
import re

import numpy as np
import pytest

import likeliest as lk


@pytest.mark.parametrize("prefixes", ["BIES", "BILU", "BMES"])
def test_exactly_the_well_formed_sequences_are_allowed(prefixes):
    labels = ["O", *(f"{prefix}-{kind}" for kind in "xy" for prefix in prefixes)]
    start, transitions, end = lk.bioes_constraints(labels)
    grammar = re.compile(r"(O|{3}-.|{0}-(.)({1}-\2)*{2}-\2)*".format(*prefixes))
    for length in (1, 2, 3):
        for path in itertools.product(range(len(labels)), repeat=length):
            score = (
                start[path[0]] + transitions[path[:-1], path[1:]].sum()
                if length > 1
                else start[path[0]]
            )
            is_valid = grammar.fullmatch("".join(labels[state] for state in path))
            assert score + end[path[-1]] == (0 if is_valid else -np.inf)


def test_other_labels_are_rejected():
    with pytest.raises(lk.ModelError, match="'SYM' is not a BIOES label"):
        lk.bioes_constraints(["O", "SYM"])

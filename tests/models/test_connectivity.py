import numpy as np
import pytest

import likeliest as lk
from likeliest.models.connectivity import NoDiameterError, get_diameter


def make_chain(adjacency):
    return lk.Chain(np.zeros(len(adjacency)), np.where(adjacency, 0, -np.inf))


@pytest.mark.parametrize("state_count", [2, 3, 6, 11])
def test_wielandt_graph_has_the_maximum_diameter(state_count):
    adjacency = np.eye(state_count, k=1, dtype=bool)
    adjacency[-1, :2] = True
    assert get_diameter(make_chain(adjacency)) == (state_count - 1) ** 2 + 1


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (make_chain([[0, 1], [1, 0]]), "not ergodic"),
        (make_chain([[1, 1], [0, 1]]), "not ergodic"),
        (lk.Lattice(), "not known in advance"),
    ],
    ids=["periodic", "reducible", "lattice"],
)
def test_error_gives_the_reason_even_when_cached(model, reason):
    for _ in range(2):
        with pytest.raises(NoDiameterError, match=reason):
            get_diameter(model)

import numpy as np
import pytest

import likeliest as lk
from likeliest.decoding.results import find_run_starts

CHAIN = lk.Chain([0, 0, 0], np.zeros((3, 3)), states=["a", "b", "c"])


def decode_states(state_lists):
    """Decode a batch whose observations force these states."""
    return lk.decode_many(CHAIN, [np.eye(3)[states] for states in state_lists])


def test_path_gives_labels_and_segments():
    path = lk.decode(CHAIN, np.eye(3)[[0, 0, 2]])
    assert (path.labels, len(path), path.breaks) == (["a", "a", "c"], 3, [])
    assert path.segments() == [(0, 2, 0), (2, 3, 2)]
    assert path.segments(named=True) == [(0, 2, "a"), (2, 3, "c")]
    assert type(path.score) is float
    assert repr(path) == "Path(states=[0, 0, 2], score=3.0)"


def test_a_run_ends_when_any_variable_changes():
    assert find_run_starts(np.array([[0, 1], [0, 1], [0, 2], [1, 2]])).tolist() == [0, 2, 3]


@pytest.mark.parametrize("extra_lists", [[], [[]]], ids=["packed", "with a separate path"])
def test_every_view_of_a_batch_is_in_input_order(extra_lists):
    state_lists = [[2, 1, 0], [1], [0, 2]] * 8 + extra_lists
    paths = decode_states(state_lists)
    assert [path.states.tolist() for path in paths] == state_lists
    assert [path.states.tolist() for path in paths[::-2]] == state_lists[::-2]
    assert paths[-1].states.tolist() == state_lists[-1]
    assert paths.joined().tolist() == [state for states in state_lists for state in states]
    table = paths.padded(4, fill=-7)
    assert table.tolist() == [states + [-7] * (4 - len(states)) for states in state_lists]
    assert table.dtype == np.int32
    with pytest.raises(IndexError):
        paths[len(state_lists)]


def test_padding_shorter_than_a_path_is_an_error():
    with pytest.raises(ValueError, match=r"steps must be at least .* 3, not 2"):
        decode_states([[0, 1, 2]]).padded(2)


@pytest.mark.parametrize("candidate", [2**40, 0.5, "High St"])
def test_padding_preserves_the_candidates_of_a_lattice(candidate):
    sequences = [[([7], [0])], [([candidate], [0]), ([3], [0], [[0]])]]
    table = lk.decode_many(lk.Lattice(), sequences).padded()
    assert table.tolist() == [[7, -1], [candidate, 3]]


def test_concatenation_renumbers_paths_and_errors():
    batches = [
        decode_states([[1, 2]] * 8),
        lk.Paths.from_error(lk.ObservationError("invalid symbol", 5)),
        decode_states([[2], [0, 1, 0]] * 4 + [[]]),
    ]
    paths = lk.Paths.concatenate(batches, ("x", "y", "z"))
    assert [paths[index].labels for index in (7, 9, 10, 17)] == [
        ["y", "z"],
        ["z"],
        ["x", "y", "x"],
        [],
    ]
    assert list(paths.errors) == np.flatnonzero(np.isnan(paths.scores)).tolist() == [8]
    with pytest.raises(lk.ObservationError, match="sequence 8, step 5"):
        paths[8]

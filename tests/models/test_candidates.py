import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import likeliest as lk
from likeliest.errors import InputError

LATTICE = lk.Lattice()


def make_steps(step_count, seed=0, min_count=1, first_state=0):
    rng = np.random.default_rng(seed)
    counts = rng.integers(min_count, 12, step_count)
    matrices = [None, *(rng.normal(size=shape).round() for shape in pairwise(counts))]
    return [
        (first_state + rng.permutation(50)[:count], rng.normal(size=count).round(), matrix)
        for count, matrix in zip(counts, matrices, strict=True)
    ]


def pack_steps(steps):
    states, scores, matrices = zip(*steps, strict=True)
    moves = np.concatenate([np.empty(0), *matrices[1:]], axis=None)
    counts = list(map(len, states))
    return lk.PackedCandidates(np.concatenate(states), np.concatenate(scores), moves, counts)


def convert_to_lists(steps):
    return [tuple(None if field is None else field.tolist() for field in step) for step in steps]


def convert_to_dicts(steps):
    return [lk.Candidates(*step)._asdict() for step in steps]


def convert_to_fortran_order(steps):
    return steps[:1] + [(*step[:2], np.asfortranarray(step[2])) for step in steps[1:]]


def convert_to_float32(steps):
    return [(states, scores.astype(np.float32), moves) for states, scores, moves in steps]


CONVERTERS = [
    list,
    convert_to_fortran_order,
    convert_to_float32,
    convert_to_lists,
    convert_to_dicts,
    pack_steps,
]


@pytest.mark.parametrize("convert", CONVERTERS)
@pytest.mark.parametrize("min_count", [0, 1])
@pytest.mark.parametrize("first_state", [0, 2**40])
def test_every_form_decodes_as_single_steps_do(convert, min_count, first_state):
    for step_count in (1, 5, 60):
        steps = make_steps(step_count, step_count, min_count, first_state)
        stream = lk.Stream(LATTICE, on_impossible="restart")
        expected = list(stream.states(iter(steps)))
        path = lk.decode(LATTICE, convert(steps), on_impossible="restart")
        assert path.states.tolist() == expected
        assert path.score == stream.score
        if min_count:
            assert path.states.dtype == (np.int64 if first_state else np.int32)


@pytest.mark.parametrize("latency", [None, 3])
def test_slices_continue_a_stream(latency):
    steps = make_steps(100)
    packed = pack_steps(steps)
    stream = lk.Stream(LATTICE, latency=latency)
    parts = []
    for start, stop in pairwise([0, 1, 1, 30, 32, 100]):
        parts.append(stream.push(packed[start:stop]))
        packed.states[: packed.counts[:stop].sum()] = -1  # The caller may reuse its buffer.
        stream = pickle.loads(pickle.dumps(stream))
    states = np.concatenate([*parts, stream.finish()])
    assert states.tolist() == lk.decode(LATTICE, steps, latency=latency).states.tolist()


def test_several_blocks_give_the_path_of_a_list():
    steps = make_steps(5000)
    assert lk.decode(LATTICE, pack_steps(steps)).labels == lk.decode(LATTICE, steps).labels


def test_other_functions_take_packed_candidates():
    sequences = [make_steps(2), make_steps(9, 1)]
    packed = list(map(pack_steps, sequences))
    expected_paths = lk.decode_many(LATTICE, sequences)
    assert lk.decode_many(LATTICE, packed).joined().tolist() == expected_paths.joined().tolist()
    assert lk.log_likelihood(LATTICE, packed) == lk.log_likelihood(LATTICE, sequences)
    np.testing.assert_array_equal(
        lk.posteriors(LATTICE, packed[1]), lk.posteriors(LATTICE, sequences[1])
    )
    state = int(sequences[1][4][0][-1])
    assert lk.decode(LATTICE, packed[1], allowed={4: state}).labels[4] == state


def test_fields_may_be_columns_with_missing_scores():
    scores = pl.Series([None, None, 0, 0, 0, 0], dtype=pl.Float32)
    packed = lk.PackedCandidates(
        pl.Series(list("abcdef")), scores, [0, 1, 0, 0, 0], [2, 1, 1, 1, 1]
    )
    assert lk.decode(LATTICE, packed).labels == list("bcdef")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [0, 0], [], [3]), "counts sum to 3, but states has 2"),
        (([1, 2], [0], [], [2]), "counts sum to 2, but scores has 1"),
        (([1, 2], [0, 0], [], [1, 1]), "moves has 0 values, but .* have 1"),
        (([1, 2], [0, 0], [], [3, -1]), r"counts\[1\] must be an integer"),
        (([1, 2], [0, 0], [], [1.5, 0.5]), r"counts\[0\] must be an integer"),
        (([1, 2], [0, 0], [[0]], [1, 1]), "moves must be a one-dimensional array"),
        (([1, 2], ["a", "b"], [0], [1, 1]), "scores must be a one-dimensional array"),
        ((7, [0], [], [1]), "states must be an array or a list"),
    ],
)
def test_inconsistent_arrays_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        lk.PackedCandidates(*arguments)


def test_the_first_matrix_must_match_the_previous_step():
    packed = pack_steps(make_steps(9))
    with pytest.raises(lk.ObservationError, match="first step has no previous candidates"):
        lk.decode(LATTICE, packed[1:])
    stream = lk.Stream(LATTICE)
    stream.push(packed)
    with pytest.raises(lk.ObservationError, match="moves must begin with a matrix") as error:
        stream.push(packed)
    assert error.value.step == 9


@pytest.mark.parametrize("convert", CONVERTERS)
@pytest.mark.parametrize(("field", "name"), [(1, "scores"), (2, "moves")])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_invalid_number_is_located(convert, field, name, value):
    steps = make_steps(20, min_count=2)
    steps[13][field].flat[-1] = value
    with pytest.raises(lk.ObservationError, match=f"{name} has") as error:
        lk.decode(LATTICE, convert(steps))
    assert error.value.step == 13


@pytest.mark.parametrize("convert", [list, convert_to_lists])
def test_a_transposed_matrix_is_located(convert):
    steps = make_steps(20)
    step = next(index for index in range(5, 20) if len(set(steps[index][2].shape)) == 2)
    steps[step] = (*steps[step][:2], steps[step][2].T)
    with pytest.raises(lk.ObservationError, match="moves must have") as error:
        lk.decode(LATTICE, convert(steps))
    assert error.value.step == step

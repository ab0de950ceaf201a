import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import likeliest as lk
from tests.reference import viterbi as reference

CHAIN = lk.Chain([0, -1, 0], np.random.default_rng(0).normal(size=(3, 3)))


def assert_equals_decode(paths, model, sequences, **constraints):
    assert len(paths) == len(sequences)
    for index, (path, sequence) in enumerate(zip(paths, sequences, strict=True)):
        options = {name: entries[index] for name, entries in constraints.items()}
        expected = lk.decode(model, sequence, **options)
        assert_array_equal(path.states, expected.states)
        assert path.states.dtype == np.int32
        assert path.score == paths.scores[index] == pytest.approx(expected.score, rel=1e-14)


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize("integer_scores", [False, True])
def test_equals_decoding_each_sequence(kind, integer_scores):
    problem = reference.make_problem(
        3, kind, 40, state_count=3, zero_fraction=0, integer_scores=integer_scores
    )
    lengths = np.random.default_rng(0).integers(0, 41, 37)
    sequences = [problem.observations[:length] for length in lengths]
    assert_equals_decode(lk.decode_many(problem.model, sequences), problem.model, sequences)


@pytest.mark.parametrize(
    ("topology", "state_count"), [("dense", 12), ("dense", 45), ("scattered", 90)]
)
def test_many_short_and_two_long_sequences_on_threads(topology, state_count):
    rng = np.random.default_rng(state_count)
    transitions = np.exp(reference.make_transitions(rng, topology, state_count))
    transitions /= transitions.sum(axis=1, keepdims=True)
    emissions = lk.Categorical(rng.dirichlet(np.ones(3), state_count))
    start = np.full(state_count, 1 / state_count)
    hmm = lk.HMM(start, transitions, emissions, rng.random(state_count))
    lengths = [*rng.integers(0, 90, 1500), 9000, 20_000]
    sequences = [rng.integers(3, size=length) for length in lengths]
    for threads in (1, 2, 3):
        assert_equals_decode(lk.decode_many(hmm, sequences, threads), hmm, sequences)


def test_emission_context_does_not_cross_sequences():
    rng = np.random.default_rng(0)
    emissions = lk.Categorical(rng.dirichlet(np.ones(4), (2, 4, 4, 4)), "ACGT")
    hmm = lk.HMM([0.5, 0.5], [[0.7, 0.3], [0.4, 0.6]], emissions)
    texts = ["".join(rng.choice(list("ACGT"), length)) for length in rng.integers(0, 9, 60)]
    for convert in (str, str.encode, list, lk.DNA, lambda text: np.array(list(text))):
        assert_equals_decode(lk.decode_many(hmm, list(map(convert, texts))), hmm, texts)


class FakeTensor:
    """Like a PyTorch tensor, it converts to NumPy only if it is detached and not 16 bits wide."""

    def __init__(self, array, *, requires_grad=True):
        self.array = array
        self.requires_grad = requires_grad

    def detach(self):
        return FakeTensor(self.array, requires_grad=False)

    def is_floating_point(self):
        return self.array.dtype.kind == "f"

    def element_size(self):
        return self.array.itemsize

    def float(self):
        return FakeTensor(self.array.astype(np.float32), requires_grad=self.requires_grad)

    def __array__(self, dtype=None, copy=None):
        assert not self.requires_grad
        assert self.array.itemsize > 2
        return self.array


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
def test_padded_arrays_and_tensors(dtype):
    rng = np.random.default_rng(1)
    padded = rng.normal(size=(20, 9, 3)).astype(dtype)
    assert_equals_decode(lk.decode_many(CHAIN, padded), CHAIN, padded)
    lengths = rng.integers(0, 10, 20)
    sequences = [rows[:length].astype(float) for rows, length in zip(padded, lengths, strict=True)]
    padded[np.arange(9) >= lengths[:, None]] = np.inf  # Reading the padding would be an error.
    for batch in (padded, np.asfortranarray(padded), FakeTensor(padded), np.concatenate(sequences)):
        paths = lk.decode_many(CHAIN, batch, lengths=FakeTensor(lengths))
        assert_equals_decode(paths, CHAIN, sequences)


def test_constraints_for_each_sequence():
    rng = np.random.default_rng(2)
    scores = rng.normal(size=(12, 6, 3))
    mask = rng.random(scores.shape) < 0.5
    mask[..., 1] = True
    assert_equals_decode(lk.decode_many(CHAIN, scores, allowed=mask), CHAIN, scores, allowed=mask)
    forbidden = [{index % 6: index % 3} if index % 2 else None for index in range(12)]
    paths = lk.decode_many(CHAIN, scores, forbidden=forbidden)
    assert_equals_decode(paths, CHAIN, scores, forbidden=forbidden)


def test_an_error_names_the_first_failing_sequence_and_its_step():
    scores = np.zeros((30, 6, 3))
    scores[20, 1] = -np.inf
    scores[11, 4] = -np.inf
    with pytest.raises(lk.ImpossibleError, match="sequence 11, step 4"):
        lk.decode_many(CHAIN, scores)
    paths = lk.decode_many(CHAIN, scores, on_impossible="restart")
    assert [paths[index].breaks for index in (10, 11, 20)] == [[], [4], [1]]
    scores[7, 2, 0] = np.nan
    with pytest.raises(lk.ObservationError) as caught:
        lk.decode_many(CHAIN, scores)
    assert (caught.value.sequence, caught.value.step) == (7, 2)


def test_floats_after_integer_sequences_are_not_truncated():
    hmm = lk.HMM([0.5, 0.5], np.full((2, 2), 0.5), lk.Gaussian([0, 1], 1))
    sequences = [np.array([0])] * 8 + [np.array([0.9, 0.9])] * 8
    assert_equals_decode(lk.decode_many(hmm, sequences), hmm, sequences)


def test_an_empty_batch():
    paths = lk.decode_many(CHAIN, [])
    assert (list(paths), paths.joined().shape, paths.padded().shape) == ([], (0,), (0, 0))


def test_one_sequence_is_not_a_batch():
    hmm = lk.HMM([1], [[1]], lk.Gaussian([0], 1))
    with pytest.raises(TypeError, match="many sequences"):
        lk.decode_many(hmm, np.zeros(5))


def test_keys_identify_the_paths_of_a_grouped_frame():
    hmm = lk.HMM([0.5, 0.5], np.full((2, 2), 0.5), lk.Gaussian([0, 5], 1))
    frame = pd.DataFrame({"id": ["b", "a", "b"], "level": [5.0, 0.0, 5.0]})
    paths = lk.decode_many(hmm, frame, by="id")
    assert dict(zip(paths.keys, (path.labels for path in paths), strict=True)) == {
        "b": [1, 1],
        "a": [0],
    }
    assert lk.decode_many(hmm, [[0.0], [5.0, 5.0]]).keys == []


@pytest.mark.parametrize("lengths", [[1], [1, 7], [1, -1], [1, 1.5]])
def test_invalid_lengths(lengths):
    with pytest.raises(ValueError, match="lengths"):
        lk.decode_many(CHAIN, np.zeros((2, 6, 3)), lengths=lengths)

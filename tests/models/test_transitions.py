import numpy as np
import pytest
from scipy import sparse

import likeliest as lk

STAY = [[0.9, 0.1], [0.1, 0.9]]
SWAP = [[0.1, 0.9], [0.9, 0.1]]
COUNTS = [0, 3, 2, 0, 3, 2]
LENGTHS = [3, 3]
BATCH_FUNCTIONS = [lk.decode_many, lk.posteriors, lk.log_likelihood, lk.fit]


def make_hmm(matrices, **options):
    return lk.HMM([0.5, 0.5], lk.Varying(matrices, **options), lk.Poisson([1, 4]))


def test_sequence_longer_than_the_matrices_is_an_error():
    with pytest.raises(lk.ObservationError, match=r"step 3: .*only 3 steps"):
        lk.decode(make_hmm([STAY] * 2), [0] * 5)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_varying_copies_its_matrices(convert):
    matrices = [convert(STAY)]
    varying = lk.Varying(matrices)
    matrices[0][0, 0] = 0.5
    matrices.append(convert(SWAP))
    assert (len(varying.matrices), varying.matrices[0][0, 0]) == (1, 0.9)


@pytest.mark.parametrize("value", [0.5, "ab", sparse.csr_array(STAY)])
def test_varying_rejects_other_values(value):
    with pytest.raises(lk.ModelError, match="Varying takes a list"):
        lk.Varying(value)


@pytest.mark.parametrize("function", BATCH_FUNCTIONS)
@pytest.mark.parametrize(
    "matrices",
    [[STAY] * 3 + [SWAP] * 2, [STAY] * 2 + [SWAP] * 2, lambda step: STAY],
    ids=["one for each later step", "one for each transition", "function"],
)
def test_ambiguous_batch_names_the_option(function, matrices):
    with pytest.raises(ValueError, match="shared=True"):
        function(make_hmm(matrices), COUNTS, lengths=LENGTHS)


@pytest.mark.parametrize(
    "hmm",
    [make_hmm([STAY, SWAP] * 3, shared=True), make_hmm([STAY, SWAP])],
    ids=["shared", "too few for the concatenation"],
)
def test_unambiguous_batch_starts_each_sequence_at_matrix_zero(hmm):
    expected = 2 * lk.log_likelihood(hmm, COUNTS[:3])
    assert lk.log_likelihood(hmm, COUNTS, lengths=LENGTHS) == pytest.approx(expected)
    fitted = lk.fit(hmm, COUNTS, 1, lengths=LENGTHS).model
    assert fitted.transitions.shared == hmm.transitions.shared


@pytest.mark.parametrize("lengths", [[6], [0, 6, 0], [4, 1, 1]])
def test_batch_is_unambiguous_if_only_its_first_sequence_has_transitions(lengths):
    hmm = make_hmm([STAY] * 5)
    paths = lk.decode_many(hmm, COUNTS, lengths=lengths)
    assert [len(path.states) for path in paths] == lengths


def test_bio_constraints():
    start, transitions = lk.bio_constraints(["O", "B-A", "I-A", "B-B", "I-B"])
    assert (start == 0).tolist() == [True, True, False, True, False]
    assert np.argwhere(transitions[:, [2, 4]] == 0).tolist() == [[1, 0], [2, 0], [3, 1], [4, 1]]
    assert (transitions[:, [0, 1, 3]] == 0).all()
    with pytest.raises(lk.ModelError, match="'PER' is not a BIO label"):
        lk.bio_constraints(["O", "PER"])

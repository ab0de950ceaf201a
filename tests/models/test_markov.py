import numpy as np
import pytest
from scipy import sparse, stats

import likeliest as lk

START = [0.5, 0.5]
TRANSITIONS = [[0.9, 0.1], [0.3, 0.7]]
POISSON = lk.Poisson([1, 5])
SECOND_ORDER = np.full((2, 2, 2), 0.5)


def make_hmm(transitions=TRANSITIONS, emissions=POISSON, start=START, **options):
    return lk.HMM(start, transitions, emissions, **options)


INVALID_MODELS = {
    r"row 1 of transitions sums to 0.9, not 1$": lambda: make_hmm([[1, 0], [0.2, 0.7]]),
    "columns sum to 1": lambda: make_hmm(np.transpose(TRANSITIONS)),
    "row 0 .* columns sum to 1": lambda: make_hmm(sparse.csr_array(TRANSITIONS).T),
    r"transitions\[0, 1\] is -0.2": lambda: make_hmm([[1.2, -0.2], [0, 1]]),
    r"transitions\[1, 0\] is nan": lambda: make_hmm(sparse.csr_array([[1, 0], [np.nan, 1]])),
    r"transitions\[1, 1\] is nan": lambda: make_hmm(np.ma.masked_equal(TRANSITIONS, 0.7)),
    "start sums to 0.5": lambda: make_hmm(start=[0.25, 0.25]),
    r"end\[0\] is -1": lambda: make_hmm(end=[-1, 1]),
    "ambiguous": lambda: make_hmm(SECOND_ORDER),
    "must list 2 tables, not 1": lambda: make_hmm(lk.HigherOrder(SECOND_ORDER)),
    "row 1, 0 of transitions": lambda: make_hmm(lk.Varying([TRANSITIONS, [[1, 1], [0, 1]]])),
    r"row 0 of transitions\(0\)": lambda: lk.decode(
        make_hmm(lk.Varying(lambda step: SECOND_ORDER[0] / 2)), [0, 0]
    ),
    "rows of equal length": lambda: make_hmm([[1], [0, 1]]),
    r"shape \(1, 1\)": lambda: make_hmm([[1]]),
    "emissions for 3": lambda: make_hmm(emissions=lk.Poisson([1, 2, 3])),
    "Categorical": lambda: make_hmm(emissions=TRANSITIONS),
    "'a' more than once": lambda: make_hmm(states="aa"),
    "states has 3 names": lambda: make_hmm(states="abc"),
    "not a set": lambda: make_hmm(states={"a", "b"}),
    "index 2, but there are only 2": lambda: make_hmm(columns=[0, 2]),
    r"columns\[1\] is 0.5": lambda: make_hmm(columns=[0, 0.5]),
    "feature_names has 2 names, .* 1 value": lambda: make_hmm(feature_names=["x", "y"]),
    "feature_names has 1 names, .* 2 value": lambda: make_hmm(
        emissions=lk.Gaussian([[0, 0], [1, 1]], 1), feature_names=["x"]
    ),
    "feature_names is empty": lambda: make_hmm(feature_names=[]),
    "is inf": lambda: lk.Chain([0, np.inf], TRANSITIONS),
    "start is empty": lambda: lk.Chain([], []),
    r"variances\[1\] is 0": lambda: lk.Gaussian([0, 1], [1, 0]),
    "positive definite": lambda: lk.Gaussian([[0, 0]], [[[1, 2], [2, 1]]]),
    "symmetric": lambda: lk.Gaussian([[0, 0]], [[[1, 0.5], [0, 1]]]),
    r"rates\[0\] is -1": lambda: lk.Poisson([-1]),
    r"p\[0\] is 0": lambda: lk.Geometric([0]),
    "valid": lambda: make_hmm(emissions=[stats.norm(0, 1), stats.norm(0, -1)]),
    r"shape \(3,\)": lambda: lk.decode(make_hmm(emissions=lambda values: values), [1, 2, 3]),
    "6 previous symbols": lambda: lk.Categorical(np.full([2] * 8, 0.5)),
    "limit": lambda: lk.Chain(np.zeros(20_000), np.broadcast_to(0.0, (20_000, 20_000))),
}


@pytest.mark.parametrize("message", INVALID_MODELS)
def test_error_names_the_invalid_parameter(message):
    with pytest.raises(lk.ModelError, match=message):
        INVALID_MODELS[message]()


def test_rounded_rows_are_not_renormalized():
    hmm = lk.HMM([0.33] * 3, [[0.33] * 3] * 3, lk.Categorical([[1.01]] * 3))
    assert lk.decode(hmm, [0, 0]).score == pytest.approx(2 * np.log(0.33 * 1.01))


@pytest.mark.parametrize("sparse_format", ["dia", "csr", "csc", "coo"])
def test_stored_zero_is_allowed_in_a_chain_and_impossible_in_an_hmm(sparse_format):
    if sparse_format == "dia":
        self_loops = sparse.dia_array((np.zeros((1, 2)), [0]), (2, 2))
    else:
        self_loops = sparse.coo_array(([0.0, 0.0], ([0, 1], [0, 1]))).asformat(sparse_format)
    for transitions in (self_loops, lk.Varying([self_loops])):
        assert lk.decode(lk.Chain([0, 0], transitions), [[1, 0], [0, 9]]).labels == [1, 1]
    swap = sparse.coo_array(([0.0, 1, 1], ([0, 0, 1], [0, 1, 0]))).asformat(sparse_format)
    assert lk.decode(make_hmm(swap, start=[1, 0]), [0, 0]).labels == [0, 1]


def test_model_copies_its_arguments():
    transitions = np.array(TRANSITIONS)
    hmm = make_hmm(transitions)
    transitions[:] = 0
    np.testing.assert_array_equal(hmm.transitions, TRANSITIONS)


def test_with_emissions_leaves_the_original_unchanged():
    hmm = make_hmm()
    clone = hmm.with_emissions(lk.Poisson([5, 1]))
    assert (lk.decode(hmm, [0]).labels, lk.decode(clone, [0]).labels) == ([0], [1])
    with pytest.raises(AttributeError, match="immutable"):
        clone.emissions = POISSON


@pytest.mark.parametrize("state", [1, np.int64(1), 1.0])
def test_integer_name_takes_precedence_over_index(state):
    hmm = make_hmm(states=[1, 2])
    assert lk.decode(hmm, [9], allowed={0: state}).labels == [1]


def test_index_is_rejected_if_states_have_integer_names():
    with pytest.raises(lk.ObservationError, match="0 is not a state"):
        lk.decode(make_hmm(states=[1, 2]), [9], allowed={0: 0})
    assert lk.decode(make_hmm(states="ab"), [9], allowed={0: 0}).labels == ["a"]

"""Each kernel whose code depends on the native vector width, against the reference, bit for bit.

The kernels are selected here and not by the scheduler, so the coverage does not depend on timing.
Run with LIKELIEST_NATIVE_LANES=4 and 8 to cover the AVX2 and the AVX-512 variants on any processor.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import likeliest as lk
from likeliest.decoding import parallel
from likeliest.kernels.layouts import BATCHED_BLOCK_WIDTH
from likeliest.kernels.simd import LANES
from likeliest.kernels.viterbi import short_sequences
from likeliest.models.score_source import ScoreSource
from tests.reference import viterbi as reference


def make_problem(topology, state_count, step_count, *, integer_scores):
    """Return a chain with uniform initial scores, its matrix, and emission scores."""
    rng = np.random.default_rng(state_count)
    transitions = reference.make_transitions(rng, topology, state_count)
    # Few distinct rows give near-ties, which only identical rounding resolves identically.
    distinct_rows = np.log(rng.dirichlet(np.ones(3), state_count)).T
    if integer_scores:
        transitions = transitions.round()
        distinct_rows = distinct_rows.round()
    emission_scores = distinct_rows[rng.integers(3, size=step_count)]
    chain = lk.Chain(np.zeros(state_count), transitions)
    return chain, transitions, emission_scores


def score_block(chain, emission_scores):
    source = ScoreSource(chain, chain.convert_observations(emission_scores))
    return source.score_block(0, len(emission_scores))


@pytest.mark.parametrize("integer_scores", [False, True])
@pytest.mark.parametrize(
    ("topology", "state_count"), [("dense", 70), ("dense", 600), ("band", 130)]
)
def test_pruned_product(topology, state_count, integer_scores):
    chain, transitions, emissions = make_problem(
        topology, state_count, 60, integer_scores=integer_scores
    )
    trellis = chain.trellis
    assert trellis.is_pruned
    path = np.empty(len(emissions), np.int32)
    workspace = short_sequences.make_sequence_workspace(
        len(path), trellis.padded_state_count, trellis.backpointer_dtype
    )
    block = score_block(chain, emissions)
    score = short_sequences.decode_sequence(block, trellis.boundary_scores, workspace, path)
    expected_path, expected_score = reference.decode_full_table(0.0, transitions, emissions)
    assert_array_equal(path, expected_path)
    assert score == pytest.approx(expected_score, rel=1e-13)


BATCHED_CASES = pytest.mark.parametrize(
    ("topology", "state_count", "expected_form"),
    [
        ("dense", 3, (3, 1)),
        ("dense", 21, (0, BATCHED_BLOCK_WIDTH)),
        ("scattered", 12, (0, 1)),
    ],
    ids=["unrolled", "tiled", "per-target"],
)


@pytest.mark.parametrize("integer_scores", [False, True])
@BATCHED_CASES
def test_batch_of_sequences(topology, state_count, expected_form, integer_scores):
    lengths = np.array([1, 1, 2, 5, 5, 9, 17, 17, 30, 31, 64])
    offsets = np.append(0, lengths.cumsum())
    chain, transitions, emissions = make_problem(
        topology, state_count, offsets[-1], integer_scores=integer_scores
    )
    trellis = chain.trellis
    layout = trellis.batched_layout
    assert (len(layout.unrolled), layout.width) == expected_form
    block = score_block(chain, emissions)
    workspace = short_sequences.make_batch_workspace(
        block, lengths[-1], state_count, trellis.backpointer_dtype
    )
    path = np.empty(len(emissions), np.int32)
    scores = np.empty(len(lengths))
    short_sequences.decode_simd_batch(
        layout, block, trellis.boundary_scores, offsets, workspace, path, scores
    )
    for start, stop, score in zip(offsets[:-1], offsets[1:], scores, strict=True):
        expected_path, expected_score = reference.decode_full_table(
            0.0, transitions, emissions[start:stop]
        )
        assert_array_equal(path[start:stop], expected_path)
        assert score == pytest.approx(expected_score, rel=1e-13)


@pytest.mark.parametrize("integer_scores", [False, True])
@BATCHED_CASES
def test_speculative_segments(topology, state_count, expected_form, integer_scores):
    chain, transitions, emissions = make_problem(
        topology, state_count, 1 + 70 * LANES, integer_scores=integer_scores
    )
    emissions[0] = 0  # Step 0 then leaves the initial scores as they are.
    trellis = chain.trellis
    path = np.empty(len(emissions) - 1, np.int32)
    result = parallel.run_forward(
        trellis,
        score_block(chain, emissions[1:]),
        trellis.boundary_scores.initial_scores.copy(),
        batched=True,
        path=path,
    )
    expected_path, expected_score = reference.decode_full_table(0.0, transitions, emissions)
    assert_array_equal(path, expected_path[1:])
    assert result.score_increment + result.compensation == pytest.approx(expected_score, rel=1e-13)

import tracemalloc

import numpy as np
import pytest

import likeliest as lk
from likeliest.alignment import checkpointed, search
from tests.reference.ctc import align_with_full_table, collapse_tokens, enumerate_best_score


@pytest.fixture(params=["direct", "checkpointed"])
def search_mode(request, monkeypatch):
    """Runs a test with full backpointers, and with checkpoints and tiles that are very small."""
    if request.param == "checkpointed":
        monkeypatch.setattr(search, "MAX_DIRECT_CELLS", 0)
        monkeypatch.setattr(checkpointed, "TILE_FRAMES", 3)
        monkeypatch.setattr(checkpointed, "TILE_PAIRS", 19)
        monkeypatch.setattr(checkpointed, "MIN_TILE_PAIRS", 8)


def make_problem(rng, frame_count, target_count, vocabulary_size=4):
    """Return integer scores, which tie often, with targets that include wildcards, and a blank."""
    blank = int(rng.integers(vocabulary_size))
    tokens = [lk.WILDCARD, *(token for token in range(vocabulary_size) if token != blank)]
    scores = -rng.integers(3, size=(frame_count, vocabulary_size)).astype(np.float32)
    return scores, rng.choice(tokens, target_count), blank


def test_score_equals_enumeration(search_mode):
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(300):
        scores, targets, blank = make_problem(rng, rng.integers(7), rng.integers(4))
        scores -= rng.random(scores.shape)
        scores[rng.random(scores.shape) < 0.15] = -np.inf
        expected = enumerate_best_score(scores, targets, blank)
        outcomes.add(expected == -np.inf)
        if expected == -np.inf:
            with pytest.raises(lk.ImpossibleError):
                lk.align_ctc(scores, targets, blank)
            continue
        alignment = lk.align_ctc(scores, targets, blank)
        assert alignment.score == expected
        assert alignment.frame_scores.sum() == pytest.approx(expected)
        assert collapse_tokens(alignment.tokens, blank) == targets.tolist()
    assert outcomes == {False, True}


def test_states_follow_the_tie_rule(search_mode):
    rng = np.random.default_rng(1)
    for target_count in range(0, 70, 3):
        scores, targets, blank = make_problem(rng, 200, target_count)
        min_frame_count = target_count + np.count_nonzero(targets[1:] == targets[:-1])
        for frame_count in (min_frame_count, min_frame_count + 1, 200):
            alignment = lk.align_ctc(scores[:frame_count], targets, blank, threads=2)
            expected = align_with_full_table(scores[:frame_count], targets, blank)
            assert (alignment.states.tolist(), alignment.score) == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_batch_equals_single_utterances(search_mode, monkeypatch, threads):
    monkeypatch.setattr(search, "MIN_JOB_CELLS", 10_000)
    rng = np.random.default_rng(2)
    target_counts = [0, *rng.integers(20, size=30)]
    matrices = [rng.normal(size=(count * rng.integers(2, 5), 6)) for count in target_counts]
    transcripts = [rng.integers(1, 6, count) for count in target_counts]
    alignments = lk.align_ctc_many(matrices, transcripts, threads=threads)
    for alignment, matrix, targets in zip(alignments, matrices, transcripts, strict=True):
        expected = align_with_full_table(matrix, targets, 0)
        assert (alignment.states.tolist(), alignment.score) == expected


def test_every_float16_value_is_converted_exactly():
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    finite_values = values[np.isfinite(values)]
    assert np.array_equal(lk.align_ctc(finite_values[:, None], []).frame_scores, finite_values)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "i4"])
def test_any_dtype_and_strides(dtype):
    scores, targets, blank = make_problem(np.random.default_rng(3), 40, 9)
    expected = align_with_full_table(scores, targets, blank)
    scores = scores.astype(dtype)
    unaligned = np.frombuffer(b"\0" + scores.tobytes(), dtype, offset=1).reshape(scores.shape)
    reversed_twice = scores[::-1, ::-1].copy()[::-1, ::-1]
    for view in (np.asfortranarray(scores), reversed_twice, unaligned):
        alignment = lk.align_ctc(view, targets, blank)
        assert (alignment.states.tolist(), alignment.score) == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_input_is_not_copied(dtype):
    scores = np.zeros((1000, 2000), dtype)
    lk.align_ctc(scores[:5], [1])
    tracemalloc.start()
    lk.align_ctc(scores, [1, 2, 3])
    lk.align_ctc_many(scores.reshape(2, 500, -1), [[1], [2]], lengths=[500, 400])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < scores.nbytes / 10


def test_long_recording_needs_less_memory_than_its_backpointers():
    rng = np.random.default_rng(4)
    targets = rng.integers(1, 8, 10_000)
    tokens = np.stack([targets, targets, np.zeros_like(targets)], axis=1).ravel()
    scores = np.where(tokens[:, None] == np.arange(8), 0, -5).astype(np.float32)
    lk.align_ctc(scores[:5], [1])
    tracemalloc.start()
    alignment = lk.align_ctc(scores, targets)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(alignment.tokens, tokens)
    assert peak_bytes < len(scores) * len(targets) / 4 / 5


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_invalid_score_names_its_utterance_frame_and_token(search_mode, dtype, value):
    batch = np.zeros((3, 9, 4), dtype)
    batch[1:, 7, 2] = value
    batch[:, :, 3] = value  # No transcript uses this token.
    with pytest.raises(lk.ObservationError, match=f"^sequence 1, step 7: .* token 2 is {value}"):
        lk.align_ctc_many(batch, [[1, 2]] * 3)


def test_impossible_error_names_the_first_frame_without_a_reachable_state(search_mode):
    scores = np.zeros((20, 3))
    scores[11, :2] = -np.inf
    with pytest.raises(lk.ImpossibleError, match=r"^step 11: no path"):
        lk.align_ctc(scores, [1])
    scores[:, 2] = -np.inf
    with pytest.raises(lk.ImpossibleError, match=r"^step 9: .* end of the transcript"):
        lk.align_ctc(scores[:10], [1, 2])

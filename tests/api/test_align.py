import numpy as np
import pytest

import likeliest as lk
from likeliest.alignment.validation import convert_matrix
from tests.paths import ROOT

ZEROS = np.zeros((4, 3))
BATCH = np.zeros((2, 4, 3))


@pytest.fixture(scope="module")
def speech():
    with np.load(ROOT / "examples/speech.npz") as arrays:
        return arrays["log_probabilities"], arrays["targets"]


def test_real_utterance_has_the_reference_score(speech):
    alignment = lk.align_ctc(*speech)
    assert alignment.score == pytest.approx(-33.2608, abs=1e-4)
    assert np.array_equal(alignment.tokens, speech[0].argmax(axis=1))


@pytest.mark.parametrize(("error_rate", "tile_count"), [(0, 1), (0.1, 1), (0.5, 1), (0.1, 21)])
def test_score_equals_torchaudio(speech, error_rate, tile_count):
    torch = pytest.importorskip("torch")
    functional = pytest.importorskip("torchaudio.functional")
    rng = np.random.default_rng(0)
    scores = np.tile(speech[0], (tile_count, 1))
    targets = np.tile(speech[1], tile_count)
    targets = targets.repeat(
        rng.choice(3, len(targets), p=[error_rate, 1 - 2 * error_rate, error_rate])
    )
    is_substituted = rng.random(len(targets)) < error_rate
    targets[is_substituted] = rng.integers(1, 32, is_substituted.sum())
    _, frame_scores = functional.forced_align(
        torch.tensor(scores).double()[None], torch.tensor(targets)[None]
    )
    alignment = lk.align_ctc(torch.tensor(scores, requires_grad=True), torch.tensor(targets))
    assert alignment.score == pytest.approx(frame_scores.sum().item(), rel=1e-12)


def test_float16_tensor_is_not_copied():
    torch = pytest.importorskip("torch")
    tensor = torch.zeros((4, 3), dtype=torch.float16)
    assert convert_matrix(tensor).ctypes.data == tensor.data_ptr()


def test_wildcard_skips_untranscribed_speech(speech):
    scores, targets = speech
    expected = lk.align_ctc(scores, targets).spans[101:149]
    alignment = lk.align_ctc(scores, [lk.WILDCARD, *targets[100:150], lk.WILDCARD])
    assert alignment.spans[2:-2] == expected
    assert (alignment.spans[0].start, alignment.spans[-1].stop) == (0, len(scores))


def test_batch_forms_agree():
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=(5, 3)), rng.normal(size=(3, 3))]
    padded = np.full((2, 6, 3), np.nan)
    padded[0, :5] = matrices[0]
    padded[1, :3] = matrices[1]
    transcripts = [[0, 1], [1]]
    expected = [
        lk.align_ctc(*pair, blank=2).score for pair in zip(matrices, transcripts, strict=True)
    ]
    padded_targets = [[0, 1], [1, -1]]
    for batch in (matrices, padded, padded.tolist(), np.concatenate(matrices)):
        for targets in (transcripts, padded_targets, np.array(padded_targets), [0, 1, 1]):
            result = lk.align_ctc_many(batch, targets, -1, lengths=[5, 3], target_lengths=[2, 1])
            assert result.scores.tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((BATCH, [1]), r"not \(2, 4, 3\); align_ctc_many takes a batch"),
        ((ZEROS.astype(complex), [1]), "log_probabilities must hold real numbers"),
        (([[0], [0, 0]], [1]), "log_probabilities must be an array"),
        ((ZEROS, [1, 0]), r"targets\[1\] is 0, which is the blank"),
        ((ZEROS, [3]), r"targets\[0\] is 3, which is not from 0 to 2"),
        ((ZEROS, [1.5]), "targets must be a 1-D sequence of integers"),
        ((ZEROS, "ab"), "targets must be a 1-D sequence of integers, not 'ab'"),
        ((ZEROS, [1], 3), "blank is 3, but log_probabilities has only 3 columns"),
        ((ZEROS, [1, 1, 2, 2]), "4 targets, with a blank .* need 6 frames, but there are 4"),
    ],
)
def test_invalid_arguments(arguments, message):
    with pytest.raises(lk.LikeliestError, match=message):
        lk.align_ctc(*arguments)


@pytest.mark.parametrize(
    ("batch", "targets", "options", "message"),
    [
        (ZEROS, [[1]], {}, "a concatenated 2-D array with lengths"),
        (ZEROS, [[1]], {"lengths": [3]}, "lengths sums to 3"),
        ([ZEROS, np.zeros((4, 2))], [[1], [1]], {}, r"log_probabilities\[1\] has 2 columns"),
        (BATCH, [[1]], {}, "1 transcripts, but log_probabilities has 2"),
        (BATCH, [[1], [1]], {"lengths": [4]}, "lengths has 1 entries"),
        (BATCH, [[1], [1]], {"lengths": [4, 5]}, r"lengths\[1\] is 5"),
        (BATCH, [[1], [1]], {"target_lengths": [1, -1]}, r"target_lengths\[1\] must be at least"),
        (BATCH, [[1, 2], [1, -1]], {}, r"targets\[1\]\[1\] is -1.*pass target_lengths"),
        (BATCH, [[1], [1, 1, 1]], {}, "^sequence 1, .* the transcript is too long"),
    ],
)
def test_invalid_batch(batch, targets, options, message):
    with pytest.raises(lk.LikeliestError, match=message):
        lk.align_ctc_many(batch, targets, **options)

import pickle

import numpy as np
import pytest

import likeliest as lk


@pytest.fixture
def alignment():
    """The alignment of 3 1 1 3 3 2, in which 3 separates words."""
    tokens = [3, 1, 1, 0, 1, 3, 0, 3, 2, 0]
    probabilities = np.full((10, 4), 0.001)
    probabilities[range(10), tokens] = [0.9, 0.8, 0.6, 0.9, 0.4, 0.9, 0.9, 0.9, 0.5, 0.9]
    return lk.align_ctc(np.log(probabilities), [3, 1, 1, 3, 3, 2])


def test_token_spans(alignment):
    expected = [(3, 0, 1, 0.9), (1, 1, 3, 0.7), (1, 4, 5, 0.4), (3, 5, 6, 0.9), (3, 7, 8, 0.9)]
    np.testing.assert_allclose(alignment.spans, [*expected, (2, 8, 9, 0.5)])


def test_word_spans_omit_separators_and_weight_tokens_by_frames(alignment):
    assert alignment.get_word_spans(3) == [
        ((1, 1), 1, 5, pytest.approx(0.6)),
        ((2,), 8, 9, pytest.approx(0.5)),
    ]
    words = alignment.get_word_spans(lengths=[2, 4])
    assert [word[:3] for word in words] == [((3, 1), 0, 3), ((1, 3, 3, 2), 4, 9)]


def test_invalid_word_boundaries(alignment):
    with pytest.raises(TypeError, match="exactly one of separator and lengths"):
        alignment.get_word_spans()
    with pytest.raises(TypeError, match="separator must be an integer"):
        alignment.get_word_spans("|")
    with pytest.raises(ValueError, match="6 targets, but its sum is 5"):
        alignment.get_word_spans(lengths=[2, 3])


def test_empty_transcript_and_empty_batch():
    alignment = lk.align_ctc(np.zeros((0, 3)), [])
    assert (len(alignment), alignment.score, alignment.spans) == (0, 0, [])
    assert alignment.get_word_spans(1) == []
    assert lk.align_ctc_many([], []).padded().shape == (0, 0)


def test_batch_pickles_and_pads():
    batch = lk.align_ctc_many([np.zeros((1, 3)), np.zeros((3, 3))], [[2], [1, 1]])
    restored = pickle.loads(pickle.dumps(batch))
    assert restored.padded(4, fill=9).tolist() == [[2, 9, 9, 9], [1, 0, 1, 9]]
    assert pickle.loads(pickle.dumps(batch[-1])).spans == restored[1:][0].spans
    with pytest.raises(ValueError, match="frames must be at least"):
        batch.padded(2)

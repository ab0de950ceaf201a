"""The device gives the CPU's alignments and errors."""

import numpy as np
import pytest
import torch

import likeliest as lk
from likeliest.gpu import alignment, ctc, device

DEVICE = "cpu" if device.IS_INTERPRETED else "cuda"
SCALE = 1 if device.IS_INTERPRETED else 60
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def make_batch(seed):
    """Integer scores give many ties, and are exact in every float type."""
    rng = np.random.default_rng(seed)
    lengths = np.array([12, 0, 7, 10, 3]) * SCALE
    scores = -rng.integers(0, 4, (5, lengths.max(), 4)).astype(np.float32)
    targets = [rng.choice([0, 1, 3, lk.WILDCARD], length // 2) for length in lengths]
    targets[-1] = targets[-1][:0]
    for matrix, length in zip(scores, lengths, strict=True):
        matrix[length:] = np.nan
    return scores, targets, lengths


def summarize(alignments):
    return [(item.tokens.tolist(), item.score, item.spans) for item in alignments]


@pytest.mark.parametrize("form", ["padded", "concatenated", "listed", "host"])
def test_alignments_equal_the_cpus(form, monkeypatch):
    scores, targets, lengths = make_batch(len(form))
    expected = summarize(lk.align_ctc_many(scores, targets, 2, lengths=lengths))
    tensor = torch.from_numpy(scores).to(DEVICE)
    parts = [matrix[:length] for matrix, length in zip(tensor, lengths, strict=True)]
    batch = {
        "padded": tensor.half(),
        "concatenated": torch.cat(parts),
        "listed": parts,
        "host": scores,
    }[form]
    monkeypatch.setattr(alignment, "_align_on_host", None)
    if form == "listed":  # This splits the batch into several groups.
        monkeypatch.setattr(alignment, "get_workspace_limit", lambda *_: 250 * SCALE**2)
    actual = lk.align_ctc_many(batch, targets, 2, lengths=lengths, device="cuda")
    assert summarize(actual) == expected


def test_one_utterance_and_a_transcript_that_is_too_long_for_the_kernel(monkeypatch):
    scores, targets, _ = make_batch(0)
    expected = summarize([lk.align_ctc(scores[0], targets[0], 2)])
    tensor = torch.from_numpy(scores[0]).to(DEVICE)
    assert summarize([lk.align_ctc(tensor, targets[0], 2, device="cuda")]) == expected
    monkeypatch.setattr(ctc, "MAX_PAIRS", 2)
    monkeypatch.setattr(ctc, "align_group", None)
    assert summarize([lk.align_ctc(tensor, targets[0], 2, device="cuda")]) == expected


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_errors_name_the_same_utterance_and_frame(value):
    scores, targets, lengths = make_batch(0)
    scores[4, 1, 2] = value
    with pytest.raises(lk.StepError) as expected:
        lk.align_ctc_many(scores, targets, 2, lengths=lengths)
    tensor = torch.from_numpy(scores).to(DEVICE)
    with pytest.raises(expected.type) as raised:
        lk.align_ctc_many(tensor, targets, 2, lengths=lengths, device="cuda")
    assert str(raised.value) == str(expected.value)

"""CTC forced alignment of real speech, beside torchaudio's ``forced_align``."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
lazy import torch
lazy from torchaudio.functional import forced_align

import likeliest as lk
from benchmarks.cases import THREAD_COUNTS, Case, Peer
from benchmarks.report import Table
from benchmarks.timing import EXAMPLES, measure_command, time_call

FRAMES_PER_SECOND = 50
PEER_NAME = "torchaudio"
RECORDING_MINUTES = (10, 20, 60)
MAX_PEER_MINUTES = 20  # torchaudio 2.11 already crashes at this length.


def make_utterance(seconds, rng, error_rate=0.05):
    """Cut speech from the tiled example. Its transcript is greedy, with some substitutions."""
    with np.load(EXAMPLES / "speech.npz") as arrays:
        example = arrays["log_probabilities"]
    frames = rng.integers(len(example)) + np.arange(int(seconds * FRAMES_PER_SECOND))
    scores = example[frames % len(example)]
    tokens = scores.argmax(axis=1)
    targets = tokens[(tokens != 0) & (np.diff(tokens, prepend=0) != 0)]
    is_substituted = rng.random(len(targets)) < error_rate
    targets[is_substituted] = rng.integers(4, scores.shape[1], is_substituted.sum())
    return scores, targets


def convert_to_tensors(scores, targets):
    torch.set_num_threads(1)
    return torch.from_numpy(scores)[None], torch.from_numpy(targets).int()[None]


def make_case(utterances):
    """Both sides produce a token and a score for each frame. torchaudio takes no batch."""
    matrices, transcripts = map(list, zip(*utterances, strict=True))

    def align_single(thread_count):
        alignment = lk.align_ctc(matrices[0], transcripts[0], threads=thread_count)
        return alignment.tokens, [alignment.score]

    def align_batch(thread_count):
        alignments = lk.align_ctc_many(matrices, transcripts, threads=thread_count)
        return alignments.padded(), alignments.scores

    def check_scores(peer_results, result):
        peer_scores = [frame_scores.double().sum().item() for _, frame_scores in peer_results]
        np.testing.assert_allclose(peer_scores, result[1], rtol=1e-5)

    def make_peers():
        tensors = [convert_to_tensors(*utterance) for utterance in utterances]
        return {PEER_NAME: Peer(lambda: [forced_align(*pair) for pair in tensors], check_scores)}

    run = align_single if len(utterances) == 1 else align_batch
    return Case(sum(map(len, matrices)), run, make_peers)


def make_suite():
    def make_batch_case(utterance_count, min_seconds, max_seconds):
        rng = np.random.default_rng(0)
        durations = rng.uniform(min_seconds, max_seconds, utterance_count)
        return make_case([make_utterance(seconds, rng) for seconds in durations])

    suite = {
        f"CTC, one utterance of {seconds} s": partial(make_batch_case, 1, seconds, seconds)
        for seconds in (5, 15, 60)
    }
    suite["CTC, 256 utterances of 5 to 15 s"] = partial(make_batch_case, 256, 5, 15)
    suite["CTC, 64 utterances of 5 to 60 s"] = partial(make_batch_case, 64, 5, 60)
    return suite


def align_recording(library, minutes, thread_count):
    """Print the seconds and the score of one alignment, after a short one that loads the code."""
    rng = np.random.default_rng(0)
    for utterance in (make_utterance(400, rng), make_utterance(60 * int(minutes), rng)):
        if library == PEER_NAME:
            result, seconds = time_call(partial(forced_align, *convert_to_tensors(*utterance)))
            score = result[1].double().sum().item()
        else:
            result, seconds = time_call(
                partial(lk.align_ctc, *utterance, threads=int(thread_count))
            )
            score = result.score
    print(seconds, score)


def measure_long_recordings():
    """Measure each alignment in its own process, whose peak memory includes the interpreter's."""
    table = Table(
        "long-alignment", "minutes", "library", "threads", "seconds", "peak_megabytes", "score"
    )
    for minutes in RECORDING_MINUTES:
        for library, thread_count in [
            *(("likeliest", count) for count in THREAD_COUNTS),
            (PEER_NAME, 1),
        ]:
            if library == PEER_NAME and minutes > MAX_PEER_MINUTES:
                continue
            command = (sys.executable, "-m", __name__, library, minutes, thread_count)
            with tempfile.TemporaryDirectory() as directory:
                output_path = Path(directory, "result.txt")
                try:
                    cost = measure_command(*command, round_count=1, output_path=output_path)
                except subprocess.CalledProcessError:
                    if library != PEER_NAME:
                        raise
                    table.add_row(minutes, library, thread_count, "fails", "", "")
                    continue
                seconds, score = map(float, output_path.read_text().split())
            table.add_row(
                minutes, library, thread_count, seconds, cost.peak_megabytes, f"{score:.3f}"
            )
    return [table]


if __name__ == "__main__":
    align_recording(*sys.argv[1:])

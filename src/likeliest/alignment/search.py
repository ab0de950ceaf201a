"""The search for the best alignment of each utterance of a batch, on the CPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from likeliest.alignment.checkpointed import CheckpointedSearch
from likeliest.alignment.validation import Matrix, Transcripts
from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import StepError
from likeliest.kernels.alignment.ctc import START_SCORES, align_utterances, make_workspace
from likeliest.kernels.alignment.matrices import describe_matrices
from likeliest.kernels.simd import LANES
from likeliest.runtime.thread_pool import map_ordered

# A cell is one pair at one frame. Above this count, an utterance is aligned with checkpoints. The
# backpointers of a smaller one take at most 16 MiB, and its kernel call about 30 ms.
MAX_DIRECT_CELLS = 1 << 26
# The work of one job: enough to repay waking a thread, and little enough to balance the threads.
MIN_JOB_CELLS = 1 << 20
_JOBS_PER_THREAD = 8
# The cost of loading a frame's emissions and tracing it back, in cells.
_FRAME_OVERHEAD_CELLS = 64


class SearchResult(NamedTuple):
    """The best alignments of a batch, with the frames of all utterances concatenated.

    Attributes:
        states: ``(frames,)`` int32 indices into the blank-interleaved transcript: 2 k is the blank
            before target k, and 2 k + 1 is target k.
        frame_scores: ``(frames,)``: the log-probability of that state's token at each frame.
        scores: ``(utterances,)``: the sum of each utterance's ``frame_scores``.
    """

    states: IntArray
    frame_scores: FloatArray
    scores: FloatArray


def search_alignments(
    matrices: Sequence[Matrix], transcripts: Transcripts, threads: int
) -> SearchResult:
    """Find the best alignment of each matrix. ``kernels.alignment.ctc`` states the tie rule.

    Raises:
        ObservationError: The blank or a target has a log-probability of NaN or +inf.
        ImpossibleError: Every alignment of an utterance has probability 0.
    """
    search = _BatchSearch(matrices, transcripts)
    if len(matrices) == 1:
        search.align_range(0, 1, threads)
    elif matrices:
        for _ in map_ordered(search.make_jobs(threads), threads):
            pass
    return search.result


class _BatchSearch:
    def __init__(self, matrices: Sequence[Matrix], transcripts: Transcripts) -> None:
        self._matrices = matrices
        self._transcripts = transcripts
        offsets = transcripts.target_offsets.tolist()
        self._pair_counts = [offsets[n + 1] - offsets[n] + 1 for n in range(len(matrices))]
        self._cell_counts = [
            len(matrix) * (pair_count + LANES + _FRAME_OVERHEAD_CELLS)
            for matrix, pair_count in zip(matrices, self._pair_counts, strict=True)
        ]
        frame_count = transcripts.frame_offsets[-1]
        self.result = SearchResult(
            np.empty(frame_count, np.int32), np.empty(frame_count), np.zeros(len(matrices))
        )

    def make_jobs(self, threads: int) -> Iterator[Callable[[], None]]:
        """Group consecutive utterances into jobs. One that needs checkpoints is a job by itself."""
        job_count = 1 if threads == 1 else threads * _JOBS_PER_THREAD
        max_job_cells = min(
            max(sum(self._cell_counts) // job_count, MIN_JOB_CELLS), MAX_DIRECT_CELLS
        )
        start = 0
        job_cells = 0
        for utterance, cell_count in enumerate(self._cell_counts):
            if utterance > start and job_cells + cell_count > max_job_cells:
                yield partial(self.align_range, start, utterance, threads)
                start = utterance
                job_cells = 0
            job_cells += cell_count
        yield partial(self.align_range, start, len(self._matrices), threads)

    def align_range(self, start: int, stop: int, threads: int) -> None:
        """Align the utterances from ``start`` to ``stop``, which form one job."""
        transcripts = self._transcripts
        result = self.result
        max_cell_count = max(self._cell_counts[start:stop])
        utterance = start
        try:
            if max_cell_count > MAX_DIRECT_CELLS:
                frames = slice(*transcripts.frame_offsets[start : stop + 1])
                result.scores[start] = self._make_checkpointed_search(start, threads).align(
                    result.states[frames], result.frame_scores[frames]
                )
            elif not self._align_directly(start, stop, max_cell_count):
                utterance += int(np.argmin(np.isfinite(result.scores[start:stop])))
                raise self._make_checkpointed_search(utterance, threads).find_error()
        except StepError as error:
            raise error.relocate(0, utterance if transcripts.is_batch else None) from None

    def _align_directly(self, start: int, stop: int, max_cell_count: int) -> bool:
        transcripts = self._transcripts
        vocabulary_size = self._matrices[start].shape[1]
        return align_utterances(
            describe_matrices(self._matrices[start:stop]),
            start,
            transcripts.frame_offsets,
            transcripts.targets,
            transcripts.target_offsets,
            transcripts.blank,
            START_SCORES,
            make_workspace(max(self._pair_counts[start:stop]), vocabulary_size, max_cell_count),
            *self.result,
        )

    def _make_checkpointed_search(self, utterance: int, threads: int) -> CheckpointedSearch:
        targets = self._transcripts.get_targets(utterance)
        return CheckpointedSearch(
            self._matrices[utterance], targets, self._transcripts.blank, threads
        )

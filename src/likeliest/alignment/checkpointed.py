"""The exact alignment of an utterance whose backpointers would not fit in memory.

The forward pass stores no backpointers, only the scores at every n-th frame. The backward pass
recomputes one interval at a time. It knows the state at the interval's end, so it needs only the n
pairs below that state, and costs a small fraction of the forward pass.
"""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from likeliest.alignment.validation import Matrix
from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ImpossibleError, ObservationError, StepError, make_infeasible_error
from likeliest.kernels.alignment.ctc import (
    MAX_SCORE,
    START_SCORES,
    Window,
    Workspace,
    make_workspace,
    sweep_window,
    trace_back,
)
from likeliest.kernels.alignment.matrices import describe_matrices
from likeliest.kernels.simd import LANES, pad_count
from likeliest.runtime.thread_pool import map_ordered

# The forward pass computes tiles of at most this size, which fit in the L2 cache. The tiles of one
# range of frames are independent, because each recomputes the triangle of pairs below it.
TILE_FRAMES = 1024
TILE_PAIRS = 12288
# A tile is split for more threads only while the triangle stays a fraction of the work.
MIN_TILE_PAIRS = 2048
_CHECKPOINT_BYTES_PER_PAIR = 16
_BACKPOINTER_BYTES_PER_PAIR = 0.25


def select_checkpoint_interval(frame_count: int, pair_count: int) -> int:
    """Return the frames per interval that minimize the memory of checkpoints and backpointers."""
    # Minimize checkpoint_bytes / interval + _BACKPOINTER_BYTES_PER_PAIR * interval ** 2.
    checkpoint_bytes = _CHECKPOINT_BYTES_PER_PAIR * frame_count * pair_count
    interval = math.cbrt(checkpoint_bytes / (2 * _BACKPOINTER_BYTES_PER_PAIR))
    return pad_count(math.ceil(interval), TILE_FRAMES)


class CheckpointedSearch:
    """The search for one utterance. Its errors do not name the utterance."""

    def __init__(self, matrix: Matrix, targets: IntArray, blank: int, threads: int) -> None:
        self._matrix = matrix
        self._descriptor = describe_matrices([matrix])[0]
        self._targets = targets
        self._blank = blank
        self._threads = threads
        self._pair_count = len(targets) + 1

    def align(self, states: IntArray, frame_scores: FloatArray) -> float:
        """Write each frame's state and emission score, and return the alignment's score."""
        frame_count = len(self._matrix)
        last_pair = self._pair_count - 1
        interval = select_checkpoint_interval(frame_count, self._pair_count)
        checkpoints: list[tuple[int, FloatArray]] = []
        scores = START_SCORES
        for first_frame in range(0, frame_count, TILE_FRAMES):
            if first_frame % interval == 0:
                checkpoints.append((first_frame, scores))
            stop_frame = min(first_frame + TILE_FRAMES, frame_count)
            first_pair = max(last_pair - 1 - (frame_count - stop_frame), 0)
            scores = self._advance_scores(scores, first_frame, stop_frame, first_pair)

        token_score = float(scores[1, last_pair - 1]) if last_pair else -math.inf
        blank_score = float(scores[0, last_pair])
        if token_score == blank_score == -math.inf:
            raise self.find_error()
        state = 2 * last_pair - (token_score >= blank_score)
        stop_frame = frame_count
        for first_frame, scores in reversed(checkpoints):
            window = Window(first_frame, stop_frame, state // 2, state // 2 + 1)
            arguments = (self._descriptor, self._targets, self._blank, window)
            workspace = self._sweep_window(window, scores, stores_backpointers=True)
            state = trace_back(*arguments, workspace, state, states, frame_scores)
            stop_frame = first_frame
        return max(token_score, blank_score)

    def find_error(self) -> StepError:
        """Return the error at the first frame that is invalid or has no reachable state."""
        frame_count = len(self._matrix)
        scores = START_SCORES
        frame = 0
        step_frames = TILE_FRAMES
        while frame < frame_count:
            stop_frame = min(frame + step_frames, frame_count)
            try:
                next_scores = self._advance_scores(scores, frame, stop_frame, 0)
            except ObservationError as error:
                return error
            if next_scores.max() > -math.inf:
                scores = next_scores
                frame = stop_frame
            elif stop_frame - frame == 1:
                return make_infeasible_error(frame, dead_end=False)
            else:
                step_frames = (stop_frame - frame) // 2
        return ImpossibleError(
            "no alignment with a probability above 0 reaches the end of the transcript",
            frame_count - 1,
        )

    def _advance_scores(
        self, scores: FloatArray, first_frame: int, stop_frame: int, first_pair: int
    ) -> FloatArray:
        """Return the ``(2, pairs)`` scores after some frames, with -inf below ``first_pair``."""
        stop_pair = min(self._pair_count, stop_frame)
        band_width = stop_pair - first_pair
        threads = max(min(self._threads, band_width // MIN_TILE_PAIRS), 1)
        tile_count = pad_count(-(-band_width // TILE_PAIRS), threads)
        bounds = [first_pair + band_width * tile // tile_count for tile in range(tile_count + 1)]
        next_scores = np.full((2, self._pair_count), -math.inf)
        jobs = (
            partial(
                self._advance_tile, Window(first_frame, stop_frame, *pairs), scores, next_scores
            )
            for pairs in pairwise(bounds)
        )
        for _ in map_ordered(jobs, threads):
            pass
        return next_scores

    def _advance_tile(self, window: Window, scores: FloatArray, next_scores: FloatArray) -> None:
        workspace = self._sweep_window(window, scores, stores_backpointers=False)
        stop_slot = _count_slots(window)
        slots = slice(stop_slot - (window.stop_pair - window.first_pair), stop_slot)
        pairs = slice(window.first_pair, window.stop_pair)
        next_scores[0, pairs] = workspace.blank_scores[slots]
        next_scores[1, pairs] = workspace.token_scores[LANES:][slots]

    def _sweep_window(
        self, window: Window, scores: FloatArray, *, stores_backpointers: bool
    ) -> Workspace:
        slot_count = _count_slots(window)
        cell_count = (window.stop_frame - window.first_frame) * (slot_count + LANES)
        workspace = make_workspace(
            slot_count, self._matrix.shape[1], cell_count if stores_backpointers else 0
        )
        if not sweep_window(
            self._descriptor, self._targets, self._blank, window, scores, workspace
        ):
            raise self._make_invalid_score_error(window)
        return workspace

    def _make_invalid_score_error(self, window: Window) -> ObservationError:
        tokens = np.union1d(self._targets[self._targets >= 0], [self._blank])
        values = self._matrix[window.first_frame : window.stop_frame, tokens].astype(np.float64)
        row, column = np.argwhere(~(values < MAX_SCORE))[0]
        return ObservationError(
            f"the log-probability of token {tokens[column]} is {values[row, column]}",
            window.first_frame + row,
        )


def _count_slots(window: Window) -> int:
    """Count the window's pairs, and the pairs below them on which they depend."""
    frame_count = window.stop_frame - window.first_frame
    return window.stop_pair - max(window.first_pair - frame_count, 0)

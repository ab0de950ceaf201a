"""Offline decoding of large left-to-right models, with checkpoints in place of backpointers.

The survivors of such a model seldom coalesce, so the online decoder would keep a backpointer for
every step and state. This decoder returns the same path. It scores the observations twice.
"""

import math
from collections.abc import Iterator

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.simd import LANES, pad_count
from likeliest.kernels.viterbi.left_to_right import (
    Diagonals,
    Emissions,
    Workspace,
    advance_band,
    make_diagonals,
    recompute_backpointers,
    trace_diagonals,
)
from likeliest.models.base import Model
from likeliest.models.score_source import ScoreSource

# A cell is one state at one step. Smaller problems would not repay compiling the kernels.
MIN_STATE_COUNT = 256
MIN_CELL_COUNT = 1 << 26
MAX_DIAGONAL_COUNT = 16
_MAX_WEIGHTS_PER_EDGE = 4
# Scoring twice is negligible if this many cells share each entry of the score table.
_MIN_CELLS_PER_SCORE = 8
# Otherwise it is accepted only to avoid a temporary file of this many times the memory limit.
_MAX_SPILL_RATIO = 16
_MAX_BLOCK_CELLS = 1 << 24  # about 30 ms, after which Python can handle a signal


def decode_left_to_right(
    model: Model, source: ScoreSource, memory_limit: int
) -> tuple[IntArray, float] | None:
    """Return the best internal states and their score.

    None means that this decoder does not suit the problem, or that no path has a finite score.
    """
    trellis = model.trellis
    edges = trellis.edges
    state_count = trellis.padded_state_count
    cell_count = source.step_count * state_count
    if edges is None or state_count < MIN_STATE_COUNT or cell_count < MIN_CELL_COUNT:
        return None
    jumps = np.unique(edges.targets - edges.sources)
    max_weight_count = _MAX_WEIGHTS_PER_EDGE * len(edges.weights)
    if not 0 < len(jumps) <= min(MAX_DIAGONAL_COUNT, max_weight_count / trellis.state_count):
        return None
    block_steps = min(model.get_max_block_steps(), _MAX_BLOCK_CELLS // state_count + 1)
    if cell_count * np.dtype(trellis.backpointer_dtype).itemsize <= _MAX_SPILL_RATIO * memory_limit:
        block = source.score_block(0, min(block_steps, source.step_count))
        score_count = len(np.unique(block.row_indices)) * block.score_table.shape[1]
        if score_count * _MIN_CELLS_PER_SCORE > len(block.row_indices) * state_count:
            return None
    diagonals = make_diagonals(edges, jumps, state_count)
    return _CheckpointedDecoder(model, source, diagonals, block_steps).decode()


class _CheckpointedDecoder:
    def __init__(
        self, model: Model, source: ScoreSource, diagonals: Diagonals, block_steps: int
    ) -> None:
        self._trellis = model.trellis
        self._source = source
        self._diagonals = diagonals
        self._block_steps = block_steps
        self._max_jump = int(diagonals.jumps[0])
        self._margin = pad_count(self._max_jump)
        initial_scores = self._trellis.boundary_scores.initial_scores
        self._workspace = Workspace(
            np.concatenate([np.full(self._margin, -np.inf), initial_scores]),
            np.empty(len(initial_scores)),
            np.empty(len(initial_scores)),
            np.empty((source.step_count, 2)),
        )

    def decode(self) -> tuple[IntArray, float] | None:
        workspace = self._workspace
        step_count = self._source.step_count
        interval = self._select_interval()
        checkpoints: list[tuple[int, int, FloatArray]] = []
        for start in range(0, step_count, interval):
            stop = min(start + interval, step_count)
            checkpoints.append((start, stop, workspace.scores.copy()))
            for first_step, emissions in self._score_blocks(start, stop):
                if not advance_band(self._diagonals, emissions, first_step, workspace):
                    return None

        _, final_scores, tie_order = self._trellis.boundary_scores
        end_scores = workspace.scores[self._margin :][tie_order] + final_scores[tie_order]
        try:
            score = math.fsum(np.append(workspace.normalizers.sum(axis=1), end_scores.max()))
        except OverflowError, ValueError:
            return None
        if not math.isfinite(score):
            return None
        state = int(tie_order[end_scores.argmax()])
        path = np.empty(step_count, np.int32)
        for start, stop, scores in reversed(checkpoints):
            workspace.scores[:] = scores
            state = self._trace_interval(start, stop, state, path)
        return path, score

    def _select_interval(self) -> int:
        """Return the steps between checkpoints that minimize the total memory."""
        step_count = self._source.step_count
        # A checkpoint takes 8 bytes per state. An interval of n steps takes n rows of one-byte
        # backpointers, each for the lesser of all states and max_jump * n states.
        cell_count = step_count * self._trellis.padded_state_count
        banded_interval = math.cbrt(4 * cell_count / max(self._max_jump, 1))
        return math.ceil(max(banded_interval, math.sqrt(8 * step_count)))

    def _score_blocks(self, start: int, stop: int) -> Iterator[tuple[int, Emissions]]:
        for first_step in range(start, stop, self._block_steps):
            block = self._source.score_block(first_step, min(first_step + self._block_steps, stop))
            yield first_step, Emissions(*block[1:])

    def _trace_interval(self, start: int, stop: int, last_state: int, path: IntArray) -> int:
        """Fill ``path[start:stop]``, which ends in ``last_state``, and return the state before."""
        column_count = pad_count(min(self._max_jump * (stop - start), last_state)) + LANES
        backpointers = np.empty((stop - start, column_count), np.uint8)
        for first_step, emissions in self._score_blocks(start, stop):
            arguments = (self._diagonals, emissions, first_step, self._workspace)
            recompute_backpointers(*arguments, stop - 1, last_state, backpointers)
        return trace_diagonals(self._diagonals.jumps, backpointers, last_state, path[start:stop])

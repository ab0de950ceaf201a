"""The Steered method: windows whose last state is scored by an unconstrained Viterbi pass."""

import math
from typing import Any

from likeliest.array_types import FloatArray
from likeliest.decoding import parallel, pending_steps
from likeliest.decoding.base import DecoderSettings
from likeliest.decoding.fixed_lag.base import MIN_BATCHED_STEPS, FixedLagDecoder
from likeliest.decoding.state_reader import StateReader
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import LANES
from likeliest.kernels.viterbi import lookahead, steered_search
from likeliest.kernels.viterbi.lookahead import NO_STATE
from likeliest.kernels.viterbi.steered_search import (
    SteeredPosition,
    SteeredResult,
    SteeredWorkspace,
)
from likeliest.models.base import Model

# For sizing blocks: the expected share of steps that need a window search.
_SEARCH_RATE = 1 / 16


class SteeredDecoder(FixedLagDecoder):
    """Commits along the best unconstrained survivor while that passes through the last commit.

    Where it does not, the decoder searches the window, with the unconstrained forward scores as
    the scores of the window's last state.
    """

    _unconstrained_scores: FloatArray

    def __init__(self, model: Model, settings: DecoderSettings, latency: int) -> None:
        passes_per_step = 1 + latency * _SEARCH_RATE
        super().__init__(
            model, settings, latency, passes_per_step=passes_per_step, uses_forward_pass=True
        )
        self._batched_workspace: SteeredWorkspace | None = None

    def _commit_due_steps(self, block: Block, start: int, stop: int) -> bool:
        buffer = self._buffer
        row_count = stop - start
        first_row = self.committed_count - buffer.first_step
        position = (first_row, self.step_count - buffer.first_step, self._last_state)
        scores = self._unconstrained_scores.copy()
        result = None
        if (
            row_count >= MIN_BATCHED_STEPS
            and row_count % LANES == 0
            and self._prefers_batching
            and self._last_state != NO_STATE
        ):
            result = self._steer_batched(block, start, stop, position, scores)
        if result is None:
            arguments = (
                block, start, stop, buffer.backward_block, buffer.transitions, buffer.traceback,
                position, self._latency, scores, self._initial_scores, self._workspace,
            )  # fmt: skip
            result = self._trellis.call_kernel(steered_search.steer_steps, arguments)
        pending_row, self._last_state, score_increment, compensation = result
        self.step_count += row_count
        self.committed_count = buffer.first_step + pending_row
        self._unconstrained_scores = scores
        if math.isnan(score_increment):
            return False
        self._path_score.add(score_increment, compensation)
        if pending_row > first_row or self._last_state == NO_STATE:
            return True
        # After a forced commit, no window has yet shown that the committed state leads on.
        return self._compute_constrained_scores() is not None

    def _steer_batched(
        self, block: Block, start: int, stop: int, position: SteeredPosition, scores: FloatArray
    ) -> SteeredResult | None:
        """Run the forward pass in SIMD lanes, then steer. Return None if the pass fails."""
        buffer = self._buffer
        trellis = self._trellis
        _, first_new_row, _ = position
        lookahead.copy_emission_scores(block, start, stop, buffer.emission_scores, first_new_row)
        new_steps = block._replace(row_indices=block.row_indices[start:stop])
        forward_result = parallel.run_forward(
            trellis, new_steps, scores, batched=True, checkpoint_every_step=True
        )
        if forward_result is None:
            return None
        if self._batched_workspace is None:
            self._batched_workspace = steered_search.make_steered_workspace(
                buffer.backward_block, trellis.state_count, self._workspace
            )
        arguments = (
            forward_result.segments,
            buffer.backward_block,
            buffer.transitions,
            trellis.transposed_batched_layout,
            buffer.traceback,
            position,
            self._latency,
            self._batched_workspace,
        )
        return trellis.call_kernel(steered_search.steer_segments, arguments)

    def get_state(self) -> dict[str, Any]:
        start, stop = self._get_pending_rows()
        backpointers = self._buffer.traceback.backpointers[start:stop, : self._state_count]
        backpointers = pending_steps.export_backpointers(backpointers)
        return super().get_state() | {"backpointers": backpointers}

    def _restore_paths(self, state: StateReader) -> None:
        super()._restore_paths(state)
        start, stop = self._get_pending_rows()
        self._buffer.traceback.backpointers[start:stop, : self._state_count] = state.get_indices(
            "backpointers", (stop - start, self._state_count), self._state_count
        )

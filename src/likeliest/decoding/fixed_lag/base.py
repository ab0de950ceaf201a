"""The base of the fixed-lag decoders, which commit step t no later than step t + latency.

A *window* is a run of pending steps that begins just after the last committed state. A fixed-lag
decoder commits the first states of the best path through a window; the methods differ in where
they put the windows and in how they score them.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding import infeasibility, parallel, pending_steps
from likeliest.decoding.base import Decoder, DecoderSettings, Snapshot
from likeliest.decoding.batching import is_batching_preferred
from likeliest.decoding.compensated_sum import ScoreOverflowError
from likeliest.decoding.fixed_lag.lookahead_buffer import LookaheadBuffer
from likeliest.decoding.infeasibility import InfeasibleStepError
from likeliest.decoding.output_buffer import OutputBuffer
from likeliest.decoding.state_reader import StateReader
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import LANES, pad_count
from likeliest.kernels.viterbi import lookahead
from likeliest.kernels.viterbi.lookahead import NO_STATE, Window
from likeliest.kernels.viterbi.steered_search import UNKNOWN_STATE
from likeliest.models import validation
from likeliest.models.base import Model
from likeliest.models.padding import pad_scores
from likeliest.runtime.cost_model import MAX_CYCLES_PER_CALL

# The limit on (latency + 1) * padded states.
MAX_WINDOW_SCORES = 2**27
# Fewer steps than this do not repay splitting a forward pass over SIMD lanes.
MIN_BATCHED_STEPS = 512

_SMALL_PUSH_MAX_STEPS = 64
# A block has enough steps to fill these bytes, and to amortize copying the pending window.
_DEFAULT_BLOCK_BYTES = 2**22
_MIN_BLOCK_STEPS = 1024
_WINDOWS_PER_BLOCK = 16
_MAX_AMORTIZING_STEPS = 2**15


def _check_window_size(latency: int, padded_state_count: int) -> None:
    validation.check_limit(
        (latency + 1) * padded_state_count,
        MAX_WINDOW_SCORES,
        f"scores in a window of latency={latency}",
    )


def _get_block_steps(model: Model, latency: int, passes_per_step: float) -> int:
    trellis = model.trellis
    preferred_steps = max(
        _DEFAULT_BLOCK_BYTES // (np.float64().itemsize * trellis.padded_state_count),
        min(_WINDOWS_PER_BLOCK * latency, _MAX_AMORTIZING_STEPS),
        _MIN_BLOCK_STEPS,
    )
    step_count = min(
        preferred_steps,
        model.get_max_block_steps(),
        int(MAX_CYCLES_PER_CALL / trellis.step_cycles / passes_per_step),
    )
    return pad_count(step_count) if step_count > LANES else max(step_count, 1)


class FixedLagDecoder(Decoder):
    """Buffers the pending steps; a subclass implements ``_commit_due_steps``.

    Between calls, at most ``latency`` steps are pending, and some path leads from the last
    committed state through all of them. ``_path_score`` covers only the committed steps.
    """

    _RESTART_STRIDE = 16

    def __init__(
        self,
        model: Model,
        settings: DecoderSettings,
        latency: int,
        *,
        passes_per_step: float,
        discount: float = 1.0,
        uses_forward_pass: bool = False,
    ) -> None:
        """Set up an empty sequence.

        Args:
            passes_per_step: The cost of one observation, in Viterbi steps.
            discount: Step j of a window counts ``discount ** j``.
            uses_forward_pass: The method needs the unconstrained scores and their backpointers.
        """
        trellis = model.trellis
        _check_window_size(latency, trellis.padded_state_count)
        block_steps = _get_block_steps(model, latency, passes_per_step)
        small_push_steps = min(block_steps, _SMALL_PUSH_MAX_STEPS)
        super().__init__(
            model, settings, block_steps=block_steps, small_push_steps=small_push_steps
        )
        self._latency = latency
        self._discount = discount
        self._has_step_transitions = not trellis.is_time_invariant
        self._prefers_batching = is_batching_preferred(trellis)
        # If every transition is allowed, no commit rules out a state at the next step.
        self._tracks_unconstrained_scores = uses_forward_pass or not trellis.is_fully_connected
        if self._tracks_unconstrained_scores:
            self._unconstrained_scores = self._initial_scores
        # The last committed state of the current path, or NO_STATE if it has none.
        self._last_state = NO_STATE
        self._buffer = self._make_empty_buffer(uses_forward_pass)
        self._workspace = lookahead.make_window_workspace(
            self._padded_state_count, 1, trellis.backpointer_dtype
        )

    def _make_empty_buffer(self, keeps_backpointers: bool) -> LookaheadBuffer:
        return LookaheadBuffer(
            self._trellis,
            (0, self._padded_state_count),
            self.step_count,
            self._settings.memory_limit,
            keeps_backpointers=keeps_backpointers,
        )

    # Consuming steps

    def _advance(self, block: Block, start: int, stop: int) -> IntArray:
        if self.step_count + stop - start > self._buffer.stop_step or self._has_step_transitions:
            self._reserve_rows(block, start, stop)
        buffer = self._buffer
        first_row = self.committed_count - buffer.first_step
        snapshot = self._take_snapshot()
        try:
            if not self._commit_due_steps(block, start, stop):
                raise InfeasibleStepError(self._find_infeasible_step())
        except BaseException:
            self._restore_snapshot(snapshot)
            raise
        return buffer.traceback.path[first_row : self.committed_count - buffer.first_step].copy()

    @abstractmethod
    def _commit_due_steps(self, block: Block, start: int, stop: int) -> bool:
        """Consume rows ``start`` to ``stop`` of a block, and commit the steps that fall due.

        The buffer has the rows' transitions; the method copies their emission scores to it, and
        leaves the committed states in its ``traceback.path``. It returns False if no path leads
        from ``_last_state`` through the pending steps, and the caller then rolls back.
        """

    def _reserve_rows(self, block: Block, start: int, stop: int) -> None:
        """Allocate for rows ``start`` to ``stop`` of a block, and store their transitions."""
        buffer = self._buffer
        transitions = pending_steps.get_step_transitions(self._trellis, block, start, stop)
        if self.step_count + stop - start > buffer.stop_step or not buffer.has_edge_capacity(
            self.step_count - buffer.first_step, transitions
        ):
            buffer = self._buffer = buffer.reallocate(
                self.committed_count,
                self.step_count,
                stop - start,
                self._padded_state_count,
                transitions,
            )
        buffer.write_transitions(self.step_count - buffer.first_step, transitions)

    def _append_emission_scores(self, block: Block, start: int, stop: int) -> None:
        """Make rows ``start`` to ``stop`` of a block pending, after ``_reserve_rows``."""
        buffer = self._buffer
        row = self.step_count - buffer.first_step
        arguments = (block, start, stop, buffer.emission_scores, row)
        self._trellis.call_kernel(lookahead.copy_emission_scores, arguments)
        self.step_count += stop - start

    def _select_stop_row(self, start: int, stop: int) -> int:
        """Shape a long run of rows for the batched kernels."""
        if stop - start <= MIN_BATCHED_STEPS:
            return stop
        if self._last_state == NO_STATE:  # They need a committed state, so fill one window first.
            pending_count = self.step_count - self.committed_count
            return min(start + self._latency + 1 - pending_count, stop)
        return stop - (stop - start) % LANES

    def _get_pending_rows(self) -> tuple[int, int]:
        """Return the start and stop rows of the pending steps in the buffer."""
        first_step = self._buffer.first_step
        return self.committed_count - first_step, self.step_count - first_step

    # Feasibility

    def _get_entry_scores(self) -> FloatArray:
        """Return new forward scores from which the first pending step continues."""
        if self._last_state == NO_STATE:
            return self._initial_scores.copy()
        scores = np.full(self._padded_state_count, -np.inf)
        scores[self._last_state] = 0
        return scores

    def _advance_scores(
        self, scores: FloatArray, start: int, *, is_first_step: bool
    ) -> FloatArray | None:
        """Advance a copy of ``scores`` from buffer row ``start`` on; None if that is infeasible."""
        block = self._buffer.forward_block
        stop = self.step_count - self._buffer.first_step
        if self._prefers_batching and not is_first_step and stop - start >= MIN_BATCHED_STEPS:
            scores = scores.copy()
            batched_stop = stop - (stop - start) % LANES
            batched_block = block._replace(row_indices=block.row_indices[start:batched_stop])
            if parallel.run_forward(self._trellis, batched_block, scores, batched=True) is None:
                return None
            start = batched_stop
        return infeasibility.advance_scores(scores, block, start, stop, is_first_step)

    def _compute_constrained_scores(self) -> FloatArray | None:
        """Return the forward scores from ``_last_state`` through the pending steps, if feasible."""
        return self._advance_scores(
            self._get_entry_scores(),
            self.committed_count - self._buffer.first_step,
            is_first_step=self._last_state == NO_STATE,
        )

    def _find_infeasible_step(self) -> int:
        """Return the first pending step that ``_last_state`` does not lead to."""
        start, stop = self._get_pending_rows()
        is_first_step = self._last_state == NO_STATE
        row = infeasibility.find_infeasible_row(
            self._get_entry_scores(), self._buffer.forward_block, start, stop, is_first_step
        )
        if row == stop:  # A path exists, so the search failed only because its score overflowed.
            raise ScoreOverflowError
        return self._buffer.first_step + row

    def _get_unconstrained_scores(self) -> FloatArray | None:
        if self._unconstrained_scores is not None or not self.step_count:
            return self._unconstrained_scores
        # Every transition is allowed, so only the last step's own scores rule out a state.
        scores = self._buffer.emission_scores[self.step_count - 1 - self._buffer.first_step]
        return scores + self._initial_scores if self.step_count == 1 else scores

    # Searching windows and committing

    def _search_windows(
        self, window: Window, bounds: IntArray, final_scores: FloatArray | None = None
    ) -> int:
        """Run ``lookahead.search_windows``, and return the first step that it gave no state."""
        buffer = self._buffer
        if len(self._workspace.policy) <= window.commit_length:
            self._workspace = lookahead.make_window_workspace(
                self._padded_state_count,
                window.commit_length,
                self._trellis.backpointer_dtype,
                buffer.allocate_array,
            )
        arguments = (
            buffer.backward_block,
            buffer.transitions,
            window,
            bounds,
            self._last_state,
            self._initial_scores,
            np.zeros(self._padded_state_count) if final_scores is None else final_scores,
            self._workspace,
            buffer.traceback.path,
        )
        return buffer.first_step + self._trellis.call_kernel(lookahead.search_windows, arguments)

    def _search_pending_steps(self, final_scores: FloatArray | None = None) -> IntArray | None:
        """Return the best path through all pending steps as a view of the buffer, if any."""
        start, stop = self._get_pending_rows()
        if stop > start:
            length = stop - start
            window = Window(start, length, length, length, self._discount)
            bounds = np.array([start, stop])
            if self._search_windows(window, bounds, final_scores) < self.step_count:
                return None
        return self._buffer.traceback.path[start:stop]

    def _score_path(self, stop_step: int) -> tuple[float, float]:
        """Score the buffer's path over the pending steps before ``stop_step``."""
        buffer = self._buffer
        arguments = (
            buffer.emission_scores,
            buffer.transitions,
            self._last_state,
            self._initial_scores,
            buffer.traceback.path,
            self.committed_count - buffer.first_step,
            stop_step - buffer.first_step,
        )
        return self._trellis.call_kernel(lookahead.score_path, arguments)

    def _commit_path(self, stop_step: int, score: tuple[float, float] | None = None) -> None:
        """Commit the buffer's path before ``stop_step``. ``score`` is its score, if known."""
        if stop_step > self.committed_count:
            buffer = self._buffer
            self._path_score.add(*(score or self._score_path(stop_step)))
            self.committed_count = stop_step
            self._last_state = int(buffer.traceback.path[stop_step - 1 - buffer.first_step])

    @property
    def score(self) -> float:
        path_score = self._path_score.copy()
        if len(self.get_provisional_states()):
            with self._rollback_on_error(self.step_count):
                path_score.add(*self._score_path(self.step_count))
        return path_score.value

    def get_provisional_states(self) -> IntArray:
        states = self._search_pending_steps()
        assert states is not None, "the pending steps are feasible between calls"
        return states.copy()

    def _force_commit(self, count: int) -> IntArray:
        states = self.get_provisional_states()[:count]
        self._commit_path(self.committed_count + count)
        return states

    def _begin_path(self, initial_scores: FloatArray) -> None:
        super()._begin_path(initial_scores)
        self._last_state = NO_STATE
        if self._tracks_unconstrained_scores:
            self._unconstrained_scores = initial_scores

    def _end_path(self, output: OutputBuffer, final_scores: FloatArray | None) -> bool:
        if final_scores is not None:
            final_scores = pad_scores(final_scores, self._padded_state_count)
        states = self._search_pending_steps(final_scores)
        if states is None:
            if final_scores is None or infeasibility.can_end_path(
                self._compute_constrained_scores(), final_scores
            ):
                raise ScoreOverflowError  # A path exists, so nothing else can have failed.
            return False
        self._commit_path(self.step_count)
        if final_scores is not None:
            if final_scores[self._last_state] == -np.inf:  # Possible only if no step was pending.
                return False
            self._path_score.add(float(final_scores[self._last_state]))
        output.write_states(states, self.step_count)
        return True

    # Buffers, rollback and the logical state

    def _shrink_buffers(self) -> None:
        scores = self._buffer.emission_scores
        max_row_count = 4 * (self._latency + self._block_steps)
        if scores.nbytes > self._settings.memory_limit:
            max_row_count = 4 * (self.step_count - self.committed_count) + _MIN_BLOCK_STEPS
        if len(scores) > max_row_count:
            self._reallocate_buffer(self._padded_state_count)

    def _reallocate_buffer(self, width: int) -> None:
        self._buffer = self._buffer.reallocate(self.committed_count, self.step_count, 0, width)

    def _resize(self, padded_state_count: int) -> None:
        _check_window_size(self._latency, padded_state_count)
        self._reallocate_buffer(padded_state_count)
        self._workspace = lookahead.make_window_workspace(
            padded_state_count, 1, self._trellis.backpointer_dtype
        )
        super()._resize(padded_state_count)

    def _take_snapshot(self) -> Snapshot:
        return super()._take_snapshot(), self._last_state, self._buffer, self._workspace

    def _restore_snapshot(self, snapshot: Snapshot) -> None:
        driver_snapshot, self._last_state, self._buffer, self._workspace = snapshot
        super()._restore_snapshot(driver_snapshot)
        self._buffer.traceback.best_path.fill(UNKNOWN_STATE)  # It may follow the undone steps.

    def get_state(self) -> dict[str, Any]:
        start, stop = self._get_pending_rows()
        transitions = self._buffer.get_step_transitions(start, stop) if stop > start else None
        has_last_state = self._last_state != NO_STATE
        return super().get_state() | {
            "last_state": self._last_state if has_last_state else None,
            "initial_scores": None if has_last_state else self._export_scores(self._initial_scores),
            "emission_scores": self._buffer.emission_scores[start:stop, : self._state_count].copy(),
            "transitions": pending_steps.export_transitions([transitions]),
        }

    def _restore_paths(self, state: StateReader) -> None:
        step_count = self.step_count
        state.get_integer("committed_count", step_count - self._latency)
        self._unconstrained_scores = self._import_scores(state, "unconstrained_scores")
        if state.get_value("last_state") is None:
            self._initial_scores = self._import_scores(state, "initial_scores")
        else:
            self._last_state = state.get_integer("last_state", 0, self._state_count - 1)
        shape = (step_count - self.committed_count, self._state_count)
        self.step_count = self.committed_count
        self._buffer = self._make_empty_buffer(self._buffer.keeps_backpointers)
        for block in pending_steps.import_blocks(
            state, self._trellis, shape, self._padded_state_count, self._settings.memory_limit
        ):
            self._reserve_rows(block, 0, len(block.row_indices))
            self._append_emission_scores(block, 0, len(block.row_indices))

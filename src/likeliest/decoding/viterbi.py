"""The online Viterbi decoder of Šrámek, Brejová and Vinař (2007).

The *survivor* of a state is the best path that ends in it at the current step. The optimal path
extends some survivor, whatever is observed later. So the steps up to the *coalescence point*, the
last step at which all survivors have the same state, are already decided, and are committed.
"""

from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding import infeasibility, pending_steps
from likeliest.decoding.backpointer_buffer import BackpointerBuffer
from likeliest.decoding.base import Decoder, DecoderSettings, Snapshot
from likeliest.decoding.compensated_sum import CompensatedSum, ScoreOverflowError
from likeliest.decoding.infeasibility import InfeasibleStepError
from likeliest.decoding.output_buffer import NO_STATES, OutputBuffer
from likeliest.decoding.replay_buffer import ReplayBuffer
from likeliest.decoding.state_reader import StateReader
from likeliest.errors import ModelError
from likeliest.kernels.layouts import Block
from likeliest.kernels.viterbi import survivor_tree
from likeliest.kernels.viterbi.survivor_tree import ROOT_STATE, make_stream_workspace
from likeliest.models.base import Model
from likeliest.models.padding import pad_block, pad_scores

# A push of less work than this goes straight to the kernel, without planning or a snapshot.
_SMALL_PUSH_MAX_CYCLES = 40_000


class OnlineViterbiDecoder(Decoder):
    """Exact decoding on one thread. It keeps three things:

    * ``_workspace``: the forward score of each survivor, less their maximum, which is in
      ``_path_score``; and the survivor tree, which gives the coalescence point without
      revisiting earlier steps.
    * ``_backpointers``: the backpointers of the pending steps.
    * ``_replay_buffer``: the scores of the pending steps, if ``commit`` may be called.
    """

    def __init__(self, model: Model, settings: DecoderSettings, *, allows_commit: bool) -> None:
        super().__init__(
            model,
            settings,
            block_steps=model.get_max_block_steps(),
            small_push_steps=int(_SMALL_PUSH_MAX_CYCLES / model.trellis.step_cycles) + 1,
        )
        self._buffer_limit = settings.memory_limit // 2 if allows_commit else settings.memory_limit
        self._workspace = make_stream_workspace(self._initial_scores)
        self._backpointers = self._make_backpointer_buffer()
        self._replay_buffer = ReplayBuffer(model, self._buffer_limit) if allows_commit else None

    def _make_backpointer_buffer(self) -> BackpointerBuffer:
        return BackpointerBuffer(
            (self._padded_state_count, 1),
            self._trellis.backpointer_dtype,
            self._buffer_limit,
            first_step=self.committed_count,
        )

    def _advance(self, block: Block, start: int, stop: int) -> IntArray:
        backpointers = self._backpointers
        replay_buffer = self._replay_buffer
        path_score = self._path_score
        first_step = self.step_count
        committed_count = self.committed_count
        # These two can fail on a full disk, so they precede every logical change.
        if first_step + stop - start > backpointers.stop_step:
            backpointers.reallocate(committed_count, first_step, stop - start)
        if replay_buffer is not None and replay_buffer.needs_flush:
            replay_buffer.flush_records()

        recent = backpointers.recent
        arguments = (
            block, start, stop, first_step == self._path_start, self._workspace, recent,
            first_step, committed_count, path_score.total, path_score.compensation,
        )  # fmt: skip
        stop_row, coalesced_count, total, compensation = self._trellis.call_kernel(
            survivor_tree.advance_stream, arguments
        )
        if coalesced_count < 0:
            if stop_row < stop:
                raise InfeasibleStepError(first_step + stop_row - start)
            raise ScoreOverflowError
        path_score.total = total
        path_score.compensation = compensation
        self.step_count = first_step + stop - start

        if replay_buffer is not None:
            replay_buffer.append(coalesced_count, first_step, block, start, stop)
        if self._unconstrained_scores is not None:
            self._track_unconstrained_scores(
                infeasibility.advance_scores(self._unconstrained_scores, block, start, stop, False)
            )
        if coalesced_count == committed_count:
            return NO_STATES
        first_row = committed_count - recent.first_step
        if first_row >= 0:  # The kernel has traced the committed states already.
            self.committed_count = coalesced_count
            return recent.path[first_row : first_row + coalesced_count - committed_count].copy()
        states = np.empty(coalesced_count - committed_count, np.int32)
        self._commit_path(int(self._workspace.tree[ROOT_STATE]), states)
        return states

    def _commit_path(self, last_state: int, states: IntArray) -> None:
        """Commit the oldest ``len(states)`` pending steps along the path into ``last_state``."""
        self._backpointers.trace_back(self.committed_count, last_state, states)
        self.committed_count += len(states)
        self._backpointers.drop_before(self.committed_count)

    def _find_best_state(self, final_scores: FloatArray | None = None) -> tuple[int, float]:
        """Return the last state of the best survivor, and its score relative to ``_path_score``."""
        tie_order = self._boundary_scores.tie_order
        scores = self._workspace.forward_scores[tie_order]
        if final_scores is not None:
            scores += final_scores[tie_order]
        best_index = scores.argmax()
        return int(tie_order[best_index]), float(scores[best_index])

    def get_provisional_states(self) -> IntArray:
        states = np.empty(self.step_count - self.committed_count, np.int32)
        self._backpointers.trace_back(self.committed_count, self._find_best_state()[0], states)
        return states

    def _begin_path(self, initial_scores: FloatArray) -> None:
        super()._begin_path(initial_scores)
        self._workspace.forward_scores[:] = initial_scores

    def _end_path(self, output: OutputBuffer, final_scores: FloatArray | None) -> bool:
        last_state, score = self._find_best_state(final_scores)
        if final_scores is not None:
            if score == -np.inf:
                return False
            self._path_score.add(score)
        self._commit_path(last_state, output.get_view(self.committed_count, self.step_count))
        return True

    def _force_commit(self, count: int) -> IntArray:
        """Commit ``count`` steps, and decode the other pending ones again from the last of them.

        The best path passes through the forced states, so ``_path_score`` stays as it is.
        """
        replay_buffer = self._replay_buffer
        assert replay_buffer is not None, "the decoder was made with allows_commit=False"
        forced_states = self.get_provisional_states()[:count]
        path_score = self._path_score
        unconstrained_scores = self._unconstrained_scores
        if unconstrained_scores is None:
            unconstrained_scores = self._workspace.forward_scores.copy()

        # Rewind to just after the last forced step, whose state is now the only survivor.
        self.committed_count += count
        self.step_count = self.committed_count
        self._workspace.forward_scores.fill(-np.inf)
        self._workspace.forward_scores[forced_states[-1]] = 0
        self._backpointers = self._make_backpointer_buffer()
        # These three describe the steps being replayed already, so ``_advance`` must skip them.
        self._path_score = CompensatedSum()
        self._replay_buffer = None
        self._unconstrained_scores = None
        committed_parts = [forced_states]
        for block, start in replay_buffer.iterate_blocks(self.committed_count):
            padded_block = pad_block(block, self._padded_state_count)
            try:
                committed_parts.append(self._advance(padded_block, start, len(block.row_indices)))
            except InfeasibleStepError as error:  # Possible only after ``set_state``.
                raise ModelError(
                    "the stream was restored from an inconsistent state: its backpointers lead "
                    f"through step {error.step}, which its scores rule out"
                ) from None

        self._path_score = path_score
        self._replay_buffer = replay_buffer
        self._track_unconstrained_scores(unconstrained_scores)
        return np.concatenate(committed_parts)

    def _track_unconstrained_scores(self, scores: FloatArray | None) -> None:
        """Keep ``scores`` only while they reach some state that the survivors do not."""
        forward_scores = self._workspace.forward_scores
        if scores is not None and infeasibility.has_same_support(scores, forward_scores):
            scores = None
        self._unconstrained_scores = scores

    def _shrink_buffers(self) -> None:
        self._backpointers.shrink(self.committed_count, self.step_count)
        if self._replay_buffer is not None:
            self._replay_buffer.shrink()

    def _resize(self, padded_state_count: int) -> None:
        self._backpointers.reallocate(self.committed_count, self.step_count, 0, padded_state_count)
        super()._resize(padded_state_count)
        forward_scores = pad_scores(self._workspace.forward_scores, padded_state_count)
        self._workspace = make_stream_workspace(forward_scores, self._workspace.tree)

    def _take_snapshot(self) -> Snapshot:
        return (
            super()._take_snapshot(),
            self._workspace.copy(),
            self._backpointers.copy(),
            None if self._replay_buffer is None else self._replay_buffer.copy(),
        )

    def _restore_snapshot(self, snapshot: Snapshot) -> None:
        driver_snapshot, self._workspace, self._backpointers, self._replay_buffer = snapshot
        super()._restore_snapshot(driver_snapshot)

    def get_state(self) -> dict[str, Any]:
        assert self._replay_buffer is not None, "the decoder was made with allows_commit=False"
        state_count = self._state_count
        emission_scores = np.empty((self.step_count - self.committed_count, state_count))
        transition_chunks = []
        output_row = 0
        for stored_block, start in self._replay_buffer.iterate_blocks(self.committed_count):
            block = pad_block(stored_block, self._padded_state_count)
            stop = len(block.row_indices)
            emission_scores[output_row : output_row + stop - start] = block.score_table[
                block.row_indices[start:, None], block.emission_indices[:state_count]
            ]
            transition_chunks.append(
                pending_steps.get_step_transitions(self._trellis, block, start, stop)
            )
            output_row += stop - start
        rows = self._backpointers.get_rows(self.committed_count, self.step_count, state_count)
        return super().get_state() | {
            "forward_scores": self._export_scores(self._workspace.forward_scores),
            "backpointers": pending_steps.export_backpointers(rows[:, :, 0]),
            "emission_scores": emission_scores,
            "transitions": pending_steps.export_transitions(transition_chunks),
        }

    def _restore_paths(self, state: StateReader) -> None:
        assert self._replay_buffer is not None, "the decoder was made with allows_commit=False"
        shape = (self.step_count - self.committed_count, self._state_count)
        self._workspace = make_stream_workspace(self._import_scores(state, "forward_scores"))
        backpointers = state.get_indices("backpointers", shape, self._state_count)
        rows = backpointers.astype(self._trellis.backpointer_dtype, order="C")[:, :, None]
        survivor_tree.rebuild_survivor_tree(
            self._workspace.tree, self._workspace.forward_scores, rows, self.committed_count
        )
        self._backpointers = self._make_backpointer_buffer()
        self._backpointers.append_rows(self.committed_count, rows)
        step = self.committed_count
        for block in pending_steps.import_blocks(
            state, self._trellis, shape, self._padded_state_count, self._buffer_limit
        ):
            self._replay_buffer.append(self.committed_count, step, block, 0, len(block.row_indices))
            self._replay_buffer.flush_records()
            step += len(block.row_indices)

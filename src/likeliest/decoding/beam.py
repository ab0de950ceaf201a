"""The beam decoder: online Viterbi over only the best few states of each step."""

from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.backpointer_buffer import BackpointerBuffer
from likeliest.decoding.base import Decoder, DecoderSettings, Snapshot, get_block_state_count
from likeliest.decoding.infeasibility import InfeasibleStepError
from likeliest.decoding.output_buffer import NO_STATES, OutputBuffer
from likeliest.decoding.state_reader import StateReader
from likeliest.errors import ImpossibleError, StepError
from likeliest.kernels.layouts import Block
from likeliest.kernels.viterbi import beam_search, survivor_tree
from likeliest.kernels.viterbi.beam_search import PARENT_CHANNEL, STATE_CHANNEL
from likeliest.kernels.viterbi.survivor_tree import ROOT_STATE
from likeliest.models.base import Model
from likeliest.models.candidates import MAX_CANDIDATES
from likeliest.runtime.cost_model import MAX_BLOCK_BYTES

# These bound the duration of one kernel call.
_MAX_TRANSITIONS_PER_CALL = 2e7
_MAX_BLOCK_STEPS = 2**16
# A parent slot and a state, as uint32.
_SLOT_BYTES = 8


def _get_block_steps(model: Model, beam_width: int) -> int:
    trellis = model.trellis
    transitions_per_state = trellis.step_cycles
    if trellis.edges is not None:
        transitions_per_state = len(trellis.edges.weights) / trellis.state_count
    step_count = min(
        MAX_BLOCK_BYTES / (model.estimate_step_bytes() + _SLOT_BYTES * beam_width),
        _MAX_TRANSITIONS_PER_CALL / (beam_width * transitions_per_state + 1),
        _MAX_BLOCK_STEPS,
    )
    return max(int(step_count), 1)


class BeamDecoder(Decoder):
    """Keeps the best ``beam_width`` states of each step in *slots*, best first.

    Backpointers and the survivor tree refer to slots, so memory does not depend on the model's
    size. A step is committed once the paths of all slots coincide there.
    """

    _RESTART_STRIDE = 16

    def __init__(self, model: Model, settings: DecoderSettings, beam_width: int) -> None:
        trellis = model.trellis
        self._max_state_count = trellis.state_count if trellis.has_fixed_states else MAX_CANDIDATES
        self._beam_width = min(beam_width, self._max_state_count)
        block_steps = _get_block_steps(model, self._beam_width)
        super().__init__(model, settings, block_steps=block_steps, small_push_steps=1)
        # The occupied slots at the last step. Scores are relative to slot 0, and are -inf for a
        # slot that a forced commit has ruled out. The arrays are replaced, never written.
        self._slot_states: IntArray = NO_STATES
        self._slot_scores: FloatArray = np.empty(0)
        self._last_block_state_count = self._state_count
        self._tree = survivor_tree.make_survivor_tree(self._beam_width)
        self._backpointers = self._make_backpointer_buffer()
        self._workspace = beam_search.make_beam_workspace(
            self._padded_state_count, self._beam_width
        )

    def _make_backpointer_buffer(self) -> BackpointerBuffer:
        return BackpointerBuffer(
            (self._beam_width, 2), np.uint32, self._settings.memory_limit, self.committed_count
        )

    def _advance(self, block: Block, start: int, stop: int) -> IntArray:
        first_step = self.step_count
        row_count = stop - start
        if first_step + row_count > self._backpointers.stop_step:
            self._backpointers.reallocate(self.committed_count, first_step, row_count)
        rows, _, buffer_first_step = self._backpointers.recent
        first_row = first_step - buffer_first_step
        workspace = self._workspace
        slot_count = len(self._slot_states)
        workspace.slot_states[:slot_count] = self._slot_states
        workspace.slot_scores[:slot_count] = self._slot_scores
        feasible_count, slot_count, score_increment, compensation = beam_search.run_beam_forward(
            block._replace(row_indices=block.row_indices[start:stop]),
            self._trellis.get_csr_transitions(
                block.transitions, start, stop, self._padded_state_count
            ),
            self._initial_scores,
            slot_count,
            rows[first_row:],
            workspace,
        )
        if feasible_count < row_count:
            raise InfeasibleStepError(first_step + feasible_count)
        self._path_score.add(score_increment, compensation)

        self.step_count += row_count
        self._slot_states = workspace.slot_states[:slot_count].copy()
        self._slot_scores = workspace.slot_scores[:slot_count].copy()
        if not self._has_fixed_states:
            self._last_block_state_count = get_block_state_count(block)
        coalesced_count = 1 + survivor_tree.update_survivor_tree(
            self._tree, self._slot_scores, rows, first_row, first_row + row_count, buffer_first_step
        )
        if coalesced_count <= self.committed_count:
            return NO_STATES
        states = np.empty(coalesced_count - self.committed_count, np.int32)
        self._commit_path(int(self._tree[ROOT_STATE]), states)
        return states

    def _commit_path(self, last_slot: int, states: IntArray) -> None:
        """Commit the oldest ``len(states)`` pending steps along the path into ``last_slot``."""
        self._backpointers.trace_back(self.committed_count, last_slot, states)
        self.committed_count += len(states)
        self._backpointers.drop_before(self.committed_count)

    def get_provisional_states(self) -> IntArray:
        states = np.empty(self.step_count - self.committed_count, np.int32)
        self._backpointers.trace_back(self.committed_count, 0, states)
        return states

    def _begin_path(self, initial_scores: FloatArray) -> None:
        super()._begin_path(initial_scores)
        self._slot_states = NO_STATES
        self._slot_scores = np.empty(0)

    def _end_path(self, output: OutputBuffer, final_scores: FloatArray | None) -> bool:
        best_slot = 0
        if final_scores is not None:
            scores = self._slot_scores + final_scores[self._slot_states]
            best_slot = int(scores.argmax())
            if scores[best_slot] == -np.inf:
                return False
            self._path_score.add(float(scores[best_slot]))
        self._commit_path(best_slot, output.get_view(self.committed_count, self.step_count))
        return True

    def _force_commit(self, count: int) -> IntArray:
        """Commit along the path of slot 0, and rule out the slots whose paths differ from it."""
        ancestors = np.arange(len(self._slot_states))
        for _, rows in self._backpointers.iterate_chunks_reversed(
            self.committed_count + count, self.step_count
        ):
            for parents in rows[::-1, :, PARENT_CHANNEL]:
                ancestors = parents[ancestors]
        self._slot_scores = np.where(ancestors == ancestors[0], self._slot_scores, -np.inf)
        states = np.empty(count, np.int32)
        self._commit_path(int(ancestors[0]), states)
        return states

    def _make_infeasible_error(self, is_dead_end: bool, *, at_end: bool) -> StepError:
        goal = "end here" if at_end else "reach this observation"
        return ImpossibleError(
            f"no path within the beam can {goal}; a wider beam may find one",
            self.step_count - 1 if at_end else self.step_count,
        )

    def _shrink_buffers(self) -> None:
        self._backpointers.shrink(self.committed_count, self.step_count)

    def _get_min_state_count(self) -> int:
        return self._last_block_state_count  # Nothing is stored by state for the earlier steps.

    def _resize(self, padded_state_count: int) -> None:
        self._workspace = beam_search.make_beam_workspace(padded_state_count, self._beam_width)
        super()._resize(padded_state_count)

    def _take_snapshot(self) -> Snapshot:
        return (
            super()._take_snapshot(),
            self._slot_states,
            self._slot_scores,
            self._last_block_state_count,
            self._tree.copy(),
            self._backpointers.copy(),
            self._workspace,
        )

    def _restore_snapshot(self, snapshot: Snapshot) -> None:
        (
            driver_snapshot,
            self._slot_states,
            self._slot_scores,
            self._last_block_state_count,
            self._tree,
            self._backpointers,
            self._workspace,
        ) = snapshot
        super()._restore_snapshot(driver_snapshot)

    def get_state(self) -> dict[str, Any]:
        rows = self._backpointers.get_rows(self.committed_count, self.step_count, self._beam_width)
        return super().get_state() | {
            "slot_states": self._slot_states.astype(np.int32),
            "slot_scores": self._slot_scores.copy(),
            "backpointers": rows[:, :, PARENT_CHANNEL].copy(),
            "pending_slot_states": rows[:, :, STATE_CHANNEL].copy(),
        }

    def _restore_paths(self, state: StateReader) -> None:
        self._last_block_state_count = self._state_count
        self._slot_states = state.get_indices("slot_states", (None,), self._state_count).copy()
        slot_count = len(self._slot_states)
        if not 1 <= slot_count <= self._beam_width:
            raise state.make_error("slot_states", f"1 to {self._beam_width} states", slot_count)
        self._slot_scores = state.get_scores("slot_scores", (slot_count,)).copy()
        if self._slot_scores[0] == -np.inf:
            raise state.make_error("slot_scores", "finite in slot 0", "-inf")
        shape = (self.step_count - self.committed_count, self._beam_width)
        parents = state.get_indices("backpointers", shape, self._beam_width)
        rows = np.empty((*shape, 2), np.uint32)
        rows[:, :, PARENT_CHANNEL] = parents
        rows[:, :, STATE_CHANNEL] = state.get_indices(
            "pending_slot_states", shape, self._max_state_count
        )
        survivor_tree.rebuild_survivor_tree(
            self._tree, self._slot_scores, rows, self.committed_count
        )
        self._backpointers = self._make_backpointer_buffer()
        self._backpointers.append_rows(self.committed_count, rows)

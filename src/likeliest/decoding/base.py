"""The driver that all sequence decoders share.

A decoder consumes the steps of one sequence in order. A step is *pending* until the decoder
*commits* it, that is, returns its state; a committed state is never revised. Decoders differ only
in which paths they keep and in when they commit. The driver does the rest:

* it cuts a push into blocks, and locates an infeasible step or an overflow within a block;
* at an infeasible step it raises the right error, or ends the path and restarts;
* it applies the final scores at the end of the sequence;
* it rolls the decoder back if a call fails.

States here are the trellis's internal states. A *step* is counted from the start of the sequence,
and a *row* from the start of a block or buffer. Ranges exclude their ``stop``.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding import infeasibility
from likeliest.decoding.compensated_sum import CompensatedSum, ScoreOverflowError
from likeliest.decoding.infeasibility import InfeasibleStepError
from likeliest.decoding.output_buffer import NO_STATES, OutputBuffer
from likeliest.decoding.state_reader import StateReader
from likeliest.errors import ObservationError, StepError, make_infeasible_error
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import pad_count
from likeliest.models.base import Model
from likeliest.models.candidates import MAX_CANDIDATES
from likeliest.models.padding import pad_block, pad_scores
from likeliest.models.score_source import ScoreSource
from likeliest.models.trellis import make_open_boundary_scores

type Snapshot = tuple[Any, ...]


class DecoderSettings(NamedTuple):
    """The validated options that apply to every decoder.

    Attributes:
        threads: The maximum number of threads.
        restarts: Whether an infeasible step starts a new path instead of raising an error.
        memory_limit: The bytes of pending steps to keep in memory. The rest go to disk.
    """

    threads: int
    restarts: bool
    memory_limit: int


def get_block_state_count(block: Block) -> int:
    """Return the largest state count among a block's steps, for a trellis without fixed states."""
    return block.score_table.shape[1] - 1  # The last column is for padding.


class Decoder(ABC):
    """The decoding state of one sequence. A public method that raises changes nothing.

    A subclass implements ``_advance``, ``_end_path``, ``_force_commit`` and
    ``get_provisional_states``. For its own attributes, it extends ``_begin_path``, ``_resize``,
    the snapshot methods and the state methods.

    Attributes:
        step_count: The number of steps consumed.
        committed_count: The number of those whose states have been returned.
        restart_steps: The steps at which a new path began, in increasing order.
    """

    # The rows to attempt at once after a restart; the number doubles with each success. A decoder
    # whose failed attempt costs as much as a successful one sets it low.
    _RESTART_STRIDE: ClassVar[int] = sys.maxsize

    def __init__(
        self, model: Model, settings: DecoderSettings, *, block_steps: int, small_push_steps: int
    ) -> None:
        """Set up an empty sequence.

        Args:
            block_steps: The maximum number of steps to score at once.
            small_push_steps: A push of at most this many steps is one call of ``_advance``.
        """
        trellis = model.trellis
        self._model = model
        self._trellis = trellis
        self._settings = settings
        self._block_steps = block_steps
        self._small_push_steps = small_push_steps
        self._has_fixed_states = trellis.has_fixed_states
        self.step_count = 0
        self.committed_count = 0
        self.restart_steps: list[int] = []
        # Without fixed states, these three change as blocks with more states arrive.
        self._state_count = trellis.state_count if trellis.has_fixed_states else 1
        self._padded_state_count = trellis.padded_state_count
        self._boundary_scores = trellis.boundary_scores
        # The first step of the current path, and the scores of its first state.
        self._path_start = 0
        self._initial_scores = trellis.boundary_scores.initial_scores
        self._path_score = CompensatedSum()
        # The forward scores of the current path as if no state had been committed. They tell a
        # dead end, which a commit caused, from an impossible observation. None means that the
        # commits rule out no state at the next step. The array is replaced, never written.
        self._unconstrained_scores: FloatArray | None = None

    # The public interface

    @property
    def score(self) -> float:
        """The score of the committed and provisional states; once finished, with final scores."""
        return self._path_score.value

    def push(self, source: ScoreSource) -> IntArray:
        """Consume the steps of ``source`` and return the states that this commits."""
        step_count = source.step_count
        if not step_count:
            return NO_STATES
        block = None
        if step_count <= self._small_push_steps:
            # ``_advance`` is atomic, so a push that succeeds in one call needs no snapshot.
            block = source.score_block(0, step_count)
            if not self._has_fixed_states:
                block = self._fit_block(block)
            try:
                return self._advance(block, 0, step_count)
            except InfeasibleStepError, ScoreOverflowError:
                pass
        stop_step = self.step_count + step_count
        output = OutputBuffer(self.committed_count, stop_step)
        with self._rollback_on_error(stop_step):
            if block is None:
                self._decode_source(source, output)
            else:
                self._decode_block(source, block, output)
            self._shrink_buffers()
            return output.get_result(self.committed_count)

    @abstractmethod
    def get_provisional_states(self) -> IntArray:
        """Return the states of the pending steps on the best path so far."""

    def commit(self, count: int) -> IntArray:
        """Commit the oldest ``count`` provisional states, and any that they determine."""
        count = min(count, self.step_count - self.committed_count)
        if not count:
            return NO_STATES
        with self._rollback_on_error(self.step_count):
            return self._force_commit(count)

    def finish(self) -> IntArray:
        """End the sequence, applying the final scores, and return the remaining states."""
        output = OutputBuffer(self.committed_count, self.step_count)
        with self._rollback_on_error(self.step_count):
            self._end_sequence(output)
        return output.get_result(self.step_count)

    def decode(self, source: ScoreSource) -> IntArray:
        """Return the states of a complete sequence: ``push`` and ``finish`` on a new decoder."""
        output = OutputBuffer(0, source.step_count)
        with self._rollback_on_error(source.step_count):
            self._decode_source(source, output)
            self._end_sequence(output)
        return output.get_result(self.step_count)

    # The decoding algorithm, which a subclass provides

    @abstractmethod
    def _advance(self, block: Block, start: int, stop: int) -> IntArray:
        """Consume rows ``start`` to ``stop`` of a block, and return the states that this commits.

        The block is as wide as ``_padded_state_count``. The method updates ``step_count``,
        ``committed_count`` and ``_path_score``. If it raises, it has changed nothing.

        Raises:
            InfeasibleStepError: No path reaches one of the steps.
            ScoreOverflowError: The path's score overflows at one of the steps.
        """

    @abstractmethod
    def _end_path(self, output: OutputBuffer, final_scores: FloatArray | None) -> bool:
        """Commit all pending steps along the best path, writing their states to ``output``.

        ``final_scores``, unless None, scores the last state and is added to ``_path_score``.
        Returns False, having changed nothing, if it rules out every path.
        """

    @abstractmethod
    def _force_commit(self, count: int) -> IntArray:
        """Implement ``commit`` for a ``count`` from 1 to the number of pending steps."""

    def _begin_path(self, initial_scores: FloatArray) -> None:
        """Make the next step the first of a path. No step is pending."""
        self._path_start = self.step_count
        self._initial_scores = initial_scores
        self._unconstrained_scores = None

    def _select_stop_row(self, start: int, stop: int) -> int:
        """Choose where the next ``_advance`` ends, after row ``start`` and by row ``stop``."""
        return stop

    def _shrink_buffers(self) -> None:  # noqa: B027
        """Free the capacity that only a large push needed."""

    # Blocks, restarts and the end of the sequence

    def _decode_source(self, source: ScoreSource, output: OutputBuffer) -> None:
        """Consume all the steps of ``source``."""
        for start in range(0, source.step_count, self._block_steps):
            stop = min(start + self._block_steps, source.step_count)
            self._decode_block(source, source.score_block(start, stop), output)

    def _decode_block(self, source: ScoreSource, block: Block, output: OutputBuffer) -> None:
        """Consume a block that holds the next steps of ``source``, handling infeasible ones."""
        if not self._has_fixed_states:
            block = self._fit_block(block)
        row = 0
        row_count = stride = len(block.row_indices)
        while row < row_count:
            stop = self._select_stop_row(row, min(row + stride, row_count))
            try:
                states = self._advance(block, row, stop)
            except ScoreOverflowError:
                if stop == row + 1:
                    raise
                stride = (stop - row) // 2  # Bisect to find the step.
            except InfeasibleStepError as error:
                if error.step > self.step_count:
                    stride = error.step - self.step_count  # Consume the feasible rows first.
                elif self._settings.restarts:
                    self._restart(source, block, row, output)
                    row += 1
                    stride = self._RESTART_STRIDE
                else:
                    is_dead_end = self._is_feasible_without_commits(block, row)
                    raise self._make_infeasible_error(is_dead_end, at_end=False) from None
            else:
                output.write_states(states, self.committed_count)
                row = stop
                stride *= 2

    def _restart(self, source: ScoreSource, block: Block, row: int, output: OutputBuffer) -> None:
        """End the current path, and begin a new one by consuming ``row`` of ``block``."""
        self._end_path(output, None)
        self.restart_steps.append(self.step_count)
        source_index = self.step_count - source.first_step
        for initial_scores, first_block, first_row in infeasibility.iterate_restart_candidates(
            self._boundary_scores.initial_scores, source, source_index, block, row
        ):
            self._begin_path(initial_scores)
            with suppress(InfeasibleStepError):
                padded_block = pad_block(first_block, self._padded_state_count)
                states = self._advance(padded_block, first_row, first_row + 1)
                output.write_states(states, self.committed_count)
                return
        raise make_infeasible_error(self.step_count, dead_end=False) from None

    def _end_sequence(self, output: OutputBuffer) -> None:
        if not self.step_count:
            return
        final_scores = self._boundary_scores.final_scores
        if self._end_path(output, final_scores):
            return
        if not self._settings.restarts:
            is_dead_end = infeasibility.can_end_path(self._get_unconstrained_scores(), final_scores)
            raise self._make_infeasible_error(is_dead_end, at_end=True)
        self._end_path(output, None)
        self.restart_steps.append(self.step_count)

    # Dead ends

    def _get_unconstrained_scores(self) -> FloatArray | None:
        """Return scores that are finite for the states reachable now if nothing were committed.

        None means that the commits rule out no state.
        """
        return self._unconstrained_scores

    def _is_feasible_without_commits(self, block: Block, row: int) -> bool:
        scores = self._unconstrained_scores
        if scores is None:
            return False
        is_first_step = self.step_count == self._path_start
        return infeasibility.advance_scores(scores, block, row, row + 1, is_first_step) is not None

    def _make_infeasible_error(self, is_dead_end: bool, *, at_end: bool) -> StepError:
        step = self.step_count - 1 if at_end else self.step_count
        return make_infeasible_error(step, dead_end=is_dead_end, at_end=at_end)

    # Trellises whose states differ from step to step

    def _fit_block(self, block: Block) -> Block:
        """Resize the decoder for the states of a block, and return the block padded to match."""
        self._set_state_count(max(get_block_state_count(block), self._get_min_state_count()))
        return pad_block(block, self._padded_state_count)

    def _get_min_state_count(self) -> int:
        """Return the state count that the steps already consumed require."""
        return self._state_count

    def _set_state_count(self, state_count: int) -> None:
        if pad_count(state_count) != self._padded_state_count:
            self._resize(pad_count(state_count))
            if self.step_count == self._path_start:
                self._begin_path(self._initial_scores)
        self._state_count = state_count

    def _resize(self, padded_state_count: int) -> None:
        """Give every array that is indexed by state the length ``padded_state_count``."""
        self._padded_state_count = padded_state_count
        self._boundary_scores = make_open_boundary_scores(padded_state_count)
        self._initial_scores = self._boundary_scores.initial_scores
        if self._unconstrained_scores is not None:
            self._unconstrained_scores = pad_scores(self._unconstrained_scores, padded_state_count)

    # Rollback

    @contextmanager
    def _rollback_on_error(self, stop_step: int) -> Iterator[None]:
        """Undo all changes if the body, which handles steps before ``stop_step``, raises."""
        snapshot = self._take_snapshot()
        try:
            yield
        except BaseException as error:
            failed_step = min(self.step_count, stop_step - 1)
            self._restore_snapshot(snapshot)
            if isinstance(error, ScoreOverflowError):
                raise ObservationError("the path's score overflows float64", failed_step) from None
            raise

    def _take_snapshot(self) -> Snapshot:
        """Capture the mutable attributes, in time that is independent of the spilled steps."""
        return (
            self.step_count,
            self.committed_count,
            len(self.restart_steps),
            self._state_count,
            self._padded_state_count,
            self._boundary_scores,
            self._path_start,
            self._initial_scores,
            self._path_score.copy(),
            self._unconstrained_scores,
        )

    def _restore_snapshot(self, snapshot: Snapshot) -> None:
        """Return to a snapshot, which can be used once."""
        (
            self.step_count,
            self.committed_count,
            restart_count,
            self._state_count,
            self._padded_state_count,
            self._boundary_scores,
            self._path_start,
            self._initial_scores,
            self._path_score,
            self._unconstrained_scores,
        ) = snapshot
        del self.restart_steps[restart_count:]

    # The logical state

    def get_state(self) -> dict[str, Any]:
        """Return the ``"decoder"`` section of the state that ``Stream.get_state`` documents."""
        scores = self._get_unconstrained_scores()
        return {
            "step_count": self.step_count,
            "committed_count": self.committed_count,
            "restart_steps": list(self.restart_steps),
            "state_count": self._get_min_state_count(),
            "score_total": self._path_score.total,
            "score_compensation": self._path_score.compensation,
            "unconstrained_scores": None if scores is None else self._export_scores(scores),
        }

    def set_state(self, state: StateReader) -> None:
        """Load the result of ``get_state`` into a new decoder."""
        if self._has_fixed_states:
            state.get_integer("state_count", self._state_count, self._state_count)
        else:
            self._set_state_count(state.get_integer("state_count", 1, MAX_CANDIDATES))
        step_count = state.get_integer("step_count")
        if not step_count:
            return
        self.step_count = step_count
        self.committed_count = state.get_integer("committed_count", 0, step_count)
        restart_steps = state.get_indices("restart_steps", (None,), self.committed_count + 1)
        self.restart_steps = restart_steps.tolist()
        self._path_start = max(self.restart_steps, default=0)
        self._path_score = CompensatedSum(
            state.get_finite_number("score_total"), state.get_finite_number("score_compensation")
        )
        self._unconstrained_scores = None
        if state.get_value("unconstrained_scores") is not None:
            self._unconstrained_scores = self._import_scores(state, "unconstrained_scores")
        self._restore_paths(state)

    @abstractmethod
    def _restore_paths(self, state: StateReader) -> None:
        """Load the fields that the subclass adds to ``get_state``, if ``step_count > 0``."""

    def _export_scores(self, scores: FloatArray) -> FloatArray:
        return scores[: self._state_count].copy()

    def _import_scores(self, state: StateReader, name: str) -> FloatArray:
        scores = state.get_scores(name, (self._state_count,))
        if scores.max() == -np.inf:
            raise state.make_error(name, "finite for at least one state", "-inf for all")
        return pad_scores(scores, self._padded_state_count)

"""The online Viterbi decoder, with large pushes split over threads and SIMD lanes."""

from contextlib import closing

from likeliest.decoding import parallel
from likeliest.decoding.base import DecoderSettings
from likeliest.decoding.compensated_sum import ScoreOverflowError
from likeliest.decoding.output_buffer import OutputBuffer
from likeliest.decoding.parallel import ForwardResult, Partition
from likeliest.decoding.scheduler import PartitionPlan, PartitionScheduler
from likeliest.decoding.viterbi import OnlineViterbiDecoder
from likeliest.kernels.layouts import Block
from likeliest.kernels.viterbi import survivor_tree
from likeliest.kernels.viterbi.survivor_tree import ROOT_STATE
from likeliest.kernels.viterbi.traceback import trace_back
from likeliest.models.base import Model
from likeliest.models.score_source import ScoreSource
from likeliest.runtime.thread_pool import map_ordered


class PartitionedViterbiDecoder(OnlineViterbiDecoder):
    """Exact decoding in which partitions of a push are decoded speculatively and then merged.

    The states, and the steps at which they are committed, are those of the serial decoder.
    """

    def __init__(self, model: Model, settings: DecoderSettings, *, allows_commit: bool) -> None:
        super().__init__(model, settings, allows_commit=allows_commit)
        # It affects only speed, so it is part of neither a snapshot nor the logical state.
        self._scheduler: PartitionScheduler | None = None

    def _decode_source(self, source: ScoreSource, output: OutputBuffer) -> None:
        if self._scheduler is None:
            self._scheduler = PartitionScheduler(self._model, self._settings.threads)
        scheduler = self._scheduler
        stop_step = source.first_step + source.step_count
        while (first_step := self.step_count) < stop_step:
            plan = self._make_plan(scheduler, stop_step - first_step)
            if not plan.is_serial:
                self._decode_partitions(source, scheduler, plan, output)
            else:
                start = first_step - source.first_step
                block = source.score_block(start, start + plan.lengths[0])
                self._decode_block(source, block, output)
            scheduler.record_completion(plan, self.step_count - first_step)

    def _make_plan(self, scheduler: PartitionScheduler, remaining_steps: int) -> PartitionPlan:
        if self._unconstrained_scores is not None:  # Only ``_advance`` keeps them up to date.
            return scheduler.make_serial_plan(remaining_steps)
        plan = scheduler.make_plan(self.step_count, remaining_steps)
        if self.step_count == self._path_start and not plan.is_serial:
            return scheduler.make_serial_plan(1)  # Every step of a partition has a transition.
        return plan

    def _decode_partitions(
        self,
        source: ScoreSource,
        scheduler: PartitionScheduler,
        plan: PartitionPlan,
        output: OutputBuffer,
    ) -> None:
        """Carry out a plan until it is complete or the scheduler abandons it."""
        jobs = parallel.make_partition_jobs(
            source,
            self.step_count - source.first_step,
            plan,
            self._workspace.forward_scores.copy(),
            output.get_view(source.first_step, source.first_step + source.step_count),
        )
        with closing(map_ordered(jobs, plan.threads)) as partitions:
            for partition in partitions:
                recomputed_steps = self._merge_partition(source, partition, output)
                del partition  # The next partition can reuse its memory while that is in the cache.
                if scheduler.record_fix_up(plan, self.step_count, recomputed_steps):
                    break

    def _merge_partition(
        self, source: ScoreSource, partition: Partition, output: OutputBuffer
    ) -> int:
        """Consume the next partition, and return the number of steps that were decoded twice."""
        result = parallel.fix_up_partition(partition, self._workspace.forward_scores)
        if result is not None:
            try:
                self._path_score.add(result.score_increment, result.compensation)
            except ScoreOverflowError:
                result = None
        if result is None:  # The serial decoder locates the failure, and restarts if it may.
            self._decode_block(source, partition.block, output)
            return len(partition.block.row_indices)
        self._append_result(partition.block, result, output)
        return result.recomputed_steps

    def _append_result(self, block: Block, result: ForwardResult, output: OutputBuffer) -> None:
        """Do what ``_advance`` does, given the finished forward pass over ``block``.

        ``output`` holds the partition's speculative best path. The true path joins it after a few
        steps of traceback, so the rest is not traced again.
        """
        first_step = self.step_count
        row_count = len(block.row_indices)
        backpointers = result.segments.backpointers
        workspace = self._workspace
        self.step_count += row_count
        workspace.forward_scores[:] = result.scores
        path = output.get_view(first_step, self.step_count)
        if result.fix_up_stop:  # The speculative path is stale wherever the backpointers changed.
            stale_stop = min(result.fix_up_stop + 1, row_count)
            trace_back(backpointers, 0, stale_stop, int(path[stale_stop - 1]), path, False)

        coalesced_count = 1 + survivor_tree.update_survivor_tree(
            workspace.tree, workspace.forward_scores, backpointers, 0, row_count, first_step
        )
        state = int(workspace.tree[ROOT_STATE])
        if coalesced_count > first_step:
            state = trace_back(backpointers, 0, coalesced_count - first_step, state, path, True)
        if coalesced_count > self.committed_count:
            earlier_states = output.get_view(self.committed_count, min(coalesced_count, first_step))
            self._backpointers.trace_back(self.committed_count, state, earlier_states)
            self.committed_count = coalesced_count

        self._backpointers.drop_before(self.committed_count)
        self._backpointers.append_segments(
            self.committed_count, first_step, backpointers, self._state_count
        )
        if self._replay_buffer is not None:
            if self._replay_buffer.needs_flush:
                self._replay_buffer.flush_records()
            self._replay_buffer.append(self.committed_count, first_step, block, 0, row_count)

"""Offline decoding of a batch: short sequences in SIMD lanes, and the others one at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.batching import can_store_scores, is_batching_preferred
from likeliest.decoding.offline import decode_offline
from likeliest.decoding.options import DecoderOptions
from likeliest.decoding.results import Path, Paths
from likeliest.errors import ObservationError, StepError
from likeliest.kernels.layouts import Block, make_offsets
from likeliest.kernels.simd import FLOAT_BYTES, LANES, pad_count
from likeliest.kernels.viterbi import score_history
from likeliest.kernels.viterbi.short_sequences import decode_simd_batch, make_batch_workspace
from likeliest.models.base import Model
from likeliest.models.score_source import ScoreSource
from likeliest.models.trellis import Trellis
from likeliest.observations.sequences import Sequences
from likeliest.runtime import cost_model
from likeliest.runtime.thread_pool import map_ordered
lazy from likeliest.kernels.viterbi import branch_and_bound

# The greedy path of a longer sequence scores too low for its bound to skip many states.
_MAX_BOUNDED_STEPS = 256


class _BatchConstraints(NamedTuple):
    """Functions from a sequence's index to its constraint, or None where the caller gave none."""

    get_allowed: Callable[[int], Any] | None
    get_forbidden: Callable[[int], Any] | None

    @property
    def is_empty(self) -> bool:
        return self.get_allowed is None and self.get_forbidden is None

    def get_arguments(self, index: int) -> tuple[Any, Any]:
        """Return one sequence's ``allowed`` and ``forbidden``."""
        allowed = None if self.get_allowed is None else self.get_allowed(index)
        forbidden = None if self.get_forbidden is None else self.get_forbidden(index)
        return allowed, forbidden


def decode_batch(
    model: Model,
    batch: Sequences,
    options: DecoderOptions,
    allowed: Any = None,
    forbidden: Any = None,
) -> Paths:
    """Decode each sequence of a converted batch, giving the states that ``decode_offline`` gives.

    Raises:
        StepError: A sequence fails. The error is that of the lowest such index.
    """
    constraints = _BatchConstraints(
        batch.split_constraint(allowed, "allowed"), batch.split_constraint(forbidden, "forbidden")
    )
    threads = options.threads if model.is_thread_safe else 1
    scores = np.full(len(batch.lengths), np.nan)
    starts = np.zeros(len(batch.lengths), np.int64)

    # A batch kernel writes its paths to one array, in the order of ``batched_indices``.
    batched_indices = _select_batched_sequences(model, batch, options, constraints)
    offsets = make_offsets(batch.lengths[batched_indices])
    starts[batched_indices] = offsets[:-1]
    states = np.zeros(offsets[-1], np.int32)
    groups = list(_iterate_groups(model, offsets, threads))
    jobs = (
        partial(
            _decode_group,
            model,
            batch,
            constraints,
            batched_indices[start:stop],
            offsets[start : stop + 1],
            states,
        )
        for start, stop in groups
    )
    group_results = map_ordered(jobs, min(threads, len(groups) or 1))
    for (start, stop), group_scores in zip(groups, group_results, strict=True):
        scores[batched_indices[start:stop]] = group_scores

    # The sequences on which that kernel failed are decoded again too, to locate the error.
    remaining_indices = (~np.isfinite(scores)).nonzero()[0]
    separate_paths = {}
    if len(remaining_indices):
        separate_paths = _decode_separately(model, batch, constraints, remaining_indices, options)
        scores[remaining_indices] = [path.score for path in separate_paths.values()]

    paths = Paths(states, starts, batch.lengths, scores, model.names, separate_paths)
    if batch.keys is not None:
        paths.keys = list(batch.keys)
    return paths


def _should_prune(trellis: Trellis) -> bool:
    """Return whether a group is decoded by pruning each sequence, instead of in SIMD lanes."""
    return can_store_scores(trellis) and not is_batching_preferred(trellis)


def _estimate_step_cycles(trellis: Trellis) -> float:
    return trellis.step_cycles if _should_prune(trellis) else trellis.estimate_batched_cycles()


def _select_batched_sequences(
    model: Model, batch: Sequences, options: DecoderOptions, constraints: _BatchConstraints
) -> IntArray:
    """Return the indices of the sequences for a batch kernel, by ascending length."""
    trellis = model.trellis
    if model.is_locally_normalized and options.method is None and constraints.is_empty:
        return _select_by_length(batch, min(_MAX_BOUNDED_STEPS, _get_bounded_job_steps(model)))
    if (
        options.method is not None
        or not trellis.is_time_invariant
        or trellis.state_count > cost_model.MAX_BATCHED_SEQUENCE_STATES
    ):
        return np.empty(0, np.int64)
    max_length = min(cost_model.MAX_BATCHED_SEQUENCE_STEPS, model.get_max_block_steps() // LANES)
    indices = _select_by_length(batch, max_length)
    if len(indices) * trellis.step_cycles < LANES * _estimate_step_cycles(trellis):
        return np.empty(0, np.int64)  # Too many lanes would be idle.
    return indices


def _select_by_length(batch: Sequences, max_length: int) -> IntArray:
    indices = ((batch.lengths > 0) & (batch.lengths <= max_length)).nonzero()[0]
    # NumPy's stable sort is a radix sort for 16-bit keys.
    return indices[batch.lengths[indices].astype(np.uint16).argsort(kind="stable")]


def _get_bounded_job_steps(model: Model) -> int:
    """Return the steps of one job of branch and bound, which at worst skips no state."""
    row_bytes = FLOAT_BYTES * model.trellis.expansion.model_state_count
    max_steps = cost_model.MAX_CYCLES_PER_CALL / LANES / model.trellis.step_cycles
    return int(min(cost_model.BATCH_JOB_BYTES / row_bytes, max_steps))


def _iterate_groups(model: Model, offsets: IntArray, threads: int) -> Iterator[tuple[int, int]]:
    """Divide the sequences with the given step offsets into ranges of one job each.

    Every range except the last has a multiple of ``LANES`` sequences.
    """
    sequence_count = len(offsets) - 1
    if not sequence_count:
        return
    total_steps = offsets[-1]
    group_steps: float
    if model.is_locally_normalized:
        group_steps = _get_bounded_job_steps(model)
    else:
        group_steps = min(
            cost_model.BATCH_JOB_BYTES / model.estimate_step_bytes(),
            cost_model.BATCH_JOB_CYCLES / _estimate_step_cycles(model.trellis),
        )
    if total_steps > cost_model.MIN_DIVIDED_JOB_FRACTION * group_steps:
        group_count = pad_count(int(total_steps / group_steps) + 1, threads)
        group_steps = total_steps / group_count
    start = 0
    while start < sequence_count:
        group_size = int(offsets.searchsorted(offsets[start] + group_steps)) - start
        stop = min(start + pad_count(group_size), sequence_count)
        yield start, stop
        start = stop


def _decode_group(
    model: Model,
    batch: Sequences,
    constraints: _BatchConstraints,
    indices: IntArray,
    offsets: IntArray,
    states: IntArray,
) -> FloatArray:
    """Decode sequence ``indices[n]`` into ``states[offsets[n] : offsets[n + 1]]``, for each n.

    Returns:
        The sequences' scores. A score is not finite if its sequence must be decoded separately.
    """
    scores = np.full(len(indices), np.nan)
    group_states = states[offsets[0] : offsets[-1]]
    block_offsets = offsets - offsets[0]
    block = _score_group(model, batch, constraints, indices, block_offsets)
    if block is None:
        return scores
    trellis = model.trellis
    max_length = offsets[-1] - offsets[-2]
    dtype = trellis.backpointer_dtype
    inputs = (block, trellis.boundary_scores, block_offsets)
    if model.is_locally_normalized:
        bounded_workspace = branch_and_bound.make_bounded_workspace(block, max_length, dtype)
        branch_and_bound.decode_bounded_batch(*inputs, bounded_workspace, group_states, scores)
    elif _should_prune(trellis):
        history = score_history.make_history_workspace(max_length, trellis.padded_state_count)
        trellis.call_kernel(
            score_history.decode_each_sequence,
            (trellis.incoming_weights, *inputs, history, group_states, scores),
        )
    else:
        workspace = make_batch_workspace(block, max_length, trellis.state_count, dtype)
        arguments = (trellis.batched_layout, *inputs, workspace, group_states, scores)
        trellis.call_kernel(decode_simd_batch, arguments)
    if state_mapper := model.make_state_mapper():
        # The mapper of a model that gets here works in place, and on each step independently.
        state_mapper.map_states(group_states, final=True)
    return scores


def _score_group(
    model: Model,
    batch: Sequences,
    constraints: _BatchConstraints,
    indices: IntArray,
    offsets: IntArray,
) -> Block | None:
    """Score concatenated sequences, or return None if one is invalid or their types differ."""
    values = batch.concatenate(indices)
    if values is None:
        return None
    try:
        if model.is_locally_normalized:
            return model.score_unnormalized_block(values, offsets[:-1])
        block = model.score_block(values, 0, None)
        model.reset_context(block, offsets[:-1])
        if constraints.is_empty:
            return block
        block = model.expand_block(block)
        for index, start, stop in zip(indices.tolist(), offsets[:-1], offsets[1:], strict=True):
            source = ScoreSource(model, batch[index])
            source.set_constraints(*constraints.get_arguments(index))
            for constraint in source.constraints:
                constraint.mask_scores(block.score_table[start:stop], 0)
    except ObservationError:
        return None
    return block


def _decode_separately(
    model: Model,
    batch: Sequences,
    constraints: _BatchConstraints,
    indices: IntArray,
    options: DecoderOptions,
) -> dict[int, Path]:
    """Decode sequences one at a time. Threads work either across sequences or within each one."""
    sequence_cycles = batch.lengths[indices] * model.trellis.step_cycles
    threads = 1
    if (
        model.is_thread_safe
        and len(indices) >= options.threads
        and sequence_cycles.max() <= cost_model.MAX_SINGLE_THREAD_SEQUENCE_CYCLES
        and sequence_cycles.mean() >= cost_model.MIN_THREADED_SEQUENCE_CYCLES
    ):
        threads = options.threads
        options = options._replace(threads=1)

    def decode_by_index(index: int) -> Path:
        allowed, forbidden = constraints.get_arguments(index)
        try:
            return decode_offline(model, batch[index], options, allowed, forbidden)
        except StepError as error:
            raise error.relocate(sequence=index) from None

    index_list = indices.tolist()
    paths = map_ordered((partial(decode_by_index, index) for index in index_list), threads)
    return dict(zip(index_list, paths, strict=True))

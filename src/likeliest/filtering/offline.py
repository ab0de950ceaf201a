"""Filtering of a corpus whose observations are all available."""

from functools import partial
from itertools import pairwise

import numpy as np

from likeliest.array_types import IntArray
from likeliest.errors import make_infeasible_error
from likeliest.filtering.predictions import allocate_predictions, write_predictions
from likeliest.filtering.recursion import ForwardRecursion
from likeliest.filtering.results import FilterResult, select_rows
from likeliest.filtering.segments import SegmentFilter, supports_segments
from likeliest.forward_backward.corpus import Corpus
from likeliest.kernels.simd import LANES
from likeliest.runtime.thread_pool import map_ordered

# A block with about this many scores stays in a core's cache between scoring and filtering.
_BLOCK_ENTRIES = 2**17
_JOB_BLOCKS = 4
# The first steps of a corpus are filtered without segments, whose kernel need not then be compiled.
_MIN_BLOCK_STEPS = 2**12


def filter_corpus(corpus: Corpus, thread_count: int, predictive: bool) -> FilterResult:
    """Filter every sequence. Threads share the sequences, and never split one.

    Raises:
        ObservationError: An observation is invalid.
        ImpossibleError: No path reaches a step.
    """
    model = corpus.model
    recursion = ForwardRecursion(model, model.get_max_state_count(corpus.values))
    result = recursion.allocate_result(int(corpus.offsets[-1]), 0, predictive)
    if predictive:
        allocate_predictions(model, result)
    block_steps = min(recursion.max_block_steps, _BLOCK_ENTRIES // recursion.column_count + 1)
    offsets = np.unique(corpus.offsets)
    job_offsets = offsets
    if model.trellis.is_time_invariant and len(offsets) > 2:  # A block may span sequences.
        is_first = np.diff(offsets[:-1] // (_JOB_BLOCKS * block_steps), prepend=-1) > 0
        job_offsets = offsets[np.append(is_first, True)]
    jobs = (
        partial(_filter_sequences, corpus, recursion, offsets, start, stop, block_steps, result)
        for start, stop in pairwise(job_offsets.tolist())
    )
    thread_count = min(thread_count, len(job_offsets) - 1) if model.is_thread_safe else 1
    for _ in map_ordered(jobs, max(thread_count, 1)):
        pass
    return result


def _filter_sequences(
    corpus: Corpus,
    recursion: ForwardRecursion,
    offsets: IntArray,
    first_step: int,
    stop_step: int,
    block_steps: int,
    result: FilterResult,
) -> None:
    """Fill the rows ``first_step`` to ``stop_step``, which are complete sequences."""
    workspace = recursion.make_workspace()
    segment_filter = None
    uses_segments = (
        supports_segments(corpus.model.trellis) and result.predicted_probabilities is None
    )
    start = first_step
    while start < stop_step:
        # Blocks depend only on where they start, so that a longer sequence has the same ones.
        # An odd multiple of ``LANES`` keeps the segments from sharing cache sets.
        segment_length = min(max(start, _MIN_BLOCK_STEPS), block_steps) // LANES | LANES
        step_limit = LANES * segment_length if uses_segments else block_steps
        stop = min(start + step_limit, stop_step)
        sequence_starts = offsets[slice(*offsets.searchsorted([start, stop]))] - start
        block = recursion.prepare_block(corpus.score_block(start, stop), start == first_step)
        rows = select_rows(result, start, stop)
        if uses_segments and start >= _MIN_BLOCK_STEPS:
            segment_filter = segment_filter or SegmentFilter(recursion)
            step_count = segment_filter.run_block(
                block, segment_length, sequence_starts, workspace, rows
            )
        else:
            step_count = recursion.run_steps(block, 0, len(rows), sequence_starts, workspace, rows)
        if start + step_count < stop:
            error = make_infeasible_error(start + step_count, dead_end=False)
            raise error.locate_in_batch(corpus.offsets)
        start = stop
    if result.predictive_means is not None:
        limits = [first_step, stop_step]
        if corpus.model.context_length:
            limits = offsets[slice(*offsets.searchsorted([first_step, stop_step + 1]))].tolist()
        for start, stop in pairwise(limits):
            rows = select_rows(result, start, stop)
            write_predictions(corpus.model, corpus.values[start:stop], None, rows)

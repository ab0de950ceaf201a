"""Models of more than 64 states, as one max-plus matrix product over the batch for each step.

The product keeps maxima alone. The scores of every step are stored, and the traceback recomputes
the best source only for the states on the path. A maximum is exact and associative, so splitting
the sources among programs changes no bit.
"""

from collections.abc import Hashable
from typing import NamedTuple

from likeliest.gpu import steps
from likeliest.gpu.device import Tensor, tl, torch, triton
from likeliest.gpu.engine import DeviceChain, Engine, Spans
from likeliest.gpu.steps import FORBIDDEN, INFINITY, ScoreInputs

MAX_STATES = 8192
_WIDTH_MULTIPLE = 32
_WARP_SIZE = 32
_SOURCES_PER_LOAD = 8
_MAX_SPLITS = 8
_TARGET_PROGRAM_COUNT = 700  # about five for each multiprocessor of an H100


class Tile(NamedTuple):
    """A program's part of the product: each thread's block of registers, and the thread grid."""

    rows_per_thread: int
    columns_per_thread: int
    thread_rows: int
    thread_columns: int


_LARGE_BATCH_TILE = Tile(4, 4, 16, 8)
_SMALL_BATCH_TILE = Tile(1, 1, 4, 32)
_MIN_SPANS_FOR_LARGE_TILE = 32


@triton.jit(do_not_specialize=["step", "row_count"])
def multiply_kernel(
    history: tl.tensor,
    transitions: tl.tensor,
    partial_maxima: tl.tensor,
    step: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    SPLITS: tl.constexpr,
    DEPTH: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Multiply ``history[step]`` by the transitions, over one split of the sources.

    The last two axes of ``maxima`` span the threads, so the first two are each thread's registers.
    """
    row_blocks = tl.program_id(0) * TILE[0] + tl.arange(0, TILE[0])[:, None]
    rows = row_blocks * TILE[2] + tl.arange(0, TILE[2])
    column_blocks = tl.program_id(1) * TILE[1] + tl.arange(0, TILE[1])[:, None]
    columns = column_blocks * TILE[3] + tl.arange(0, TILE[3])
    split = tl.program_id(2)
    sources = tl.arange(0, DEPTH)[:, None, None]
    block_count: tl.constexpr = WIDTH // DEPTH
    history += step.to(tl.int64) * row_count * WIDTH
    maxima = tl.full((TILE[0], TILE[1], TILE[2], TILE[3]), FORBIDDEN, tl.float64)
    first_block = block_count * split // SPLITS
    for block in tl.range(first_block, block_count * (split + 1) // SPLITS, num_stages=3):
        scores = tl.load(history + rows * WIDTH + sources + block * DEPTH)
        weights = tl.load(transitions + sources * WIDTH + columns + block * DEPTH * WIDTH)
        candidates = scores[:, :, None, :, None] + weights[:, None, :, None, :]
        maxima = steps.select_max(maxima, steps.reduce_max(candidates))
    rows += split * row_count
    tl.store(partial_maxima + rows[:, None, :, None] * WIDTH + columns[None, :, None, :], maxima)


@triton.jit(do_not_specialize=["step", "row_count", "span_count", "first_count"])
def normalize_kernel(
    inputs: ScoreInputs,
    starts: tl.tensor,
    lengths: tl.tensor,
    history: tl.tensor,
    partial_maxima: tl.tensor,
    totals: tl.tensor,
    step: tl.tensor,
    row_count: tl.tensor,
    span_count: tl.tensor,
    first_count: tl.tensor,
    WIDTH: tl.constexpr,
    SPLITS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """For one span, merge the splits, add the emissions and write ``history[step + 1]``."""
    index = tl.program_id(0).to(tl.int64)
    if step < tl.load(lengths + index):
        lane = tl.zeros((1, 1), tl.int64)
        is_state = tl.arange(0, BLOCK)[:, None] < WIDTH
        states = tl.arange(0, BLOCK)[:, None]
        columns = tl.load(inputs.emission_indices + tl.minimum(states, WIDTH - 1))
        current_steps = tl.load(starts + index) + step + lane
        prefetched = steps.prefetch_observations(inputs, current_steps, columns)
        history += (step.to(tl.int64) * row_count + index) * WIDTH
        if (step == 0) & (index < first_count):
            predicted_scores = tl.load(history + states, is_state, FORBIDDEN)
        else:
            predicted_scores = tl.full((BLOCK, 1), FORBIDDEN, tl.float64)
            for split in tl.static_range(SPLITS):
                maxima = partial_maxima + (split * row_count + index) * WIDTH + states
                predicted_scores = steps.select_max(
                    predicted_scores, tl.load(maxima, is_state, FORBIDDEN)
                )
        emissions, is_invalid = steps.score_observations(
            inputs, prefetched, current_steps, states, columns
        )
        scores, increment = steps.add_emissions_and_normalize(predicted_scores, emissions)
        tl.store(history + row_count * WIDTH + states, scores, is_state)
        increment = tl.where(tl.max(is_invalid.to(tl.int32)) > 0, INFINITY, increment)
        totals += index
        total, compensation = steps.add_compensated(
            tl.load(totals + lane), tl.load(totals + span_count + lane), increment
        )
        tl.debug_barrier()  # Every thread has read the totals.
        tl.store(totals + lane, total)
        tl.store(totals + span_count + lane, compensation)


@triton.jit(do_not_specialize=["row_count"])
def traceback_kernel(
    starts: tl.tensor,
    lengths: tl.tensor,
    span_indices: tl.tensor,
    history: tl.tensor,
    transposed_transitions: tl.tensor,
    end_states: tl.tensor,
    previous_states: tl.tensor,
    path: tl.tensor,
    row_count: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """See ``Engine.trace_back``. One program follows each span."""
    index = tl.program_id(0).to(tl.int64)
    if span_indices is not None:
        index = tl.load(span_indices + index)
    sources = tl.arange(0, BLOCK)
    is_source = sources < WIDTH
    length = tl.load(lengths + index)
    path += tl.load(starts + index)
    history += index * WIDTH + sources
    step_stride = row_count.to(tl.int64) * WIDTH
    state = tl.load(end_states + index)
    scores = tl.load(history + (length - 1) * step_stride, is_source, FORBIDDEN)
    for step in range(length - 1, -1, -1):
        tl.store(path + step, state)
        weights = tl.load(transposed_transitions + state * WIDTH + sources, is_source, FORBIDDEN)
        candidates = scores + weights
        scores = tl.load(history + tl.maximum(step - 1, 0) * step_stride, is_source, FORBIDDEN)
        state = tl.argmax(candidates, 0)
    tl.store(previous_states + index, state)


def pad_state_count(state_count: int) -> int:
    """Return the width of the scores."""
    return triton.cdiv(state_count, _WIDTH_MULTIPLE) * _WIDTH_MULTIPLE


class LargeEngine(Engine):
    """Keeps eight bytes of score for each state and step."""

    def __init__(
        self, chain: DeviceChain, span_count: int, max_length: int, planned_count: int
    ) -> None:
        super().__init__(chain, span_count, planned_count)
        is_large_batch = planned_count >= _MIN_SPANS_FOR_LARGE_TILE
        self._tile = tile = _LARGE_BATCH_TILE if is_large_batch else _SMALL_BATCH_TILE
        rows_per_program = tile.rows_per_thread * tile.thread_rows
        row_programs = triton.cdiv(span_count, rows_per_program)
        column_programs = self.width // (tile.columns_per_thread * tile.thread_columns)
        planned_programs = triton.cdiv(planned_count, rows_per_program) * column_programs
        split_count = triton.cdiv(_TARGET_PROGRAM_COUNT, planned_programs)
        self._split_count = min(triton.next_power_of_2(split_count), _MAX_SPLITS)
        self._grid = row_programs, column_programs, self._split_count
        self._row_count = row_programs * rows_per_program
        self._block = triton.next_power_of_2(self.width)
        row_shape = self._row_count, self.width
        self._history = chain.transitions.new_empty((max_length + 1, *row_shape))
        self._partial_maxima = chain.transitions.new_empty((self._split_count, *row_shape))

    def get_specialization(self) -> Hashable:
        return self.width, self._tile, self._split_count

    def run_forward(
        self,
        inputs: ScoreInputs,
        spans: Spans,
        entry_scores: Tensor,
        first_count: int,
        span_indices: Tensor | None = None,
    ) -> None:
        # A product over some rows would save few launches, so all spans are computed again.
        tile = self._tile
        history = self._history
        history[0, : self.span_count] = entry_scores
        self.totals.zero_()
        multiply = multiply_kernel[self._grid]
        normalize = normalize_kernel[(self.span_count,)]
        for step in range(spans.max_length):
            multiply(
                history,
                self.chain.transitions,
                self._partial_maxima,
                step,
                self._row_count,
                self.width,
                self._split_count,
                _SOURCES_PER_LOAD,
                tuple(tile),
                num_warps=tile.thread_rows * tile.thread_columns // _WARP_SIZE,
                enable_fp_fusion=False,
            )
            normalize(
                inputs,
                spans.starts,
                spans.lengths,
                history,
                self._partial_maxima,
                self.totals,
                step,
                self._row_count,
                self.span_count,
                first_count,
                self.width,
                self._split_count,
                self._block,
                num_warps=self._get_row_warps(),
                enable_fp_fusion=False,
            )
        self._select_end_states(spans)

    def _get_row_warps(self) -> int:
        return 4 if self._block <= 2048 else 16

    def _select_end_states(self, spans: Spans) -> None:
        rows = torch.arange(self.span_count, device=spans.lengths.device)
        self.exit_scores = self._history[spans.lengths, rows]
        tie_order = self.chain.tie_order
        ranked_scores = (self.exit_scores + self.chain.final_scores)[:, tie_order]
        best_ranks = ranked_scores.argmax(1)  # the first of equal maxima
        self.end_states = tie_order[best_ranks]
        total, compensation = steps.add_compensated.fn(
            *self.totals[:2], ranked_scores[rows, best_ranks]
        )
        self.totals[2] = total + compensation

    def trace_back(self, spans: Spans, path: Tensor, span_indices: Tensor | None = None) -> None:
        traceback_kernel[(self.span_count if span_indices is None else len(span_indices),)](
            spans.starts,
            spans.lengths,
            span_indices,
            self._history,
            self.chain.transitions.T.contiguous(),
            self.end_states,
            self.previous_states,
            path,
            self._row_count,
            self.width,
            self._block,
            num_warps=self._get_row_warps(),
            enable_fp_fusion=False,
        )

"""Models of up to 64 states, whose transitions stay in registers for a whole sequence.

A program decodes one sequence, with its threads across the states. With few states and many
sequences it decodes one sequence in each thread, and the threads never communicate.
"""

from collections.abc import Hashable

from likeliest.gpu import steps
from likeliest.gpu.device import IS_INTERPRETED, Tensor, tl, torch, triton
from likeliest.gpu.engine import DeviceChain, Engine, Spans
from likeliest.gpu.steps import FORBIDDEN, INFINITY, ScoreInputs

MAX_STATES = 64
_MAX_WIDTH_PER_THREAD = 8
# Fewer sequences than this leave the device idle, so each gets a warp to shorten its steps.
_MIN_SPANS_FOR_THREADS = 4 if IS_INTERPRETED else 8192
_WARP_SIZE = 32
_THREADS_PER_PROGRAM = 128


@triton.jit
def _get_span_indices(span_indices: tl.tensor, count: tl.tensor, LANES: tl.constexpr) -> tl.tensor:
    """Return this program's spans. Surplus lanes repeat the last, and write the same values."""
    indices = tl.minimum(tl.program_id(0) * LANES + tl.arange(0, LANES), count - 1)
    if span_indices is not None:
        indices = tl.load(span_indices + indices)
    return indices.to(tl.int64)


@triton.jit
def _get_backpointer_offsets(
    indices: tl.tensor, max_length: tl.tensor, WIDTH: tl.constexpr, LANES: tl.constexpr
) -> tl.tensor:
    """Locate spans in backpointers of shape ``(groups, max_length, WIDTH, LANES)``."""
    return indices // LANES * max_length * (WIDTH * LANES) + indices % LANES


@triton.jit(do_not_specialize=["count", "span_count", "first_count", "max_length", "entry_stride"])
def forward_kernel(
    inputs: ScoreInputs,
    transitions: tl.tensor,
    final_scores: tl.tensor,
    tie_order: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    span_indices: tl.tensor,
    entry_scores: tl.tensor,
    exit_scores: tl.tensor,
    backpointers: tl.tensor,
    end_states: tl.tensor,
    totals: tl.tensor,
    count: tl.tensor,
    span_count: tl.tensor,
    first_count: tl.tensor,
    max_length: tl.tensor,
    entry_stride: tl.tensor,
    STATE_COUNT: tl.constexpr,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """See ``Engine.run_forward``. Tensors have the axes (source, target, lane)."""
    indices = _get_span_indices(span_indices, count, LANES)[None, :]
    states = tl.arange(0, WIDTH)[:, None]
    sources = tl.arange(0, WIDTH)[:, None, None]
    weights = tl.load(transitions + sources * WIDTH + states[None, :, :])
    columns = tl.load(inputs.emission_indices + states)
    start = tl.load(starts + indices)
    length = tl.load(lengths + indices).to(tl.int32)
    backpointers += _get_backpointer_offsets(indices, max_length, WIDTH, LANES) + states * LANES
    scores = tl.load(entry_scores + indices * entry_stride + states)
    total = tl.zeros((1, LANES), tl.float64)
    compensation = tl.zeros((1, LANES), tl.float64)
    has_invalid = tl.zeros((WIDTH, LANES), tl.int1)
    is_first = indices < first_count
    prefetched = steps.prefetch_observations(inputs, start, columns)
    for step in range(tl.max(length)):
        current_steps = start + tl.minimum(step, length - 1)
        emissions, is_invalid = steps.score_observations(
            inputs, prefetched, current_steps, states, columns
        )
        next_steps = start + tl.minimum(step + 1, length - 1)
        prefetched = steps.prefetch_observations(inputs, next_steps, columns)
        has_invalid |= is_invalid
        # The mask is constant for each register, so the compiler deletes the padding sources.
        candidates = tl.where(sources < STATE_COUNT, scores[:, None, :] + weights, FORBIDDEN)
        predicted_scores, best_sources = tl.max(candidates, 0, return_indices=True)
        tl.store(backpointers, best_sources.to(tl.uint8))
        backpointers += WIDTH * LANES
        predicted_scores = tl.where(is_first, scores, predicted_scores)
        is_first = tl.zeros((1, LANES), tl.int1)
        new_scores, increment = steps.add_emissions_and_normalize(predicted_scores, emissions)
        scores = tl.where(step < length, new_scores, scores)
        increment = tl.where(step < length, increment, 0.0)
        total, compensation = steps.add_compensated(total, compensation, increment)
    tl.store(exit_scores + indices * WIDTH + states, scores)
    total = tl.where(tl.max(has_invalid.to(tl.int32), 0)[None, :] > 0, INFINITY, total)
    tl.store(totals + indices, total)
    tl.store(totals + span_count + indices, compensation)
    ranked_states = tl.load(tie_order + states) + tl.zeros((WIDTH, LANES), tl.int32)
    ranked_scores = tl.gather(scores + tl.load(final_scores + states), ranked_states, 0)
    best_score, best_rank = tl.max(ranked_scores, 0, return_indices=True)
    tl.store(end_states + indices, tl.load(tie_order + best_rank[None, :]))
    total, compensation = steps.add_compensated(total, compensation, best_score[None, :])
    tl.store(totals + 2 * span_count + indices, total + compensation)


@triton.jit(do_not_specialize=["count", "max_length"])
def traceback_kernel(
    starts: tl.tensor,
    lengths: tl.tensor,
    span_indices: tl.tensor,
    backpointers: tl.tensor,
    end_states: tl.tensor,
    previous_states: tl.tensor,
    path: tl.tensor,
    count: tl.tensor,
    max_length: tl.tensor,
    WIDTH: tl.constexpr,
    LANES: tl.constexpr,
    THREADS: tl.constexpr,
) -> None:
    """See ``Engine.trace_back``. Each thread follows one span's backpointers."""
    indices = _get_span_indices(span_indices, count, THREADS)
    length = tl.load(lengths + indices)
    path += tl.load(starts + indices)
    backpointers += _get_backpointer_offsets(indices, max_length, WIDTH, LANES)
    state = tl.load(end_states + indices)
    for step in range(tl.max(length) - 1, -1, -1):
        is_active = step < length
        tl.store(path + step, state, is_active)
        source = tl.load(backpointers + (step * WIDTH + state) * LANES, is_active, 0)
        state = tl.where(is_active, source.to(tl.int32), state)
    tl.store(previous_states + indices, state)


def pad_state_count(state_count: int) -> int:
    """Return the width of the scores."""
    return max(triton.next_power_of_2(state_count), 2)


class SmallEngine(Engine):
    """Keeps one byte of backpointer for each state and step."""

    def __init__(
        self, chain: DeviceChain, span_count: int, max_length: int, planned_count: int
    ) -> None:
        super().__init__(chain, span_count, planned_count)
        has_span_per_thread = (
            self.width <= _MAX_WIDTH_PER_THREAD and planned_count >= _MIN_SPANS_FOR_THREADS
        )
        self._lanes = _THREADS_PER_PROGRAM if has_span_per_thread else 1
        self._max_length = max_length
        shape = (triton.cdiv(span_count, self._lanes), max_length, self.width, self._lanes)
        self._backpointers = chain.transitions.new_empty(shape, dtype=torch.uint8)

    def get_specialization(self) -> Hashable:
        return self.chain.state_count, self._lanes

    def run_forward(
        self,
        inputs: ScoreInputs,
        spans: Spans,
        entry_scores: Tensor,
        first_count: int,
        span_indices: Tensor | None = None,
    ) -> None:
        chain = self.chain
        count = self.span_count if span_indices is None else len(span_indices)
        forward_kernel[(triton.cdiv(count, self._lanes),)](
            inputs,
            chain.transitions,
            chain.final_scores,
            chain.tie_order,
            spans.starts,
            spans.lengths,
            span_indices,
            entry_scores,
            self.exit_scores,
            self._backpointers,
            self.end_states,
            self.totals,
            count,
            self.span_count,
            first_count,
            self._max_length,
            self.width if len(entry_scores) > 1 else 0,
            chain.state_count,
            self.width,
            self._lanes,
            num_warps=triton.cdiv(max(self._lanes, self.width), _WARP_SIZE),
            enable_fp_fusion=False,
        )

    def trace_back(self, spans: Spans, path: Tensor, span_indices: Tensor | None = None) -> None:
        count = self.span_count if span_indices is None else len(span_indices)
        thread_count = max(self._lanes, _WARP_SIZE)
        traceback_kernel[(triton.cdiv(count, thread_count),)](
            spans.starts,
            spans.lengths,
            span_indices,
            self._backpointers,
            self.end_states,
            self.previous_states,
            path,
            count,
            self._max_length,
            self.width,
            self._lanes,
            thread_count,
            num_warps=thread_count // _WARP_SIZE,
            enable_fp_fusion=False,
        )

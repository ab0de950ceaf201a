"""One long sequence, decoded as many speculative segments in blocks of bounded memory.

Each segment starts from scores that were computed over a short overlap from uniform ones. Where
the chain mixes, those equal the true scores bit for bit. Every boundary is verified, and segments
are recomputed until all agree, so the result is exact. The traceback is verified in the same way.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from likeliest.gpu.device import Tensor, get_workspace_limit, torch
from likeliest.gpu.engine import DeviceChain, Engine, Spans
from likeliest.gpu.engines import estimate_step_bytes, make_engine
from likeliest.gpu.steps import ScoreInputs

MIN_SEGMENT_STEPS = 256
MAX_SEGMENT_STEPS = 2**16
MAX_BLOCK_STEPS = 2**28
MAX_REPAIR_ROUNDS = 12
_OVERLAP_DIVISOR = 4  # of the segment length
_TARGET_SEGMENT_COUNT = 2**17
_LOOKAHEAD_SEGMENTS = 16
_SEGMENT_GROWTH = 8


class _Block(NamedTuple):
    """A decoded range of steps, with what it takes to verify it or to decode it again.

    Attributes:
        entry_scores: ``(1, width)``: the exact scores before ``start``, or the initial scores.
        exit_scores: ``(1, width)``: the exact scores after the last step.
        previous_state: The state before ``start`` on the written path.
        end_state: The last state of the written path.
        score_terms: Numbers whose sum is the block's score increment.
    """

    start: int
    stop: int
    entry_scores: Tensor
    exit_scores: Tensor
    previous_state: int
    end_state: int
    score_terms: list[float]


class _NeedsHostError(Exception):
    """The segments do not converge, or the input has a step that only the CPU can handle."""


class SegmentedDecoder:
    """Decodes one sequence.

    Args:
        chain: The model's transitions.
        load_steps: Makes the inputs of a range of the sequence's steps, or returns None.
        store_states: Takes a first step and the internal states from there on.
        step_count: The length of the sequence.
        input_step_bytes: The device memory that ``load_steps`` allocates for each step.
    """

    def __init__(
        self,
        chain: DeviceChain,
        load_steps: Callable[[int, int], ScoreInputs | None],
        store_states: Callable[[int, Tensor], None],
        step_count: int,
        input_step_bytes: int,
    ) -> None:
        self._chain = chain
        self._load_steps = load_steps
        self._store_states = store_states
        self._step_count = step_count
        self._device = chain.transitions.device
        step_bytes = estimate_step_bytes(chain) + input_step_bytes
        limit = get_workspace_limit(self._device, step_bytes * step_count)
        self._block_steps = max(min(limit // step_bytes, MAX_BLOCK_STEPS), MIN_SEGMENT_STEPS)
        segment_steps = min(step_count, self._block_steps) // _TARGET_SEGMENT_COUNT
        self._segment_steps = max(1 << segment_steps.bit_length() >> 1, MIN_SEGMENT_STEPS)

    def decode(self) -> float:
        """Store the best path and return its score, or return NaN if the CPU must decode it."""
        try:
            blocks = self._decode_blocks()
            score_terms = [term for block in blocks for term in block.score_terms]
            # A block's last state was traced from a finite lookahead, so it may be wrong.
            end_state = blocks[-1].previous_state
            for block in reversed(blocks[:-1]):
                end_state = self._correct_block(block, end_state).previous_state
            last_block = blocks[-1]
            final_scores = last_block.exit_scores[0] + self._chain.final_scores
            return math.fsum([*score_terms, float(final_scores[last_block.end_state])])
        except _NeedsHostError, OverflowError:
            return math.nan

    def _correct_block(self, block: _Block, end_state: int) -> _Block:
        if block.end_state == end_state:
            return block
        return self._decode_block(block.start, block.entry_scores, block.stop, end_state)

    def _decode_blocks(self) -> list[_Block]:
        blocks = [self._decode_block(0, self._chain.initial_scores)]
        while blocks[-1].stop < self._step_count:
            blocks.append(self._decode_block(blocks[-1].stop, blocks[-1].exit_scores))
        return blocks

    def _decode_block(
        self,
        start: int,
        entry_scores: Tensor,
        stop: int | None = None,
        end_state: int | None = None,
    ) -> _Block:
        """Decode from ``start``: to ``stop`` and ``end_state``, or as far as the memory allows."""
        while self._segment_steps <= MAX_SEGMENT_STEPS:
            block = self._try_block(start, entry_scores, stop, end_state)
            if block is not None:
                return block
            self._segment_steps *= _SEGMENT_GROWTH
        raise _NeedsHostError

    def _try_block(
        self, start: int, entry_scores: Tensor, stop: int | None, end_state: int | None
    ) -> _Block | None:
        """Return None if the segments are too short to converge."""
        segment_steps = self._segment_steps
        max_segment_count = max(self._block_steps // segment_steps, 2)
        if stop is None:
            stop = min(start + max_segment_count * segment_steps, self._step_count)
        inputs = self._load_steps(start, stop)
        if inputs is None:
            raise _NeedsHostError
        starts = torch.arange(0, stop - start, segment_steps, device=self._device)
        lengths = (stop - start - starts).clamp(max=segment_steps)
        spans = Spans(starts, lengths, min(segment_steps, stop - start))
        engine = make_engine(self._chain, inputs, len(starts), spans.max_length)
        if not _converge_scores(engine, inputs, spans, entry_scores, int(start == 0)):
            return None
        if end_state is not None:
            engine.end_states[-1] = end_state
        elif stop < self._step_count:  # The final scores do not apply here.
            engine.end_states[-1] = engine.exit_scores[-1].argmax()
        path = engine.end_states.new_empty(stop - start)
        if not _converge_path(engine, spans, path):
            return None
        kept_count = len(starts)
        if end_state is None and stop < self._step_count:
            # The last segments only improve the estimate of the last kept state.
            kept_count = max(kept_count - _LOOKAHEAD_SEGMENTS, kept_count // 2)
        path = path[: kept_count * segment_steps]
        self._store_states(start, path)
        return _Block(
            start,
            start + len(path),
            entry_scores,
            engine.exit_scores[kept_count - 1 : kept_count].clone(),
            int(engine.previous_states[0]),
            int(path[-1]),
            _sum_increments(engine.totals[:2, :kept_count]),
        )


def _converge_scores(
    engine: Engine, inputs: ScoreInputs, spans: Spans, entry_scores: Tensor, first_count: int
) -> bool:
    """Run the segments until each starts from exactly the scores that the previous one ends in."""
    overlap = max(spans.max_length // _OVERLAP_DIVISOR, 1)
    overlap_starts = (spans.starts - overlap).clamp(min=0)
    overlaps = Spans(overlap_starts, torch.full_like(spans.lengths, overlap), overlap)
    uniform_scores = torch.zeros_like(entry_scores)
    uniform_scores[:, engine.chain.state_count :] = -math.inf
    engine.run_forward(inputs, overlaps, uniform_scores, 0)
    segment_entries = torch.cat([entry_scores, engine.exit_scores[1:]])
    changed_indices = None
    for _ in range(MAX_REPAIR_ROUNDS):
        engine.run_forward(inputs, spans, segment_entries, first_count, changed_indices)
        is_stale = (segment_entries[1:] != engine.exit_scores[:-1]).any(1)
        changed_indices = is_stale.nonzero()[:, 0] + 1
        # Up to the first stale segment, the results are exact.
        exact_count = int(changed_indices[0]) if len(changed_indices) else engine.span_count
        if not engine.totals[0, :exact_count].isfinite().all():
            raise _NeedsHostError
        if not len(changed_indices):
            return True
        segment_entries[1:] = engine.exit_scores[:-1]
    return False


def _converge_path(engine: Engine, spans: Spans, path: Tensor) -> bool:
    """Trace the segments until each ends in the state from which the next one was entered."""
    changed_indices = None
    for _ in range(MAX_REPAIR_ROUNDS):
        engine.trace_back(spans, path, changed_indices)
        changed_indices = (engine.end_states[:-1] != engine.previous_states[1:]).nonzero()[:, 0]
        if not len(changed_indices):
            return True
        engine.end_states[:-1] = engine.previous_states[1:]
    return False


def _sum_increments(totals: Tensor) -> list[float]:
    """Reduce increments and their rounding errors to two numbers with nearly the same exact sum."""
    increments = totals[0]
    # Multiples of ``quantum`` add without rounding, and the remainders are too small to matter.
    magnitude = float(increments.abs().sum())
    if not math.isfinite(4 * magnitude):
        raise _NeedsHostError
    quantum = math.ulp(4 * magnitude + 1)
    rounded = (increments / quantum).round() * quantum
    return torch.stack([rounded.sum(), (increments - rounded + totals[1]).sum()]).tolist()

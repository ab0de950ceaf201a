"""The CTC alignment kernel: ``kernels.alignment.ctc``'s recursion, one program an utterance."""

import numpy as np

from likeliest.alignment.search import SearchResult
from likeliest.alignment.validation import Transcripts
from likeliest.array_types import IntArray
from likeliest.gpu.device import Tensor, copy_to_device, copy_to_host, tl, torch, triton
from likeliest.gpu.steps import FORBIDDEN, reduce_max, select_max
from likeliest.kernels.alignment import ctc, transcripts

# The scores of a transcript's pairs must fit in one program's registers.
MAX_PAIRS = 8192
_MIN_WIDTH = 32
_PAIRS_PER_WARP = 64
_MAX_WARPS = 16

_WILDCARD = tl.constexpr(transcripts.WILDCARD)
_MAX_SCORE = tl.constexpr(ctc.MAX_SCORE)
_SPAN_FIELD_COUNT = tl.constexpr(6)


@triton.jit(do_not_specialize=["vocabulary_size", "blank"])
def align_kernel(
    rows: tl.tensor,
    spans: tl.tensor,
    targets: tl.tensor,
    backpointers: tl.tensor,
    states: tl.tensor,
    frame_scores: tl.tensor,
    scores: tl.tensor,
    vocabulary_size: tl.tensor,
    blank: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """Align one utterance. Its score is not finite if the CPU must examine it.

    ``spans`` is ``(utterances, 6)``: the first row, the frame count, the first target, the target
    count, the first backpointer, and the first result frame. A pair has a byte at each frame: the
    number of states by which its blank moves back, plus 4 times that of its token.
    """
    span = spans + tl.program_id(0) * _SPAN_FIELD_COUNT
    rows += tl.load(span) * vocabulary_size
    frame_count = tl.load(span + 1)
    targets += tl.load(span + 2)
    target_count = tl.load(span + 3)
    backpointers += tl.load(span + 4)
    first_result = tl.load(span + 5)

    pairs = tl.arange(0, WIDTH)
    previous_pairs = tl.maximum(pairs - 1, 0)
    has_token = pairs < target_count
    tokens = tl.load(targets + pairs, has_token, blank)
    may_skip = tokens != tl.gather(tokens, previous_pairs, 0)
    is_wildcard = tokens == _WILDCARD
    columns = tl.where(is_wildcard, blank, tokens)
    token_scores = tl.full((WIDTH,), FORBIDDEN, tl.float64)
    blank_scores = tl.where(pairs == 0, 0.0, token_scores)
    is_valid = pairs >= 0
    max_score = tl.full((), _MAX_SCORE, tl.float64)
    next_blank = tl.load(rows + blank)
    next_tokens = tl.load(rows + columns)
    for frame in range(frame_count):
        blank_emission = next_blank.to(tl.float64)
        emissions = next_tokens.to(tl.float64)
        next_row = rows + tl.minimum(frame + 1, frame_count - 1) * vocabulary_size
        next_blank = tl.load(next_row + blank)
        next_tokens = tl.load(next_row + columns)
        is_valid &= emissions < max_score  # The last pair has no token, and reads the blank.
        emissions = tl.where(has_token, tl.where(is_wildcard, 0.0, emissions), FORBIDDEN)

        previous = tl.where(pairs > 0, tl.gather(token_scores, previous_pairs, 0), FORBIDDEN)
        blank_moves = tl.where(blank_scores > previous, 0, 1)
        best_blanks = select_max(previous, blank_scores)
        entering = tl.where(may_skip, best_blanks, blank_scores)
        token_moves = tl.where(token_scores > entering, 0, tl.where(may_skip, 1 + blank_moves, 1))
        offsets = frame * (target_count + 1) + pairs
        tl.store(backpointers + offsets, blank_moves + 4 * token_moves, pairs <= target_count)
        blank_scores = best_blanks + blank_emission
        token_scores = select_max(entering, token_scores) + emissions

    last_token = reduce_max(tl.where(pairs == target_count - 1, token_scores, FORBIDDEN))
    last_blank = reduce_max(tl.where(pairs == target_count, blank_scores, FORBIDDEN))
    score = tl.where(
        tl.min(is_valid.to(tl.int32), 0) > 0, select_max(last_token, last_blank), FORBIDDEN
    )
    tl.store(scores + tl.program_id(0), score)
    state = tl.maximum(2 * target_count - (last_token >= last_blank).to(tl.int64), 0)
    tl.debug_barrier()
    for index in range(frame_count):
        frame = frame_count - 1 - index
        tl.store(states + first_result + frame, state)
        moves = tl.load(backpointers + frame * (target_count + 1) + state // 2).to(tl.int64)
        state = tl.maximum(state - tl.where(state % 2 == 1, moves // 4, moves % 4), 0)
    tl.debug_barrier()
    for start in range(0, frame_count, WIDTH):
        frames = start + pairs
        is_frame = frames < frame_count
        frame_states = tl.load(states + first_result + frames, is_frame, 0)
        frame_tokens = tl.load(targets + frame_states // 2, frame_states % 2 == 1, blank)
        is_scored = is_frame & (frame_tokens != _WILDCARD)
        row_offsets = frames.to(tl.int64) * vocabulary_size
        frame_emissions = tl.load(rows + row_offsets + frame_tokens, is_scored, 0.0)
        tl.store(frame_scores + first_result + frames, frame_emissions.to(tl.float64), is_frame)


def get_width(pair_count: int) -> int:
    """Return the ``WIDTH`` for which the kernel is compiled."""
    return max(triton.next_power_of_2(pair_count), _MIN_WIDTH)


def align_group(
    rows: Tensor, first_rows: IntArray, batch: Transcripts, indices: IntArray, width: int
) -> SearchResult:
    """Align the non-empty utterances at ``indices``, and return their results on the host.

    Args:
        rows: Contiguous ``(frames, vocabulary)`` log-probabilities on a device.
        first_rows: The first row of each utterance of the batch.
        batch: The transcripts of the batch.
        indices: The utterances to align.
        width: A result of ``get_width`` that holds each of their pairs.
    """
    frame_counts = np.diff(batch.frame_offsets)[indices]
    target_counts = np.diff(batch.target_offsets)[indices]
    cell_counts = frame_counts * (target_counts + 1)
    span_fields = [
        first_rows[indices],
        frame_counts,
        batch.target_offsets[indices],
        target_counts,
        np.cumsum(cell_counts) - cell_counts,
        np.cumsum(frame_counts) - frame_counts,
    ]
    spans = np.stack(span_fields, axis=1).ravel()
    integers = copy_to_device(np.concatenate([spans, batch.targets, [0]]), rows.device)
    frame_count = int(frame_counts.sum())
    states = rows.new_empty(frame_count, dtype=torch.int32)
    floats = rows.new_empty(frame_count + len(indices), dtype=torch.float64)
    align_kernel[(len(indices),)](
        rows,
        integers,
        integers[len(spans) :],
        rows.new_empty(int(cell_counts.sum()), dtype=torch.uint8),
        states,
        floats,
        floats[frame_count:],
        rows.shape[1],
        batch.blank,
        WIDTH=width,
        num_warps=min(max(width // _PAIRS_PER_WARP, 1), _MAX_WARPS),
        enable_fp_fusion=False,
    )
    host_floats = copy_to_host(floats)
    return SearchResult(copy_to_host(states), host_floats[:frame_count], host_floats[frame_count:])

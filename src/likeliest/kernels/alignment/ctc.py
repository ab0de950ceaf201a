"""The banded Viterbi recursion over a blank-interleaved transcript, with SIMD across targets.

A transcript of L targets has 2 L + 1 states. *Pair* k holds state 2 k, the blank before target k,
and state 2 k + 1, the target; pair L has only its blank. Before frame 0, state 0 scores 0. Then::

    blank[k] = max(token[k - 1], blank[k]) + scores[frame, blank]
    token[k] = max(token[k - 1], blank[k], token[k]) + scores[frame, targets[k]]

where the second line omits ``token[k - 1]`` if targets k - 1 and k are equal. A wildcard scores 0.
Each state takes one float64 addition per frame, and scores are never normalized.

Tie rule: the predecessor with the lowest state index wins, and at the last frame state 2 L - 1 wins
over state 2 L.

A path advances by at most one pair per frame. Pairs above the frame index are therefore
unreachable, and a pair n frames later depends only on the n pairs below it. Only the band between
those two bounds is computed. The backpointers of a pair take two bits per frame.
"""

import math
from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.alignment.matrices import (
    ADDRESS,
    COLUMN_STRIDE,
    ITEM_BYTES,
    ROW_STRIDE,
    load_float,
)
from likeliest.kernels.alignment.transcripts import WILDCARD
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.simd import LANES, gather, load, maximum, movemask, store

# A sum of smaller scores cannot overflow to +inf, which would give NaN when added to -inf.
MAX_SCORE = 1e290
# The ``(2, pairs)`` scores of the blanks and the tokens before frame 0. Omitted pairs score -inf.
START_SCORES = np.array([[0.0], [-math.inf]])

# The fixed entries of ``Workspace.emissions``. The blank's entry is the first that is loaded.
_WILDCARD_ENTRY = 0
_PADDING_ENTRY = 1
_BLANK_ENTRY = 2


class Window(NamedTuple):
    """A range of frames, and the range of pairs whose scores are required after the last frame."""

    first_frame: int
    stop_frame: int
    first_pair: int
    stop_pair: int


class Workspace(NamedTuple):
    """The scratch memory of one thread. A *slot* is a pair, counted from the window's base pair.

    Attributes:
        blank_scores: ``(slots,)``.
        token_scores: ``(LANES + slots,)``. Slot 0 is at ``LANES``, after a score of -inf.
        skip_weights: ``(slots,)``: -inf where the target equals the previous one, otherwise 0.
        emission_indices: ``(slots,)``: each target's entry in ``emissions``.
        emissions: The current frame's score for each distinct token.
        emission_offsets: The byte offset of each entry of ``emissions`` in a row of the matrix.
        token_entries: ``(vocabulary,)``: each token's entry in ``emissions``. It is all 0 between
            calls.
        backpointers: ``(frames * slots / LANES,)``, for each frame and vector. Bit n is set if the
            blank in lane n is its own predecessor, and bit ``LANES + n`` if the token is.
    """

    blank_scores: FloatArray
    token_scores: FloatArray
    skip_weights: FloatArray
    emission_indices: IntArray
    emissions: FloatArray
    emission_offsets: IntArray
    token_entries: IntArray
    backpointers: IntArray


def make_workspace(pair_count: int, vocabulary_size: int, cell_count: int) -> Workspace:
    """Allocate a workspace for windows that span at most ``pair_count`` pairs.

    ``cell_count`` is the maximum of ``frames * (pairs + LANES)`` over the windows whose
    backpointers are stored.
    """
    slot_count = pair_count + LANES
    entry_count = vocabulary_size + _BLANK_ENTRY
    return Workspace(
        np.empty(slot_count),
        np.empty(LANES + slot_count),
        np.empty(slot_count),
        np.empty(slot_count, np.uint32),
        np.empty(entry_count),
        np.empty(entry_count, np.int64),
        np.zeros(vocabulary_size, np.uint32),
        np.empty(cell_count // LANES, np.uint16),
    )


@inline
def _get_base_pair(window: Window) -> int:
    """Return the lowest pair on which the window's result depends."""
    return max(window.first_pair - (window.stop_frame - window.first_frame), 0)


@inline
def _count_vectors(window: Window) -> int:
    return (window.stop_pair - _get_base_pair(window) + LANES - 1) // LANES


@inline
def _initialize_slots(
    descriptor: IntArray,
    targets: IntArray,
    blank: int,
    window: Window,
    initial_scores: FloatArray,
    workspace: Workspace,
) -> int:
    """Fill the workspace for a window, and return the number of entries of ``emissions`` in use."""
    token_entries = workspace.token_entries
    workspace.emissions[_WILDCARD_ENTRY] = 0.0
    workspace.emissions[_PADDING_ENTRY] = -math.inf
    workspace.emission_offsets[_BLANK_ENTRY] = blank * descriptor[COLUMN_STRIDE]
    entry_count = _BLANK_ENTRY + 1
    for token in targets:
        if token != WILDCARD and token_entries[token] == 0:
            token_entries[token] = entry_count
            workspace.emission_offsets[entry_count] = token * descriptor[COLUMN_STRIDE]
            entry_count += 1

    base_pair = _get_base_pair(window)
    workspace.token_scores[LANES - 1] = -math.inf
    for slot in range(_count_vectors(window) * LANES):
        pair = base_pair + slot
        has_scores = pair < initial_scores.shape[1]
        workspace.blank_scores[slot] = initial_scores[0, pair] if has_scores else -math.inf
        workspace.token_scores[LANES + slot] = initial_scores[1, pair] if has_scores else -math.inf
        is_repeat = 0 < pair < len(targets) and targets[pair] == targets[pair - 1]
        workspace.skip_weights[slot] = -math.inf if is_repeat else 0.0
        if pair >= len(targets):
            workspace.emission_indices[slot] = _PADDING_ENTRY
        elif targets[pair] == WILDCARD:
            workspace.emission_indices[slot] = _WILDCARD_ENTRY
        else:
            workspace.emission_indices[slot] = token_entries[targets[pair]]

    for token in targets:
        if token != WILDCARD:
            token_entries[token] = 0
    return entry_count


@kernel
def sweep_window(
    descriptor: IntArray,
    targets: IntArray,
    blank: int,
    window: Window,
    initial_scores: FloatArray,
    workspace: Workspace,
) -> bool:
    """Advance ``initial_scores``, the scores of pairs from 0 on, through the frames of a window.

    The results are in the workspace's slots. Backpointers are stored unless the workspace has no
    memory for them.

    Returns:
        False if the blank or a target has a score that is NaN, or is not below ``MAX_SCORE``.
    """
    entry_count = _initialize_slots(descriptor, targets, blank, window, initial_scores, workspace)
    blank_scores = workspace.blank_scores
    token_scores = workspace.token_scores
    skip_weights = workspace.skip_weights
    emission_indices = workspace.emission_indices
    emissions = workspace.emissions
    emission_offsets = workspace.emission_offsets
    backpointers = workspace.backpointers
    item_bytes = descriptor[ITEM_BYTES]
    base_pair = _get_base_pair(window)
    vector_count = _count_vectors(window)

    for frame in range(window.first_frame, window.stop_frame):
        row_address = descriptor[ADDRESS] + frame * descriptor[ROW_STRIDE]
        for entry in range(np.uint64(_BLANK_ENTRY), np.uint64(entry_count)):
            emission = load_float(row_address + emission_offsets[entry], item_bytes)
            if not emission < MAX_SCORE:
                return False
            emissions[entry] = emission
        blank_emission = emissions[_BLANK_ENTRY]

        lowest_pair = max(window.first_pair - (window.stop_frame - 1 - frame), 0)
        highest_pair = min(window.stop_pair - 1, frame)
        lowest_vector = (lowest_pair - base_pair) // LANES
        highest_vector = (highest_pair - base_pair) // LANES
        row_offset = (frame - window.first_frame) * vector_count
        # In descending order, the slot below each vector still holds the previous frame's score.
        for vector in range(highest_vector, lowest_vector - 1, -1):
            slot = vector * LANES
            previous_tokens = load(token_scores, LANES + slot - 1, LANES)
            tokens = load(token_scores, LANES + slot, LANES)
            blanks = load(blank_scores, slot, LANES)
            entering = maximum(blanks, previous_tokens + load(skip_weights, slot, LANES))
            token_emissions = gather(emissions, 0, emission_indices, slot)
            store(blank_scores, slot, maximum(blanks, previous_tokens) + blank_emission)
            store(token_scores, LANES + slot, maximum(tokens, entering) + token_emissions)
            if len(backpointers):
                backpointers[np.uint64(row_offset + vector)] = (
                    movemask(blanks > previous_tokens) | movemask(tokens > entering) << LANES
                )
    return True


@kernel
def trace_back(
    descriptor: IntArray,
    targets: IntArray,
    blank: int,
    window: Window,
    workspace: Workspace,
    state: int,
    states: IntArray,
    frame_scores: FloatArray,
) -> int:
    """Follow the backpointers of a swept window from ``state``, and return the state before it.

    Each frame's state and emission score are written to ``states`` and ``frame_scores``.
    """
    base_pair = _get_base_pair(window)
    vector_count = _count_vectors(window)
    for frame in range(window.stop_frame - 1, window.first_frame - 1, -1):
        pair = state >> 1
        is_token = state & 1
        token = targets[pair] if is_token else blank
        states[frame] = state
        if token == WILDCARD:
            frame_scores[frame] = 0.0
        else:
            offset = frame * descriptor[ROW_STRIDE] + token * descriptor[COLUMN_STRIDE]
            frame_scores[frame] = load_float(descriptor[ADDRESS] + offset, descriptor[ITEM_BYTES])

        slot = pair - base_pair
        index = (frame - window.first_frame) * vector_count + slot // LANES
        bits = int(workspace.backpointers[index]) >> slot % LANES
        is_blank_self_loop = bits & 1
        if not is_token:
            state -= 1 - is_blank_self_loop
        elif not bits >> LANES & 1:
            state -= 1 if is_blank_self_loop or workspace.skip_weights[slot] < 0 else 2
    return state


@kernel
def align_utterances(
    descriptors: IntArray,
    first_utterance: int,
    frame_offsets: IntArray,
    targets: IntArray,
    target_offsets: IntArray,
    blank: int,
    start_scores: FloatArray,
    workspace: Workspace,
    states: IntArray,
    frame_scores: FloatArray,
    scores: FloatArray,
) -> bool:
    """Align consecutive utterances of a batch, one for each descriptor, each as a single window.

    Returns:
        False after the first utterance that fails. Its score is NaN if its input is invalid, and
        -inf if it has no alignment.
    """
    for index in range(len(descriptors)):
        utterance = first_utterance + index
        first_frame = frame_offsets[utterance]
        stop_frame = frame_offsets[utterance + 1]
        transcript = targets[target_offsets[utterance] : target_offsets[utterance + 1]]
        last_pair = len(transcript)
        window = Window(0, stop_frame - first_frame, max(last_pair - 1, 0), last_pair + 1)
        if not sweep_window(descriptors[index], transcript, blank, window, start_scores, workspace):
            scores[utterance] = math.nan
            return False
        # Every target has a frame, so the base pair is 0.
        token_score = workspace.token_scores[LANES + last_pair - 1]
        blank_score = workspace.blank_scores[last_pair]
        scores[utterance] = max(token_score, blank_score)
        if scores[utterance] == -math.inf:
            return False
        trace_back(
            descriptors[index],
            transcript,
            blank,
            window,
            workspace,
            2 * last_pair - (token_score >= blank_score),
            states[first_frame:stop_frame],
            frame_scores[first_frame:stop_frame],
        )
    return True

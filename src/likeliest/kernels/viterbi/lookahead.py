"""The best path through a window of steps, from a state that is already committed.

A window is searched backwards, which yields a *policy*: the best next state for every state at
every step. A policy does not depend on the committed state, so the windows of eight consecutive
commits can be searched in SIMD lanes before any of those states is known.

A ``backward_block`` has reversed transitions, and one row of its score table for each step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.layouts import BatchedTransitions, Block
from likeliest.kernels.simd import (
    LANES,
    broadcast,
    extract_lane,
    load,
    maximum,
    reduce_max,
    store,
    where,
)
from likeliest.kernels.viterbi import simd_batch, simd_states
from likeliest.kernels.viterbi.transition_lookup import (
    TransitionsBySource,
    find_best_successor,
    get_transition_weight,
)

# In place of the last committed state, at the start of a path.
NO_STATE = -1
# In place of a ``scored_length``: each window scores exactly the steps that it commits.
SCORE_COMMITTED_ONLY = 0

# Rows copied together, so that both their source and their destination stay in the cache.
_COPY_TILE_ROWS = 64


class Window(NamedTuple):
    """The position and the objective of a window.

    Attributes:
        start: Its first row.
        length: Its number of steps.
        scored_length: Step j counts ``discount ** j`` if ``j < scored_length``. The later steps
            need only be feasible.
        commit_length: The number of its first steps whose states are committed.
    """

    start: int
    length: int
    scored_length: int
    commit_length: int
    discount: float


class WindowWorkspace(NamedTuple):
    """Scratch for searching one window.

    Attributes:
        scratch: Rows of scores for the backward pass.
        policy: ``(commit_length + 1 or more, padded states, 1)``. Row j has the best state at step
            j for each state at step j - 1; row ``commit_length`` absorbs all later steps.
    """

    scratch: FloatArray
    policy: IntArray


class BatchedWindowWorkspace(NamedTuple):
    """The inputs and the scratch for searching one window in each SIMD lane.

    Attributes:
        starts: ``(lanes,)``; the first row of each window.
        commit_lengths: ``(lanes,)``; read only for ``SCORE_COMMITTED_ONLY``.
        final_scores: ``(states * lanes,)``; the scores of each window's last state.
        offsets: ``(lanes,)`` scratch for positions in a table.
        scratch: Rows of scores for the backward pass.
    """

    starts: IntArray
    commit_lengths: IntArray
    final_scores: FloatArray
    offsets: IntArray
    scratch: FloatArray


def make_window_workspace(
    padded_state_count: int,
    max_commit_length: int,
    backpointer_dtype: DTypeLike,
    allocate_array: Callable[[tuple[int, ...], DTypeLike], IntArray] = np.empty,
) -> WindowWorkspace:
    """Allocate the scratch for windows that commit at most ``max_commit_length`` steps."""
    return WindowWorkspace(
        scratch=np.empty(simd_states.get_workspace_size(padded_state_count)),
        policy=allocate_array((max_commit_length + 1, padded_state_count, 1), backpointer_dtype),
    )


def make_batched_window_workspace(block: Block, state_count: int) -> BatchedWindowWorkspace:
    """Allocate the workspace for windows of ``block``, with final scores of 0."""
    return BatchedWindowWorkspace(
        starts=np.empty(LANES, np.int64),
        commit_lengths=np.empty(LANES, np.int64),
        final_scores=np.zeros(state_count * LANES),
        offsets=np.empty(LANES, np.int64),
        scratch=simd_batch.make_batched_workspace(len(block.emission_indices), block),
    )


@inline
def copy_emission_scores_inline(
    block: Block, start: int, stop: int, table: FloatArray, table_row: int
) -> None:
    """Implement ``copy_emission_scores`` for other kernels."""
    width = len(block.emission_indices)
    for tile_start in range(start, stop, _COPY_TILE_ROWS):
        for state in range(0, width, LANES):
            for row in range(tile_start, min(tile_start + _COPY_TILE_ROWS, stop)):
                offset = np.int64(block.row_indices[np.uint64(row)]) * block.score_table.shape[1]
                scores = simd_states.gather_or_load(
                    block.score_table, offset, block.emission_indices, state
                )
                store(table, (table_row + row - start) * width + state, scores)


@kernel
def copy_emission_scores(
    block: Block, start: int, stop: int, table: FloatArray, table_row: int
) -> None:
    """Copy rows ``start`` to ``stop`` of a block to a ``(rows, padded states)`` table."""
    copy_emission_scores_inline(block, start, stop, table, table_row)


@inline
def search_window(
    backward_block: Block,
    transitions: TransitionsBySource,
    window: Window,
    last_state: int,
    initial_scores: FloatArray,
    final_scores: FloatArray,
    workspace: WindowWorkspace,
    path: IntArray,
) -> bool:
    """Write the committed states of the window's best path to ``path``; False if there is none.

    The path continues from ``last_state`` or, if that is ``NO_STATE``, begins with
    ``initial_scores``. ``final_scores`` scores its last state. The lowest state wins a tie.
    """
    scratch, policy = workspace
    width = len(backward_block.emission_indices)
    start = window.start
    # The best score of the rest of the window from each state, with and without its emission.
    scores = simd_states.get_workspace_row(scratch, 0, width)
    future_scores = simd_states.get_workspace_row(scratch, 1, width)
    temporary = simd_states.get_workspace_row(scratch, 2, width)
    simd_states.copy_scores(final_scores, future_scores)
    for step in range(window.length - 1, -1, -1):
        max_score = simd_states.add_emissions_and_normalize(
            backward_block, start + step, future_scores, temporary, scores, False
        )
        if not max_score > -np.inf:
            return False
        if step:
            policy_offset = min(step, window.commit_length) * width
            simd_states.apply_transitions(
                backward_block.transitions,
                start + step,
                scores,
                future_scores,
                temporary,
                policy,
                policy_offset,
            )
            for state in range(0, width, LANES):
                future = load(future_scores, state, LANES) * window.discount
                if step == window.scored_length:
                    future = where(future > -np.inf, 0.0, future)
                store(future_scores, state, future)
    best_score = -np.inf
    first_state = 0
    if last_state == NO_STATE:
        for state in range(width):
            if initial_scores[state] + scores[state] > best_score:
                best_score = initial_scores[state] + scores[state]
                first_state = state
    else:
        best_score, first_state = find_best_successor(transitions, start, last_state, scores)
    path[start] = first_state
    for step in range(1, window.commit_length):
        path[start + step] = policy[step, path[start + step - 1], 0]
    return best_score > -np.inf


@kernel
def search_windows(
    backward_block: Block,
    transitions: TransitionsBySource,
    template: Window,
    bounds: IntArray,
    last_state: int,
    initial_scores: FloatArray,
    final_scores: FloatArray,
    workspace: WindowWorkspace,
    path: IntArray,
) -> int:
    """Fill each ``path[bounds[n]:bounds[n + 1]]`` from a window that starts at ``bounds[n]``.

    The windows take their length and objective from ``template``. Returns the first row that got
    no state, which is ``bounds[-1]`` unless a window has no path.
    """
    for index in range(len(bounds) - 1):
        commit_length = bounds[index + 1] - bounds[index]
        scored_length = template.scored_length
        if scored_length == SCORE_COMMITTED_ONLY:
            scored_length = commit_length
        window = Window(
            bounds[index], template.length, scored_length, commit_length, template.discount
        )
        if not search_window(
            backward_block,
            transitions,
            window,
            last_state,
            initial_scores,
            final_scores,
            workspace,
            path,
        ):
            return window.start
        last_state = path[bounds[index + 1] - 1]
    return int(bounds[-1])


@inline
def compute_lane_policies(
    transposed: BatchedTransitions,
    block: Block,
    template: Window,
    workspace: BatchedWindowWorkspace,
    policies: IntArray,
    policy_offset: int,
) -> None:
    """Search one window in each lane, for every possible last committed state.

    Writes a ``(commit_length, policy width, lanes)`` policy at flat index ``policy_offset`` of
    ``policies``. In its first row, a state without a path gets the largest value of the dtype. If
    ``commit_length`` is 1, the windows must start at consecutive rows.
    """
    starts, commit_lengths, final_scores, offsets, scratch = workspace
    state_count = len(transposed.unrolled) or len(final_scores) // LANES
    policy_row_size = policies.shape[-2] * LANES
    table_width = block.score_table.shape[1]
    scores, future_scores, emissions = simd_batch.split_workspace(
        transposed, block, state_count, scratch
    )
    for state in range(state_count):
        store(future_scores, state * LANES, load(final_scores, state * LANES, LANES))
    for step in range(template.length - 1, -1, -1):
        if template.commit_length == 1 and step < template.length - 1:
            simd_batch.load_previous_emissions(
                transposed, block.score_table, starts[0] + step, emissions
            )
        else:
            store(offsets, 0, (load(starts, 0, LANES) + step) * table_width)
            simd_batch.load_emissions(transposed, block, offsets, emissions)
        simd_batch.add_emissions_and_normalize(
            transposed, block, future_scores, emissions, scores, False
        )
        if step < template.commit_length:
            row_offset = policy_offset + step * policy_row_size
            simd_batch.apply_transitions(
                transposed, scores, future_scores, policies, row_offset, True
            )
        else:  # A product without backpointers costs half as much.
            simd_batch.apply_transitions(
                transposed, scores, future_scores, policies, policy_offset, False
            )
        if template.discount != 1:
            for state in range(state_count):
                future = load(future_scores, state * LANES, LANES)
                store(future_scores, state * LANES, future * template.discount)
        if template.scored_length == SCORE_COMMITTED_ONLY:
            keeps_scores = load(commit_lengths, 0, LANES) != step
            for state in range(state_count):
                future = load(future_scores, state * LANES, LANES)
                feasibility = where(future > -np.inf, 0.0, future)
                store(future_scores, state * LANES, where(keeps_scores, future, feasibility))
    for state in range(state_count):
        offset = policy_offset + state * LANES
        has_path = load(future_scores, state * LANES, LANES) > -np.inf
        store(
            policies, offset, where(has_path, load(policies, offset, LANES), broadcast(-1, LANES))
        )


@kernel
def compute_policies(
    transposed: BatchedTransitions,
    block: Block,
    template: Window,
    bounds: IntArray,
    workspace: BatchedWindowWorkspace,
    policies: IntArray,
) -> None:
    """Fill ``(groups, commit_length, policy width, lanes)`` policies for the windows at ``bounds``.

    Window n is in lane ``n % LANES`` of group ``n // LANES``.
    """
    for group in range(len(policies)):
        first_window = group * LANES
        if first_window + LANES < len(bounds):
            starts = load(bounds, first_window, LANES)
            store(workspace.starts, 0, starts)
            store(workspace.commit_lengths, 0, load(bounds, first_window + 1, LANES) - starts)
        else:
            for lane in range(LANES):
                index = min(first_window + lane, len(bounds) - 2)
                workspace.starts[lane] = bounds[index]
                workspace.commit_lengths[lane] = bounds[index + 1] - bounds[index]
        policy_offset = group * policies[0].size
        compute_lane_policies(transposed, block, template, workspace, policies, policy_offset)


@kernel
def apply_policies(
    policies: IntArray,
    bounds: IntArray,
    emission_scores: FloatArray,
    transitions: TransitionsBySource,
    last_state: int,
    path: IntArray,
) -> tuple[int, float, float]:
    """Fill ``path`` from the result of ``compute_policies``, starting after ``last_state``.

    Scoring each step here overlaps with the next lookup. Returns the first row that got no state,
    and the score of the rows before it with its compensation.
    """
    _, commit_length, policy_width, _ = policies.shape
    policy_row_size = policy_width * LANES
    total = compensation = 0.0
    for index in range(len(bounds) - 1):
        offset = index // LANES * commit_length * policy_row_size + index % LANES
        for row in range(bounds[index], bounds[index + 1]):
            state = extract_lane(load(policies, offset + last_state * LANES, 1), 0)
            if state >= policy_width:
                return row, total, compensation
            weight = get_transition_weight(transitions, row, last_state, state)
            reward = weight + emission_scores[np.uint64(row), np.uint64(state)]
            total, compensation = simd_states.add_compensated(total, compensation, reward)
            path[np.uint64(row)] = state
            last_state = state
            offset += policy_row_size
    return int(bounds[-1]), total, compensation


@inline
def score_path_inline(
    emission_scores: FloatArray,
    transitions: TransitionsBySource,
    last_state: int,
    initial_scores: FloatArray,
    path: IntArray,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Implement ``score_path`` for other kernels."""
    total = compensation = 0.0
    for row in range(start, stop):
        state = path[np.uint64(row)]
        if last_state == NO_STATE:
            weight = initial_scores[state]
        else:
            weight = get_transition_weight(transitions, row, last_state, state)
        reward = weight + emission_scores[np.uint64(row), np.uint64(state)]
        total, compensation = simd_states.add_compensated(total, compensation, reward)
        last_state = state
    return total, compensation


@kernel
def score_path(
    emission_scores: FloatArray,
    transitions: TransitionsBySource,
    last_state: int,
    initial_scores: FloatArray,
    path: IntArray,
    start: int,
    stop: int,
) -> tuple[float, float]:
    """Return the score of ``path[start:stop]`` after ``last_state``, and its compensation."""
    return score_path_inline(
        emission_scores, transitions, last_state, initial_scores, path, start, stop
    )


@kernel
def find_max_incoming_weights(
    transitions: CsrTransitions,
    start: int,
    history_lengths: IntArray,
    path_length: int,
    order: int,
    maxima: FloatArray,
) -> None:
    """Set ``maxima[i, j]`` to the largest weight of a transition into state j at row start + i.

    ``path_length`` steps of the path precede row ``start``. A source counts only if its element of
    ``history_lengths`` is the number of preceding steps, capped at ``order``.
    """
    for index in range(len(maxima)):
        for target in range(maxima.shape[1]):
            maxima[index, target] = -np.inf
        history_length = min(path_length + index, order)
        for source in range(len(history_lengths)):
            if history_lengths[source] != history_length:
                continue
            list_index = (start + index) * transitions.per_step + source
            for edge in range(transitions.offsets[list_index], transitions.offsets[list_index + 1]):
                target = transitions.targets[edge]
                maxima[index, target] = max(maxima[index, target], transitions.weights[edge])


@kernel
def find_reset_points(
    emission_scores: FloatArray, max_weights: FloatArray, latency: int, stop: int, bounds: IntArray
) -> int:
    """Append to ``bounds[:1]`` the ends of the Peek Reset phases whose windows precede ``stop``.

    ``max_weights[i]`` has the largest transition weight into each state at row ``bounds[0] + i``,
    and its last row holds for all later rows. Returns the number of phases.
    """
    width = max_weights.shape[1]
    first_row = reset_row = bounds[0]
    phase_count = 0
    while reset_row + latency < stop:
        first_candidate = reset_row + latency // 2 + 1
        last_candidate = reset_row + latency
        reset_row = last_candidate
        if first_candidate < last_candidate:
            min_reward = np.inf
            for row in range(first_candidate, last_candidate + 1):
                weight_row = min(row - first_row, len(max_weights) - 1)
                max_rewards = broadcast(-np.inf, LANES)
                for state in range(0, width, LANES):
                    emissions = load(emission_scores, row * width + state, LANES)
                    weights = load(max_weights, weight_row * width + state, LANES)
                    max_rewards = maximum(emissions + weights, max_rewards)
                reward = reduce_max(max_rewards)
                # Conditional expressions compile to selects; this branch would be unpredictable.
                reset_row = row if reward < min_reward else reset_row
                min_reward = reward if reward < min_reward else min_reward
        phase_count += 1
        bounds[phase_count] = reset_row
    return phase_count

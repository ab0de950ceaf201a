"""The banded Viterbi recursion for left-to-right models, in a diagonal (DIA) layout.

The forward pass visits only the band of reachable states, and stores no backpointers. It does the
same float operations on each state as ``simd_states``, and records the two amounts that normalize
each step. The backward pass subtracts those again, so it reproduces the same bits while visiting
only the states that can lead to a known later state.

A score vector has ``margin`` elements of -inf before state 0, so that no source index is negative.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.layouts import Edges
from likeliest.kernels.simd import (
    LANES,
    Vector,
    broadcast,
    load,
    maximum,
    reduce_max,
    store,
    where,
)
from likeliest.kernels.viterbi.products import gather_or_load


class Diagonals(NamedTuple):
    """Transitions from state ``target - jumps[d]`` to state ``target``.

    Attributes:
        jumps: ``(diagonals,)`` in descending order, so that the sources ascend.
        weights: ``(padded states / LANES, diagonals, LANES)``, with -inf for no transition.
    """

    jumps: IntArray
    weights: FloatArray


class Emissions(NamedTuple):
    """The fields of a ``Block`` without its transitions, whose type would multiply the kernels."""

    emission_indices: IntArray
    score_table: FloatArray
    row_indices: IntArray


class Workspace(NamedTuple):
    """The state of one sequence.

    Attributes:
        scores: ``(margin + padded states,)`` normalized scores.
        predicted_scores: ``(padded states,)`` scratch.
        emission_scores: ``(padded states,)`` scratch.
        normalizers: ``(steps, 2)``: each step's maximum and residual maximum.
    """

    scores: FloatArray
    predicted_scores: FloatArray
    emission_scores: FloatArray
    normalizers: FloatArray


def make_diagonals(edges: Edges, jumps: IntArray, padded_state_count: int) -> Diagonals:
    """Build the layout, given the distinct values of ``target - source`` in ascending order."""
    weights = np.full((padded_state_count // LANES, len(jumps), LANES), -np.inf)
    diagonals = len(jumps) - 1 - np.searchsorted(jumps, edges.targets - edges.sources)
    weights[edges.targets // LANES, diagonals, edges.targets % LANES] = edges.weights
    return Diagonals(jumps[::-1].astype(np.int64), weights)


@inline
def _predict_vector(
    diagonals: Diagonals, scores: FloatArray, margin: int, state: int
) -> tuple[Vector, Vector]:
    """Return the best incoming scores of ``LANES`` targets, and the diagonals that give them."""
    best_scores = broadcast(-np.inf, LANES)
    best_diagonals = broadcast(0, LANES)
    diagonal_count = len(diagonals.jumps)
    for diagonal in range(diagonal_count):
        sources = load(scores, margin + state - diagonals.jumps[diagonal], LANES)
        offset = state * diagonal_count + diagonal * LANES
        candidates = sources + load(diagonals.weights, offset, LANES)
        best_diagonals = where(candidates > best_scores, diagonal, best_diagonals)
        best_scores = maximum(candidates, best_scores)
    return best_scores, best_diagonals


@kernel
def advance_band(
    diagonals: Diagonals, emissions: Emissions, first_step: int, workspace: Workspace
) -> bool:
    """Advance the scores through a block, and return False if some step has no reachable state."""
    scores, predicted_scores, emission_scores, normalizers = workspace
    emission_indices, score_table, row_indices = emissions
    state_count = len(predicted_scores)
    margin = len(scores) - state_count
    start = 0
    stop = state_count
    for row in range(len(row_indices)):
        step = first_step + row
        while start < stop and reduce_max(load(scores, margin + start, LANES)) == -np.inf:
            start += LANES
        while start < stop and reduce_max(load(scores, margin + stop - LANES, LANES)) == -np.inf:
            stop -= LANES
        stop = min(stop + margin, state_count)

        row_offset = np.int64(row_indices[row]) * score_table.shape[1]
        lane_maxima = broadcast(-np.inf, LANES)
        for state in range(start, stop, LANES):
            if step:
                predicted, _ = _predict_vector(diagonals, scores, margin, state)
            else:
                predicted = load(scores, margin + state, LANES)
            emission = gather_or_load(score_table, row_offset, emission_indices, state)
            store(predicted_scores, state, predicted)
            store(emission_scores, state, emission)
            lane_maxima = maximum(predicted + emission, lane_maxima)
        max_score = reduce_max(lane_maxima)
        lane_maxima = broadcast(-np.inf, LANES)
        for state in range(start, stop, LANES):
            emission = load(emission_scores, state, LANES)
            score = load(predicted_scores, state, LANES) + (emission - max_score)
            store(scores, margin + state, score)
            lane_maxima = maximum(score, lane_maxima)
        residual_max = reduce_max(lane_maxima)
        if not max_score + residual_max > -np.inf:  # The negation also catches NaN.
            return False
        if residual_max != 0:
            for index in range(margin + start, margin + stop, LANES):
                store(scores, index, load(scores, index, LANES) - residual_max)
        normalizers[step, 0] = max_score
        normalizers[step, 1] = residual_max
    return True


@kernel
def recompute_backpointers(
    diagonals: Diagonals,
    emissions: Emissions,
    first_step: int,
    workspace: Workspace,
    last_step: int,
    last_state: int,
    backpointers: IntArray,
) -> None:
    """Advance through a block the scores of the states that can reach ``last_state`` in time.

    ``backpointers`` is uint8, and receives diagonal indices. Its last row is ``last_step``, and its
    last ``LANES`` columns are the vector that holds ``last_state``.
    """
    scores, predicted_scores, _, normalizers = workspace
    emission_indices, score_table, row_indices = emissions
    margin = len(scores) - len(predicted_scores)
    last_vector = last_state // LANES * LANES
    row_count, column_count = backpointers.shape
    for row in range(len(row_indices)):
        step = first_step + row
        lowest_state = max(last_state - diagonals.jumps[0] * (last_step - step), 0)
        row_offset = np.int64(row_indices[row]) * score_table.shape[1]
        last_offset = (row_count - (last_step - step)) * column_count - LANES
        max_score = normalizers[step, 0]
        residual_max = normalizers[step, 1]
        # In descending order, the states below each vector still hold the previous step's scores.
        for state in range(last_vector, lowest_state - LANES, -LANES):
            predicted, best_diagonals = _predict_vector(diagonals, scores, margin, state)
            if not step:
                predicted = load(scores, margin + state, LANES)
            emission = gather_or_load(score_table, row_offset, emission_indices, state)
            store(scores, margin + state, predicted + (emission - max_score) - residual_max)
            store(backpointers, last_offset - (last_vector - state), best_diagonals)


@kernel
def trace_diagonals(jumps: IntArray, backpointers: IntArray, state: int, path: IntArray) -> int:
    """Fill ``path`` backwards from ``state``, and return the state at the step before it."""
    first_column_state = state // LANES * LANES + LANES - backpointers.shape[1]
    for row in range(len(path) - 1, -1, -1):
        path[row] = state
        state -= jumps[backpointers[row, state - first_column_state]]
    return state

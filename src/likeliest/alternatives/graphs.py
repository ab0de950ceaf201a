"""The paths of one sequence as a ``PathGraph``, for any model."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.offline import decode_offline
from likeliest.decoding.options import DEFAULT_MEMORY_LIMIT, make_decoder_options
from likeliest.errors import ObservationError, TooLargeError, make_infeasible_error
from likeliest.kernels import path_graph
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.forward_backward import log_space_simd
from likeliest.kernels.layouts import Block, make_offsets
from likeliest.kernels.path_graph import PathGraph
from likeliest.kernels.simd import make_aligned_array, pad_count
from likeliest.kernels.viterbi import simd_states
from likeliest.models.padding import pad_block
from likeliest.models.score_source import ScoreSource
from likeliest.networks.dynamic import DynamicNetwork

_SCORE_BYTES = 8
_PEAK_EDGE_BYTES = 64  # 12 are stored, and the rest are needed while sorting.


class SequenceGraph(NamedTuple):
    """A graph of all paths of a non-empty sequence, of which at least one exists.

    Attributes:
        graph: The graph.
        best_score: The score of the best path, if the graph holds maxima.
        map_edges: Converts a path's ``(layers,)`` edges to the model's states.
    """

    graph: PathGraph
    best_score: float
    map_edges: Callable[[IntArray], NDArray[Any]]


class _EdgeLists:
    """Collects matrices of edges, each in the next unused rows."""

    def __init__(self) -> None:
        self.row_count = 0
        self.edge_count = 0
        self._parts: list[tuple[NDArray[Any], ...]] = []

    def add_matrix(
        self, target_count: int, targets: IntArray, sources: IntArray, weights: FloatArray
    ) -> int:
        """Add edges in the order in which they win a tie, and return their first row."""
        first_row = self.row_count
        self._parts.append((targets.astype(np.int64) + first_row, sources, weights))
        self.row_count += target_count
        self.edge_count += len(targets)
        return first_row

    def make_graph(self, first_rows: IntArray, scores: FloatArray) -> tuple[PathGraph, IntArray]:
        """Return the graph, and the index at which each of its edges was added."""
        rows, sources, weights = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.argsort(rows, kind="stable")
        offsets = make_offsets(np.bincount(rows, minlength=self.row_count))
        graph = PathGraph(
            first_rows, offsets, sources[order].astype(np.int32), weights[order], scores
        )
        return graph, order


def make_sequence_graph(source: ScoreSource, memory_limit: int, *, is_sum: bool) -> SequenceGraph:
    """Run the forward pass, with log-sums if ``is_sum`` and otherwise with maxima.

    Raises:
        ImpossibleError: No path explains the observations.
        TooLargeError: The graph needs more than ``memory_limit`` bytes.
    """
    if isinstance(source.model, DynamicNetwork):
        return _make_network_graph(source.model, source, memory_limit, is_sum=is_sum)
    return _make_chain_graph(source, memory_limit, is_sum=is_sum)


def check_graph_size(byte_count: int, memory_limit: int) -> None:
    """Raise ``TooLargeError`` if ``byte_count`` exceeds ``memory_limit``."""
    if byte_count > memory_limit:
        raise TooLargeError(
            f"the paths and their scores need at least {byte_count:,} bytes, but memory_limit is "
            f"{memory_limit:,}; raise it, lower n, or pass a shorter sequence"
        )


def _make_chain_graph(source: ScoreSource, memory_limit: int, *, is_sum: bool) -> SequenceGraph:
    """Make a layer for each step: the edges out of its states, or the final scores at the last."""
    model = source.model
    trellis = model.trellis
    step_count = source.step_count
    width = max(trellis.padded_state_count, pad_count(model.get_max_state_count(source.values)))
    boundary = trellis.get_boundary_scores(width)
    score_bytes = step_count * width * _SCORE_BYTES
    check_graph_size(score_bytes, memory_limit)
    stored_scores = np.empty((step_count, width))
    scores = make_aligned_array(width, 0.0)
    scores[:] = boundary.initial_scores
    edge_lists = _EdgeLists()
    increments = []
    block_steps = model.get_max_block_steps()
    for start in range(0, step_count, block_steps):
        stop = min(start + block_steps, step_count)
        block = pad_block(source.score_block(start, stop), width)
        if start == 0 or not trellis.is_time_invariant:
            transitions = trellis.get_csr_transitions(block.transitions, 0, stop - start, width)
            _add_transitions(edge_lists, transitions, width)
            check_graph_size(score_bytes + edge_lists.edge_count * _PEAK_EDGE_BYTES, memory_limit)
        if is_sum:
            block = model.make_sum_product_block(block, start == 0)
        run_forward = _store_log_sums if is_sum else partial(_store_maxima, source)
        feasible_count, *sums = run_forward(block, start == 0, scores, stored_scores[start:stop])
        if start + feasible_count < stop:
            raise make_infeasible_error(start + feasible_count, dead_end=False)
        increments += sums

    last_states = boundary.tie_order
    final_scores = boundary.final_scores[last_states]
    last_score = float((scores[last_states] + final_scores).max())
    if last_score == -np.inf:
        raise make_infeasible_error(step_count - 1, dead_end=False, at_end=True)
    if not math.isfinite(sum(increments)):
        raise ObservationError("the path's score overflows by this step", step_count - 1)
    first_rows = np.arange(1, step_count + 1) * (0 if trellis.is_time_invariant else width)
    first_rows[-1] = edge_lists.add_matrix(1, np.zeros_like(last_states), last_states, final_scores)
    graph, _ = edge_lists.make_graph(first_rows, stored_scores)

    def map_edges(edges: IntArray) -> NDArray[Any]:
        states = graph.sources[edges]
        if state_mapper := model.make_state_mapper():
            state_mapper.record_observations(source.values)
            return state_mapper.map_states(states, final=True)
        return states

    return SequenceGraph(graph, math.fsum([*increments, last_score]), map_edges)


def _add_transitions(edge_lists: _EdgeLists, transitions: CsrTransitions, width: int) -> None:
    """Add ``width`` rows for each step of a block, or once if the steps share their transitions."""
    row_count = len(transitions.offsets) - 1
    rows = np.repeat(np.arange(row_count), np.diff(transitions.offsets))
    sources = rows % width
    targets = rows - sources + transitions.targets
    edge_lists.add_matrix(max(row_count, width), targets, sources, transitions.weights)


def _store_maxima(
    source: ScoreSource,
    block: Block,
    is_first_step: bool,
    scores: FloatArray,
    stored_scores: FloatArray,
) -> tuple[int, float, float]:
    workspace = np.empty(simd_states.get_workspace_size(len(scores)))
    backpointers = np.empty((1, len(scores), 1), source.model.trellis.backpointer_dtype)
    return path_graph.store_viterbi_scores(
        block, is_first_step, scores, workspace, backpointers, stored_scores
    )


def _store_log_sums(
    block: Block, is_first_step: bool, scores: FloatArray, stored_scores: FloatArray
) -> tuple[int, float, float]:
    forward_scores = log_space_simd.make_forward_scores(*stored_scores.shape)
    workspace = log_space_simd.make_workspace(len(scores))
    result = log_space_simd.run_forward(block, is_first_step, scores, workspace, forward_scores)
    stored_scores[:-1] = forward_scores.source_scores[1:]
    stored_scores[-1] = scores
    return result


def _make_network_graph(
    model: DynamicNetwork, source: ScoreSource, memory_limit: int, *, is_sum: bool
) -> SequenceGraph:
    """Make a layer for each variable at each step. An edge sets that variable's state.

    The interface's states alone would not do, because paths may differ in other variables only.
    """
    evidence = np.asarray(source.values)
    step_count, variable_count = evidence.shape
    options = make_decoder_options(model, 1, "error", DEFAULT_MEMORY_LIMIT, None, None)
    best_score = decode_offline(model, evidence, options).score
    edge_lists = _EdgeLists()
    edge_states = []
    first_rows = np.empty(evidence.shape, np.int64)
    target_counts = np.empty(evidence.shape, np.int64)
    variables = np.empty(evidence.shape, np.int64)
    for steps, schedule in ((np.s_[:1], model.initial_schedule), (np.s_[1:], model.schedule)):
        for stage, (variable, target_count, state_edges) in enumerate(schedule.iterate_factors()):
            # The unobserved variable's matrix comes first, and then one for each observed state.
            matrices = [list(enumerate(state_edges)), *([item] for item in enumerate(state_edges))]
            first_rows[steps, stage] = (
                edge_lists.row_count + (evidence[steps, variable] + 1) * target_count
            )
            target_counts[steps, stage] = target_count
            variables[steps, stage] = variable
            for matrix in matrices:
                parts = [(edges.targets, edges.sources, edges.weights) for _, edges in matrix]
                edge_lists.add_matrix(target_count, *map(np.concatenate, zip(*parts, strict=True)))
                edge_states += [np.full(len(edges.targets), state) for state, edges in matrix]

    last_states = np.arange(model.trellis.state_count)
    last_row = edge_lists.add_matrix(1, last_states * 0, last_states, np.zeros(len(last_states)))
    shape = (evidence.size + 1, int(target_counts.max()))
    check_graph_size(math.prod(shape) * _SCORE_BYTES, memory_limit)
    scores = np.full(shape, -np.inf)
    scores[0, 0] = 0
    graph, order = edge_lists.make_graph(np.append(first_rows, last_row), scores)
    path_graph.compute_source_scores(graph, target_counts.ravel(), is_sum)
    state_by_edge = np.concatenate([*edge_states, last_states])[order]

    def map_edges(edges: IntArray) -> IntArray:
        states = np.empty((step_count, variable_count), np.int32)
        np.put_along_axis(states, variables, state_by_edge[edges[:-1]].reshape(states.shape), 1)
        return states

    return SequenceGraph(graph, best_score, map_edges)

"""Kernels that search or sample backwards through a layered graph with stored forward scores."""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import kernel
from likeliest.kernels.layouts import Block
from likeliest.kernels.viterbi import simd_states


class PathGraph(NamedTuple):
    """A graph in layers of edges, listed by target. A path takes one edge from each layer.

    The sources of a layer are the targets of the previous one, and the last layer's only target
    is 0. Layers may share rows, and two edges may join the same nodes.

    Attributes:
        first_rows: ``(layers,)``. The edges into target j of layer l are row ``first_rows[l] + j``.
        offsets: ``(rows + 1,)``. Row r has the edges from offset r to offset r + 1, in the order
            in which they win a tie.
        sources: ``(edges,)`` int32.
        weights: ``(edges,)`` log-scores.
        source_scores: ``(layers, width)``, the forward score of each source, up to a constant for
            each layer. They are maxima for a search, and log-sums for sampling.
    """

    first_rows: IntArray
    offsets: IntArray
    sources: IntArray
    weights: FloatArray
    source_scores: FloatArray


class TracedPath(NamedTuple):
    """A path through a ``PathGraph``.

    Attributes:
        edges: ``(layers,)`` int64, the edge in each layer.
        regrets: For each layer in which the path takes the best edge into its target, how much
            less the second best edge scores. It is +inf if there is none.
    """

    edges: IntArray
    regrets: FloatArray


@kernel
def store_viterbi_scores(
    block: Block,
    is_first_step: bool,
    scores: FloatArray,
    workspace: FloatArray,
    backpointers: IntArray,
    stored_scores: FloatArray,
) -> tuple[int, float, float]:
    """Run ``run_viterbi_forward`` on a block, and copy each step's scores to ``stored_scores``.

    ``backpointers`` is scratch for one step.
    """
    total = 0.0
    compensation = 0.0
    for step in range(len(stored_scores)):
        stop_step, increment, _ = simd_states.run_viterbi_forward(
            block, step, step + 1, is_first_step and step == 0, scores, workspace, backpointers, 0
        )
        if stop_step == step:
            return step, total, compensation
        total, compensation = simd_states.add_compensated(total, compensation, increment)
        simd_states.copy_scores(scores, stored_scores[step])
    return len(stored_scores), total, compensation


@kernel
def compute_source_scores(graph: PathGraph, target_counts: IntArray, is_sum: bool) -> None:
    """Fill ``graph.source_scores``, which is -inf after its first layer, by maxima or log-sums.

    ``target_counts`` is ``(layers,)``. A path must exist.
    """
    for layer in range(len(graph.first_rows) - 1):
        scores = graph.source_scores[layer + 1]
        max_score = -np.inf
        for target in range(target_counts[layer]):
            row = graph.first_rows[layer] + target
            for edge in range(graph.offsets[row], graph.offsets[row + 1]):
                score = graph.source_scores[layer, graph.sources[edge]] + graph.weights[edge]
                if is_sum:
                    scores[target] = np.logaddexp(scores[target], score)
                else:
                    scores[target] = max(scores[target], score)
            max_score = max(max_score, scores[target])
        for target in range(target_counts[layer]):
            scores[target] -= max_score


@kernel
def trace_best_prefix(graph: PathGraph, target: int, path: TracedPath, best_edges: IntArray) -> int:
    """Fill the first ``len(path.regrets)`` layers of ``path`` with the best path into ``target``.

    It stops where it joins ``best_edges``, the best complete path, unless that is empty.

    Returns:
        The number of leading layers that are left unfilled because they are the best path's.
    """
    for layer in range(len(path.regrets) - 1, -1, -1):
        if len(best_edges) and graph.sources[best_edges[layer + 1]] == target:
            return layer + 1
        scores = graph.source_scores[layer]
        row = graph.first_rows[layer] + target
        best_edge = graph.offsets[row]
        best_score = -np.inf
        second_score = -np.inf
        for edge in range(np.uint64(graph.offsets[row]), np.uint64(graph.offsets[row + 1])):
            score = graph.weights[edge] + scores[np.uint64(graph.sources[edge])]
            if score > second_score:
                if score > best_score:
                    second_score = best_score
                    best_score = score
                    best_edge = np.int64(edge)
                else:
                    second_score = score
        path.edges[layer] = best_edge
        path.regrets[layer] = best_score - second_score
        target = graph.sources[best_edge]
    return 0


@kernel
def sample_edges(
    graph: PathGraph,
    start: int,
    uniforms: FloatArray,
    targets: IntArray,
    cumulative_weights: FloatArray,
    edges: IntArray,
) -> None:
    """Sample each path's edge in some consecutive layers, from the last one back.

    Args:
        graph: The graph, with log-sums as its scores.
        start: The first of the layers.
        uniforms: ``(layers, paths)`` in [0, 1).
        targets: ``(paths,)``, each path's target in the last of the layers. It receives the
            sources in the first.
        cumulative_weights: Scratch, as long as the longest row.
        edges: Receives the ``(layers, paths)`` edges.
    """
    for index in range(len(uniforms) - 1, -1, -1):
        scores = graph.source_scores[start + index]
        current_row = -1  # Most paths share a target, and so the row's distribution.
        total = 0.0
        for path in range(len(targets)):
            row = graph.first_rows[start + index] + targets[path]
            first_edge = graph.offsets[row]
            if row != current_row:
                current_row = row
                max_score = -np.inf
                for edge in range(first_edge, graph.offsets[row + 1]):
                    max_score = max(max_score, scores[graph.sources[edge]] + graph.weights[edge])
                total = 0.0
                for edge in range(first_edge, graph.offsets[row + 1]):
                    total += np.exp(scores[graph.sources[edge]] + graph.weights[edge] - max_score)
                    cumulative_weights[edge - first_edge] = total
            # The threshold is in (0, total], so the search ends at an edge of positive weight.
            threshold = (1 - uniforms[index, path]) * total
            edge = first_edge
            while cumulative_weights[edge - first_edge] < threshold:
                edge += 1
            edges[index, path] = edge
            targets[path] = graph.sources[edge]

"""Lazy enumeration of a graph's paths, in descending order of score.

Every path except the best has a parent. It follows its parent from the end back to one layer,
takes another edge into the same target there, and continues with the best prefix. Its score is its
parent's less that edge's *regret*. Its children deviate in earlier layers only, so each path occurs
once.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from likeliest.array_types import IntArray
from likeliest.kernels.path_graph import PathGraph, TracedPath, trace_best_prefix


class _Parent:
    """A path that has been returned, and the children that have not."""

    def __init__(self, path: TracedPath, regret: float) -> None:
        self.edges = path.edges
        self.regret = regret
        self._next_regrets = path.regrets.copy()
        self._child_counts: dict[int, int] = {}

    def get_next_regret(self) -> float:
        """Return the total regret of the best remaining child, or +inf if there is none."""
        return self.regret + float(self._next_regrets.min(initial=np.inf))

    def pop_deviation(self, graph: PathGraph) -> tuple[int, int]:
        """Remove the best remaining child, and return the layer and the edge of its deviation."""
        layer = int(self._next_regrets.argmin())
        target = graph.sources[self.edges[layer + 1]] if layer + 1 < len(self.edges) else 0
        start, stop = graph.offsets[graph.first_rows[layer] + target :][:2]
        scores = graph.weights[start:stop] + graph.source_scores[layer, graph.sources[start:stop]]
        order = np.argsort(-scores, kind="stable")
        rank = self._child_counts[layer] = self._child_counts.get(layer, 0) + 1
        next_score = scores[order[rank + 1]] if rank + 1 < len(order) else -np.inf
        self._next_regrets[layer] = scores[order[0]] - next_score
        return layer, int(start + order[rank])


def iterate_best_paths(graph: PathGraph) -> Iterator[tuple[IntArray, float]]:
    """Yield each path's ``(layers,)`` edges, and how much less it scores than the best path."""
    layer_count = len(graph.first_rows)
    best_path = TracedPath(np.empty(layer_count, np.int64), np.empty(layer_count))
    trace_best_prefix(graph, 0, best_path, np.empty(0, np.int64))
    yield best_path.edges, 0.0

    parents = [_Parent(best_path, 0.0)]
    heap = [(parents[0].get_next_regret(), 0)]
    while heap[0][0] < np.inf:
        regret, parent_index = heap[0]
        parent = parents[parent_index]
        layer, edge = parent.pop_deviation(graph)
        path = TracedPath(parent.edges.copy(), np.empty(layer))
        path.edges[layer] = edge
        shared_count = trace_best_prefix(graph, int(graph.sources[edge]), path, best_path.edges)
        path.edges[:shared_count] = best_path.edges[:shared_count]
        path.regrets[:shared_count] = best_path.regrets[:shared_count]
        yield path.edges, regret

        heapq.heapreplace(heap, (parent.get_next_regret(), parent_index))
        parents.append(_Parent(path, regret))
        heapq.heappush(heap, (parents[-1].get_next_regret(), len(parents) - 1))

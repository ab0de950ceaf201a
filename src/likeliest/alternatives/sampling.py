"""Backward sampling of paths from stored forward scores."""

import numpy as np

from likeliest.array_types import IntArray
from likeliest.kernels.path_graph import PathGraph, sample_edges

# One kernel call examines about this many edges at most, so that signals are handled promptly.
_MAX_EDGES_PER_CALL = 2**22


def sample_graph_paths(graph: PathGraph, path_count: int, random: np.random.Generator) -> IntArray:
    """Return the ``(paths, layers)`` edges of paths drawn in proportion to their probability."""
    edges = np.empty((len(graph.first_rows), path_count), np.int64)
    targets = np.zeros(path_count, np.int64)
    cumulative_weights = np.empty(np.diff(graph.offsets).max())
    layers_per_call = max(_MAX_EDGES_PER_CALL // (path_count * len(cumulative_weights)), 1)
    for stop in range(len(edges), 0, -layers_per_call):
        start = max(stop - layers_per_call, 0)
        uniforms = random.random((stop - start, path_count))
        sample_edges(graph, start, uniforms, targets, cumulative_weights, edges[start:stop])
    return edges.T

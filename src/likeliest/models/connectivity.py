"""The diameter of a chain: the number of transitions that lead from any state to any other."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csgraph, csr_array, csr_matrix

from likeliest.kernels.layouts import Edges
from likeliest.models import validation
from likeliest.models.base import Model

MAX_STATES = 4096
# Each model's diameter, or the reason why it has none.
_cached_diameters: WeakKeyDictionary[Model, int | str] = WeakKeyDictionary()


class NoDiameterError(Exception):
    """A model has no diameter. The message gives the reason."""


def get_diameter(model: Model) -> int:
    """Return the diameter that ``likeliest.diameter`` defines, computing it once for each model.

    Raises:
        NoDiameterError: The chain is not ergodic, or its transitions depend on the data.
        ModelError: There are forbidden transitions among more than ``MAX_STATES`` states.
    """
    if model not in _cached_diameters:
        try:
            _cached_diameters[model] = _compute_diameter(model)
        except NoDiameterError as error:
            _cached_diameters[model] = str(error)
    if isinstance(result := _cached_diameters[model], str):
        raise NoDiameterError(result)
    return result


def _compute_diameter(model: Model) -> int:
    edges = model.trellis.get_invariant_edges()
    if edges is None:
        raise NoDiameterError(
            "the transitions are not known in advance, so neither is the diameter"
        )
    order = model.trellis.expansion.order
    # At order 1, every internal state is a state of the chain, such as a semi-Markov model's ages.
    state_count = edges.state_count if order == 1 else model.trellis.expansion.model_state_count
    adjacency = _make_history_adjacency(edges, state_count, order)
    if adjacency.nnz == state_count ** (order + 1):
        return 1
    if not _is_ergodic(adjacency):
        raise NoDiameterError(
            "the chain is not ergodic: no single number of transitions leads from every state to "
            "every state"
        )
    validation.check_limit(
        adjacency.shape[0], MAX_STATES, "states for finding a diameter (give a discount instead)"
    )
    exponent = _find_primitivity_exponent(adjacency.toarray().astype(np.float32))
    return max(exponent - order + 1, 1)


def _make_history_adjacency(edges: Edges, state_count: int, order: int) -> Any:
    """Return the sparse 0/1 adjacency matrix of the histories of length ``order``.

    Above order 1, a history that no transition enters contains a forbidden transition. It is not a
    state of the chain, and is removed.
    """
    adjacency = csr_array(
        (np.ones(len(edges.sources)), (edges.sources, edges.targets)), (edges.state_count,) * 2
    )
    history_count = state_count**order
    adjacency = adjacency[-history_count:, -history_count:]
    if order > 1:
        while not (has_predecessor := adjacency.sum(axis=0) > 0).all():
            histories = np.flatnonzero(has_predecessor)
            adjacency = adjacency[histories][:, histories]
    return adjacency


def _is_ergodic(adjacency: Any) -> bool:
    """Test whether a graph is strongly connected and aperiodic."""
    indices, offsets = adjacency.indices.astype(np.int32), adjacency.indptr.astype(np.int32)
    graph = csr_matrix((adjacency.data, indices, offsets), adjacency.shape)
    if not adjacency.nnz or csgraph.connected_components(graph, connection="strong")[0] > 1:
        return False
    depths = csgraph.dijkstra(graph, indices=[0], unweighted=True)[0].astype(np.int64)
    sources, targets = adjacency.nonzero()
    period = np.gcd.reduce(depths[sources] + 1 - depths[targets])
    return bool(period == 1)


def _find_primitivity_exponent(adjacency: NDArray[np.float32]) -> int:
    """Return the least n for which the nth power of an ergodic 0/1 matrix has no zero.

    Repeated squaring bounds n, and a binary search over the squares finds it.
    """
    squares = [adjacency]
    while not squares[-1].all():
        squares.append(np.sign(squares[-1] @ squares[-1]))
    # Invariant: ``power`` is the matrix to the power ``exponent``, and has a zero.
    exponent = 0
    power = np.eye(len(adjacency), dtype=np.float32)
    for bit in reversed(range(len(squares) - 1)):
        candidate = np.sign(power @ squares[bit])
        if not candidate.all():
            exponent += 2**bit
            power = candidate
    return exponent + 1

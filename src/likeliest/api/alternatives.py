"""The n best paths, and paths sampled from the posterior."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.alternatives.graphs import check_graph_size, make_sequence_graph
from likeliest.alternatives.sampling import sample_graph_paths
from likeliest.alternatives.search import iterate_best_paths
from likeliest.api.decode import decode
from likeliest.decoding.options import check_model
from likeliest.decoding.results import Paths
from likeliest.models.base import Model
from likeliest.models.score_source import ScoreSource
from likeliest.networks.memory_budget import DEFAULT_NETWORK_MEMORY_LIMIT

_PATH_BYTES_PER_STEP = 24  # an edge, a regret, and two copies of a state


def _make_source(
    model: Model,
    observations: Any,
    covariates: Any,
    n: int,
    allowed: Any,
    forbidden: Any,
    memory_limit: int,
) -> ScoreSource:
    check_model(model)
    if isinstance(n, bool) or operator.index(n) < 1:
        raise ValueError(f"n must be a positive integer, not {n!r}")
    source = ScoreSource(model, model.convert_sequence(observations, covariates))
    if allowed is not None or forbidden is not None:
        source.set_constraints(allowed, forbidden)
    check_graph_size(int(n) * source.step_count * _PATH_BYTES_PER_STEP, memory_limit)
    return source


def decode_nbest(
    model: Model,
    observations: Any,
    n: int = 5,
    *,
    covariates: Any = None,
    allowed: Any = None,
    forbidden: Any = None,
    memory_limit: int = DEFAULT_NETWORK_MEMORY_LIMIT,
) -> Paths:
    """Find the ``n`` most probable distinct paths of one sequence, exactly, best first.

    Args:
        model: Any model of sequences.
        observations: One sequence.
        n: The number of paths. Fewer are returned if fewer have a positive probability.
        covariates: The covariates, as in ``decode``.
        allowed: The allowed states, as in ``decode``.
        forbidden: The forbidden states, as in ``decode``.
        memory_limit: The most bytes for the forward scores of all steps, and for the paths.

    Raises:
        ObservationError: The model cannot score an observation.
        ImpossibleError: No path explains the observations.
        TooLargeError: The search needs more than ``memory_limit``.

    Example:
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([0, 5], [1, 1]))
        >>> paths = lk.decode_nbest(hmm, [0, 2.4, 5], n=2)
        >>> paths.padded().tolist(), paths.scores.round(2).tolist()
        ([[0, 0, 1], [0, 1, 1]], [-8.74, -9.24])
    """
    source = _make_source(model, observations, covariates, n, allowed, forbidden, memory_limit)
    if not source.step_count:
        return _make_paths(
            model, [(decode(model, observations, covariates=covariates).states, 0.0)]
        )
    graph, best_score, map_edges = make_sequence_graph(source, memory_limit, is_sum=False)
    # Several internal paths may give the same states, such as those of an unfinished duration.
    may_repeat = model.trellis.expansion.model_states is not None
    results: dict[Any, tuple[NDArray[Any], float]] = {}
    for edges, regret in iterate_best_paths(graph):
        states = map_edges(edges)
        key = states.tobytes() if may_repeat else len(results)
        results.setdefault(key, (states, best_score - regret))
        if len(results) == n:
            break
    return _make_paths(model, list(results.values()))


def _make_paths(model: Model, results: list[tuple[NDArray[Any], float]]) -> Paths:
    path_states, scores = zip(*results, strict=True)
    lengths = np.full(len(scores), len(path_states[0]))
    starts = np.cumsum(lengths) - lengths
    return Paths(np.concatenate(path_states), starts, lengths, np.array(scores), model.names, {})


def sample_paths(
    model: Model,
    observations: Any,
    n: int = 1,
    seed: int | np.random.Generator | None = None,
    *,
    covariates: Any = None,
    allowed: Any = None,
    forbidden: Any = None,
    memory_limit: int = DEFAULT_NETWORK_MEMORY_LIMIT,
) -> NDArray[Any]:
    """Draw ``n`` independent paths from the posterior distribution, given one sequence.

    The other arguments and the errors are those of ``decode_nbest``.

    Args:
        seed: The seed or the generator of the random numbers.

    Returns:
        The states, as ``(n, steps)``, or as ``(n, steps, variables)`` for a dynamic network.

    Example:
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Gaussian([0, 5], [1, 1]))
        >>> lk.sample_paths(hmm, [0, 2.4, 5], n=10_000, seed=0).mean(axis=0).round(1).tolist()
        [0.0, 0.4, 1.0]
    """
    source = _make_source(model, observations, covariates, n, allowed, forbidden, memory_limit)
    random = np.random.default_rng(seed)
    if not source.step_count:
        return np.repeat(decode(model, observations, covariates=covariates).states[None], n, axis=0)
    graph, _, map_edges = make_sequence_graph(source, memory_limit, is_sum=True)
    return np.stack(list(map(map_edges, sample_graph_paths(graph, int(n), random))))

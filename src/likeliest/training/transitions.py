"""Counts of the entries of the start and transition tables.

For a model of order n with K states, counts are a list of n + 1 arrays. Array d has d + 1 axes of
length K, and counts the steps whose history has d earlier states: the first n arrays belong to the
start tables, and the last to the transitions. For sparse transitions, the last array instead has
one count for each edge of the trellis.
"""

from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts import Edges
from likeliest.models.markov import MarkovModel
from likeliest.models.normalization import count_free_parameters
from likeliest.models.transitions import HigherOrder
from likeliest.observations.labels import UNLABELLED


def locate_histories(
    states: IntArray, offsets: IntArray, state_count: int, order: int
) -> tuple[IntArray, IntArray]:
    """Locate each step of concatenated sequences in the list of counts.

    Returns:
        The ``(steps,)`` history lengths, which select an array, and the flat indices in those
        arrays. An index is ``UNLABELLED`` if the step or any step of its history is.
    """
    steps = np.arange(len(states))
    states = states.astype(np.int64)
    history_lengths = np.minimum(steps - np.repeat(offsets[:-1], np.diff(offsets)), order)
    flat_indices = states
    is_labelled = states != UNLABELLED
    for lag in range(1, order + 1):
        earlier_states = np.where(history_lengths >= lag, states[np.maximum(steps - lag, 0)], 0)
        flat_indices = flat_indices + earlier_states * state_count**lag
        is_labelled &= earlier_states != UNLABELLED
    return history_lengths, np.where(is_labelled, flat_indices, UNLABELLED)


def count_labelled_transitions(
    states: IntArray,
    offsets: IntArray,
    state_count: int,
    order: int,
    step_weights: FloatArray | None = None,
) -> list[FloatArray]:
    """Return the counts of the steps that are labelled, together with their histories."""
    history_lengths, flat_indices = locate_histories(states, offsets, state_count, order)
    tables = []
    for length in range(order + 1):
        is_counted = (history_lengths == length) & (flat_indices != UNLABELLED)
        weights = None if step_weights is None else step_weights[is_counted]
        counts = np.bincount(flat_indices[is_counted], weights, state_count ** (length + 1))
        tables.append(counts.reshape([state_count] * (length + 1)).astype(np.float64))
    return tables


def unpack_expected_counts(
    model: MarkovModel, initial_counts: FloatArray, edge_counts: FloatArray
) -> list[FloatArray]:
    """Convert the expected counts of a trellis's initial states and edges to a list of counts."""
    state_count = model.size
    edges = model.trellis.edges
    if edges is None or isinstance(model.transition_tables, Edges):
        return [initial_counts[:state_count], edge_counts]
    history_lengths = model.trellis.expansion.get_history_lengths(edges.sources)
    # The index of the first trellis state that has each history length.
    first_states = np.cumsum([0, 0, *(state_count**length for length in range(1, model.order))])
    history_indices = edges.sources - first_states[history_lengths]
    flat_indices = history_indices * state_count + edges.targets % state_count
    tables = [initial_counts[:state_count]]
    for length in range(1, model.order + 1):
        table = np.zeros([state_count] * (length + 1))
        is_selected = history_lengths == length
        table.ravel()[flat_indices[is_selected]] = edge_counts[is_selected]
        tables.append(table)
    return tables


def make_transition_arguments(tables: list[Any]) -> tuple[Any, Any]:
    """Convert start tables and a last transition table to ``start`` and ``transitions``."""
    *start_tables, transition_table = tables
    if len(start_tables) == 1:
        return start_tables[0], transition_table
    return start_tables, HigherOrder(transition_table)


def count_parameters(model: MarkovModel) -> tuple[int, int]:
    """Return the numbers of free parameters of the start tables and of the transitions."""
    start_count = sum(map(count_free_parameters, model.start_tables))
    if model.is_time_varying:
        return count_free_parameters(model.start_tables[0]), 0
    if isinstance(model.transition_tables, Edges):
        return start_count, int(np.count_nonzero(model.transition_tables.weights)) - model.size
    return start_count, count_free_parameters(model.transition_tables)

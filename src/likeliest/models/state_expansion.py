"""State expansions: a model's states as the internal states of a first-order chain."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts import Edges


class StateExpansion(ABC):
    """A map from the internal states that kernels see to the model's states.

    Internal state ``i < model_state_count`` is model state ``i`` at the first step of a sequence.

    Attributes:
        model_state_count: The number of the model's states.
        state_count: The number of internal states.
        order: The number of earlier model states on which a transition depends.
        model_states: ``(state_count,)`` int32, the model state of each internal state; or None
            where the map is the identity.
    """

    model_state_count: int
    state_count: int
    order: int
    model_states: IntArray | None

    @abstractmethod
    def get_tie_order(self) -> IntArray:
        """List the internal states in the order in which they win a tie at the last step."""

    @abstractmethod
    def get_history_lengths(self, states: IntArray) -> IntArray:
        """Count the model states that each of some internal states stands for."""


class HistoryExpansion(StateExpansion):
    """The histories of an order-n chain of K states; at order 1, the identity.

    The internal states are the K histories of length 1, then the K² of length 2, and so on up to
    length n. Within one length, a history is numbered in base K with its oldest state first. At
    most K + 1 transitions enter a history, so the expanded chain is sparse.

    Attributes:
        history_offsets: ``(order + 1,)``; the histories of length n start at element ``n - 1``.
    """

    def __init__(self, model_state_count: int, order: int = 1) -> None:
        self.model_state_count = model_state_count
        self.order = order
        history_counts = [model_state_count**length for length in range(1, order + 1)]
        self.history_offsets = np.cumsum([0, *history_counts])
        self.state_count = sum(history_counts)
        self.model_states = None
        if order > 1:
            self.model_states = (np.arange(self.state_count) % model_state_count).astype(np.int32)

    def get_tie_order(self) -> IntArray:
        # The lowest last state wins, then the lowest state before it, as at order 1.
        base = self.model_state_count
        return np.concatenate(
            [
                offset + np.arange(base**length).reshape([base] * length).T.ravel()
                for length, offset in enumerate(self.history_offsets[:-1], 1)
            ]
        )

    def get_history_lengths(self, states: IntArray) -> IntArray:
        return np.searchsorted(self.history_offsets[:-1], states, "right")

    def expand_tables(self, log_tables: Sequence[FloatArray]) -> Edges:
        """List the allowed transitions among histories.

        Args:
            log_tables: ``order`` tables of log-scores. Table n, counted from 1, has n + 1 axes and
                holds the transitions out of the histories of length n.
        """
        if self.order == 1:
            return Edges.from_matrix(log_tables[0])
        base = self.model_state_count
        edge_groups = []
        for source_length, table in enumerate(log_tables, 1):
            weights = table.ravel()
            entries = np.flatnonzero(weights > -np.inf)
            target_length = min(source_length + 1, self.order)
            sources = self.history_offsets[source_length - 1] + entries // base
            targets = self.history_offsets[target_length - 1] + entries % base**target_length
            edge_groups.append((sources, targets, weights[entries]))
        return Edges(self.state_count, *map(np.concatenate, zip(*edge_groups, strict=True)))


def compute_survival(table: FloatArray) -> FloatArray:
    """Return the sum of each entry and those after it: P(duration >= d), for probabilities."""
    return table[..., ::-1].cumsum(axis=-1)[..., ::-1]


def get_max_durations(table: FloatArray) -> IntArray:
    """Return the longest duration of each state that has a nonzero probability."""
    return np.count_nonzero(compute_survival(table), axis=1)


class DurationExpansion(StateExpansion):
    """The pairs of a state and its *age*: the number of consecutive steps spent in it so far.

    The internal states are the K states at age 1, and then the older ages of each state in turn.
    A path of model states corresponds to exactly one internal path, so committing a state says
    nothing about when its segment ends.

    Attributes:
        ages: ``(state_count,)``, the age of each internal state, from 1.
    """

    model_states: IntArray
    order = 1

    def __init__(self, max_durations: IntArray) -> None:
        self.model_state_count = len(max_durations)
        self.state_count = int(max_durations.sum())
        older_states, older_ages = np.nonzero(
            np.arange(2, max_durations.max() + 1) <= max_durations[:, None]
        )
        first_states = np.arange(self.model_state_count)
        self.model_states = np.concatenate([first_states, older_states]).astype(np.int32)
        self.ages = np.concatenate([np.ones_like(first_states), older_ages + 2])

    def get_tie_order(self) -> IntArray:
        return np.argsort(self.model_states, kind="stable")

    def get_history_lengths(self, states: IntArray) -> IntArray:
        return np.ones(len(states), np.int64)

    def expand_tables(
        self, log_transitions: FloatArray, log_durations: FloatArray, log_survival: FloatArray
    ) -> Edges:
        """List the allowed transitions: each state either ages by one step, or ends its segment.

        The weights along a segment sum to its log-survival while it lasts, and to its duration's
        log-probability once it has ended.

        Args:
            log_transitions: The ``(K, K)`` log-scores of one segment after another.
            log_durations: ``(K, durations)``; column ``d - 1`` scores a duration of exactly d.
            log_survival: The same for a duration of at least d.
        """
        state_survival = log_survival[self.model_states, self.ages - 1]
        by_state_and_age = self.get_tie_order()
        is_older = self.ages[by_state_and_age[1:]] > 1
        younger = by_state_and_age[:-1][is_older]
        older = by_state_and_age[1:][is_older]
        aging_weights = state_survival[older] - state_survival[younger]

        log_hazards = log_durations[self.model_states, self.ages - 1] - state_survival
        can_end = log_hazards > -np.inf
        entry_weights = log_transitions + log_survival[:, 0]
        sources, targets = np.nonzero(
            (entry_weights > -np.inf)[self.model_states] & can_end[:, None]
        )
        exit_weights = log_hazards[sources] + entry_weights[self.model_states[sources], targets]
        return Edges(
            self.state_count,
            np.concatenate([younger, sources]),
            np.concatenate([older, targets]),
            np.concatenate([aging_weights, exit_weights]),
        )

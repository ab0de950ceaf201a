"""Hidden semi-Markov models: an explicit distribution for the duration of each state."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from likeliest.array_types import FloatArray
from likeliest.errors import ModelError
from likeliest.models import durations as duration_tables
from likeliest.models import validation
from likeliest.models.durations import DurationDistribution
from likeliest.models.emissions.base import Emissions
from likeliest.models.logit import LogitTransitions
from likeliest.models.markov import HMM
from likeliest.models.state_expansion import get_max_durations
from likeliest.models.transitions import HigherOrder, Varying, is_sparse
from likeliest.models.trellis import DurationTrellis

# The limit on the expanded transitions: a row for each state and age, and a column for each state.
MAX_EXPANDED_ENTRIES = 2**26


class HSMM(HMM):
    """A hidden semi-Markov model: an HMM in which each state has a distribution of durations.

    A path is a sequence of segments. The first starts at step 0. Each lasts for a duration drawn
    for its state, and ``transitions`` then selects the next state. The last segment is
    right-censored: after d steps, it scores the probability of a duration of at least d. Every
    function that takes an ``HMM`` takes an ``HSMM``, and a step's cost is linear in the longest
    duration. The arguments that are not listed here are those of ``HMM``.

    Args:
        transitions: The ``[from, to]`` probabilities of one segment after another, with a diagonal
            of zeros.
        durations: A table, in which ``durations[state, d - 1]`` is the probability of d steps; or a
            ``Poisson``, ``NegativeBinomial`` or ``Geometric`` of the steps beyond ``min_duration``.
        min_duration: The shortest duration, which is added to a distribution's counts.
        max_duration: The duration at which a distribution is truncated, and then renormalized. By
            default, a longer duration would have a probability of at most 1e-9.

    Attributes:
        durations: The ``(states, longest duration)`` table, however the durations were given.
        duration_distribution: The distribution that was given, or None for a table.

    Raises:
        ModelError: A parameter has a wrong shape or an invalid value.

    Example:
        >>> emissions = lk.Gaussian([0, 5], [1, 1])
        >>> durations = lk.Poisson([2, 2])
        >>> hsmm = lk.HSMM([0.5, 0.5], [[0, 1], [1, 0]], emissions, durations, min_duration=3)
        >>> lk.decode(hsmm, [0, 0, 5, 0, 0, 5, 5]).segments()
        [(0, 5, 0), (5, 7, 1)]
    """

    def __init__(
        self,
        start: Any,
        transitions: Any,
        emissions: Any,
        durations: ArrayLike | Emissions,
        end: ArrayLike | None = None,
        states: Iterable[Hashable] | None = None,
        *,
        min_duration: int = 1,
        max_duration: int | None = None,
        columns: ArrayLike | None = None,
        feature_names: Iterable[Hashable] | None = None,
    ) -> None:
        if isinstance(transitions, HigherOrder | Varying | LogitTransitions):
            raise ModelError(
                f"the transitions of an HSMM must be one matrix, not {type(transitions).__name__}"
            )
        if is_sparse(transitions):
            validation.check_limit(max(transitions.shape) ** 2, MAX_EXPANDED_ENTRIES, "transitions")
            transitions = transitions.toarray()
        super().__init__(
            start, transitions, emissions, end, states, columns=columns, feature_names=feature_names
        )
        is_valid = (self.transitions == 0) | ~np.eye(self.size, dtype=bool)
        constraint = "0 in an HSMM, whose durations decide how long a state lasts"
        validation.check_all(self.transitions, is_valid, "transitions", constraint)
        self.min_duration, self.max_duration = duration_tables.check_duration_limits(
            min_duration, max_duration
        )
        self.duration_distribution: DurationDistribution | None = None
        if isinstance(durations, Emissions):
            self.duration_distribution = duration_tables.check_distribution(durations, self.size)
            self.durations = duration_tables.make_duration_table(
                self.duration_distribution, self.min_duration, self.max_duration
            )
        else:
            self.durations = self._validate_table(durations)
        age_count = int(get_max_durations(self.durations).sum())
        validation.check_limit(age_count, validation.MAX_STATES, "states times durations")
        validation.check_limit(
            age_count * self.size, MAX_EXPANDED_ENTRIES, "states squared times durations"
        )

    def _validate_table(self, durations: Any) -> FloatArray:
        if self.min_duration != 1 or self.max_duration is not None:
            raise ModelError(
                "min_duration and max_duration are for a distribution such as Poisson; in a table "
                "of durations, give the durations that are too short a probability of 0"
            )
        table = validation.as_float_array(durations, "durations", 2)
        validation.check_shape(table.shape, (self.size, table.shape[1]), "durations")
        validation.check_limit(table.shape[1], duration_tables.MAX_DURATION, "durations")
        validation.check_distributions(table, "durations")
        return table

    def get_arguments(self) -> dict[str, Any]:
        distribution = self.duration_distribution
        return super().get_arguments() | {
            "durations": self.durations if distribution is None else distribution,
            "min_duration": self.min_duration,
            "max_duration": self.max_duration,
        }

    def get_expected_durations(self) -> FloatArray:
        """Return the mean number of steps in a segment of each state."""
        return self.durations @ np.arange(1.0, self.durations.shape[1] + 1)

    def get_duration_deviations(self) -> FloatArray:
        """Return the standard deviation of the number of steps in a segment of each state."""
        residuals = (
            np.arange(1, self.durations.shape[1] + 1) - self.get_expected_durations()[:, None]
        )
        return np.sqrt((self.durations * residuals**2).sum(axis=1))

    @cached_property
    def trellis(self) -> DurationTrellis:
        return DurationTrellis(self.start_tables[0], self.end, self.transitions, self.durations)

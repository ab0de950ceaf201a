"""The four-state HMM of DeJesus and Ioerger (2013), whose parameters follow from the counts."""

from typing import NamedTuple

import numpy as np

import likeliest as lk
from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import InputError

# Essential, growth defect, non-essential and growth advantage.
STATES = ("ES", "GD", "NE", "GA")
MIN_INSERTION_COUNT = 20

_START_PROBABILITIES = (0.7, 0.1, 0.1, 0.1)
# The fraction of the lowest non-zero counts whose mean is that of the non-essential state.
_UNTRIMMED_FRACTION = 0.95
# The geometric parameter of the essential state. The reciprocal parameters of the growth states
# are linear in the non-essential mean.
_ESSENTIAL_PARAMETER = 0.99
_GROWTH_DEFECT_FACTOR = 0.01
_GROWTH_DEFECT_OFFSET = 2
_GROWTH_ADVANTAGE_FACTOR = 5
# Runs of at least this many empty sites are excluded from the insertion density.
_LONG_RUN_LENGTH = 10
_RUN_SIGNIFICANCE_LEVEL = 0.01
_MAX_RUN_LENGTH = 99
_MIN_SWITCH_PROBABILITY = 1e-300


class TnSeqParameters(NamedTuple):
    """The model, and the statistics from which it is derived.

    Attributes:
        model: The HMM over ``STATES``.
        geometric_parameters: The success probability of each state's geometric distribution.
        insertion_density: The fraction of sites with reads, outside long runs of empty sites.
        run_length: The shortest run of empty sites that is significant at that density.
    """

    model: lk.HMM
    geometric_parameters: FloatArray
    insertion_density: float
    run_length: int


def estimate_parameters(counts: IntArray) -> TnSeqParameters:
    """Derive the model from the integer ``counts`` of consecutive sites.

    Raises:
        InputError: There are too few insertions or reads to separate the states.
    """
    insertion_indices = np.flatnonzero(counts)
    insertion_count = len(insertion_indices)
    if insertion_count < MIN_INSERTION_COUNT:
        raise InputError(
            f"too few insertions: {insertion_count} sites have reads, "
            f"but the model needs at least {MIN_INSERTION_COUNT}"
        )
    untrimmed_count = int(_UNTRIMMED_FRACTION * insertion_count)
    mean_count = np.sort(counts[insertion_indices])[:untrimmed_count].mean()
    if mean_count <= 1:
        raise InputError(
            f"too few reads: the trimmed mean count of the insertions is {mean_count:g}, "
            "but it must exceed 1; normalize the counts with -n TTR"
        )

    empty_run_lengths = np.diff(insertion_indices, prepend=-1) - 1
    empty_site_count = empty_run_lengths[empty_run_lengths < _LONG_RUN_LENGTH].sum()
    density = insertion_count / (insertion_count + empty_site_count)
    run_length = 0
    while run_length < _MAX_RUN_LENGTH and (1 - density) ** run_length >= _RUN_SIGNIFICANCE_LEVEL:
        run_length += 1
    switch_probability = max(mean_count**-run_length, _MIN_SWITCH_PROBABILITY)
    transitions = np.where(
        np.eye(len(STATES)), 1 - switch_probability, switch_probability / (len(STATES) - 1)
    )
    geometric_parameters = np.array(
        [
            _ESSENTIAL_PARAMETER,
            1 / (_GROWTH_DEFECT_FACTOR * mean_count + _GROWTH_DEFECT_OFFSET),
            1 / mean_count,
            1 / (_GROWTH_ADVANTAGE_FACTOR * mean_count),
        ]
    )
    emissions = lk.Geometric(geometric_parameters)
    model = lk.HMM(_START_PROBABILITIES, transitions, emissions, states=STATES)
    return TnSeqParameters(model, geometric_parameters, density, run_length)

"""Fixed-lag smoothing, by propagating probabilities back along reversed transitions.

A reversed transition is the probability of a source given its target and the observations up to
the source. It lies between 0 and 1, so the propagation needs neither scaling nor log space.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.filtering.forward import sum_row, write_probabilities
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.viterbi.simd_states import copy_scores

# A smaller probability is set to 0, so that no product of two is subnormal.
_MIN_PROBABILITY = 1e-100


class ReversedTransitions(NamedTuple):
    """The reversed transitions into consecutive steps.

    Attributes:
        offsets: ``(steps + 1,)``. Step t has the probabilities from offset t to offset t + 1.
        sources: The uint32 source of each probability; of one step's only, if ``is_shared``.
        targets: The uint32 targets, in the same form.
        probabilities: ``(edges of all steps,)``.
        is_shared: Whether every step has the same sources and targets.
    """

    offsets: IntArray
    sources: IntArray
    targets: IntArray
    probabilities: FloatArray
    is_shared: bool


@kernel
def reverse_transitions(
    transitions: CsrTransitions,
    source_scores: FloatArray,
    scratch: FloatArray,
    result: ReversedTransitions,
) -> None:
    """Fill ``result.probabilities``; its edges are in the order of ``transitions``.

    Args:
        transitions: The transitions into some steps.
        source_scores: ``(steps, padded states)``, the log forward variables before each step.
        scratch: ``(2, padded states)``.
        result: The output, whose other fields are already set.
    """
    maxima = scratch[0]
    sums = scratch[1]
    for t in range(len(source_scores)):
        probabilities = result.probabilities[result.offsets[t] : result.offsets[t + 1]]
        first_edge = 0 if result.is_shared else result.offsets[t]
        sources = result.sources[first_edge:]
        targets = result.targets[first_edge:]
        for state in range(len(maxima)):
            maxima[state] = -np.inf
            sums[state] = 0.0
        for edge in range(len(probabilities)):
            score = source_scores[t, sources[edge]] + transitions.weights[first_edge + edge]
            probabilities[edge] = score
            maxima[targets[edge]] = max(maxima[targets[edge]], score)
        for edge in range(len(probabilities)):
            ratio = np.exp(probabilities[edge] - maxima[targets[edge]])  # NaN if unreachable
            probabilities[edge] = ratio if ratio > _MIN_PROBABILITY else 0.0
            sums[targets[edge]] += probabilities[edge]
        for edge in range(len(probabilities)):
            if probabilities[edge]:
                probabilities[edge] /= sums[targets[edge]]


@inline
def _propagate_back(
    window: ReversedTransitions, step: int, posteriors: FloatArray, scratch: FloatArray
) -> None:
    """Replace the posteriors of ``step`` by those of the step before it."""
    probabilities = window.probabilities[window.offsets[step] : window.offsets[step + 1]]
    first_edge = 0 if window.is_shared else window.offsets[step]
    sources = window.sources[first_edge:]
    targets = window.targets[first_edge:]
    for state in range(len(posteriors)):
        scratch[state] = posteriors[state] if posteriors[state] > _MIN_PROBABILITY else 0.0
        posteriors[state] = 0.0
    for edge in range(len(probabilities)):
        posteriors[sources[edge]] += probabilities[edge] * scratch[targets[edge]]


@kernel
def smooth_steps(
    window: ReversedTransitions,
    variables: FloatArray,
    lag: int,
    model_states: IntArray,
    scratch: FloatArray,
    probabilities: FloatArray,
) -> None:
    """Smooth step t of the window, for each row t of ``probabilities``, up to step ``t + lag``.

    ``variables`` has the filtered probabilities of the internal states at the steps from ``lag``
    on, and is overwritten. ``scratch`` is ``(2, padded states)``.
    """
    for t in range(len(probabilities)):
        posteriors = variables[t]
        for step in range(t + lag, t, -1):
            _propagate_back(window, step, posteriors, scratch[0])
        write_probabilities(posteriors, sum_row(posteriors), model_states, probabilities, t)


@kernel
def smooth_all_steps(
    window: ReversedTransitions,
    last_variables: FloatArray,
    model_states: IntArray,
    scratch: FloatArray,
    probabilities: FloatArray,
) -> None:
    """Smooth every step of the window up to its last, whose probabilities are given."""
    posteriors = scratch[1]
    copy_scores(last_variables, posteriors)
    for t in range(len(probabilities) - 1, -1, -1):
        row = probabilities[t : t + 1]
        write_probabilities(posteriors, sum_row(posteriors), model_states, row, 0)
        _propagate_back(window, t, posteriors, scratch[0])

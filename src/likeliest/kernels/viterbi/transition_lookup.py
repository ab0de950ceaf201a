"""Queries on the transitions out of one state, whether they are CSR lists or factored."""

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.kernels import csr
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.jit import as_int64, dispatch_by_layout, kernel
from likeliest.kernels.layouts import FactoredTransitions
from likeliest.kernels.viterbi import simd_states

type TransitionsBySource = CsrTransitions | FactoredTransitions

# In place of a source state, to take the maximum over all of them.
ANY_STATE = -1

# The rows of ``FactoredTransitions.scratch``.
_SOURCE_SCORES = 0
_TARGET_SCORES = 1


@kernel
def _expand_factors(transitions: FactoredTransitions, row: int, source: int) -> None:
    """Compute the weights from ``source`` into every state at ``row``, in the scratch array."""
    scratch = transitions.scratch
    for state in range(scratch.shape[1]):
        scratch[_SOURCE_SCORES, state] = 0.0 if source in (state, ANY_STATE) else -np.inf
    simd_states.apply_factors(transitions, row, scratch[_SOURCE_SCORES], scratch[_TARGET_SCORES])


def get_transitions_from_state(
    transitions: FactoredTransitions, row: int, source: int = 0
) -> FloatArray:
    """Return the ``(padded states,)`` weights from ``source`` into each state at ``row``.

    The result is a view of scratch memory, which the next use of ``transitions`` overwrites.
    """
    _expand_factors(transitions, row, source)
    return transitions.scratch[_TARGET_SCORES]


def _get_factored_weight(
    transitions: FactoredTransitions, row: int, source: int, target: int
) -> float:
    _expand_factors(transitions, as_int64(row), as_int64(source))
    return transitions.scratch[_TARGET_SCORES, target]


def _get_csr_weight(transitions: CsrTransitions, row: int, source: int, target: int) -> float:
    list_index = np.uint64(row * transitions.per_step + source)
    low = transitions.offsets[list_index]
    stop = transitions.offsets[list_index + np.uint64(1)]
    # A binary search from an upper bound that is exact if the source has no forbidden target.
    high = min(low + target, stop - 1)
    while transitions.targets[np.uint64(high)] != target and low < high:
        middle = (low + high) // 2
        if transitions.targets[middle] < target:
            low = middle + 1
        else:
            high = middle
    return transitions.weights[np.uint64(high)]


def _find_best_factored_successor(
    transitions: FactoredTransitions, row: int, source: int, scores: FloatArray
) -> tuple[float, int]:
    _expand_factors(transitions, as_int64(row), as_int64(source))
    best_score = -np.inf
    best_target = 0
    for target in range(len(scores)):
        score = transitions.scratch[_TARGET_SCORES, target] + scores[target]
        if score > best_score:
            best_score = score
            best_target = target
    return best_score, best_target


def _find_best_csr_successor(
    transitions: CsrTransitions, row: int, source: int, scores: FloatArray
) -> tuple[float, int]:
    return csr.find_best_successor(transitions, row, source, scores)


# ``(transitions, row, source, target)``: the weight of an allowed transition into ``row``.
get_transition_weight = dispatch_by_layout(
    {CsrTransitions: _get_csr_weight, FactoredTransitions: _get_factored_weight}
)
# ``(transitions, row, source, scores)``: the maximum over targets of the transition's weight plus
# ``scores[target]``, and the lowest target that attains it.
find_best_successor = dispatch_by_layout(
    {CsrTransitions: _find_best_csr_successor, FactoredTransitions: _find_best_factored_successor}
)

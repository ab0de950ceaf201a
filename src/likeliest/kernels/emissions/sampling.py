"""Sequential sampling by inverse transform, in which each draw depends on the previous ones."""

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.jit import as_int64, inline, kernel


@inline
def _sample_index(
    cumulative_weights: FloatArray, start: int, stop: int, base: float, uniform_sample: float
) -> int:
    """Select an index in ``[start, stop)``. ``base`` is the cumulative weight before ``start``."""
    threshold = base + uniform_sample * (cumulative_weights[stop - 1] - base)
    low = start
    high = stop - 1
    while low < high:
        middle = (low + high) // 2
        if cumulative_weights[middle] > threshold:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def sample_states(
    transitions: CsrTransitions, state: int, uniform_samples: FloatArray, states: IntArray
) -> None:
    """Fill ``states`` with a path that continues from ``state``.

    ``transitions.weights`` must hold the cumulative sum of all the probabilities, and
    ``uniform_samples`` one number in [0, 1) for each step.
    """
    for t in range(len(states)):
        row = t * transitions.per_step + state
        start = transitions.offsets[row]
        stop = transitions.offsets[row + 1]
        base = transitions.weights[start - 1] if start else 0.0
        edge = _sample_index(transitions.weights, start, stop, base, uniform_samples[t])
        state = as_int64(transitions.targets[edge])
        states[t] = state


@kernel
def sample_symbols(
    cumulative_probabilities: FloatArray,
    emission_indices: IntArray,
    context: int,
    uniform_samples: FloatArray,
    symbols: IntArray,
) -> None:
    """Fill ``symbols`` with one symbol index from each step's distribution.

    ``cumulative_probabilities`` is ``(distributions, contexts, symbols)``, summed along the last
    axis. ``context`` is the index of the symbols that precede the first step.
    """
    _, context_count, symbol_count = cumulative_probabilities.shape
    for t in range(len(symbols)):
        row = cumulative_probabilities[emission_indices[t], context]
        symbol = _sample_index(row, 0, symbol_count, 0.0, uniform_samples[t])
        symbols[t] = symbol
        context = (context * symbol_count + symbol) % context_count

"""The M-steps of a start distribution that is bounded below, or tied to the transitions."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse.csgraph import connected_components

from likeliest.array_types import FloatArray
from likeliest.errors import ModelError
from likeliest.models import validation
from likeliest.models.normalization import MIN_WEIGHT, normalize_counts

# The stationary distribution is the solution of a dense linear system.
MAX_STATIONARY_STATES = 1024
# With this pseudocount no allowed transition reaches 0, so the chain stays irreducible.
_MIN_STATIONARY_COUNT = 1e-10
_MAX_ASCENT_STEPS = 10
_MIN_STEP_SIZE = 1e-3
_ASCENT_TOLERANCE = 1e-9


def estimate_bounded_distributions(counts: FloatArray, is_allowed: NDArray[np.bool_]) -> FloatArray:
    """Maximize the likelihood of each row of ``counts``, subject to a lower bound.

    In a row with K allowed entries and a total count of n, the bound is ``1 / (K * (n + 1))``. It
    costs less than 1 nat. The counts of the other entries must be 0, and so is their probability.
    """
    allowed_counts = np.add.reduce(is_allowed, -1, float, keepdims=True)
    partial_sums = np.add.accumulate(np.sort(counts)[..., ::-1], -1)
    bounds = 1 / (allowed_counts * (partial_sums[..., -1:] + 1))
    # If the m largest entries are above the bound, they share the mass that the others leave. An m
    # above the allowed count gives a smaller divisor, and so has no effect.
    divisors = partial_sums / (1 + bounds * (np.arange(1.0, counts.shape[-1] + 1) - allowed_counts))
    divisor = np.maximum.reduce(divisors, -1, keepdims=True, initial=MIN_WEIGHT)
    return np.maximum(counts / divisor, bounds * is_allowed)


def check_stationary_support(matrix: FloatArray) -> None:
    """Reject a transition matrix in which some state cannot reach another."""
    component_count, _ = connected_components(matrix > 0, connection="strong")
    if component_count > 1:
        raise ModelError(
            "start='stationary' needs transitions by which every state can reach every other, but "
            f"these have {component_count} strongly connected components"
        )


def _make_stationary_system(matrix: FloatArray) -> FloatArray:
    """Return the matrix M for which the stationary distribution solves ``p @ M = 1``."""
    return np.eye(len(matrix)) - matrix + 1


def compute_stationary_distribution(matrix: FloatArray) -> FloatArray:
    """Return the stationary distribution of an irreducible transition matrix."""
    solution = np.linalg.solve(_make_stationary_system(matrix).T, np.ones(len(matrix)))
    solution = np.maximum(solution, MIN_WEIGHT)
    return solution / solution.sum()


def estimate_stationary_transitions(
    matrix: FloatArray, initial_counts: FloatArray, transition_counts: FloatArray
) -> FloatArray:
    """Improve ``matrix`` on counts whose sequences start in its stationary distribution.

    The maximum has no closed form, so this takes fixed-point steps with a backtracking line search.
    """
    is_allowed = matrix > 0
    counts = (transition_counts + _MIN_STATIONARY_COUNT) * is_allowed

    def compute_objective(candidate: FloatArray) -> float:
        initial_term = initial_counts @ np.log(compute_stationary_distribution(candidate))
        return float(
            initial_term + counts[is_allowed] @ validation.compute_log(candidate[is_allowed])
        )

    objective = compute_objective(matrix)
    for _ in range(_MAX_ASCENT_STEPS):
        start = compute_stationary_distribution(matrix)
        # The derivative of the initial term by ``matrix[i, j]`` is ``start[i] * slopes[j]``.
        slopes = np.linalg.solve(_make_stationary_system(matrix), initial_counts / start)
        min_slopes = np.where(is_allowed, slopes, np.inf).min(axis=1, keepdims=True)
        extra_counts = matrix * start[:, None] * (slopes - min_slopes)
        direction = normalize_counts(counts + extra_counts, matrix, 0) - matrix
        step_size = 1.0
        while (gain := compute_objective(matrix + step_size * direction) - objective) < 0:
            step_size /= 2
            if step_size < _MIN_STEP_SIZE:
                return matrix
        matrix = matrix + step_size * direction
        objective += gain
        if gain < _ASCENT_TOLERANCE:
            break
    return matrix

"""Standard errors from the observed information, by finite differences and the delta method."""

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.errors import LikeliestError

type Objective = Callable[[FloatArray], float]

# Each step is scaled until the second difference is about this many nats: a seventh of an error.
_TARGET_DIFFERENCE = 0.02
_DIFFERENCE_RANGE = 4
_INITIAL_RELATIVE_STEP = 1e-2
_MAX_STEP_FACTOR = 100
_MAX_STEP_ADJUSTMENTS = 12
# If halving a step changes the curvature by more than this, the maximum is on a boundary.
_MAX_CURVATURE_CHANGE = 0.1
# A direction of lower curvature is a ridge, and a quantity that varies along it is not identified.
_MIN_RELATIVE_CURVATURE = 1e-4
_MAX_FLAT_FRACTION = 1e-3
_JACOBIAN_STEP_FRACTION = 0.01
# The typical number of evaluations that the choice of one step takes.
_STEP_EVALUATION_COUNT = 8


def count_evaluations(parameter_count: int) -> int:
    """Estimate how many times ``compute_standard_errors`` evaluates the log-likelihood."""
    return parameter_count * (parameter_count + _STEP_EVALUATION_COUNT)


def compute_standard_errors(
    compute_log_likelihood: Objective,
    compute_quantities: Callable[[FloatArray], FloatArray],
    estimate: FloatArray,
) -> FloatArray | None:
    """Return the standard errors of a vector of quantities, or None if the estimate is no maximum.

    Both functions take a vector of unconstrained parameters. A parameter on a boundary, where the
    log-likelihood is not quadratic, is held fixed. A quantity has NaN if no other parameter changes
    it, or if the data does not identify it.
    """
    center = compute_log_likelihood(estimate)

    def compute_difference(step: FloatArray) -> float:
        """Return the negated second difference along ``step``; inf outside the valid range."""
        try:
            with np.errstate(all="ignore"):
                total = sum(compute_log_likelihood(estimate + sign * step) for sign in (1, -1))
        except LikeliestError:
            return math.inf
        return 2 * center - total

    initial_steps = np.diag(_INITIAL_RELATIVE_STEP * np.where(estimate, abs(estimate), 1))
    scaled_steps = filter(None, (_scale_step(compute_difference, step) for step in initial_steps))
    steps_and_differences = list(scaled_steps)
    if not steps_and_differences:
        return np.full(len(compute_quantities(estimate)), np.nan)
    steps, differences = zip(*steps_and_differences, strict=True)
    # The information is in units of the steps, which makes it well scaled.
    information = np.diag(differences)
    for first, second in combinations(range(len(steps)), 2):
        joint_difference = compute_difference(steps[first] + steps[second])
        entry = (joint_difference - differences[first] - differences[second]) / 2
        information[first, second] = information[second, first] = entry
    if not np.isfinite(information).all():
        return None
    curvatures, directions = np.linalg.eigh(information)
    if curvatures[0] < -_MAX_CURVATURE_CHANGE * _TARGET_DIFFERENCE:
        return None
    is_flat = curvatures < _MIN_RELATIVE_CURVATURE * _TARGET_DIFFERENCE
    with np.errstate(invalid="ignore"):  # A quantity may be infinite.
        changes = [
            compute_quantities(estimate + step) - compute_quantities(estimate - step)
            for step in np.multiply(steps, _JACOBIAN_STEP_FRACTION)
        ]
        jacobian = np.array(changes) / (2 * _JACOBIAN_STEP_FRACTION)
        loadings = (directions.T @ jacobian) ** 2
        variances = 1 / curvatures[~is_flat] @ loadings[~is_flat]
        is_identified = loadings[is_flat].sum(axis=0) < _MAX_FLAT_FRACTION * loadings.sum(axis=0)
        return np.sqrt(np.where(is_identified, variances, np.nan))


def _scale_step(compute_difference: Objective, step: FloatArray) -> tuple[FloatArray, float] | None:
    """Return a multiple of ``step`` with its second difference, or None on a boundary."""
    for _ in range(_MAX_STEP_ADJUSTMENTS):
        difference = compute_difference(step)
        ratio = _TARGET_DIFFERENCE / difference if difference > 0 else math.inf
        if 1 / _DIFFERENCE_RANGE < ratio < _DIFFERENCE_RANGE:
            change = 4 * compute_difference(step / 2) / difference - 1
            return (step, difference) if abs(change) < _MAX_CURVATURE_CHANGE else None
        step = step * np.clip(math.sqrt(ratio), 1 / _MAX_STEP_FACTOR, _MAX_STEP_FACTOR)
    return None

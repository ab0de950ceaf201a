"""The Online Step Algorithm of Narasimhan, Viola and Shilman (2006), a baseline with soft latency.

This implementation follows the paper's abstract alone. After observation t, take the oldest pending
step i, and its posterior given the last committed state and the observations i to t. If that
posterior's uncertainty is below ``delay_weight * (t - i)``, commit its most probable state and
repeat for the next step. At the end of the input, commit all pending steps in the same way.
Uncertainty is the entropy in nats, or the expected error: 1 minus the largest probability.
"""

import numba
import numpy as np


@numba.njit
def _compute_posterior(prior, transitions, likelihoods, oldest_step, newest_step):
    backward = np.ones(len(prior))
    previous_backward = np.empty(len(prior))
    for step in range(newest_step, oldest_step, -1):
        previous_backward[:] = 0
        for source in range(len(prior)):
            for target in range(len(prior)):
                previous_backward[source] += (
                    transitions[source, target] * likelihoods[step, target] * backward[target]
                )
        backward[:] = previous_backward / previous_backward.max()
    joint = prior * likelihoods[oldest_step] * backward
    return joint / joint.sum()


@numba.njit
def decode_online_step(start, transitions, likelihoods, delay_weight, uses_entropy):
    """Return the states and their delays, given probabilities and (steps, states) likelihoods."""
    step_count = len(likelihoods)
    states = np.empty(step_count, np.int64)
    delays = np.empty(step_count, np.int64)
    oldest_step = 0
    for step in range(step_count):
        while oldest_step <= step:
            prior = transitions[states[oldest_step - 1]] if oldest_step else start
            posterior = _compute_posterior(prior, transitions, likelihoods, oldest_step, step)
            support = posterior[posterior > 0]
            uncertainty = -(support * np.log(support)).sum() if uses_entropy else 1 - support.max()
            delay = step - oldest_step
            if step < step_count - 1 and max(uncertainty, 0) >= delay_weight * delay:
                break
            states[oldest_step] = posterior.argmax()
            delays[oldest_step] = delay
            oldest_step += 1
    return states, delays

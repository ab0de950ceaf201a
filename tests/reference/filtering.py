"""Reference implementations of filtering and smoothing."""

import numpy as np
from scipy.special import logsumexp, softmax


def enumerate_marginals(problem, step, stop, *, finished=False):
    """Return the state probabilities at ``step`` given the steps before ``stop``, and their sum."""
    paths = np.array(list(problem.iterate_paths(stop)))
    scores = np.array([problem.compute_score(path, finished=finished) for path in paths])
    total = np.logaddexp.reduce(scores)
    if total == -np.inf:
        return None, total
    return np.bincount(paths[:, step], np.exp(scores - total), max(problem.state_counts)), total


def run_log_space(transitions, scores):
    """Return the fields of a ``FilterResult`` for a chain whose initial scores are 0."""
    predicted = np.zeros(scores.shape)
    filtered = np.empty(scores.shape)
    log_likelihoods = np.empty(len(scores))
    for t in range(len(scores)):
        if t > 0:
            predicted[t] = np.logaddexp.reduce(filtered[t - 1, :, None] + transitions, axis=0)
        log_likelihoods[t] = logsumexp(predicted[t] + scores[t])
        filtered[t] = predicted[t] + scores[t] - log_likelihoods[t]
    return {
        "probabilities": np.exp(filtered),
        "log_likelihoods": log_likelihoods,
        "predicted_probabilities": softmax(predicted, axis=1),
    }

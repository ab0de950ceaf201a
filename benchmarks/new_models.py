"""Fitting and decoding with no initial model, beside hmmlearn's best of eight starts."""

import numpy as np

import likeliest as lk
from benchmarks.cases import Case, Peer
from benchmarks.optima import fit_peer
from benchmarks.optima_problems import make_levels

STATE_COUNTS = (2, 3, 4, 5)
STEP_COUNT = 5000


def check_likelihoods(peer_log_likelihoods, log_likelihoods):
    """Assert that our fits are no worse, allowing for the bounded start and for overfitting."""
    np.testing.assert_array_less(peer_log_likelihoods, np.add(log_likelihoods, 5))


def make_case():
    problem = make_levels([0, 2, 4, 7], 1, 0.95, STEP_COUNT, np.random.default_rng(0))
    observations = problem.observations

    def fit_and_decode(thread_count):
        fits = [lk.fit_hmm(observations, count, threads=thread_count) for count in STATE_COUNTS]
        for fit in fits:
            lk.decode(fit.model, observations, thread_count)
        return [fit.log_likelihood for fit in fits]

    def fit_and_decode_peer():
        results = [fit_peer(problem._replace(state_count=count)) for count in STATE_COUNTS]
        for _, peer in results:
            peer.decode(observations[:, None])
        return [log_likelihood for log_likelihood, _ in results]

    peers = {"hmmlearn": Peer(fit_and_decode_peer, check_likelihoods)}
    return Case(STEP_COUNT * len(STATE_COUNTS), fit_and_decode, lambda: peers)


def make_suite():
    return {"fit_hmm and decode, 2 to 5 states": make_case}

"""Filtering, beside our posteriors, hmmlearn's forward pass and an exact stream."""

from functools import partial

import numpy as np

import likeliest as lk
from benchmarks import fitting, workloads
from benchmarks.cases import Case, Peer, check_values

PUSH_COUNT = 2000
LAG = 20
PUSH_WORKLOADS = {
    "4 states, Gaussian": partial(workloads.make_dense, 4, "Gaussian", PUSH_COUNT),
    "32 states, categorical": partial(workloads.make_dense, 32, "categorical", PUSH_COUNT),
}


def check_last_step(posteriors, result):
    """At the last step, filtering and smoothing have used the same observations."""
    check_values(posteriors[-1], result.probabilities[-1])


def check_log_likelihood(log_likelihood, result):
    check_values(log_likelihood, result.log_likelihoods.sum())


def make_offline_case(make_workload):
    workload = make_workload()
    arguments = workload.model, workload.observations
    peer = fitting.configure_peer(workload.peer)
    run_posteriors = partial(lk.posteriors, *arguments, 1, lengths=workload.lengths)
    run_peer = partial(peer.score, workload.observations[:, None], workload.lengths)
    peers = {
        "lk.posteriors": Peer(run_posteriors, check_last_step),
        "hmmlearn score": Peer(run_peer, check_log_likelihood),
    }
    run = partial(lk.filter_states, *arguments, lengths=workload.lengths)
    return Case(len(workload.observations), run, lambda: peers)


def make_push_case(make_workload, lag):
    workload = make_workload()
    chunks = np.split(workload.observations, PUSH_COUNT)

    def push_to_filter(thread_count):
        online_filter = lk.OnlineFilter(workload.model, lag)
        return [*map(online_filter.push, chunks), online_filter.finish()]

    def push_to_stream():
        stream = lk.Stream(workload.model, 1)
        return [*map(stream.push, chunks), stream.finish()]

    def check_step_count(states, results):
        assert sum(map(len, states)) == sum(map(len, results))

    peers = {"exact Stream": Peer(push_to_stream, check_step_count)}
    return Case(PUSH_COUNT, push_to_filter, lambda: peers)


def make_suite():
    suite = {
        f"filtering, {name}": partial(make_offline_case, make_workload)
        for name, make_workload in fitting.WORKLOADS.items()
    }
    for name, make_workload in PUSH_WORKLOADS.items():
        for lag in (0, LAG):
            suite[f"single pushes, lag {lag}, {name}"] = partial(make_push_case, make_workload, lag)
    return suite

"""Posteriors and Baum-Welch, beside hmmlearn in its fast scaling mode."""

import copy
from functools import partial

import numpy as np

import likeliest as lk
from benchmarks import workloads
from benchmarks.cases import Case, Peer, check_values
from benchmarks.workloads import make_dense

ITERATION_COUNT = 8
WORKLOADS = {
    "4 states, categorical": partial(make_dense, 4, "categorical", 500_000),
    "4 states, Gaussian": partial(make_dense, 4, "Gaussian", 500_000),
    "4 states, Poisson": partial(make_dense, 4, "Poisson", 200_000),
    "4 states, Gaussian, sticky": partial(make_dense, 4, "Gaussian", 500_000, 0.99),
    "11 states, categorical": partial(make_dense, 11, "categorical", 200_000),
    "32 states, categorical": partial(make_dense, 32, "categorical", 50_000),
    "32 states, Gaussian": partial(make_dense, 32, "Gaussian", 50_000),
    "100 states, categorical": partial(make_dense, 100, "categorical", 10_000),
    "4 states, Gaussian, 300 steps": partial(make_dense, 4, "Gaussian", 300),
    "4 states, left to right": partial(workloads.make_left_to_right, 4, 100_000),
    "2000 sequences of 5 to 50 steps, 12 states": partial(workloads.make_short_sequences, 12, 2000),
}


def configure_peer(peer):
    """Make hmmlearn run exactly ``ITERATION_COUNT`` iterations from its parameters, no prior."""
    peer.implementation = "scaling"
    peer.init_params = ""
    peer.tol = peer.monitor_.tol = -np.inf
    peer.n_iter = peer.monitor_.n_iter = ITERATION_COUNT
    peer.covars_prior = 0
    return peer


def make_posteriors_case(make_workload):
    workload = make_workload()
    observations = workload.observations
    run = partial(lk.posteriors, workload.model, observations, lengths=workload.lengths)
    peer = configure_peer(workload.peer)
    run_peer = partial(peer.predict_proba, observations[:, None], workload.lengths)
    return Case(len(observations), run, lambda: {"hmmlearn": Peer(run_peer, check_values)})


def make_baum_welch_case(make_workload):
    workload = make_workload()
    observations = workload.observations
    peer = configure_peer(workload.peer)

    def fit_model(thread_count):
        arguments = workload.model, observations, ITERATION_COUNT, 0, thread_count
        return lk.fit(*arguments, lengths=workload.lengths, start="mle").model.transitions

    def fit_peer():
        return copy.deepcopy(peer).fit(observations[:, None], workload.lengths).transmat_

    peers = {"hmmlearn": Peer(fit_peer, check_values)}
    return Case(len(observations) * ITERATION_COUNT, fit_model, lambda: peers)


def make_suite():
    return {
        f"{task}, {name}": partial(make_case, make_workload)
        for task, make_case in (
            ("posteriors", make_posteriors_case),
            ("Baum-Welch", make_baum_welch_case),
        )
        for name, make_workload in WORKLOADS.items()
    }

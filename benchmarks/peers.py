"""The decoders of other libraries, each at its fastest, as functions that return the states."""

import importlib.util
from functools import partial

import numpy as np
lazy import jax
lazy import librosa
lazy import torbi
lazy import torch
lazy from dynamax.hidden_markov_model import hmm_posterior_mode
lazy from jax.scipy import stats

import likeliest as lk
from benchmarks.cases import Peer, check_score


def make_hmmlearn_peer(workload):
    return {"hmmlearn": Peer(lambda: workload.decode_with_peer()[0], check_score)}


def make_decoding_peers(workload):
    """Make every installed peer. librosa and torbi get their likelihoods outside the timing."""
    peers = make_hmmlearn_peer(workload)
    if workload.lengths is not None:
        return peers
    log_likelihoods = workload.peer._compute_log_likelihood(workload.observations[:, None])
    log_likelihoods -= log_likelihoods.max(axis=1, keepdims=True)
    likelihoods = np.ascontiguousarray(np.exp(log_likelihoods).T)
    start = workload.peer.startprob_
    transitions = workload.peer.transmat_
    check_float64 = partial(_check_states, workload, 1e-9)
    decode_with_librosa = partial(librosa.sequence.viterbi, likelihoods, transitions, p_init=start)
    peers["librosa"] = Peer(decode_with_librosa, check_float64)
    if importlib.util.find_spec("dynamax"):
        peers["dynamax"] = Peer(_make_dynamax_decoder(workload), check_float64)
    if importlib.util.find_spec("torbi"):
        check_float32 = partial(_check_states, workload, 1e-2)
        peers["torbi"] = Peer(_make_torbi_decoder(start, transitions, likelihoods), check_float32)
    return peers


def _check_states(workload, tolerance, states, path):
    """Score a peer's states with hmmlearn's emission code, and compare with our path's score."""
    peer = workload.peer
    log_likelihoods = peer._compute_log_likelihood(workload.observations[:, None])
    with np.errstate(divide="ignore"):
        score = np.log(peer.startprob_[states[0]])
        score += np.log(peer.transmat_[states[:-1], states[1:]]).sum()
    score += log_likelihoods[np.arange(len(states)), states].sum()
    if score > -np.inf:  # These peers floor zeros, so they may take a forbidden transition.
        np.testing.assert_allclose(score, path.score, tolerance)


def _make_dynamax_decoder(workload):
    """Compile one function from the observations to the path."""
    jax.config.update("jax_enable_x64", True)  # In float32 it returns other paths.
    emissions = workload.model.emissions

    def score_observations(values):
        if isinstance(emissions, lk.Categorical):
            return jax.numpy.asarray(np.log(emissions.probabilities).T)[values]
        if isinstance(emissions, lk.Gaussian):
            return stats.norm.logpdf(values[:, None], emissions.means, np.sqrt(emissions.variances))
        return stats.poisson.logpmf(values[:, None], emissions.rates)

    @jax.jit
    def decode_values(start, transitions, values):
        return hmm_posterior_mode(start, transitions, score_observations(values))

    parameters = jax.device_put((workload.peer.startprob_, workload.peer.transmat_))
    return lambda: np.asarray(decode_values(*parameters, workload.observations))


def _make_torbi_decoder(start, transitions, likelihoods):
    observation, transition, initial = (
        torch.tensor(np.ascontiguousarray(array), dtype=torch.float32)
        for array in (likelihoods.T[None], transitions.T, start)
    )
    options = {"transition": transition, "initial": initial, "num_threads": 1}

    def decode_sequence():
        return torbi.from_probabilities(observation.clone(), **options)[0].numpy()

    return decode_sequence

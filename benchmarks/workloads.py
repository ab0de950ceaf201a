"""Seeded models and observations, each in the forms of likeliest and of hmmlearn."""

import os
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from hmmlearn import hmm
lazy import librosa

import likeliest as lk

SYMBOL_COUNT = 32
_MAX_SAMPLED_STEPS = 100_000


@dataclass
class Workload:
    model: lk.HMM
    peer: hmm.BaseHMM
    observations: np.ndarray
    lengths: np.ndarray | None = None

    def decode_with_peer(self):
        """Return hmmlearn's score and states."""
        observations = self.observations.reshape(len(self.observations), -1)
        return self.peer.decode(observations, self.lengths)


def get_data_directory():
    """Return the directory of real data that ``--data`` named, or None."""
    return Path(directory) if (directory := os.environ.get("LIKELIEST_DATA")) else None


def _sample_states(rng, transitions, step_count):
    cumulative_rows = transitions.cumsum(axis=1)
    uniform_samples = rng.random(step_count) * (1 - 1e-12)
    states = np.empty(step_count, int)
    state = 0
    for step, uniform_sample in enumerate(uniform_samples):
        states[step] = state = cumulative_rows[state].searchsorted(uniform_sample)
    return states


def make_workload(transitions, family, step_count, *, start=None, seed=0):
    """Sample observations from a random model. The states repeat every 100,000 steps."""
    rng = np.random.default_rng(seed)
    state_count = len(transitions)
    if start is None:
        start = rng.dirichlet(np.ones(state_count))
    states = _sample_states(rng, transitions, min(step_count, _MAX_SAMPLED_STEPS))
    states = np.resize(states, step_count)
    if family == "categorical":
        probabilities = rng.dirichlet(np.ones(SYMBOL_COUNT), state_count)
        emissions = lk.Categorical(probabilities)
        peer = hmm.CategoricalHMM(state_count, n_features=SYMBOL_COUNT)
        peer.emissionprob_ = probabilities
        thresholds = probabilities.cumsum(axis=1)[states, :-1]
        observations = (rng.random((step_count, 1)) > thresholds).sum(axis=1)
    elif family == "Gaussian":
        means = rng.normal(0, 2, state_count)
        variances = rng.uniform(0.5, 2, state_count)
        emissions = lk.Gaussian(means, variances)
        peer = hmm.GaussianHMM(state_count, "diag")
        peer.n_features = 1
        peer.means_ = means[:, None]
        peer.covars_ = variances[:, None]
        observations = rng.normal(means[states], np.sqrt(variances[states]))
    else:
        rates = rng.uniform(1, 40, state_count)
        emissions = lk.Poisson(rates)
        peer = hmm.PoissonHMM(state_count)
        peer.lambdas_ = rates[:, None]
        observations = rng.poisson(rates[states])
    peer.startprob_ = start
    peer.transmat_ = transitions
    return Workload(lk.HMM(start, transitions, emissions), peer, observations)


def make_transitions(state_count, self_probability=0.0):
    """Make random dense transitions, with ``self_probability`` added to the diagonal."""
    random_rows = np.random.default_rng(state_count).dirichlet(np.ones(state_count), state_count)
    return self_probability * np.eye(state_count) + (1 - self_probability) * random_rows


def make_dense(state_count, family="categorical", step_count=None, self_probability=0.0):
    step_count = step_count or int(np.clip(4e8 / state_count**2, 500, 1e6))
    return make_workload(make_transitions(state_count, self_probability), family, step_count)


def make_sparse(state_count):
    """Give each state three successors."""
    rng = np.random.default_rng(1)
    transitions = np.zeros((state_count, state_count))
    for state, row in enumerate(transitions):
        next_state = (state + 1) % state_count
        other_states = rng.choice(np.delete(np.arange(state_count), next_state), 2, replace=False)
        row[[next_state, *other_states]] = rng.dirichlet(np.ones(3))
    return make_workload(transitions, "categorical", 20_000)


def make_banded(state_count, step_count):
    distances = abs(np.subtract.outer(range(state_count), range(state_count)))
    weights = make_transitions(state_count) * (distances <= 2)
    return make_workload(weights / weights.sum(1, keepdims=True), "Gaussian", step_count)


def make_left_to_right(state_count, step_count):
    advance_probability = state_count / step_count
    transitions = np.eye(state_count) * (1 - advance_probability)
    transitions += np.eye(state_count, k=1) * advance_probability
    transitions[-1, -1] = 1
    return make_workload(transitions, "categorical", step_count, start=np.eye(state_count)[0])


def make_uninformative(state_count):
    """Make all scores nearly equal, so that no source can be pruned."""
    transitions = np.random.default_rng(2).dirichlet(np.full(state_count, 1e3), state_count)
    workload = make_workload(transitions, "categorical", 2000)
    probabilities = np.random.default_rng(3).dirichlet(np.full(SYMBOL_COUNT, 1e6), state_count)
    workload.peer.emissionprob_ = probabilities
    workload.model = lk.HMM(workload.model.start, transitions, lk.Categorical(probabilities))
    return workload


def make_short_sequences(state_count, sequence_count=10_000):
    lengths = np.random.default_rng(4).integers(5, 51, sequence_count)
    workload = make_dense(state_count, step_count=int(lengths.sum()))
    workload.lengths = lengths
    return workload


def make_pitch_tracking(seconds=30):
    """Return the (likelihoods, transitions, start) that librosa's pYIN decodes for a glissando."""
    sample_rate = 22_050
    times = np.arange(sample_rate * seconds) / sample_rate
    pitch = 220 * 2 ** (np.sin(times) + 0.02 * np.sin(35 * times))
    signal = np.sin(2 * np.pi * np.cumsum(pitch) / sample_rate) * (times % 2 < 1.5)
    signal += np.random.default_rng(5).normal(0, 0.1, len(times))
    with mock.patch.object(librosa.sequence, "viterbi", wraps=librosa.sequence.viterbi) as viterbi:
        librosa.pyin(signal, fmin=65.4, fmax=2093)
    likelihoods, transitions = viterbi.call_args.args
    start = viterbi.call_args.kwargs["p_init"]
    return likelihoods.reshape(likelihoods.shape[-2:]), transitions, start


class CustomHMM(hmm.BaseHMM):
    """hmmlearn's documented extension point for an emission family that it lacks."""

    def _compute_log_likelihood(self, observations):
        return self.score_observations(observations)

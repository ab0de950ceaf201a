"""Dense models whose parameters are counted from real data, each with observations to decode."""

import functools
import re
import zipfile

import numpy as np
from hmmlearn import hmm

import likeliest as lk
from benchmarks.workloads import Workload, get_data_directory

_PSEUDOCOUNT = 0.01
_VOCABULARY_SIZE = 5000
_DECODED_EDGE_COUNT = 4e8  # steps times states squared


def _count_conditional_probabilities(rows, columns):
    counts = np.full((rows.max() + 1, columns.max() + 1), _PSEUDOCOUNT)
    np.add.at(counts, (rows, columns), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def _make_workload(peer, states, emissions, observations):
    peer.startprob_ = np.bincount(states) / len(states)
    peer.transmat_ = _count_conditional_probabilities(states[:-1], states[1:])
    return Workload(lk.HMM(peer.startprob_, peer.transmat_, emissions), peer, observations)


def make_temperature_levels(state_count):
    """Give each quantile bin of a machine's temperatures one state, with a Gaussian emission."""
    path = get_data_directory() / "series" / "machine_temperature_system_failure.csv"
    temperatures = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
    smoothed = np.convolve(np.pad(temperatures, 2, "edge"), np.full(5, 0.2), "valid")
    states = smoothed.argsort().argsort() * state_count // len(smoothed)
    step_counts = np.bincount(states)
    means = np.bincount(states, temperatures) / step_counts
    variances = np.bincount(states, (temperatures - means[states]) ** 2) / step_counts
    peer = hmm.GaussianHMM(state_count, "diag")
    peer.n_features = 1
    peer.means_ = means[:, None]
    peer.covars_ = variances[:, None]
    return _make_workload(peer, states, lk.Gaussian(means, variances), temperatures)


@functools.cache
def _read_brown_corpus():
    """Return each token's word index, with one index for all rare words, and its tag."""
    with zipfile.ZipFile(get_data_directory() / "text" / "brown.zip") as archive:
        names = sorted(filter(re.compile(r"brown/c[a-r]\d\d").fullmatch, archive.namelist()))
        tokens = b" ".join(map(archive.read, names)).decode().lower().split()
    words, _, tags = zip(*(token.rpartition("/") for token in tokens), strict=True)
    word_indices = _index_items(words)
    frequency_ranks = (-np.bincount(word_indices)).argsort(kind="stable").argsort()
    return np.minimum(frequency_ranks[word_indices], _VOCABULARY_SIZE), tags


def _index_items(items):
    indices = {}
    return np.array([indices.setdefault(item, len(indices)) for item in items])


def make_brown_tagger(is_simplified):
    """Count a tagger from the Brown corpus. ``is_simplified`` removes the tags' affixes."""
    symbols, tags = _read_brown_corpus()
    if is_simplified:
        base_tags = {tag: re.sub(r"^fw-|(?<=\w)[-+*].*", "", tag) for tag in set(tags)}
        tags = map(base_tags.get, tags)
    states = _index_items(tags)
    peer = hmm.CategoricalHMM(states.max() + 1, n_features=_VOCABULARY_SIZE + 1)
    peer.emissionprob_ = _count_conditional_probabilities(states, symbols)
    step_count = int(_DECODED_EDGE_COUNT / peer.n_components**2)
    return _make_workload(peer, states, lk.Categorical(peer.emissionprob_), symbols[:step_count])


def make_brown_sentences():
    """Divide the observations of the simplified tagger after each token that is tagged "."."""
    workload = make_brown_tagger(is_simplified=True)
    tags = np.array(_read_brown_corpus()[1][: len(workload.observations)])
    stops = np.flatnonzero(tags == ".") + 1
    workload.lengths = np.diff(stops, prepend=0)
    workload.observations = workload.observations[: stops[-1]]
    return workload

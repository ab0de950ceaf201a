"""Exact decoding of complete sequences, beside every peer."""

from functools import partial

import numpy as np
lazy import librosa

import likeliest as lk
from benchmarks import fitted_models, workloads
from benchmarks.cases import Case, Peer, check_score
from benchmarks.peers import make_decoding_peers
from benchmarks.workloads import make_dense

_PYIN_MIN_TRANSITION_PROBABILITY = 1e-4  # the default of librosa.pyin


def make_decoding_case(make_workload, *arguments, **keywords):
    workload = make_workload(*arguments, **keywords)
    if workload.lengths is None:
        run = partial(lk.decode, workload.model, workload.observations)
    else:
        sequences = np.split(workload.observations, np.cumsum(workload.lengths)[:-1])
        run = partial(lk.decode_many, workload.model, sequences)
    return Case(len(workload.observations), run, partial(make_decoding_peers, workload))


def make_pitch_case():
    """Time everything that librosa's call does: the logarithms, the model and the decoding."""
    likelihoods, transitions, start = workloads.make_pitch_tracking()
    # librosa floors zeros. Our likelihoods get the same floor, so that both solve one problem.
    floor = np.finfo(float).tiny

    def decode_pitch(thread_count):
        with np.errstate(divide="ignore"):
            chain = lk.Chain(np.log(start + floor), np.log(transitions))
        return lk.decode(chain, np.log(likelihoods + floor).T, thread_count)

    def decode_with_librosa(min_probability):
        options = {"p_init": start, "return_logp": True, "transition_min_prob": min_probability}
        return librosa.sequence.viterbi(likelihoods, transitions, **options)[1]

    def check_lower_bound(peer_score, path):
        """Dropping transitions is approximate, so the peer's score may be lower than ours."""
        assert peer_score <= path.score + 1e-8 * abs(path.score)

    peers = {
        "librosa": Peer(partial(decode_with_librosa, None), check_score),
        "librosa, transition_min_prob": Peer(
            partial(decode_with_librosa, _PYIN_MIN_TRANSITION_PROBABILITY), check_lower_bound
        ),
    }
    return Case(likelihoods.shape[1], decode_pitch, lambda: peers)


def make_suite():
    def define_case(*arguments, **keywords):
        return partial(make_decoding_case, *arguments, **keywords)

    suite = {}
    for state_count in (2, 3, 4, 8, 12, 16, 24, 32, 45, 64, 70, 100, 140, 200, 300, 448, 960, 2000):
        suite[f"dense, {state_count} states, categorical"] = define_case(make_dense, state_count)
    for family in ("Gaussian", "Poisson"):
        for state_count in (2, 4, 16):
            name = f"dense, {state_count} states, {family}"
            suite[name] = define_case(make_dense, state_count, family)
    for state_count, family in ((4, "categorical"), (64, "Gaussian")):
        name = f"sticky, {state_count} states, {family}"
        suite[name] = define_case(make_dense, state_count, family, self_probability=0.99)
    for state_count in (45, 70, 100, 140, 300, 500):
        name = f"sticky, {state_count} states, categorical"
        suite[name] = define_case(make_dense, state_count, self_probability=0.9)
    if workloads.get_data_directory():
        for state_count in (48, 96):
            name = f"fitted, {state_count} temperature levels, Gaussian"
            suite[name] = define_case(fitted_models.make_temperature_levels, state_count)
        for name, is_simplified in (("119 simplified Brown tags", True), ("472 Brown tags", False)):
            suite[f"fitted, {name}"] = define_case(fitted_models.make_brown_tagger, is_simplified)
        suite["fitted, batch of Brown sentences, 119 tags"] = define_case(
            fitted_models.make_brown_sentences
        )
    suite["uninformative, 448 states"] = define_case(workloads.make_uninformative, 448)
    suite["sparse, 265 states, 3 successors"] = define_case(workloads.make_sparse, 265)
    for state_count, step_count in ((4, 1_000_000), (265, 20_000)):
        name = f"left to right, {state_count} states"
        suite[name] = define_case(workloads.make_left_to_right, state_count, step_count)
    for state_count in (12, 45):
        name = f"batch of 10000 sequences of 5 to 50 steps, {state_count} states"
        suite[name] = define_case(workloads.make_short_sequences, state_count)
    for state_count in (4, 12):
        name = f"one short call, {state_count} states"
        suite[name] = define_case(make_dense, state_count, step_count=20)
    suite["pYIN, 1202 states in bands"] = make_pitch_case
    return suite

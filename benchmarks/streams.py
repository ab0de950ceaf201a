"""Exact streams and fixed-lag decoding, beside hmmlearn's offline decoding."""

from functools import partial

import numpy as np

import likeliest as lk
from benchmarks.cases import Case, Peer, check_score
from benchmarks.workloads import CustomHMM, Workload, get_data_directory, make_dense
lazy from benchmarks.tnseq import read_tnseq

LARGE_CHUNK = 65_536
METHODS = {
    "Steered": lk.Steered,
    "Randomized": partial(lk.RandomizedPeekSearch, seed=0),
    "Peek Reset": lk.PeekReset,
    "Peek Search": lk.PeekSearch,
}


def decode_chunks(model, chunks, method, thread_count):
    stream = lk.Stream(model, thread_count, method=method)
    states = [*map(stream.push, chunks), stream.finish()]
    return lk.Path(np.concatenate(states), stream.score)


def check_upper_bound(peer_score, path):
    assert path.score <= peer_score + 1e-8 * abs(peer_score)


def make_stream_case(make_workload, chunk_size, method=None):
    workload = make_workload()
    observations = workload.observations
    starts = range(0, len(observations), chunk_size)
    chunks = [observations[start : start + chunk_size] for start in starts]

    def make_peers():
        check = check_score if method is None else check_upper_bound
        if chunk_size > 1:
            peers = {"hmmlearn offline": Peer(lambda: workload.decode_with_peer()[0], check)}
        else:
            # hmmlearn cannot stream, so this is only the overhead of a call for each step.
            rows = observations[:, None, None]
            peers = {"hmmlearn calls": Peer(lambda: list(map(workload.peer.decode, rows)), _accept)}
        if method is None and chunk_size == LARGE_CHUNK:
            peers["lk.decode"] = Peer(
                lambda: lk.decode(workload.model, observations, 1).score, check
            )
        return peers

    return Case(
        len(observations), partial(decode_chunks, workload.model, chunks, method), make_peers
    )


def _accept(peer_result, result):
    """The peer solves a different problem, so there is nothing to compare."""


def make_stream_suite():
    suite = {}
    for state_count, family, step_count in (
        (2, "categorical", 2**20),
        (4, "categorical", 2**20),
        (4, "Gaussian", 2**20),
        (6, "Gaussian", 2**20),
        (16, "categorical", 2**19),
        (64, "categorical", 2**16),
        (200, "categorical", 2**14),
    ):
        make_workload = partial(make_dense, state_count, family, step_count)
        for chunk_size in (LARGE_CHUNK, 4096):
            name = f"chunks of {chunk_size}, {state_count} states, {family}"
            suite[name] = partial(make_stream_case, make_workload, chunk_size)
    for family in ("categorical", "Gaussian", "Poisson"):
        make_workload = partial(make_dense, 4, family, 2000, 0.9)
        suite[f"single pushes, {family}, exact"] = partial(make_stream_case, make_workload, 1)
        for latency in (1, 20, 1000):
            name = f"single pushes, {family}, Steered at L = {latency}"
            suite[name] = partial(make_stream_case, make_workload, 1, lk.Steered(latency))
    return suite


def make_tnseq_workload():
    model, counts = read_tnseq(get_data_directory() / "tnseq/sites73385")
    probabilities = model.emissions.p
    peer = CustomHMM(model.size)
    peer.startprob_ = np.array(model.start)
    peer.transmat_ = np.array(model.transitions)
    peer.score_observations = lambda rows: np.log(probabilities) + rows * np.log1p(-probabilities)
    return Workload(model, peer, counts)


def make_latency_suite():
    workloads = {
        "4 states": partial(make_dense, 4, step_count=2**17),
        "4 sticky states": partial(make_dense, 4, step_count=2**17, self_probability=0.99),
        "9 states": partial(make_dense, 9, step_count=2**16),
        "16 states": partial(make_dense, 16, step_count=2**15),
        "64 states": partial(make_dense, 64, step_count=2**13),
    }
    if get_data_directory():
        workloads["Tn-Seq"] = make_tnseq_workload
    return {
        f"{method_name} at L = {latency}, {name}": partial(
            make_stream_case, make_workload, LARGE_CHUNK, make_method(latency)
        )
        for name, make_workload in workloads.items()
        for method_name, make_method in METHODS.items()
        for latency in ((2, 20, 100) if make_method is lk.PeekSearch else (2, 20, 700))
    }

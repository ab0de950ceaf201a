"""Training and decoding of CRFs and MEMMs on CoNLL-2000, beside python-crfsuite."""

import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

import likeliest as lk
from benchmarks.cases import Case, Peer
from benchmarks.chunking import compute_f1, read_task, train_crfsuite
from benchmarks.report import Table
from benchmarks.timing import time_call
from benchmarks.workloads import get_data_directory

_DECODING_ITERATIONS = 5  # The speed of decoding does not depend on convergence.


@cache
def read_split(name):
    return read_task(get_data_directory() / f"text/conll2000-{name}.txt.gz")


def decode_labels(model, sentences, thread_count=1):
    return [path.labels for path in lk.decode_many(model, sentences, thread_count)]


def fit_to_objective(target, thread_count):
    """Fit a CRF to convergence. Return the fit and the seconds in which it passed ``target``."""
    start_time = time.perf_counter()
    seconds = []
    fit = lk.fit_crf(
        *read_split("train"),
        tolerance=2e-6,
        threads=thread_count,
        progress=lambda _: seconds.append(time.perf_counter() - start_time),
    )
    return fit, seconds[np.flatnonzero(-np.array(fit.history) <= target)[0]]


def measure_training():
    features, labels = read_split("train")
    test_features, test_labels = read_split("test")
    lk.fit_crf(features[:300], labels[:300], iterations=2)  # compiles the kernels
    table = Table("crf-training", "model", "threads", "seconds", "objective", "f1")

    def add_fit(name, thread_count, fit, seconds):
        f1 = compute_f1(decode_labels(fit.model, test_features), test_labels)
        table.add_row(name, thread_count, seconds, f"{-fit.history[-1]:.1f}", f"{f1:.2f}")

    with tempfile.TemporaryDirectory() as directory:
        train_peer = partial(train_crfsuite, features, labels, Path(directory, "model"))
        (tagger, trainer), seconds = time_call(train_peer)
    objective = trainer.logparser.last_iteration["loss"]
    peer_f1 = compute_f1(map(tagger.tag, test_features), test_labels)
    table.add_row("CRFsuite", 1, seconds, f"{objective:.1f}", f"{peer_f1:.2f}")
    for thread_count in (1, 2):
        add_fit("CRF of order 1", thread_count, *fit_to_objective(objective, thread_count))
    for name, fit_model, order in (
        ("CRF", lk.fit_crf, 2),
        ("MEMM", lk.fit_memm, 1),
        ("MEMM", lk.fit_memm, 2),
    ):
        result = time_call(partial(fit_model, features, labels, order=order, threads=2))
        add_fit(f"{name} of order {order}", 2, *result)
    return [table]


@cache
def train_shared_model():
    """Train with CRFsuite and import the result, so that both decode with the same weights."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model")
        tagger, _ = train_crfsuite(*read_split("train"), path, max_iterations=_DECODING_ITERATIONS)
        return tagger, lk.from_crfsuite(path)


def check_labels(peer_labels, labels):
    assert peer_labels == labels


def make_decoding_case(convert_step, is_batched):
    tagger, model = train_shared_model()
    sentences = [list(map(convert_step, sentence)) for sentence in read_split("test")[0]]

    def decode_each(thread_count):
        return [lk.decode(model, sentence, thread_count).labels for sentence in sentences]

    run = partial(decode_labels, model, sentences) if is_batched else decode_each
    peers = {"python-crfsuite": Peer(lambda: list(map(tagger.tag, sentences)), check_labels)}
    return Case(sum(map(len, sentences)), run, lambda: peers)


def make_suite():
    return {
        "lists": partial(make_decoding_case, list, True),
        "dicts of numbers": partial(
            make_decoding_case, lambda step: dict.fromkeys(step, 1.0), True
        ),
        "dicts of strings": partial(
            make_decoding_case, lambda step: dict(name.split(":", 1) for name in step), True
        ),
        "lists, one sentence a call": partial(make_decoding_case, list, False),
    }

"""A cluster of two local processes, and the data that its tests share."""

import contextlib

import numpy as np
from distributed import Client, LocalCluster

import likeliest as lk

MODEL = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], lk.Poisson([2, 9]), states=["low", "high"])
SEQUENCES = [
    np.random.default_rng(seed).poisson(np.repeat([2, 9, 9, 2, 9], 10 + 6 * seed))
    for seed in range(12)
]


@contextlib.contextmanager
def start_client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def summarize_paths(paths):
    return [(path.labels, path.score) for path in paths]

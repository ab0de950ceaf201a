"""Two single-threaded Dask workers against one, on files that the workers read."""

import multiprocessing
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import likeliest as lk
from benchmarks import workloads
from benchmarks.report import Table
from benchmarks.timing import time_functions

FILE_COUNT = 16
GRID_SIDE = 13


def make_grid_network(rng):
    """Make a square grid of binary variables, whose parents are above and to the left."""
    parents = {
        f"{row}_{column}": [
            f"{r}_{c}" for r, c in ((row - 1, column), (row, column - 1)) if min(r, c) >= 0
        ]
        for row in range(GRID_SIDE)
        for column in range(GRID_SIDE)
    }
    tables = {name: rng.dirichlet([1, 1], [2] * len(names)) for name, names in parents.items()}
    return lk.Network(dict.fromkeys(parents, "ab"), parents, tables)


def decode_repeatedly(_):
    workload = workloads.make_dense(64, "Gaussian", 20_000)
    return sum(lk.decode(workload.model, workload.observations, 1).score for _ in range(40))


def time_independent_processes(worker_count):
    """Time processes that share nothing, which bounds the machine's scaling."""
    with multiprocessing.get_context("spawn").Pool(worker_count) as pool:
        run = partial(pool.map, decode_repeatedly, range(8), 1)
        return time_functions({"independent processes with no input": run}, 4)


def time_jobs(jobs, worker_count):
    options = {"n_workers": worker_count, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        return time_functions({name: partial(job, client=client) for name, job in jobs.items()}, 3)


def measure_scaling():
    workload = workloads.make_dense(64, "Gaussian", 100_000)
    network = make_grid_network(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as directory:
        series_directory = Path(directory, "series")
        evidence_directory = Path(directory, "evidence")
        series_directory.mkdir()
        evidence_directory.mkdir()
        for index in range(FILE_COUNT):
            np.savetxt(series_directory / f"{index}.csv", workload.observations, "%.4f")
            rows = pd.DataFrame(lk.sample(network, 200, index).observations)
            rows.iloc[:, -GRID_SIDE:].to_parquet(evidence_directory / f"{index}.parquet")
        jobs = {
            "decode_many, 16 CSV files": partial(lk.decode_many, workload.model, series_directory),
            "explain, 16 Parquet files": partial(lk.explain, network, evidence_directory),
            "fit, 16 CSV files, 3 iterations": partial(lk.fit, workload.model, series_directory, 3),
        }
        one, two = (time_jobs(jobs, n) | time_independent_processes(n) for n in (1, 2))
    table = Table("cluster", "workload", "seconds_1_worker", "seconds_2_workers", "speedup")
    for name in one:
        table.add_row(name, one[name], two[name], one[name] / two[name])
    return [table]

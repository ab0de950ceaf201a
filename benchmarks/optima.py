"""How often the default ``fit_hmm`` reaches the best known likelihood, beside hmmlearn.

``python -m benchmarks.optima --data DIRECTORY`` raises the stored best known likelihoods with a
much longer search. They are those of the default model with ``start="mle"`` and no collapsed state.
"""

import argparse
import contextlib
import json
import math
import time
from functools import partial
from pathlib import Path

import numpy as np
from hmmlearn import hmm

import likeliest as lk
from benchmarks.optima_problems import make_simulated_problems, read_real_problems
from benchmarks.report import Table
from benchmarks.workloads import get_data_directory

BEST_KNOWN_PATH = Path(__file__).with_name("optima_best_known.json")
# The search was developed on the seeds 0 to 3.
PROBLEM_SEED = 100
TOLERANCE_NATS = 1
PEER_START_COUNT = 8
PEER_ITERATIONS = 100
PEER_CLASSES = {
    "gaussian": partial(hmm.GaussianHMM, covariance_type="diag"),
    "full-gaussian": partial(hmm.GaussianHMM, covariance_type="full"),
    "poisson": hmm.PoissonHMM,
    "categorical": hmm.CategoricalHMM,
}
LONG_SEARCH_RESTARTS = 24
LONG_SEARCH_SEEDS = (1, 2)


def get_problems(data_directory):
    real_problems = read_real_problems(data_directory) if data_directory else {}
    return make_simulated_problems(PROBLEM_SEED) | real_problems


def fit_peer(problem):
    """Return the log-likelihood and the model of hmmlearn's best start."""
    rows = problem.observations.reshape(len(problem.observations), -1)
    best = (-math.inf, None)
    for seed in range(PEER_START_COUNT):
        peer = PEER_CLASSES[problem.family](
            problem.state_count, n_iter=PEER_ITERATIONS, random_state=seed, implementation="scaling"
        )
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):  # A start may underflow.
            result = (peer.fit(rows, problem.lengths).score(rows, problem.lengths), peer)
            best = max(best, result, key=lambda item: item[0])
    return best


def measure_seconds(function):
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def measure_optima():
    """Fit each problem once on one thread. A gap is the distance from the best known, in nats."""
    best_known = json.loads(BEST_KNOWN_PATH.read_text())
    table = Table("optima", "problem", "gap", "seconds", "peer_gap", "peer_seconds")
    results = []
    for name, problem in get_problems(get_data_directory()).items():
        problem.fit_hmm(threads=1, restarts=2, iterations=1)  # This loads the kernels.
        fit, seconds = measure_seconds(partial(problem.fit_hmm, threads=1))
        gap = math.inf if fit.collapsed else round(best_known[name] - fit.log_likelihood, 2)
        peer_fields = ["", ""]
        if problem.labels is None and str(problem.family) in PEER_CLASSES:
            (log_likelihood, _), peer_seconds = measure_seconds(partial(fit_peer, problem))
            peer_fields = [round(best_known[name] - log_likelihood, 2), peer_seconds]
            results.append((seconds, *peer_fields))
        table.add_row(name, gap, seconds, *peer_fields)
    seconds, peer_gaps, peer_seconds = np.transpose(results)
    columns = ("problems", "reached", "peer_problems", "peer_reached", "speedup")
    totals = Table("optima-totals", *columns)
    totals.add_row(
        len(table.rows),
        sum(row[1] <= TOLERANCE_NATS for row in table.rows),
        len(results),
        int((peer_gaps <= TOLERANCE_NATS).sum()),
        peer_seconds.sum() / seconds.sum(),
    )
    return [table, totals]


def search_best_likelihood(problem):
    """Run EM to convergence from the generating model, and from the results of long searches."""
    initial_models = [
        problem.fit_hmm(restarts=LONG_SEARCH_RESTARTS, seed=seed, threads=1).model
        for seed in LONG_SEARCH_SEEDS
    ]
    if problem.true_model is not None:
        initial_models.append(problem.true_model)
    options = {"labels": problem.labels, "lengths": problem.lengths, "start": "mle", "threads": 1}
    smoothing = 0 if problem.labels is None else 1
    fits = [
        lk.fit(model, problem.observations, 1000, smoothing=smoothing, **options)
        for model in initial_models
    ]
    return max((fit.log_likelihood for fit in fits if not fit.collapsed), default=-math.inf)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.optima", description=__doc__)
    parser.add_argument("--data", type=Path, help="the directory of real data")
    best_known = json.loads(BEST_KNOWN_PATH.read_text())
    for name, problem in get_problems(parser.parse_args().data).items():
        log_likelihood = round(search_best_likelihood(problem), 3)
        best_known[name] = max(best_known.get(name, -math.inf), log_likelihood)
    BEST_KNOWN_PATH.write_text(f"{json.dumps(best_known, indent=2)}\n")


if __name__ == "__main__":
    main()

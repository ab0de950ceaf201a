"""Fitting problems that have several local maxima: simulated from a seed, and real."""

import gzip
import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import likeliest as lk


class Problem(NamedTuple):
    """The arguments of ``fit_hmm``, and the generating model if the data is simulated."""

    observations: Any
    state_count: int
    family: Any = "gaussian"
    labels: Any = None
    lengths: Any = None
    true_model: Any = None

    def fit_hmm(self, **options):
        arguments = self.observations, self.state_count, self.family
        return lk.fit_hmm(*arguments, labels=self.labels, lengths=self.lengths, **options)


def make_transitions(state_count, persistence, frequencies=None):
    """Make a chain that, with probability ``1 - persistence``, redraws from ``frequencies``."""
    weights = np.ones(state_count) if frequencies is None else np.asarray(frequencies, float)
    return persistence * np.eye(state_count) + (1 - persistence) * weights / weights.sum()


def simulate_problem(random, emissions, transitions, step_count, family="gaussian"):
    state_count = len(transitions)
    model = lk.HMM(np.full(state_count, 1 / state_count), transitions, emissions)
    observations, states = lk.sample(model, step_count, random)
    return Problem(np.asarray(observations), state_count, family, true_model=model), states


def make_levels(means, deviations, persistence, step_count, random, frequencies=None):
    emissions = lk.Gaussian(means, np.broadcast_to(deviations, len(means)) ** 2)
    transitions = make_transitions(len(means), persistence, frequencies)
    return simulate_problem(random, emissions, transitions, step_count)[0]


def make_random_levels(state_count, dimensions, step_count, random, persistence=0.9):
    spread = 3 * state_count ** (1 / dimensions)
    means = random.uniform(0, spread, (state_count, dimensions))
    emissions = lk.Gaussian(means, random.uniform(0.3, 1.2, means.shape) ** 2)
    redraws = random.dirichlet(np.ones(state_count), state_count)
    transitions = persistence * np.eye(state_count) + (1 - persistence) * redraws
    return simulate_problem(random, emissions, transitions, step_count)[0]


def make_rounded_levels(means, random):
    problem = make_levels(means, 1.2, 0.95, 1500, random)
    return problem._replace(observations=problem.observations.round())


def make_few_labels(means, label_counts, random):
    transitions = make_transitions(len(means), 0.9)
    problem, states = simulate_problem(
        random, lk.Gaussian(means, np.ones(len(means))), transitions, 1500
    )
    labels = [None] * len(states)
    for state, count in enumerate(label_counts):
        for step in random.choice(np.flatnonzero(states == state), count, replace=False):
            labels[step] = state
    return problem._replace(labels=labels)


def make_cycle(means, random):
    transitions = 0.85 * np.roll(np.eye(len(means)), 1, axis=1) + 0.15 / len(means)
    return simulate_problem(random, lk.Gaussian(means, np.ones(len(means))), transitions, 1500)[0]


def make_counts(rates, random, frequencies=None):
    transitions = make_transitions(len(rates), 0.95, frequencies)
    return simulate_problem(random, lk.Poisson(rates), transitions, 1500, "poisson")[0]


def make_symbols(state_count, symbol_count, persistence, random):
    emissions = lk.Categorical(random.dirichlet(np.full(symbol_count, 0.5), state_count))
    redraws = random.dirichlet(np.full(state_count, 0.5), state_count)
    transitions = persistence * np.eye(state_count) + (1 - persistence) * redraws
    return simulate_problem(random, emissions, transitions, 3000, "categorical")[0]


def make_correlations(random):
    covariances = [[[1, value], [value, 1]] for value in (-0.8, 0, 0.8)]
    emissions = lk.Gaussian(np.zeros((3, 2)), covariances)
    return simulate_problem(random, emissions, make_transitions(3, 0.97), 1500, "full-gaussian")[0]


def make_short_sequences(random):
    model = make_random_levels(4, 1, 1, random, 0.7).true_model
    sequences = [lk.sample(model, 15, random).observations for _ in range(100)]
    return Problem(np.concatenate(sequences), 4, lengths=[15] * 100, true_model=model)


def make_copy_numbers(random):
    means = np.array([0.5, 25, 50, 75, 100])
    emissions = lk.NegativeBinomial([40] * 5, 40 / (40 + means))
    states = np.repeat([2, 1, 2, 3, 2, 0, 2, 4, 2], [1000, 100, 900, 50, 950, 20, 980, 200, 800])
    model = lk.HMM([0.2] * 5, make_transitions(5, 0.99), emissions)
    depths = emissions.sample_observations(states, random)
    return Problem(depths, 5, "negative-binomial", true_model=model)


def make_rare_segments(step_count, random):
    states = np.ones(step_count, int)
    for state in (0, 2):
        start = random.integers(step_count - 40)
        states[start : start + 40] = state
    emissions = lk.Gaussian([-1, 0, 0.5], [0.15**2] * 3)
    model = lk.HMM([1 / 3] * 3, make_transitions(3, 0.99), emissions)
    return Problem(emissions.sample_observations(states, random), 3, true_model=model)


SIMULATED_PROBLEMS = {
    "2 overlapping levels": partial(make_levels, [0, 1], 1, 0.95, 1000),
    "4 equally spaced levels": partial(make_levels, [0, 2, 4, 6], 1, 0.9, 1500),
    "3 unequally spaced levels": partial(make_levels, [2, 12, 2000], [0.5, 1, 40], 0.95, 1500),
    "5 unequally spaced levels": partial(
        make_levels, [0.2, 1, 30, 1200, 2400], [0.05, 0.05, 2, 15, 20], 0.95, 1500
    ),
    "3 variances": partial(make_levels, [0, 0, 0], [1, 2.5, 7], 0.98, 1500),
    "1 rare level of 3": partial(make_levels, [0, 3, 6], 1, 0.9, 2000, frequencies=[50, 50, 2]),
    "3 rare levels of 4": partial(
        make_levels, [-4, 0, 3, 8], 1, 0.9, 3000, frequencies=[2, 60, 2, 2]
    ),
    "2 rare segments": partial(make_rare_segments, 5000),
    "2 rare segments, 60,000 steps": partial(make_rare_segments, 60_000),
    "2 rounded levels": partial(make_rounded_levels, [20, 24]),
    "4 rounded levels": partial(make_rounded_levels, [20, 23, 30, 34]),
    "2 levels, 1 and 20 labels": partial(make_few_labels, [0, 4], [1, 20]),
    "4 levels, 5 labels": partial(make_few_labels, [9, 0, 6, 3], [1, 1, 3, 0]),
    "a cycle of 3 levels": partial(make_cycle, [0, 1.5, 3]),
    "a cycle of 4 states, 3 levels": partial(make_cycle, [0, 3, 0, -3]),
    "6 random levels": partial(make_random_levels, 6, 1, 2000),
    "8 random levels": partial(make_random_levels, 8, 1, 2000),
    "5 states, 2 dimensions, fast": partial(make_random_levels, 5, 2, 1000, persistence=0),
    "12 states, 2 dimensions": partial(make_random_levels, 12, 2, 2000),
    "20 states, 3 dimensions": partial(make_random_levels, 20, 3, 3000),
    "3 correlations": make_correlations,
    "100 short sequences": make_short_sequences,
    "4 Poisson rates": partial(make_counts, [0.3, 2, 8, 150]),
    "5 Poisson rates, 2 rare": partial(
        make_counts, [1, 10, 16, 25, 60], frequencies=[1, 9, 9, 9, 1]
    ),
    "5 copy numbers": make_copy_numbers,
    "3 states, 4 symbols": partial(make_symbols, 3, 4, 0.95),
    "6 states, 12 symbols": partial(make_symbols, 6, 12, 0.9),
    "4 states, 20 symbols, fast": partial(make_symbols, 4, 20, 0),
}


def make_simulated_problems(seed):
    return {
        name: make_problem(np.random.default_rng([seed, index]))
        for index, (name, make_problem) in enumerate(SIMULATED_PROBLEMS.items())
    }


def read_real_problems(data_directory):
    def read_series(name):
        return pd.read_csv(data_directory / "series" / f"{name}.csv")

    earthquakes = read_series("earthquakes").iloc[:, -1].to_numpy()
    returns = np.diff(np.log(read_series("sp500")["Close"].to_numpy()))[:2500] * 100
    temperatures = read_series("machine_temperature_system_failure")["value"].to_numpy()[::10]
    speed = read_series("speed")
    elk = read_series("elk")
    with gzip.open(data_directory / "text/conll2000-test.txt.gz", "rt") as file:
        words = " ".join(line.split()[0] for line in file if line.strip())
    text = re.sub("[^a-z]+", " ", words.lower())[:5000]
    _, letters = np.unique(list(text), return_inverse=True)
    elk_families = {"step": "gamma", "angle": "von-mises"}
    return {
        "Nile, 2 states": Problem(read_series("nile")["volume"].to_numpy(float), 2),
        "earthquakes, 3 states": Problem(earthquakes, 3, "poisson"),
        "earthquakes, 4 states": Problem(earthquakes, 4, "poisson"),
        "S&P 500 returns, 3 states": Problem(returns, 3),
        "temperatures, 4 states": Problem(temperatures, 4),
        "temperatures, 7 states": Problem(temperatures, 7),
        "response times, 3 states": Problem(
            speed["rt"].to_numpy(), 3, lengths=speed.groupby("series", sort=False).size().tolist()
        ),
        "elk, 3 states": Problem(
            elk, 3, elk_families, lengths=elk.groupby("animal", sort=False).size().tolist()
        ),
        "letters, 2 states": Problem(letters, 2, "categorical"),
        "letters, 4 states": Problem(letters, 4, "categorical"),
    }

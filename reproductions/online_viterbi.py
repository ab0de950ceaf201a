"""How long survivor paths take to coalesce: python -m reproductions.online_viterbi [PLOT]

The theory of Šrámek, Brejová and Vinař (2007) for two symmetric states, and measurements for more.
"""

import math
import sys

import numpy as np
from matplotlib.figure import Figure

import likeliest as lk
from benchmarks.report import Table, format_number


def make_symmetric_model(state_count, switch_probability, error_probability):
    """Each state favours itself and its own symbol, and is otherwise uniform."""

    def make_matrix(off_diagonal_mass):
        off_diagonal = off_diagonal_mass / (state_count - 1)
        return np.where(np.eye(state_count), 1 - off_diagonal_mass, off_diagonal)

    start = np.full(state_count, 1 / state_count)
    emissions = lk.Categorical(make_matrix(error_probability))
    return lk.HMM(start, make_matrix(switch_probability), emissions)


def count_pending_steps(model, observations):
    """Count the pending steps after each observation."""
    stream = lk.Stream(model)
    pending_counts = np.empty(len(observations), int)
    for step, chunk in enumerate(observations[:, None]):
        stream.push(chunk)
        pending_counts[step] = stream.pending
    return pending_counts


def measure_runs(switch_probability, error_probability, step_count, *, ties_stay=True):
    """Measure the distances between coalescence points, on uniform random input.

    In this model, staying and switching often tie exactly, and the theory then has a path stay. To
    get that from a real stream, the cost of switching rises by 1e-10 nats with each step.
    """
    model = make_symmetric_model(2, switch_probability, error_probability)
    observations = np.random.default_rng(0).integers(2, size=step_count)
    if ties_stay:
        penalties = 1e-10 * np.arange(step_count)[:, None, None] * (1 - np.eye(2))
        transitions = lk.Varying(model.transitions * np.exp(-penalties))
        model = lk.HMM(model.start, transitions, model.emissions)
    last_committed_steps = np.arange(step_count) - count_pending_steps(model, observations)
    return np.diff(np.unique(last_committed_steps))


def compute_barrier(switch_probability, error_probability):
    """Compute the paper's K, the distance between the random walk's absorbing barriers."""
    switch_odds = math.log((1 - switch_probability) / switch_probability)
    error_odds = math.log((1 - error_probability) / error_probability)
    return math.ceil(2 * switch_odds / error_odds) + 1


def report_two_states(axes, step_count):
    table = Table(
        "two-states",
        "t, e",
        "K",
        "Mean run",
        "K - 1",
        "Growth of the longest with ln n",
        "1 / ln(1 / cos(π/K))",
        "Mean run, ties by rounding",
    )
    for probabilities in ((0.1, 0.3), (0.05, 0.35), (0.01, 0.3)):
        run_lengths = measure_runs(*probabilities, step_count)
        barrier = compute_barrier(*probabilities)
        window_sizes = np.geomspace(2000, step_count / 40, 8).astype(int)
        longest_runs = []
        for size in window_sizes:
            offsets = np.searchsorted(run_lengths.cumsum(), np.arange(0, step_count - size, size))
            longest_runs.append(np.maximum.reduceat(run_lengths, offsets)[:-1].mean())
        log_sizes = np.log(window_sizes)
        slope = np.polyfit(log_sizes, longest_runs, 1)[0]
        expected_slope = -1 / math.log(math.cos(math.pi / barrier))
        unmodified_runs = measure_runs(*probabilities, step_count // 4, ties_stay=False)
        table.add_row(
            "{}, {}".format(*probabilities),
            barrier,
            f"{run_lengths.mean():.2f}",
            barrier - 1,
            f"{slope:.1f}",
            f"{expected_slope:.1f}",
            f"{unmodified_runs.mean():.2f}",
        )
        label = "t = {}, e = {}".format(*probabilities)
        (points,) = axes.plot(window_sizes, longest_runs, "o", label=label)
        line = expected_slope * (log_sizes - log_sizes.mean()) + np.mean(longest_runs)
        axes.plot(window_sizes, line, color=points.get_color())
    axes.set(xscale="log", xlabel="Steps, n", ylabel="Longest run")
    axes.set_title("Two states (lines: the theory's slope)")
    axes.set_xticks([2000, 5000, 10_000, 20_000], ["2,000", "5,000", "10,000", "20,000"])
    axes.set_xticks([], minor=True)


def sample_observations(model, step_count, rng):
    def sample_index(cumulative_rows, state):
        return min(cumulative_rows[state].searchsorted(rng.random()), len(cumulative_rows) - 1)

    cumulative_transitions = model.transitions.cumsum(axis=1)
    cumulative_emissions = model.emissions.probabilities.cumsum(axis=1)
    observations = np.empty(step_count, int)
    state = 0
    for step in range(step_count):
        state = sample_index(cumulative_transitions, state)
        observations[step] = sample_index(cumulative_emissions, state)
    return observations


def report_many_states(mean_axes, max_axes, step_count):
    """A state's own symbol is ``odds`` times as likely as any other; t is 0.01 throughout."""
    all_odds = (16, 8, 4, 2, 1.5, 1.2)
    table = Table("many-states", "States", *(f"Odds {odds}" for odds in all_odds))
    for state_count in (2, 4, 16, 64, 256):
        delays = []
        for odds in all_odds:
            error_probability = (state_count - 1) / (state_count - 1 + odds)
            model = make_symmetric_model(state_count, 0.01, error_probability)
            observations = sample_observations(model, step_count, np.random.default_rng(0))
            pending_counts = count_pending_steps(model, observations)
            delays.append((pending_counts.mean(), pending_counts.max()))
        table.add_row(state_count, *(f"{format_number(mean)} / {peak:,}" for mean, peak in delays))
        for axes, values in zip((mean_axes, max_axes), zip(*delays, strict=True), strict=True):
            axes.plot(all_odds, values, "o-", label=f"{state_count} states")
    for axes, statistic in ((mean_axes, "Mean"), (max_axes, "Longest")):
        axes.set(xscale="log", yscale="log", ylabel="Pending steps", title=f"{statistic} delay")
        axes.set(xlabel="Odds of a state's own symbol (1: all equal)", xlim=(18, 1.1))
        axes.set_xticks(all_odds, map(str, all_odds))
        axes.set_xticks([], minor=True)
    max_axes.axhline(step_count, color="grey", linestyle=":")
    max_axes.annotate("no coalescence", (16, step_count), (0, -12), textcoords="offset points")


def main(plot_path=None, step_count=1_000_000):
    figure = Figure((13, 4), layout="constrained")
    run_axes, mean_axes, max_axes = figure.subplots(1, 3)
    report_two_states(run_axes, step_count)
    report_many_states(mean_axes, max_axes, step_count // 10)
    run_axes.legend(frameon=False)
    mean_axes.legend(frameon=False)
    if plot_path:
        figure.savefig(plot_path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])

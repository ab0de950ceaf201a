"""The AMBV paper's five campaigns: its reference Viterbi, AMBV and the default method.

Each time is for a new network, so it includes the method's precomputation. As in the paper, the
reference receives its time slices, and the time to find them is excluded.
"""

import argparse
import copy
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import likeliest as lk
from benchmarks.report import Table
from benchmarks.timing import time_call
from likeliest.training.network_tables import sample_network_states

DEFAULT_SETTING = {"variables a slice": 3, "states": 4, "zeros": 0, "slices": 10, "missing": 0.2}
CAMPAIGNS = {
    "variables a slice": [1, 3, 5],
    "states": [2, 4, 6],
    "zeros": [0, 0.4, 0.8],
    "slices": [3, 10, 30],
    "missing": [0.2, 0.6, 1],
}
ROW_COUNTS = [1, 3, 10, 32, 100, 316, 1000, 3162, 10_000]  # The paper stops at 1,000.
METHODS = {"viterbi": "reference Viterbi", "ambv": "AMBV", "auto": "default"}
LINE_STYLES = ("--", "-", ":")


def make_random_network(rng, variable_count, state_count, zero_fraction):
    """Make a dynamic network in which each variable's only parent is its previous value."""

    def make_table(*shape):
        weights = rng.random(shape) * (rng.random(shape) >= zero_fraction)
        is_empty_row = ~weights.any(-1, keepdims=True)
        weights += (np.arange(state_count) == rng.integers(state_count)) * is_empty_row
        return weights / weights.sum(-1, keepdims=True)

    names = [f"x{index}" for index in range(variable_count)]
    tables = {f"{name}_0": make_table(state_count) for name in names}
    tables |= {f"{name}_1": make_table(state_count, state_count) for name in names}
    parents = {f"{name}_1": [f"{name}_0"] for name in names}
    two_slices = lk.Network(dict.fromkeys(tables, range(state_count)), parents, tables)
    return lk.DynamicNetwork(None, two_slices)


def time_setting(setting, repeat_count):
    """Return the mean seconds, of shape (methods, row counts)."""
    variable_count, state_count, zero_fraction, slice_count, missing_fraction = setting.values()
    seconds = np.zeros((repeat_count, len(METHODS), len(ROW_COUNTS)))
    for seed in range(repeat_count):
        rng = np.random.default_rng(seed)
        model = make_random_network(rng, variable_count, state_count, zero_fraction)
        network = model.unrolled(slice_count)
        evidence = sample_network_states(network, max(ROW_COUNTS), rng)
        evidence[rng.random(evidence.shape) < missing_fraction] = -1
        for count_index, row_count in enumerate(ROW_COUNTS):
            scores = []
            for method_index, method in enumerate(METHODS):
                new_network = copy.replace(network)  # without cached precomputation
                boundaries = "voting"
                if method == "viterbi":
                    boundaries = model.time_slices(slice_count)
                    new_network.boundaries(boundaries)
                explain_rows = partial(
                    lk.explain, new_network, evidence[:row_count], method, 1, boundaries=boundaries
                )
                result, seconds[seed, method_index, count_index] = time_call(explain_rows)
                scores.append(result.scores)
            np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=1e-9)
    return seconds.mean(axis=0)


def find_crossover(method_seconds, reference_seconds):
    """Find the row count from which a method stays faster than the reference."""
    index = np.flatnonzero(method_seconds >= reference_seconds).max(initial=-1) + 1
    return f"{ROW_COUNTS[index]:,}" if index < len(ROW_COUNTS) else f"Not by {ROW_COUNTS[-1]:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="ambv-campaigns.png")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    time_setting(DEFAULT_SETTING, 1)  # compiles the kernels
    figure = Figure((13, 7), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True).ravel()
    time_columns = [f"{name}, ms for 1,000 rows" for name in METHODS.values()]
    table = Table("ambv", "Setting", *time_columns, "AMBV faster from", "Default faster from")
    for axes, (name, values) in zip(panels, CAMPAIGNS.items(), strict=False):
        for value, color in zip(values, ("C0", "C1", "C2"), strict=True):
            seconds = time_setting(DEFAULT_SETTING | {name: value}, options.repeats)
            milliseconds = [f"{1000 * time:,.1f}" for time in seconds[:, ROW_COUNTS.index(1000)]]
            crossovers = [find_crossover(times, seconds[0]) for times in seconds[1:]]
            table.add_row(f"{name}: {value}", *milliseconds, *crossovers)
            for times, style in zip(seconds, LINE_STYLES, strict=True):
                label = str(value) if style == "-" else None
                axes.loglog(ROW_COUNTS, times, style, color=color, label=label)
        axes.set(xlabel="Rows of evidence", title=f"Varying: {name}")
        axes.legend(frameon=False, loc="upper left")
        axes.grid(alpha=0.3)
    for axes in panels[::3]:
        axes.set_ylabel("Seconds, with preparation")
    for name, style in zip(METHODS.values(), LINE_STYLES, strict=True):
        panels[-1].plot([], [], style, color="black", label=name)
    panels[-1].legend(frameon=False, loc="center", fontsize="large")
    panels[-1].axis("off")
    figure.savefig(options.plot, dpi=80)


if __name__ == "__main__":
    main()

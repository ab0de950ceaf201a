"""Figure 3 of Garg and Pichkhadze (2019): python -m reproductions.latency_figure3 DIRECTORY [PLOT]

The directory holds the two replicates' wig files for the 73,385 Tn-Seq sites.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import likeliest as lk
from benchmarks.report import Table
from benchmarks.tnseq import read_tnseq
from reproductions.adversaries import make_randomized_methods
from reproductions.online_step import decode_online_step

LATENCIES = (1, 2, 3, 5, 9, 15, 20, 50, 100)
# The methods whose results are averaged at each latency.
METHODS = {
    "Peek Search": lambda latency: [lk.PeekSearch(latency)],
    "Peek Search, discount 1": lambda latency: [lk.PeekSearch(latency, 1)],
    "Randomized": make_randomized_methods,
    "Peek Reset": lambda latency: [lk.PeekReset(latency)] if latency >= 9 else [],
    "Steered": lambda latency: [lk.Steered(latency)],
}
# The agreements that the paper's text states; it gives 95 as a lower bound.
PAPER_AGREEMENTS = {
    "Peek Search": {1: 77.4, 20: 95},
    "Peek Search, discount 1": {1: 58.8},
    "Peek Reset": {50: 97.32, 100: 98.68},
}


def format_cost(cost):
    return "" if cost is None else f"{cost[0]:,.0f} / {cost[1]:.1f}"


def main(directory, plot_path=None):
    model, counts = read_tnseq(directory)
    exact_path = lk.decode(model, counts)
    log_likelihoods = stats.geom.logpmf(counts[:, None] + 1, model.emissions.p)

    def compute_cost(states):
        """Return the score lost against Viterbi, and the percentage of equal labels."""
        transition_score = np.log(model.transitions[states[:-1], states[1:]]).sum()
        emission_score = log_likelihoods[np.arange(len(counts)), states].sum()
        score = np.log(model.start[states[0]]) + transition_score + emission_score
        return max(exact_path.score - score, 0), 100 * np.mean(states == exact_path.states)

    def compute_method_cost(method):
        return compute_cost(lk.decode(model, counts, method=method).states)

    curves = {name: {} for name in METHODS}
    table = Table("figure-3", "L", *METHODS)
    for latency in LATENCIES:
        for name, make_methods in METHODS.items():
            if costs := list(map(compute_method_cost, make_methods(latency))):
                curves[name][latency] = np.mean(costs, axis=0)
        table.add_row(latency, *(format_cost(curve.get(latency)) for curve in curves.values()))
    table = Table("baselines", "Baseline", "Lost / agreement", "Mean delay", "Longest delay")
    for width in (2, 3, 4):
        table.add_row(f"Beam({width})", format_cost(compute_method_cost(lk.Beam(width))), "", "")
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    for measure in ("entropy", "expected error"):
        for delay_weight in (1e-4, 1e-2, 1, 1e4):
            states, delays = decode_online_step(
                model.start, model.transitions, likelihoods, delay_weight, measure == "entropy"
            )
            name = f"Online Step, {measure}, λ = {delay_weight:g}"
            cost = format_cost(compute_cost(states))
            table.add_row(name, cost, f"{delays.mean():.1f}", delays.max())
    if plot_path:
        plot_curves(curves, exact_path.score, plot_path)


def plot_curves(curves, best_score, path):
    figure = Figure((11, 4.2), layout="constrained")
    score_axes, agreement_axes = figure.subplots(1, 2)
    score_axes.axhline(best_score / 1e4, color="black", linewidth=0.8, label="Viterbi")
    for name, curve in curves.items():
        losses, agreements = np.transpose(list(curve.values()))
        (line,) = score_axes.plot(list(curve), (best_score - losses) / 1e4, ".-", label=name)
        agreement_axes.plot(list(curve), agreements, ".-")
        stated = PAPER_AGREEMENTS.get(name, {})
        agreement_axes.plot(
            list(stated), list(stated.values()), "*", color=line.get_color(), markersize=13
        )
    agreement_axes.plot([], [], "k*", markersize=13, label="Stated in the paper")
    for axes, label in (
        (score_axes, "Log-probability / 10,000"),
        (agreement_axes, "Agreement with Viterbi (%)"),
    ):
        axes.set(xscale="log", xlabel="Latency, L", ylabel=label)
        axes.set_xticks(LATENCIES, map(str, LATENCIES))
        axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=95)


if __name__ == "__main__":
    main(*sys.argv[1:])

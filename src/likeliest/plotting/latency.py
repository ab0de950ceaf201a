"""The plot of ``likeliest latency``."""

from collections.abc import Sequence

from likeliest.api.latency_tradeoff import LatencyCost
from likeliest.plotting.figures import make_figure, save_figure

_MARKERS = "os^D"


def plot_latency_costs(costs: Sequence[LatencyCost], target_agreement: float, path: str) -> None:
    """Save a plot of the score lost and the agreement against latency, with a line per method."""
    figure = make_figure()
    loss_axes, agreement_axes = figure.subplots(1, 2, sharex=True)
    for index, method_name in enumerate(dict.fromkeys(cost.method for cost in costs)):
        method_costs = [cost for cost in costs if cost.method == method_name]
        latencies = [cost.latency for cost in method_costs]
        marker = _MARKERS[index % len(_MARKERS)]
        style = {"marker": marker, "markersize": 4, "label": method_name, "clip_on": False}
        loss_axes.plot(latencies, [cost.lost for cost in method_costs], **style)
        agreement_axes.plot(latencies, [cost.agreement for cost in method_costs], **style)
    target_label = f"target: {target_agreement:g}%"
    agreement_axes.axhline(target_agreement, color="grey", linestyle="--", label=target_label)
    loss_axes.set_yscale("symlog", linthresh=1)
    loss_axes.set(ylabel="Score lost (nats)", ylim=(0, None))
    agreement_axes.set(ylabel="Labels that agree with Viterbi (%)", ylim=(None, 100))
    agreement_axes.legend(frameon=False)
    ticks = sorted({cost.latency for cost in costs}) or [0]
    for axes in (loss_axes, agreement_axes):
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.set_xticks([], minor=True)
        axes.set(xlabel="Latency (steps)", xlim=(0.85 * ticks[0], 1.15 * ticks[-1] + 0.01))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, path)

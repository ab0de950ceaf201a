"""The adversaries of Theorems 5 and 6 against real streams: python -m reproductions.adversaries

The states are the vertices of a prism: the product of a complete graph and a cube of diameter - 1
dimensions. A state's reward counts only if the path was in it for the last ``order`` steps too, so
moving a distance d forfeits d + order - 1 rewards. The first step's rewards are 0, and those of the
next L steps are 1 in every state.
"""

import itertools
import math
from functools import partial

import numpy as np

import likeliest as lk
from benchmarks.report import Table

_PURSUIT_ROUNDS = 20
# (diameter, order, latency)
SETTINGS = [(1, 1, 1), (1, 1, 2), (1, 1, 4), (1, 1, 9), (2, 1, 4), (3, 1, 6), (1, 2, 4), (2, 2, 6)]
METHOD_NAMES = ("Peek Search", "Peek Reset", "Steered")


def make_randomized_methods(latency):
    """Make one seeded Randomized Peek Search for each length of its first phase."""
    method_by_length = {}
    seeds = itertools.count()
    while len(method_by_length) <= latency:
        method = lk.RandomizedPeekSearch(latency, next(seeds))
        method_by_length.setdefault(method.first_phase(), method)
    return list(method_by_length.values())


def compute_prism_distances(base_size, diameter):
    """Compute the distance between each pair of vertices."""
    vertices = np.array(list(itertools.product(range(base_size), *[(0, 1)] * (diameter - 1))))
    return (vertices[:, None] != vertices).sum(axis=2)


def make_reward_table(distances, axis_count, state_rewards):
    """Make the rewards of every run of ``axis_count`` consecutive states."""
    states = np.indices((len(distances),) * axis_count)
    is_allowed = np.all([distances[a, b] <= 1 for a, b in itertools.pairwise(states)], axis=0)
    is_stationary = (states == states[-1]).all(axis=0)
    return np.where(is_allowed, is_stationary * state_rewards[states[-1]], -np.inf)


def _make_chain(distances, order, step_rewards, transitions):
    start_tables = [make_reward_table(distances, n + 1, step_rewards[n]) for n in range(order)]
    return lk.Chain(start_tables, transitions)


def make_unrewarded_chain(distances, order):
    """Make the prism without rewards, from which the theorems' bounds are computed."""
    zeros = np.zeros((order, len(distances)))
    transitions = lk.HigherOrder(make_reward_table(distances, order + 1, zeros[0]))
    return _make_chain(distances, order, zeros, transitions)


def play_game(distances, order, method, choose_rewards, round_count=3):
    """Return the total rewards of the optimum and of the method.

    ``choose_rewards(step, labels)`` is the adversary. It sees only the labels that the latency has
    already forced. L must be at least ``order`` - 1, so that the start tables are known in advance.
    """
    state_count = len(distances)
    latency = method.latency
    step_rewards = [np.zeros(state_count), *[np.ones(state_count)] * latency]
    transitions = lk.Varying(
        lambda step: lk.HigherOrder(make_reward_table(distances, order + 1, step_rewards[step + 1]))
    )
    chain = _make_chain(distances, order, step_rewards, transitions)
    stream = lk.Stream(chain, method=method)
    labels = []
    for step in range(round_count * latency + 4):
        if step > latency:
            rewards = choose_rewards(step, labels[: step - latency])
            step_rewards.append(np.zeros(state_count) + rewards)
        labels += stream.push([None]).tolist()
    stream.finish()
    return lk.decode(chain, [None] * stream.steps).score, stream.score


def compute_deterministic_ratio(diameter, order, method):
    """Theorem 5: the worst competitive ratio over several adversaries after the paper's figure.

    Each gives the reward (order + d - 1) * bonus at distance d from the first label, and none at
    that label. A bonus of 1 forces 1 + D / L on any method. The paper's text does not say how the
    adversary continues; here, if the method leaves at once, a third vertex gets the same reward
    again. At D = 1, another adversary pursues the method: the method's state has no reward, and
    each transition brings a new bonus to all other states, on a graph so large that the optimum
    never has to move.
    """
    distances = compute_prism_distances(3, diameter)
    latency = method.latency
    effective_diameter = diameter + order - 1

    def choose_rewards(bonus, step, labels):
        first_distances = distances[labels[0]]
        if step == latency + 1:
            return np.where(first_distances, order + first_distances - 1, 0) * bonus
        if step == latency + 2 and labels[1] != labels[0]:
            is_far = (first_distances == diameter) & (distances[labels[1]] == diameter)
            return is_far * effective_diameter * bonus
        return 0

    horizon = effective_diameter + latency - 1
    bonuses = (
        1,
        1 + horizon / (horizon**2 + effective_diameter),
        1 + (math.hypot(horizon, 2) - horizon) / 2,
    )
    games = [play_game(distances, order, method, partial(choose_rewards, b)) for b in bonuses]
    if effective_diameter == 1:
        vertices = np.arange(_PURSUIT_ROUNDS * latency + 5)

        def pursue_method(step, labels):
            has_moved = len(labels) == 1 or labels[-1] != labels[-2]
            return (vertices != labels[-1]) * (bonuses[-1] if has_moved else 1)

        complete_graph = compute_prism_distances(len(vertices), 1)
        games.append(play_game(complete_graph, 1, method, pursue_method, _PURSUIT_ROUNDS))
    return max(optimum / total if total else math.inf for optimum, total in games)


def compute_randomized_ratio(diameter, order, methods, base_size):
    """Theorem 6 with ε = 1 / base_size: one random vertex has the reward ``order`` at L + 1."""
    distances = compute_prism_distances(base_size, diameter)
    latency = methods[0].latency

    def choose_rewards(rewards, step, labels):
        return rewards if step == latency + 1 else 0

    games = [
        play_game(distances, order, method, partial(choose_rewards, rewards))
        for method in methods
        for rewards in order * np.eye(len(distances))
    ]
    mean_optimum, mean_total = np.mean(games, axis=0)
    return mean_optimum / mean_total


def make_deterministic_methods(diameter, order, latency):
    chain = make_unrewarded_chain(compute_prism_distances(3, diameter), order)
    discount = lk.PeekSearch(latency).discount_for(chain)
    return [lk.PeekSearch(latency, discount), lk.PeekReset(latency), lk.Steered(latency)]


def _add_ratios(table, setting, ratios):
    table.add_row(", ".join(map(str, setting)), *(f"{ratio:.3f}" for ratio in ratios))


def report_theorem_5():
    columns = "1 + D / L", "Theorem 5", *METHOD_NAMES, "Peek Search's upper bound"
    table = Table("theorem-5", "Diameter, order, L", *columns)
    for setting in SETTINGS:
        diameter, order, latency = setting
        chain = make_unrewarded_chain(compute_prism_distances(3, diameter), order)
        bounds = lk.guarantees(chain, latency)
        methods = make_deterministic_methods(*setting)
        ratios = [compute_deterministic_ratio(diameter, order, method) for method in methods]
        lower_bounds = 1 + (diameter + order - 1) / latency, bounds.deterministic_lower.ratio
        _add_ratios(table, setting, [*lower_bounds, *ratios, bounds.peek_search.ratio])


def report_theorem_6():
    columns = "Theorem 6, ε = 1/4", "Randomized", *METHOD_NAMES, "Randomized's upper bound"
    table = Table("theorem-6", "Diameter, order, L", *columns)
    for setting in SETTINGS:
        diameter, order, latency = setting
        chain = make_unrewarded_chain(compute_prism_distances(4, diameter), order)
        bounds = lk.guarantees(chain, latency, epsilon=1 / 4)
        groups = [make_randomized_methods(latency)]
        groups += [[method] for method in make_deterministic_methods(*setting)]
        ratios = [compute_randomized_ratio(diameter, order, methods, 4) for methods in groups]
        _add_ratios(
            table, setting, [bounds.randomized_lower.ratio, *ratios, bounds.randomized.ratio]
        )


if __name__ == "__main__":
    report_theorem_5()
    report_theorem_6()

import math

import numpy as np
import pandas as pd
import pytest

import likeliest as lk
from reproductions import adversaries, online_viterbi
from reproductions.online_step import decode_online_step

FULLY_CONNECTED = lk.Chain([0, 0], np.zeros((2, 2)))


def make_chain(allowed):
    return lk.Chain(np.zeros(len(allowed)), np.where(allowed, 0, -np.inf))


def test_diameter_equals_its_definition():
    diameters = set()
    for seed in range(300):
        rng = np.random.default_rng(seed)
        state_count = rng.integers(1, 7)
        allowed = rng.random((state_count, state_count)) < 0.4
        exponents = (n for n in range(1, 40) if np.linalg.matrix_power(allowed, n).all())
        expected = next(exponents, None)
        assert lk.diameter(make_chain(allowed)) == expected
        diameters.add(expected)
    assert {None, 1, 2, 3, 4, 5, 6} <= diameters


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("diameter", [1, 2, 3])
def test_diameter_does_not_count_the_order(diameter, order):
    assert (
        lk.diameter(
            adversaries.make_unrewarded_chain(
                adversaries.compute_prism_distances(3, diameter), order
            )
        )
        == diameter
    )


def test_diameter_of_varying_transitions_counts_those_that_every_step_allows():
    restricted = [[0, 0], [0, -np.inf]]
    for matrices, expected in (
        ([np.zeros((2, 2))] * 2, 1),
        ([np.zeros((2, 2)), restricted], 2),
        (lambda step: restricted, None),
    ):
        assert lk.diameter(lk.Chain([0, 0], lk.Varying(matrices))) == expected


def test_ratios_equal_the_formulas():
    bounds = lk.guarantees(
        adversaries.make_unrewarded_chain(adversaries.compute_prism_distances(3, 2), 2),
        30,
        epsilon=0.25,
    )
    discount = (3 / 31) ** (1 / 28)
    assert bounds.peek_search.ratio == pytest.approx(1 / (discount**3 - discount**31))
    assert bounds.randomized.ratio == pytest.approx(1 + 3 / 28)
    assert bounds.peek_reset.ratio == pytest.approx(1 + 24 / 7)
    assert bounds.deterministic_lower.ratio == pytest.approx(1 + 0.1 * (1 + 32 / 1027))
    assert bounds.randomized_lower.ratio == pytest.approx(1 + 14 / 242)
    assert bounds.steered.ratio is None


@pytest.mark.parametrize(
    ("model", "latency", "options", "reason"),
    [
        (FULLY_CONNECTED, 0, {}, "at least 1"),
        (make_chain([[0, 1], [1, 0]]), 9, {}, "not ergodic"),
        (lk.Lattice(), 9, {}, "not known"),
        (lk.HMM([1, 0], np.full((2, 2), 0.5), lk.Poisson([0, 1])), 9, {}, "-inf"),
        (lk.Chain([0, 0], np.zeros((2, 2)), end=[0, -np.inf]), 9, {}, "-inf"),
        (FULLY_CONNECTED, 9, {"observations": [[0, -np.inf]]}, "-inf"),
    ],
)
def test_a_violated_premise_gives_a_reason_and_no_ratio(model, latency, options, reason):
    bounds = lk.guarantees(model, latency, **options)
    for bound in (bounds.peek_search, bounds.randomized):
        assert bound.ratio is None
        assert reason in str(bound)
    if latency:
        with pytest.raises(ValueError, match=reason):
            lk.latency_for(model, 2, **options)


def has_ratio(model, observations, **options):
    bound = lk.guarantees(model, 4, observations=observations, **options).randomized
    assert bound.ratio is not None or "-inf" in bound.reason
    return bound.ratio is not None


def test_only_the_observed_symbols_must_be_finite():
    emissions = lk.Categorical([[0.5, 0.5, 0], [0.2, 0.2, 0.6]], "abc")
    hmm = lk.HMM([0.5, 0.5], np.full((2, 2), 0.5), emissions)
    assert [has_ratio(hmm, text) for text in (None, "abba", "abca", "")] == [
        False,
        True,
        False,
        True,
    ]


def test_every_block_of_a_long_sequence_is_checked():
    scores = np.zeros((FULLY_CONNECTED.get_max_block_steps() + 5, 2), np.float32)
    assert has_ratio(FULLY_CONNECTED, scores)
    scores[-1, 1] = -np.inf
    assert not has_ratio(FULLY_CONNECTED, scores)


def test_observations_are_selected_by_feature_name():
    hmm = lk.HMM([0.5, 0.5], np.full((2, 2), 0.5), lk.Poisson([0, 1]), feature_names=["count"])
    assert has_ratio(hmm, pd.DataFrame({"other": [3, 3], "count": [0, 0]}))
    assert not has_ratio(hmm, pd.DataFrame({"other": [0, 0], "count": [0, 3]}))


def test_the_padding_of_a_lattice_is_not_an_infinite_reward():
    first_step = (["a", "b", "c"], [0, -1, -2])
    for score, expected in ((-3.0, True), (-np.inf, False)):
        steps = [first_step, (["d", "e"], [0, score], np.zeros((3, 2)))]
        assert has_ratio(lk.Lattice(), steps, diameter=1) == expected


def make_dynamic_network(umbrella_table, initial_rain=(0.5, 0.5)):
    names = ["rain_0", "umbrella_0", "rain_1", "umbrella_1"]
    two_slices = lk.Network(
        {name: ["yes", "no"] for name in names},
        {"umbrella_0": ["rain_0"], "rain_1": ["rain_0"], "umbrella_1": ["rain_1"]},
        {
            "rain_0": initial_rain,
            "umbrella_0": umbrella_table,
            "rain_1": [[0.7, 0.3], [0.3, 0.7]],
            "umbrella_1": umbrella_table,
        },
    )
    return lk.DynamicNetwork(None, two_slices)


def test_a_dynamic_network_has_ratios_for_an_assumed_diameter():
    network = make_dynamic_network([[0.9, 0.1], [0.2, 0.8]])
    rows = [{"umbrella": "yes"}, {}, {"umbrella": "no"}]
    assert lk.diameter(network) is None
    assert "not known" in lk.guarantees(network, 9, observations=rows).randomized.reason
    for observations in (None, rows, pd.DataFrame(rows), rows[:1], []):
        options = {"observations": observations, "diameter": 1}
        assert lk.guarantees(network, 9, **options) == lk.guarantees(FULLY_CONNECTED, 9)
        assert lk.latency_for(network, 1.125, "randomized", **options) == 8


@pytest.mark.parametrize("step", [0, 1, 3])
@pytest.mark.parametrize("evidence", [{"rain": "yes"}, {"umbrella": "no"}])
def test_evidence_that_excludes_a_state_violates_the_premise(evidence, step):
    network = make_dynamic_network([[1, 0], [0.2, 0.8]])
    rows = [{"umbrella": "yes"}] * 4
    assert has_ratio(network, rows, diameter=1)
    rows[step] = evidence
    assert not has_ratio(network, rows, diameter=1)


def test_a_zero_in_the_first_slice_is_a_start_probability_and_not_a_reward():
    network = make_dynamic_network([[0.9, 0.1], [0.2, 0.8]], initial_rain=(1, 0))
    assert has_ratio(network, [{"umbrella": "yes"}] * 2, diameter=1)


@pytest.mark.parametrize(
    ("function", "arguments", "error_type", "message"),
    [
        (lk.guarantees, {"latency": -1}, ValueError, "latency must be at least 0, not -1"),
        (lk.guarantees, {"latency": math.nan}, TypeError, "latency must be an integer, not nan"),
        (lk.guarantees, {"latency": 1, "epsilon": 1}, ValueError, "epsilon .* not 1"),
        (lk.guarantees, {"latency": 1, "diameter": 0}, ValueError, "diameter .* not 0"),
        (lk.latency_for, {"ratio": 1}, ValueError, "ratio .* not 1"),
        (lk.latency_for, {"ratio": 2, "method": lk.Steered}, ValueError, "method .* 'steered'"),
        (lk.diameter, {"model": "model.json"}, TypeError, "model must be .* not str"),
    ],
)
def test_invalid_arguments_are_named(function, arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        function(**{"model": FULLY_CONNECTED} | arguments)


def test_the_discount_is_1_where_the_theorem_does_not_apply():
    assert lk.PeekSearch(1).discount_for(make_chain([[1, 1], [1, 0]])) == 1
    assert lk.PeekSearch(2).discount_for(make_chain([[1, 1], [1, 0]])) == pytest.approx(2 / 3)
    assert lk.PeekSearch(9).discount_for(make_chain([[0, 1], [1, 0]])) == 1


@pytest.mark.parametrize("method_name", ["peek-search", "randomized", "peek-reset"])
def test_latency_for_returns_the_smallest_sufficient_latency(method_name):
    def get_ratio(latency):
        bound = getattr(lk.guarantees(FULLY_CONNECTED, latency), method_name.replace("-", "_"))
        return bound.ratio or math.inf

    for target_ratio in (9, 1.5, 1.001):
        latency = lk.latency_for(FULLY_CONNECTED, target_ratio, method_name)
        assert get_ratio(latency) <= target_ratio < get_ratio(latency - 1)


def compute_mean_scores(chain, observations, latency):
    """Return the scores of Peek Search, Randomized Peek Search (in expectation) and Peek Reset."""
    method_groups = [
        [lk.PeekSearch(latency)],
        adversaries.make_randomized_methods(latency),
        [lk.PeekReset(latency)],
    ]
    return [
        np.mean([lk.decode(chain, observations, method=method).score for method in methods])
        for methods in method_groups
    ]


@pytest.mark.parametrize(("diameter", "order"), [(1, 1), (2, 1), (1, 2), (3, 1), (1, 3)])
def test_the_proved_ratios_hold_on_positive_rewards(diameter, order):
    step_count = 70
    min_reward = 1e-3
    distances = adversaries.compute_prism_distances(3, diameter)
    shape = (step_count, len(distances))
    observations = [None] * step_count
    max_bounded_ratio = 1
    for seed in range(18):
        rng = np.random.default_rng(seed)
        latency = (diameter + order - 1) * [1, 2, 9][seed % 3]
        # Sparse, heavy-tailed rewards, which grow geometrically for odd seeds. Only a path that
        # stays in a state collects that state's reward.
        state_rewards = min_reward + rng.pareto(0.7, shape) * (rng.random(shape) < 0.4)
        state_rewards *= [1, 1.8][seed % 2] ** np.arange(step_count)[:, None]
        tables = [
            adversaries.make_reward_table(distances, min(step, order) + 1, rewards) + min_reward
            for step, rewards in enumerate(state_rewards)
        ]
        transition_tables = [tables[-1]] * (order - 1) + tables[order:]
        chain = lk.Chain(tables[:order], lk.Varying(list(map(lk.HigherOrder, transition_tables))))
        bounds = lk.guarantees(chain, latency)
        upper_bounds = (bounds.peek_search, bounds.randomized, bounds.peek_reset)
        optimal_score = lk.decode(chain, observations).score
        scores = compute_mean_scores(chain, observations, latency)
        for score, bound in zip(scores, upper_bounds, strict=True):
            ratio = optimal_score / score
            assert 1 - 1e-12 <= ratio <= (bound.ratio or math.inf)
            if bound.ratio:
                max_bounded_ratio = max(max_bounded_ratio, ratio)
    assert max_bounded_ratio > 1.1


@pytest.mark.parametrize(
    ("diameter", "order", "latency"), [(1, 1, 1), (1, 1, 9), (2, 1, 4), (1, 2, 4)]
)
def test_adversarial_ratios_lie_between_the_bounds(diameter, order, latency):
    chain = adversaries.make_unrewarded_chain(
        adversaries.compute_prism_distances(3, diameter), order
    )
    bounds = lk.guarantees(chain, latency, epsilon=1 / 3)
    min_ratio = 1 + (diameter + order - 1) / latency
    if latency == 1:
        min_ratio = bounds.deterministic_lower.ratio
    methods = adversaries.make_deterministic_methods(diameter, order, latency)
    upper_bounds = (bounds.peek_search, bounds.peek_reset, bounds.steered)
    for method, bound in zip(methods, upper_bounds, strict=True):
        ratio = adversaries.compute_deterministic_ratio(diameter, order, method)
        assert min_ratio - 1e-9 <= ratio <= (bound.ratio or math.inf)
    ratio = adversaries.compute_randomized_ratio(
        diameter, order, adversaries.make_randomized_methods(latency), 3
    )
    assert bounds.randomized_lower.ratio - 1e-9 <= ratio <= bounds.randomized.ratio + 1e-9


def test_the_mean_distance_between_coalescence_points_matches_the_theory():
    assert online_viterbi.compute_barrier(0.1, 0.3) == 7
    assert online_viterbi.measure_runs(0.1, 0.3, 60_000).mean() == pytest.approx(6, rel=0.05)


def test_online_step_delays_only_the_uncertain_states():
    transitions = np.array([[0.9, 0.1], [0.1, 0.9]])
    likelihoods = np.ones((6, 2))
    likelihoods[3:] = [1e-9, 1]
    states, delays = decode_online_step(np.array([0.5, 0.5]), transitions, likelihoods, 0.1, False)
    assert (states.tolist(), delays.tolist()) == ([1] * 6, [3, 2, 1, 1, 1, 0])

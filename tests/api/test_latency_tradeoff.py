import numpy as np
import pytest

import likeliest as lk
from likeliest.api.latency_tradeoff import LatencyCost, Tradeoff
from likeliest.runtime import cost_model

CHAIN = lk.Chain([0, 0, 0], np.where(np.eye(3), 0, -3.0))
SEQUENCES = [np.random.default_rng(length).normal(size=(length, 3)) for length in (90, 150)]


def test_cost_compares_a_method_with_the_exact_paths():
    cost = Tradeoff(CHAIN, SEQUENCES, 1).measure_cost("steered", 1)
    exact_paths = [lk.decode(CHAIN, sequence) for sequence in SEQUENCES]
    lagged_paths = [lk.decode(CHAIN, sequence, latency=1) for sequence in SEQUENCES]
    pairs = list(zip(exact_paths, lagged_paths, strict=True))
    lost_score = sum(exact.score - lagged.score for exact, lagged in pairs)
    equal_count = sum((exact.states == lagged.states).sum() for exact, lagged in pairs)
    assert lost_score > 0
    assert cost[2:] == pytest.approx((lost_score, 100 * equal_count / 240, 0))


def test_a_dead_end_is_counted_and_leaves_the_lost_score_undefined():
    chain = lk.Chain([0, 0, 0], np.where(np.eye(3), 0, -np.inf))
    scores = np.array([[1, 0, 0], [-np.inf, 0, -1]])
    cost = Tradeoff(chain, [scores], 1).measure_cost("steered", 0)
    assert np.isnan(cost.lost)
    assert (cost.agreement, cost.dead_ends) == (50, 1)


@pytest.mark.parametrize(
    ("scan_cycles", "candidates", "expected"),
    [(np.inf, [0, 4, 16], (2, True)), (0, [0, 4, 16], (11, False)), (0, [0, 4], (None, True))],
)
def test_the_search_is_exhaustive_unless_it_is_too_expensive(
    monkeypatch, scan_cycles, candidates, expected
):
    def measure_cost(method_name, latency):
        agreement = 100 if latency == 2 or latency >= 11 else 50
        return LatencyCost(method_name, latency, 0, agreement, 0)

    tradeoff = Tradeoff(CHAIN, SEQUENCES, 1)
    monkeypatch.setattr(tradeoff, "measure_cost", measure_cost)
    monkeypatch.setattr(cost_model, "MAX_LATENCY_SCAN_CYCLES", scan_cycles)
    assert tradeoff.find_min_latency("steered", 99, candidates) == expected


def test_sequences_without_steps_are_rejected():
    with pytest.raises(ValueError, match="sequences must have at least 1 step"):
        Tradeoff(CHAIN, [np.empty((0, 3))], 1)

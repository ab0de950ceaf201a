"""The measured cost of fixed-lag decoding on some sequences, relative to exact decoding."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likeliest.api.decode import decode_many
from likeliest.decoding.methods import (
    FIXED_LAG_METHODS,
    Method,
    PeekReset,
    PeekSearch,
    RandomizedPeekSearch,
)
from likeliest.models.base import Model
from likeliest.observations.schema import Values
from likeliest.runtime import cost_model

# Randomized Peek Search is averaged over one first phase from each of this many ranges of lengths.
_PHASE_STRATUM_COUNT = 8
_MAX_SEED_COUNT = 100


class LatencyCost(NamedTuple):
    """The result of one method at one latency. For the randomized method, each value is a mean.

    Attributes:
        method: The method's name.
        latency: The latency.
        lost: The exact score minus the method's, in nats. It is NaN if there was a dead end.
        agreement: The percentage of steps whose state is that of the exact path.
        dead_ends: The number of restarts that the committed states forced.
    """

    method: str
    latency: int
    lost: float
    agreement: float
    dead_ends: float


class Tradeoff:
    """Decodes sequences exactly, and compares fixed-lag methods with that result on demand.

    Attributes:
        exact_score: The sum of the exact paths' scores.
        step_count: The total length of the sequences.
    """

    def __init__(self, model: Model, sequences: Sequence[Values], threads: int | None) -> None:
        self._model = model
        self._sequences = sequences
        self._threads = threads
        self._cached_costs: dict[tuple[str, int], LatencyCost] = {}
        exact_paths = decode_many(model, sequences, threads)
        self._exact_states = exact_paths.joined()
        self.exact_score = float(exact_paths.scores.sum())
        self.step_count = len(self._exact_states)
        if not self.step_count:
            raise ValueError("sequences must have at least 1 step to measure a latency, not 0")

    def measure_cost(self, method_name: str, latency: int) -> LatencyCost:
        """Return the cost of a method at a latency. Each pair is measured only once."""
        key = (method_name, latency)
        if key not in self._cached_costs:
            results = list(map(self._compare_with_exact, _make_methods(method_name, latency)))
            means = np.mean(results, axis=0).tolist()
            self._cached_costs[key] = LatencyCost(method_name, latency, *means)
        return self._cached_costs[key]

    def _compare_with_exact(self, method: Method) -> tuple[float, float, int]:
        """Return the lost score, the percentage of agreement and the number of dead ends."""
        paths = decode_many(
            self._model, self._sequences, self._threads, method=method, on_impossible="restart"
        )
        is_equal = (paths.joined() == self._exact_states).reshape(self.step_count, -1).all(axis=1)
        dead_end_count = sum(len(path.breaks) for path in paths)
        lost_score = np.nan if dead_end_count else max(self.exact_score - paths.scores.sum(), 0)
        return lost_score, 100 * is_equal.mean(), dead_end_count

    def find_min_latency(
        self, method_name: str, agreement: float, candidates: Sequence[int]
    ) -> tuple[int | None, bool]:
        """Find the smallest latency at which a method reaches a percentage of agreement.

        The first of the ascending ``candidates`` that reaches it bounds the search. Agreement is
        not monotonic in the latency, so every smaller latency is measured, unless that would take
        too long. The search is then a bisection, which may miss a smaller latency.

        Returns:
            The latency, or None if no candidate suffices; and whether the search was exhaustive.
        """

        def is_sufficient(latency: int) -> bool:
            return self.measure_cost(method_name, latency).agreement >= agreement

        max_latency = next(filter(is_sufficient, candidates), None)
        if max_latency is None:
            return None, True
        min_latency = 1 if method_name == PeekReset.name else 0
        scan_cycles = max_latency * self._estimate_measurement_cycles(method_name, max_latency)
        if scan_cycles <= cost_model.MAX_LATENCY_SCAN_CYCLES:
            return next(filter(is_sufficient, range(min_latency, max_latency + 1))), True
        failed_latencies = [latency for latency in candidates if latency < max_latency]
        start = max([min_latency, *failed_latencies])
        return bisect.bisect_left(range(max_latency), True, lo=start, key=is_sufficient), False

    def _estimate_measurement_cycles(self, method_name: str, max_latency: int) -> float:
        """Estimate the mean cycles of ``measure_cost`` over the latencies up to ``max_latency``."""
        if method_name == PeekSearch.name:
            pass_count = max_latency / 2
        elif method_name == RandomizedPeekSearch.name:
            pass_count = cost_model.RANDOMIZED_PASS_COUNT * _PHASE_STRATUM_COUNT
        else:
            pass_count = cost_model.FIXED_LAG_PASS_COUNT
        pass_cycles = self.step_count * self._model.trellis.step_cycles
        setup_cycles = cost_model.FIXED_LAG_SETUP_CYCLES * len(self._sequences)
        return pass_count * (pass_cycles + setup_cycles)


def _make_methods(method_name: str, latency: int) -> list[Method]:
    """Return the method or, if it is randomized, a stratified sample of its first phases."""
    if method_name != RandomizedPeekSearch.name:
        return [FIXED_LAG_METHODS[method_name](latency)]
    methods_by_stratum: dict[int, Method] = {}
    for seed in range(_MAX_SEED_COUNT):
        method = RandomizedPeekSearch(latency, seed)
        stratum = (method.first_phase() - 1) * _PHASE_STRATUM_COUNT // (latency + 1)
        methods_by_stratum.setdefault(stratum, method)
    return list(methods_by_stratum.values())

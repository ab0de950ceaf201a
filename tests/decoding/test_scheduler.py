import numpy as np
import pytest

import likeliest as lk
from likeliest.decoding import batching
from likeliest.decoding.scheduler import PartitionPlan, PartitionScheduler
from likeliest.kernels.simd import LANES
from likeliest.runtime import cost_model
from tests.reference import viterbi as reference

STEP_COUNT = 10_000_000


class FakeClock:
    def __init__(self):
        self.seconds = 0.0

    def __call__(self):
        return self.seconds


def make_chain(topology, state_count):
    transitions = reference.make_transitions(np.random.default_rng(0), topology, state_count)
    return lk.Chain(np.zeros(state_count), transitions)


def is_serial(plan):
    return (len(plan.lengths), plan.is_batched, plan.threads) == (1, False, 1)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(
    ("topology", "state_count"), [("dense", 3), ("dense", 150), ("scattered", 90), ("forward", 40)]
)
def test_every_plan_makes_progress_within_the_limits(topology, state_count, threads):
    chain = make_chain(topology, state_count)
    rng = np.random.default_rng(0)
    for remaining_steps in (1, 7, 383, 384, 5001, 300_007):
        scheduler = PartitionScheduler(chain, threads, FakeClock())
        step = 0
        while step < remaining_steps:
            plan = scheduler.make_plan(step, remaining_steps - step)
            assert 1 <= plan.threads <= threads
            assert sum(plan.lengths) <= remaining_steps - step
            assert min(plan.lengths) > 0
            assert max(plan.lengths) <= chain.get_max_block_steps() + LANES
            if plan.is_batched:
                assert all(length % LANES == 0 for length in plan.lengths)
            step += plan.lengths[0]
            if not is_serial(plan):
                scheduler.record_fix_up(plan, step, int(rng.random() ** 3 * plan.lengths[0]))
            scheduler.record_completion(plan, plan.lengths[0])


def test_a_long_sequence_is_divided_evenly_among_the_threads():
    plan = PartitionScheduler(make_chain("dense", 3), 3).make_plan(0, STEP_COUNT)
    assert (plan.is_batched, plan.threads, len(plan.lengths) % 3) == (True, 3, 0)
    assert STEP_COUNT - sum(plan.lengths) < LANES
    assert max(plan.lengths) - min(plan.lengths) <= LANES


def test_a_short_sequence_is_serial():
    assert is_serial(PartitionScheduler(make_chain("dense", 3), 8).make_plan(0, 300))


@pytest.mark.parametrize("model", [make_chain("forward", 3), lk.Lattice()])
def test_left_to_right_chains_and_lattices_are_always_serial(model):
    assert is_serial(PartitionScheduler(model, 8).make_plan(STEP_COUNT, STEP_COUNT))


def test_forbidden_transitions_are_probed_before_threads_are_used():
    scheduler = PartitionScheduler(make_chain("scattered", 12), 4)
    probe = scheduler.make_plan(0, STEP_COUNT)
    assert probe == PartitionPlan([LANES * cost_model.DEFAULT_SEGMENT_STEPS], is_batched=True)
    assert not scheduler.record_fix_up(probe, probe.lengths[0], 0)
    assert scheduler.make_plan(probe.lengths[0], STEP_COUNT).threads == 4


def test_failed_speculation_pauses_with_exponential_backoff():
    scheduler = PartitionScheduler(make_chain("dense", 3), 2)
    step = 0
    for pause_factor in (4, 16, 64, 256, 256):
        plan = scheduler.make_plan(step, STEP_COUNT)
        assert plan.is_batched
        length = plan.lengths[0]
        assert scheduler.record_fix_up(plan, step + length, length)
        step += length + pause_factor * length
        assert is_serial(scheduler.make_plan(step - 1, STEP_COUNT))


@pytest.mark.parametrize(("recomputed_fraction", "growth"), [(0.001, 1), (0.3, 2)])
def test_expensive_fix_ups_double_the_partitions(recomputed_fraction, growth):
    scheduler = PartitionScheduler(make_chain("dense", 3), 2)
    plan = scheduler.make_plan(0, STEP_COUNT)
    length = plan.lengths[0]
    is_abandoned = scheduler.record_fix_up(plan, length, int(recomputed_fraction * length))
    assert is_abandoned == (growth > 1)
    new_length = scheduler.make_plan(length, STEP_COUNT).lengths[0]
    assert new_length == pytest.approx(growth * length, rel=0.05)


@pytest.mark.parametrize(
    ("pruned_times", "batched_times", "expect_batched"),
    [
        ([1, 1], [2, 2], False),
        ([2, 2], [1, 1], True),
        ([1, 1], [1.1, 1.1], True),  # within the tolerance
        ([2, 2], [900, 1], True),  # The first batched trial included compilation.
        ([900, 1], [2, 2], False),
    ],
)
def test_timed_trials_select_the_faster_layout(
    pruned_times, batched_times, expect_batched, monkeypatch
):
    monkeypatch.setattr(batching, "NATIVE_LANES", LANES)  # Trials run only with AVX-512.
    chain = make_chain("dense", 150)
    assert chain.trellis.is_pruned
    clock = FakeClock()
    scheduler = PartitionScheduler(chain, 1, clock)
    for round_times in zip(pruned_times, batched_times, strict=True):
        for is_batched, seconds_per_step in zip((False, True), round_times, strict=True):
            clock.seconds += 1e9  # The time between plans must not count.
            plan = scheduler.make_plan(0, STEP_COUNT)
            assert plan.is_batched == is_batched
            assert sum(plan.lengths) <= cost_model.BATCHED_TRIAL_STEPS
            clock.seconds += seconds_per_step * sum(plan.lengths)
            scheduler.record_completion(plan, sum(plan.lengths))
    plan = scheduler.make_plan(0, STEP_COUNT)
    assert plan.is_batched == expect_batched
    assert sum(plan.lengths) > cost_model.BATCHED_TRIAL_STEPS

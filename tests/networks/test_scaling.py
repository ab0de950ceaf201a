"""Work is counted, not timed: executed lines of Python, and the planned score additions."""

import sys

import numpy as np
import pytest

import likeliest as lk
from likeliest.kernels.interpreter import interpret_kernel
from likeliest.kernels.networks import ordering

SMALL_COUNT = 250
GROWTH = 4
# Linear work grows 4 times and quadratic work 16 times. The priority queue adds a logarithm.
MAX_WORK_GROWTH = 5.5

PARENT_RULES = pytest.mark.parametrize(
    "get_parent", [lambda index: index - 1, lambda index: 0], ids=["chain", "star"]
)


def make_tree(variable_count, get_parent):
    parents = {index: [get_parent(index)] for index in range(1, variable_count)}
    tables = dict.fromkeys(parents, ((0.9, 0.1), (0.2, 0.8))) | {0: [0.5, 0.5]}
    return lk.Network(dict.fromkeys(range(variable_count), "ab"), parents, tables)


def count_executed_lines(function, *arguments):
    line_count = 0

    def trace_event(frame, event, argument):
        nonlocal line_count
        line_count += event == "line"
        return trace_event

    previous_trace = sys.gettrace()
    sys.settrace(trace_event)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous_trace)
    return line_count


@PARENT_RULES
def test_explaining_a_tree_takes_linear_work(get_parent):
    networks = []

    def build_and_explain(variable_count):
        networks.append(make_tree(variable_count, get_parent))
        expected = np.log(0.5) + (variable_count - 1) * np.log(0.9)
        assert lk.explain(networks[-1], {}, threads=1).scores[0] == pytest.approx(expected)

    build_and_explain(SMALL_COUNT)  # Compilation must not be counted.
    small_line_count = count_executed_lines(build_and_explain, SMALL_COUNT)
    large_line_count = count_executed_lines(build_and_explain, GROWTH * SMALL_COUNT)
    assert large_line_count < MAX_WORK_GROWTH * small_line_count
    for network in networks:
        # Each step has a message of 2 entries, 2 states, and a few factors.
        assert network.solvers.elimination.planner.default_cost < 20 * len(network.variables)


@PARENT_RULES
def test_ordering_a_tree_takes_nearly_linear_work(get_parent):
    compute_order = interpret_kernel(ordering.compute_greedy_order)
    line_counts = []
    for variable_count in (SMALL_COUNT, GROWTH * SMALL_COUNT):
        factors = make_tree(variable_count, get_parent).solvers.structure.factors
        workspace = ordering.OrderingWorkspace.allocate(factors)
        domain_sizes = np.full(variable_count, 2)
        order = np.empty(variable_count, np.int64)
        arguments = factors, domain_sizes, workspace, 0, order
        line_counts.append(count_executed_lines(compute_order, *arguments))
        assert sorted(order) == list(range(variable_count))
    assert GROWTH * line_counts[0] * 0.9 < line_counts[1] < MAX_WORK_GROWTH * line_counts[0]

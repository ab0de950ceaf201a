"""Random networks and evidence, and their most probable explanations by enumeration."""

import itertools
import math

import numpy as np

import likeliest as lk


def make_random_table(rng, shape, zero_fraction):
    table = rng.random(shape) * (rng.random(shape) >= zero_fraction)
    table[..., 0] += ~table.any(axis=-1)
    return table / table.sum(axis=-1, keepdims=True)


def make_network_with_random_tables(rng, states, parents, zero_fraction=0):
    tables = {}
    for name in states:
        shape = [len(states[member]) for member in (*parents.get(name, ()), name)]
        tables[name] = make_random_table(rng, shape, zero_fraction)
    return lk.Network(states, parents, tables)


def make_random_network(rng, max_variable_count=7):
    """The network may have zeros, disconnected components, and variables of one state."""
    names = [f"v{index}" for index in range(rng.integers(1, max_variable_count + 1))]
    density = rng.choice([0.15, 0.4, 0.8])
    parents = {
        name: [parent for parent in names[:index] if rng.random() < density]
        for index, name in enumerate(names)
    }
    states = {name: list("abcd"[: rng.integers(1, 5)]) for name in rng.permutation(names).tolist()}
    return make_network_with_random_tables(rng, states, parents, rng.choice([0, 0.3, 0.6]))


def make_random_dynamic_network(rng):
    names = ["x", "y", "z", "w"][: rng.integers(1, 5)]
    zero_fraction = rng.choice([0, 0, 0.4])
    states = {name: list("abc"[: rng.integers(1, 4)]) for name in names}

    def sample_parents(candidates):
        return [name for name in candidates if rng.random() < 0.4]

    order = rng.permutation(names).tolist()
    first_parents = {name: sample_parents(order[:index]) for index, name in enumerate(order)}
    first = make_network_with_random_tables(rng, states, first_parents, zero_fraction)
    earlier_states = {f"{name}_t0": state_names for name, state_names in states.items()}
    parents = {
        name: sample_parents([*names[:index], *earlier_states]) for index, name in enumerate(names)
    }
    two_slices = make_network_with_random_tables(
        rng, states | earlier_states, parents, zero_fraction
    )
    return lk.DynamicNetwork(first, two_slices)


def make_random_rows(rng, states, row_count, missing_fraction):
    return [
        {
            name: state_names[rng.integers(len(state_names))]
            for name, state_names in states.items()
            if rng.random() >= missing_fraction
        }
        for _ in range(row_count)
    ]


def compute_log_joint(network, assignment):
    tables = [((*network.parents[name], name), table) for name, table in network.tables.items()]
    entries = [
        table[tuple(network.states[name].index(assignment[name]) for name in scope)]
        for scope, table in (*tables, *network.potentials)
    ]
    return sum(map(math.log, entries)) if all(entries) else -math.inf


def enumerate_scores(network, row):
    """Return the score of every assignment that agrees with ``row``."""
    domains = [[row[name]] if name in row else states for name, states in network.states.items()]
    return [
        compute_log_joint(network, dict(zip(network.variables, states, strict=True)))
        for states in itertools.product(*domains)
    ]


def find_best_score(network, row):
    return max(enumerate_scores(network, row))


def flatten_rows(rows):
    """Convert a sequence of rows to one row of the unrolled network."""
    return {f"{name}_{step}": row[name] for step, row in enumerate(rows) for name in row}


def assert_explanations(network, rows, explanations, expected_scores):
    """Check the scores, and that each explanation extends its row and attains its score."""
    np.testing.assert_allclose(explanations.scores, expected_scores, rtol=0, atol=1e-9)
    for row, explanation, score in zip(rows, explanations, expected_scores, strict=True):
        if score == -math.inf:
            assert explanation is None
        else:
            assert explanation.items() >= row.items()
            assert abs(compute_log_joint(network, explanation) - score) < 1e-9


def assert_same_tables(actual, expected, tolerance=0.0):
    """Check that two networks are equal up to the order of their variables and parents."""
    assert dict(actual.states) == dict(expected.states)
    for name, table in actual.tables.items():
        assert set(actual.parents[name]) == set(expected.parents[name])
        axes = [expected.parents[name].index(parent) for parent in actual.parents[name]]
        expected_table = expected.tables[name].transpose([*axes, len(axes)])
        np.testing.assert_allclose(table, expected_table, rtol=0, atol=tolerance)

"""A network's graph and tables, with variables identified by index."""

import graphlib
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts import make_offsets
from likeliest.kernels.networks.factors import Factors
from likeliest.models import validation


class Structure:
    """A product of factors. Factor ``v`` is variable ``v``'s table; any later ones are potentials.

    Attributes:
        state_counts: The number of states of each variable.
        scopes: Each factor's variables. A table has the parents first and the child last.
        tables: Each factor's probabilities or weights, with an axis for each variable of its scope.
    """

    def __init__(
        self, state_counts: list[int], scopes: list[list[int]], tables: list[FloatArray]
    ) -> None:
        self.state_counts = state_counts
        self.scopes = scopes
        self.tables = tables

    @property
    def variable_count(self) -> int:
        """The number of variables."""
        return len(self.state_counts)

    @cached_property
    def assigned_factors(self) -> list[list[int]]:
        """For each variable, its table and the potentials in which it is topologically last."""
        variable_count = self.variable_count
        assigned_factors = [[variable] for variable in range(variable_count)]
        if len(self.scopes) > variable_count:
            parents = {scope[-1]: scope[:-1] for scope in self.scopes[:variable_count]}
            order = graphlib.TopologicalSorter(parents).static_order()
            ranks = {variable: rank for rank, variable in enumerate(order)}
            for factor, scope in enumerate(self.scopes[variable_count:], variable_count):
                assigned_factors[max(scope, key=ranks.__getitem__, default=0)].append(factor)
        return assigned_factors

    @cached_property
    def parents(self) -> list[set[int]]:
        """For each variable, the other variables of its assigned factors."""
        return [
            set(chain.from_iterable(self.scopes[factor] for factor in factors)) - {variable}
            for variable, factors in enumerate(self.assigned_factors)
        ]

    @cached_property
    def children(self) -> list[list[int]]:
        """The inverse of ``parents``, in increasing order."""
        children: list[list[int]] = [[] for _ in self.state_counts]
        for child, parents in enumerate(self.parents):
            for parent in parents:
                children[parent].append(child)
        return children

    def sort_topologically(self) -> Iterable[int]:
        """Iterate over the variables with every parent before its children."""
        return graphlib.TopologicalSorter(dict(enumerate(self.parents))).static_order()

    def count_joint_states(self, variables: Iterable[int]) -> int:
        """Return the product of the state counts of ``variables``."""
        return math.prod(map(self.state_counts.__getitem__, variables))

    def compute_log_scores(self, variable: int, states: Mapping[int, IntArray]) -> FloatArray:
        """Sum the logarithms of a variable's assigned factors.

        ``states`` has an index array for the variable and for each parent; the arrays broadcast.
        """
        terms = (
            validation.compute_log(self.tables[factor])[
                tuple(states[member] for member in self.scopes[factor])
            ]
            for factor in self.assigned_factors[variable]
        )
        return np.asarray(sum(terms))

    @cached_property
    def factors(self) -> Factors:
        """The factors in the layout that the kernels take."""
        axis_counts = np.array(list(map(len, self.scopes)))
        axis_variables = np.fromiter(chain.from_iterable(self.scopes), np.int64)
        axis_strides = (
            math.prod(table.shape[axis + 1 :])
            for table in self.tables
            for axis in range(table.ndim)
        )
        axis_factors = np.repeat(np.arange(len(axis_counts)), axis_counts)
        entry_offsets = make_offsets(np.array([table.size for table in self.tables]))
        entries = np.concatenate([table.ravel() for table in self.tables])
        log_entries = validation.compute_log(entries)
        has_zero = np.minimum.reduceat(log_entries, entry_offsets[:-1]) == -np.inf
        constraint_axes = np.flatnonzero(has_zero[axis_factors])
        constrained_variables = axis_variables[constraint_axes]
        constraint_counts = np.bincount(constrained_variables, minlength=self.variable_count)
        axes_by_variable = constraint_axes[np.argsort(constrained_variables, kind="stable")]
        return Factors(
            state_offsets=make_offsets(np.array(self.state_counts)),
            axis_offsets=make_offsets(axis_counts),
            axis_variables=axis_variables,
            axis_strides=np.fromiter(axis_strides, np.int64),
            entry_offsets=entry_offsets,
            log_entries=log_entries,
            constraint_offsets=make_offsets(constraint_counts),
            constraint_factors=axis_factors[axes_by_variable],
        )

"""Max-sum diffusion: a reparameterization that tightens an upper bound on the best score.

Score moves between the factors that share a variable, so no assignment's total changes. The sum of
the factors' maxima bounds the best total from above.
"""

from typing import NamedTuple, Self

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import kernel
from likeliest.kernels.networks.factors import Factors


class Incidences(NamedTuple):
    """For each variable, the factors over it.

    Attributes:
        offsets: ``(variables + 1,)``: each variable's range of the other two arrays.
        axes: The variable's axis within each factor, numbered as in ``Factors``.
        factors: The factor of each axis.
    """

    offsets: IntArray
    axes: IntArray
    factors: IntArray


class DiffusionWorkspace(NamedTuple):
    """The memory of ``run_diffusion_pass``.

    Attributes:
        max_marginals: ``(incident factors, states)`` of the current variable, flattened.
        state_totals: The output: for each state of each variable, the sum of its max-marginals.
    """

    max_marginals: FloatArray
    state_totals: FloatArray

    @classmethod
    def allocate(cls, factors: Factors, incidences: Incidences) -> Self:
        """Allocate for any row of evidence."""
        sizes = np.diff(incidences.offsets) * np.diff(factors.state_offsets)
        return cls(np.empty(sizes.max()), np.empty(factors.state_offsets[-1]))


@kernel
def run_diffusion_pass(
    factors: Factors,
    incidences: Incidences,
    order: IntArray,
    fractions: FloatArray,
    workspace: DiffusionWorkspace,
) -> None:
    """Redistribute the max-marginals of each variable in ``order``, changing ``log_entries``.

    ``fractions`` has, for each incidence, the part of the variable's total that the factor gets.
    If it is empty, only ``state_totals`` is computed.
    """
    entry_offsets = factors.entry_offsets
    state_offsets = factors.state_offsets
    max_marginals = workspace.max_marginals
    for variable in order:
        first, stop = incidences.offsets[variable], incidences.offsets[variable + 1]
        totals = workspace.state_totals[state_offsets[variable] : state_offsets[variable + 1]]
        state_count = len(totals)
        for state in range(state_count):
            totals[state] = 0.0
        for incidence in range(first, stop):
            factor = incidences.factors[incidence]
            entries = factors.log_entries[entry_offsets[factor] : entry_offsets[factor + 1]]
            stride = factors.axis_strides[incidences.axes[incidence]]
            for state in range(state_count):
                maximum = -np.inf
                for start in range(state * stride, len(entries), state_count * stride):
                    for index in range(np.uint64(start), np.uint64(start + stride)):
                        maximum = entries[index] if entries[index] > maximum else maximum
                max_marginals[(incidence - first) * state_count + state] = maximum
                totals[state] += maximum
        if not len(fractions):
            continue
        for incidence in range(first, stop):
            factor = incidences.factors[incidence]
            entries = factors.log_entries[entry_offsets[factor] : entry_offsets[factor + 1]]
            stride = factors.axis_strides[incidences.axes[incidence]]
            for state in range(state_count):
                change = -np.inf
                if totals[state] > -np.inf:
                    maximum = max_marginals[(incidence - first) * state_count + state]
                    change = totals[state] * fractions[incidence] - maximum
                for start in range(state * stride, len(entries), state_count * stride):
                    for index in range(np.uint64(start), np.uint64(start + stride)):
                        entries[index] += change

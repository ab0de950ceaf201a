"""AMBV: Viterbi over the accessible states of the Markov boundaries, with one row in each lane."""

from typing import NamedTuple, Self

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import kernel
from likeliest.kernels.layouts import BatchedTransitions
from likeliest.kernels.networks.factors import UNOBSERVED, Factors, compute_log_joint
from likeliest.kernels.networks.ragged import RaggedArray
from likeliest.kernels.simd import LANES, broadcast, load, movemask, store, where
from likeliest.kernels.viterbi import simd_batch


class AccessibleTrellis(NamedTuple):
    """The joint states of each boundary that a path of non-zero probability reaches.

    Attributes:
        state_offsets: ``(boundaries + 1,)``: where each boundary begins in a list of all states.
        new_variables: For each boundary, the variables that it introduces.
        assignments: For each boundary, a flattened ``(states, new variables)`` array: the state of
            each new variable in each joint state.
        transitions: The transitions into each state in that list. Sources are numbered from 0
            within the previous boundary.
    """

    state_offsets: IntArray
    new_variables: RaggedArray
    assignments: RaggedArray
    transitions: BatchedTransitions


class AmbvWorkspace(NamedTuple):
    """The memory for one batch of rows. The lane is the last axis of each array, flattened.

    Attributes:
        scores: ``(2, states * LANES)``: the scores of the previous and the current boundary, which
            exchange roles at each step.
        evidence: ``(new variables * LANES,)``: the observed states at the current boundary.
        backpointers: ``(all states * LANES,)``.
    """

    scores: FloatArray
    evidence: IntArray
    backpointers: IntArray

    @classmethod
    def allocate(cls, trellis: AccessibleTrellis) -> Self:
        """Allocate for any batch of rows."""
        return cls(
            scores=np.empty((2, np.diff(trellis.state_offsets).max() * LANES)),
            evidence=np.empty(np.diff(trellis.new_variables.offsets).max() * LANES, np.int64),
            backpointers=np.empty(trellis.state_offsets[-1] * LANES, np.uint32),
        )


@kernel
def run_ambv_forward(
    trellis: AccessibleTrellis, start: int, stop: int, rows: IntArray, workspace: AmbvWorkspace
) -> None:
    """Advance the scores of up to ``LANES`` rows over the boundaries from ``start`` to ``stop``."""
    transitions = trellis.transitions
    offsets = trellis.new_variables.offsets
    for step in range(start, stop):
        variables = trellis.new_variables.values[offsets[step] : offsets[step + 1]]
        for index, variable in enumerate(variables):
            for lane in range(LANES):  # Unused lanes repeat the last row.
                workspace.evidence[index * LANES + lane] = rows[min(lane, len(rows) - 1), variable]
        previous_scores = workspace.scores[step % 2]
        scores = workspace.scores[1 - step % 2]
        first_state = trellis.state_offsets[step]
        if step == 0:
            store(previous_scores, 0, broadcast(0.0, LANES))
        for target in range(trellis.state_offsets[step + 1] - first_state):
            # 0 in each lane whose evidence allows the target, and -inf in the others.
            target_scores = broadcast(0.0, LANES)
            assignment_offset = trellis.assignments.offsets[step] + target * len(variables)
            for index in range(len(variables)):
                observed = load(workspace.evidence, index * LANES, LANES)
                state = trellis.assignments.values[np.uint64(assignment_offset + index)]
                masked_scores = where(observed != state, -np.inf, target_scores)
                target_scores = where(observed != UNOBSERVED, masked_scores, target_scores)
            offset = target * LANES
            if movemask(target_scores >= 0.0):
                incoming = BatchedTransitions(
                    transitions.row_offsets[first_state + target : first_state + target + 2],
                    transitions.sources,
                    transitions.weights,
                    1,
                    transitions.targets,
                    (),
                )
                simd_batch.apply_transitions(
                    incoming,
                    previous_scores,
                    scores[offset:],
                    workspace.backpointers,
                    first_state * LANES + offset,
                    True,
                )
                target_scores = target_scores + load(scores, offset, LANES)
            store(scores, offset, target_scores)


@kernel
def trace_back_ambv(
    factors: Factors,
    trellis: AccessibleTrellis,
    workspace: AmbvWorkspace,
    rows: IntArray,
    scores: FloatArray,
) -> None:
    """Complete and score ``rows``, after ``run_ambv_forward`` has passed the last boundary."""
    step_count = len(trellis.state_offsets) - 1
    offsets = trellis.new_variables.offsets
    final_scores = workspace.scores[step_count % 2]
    for lane in range(len(rows)):
        state = 0
        for candidate in range(trellis.state_offsets[-1] - trellis.state_offsets[-2]):
            if final_scores[candidate * LANES + lane] > final_scores[state * LANES + lane]:
                state = candidate
        scores[lane] = -np.inf
        if final_scores[state * LANES + lane] == -np.inf:
            continue
        for step in range(step_count - 1, -1, -1):
            variables = trellis.new_variables.values[offsets[step] : offsets[step + 1]]
            assignment_offset = trellis.assignments.offsets[step] + state * len(variables)
            for index, variable in enumerate(variables):
                rows[lane, variable] = trellis.assignments.values[assignment_offset + index]
            state = workspace.backpointers[(trellis.state_offsets[step] + state) * LANES + lane]
        scores[lane] = compute_log_joint(factors, rows[lane])

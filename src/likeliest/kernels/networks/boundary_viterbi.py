"""The AMBV paper's Algorithm 1: plain Viterbi over the joint states of the Markov boundaries.

A boundary's joint states are those of its unobserved variables, numbered with the first variable
varying fastest. Each transition is scored from the factors when it is visited.
"""

from typing import NamedTuple, Self

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import inline, kernel
from likeliest.kernels.networks.factors import (
    UNOBSERVED,
    Factors,
    compute_log_joint,
    count_states,
    get_log_entry,
)
from likeliest.kernels.networks.ragged import RaggedArray

# The fields of BoundaryViterbiWorkspace.cursor.
_ROW = 0
_STEP = 1  # 0 if the row has not been started
_TARGET = 2
_SCORE_OFFSET = 3  # of the current boundary
_PREVIOUS_SCORE_OFFSET = 4


class BoundaryLists(NamedTuple):
    """One list for each boundary, after an initial empty boundary.

    Attributes:
        members: The boundary's variables.
        dropped_variables: The previous boundary's variables that this one lacks.
        new_factors: The factors that are assigned to the variables that this boundary introduces.
    """

    members: RaggedArray
    dropped_variables: RaggedArray
    new_factors: RaggedArray


class BoundaryViterbiWorkspace(NamedTuple):
    """The state of one run of ``run_boundary_viterbi``, which persists between calls.

    Attributes:
        cursor: Where the next call resumes.
        assignment: ``(variables,)``: the states of the current transition.
        scores: The best score of each joint state of each boundary, concatenated.
        backpointers: The best source of each of those states.
    """

    cursor: IntArray
    assignment: IntArray
    scores: FloatArray
    backpointers: IntArray

    @classmethod
    def allocate(cls, variable_count: int, state_count: int) -> Self:
        """Allocate for rows that have at most ``state_count`` joint states over all boundaries."""
        return cls(
            cursor=np.zeros(_PREVIOUS_SCORE_OFFSET + 1, np.int64),
            assignment=np.empty(variable_count, np.int32),
            scores=np.empty(state_count),
            backpointers=np.empty(state_count, np.uint32),
        )


@inline
def _assign_joint_state(
    factors: Factors,
    lists: RaggedArray,
    step: int,
    row: IntArray,
    joint_state: int,
    assignment: IntArray,
) -> int:
    """Assign the unobserved variables of list ``step``. Return the number of their joint states."""
    joint_state_count = 1
    for variable in lists.values[lists.offsets[step] : lists.offsets[step + 1]]:
        if row[variable] == UNOBSERVED:
            state_count = count_states(factors, variable)
            joint_state, assignment[variable] = divmod(joint_state, state_count)
            joint_state_count *= state_count
    return joint_state_count


@inline
def _get_joint_state(
    factors: Factors, lists: RaggedArray, step: int, row: IntArray, assignment: IntArray
) -> int:
    """Invert ``_assign_joint_state``."""
    joint_state = 0
    stride = 1
    for variable in lists.values[lists.offsets[step] : lists.offsets[step + 1]]:
        if row[variable] == UNOBSERVED:
            joint_state += assignment[variable] * stride
            stride *= count_states(factors, variable)
    return joint_state


@kernel
def run_boundary_viterbi(
    factors: Factors,
    boundaries: BoundaryLists,
    workspace: BoundaryViterbiWorkspace,
    budget: int,
    rows: IntArray,
    row_scores: FloatArray,
) -> bool:
    """Complete and score ``rows``. After ``budget`` transitions, suspend and return False."""
    members, dropped, new_factors = boundaries
    cursor, assignment, scores, backpointers = workspace
    step_count = len(members.offsets) - 1
    while cursor[_ROW] < len(rows):
        row = rows[cursor[_ROW]]
        step = cursor[_STEP]
        target = cursor[_TARGET]
        offset = cursor[_SCORE_OFFSET]
        previous_offset = cursor[_PREVIOUS_SCORE_OFFSET]
        if step == 0:
            for variable in range(len(row)):
                assignment[variable] = row[variable]
            scores[0] = 0.0  # the only state of the empty boundary
            step = 1
            target = 0
            offset = 1
            previous_offset = 0
        while step < step_count:
            target_count = _assign_joint_state(factors, members, step, row, target, assignment)
            source_count = _assign_joint_state(factors, dropped, step, row, 0, assignment)
            factor_start, factor_stop = new_factors.offsets[step], new_factors.offsets[step + 1]
            for dropped_state in range(source_count):
                _assign_joint_state(factors, dropped, step, row, dropped_state, assignment)
                source = _get_joint_state(factors, members, step - 1, row, assignment)
                candidate_score = scores[previous_offset + source]
                for factor in new_factors.values[factor_start:factor_stop]:
                    candidate_score += get_log_entry(factors, factor, assignment)
                if dropped_state == 0 or candidate_score > scores[offset + target]:
                    scores[offset + target] = candidate_score
                    backpointers[offset + target] = source
            target += 1
            if target == target_count:
                step += 1
                target = 0
                previous_offset = offset
                offset += target_count
            budget -= source_count
            if budget < 0:
                cursor[_STEP] = step
                cursor[_TARGET] = target
                cursor[_SCORE_OFFSET] = offset
                cursor[_PREVIOUS_SCORE_OFFSET] = previous_offset
                return False
        state = 0
        for candidate in range(offset - previous_offset):
            if scores[previous_offset + candidate] > scores[previous_offset + state]:
                state = candidate
        for step in range(step_count - 1, 0, -1):
            offset -= _assign_joint_state(factors, members, step, row, state, assignment)
            state = backpointers[offset + state]
        for variable in range(len(row)):
            row[variable] = assignment[variable]
        row_scores[cursor[_ROW]] = compute_log_joint(factors, row)
        cursor[_ROW] += 1
        cursor[_STEP] = 0
    return True

"""The factored layout of a dynamic network: one sparse product for each variable of a step."""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts.sliced_ell import SlicedEll

# The columns of ``TransitionFactors.shapes``.
VARIABLE_COLUMN = 0
FIRST_SLICE_COLUMN = 1
PADDED_TARGET_COUNT_COLUMN = 2
BACKPOINTER_OFFSET_COLUMN = 3


class TransitionFactors(NamedTuple):
    """The sparse matrices whose product is one step's transition matrix.

    Each factor belongs to one variable, and has one matrix for each value of that variable's
    evidence: first for an unobserved variable, and then for each of its states.

    Attributes:
        slices: All the matrices. Its ``per_step`` is 1, so a step index is a slice index.
        shapes: ``(factors, 4)``: each factor's variable, first slice, padded target count, and
            offset in ``FactoredTransitions.backpointers``.
        max_width: The largest padded target count.
    """

    slices: SlicedEll
    shapes: IntArray
    max_width: int


class FactoredTransitions(NamedTuple):
    """The factors, the evidence of each step, and scratch memory for one thread at a time.

    Attributes:
        factors: The matrices, which all steps share.
        evidence: ``(steps, variables)`` state indices, or -1 for an unobserved variable.
        intermediate_scores: ``(3, max_width)``. Rows 0 and 1 alternate as the scores between two
            factors, and row 2 holds the ratio sums of a log-sum-exp product.
        backpointers: The uint32 backpointers of every factor, for the latest step.
        scratch: ``(2, padded states)``, the input and output scores of a transition lookup.
        per_step: Always 1. As in the other layouts, a nonzero value means that steps differ.
    """

    factors: TransitionFactors
    evidence: IntArray
    intermediate_scores: FloatArray
    backpointers: IntArray
    scratch: FloatArray
    per_step: int = 1

    @classmethod
    def allocate(
        cls, factors: TransitionFactors, evidence: IntArray, padded_state_count: int
    ) -> FactoredTransitions:
        """Bind ``factors`` to ``evidence``, with newly allocated scratch memory."""
        last_shape = factors.shapes[-1]
        backpointer_count = (
            last_shape[BACKPOINTER_OFFSET_COLUMN] + last_shape[PADDED_TARGET_COUNT_COLUMN]
        )
        return cls(
            factors,
            evidence,
            np.empty((3, factors.max_width)),
            np.empty(backpointer_count, np.uint32),
            np.empty((2, padded_state_count)),
        )

"""Speculative filtering of a block's segments in SIMD lanes, for models with few states.

A segment's results are accepted if its variables at its start equal the true ones, to a tolerance.
Otherwise it is filtered again step by step, and later blocks get a longer overlap.
"""

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.filtering.recursion import ForwardRecursion
from likeliest.filtering.results import FilterResult
from likeliest.forward_backward.scaled_chain import get_scaled_chain, scale_score_table
from likeliest.kernels.filtering import forward, segments
from likeliest.kernels.layouts import Block
from likeliest.kernels.simd import LANES
from likeliest.kernels.viterbi.simd_batch import make_batched_workspace
from likeliest.models.trellis import Trellis

# Above this, SIMD across states is about as fast.
_MAX_STATES = 32
_INITIAL_OVERLAP = 32
_OVERLAP_GROWTH = 3
_MAX_OVERLAP = 2**13
_BOUNDARY_TOLERANCE = 1e-12
# Smaller variables may come from the floor, and are not compared.
_NEGLIGIBLE_VARIABLE = 1e-75
_NO_FLOATS = np.empty(0)


def supports_segments(trellis: Trellis) -> bool:
    """Test whether segments can speed up filtering with this transition source."""
    return trellis.is_time_invariant and trellis.state_count <= _MAX_STATES


def _have_converged(variables: FloatArray, true_variables: FloatArray) -> FloatArray:
    """Compare normalized variables along the first axis. A zero must be exact in both."""
    tolerances = _BOUNDARY_TOLERANCE * true_variables + _NEGLIGIBLE_VARIABLE
    is_close = abs(variables - true_variables) <= tolerances
    return (is_close & ((variables > 0) == (true_variables > 0))).all(axis=0)


class SegmentFilter:
    """Filters the consecutive blocks of one job."""

    def __init__(self, recursion: ForwardRecursion) -> None:
        self._recursion = recursion
        self._trellis = recursion.model.trellis
        self._chain = get_scaled_chain(self._trellis)
        self._overlap = _INITIAL_OVERLAP
        self._scaled_shared_table: tuple[FloatArray, FloatArray] | None = None

    def run_block(
        self,
        block: Block,
        segment_length: int,
        sequence_starts: IntArray,
        workspace: FloatArray,
        result: FilterResult,
    ) -> int:
        """Compute ``ForwardRecursion.run_steps`` for a block of at most ``LANES`` segments.

        If the block is shorter than that, ``workspace`` is invalid afterwards.
        """
        step_count = len(result)
        if self._overlap > min(segment_length, _MAX_OVERLAP):
            return self._recursion.run_steps(
                block, 0, step_count, sequence_starts, workspace, result
            )
        variables = workspace[forward.VARIABLES, : self._trellis.state_count]
        lanes, inaccurate_lanes = self._call_kernel(
            block, segment_length, sequence_starts, variables, result
        )
        start_variables = lanes.start_variables
        end_variables = lanes.end_variables
        follows_lane = _have_converged(start_variables[:, 1:], end_variables[:, :-1]).tolist()
        is_accepted = True
        mismatch_count = 0
        for lane, start in enumerate(range(0, step_count, segment_length)):
            if is_accepted:
                has_converged = not lane or follows_lane[lane - 1]
            else:
                has_converged = _have_converged(
                    start_variables[:, lane], variables / variables.sum()
                )
            follows_accepted_lane = lane > 0 and is_accepted
            is_accepted = has_converged and not inaccurate_lanes >> lane & 1
            if not is_accepted:
                mismatch_count += 1
                if follows_accepted_lane:
                    _load_variables(end_variables[:, lane - 1], workspace)
                stop = min(start + segment_length, step_count)
                starts = sequence_starts[sequence_starts >= start]
                stop_step = self._recursion.run_steps(block, start, stop, starts, workspace, result)
                if stop_step < stop:
                    return stop_step
        if is_accepted:
            _load_variables(end_variables[:, -1], workspace)
        if mismatch_count > 1:
            self._overlap *= _OVERLAP_GROWTH
        return step_count

    def _call_kernel(
        self,
        block: Block,
        segment_length: int,
        sequence_starts: IntArray,
        variables: FloatArray,
        result: FilterResult,
    ) -> tuple[segments.SegmentWorkspace, int]:
        table = block.score_table
        row_maxima = _NO_FLOATS
        if table is self._recursion.model.shared_table and len(table) <= segment_length:
            if self._scaled_shared_table is None:
                self._scaled_shared_table = scale_score_table(table)
            probabilities, row_maxima = self._scaled_shared_table
            block = block._replace(score_table=probabilities)
        is_first_step = _NO_FLOATS
        if len(sequence_starts):
            is_first_step = np.zeros(len(result))
            is_first_step[sequence_starts] = 1
        parameters = segments.SegmentParameters(
            self._chain.transitions.initial_weights,
            self._chain.log_divisors,
            self._recursion.parameters.model_states,
            row_maxima,
            is_first_step,
            segment_length,
            self._overlap,
        )
        outputs, start_variables, end_variables = np.zeros((3, len(variables), LANES))
        start_variables[:, 0] = variables / (variables.sum() or 1)
        workspace = segments.SegmentWorkspace(
            make_batched_workspace(self._trellis.padded_state_count, block),
            np.empty((3, LANES), np.int64),
            outputs.ravel(),
            start_variables,
            end_variables,
        )
        inaccurate_lanes = segments.run_segments(
            self._chain.transitions.forward,
            block,
            parameters,
            workspace,
            result.probabilities,
            result.log_likelihoods,
        )
        return workspace, inaccurate_lanes


def _load_variables(variables: FloatArray, workspace: FloatArray) -> None:
    """Make normalized variables those of a workspace of ``forward.run_filter``."""
    workspace[[forward.FACTORS, forward.VARIABLES], : len(variables)] = variables
    workspace[forward.SCORES, : len(variables)] = 0

"""The choice of the cheapest layout for a time-invariant matrix. It never changes a path."""

import numpy as np

from likeliest.kernels.layouts import batched
from likeliest.kernels.layouts.batched import BatchedTransitions
from likeliest.kernels.layouts.block import TransitionLayout
from likeliest.kernels.layouts.block_sparse import (
    PRUNED_BLOCK_WIDTH,
    BlockSparse,
    PrunedBlockSparse,
    count_panel_rows,
    make_block_sparse,
    make_pruned_block_sparse,
)
from likeliest.kernels.layouts.edges import Edges
from likeliest.kernels.layouts.sliced_ell import count_slice_rows, make_sliced_ell
from likeliest.kernels.simd import LANES, pad_count
from likeliest.runtime import cost_model


def _select_panel_width(edges: Edges, narrow_row_count: int) -> int:
    """Return a pruned layout's panel width, given its row count with narrow panels."""
    state_count = edges.state_count
    narrow_width = cost_model.NARROW_PANEL_WIDTH
    dense_row_count = state_count * -(-state_count // narrow_width)
    if (
        state_count > cost_model.MAX_WIDE_PANEL_STATES
        or narrow_row_count < cost_model.MIN_WIDE_PANEL_ROW_FRACTION * dense_row_count
    ):
        return narrow_width
    with np.errstate(over="ignore", invalid="ignore"):
        is_flat = edges.weights.std() < cost_model.MIN_WIDE_PANEL_WEIGHT_DEVIATION
    if is_flat and state_count > cost_model.MAX_WIDE_PANEL_WIDTH:
        return PRUNED_BLOCK_WIDTH
    panel_count = -(-state_count // cost_model.MAX_WIDE_PANEL_WIDTH)
    return pad_count(-(-state_count // panel_count), PRUNED_BLOCK_WIDTH)


def select_layout(edges: Edges) -> tuple[TransitionLayout, float]:
    """Build the cheapest layout for SIMD across states, and estimate its cycles per step."""
    overhead_cycles = cost_model.STEP_OVERHEAD_CYCLES + edges.state_count
    block_sparse_cycles = cost_model.BLOCK_SPARSE_ROW_CYCLES * count_panel_rows(edges, LANES)
    if edges.state_count <= cost_model.ALWAYS_BLOCK_SPARSE_MAX_STATES:
        return make_block_sparse(edges, LANES), block_sparse_cycles + overhead_cycles
    pruned_row_count = count_panel_rows(edges, cost_model.NARROW_PANEL_WIDTH)
    # The last panel may have only half the width.
    width_fraction = pad_count(edges.state_count, PRUNED_BLOCK_WIDTH) / pad_count(
        edges.state_count, cost_model.NARROW_PANEL_WIDTH
    )
    pruned_cycles = (
        cost_model.PRUNED_ROW_CYCLES * pruned_row_count * width_fraction
        + cost_model.PRUNED_STATE_CYCLES * edges.state_count
    )
    sliced_cycles = cost_model.SLICED_ELL_ROW_CYCLES * count_slice_rows(edges)
    if block_sparse_cycles <= min(pruned_cycles, sliced_cycles):
        return make_block_sparse(edges, LANES), block_sparse_cycles + overhead_cycles
    if pruned_cycles <= sliced_cycles:
        panel_width = _select_panel_width(edges, pruned_row_count)
        return make_pruned_block_sparse(edges, panel_width), pruned_cycles + overhead_cycles
    return make_sliced_ell([edges], varying=False), sliced_cycles + overhead_cycles


def select_batched_layout(edges: Edges) -> BatchedTransitions:
    """Build the cheapest layout for SIMD across sequences."""
    edge_count = len(edges.weights)
    max_unrolled_weights = (
        cost_model.MAX_UNROLLED_FILL_RATIO * edge_count + cost_model.UNROLLED_FREE_WEIGHTS
    )
    if (
        edges.state_count <= cost_model.MAX_UNROLLED_STATES
        and edges.state_count**2 <= max_unrolled_weights
    ):
        return batched.make_unrolled_layout(edges)
    if batched.count_tiled_weights(edges) <= cost_model.MAX_TILED_FILL_RATIO * edge_count:
        return batched.make_tiled_layout(edges)
    return batched.make_per_target_layout(edges)


def make_transposed_layout(edges: Edges, template: TransitionLayout) -> TransitionLayout:
    """Build the reversed edges in the layout of ``template``, which keeps the score padding."""
    if isinstance(template, PrunedBlockSparse):
        return make_pruned_block_sparse(edges.transpose(), template.panel_width)
    if isinstance(template, BlockSparse):
        return make_block_sparse(edges.transpose(), LANES)
    return make_sliced_ell([edges.transpose()], varying=False)

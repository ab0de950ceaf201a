"""Block-sparse layouts, for SIMD across the targets of dense or banded matrices.

The targets are divided into *panels* of ``width`` consecutive states. A panel has one row for each
source with a transition into it, and the row holds that source's weights for all of its targets.
"""

from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts.edges import Edges, find_unique_keys, make_offsets
from likeliest.kernels.simd import LANES, make_aligned_array, pad_count

# The targets whose best scores and best sources fit in the registers together.
PRUNED_BLOCK_WIDTH = 2 * LANES


class BlockSparse(NamedTuple):
    """Panels of ``LANES`` targets.

    Attributes:
        row_offsets: ``(panels + 1,)``. Panel p has the rows from offset p to offset p + 1.
        sources: ``(rows,)`` uint32, the source state of each row.
        weights: ``(rows * width,)``, aligned to a cache line.
    """

    row_offsets: IntArray
    sources: IntArray
    weights: FloatArray


class PrunedBlockSparse(NamedTuple):
    """Panels of ``panel_width`` targets, with bounds for skipping the sources that cannot win.

    Scores are padded to a multiple of ``PRUNED_BLOCK_WIDTH``, so the last panel may be narrower.

    Attributes:
        row_offsets: As in ``BlockSparse``. Each panel has a positive multiple of ``LANES`` rows.
        sources: As in ``BlockSparse``.
        weights: As in ``BlockSparse``, but with -inf for the self-loops.
        row_maxima: ``(rows,)``, the largest of each row's ``weights``.
        self_weights: ``(padded states,)``, the weights of the self-loops. They are kept apart
            because they would make the ``row_maxima`` of a sticky model useless as bounds.
        isolated_mask: ``(padded states,)``, +inf for a target that no other state leads to and
            -inf for the others. It keeps such targets from lowering the pruning threshold.
        panel_width: A multiple of ``PRUNED_BLOCK_WIDTH``.
    """

    row_offsets: IntArray
    sources: IntArray
    weights: FloatArray
    row_maxima: FloatArray
    self_weights: FloatArray
    isolated_mask: FloatArray
    panel_width: int


def _find_panel_rows(edges: Edges, width: int) -> tuple[IntArray, IntArray]:
    """Return the rows, as sorted keys ``panel * state_count + source``, and each edge's row."""
    panel_count = pad_count(edges.state_count, width) // width
    keys = edges.targets.astype(np.int64) // width * edges.state_count + edges.sources
    return find_unique_keys(keys, panel_count * edges.state_count)


def count_panel_rows(edges: Edges, width: int) -> int:
    """Count the rows, before padding, of a layout with panels of ``width`` targets."""
    row_keys, _ = _find_panel_rows(edges, width)
    return len(row_keys)


def make_block_sparse(
    edges: Edges, width: int, row_multiple: int = 1, min_rows: int = 0
) -> BlockSparse:
    """Build panels of ``width`` targets, padded to a multiple of ``row_multiple`` rows.

    A panel that no transition leads into has ``min_rows`` rows of padding.
    """
    row_keys, edge_rows = _find_panel_rows(edges, width)
    row_panels, row_sources = np.divmod(row_keys, edges.state_count)
    row_counts = np.bincount(row_panels, minlength=pad_count(edges.state_count, width) // width)
    padded_counts = -(-row_counts // row_multiple) * row_multiple
    row_offsets = make_offsets(np.maximum(padded_counts, min_rows))
    preceding_padding = row_offsets - make_offsets(row_counts)
    padded_rows = np.arange(len(row_keys)) + preceding_padding[row_panels]
    # A padding row takes its index in the panel as its source, so dense panels need no gather.
    panel_starts = np.repeat(row_offsets[:-1], np.diff(row_offsets))
    sources = (np.arange(row_offsets[-1]) - panel_starts).astype(np.uint32)
    sources[padded_rows] = row_sources
    weights = make_aligned_array(int(row_offsets[-1]) * width, -np.inf)
    weights[padded_rows[edge_rows] * width + edges.targets % width] = edges.weights
    return BlockSparse(row_offsets, sources, weights)


def make_pruned_block_sparse(edges: Edges, panel_width: int) -> PrunedBlockSparse:
    """Build panels of ``panel_width`` targets, and their pruning bounds."""
    padded_state_count = pad_count(edges.state_count, PRUNED_BLOCK_WIDTH)
    is_self_loop = edges.sources == edges.targets
    self_weights = make_aligned_array(padded_state_count, -np.inf)
    self_weights[edges.targets[is_self_loop]] = edges.weights[is_self_loop]
    other_weights = np.where(is_self_loop, -np.inf, edges.weights)
    row_offsets, sources, weights = make_block_sparse(
        edges._replace(weights=other_weights), panel_width, LANES, min_rows=LANES
    )
    row_maxima = make_aligned_array(len(sources))
    weights.reshape(-1, panel_width).max(axis=1, out=row_maxima)
    isolated_mask = make_aligned_array(padded_state_count, np.inf)
    isolated_mask[edges.targets[~is_self_loop]] = -np.inf
    return PrunedBlockSparse(
        row_offsets, sources, weights, row_maxima, self_weights, isolated_mask, panel_width
    )

"""Memory layouts of transition matrices, one module each, and the choice among them.

Weights are log-scores. Every layout keeps two invariants: a slot that holds no transition has the
weight -inf, and the sources of each target are stored in ascending order, so that a strict
comparison lets the lowest source win a tie.
"""

from likeliest.kernels.layouts.batched import BATCHED_BLOCK_WIDTH, BatchedTransitions
from likeliest.kernels.layouts.block import Block, TransitionLayout
from likeliest.kernels.layouts.block_sparse import (
    PRUNED_BLOCK_WIDTH,
    BlockSparse,
    PrunedBlockSparse,
    make_block_sparse,
)
from likeliest.kernels.layouts.dense_per_step import DensePerStep, make_dense_per_step
from likeliest.kernels.layouts.edges import Edges, find_unique_keys, make_offsets
from likeliest.kernels.layouts.factored import FactoredTransitions, TransitionFactors
from likeliest.kernels.layouts.selection import (
    make_transposed_layout,
    select_batched_layout,
    select_layout,
)
from likeliest.kernels.layouts.sliced_ell import SlicedEll, make_sliced_ell

__all__ = [
    "BATCHED_BLOCK_WIDTH",
    "PRUNED_BLOCK_WIDTH",
    "BatchedTransitions",
    "Block",
    "BlockSparse",
    "DensePerStep",
    "Edges",
    "FactoredTransitions",
    "PrunedBlockSparse",
    "SlicedEll",
    "TransitionFactors",
    "TransitionLayout",
    "find_unique_keys",
    "make_block_sparse",
    "make_dense_per_step",
    "make_offsets",
    "make_sliced_ell",
    "make_transposed_layout",
    "select_batched_layout",
    "select_layout",
]

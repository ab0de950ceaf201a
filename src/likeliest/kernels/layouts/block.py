"""The unit of input to a kernel: the transitions and emission scores of consecutive steps."""

from typing import NamedTuple

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts.block_sparse import BlockSparse, PrunedBlockSparse
from likeliest.kernels.layouts.dense_per_step import DensePerStep
from likeliest.kernels.layouts.factored import FactoredTransitions
from likeliest.kernels.layouts.sliced_ell import SlicedEll

type TransitionLayout = (
    BlockSparse | PrunedBlockSparse | SlicedEll | DensePerStep | FactoredTransitions
)


class Block(NamedTuple):
    """Consecutive steps of a trellis, numbered from 0.

    The emission score of state j at step t is ``score_table[row_indices[t], emission_indices[j]]``.
    The indirections let steps with the same symbol share a row, and tied states share a column.

    Attributes:
        transitions: The transitions into each step.
        emission_indices: ``(padded states,)`` uint32 column indices.
        score_table: ``(rows, columns)`` C-contiguous log-scores.
        row_indices: ``(steps,)`` row indices.
    """

    transitions: TransitionLayout
    emission_indices: IntArray
    score_table: FloatArray
    row_indices: IntArray

"""Widening of scores and blocks, for a trellis whose states differ from step to step."""

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.kernels.layouts import Block


def pad_block(block: Block, padded_state_count: int) -> Block:
    """Map the added states to the last column of the block's score table, which is -inf."""
    if len(block.emission_indices) == padded_state_count:
        return block
    emission_indices = np.arange(padded_state_count).clip(max=block.score_table.shape[1] - 1)
    return block._replace(emission_indices=emission_indices.astype(np.uint32))


def pad_scores(scores: FloatArray, padded_state_count: int) -> FloatArray:
    """Copy a row of scores, with -inf for the added states."""
    padded_scores = np.full(padded_state_count, -np.inf)
    padded_scores[: len(scores)] = scores
    return padded_scores

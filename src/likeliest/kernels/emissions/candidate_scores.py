"""The layout and validation of a lattice's block, from its concatenated scores and transitions."""

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.jit import gil_kernel
from likeliest.kernels.layouts import DensePerStep


@gil_kernel
def fill_lattice_block(
    counts: IntArray,
    previous_count: int,
    scores: FloatArray,
    transitions: DensePerStep,
    table: FloatArray,
) -> int:
    """Fill ``transitions.shapes`` and the score table, and return the first invalid step or -1.

    A step is invalid if it has +inf or NaN, except that scores which are all NaN become 0. The
    table's row is filled for that step too. A step without candidates gets one unreachable target.

    Args:
        counts: ``(steps,)``, the number of candidates at each step.
        previous_count: The number before the first step, or 0 at the start of a sequence.
        scores: The scores of all steps, concatenated.
        transitions: Its ``weights`` are the matrices of all steps, concatenated.
        table: ``(steps, columns)``, with more columns than any count. The padding becomes -inf.
    """
    score_offset = 0
    weight_offset = 0
    for step in range(len(counts)):
        count = counts[step]
        transitions.shapes[step, 0] = weight_offset
        transitions.shapes[step, 1] = previous_count if count else 0
        transitions.shapes[step, 2] = max(count, 1)
        is_valid = True
        is_missing = True
        for column in range(table.shape[1]):
            table[step, column] = -np.inf
        for column in range(count):
            score = scores[np.uint64(score_offset + column)]
            table[step, column] = score
            is_valid &= score < np.inf
            is_missing &= np.isnan(score)
        if is_missing:
            is_valid = True
            for column in range(count):
                table[step, column] = 0.0
        for offset in range(weight_offset, weight_offset + previous_count * count):
            is_valid &= transitions.weights[np.uint64(offset)] < np.inf
        if not is_valid:
            return step
        score_offset += count
        weight_offset += previous_count * count
        previous_count = count
    return -1

"""The layout with one dense matrix for each step, for lattices and time-varying transitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.layouts.edges import make_offsets
from likeliest.kernels.simd import LANES


class DensePerStep(NamedTuple):
    """Row-major ``(sources, targets)`` matrices, whose shapes may differ, in one flat array.

    Attributes:
        shapes: ``(steps, 3)``: each matrix's offset in ``weights``, source count and target count.
        weights: The log-scores, followed by ``LANES`` elements of padding for vector loads.
    """

    shapes: IntArray
    weights: FloatArray

    def copy_steps(self, start: int, stop: int) -> DensePerStep:
        """Copy the matrices of steps ``start`` to ``stop``."""
        shapes = self.shapes[start:stop].copy()
        first_offset = shapes[0, 0]
        stop_offset = shapes[-1, 0] + shapes[-1, 1] * shapes[-1, 2]
        shapes[:, 0] -= first_offset
        return DensePerStep(shapes, self.weights[first_offset : stop_offset + LANES].copy())


def make_dense_per_step(matrices: Sequence[FloatArray]) -> DensePerStep:
    """Pack one ``(sources, targets)`` matrix of log-scores for each step."""
    shapes = np.zeros((len(matrices), 3), np.int64)
    shapes[:, 1:].flat = [length for matrix in matrices for length in matrix.shape]
    shapes[:, 0] = make_offsets(shapes[:, 1] * shapes[:, 2])[:-1]
    return DensePerStep(shapes, np.concatenate([*matrices, np.zeros(LANES)], axis=None))

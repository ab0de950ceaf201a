"""Lists of integer lists, in a form that kernels take."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from likeliest.array_types import IntArray
from likeliest.kernels.layouts import make_offsets


class RaggedArray(NamedTuple):
    """List ``i`` is ``values[offsets[i] : offsets[i + 1]]``."""

    offsets: IntArray
    values: IntArray

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        """Concatenate ``lists``."""
        lengths = np.fromiter(map(len, lists), np.int64)
        return cls(make_offsets(lengths), np.fromiter(chain.from_iterable(lists), np.int64))

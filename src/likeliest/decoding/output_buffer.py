"""The array in which one call of a decoder returns its committed states."""

import numpy as np

from likeliest.array_types import IntArray

NO_STATES: IntArray = np.empty(0, np.int32)


class OutputBuffer:
    """The states of steps ``start`` to ``stop``, indexed by step.

    The array is allocated on first use, so a push that commits nothing needs no memory for a long
    run of pending steps.
    """

    __slots__ = ("_start", "_states", "_stop")

    def __init__(self, start: int, stop: int) -> None:
        self._start = start
        self._stop = stop
        self._states = NO_STATES

    def get_view(self, start: int, stop: int) -> IntArray:
        """Return a writable view of steps ``start`` to ``stop``."""
        if self._states is NO_STATES and stop > start:
            self._states = np.empty(self._stop - self._start, np.int32)
        return self._states[start - self._start : stop - self._start]

    def write_states(self, states: IntArray, stop: int) -> None:
        """Store the states of the steps that immediately precede step ``stop``."""
        self.get_view(stop - len(states), stop)[:] = states

    def get_result(self, stop: int) -> IntArray:
        """Return the states before step ``stop``, copied if a view would retain unused memory."""
        states = self.get_view(self._start, stop)
        return states if 2 * len(states) > len(self._states) else states.copy()

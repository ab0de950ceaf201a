"""Paths whose states stay on the device."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.results import Path, Paths
from likeliest.gpu.device import Tensor, copy_to_device, copy_to_host, torch


class DevicePath(Path):
    """A path whose ``states`` are an int32 tensor. Its labels and segments are on the host."""

    __slots__ = ()

    def to_host(self) -> Path:
        """Copy the states to a NumPy array."""
        return Path(copy_to_host(self.states), self.score, self.names, self.breaks)

    @property
    def labels(self) -> list[Any]:
        return self.to_host().labels

    def segments(self, *, named: bool = False) -> list[tuple[int, int, Any]]:
        return self.to_host().segments(named=named)

    def __repr__(self) -> str:
        return f"<Path of {len(self):,} steps on {self.states.device}, score={self.score!r}>"


class DevicePaths(Paths):
    """Paths whose states are ranges of one tensor, which holds -1 between them."""

    def __init__(
        self,
        states: Tensor,
        starts: IntArray,
        lengths: IntArray,
        scores: FloatArray,
        names: Any,
        restart_steps: dict[int, list[int]],
    ) -> None:
        super().__init__(states, starts, lengths, scores, names, {})
        self._device_states = states
        self._state_names = names
        self._sequence_starts = starts
        self._step_counts = lengths
        self._restart_steps = restart_steps

    def __getitem__(self, index: Any) -> Any:
        selection = range(len(self))[index]
        if isinstance(selection, range):
            return [self[position] for position in selection]
        start = self._sequence_starts[selection]
        states = self._device_states[start : start + self._step_counts[selection]]
        restart_steps = self._restart_steps.get(selection, ())
        return DevicePath(states, float(self.scores[selection]), self._state_names, restart_steps)

    def __iter__(self) -> Iterator[Path]:
        return map(self.__getitem__, range(len(self)))

    def joined(self) -> Tensor:
        """Return the states of all paths, concatenated, on the device."""
        states = self._device_states
        return states if self._step_counts.sum() == len(states) else states[states >= 0]

    def padded(self, steps: int | None = None, fill: int = -1) -> Tensor:
        """Return the states as a ``(sequences, steps)`` tensor, with ``fill`` after each path."""
        states = self._device_states
        max_length = int(self._step_counts.max(initial=0))
        if steps is not None and steps < max_length:
            raise ValueError(f"steps is {steps}, but the longest path has {max_length} steps")
        steps = max_length if steps is None else steps
        stride = len(states) // max(len(self), 1)
        is_table = np.array_equal(self._sequence_starts, np.arange(len(self)) * stride)
        if is_table and stride * len(self) == len(states) and steps <= stride and fill == -1:
            return states.view(len(self), stride)[:, :steps]
        lengths = copy_to_device(self._step_counts, states.device)
        table = states.new_full((len(self), steps), fill)
        table[torch.arange(steps, device=states.device) < lengths[:, None]] = self.joined()
        return table

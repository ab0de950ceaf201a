"""``allowed`` and ``forbidden``, as a mask of excluded states on the device."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from likeliest.gpu.device import Tensor, copy_to_device, copy_to_host, torch
from likeliest.gpu.sources import StepSource
from likeliest.models.constraints import make_constraints
from likeliest.models.markov import MarkovModel
from likeliest.observations.sequences import Sequences


class DeviceConstraints:
    """The constraints of a batch. A boolean tensor with a row for each step stays on the device."""

    def __init__(
        self,
        model: MarkovModel,
        batch: Sequences,
        source: StepSource,
        device: Any,
        arguments: dict[str, Any],
    ) -> None:
        self._model = model
        self._source = source
        self._device = device
        self._masks: dict[str, Tensor] = {}
        self._entry_getters: dict[str, Callable[[int], Any] | None] = {}
        for name, argument in arguments.items():
            if argument is None:
                continue
            if self._is_step_mask(argument, batch):
                self._masks[name] = argument.to(device).reshape(source.step_count, model.size)
                continue
            entries = _copy_entries_to_host([argument] if batch.is_single else argument)
            self._entry_getters[name] = batch.split_constraint(entries, name)

    def _is_step_mask(self, argument: Any, batch: Sequences) -> bool:
        if not isinstance(argument, torch.Tensor) or argument.dtype != torch.bool:
            return False
        step_count = self._source.step_count
        if batch.is_single:
            return argument.shape == (step_count, self._model.size)
        sequence_count = len(batch.lengths)
        padded_length = step_count // max(sequence_count, 1)
        table_offsets = np.arange(sequence_count + 1) * padded_length
        is_table = np.array_equal(np.append(self._source.starts, step_count), table_offsets)
        return is_table and argument.shape == (sequence_count, padded_length, self._model.size)

    def __bool__(self) -> bool:
        return bool(self._masks or self._entry_getters)

    def get_host_arguments(self, index: int) -> dict[str, Any]:
        """Return one sequence's ``allowed`` and ``forbidden`` for a CPU decoder."""
        start = self._source.starts[index]
        rows = slice(start, start + self._source.lengths[index])
        masks = {name: copy_to_host(mask[rows]) for name, mask in self._masks.items()}
        return self._get_entries(index) | masks

    def _get_entries(self, index: int) -> dict[str, Any]:
        entries = dict.fromkeys(("allowed", "forbidden"))
        return entries | {name: get(index) for name, get in self._entry_getters.items() if get}

    def load_exclusions(self, start: int, stop: int) -> Tensor:
        """Make the ``(stop - start, model states)`` bytes that are 1 for an excluded state."""
        masks = [
            ~mask[start:stop] if name == "allowed" else mask[start:stop]
            for name, mask in self._masks.items()
        ]
        if self._entry_getters:
            masks.append(copy_to_device(self._evaluate_entries(start, stop), self._device))
        return reduce(operator.or_, masks).contiguous().view(torch.uint8)

    def _evaluate_entries(self, start: int, stop: int) -> Any:
        source = self._source
        is_excluded = np.zeros((stop - start, self._model.size), bool)
        first_index = np.searchsorted(source.starts + source.lengths, start, "right")
        for index in range(first_index, np.searchsorted(source.starts, stop)):
            offset = int(source.starts[index])
            length = int(source.lengths[index])
            first_step = max(start - offset, 0)
            stop_step = min(stop - offset, length)
            for constraint in make_constraints(
                self._model, range(length), **self._get_entries(index)
            ):
                if constraint.affects_steps(first_step, stop_step):
                    scores = np.zeros((stop_step - first_step, self._model.size))
                    constraint.mask_scores(scores, first_step)
                    is_excluded[offset + first_step - start :][: len(scores)] |= scores < 0
        return is_excluded


def _copy_entries_to_host(entries: Any) -> Any:
    if isinstance(entries, torch.Tensor):
        return copy_to_host(entries)
    if isinstance(entries, list | tuple):
        return [copy_to_host(e) if isinstance(e, torch.Tensor) else e for e in entries]
    return entries

"""Known labels and forbidden states at given steps."""

import operator
import reprlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray
from likeliest.errors import ObservationError
from likeliest.models.base import Model
from likeliest.observations.conversion import as_sequence
from likeliest.observations.frames import as_frame
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values
from likeliest.observations.sequences import Sequences
from likeliest.observations.state_names import UnknownStateError


class Constraint:
    """An ``allowed=`` or ``forbidden=`` argument, validated against a run of observations.

    Args:
        model: The model whose states it names.
        values: The converted observations. Steps are indices into them.
        argument: ``{step: state or states}``, or a ``(steps, states)`` boolean mask.
        allows: Whether the argument lists the allowed states, or the forbidden ones.
    """

    def __init__(self, model: Model, values: Values, argument: Any, *, allows: bool) -> None:
        self._model = model
        self._values = values
        self._allows = allows
        self._parameter = "allowed" if allows else "forbidden"
        self._mask = None
        self._states_by_step = {}
        if isinstance(argument, Mapping):
            self._states_by_step = {
                _check_step(step, len(values), self._parameter): states
                for step, states in argument.items()
            }
        else:
            self._mask = _convert_mask(argument, model, len(values), self._parameter)
        self._steps = sorted(self._states_by_step)

    def _get_steps_within(self, start: int, stop: int) -> list[int]:
        return self._steps[bisect_left(self._steps, start) : bisect_left(self._steps, stop)]

    def affects_steps(self, start: int, stop: int) -> bool:
        """Test whether the constraint may exclude a state in steps ``start`` to ``stop``."""
        return self._mask is not None or bool(self._get_steps_within(start, stop))

    def mask_scores(self, score_table: FloatArray, start: int) -> None:
        """Write -inf for the excluded states in ``(steps, states)`` scores from step ``start``."""
        stop = start + len(score_table)
        if self._mask is not None:
            np.putmask(score_table, self._mask[start:stop] != self._allows, -np.inf)
        elif steps := self._get_steps_within(start, stop):
            is_excluded = np.full((len(steps), score_table.shape[1]), self._allows)
            for row, step in zip(is_excluded, steps, strict=True):
                row[self._resolve_states(step, start)] = not self._allows
            rows = np.array(steps) - start
            score_table[rows] = np.where(is_excluded, -np.inf, score_table[rows])

    def _resolve_states(self, step: int, start: int) -> list[int]:
        states = self._states_by_step[step]
        is_collection = (
            isinstance(states, Iterable)
            and not isinstance(states, str | bytes)
            and getattr(states, "ndim", 1) > 0
            and not (isinstance(states, tuple) and states in (self._model.states or ()))
        )
        if is_collection and not isinstance(states, set | frozenset):
            states = as_sequence(states)
        try:
            return self._model.resolve_states(
                states if is_collection else [states], self._values[step]
            )
        except UnknownStateError as error:
            raise ObservationError(f"in {self._parameter}, {error}", step - start) from None


def _check_step(key: Any, step_count: int, parameter: str) -> int:
    step = operator.index(key)
    if not 0 <= step < step_count:
        raise ValueError(f"{parameter} names step {step}, but the steps are 0 to {step_count - 1}")
    return step


def _convert_mask(argument: Any, model: Model, step_count: int, parameter: str) -> NDArray[Any]:
    """Convert a boolean mask. A data frame's columns are matched to the states by name."""
    shape = (step_count, model.trellis.expansion.model_state_count)
    if model.observation_schema.structure in {"candidates", "evidence"}:
        raise ValueError(f"{parameter} must be a dict of steps, not {reprlib.repr(argument)}")
    frame = as_frame(argument)
    if frame is not None and set(frame.column_names) == set(model.states or ()):
        argument = frame.stack_columns(list(model.states or ()))
    mask = np.asarray(as_sequence(argument))
    if mask.dtype == object and set(map(type, mask.flat)) <= {bool, np.bool_}:
        mask = mask.astype(bool)
    if not step_count and not mask.size:
        return np.empty(shape, bool)
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(
            f"{parameter} must be booleans of shape {shape}, or a dict of steps, "
            f"not {mask.dtype} of shape {mask.shape}"
        )
    return mask


def make_constraints(
    model: Model, values: Values, allowed: Any, forbidden: Any
) -> tuple[Constraint, ...]:
    """Validate the arguments for one sequence. Either may be None."""
    return tuple(
        Constraint(model, values, argument, allows=allows)
        for argument, allows in ((allowed, True), (forbidden, False))
        if argument is not None
    )


def make_batch_constraints(
    model: Model, batch: Sequences, values: Values, allowed: Any, forbidden: Any
) -> tuple[Constraint, ...]:
    """Validate the arguments for a batch, against its concatenated ``values``.

    An argument either counts the caller's rows, or lists one entry for each sequence.
    """
    if allowed is None and forbidden is None:
        return ()
    if batch.is_single:
        return make_constraints(model, values, allowed, forbidden)
    constraints = []
    for argument, parameter in ((allowed, "allowed"), (forbidden, "forbidden")):
        if argument is None:
            continue
        if _lists_sequences(argument):
            parts = _merge_sequence_entries(model, batch, argument, parameter)
        else:
            parts = [_reorder_rows(model, batch, argument, parameter)]
        allows = parameter == "allowed"
        constraints += [Constraint(model, values, part, allows=allows) for part in parts]
    return tuple(constraints)


def _lists_sequences(argument: Any) -> bool:
    if isinstance(argument, Mapping):
        return False
    entries = as_sequence(argument)
    if not len(entries):
        return False
    first = entries[0]
    return is_missing(first) or isinstance(first, Mapping) or np.ndim(first) == 2 or not len(first)


def _reorder_rows(model: Model, batch: Sequences, argument: Any, parameter: str) -> Any:
    """Follow the rows that ``by=`` has grouped."""
    if batch.row_order is None:
        return argument
    step_count = len(batch.row_order)
    if not isinstance(argument, Mapping):
        return _convert_mask(argument, model, step_count, parameter)[batch.row_order]
    step_of_row = np.argsort(batch.row_order)
    return {
        step_of_row[_check_step(row, step_count, parameter)]: states
        for row, states in argument.items()
    }


def _merge_sequence_entries(
    model: Model, batch: Sequences, argument: Any, parameter: str
) -> list[Any]:
    """Merge the entries of all sequences into at most one dict and one mask."""
    get_entry = batch.split_constraint(argument, parameter)
    assert get_entry is not None
    offsets = batch.get_offsets().tolist()
    states_by_step = {}
    mask = None
    for index, length in enumerate(batch.lengths.tolist()):
        entry = get_entry(index)
        entry_name = f"{parameter}[{index}]"
        if isinstance(entry, Mapping):
            for step, states in entry.items():
                states_by_step[offsets[index] + _check_step(step, length, entry_name)] = states
        elif entry is not None:
            rows = _convert_mask(entry, model, length, entry_name)
            if mask is None:
                mask = np.full((offsets[-1], rows.shape[1]), parameter == "allowed")
            mask[offsets[index] : offsets[index + 1]] = rows
    return [states_by_step] if mask is None else [states_by_step, mask]

"""Completion of a dynamic network's decoded interface states to the states of all its variables."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.kernels.networks.factors import UNOBSERVED
from likeliest.networks.memory_budget import DEFAULT_NETWORK_MEMORY_LIMIT
from likeliest.networks.solvers import Solvers
from likeliest.observations.schema import Values

_NO_INTERFACE_STATE = -1  # before the first step


def _complete_rows(solvers: Solvers, rows: IntArray) -> FloatArray:
    return solvers.solve(rows, "auto", "voting", 1, DEFAULT_NETWORK_MEMORY_LIMIT)


class SliceCompleter:
    """Finds each step's most probable slice, given its evidence and two consecutive interfaces.

    Args:
        first_solvers: The solvers of the first slice.
        step_solvers: The solvers of a later slice, whose last variables are the earlier interface.
        interface: The indices of the interface's variables within a slice.

    Attributes:
        variable_count: The number of variables in a slice.
    """

    def __init__(
        self, first_solvers: Solvers, step_solvers: Solvers, interface: Sequence[int]
    ) -> None:
        self.variable_count = first_solvers.structure.variable_count
        self._first_solvers = first_solvers
        self._step_solvers = step_solvers
        self._interface = list(interface)
        # ``(interface variables, joint states)``: each variable's state in each joint state.
        structure = first_solvers.structure
        joint_states = np.arange(structure.count_joint_states(self._interface), dtype=np.int32)
        self._interface_states = np.empty((len(interface), len(joint_states)), np.int32)
        for position, variable in reversed(list(enumerate(interface))):
            joint_states, self._interface_states[position] = np.divmod(
                joint_states, structure.state_counts[variable]
            )

    def complete_slices(self, joint_states: IntArray, evidence: IntArray) -> IntArray:
        """Return ``(steps, variables)`` states.

        Args:
            joint_states: ``(steps + 1,)``: the interface's state before the first step, or -1 at
                the start of a sequence, and then at each step.
            evidence: ``(steps, variables)`` state indices, with -1 where unobserved.
        """
        variable_count = self.variable_count
        interface_states = self._interface_states.take(joint_states, axis=1)
        partial_slices = evidence.copy()
        for variable, states in zip(self._interface, interface_states, strict=True):
            partial_slices[:, variable] = states[1:]
        if partial_slices.min(initial=0) > UNOBSERVED:
            return partial_slices
        rows = np.empty((len(evidence), variable_count + len(self._interface)), np.int32)
        rows[:, :variable_count] = partial_slices
        rows[:, variable_count:] = interface_states[:, :-1].T
        # No transition leads to a first step, or to one at which the decoder restarted.
        is_impossible = _complete_rows(self._step_solvers, rows) == -np.inf
        starts_sequence = is_impossible | (joint_states[:-1] == _NO_INTERFACE_STATE)
        for step in np.flatnonzero(starts_sequence).tolist():
            rows[step, :variable_count] = self._complete_first_slice(
                partial_slices[step], evidence[step]
            )
        return np.ascontiguousarray(rows[:, :variable_count])

    def _complete_first_slice(self, partial_slice: IntArray, evidence: IntArray) -> IntArray:
        """Complete a first slice. Impossible evidence is ignored, as it was by the decoder."""
        rows = partial_slice[None].copy()
        is_consistent = ((evidence == partial_slice) | (evidence == UNOBSERVED)).all()
        if not is_consistent or _complete_rows(self._first_solvers, rows)[0] == -np.inf:
            rows[:] = UNOBSERVED
            rows[0, self._interface] = partial_slice[self._interface]
            _complete_rows(self._first_solvers, rows)
        return rows[0]


class SliceMapper:
    """The ``StateMapper`` of a dynamic network. It holds the evidence of the pending steps."""

    def __init__(self, completer: SliceCompleter) -> None:
        self._completer = completer
        self._last_interface_state = _NO_INTERFACE_STATE
        self._pending_evidence: deque[IntArray] = deque()
        self._no_rows: IntArray = np.empty((0, completer.variable_count), np.int32)

    def get_state(self) -> dict[str, Any]:
        """Return the last committed interface state (-1 if none) and the pending evidence rows."""
        return {
            "last_interface_state": self._last_interface_state,
            "pending_evidence": np.concatenate([self._no_rows, *self._pending_evidence]),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore a result of ``get_state``."""
        self._last_interface_state = int(state["last_interface_state"])
        evidence = np.array(state["pending_evidence"], np.int32)
        self._pending_evidence = deque([evidence.reshape(-1, self._completer.variable_count)])

    def record_observations(self, values: Values) -> None:
        self._pending_evidence.append(values)

    def map_states(self, states: IntArray, *, final: bool) -> IntArray:
        chunks = self._pending_evidence if final else self._pending_evidence.copy()
        parts = [self._no_rows]
        remaining_count = len(states)
        while remaining_count:
            chunk = chunks.popleft()
            if len(chunk) > remaining_count:
                chunks.appendleft(chunk[remaining_count:])
            parts.append(chunk[:remaining_count])
            remaining_count -= len(parts[-1])
        joint_states = np.empty(len(states) + 1, np.intp)
        joint_states[0] = self._last_interface_state
        joint_states[1:] = states
        if final:
            self._last_interface_state = int(joint_states[-1])
        evidence = parts[-1] if len(parts) <= 2 else np.concatenate(parts)
        return self._completer.complete_slices(joint_states, evidence)

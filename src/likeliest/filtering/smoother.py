"""The pending steps of a filter with a fixed lag."""

from typing import Any, NamedTuple, Self

import numpy as np

from likeliest.array_types import FloatArray, IntArray
from likeliest.decoding.state_reader import StateReader
from likeliest.errors import TooLargeError
from likeliest.filtering.recursion import ForwardRecursion
from likeliest.filtering.results import FilterResult, concatenate_results, map_arrays, select_rows
from likeliest.kernels.csr import CsrTransitions
from likeliest.kernels.filtering import smoothing
from likeliest.kernels.filtering.smoothing import ReversedTransitions
from likeliest.kernels.layouts import make_offsets
from likeliest.models.padding import pad_scores
from likeliest.models.trellis import Trellis
from likeliest.runtime.cost_model import MAX_CYCLES_PER_CALL

MAX_PENDING_EDGES = 2**26
_MAX_BLOCK_EDGES = 2**20
_EDGE_CYCLES = 4
_NO_INDICES: IntArray = np.empty(0, np.uint32)


def _list_sources(transitions: CsrTransitions) -> IntArray:
    rows = np.arange(len(transitions.offsets) - 1, dtype=np.uint32)
    sources = rows % transitions.per_step if transitions.per_step else rows
    return sources.repeat(np.diff(transitions.offsets))


def _make_empty_transitions(trellis: Trellis) -> ReversedTransitions:
    sources = targets = _NO_INDICES
    if trellis.is_time_invariant:
        transitions = trellis.get_csr_transitions(None, 0, 0, trellis.padded_state_count)
        sources = _list_sources(transitions)
        targets = transitions.targets
    offsets = np.zeros(1, np.int64)
    return ReversedTransitions(offsets, sources, targets, np.empty(0), trellis.is_time_invariant)


def _join_transitions(
    first: ReversedTransitions, second: ReversedTransitions
) -> ReversedTransitions:
    joined = first._replace(
        offsets=np.concatenate([first.offsets[:-1], second.offsets + first.offsets[-1]]),
        probabilities=np.concatenate([first.probabilities, second.probabilities]),
    )
    if first.is_shared:
        return joined
    return joined._replace(
        sources=np.concatenate([first.sources, second.sources]),
        targets=np.concatenate([first.targets, second.targets]),
    )


def _drop_steps(window: ReversedTransitions, step_count: int) -> ReversedTransitions:
    offset = window.offsets[step_count]
    first_edge = 0 if window.is_shared else offset
    return ReversedTransitions(
        window.offsets[step_count:] - offset,
        window.sources[first_edge:],
        window.targets[first_edge:],
        window.probabilities[offset:],
        window.is_shared,
    )


class Smoother(NamedTuple):
    """The steps that await later observations. Methods return a new smoother.

    Attributes:
        lag: The number of later observations that a step awaits.
        rows: The filtered results of the pending steps.
        window: The reversed transitions into the pending steps.
        last_scores: The logs of the filtered probabilities of the last step's internal states.
    """

    lag: int
    rows: FilterResult
    window: ReversedTransitions
    last_scores: FloatArray

    @classmethod
    def make_empty(cls, trellis: Trellis, lag: int, no_rows: FilterResult) -> Self:
        """Make the smoother of a stream that has no steps yet."""
        return cls(lag, no_rows, _make_empty_transitions(trellis), np.empty(0))

    def get_max_block_steps(self, recursion: ForwardRecursion) -> int:
        """Return the most steps that ``add_steps`` may take, within the time and byte limits."""
        trellis = recursion.model.trellis
        edge_count = len(self.window.sources) if self.window.is_shared else trellis.step_bytes // 8
        step_size = max(edge_count, recursion.column_count**2 * (not self.window.is_shared))
        step_size += recursion.padded_state_count
        timely_count = MAX_CYCLES_PER_CALL / (_EDGE_CYCLES * step_size * self.lag)
        # The steps that only fill the window need no smoothing.
        step_count = timely_count + self.lag - len(self.rows)
        return max(int(min(step_count, _MAX_BLOCK_EDGES / step_size, recursion.max_block_steps)), 1)

    def add_steps(
        self,
        recursion: ForwardRecursion,
        transitions: CsrTransitions,
        log_variables: FloatArray,
        rows: FilterResult,
    ) -> tuple[Self, FilterResult]:
        """Append filtered steps, and return the steps that are now ``lag`` behind, smoothed.

        Raises:
            TooLargeError: The pending steps have more than ``MAX_PENDING_EDGES`` transitions.
        """
        if len(self.window.probabilities) > MAX_PENDING_EDGES:
            raise TooLargeError(
                f"lag={self.lag} is too long for this model: {len(self.rows):,} pending steps "
                f"already exceed the limit of {MAX_PENDING_EDGES:,} transitions"
            )
        scratch = np.empty((2, recursion.padded_state_count))
        window = _join_transitions(self.window, self._reverse(transitions, log_variables, scratch))
        rows = concatenate_results([self.rows, rows])
        ready_count = max(len(rows) - self.lag, 0)
        ready = select_rows(rows, 0, ready_count)
        smoothing.smooth_steps(
            window,
            np.exp(log_variables[len(log_variables) - ready_count :]),
            self.lag,
            recursion.parameters.model_states,
            scratch,
            ready.probabilities,
        )
        smoother = type(self)(
            self.lag,
            select_rows(rows, ready_count, len(rows)),
            _drop_steps(window, ready_count),
            log_variables[-1],
        )
        # A view would keep every pending row alive for as long as the caller keeps the result.
        return smoother, map_arrays(ready, np.copy)

    def _reverse(
        self, transitions: CsrTransitions, log_variables: FloatArray, scratch: FloatArray
    ) -> ReversedTransitions:
        step_count, width = log_variables.shape
        if self.window.is_shared:
            offsets = np.arange(step_count + 1) * len(transitions.weights)
            sources = self.window.sources
        else:
            offsets = transitions.offsets[:: transitions.per_step].copy()
            sources = _list_sources(transitions)
        reversed_transitions = ReversedTransitions(
            offsets, sources, transitions.targets, np.empty(offsets[-1]), self.window.is_shared
        )
        source_scores = np.vstack([pad_scores(self.last_scores, width), log_variables[:-1]])
        smoothing.reverse_transitions(transitions, source_scores, scratch, reversed_transitions)
        return reversed_transitions

    def flush(
        self, recursion: ForwardRecursion, last_scores: FloatArray
    ) -> tuple[Self, FilterResult]:
        """Smooth all pending steps, given log-scores of the last step that are not all -inf."""
        rows = map_arrays(self.rows, np.copy)
        step_count = len(rows)
        if step_count:
            scores = pad_scores(last_scores, recursion.padded_state_count)
            smoothing.smooth_all_steps(
                self.window,
                np.exp(scores - scores.max()),
                recursion.parameters.model_states,
                np.empty((2, len(scores))),
                rows.probabilities,
            )
        no_rows = select_rows(self.rows, step_count, step_count)
        return self.make_empty(recursion.model.trellis, self.lag, no_rows), rows

    def get_state(self, state_count: int) -> dict[str, Any]:
        """Return the transitions and the last scores as plain data, without ``rows``."""
        window = self.window
        state = {
            "reversed_probabilities": window.probabilities.copy(),
            "last_scores": pad_scores(self.last_scores[:state_count], state_count),
        }
        if window.is_shared:
            return state
        edge_counts = np.diff(window.offsets)
        return state | {
            "edge_counts": edge_counts,
            "sources": window.sources.copy(),
            "targets": window.targets.copy(),
        }

    def with_state(self, state: StateReader, rows: FilterResult, state_count: int) -> Self:
        """Return this empty smoother with the pending ``rows`` and a result of ``get_state``."""
        window = self.window
        offsets: IntArray
        if window.is_shared:
            offsets = np.arange(len(rows) + 1) * len(window.sources)
        else:
            edge_counts = state.get_indices("edge_counts", (len(rows),), state_count**2 + 1)
            offsets = make_offsets(edge_counts)
            sources, targets = (
                state.get_indices(name, (int(offsets[-1]),), state_count).astype(np.uint32)
                for name in ("sources", "targets")
            )
            window = window._replace(sources=sources, targets=targets)
        probabilities = read_probabilities(state, "reversed_probabilities", (int(offsets[-1]),))
        last_scores = state.get_scores("last_scores", (state_count,)).copy()
        window = window._replace(offsets=offsets, probabilities=probabilities)
        return type(self)(self.lag, rows, window, last_scores)


def read_probabilities(state: StateReader, name: str, shape: tuple[int, ...]) -> FloatArray:
    """Return a copy of a field whose entries must be finite and not negative."""
    probabilities = state.get_scores(name, shape)
    if (minimum := probabilities.min(initial=0.0)) < 0:
        raise state.make_error(name, "at least 0", minimum)
    return np.array(probabilities, order="C")

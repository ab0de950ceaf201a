"""A model whose candidate states differ at each step."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import IntArray
from likeliest.errors import ObservationError
from likeliest.kernels.emissions.candidate_scores import fill_lattice_block
from likeliest.kernels.layouts import Block, DensePerStep
from likeliest.kernels.simd import LANES, pad_count
from likeliest.models.base import Model, StateMapper
from likeliest.models.candidates import (
    MAX_CANDIDATES,
    MIN_BULK_STEPS,
    TUPLE_TYPES,
    Candidates,
    PackedCandidates,
    concatenate_steps,
    list_candidates,
    make_format_error,
    select_candidates,
    unpack_observation,
)
from likeliest.models.state_expansion import HistoryExpansion
from likeliest.models.trellis import Trellis
from likeliest.observations.conversion import get_identity_rows
from likeliest.observations.schema import ObservationSchema, Values

# The size of a step is not known in advance; this is that of 32 by 32 transitions.
_TYPICAL_STEP_BYTES = 8192
_INT32_LIMIT = 2**31
_INT64_LIMIT = 2**63


@lru_cache(maxsize=64)
def _get_emission_indices(state_count: int) -> IntArray:
    """Map each padding state to column ``state_count``. Never write to the result."""
    return np.minimum(np.arange(pad_count(state_count)), state_count).astype(np.uint32)


class LatticeTrellis(Trellis):
    """The transition source of a lattice. A decoder widens its scores to fit each block."""

    has_fixed_states = False

    def __init__(self) -> None:
        super().__init__(HistoryExpansion(LANES))

    def get_transitions(self, first_step: int, step_count: int, inputs: Any = None) -> DensePerStep:
        """``inputs`` is the steps' concatenated weights. The caller fills in their shapes."""
        return DensePerStep(np.empty((step_count, 3), np.int64), inputs)


@cache
def _get_shared_trellis() -> LatticeTrellis:
    return LatticeTrellis()


class _CandidateMapper:
    """The ``StateMapper`` of a lattice: it maps an index to that step's candidate.

    The dtype of the results only ever widens, from int32 to int64 to object.
    """

    def __init__(self) -> None:
        self._pending_candidates: deque[list[Any]] = deque()
        self._dtype_name = "int32"
        # The steps after ``_pending_candidates``. They are still the caller's objects: the
        # ``map_states`` that follows each ``record_observations`` copies those that stay pending.
        self._recent_steps: Values = ()

    def record_observations(self, values: Values) -> None:
        self._copy_recent_steps()
        self._recent_steps = values

    def _copy_recent_steps(self, start: int = 0) -> None:
        if start < len(self._recent_steps):
            steps = self._recent_steps[start:]
            self._pending_candidates.extend([list_candidates(step) or [None] for step in steps])
        self._recent_steps = ()

    def map_states(self, states: IntArray, *, final: bool) -> NDArray[Any]:
        copied_count = len(self._pending_candidates)
        recent_path: list[Any] | NDArray[Any] = []
        if final and len(states) >= copied_count + MIN_BULK_STEPS:
            recent_path = select_candidates(self._recent_steps, states[copied_count:])
            states = states[:copied_count]
        self._copy_recent_steps(len(recent_path))
        steps = zip(states.tolist(), self._pending_candidates, strict=False)
        path = [candidates[index] for index, candidates in steps]
        if final:
            for _ in path:
                self._pending_candidates.popleft()
        if isinstance(recent_path, list):
            path += recent_path
            self._widen_dtype(path)
            return np.fromiter(path, self._dtype_name, len(path))
        self._widen_dtype([*path, recent_path.min(), recent_path.max()])
        parts = [np.fromiter(path, self._dtype_name), recent_path.astype(self._dtype_name)]
        return np.concatenate(parts)

    def _widen_dtype(self, path: list[Any]) -> None:
        if not all(issubclass(cls, int | np.integer) for cls in set(map(type, path))):
            self._dtype_name = "object"
            return
        max_magnitude = max(int(max(path)), -int(min(path))) if path else 0
        if max_magnitude >= _INT64_LIMIT:
            self._dtype_name = "object"
        elif max_magnitude >= _INT32_LIMIT and self._dtype_name == "int32":
            self._dtype_name = "int64"

    def get_state(self) -> dict[str, Any]:
        """Return ``dtype``, and ``candidates``: the user's values for each pending step."""
        self._copy_recent_steps()
        return {"candidates": list(map(list, self._pending_candidates)), "dtype": self._dtype_name}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["dtype"] not in {"int32", "int64", "object"}:
            raise ValueError(f"dtype must be 'int32', 'int64' or 'object', not {state['dtype']!r}")
        self._pending_candidates = deque(map(list, state["candidates"]))
        self._dtype_name = state["dtype"]


class Lattice(Model):
    """A model in which each observation supplies its own ``Candidates``, as in map matching.

    A path's ``states`` are the selected candidates themselves. Their dtype is int32 if they are
    integers that fit it, and otherwise int64 or object. A log-score of -inf forbids a candidate or
    a transition. A whole sequence may also be given as ``PackedCandidates``.

    Example:
        >>> fixes = [
        ...     lk.Candidates(["High St", "Mill Rd"], [-1.0, -1.5]),
        ...     lk.Candidates(["Mill Rd"], [-0.5], moves=[[-4.0], [-0.25]]),
        ... ]
        >>> lk.decode(lk.Lattice(), fixes).labels
        ['Mill Rd', 'Mill Rd']
    """

    observation_schema = ObservationSchema("candidates")
    context_length = 1  # The context is the previous step's number of candidates.
    is_thread_safe = False

    def get_arguments(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        return "Lattice()"

    @property
    def trellis(self) -> LatticeTrellis:
        return _get_shared_trellis()

    def select_schema(self, column_names: Sequence[Hashable]) -> ObservationSchema:
        if set(Candidates._fields) <= set(column_names):
            return self.observation_schema._replace(feature_names=Candidates._fields)
        return self.observation_schema

    def convert_observations(self, observations: Any, /) -> Values:
        is_list = type(observations) is list and TUPLE_TYPES.issuperset(map(type, observations))
        if is_list or isinstance(observations, PackedCandidates):
            return observations
        return super().convert_observations(observations)

    def score_block(self, values: Values, step: int, context: Any) -> Block:
        counts, scores, weights = concatenate_steps(values, context)
        transitions = self.trellis.get_transitions(step, len(counts), weights)
        state_count = int(counts[counts.argmax()]) or 1
        # The extra column is -inf in every row; the padding states of a score vector refer to it.
        table = np.empty((len(counts), state_count + 1))
        invalid_step = fill_lattice_block(counts, context or 0, scores, transitions, table)
        if invalid_step >= 0:
            reason = "scores has +inf, or NaN for only some candidates"
            if (table[invalid_step] < np.inf).all():
                reason = "moves has +inf or NaN"
            raise ObservationError(reason, invalid_step)
        emission_indices = _get_emission_indices(state_count)
        return Block(transitions, emission_indices, table, get_identity_rows(len(table)))

    def update_context(self, values: Values, context: Any) -> Any:
        return self._count_candidates(values, len(values) - 1) if len(values) else context

    @staticmethod
    def _count_candidates(values: Values, step: int) -> int:
        if isinstance(values, PackedCandidates):
            return int(values.counts[step])
        try:
            return len(unpack_observation(values[step])[0])
        except TypeError:
            raise make_format_error(values[step], step) from None

    def estimate_step_bytes(self) -> int:
        return _TYPICAL_STEP_BYTES

    def get_max_state_count(self, values: Values) -> int:
        counts = (self._count_candidates(values, step) for step in range(len(values)))
        return min(max(counts, default=0), MAX_CANDIDATES) or 1

    def make_missing_block(self, block: Block) -> Block:
        assert isinstance(block.transitions, DensePerStep)
        candidate_count = block.transitions.shapes[0, 2]
        scores = np.where(np.arange(block.score_table.shape[1]) < candidate_count, 0, -np.inf)
        return block._replace(score_table=scores[None], row_indices=get_identity_rows(1))

    def resolve_states(self, states: Iterable[Any], observation: Any) -> list[int]:
        """Return the indices of the candidates that are in ``states``; other values are ignored."""
        selected_states = list(states)
        candidates = list_candidates(observation)
        return [index for index, state in enumerate(candidates) if state in selected_states]

    def expand_block(self, block: Block) -> Block:
        return block

    def make_state_mapper(self) -> StateMapper:
        return _CandidateMapper()

"""The observations of a lattice, as a list of steps or as concatenated arrays."""

import contextlib
import operator
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import InputError, ObservationError
from likeliest.kernels.layouts import make_offsets
from likeliest.kernels.simd import LANES
from likeliest.models.validation import set_read_only
from likeliest.observations.conversion import as_sequence, convert_array
from likeliest.observations.missing import is_missing
from likeliest.observations.schema import Values

MAX_CANDIDATES = 2**15
# Fewer steps are converted faster one at a time.
MIN_BULK_STEPS = 4
_FLOAT64 = np.dtype(np.float64)
_BUILTIN_TYPES = frozenset({float, int, list})
_NUMBER_TYPES = frozenset({float, int, np.float64})
_WEIGHT_PADDING = np.zeros(LANES)
_FIRST_MOVES_MESSAGE = "the first step has no previous candidates, so its moves must be None"


class Candidates(NamedTuple):
    """One observation of a ``Lattice``. A plain tuple, or a dict with these keys, is equivalent.

    Attributes:
        states: The step's candidate states, which may be any values.
        scores: The log-score of each candidate, or None if the observation is missing.
        moves: The ``[from, to]`` transition log-scores from the previous step's candidates. It is
            None at the first step.
    """

    states: Sequence[Any]
    scores: ArrayLike | None = None
    moves: ArrayLike | None = None


_FIELD_COUNT = len(Candidates._fields)
TUPLE_TYPES = frozenset({tuple, Candidates})


class PackedCandidates(Sequence[Candidates]):
    """The steps of a ``Lattice`` as concatenated arrays, which decode much faster than a list.

    It is a sequence of ``Candidates``, and can be sliced. The arrays are not copied.

    Args:
        states: The candidates of all steps, concatenated.
        scores: The log-score of each of those. A step whose scores are all NaN is missing.
        moves: The ``[from, to]`` matrices into each step after the first, each flattened in
            row-major order, and concatenated. A chunk that continues a stream also has the matrix
            into its first step.
        counts: The number of candidates at each step.

    Raises:
        InputError: An argument is not one-dimensional, or its length does not match ``counts``.

    Example:
        >>> steps = lk.PackedCandidates([17, 42, 42], [-1, -1.5, -0.5], [-4, -0.25], counts=[2, 1])
        >>> lk.decode(lk.Lattice(), steps).states.tolist()
        [42, 42]
    """

    def __init__(self, states: Any, scores: Any, moves: Any, counts: Any) -> None:
        self.counts = _convert_counts(counts)
        self.states = _convert_states(states)
        self.scores = _convert_vector(scores, "scores")
        self.moves = _convert_vector(moves, "moves")
        self._state_offsets = make_offsets(self.counts)
        for name, array in (("states", self.states), ("scores", self.scores)):
            if len(array) != self._state_offsets[-1]:
                raise InputError(
                    f"counts sum to {self._state_offsets[-1]:,}, but {name} has {len(array):,}"
                )
        self._move_offsets = np.zeros(len(self.counts) + 1, np.int64)
        np.cumsum(self.counts[:-1] * self.counts[1:], out=self._move_offsets[2:])
        first_size = len(self.moves) - self._move_offsets[-1]
        first_count = self.counts[0] if len(self.counts) else 0
        if first_size < 0 or (first_size and (not first_count or first_size % first_count)):
            raise InputError(
                f"moves has {len(self.moves):,} values, but the matrices between the steps of "
                f"counts have {self._move_offsets[-1]:,}"
            )
        self._move_offsets[1:] += first_size

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return f"<PackedCandidates of {len(self):,} steps>"

    def __getitem__(self, key: Any) -> Any:
        steps = range(len(self))[key]
        if isinstance(steps, int):
            states, scores, moves = self._get_arrays(steps, steps + 1)
            return Candidates(
                states, scores, moves.reshape(-1, len(states)) if len(moves) else None
            )
        if steps.step != 1:
            raise ValueError(f"a slice of PackedCandidates must have step 1, not {steps.step}")
        start = steps.start
        stop = start + len(steps)
        view = object.__new__(PackedCandidates)
        view.counts = self.counts[start:stop]
        view.states, view.scores, view.moves = self._get_arrays(start, stop)
        view._state_offsets = self._state_offsets[start : stop + 1] - self._state_offsets[start]
        view._move_offsets = self._move_offsets[start : stop + 1] - self._move_offsets[start]
        return view

    def _get_arrays(self, start: int, stop: int) -> tuple[Any, FloatArray, FloatArray]:
        entries = slice(self._state_offsets[start], self._state_offsets[stop])
        moves = self.moves[self._move_offsets[start] : self._move_offsets[stop]]
        return self.states[entries], self.scores[entries], moves

    def _select_states(self, indices: IntArray) -> NDArray[Any]:
        return self.states[self._state_offsets[: len(indices)] + indices]

    def _concatenate(self, previous_count: int | None) -> ConcatenatedSteps:
        first_count = int(self.counts[0])
        first_size = int(self._move_offsets[1])
        if first_size != (previous_count or 0) * first_count:
            reason = (
                f"moves must begin with a matrix of the [from, to] shape "
                f"{previous_count, first_count}, but has {first_size:,} values for it"
            )
            raise ObservationError(_FIRST_MOVES_MESSAGE if previous_count is None else reason, 0)
        weights = np.concatenate([self.moves, _WEIGHT_PADDING])
        return ConcatenatedSteps(self.counts.copy(), self.scores.astype(np.float64), weights)


def _convert_vector(container: Any, parameter: str) -> NDArray[Any]:
    """Convert a one-dimensional container of numbers, without copying an array."""
    try:
        array = np.asarray(as_sequence(container))
        if array.dtype == object or array.dtype.itemsize > _FLOAT64.itemsize:
            array = np.asarray(_as_float_array(array))
    except TypeError, ValueError, OverflowError:
        array = np.empty(())
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{parameter} must be a one-dimensional array of numbers, not {reprlib.repr(container)}"
        )
    return array


def _convert_counts(counts: Any) -> IntArray:
    array = _convert_vector(counts, "counts")
    is_valid = (array >= 0) & (array <= MAX_CANDIDATES)
    if array.dtype.kind == "f":
        is_valid &= array == np.floor(array)
    if not is_valid.all():
        step = is_valid.argmin()
        raise InputError(
            f"counts[{step}] must be an integer from 0 to {MAX_CANDIDATES:,}, not {array[step]}"
        )
    return set_read_only(array.astype(np.int64))


def _convert_states(states: Any) -> NDArray[Any]:
    array = convert_array(states)
    if array is None and isinstance(states, Iterable):
        return np.fromiter(states, object)
    if array is None or not array.ndim:
        raise InputError(f"states must be an array or a list, not {reprlib.repr(states)}")
    return array


class ConcatenatedSteps(NamedTuple):
    """The numbers of consecutive steps, whose shapes have been validated.

    Attributes:
        counts: ``(steps,)`` int64, the number of candidates at each step.
        scores: The log-scores of all candidates.
        weights: The flattened transition matrices, and then the padding of ``DensePerStep``.
    """

    counts: IntArray
    scores: FloatArray
    weights: FloatArray


def unpack_observation(observation: Any) -> tuple[Any, Any, Any]:
    """Return (states, scores, moves), or raise TypeError."""
    if isinstance(observation, tuple) and len(observation) == _FIELD_COUNT:
        return observation
    if isinstance(observation, Mapping):
        return Candidates(**observation)
    return Candidates(*observation)


def make_format_error(observation: Any, step: int) -> ObservationError:
    reason = f"expected (states, scores, moves), not {reprlib.repr(observation)}"
    return ObservationError(reason, step)


def list_candidates(observation: Any) -> list[Any]:
    """Return a step's candidate states as a new list of Python values."""
    states = unpack_observation(observation)[0]
    if type(states) is list:
        return states.copy()
    array = states if isinstance(states, np.ndarray) else convert_array(states)
    return list(states) if array is None else array.tolist()


def _as_float_array(value: Any) -> FloatArray | None:
    """Convert ``scores`` or ``moves``. A missing entry gives NaN, and a missing argument None."""
    if type(value) is np.ndarray:
        if value.dtype is _FLOAT64:
            return value
    elif type(value) is not list or not _BUILTIN_TYPES.issuperset(map(type, value)):
        if is_missing(value):
            return None
        if np.isscalar(value):
            return np.asarray(value, np.float64)
        value = as_sequence(value)
    try:
        return np.asarray(value, _FLOAT64)
    except TypeError:  # ``pandas.NA`` has no float value.
        entries = np.array(value, object)
        numbers = [np.nan if is_missing(entry) else entry for entry in entries.flat]
        return np.array(numbers, np.float64).reshape(entries.shape)


def _convert_step(observation: Any, previous_count: int | None) -> tuple[FloatArray, FloatArray]:
    """Return a step's ``(candidates,)`` scores and its ``[from, to]`` transitions.

    The transitions are empty at a first step, and after or at a step without candidates.

    Args:
        observation: The step's ``Candidates``, or an equivalent.
        previous_count: The number of candidates at the previous step, or None at a first step.
    """
    states, raw_scores, raw_transitions = unpack_observation(observation)
    count = len(states)
    if count > MAX_CANDIDATES:
        raise ValueError(f"{count:,} candidates is more than the limit of {MAX_CANDIDATES:,}")
    scores = _as_float_array(raw_scores)
    if scores is None:
        scores = np.zeros(count)
    if scores.shape != (count,):
        raise ValueError(f"there are {count} candidates, but scores has shape {scores.shape}")
    transitions = _as_float_array(raw_transitions)
    if previous_count is None and transitions is not None and transitions.size:
        raise ValueError(_FIRST_MOVES_MESSAGE)
    if not previous_count or not count:
        return scores, np.empty((0, count))
    expected_shape = (previous_count, count)
    if transitions is None or transitions.shape != expected_shape:
        shape = None if transitions is None else transitions.shape
        raise ValueError(f"moves must have the [from, to] shape {expected_shape}, not {shape}")
    return scores, transitions


def concatenate_steps(values: Values, previous_count: int | None) -> ConcatenatedSteps:
    """Concatenate at least one step. ``previous_count`` is None at the start of a sequence.

    Raises:
        ObservationError: A step has the wrong type or shape.
    """
    if isinstance(values, PackedCandidates):
        return values._concatenate(previous_count)
    if len(values) >= MIN_BULK_STEPS:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if steps := _concatenate_vectorized(values, previous_count):
                return steps
    score_rows = []
    matrices = []
    for index, observation in enumerate(values):
        try:
            scores, matrix = _convert_step(observation, previous_count)
        except TypeError:
            raise make_format_error(observation, index) from None
        except (ValueError, OverflowError) as error:
            raise ObservationError(str(error), index) from None
        score_rows.append(scores)
        matrices.append(matrix)
        previous_count = len(scores)
    return ConcatenatedSteps(
        np.fromiter(map(len, score_rows), np.int64),
        np.concatenate(score_rows),
        np.concatenate([*matrices, _WEIGHT_PADDING], axis=None),
    )


def _get_field(steps: Values, index: int) -> list[Any]:
    return [step[index] for step in steps]


def _unpack_steps(values: Values) -> Values:
    """Return ``(states, scores, moves)`` for each step, or raise TypeError."""
    if TUPLE_TYPES.issuperset(map(type, values)) and set(map(len, values)) == {_FIELD_COUNT}:
        return values
    return list(map(unpack_observation, values))


def _concatenate_vectorized(values: Values, previous_count: int | None) -> ConcatenatedSteps | None:
    """Concatenate steps whose numbers are all in arrays or all in lists, one field at a time.

    For any other steps, valid or not, it returns None or raises an error that has no location.
    """
    steps = _unpack_steps(values)
    counts = [len(step[0]) for step in steps]
    score_rows = _get_field(steps, 1)
    matrices = _get_field(steps, 2)
    if previous_count is None:
        if matrices.pop(0) is not None:
            return None
        shapes = list(pairwise(counts))
    else:
        shapes = list(pairwise([previous_count, *counts]))
    types = {*map(type, score_rows), *map(type, matrices)}
    if types not in ({np.ndarray}, {list}) or list(map(len, score_rows)) != counts:
        return None
    count_array = np.array(counts, np.int64)
    if max(counts) > MAX_CANDIDATES:
        return None
    if types == {list}:
        rows = list(chain.from_iterable(matrices))
        row_lengths = [length for row_count, length in shapes for _ in range(row_count)]
        if (
            set(map(type, rows)) != {list}
            or list(map(len, matrices)) != _get_field(shapes, 0)
            or list(map(len, rows)) != row_lengths
        ):
            return None
        scores = _concatenate_lists(score_rows)
        weights = _concatenate_lists([*rows, _WEIGHT_PADDING.tolist()])
    else:
        if [matrix.shape for matrix in matrices] != shapes:
            return None
        if {row.ndim for row in score_rows} != {1}:
            return None
        scores = _concatenate_arrays(score_rows)
        weights = _concatenate_arrays([*matrices, _WEIGHT_PADDING])
    return ConcatenatedSteps(count_array, scores, weights)


def _concatenate_arrays(arrays: list[NDArray[Any]]) -> FloatArray:
    """Flatten and concatenate. For small arrays, joining their buffers is several times faster."""
    if [array.dtype for array in arrays].count(_FLOAT64) == len(arrays):
        try:
            return np.frombuffer(bytearray().join(arrays))
        except TypeError:  # An array is not C-contiguous.
            pass
    return np.concatenate(arrays, axis=None, dtype=_FLOAT64)


def _concatenate_lists(rows: list[list[Any]]) -> FloatArray:
    numbers = list(chain.from_iterable(rows))
    if not _NUMBER_TYPES.issuperset(map(type, numbers)):
        raise TypeError
    return np.fromiter(numbers, _FLOAT64, len(numbers))


def select_candidates(values: Values, indices: IntArray) -> list[Any] | NDArray[Any]:
    """Return candidate ``indices[t]`` of each valid step t, or None where a step has none.

    The result is an array of integers, or a list of Python values.
    """
    if isinstance(values, PackedCandidates):
        if values.counts.all():
            selected = values._select_states(indices)
            is_integer_vector = selected.dtype.kind in "iu" and selected.ndim == 1
            return selected if is_integer_vector else selected.tolist()
    else:
        state_rows = _get_field(_unpack_steps(values), 0)
        types = set(map(type, state_rows))
        with contextlib.suppress(IndexError):  # A step has no candidates.
            if types <= {list, tuple, range}:
                return list(map(operator.getitem, state_rows, indices.tolist(), strict=False))
            if types == {np.ndarray} and {row.ndim for row in state_rows} == {1}:
                return list(map(np.ndarray.item, state_rows, indices.tolist(), strict=False))
    steps = zip(indices.tolist(), values, strict=False)
    return [(list_candidates(step) or [None])[index] for index, step in steps]

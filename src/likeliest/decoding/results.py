"""The results of decoding: one path, and the paths of a batch."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import StepError
from likeliest.observations.row_layout import RowLayout, make_frame
from likeliest.observations.sequences import restore_row_order

# A tuple of state names, None, or a dynamic network's ``Variables``, from a higher layer.
type StateNames = Any

_MAX_REPR_STATES = 20


def find_run_starts(states: NDArray[Any]) -> IntArray:
    """Return the first step of each run of equal states, given ``(steps,)`` or ``(steps, n)``."""
    has_changed = states[1:] != states[:-1]
    if states.ndim > 1:
        has_changed = has_changed.any(axis=1)
    return np.flatnonzero(np.concatenate([[len(states) > 0], has_changed]))


def _as_host_array(states: Any) -> NDArray[Any]:
    return states if isinstance(states, np.ndarray) else states.cpu().numpy()


def _make_state_columns(states: NDArray[Any], names: StateNames) -> dict[Hashable, NDArray[Any]]:
    """Return the column ``state``, or for a dynamic network a column for each variable."""
    if hasattr(names, "get_state_names"):
        rows = states.reshape(-1, len(names.names))
        return dict(zip(names.names, names.get_state_names(rows).T, strict=True))
    return {"state": states if names is None else np.fromiter(names, object)[states]}


class Path:
    """A decoded state for each step of one sequence.

    Attributes:
        states: ``(steps,)`` int32 state indices. For a ``Lattice`` they are the chosen candidates,
            and for a ``DynamicNetwork`` they are ``(steps, variables)`` indices.
        score: The natural logarithm of the path's joint probability, or its total log-score.
        breaks: The steps at which ``on_impossible="restart"`` started a new path.
        names: The model's state names, or None.
        row_layout: What ``to_frame`` needs to know of a data frame or column that was decoded.
    """

    __slots__ = ("breaks", "names", "row_layout", "score", "states")
    row_layout: RowLayout | None

    def __init__(
        self,
        states: NDArray[Any],
        score: float,
        names: StateNames = None,
        breaks: Sequence[int] = (),
    ) -> None:
        self.states = states
        self.score = score
        self.names = names
        self.breaks = list(breaks)

    def _get_labels(self, states: NDArray[Any]) -> list[Any]:
        if states.ndim > 1:
            return list(self.names.iterate_dicts(states))
        if self.names is None:
            return states.tolist()
        return np.fromiter(self.names, object)[states].tolist()

    @property
    def labels(self) -> list[Any]:
        """The name of the state at each step, or its index if the states have no names."""
        return self._get_labels(self.states)

    def segments(self, *, named: bool = False) -> list[tuple[int, int, Any]]:
        """Return each maximal run of one state as a half-open range ``(start, stop, state)``.

        Args:
            named: Give each state as in ``labels``, and not as its index.
        """
        run_starts = find_run_starts(self.states)
        run_states = self.states[run_starts]
        run_values = self._get_labels(run_states) if named else run_states.tolist()
        offsets = [*run_starts.tolist(), len(self.states)]
        return list(zip(offsets[:-1], offsets[1:], run_values, strict=True))

    def to_frame(self, library: str | None = None) -> Any:
        """Return a data frame with the labels in the column ``state``, and a pandas input's index.

        For a ``DynamicNetwork``, it has a column for each variable.

        Args:
            library: ``"pandas"``, ``"polars"`` or ``"pyarrow"``. By default, the library of the
                decoded input, or else the first of those that is installed.
        """
        layout: RowLayout = getattr(self, "row_layout", None) or RowLayout()
        return make_frame(
            _make_state_columns(_as_host_array(self.states), self.names), layout, library
        )

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        states = np.array2string(self.states, separator=", ", threshold=_MAX_REPR_STATES)
        breaks = f", {len(self.breaks)} breaks" if self.breaks else ""
        return f"Path(states={states}, score={self.score!r}{breaks})"


class Paths(Sequence[Path]):
    """The paths of a batch, in the order of its sequences.

    Attributes:
        scores: ``(sequences,)``, the score of each path.
        keys: With ``by=``, each sequence's key. For files on a cluster, each sequence's file and
            its record name or key. Otherwise empty.
        errors: The exception of each sequence that failed on a cluster, by sequence index.
            Accessing that sequence's path raises it.
        row_layout: What ``to_frame`` needs to know of the decoded input, or None.
    """

    row_layout: RowLayout | None = None

    def __init__(
        self,
        packed_states: IntArray,
        starts: IntArray,
        lengths: IntArray,
        scores: FloatArray,
        names: StateNames,
        separate_paths: dict[int, Path],
    ) -> None:
        # Path n is ``separate_paths[n]`` if that exists. Otherwise it is built on access from
        # ``packed_states[starts[n] : starts[n] + lengths[n]]``, since an object for each of many
        # short sequences would cost more than decoding them.
        self._packed_states = packed_states
        self._starts = starts
        self._lengths = lengths
        self._names = names
        self._separate_paths = separate_paths
        self.scores = scores
        self.keys: list[Any] = []
        self.errors: dict[int, Exception] = {}

    @classmethod
    def from_error(cls, error: Exception) -> Paths:
        """Make the result of a batch whose only sequence failed with ``error``."""
        zero = np.zeros(1, np.int64)
        paths = cls(np.empty(0, np.int32), zero, zero, np.full(1, np.nan), None, {})
        paths.errors[0] = error
        return paths

    @classmethod
    def concatenate(cls, batches: Sequence[Paths], names: StateNames) -> Paths:
        """Join the results of several batches, renumber their errors, and set the state names."""
        no_indices = np.empty(0, np.int32)
        starts: list[IntArray] = [no_indices]
        separate_paths: dict[int, Path] = {}
        errors: dict[int, Exception] = {}
        state_offset = 0
        first_index = 0
        for batch in batches:
            starts.append(batch._starts + state_offset)
            for index, path in batch._separate_paths.items():
                named_path = Path(path.states, path.score, names, path.breaks)
                separate_paths[first_index + index] = named_path
            for index, error in batch.errors.items():
                sequence = first_index + index
                errors[sequence] = (
                    error.relocate(0, sequence) if isinstance(error, StepError) else error
                )
            state_offset += len(batch._packed_states)
            first_index += len(batch)
        paths = cls(
            np.concatenate([no_indices, *(batch._packed_states for batch in batches)]),
            np.concatenate(starts),
            np.concatenate([no_indices, *(batch._lengths for batch in batches)]),
            np.concatenate([np.empty(0), *(batch.scores for batch in batches)]),
            names,
            separate_paths,
        )
        paths.keys = [key for batch in batches for key in batch.keys]
        paths.errors = errors
        return paths

    def __len__(self) -> int:
        return len(self.scores)

    @overload
    def __getitem__(self, index: int) -> Path: ...

    @overload
    def __getitem__(self, index: slice) -> list[Path]: ...

    def __getitem__(self, index: int | slice) -> Path | list[Path]:
        selected = range(len(self))[index]
        if isinstance(selected, range):
            return [self[sequence] for sequence in selected]
        start = int(self._starts[selected])
        length = int(self._lengths[selected])
        return self._get_path(selected, start, length, float(self.scores[selected]))

    def __iter__(self) -> Iterator[Path]:
        return map(
            self._get_path,
            range(len(self)),
            self._starts.tolist(),
            self._lengths.tolist(),
            self.scores.tolist(),
            strict=True,
        )

    def _get_path(self, index: int, start: int, length: int, score: float) -> Path:
        if index in self.errors:
            raise self.errors[index]
        if index in self._separate_paths:
            return self._separate_paths[index]
        return Path(self._packed_states[start : start + length], score, self._names)

    def joined(self) -> NDArray[Any]:
        """Return the states of all paths, concatenated in the order of the sequences."""
        if self._separate_paths or self.errors:
            return np.concatenate([path.states for path in self])
        output_starts = np.cumsum(self._lengths) - self._lengths
        shifts = np.repeat(self._starts - output_starts, self._lengths)
        return self._packed_states[shifts + np.arange(len(shifts))]

    def to_frame(self, library: str | None = None) -> Any:
        """Return a data frame with a row for each step, and its label in the column ``state``.

        If ``by`` or ``lengths`` split one container, the rows are that container's, in its order
        and with its pandas index. Otherwise the sequences are concatenated, and the columns
        ``sequence`` and ``step`` come first. ``library`` is as in ``Path.to_frame``.

        Example:
            >>> chain = lk.Chain([0, 0], np.zeros((2, 2)), states=["low", "high"])
            >>> paths = lk.decode_many(chain, np.eye(2)[[0, 1, 0]], by=["a", "b", "a"])
            >>> paths.to_frame()["state"].tolist()
            ['low', 'high', 'low']
        """
        layout: RowLayout = self.row_layout or {}
        states = restore_row_order(_as_host_array(self.joined()), layout.get("row_order"))
        columns = _make_state_columns(states, self._names)
        if not layout.get("is_flat"):
            sequences = np.arange(len(self)).repeat(self._lengths)
            steps = np.arange(len(sequences)) - (self._lengths.cumsum() - self._lengths)[sequences]
            if clashes := columns.keys() & {"sequence", "step"}:
                raise ValueError(
                    f"to_frame adds a column {clashes.pop()!r}, but a variable has that name; "
                    "call to_frame on each path"
                )
            columns = {"sequence": sequences, "step": steps, **columns}
        return make_frame(columns, layout, library)

    def padded(self, steps: int | None = None, fill: int = -1) -> NDArray[Any]:
        """Return the states as a ``(sequences, steps)`` array.

        The dtype is int32, unless a ``Lattice``'s candidates need a wider one. A
        ``DynamicNetwork`` adds a last axis for its variables.

        Args:
            steps: The length of each row. The default is that of the longest path.
            fill: The value after the end of each path.
        """
        max_length = int(self._lengths.max(initial=0))
        if steps is None:
            steps = max_length
        elif steps < max_length:
            raise ValueError(
                f"steps must be at least the length of the longest path, {max_length}, not {steps}"
            )
        state_shape = self[0].states.shape[1:] if len(self) else ()
        dtypes = {path.states.dtype for path in self._separate_paths.values() if len(path)}
        table = np.full((len(self), steps, *state_shape), fill, np.result_type(np.int32, *dtypes))
        for row, path in zip(table, self, strict=True):
            row[: len(path)] = path.states
        return table

    def __repr__(self) -> str:
        return f"<{len(self)} paths>"

"""The forms in which users specify transitions, and their validation."""

import reprlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.sparse import csr_array

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError
from likeliest.immutable import Immutable
from likeliest.kernels.layouts import Edges
from likeliest.models import validation

type TransitionTable = FloatArray | Edges
"""One step's validated transitions: a dense table, or the stored entries of a sparse matrix."""


def is_sparse(value: Any) -> bool:
    """Test for a SciPy sparse matrix without importing SciPy."""
    return hasattr(value, "tocsr")


def _list_stored_entries(matrix: Any) -> Edges:
    """Return read-only copies of a square sparse matrix's stored entries, including zeros."""
    if matrix.format == "dia":  # SciPy's conversion from this format drops stored zeros.
        targets = np.broadcast_to(np.arange(matrix.data.shape[1]), matrix.data.shape)
        sources = targets - matrix.offsets[:, None]
        in_bounds = (sources >= 0) & (np.maximum(sources, targets) < matrix.shape[0])
        arrays = sources[in_bounds], targets[in_bounds], matrix.data[in_bounds].astype(np.float64)
    else:
        canonical = matrix.tocsr(copy=True)
        canonical.sum_duplicates()
        entries = canonical.tocoo()
        arrays = entries.row, entries.col, entries.data.astype(np.float64)
    return Edges(matrix.shape[0], *map(validation.set_read_only, arrays))


def make_sparse_matrix(edges: Edges) -> Any:
    """Convert stored entries to a read-only SciPy CSR array, which keeps stored zeros."""
    matrix = csr_array((edges.weights, (edges.sources, edges.targets)), (edges.state_count,) * 2)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        validation.set_read_only(array)
    return matrix


class HigherOrder(Immutable):
    """Transitions that depend on the last n states.

    The model's ``start`` must then list the tables of the first n steps, with 1, 2, ... n axes.
    With K states, one step takes K^(n+1) operations.

    Args:
        table: An array with n + 1 axes of length K. The first axis is the oldest state, and the
            last axis is the next state.

    Example:
        >>> repeat_second_last = lk.HigherOrder([[[1, 0], [1, 0]], [[0, 1], [0, 1]]])
        >>> start = [[1, 0], [[0, 1], [0, 1]]]
        >>> hmm = lk.HMM(start, repeat_second_last, lk.Poisson([1, 2]))
        >>> lk.decode(hmm, [None] * 5).states.tolist()
        [0, 1, 0, 1, 0]
    """

    def __init__(self, table: ArrayLike) -> None:
        self.table = validation.as_float_array(table, "a HigherOrder table")
        self.order = self.table.ndim - 1
        if self.order < 1:
            raise ModelError(
                "a HigherOrder table of order n needs n + 1 axes, so at least 2, "
                f"but its shape is {self.table.shape}"
            )

    def get_arguments(self) -> dict[str, Any]:
        return {"table": self.table}


def _copy_step_matrix(matrix: Any, name: str) -> Any:
    """Return an immutable copy of one matrix of a ``Varying``, in the same form."""
    if isinstance(matrix, HigherOrder):
        return matrix
    if not is_sparse(matrix):
        return validation.as_float_array(matrix, name)
    validation.check_shape(matrix.shape, (matrix.shape[0],) * 2, name)
    validation.check_limit(matrix.nnz, validation.MAX_TABLE_ENTRIES, f"entries in {name}")
    return make_sparse_matrix(_list_stored_entries(matrix))


class Varying(Immutable):
    """Transitions that differ at each step.

    Args:
        matrices: ``matrices[t]`` or ``matrices(t)`` holds the transitions from step t to step
            t + 1, as a ``[from, to]`` array, a SciPy sparse matrix or a ``HigherOrder``. A function
            must return the same matrix whenever it is called with the same step.
        shared: Whether all sequences of a batch use the same matrices, with t counted from the
            start of each sequence. Without it, a batch raises ValueError if ``matrices`` could
            also index the concatenated steps: that is, if it is a function or has that many items.

    Example:
        >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
        >>> hmm = lk.HMM([1, 0], lk.Varying([stay, swap]), lk.Poisson([1, 2]))
        >>> lk.decode(hmm, [0, 0, 0]).states.tolist()
        [0, 0, 1]
    """

    matrices: Any
    """The function, one read-only array of all dense matrices, or a tuple of read-only copies."""

    def __init__(
        self, matrices: Sequence[Any] | ArrayLike | Callable[[int], Any], *, shared: bool = False
    ) -> None:
        self.shared = bool(shared)
        self.matrices = matrices if callable(matrices) else self._copy_matrices(matrices)

    @staticmethod
    def _copy_matrices(matrices: Any) -> FloatArray | tuple[Any, ...]:
        if is_sparse(matrices) or not hasattr(matrices, "__len__") or np.isscalar(matrices):
            raise ModelError(
                "Varying takes a list or array of matrices, or a function of the step, "
                f"not {reprlib.repr(matrices)}"
            )
        is_dense = isinstance(matrices, np.ndarray) or not any(
            is_sparse(matrix) or isinstance(matrix, HigherOrder) for matrix in matrices
        )
        if is_dense and len(matrices):
            return validation.as_float_array(matrices, "transitions")
        return tuple(
            _copy_step_matrix(matrix, f"transitions[{step}]")
            for step, matrix in enumerate(matrices)
        )

    def get_arguments(self) -> dict[str, Any]:
        return {"matrices": self.matrices, "shared": self.shared}

    def check_batch(self, lengths: IntArray) -> None:
        """Raise ValueError if ``matrices`` could index each sequence or their concatenation."""
        transition_counts = lengths[lengths > 0] - 1
        if self.shared or not transition_counts[1:].any():
            return
        if callable(self.matrices):
            subject = "the Varying function"
        elif len(self.matrices) >= transition_counts.sum():
            subject = f"the {len(self.matrices):,} Varying matrices"
        else:
            return
        raise ValueError(
            f"{subject} could index the steps of each of the {len(lengths):,} sequences, or their "
            f"{lengths.sum():,} concatenated steps; pass Varying(..., shared=True) to start every "
            "sequence at matrix 0, or construct one model for each sequence"
        )


@dataclass(frozen=True)
class ParameterScale:
    """Whether a model's parameters are probabilities or log-scores, and the checks for each."""

    is_probability: bool

    def check_table(self, value: Any, shape: tuple[int, ...], name: str) -> TransitionTable:
        """Validate one step's transitions, in any form, and return them read-only."""
        if isinstance(value, HigherOrder):
            return self.check_array(value.table, shape, name)
        if not is_sparse(value):
            return self.check_dense(value, shape, name)
        validation.check_shape(value.shape, shape, name)
        validation.check_limit(value.nnz, validation.MAX_TABLE_ENTRIES, f"entries in {name}")
        edges = _list_stored_entries(value)
        coordinates = (edges.sources, edges.targets)
        if self.is_probability:
            validation.check_non_negative(edges.weights, name, coordinates)
            row_sums = np.bincount(edges.sources, edges.weights, edges.state_count)
            column_sums = np.bincount(edges.targets, edges.weights, edges.state_count)
            validation.check_unit_sums(row_sums, column_sums, name)
        else:
            validation.check_log_scores(edges.weights, name, coordinates)
        return edges

    def check_dense(self, value: Any, shape: tuple[int, ...], name: str) -> FloatArray:
        """Validate an array-like whose last axis is the next state, and return a read-only copy."""
        return self.check_array(validation.as_float_array(value, name), shape, name)

    def check_array(self, array: FloatArray, shape: tuple[int, ...], name: str) -> FloatArray:
        """Validate a float64 array whose last axis is the next state, and return it uncopied."""
        validation.check_shape(array.shape, shape, name)
        if self.is_probability:
            validation.check_distributions(array, name)
        else:
            validation.check_log_scores(array, name)
        return array

    def to_log_scores(self, array: FloatArray) -> FloatArray:
        """Convert validated parameters to a new, writable array of log-scores."""
        return validation.compute_log(array) if self.is_probability else array.copy()


def bio_constraints(labels: Sequence[Hashable]) -> tuple[FloatArray, FloatArray]:
    """Return the start and transition log-scores that allow only well-formed BIO tag sequences.

    ``I-X`` may follow only ``B-X`` or ``I-X``. Allowed transitions score 0 and the others -inf, so
    the result can be added to learned scores.

    Returns:
        The ``(labels,)`` start scores and the ``(labels, labels)`` transition scores.

    Raises:
        ModelError: A label is not ``O``, ``B``, ``I``, ``B-X`` or ``I-X``.

    Example:
        >>> labels = ["O", "B-PER", "I-PER"]
        >>> chain = lk.Chain(*lk.bio_constraints(labels), states=labels)
        >>> lk.decode(chain, [[0, 1, 2], [0, 1, 2]]).labels
        ['B-PER', 'I-PER']
    """
    tags = [str(label) for label in validation.as_unique_names(labels, None, "labels")]
    for tag in tags:
        if tag not in {"O", "B", "I"} and tag[:2] not in {"B-", "I-", "B_", "I_"}:
            raise ModelError(f"{tag!r} is not a BIO label such as 'O', 'B-PER' or 'I-PER'")
    is_inside = np.array([tag[0] == "I" for tag in tags], bool)
    continues_entity = np.array(
        [[source != "O" and source[2:] == target[2:] for target in tags] for source in tags], bool
    )
    return np.where(is_inside, -np.inf, 0.0), np.where(is_inside & ~continues_entity, -np.inf, 0.0)

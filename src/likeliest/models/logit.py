"""Transitions that depend on covariates, by multinomial logit."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError, ObservationError
from likeliest.immutable import Immutable
from likeliest.kernels import logit
from likeliest.kernels.simd import LANES, make_aligned_array, pad_count
from likeliest.models import validation
from likeliest.observations.covariates import convert_covariates
from likeliest.observations.schema import CovariateSchema

# A bound on covariates and weights, under which no logit overflows.
MAX_MAGNITUDE = 1e100


class LogitTransitions(Immutable):
    """Transitions that depend on covariates, by multinomial logit, for an ``HMM``.

    The covariates of step t set the transition from step t - 1 into step t. Its probability from
    state i to state j is proportional to ``exp(intercepts[i, j] + x @ coefficients[:, i, j])``,
    where x holds the step's *terms*: the value of each numeric covariate, and for each categorical
    one an indicator of every level except the first.

    Args:
        intercepts: The ``[from, to]`` logits when every term is 0. -inf forbids a transition.
        coefficients: ``(terms, states, states)``, or ``(states, states)`` for one term.
        covariate_names: The names by which the covariates are selected from a data frame.
        levels: The levels of each categorical covariate, by its name or else by its index.

    Attributes:
        term_names: A description of each term, such as ``"depth"`` or ``"habitat=forest"``.

    Raises:
        ModelError: A parameter has a wrong shape or an invalid value.

    Example:
        >>> logit = lk.LogitTransitions([[0, -4], [-4, 0]], [[0, 8], [8, 0]])
        >>> hmm = lk.HMM([1, 0], logit, lk.Poisson([1, 2]))
        >>> lk.decode(hmm, [None] * 4, covariates=[0, 0, 1, 0]).states.tolist()
        [0, 0, 1, 1]
    """

    def __init__(
        self,
        intercepts: ArrayLike,
        coefficients: ArrayLike,
        covariate_names: Iterable[Hashable] | None = None,
        *,
        levels: Mapping[Any, Iterable[Hashable]] | None = None,
    ) -> None:
        self.intercepts = validation.as_float_array(intercepts, "intercepts", 2)
        shape = (len(self.intercepts),) * 2
        validation.check_shape(self.intercepts.shape, shape, "intercepts")
        self.is_allowed = validation.set_read_only(self.intercepts != -np.inf)
        constraint = f"at most {MAX_MAGNITUDE:g} in magnitude"
        is_valid = (abs(self.intercepts) <= MAX_MAGNITUDE) | ~self.is_allowed
        validation.check_all(self.intercepts, is_valid, "intercepts", f"-inf, or {constraint}")
        if not (has_successor := self.is_allowed.any(axis=1)).all():
            raise ModelError(f"row {has_successor.argmin()} of intercepts is -inf throughout")
        slopes = validation.as_float_array(coefficients, "coefficients", 2, 3)
        self.coefficients = slopes if slopes.ndim == 3 else slopes[None]
        validation.check_shape(self.coefficients.shape[1:], shape, "each term of coefficients")
        validation.check_all(slopes, abs(slopes) <= MAX_MAGNITUDE, "coefficients", constraint)
        self.schema = _make_schema(len(self.coefficients), covariate_names, levels or {})
        self.covariate_names = self.schema.names
        weights = np.concatenate([self.intercepts[None], self.coefficients])
        self._weights = np.ascontiguousarray(weights.transpose(1, 2, 0))

    @property
    def levels(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """The levels of each categorical covariate, by its name or else by its index."""
        return self.schema.get_levels_by_name()

    @property
    def term_names(self) -> tuple[str, ...]:
        term_names: list[str] = []
        for index, levels in enumerate(self.schema.levels):
            name = str(self.covariate_names[index]) if self.covariate_names else f"x{index}"
            term_names += [name] if levels is None else [f"{name}={item}" for item in levels[1:]]
        return tuple(term_names)

    def get_arguments(self) -> dict[str, Any]:
        return {
            "intercepts": self.intercepts,
            "coefficients": self.coefficients,
            "covariate_names": self.covariate_names,
            "levels": self.levels,
        }

    def __repr__(self) -> str:
        return f"<LogitTransitions of {len(self.intercepts)} states on {list(self.term_names)}>"

    def compute_matrices(self, covariates: Any) -> FloatArray:
        """Return the ``(rows, from, to)`` transition probabilities for rows of covariates."""
        encoded = convert_covariates(covariates, self.schema)
        return np.exp(self.compute_log_matrices(self.make_design(encoded)))[: len(encoded)]

    def make_columns(self, covariates: FloatArray, first_steps: IntArray | None) -> FloatArray:
        """Validate encoded covariates, and return a row of 1 and each one's padded values.

        No transition leads into the steps ``first_steps``, so their values are replaced by 0.

        Raises:
            ObservationError: A covariate is missing or too large.
        """
        step_count = len(covariates)
        columns = np.zeros((1 + covariates.shape[1], pad_count(step_count)))
        columns[1:, :step_count] = covariates.T
        if first_steps is not None:
            columns[:, first_steps] = 0
        if not -MAX_MAGNITUDE <= columns.min(initial=0) <= columns.max(initial=0) <= MAX_MAGNITUDE:
            step, index = np.argwhere(~(abs(columns[1:].T) <= MAX_MAGNITUDE))[0].tolist()
            value = covariates[step, index]
            problem = f"{value}, but must be at most {MAX_MAGNITUDE:g} in magnitude"
            if np.isnan(value):
                problem = "missing, which it may be only at the first step of a sequence"
            name = self.schema.get_name(index)
            raise ObservationError(f"the covariate {name!r} is {problem}", step)
        columns[0] = 1
        return columns

    def make_design(
        self, covariates: FloatArray, first_steps: IntArray | None = None
    ) -> FloatArray:
        """Expand the result of ``make_columns`` to the design that ``kernels.logit`` takes."""
        columns = self.make_columns(covariates, first_steps)
        if not any(self.schema.levels):
            return columns
        terms = [
            column if levels is None else column == np.arange(1, len(levels))[:, None]
            for column, levels in zip(columns, (None, *self.schema.levels), strict=True)
        ]
        return np.vstack(terms)

    def compute_tiles(self, design: FloatArray, *, as_log_scores: bool = False) -> FloatArray:
        """Return the transitions into a design's steps, tiled as in ``kernels.logit``."""
        edge_count = self.intercepts.size
        tiles = make_aligned_array(design.shape[1] * edge_count).reshape(-1, edge_count, LANES)
        logit.compute_transitions(design, self._weights, as_log_scores, tiles)
        return tiles

    def compute_log_matrices(self, design: FloatArray) -> FloatArray:
        """Return the ``(padded steps, from, to)`` log-probabilities of a design's steps."""
        tiles = self.compute_tiles(design, as_log_scores=True)
        return tiles.transpose(0, 2, 1).reshape(design.shape[1], *self.intercepts.shape)

    def compute_derivatives(
        self, design: FloatArray, probabilities: FloatArray, counts: FloatArray
    ) -> FloatArray:
        """Return the ``(from, to, entries)`` sums of ``logit.accumulate_derivatives``."""
        term_count = len(design)
        entry_count = 1 + term_count + term_count * (term_count + 1) // 2
        sums = make_aligned_array(self.intercepts.size * entry_count * LANES, 0.0)
        sums = sums.reshape(*self.intercepts.shape, entry_count, LANES)
        logit.accumulate_derivatives(design, probabilities, counts, sums)
        return sums.sum(axis=-1)

    def differentiate_edge_counts(
        self, covariates: FloatArray, edge_counts: FloatArray, *, starts_sequence: bool
    ) -> FloatArray:
        """Call ``compute_derivatives`` with a count for each step's allowed transitions, by row.

        If ``starts_sequence``, the first row of ``covariates`` has no transitions.
        """
        design = self.make_design(covariates[starts_sequence:])
        counts = np.zeros((design.shape[1], *self.intercepts.shape))
        step_counts = edge_counts.reshape(-1, np.count_nonzero(self.is_allowed))
        counts[: len(step_counts), self.is_allowed] = step_counts
        return self.compute_derivatives(design, self.compute_tiles(design), tile_matrices(counts))


def tile_matrices(matrices: FloatArray) -> FloatArray:
    """Convert ``(padded steps, from, to)`` values to the tiled form of ``kernels.logit``."""
    return matrices.reshape(-1, LANES, matrices.shape[1] ** 2).transpose(0, 2, 1).copy()


def _make_schema(
    term_count: int, names: Iterable[Hashable] | None, levels: Mapping[Any, Iterable[Hashable]]
) -> CovariateSchema:
    if not isinstance(levels, Mapping):
        raise ModelError(f"levels must map each categorical covariate to a list, not be {levels!r}")
    levels_by_name = {}
    for name, values in levels.items():
        levels_by_name[name] = validation.as_unique_names(values, None, f"levels[{name!r}]")
        if len(levels_by_name[name]) < 2:
            raise ModelError(f"levels[{name!r}] must list at least 2 levels, not {values!r}")
    extra_term_count = sum(len(values) - 2 for values in levels_by_name.values())
    keys: Sequence[Hashable] = range(term_count - extra_term_count)
    unique_names = None
    if names is not None:
        names = [names] if isinstance(names, str) else names
        keys = unique_names = validation.as_unique_names(names, None, "covariate_names")
    for name in levels_by_name:
        if name not in keys:
            raise ModelError(f"levels has {name!r}, but the covariates are {list(keys)}")
    if len(keys) + extra_term_count != term_count:
        raise ModelError(
            f"coefficients has {term_count} terms, but the covariates {list(keys)} have "
            f"{len(keys) + extra_term_count}: one for each number and each level after the first"
        )
    return CovariateSchema(unique_names, tuple(map(levels_by_name.get, keys)))

"""Categorical emissions: a distribution over symbols, optionally given the previous symbols."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, Self

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError
from likeliest.kernels.emissions.sampling import sample_symbols
from likeliest.kernels.emissions.symbol_indices import UNKNOWN_ROW, index_contexts
from likeliest.models import validation
from likeliest.models.description import ScoreLookup
from likeliest.models.emissions import transforms
from likeliest.models.emissions.alphabet import Alphabet, infer_symbols
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import (
    Dataset,
    EmissionUpdate,
    Estimator,
    TableScorer,
    check_observation_count,
    divide_by_weights,
)
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import EmissionSchema, Name, Numbers
from likeliest.models.normalization import count_free_parameters, normalize_counts
from likeliest.observations.schema import ObservationSchema, Values

MAX_CONTEXT = 5


def _check_table_size(distribution_count: int, symbol_count: int, context_length: int) -> None:
    validation.check_limit(context_length, MAX_CONTEXT, "previous symbols")
    entry_count = distribution_count * (symbol_count + 1) ** (context_length + 1)
    validation.check_limit(entry_count, validation.MAX_TABLE_ENTRIES, "emissions")


def _make_score_table(probabilities: FloatArray) -> FloatArray:
    """Return the ``((symbols + 1) ** (context_length + 1), distributions)`` log-probabilities.

    A row index is a number in base ``symbols + 1``. Its digits are the alphabet rows of the
    context, oldest first, and then of the current symbol; the digit 0 is a missing symbol.
    """
    table = probabilities
    for axis in range(1, probabilities.ndim - 1):
        table = np.concatenate([table.mean(axis, keepdims=True), table], axis)
    table = np.concatenate([np.ones_like(table[..., :1]), table], -1)
    return np.ascontiguousarray(validation.compute_log(table).reshape(len(table), -1).T)


class Categorical(Emissions):
    """Each state emits one of a fixed set of symbols, optionally given the previous symbols.

    Args:
        probabilities: A ``[state, symbol]`` array. To condition on the previous k symbols, for k up
            to 5, use ``[state, oldest, ..., previous, symbol]``. If a previous symbol is missing
            or precedes the first step, the probabilities are averaged over its possible values.
        symbols: The names of the symbols, such as ``"ACGT"``. By default they are 0, 1, 2, ...
        unseen: Whether a value outside the alphabet is an ``"error"`` or ``"missing"``.
        missing: Values that denote a missing observation, in addition to None and NaN.
        weights: Whether rows are unnormalized weights, which need not sum to 1.

    Raises:
        ModelError: A row is not a distribution, or ``symbols`` does not match the array.

    Example:
        >>> coins = lk.Categorical([[0.5, 0.5], [0.95, 0.05]], symbols="HT", missing="?")
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], coins, states=["fair", "bent"])
        >>> lk.decode(hmm, "THTTHHHH?HHH").segments(named=True)
        [(0, 4, 'fair'), (4, 12, 'bent')]
    """

    shared_table: FloatArray

    def __init__(
        self,
        probabilities: ArrayLike,
        symbols: Iterable[Hashable] | None = None,
        unseen: Literal["error", "missing"] = "error",
        missing: Iterable[Hashable] = (),
        weights: bool = False,
    ) -> None:
        name = "the emission probabilities"
        self.probabilities = validation.as_float_array(probabilities, name)
        shape = self.probabilities.shape
        if len(shape) < 2:
            raise ModelError(f"{name} need a row for each state, but their shape is {shape}")
        self.distribution_count = shape[0]
        self.context_length = len(shape) - 2
        symbol_count = shape[-1]
        validation.check_shape(shape, (shape[0], *[symbol_count] * (len(shape) - 1)), name)
        _check_table_size(self.distribution_count, symbol_count, self.context_length)
        self.weights = bool(weights)
        if self.weights:
            validation.check_non_negative(self.probabilities, name)
        else:
            validation.check_distributions(self.probabilities, name)
        self._alphabet = Alphabet(symbol_count, symbols, unseen, missing)
        self.symbols = self._alphabet.symbols
        self.unseen = unseen
        self.missing = self._alphabet.missing
        self.shared_table = _make_score_table(self.probabilities)

    def with_estimates(self, probabilities: FloatArray) -> Self:
        """Return a copy that owns an M-step's distributions, which have the same shape."""
        return self._copy_with(
            probabilities=validation.set_read_only(np.ascontiguousarray(probabilities)),
            weights=False,
            shared_table=_make_score_table(probabilities),
        )

    def get_arguments(self) -> dict[str, Any]:
        return {
            "probabilities": self.probabilities,
            "symbols": self.symbols,
            "unseen": self.unseen,
            "missing": self.missing,
            "weights": self.weights,
        }

    @property
    def observation_schema(self) -> ObservationSchema:
        symbols = None if self.symbols is None else (*self.symbols, *self.missing)
        return ObservationSchema(width=1, symbols=symbols)

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        row_indices = self._alphabet.get_row_indices(values)
        if self.context_length:
            digits = self._prepend_context(context, row_indices)
            index_contexts(digits, self._alphabet.size + 1, row_indices)
        return self.shared_table, row_indices

    def _prepend_context(self, context: IntArray | None, row_indices: IntArray) -> IntArray:
        if context is None:
            context = np.zeros(self.context_length, np.int32)
        return np.concatenate([context, row_indices])

    def update_context(self, values: Values, context: Any) -> Any:
        row_indices = self._alphabet.get_row_indices(values[-self.context_length :])
        return self._prepend_context(context, row_indices)[-self.context_length :]

    def truncate_context(self, row_indices: IntArray, length: int) -> IntArray:
        return row_indices % (self._alphabet.size + 1) ** (length + 1)

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"probabilities": transforms.LOG if self.weights else transforms.SIMPLEX}

    def count_observations(self, values: Values) -> int:
        return int(np.count_nonzero(self._alphabet.get_row_indices(values)))

    def describe_scores(self) -> ScoreLookup | None:
        if self.context_length or self.shared_table is None:
            return None
        row_indices = self._alphabet.get_integer_rows()
        is_known = row_indices[:, None] != UNKNOWN_ROW
        return ScoreLookup(np.where(is_known, self.shared_table[row_indices], np.nan))

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        shape = (self.distribution_count, -1, self._alphabet.size)
        cumulative = self.probabilities.cumsum(axis=-1).reshape(shape)
        context = int(random.integers(cumulative.shape[1]))
        uniform_samples = random.random(len(emission_indices))
        indices = np.empty(len(emission_indices), np.int64)
        sample_symbols(
            cumulative, emission_indices.astype(np.int64), context, uniform_samples, indices
        )
        if self.symbols is None:
            return indices
        has_one_type = len(set(map(type, self.symbols))) == 1
        if has_one_type and isinstance(self.symbols[0], str | int | float):
            return np.array(self.symbols)[indices]
        return np.fromiter(self.symbols, object)[indices]


class _CategoricalSchema(EmissionSchema, tag="categorical", kw_only=True):
    symbols: list[Name] | str | None = field(name="symbols", default=None)
    unseen: Literal["error", "missing"] = field(name="unseen", default="error")
    missing: list[Name] | str = field(name="missing", default_factory=list)
    is_unnormalized: bool = field(name="weights", default=False)
    probabilities: Numbers = field(name="probabilities")

    @classmethod
    def from_emissions(cls, emissions: Any) -> Self:
        return cls(
            symbols=emissions.symbols,
            unseen=emissions.unseen,
            missing=emissions.missing,
            is_unnormalized=emissions.weights,
            probabilities=emissions.probabilities,
        )

    def to_emissions(self) -> Categorical:
        return Categorical(
            self.probabilities, self.symbols, self.unseen, self.missing, self.is_unnormalized
        )


class _CategoricalEstimator(Estimator[Categorical, Dataset]):
    """The statistics are the expected counts, in the layout of the score table."""

    def make_dataset(
        self, emissions: Categorical, values: Values, sequence_starts: IntArray
    ) -> Dataset:
        table, row_indices = emissions.score_observations(values, None)
        emissions.reset_context(row_indices, sequence_starts)
        last_digits = row_indices % (emissions.probabilities.shape[-1] + 1)
        return Dataset(
            values=row_indices,
            observation_count=int(np.count_nonzero(last_digits)),
            table_row_count=len(table),
            is_nominal=True,
        )

    def make_scorer(self, emissions: Categorical, dataset: Dataset) -> Emissions:
        return TableScorer(emissions.shared_table)

    def compute_statistics(
        self, emissions: Categorical, dataset: Dataset, steps: slice, occupancy: FloatArray
    ) -> FloatArray:
        return occupancy

    def update_emissions(
        self, emissions: Categorical, dataset: Dataset, statistics: FloatArray, smoothing: float
    ) -> EmissionUpdate:
        distribution_count, *symbol_counts = emissions.probabilities.shape
        shape = (distribution_count, *(count + 1 for count in symbol_counts))
        counts = statistics.T.reshape(shape)[..., 1:]
        previous = np.exp(emissions.shared_table).T.reshape(shape)[..., 1:]
        for axis in range(emissions.context_length, 0, -1):
            # Distribute the counts of a missing context symbol by the posterior of its values.
            missing_counts, counts = np.split(counts, [1], axis)
            _, previous = np.split(previous, [1], axis)
            posteriors = divide_by_weights(previous, previous.sum(axis, keepdims=True), 0)
            counts = counts + missing_counts * posteriors
        probabilities = normalize_counts(counts, emissions.probabilities, smoothing)
        return EmissionUpdate(emissions.with_estimates(probabilities))

    def count_parameters(self, emissions: Categorical) -> int:
        return count_free_parameters(emissions.probabilities)


class _CategoricalInitializer(Initializer):
    supports_context = True

    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Categorical:
        symbols = infer_symbols(values)
        check_observation_count(len(symbols))
        _check_table_size(options.state_count, len(symbols), options.context_length)
        shape = (options.state_count, *[len(symbols)] * (options.context_length + 1))
        return Categorical(np.full(shape, 1 / len(symbols)), symbols)

    def compute_sort_keys(self, emissions: Categorical) -> FloatArray:
        """Return each state's expected symbol index, averaged over the contexts."""
        probabilities = emissions.probabilities
        expected_indices = probabilities @ np.arange(probabilities.shape[-1])
        return expected_indices.reshape(emissions.distribution_count, -1).mean(axis=1)


FAMILY = EmissionFamily(
    emissions_class=Categorical,
    schema_class=_CategoricalSchema,
    format_version=1,
    make_estimator=lambda emissions: _CategoricalEstimator(),
    initializer=_CategoricalInitializer(),
    displayed_parameters=("probabilities",),
    is_symbolic=True,
)

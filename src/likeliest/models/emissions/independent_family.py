"""The fitting and the file schema of ``Independent``, composed from those of its parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec import field

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError
from likeliest.kernels.emissions.linear import sum_rows_by_index
from likeliest.models import validation
from likeliest.models.emissions import registry
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import Dataset, DatasetScorer, EmissionUpdate, Estimator
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import (
    EmissionSchema,
    Schema,
    decode_emissions,
    describe_emissions,
)
from likeliest.models.emissions.independent import (
    ColumnLayout,
    Independent,
    add_scores,
    format_key,
    name_column_in_errors,
)
from likeliest.models.emissions.linear import LinearDataset, LinearScorer, sum_features
from likeliest.observations.conversion import get_identity_rows
from likeliest.observations.schema import Values

if TYPE_CHECKING:
    type _NestedEmissions = Any
else:
    # For writing, the field holds a schema object.
    type _NestedEmissions = dict[str, Any]

# A nominal column is clustered by the indicators of this many of its most frequent values.
_MAX_INDICATORS = 4


class _PartSchema(Schema):
    key: str | list[str] = field(name="name")
    emissions: _NestedEmissions = field(name="emissions")


class _IndependentSchema(EmissionSchema, tag="independent"):
    parts: list[_PartSchema] = field(name="columns")

    @classmethod
    def from_emissions(cls, emissions: Independent) -> Self:
        columns = emissions.columns
        return cls([_PartSchema(key, describe_emissions(part)) for key, part in columns.items()])

    def to_emissions(self) -> Independent:
        keys = [part.key if isinstance(part.key, str) else tuple(part.key) for part in self.parts]
        validation.as_unique_names(keys, None, "the emissions' list of columns")
        parts = (decode_emissions(part.emissions) for part in self.parts)
        return Independent(dict(zip(keys, parts, strict=True)))


@dataclass(frozen=True, kw_only=True)
class _IndependentDataset(Dataset):
    """``values`` is the range of the steps.

    Attributes:
        parts: The dataset of each part.
        features: The features of all exponential families side by side, for one kernel call.
        feature_ranges: Each part's columns in ``features``, or None if it has none.
    """

    parts: list[Dataset]
    features: FloatArray
    feature_ranges: list[slice | None]

    def get_cluster_points(self) -> FloatArray:
        return np.hstack(list(map(_get_part_points, self.parts)))


def _get_part_points(dataset: Dataset) -> FloatArray:
    if not dataset.is_nominal:
        return dataset.get_cluster_points()
    rows, counts = np.unique(dataset.values, return_counts=True)
    frequent_rows = rows[np.argsort(-counts, kind="stable")]
    indicator_count = np.clip(len(rows) - 1, 1, _MAX_INDICATORS)
    return (dataset.values[:, None] == frequent_rows[:indicator_count]).astype(np.float64)


class _IndependentScorer(DatasetScorer):
    """Scores a range of the steps of a dataset."""

    def __init__(self, dataset: _IndependentDataset, scorers: list[Any]) -> None:
        self._dataset = dataset
        self._scorers = scorers
        self.distribution_count = scorers[0].distribution_count
        self.is_thread_safe = all(scorer.is_thread_safe for scorer in scorers)
        self._other_parts = []
        coefficients = [np.empty((0, self.distribution_count))]
        for scorer, part in zip(scorers, dataset.parts, strict=True):
            if isinstance(part, LinearDataset):
                coefficients.append(scorer.coefficients)
            else:
                self._other_parts.append((scorer, part.values))
        self._linear_scorer = LinearScorer(np.vstack(coefficients))

    def get_arguments(self) -> dict[str, Any]:
        return {"dataset": self._dataset, "scorers": self._scorers}

    def score_observations(self, values: Values, context: Any) -> tuple[FloatArray, IntArray]:
        steps = slice(values.start, values.stop)
        table, _ = self._linear_scorer.score_observations(self._dataset.features[steps], None)
        for scorer, part_values in self._other_parts:
            add_scores(table, *scorer.score_observations(part_values[steps], None))
        return table, get_identity_rows(len(table))


@dataclass(frozen=True, eq=False)
class _PartStatistics:
    """The statistics of each part."""

    items: list[Any]

    def __radd__(self, zero: int) -> Self:
        return self

    def __add__(self, other: _PartStatistics | int) -> _PartStatistics:
        if isinstance(other, int):
            return self
        return _PartStatistics([a + b for a, b in zip(self.items, other.items, strict=True)])


class _IndependentEstimator(Estimator[Independent, _IndependentDataset]):
    def __init__(self, emissions: Independent) -> None:
        self._estimators = list(map(registry.make_estimator, emissions.parts))
        self.supervised_pass_count = max(item.supervised_pass_count for item in self._estimators)
        self.is_fixed = any(estimator.is_fixed for estimator in self._estimators)
        for estimator, part, key in self._zip_parts(emissions, emissions.layout.keys):
            if estimator.is_fixed and part.context_length:
                raise ModelError(
                    f"cannot fit the emissions of {key!r}: {type(part).__name__} depends on "
                    "earlier observations, and has no estimator"
                )

    def _zip_parts(self, emissions: Independent, *others: Any) -> Any:
        return zip(self._estimators, emissions.parts, *others, strict=True)

    def make_dataset(
        self, emissions: Independent, values: Values, sequence_starts: IntArray
    ) -> _IndependentDataset:
        layout = emissions.layout
        parts = []
        for estimator, part, key, columns in self._zip_parts(
            emissions, layout.keys, layout.split_values(values)
        ):
            with name_column_in_errors(key):
                parts.append(estimator.make_dataset(part, columns.copy(), sequence_starts))
        blocks = [part.values for part in parts if isinstance(part, LinearDataset)]
        features = np.hstack([np.empty((len(values), 0)), *blocks])
        feature_ranges: list[slice | None] = [None] * len(parts)
        start = 0
        for index, part in enumerate(parts):
            if isinstance(part, LinearDataset):
                feature_range = slice(start, start + part.values.shape[1])
                feature_ranges[index] = feature_range
                parts[index] = replace(part, values=features[:, feature_range])
                start = feature_range.stop
        is_complete = any(part.observation_count == len(values) for part in parts)
        return _IndependentDataset(
            values=range(len(values)),
            observation_count=len(values) if is_complete else emissions.count_observations(values),
            parts=parts,
            features=features,
            feature_ranges=feature_ranges,
        )

    def make_scorer(self, emissions: Independent, dataset: _IndependentDataset) -> Emissions:
        scorers = [
            estimator.make_scorer(part, part_dataset)
            for estimator, part, part_dataset in self._zip_parts(emissions, dataset.parts)
        ]
        return _IndependentScorer(dataset, scorers)

    def compute_statistics(
        self,
        emissions: Independent,
        dataset: _IndependentDataset,
        steps: slice,
        occupancy: FloatArray,
    ) -> _PartStatistics:
        feature_sums = sum_features(dataset.features[steps], occupancy)
        items = []
        for estimator, part, part_dataset, feature_range in self._zip_parts(
            emissions, dataset.parts, dataset.feature_ranges
        ):
            if feature_range is not None:
                items.append(feature_sums[feature_range])
                continue
            weights = occupancy
            if part_dataset.table_row_count:
                weights = np.zeros((part_dataset.table_row_count, occupancy.shape[1]))
                sum_rows_by_index(occupancy, part_dataset.values[steps], weights)
            items.append(estimator.compute_statistics(part, part_dataset, steps, weights))
        return _PartStatistics(items)

    def update_emissions(
        self,
        emissions: Independent,
        dataset: _IndependentDataset,
        statistics: _PartStatistics,
        smoothing: float,
    ) -> EmissionUpdate:
        updates = [
            estimator.update_emissions(*arguments, smoothing)
            for estimator, *arguments in self._zip_parts(emissions, dataset.parts, statistics.items)
        ]
        collapsed_indices = {index for update in updates for index in update.collapsed_indices}
        updated = emissions.replace_parts(update.emissions for update in updates)
        return EmissionUpdate(updated, tuple(sorted(collapsed_indices)))

    def count_parameters(self, emissions: Independent) -> int:
        return sum(item.count_parameters(part) for item, part in self._zip_parts(emissions))

    def has_latent_variables(self, emissions: Independent, dataset: _IndependentDataset) -> bool:
        return any(
            estimator.has_latent_variables(part, part_dataset)
            for estimator, part, part_dataset in self._zip_parts(emissions, dataset.parts)
        )


class IndependentInitializer(Initializer):
    """Initializes each column by the family that ``family_names`` names for it.

    The states are ordered by the first column. ``context_length`` applies to the autoregressive
    columns if there are any, and otherwise to the categorical ones.
    """

    def __init__(self, family_names: Mapping[Any, str]) -> None:
        self._layout = ColumnLayout(family_names)
        self.feature_names = self._layout.names
        self._initializers = []
        for key, name in family_names.items():
            try:
                registry.get_family(name)
            except ValueError as error:
                raise ValueError(f"column {key!r}: {error}") from None
            self._initializers.append(registry.get_initializer(name))
        self.supports_context = any(item.supports_context for item in self._initializers)
        is_autoregressive = [name == "autoregressive" for name in family_names.values()]
        self._takes_context = [flag or not any(is_autoregressive) for flag in is_autoregressive]

    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Independent:
        parts = {}
        for key, initializer, columns, takes_context in zip(
            self._layout.keys,
            self._initializers,
            self._layout.split_values(values),
            self._takes_context,
            strict=True,
        ):
            part_options = options if takes_context else options._replace(context_length=0)
            with name_column_in_errors(key):
                parts[key] = initializer.make_pooled_emissions(columns, part_options)
        return Independent(parts)

    def expand_emissions(
        self, emissions: Independent, options: InitializerOptions, random: np.random.Generator
    ) -> Independent:
        return emissions.replace_parts(
            initializer.expand_emissions(part, options, random)
            for initializer, part in zip(self._initializers, emissions.parts, strict=True)
        )

    def compute_sort_keys(self, emissions: Independent) -> FloatArray:
        return self._initializers[0].compute_sort_keys(emissions.parts[0])


def _get_displayed_parameters(emissions: Independent) -> dict[str, FloatArray]:
    return {
        f"{format_key(key)}: {name}": array
        for key, part in emissions.columns.items()
        for name, array in registry.get_displayed_parameters(part).items()
    }


FAMILY = EmissionFamily(
    emissions_class=Independent,
    schema_class=_IndependentSchema,
    make_estimator=_IndependentEstimator,
    displayed_parameters=_get_displayed_parameters,
)

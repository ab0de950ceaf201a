"""What a model declares about its observations, so that containers are read without guessing."""

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple, Protocol

type Values = Any
"""A converted sequence: a list, tuple, string, bytes or array. It has a length and slices."""


class CovariateSchema(NamedTuple):
    """The covariates of a model's transitions.

    Attributes:
        names: The names by which they are selected from a data frame, or None.
        levels: For each covariate, its levels if it is categorical, and otherwise None.
    """

    names: tuple[Hashable, ...] | None
    levels: tuple[tuple[Hashable, ...] | None, ...]

    def get_name(self, index: int) -> Hashable:
        """Return a covariate's name, or else its index."""
        return index if self.names is None else self.names[index]

    def get_levels_by_name(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Return the levels of each categorical covariate, by ``get_name``."""
        return {self.get_name(index): levels for index, levels in enumerate(self.levels) if levels}

    def get_term_counts(self) -> list[int]:
        """Return each covariate's number of terms: 1, or one for each level after the first."""
        return [1 if levels is None else len(levels) - 1 for levels in self.levels]


class ObservationSchema(NamedTuple):
    """The form of one observation.

    Attributes:
        structure: ``"values"`` for a number, a symbol or a vector; ``"features"`` for a CRF's list
            or dict of features; ``"candidates"`` for a lattice's step; ``"evidence"`` for a dynamic
            network's dict of states.
        width: For ``"values"``, the number of values in an observation. None if any number may
            do, as for a user's emission function, or when there is no model yet.
        feature_names: The names by which the columns of a data frame are selected, or None.
        symbols: The named symbols of categorical emissions, with those that mean missing.
        min_width: Where ``width`` is None, the fewest values that an observation may have.
        covariates: The covariates that accompany each observation, or None.
    """

    structure: Literal["values", "features", "candidates", "evidence"] = "values"
    width: int | None = None
    feature_names: tuple[Hashable, ...] | None = None
    symbols: tuple[Hashable, ...] | None = None
    min_width: int = 1
    covariates: CovariateSchema | None = None


UNKNOWN_SCHEMA = ObservationSchema()


class ObservationConverter(Protocol):
    """The part of a model that the container layer uses.

    Attributes:
        observation_ndim: The number of axes of one observation in an array.
    """

    observation_ndim: int

    @property
    def observation_schema(self) -> ObservationSchema:
        """The form of one observation."""

    def convert_observations(self, observations: Any, /) -> Values:
        """Convert one sequence."""

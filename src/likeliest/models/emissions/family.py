"""What an emission family defines, so that it can be saved, fitted and displayed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from likeliest.array_types import FloatArray
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.estimator import Estimator
from likeliest.models.emissions.file_schema import EmissionSchema
from likeliest.observations.schema import Values


class InitializerOptions(NamedTuple):
    """The arguments of ``fit_hmm`` that determine the shapes of the emission parameters."""

    state_count: int
    context_length: int
    component_count: int


class Initializer(ABC):
    """Makes the emissions from which ``fit_hmm`` starts.

    For each restart, ``fit_hmm`` clusters the steps, fits the pooled emissions to the clusters
    with their estimator, and passes the result through ``expand_emissions``.

    Attributes:
        supports_context: Whether ``context_length`` may be above 0.
        feature_names: The columns that it needs, in order, or None if it takes all of them.
    """

    supports_context = False
    feature_names: tuple[str, ...] | None = None

    @abstractmethod
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Emissions:
        """Return emissions in which every state has the same approximate fit to all ``values``."""

    def expand_emissions(
        self, emissions: Any, options: InitializerOptions, random: np.random.Generator
    ) -> Emissions:
        """Convert fitted pooled emissions to the family's class, if they have a simpler one."""
        return emissions

    def compute_sort_keys(self, emissions: Any) -> FloatArray:
        """Return the ``(states,)`` keys that order unlabelled states: the first means."""
        return emissions.means.reshape(emissions.distribution_count, -1)[:, 0]


@dataclass(frozen=True, kw_only=True)
class EmissionFamily:
    """The registry entry of a family.

    Attributes:
        emissions_class: The class that scores and samples observations.
        schema_class: Its representation in the model file.
        format_version: The first model file format that has this schema.
        make_estimator: Returns the estimator for an instance, or is None if there is none.
        initializer: Used by ``fit_hmm``. Every family that has a name needs one.
        displayed_parameters: The array attributes that ``likeliest show`` prints for each state,
            or a function that returns the arrays by name.
        is_symbolic: Whether the fields of an input file are read as symbols, not as numbers.
    """

    emissions_class: type[Emissions]
    schema_class: type[EmissionSchema]
    format_version: int = 2
    make_estimator: Callable[[Any], Estimator[Any, Any]] | None = None
    initializer: Initializer | None = None
    displayed_parameters: tuple[str, ...] | Callable[[Any], dict[str, FloatArray]] = ()
    is_symbolic: bool = False

"""Geometric emissions."""

from typing import Any, Self

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike, NDArray
lazy from scipy import stats

from likeliest.array_types import FloatArray, IntArray
from likeliest.models import validation
from likeliest.models.emissions import counts, transforms
from likeliest.models.emissions.estimator import EmissionUpdate
from likeliest.models.emissions.family import EmissionFamily, Initializer, InitializerOptions
from likeliest.models.emissions.file_schema import EmissionSchema, Numbers
from likeliest.observations.schema import Values


class Geometric(counts.CountEmissions):
    """Geometric counts on 0, 1, 2, ...: the count c has probability ``p * (1 - p) ** c``.

    Args:
        p: The ``(states,)`` success probabilities, each above 0 and at most 1.

    Raises:
        ModelError: A probability is outside that range.

    Example:
        >>> hmm = lk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], lk.Geometric([0.99, 0.01]))
        >>> lk.decode(hmm, [0, 0, 250, 90]).states.tolist()
        [0, 0, 1, 1]
    """

    def __init__(self, p: ArrayLike) -> None:
        self.p = counts.as_success_probabilities(p)
        self._tabulate_scores(self.p == 1)

    def get_arguments(self) -> dict[str, Any]:
        return {"p": self.p}

    @property
    def means(self) -> FloatArray:
        """The mean count of each state."""
        return validation.set_read_only((1 - self.p) / self.p)

    def _get_transforms(self) -> dict[str, transforms.Transform]:
        return {"p": transforms.LOGIT}

    def _make_marginals(self) -> Any:
        return stats.geom(self.p[:, None], loc=-1)

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        return random.geometric(self.p[emission_indices]) - 1

    def _compute_log_probabilities(self, counts: FloatArray) -> FloatArray:
        return np.log(self.p) + counts * np.log1p(-self.p)


class _GeometricSchema(EmissionSchema, tag="geometric"):
    p: Numbers = field(name="p")

    @classmethod
    def from_emissions(cls, emissions: Geometric) -> Self:
        return cls(emissions.p)

    def to_emissions(self) -> Geometric:
        return Geometric(self.p)


class _GeometricEstimator(counts.CountEstimator[Geometric]):
    def update_emissions(
        self,
        emissions: Geometric,
        dataset: counts.CountDataset,
        statistics: counts.CountHistogram,
        smoothing: float,
    ) -> EmissionUpdate:
        means = statistics.estimate_means(emissions.means, smoothing)
        return EmissionUpdate(Geometric(1 / (1 + means)))


class _GeometricInitializer(Initializer):
    def make_pooled_emissions(self, values: Values, options: InitializerOptions) -> Geometric:
        means = counts.estimate_pooled_means(values, 1, options.state_count)
        return Geometric(1 / (1 + means))


FAMILY = EmissionFamily(
    emissions_class=Geometric,
    schema_class=_GeometricSchema,
    format_version=1,
    make_estimator=lambda emissions: _GeometricEstimator(),
    initializer=_GeometricInitializer(),
    displayed_parameters=("means", "p"),
)

"""Emissions given as one frozen SciPy distribution for each state."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from msgspec import field
from numpy.typing import NDArray
lazy from scipy import stats

from likeliest.array_types import FloatArray, IntArray
from likeliest.errors import ModelError
from likeliest.models.emissions.family import EmissionFamily
from likeliest.models.emissions.file_schema import EmissionSchema, Schema
from likeliest.models.emissions.function import ExternalEmissions, check_steps
from likeliest.models.emissions.moments import describe_numbers
from likeliest.models.emissions.presence import PresentObservations, group_by_missing_pattern
from likeliest.observations.conversion import raise_observation_error
from likeliest.observations.schema import ObservationSchema, Values

_NUMERIC_KINDS = "biuf"
# SciPy drops a sample axis of length 1, so each request includes this many discarded draws.
_EXTRA_DRAW_COUNT = 2


def _is_discrete(distribution: Any) -> bool:
    # SciPy's newer classes have both ``logpdf`` and ``logpmf``, whether discrete or not.
    return not hasattr(distribution, "logpdf") or any(
        "Discrete" in cls.__name__ for cls in type(distribution).__mro__
    )


def _get_width(distribution: Any) -> int | None:
    """Return the number of values in an observation, or None if the distribution does not say."""
    if hasattr(distribution, "marginal"):
        return getattr(distribution, "dim", None)
    return 1 if hasattr(distribution, "support") else None


def _copy_distribution(distribution: Any, index: int) -> Any:
    """Validate a distribution. Copy a multivariate one, which refers to the caller's arrays."""
    if not (hasattr(distribution, "logpdf") or hasattr(distribution, "logpmf")):
        raise ModelError(
            f"emissions[{index}] is not a SciPy distribution, but a {type(distribution).__name__}; "
            "for a table of probabilities use Categorical(table)"
        )
    if hasattr(distribution, "support") and np.isnan(distribution.support()).any():
        raise ModelError(f"emissions[{index}] has parameters that are not valid")
    if type(distribution).__name__ == "StandardNormal":
        # SciPy unpickles and copies any ``Normal`` as this class, which ignores mu and sigma.
        return stats.Normal(**getattr(distribution, "_original_parameters", {}))
    is_multivariate = type(distribution).__module__ == "scipy.stats._multivariate"
    return copy.deepcopy(distribution) if is_multivariate else distribution


def _compute_log_probabilities(distributions: Sequence[Any], values: NDArray[Any]) -> FloatArray:
    methods = [item.logpmf if _is_discrete(item) else item.logpdf for item in distributions]
    with np.errstate(all="ignore"):
        return np.stack([np.ravel(method(values)) for method in methods], axis=1)


class Distributions(ExternalEmissions):
    """One frozen SciPy distribution for each state.

    A partly missing vector is scored by the distributions' ``marginal`` method, which the
    multivariate normal and t have. Without that method, it is an ``ObservationError``.
    """

    def __init__(self, distributions: Sequence[Any]) -> None:
        self.distributions = tuple(
            _copy_distribution(distribution, index)
            for index, distribution in enumerate(distributions)
        )
        self.distribution_count = len(self.distributions)
        widths = set(map(_get_width, self.distributions))
        self._width = widths.pop() if len(widths) == 1 else None
        self.dimensions = self._width or 1
        self.observation_ndim = int(self.dimensions > 1)

    @property
    def observation_schema(self) -> ObservationSchema:
        return ObservationSchema(width=self._width)

    def get_arguments(self) -> dict[str, Any]:
        return {"distributions": self.distributions}

    def as_argument(self) -> Any:
        return list(self.distributions)

    def _score_present(self, values: Values, present: PresentObservations) -> FloatArray:
        self._check_observations(values, present)
        if not present.is_partial.any():
            return _compute_log_probabilities(self.distributions, present.values)
        if not all(hasattr(distribution, "marginal") for distribution in self.distributions):
            problem = "is partly missing, but the SciPy distributions have no marginal method"
            check_steps(values, present.steps, ~present.is_partial, problem)
        scores = np.empty((len(present.steps), self.distribution_count))
        for is_missing, indices in group_by_missing_pattern(present.missing_mask):
            dimensions = np.flatnonzero(~is_missing)
            marginals = [
                distribution.marginal(dimensions) if is_missing.any() else distribution
                for distribution in self.distributions
            ]
            rows = present.values[np.ix_(indices, dimensions)]
            scores[indices] = _compute_log_probabilities(marginals, rows)
        return scores

    def _check_observations(self, values: Values, present: PresentObservations) -> None:
        steps = present.steps
        if present.values.dtype.kind not in _NUMERIC_KINDS:
            is_numeric = [np.asarray(values[step]).dtype.kind in _NUMERIC_KINDS for step in steps]
            problem = "is not a number, or a row of numbers of the same length as the others"
            raise_observation_error(values, steps[np.argmin(is_numeric)], problem)
        if self._width is not None and present.values[0].size != self._width:
            # SciPy would broadcast one value to all dimensions, or read several steps as one row.
            raise_observation_error(values, steps[0], f"is not {describe_numbers(self._width)}")
        if all(_is_discrete(item) and hasattr(item, "support") for item in self.distributions):
            min_count = min(0, *(item.support()[0] for item in self.distributions))
            counts = present.values.astype(np.float64)
            check_steps(values, steps, (counts >= min_count) & (counts % 1 == 0), "is not a count")

    def sample_observations(
        self, emission_indices: IntArray, random: np.random.Generator
    ) -> NDArray[Any]:
        counts = np.bincount(emission_indices, minlength=self.distribution_count).tolist()
        samples = []
        for distribution, count in zip(self.distributions, counts, strict=True):
            if hasattr(distribution, "rvs"):
                draws = distribution.rvs(count + _EXTRA_DRAW_COUNT, random_state=random)
            else:
                draws = distribution.sample(count + _EXTRA_DRAW_COUNT, rng=random)
            samples.append(draws[_EXTRA_DRAW_COUNT:])
        return np.concatenate(samples)[np.argsort(np.argsort(emission_indices, kind="stable"))]


def _get_scipy_family(name: str) -> Any:
    scipy_family = vars(stats).get(name)
    if not isinstance(scipy_family, stats.rv_continuous | stats.rv_discrete):
        raise ModelError(
            f"{name!r} is not one of the named univariate distributions of scipy.stats"
        )
    return scipy_family


class _DistributionSchema(Schema):
    name: str = field(name="name")
    parameters: dict[str, float] = field(name="parameters")

    @classmethod
    def from_distribution(cls, distribution: Any) -> Self:
        generator = getattr(distribution, "dist", distribution)
        scipy_family = _get_scipy_family(getattr(generator, "name", type(generator).__name__))
        name = scipy_family.name
        if type(generator) is not type(scipy_family):
            raise ModelError(f"cannot save a distribution named {name!r} that is not SciPy's")
        names = [*(scipy_family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        # An unfrozen distribution, such as ``stats.norm``, has the default parameters.
        parameters = dict(zip(names, getattr(distribution, "args", ()), strict=False))
        parameters |= getattr(distribution, "kwds", {})
        for key, value in parameters.items():
            if np.ndim(value) or not np.isfinite(value):
                raise ModelError(
                    f"cannot save {name}: {key} must be one finite number, not {value}"
                )
        return cls(name, {key: float(value) for key, value in parameters.items()})

    def to_distribution(self) -> Any:
        try:
            return _get_scipy_family(self.name)(**self.parameters)
        except TypeError:
            raise ModelError(
                f"scipy.stats.{self.name} does not take the parameters {list(self.parameters)}"
            ) from None


class _SciPySchema(EmissionSchema, tag="scipy"):
    distributions: list[_DistributionSchema] = field(name="distributions")

    @classmethod
    def from_emissions(cls, emissions: Distributions) -> Self:
        return cls(list(map(_DistributionSchema.from_distribution, emissions.distributions)))

    def to_emissions(self) -> Distributions:
        return Distributions([schema.to_distribution() for schema in self.distributions])


FAMILY = EmissionFamily(emissions_class=Distributions, schema_class=_SciPySchema, format_version=1)

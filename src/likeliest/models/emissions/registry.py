"""The table of emission families.

To add a family, write a module that defines an ``EmissionFamily``, and list it here. Modules are
imported on first use, so that the command line can list the names without importing Numba.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from likeliest.array_types import FloatArray
    from likeliest.models.emissions.base import Emissions
    from likeliest.models.emissions.estimator import Estimator
    from likeliest.models.emissions.family import EmissionFamily, Initializer

# The location of each family, by the name that ``fit_hmm`` and ``likeliest fit`` take.
NAMED_FAMILIES = {
    "gaussian": "likeliest.models.emissions.gaussian:DIAGONAL_FAMILY",
    "full-gaussian": "likeliest.models.emissions.gaussian:FULL_FAMILY",
    "mixture": "likeliest.models.emissions.gaussian_mixture:FAMILY",
    "poisson": "likeliest.models.emissions.poisson:FAMILY",
    "geometric": "likeliest.models.emissions.geometric:FAMILY",
    "negative-binomial": "likeliest.models.emissions.negative_binomial:FAMILY",
    "categorical": "likeliest.models.emissions.categorical:FAMILY",
    "bernoulli": "likeliest.models.emissions.bernoulli:FAMILY",
    "multinomial": "likeliest.models.emissions.multinomial:FAMILY",
    "gamma": "likeliest.models.emissions.gamma:FAMILY",
    "log-normal": "likeliest.models.emissions.log_normal:FAMILY",
    "exponential": "likeliest.models.emissions.exponential:FAMILY",
    "student-t": "likeliest.models.emissions.student_t:FAMILY",
    "von-mises": "likeliest.models.emissions.von_mises:FAMILY",
    "autoregressive": "likeliest.models.emissions.autoregressive:FAMILY",
    "tied-gaussian": "likeliest.models.emissions.tied_gaussian:FAMILY",
    "spherical-gaussian": "likeliest.models.emissions.gaussian:SPHERICAL_FAMILY",
}
# The locations of the families that no name selects, because the user supplies their parts.
UNNAMED_FAMILIES = (
    "likeliest.models.emissions.independent_family:FAMILY",
    "likeliest.models.emissions.scipy_distributions:FAMILY",
)

_resolve_location = cache(pkgutil.resolve_name)


def get_family_names() -> tuple[str, ...]:
    """Return the names that ``fit_hmm(emissions=)`` and ``likeliest fit --emissions`` accept."""
    return tuple(NAMED_FAMILIES)


def get_family(name: str) -> EmissionFamily:
    """Return the family that has this name, or raise ``ValueError``."""
    if name not in get_family_names():
        raise ValueError(f"emissions must be one of {get_family_names()}, not {name!r}")
    return _resolve_location(NAMED_FAMILIES[name])


def get_initializer(emissions: str | Mapping[Any, str]) -> Initializer:
    """Return the initializer for a family's name, or for a mapping from columns to such names."""
    if isinstance(emissions, Mapping):
        location = "likeliest.models.emissions.independent_family:IndependentInitializer"
        return _resolve_location(location)(emissions)
    initializer = get_family(emissions).initializer
    assert initializer is not None, "every named family has an initializer"
    return initializer


def iterate_families() -> Iterator[EmissionFamily]:
    """Yield every family, importing each module when it is reached."""
    return map(_resolve_location, (*NAMED_FAMILIES.values(), *UNNAMED_FAMILIES))


def find_family(emissions: Emissions) -> EmissionFamily | None:
    """Return the first family of exactly this class: a subclass may score differently."""
    families = (
        family for family in iterate_families() if family.emissions_class is type(emissions)
    )
    return next(families, None)


def make_estimator(emissions: Emissions) -> Estimator[Any, Any]:
    """Return the estimator of the emissions' family, or else one that leaves them unchanged."""
    family = find_family(emissions)
    if family is None or family.make_estimator is None:
        return _resolve_location("likeliest.models.emissions.estimator:FixedEstimator")()
    return family.make_estimator(emissions)


def get_displayed_parameters(emissions: Emissions) -> dict[str, FloatArray]:
    """Return the arrays that ``likeliest show`` prints, each with a row for each distribution."""
    family = find_family(emissions)
    names = () if family is None else family.displayed_parameters
    if callable(names):
        return names(emissions)
    arrays = {name: getattr(emissions, name) for name in names}
    return {name: array for name, array in arrays.items() if array is not None and array.ndim}

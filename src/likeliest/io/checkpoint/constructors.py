"""Construction of objects from a public class name and plain data.

A name from a file is only ever looked up in a fixed table, and the arguments go through the public
constructor, which validates them.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
lazy from scipy import sparse, stats

from likeliest.decoding.methods import FIXED_LAG_METHODS, Beam
from likeliest.errors import ModelError
from likeliest.io.model_file.document import MODEL_CLASSES
from likeliest.models.emissions.registry import iterate_families
from likeliest.models.logit import LogitTransitions
from likeliest.models.transitions import HigherOrder, Varying

PUBLIC_CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        *MODEL_CLASSES,
        *(family.emissions_class for family in iterate_families()),
        *FIXED_LAG_METHODS.values(),
        Beam,
        HigherOrder,
        LogitTransitions,
        Varying,
    )
}
"""The immutable classes, whose ``get_arguments`` defines an instance."""

# The attributes of each frozen multivariate distribution that are also its parameters.
_MULTIVARIATE_PARAMETERS = {
    "dirichlet": ("alpha",),
    "multinomial": ("n", "p"),
    "multivariate_normal": ("mean", "cov", "allow_singular"),
    "multivariate_t": ("loc", "shape", "df", "allow_singular"),
}
_DISTRIBUTION_CLASS_NAMES = frozenset({"Binomial", "Logistic", "Normal", "Uniform"})

type DistributionCall = tuple[str, tuple[Any, ...] | None, dict[str, Any]]
"""A name in ``scipy.stats``, its positional arguments (None if unfrozen), and its keywords."""


def construct_object(class_name: str, arguments: Mapping[str, Any]) -> Any:
    """Construct an instance of one of ``PUBLIC_CLASSES``."""
    if class_name not in PUBLIC_CLASSES:
        raise ModelError(f"this release has no class {class_name!r}; upgrade likeliest")
    return PUBLIC_CLASSES[class_name](**arguments)


def construct_scalar(dtype: np.dtype[Any], content: bytes) -> Any:
    """Construct a NumPy scalar from its bytes. NumPy refuses a ``dtype`` that holds pointers."""
    return np.frombuffer(content, dtype)[0] if dtype.itemsize else dtype.type()


def construct_sparse_matrix(values: Any, rows: Any, columns: Any, shape: Any) -> Any:
    """Construct a matrix from its entries. SciPy checks the indices, and keeps explicit zeros."""
    return sparse.coo_array((values, (rows, columns)), tuple(shape))


def expand_offsets(offsets: Any, entry_count: int) -> Any:
    """Return the row of each entry of a compressed sparse layout with these row offsets."""
    if offsets[0] != 0 or offsets[-1] != entry_count or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"sparse offsets must increase from 0 to {entry_count}")
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _get_univariate_family(name: Any) -> Any:
    family = vars(stats).get(name)
    return family if isinstance(family, stats.rv_continuous | stats.rv_discrete) else None


def construct_distribution(
    name: str, arguments: tuple[Any, ...] | None, keywords: Mapping[str, Any]
) -> Any:
    """Construct the SciPy distribution that ``describe_distribution`` described."""
    family = _get_univariate_family(name)
    if name in _MULTIVARIATE_PARAMETERS or name in _DISTRIBUTION_CLASS_NAMES:
        family = getattr(stats, name)
    if family is None:
        raise ModelError(f"{name!r} is not a supported distribution of scipy.stats")
    return family if arguments is None else family(*arguments, **keywords)


def describe_distribution(
    distribution: Any,
    get_class_name: Callable[[Any], str],
    get_attribute: Callable[[Any, str], Any],
    get_value: Callable[[Any], Any],
) -> DistributionCall | None:
    """Return the call that constructs a SciPy distribution, or None if there is no such call.

    The three functions let ``distribution`` be either a live object or a record from a pickle.

    Args:
        distribution: The object to describe.
        get_class_name: Returns the qualified name of an object's class.
        get_attribute: Returns an attribute of an object.
        get_value: Turns an attribute into a usable value.
    """
    module, _, name = get_class_name(distribution).rpartition(".")
    if not module.startswith("scipy.stats."):
        return None
    if name in {"rv_continuous_frozen", "rv_discrete_frozen"}:
        generator = get_attribute(distribution, "dist")
        unfrozen = describe_distribution(generator, get_class_name, get_attribute, get_value)
        arguments = get_value(get_attribute(distribution, "args"))
        keywords = get_value(get_attribute(distribution, "kwds"))
        return None if unfrozen is None else (unfrozen[0], tuple(arguments), keywords)
    if name.endswith("_gen") and module != "scipy.stats._multivariate":
        family_name = get_attribute(distribution, "name")
        is_named = type(_get_univariate_family(family_name)).__name__ == name
        return (family_name, None, {}) if is_named else None
    if name.removeprefix("Standard") in _DISTRIBUTION_CLASS_NAMES:
        keywords = get_value(get_attribute(distribution, "_original_parameters"))
        return name.removeprefix("Standard"), (), keywords
    family_name = name.removesuffix("_frozen")
    if family_name not in _MULTIVARIATE_PARAMETERS:
        return None
    keywords = {}
    for parameter in _MULTIVARIATE_PARAMETERS[family_name]:
        if parameter == "cov":
            covariance = get_attribute(distribution, "cov_object")
            if not get_class_name(covariance).endswith(".CovViaPSD"):
                return None  # Another factorization would round differently.
            keywords[parameter] = get_value(get_attribute(covariance, "_covariance"))
        else:
            keywords[parameter] = get_value(get_attribute(distribution, parameter))
    return family_name, (), keywords

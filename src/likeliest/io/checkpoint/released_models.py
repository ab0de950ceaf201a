"""Migration of the models in pickles of commit e5f593a, which hold internal attributes.

The attribute names in this module are those of that commit, and must never be renamed.
"""

from typing import Any

from likeliest.io.checkpoint import constructors
from likeliest.io.checkpoint.converter import Builder, Converter
from likeliest.io.checkpoint.records import Record
from likeliest.models.emissions.function import Function
from likeliest.models.transitions import HigherOrder, Varying
from likeliest.networks.network import Network

# The classes that stored each constructor argument in an attribute of the same name.
_ARGUMENT_NAMES = {
    "decoders.methods.Beam": "k",
    "decoders.methods.PeekReset": "latency",
    "decoders.methods.PeekSearch": "latency discount beams",
    "decoders.methods.RandomizedPeekSearch": "latency seed",
    "decoders.methods.Steered": "latency",
    "models.emissions.categorical.Categorical": "probabilities symbols unseen missing weights",
    "models.emissions.counts.Geometric": "p",
    "models.emissions.counts.NegativeBinomial": "n p",
    "models.emissions.counts.Poisson": "rates",
    "models.emissions.custom.Distributions": "distributions",
    "models.emissions.gaussian.Gaussian": "means variances",
    "models.emissions.gaussian.GaussianMixture": "weights means variances",
    "models.lattice.Lattice": "",
    "models.transitions.HigherOrder": "table",
    "models.transitions.Varying": "matrices",
    "networks.dynamic.DynamicNetwork": "first two_slices suffixes",
}
_EDGES_NAME = "likeliest.kernels.layouts.Edges"


def _build_from_attributes(record: Record, converter: Converter) -> Any:
    names = _ARGUMENT_NAMES[record.name.removeprefix("likeliest.")].split()
    arguments = converter.convert_attributes(record, *names)
    return constructors.construct_object(record.class_name, arguments)


def _build_function(record: Record, converter: Converter) -> Function:
    return Function(*converter.convert_attributes(record, "function", "size").values())


def _build_network(record: Record, converter: Converter) -> Network:
    attributes = converter.convert_attributes(
        record, "_states", "_parents", "_tables", "_titles", "weights", "potentials"
    )
    return Network(**{name.lstrip("_"): value for name, value in attributes.items()})


def _convert_table(table: Any, order: int, converter: Converter) -> Any:
    """Convert one step's transitions, which are an edge list or an array."""
    if table.name == _EDGES_NAME:
        size, sources, targets, weights = converter.convert(table.arguments)
        return constructors.construct_sparse_matrix(weights, sources, targets, (size, size))
    array = converter.convert(table)
    return array if order == 1 else HigherOrder(array)


def _convert_chain_arguments(record: Record, converter: Converter) -> dict[str, Any]:
    """Return the arguments that HMMs, chains, CRFs and MEMMs have in common."""
    attributes = record.attributes
    starts = converter.convert(attributes["starts"])
    order = len(starts)
    tables = attributes["tables"]
    if not attributes["varying"]:
        transitions = _convert_table(tables, order, converter)
    elif isinstance(tables, list):
        transitions = Varying([_convert_table(table, order, converter) for table in tables])
    else:
        transitions = Varying(converter.convert(tables))
    arguments = {"start": starts[0] if order == 1 else starts, "transitions": transitions}
    return arguments | converter.convert_attributes(record, "end", "states")


def _build_markov_model(record: Record, converter: Converter) -> Any:
    arguments = _convert_chain_arguments(record, converter)
    arguments |= converter.convert_attributes(record, "columns")
    if record.class_name == "HMM":
        arguments |= converter.convert_attributes(record, "emissions")
    return constructors.construct_object(record.class_name, arguments)


def _build_conditional_model(record: Record, converter: Converter) -> Any:
    attributes = record.attributes
    features = converter.convert(attributes["features"])
    offsets, states, values = converter.convert(attributes["weights"].arguments)
    rows = constructors.expand_offsets(offsets, len(values))
    shape = (len(features), attributes["size"])
    weights = constructors.construct_sparse_matrix(values, rows, states, shape)
    arguments = _convert_chain_arguments(record, converter)
    arguments |= {"weights": weights, "features": features}
    return constructors.construct_object(record.class_name, arguments)


MODEL_BUILDERS: dict[str, Builder] = {
    **dict.fromkeys(_ARGUMENT_NAMES, _build_from_attributes),
    "models.conditional.CRF": _build_conditional_model,
    "models.conditional.MEMM": _build_conditional_model,
    "models.emissions.custom.Function": _build_function,
    "models.markov.Chain": _build_markov_model,
    "models.markov.HMM": _build_markov_model,
    "networks.network.Network": _build_network,
}
"""The builders, by qualified name within the package."""

"""Transitions in the model file: dense, sparse, higher-order, varying or by covariates."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec import field
lazy from scipy.sparse import coo_array

from likeliest.errors import ModelError
from likeliest.io.model_file.values import to_json_value
from likeliest.models import validation
from likeliest.models.emissions.file_schema import Name, Numbers, Schema, TaggedSchema
from likeliest.models.logit import LogitTransitions
from likeliest.models.transitions import HigherOrder, Varying


class SparseSchema(TaggedSchema, tag="sparse"):
    """Each entry is a source, a target and a weight. An integer is always a state's index."""

    entries: list[tuple[int | str, int | str, float | Literal["-inf"]]] = field(name="moves")


class HigherOrderSchema(TaggedSchema, tag="higher-order"):
    table: Numbers = field(name="table")


class VaryingSchema(TaggedSchema, tag="varying"):
    matrices: list[Numbers | SparseSchema | HigherOrderSchema] = field(name="matrices")
    is_shared: bool = field(name="shared", default=False)


class LevelsSchema(Schema):
    """The levels of the categorical covariate that has this name, or else this index."""

    covariate: Name = field(name="covariate")
    levels: list[Name] = field(name="levels")


class LogitSchema(TaggedSchema, tag="logit"):
    intercepts: Numbers = field(name="intercepts")
    coefficients: Numbers = field(name="coefficients")
    covariate_names: list[Name] | None = field(name="covariate_names", default=None)
    categorical: list[LevelsSchema] = field(name="categorical", default=[])


type TransitionsSchema = Numbers | SparseSchema | HigherOrderSchema | VaryingSchema | LogitSchema


def encode_transitions(transitions: Any) -> TransitionsSchema:
    """Describe the ``transitions`` attribute of a model."""
    if isinstance(transitions, HigherOrder):
        return HigherOrderSchema(to_json_value(transitions.table))
    if isinstance(transitions, LogitTransitions):
        return LogitSchema(
            to_json_value(transitions.intercepts),
            to_json_value(transitions.coefficients),
            to_json_value(transitions.covariate_names),
            [
                LevelsSchema(to_json_value(name), to_json_value(levels))
                for name, levels in transitions.levels.items()
            ],
        )
    if isinstance(transitions, Varying):
        if callable(transitions.matrices):
            raise ModelError("a function cannot be saved; give Varying its matrices in a list")
        return VaryingSchema(
            list(map(encode_transitions, transitions.matrices)), transitions.shared
        )
    if isinstance(transitions, np.ndarray):
        return to_json_value(transitions)
    matrix = transitions.tocoo()
    columns = map(to_json_value, (matrix.row, matrix.col, matrix.data))
    return SparseSchema(list(zip(*columns, strict=True)))


def decode_transitions(
    schema: TransitionsSchema, state_count: int, state_names: Sequence[Name] | None
) -> Any:
    """Return the ``transitions`` argument that ``schema`` describes."""
    if isinstance(schema, HigherOrderSchema):
        return HigherOrder(schema.table)
    if isinstance(schema, LogitSchema):
        validation.as_unique_names(
            (item.covariate for item in schema.categorical), None, "categorical"
        )
        levels = {item.covariate: item.levels for item in schema.categorical}
        return LogitTransitions(
            schema.intercepts, schema.coefficients, schema.covariate_names, levels=levels
        )
    if isinstance(schema, VaryingSchema):
        matrices = [decode_transitions(item, state_count, state_names) for item in schema.matrices]
        return Varying(matrices, shared=schema.is_shared)
    if isinstance(schema, SparseSchema):
        return _decode_sparse_matrix(schema, state_count, state_names)
    return schema


def _decode_sparse_matrix(
    schema: SparseSchema, state_count: int, state_names: Sequence[Name] | None
) -> Any:
    if state_names:
        validation.check_shape((len(state_names),), (state_count,), "states")
    index_by_state: dict[Any, int] = {name: index for index, name in enumerate(state_names or ())}
    index_by_state |= {index: index for index in range(state_count)}
    try:
        pairs = [
            (index_by_state[source], index_by_state[target]) for source, target, _ in schema.entries
        ]
    except KeyError as error:
        raise ModelError(f'"moves" names {error}, which is not a state') from None
    for (source, target), count in Counter(pairs).most_common(1):
        if count > 1:
            raise ModelError(
                f'"moves" lists the transition from state {source} to {target} {count} times'
            )
    weights = np.array([weight for _, _, weight in schema.entries], np.float64)
    sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
    return coo_array((weights, (sources, targets)), (state_count, state_count))

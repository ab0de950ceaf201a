"""The schemas of Bayesian networks and dynamic networks."""

from typing import Self

from msgspec import field

from likeliest.io.model_file.schema import ModelSchema
from likeliest.io.model_file.values import to_json_value
from likeliest.models import validation
from likeliest.models.emissions.file_schema import Name, Numbers, Schema
from likeliest.networks.dynamic import DynamicNetwork
from likeliest.networks.network import Network


class _VariableSchema(Schema, kw_only=True):
    name: Name = field(name="name")
    display_name: str = field(name="title", default="")
    state_names: list[Name] = field(name="states")
    parents: list[Name] = field(name="parents", default_factory=list)
    table: Numbers | None = field(name="table", default=None)


class _PotentialSchema(Schema):
    scope: list[Name] = field(name="variables")
    table: Numbers | float = field(name="table")


class NetworkSchema(ModelSchema, tag="network", kw_only=True):
    description: str = field(name="description", default="")
    is_unnormalized: bool = field(name="weights", default=False)
    variables: list[_VariableSchema] = field(name="variables")
    potentials: list[_PotentialSchema] = field(name="potentials", default_factory=list)

    @classmethod
    def from_model(cls, model: Network, description: str = "") -> Self:
        variables = [
            _VariableSchema(
                name=name,
                display_name=model.titles.get(name, ""),
                state_names=to_json_value(model.states[name]),
                parents=to_json_value(model.parents[name]),
                table=to_json_value(model.tables[name]),
            )
            for name in to_json_value(model.variables)
        ]
        potentials = [
            _PotentialSchema(to_json_value(scope), to_json_value(table))
            for scope, table in model.potentials
        ]
        return cls(
            description=description,
            is_unnormalized=model.weights,
            variables=variables,
            potentials=potentials,
        )

    def to_model(self) -> Network:
        variables = self.variables
        validation.as_unique_names((variable.name for variable in variables), None, "variables")
        tables = {item.name: item.table for item in variables if item.table is not None}
        return Network(
            {variable.name: variable.state_names for variable in variables},
            {variable.name: variable.parents for variable in variables},
            tables or None,
            weights=self.is_unnormalized,
            potentials=[(potential.scope, potential.table) for potential in self.potentials],
            titles={item.name: item.display_name for item in variables if item.display_name},
        )


class DynamicNetworkSchema(ModelSchema, tag="dynamic-network", kw_only=True):
    description: str = field(name="description", default="")
    suffixes: tuple[str, str] | None = field(name="suffixes", default=None)
    first_slice: NetworkSchema | None = field(name="first", default=None)
    two_slices: NetworkSchema = field(name="two_slices")

    @classmethod
    def from_model(cls, model: DynamicNetwork, description: str) -> Self:
        return cls(
            description=description,
            suffixes=model.suffixes,
            first_slice=NetworkSchema.from_model(model.first),
            two_slices=NetworkSchema.from_model(model.two_slices),
        )

    def to_model(self) -> DynamicNetwork:
        first_slice = None if self.first_slice is None else self.first_slice.to_model()
        return DynamicNetwork(first_slice, self.two_slices.to_model(), self.suffixes)

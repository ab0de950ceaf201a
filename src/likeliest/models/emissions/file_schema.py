"""The base classes of the model file's schemas, which emission families extend.

Every field pins its JSON key with ``field(name=...)``, so renaming an attribute changes no file.
"""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec

from likeliest.errors import ModelError
from likeliest.models.emissions import registry
from likeliest.models.emissions.base import Emissions

if TYPE_CHECKING:
    from likeliest.models.emissions.family import EmissionFamily

    type Numbers = Any
else:
    # Nested lists, which the constructors validate. For writing, a field may hold an array.
    type Numbers = list[Any]

type Name = str | int | float | bool


class Schema(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A JSON object. An unknown key is an error, and a default value is not written."""


class TaggedSchema(Schema, tag_field="kind"):
    """A JSON object whose key ``"kind"`` holds the ``tag`` of its class."""


class EmissionSchema(TaggedSchema):
    """The value of an HMM's key ``"emissions"``. A subclass overrides both methods.

    msgspec's metaclass does not allow abstract methods.
    """

    @classmethod
    def from_emissions(cls, emissions: Any) -> Self:
        """Describe emissions. A field may hold an array or a tuple of names in place of a list."""
        raise NotImplementedError

    def to_emissions(self) -> Emissions:
        """Construct the emissions that this object describes."""
        raise NotImplementedError


class ArgumentSchema(EmissionSchema):
    """A schema whose attributes are named after the arguments of ``emissions_class``."""

    emissions_class: ClassVar[type[Emissions]]

    @classmethod
    def from_emissions(cls, emissions: Emissions) -> Self:
        return cls(**emissions.get_arguments())

    def to_emissions(self) -> Emissions:
        return self.emissions_class(**msgspec.structs.asdict(self))


def describe_emissions(emissions: Emissions) -> EmissionSchema:
    """Return the schema object of ``emissions``, or raise ``ModelError`` if they have none."""
    family = registry.find_family(emissions)
    if family is None:
        raise ModelError(
            f"cannot save {type(emissions).__name__} emissions, because a model file holds no code"
        )
    return family.schema_class.from_emissions(emissions)


def find_stored_family(json_object: dict[str, Any]) -> EmissionFamily:
    """Return the family that the object's key ``"kind"`` names."""
    kind = json_object.get("kind")
    known_kinds = []
    for family in registry.iterate_families():
        known_kinds.append(family.schema_class.__struct_config__.tag)
        if kind == known_kinds[-1]:
            return family
    names = ", ".join(map(repr, dict.fromkeys(known_kinds)))
    raise ModelError(f'the "kind" of the emissions must be one of {names}, not {kind!r}')


def decode_emissions(json_object: dict[str, Any]) -> Emissions:
    """Construct the emissions that a JSON object describes."""
    try:
        schema = msgspec.convert(json_object, find_stored_family(json_object).schema_class)
    except msgspec.ValidationError as error:
        raise ModelError(f"emissions: {error}") from None
    return schema.to_emissions()

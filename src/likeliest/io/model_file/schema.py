"""The base of the schemas that describe a complete model."""

from typing import Any, Self

from likeliest.models.emissions.file_schema import TaggedSchema


class ModelSchema(TaggedSchema):
    """The top-level object of a model file, without its version.

    A subclass overrides ``from_model`` and ``to_model``; msgspec allows no abstract methods.
    """

    @classmethod
    def from_model(cls, model: Any, description: str) -> Self:
        """Describe a model. Every field of the result is a JSON value or another schema."""
        raise NotImplementedError

    def to_model(self) -> Any:
        """Construct the model that this object describes."""
        raise NotImplementedError

    def get_format_version(self) -> int:
        """Return the lowest format version that has every key that this object uses."""
        return 1

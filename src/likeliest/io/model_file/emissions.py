"""Emissions in the model file. The schema of each family comes from the registry."""

from typing import Any

import msgspec

from likeliest.io.model_file.values import to_json_value
from likeliest.models.emissions.base import Emissions
from likeliest.models.emissions.file_schema import (
    decode_emissions,
    describe_emissions,
    find_stored_family,
)

__all__ = ["decode_emissions", "encode_emissions", "find_stored_family"]


def encode_emissions(emissions: Emissions) -> dict[str, Any]:
    """Return the JSON object that describes ``emissions``."""
    return msgspec.to_builtins(to_json_value(describe_emissions(emissions)))

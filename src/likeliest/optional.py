"""Imports of optional dependencies, with one form of message for a missing package."""

import importlib
from typing import Any


def import_optional(module_name: str, purpose: str, requirement: str | None = None) -> Any:
    """Import a module that ``purpose``, such as ``"plotting"``, needs.

    Args:
        module_name: The module to import.
        purpose: What needs it, as the subject of the error message.
        requirement: What to pass to pip, if that differs from the module's top-level package.

    Raises:
        ImportError: The package is not installed. The message says how to install it.
    """
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        requirement = requirement or module_name.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {error.name}, which is not installed: pip install '{requirement}'",
            name=error.name,
        ) from None

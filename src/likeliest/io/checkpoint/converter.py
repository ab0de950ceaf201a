"""Conversion of the records of a pickle into objects, through an allowlist of builders."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from likeliest.errors import ModelError
from likeliest.immutable import Immutable
from likeliest.io.checkpoint.records import Record

type Builder = Callable[[Record, Converter], Any]
"""Constructs the object of a record, converting only the parts of it that it needs."""

_PACKAGE_NAME = "likeliest"


def make_untrusted_error(name: str) -> ModelError:
    """Make the error for a class or function that is not in the allowlist."""
    return ModelError(
        f"the pickle refers to {name}, and loading that could run code; "
        "if you trust the file, use lk.load(path, trusted=True)"
    )


class Converter:
    """Converts each record at most once, so shared objects stay shared.

    A record that no builder asks for, such as a cache, is never converted.

    Args:
        find_builder: Returns the builder for a record, or None if it is not in the allowlist.
        trusted: Whether to import and call what has no builder, as ``pickle.load`` does.
    """

    def __init__(
        self, find_builder: Callable[[Record, bool], Builder | None], *, trusted: bool
    ) -> None:
        self._find_builder = find_builder
        self._is_trusted = trusted
        # Each entry keeps its source alive, so that no other object can reuse the id.
        self._results: dict[int, tuple[Any, Any]] = {}

    def convert(self, value: Any) -> Any:
        """Return ``value`` with every record in it replaced by its object."""
        if not isinstance(value, Record | type | list | dict | tuple | set | frozenset):
            return value
        if id(value) in self._results:
            return self._results[id(value)][1]
        result: Any
        if isinstance(value, list):
            result = self._store_result(value, [])  # Stored first, since it may contain itself.
            result.extend(map(self.convert, value))
        elif isinstance(value, dict):
            result = self._store_result(value, {})
            result.update((self.convert(key), self.convert(item)) for key, item in value.items())
        elif isinstance(value, Record):
            builder = self._find_builder(value, self._is_trusted)
            result = self._run_instructions(value) if builder is None else builder(value, self)
        elif isinstance(value, type):
            result = self._import_global(value)
        else:
            result = type(value)(map(self.convert, value))
        return self._store_result(value, result)

    def convert_attributes(self, record: Record, *names: str) -> dict[str, Any]:
        """Convert the named attributes of a record."""
        attributes = record.attributes
        return {name: self.convert(attributes[name]) for name in names}

    def _store_result(self, source: Any, result: Any) -> Any:
        self._results[id(source)] = source, result
        return result

    def _import_global(self, reference: type[Record]) -> Any:
        if not self._is_trusted:
            raise make_untrusted_error(reference.name)
        if reference.name.startswith(f"{_PACKAGE_NAME}."):  # A public name may have moved.
            package = importlib.import_module(_PACKAGE_NAME)
            if (name := reference.name.rpartition(".")[2]) in package.__all__:
                return getattr(package, name)
        try:
            return reference.import_global()
        except (ImportError, AttributeError) as error:
            raise ModelError(f"cannot import {reference.name} for the pickle: {error}") from error

    def _run_instructions(self, record: Record) -> Any:
        """Construct an object as ``object.__reduce__`` specifies. An untrusted callee raises."""
        callee = self.convert(record.callee)
        arguments = self.convert(record.arguments)
        if record.is_call:
            instance = callee(*arguments)
        else:
            instance = callee.__new__(callee, *arguments, **self.convert(record.keywords))
        self._store_result(record, instance)
        for item in record.items:
            instance.append(self.convert(item))
        for key, item in record.pairs:
            instance[self.convert(key)] = self.convert(item)
        if isinstance(instance, Immutable) and record.state:
            raise ModelError(
                f"this {record.class_name} was pickled by an earlier release, and subclasses of "
                "models cannot be migrated; save it with lk.save in that release"
            )
        if record.state is not None:
            _set_state(instance, self.convert(record.state))
        return instance


def _set_state(instance: Any, state: Any) -> None:
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
        return
    slot_attributes: Mapping[str, Any] = {}
    if isinstance(state, tuple):
        state, slot_attributes = state
    if state:
        vars(instance).update(state)
    for name, value in slot_attributes.items():
        setattr(instance, name, value)

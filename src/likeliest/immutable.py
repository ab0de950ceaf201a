"""The base of models and their parts: objects that never change and are defined by their arguments.

A pickle names ``restore_object`` and a public class name, and no internal module or attribute. It
therefore opens in later releases, so the function's name and location are fixed.
"""

import importlib
from abc import ABCMeta, abstractmethod
from typing import Any, Self
lazy import inspect

STATE_VERSION = 1


class _FreezingMeta(ABCMeta):
    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        instance = super().__call__(*arguments, **keywords)
        vars(instance)["_is_frozen"] = True
        return instance

    @property
    def __signature__(cls) -> inspect.Signature:
        # Without this, ``help`` and editors would show the signature of ``__call__``.
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        return signature.replace(parameters=list(signature.parameters.values())[1:])


class Immutable(metaclass=_FreezingMeta):
    """Attributes can be assigned only until the constructor returns; ``cached_property`` works."""

    _is_frozen = False

    @abstractmethod
    def get_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments from which the constructor builds an equal object."""

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_frozen:
            self._reject_change(name)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        self._reject_change(name)

    def _reject_change(self, name: str) -> None:
        class_name = type(self).__name__
        raise AttributeError(
            f"cannot change {class_name}.{name}: the object is immutable; "
            f"construct a new {class_name} with the new value"
        )

    def __replace__(self, **changes: Any) -> Self:
        """Construct a copy with some arguments changed; ``copy.replace`` calls this."""
        return type(self)(**self.get_arguments() | changes)

    def __reduce__(self) -> tuple[Any, ...]:
        cls = type(self)
        is_public = getattr(importlib.import_module(__package__), cls.__name__, None) is cls
        class_reference = cls.__name__ if is_public else cls
        return restore_object, (STATE_VERSION, class_reference, self.get_arguments())

    def __setstate__(self, state: Any) -> None:
        # ``__reduce__`` gives no state, so this is an older pickle of internal attributes. By
        # default they would be assigned without an error, and the object would be unusable.
        if state:
            raise ValueError(
                f"this {type(self).__name__} was pickled by an earlier release of likeliest; "
                "open the file with lk.load(path) instead of pickle.load, which works for "
                "likeliest's own model classes but not for subclasses of them"
            )


def restore_object(version: int, class_reference: str | type, arguments: dict[str, Any]) -> Any:
    """Construct a pickled object from its class, or that class's public name, and its arguments."""
    if version > STATE_VERSION:
        raise ValueError(
            f"the pickle has state version {version}, but this release of likeliest reads "
            f"versions up to {STATE_VERSION}; upgrade likeliest"
        )
    if isinstance(class_reference, str):
        return getattr(importlib.import_module(__package__), class_reference)(**arguments)
    return class_reference(**arguments)

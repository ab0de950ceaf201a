"""Parsing of a pickle into inert records, without importing or calling anything that it names.

Every global in the pickle becomes a new, empty subclass of ``Record``. Calling or instantiating
one only stores the arguments, and the pickle's later instructions only add to the record.
"""

import io
import pickle
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, Self

# Protocol 2 uses the module names of Python 2.
_MODULE_ALIASES = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class Record:
    """The instructions that a pickle gives for constructing one object.

    Attributes:
        name: The qualified name of the class or function, such as ``"collections.deque"``.
        import_global: Imports that class or function, which can run code.
        callee: What is called: the record's class, or another record whose result is callable.
        is_call: Whether to call ``callee``, and not only its ``__new__``.
        state: The argument of ``__setstate__``, or None.
        items: The values to append.
        pairs: The keys and values to assign.
    """

    name: ClassVar[str]
    import_global: ClassVar[Callable[[], Any]]
    callee: type[Record] | Record
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    is_call: bool
    state: Any
    items: list[Any]
    pairs: list[tuple[Any, Any]]

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Self:
        record = super().__new__(cls)
        record.callee = cls
        record.arguments = arguments
        record.keywords = keywords
        record.is_call = False
        record.state = None
        record.items = []
        record.pairs = []
        return record

    def __init__(self, /, *arguments: Any, **keywords: Any) -> None:
        self.is_call = True

    def __call__(self, *arguments: Any) -> Record:
        record = type(self)(*arguments)
        record.callee = self
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.pairs.append((key, value))

    def append(self, item: Any) -> None:
        """Store one value to append."""
        self.items.append(item)

    def extend(self, items: Iterable[Any]) -> None:
        """Store several values to append."""
        self.items.extend(items)

    @property
    def class_name(self) -> str:
        """The last part of ``name``."""
        return self.name.rpartition(".")[2]

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes in a default state, which is a pair if the class has slots."""
        if isinstance(self.state, tuple):
            instance_attributes, slot_attributes = self.state
            return (instance_attributes or {}) | slot_attributes
        return self.state or {}


class _RecordUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str, /) -> type[Record]:
        namespace = {
            "name": f"{_MODULE_ALIASES.get(module, module)}.{name}",
            "import_global": staticmethod(partial(super().find_class, module, name)),
        }
        return type(Record.__name__, (Record,), namespace)


def parse_pickle(content: bytes) -> Any:
    """Return a pickle's object as built-in containers and scalars, records and their classes."""
    file = io.BytesIO(content)
    root = _RecordUnpickler(file).load()
    if file.read().strip():
        raise ValueError("more data follows the first object, but a file must hold one pickle")
    return root

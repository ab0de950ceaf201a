"""Pickling of streams and filters through their logical state."""

from abc import abstractmethod
from typing import Any

from likeliest.decoding.state_reader import StateReader
from likeliest.immutable import restore_object
from likeliest.models.base import Model

# The version of the arguments of ``restore_object``, which is independent of the state's.
_CONSTRUCTOR_VERSION = 1


class Resumable:
    """A pickle holds ``get_state()`` and the attributes that a user or a subclass has added.

    A direct subclass is exported by ``likeliest``, is constructed from ``model`` alone, and keeps
    its attributes in slots, so that ``vars`` holds only the added ones.
    """

    __slots__ = ()
    model: Model

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """Return a copy of the logical state, as plain data."""

    @abstractmethod
    def _set_state(self, state: StateReader) -> None:
        """Initialize the object from a result of ``get_state``."""

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.get_state(), vars(self)

    def __setstate__(self, pickled: tuple[dict[str, Any], dict[str, Any]]) -> None:
        state, user_attributes = pickled
        self._set_state(StateReader(state))
        vars(self).update(user_attributes)

    def __reduce_ex__(self, protocol: Any) -> Any:
        cls = type(self)
        if cls.__bases__ != (Resumable,):  # a user's subclass
            return super().__reduce_ex__(protocol)
        # The class is named as ``likeliest`` exports it, so a pickle survives a change of modules.
        arguments = (_CONSTRUCTOR_VERSION, cls.__name__, {"model": self.model})
        return restore_object, arguments, self.__getstate__()

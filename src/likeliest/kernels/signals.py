"""Delivery of signals at safe points while a kernel is compiled or loaded.

LLVM calls back into Python through ctypes, which discards an exception raised there. A
``KeyboardInterrupt`` would be lost, and the job would go on. Signals are therefore recorded, and
their handlers run between two compiler passes or when the compiler returns.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from numba.core import event

_SIGNALS = [vars(signal)[name] for name in ("SIGINT", "SIGTERM", "SIGHUP") if name in vars(signal)]
_pending_handlers: list[Callable[[], Any]] = []


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _record_signal(handler: Callable[..., Any], signal_number: int, frame: Any) -> None:
    _pending_handlers.append(partial(handler, signal_number, frame))


def _run_pending_handlers() -> None:
    while _pending_handlers:
        _pending_handlers.pop(0)()


class _PassListener(event.Listener):
    def on_start(self, compiler_event: Any) -> None:
        if _is_main_thread():
            _run_pending_handlers()

    def on_end(self, compiler_event: Any) -> None:
        pass


event.register("numba:run_pass", _PassListener())


@contextlib.contextmanager
def defer_signals() -> Iterator[None]:
    """Postpone the Python handlers of termination signals. Only the main thread runs handlers."""
    if not _is_main_thread():
        yield
        return
    original_handlers = {}
    try:
        for signal_number in _SIGNALS:
            handler = signal.getsignal(signal_number)
            if callable(handler):
                original_handlers[signal_number] = handler
                signal.signal(signal_number, partial(_record_signal, handler))
        yield
    finally:
        for signal_number, handler in original_handlers.items():
            signal.signal(signal_number, handler)
        _run_pending_handlers()

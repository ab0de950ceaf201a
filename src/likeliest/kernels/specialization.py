"""The decision to compile a faster variant of a kernel, once the work would repay the compilation.

A variant gives the same bits as the generic code that it replaces, so the switch can happen at any
call. The time spent in generic code is added up across processes in the cache directory, because
the compiled variant also serves all later processes.
"""

import contextlib
import math
import os
from functools import cached_property
from pathlib import Path

from likeliest.errors import InputError
from likeliest.kernels import cache
from likeliest.runtime import cost_model

POLICY_VARIABLE = "LIKELIEST_SPECIALIZE"


def _get_policy() -> str:
    policy = os.environ.get(POLICY_VARIABLE) or "auto"
    if policy not in ("auto", "always", "never"):
        raise InputError(f"{POLICY_VARIABLE} must be auto, always or never, not {policy!r}")
    return policy


class WorkCounter:
    """The time spent in generic code that one variant would replace.

    The counter's file has one byte for each ``WORK_QUANTUM_SECONDS``. Appends are atomic, so
    processes need no lock, and a process with less work than one quantum writes nothing.

    Args:
        name: The variant's name, which becomes part of the file name.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._unsaved_seconds = 0.0
        self._is_repaid = False

    @cached_property
    def _paths(self) -> list[Path]:
        # The suffix is that of a cache entry, so that it is deleted along with stale entries.
        file_name = f"{cache.get_source_hash()}-{self._name}.nbc.work"
        return [directory / file_name for directory in cache.get_cache_directories()]

    @cached_property
    def _saved_seconds(self) -> float:
        quantum_count = 0
        for path in self._paths:
            with contextlib.suppress(OSError):
                quantum_count += path.stat().st_size
        return quantum_count * cost_model.WORK_QUANTUM_SECONDS

    def should_specialize(self, upcoming_seconds: float = 0.0) -> bool:
        """Return whether to use the variant, given the generic code's time for the work at hand."""
        if not self._is_repaid and (policy := _get_policy()) != "never":
            threshold_seconds = cost_model.SPECIALIZATION_THRESHOLD_SECONDS
            total_seconds = self._saved_seconds + self._unsaved_seconds + upcoming_seconds
            if policy == "always" or total_seconds >= threshold_seconds:
                self._is_repaid = True
                self._save_seconds(threshold_seconds - self._saved_seconds)
        return self._is_repaid

    def add_seconds(self, seconds: float) -> None:
        """Record time spent in the generic code."""
        self._unsaved_seconds += seconds
        if self._unsaved_seconds >= cost_model.WORK_QUANTUM_SECONDS:
            quantum_count, remainder = divmod(
                self._unsaved_seconds, cost_model.WORK_QUANTUM_SECONDS
            )
            self._unsaved_seconds = remainder
            if _get_policy() == "auto":
                self._save_seconds(quantum_count * cost_model.WORK_QUANTUM_SECONDS)

    def _save_seconds(self, seconds: float) -> None:
        """Append to the first writable file, up to the threshold. A failure is not an error."""
        missing_seconds = cost_model.SPECIALIZATION_THRESHOLD_SECONDS - self._saved_seconds
        quantum_count = math.ceil(min(seconds, missing_seconds) / cost_model.WORK_QUANTUM_SECONDS)
        if quantum_count <= 0:
            return
        self._saved_seconds += quantum_count * cost_model.WORK_QUANTUM_SECONDS
        for path in self._paths:
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as file:
                    file.write(bytes(quantum_count))
                return

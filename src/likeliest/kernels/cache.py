"""The disk cache of compiled kernels.

Each entry is one file, named by a hash of everything that determines its code and written
atomically. There is no index for concurrent processes to race on, and a checksum binds the content
to the name. Any failure to load or save is a cache miss.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime.nrt import rtsys
from numba.misc.appdirs import AppDirs

from likeliest.kernels.simd import NATIVE_LANES

_KERNEL_DIRECTORY = Path(__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The Numba settings that change the generated code, apart from the processor and its features.
_CODE_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "ENABLE_AVX",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)


@functools.cache
def get_source_hash() -> str:
    """Hash the source of all kernels, since a kernel inlines code from other modules."""
    digest = hashlib.sha256()
    for source in sorted(_KERNEL_DIRECTORY.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def get_cache_directories() -> list[Path]:
    """Return the directories to search, in order. An entry is saved in the first writable one."""
    installation = "likeliest-" + hashlib.sha256(os.fsencode(_KERNEL_DIRECTORY)).hexdigest()[:16]
    if configured_directory := vars(numba.config)["CACHE_DIR"]:
        return [Path(configured_directory, installation)]
    user_directory = AppDirs(appname="numba", appauthor=False).user_cache_dir
    return [_KERNEL_DIRECTORY / "__pycache__", Path(user_directory, installation)]


def find_writable_directory() -> Path | None:
    """Return the directory in which new entries are saved, or None if none is writable."""
    for directory in get_cache_directories():
        with contextlib.suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            if os.access(directory, os.W_OK):
                return directory
    return None


def count_entries(directory: Path) -> int:
    """Count the entries in ``directory`` that were compiled from the present source code."""
    return len(list(directory.glob(f"{get_source_hash()}-*.nbc")))


def remove_stale_entries(directory: Path) -> None:
    """Delete the entries, complete or partial, that were compiled from other source code."""
    for path in directory.glob("*.nb[ci]*"):
        if not path.name.startswith(get_source_hash()):
            path.unlink(missing_ok=True)


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _compute_checksum(entry_name: str, payload: bytes) -> bytes:
    return hashlib.sha256(entry_name.encode() + payload).digest()


class KernelCache(caching.NullCache):
    """The cache of one kernel, with the interface that Numba's dispatcher calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _get_entry_name(self, signature: Any, codegen: Any) -> str:
        key = (
            self._function.__module__,
            str(signature),
            codegen.magic_tuple(),
            NATIVE_LANES,
            [str(vars(numba.config)[name]) for name in _CODE_SETTINGS],
            [sys.version, numba.__version__, llvmlite.__version__, np.__version__],
        )
        key_hash = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return f"{get_source_hash()}-{self._function.__name__}-{key_hash}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled code for a signature, or None on a miss.

        Unlike Numba's own cache, this does not refresh the compiler's context, which would import
        every implementation that Numba has and double the time of a warm start.
        """
        entry_name = self._get_entry_name(sig, target_context.codegen())
        for directory in get_cache_directories():
            with contextlib.suppress(Exception):
                content = (directory / entry_name).read_bytes()
                payload = content[_CHECKSUM_BYTES:]
                if content[:_CHECKSUM_BYTES] != _compute_checksum(entry_name, payload):
                    continue
                stored_signature, reduced_result = pickle.loads(payload)
                if stored_signature == sig:
                    if b"NRT_" in payload:  # Starting Numba's runtime compiles it, in 30 ms.
                        rtsys.initialize(target_context)
                    return compiler.CompileResult._rebuild(target_context, *reduced_result)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store the compile result ``cres`` for a signature, if any directory accepts it."""
        if cres.library.has_dynamic_globals:  # The code holds addresses in this process.
            return
        entry_name = self._get_entry_name(sig, cres.codegen)
        for directory in get_cache_directories():
            with contextlib.suppress(Exception):
                payload = serialize.dumps((sig, cres._reduce()))
                checksum = _compute_checksum(entry_name, payload)
                _write_atomically(directory / entry_name, checksum + payload)
                remove_stale_entries(directory)
                return

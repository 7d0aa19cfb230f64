"""The decorators that compile kernels, and the disk cache of the compiled code.

Kernels are serial and release the GIL, and `coterie.blocks.threads` runs them in parallel: Numba's
`parallel=True` is safe neither after a fork nor when two threads call it concurrently.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from coterie.progress import report_compilation

_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **jit_options: object) -> Callable[..., Any]:
    """Compile a function that Python calls, on first use, and cache the code on disk."""
    dispatcher = numba.njit(**_JIT_OPTIONS, **jit_options)(function)
    with suppress(RuntimeError):  # No cache directory is writable: each process compiles.
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def kernel_without_allocation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `kernel` that allocates no array, without reference counts that threads share."""
    return kernel(function, _nrt=False)


def inline_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call. Inlining keeps its vectors in registers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_JIT_OPTIONS)(function)


def _hash_kernel_sources() -> bytes:
    """Return a digest of Numba's version and of every module under this package, at any depth."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(numba.__version__.encode() + sources).digest()


class _CacheStore:
    """A function's compiled code, in one file per signature and processor.

    It replaces Numba's store, which numbers its files in an index: concurrent compilation or a
    failed write can leave an index entry that refers to other code. Numba also checks only the
    function's own source file, whereas each file here starts with a fingerprint of all kernels.
    Numba fixes the names `load` and `save`.
    """

    _fingerprint = _hash_kernel_sources()

    def __init__(self, path_prefix: Path) -> None:
        self._path_prefix = path_prefix

    def load(self, key: tuple[Any, ...]) -> Any:
        """Return the code stored under `key`, or None if it is missing or stale."""
        with suppress(OSError), self._get_path(key).open("rb") as file:
            is_current = file.read(len(self._fingerprint)) == self._fingerprint
            return pickle.load(file) if is_current else None
        return None

    def save(self, key: tuple[Any, ...], code: Any) -> None:
        """Store `code` under `key` atomically."""
        temporary_path = self._get_path(key).with_suffix(f".{os.urandom(4).hex()}")
        try:
            temporary_path.write_bytes(self._fingerprint + dumps(code))
            temporary_path.replace(self._get_path(key))
        finally:
            temporary_path.unlink(missing_ok=True)

    def _get_path(self, key: tuple[Any, ...]) -> Path:
        signature, processor, _ = key
        type_names = [str(argument_type) for argument_type in signature]
        variant = f"{type_names} {processor} {numba.config.BOUNDSCHECK}"
        return Path(f"{self._path_prefix}.{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc")


class _KernelCache(FunctionCache):
    """Numba's function cache, backed by a `_CacheStore`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheStore(Path(self.cache_path, self._impl.filename_base))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first imports Numba's whole compiler, which takes longer than a small
        # job. Compiled code needs only the runtime.
        rtsys.initialize(target_context)
        compiled = self._load_overload(sig, target_context)
        if compiled is None:
            report_compilation()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # After a failed write, the next process compiles again.
            super().save_overload(sig, data)

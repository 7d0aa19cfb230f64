"""Rejection of an operation that would exhaust the machine's memory, before it allocates."""

import math
import os
from contextlib import suppress
from pathlib import Path

from coterie.errors import InputError

_MAX_UNCHECKED_BYTES = 1 << 28  # An allocation up to this size is assumed to fit in memory.


def check_available_memory(required_bytes: int, operation: str, remedy: str) -> None:
    """Raise `InputError` if `required_bytes` exceeds three quarters of the machine's memory.

    `operation` is the subject of the error message, and `remedy` is its last sentence.
    """
    if required_bytes <= _MAX_UNCHECKED_BYTES:
        return
    if required_bytes > (available_bytes := 0.75 * _read_memory_limit()):
        raise InputError(
            f"{operation} needs {required_bytes / 1e9:,.1f} GB of memory, but the limit on this "
            f"machine is {available_bytes / 1e9:,.1f} GB. {remedy}"
        )


def _read_memory_limit() -> float:
    """Return the physical memory or the container's limit in bytes, or infinity if unknown."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)

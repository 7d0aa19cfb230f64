"""Detection of a forked child, in which the thread pool inherited from Polars would deadlock."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from coterie.errors import InputError

_PF_FORKNOEXEC = 0x40  # Linux sets this process flag from fork() until exec().
_pool_owner_pid: int | None = None


def check_polars_thread_pool() -> None:
    """Raise `InputError` if Polars' thread pool was started before this process was forked.

    Only Linux shows a pool that the caller started; elsewhere, only Coterie's own use is known.
    """
    global _pool_owner_pid
    if _pool_owner_pid is None and not _has_inherited_pool():
        _pool_owner_pid = os.getpid()
    if _pool_owner_pid != os.getpid():
        raise InputError(
            "This process was forked after its parent had used Polars, whose thread pool does not "
            "survive a fork, so this call would deadlock. Start workers with "
            'multiprocessing.get_context("spawn") or "forkserver".'
        )


def check_polars_input(table: Any) -> None:
    """Run `check_polars_thread_pool` if `table` is a Polars frame or series."""
    if type(table).__module__.startswith("polars."):
        check_polars_thread_pool()


def _has_inherited_pool() -> bool:
    """Return whether Polars holds a started pool none of whose threads exist in this process."""
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    except OSError:
        return False
    if not flags & _PF_FORKNOEXEC:
        return False
    import polars as pl

    threads_before = _list_threads()
    pl.thread_pool_size()  # Starts the pool if it is not started, and never waits for it.
    threads = _list_threads()
    has_workers = any(re.fullmatch(rb"polars-\d+\n", name) for name in threads.values())
    return not (has_workers or threads.keys() - threads_before.keys())


def _list_threads() -> dict[str, bytes]:
    """Return the name of each thread of this process, by its id."""
    names = {}
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has exited.
            names[thread.name] = (thread / "comm").read_bytes()
    return names
